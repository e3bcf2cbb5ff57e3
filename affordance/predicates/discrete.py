"""Discretizing a changing feature or image into clusters that density gaps separate."""

from dataclasses import dataclass

import numpy as np

from affordance.clustering.hypotheses import PlacementHypotheses
from affordance.clustering.linear_gaussian import (
    MAHALANOBIS_THRESHOLD,
    MIN_CLUSTER_SIZE,
    LinearGaussian,
)
from affordance.clustering.merging import merge_components
from affordance.clustering.mixture import fit_mixture
from affordance.predicates.config import FluentDiscoveryConfig
from affordance.preprocessing.schema import (
    POSITION_FEATURE,
    FeatureMatrices,
    FeatureSchema,
    format_feature_name,
)
from affordance.preprocessing.trajectories import Trajectories, estimate_sensor_std, exceeds_noise

NO_VALUE = -1
MAX_FEATURE_DIMENSION = 12
"""Longer vectors, and images, are reduced to this many principal components."""
MAX_SAMPLE_COUNT = 1000
MAX_GAP_FRACTION = 0.15
"""A value may extend this fraction of the distance to the nearest other value."""

Cluster = tuple[LinearGaussian, ...]
"""Gaussians without covariates, which no density gap separates."""


@dataclass(frozen=True)
class DiscreteValue:
    """One cluster of a feature's values.

    Attributes:
        name: The default name of its predicate.
        meaning: The description that users see.
        gaussians: The cluster, in the coordinates of `FeatureDiscretizer.basis`.
        typical_value: Shape (component,). The median of the feature.
        typical_displacement: Shape (axis,). How the object moves as it takes this value.
    """

    name: str
    meaning: str
    gaussians: tuple[LinearGaussian, ...]
    typical_value: np.ndarray
    typical_displacement: np.ndarray


@dataclass(frozen=True)
class FeatureDiscretizer:
    """Assigns at most one discrete value of a feature to each object.

    Attributes:
        feature: The feature's name.
        object_types: The types in which actions change the feature.
        basis: Shape (component, dimension). The identity, or the principal components.
        discrete_values: The values, in ascending order.
    """

    feature: str
    object_types: tuple[int, ...]
    basis: np.ndarray
    discrete_values: tuple[DiscreteValue, ...]

    def classify(self, matrices: FeatureMatrices) -> np.ndarray:
        """Return each row's value index, or NO_VALUE if it lacks the feature or has no cluster."""
        points = matrices.values[self.feature] @ self.basis
        clusters = [value.gaussians for value in self.discrete_values]
        value_indices = _assign_clusters(clusters, np.nan_to_num(points))
        is_inside = np.zeros(len(points), bool)
        for index, cluster in enumerate(clusters):
            for gaussian in cluster:
                half_width = _compute_half_width(gaussian, clusters[:index] + clusters[index + 1 :])
                is_near = (np.abs(points - gaussian.intercept) < half_width).all(axis=1)
                is_inside |= (value_indices == index) & is_near
        is_applicable = np.isin(matrices.object_types, self.object_types)
        return np.where(is_applicable & is_inside, value_indices, NO_VALUE)


def find_changing_types(
    trajectories: Trajectories, has_changed: np.ndarray, min_change_rate: float
) -> tuple[int, ...]:
    """Return the types with `min_change_rate` changes a step in `has_changed` (step, object)."""
    object_types = trajectories.matrices.object_types[trajectories.rows_before]
    min_count = max(MIN_CLUSTER_SIZE, min_change_rate * len(trajectories.step_scenes))
    return tuple(np.flatnonzero(np.bincount(object_types[has_changed]) >= min_count).tolist())


