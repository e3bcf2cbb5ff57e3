"""Consistency checks of actions and facts, and source locations in error messages."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from affordance.data.scene import format_choices
from planner.core.atoms import Action, Atom, State, format_atom
from planner.core.errors import DeepsymError


class ArityChecker:
    """Checks that each skill and predicate keeps the arity of its first occurrence."""

    def __init__(self) -> None:
        self._first_occurrences: dict[tuple[str, str], tuple[Atom, object]] = {}

    def check_action(self, action: Action, objects: Collection[str], location: object) -> None:
        """Check the arity of `action`, and that each of its arguments is in `objects`.

        Args:
            action: The skill's name, followed by its arguments.
            objects: The object names of the episode.
            location: The source location to report if a later action conflicts with this one.
        """
        for name in action[1:]:
            if name in objects:
                continue
            message = (
                f"{format_atom(action)} acts on {name!r}, which this episode never shows. "
                f"Its objects are: {format_choices(objects)}"
            )
            if re.fullmatch(r"-?[\d.]+", name):
                message += ". A number needs action.arguments in a description"
            raise DeepsymError(message)
        self._check_arity("skill", action, location)

    def check_facts(self, facts: State, location: object) -> None:
        """Check the arity of each atom in `facts`, which are stated at `location`."""
        for atom in sorted(facts):
            self._check_arity("predicate", atom, location)

    def _check_arity(self, symbol_type: str, atom: Atom, location: object) -> None:
        key = (symbol_type, atom[0])
        first_atom, first_location = self._first_occurrences.setdefault(key, (atom, location))
        if len(first_atom) != len(atom):
            raise DeepsymError(
                f"{format_atom(atom)} gives the {symbol_type} {atom[0]!r} {len(atom) - 1} "
                f"object(s), but {format_atom(first_atom)} at {first_location} gives it "
                f"{len(first_atom) - 1}. Use one number of objects, or two names"
            )


@contextmanager
def prefix_errors(location: object) -> Iterator[None]:
    """Prepend `location` to the message of any `DeepsymError` raised inside the block."""
    try:
        yield
    except DeepsymError as error:
        raise DeepsymError(f"{location}: {error}") from error
