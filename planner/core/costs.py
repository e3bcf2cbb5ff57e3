"""Action costs for all-outcomes determinization, which decrease with an outcome's probability."""

import math

from planner.core.atoms import Outcome
from planner.core.operators import Operator

ATTEMPT_COST = 10
"""The cost of executing an action once."""
COST_PER_NAT = 100
"""The cost per unit of -log p. An outcome of probability 0.5 costs about seven more attempts."""
MIN_PROBABILITY = 1e-6
"""The smallest probability that the six decimal places of PPDDL can represent."""


def rank_outcomes(operator: Operator) -> list[tuple[Outcome, float]]:
    """Return the nonempty outcomes of `operator` and their probabilities, in descending order."""

    def get_sort_key(item: tuple[Outcome, float]) -> tuple[float, object, object]:
        outcome, probability = item
        return -probability, sorted(outcome.add), sorted(outcome.delete)

    nonempty_outcomes = [
        (outcome, probability) for outcome, probability in operator.outcomes.items() if outcome
    ]
    return sorted(nonempty_outcomes, key=get_sort_key)


def compute_outcome_costs(operator: Operator) -> list[tuple[Outcome, int]]:
    """Return the outcomes of `rank_outcomes` with their costs.

    An attempt that changes nothing is repeated, so it adds only `ATTEMPT_COST`, and probabilities
    are conditional on a change.
    """
    change_probability = max(1 - operator.outcomes.get(Outcome(), 0.0), MIN_PROBABILITY)
    expected_attempt_cost = ATTEMPT_COST / change_probability
    costs = []
    for outcome, probability in rank_outcomes(operator):
        conditional_probability = min(max(probability, MIN_PROBABILITY) / change_probability, 1)
        cost = expected_attempt_cost - COST_PER_NAT * math.log(conditional_probability)
        costs.append((outcome, round(cost)))
    return costs


def compute_noise_probability(operator: Operator) -> float:
    """Return the probability of the noise outcome: a change that no effect represents."""
    remainder = 1 - sum(operator.outcomes.values())
    return remainder if remainder >= MIN_PROBABILITY / 2 else 0.0