def fit_discretizer(
    trajectories: Trajectories, schema: FeatureSchema, feature: str, config: FluentDiscoveryConfig
) -> FeatureDiscretizer | None:
    """Return the discretizer of `feature`, or None unless actions switch it between clusters."""
    matrices = trajectories.matrices
    rows_before, rows_after = trajectories.rows_before, trajectories.rows_after
    values = matrices.values[feature]
    is_categorical, is_image = feature in schema.categories, schema.is_image(feature)
    if is_categorical or values.shape[1] <= MAX_FEATURE_DIMENSION:
        basis = np.eye(values.shape[1])
    else:
        basis = _compute_principal_components(values)
    points = values @ basis.astype(values.dtype)
    sensor_std = estimate_sensor_std(points, trajectories, is_exact=is_categorical)

    has_changed = exceeds_noise(points[rows_after] - points[rows_before], sensor_std)
    if is_image and POSITION_FEATURE in trajectories.sensor_std:
        # Moving an object changes its image without changing its state.
        has_changed &= ~trajectories.detect_changes(POSITION_FEATURE)
    min_change_rate = config.min_image_change_rate if is_image else config.min_feature_change_rate
    object_types = find_changing_types(trajectories, has_changed, min_change_rate)
    if not object_types:
        return None
    if is_image and not _is_caused_by_actions(trajectories, has_changed, rows_before >= 0, config):
        return None

    is_applicable = np.isin(matrices.object_types, object_types) & matrices.has_feature(feature)
    if is_categorical:
        clusters = _create_category_clusters(values[is_applicable], sensor_std)
    else:
        sample_rows = _sample_distinct_readings(trajectories, has_changed, is_applicable)
        clusters = _fit_clusters(points[sample_rows].astype(float), sensor_std, config)
    if len(clusters) < 2:
        return None

    labels = np.where(is_applicable, _assign_clusters(clusters, np.nan_to_num(points)), NO_VALUE)
    had_value, has_value = labels[rows_before] != NO_VALUE, labels[rows_after] != NO_VALUE
    has_switched = (labels[rows_before] != labels[rows_after]) & had_value & has_value
    min_count = max(MIN_CLUSTER_SIZE, config.min_confirmed_switch_fraction * has_switched.sum())
    if (has_switched & has_changed).sum() < min_count:
        return None
    if not _is_caused_by_actions(trajectories, has_switched, had_value, config):
        return None
    discrete_values = _build_values(trajectories, schema, feature, clusters, labels, has_switched)
    return FeatureDiscretizer(feature, object_types, basis, discrete_values)


def _assign_clusters(clusters: list[Cluster], points: np.ndarray) -> np.ndarray:
    """Return, for each of `points`, the index of the cluster with the highest density."""
    covariates = points[:, :0]
    log_densities = [
        np.max([gaussian.compute_log_density(covariates, points) for gaussian in cluster], axis=0)
        for cluster in clusters
    ]
    return np.argmax(log_densities, axis=0)


def _compute_half_width(gaussian: LinearGaussian, other_clusters: list[Cluster]) -> np.ndarray:
    """Return how far from its mean `gaussian` holds, on each axis.

    Few samples underestimate the std, so the threshold is up to doubled beside a wide gap.
    """
    distances = [
        np.linalg.norm(other.intercept - gaussian.intercept)
        for cluster in other_clusters
        for other in cluster
    ]
    min_half_width = MAHALANOBIS_THRESHOLD * gaussian.std
    half_width = MAX_GAP_FRACTION * min(distances, default=0.0)
    return np.clip(half_width, min_half_width, 2 * min_half_width)


