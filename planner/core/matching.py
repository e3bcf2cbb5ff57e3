"""Backtracking search for the variable bindings that satisfy literals in one state."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache

from planner.core.atoms import Atom, State
from planner.core.deadlines import check_deadline

Literal = tuple[Atom, bool]
"""An atom and its truth value."""


def list_literals(true_atoms: Iterable[Atom], false_atoms: Iterable[Atom]) -> list[Literal]:
    """Return the sorted positive literals, followed by the sorted negative literals."""
    positive_literals = [(atom, True) for atom in sorted(true_atoms)]
    negative_literals = [(atom, False) for atom in sorted(false_atoms)]
    return positive_literals + negative_literals


def partition_literals(literals: Iterable[Literal]) -> tuple[frozenset[Atom], frozenset[Atom]]:
    """Return the atoms of the positive literals, and those of the negative literals."""
    literals = list(literals)
    true_atoms = frozenset(atom for atom, value in literals if value)
    false_atoms = frozenset(atom for atom, value in literals if not value)
    return true_atoms, false_atoms


def substitute_variables(atom: Atom, binding: Mapping[str, str]) -> Atom:
    """Return `atom` with the terms in `binding` replaced, and its other terms unchanged."""
    return (atom[0], *[binding.get(term, term) for term in atom[1:]])


def find_bindings(
    variables: tuple[str, ...],
    requires: frozenset[Atom],
    forbids: frozenset[Atom],
    objects: Sequence[str],
    state: State,
    partial_binding: Mapping[str, str],
    deadline: float = math.inf,
) -> Iterator[dict[str, str]]:
    """Yield each extension of `partial_binding` that binds `variables` to distinct `objects`.

    Under each binding, all of `requires` and none of `forbids` are in `state`.

    Raises:
        TimeoutError: `deadline` passed. The search is exponential in the number of variables.
    """
    literals_by_depth = _group_literals_by_depth(variables, requires, forbids)

    def extend_binding(binding: dict[str, str], depth: int) -> Iterator[dict[str, str]]:
        for atom, value in literals_by_depth[depth]:
            if (substitute_variables(atom, binding) in state) != value:
                return
        if depth == len(variables):
            yield binding
            return
        check_deadline(deadline)
        for name in objects:
            if name not in binding.values():
                yield from extend_binding({**binding, variables[depth]: name}, depth + 1)

    return extend_binding(dict(partial_binding), 0)


@lru_cache(maxsize=1024)
def _group_literals_by_depth(
    variables: tuple[str, ...], requires: frozenset[Atom], forbids: frozenset[Atom]
) -> list[list[Literal]]:
    """Return, at index `n`, the literals that become ground once `n` variables are bound."""
    variable_depths = {variable: index + 1 for index, variable in enumerate(variables)}
    literals_by_depth: list[list[Literal]] = [[] for _ in range(len(variables) + 1)]
    for atom, value in list_literals(requires, forbids):
        depth = max((variable_depths.get(term, 0) for term in atom[1:]), default=0)
        literals_by_depth[depth].append((atom, value))
    return literals_by_depth
