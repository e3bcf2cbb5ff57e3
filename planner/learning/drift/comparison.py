"""A Bayes-factor test for drift between one rule's old and new transitions."""

from dataclasses import dataclass

import numpy as np

from planner.learning.config import DEFAULT_REVISION_CONFIG, RevisionConfig
from planner.learning.drift.displacement import (
    classify_displacements,
    compute_displacement_evidence,
)
from planner.learning.lifting import LiftedDataset
from planner.learning.trees import compute_code_length


@dataclass(frozen=True)
class TransitionMetadata:
    """What drift detection needs beyond the atoms. Each array has shape (transition,).

    Attributes:
        batch_index: 0 for the first log, and n for the nth update.
        weight: The transition's weight as evidence of drift.
        is_stale: Whether a previous update discarded it.
        is_first_use: Whether no earlier action of the episode changed anything with its
            arguments. Use can change an object's hidden state.
        displacement_ratio: The relative length of its events' displacements.
    """

    batch_index: np.ndarray
    weight: np.ndarray
    is_stale: np.ndarray
    is_first_use: np.ndarray
    displacement_ratio: np.ndarray


class DriftTest:
    """The evidence for drift in each partition of a rule.

    Partition 0 is the whole rule. Partitions `1 + 2 * c` and `2 + 2 * c` are its rows in which
    column `c` is false and true.

    Attributes:
        membership: Boolean, shape (partition, new row).
        old_fractions: Shape (partition,). The fraction of the old rows in each partition.
    """

    def __init__(
        self,
        table: LiftedDataset,
        metadata: TransitionMetadata,
        old_mask: np.ndarray,
        new_mask: np.ndarray,
        config: RevisionConfig = DEFAULT_REVISION_CONFIG,
    ) -> None:
        """`old_mask` and `new_mask` select disjoint rows of `table`."""
        self._config = config
        row_mask = old_mask | new_mask
        transition_indices = table.transition_indices[row_mask]
        effect_indices = table.effect_indices[row_mask]
        is_old = old_mask[row_mask]
        effect_count = len(table.effects)

        # One-hot over (is_first_use, effect), flattened.
        cell_indices = metadata.is_first_use[transition_indices] * effect_count + effect_indices
        cells = np.eye(2 * effect_count)[cell_indices]
        ratios = metadata.displacement_ratio[transition_indices]
        displacement_classes = classify_displacements(
            effect_indices, ratios, is_old, config.displacement
        )
        new_weights = metadata.weight[transition_indices[~is_old], None]
        self._new_cells = cells[~is_old] * new_weights
        self._new_displacement_classes = displacement_classes[~is_old] * new_weights
        self.membership = _build_membership(table.literal_values[new_mask])

        old_membership = _build_membership(table.literal_values[old_mask])
        counts_by_use = (old_membership @ cells[is_old]).reshape(-1, 2, effect_count)
        old_counts = counts_by_use.sum(axis=1)
        rule_counts = old_counts[0]
        self.old_fractions = old_counts.sum(axis=1) / is_old.sum()
        self._old_displacement_counts = old_membership @ displacement_classes[is_old]
        estimation_error = config.estimation_error_nats / is_old.sum()
        self._surprisals = compute_surprisals(rule_counts, config) - estimation_error

        # An effect is no evidence of drift to the extent that it already occurred in the old rows
        # of the same partition, or in those of them with the same `is_first_use`.
        partition_corrections = _compute_corrections(old_counts, rule_counts, config)
        use_corrections = _compute_corrections(counts_by_use, rule_counts, config)
        self._corrections = np.maximum(
            partition_corrections[:, None], use_corrections * (counts_by_use > 0)
        )

    def compute_evidence(
        self, partitions: list[int] | slice, row_mask: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the log Bayes factor for drift in each partition, and its baseline correction.

        Args:
            partitions: The indices of the partitions to test.
            row_mask: Shape (new row,). The new rows to count.

        Returns:
            Two arrays of shape (selected partition,), in nats. The second is the part of the
            first that the partition's old rows explain.
        """
        membership = self.membership[partitions][:, row_mask]
        counts_by_use = (membership @ self._new_cells[row_mask]).reshape(len(membership), 2, -1)
        effect_counts = counts_by_use.sum(axis=1)
        drift_prior = np.full(len(self._surprisals), self._config.new_effect_pseudo_count)
        no_drift_length = effect_counts @ self._surprisals
        effect_evidence = no_drift_length - compute_code_length(effect_counts, drift_prior)
        displacement_evidence = compute_displacement_evidence(
            membership @ self._new_displacement_classes[row_mask],
            self._old_displacement_counts[partitions],
            self._config.displacement,
        )
        correction = (counts_by_use * self._corrections[partitions]).sum(axis=(1, 2))
        return effect_evidence + displacement_evidence, correction


def compute_surprisals(
    effect_counts: np.ndarray, config: RevisionConfig = DEFAULT_REVISION_CONFIG
) -> np.ndarray:
    """Return each effect's capped surprisal in nats, given counts of shape (..., effect)."""
    totals = effect_counts.sum(axis=-1, keepdims=True)
    probabilities = (effect_counts + config.old_effect_pseudo_count) / (totals + 1)
    return np.minimum(-np.log(probabilities), config.max_surprisal_nats)


def _compute_corrections(
    partition_counts: np.ndarray, rule_counts: np.ndarray, config: RevisionConfig
) -> np.ndarray:
    """Return how much lower each effect's surprisal is in a partition than in the whole rule."""
    rule_surprisals = compute_surprisals(rule_counts, config)
    reduction = rule_surprisals - compute_surprisals(partition_counts, config)
    sample_counts = partition_counts.sum(axis=-1, keepdims=True)
    return np.maximum(reduction, 0) * (sample_counts >= config.min_partition_sample_count)


def _build_membership(literal_values: np.ndarray) -> np.ndarray:
    """Return the partitions that each row belongs to, of shape (partition, row)."""
    row_count = len(literal_values)
    by_column_and_value = np.stack([~literal_values.T, literal_values.T], axis=1)
    return np.vstack([np.ones(row_count, bool), by_column_and_value.reshape(-1, row_count)])
