"""Cartesian motions for franky within the cell's limits: dynamics, force guard and timeout."""

import math
from collections.abc import Callable
from typing import Any

from domains.franka.settings import Limits
from domains.manipulation.arm import Pose
from domains.manipulation.geometry import compute_distance

MAX_TILT_RADIANS = math.radians(20)
"""The largest angle between the hand and the vertical from which a move may start."""
BRAKING_ACCELERATION = 5.0
"""In m/s^2. A move uses only a fraction of this, and braking for a force uses all of it."""
AXIS_LIMIT_FACTOR = 1 / math.sqrt(3)
"""franky limits each axis separately. This factor keeps a diagonal move within the limit."""


def set_dynamics_limits(robot: Any, limits: Limits) -> None:
    """Set the velocity, acceleration and jerk limits of a `franky.Robot`."""
    robot.translation_velocity_limit.set(limits.speed * AXIS_LIMIT_FACTOR)
    robot.translation_acceleration_limit.set(BRAKING_ACCELERATION)
    robot.translation_jerk_limit.set(100 * BRAKING_ACCELERATION)
    robot.rotation_velocity_limit.set(limits.turn_speed)
    robot.rotation_acceleration_limit.set(3 * BRAKING_ACCELERATION)
    robot.rotation_jerk_limit.set(300 * BRAKING_ACCELERATION)


def create_guarded_motion(
    franky: Any, target: Pose, limits: Limits, on_force_exceeded: Callable[[], None]
) -> Any:
    """Return a `franky.CartesianMotion` to `target` that brakes above `limits.force`.

    The control loop itself checks the force, so braking does not depend on Python.
    """
    downward_quaternion = (math.cos(target.yaw / 2), math.sin(target.yaw / 2), 0.0, 0.0)
    fraction = limits.acceleration * AXIS_LIMIT_FACTOR / BRAKING_ACCELERATION
    motion = franky.CartesianMotion(
        franky.Affine((target.x, target.y, target.z), downward_quaternion),
        relative_dynamics_factor=franky.RelativeDynamicsFactor(1.0, fraction, fraction),
    )
    x, y, z = franky.Measure.FORCE_X, franky.Measure.FORCE_Y, franky.Measure.FORCE_Z
    squared_force = x * x + y * y + z * z
    stop_motion = franky.CartesianStopMotion(relative_dynamics_factor=1.0)
    reaction = franky.CartesianPoseReaction(squared_force > limits.force**2, stop_motion)
    reaction.register_callback(lambda *_: on_force_exceeded())
    motion.add_reaction(reaction)
    return motion


def compute_move_timeout(start: Pose, target: Pose, limits: Limits) -> float:
    """Return a timeout in seconds that is well above the move's expected duration."""
    distance = compute_distance(start, target)
    angle = abs(target.yaw - start.yaw) + MAX_TILT_RADIANS
    ramp_seconds = math.sqrt(max(distance, angle / 3) / limits.acceleration)
    return 3 * (distance / limits.speed + angle / limits.turn_speed + 2 * ramp_seconds)
