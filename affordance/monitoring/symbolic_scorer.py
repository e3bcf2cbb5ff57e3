"""Anomaly scores for atoms without a numeric feature: given facts, categories and images.

The latent variable is the operator's outcome, its prior is the operator's probability, and it
determines the atoms exactly.
"""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from affordance.abstraction.symbolic_model import SymbolicModel
from affordance.monitoring.results import Anomaly
from affordance.monitoring.symbolic_prior import OutcomeDistribution, restrict_outcome
from affordance.predicates.fluents import format_value_key
from affordance.world_model.config import WorldModelConfig
from planner.core.atoms import Outcome, State, format_atom

SymbolicTransition = tuple[OutcomeDistribution, State, State]
"""The predicted outcomes, the state before and the state after."""


@dataclass(frozen=True)
class SymbolicScorer:
    """Scores the changes of some predicates by their probability under the operators."""

    keys: frozenset[str]
    """The keys of the scored predicates."""
    unexplained_rate: float
    """The fraction of the logged steps in which they changed as no operator predicts."""

    @classmethod
    def fit(
        cls,
        symbolic_model: SymbolicModel,
        numeric_features: Collection[str],
        transitions: Iterable[SymbolicTransition],
    ) -> "SymbolicScorer":
        """Fit a scorer for the predicates that none of `numeric_features` determines."""
        keys = {
            key
            for key, predicate in symbolic_model.symbol_table.predicates.items()
            if key[0] != "@" and predicate.kind != "derived"
        }
        for index, discretizer in enumerate(symbolic_model.abstraction.fluents.discretizers):
            if discretizer.feature not in numeric_features:
                value_count = len(discretizer.discrete_values)
                keys.update(format_value_key(index, rank) for rank in range(value_count))

        names = _get_predicate_names(symbolic_model, keys)
        is_unexplained = []
        if keys:
            is_unexplained = [not _compute_probability(names, *step) for step in transitions]
        unexplained_count = sum(is_unexplained) + WorldModelConfig.UNOBSERVED_PSEUDO_COUNT
        return cls(frozenset(keys), unexplained_count / (len(is_unexplained) + 1))

    def score_transition(
        self,
        symbolic_model: SymbolicModel,
        expected: OutcomeDistribution,
        before: State,
        after: State,
    ) -> Anomaly:
        """Return the score, with the atoms that differ from the most probable outcome."""
        names = _get_predicate_names(symbolic_model, self.keys)
        if not names:
            return Anomaly((), 0.0, {}, {})
        most_probable = max(expected, key=expected.__getitem__, default=Outcome())
        expected_state = most_probable.apply(before)
        atoms = sorted(atom for atom in expected_state ^ after if atom[0] in names)
        probability = _compute_probability(names, expected, before, after) or self.unexplained_rate
        return Anomaly(
            objects=tuple(dict.fromkeys(name for atom in atoms for name in atom[1:])),
            surprise=max(-math.log(probability), 0.0),
            expected={format_atom(atom): atom in expected_state for atom in atoms},
            seen={format_atom(atom): atom in after for atom in atoms},
        )


def _get_predicate_names(symbolic_model: SymbolicModel, keys: Iterable[str]) -> set[str]:
    return {symbolic_model.symbol_table.predicates[key].name for key in keys}


def _compute_probability(
    predicates: Collection[str], expected: OutcomeDistribution, before: State, after: State
) -> float:
    """Return the probability of the observed change in `predicates`.

    If no operator applies, no change is expected.
    """
    observed = restrict_outcome(Outcome(after - before, before - after), predicates)
    distribution = expected or {Outcome(): 1.0}
    return sum(
        probability
        for outcome, probability in distribution.items()
        if restrict_outcome(outcome, predicates) == observed
    )
