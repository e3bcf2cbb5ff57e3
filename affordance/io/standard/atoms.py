"""Reading the actions, facts and discretized skills of the standard table."""

from collections.abc import Sequence

import numpy as np

from affordance.data.log import DiscretizedSkill, add_variant
from affordance.data.scene import FACTS
from affordance.data.validation import ArityChecker, prefix_errors
from affordance.io.standard.columns import VARIANT
from affordance.io.tables import cells
from affordance.io.tables.table import Table, find_first_index
from planner.core.atoms import Action, Atom, State, format_atom
from planner.core.errors import DeepsymError


def read_action_codes(table: Table) -> tuple[np.ndarray, list[Action]]:
    """Return each row's index into the distinct actions or -1, and those actions."""
    text_codes, texts = cells.factorize_column(table["action"])
    code_by_action: dict[Action, int] = {}
    action_codes = []
    for location, text in cells.locate_texts(table, text_codes, texts):
        with prefix_errors(location):
            action = cells.parse_action_cell(text)
        code = -1 if action is None else code_by_action.setdefault(action, len(code_by_action))
        action_codes.append(code)
    actions = list(code_by_action)
    codes = np.array([*action_codes, -1])[text_codes]
    skills = cells.create_string_column("", [action[0] for action in actions], codes)
    cells.check_spelling(table, skills, "the skill")
    return codes, actions


def resolve_scene_actions(
    table: Table,
    codes: np.ndarray,
    actions: Sequence[Action],
    scene_of_row: np.ndarray,
    scene_count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Find the action on which the rows of each scene agree. Some rows may leave it empty.

    Args:
        table: The table that supplies source locations.
        codes: Each row's index into `actions`, or -1. Shape (row_count,).
        actions: The distinct actions.
        scene_of_row: Each row's scene index, or -1. Shape (row_count,).
        scene_count: The number of scenes.

    Returns:
        Each scene's index into `actions` or -1, and the first row that states it.
    """
    action_rows = cells.find_first_rows(np.where(codes >= 0, scene_of_row, -1), scene_count)
    is_own_row = scene_of_row[action_rows] == np.arange(scene_count)
    scene_codes = np.where(is_own_row, codes[action_rows], -1)
    is_conflict = (codes >= 0) & (scene_of_row >= 0) & (codes != scene_codes[scene_of_row])
    row = find_first_index(is_conflict)
    if row is not None:
        first_row = action_rows[scene_of_row[row]]
        raise table.create_error(
            row,
            f"the action is {format_atom(actions[codes[row]])}, but "
            f"{format_atom(actions[codes[first_row]])} at {table.locate_row(first_row)}, "
            "in the same step. A step has one action",
        )
    return scene_codes, action_rows


def read_facts(table: Table, scene_of_row: np.ndarray, scene_count: int) -> dict[int, State]:
    """Return the union of the facts in each scene's rows, for the scenes that have any.

    Rows whose `scene_of_row` is -1 are validated but not used.
    """
    if FACTS not in table:
        return {}
    codes, texts = cells.factorize_column(table[FACTS])
    arity_checker = ArityChecker()
    states: list[State] = []
    checked_atoms: set[Atom] = set()
    for location, text in cells.locate_texts(table, codes, texts):
        with prefix_errors(location):
            state = cells.parse_facts_cell(text)
            arity_checker.check_facts(state - checked_atoms, location)
        states.append(state)
        checked_atoms |= state
    is_used = (codes >= 0) & (scene_of_row >= 0)
    facts: dict[int, State] = {}
    for key in np.unique((codes * scene_count + scene_of_row)[is_used]).tolist():
        code, scene = divmod(key, scene_count)
        facts[scene] = facts[scene] | states[code] if scene in facts else states[code]
    return facts


def read_variants(table: Table) -> dict[str, DiscretizedSkill]:
    """Return the discretized skills in the `VARIANT` column, by name."""
    if VARIANT not in table:
        return {}
    variants: dict[str, DiscretizedSkill] = {}
    codes, texts = cells.factorize_column(table[VARIANT])
    for location, text in cells.locate_texts(table, codes, texts):
        with prefix_errors(location):
            add_variant(variants, *_parse_variant_cell(text))
    return variants


def _parse_variant_cell(text: str) -> tuple[str, DiscretizedSkill]:
    try:
        fields = cells.parse_json(text)
        arguments = {
            name: float(value) for name, value in fields["arguments"].items() if value is not None
        }
        return str(fields["name"]), DiscretizedSkill(str(fields["skill"]), arguments)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise DeepsymError(f"{VARIANT} must hold a name, a skill and numeric arguments") from error
