"""Starting a robot's motions so that any interruption stops it."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from affordance.data.scene import Scene
from affordance.data.synchronous import check_synchronous_result
from domains.robot import signals
from domains.robot.protocol import Robot, call_optional, is_simulated

STOP_TIMEOUT_SECONDS = 10.0
"""How long a signal waits for the robot's `stop` to return."""
CLOSE_TIMEOUT_SECONDS = 20.0
"""How long a signal waits for the robot's `close` to return."""


@dataclass
class _StopState:
    is_stopped: bool = False
    """Whether the driving thread has called `stop` since the latest motion began."""
    lock: threading.Lock = field(default_factory=threading.Lock)
    """Held during `stop`, which the driving thread and the watchdog may both call."""


_stop_states: dict[int, _StopState] = {}
"""By the `id` of each robot in `guard_robot`."""


@contextmanager
def guard_robot(robot: Robot) -> Iterator[None]:
    """Stop `robot` if a signal, KeyboardInterrupt or SystemExit ends the block.

    See `interrupt_on_signals`.
    """
    if id(robot) in _stop_states:
        yield
        return
    with signals.interrupt_on_signals():
        if not signals.is_handling_signals() and not is_simulated(robot):
            logging.getLogger("deepsym").warning(
                "a signal cannot stop this robot, since Python handles signals only in the main "
                "thread. Start and join this thread inside "
                "`with domains.robot.signals.interrupt_on_signals():`"
            )
        # The driving thread may start another move before it sees the signal, so it must call
        # `stop` again.
        stop_callback = partial(ensure_stopped, robot, is_final=False)
        try:
            _stop_states[id(robot)] = _StopState()
            signals.stop_callbacks.append(stop_callback)
            yield
        except (KeyboardInterrupt, SystemExit):
            ensure_stopped(robot)
            raise
        finally:
            _stop_states.pop(id(robot), None)
            if stop_callback in signals.stop_callbacks:
                signals.stop_callbacks.remove(stop_callback)


@contextmanager
def guard_motion(robot: Robot) -> Iterator[None]:
    """Start the block only if no signal has arrived, and stop `robot` if it raises."""
    signals.raise_if_interrupted()
    _get_stop_state(robot).is_stopped = False
    try:
        yield
    except BaseException:
        ensure_stopped(robot)
        raise


@contextmanager
def start_skill(
    robot: Robot, skill: str, *objects: str, **arguments: Any
) -> Iterator[Iterator[Scene]]:
    """Call `execute` and yield its frames, if it gives any. The motion ends with the block."""
    motion = None
    try:
        with guard_motion(robot):
            motion = robot.execute(skill, *objects, **arguments)
            check_synchronous_result("execute", motion)
            yield _read_frames(motion)
    finally:
        if motion is not None and hasattr(motion, "close"):
            motion.close()


def reset_robot(robot: Robot, seed: int) -> None:
    with guard_motion(robot):
        call_optional(robot, "reset", seed)


def recover_robot(robot: Robot) -> None:
    with guard_motion(robot):
        call_optional(robot, "recover")


def stop_robot(robot: Robot, is_final: bool = True) -> None:
    """Call the robot's `stop`, which no signal aborts.

    After a call with `is_final`, further calls do nothing until the next motion starts.
    """
    state = _get_stop_state(robot)
    with signals.defer_signals(STOP_TIMEOUT_SECONDS), state.lock:
        if not state.is_stopped:
            call_optional(robot, "stop")
            state.is_stopped = is_final


def ensure_stopped(robot: Robot, is_final: bool = True) -> None:
    """As `stop_robot`, but log a failure, so that it does not replace the active exception."""
    try:
        stop_robot(robot, is_final)
    except Exception as error:
        logging.getLogger("deepsym").warning(
            "the robot's stop() failed with %s: %s", type(error).__name__, error
        )


def close_robot(robot: Robot) -> None:
    with signals.defer_signals(CLOSE_TIMEOUT_SECONDS):
        call_optional(robot, "close")


def _read_frames(motion: object) -> Iterator[Scene]:
    for frame in motion if isinstance(motion, Iterator) else ():
        signals.raise_if_interrupted()
        yield frame
    signals.raise_if_interrupted()


def _get_stop_state(robot: Robot) -> _StopState:
    return _stop_states.get(id(robot)) or _StopState()
