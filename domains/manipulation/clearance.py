"""Collision checks between the gripper and object bounding boxes. Lengths are in metres."""

import math
from collections.abc import Sequence

from domains.manipulation.arm import FINGERTIP_OFFSET, Pose
from domains.manipulation.geometry import ObjectGeometry

FINGER_THICKNESS = 0.018
FINGER_HALF_BREADTH = 0.01
PALM_HALF_LENGTH = 0.108
PALM_HALF_BREADTH = 0.036
PALM_HEIGHT = 0.044
"""Above the fingertips."""
MAX_OVERLAP = 0.003
"""The gripper may overlap an obstacle by this much, since both outlines are conservative."""
SUFFICIENT_CLEARANCE = 0.01


def select_collision_free_pose(
    poses: Sequence[Pose], gripper_width: float, obstacles: Sequence[ObjectGeometry]
) -> Pose | None:
    """Return the first pose with sufficient clearance, else the best, or None if all collide."""
    best_pose = max(poses, key=lambda pose: _compute_clearance(pose, gripper_width, obstacles))
    if _compute_clearance(best_pose, gripper_width, obstacles) > -MAX_OVERLAP:
        return best_pose
    return None


def _compute_clearance(
    pose: Pose, gripper_width: float, obstacles: Sequence[ObjectGeometry]
) -> float:
    """Return the horizontal distance to the nearest obstacle, up to SUFFICIENT_CLEARANCE."""
    clearance = SUFFICIENT_CLEARANCE
    for obstacle in obstacles:
        height_above_fingertips = obstacle.top - pose.z + FINGERTIP_OFFSET
        if height_above_fingertips <= 0:
            continue
        if height_above_fingertips > PALM_HEIGHT:
            half_length, half_breadth = PALM_HALF_LENGTH, PALM_HALF_BREADTH
        else:
            half_length, half_breadth = gripper_width / 2 + FINGER_THICKNESS, FINGER_HALF_BREADTH
        along, across = obstacle.compute_offset(pose.x, pose.y, pose.yaw)
        gap_along = along - half_length - obstacle.compute_half_extent(pose.yaw)
        gap_across = across - half_breadth - obstacle.compute_half_extent(pose.yaw + math.pi / 2)
        clearance = min(clearance, max(gap_along, gap_across))
    return clearance
