"""The placements in a log, and the reference frames that might explain each final position."""

from dataclasses import dataclass, replace

import numpy as np

from affordance.clustering.hypotheses import PlacementHypotheses
from affordance.data.roles import NON_ARGUMENT
from affordance.predicates.config import FluentDiscoveryConfig
from affordance.predicates.spatial.relations import compute_relative_positions
from affordance.preprocessing.schema import POSITION_FEATURE
from affordance.preprocessing.trajectories import (
    Trajectories,
    detect_joint_motion,
    mask_outside_workspace,
)

WORLD_FRAME, OBJECT_FRAME, START_FRAME = range(3)
"""A placement is relative to the world, to a reference object, or to its own start position."""


@dataclass(frozen=True)
class Placements:
    """The steps at which objects moved to new positions.

    Attributes:
        step_indices: Shape (placement,).
        object_indices: Shape (placement,). The moved object.
        reference_indices: Shape (hypothesis,). The reference object, or else the moved object.
        hypotheses: The possible explanations of each placement.
    """

    step_indices: np.ndarray
    object_indices: np.ndarray
    reference_indices: np.ndarray
    hypotheses: PlacementHypotheses

    def drop_contexts(self, is_dropped: np.ndarray) -> "Placements":
        """Remove the hypotheses of the contexts that `is_dropped`, of shape (context,), marks."""
        is_kept = ~is_dropped[self.hypotheses.context_ids]
        hypotheses = replace(
            self.hypotheses,
            placement_indices=self.hypotheses.placement_indices[is_kept],
            reference_frames=self.hypotheses.reference_frames[is_kept],
            context_ids=self.hypotheses.context_ids[is_kept],
            points=self.hypotheses.points[is_kept],
            covariates=self.hypotheses.covariates[is_kept],
            log_prior_offsets=self.hypotheses.log_prior_offsets[is_kept],
        )
        reference_indices = self.reference_indices[is_kept]
        return replace(self, reference_indices=reference_indices, hypotheses=hypotheses)


def find_objects_attached_to_arguments(trajectories: Trajectories) -> np.ndarray:
    """Return a mask (step, object) of the objects that moved jointly with an earlier argument."""
    ranks = _rank_arguments(trajectories)
    is_earlier = ranks[:, None, :] < ranks[:, :, None]
    return (_find_joint_motion(trajectories) & is_earlier).any(axis=2)


def find_placements(
    trajectories: Trajectories,
    static_features: np.ndarray,
    is_placed: np.ndarray,
    config: FluentDiscoveryConfig,
) -> Placements:
    """Return the placements that `is_placed`, of shape (step, object), marks."""
    positions = trajectories.matrices.values[POSITION_FEATURE]
    sensor_std = trajectories.sensor_std[POSITION_FEATURE]
    steps, objects = np.nonzero(is_placed)
    is_reference = _find_possible_references(trajectories, steps, objects, config)
    placements, frames, references = _enumerate_hypotheses(is_reference, objects)

    rows = trajectories.rows_after[steps]
    covariates, points = compute_relative_positions(
        positions,
        static_features,
        rows[placements, objects[placements]],
        rows[placements, references],
    )
    displacements = trajectories.compute_differences(POSITION_FEATURE)
    points[frames == START_FRAME] = displacements[steps, objects]

    object_contexts = trajectories.compute_context_ids()
    _, placement_contexts = np.unique(object_contexts[steps, objects], return_inverse=True)
    reference_contexts = object_contexts[steps[placements], references]
    context_ids = _factorize_keys(placement_contexts[placements], frames, reference_contexts)

    bounds = np.nanquantile(mask_outside_workspace(positions), [0.002, 0.998], axis=0)
    extent = np.maximum(np.ptp(bounds, axis=0), 20 * sensor_std)
    reference_arguments = trajectories.argument_indices[steps[placements], references]
    is_argument = (frames == OBJECT_FRAME) & (reference_arguments != NON_ARGUMENT)
    nearby_distance = config.nearby_distance_fraction * np.linalg.norm(extent)
    is_nearby = np.linalg.norm(points, axis=1) < nearby_distance
    has_nearby_argument = np.bincount(placements, is_argument & is_nearby) > 0

    # The hypotheses of one placement in one context share that context's prior equally.
    group_ids = _factorize_keys(placements, context_ids)
    log_prior_offsets = -np.log(np.bincount(group_ids)[group_ids])
    log_prior_offsets += config.start_frame_log_prior_nats * (frames == START_FRAME)
    is_redundant_region = (frames == WORLD_FRAME) & has_nearby_argument[placements]
    log_prior_offsets += config.world_frame_log_prior_nats * is_redundant_region

    hypotheses = PlacementHypotheses(
        placement_indices=placements,
        reference_frames=frames,
        context_ids=context_ids,
        points=points,
        covariates=covariates,
        log_prior_offsets=log_prior_offsets,
        placement_context_ids=placement_contexts,
        min_std=np.sqrt(2) * sensor_std,
        background_log_density=-float(np.log(extent).sum()),
    )
    return Placements(steps, objects, references, hypotheses)