def _subsample_rows(rows: np.ndarray) -> np.ndarray:
    return rows[:: len(rows) // MAX_SAMPLE_COUNT + 1]


def _sample_distinct_readings(
    trajectories: Trajectories, has_changed: np.ndarray, is_applicable: np.ndarray
) -> np.ndarray:
    """Return a sample of the applicable rows that start an episode or follow a change."""
    is_first_scene = np.diff(trajectories.episode_indices, prepend=-1) != 0
    initial_rows = trajectories.matrices.rows[is_first_scene].ravel()
    changed_rows = trajectories.rows_after[has_changed]
    return np.concatenate(
        [_subsample_rows(rows[is_applicable[rows]]) for rows in (initial_rows, changed_rows)]
    )


def _compute_principal_components(values: np.ndarray) -> np.ndarray:
    """Return unit vectors of shape (component, MAX_FEATURE_DIMENSION), from the Gram matrix."""
    sample = values[_subsample_rows(np.flatnonzero(~np.isnan(values[:, 0])))[::2]]
    sample = sample - sample.mean(axis=0)
    _, eigenvectors = np.linalg.eigh(sample @ sample.T)
    basis = sample.T @ eigenvectors[:, : -MAX_FEATURE_DIMENSION - 1 : -1]
    return basis / (np.linalg.norm(basis, axis=0) + 1e-12)


def _create_category_clusters(one_hot_values: np.ndarray, std: np.ndarray) -> list[Cluster]:
    """Return one cluster for each category that occurs in `one_hot_values` (row, category)."""
    category_count = one_hot_values.shape[1]
    coefficients = np.zeros((0, category_count))
    return [
        (LinearGaussian(one_hot, coefficients, std),)
        for one_hot in np.eye(category_count)
        if (one_hot_values @ one_hot).any()
    ]


def _fit_clusters(
    points: np.ndarray, sensor_std: np.ndarray, config: FluentDiscoveryConfig
) -> list[Cluster]:
    value_range = np.ptp(np.quantile(points, [0.01, 0.99], axis=0), axis=0).max()
    min_std = np.maximum(sensor_std, config.min_value_std_fraction * value_range)
    hypotheses = PlacementHypotheses.from_points(points, min_std)
    mixture = fit_mixture(hypotheses, config.clustering)
    return [
        tuple(mixture.components[index].gaussian for index in group)
        for group in merge_components(hypotheses, mixture, config.clustering)
    ]


def _is_caused_by_actions(
    trajectories: Trajectories,
    has_changed: np.ndarray,
    is_present: np.ndarray,
    config: FluentDiscoveryConfig,
) -> bool:
    """Return whether the change rate is high or depends on the context, unlike a noisy sensor's.

    Both masks have shape (step, object).
    """
    from scipy.special import bdtrc

    context_ids = trajectories.compute_context_ids()
    sample_counts = np.bincount(context_ids[is_present])
    change_counts = np.bincount(context_ids[has_changed], minlength=len(sample_counts))
    is_frequent = sample_counts >= 4 * MIN_CLUSTER_SIZE
    sample_counts, change_counts = sample_counts[is_frequent], change_counts[is_frequent]
    if len(sample_counts) < 2:
        return True
    rates = change_counts / sample_counts
    # A binomial test for each context, with a Bonferroni correction.
    p_values = bdtrc(change_counts - 1, change_counts.sum(), sample_counts / sample_counts.sum())
    is_significant = p_values.min() * len(sample_counts) < config.causation_p_value
    return rates.max() > 0.3 or (rates.max() > 3 * rates.min() and is_significant)


def _build_values(
    trajectories: Trajectories,
    schema: FeatureSchema,
    feature: str,
    clusters: list[Cluster],
    labels: np.ndarray,
    has_switched: np.ndarray,
) -> tuple[DiscreteValue, ...]:
    """Return the nonempty `clusters` as named values, in ascending order.

    `labels` (row,) holds cluster indices, and `has_switched` (step, object) marks their changes.
    """
    values = trajectories.matrices.values[feature]
    if POSITION_FEATURE in trajectories.sensor_std:
        displacements = np.nan_to_num(trajectories.compute_differences(POSITION_FEATURE))
    else:
        displacements = np.zeros((*has_switched.shape, 0))
    medians = {
        index: np.median(values[_subsample_rows(np.flatnonzero(labels == index))], axis=0)
        for index in range(len(clusters))
        if (labels == index).any()
    }
    sort_key = np.argmax if feature in schema.categories else np.mean
    order = sorted(medians, key=lambda index: float(sort_key(medians[index])))

    discrete_values = []
    for rank, index in enumerate(order):
        cluster, median = clusters[index], medians[index]
        name, meaning = _name_value(schema, feature, rank, len(order), median, cluster)
        has_entered = has_switched & (labels[trajectories.rows_after] == index)
        displacement = _compute_typical_displacement(displacements[has_entered])
        discrete_values.append(DiscreteValue(name, meaning, cluster, median, displacement))
    return tuple(discrete_values)


def _compute_typical_displacement(displacements: np.ndarray) -> np.ndarray:
    """Return the median of `displacements` (sample, axis), or zero if they are inconsistent."""
    if not len(displacements):
        return np.zeros(displacements.shape[1])
    median = np.median(displacements, axis=0)
    median_deviation = np.median(np.linalg.norm(displacements - median, axis=1))
    return median * (median_deviation < np.linalg.norm(median) / 3)


def _name_value(
    schema: FeatureSchema,
    feature: str,
    rank: int,
    value_count: int,
    median: np.ndarray,
    cluster: Cluster,
) -> tuple[str, str]:
    """Return a value's name and meaning.

    A name with a rank includes `value_count`, so that it cannot denote another model's value.
    """
    name = format_feature_name(feature)
    if feature in schema.categories:
        category = schema.categories[feature][int(median.argmax())]
        return f"{name}-{category}", f"its {name} is {category}"
    if value_count == 2 and len(median) == 1:
        suffix = ("low", "high")[rank]
    else:
        suffix = f"{rank + 1}-of-{value_count}"
    if len(median) <= 4:
        description = ", ".join(cluster[0].format_coordinates(median))
    else:
        description = f"pattern {rank + 1} of {value_count}"
    return f"{name}-{suffix}", f"its {name} is near {description}"
