"""Checking that the end effector configured in Desk is the Franka Hand."""

import math

import numpy as np

from planner.core.errors import DeepsymError

HAND_YAW_RADIANS = -math.pi / 4
"""The Franka Hand's rotation about the flange's z axis."""
POSITION_TOLERANCE_METERS = 0.001
ROTATION_TOLERANCE = 0.01
"""For each entry of the rotation matrix, so approximately in radians."""


def check_end_effector(flange_to_tool: np.ndarray, tool_offset: float) -> None:
    """Raise for another end effector, since every pose and limit refers to its tool point.

    Args:
        flange_to_tool: The controller's `F_T_EE`, shape (4, 4).
        tool_offset: The expected distance from the flange to the tool point, in meters.
    """
    cosine, sine = math.cos(HAND_YAW_RADIANS), math.sin(HAND_YAW_RADIANS)
    expected_rotation = np.array([[cosine, -sine, 0], [sine, cosine, 0], [0, 0, 1]])
    position_error = math.dist(flange_to_tool[:3, 3], (0, 0, tool_offset))
    rotation_error = np.abs(flange_to_tool[:3, :3] - expected_rotation).max()
    if position_error > POSITION_TOLERANCE_METERS or rotation_error > ROTATION_TOLERANCE:
        position = ", ".join(f"{value:.4f}" for value in flange_to_tool[:3, 3])
        yaw_degrees = math.degrees(math.atan2(flange_to_tool[1, 0], flange_to_tool[0, 0]))
        raise DeepsymError(
            f"the arm's end effector (F_T_EE) is at ({position}) with a yaw of {yaw_degrees:.0f} "
            f"degrees, but the Franka Hand's is at (0, 0, {tool_offset:g}), level, with a yaw of "
            "-45. Select the Franka Hand in Desk. For fingers of another length, set tool_offset"
        )
