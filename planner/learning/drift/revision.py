"""Revision of rules after drift: old transitions that new ones contradict are discarded."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from planner.learning.config import DEFAULT_REVISION_CONFIG, RevisionConfig
from planner.learning.drift.comparison import DriftTest, TransitionMetadata
from planner.learning.lifting import Condition, LiftedDataset
from planner.learning.preconditions import compute_condition_cost

Cause = tuple[str, bool] | None
"""A predicate's key and value, for any variable of any skill. None means that whole rules drift."""
_Partition = list[Condition]
"""The one condition that selects a part of a rule, or no condition for the whole rule."""
_Hypothesis = tuple[int, Cause]
"""The index of the first batch after the drift, and its cause."""


@dataclass(frozen=True)
class _DriftedRule:
    """The parts of one rule in which one cause explains drift.

    Attributes:
        table_index: The index of the rule's skill.
        rule: The rule's conditions.
        partitions: Each applies to the rows of the rule that the earlier ones leave.
        gain_nats: The total net evidence in `partitions`.
    """

    table_index: int
    rule: list[Condition]
    partitions: list[_Partition]
    gain_nats: float


def revise_rules(
    tables: Sequence[LiftedDataset],
    metadata: TransitionMetadata,
    costs: Mapping[str, float],
    static_keys: Collection[str],
    overfitted_keys: Collection[str] = (),
    config: RevisionConfig = DEFAULT_REVISION_CONFIG,
) -> list[LiftedDataset]:
    """Return `tables` without stale rows, and with partially drifted rules split.

    Each iteration accepts the cause with the best total gain over all skills and variables. A
    rule that the new rows confirm or never test keeps its old rows, even where the cause holds.

    Args:
        tables: One for each skill, with its `previous_rules`.
        metadata: For all transitions.
        costs: The description length of each new predicate, in nats.
        static_keys: The predicates that no action changes.
        overfitted_keys: The predicates that fit these rows better than they will fit later ones.
        config: The priors and penalties of the test.
    """
    tables = [table.select_rows(~metadata.is_stale[table.transition_indices]) for table in tables]
    while True:
        hypotheses = _test_hypotheses(tables, metadata, static_keys, config)
        net_gains = {}
        for (change_point, cause), drifted_rules in hypotheses.items():
            gain = sum(drifted_rule.gain_nats for drifted_rule in drifted_rules)
            if gain <= config.min_gain_nats:
                continue
            if cause is not None:
                key, _ = cause
                discount = config.overfitted_gain_fraction if key in overfitted_keys else 1
                gain = gain * discount - costs.get(key, 0)
            net_gains[change_point, cause] = gain
        if max(net_gains.values(), default=0) <= 0:
            return tables

        change_point, cause = max(net_gains, key=net_gains.__getitem__)
        is_before_drift = metadata.batch_index < change_point
        for drifted_rule in hypotheses[change_point, cause]:
            index = drifted_rule.table_index
            tables[index] = _apply_revision(tables[index], drifted_rule, is_before_drift, config)


def _list_change_points(metadata: TransitionMetadata, config: RevisionConfig) -> list[int]:
    """Return candidates for the first batch after the drift, spaced geometrically by age."""
    last_batch = int(metadata.batch_index.max(initial=0))
    if last_batch == 0:
        return []
    ages = np.geomspace(1, last_batch, config.change_point_count)
    return sorted({last_batch + 1 - round(age) for age in ages})


def _test_hypotheses(
    tables: Sequence[LiftedDataset],
    metadata: TransitionMetadata,
    static_keys: Collection[str],
    config: RevisionConfig,
) -> dict[_Hypothesis, list[_DriftedRule]]:
    """Return the rules in which each hypothesis has a positive gain."""
    hypotheses = defaultdict(list)
    for change_point in _list_change_points(metadata, config):
        for table_index, table in enumerate(tables):
            is_new = metadata.batch_index[table.transition_indices] >= change_point
            for rule in table.previous_rules:
                is_in_rule = table.match_rows(rule)
                old_mask, new_mask = is_in_rule & ~is_new, is_in_rule & is_new
                if not old_mask.any() or not new_mask.any():
                    continue
                test = DriftTest(table, metadata, old_mask, new_mask, config)
                for cause, partitions, gain in _find_causes(table, test, static_keys, config):
                    drifted_rule = _DriftedRule(table_index, rule, partitions, gain)
                    hypotheses[change_point, cause].append(drifted_rule)
    return hypotheses


