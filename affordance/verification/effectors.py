"""Detection of end effectors: tracked objects that skills move only in order to move their
arguments.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from affordance.clustering.linear_gaussian import MIN_CLUSTER_SIZE
from affordance.data.roles import NON_ARGUMENT
from affordance.predicates.fluents import FluentValues
from affordance.predicates.spatial.relations import NO_RELATION
from affordance.preprocessing.schema import POSITION_FEATURE
from affordance.preprocessing.trajectories import Trajectories

MIN_PARTICIPATION_RATE = 0.6
"""An effector moves in at least this fraction of the steps that move an argument.

In the others, it ends where it began, as when it picks up the object that it has just put down.
"""
MIN_FOLLOWING_RATE = 0.95
"""A held object moves in this fraction of the steps that move its effector."""


@dataclass(frozen=True)
class Effectors:
    """The objects whose position is a by-product wherever they are, by type or by name.

    Attributes:
        grasp_relations: The relations in which an effector holds an object. Any other relation to
            an effector only says where that has stopped.
    """

    object_types: tuple[int, ...] = ()
    names: tuple[str, ...] = ()
    grasp_relations: tuple[int, ...] = ()

    def contains(self, object_types: np.ndarray | int, names: np.ndarray | str) -> np.ndarray:
        """Return which objects, given by arrays of equal shape, are effectors."""
        return np.isin(object_types, self.object_types) | np.isin(names, self.names)

    def remove_incidental_relations(
        self, fluent_values: FluentValues, is_effector: np.ndarray
    ) -> FluentValues:
        """Return `fluent_values` without the relations that only say where an effector has stopped.

        Args:
            is_effector: Shape (scene, object).
        """
        is_at_effector = np.take_along_axis(is_effector, fluent_values.reference_indices, axis=1)
        is_incidental = is_effector | (
            is_at_effector & ~np.isin(fluent_values.relation_indices, self.grasp_relations)
        )
        reference = np.where(
            is_incidental,
            np.arange(fluent_values.reference_indices.shape[1]),
            fluent_values.reference_indices,
        )
        return replace(
            fluent_values,
            relation_indices=np.where(is_incidental, NO_RELATION, fluent_values.relation_indices),
            reference_indices=reference,
        )


def build_name_table(
    trajectories: Trajectories, object_names: Sequence[Sequence[str]]
) -> np.ndarray:
    """Return the name of each object, of shape (scene, object), from the names in each episode."""
    width = trajectories.argument_indices.shape[1]
    padded_names = np.array([[*names, *[""] * (width - len(names))] for names in object_names], str)
    return padded_names.reshape(len(object_names), width)[trajectories.episode_indices]


def find_effectors(
    trajectories: Trajectories, fluent_values: FluentValues, scene_names: np.ndarray
) -> Effectors:
    """`scene_names` has shape (scene, object)."""
    names = scene_names[trajectories.step_scenes]
    moved, is_argument = (
        trajectories.detect_changes(POSITION_FEATURE),
        trajectories.argument_indices != NON_ARGUMENT,
    )
    moves_argument = (moved & is_argument).any(axis=1)
    # The moves of a stack or a container are shared by its members, and an effector's differ from
    # its argument's.
    shifts = np.nan_to_num(trajectories.compute_differences(POSITION_FEATURE))
    first_argument_shifts = shifts[np.arange(len(shifts)), (moved & is_argument).argmax(axis=1)]
    deviations = np.linalg.norm(shifts - first_argument_shifts[:, None], axis=-1)
    moves_independently = moved & (deviations > np.linalg.norm(shifts, axis=-1) / 10)

    def is_effector(is_member: np.ndarray) -> bool:
        is_present = is_member.any(axis=1)
        moves = (moved & is_member).any(axis=1)
        assists = (moved & is_member & ~is_argument).any(axis=1) & moves_argument
        return bool(
            (is_member.sum(axis=1) <= 1).all()
            and (moves_independently & is_member).sum() >= MIN_CLUSTER_SIZE
            and assists.sum() >= MIN_PARTICIPATION_RATE * (moves_argument & is_present).sum()
            and assists.sum() >= max(MIN_CLUSTER_SIZE, moves.sum() / 2)
        )

    object_types = np.where(
        trajectories.rows_before >= 0,
        trajectories.matrices.object_types[trajectories.rows_before],
        -1,
    )
    candidates = moved & ~is_argument
    effector_object_types = [
        object_type
        for object_type in np.unique(object_types[candidates]).tolist()
        if is_effector(object_types == object_type)
    ]
    candidate_names, move_counts = np.unique(
        names[candidates & ~np.isin(object_types, effector_object_types)], return_counts=True
    )
    frequent_names = candidate_names[move_counts >= moves_argument.sum() / 2].tolist()
    effectors = Effectors(
        tuple(effector_object_types),
        tuple(name for name in frequent_names if is_effector(names == name)),
    )

    relations, references = (
        fluent_values.relation_indices[trajectories.step_scenes],
        fluent_values.reference_indices[trajectories.step_scenes],
    )
    has_moving_effector = np.take_along_axis(
        moved & effectors.contains(object_types, names), references, axis=1
    )
    has_moving_effector &= (relations != NO_RELATION) & (
        references != np.arange(references.shape[1])
    )
    grasp_relations = []
    for relation in np.unique(relations[has_moving_effector]).tolist():
        follows = moved[has_moving_effector & (relations == relation)]
        if len(follows) >= MIN_CLUSTER_SIZE and follows.mean() >= MIN_FOLLOWING_RATE:
            grasp_relations.append(relation)
    return replace(effectors, grasp_relations=tuple(grasp_relations))
