"""Conversion of a skill's lifted table to the inputs and targets of the effect predictor."""

from dataclasses import dataclass

import numpy as np

from affordance.learning.config import CandidateConfig, LearningConfig
from affordance.learning.training_data import TrainingData
from affordance.predicates.bottleneck.dataset import SkillDataset
from affordance.predicates.spatial.relations import NO_RELATION
from planner.learning.dataset import SPATIAL_GROUP
from planner.learning.lifting import NOISE, LiftedDataset
from planner.learning.preconditions import find_necessary_preconditions


@dataclass(frozen=True)
class ScopeIndices:
    """The objects that one skill's variables are bound to. An unbound variable has index -1.

    Attributes:
        object_indices: Shape (row, variable). The object's index in its episode.
        observation_rows: Shape (row, variable). Its observation before the action.
        object_types: Shape (row, variable). Its type.
        is_undetermined: Boolean, shape (row,). Whether the fluents leave the effect open, which
            means that the row satisfies the necessary preconditions and is not noise.
        input_variables: The indices of the variables that are almost always bound. The network
            encodes these, and binary predicates apply to pairs of them.
    """

    object_indices: np.ndarray
    observation_rows: np.ndarray
    object_types: np.ndarray
    is_undetermined: np.ndarray
    input_variables: list[int]


def index_scope(data: TrainingData, table: LiftedDataset, config: LearningConfig) -> ScopeIndices:
    """Locate the objects of each row of `table` in the log."""
    object_indices = data.get_object_indices(table)
    observation_rows = data.get_observation_rows(table, object_indices)
    all_columns = table.mask_columns_except(())
    preconditions = find_necessary_preconditions(table, all_columns, config.trees.preconditions)
    is_undetermined = table.match_rows(preconditions) & (table.effect_indices != NOISE)

    bound_counts = (object_indices[is_undetermined] >= 0).sum(axis=0)
    min_bound_count = config.candidates.min_bound_fraction * is_undetermined.sum()
    bound_variables = np.flatnonzero(bound_counts >= min_bound_count).tolist()
    max_variable_count = max(config.candidates.max_input_variable_count, table.scope.arity)
    return ScopeIndices(
        object_indices=object_indices,
        observation_rows=observation_rows,
        object_types=data.trajectories.matrices.object_types[observation_rows],
        is_undetermined=is_undetermined,
        input_variables=bound_variables[:max_variable_count],
    )


def build_skill_dataset(
    data: TrainingData, table: LiftedDataset, indices: ScopeIndices, config: CandidateConfig
) -> SkillDataset | None:
    """Return the undetermined rows of `table`, or None if they give nothing to learn from."""
    row_mask = indices.is_undetermined
    transition_indices = table.transition_indices[row_mask]
    effect_indices = table.effect_indices[row_mask]
    is_latest_batch = data.is_latest_batch[transition_indices]

    # In an update, old rows are subsampled so that they do not outweigh the new ones, whose
    # surprising effects the new predicates must explain.
    stride = len(transition_indices) // (is_latest_batch.sum() + 1) + 1
    is_sampled = is_latest_batch | (np.arange(len(transition_indices)) % stride == 0)
    is_training = is_sampled & ~data.is_held_out[transition_indices]
    if not indices.input_variables or is_training.sum() < config.min_training_row_count:
        return None
    minority_count = len(effect_indices) - np.bincount(effect_indices).max()
    if minority_count < config.min_minority_row_count:
        return None

    scenes = data.trajectories.step_scenes[transition_indices]
    input_objects = indices.object_indices[row_mask][:, indices.input_variables]
    related_rows, relation_mask = _find_related_objects(data, scenes, input_objects, config)

    context = np.column_stack([table.literal_values[row_mask], is_latest_batch])
    rarer_value_counts = np.minimum(context.sum(axis=0), (~context).sum(axis=0))
    context = np.unique(context[:, rarer_value_counts >= config.min_context_value_count], axis=1)
    return SkillDataset(
        scope_rows=indices.observation_rows[row_mask][:, indices.input_variables],
        related_rows=related_rows,
        relation_mask=relation_mask,
        context_literals=context,
        outcome_indices=effect_indices,
        outcome_count=len(table.effects),
        is_training=is_training,
    )


def _find_related_objects(
    data: TrainingData, scenes: np.ndarray, input_objects: np.ndarray, config: CandidateConfig
) -> tuple[np.ndarray, np.ndarray]:
    """Return the other objects that are in a spatial relation with one of `input_objects`.

    Args:
        data: Supplies the spatial relations.
        scenes: Shape (row,).
        input_objects: Shape (row, input variable). Object indices.
        config: Limits the number of related objects.

    Returns:
        Their observations, of shape (row, related object) and padded with -1, and their links, of
        shape (row, related object, link). A link is an (input variable, direction, relation).
    """
    links = _build_links(data, scenes, input_objects)
    is_linked = links.any(axis=-1)
    related_count = min(config.max_related_object_count, is_linked.sum(axis=1).max())
    related_objects = np.argsort(~is_linked, axis=1, kind="stable")[:, :related_count]
    linked_rows = np.where(is_linked, data.trajectories.matrices.rows[scenes], -1)
    related_rows = np.take_along_axis(linked_rows, related_objects, 1)
    return related_rows, np.take_along_axis(links, related_objects[..., None], 1)


def _build_links(data: TrainingData, scenes: np.ndarray, input_objects: np.ndarray) -> np.ndarray:
    """Return the links of all objects but `input_objects`, of shape (row, object, link)."""
    relation_indices = data.fluent_values.relation_indices[scenes]
    reference_indices = data.fluent_values.reference_indices[scenes]
    row_count, object_count = relation_indices.shape
    objects = np.arange(object_count)

    # Shape (row, object, relation). An object that is its own reference has no binary relation.
    binary_relations = np.where(reference_indices != objects, relation_indices, NO_RELATION)
    relation_count = len(data.dataset.mutex_groups[SPATIAL_GROUP])
    has_relation = binary_relations[..., None] == np.arange(relation_count)

    # Shape (row, object, input variable, relation).
    refers_to_input = reference_indices[:, :, None] == input_objects[:, None]
    incoming = refers_to_input[..., None] & has_relation[:, :, None]
    input_references = np.take_along_axis(reference_indices, input_objects, 1)
    is_input_reference = input_references[:, None] == objects[:, None]
    input_relations = has_relation[np.arange(row_count)[:, None], input_objects]
    outgoing = is_input_reference[..., None] & input_relations[:, None]

    links = np.concatenate([incoming, outgoing], axis=-1).reshape(row_count, object_count, -1)
    is_not_input = (objects[:, None] != input_objects[:, None]).all(axis=-1)
    return links & is_not_input[..., None]
