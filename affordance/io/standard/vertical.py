"""Parsing a log's vertical direction from a description's `up`, or from the `@up` column."""

import math
from typing import Any

from affordance.data.up_direction import Direction, merge_up_directions
from affordance.data.validation import prefix_errors
from affordance.io.tables import cells
from affordance.io.tables.table import Table
from planner.core.errors import DeepsymError

UP = "@up"
_AXES: dict[str, Direction] = {
    "x": (1.0, 0.0, 0.0),
    "y": (0.0, 1.0, 0.0),
    "z": (0.0, 0.0, 1.0),
    "-x": (-1.0, 0.0, 0.0),
    "-y": (0.0, -1.0, 0.0),
    "-z": (0.0, 0.0, -1.0),
}


def parse_up_direction(value: Any) -> Direction:
    """Return the unit vector for an axis name such as "-y", or for a nonzero 3-vector."""
    if isinstance(value, str):
        axis_name = value.strip().lower().removeprefix("+")
        if axis_name in _AXES:
            return _AXES[axis_name]
    elif len(value) == 3 and all(type(component) in (int, float) for component in value):
        length = math.hypot(*value)
        if 0 < length < math.inf:
            return (value[0] / length, value[1] / length, value[2] / length)
    raise DeepsymError(
        f'`up` cannot be {cells.format_json(value):.60}. Give an axis such as "z" or "-y", or '
        "three numbers that are not all 0"
    )


def read_up_direction(table: Table) -> Direction | None:
    """Return the direction that all nonempty `@up` cells state, or None if there are none."""
    if UP not in table:
        return None
    codes, texts = cells.factorize_column(table[UP])
    directions = []
    for location, text in cells.locate_texts(table, codes, texts):
        with prefix_errors(location):
            direction = parse_up_direction(cells.parse_json(text) if text.startswith("[") else text)
        directions.append((str(location), direction))
    return merge_up_directions(directions)
