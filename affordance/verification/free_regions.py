"""Free regions: where skills leave objects at no particular horizontal position, which is then a
by-product.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from affordance.clustering.linear_gaussian import MIN_CLUSTER_SIZE
from affordance.data.roles import NON_ARGUMENT
from affordance.predicates.fluents import FluentValues
from affordance.predicates.spatial.relations import NO_RELATION
from affordance.preprocessing.schema import POSITION_FEATURE, FeatureSchema
from affordance.preprocessing.trajectories import Trajectories, detect_joint_motion
from affordance.verification.tolerances import (
    ACCEPTANCE_SIGMAS,
    MAD_TO_STD,
    REJECTION_SIGMAS,
    compute_consecutive_differences,
    measure_spread,
)

ARGUMENT_SPREAD_RATIO = 0.5
"""A skill aims at an argument if offsets from it are this concentrated, relative to world
positions.
"""
NEIGHBOR_SPREAD_RATIO = 0.2
"""The same for the nearest object and the start position, which are near by chance too."""


@dataclass(frozen=True)
class FreeRegion:
    """A box in which one type of object is scattered.

    Attributes:
        low, high: The corners in the measured frame, with a margin for the positions that the log
            did not sample.
        height_tolerance: How much the height of one object varies within the region, beyond sensor
            noise.
        contact_radius: The horizontal distance to another object below which a position is not
            taken for chance.
    """

    object_type: int
    low: np.ndarray
    high: np.ndarray
    height_tolerance: float = 0.0
    contact_radius: float = 0.0

    def measure_excess(self, positions: np.ndarray) -> np.ndarray:
        """Return how far `positions`, of shape (..., axis), lie outside the box along each axis."""
        return np.maximum(np.maximum(self.low - positions, positions - self.high), 0)

    def contains(self, positions: np.ndarray) -> np.ndarray:
        return (self.measure_excess(positions) == 0).all(axis=-1)

    def overlaps(self, other: "FreeRegion", axes: np.ndarray | slice = slice(None)) -> bool:
        return self.object_type == other.object_type and bool(
            ((self.low <= other.high) & (other.low <= self.high))[axes].all()
        )

    def merge(self, other: "FreeRegion") -> "FreeRegion":
        return replace(
            self, low=np.minimum(self.low, other.low), high=np.maximum(self.high, other.high)
        )


@dataclass(frozen=True)
class _Placements:
    """The moves of one skill, role and type that end in no learned relation.

    Attributes:
        box: The region that holds their end positions.
        clearances: The horizontal distance from each end position to the nearest other object.
        is_scattered: Whether nothing determines the end positions.
        is_approach: Whether they are aimed at an object from which they start far away.
    """

    box: FreeRegion
    clearances: np.ndarray
    is_scattered: bool
    is_approach: bool


def find_free_regions(
    trajectories: Trajectories,
    fluent_values: FluentValues,
    is_effector: np.ndarray,
    is_horizontal: np.ndarray,
) -> tuple[FreeRegion, ...]:
    """Return the free regions of every type.

    Args:
        is_effector: Shape (step, object).
        is_horizontal: Shape (axis,).
    """
    if not is_horizontal.any():
        return ()
    is_free = (
        trajectories.detect_changes(POSITION_FEATURE)
        & (fluent_values.relation_indices[trajectories.step_scenes + 1] == NO_RELATION)
        & ~is_effector
    )
    for levels in fluent_values.value_indices:
        is_released = fluent_values.relation_indices[trajectories.step_scenes] != NO_RELATION
        is_free &= (
            levels[trajectories.step_scenes] == levels[trajectories.step_scenes + 1]
        ) | is_released
    context_ids = trajectories.compute_context_ids()
    ends_in_place = trajectories.detect_changes(POSITION_FEATURE) & (
        fluent_values.relation_indices[trajectories.step_scenes + 1] != NO_RELATION
    )
    placements, is_scattered = [], np.zeros_like(is_free)
    for context_id in np.unique(context_ids[is_free]):
        context = context_ids == context_id
        if (context & is_free).sum() >= MIN_CLUSTER_SIZE:
            placement = _analyze_placements(
                trajectories, context & is_free, is_effector, is_horizontal
            )
            is_scattered |= context & is_free & placement.is_scattered
            # Where a skill has a learned relation as its aim, its other moves towards an object are
            # failures.
            has_learned_aim = (context & ends_in_place).sum() >= MIN_CLUSTER_SIZE
            placements.append(
                replace(placement, is_approach=placement.is_approach and not has_learned_aim)
            )
    regions = _merge_overlapping(
        [placement.box for placement in placements if placement.is_scattered]
    )
    extended_regions = [
        _include_initial_positions(trajectories, fluent_values, region, is_horizontal)
        for region in regions
    ]
    return tuple(
        replace(
            region,
            height_tolerance=_estimate_height_tolerance(
                trajectories, fluent_values, is_scattered, region, is_horizontal
            ),
            contact_radius=max(_list_contact_radii(placements, region, is_horizontal)),
        )
        for region in _merge_overlapping(extended_regions)
    )


def _analyze_placements(
    trajectories: Trajectories,
    context: np.ndarray,
    is_effector: np.ndarray,
    is_horizontal: np.ndarray,
) -> _Placements:
    steps, object_indices = np.nonzero(context)
    samples = np.arange(len(steps))
    positions = trajectories.matrices.values[POSITION_FEATURE]
    end_scenes = positions[trajectories.rows_after[steps]][..., is_horizontal]
    start_scenes = positions[trajectories.rows_before[steps]][..., is_horizontal]
    ends, starts = end_scenes[samples, object_indices], start_scenes[samples, object_indices]
    is_other = (
        (np.arange(context.shape[1]) != object_indices[:, None])
        & ~is_effector[steps]
        & ~np.isnan(end_scenes[..., 0])
    )
    # What an argument carries along stays near it wherever it goes.
    moved = trajectories.detect_changes(POSITION_FEATURE)[steps]
    is_carried = detect_joint_motion(
        trajectories.compute_differences(POSITION_FEATURE)[steps],
        moved,
        trajectories.sensor_std[POSITION_FEATURE],
    )[samples, object_indices]
    is_other &= ~(
        is_carried & (trajectories.argument_indices[steps, object_indices] != NON_ARGUMENT)[:, None]
    )
    distances = np.where(is_other, np.linalg.norm(end_scenes - ends[:, None], axis=-1), np.inf)

    # Each hypothesis is a set of reference objects per sample, whose centroid the skill may aim at.
    is_other_argument = is_other & (trajectories.argument_indices[steps] != NON_ARGUMENT)
    hypotheses = [(is_other_argument, ARGUMENT_SPREAD_RATIO)]
    for role in range(int(trajectories.argument_indices[steps].max()) + 1):
        hypotheses.append(
            (is_other & (trajectories.argument_indices[steps] == role), ARGUMENT_SPREAD_RATIO)
        )
    hypotheses.append(
        (is_other & (distances == distances.min(axis=1, keepdims=True)), NEIGHBOR_SPREAD_RATIO)
    )

    world_spread = measure_spread(ends)
    is_targeted = is_approach = False
    for is_reference, spread_ratio in hypotheses:
        if not is_reference.any(axis=1).all():
            continue
        end_offsets = ends - np.mean(end_scenes, axis=1, where=is_reference[..., None])
        start_offsets = starts - np.mean(start_scenes, axis=1, where=is_reference[..., None])
        end_distance = np.median(np.linalg.norm(end_offsets, axis=1))
        start_distance = np.nanmedian(np.linalg.norm(start_offsets, axis=1))
        is_departure = (
            end_distance
            > 2 * start_distance
            + REJECTION_SIGMAS * trajectories.sensor_std[POSITION_FEATURE].max()
        )
        # An object that is taken off another and put down beside it is not aimed at it, unless it
        # stays very near.
        max_spread = world_spread * (NEIGHBOR_SPREAD_RATIO if is_departure else spread_ratio)
        if measure_spread(end_offsets) < max_spread:
            is_targeted = True
            # The object itself has to cover the distance. The reference object may have come to it.
            travel_distance = np.median(np.linalg.norm(ends - starts, axis=1))
            is_approach |= end_distance < min(start_distance, travel_distance) / 2

    end_positions = positions[trajectories.rows_after[steps, object_indices]]
    displacements = end_positions - positions[trajectories.rows_before[steps, object_indices]]
    is_regular = measure_spread(displacements) < NEIGHBOR_SPREAD_RATIO * np.median(
        np.linalg.norm(displacements, axis=1)
    )
    # A skill that moves objects to one distant area has regular displacements too.
    is_displacement = is_regular and measure_spread(displacements[:, is_horizontal]) < world_spread
    object_type = int(
        trajectories.matrices.object_types[trajectories.rows_before[steps[0], object_indices[0]]]
    )
    box = _enclose_positions(object_type, end_positions, trajectories.sensor_std[POSITION_FEATURE])
    return _Placements(
        box, distances.min(axis=1), not (is_targeted or is_displacement), is_approach
    )


def _enclose_positions(
    object_type: int, positions: np.ndarray, sensor_std: np.ndarray
) -> FreeRegion:
    low, high = np.quantile(positions, [0.02, 0.98], axis=0)
    margin = (high - low) * (0.1 + 4 / len(positions)) + ACCEPTANCE_SIGMAS * sensor_std
    return FreeRegion(object_type, low - margin, high + margin)


def _merge_overlapping(regions: Sequence[FreeRegion]) -> list[FreeRegion]:
    merged: list[FreeRegion] = []
    for region in regions:
        while overlapping := [
            index for index, other in enumerate(merged) if region.overlaps(other)
        ]:
            region = region.merge(merged.pop(overlapping[0]))
        merged.append(region)
    return merged


def _include_initial_positions(
    trajectories: Trajectories,
    fluent_values: FluentValues,
    region: FreeRegion,
    is_horizontal: np.ndarray,
) -> FreeRegion:
    """Episodes can start with objects anywhere on a surface of which the skills use only a part."""
    is_first_scene = np.diff(trajectories.episode_indices, prepend=-1) != 0
    rows = trajectories.matrices.rows[is_first_scene][
        fluent_values.relation_indices[is_first_scene] == NO_RELATION
    ]
    positions = trajectories.matrices.values[POSITION_FEATURE][
        rows[trajectories.matrices.object_types[rows] == region.object_type]
    ]
    positions = positions[~np.isnan(positions[:, 0])]
    positions = positions[(region.measure_excess(positions)[:, ~is_horizontal] == 0).all(axis=1)]
    # Only the positions that a chain of overlapping boxes links to the region belong to its
    # surface.
    for _ in range(2):
        half_extent = (region.high - region.low) / 2
        is_adjacent = (region.measure_excess(positions) <= half_extent / 2).all(axis=1)
        if is_adjacent.sum() >= MIN_CLUSTER_SIZE:
            box = region.merge(
                _enclose_positions(
                    region.object_type,
                    positions[is_adjacent],
                    trajectories.sensor_std[POSITION_FEATURE],
                )
            )
            low, high = (
                np.where(is_horizontal, box.low, region.low),
                np.where(is_horizontal, box.high, region.high),
            )
            region = replace(region, low=low, high=high)
    return region


def _estimate_height_tolerance(
    trajectories: Trajectories,
    fluent_values: FluentValues,
    is_scattered: np.ndarray,
    region: FreeRegion,
    is_horizontal: np.ndarray,
) -> float:
    """Compare the heights at which the same object, at the same levels, was left in the region."""
    after_steps = trajectories.step_scenes + 1
    positions = trajectories.matrices.values[POSITION_FEATURE][trajectories.rows_after]
    is_sample = (
        is_scattered
        & region.contains(positions)
        & (trajectories.matrices.object_types[trajectories.rows_after] == region.object_type)
    )
    steps, object_indices = np.nonzero(is_sample)
    if is_horizontal.all() or not len(steps):
        return 0.0
    levels = [levels[after_steps[steps], object_indices] for levels in fluent_values.value_indices]
    object_ids = np.column_stack(
        [trajectories.episode_indices[after_steps[steps]], object_indices, *levels]
    )
    differences = compute_consecutive_differences(
        positions[is_sample][:, ~is_horizontal], object_ids
    )
    if len(differences) < MIN_CLUSTER_SIZE:
        return 0.0
    sensor_variance = 2 * trajectories.sensor_std[POSITION_FEATURE][~is_horizontal].item() ** 2
    variance = (MAD_TO_STD * np.median(np.abs(differences))) ** 2
    # The median of a small sample of pure sensor noise can come to twice its expected value.
    return (
        float(ACCEPTANCE_SIGMAS * np.sqrt(variance - sensor_variance))
        if variance > 4 * sensor_variance
        else 0.0
    )


def _list_contact_radii(
    placements: Sequence[_Placements], region: FreeRegion, is_horizontal: np.ndarray
) -> Iterator[float]:
    """Yield lower bounds: a third of the clearance that scattered objects keep, and the reach of
    aimed placements.
    """
    yield 0.0
    scattered = [
        placement
        for placement in placements
        if placement.is_scattered and region.overlaps(placement.box)
    ]
    clearances = np.concatenate([placement.clearances for placement in scattered])
    if np.isfinite(clearances).any():
        yield float(np.quantile(clearances[np.isfinite(clearances)], 0.01)) / 3
    for placement in placements:
        if placement.is_approach and region.overlaps(placement.box, ~is_horizontal):
            yield (
                2
                * float(np.quantile(placement.clearances, 1 / 3))
                * (1 + 2 / len(placement.clearances))
            )


def find_immobile_categories(
    trajectories: Trajectories, schema: FeatureSchema
) -> Iterator[tuple[str, str]]:
    """Yield each feature and category whose objects no skill moves, although it moves other
    objects.
    """
    moved_rows = trajectories.rows_before[trajectories.detect_changes(POSITION_FEATURE)]
    initial_rows = trajectories.matrices.rows[
        np.diff(trajectories.episode_indices, prepend=-1) != 0
    ].ravel()
    for feature, choices in schema.categories.items():
        is_member = trajectories.matrices.values[feature] == 1
        expected_move_counts = len(moved_rows) * is_member[initial_rows].mean(axis=0)
        move_counts = is_member[moved_rows].sum(axis=0)
        # Collisions and tracking errors move any object now and then.
        is_immobile = (expected_move_counts >= 2 * MIN_CLUSTER_SIZE) & (
            move_counts < expected_move_counts / 10
        )
        yield from ((feature, choices[index]) for index in np.flatnonzero(is_immobile).tolist())
