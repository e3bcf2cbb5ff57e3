"""The names of the standard table's columns."""

from affordance.data.scene import format_choices
from affordance.io.tables.table import Table
from planner.core.errors import DeepsymError

REQUIRED_COLUMNS = ("episode", "step", "action", "object")
VARIANT = "@variant"
"""The `DiscretizedSkill` that the row's action denotes, as JSON."""
UNSEEN = "@unseen"
"""If it is not empty, the row only declares that its object belongs to the episode."""


def check_columns(table: Table) -> Table:
    """Return `table`, after checking that it has all of `REQUIRED_COLUMNS`."""
    missing_names = [name for name in REQUIRED_COLUMNS if name not in table]
    if not missing_names:
        return table
    if not table.columns:
        raise DeepsymError(f"{table.source} has no rows")
    has_motor_commands = "action" in table and table["action"].dtype.is_nested()
    if "object" in missing_names and ("action" in missing_names or has_motor_commands):
        reason = " (its `action` holds motor commands, not a skill's name)"
        problem = (
            f"has no objects or skills{reason if has_motor_commands else ''}. "
            "Symbols are learned from what named skills do to tracked objects"
        )
    else:
        problem = f"has no column {' or '.join(map(repr, missing_names))}"
    raise DeepsymError(
        f"{table.source} {problem}. A log needs the columns {format_choices(REQUIRED_COLUMNS)}, "
        f"and this has: {format_choices(table.columns)}. If they are there under other names or "
        "in another layout, say so in a .toml description"
    )
