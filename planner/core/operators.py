"""The learned domain: predicates, and lifted probabilistic operators over them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, TypeVar

from planner.core.atoms import Atom, ConditionalEffect, Outcome

PredicateKind = Literal["static", "fluent", "derived", "event"]
OutcomeKey = TypeVar("OutcomeKey")


@dataclass(frozen=True)
class Predicate:
    """A predicate symbol.

    Attributes:
        kind: A `static` predicate never changes, and a `fluent` does. A `derived` one aggregates
            fluents ("something is on it"): effects maintain it, and a goal scene does not
            constrain it. An `event` starts false and is never deleted.
        meaning: A description in plain English.
    """

    name: str
    arity: int
    kind: PredicateKind
    meaning: str = ""


@dataclass(frozen=True)
class Operator:
    """The outcome distribution of a skill under one precondition.

    Attributes:
        arity: The number of leading `parameters` that are the skill's arguments.
        parameters: The variables, which denote distinct objects. `requires` binds each one that
            is not an argument.
        requires: The positive preconditions.
        forbids: The negative preconditions.
        outcomes: The probability of each outcome. The remainder to 1 is the noise outcome: a
            change that no effect represents, which planning treats as failure.
        evidence: The number of logged transitions from which `outcomes` was estimated.
    """

    name: str
    skill: str
    arity: int
    parameters: tuple[str, ...]
    requires: frozenset[Atom]
    forbids: frozenset[Atom]
    outcomes: Mapping[Outcome, float]
    evidence: int = 0

    def __post_init__(self) -> None:
        for effect in self.list_conditional_effects():
            terms = self.parameters + effect.variables
            if len(set(terms)) != len(terms):
                raise ValueError(
                    f"operator {self.name!r}: the effect variables {effect.variables} must differ "
                    f"from each other and from the parameters {self.parameters}"
                )

    def list_conditional_effects(self) -> list[ConditionalEffect]:
        """Return the conditional effects of all outcomes."""
        return [effect for outcome in self.outcomes for effect in outcome.conditional_effects]

    def list_effects(self) -> list[Outcome | ConditionalEffect]:
        """Return everything whose `add` and `delete` the operator may apply."""
        return [*self.outcomes, *self.list_conditional_effects()]

    @property
    def is_no_op(self) -> bool:
        """Whether all outcomes are empty, which records that the skill has no effect here."""
        return not any(self.outcomes)


@dataclass(frozen=True)
class Domain:
    """Predicates, operators, and the arity of each skill.

    At most one operator matches a state and an action. If none does, the outcome is unknown.
    """

    predicates: tuple[Predicate, ...]
    operators: tuple[Operator, ...]
    skills: Mapping[str, int]

    def list_conditional_effects(self) -> list[ConditionalEffect]:
        """Return the conditional effects of all operators."""
        return [
            effect for operator in self.operators for effect in operator.list_conditional_effects()
        ]

    def get_predicate_names(self, *kinds: PredicateKind) -> set[str]:
        """Return the names of the predicates whose kind is one of `kinds`."""
        return {predicate.name for predicate in self.predicates if predicate.kind in kinds}


def merge_outcomes(outcomes: Iterable[tuple[OutcomeKey, float]]) -> dict[OutcomeKey, float]:
    """Return the total probability of each distinct outcome in `outcomes`."""
    probabilities: dict[OutcomeKey, float] = {}
    for outcome, probability in outcomes:
        probabilities[outcome] = probabilities.get(outcome, 0.0) + probability
    return probabilities
