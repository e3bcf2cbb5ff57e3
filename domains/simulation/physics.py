"""The connection to one PyBullet simulation."""

import os
import sys
import weakref
from functools import partial
from typing import Any

from planner.core.errors import DeepsymError, import_optional

STEPS_PER_SECOND = 180

Vector = tuple[float, float, float]


class PhysicsClient:
    """PyBullet's functions and constants, bound to a private simulation."""

    def __init__(self, gui: bool = False) -> None:
        self._pybullet = pybullet = import_optional("pybullet", "sim")
        # Without a display, PyBullet would terminate the process.
        if gui and sys.platform == "linux" and not os.environ.get("DISPLAY"):
            raise DeepsymError(
                "cannot open the simulator's window, as DISPLAY is not set: "
                "run without the gui option"
            )
        self._client_id = pybullet.connect(pybullet.GUI if gui else pybullet.DIRECT)
        if self._client_id < 0:
            raise DeepsymError("cannot open the simulator's window: run without the gui option")
        self.close = weakref.finalize(self, _disconnect_client, pybullet, self._client_id)

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._pybullet, name)
        if callable(member):
            member = partial(member, physicsClientId=self._client_id)
        setattr(self, name, member)  # Later lookups then bypass this method.
        return member


def _disconnect_client(pybullet: Any, client_id: int) -> None:
    if pybullet.isConnected(client_id):
        pybullet.disconnect(client_id)
