"""Goal and avoid formulas: conjunction, negation and existential quantification over literals."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from planner.core.atoms import Atom, State
from planner.core.matching import find_bindings


@dataclass(frozen=True)
class Goal:
    """A formula that holds if some binding of `variables` satisfies all its other attributes.

    Attributes:
        requires: The atoms that must be true.
        forbids: The atoms that must be false.
        variables: The existentially quantified variables. Those that are in scope together denote
            distinct objects.
        conjuncts: The subformulas that must hold.
        negations: The subformulas that must not hold.
    """

    requires: frozenset[Atom] = frozenset()
    forbids: frozenset[Atom] = frozenset()
    variables: tuple[str, ...] = ()
    conjuncts: tuple["Goal", ...] = ()
    negations: tuple["Goal", ...] = ()

    @classmethod
    def from_literals(cls, requires: Iterable[Atom] = (), forbids: Iterable[Atom] = ()) -> "Goal":
        """Return the goal that the ground atoms `requires` are true and `forbids` are false."""
        return cls(frozenset(requires), frozenset(forbids))

    def holds(self, state: State, objects: Iterable[str], deadline: float = math.inf) -> bool:
        """Return whether the formula is true in `state`, with variables ranging over `objects`.

        Raises:
            TimeoutError: The search over bindings passed `deadline` on the monotonic clock.
        """
        return self._is_satisfied(state, sorted(objects), {}, deadline)

    def list_subformulas(self) -> list["Goal"]:
        """Return this formula and all its descendants, in preorder."""
        subformulas = [self]
        for child in self.conjuncts + self.negations:
            subformulas += child.list_subformulas()
        return subformulas

    def _is_satisfied(
        self,
        state: State,
        objects: Sequence[str],
        outer_binding: Mapping[str, str],
        deadline: float,
    ) -> bool:
        bindings: Iterable[dict[str, str]]
        if self.variables or outer_binding:
            bindings = find_bindings(
                self.variables, self.requires, self.forbids, objects, state, outer_binding, deadline
            )
        elif self.requires <= state and self.forbids.isdisjoint(state):
            bindings = [{}]
        else:
            return False
        for binding in bindings:
            arguments = (state, objects, binding, deadline)
            has_conjuncts = all(child._is_satisfied(*arguments) for child in self.conjuncts)
            if has_conjuncts and not any(
                child._is_satisfied(*arguments) for child in self.negations
            ):
                return True
        return False
