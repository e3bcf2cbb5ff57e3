"""Discovering the fluents and events that actions cause."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from affordance.clustering.linear_gaussian import MIN_CLUSTER_SIZE, LinearGaussian
from affordance.data.roles import NON_ARGUMENT
from affordance.predicates.config import DEFAULT_FLUENT_CONFIG, FluentDiscoveryConfig
from affordance.predicates.discrete import (
    MAX_FEATURE_DIMENSION,
    FeatureDiscretizer,
    find_changing_types,
    fit_discretizer,
)
from affordance.predicates.events import (
    DisplacementClusters,
    fit_displacement_clusters,
    is_displacement,
)
from affordance.predicates.fluents import (
    FluentClassifiers,
    FluentValues,
    SupportSurface,
    compute_displacements,
)
from affordance.predicates.spatial.discovery import discover_spatial_relations
from affordance.predicates.spatial.relations import (
    NO_RELATION,
    SpatialRelation,
    compute_relative_positions,
)
from affordance.preprocessing.schema import POSITION_FEATURE, FeatureSchema
from affordance.preprocessing.static_features import StaticFeatureScaler
from affordance.preprocessing.trajectories import Trajectories


def discover_fluents(
    trajectories: Trajectories,
    schema: FeatureSchema,
    config: FluentDiscoveryConfig = DEFAULT_FLUENT_CONFIG,
) -> FluentClassifiers:
    """Learn the discrete values, spatial relations and displacement events of `trajectories`."""
    matrices, sensor_std = trajectories.matrices, trajectories.sensor_std
    features = sorted(matrices.values.keys() - {POSITION_FEATURE, *schema.effect_features})
    fits = [fit_discretizer(trajectories, schema, feature, config) for feature in features]
    discretizers = tuple(discretizer for discretizer in fits if discretizer)

    short_features = [
        feature
        for feature in features
        if matrices.values[feature].shape[1] <= MAX_FEATURE_DIMENSION and feature in sensor_std
    ]
    static_types = find_static_types(trajectories, schema, discretizers, short_features, config)
    static_scaler = StaticFeatureScaler.fit(matrices, schema, static_types)
    relations: tuple[SpatialRelation, ...] = ()
    if POSITION_FEATURE in sensor_std:
        static_features = static_scaler.transform(matrices)
        relations = discover_spatial_relations(trajectories, static_features, schema, config)

    fluents = FluentClassifiers(
        schema,
        sensor_std,
        static_scaler,
        relations,
        support_surface=None,
        discretizers=discretizers,
        displacement_clusters=(),
    )
    fluent_values = fluents.classify(matrices)
    return replace(
        fluents,
        displacement_clusters=tuple(_discover_events(trajectories, fluents, fluent_values, config)),
        support_surface=_fit_support_surface(trajectories, fluents, fluent_values, config),
    )


def find_static_types(
    trajectories: Trajectories,
    schema: FeatureSchema,
    discretizers: tuple[FeatureDiscretizer, ...],
    features: list[str],
    config: FluentDiscoveryConfig = DEFAULT_FLUENT_CONFIG,
) -> dict[str, tuple[int, ...]]:
    """Return the object types in which each of `features` is static, if there are any."""
    changing_types = {discretizer.feature: discretizer.object_types for discretizer in discretizers}
    if POSITION_FEATURE in features:
        has_moved = trajectories.detect_changes(POSITION_FEATURE)
        changing_types[POSITION_FEATURE] = find_changing_types(
            trajectories, has_moved, config.min_movable_change_rate
        )
    static_types = {}
    for feature in features:
        type_indices = tuple(
            index
            for index, type_features in enumerate(schema.object_types)
            if feature in type_features and index not in changing_types.get(feature, ())
        )
        if type_indices:
            static_types[feature] = type_indices
    return static_types


def find_displaceable_features(
    trajectories: Trajectories, fluents: FluentClassifiers
) -> list[list[str]]:
    """Return the continuous features, in groups that each form one displacement vector."""
    schema, matrices = fluents.schema, trajectories.matrices
    discretized_features = {discretizer.feature for discretizer in fluents.discretizers}
    persistent_groups = [
        [feature]
        for feature in sorted(trajectories.sensor_std)
        if feature not in discretized_features
        and feature not in schema.categories
        and matrices.values[feature].shape[1] <= MAX_FEATURE_DIMENSION
    ]
    # Effect features that are always reported together form one vector.
    effect_groups: dict[bytes, list[str]] = {}
    for feature in schema.effect_features:
        if feature not in schema.categories and not schema.is_image(feature):
            effect_groups.setdefault(matrices.has_feature(feature).tobytes(), []).append(feature)
    return [*persistent_groups, *effect_groups.values()]


def _discover_events(
    trajectories: Trajectories,
    fluents: FluentClassifiers,
    fluent_values: FluentValues,
    config: FluentDiscoveryConfig,
) -> Iterator[DisplacementClusters]:
    """Cluster each skill's displacements that no fluent change explains."""
    schema, step_scenes = fluents.schema, trajectories.step_scenes
    for features in find_displaceable_features(trajectories, fluents):
        displacements = compute_displacements(trajectories.matrices, schema, features, step_scenes)
        is_unexplained = fluents.find_unexplained_displacements(
            features, displacements, fluent_values, step_scenes
        )
        axis_names = [name for feature in features for name in schema.get_component_names(feature)]
        sensor_std = float(np.max(trajectories.sensor_std.get(features[0], 0.0)))
        for skill_index, skill in enumerate(trajectories.skills):
            is_skill = trajectories.skill_indices == skill_index
            is_displaced = is_unexplained & is_skill[:, None]
            arguments = _find_displaced_arguments(
                trajectories, features[0], is_displaced, int(is_skill.sum()), config
            )
            if not arguments:
                continue
            sample = displacements[is_displaced & np.isin(trajectories.argument_indices, arguments)]
            clusters = fit_displacement_clusters(
                skill, tuple(features), arguments, axis_names, sample, sensor_std, config
            )
            if clusters:
                yield clusters


