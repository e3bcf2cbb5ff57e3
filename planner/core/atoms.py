"""Atoms, actions, states and outcomes, and their text form."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from planner.core.errors import DeepsymError

Atom = tuple[str, ...]
"""A predicate name and its terms: objects in a ground atom, parameters in a lifted one."""

Action = tuple[str, ...]
"""A skill name and its arguments, which are distinct objects."""

State = frozenset[Atom]
"""The ground atoms that are true."""

QUOTED_NAME_PATTERN = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"'
"""The regular expression of a JSON string."""

_TOKEN = re.compile(rf"(?P<quoted>{QUOTED_NAME_PATTERN})(?!\S)|(?P<parenthesis>[()])|[^\s()]+")
_CALL = re.compile(r"(?P<name>[^()]+)(?:\((?P<arguments>[^()]*)\))?\s*")


@dataclass(frozen=True)
class ConditionalEffect:
    """Atoms to add and delete, for each binding of `variables` that satisfies a condition.

    Attributes:
        variables: They range over objects that are distinct from each other and from the
            operator's parameters. A ground effect has none.
        requires: The atoms that must be true in the state before the action.
        forbids: The atoms that must be false in that state.
    """

    variables: tuple[str, ...] = ()
    requires: frozenset[Atom] = frozenset()
    forbids: frozenset[Atom] = frozenset()
    add: frozenset[Atom] = frozenset()
    delete: frozenset[Atom] = frozenset()

    def __post_init__(self) -> None:
        if not (self.add or self.delete):
            raise ValueError("a conditional effect needs an atom in `add` or `delete`")

    def bind(self, binding: Mapping[str, str]) -> "ConditionalEffect":
        """Return the ground effect under `binding`, which has the parameters and `variables`."""
        atom_sets = (self.requires, self.forbids, self.add, self.delete)
        return ConditionalEffect((), *(bind_atoms(atoms, binding) for atoms in atom_sets))


@dataclass(frozen=True)
class Outcome:
    """The effects of one result of an action. It is falsy if it has none.

    Attributes:
        add: The atoms that become true unconditionally.
        delete: The atoms that become false, unless any effect of the outcome adds them.
        conditional_effects: Effects that depend on the state. `semantics.apply_outcome` evaluates
            them, and `apply` and `bind` raise ValueError if there are any.
    """

    add: frozenset[Atom] = frozenset()
    delete: frozenset[Atom] = frozenset()
    conditional_effects: tuple[ConditionalEffect, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.add or self.delete or self.conditional_effects)

    def apply(self, state: State) -> State:
        """Return the successor of `state`. An atom in both effects is true in it."""
        if self.conditional_effects:
            raise ValueError("Outcome.apply cannot evaluate conditional_effects: use apply_outcome")
        return (state - self.delete) | self.add

    def bind(self, binding: Mapping[str, str]) -> "Outcome":
        """Return the outcome with each term replaced by its value in `binding`."""
        if self.conditional_effects:
            raise ValueError("Outcome.bind cannot ground conditional_effects: use apply_outcome")
        return Outcome(bind_atoms(self.add, binding), bind_atoms(self.delete, binding))


def apply_ground_effects(
    state: State,
    add: frozenset[Atom],
    delete: frozenset[Atom],
    conditional_effects: Iterable[ConditionalEffect],
) -> State:
    """Return the successor of `state`, in which conditions are read. Adds override deletes."""
    for effect in conditional_effects:
        if effect.requires <= state and effect.forbids.isdisjoint(state):
            add |= effect.add
            delete |= effect.delete
    return (state - delete) | add


def bind_atoms(atoms: Iterable[Atom], binding: Mapping[str, str]) -> frozenset[Atom]:
    """Return `atoms` with each term replaced by its value in `binding`, which must have all."""
    return frozenset((name, *(binding[term] for term in terms)) for name, *terms in atoms)


def format_atom(atom: Atom) -> str:
    """Format `("put", "a", "b")` as `put(a, b)`, on one line that `parse_atom` inverts.

    Quotes are literal in that call form, so a name that it cannot represent selects the prefix
    form, in which a name may be a JSON string: `(put "mug (large)" b)`.
    """
    if all(map(_is_delimiter_free, atom)):
        return f"{atom[0]}({', '.join(atom[1:])})"
    return f"({' '.join(map(_format_token, atom))})"


def parse_atom(source: str | Sequence[str]) -> Atom:
    """Parse an atom or an action.

    Args:
        source: `put(a, b)`, `(put a b)`, `(put "mug (large)" b)`, a bare name, or a sequence of
            names.

    Raises:
        DeepsymError: `source` has none of these forms, or one of its names is empty.
    """
    if isinstance(source, str):
        names = _split_names(source)
    else:
        names = [str(name).strip() for name in source]
    if not names or not all(names):
        raise DeepsymError(
            f'cannot read {source!r}: write it as name(a, b), (name a b) or (name "a (1)" b)'
        )
    return tuple(names)


def _split_names(text: str) -> list[str]:
    """Return the names in the prefix or call form `text`, or an empty list if it is malformed."""
    stripped_text = text.strip()
    if stripped_text.startswith("(") and stripped_text.endswith(")"):
        return _split_tokens(stripped_text[1:-1])
    call = _CALL.fullmatch(text)
    if call is None:
        return []
    argument_text = call["arguments"] or ""
    arguments = argument_text.split(",") if argument_text.strip() else []
    return [name.strip() for name in (call["name"], *arguments)]


def _split_tokens(text: str) -> list[str]:
    """Return the bare and quoted names in `text`, or none if it has an unquoted parenthesis."""
    tokens = list(_TOKEN.finditer(text))
    if any(token["parenthesis"] for token in tokens):
        return []
    return [json.loads(token[0]) if token["quoted"] else token[0] for token in tokens]


def _is_delimiter_free(name: str) -> bool:
    return name.isprintable() and name == name.strip() and not re.search("[(),;]", name)


def _format_token(name: str) -> str:
    """Return `name` bare if it is one word, or else as a JSON string of printable characters."""
    if re.fullmatch(r"[\w-]+", name):
        return name
    return "".join(
        character if character.isprintable() else json.dumps(character)[1:-1]
        for character in json.dumps(name, ensure_ascii=False)
    )