def _find_causes(
    table: LiftedDataset, test: DriftTest, static_keys: Collection[str], config: RevisionConfig
) -> Iterator[tuple[Cause, list[_Partition], float]]:
    """Yield each cause of drift in one rule, its greedily chosen partitions, and their gain."""
    # Both lists follow the partition order of `DriftTest`.
    partitions: list[_Partition] = [[]]
    causes: list[Cause] = [None]
    for column, literal in enumerate(table.literals):
        for value in (False, True):
            partitions.append([(column, value)])
            causes.append((literal[0], value))
    costs, discarded_fractions = _compute_partition_costs(table, test, causes, static_keys, config)

    def compute_gains(indices: list[int] | slice, row_mask: np.ndarray) -> np.ndarray:
        evidence, correction = test.compute_evidence(indices, row_mask)
        discount = 1 - config.discard_penalty_fraction * discarded_fractions[indices]
        gains = evidence * discount - costs[indices]
        return np.where(gains > correction, gains, 0)

    all_rows = np.ones(test.membership.shape[1], bool)
    indices_by_cause: dict[Cause, list[int]] = defaultdict(list)
    for index in np.flatnonzero(compute_gains(slice(None), all_rows) > 0).tolist():
        indices_by_cause[causes[index]].append(index)

    for cause, indices in indices_by_cause.items():
        selected_partitions = []
        total_gain = 0.0
        remaining_rows = all_rows
        gains = compute_gains(indices, remaining_rows)
        while gains.max() > 0:
            best_index = indices[gains.argmax()]
            selected_partitions.append(partitions[best_index])
            total_gain += gains.max()
            remaining_rows = remaining_rows & ~test.membership[best_index]
            gains = compute_gains(indices, remaining_rows)
        yield cause, selected_partitions, total_gain


def _compute_partition_costs(
    table: LiftedDataset,
    test: DriftTest,
    causes: list[Cause],
    static_keys: Collection[str],
    config: RevisionConfig,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each partition's cost in nats, and the fraction of old rows it is penalized for."""
    arguments = set(table.scope.arguments)
    has_only_arguments = [set(literal[1:]) <= arguments for literal in table.literals]
    is_direct = np.append(True, np.repeat(has_only_arguments, 2))
    is_static = np.array([cause is not None and cause[0] in static_keys for cause in causes])
    is_negated = np.array([cause is not None and not cause[1] for cause in causes])

    discarded_fractions = np.where(is_static, test.old_fractions, 1)
    condition_costs = np.where(is_direct, config.argument_cost_nats, compute_condition_cost(table))
    splits_rule = test.old_fractions < 1
    costs = condition_costs + config.discard_penalty_nats * discarded_fractions + splits_rule
    # Every static predicate is false of an unbound reference, so a negated one could attribute
    # the drift of a whole rule to the cause.
    costs[is_static & ~is_direct & is_negated] = np.inf
    return costs, discarded_fractions


def _apply_revision(
    table: LiftedDataset,
    drifted_rule: _DriftedRule,
    is_before_drift: np.ndarray,
    config: RevisionConfig,
) -> LiftedDataset:
    """Drop the old rows of the drifted partitions, and make each partition a rule of its own.

    `is_before_drift` has shape (transition,).
    """
    subrules = []
    remainder = drifted_rule.rule
    is_drifted = np.zeros(table.row_count, bool)
    for partition in drifted_rule.partitions:
        row_mask = table.match_rows(remainder + partition)
        is_drifted |= row_mask
        if row_mask.sum() < table.match_rows(remainder).sum():
            subrules.append(remainder + partition)
            remainder = remainder + _negate_partition(partition)
    table = table.select_rows(~(is_drifted & is_before_drift[table.transition_indices]))

    # Where the cause holds of two variables at once, the probabilities may differ from both cases.
    for partition in drifted_rule.partitions:
        subrules = [
            part for subrule in subrules for part in _split_rule(table, subrule, partition, config)
        ]
    rules = []
    for rule in table.previous_rules:
        rules += [*subrules, remainder] if rule == drifted_rule.rule else [rule]
    return replace(table, previous_rules=rules)


def _split_rule(
    table: LiftedDataset, rule: list[Condition], partition: _Partition, config: RevisionConfig
) -> list[list[Condition]]:
    """Split `rule` by `partition` if both parts have enough rows."""
    if not partition:
        return [rule]
    parts = [rule + partition, rule + _negate_partition(partition)]
    min_row_count = min(table.match_rows(part).sum() for part in parts)
    return parts if min_row_count >= config.min_partition_sample_count else [rule]


def _negate_partition(partition: _Partition) -> _Partition:
    return [(column, not value) for column, value in partition]
