"""What the log shows about each feature other than position: its tolerances, and whether it is a
by-product.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from affordance.clustering.linear_gaussian import MIN_CLUSTER_SIZE
from affordance.data.roles import NON_ARGUMENT
from affordance.predicates.discrete import MAX_FEATURE_DIMENSION, FeatureDiscretizer
from affordance.predicates.fluents import FluentClassifiers, FluentValues
from affordance.preprocessing.schema import HEADING_FEATURE, POSITION_FEATURE
from affordance.preprocessing.trajectories import Trajectories
from affordance.verification.tolerances import (
    MAD_TO_STD,
    REJECTION_SIGMAS,
    estimate_outcome_tolerance,
    measure_spread,
)

MAX_SAMPLE_COUNT = 1000
APPEARANCE_TOLERANCE_FACTOR = 1.5
"""The largest objects vary most, and a new scene can have larger ones than most of the log's."""
COINCIDENCE_RADIUS = 0.1
"""Two results coincide within this fraction of the median change."""
MIN_COINCIDENCE_RATE = 0.15
"""A skill sets a feature if this fraction of the pairs of its results coincide.

Uniform scatter gives about 0.05.
"""


@dataclass(frozen=True)
class FeatureStatistics:
    """The statistics of one feature.

    Attributes:
        rest_tolerance: The largest difference between two readings of an unchanged value, per
            column. An image or a long vector has a single tolerance, for the root mean square of
            the difference.
        by_product_types: The object types in which skills change the feature and no skill
            sets it.
        level_tolerances: For each level of the feature, the tolerance per column of its basis.
    """

    rest_tolerance: np.ndarray
    by_product_types: tuple[int, ...] = ()
    level_tolerances: tuple[np.ndarray, ...] = ()


def is_compared_as_whole(values: np.ndarray) -> bool:
    """Return whether rows of `values` are compared by their root mean square difference, and not
    per column.
    """
    return values.shape[-1] > MAX_FEATURE_DIMENSION


def fit_feature_statistics(
    trajectories: Trajectories, fluents: FluentClassifiers, fluent_values: FluentValues
) -> dict[str, FeatureStatistics]:
    """Return the statistics of each feature that objects have between actions, except position."""
    schema = fluents.schema
    discretizers = {
        discretizer.feature: (discretizer, levels)
        for discretizer, levels in zip(
            fluents.discretizers, fluent_values.value_indices, strict=True
        )
    }
    changes = {feature: trajectories.detect_changes(feature) for feature in trajectories.sensor_std}
    statistics = {}
    for feature in sorted(
        trajectories.matrices.values.keys() - {POSITION_FEATURE, *schema.effect_features}
    ):
        if feature in schema.categories:
            statistics[feature] = FeatureStatistics(np.zeros(1))
            continue
        # Levels of a heading can arise from a few random values that objects keep or inherit.
        may_be_by_product = feature in changes and (
            feature not in discretizers
            or feature == HEADING_FEATURE
            or _changes_within_levels(trajectories, feature, discretizers[feature][1])
        )
        statistics[feature] = FeatureStatistics(
            _estimate_rest_tolerance(trajectories, feature, changes),
            tuple(_find_by_product_object_types(trajectories, feature, changes))
            if may_be_by_product
            else (),
            tuple(_estimate_level_tolerances(trajectories, *discretizers[feature]))
            if feature in discretizers
            else (),
        )
    return statistics


def _changes_within_levels(trajectories: Trajectories, feature: str, levels: np.ndarray) -> bool:
    """Return whether most changes keep the level, as those of a counter do whose levels are zero
    and the rest.
    """
    keeps_level = (levels[trajectories.step_scenes] == levels[trajectories.step_scenes + 1])[
        trajectories.detect_changes(feature)
    ]
    return bool(keeps_level.sum() > keeps_level.size / 2)


def _estimate_rest_tolerance(
    trajectories: Trajectories, feature: str, changes: Mapping[str, np.ndarray]
) -> np.ndarray:
    values = trajectories.matrices.values[feature]
    if is_compared_as_whole(values):
        return _estimate_appearance_tolerance(trajectories, feature, changes)
    # A reading can creep by less than its noise per step, which shows only over a whole episode.
    episodes = trajectories.episode_indices[trajectories.step_scenes]
    first_steps = np.flatnonzero(np.diff(episodes, prepend=-1))
    last_steps = np.append(first_steps[1:], len(episodes)) - 1
    drifts = (
        values[trajectories.rows_after[last_steps]] - values[trajectories.rows_before[first_steps]]
    )
    is_unchanged = ~np.logical_or.reduceat(changes[feature], first_steps) & ~np.isnan(
        drifts[..., 0]
    )
    drift_std = (
        MAD_TO_STD * np.median(np.abs(drifts[is_unchanged]), axis=0) if is_unchanged.any() else 0.0
    )
    return REJECTION_SIGMAS * np.maximum(trajectories.sensor_std[feature], drift_std / np.sqrt(2))