def _enumerate_hypotheses(
    is_reference: np.ndarray, objects: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each hypothesis's placement, reference frame and reference object, by placement."""
    placements, references = np.nonzero(is_reference)
    count = len(objects)
    frames = np.repeat([OBJECT_FRAME, WORLD_FRAME, START_FRAME], [len(placements), count, count])
    placements = np.concatenate([placements, np.arange(count), np.arange(count)])
    references = np.concatenate([references, objects, objects])
    order = np.argsort(placements, kind="stable")
    return placements[order], frames[order], references[order]


def _factorize_keys(*keys: np.ndarray) -> np.ndarray:
    """Return consecutive identifiers for the distinct tuples of the nonnegative integer `keys`."""
    flat_keys = np.ravel_multi_index(keys, [key.max() + 1 for key in keys])
    return np.unique(flat_keys, return_inverse=True)[1]


def _rank_arguments(trajectories: Trajectories) -> np.ndarray:
    """Return the argument indices (step, object), with infinity for non-arguments."""
    argument_indices = trajectories.argument_indices
    return np.where(argument_indices == NON_ARGUMENT, np.inf, argument_indices)


def _find_joint_motion(trajectories: Trajectories) -> np.ndarray:
    return detect_joint_motion(
        trajectories.compute_differences(POSITION_FEATURE),
        trajectories.detect_changes(POSITION_FEATURE),
        trajectories.sensor_std[POSITION_FEATURE],
    )


def _compute_type_move_rates(trajectories: Trajectories) -> np.ndarray:
    """Return, with shape (step, object), how often objects of that object's type move."""
    object_types = trajectories.matrices.object_types[trajectories.rows_before]
    type_count = object_types.max() + 1
    has_moved = trajectories.detect_changes(POSITION_FEATURE)
    move_counts = np.bincount(object_types[has_moved], minlength=type_count)
    sample_counts = np.bincount(object_types[trajectories.rows_before >= 0], minlength=type_count)
    return (move_counts / np.maximum(sample_counts, 1))[object_types]


def _find_possible_references(
    trajectories: Trajectories,
    steps: np.ndarray,
    objects: np.ndarray,
    config: FluentDiscoveryConfig,
) -> np.ndarray:
    """Return a mask (placement, object) of the objects that may be each placement's reference.

    Of two objects that both moved, the reference is the one whose type moves more often, or at
    similar rates the later argument.
    """
    placements = np.arange(len(steps))

    def select_placed_object(values: np.ndarray) -> np.ndarray:
        return values[placements, objects][:, None]

    move_rates = _compute_type_move_rates(trajectories)[steps]
    placed_rates = select_placed_object(move_rates)
    ranks = _rank_arguments(trajectories)[steps]
    has_precedence = np.where(
        np.abs(move_rates - placed_rates) > placed_rates / 3,
        move_rates > placed_rates,
        ranks >= select_placed_object(ranks),
    )
    displacements = trajectories.compute_differences(POSITION_FEATURE)[steps]
    lengths = np.linalg.norm(np.nan_to_num(displacements), axis=-1)
    is_nearly_static = lengths < select_placed_object(lengths) / 4
    is_attached = _find_joint_motion(trajectories)[steps, objects]

    positions = trajectories.matrices.values[POSITION_FEATURE][trajectories.rows_after[steps]]
    distances = np.linalg.norm(positions - select_placed_object(positions), axis=-1)
    is_possible = ~np.isnan(distances) & ~is_attached & (has_precedence | is_nearly_static)
    is_possible[placements, objects] = False
    distance_order = np.argsort(np.where(is_possible, distances, np.inf), axis=1)
    is_nearest = np.argsort(distance_order, axis=1) < config.non_argument_reference_count
    return is_possible & (is_nearest | np.isfinite(ranks))
