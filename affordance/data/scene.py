"""A scene: the robot's observation at one instant."""

from collections.abc import Iterable, Mapping
from typing import Any

from planner.core.atoms import State, parse_atom
from planner.core.errors import DeepsymError

Scene = Mapping[str, Any]
"""Object name -> feature name -> a number, a category, a vector or an image.

The key `FACTS` may hold known atoms.
"""

FACTS = "@facts"
TIME = "@time"
"""Seconds. A frame's time is relative to its step's scene if that has one, else to the skill."""
POSITION = ("x", "y", "z")
ROTATION = ("qx", "qy", "qz", "qw")
RESERVED = ("episode", "step", "action", "object", "time", "frame", "result")
_CASE_INSENSITIVE_NAMES = frozenset(POSITION + ROTATION + RESERVED)


def get_object_names(scene: Scene) -> list[str]:
    """Return the sorted object names of `scene`, after validating its keys."""
    if not isinstance(scene, Mapping):
        raise DeepsymError(
            f"a scene maps each object's name to its features, but this is a {type(scene).__name__}"
        )
    for name in scene:
        if not isinstance(name, str) or not name:
            raise DeepsymError(
                f"an object's name must be text that is not empty, but the scene has {name!r}"
            )
    return sorted(name for name in scene if not name.startswith("@"))


def parse_scene_facts(scene: Scene) -> State:
    """Return the atoms under the key `FACTS`, or the empty state if there is none."""
    facts = scene.get(FACTS)
    if facts is None:
        return frozenset()
    if isinstance(facts, str | Mapping) or not isinstance(facts, Iterable):
        raise DeepsymError(
            f'{FACTS} must be a list of atoms, such as ["near(a, b)"], not {facts!r}'
        )
    try:
        return frozenset(map(parse_atom, facts))
    except TypeError as error:
        raise DeepsymError(
            f"each of {FACTS} must be written name(a, b) or as a tuple, unlike {facts!r}"
        ) from error


def normalize_name(name: str) -> str:
    """Return `name` in lower case if it has a fixed meaning, and unchanged otherwise."""
    is_case_insensitive = name.lower() in _CASE_INSENSITIVE_NAMES or name.startswith("@")
    return name.lower() if is_case_insensitive else name


def is_feature(name: str) -> bool:
    """Return whether the column or key `name` is an object feature rather than metadata."""
    return name.lower() not in RESERVED and not name.startswith("@")


def format_choices(names: Iterable[object], max_count: int = 30) -> str:
    """Return the first `max_count` of `names` as a comma-separated list, for an error message."""
    texts = [str(name) for name in names]
    suffix = f" and {len(texts) - max_count} more" if len(texts) > max_count else ""
    return (", ".join(texts[:max_count]) or "none") + suffix