def _estimate_appearance_tolerance(
    trajectories: Trajectories, feature: str, changes: Mapping[str, np.ndarray]
) -> np.ndarray:
    """An object's appearance varies with its pose, so steps that move it count as steps at rest."""
    values, has_feature = (
        trajectories.matrices.values[feature],
        trajectories.matrices.has_feature(feature),
    )
    is_observed = has_feature[trajectories.rows_before] & has_feature[trajectories.rows_after]
    is_at_rest = is_observed & (trajectories.argument_indices == NON_ARGUMENT)
    has_moved = is_observed & changes.get(POSITION_FEATURE, False)
    largest_difference = 0.0
    for mask in (is_at_rest if is_at_rest.any() else is_observed, has_moved):
        stride = int(mask.sum()) // MAX_SAMPLE_COUNT + 1
        pairs = zip(
            trajectories.rows_before[mask][::stride],
            trajectories.rows_after[mask][::stride],
            strict=True,
        )
        differences = [
            np.sqrt(np.mean((values[after] - values[before]) ** 2)) for before, after in pairs
        ]
        if differences:
            tolerance = estimate_outcome_tolerance(np.array([0.0, *differences])[:, None]).item()
            largest_difference = max(largest_difference, tolerance)
    return np.array([APPEARANCE_TOLERANCE_FACTOR * largest_difference])


def _estimate_level_tolerances(
    trajectories: Trajectories, discretizer: FeatureDiscretizer, levels: np.ndarray
) -> Iterator[np.ndarray]:
    """`levels` has shape (scene, object).

    A level that no skill produces has no spread of outcomes, only noise.
    """
    values = trajectories.matrices.values[discretizer.feature]
    levels_before, levels_after = (
        levels[trajectories.step_scenes],
        levels[trajectories.step_scenes + 1],
    )
    is_first_scene = np.diff(trajectories.episode_indices, prepend=-1) != 0
    for index in range(len(discretizer.discrete_values)):
        is_entered = (levels_after == index) & (levels_before != index)
        if is_entered.any():
            # An object keeps its value for many steps, so each stay in the level is one sample.
            initial_rows = trajectories.matrices.rows[is_first_scene][
                levels[is_first_scene] == index
            ]
            rows = np.concatenate(
                [
                    trajectories.rows_after[is_entered][:MAX_SAMPLE_COUNT],
                    initial_rows[:MAX_SAMPLE_COUNT],
                ]
            )
            yield estimate_outcome_tolerance(values[rows] @ discretizer.basis)
        else:
            yield np.zeros(discretizer.basis.shape[1])


def _find_by_product_object_types(
    trajectories: Trajectories, feature: str, changes: Mapping[str, np.ndarray]
) -> Iterator[int]:
    changed, object_types, context_ids = (
        changes[feature],
        trajectories.matrices.object_types[trajectories.rows_before],
        trajectories.compute_context_ids(),
    )
    has_other_change = np.zeros(len(changed), bool)
    for other_feature in changes.keys() - {feature}:
        has_other_change |= changes[other_feature].any(axis=1)
    for object_type in np.unique(object_types[changed]).tolist():
        is_changed_in_object_type = changed & (object_types == object_type)
        contexts = (
            is_changed_in_object_type & (context_ids == index)
            for index in np.unique(context_ids[is_changed_in_object_type])
        )
        sampled_contexts = [context for context in contexts if context.sum() >= MIN_CLUSTER_SIZE]
        if sampled_contexts and not any(
            _is_set(trajectories, feature, mask, has_other_change) for mask in sampled_contexts
        ):
            yield object_type


def _is_set(
    trajectories: Trajectories, feature: str, context: np.ndarray, has_other_change: np.ndarray
) -> bool:
    """Return whether the changes that `context`, of shape (step, object), marks are what their
    skill is for.

    That holds for results that repeat, for a regular increment that is the skill's only effect, and
    for a value that is copied from an argument.
    """
    values = trajectories.matrices.values[feature]
    steps, object_indices = (
        indices[:: int(context.sum()) // MAX_SAMPLE_COUNT + 1] for indices in np.nonzero(context)
    )
    results = values[trajectories.rows_after[steps, object_indices]]
    increments = results - values[trajectories.rows_before[steps, object_indices]]
    increment_sizes = np.linalg.norm(increments, axis=1)
    radius = COINCIDENCE_RADIUS * float(np.median(increment_sizes))

    episodes = trajectories.episode_indices[trajectories.step_scenes[steps]]
    is_independent = (
        episodes[:, None] != episodes if np.ptp(episodes) else ~np.eye(len(steps), dtype=bool)
    )
    coincides = np.linalg.norm(results[:, None] - results, axis=-1) < radius
    if coincides[is_independent].mean() > MIN_COINCIDENCE_RATE:
        return True
    if has_other_change[steps].mean() > 0.5:
        return False
    if measure_spread(increment_sizes[:, None]) < radius / 2:
        return True
    is_other_argument = (trajectories.argument_indices[steps] != NON_ARGUMENT) & (
        np.arange(context.shape[1]) != object_indices[:, None]
    )
    is_copied = (
        np.linalg.norm(values[trajectories.rows_after[steps]] - results[:, None], axis=-1) < radius
    )
    return bool((is_copied & is_other_argument).any(axis=1).mean() > 0.5)
