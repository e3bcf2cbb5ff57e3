"""The vertical direction that a log may state."""

from collections.abc import Iterable

import numpy as np

from planner.core.errors import DeepsymError

Direction = tuple[float, float, float]
"""A unit vector along x, y and z."""


def merge_up_directions(stated: Iterable[tuple[str, Direction | None]]) -> Direction | None:
    """Return the vertical direction on which all sources agree, or None if none states one.

    Args:
        stated: Each source's name for error messages, and its direction or None.
    """
    directions = [(source, direction) for source, direction in stated if direction is not None]
    if not directions:
        return None
    first_source, first_direction = directions[0]
    for source, direction in directions[1:]:
        if not is_same_direction(direction, first_direction):
            raise DeepsymError(
                f"{source} states up = {np.round(direction, 6).tolist()}, but {first_source} "
                f"states up = {np.round(first_direction, 6).tolist()}. Logs that are used "
                "together must share one reference frame"
            )
    return first_direction


def is_same_direction(first: Direction | None, second: Direction | None) -> bool:
    """Return whether both are None, or both are equal up to rounding."""
    if first is None or second is None:
        return first is second
    return np.allclose(first, second, rtol=0, atol=1e-6)
