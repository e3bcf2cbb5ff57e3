"""A cache of the latest observation of each object, which bridges occlusions."""

import math
import time
from collections.abc import Callable, Mapping
from copy import deepcopy
from numbers import Real
from typing import Any

from affordance.data.scene import FACTS, POSITION, ROTATION, Scene, get_object_names
from domains.manipulation.geometry import extract_geometries
from planner.core.errors import DeepsymError

_GEOMETRY_FEATURES = (*POSITION, *ROTATION, "yaw", "width", "length", "height")


class PoseCache:
    """Keeps each object's latest valid observation.

    Args:
        perceive: Returns the visible objects. One with a non-finite pose or size is occluded.
        max_age_seconds: For how long an occluded object stays in the scene.
        clock: Returns the time in seconds.
    """

    def __init__(
        self,
        perceive: Callable[[], Scene],
        max_age_seconds: float,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.perceive = perceive
        self.max_age_seconds = max_age_seconds
        self.clock = clock
        self.obstacles: dict[str, Any] = {}
        """The last geometry of each object, of any age: for collision avoidance, not targets."""
        self._observations: dict[str, tuple[float, Mapping[str, Any]]] = {}
        """The time and the features, by object name."""

    def observe(self) -> Scene:
        """Call `perceive`, and return the recent objects with the current facts."""
        start_time = self.clock()
        scene = self.perceive()
        for name in get_object_names(scene):
            if _is_valid_observation(name, scene[name]):
                features = deepcopy(dict(scene[name]))
                self._observations[name] = (start_time, features)
                if extract_geometries({name: features}):
                    self.obstacles[name] = features
        facts = {FACTS: scene[FACTS]} if FACTS in scene else {}
        return self.get_recent_objects() | facts

    def get_recent_objects(self) -> dict[str, Any]:
        """Return the objects that were observed within the last `max_age_seconds`."""
        min_timestamp = self.clock() - self.max_age_seconds
        return {
            name: dict(features)
            for name, (timestamp, features) in sorted(self._observations.items())
            if timestamp >= min_timestamp
        }

    def set_carried_position(self, name: str, position: tuple[float, float, float]) -> None:
        """Move the obstacle `name` to where the hand holds it, whether or not it is visible."""
        self.invalidate_object(name)
        self.obstacles[name] = self.obstacles[name] | dict(zip(POSITION, position, strict=True))

    def invalidate_object(self, name: str) -> None:
        """Discard the observation of an object that the arm may have moved."""
        self._observations.pop(name, None)


def _is_valid_observation(name: str, features: Any) -> bool:
    """Return whether the pose and size in `features` are finite. Raise if they are malformed."""
    if features is None:
        return False
    if not isinstance(features, Mapping):
        raise DeepsymError(
            f"perception must map {name!r} to its features, as in {{'x': 0.4, ...}}, "
            f"not {features!r:.60}"
        )
    geometry = {feature: features[feature] for feature in _GEOMETRY_FEATURES if feature in features}
    for feature, value in geometry.items():
        if value is not None and not isinstance(value, Real):
            raise DeepsymError(
                f"perception must give {name}'s {feature} as a number, not {value!r:.60}"
            )
    return all(value is not None and math.isfinite(value) for value in geometry.values())
