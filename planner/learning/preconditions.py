"""Preconditions: the conditions without which a skill has no effect, or was never tried."""

from collections.abc import Mapping

import numpy as np
from scipy.special import xlogy

from planner.learning.config import (
    DEFAULT_OPERATOR_CONFIG,
    DEFAULT_PRECONDITION_CONFIG,
    OperatorConfig,
    PreconditionConfig,
)
from planner.learning.dataset import SymbolicDataset
from planner.learning.lifting import NO_CHANGE, NOISE, Condition, LiftedDataset, match_conditions


def compute_condition_cost(table: LiftedDataset) -> float:
    """Return the description length of one condition on `table`, in nats."""
    return float(np.log(2 + len(table.literals))) + 0.5


def find_necessary_preconditions(
    table: LiftedDataset,
    column_mask: np.ndarray,
    config: PreconditionConfig = DEFAULT_PRECONDITION_CONFIG,
) -> list[Condition]:
    """Return the conditions without which the skill has no effect, by forward-backward selection.

    They are found before a tree is fitted, so that its branches do not divide their evidence.

    Args:
        table: The skill's transitions.
        column_mask: Shape (column,). The columns that may be tested.
        config: The tolerances of the search.
    """
    is_not_noise = table.effect_indices != NOISE
    values = table.literal_values[is_not_noise]
    has_effect = table.effect_indices[is_not_noise] != NO_CHANGE
    condition_cost = compute_condition_cost(table)

    preconditions: list[Condition] = []
    while True:
        row_mask = match_conditions(values, preconditions)
        gains = _compute_gains(values[row_mask], has_effect[row_mask], config)
        gains = gains * column_mask[:, None]
        if gains.max(initial=0) <= condition_cost:
            break
        # Columns are sorted by complexity, so the first of the near ties is the simplest.
        min_gain = max(gains.max() - config.tie_tolerance_nats, condition_cost)
        column, value = np.argwhere(gains >= min_gain)[0]
        preconditions.append((int(column), bool(value)))

    for precondition in list(preconditions):
        column, value = precondition
        other_preconditions = [other for other in preconditions if other != precondition]
        row_mask = match_conditions(values, other_preconditions)
        gains = _compute_gains(values[row_mask][:, [column]], has_effect[row_mask], config)
        if gains[0, int(value)] < condition_cost / 2:
            preconditions.remove(precondition)
    return preconditions


def _compute_gains(
    values: np.ndarray, has_effect: np.ndarray, config: PreconditionConfig
) -> np.ndarray:
    """Return each condition's log-likelihood gain, or 0 if the skill also works without it.

    Args:
        values: Boolean, shape (row, column).
        has_effect: Boolean, shape (row,).
        config: The tolerated violations.

    Returns:
        Shape (column, value), in nats.
    """
    row_count = len(has_effect)
    success_count = has_effect.sum()
    true_counts = values.sum(axis=0)
    true_successes = values[has_effect].sum(axis=0)
    satisfied_counts = np.column_stack([row_count - true_counts, true_counts])
    satisfied_successes = np.column_stack([success_count - true_successes, true_successes])
    unsatisfied_counts = satisfied_counts[:, ::-1]
    violations = satisfied_successes[:, ::-1]

    expected_violations = unsatisfied_counts * satisfied_successes / np.maximum(satisfied_counts, 1)
    max_violations = config.max_violation_ratio * expected_violations
    max_rare_violations = np.minimum(
        config.rare_violation_fraction * success_count,
        config.max_rare_violation_ratio * expected_violations,
    )
    is_necessary = (violations <= max_violations) | (violations <= max_rare_violations)
    gains = (
        _compute_log_likelihood(satisfied_successes, satisfied_counts)
        + _compute_log_likelihood(violations, unsatisfied_counts)
        - _compute_log_likelihood(success_count, np.array(row_count))
    )
    return gains * is_necessary


def _compute_log_likelihood(successes: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Return the maximum Bernoulli log-likelihood of `successes` in `totals` samples."""
    failures = totals - successes
    return xlogy(successes, successes) + xlogy(failures, failures) - xlogy(totals, totals)


def find_conservative_preconditions(
    table: LiftedDataset,
    preconditions: list[Condition],
    dataset: SymbolicDataset,
    is_counter_allowed: Mapping[str, bool],
    config: OperatorConfig = DEFAULT_OPERATOR_CONFIG,
) -> list[Condition]:
    """Return the conditions that held in every success, although they could have been false.

    They keep operators from applying in situations that the log never tested.

    Args:
        table: The skill's transitions.
        preconditions: Its necessary preconditions, which the result excludes.
        dataset: Supplies the kind of each predicate.
        is_counter_allowed: For the key of each derived predicate, whether it may be used.
        config: The evidence that a given fact or a name needs.
    """
    is_applicable = table.match_rows(preconditions)
    is_success = is_applicable & (table.effect_indices > NOISE)
    success_count = int(is_success.sum())
    if not success_count:
        return []
    given_keys = {
        literal[0]
        for literal in table.literals
        if literal[0] not in is_counter_allowed and dataset.is_given(literal[0])
    }
    invariants = [
        (column, value)
        for column, value in _find_invariants(table, is_success, given_keys)
        if is_counter_allowed.get(table.literals[column][0], True)
    ]
    conditions: list[Condition] = [
        (column, value)
        for column, value in invariants
        if value and table.literals[column][0] in given_keys
    ]

    column_count = table.counterfactual_values.shape[1]
    failures = table.literal_values[is_applicable & ~is_success, :column_count]
    are_failures_rare = len(failures) < config.max_failure_ratio * success_count
    negatives = np.vstack([table.counterfactual_values, failures])
    testable = [(column, value) for column, value in preconditions if column < column_count]
    negatives = negatives[match_conditions(negatives, testable + conditions)]

    for column, value in sorted(invariants, key=lambda condition: not condition[1]):
        is_excluded = negatives[:, column] != value
        if not is_excluded.any():
            continue
        # Given facts and names are numerous, and most are false by chance. So one must either be
        # statistically significant or explain a failure.
        key = table.literals[column][0]
        needs_evidence = key in given_keys or key in dataset.name_predicates
        explains_failure = are_failures_rare and (failures[:, column] != value).any()
        is_significant = is_excluded.mean() * success_count >= config.min_expected_exception_count
        if not needs_evidence or explains_failure or is_significant:
            conditions.append((column, value))
            negatives = negatives[~is_excluded]
    return [condition for condition in conditions if condition not in preconditions]


def _find_invariants(
    table: LiftedDataset, row_mask: np.ndarray, given_keys: set[str]
) -> list[Condition]:
    """Return the conditions that hold in all selected rows, over variables bound in all of them.

    Only columns with counterfactual values are considered. A predicate of `given_keys` is further
    limited to the arguments and the variables of effects.
    """
    bindings = table.select_bindings(row_mask)
    bound_variables = {
        variable
        for index, variable in enumerate(table.scope.variables)
        if all(binding[index] for binding in bindings)
    }
    effect_variables = (effect.variables for effect in table.effects)
    involved_variables = bound_variables & set(table.scope.arguments).union(*effect_variables)

    values = table.literal_values[row_mask, : table.counterfactual_values.shape[1]]
    invariants = []
    for column in np.flatnonzero((values == values[0]).all(axis=0)).tolist():
        key, *variables = table.literals[column]
        allowed_variables = involved_variables if key in given_keys else bound_variables
        if allowed_variables.issuperset(variables):
            invariants.append((column, bool(values[0, column])))
    return invariants
