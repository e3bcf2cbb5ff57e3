"""Batches of transitions, padded to one shape so that all skills train in one pass."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from affordance.predicates.bottleneck.config import BottleneckConfig
from affordance.predicates.bottleneck.dataset import SkillDataset
from affordance.preprocessing.trajectories import Trajectories

RowEncoder = Callable[[Tensor], Tensor]
"""Maps observation rows of shape (...) to inputs of shape (..., input)."""


@dataclass(frozen=True)
class Batch:
    """The network's inputs.

    Attributes:
        scope_inputs: Shape (skill, transition, variable, input).
        next_inputs: The same objects' inputs at their next observation.
        is_present: Shape (skill, transition, variable). 1 where the variable is bound, else 0.
        related_inputs: Shape (skill, transition, related, input).
        relation_mask: Shape (skill, transition, related, relation).
        context_literals: Shape (skill, transition, literal), centered.
        outcome_mask: Shape (skill, outcome). False for padding.
    """

    scope_inputs: Tensor
    next_inputs: Tensor
    is_present: Tensor
    related_inputs: Tensor
    relation_mask: Tensor
    context_literals: Tensor
    outcome_mask: Tensor


class PaddedDataset:
    """The arrays of all `datasets` as tensors, with a leading dimension for the skill."""

    def __init__(
        self,
        datasets: Sequence[SkillDataset],
        trajectories: Trajectories,
        device: str,
        config: BottleneckConfig,
    ) -> None:
        def stack_arrays(arrays: list[np.ndarray], fill_value: int = 0) -> Tensor:
            return torch.tensor(_stack_padded(arrays, fill_value), device=device)

        self.device = device
        self.skill_count = len(datasets)
        self.scope_rows = stack_arrays([dataset.scope_rows for dataset in datasets], -1)
        self.outcome_indices = stack_arrays([dataset.outcome_indices for dataset in datasets])
        self.sampling_weights = stack_arrays(
            [_compute_sampling_weights(dataset, config) for dataset in datasets]
        ).float()
        self.training_counts = torch.tensor(
            [dataset.is_training.sum() for dataset in datasets], device=device
        )
        self._min_sample_count = config.min_transitions_per_skill
        self._next_rows = torch.tensor(_find_next_rows(trajectories), device=device)
        self._related_rows = stack_arrays([dataset.related_rows for dataset in datasets], -1)
        self._relation_mask = stack_arrays([dataset.relation_mask for dataset in datasets]).float()
        literal_tables = [dataset.context_literals for dataset in datasets]
        self._context_literals = stack_arrays(
            [literals - literals.mean(axis=0) for literals in literal_tables]
        ).float()
        self._outcome_mask = stack_arrays(
            [np.ones(dataset.outcome_count, bool) for dataset in datasets]
        )
        self._skill_indices = torch.arange(self.skill_count, device=device)[:, None]

    def list_transitions(self) -> Tensor:
        """Return the indices, of shape (skill, transition), of all transitions and padding."""
        indices = torch.arange(self.outcome_indices.shape[1], device=self.device)
        return indices.expand(self.skill_count, -1)

    def sample_transitions(self, total_count: int) -> Tensor:
        """Return about `total_count` indices of training transitions, of shape (skill, sample)."""
        sample_count = max(total_count // self.skill_count, self._min_sample_count)
        return self.sampling_weights.multinomial(sample_count, replacement=True)

    def select_transitions(self, values: Tensor, transitions: Tensor) -> Tensor:
        """Index `values` (skill, transition, ...) by `transitions` (skill, sample)."""
        return values[self._skill_indices, transitions]

    def build_batch(
        self, transitions: Tensor, encode_rows: RowEncoder, include_related: bool = True
    ) -> Batch:
        """Return the batch for the indices `transitions`, of shape (skill, sample)."""
        scope_rows = self.select_transitions(self.scope_rows, transitions)
        related_rows = self.select_transitions(self._related_rows, transitions)
        relation_mask = self.select_transitions(self._relation_mask, transitions)
        if not include_related:
            related_rows, relation_mask = related_rows[:, :, :0], relation_mask[:, :, :0]
        row_blocks = [scope_rows, self._next_rows[scope_rows], related_rows]
        inputs = encode_rows(torch.cat(row_blocks, dim=2))
        block_sizes = [rows.shape[2] for rows in row_blocks]
        scope_inputs, next_inputs, related_inputs = inputs.split(block_sizes, dim=2)
        return Batch(
            scope_inputs=scope_inputs,
            next_inputs=next_inputs,
            is_present=(scope_rows >= 0).float(),
            related_inputs=related_inputs,
            relation_mask=relation_mask,
            context_literals=self.select_transitions(self._context_literals, transitions),
            outcome_mask=self._outcome_mask,
        )


def _stack_padded(arrays: list[np.ndarray], fill_value: int) -> np.ndarray:
    """Pad `arrays` at the end of each dimension to a common shape, and stack them."""
    shape = np.max([array.shape for array in arrays], axis=0)
    padded_arrays = [
        np.pad(array, [(0, width) for width in shape - array.shape], constant_values=fill_value)
        for array in arrays
    ]
    return np.stack(padded_arrays)


def _find_next_rows(trajectories: Trajectories) -> np.ndarray:
    """Return, for each row, the same object's row after the next step, or else the row itself."""
    next_rows = np.append(np.arange(len(trajectories.matrices.object_types) - 1), -1)
    is_present = trajectories.rows_before >= 0
    next_rows[trajectories.rows_before[is_present]] = trajectories.rows_after[is_present]
    return next_rows


def _compute_sampling_weights(dataset: SkillDataset, config: BottleneckConfig) -> np.ndarray:
    """Return weights that oversample rare outcomes, with mean 1 over the training transitions."""
    outcome_counts = np.bincount(dataset.outcome_indices)[dataset.outcome_indices]
    weights = dataset.is_training * outcome_counts**config.outcome_sampling_exponent
    return weights * np.count_nonzero(weights) / weights.sum()
