"""The arm interface that skills use. Lengths are in metres, in the frame of the arm's base."""

import math
from collections.abc import Generator
from dataclasses import dataclass
from typing import Protocol

from planner.core.errors import DeepsymError

MotionGenerator = Generator[None, None, None]
"""A motion, which advances as it is iterated and yields whenever a frame may be recorded.

Closing it stops the arm and keeps the grasp.
"""

MAX_GRIPPER_WIDTH = 0.08
FINGERTIP_OFFSET = 0.01
"""The distance from the tool point down to the fingertips."""


class MotionStoppedError(DeepsymError):
    """Raised inside a motion that `stop` interrupted, so that the rest of the skill is skipped."""


@dataclass(frozen=True)
class Pose:
    """The pose of the tool point, between the finger pads, with the gripper pointing down.

    At yaw 0 the fingers close along y, and at pi/2 along x. Skills keep yaw in [-pi/4, 3 pi/4].
    """

    x: float
    y: float
    z: float
    yaw: float = 0.0

    def __post_init__(self) -> None:
        if not all(map(math.isfinite, (self.x, self.y, self.z, self.yaw))):
            raise DeepsymError(f"the arm will not move to {self}: a pose must be finite")


class Arm(Protocol):
    """An arm with a parallel gripper."""

    def get_pose(self) -> Pose:
        """Return the measured pose of the tool point."""

    def get_gripper_width(self) -> float:
        """Return the measured distance between the fingers."""

    def move(self, target: Pose) -> MotionGenerator:
        """Move along a straight line, as fast as the arm's limits allow, and come to rest."""

    def open_gripper(self, width: float) -> MotionGenerator:
        """Set the distance between the fingers, without applying a grasp force."""

    def grasp(self) -> MotionGenerator:
        """Close the fingers and maintain the force. A miss shows only in the gripper's width."""

    def stop(self) -> None:
        """Halt and keep the grasp. Thread-safe: the active motion raises `MotionStoppedError`."""
