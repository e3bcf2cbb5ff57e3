"""Parsing and validating the argument values that several commands share."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

import deepsym
from planner.core.errors import DeepsymError

if TYPE_CHECKING:
    from affordance.data.scene import Scene

MAX_FORMULA_BYTES = 64 << 20

_FORMULA_START = re.compile(r"(?:\s|;.*+)*+\(")
"""An opening parenthesis, after any whitespace and PDDL comments."""


def read_goal(argument: str) -> "Scene | str":
    """Return the scene or the formula in the file `argument`, or `argument` if it is a formula."""
    if _is_scene_file(argument):
        return deepsym.read_scene(argument)
    return read_formula(argument)


def read_goals(arguments: list[str]) -> "Scene | list[Scene] | str":
    """Read one formula or scene, or several example scenes."""
    goals = [read_goal(argument) for argument in arguments]
    if len(goals) == 1:
        return goals[0]
    scenes = [goal for goal in goals if not isinstance(goal, str)]
    if len(scenes) < len(goals):
        raise DeepsymError(
            "--goal is given more than once, so each must be a scene. Join formulas with (and ...)"
        )
    return scenes


def read_formula(argument: str) -> str:
    """Return `argument` if it is a formula, and otherwise the text of the file that it names."""
    from affordance.io.tables.sources import read_text

    if _is_inline_formula(argument):
        return argument
    if not _is_existing_path(argument):
        raise DeepsymError(
            f"{argument!r} is neither a file nor a formula. "
            "A formula is in brackets, as in '(on a b)'"
        )
    return read_text(Path(argument).expanduser(), MAX_FORMULA_BYTES)


def parse_tolerances(arguments: list[str] | None) -> dict[str, float]:
    """Parse `FEATURE=VALUE` pairs."""
    tolerances = {}
    for argument in arguments or ():
        feature, _, value = argument.rpartition("=")
        try:
            tolerances[feature.strip()] = float(value)
        except ValueError:
            raise DeepsymError(
                f"cannot read --tolerance {argument!r}: write FEATURE=VALUE, as in x=0.02"
            ) from None
    return tolerances


def check_model_output(output_directory: Path) -> None:
    """Raise DeepsymError if no model can be saved there, before any time is spent on one."""
    from deepsym.storage.directory import check_target

    ancestors = output_directory.expanduser().absolute().parents or [output_directory]
    parent = next(ancestor for ancestor in ancestors if ancestor.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise DeepsymError(f"cannot write {output_directory}: {parent} is not a writable directory")
    check_target(output_directory)


def _is_scene_file(argument: str) -> bool:
    from affordance.io.tables.sources import TABLE_SUFFIXES

    if _is_inline_formula(argument):
        return False
    suffix = Path(argument).suffix.lower()
    # Both formulas and tables are saved as .txt.
    if suffix == ".txt" and _FORMULA_START.match(read_formula(argument)):
        return False
    return suffix in (".json", *TABLE_SUFFIXES)


def _is_inline_formula(argument: str) -> bool:
    return bool(_FORMULA_START.match(argument)) and not _is_existing_path(argument)


def _is_existing_path(argument: str) -> bool:
    # pathlib raises on text that is not a valid path, such as a long formula.
    return os.path.exists(os.path.expanduser(argument))  # noqa: PTH110, PTH111
