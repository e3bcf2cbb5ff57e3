"""The training data of the effect predictor."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class SkillDataset:
    """One skill's transitions. An object is a row of the log's observations, or -1 for none.

    Attributes:
        scope_rows: Shape (transition, variable). The objects in scope.
        related_rows: Shape (transition, related). Other objects that have a relation to those.
        relation_mask: Shape (transition, related, relation). Which relations they have.
        context_literals: Shape (transition, literal). The fluents of the objects in scope.
        outcome_indices: Shape (transition,). The prediction targets.
        outcome_count: The number of the skill's outcomes.
        is_training: Shape (transition,). False for the held-out transitions.
    """

    scope_rows: np.ndarray
    related_rows: np.ndarray
    relation_mask: np.ndarray
    context_literals: np.ndarray
    outcome_indices: np.ndarray
    outcome_count: int
    is_training: np.ndarray
