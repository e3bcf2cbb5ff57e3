"""The input of operator learning: a log's transitions as ground atoms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from planner.core.atoms import Action, State

SPATIAL_GROUP = 0
"""The index of the mutex group that holds the spatial relations."""


@dataclass(frozen=True)
class SymbolicTransition:
    """One action, with the states around it.

    Attributes:
        before: The state before the action.
        action: The skill and its arguments.
        after: The state after the action, including the events that it caused.
        moved_objects: Arguments that moved while in no spatial relation. No atom shows this,
            but the action is not a no-op.
    """

    before: State
    action: Action
    after: State
    moved_objects: frozenset[str] = frozenset()


@dataclass(frozen=True)
class SymbolicDataset:
    """Transitions, and the kind of each predicate. One that no field lists was given by the user.

    Attributes:
        transitions: In the order of the log.
        arities: The arity of each predicate.
        mutex_groups: The learned fluents. An object is the first argument of at most one atom
            of each group.
        events: The event predicates.
        type_predicates: Static predicates that classify objects by which features they have.
        category_predicates: Static predicates that serve only to refer to the unique object
            that satisfies them.
        name_predicates: Static predicates that test an object's name. They are the fallback
            where nothing else refers to the object.
    """

    transitions: Sequence[SymbolicTransition]
    arities: Mapping[str, int]
    mutex_groups: Sequence[Sequence[str]] = ((),)
    events: frozenset[str] = frozenset()
    type_predicates: frozenset[str] = frozenset()
    category_predicates: frozenset[str] = frozenset()
    name_predicates: frozenset[str] = frozenset()

    def get_mutex_group(self, predicate: str) -> int | None:
        """Return the index of the mutex group that contains `predicate`, or None."""
        for index, group in enumerate(self.mutex_groups):
            if predicate in group:
                return index
        return None

    def is_given(self, predicate: str) -> bool:
        """Return whether `predicate` comes from the log's facts, as opposed to learning."""
        learned_sets = (
            self.events,
            self.type_predicates,
            self.category_predicates,
            self.name_predicates,
            *self.mutex_groups,
        )
        return not any(predicate in learned_set for learned_set in learned_sets)

    def find_changing_keys(self) -> set[str]:
        """Return the predicates that some transition adds or deletes."""
        return {
            atom[0]
            for transition in self.transitions
            for atom in transition.before ^ transition.after
        }