def _find_displaced_arguments(
    trajectories: Trajectories,
    feature: str,
    is_displaced: np.ndarray,
    step_count: int,
    config: FluentDiscoveryConfig,
) -> tuple[int, ...]:
    """Return the argument indices that a skill displaces regularly, relative to their start.

    Args:
        trajectories: The training data.
        feature: The displaced feature.
        is_displaced: Shape (step, object). The skill's displacements.
        step_count: The number of the skill's steps.
        config: The tuning constants.
    """
    values = trajectories.matrices.values[feature]
    is_effect_feature = feature not in trajectories.sensor_std
    arguments = []
    for argument_index in np.unique(trajectories.argument_indices[is_displaced]).tolist():
        is_sample = is_displaced & (trajectories.argument_indices == argument_index)
        if argument_index == NON_ARGUMENT:
            min_rate = config.min_non_argument_displacement_rate
        else:
            min_rate = config.min_argument_displacement_rate
        if is_sample.sum() < max(2 * MIN_CLUSTER_SIZE, min_rate * step_count):
            continue
        values_before = values[trajectories.rows_before[is_sample]]
        values_after = values[trajectories.rows_after[is_sample]]
        if is_effect_feature or is_displacement(values_before, values_after):
            arguments.append(argument_index)
    return tuple(arguments)


def _fit_support_surface(
    trajectories: Trajectories,
    fluents: FluentClassifiers,
    fluent_values: FluentValues,
    config: FluentDiscoveryConfig,
) -> SupportSurface | None:
    """Fit the positions from which objects enter a relation and to which they leave one."""
    if not fluents.relations:
        return None
    matrices, step_scenes = trajectories.matrices, trajectories.step_scenes
    has_position = matrices.has_feature(POSITION_FEATURE)
    is_free = fluent_values.relation_indices == NO_RELATION
    is_free_before, is_free_after = is_free[step_scenes], is_free[step_scenes + 1]
    entry_rows = trajectories.rows_before[is_free_before & ~is_free_after]
    exit_rows = trajectories.rows_after[is_free_after & ~is_free_before]
    rows = np.concatenate([entry_rows, exit_rows])
    rows = rows[has_position[rows]]
    if not len(rows):
        return None

    positions = matrices.values[POSITION_FEATURE]
    sensor_std = trajectories.sensor_std[POSITION_FEATURE]
    static_features = fluents.static_scaler.transform(matrices)
    covariates, points = compute_relative_positions(positions, static_features, rows, rows)
    gaussian, is_inlier = _fit_trimmed_gaussian(covariates, points, sensor_std)
    offsets = (points - gaussian.predict_mean(covariates))[is_inlier]
    sample_offsets = offsets[:: len(offsets) // config.max_support_offset_count + 1]
    object_types = np.unique(matrices.object_types[rows])

    is_new_position = np.ones(matrices.rows.shape, bool)
    is_new_position[step_scenes + 1] = trajectories.detect_changes(POSITION_FEATURE)
    free_rows = matrices.rows[is_new_position & is_free]
    is_movable = np.isin(matrices.object_types[free_rows], object_types)
    free_rows = free_rows[is_movable & has_position[free_rows]]
    covariates, points = compute_relative_positions(
        positions, static_features, free_rows, free_rows
    )
    bounds = _compute_support_bounds(points - gaussian.predict_mean(covariates), sensor_std)
    return SupportSurface(gaussian, sample_offsets, tuple(object_types.tolist()), bounds)


def _fit_trimmed_gaussian(
    covariates: np.ndarray, points: np.ndarray, min_std: np.ndarray
) -> tuple[LinearGaussian, np.ndarray]:
    """Return a Gaussian fitted to the nearest 85% of `points`, and a mask of those."""
    is_inlier = np.ones(len(points), bool)
    for _ in range(4):
        gaussian = LinearGaussian.fit(covariates, points, 1.0 * is_inlier, min_std)
        squared_distances = gaussian.compute_squared_distance(covariates, points)
        is_inlier = squared_distances <= np.quantile(squared_distances, 0.85)
    return gaussian, is_inlier


def _compute_support_bounds(offsets: np.ndarray, sensor_std: np.ndarray) -> np.ndarray:
    """Return lower and upper bounds, of shape (2, axis), for `offsets` (sample, axis).

    The tails are excluded. They may hold a relation that is too rare to have a predicate, and a
    goal there must not be classified as on the support surface.
    """
    tail_fraction = np.clip(2 * MIN_CLUSTER_SIZE / len(offsets), 0.005, 0.05)
    lower, upper = np.quantile(offsets, [tail_fraction, 1 - tail_fraction], axis=0)
    margin = upper - lower + 10 * sensor_std
    return np.array([lower - margin, upper + margin])
