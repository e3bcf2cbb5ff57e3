"""Displacement events: effects relative to the initial value, which a goal can require."""

from dataclasses import dataclass

import numpy as np

from affordance.clustering.diagonal_mixture import fit_diagonal_mixture
from affordance.clustering.linear_gaussian import MIN_CLUSTER_SIZE, LinearGaussian
from affordance.predicates.config import DEFAULT_FLUENT_CONFIG, FluentDiscoveryConfig

NO_EVENT = -1
MAX_SEPARATED_OVERLAP = 0.02
"""Two clusters that share a larger fraction of their responsibility have no gap between them."""


@dataclass(frozen=True)
class DisplacementEvent:
    name: str
    meaning: str
    typical_displacement: np.ndarray


@dataclass(frozen=True)
class DisplacementClusters:
    """A Gaussian mixture of the displacements that one skill causes in some features.

    Attributes:
        skill: The skill's name.
        features: The features whose components form the displacement vector.
        argument_indices: The arguments that the skill displaces, which may include NON_ARGUMENT.
        gaussians: The components.
        mixture_weights: Shape (component,).
        event_indices: Shape (component,). Indices into `events`, or NO_EVENT if negligible.
        events: The events.
    """

    skill: str
    features: tuple[str, ...]
    argument_indices: tuple[int, ...]
    gaussians: tuple[LinearGaussian, ...]
    mixture_weights: np.ndarray
    event_indices: np.ndarray
    events: tuple[DisplacementEvent, ...]

    def classify(self, displacements: np.ndarray) -> np.ndarray:
        """Return the event index of each of `displacements` (sample, axis), or NO_EVENT.

        The tail of a wide component that extends beyond zero does not count as its event.
        """
        log_joint = _compute_log_joint(self.gaussians, self.mixture_weights, displacements)
        component_indices = log_joint.argmax(axis=0)
        directions = _get_component_directions(self.gaussians)[component_indices]
        is_aligned = (displacements * directions).sum(axis=1) > 0
        return np.where(is_aligned, self.event_indices[component_indices], NO_EVENT)


def is_displacement(values_before: np.ndarray, values_after: np.ndarray) -> bool:
    """Return whether the final values, of shape (sample, axis), depend on the initial ones.

    If the initial values are nearly constant, that is assumed.
    """
    variance_before = _compute_robust_variance(values_before)
    variance_after = _compute_robust_variance(values_after)
    if variance_before < 0.1 * variance_after:
        return True
    difference_variance = _compute_robust_variance(values_after - values_before)
    return difference_variance < variance_after + 0.4 * variance_before


def fit_displacement_clusters(
    skill: str,
    features: tuple[str, ...],
    argument_indices: tuple[int, ...],
    axis_names: list[str],
    displacements: np.ndarray,
    sensor_std: float,
    config: FluentDiscoveryConfig = DEFAULT_FLUENT_CONFIG,
) -> DisplacementClusters | None:
    """Cluster `displacements` (sample, axis) into events. Return None if there is no event."""
    displacements = displacements[:: len(displacements) // config.max_displacement_sample_count + 1]
    gaussians, weights = _fit_gaussian_mixture(displacements, sensor_std, config)
    is_event = _find_event_components(gaussians, weights, displacements, config)
    if not is_event.any():
        return None

    event_indices = np.full(len(gaussians), NO_EVENT)
    events: list[DisplacementEvent] = []
    groups_by_direction = _group_components(gaussians, weights, displacements, is_event)
    for (axis, is_positive), groups in sorted(groups_by_direction.items()):
        axis_name, sign = axis_names[axis], "plus" if is_positive else "minus"
        for rank, group in enumerate(groups):
            event_indices[group] = len(events)
            means = [gaussians[index].intercept for index in group]
            mean = np.average(means, axis=0, weights=weights[group])
            name = f"{sign}-{axis_name}{_format_rank_suffix(rank, len(groups))}-by-{skill}"
            meaning = f"{skill} has changed its {axis_name} by about {mean[axis]:+.3g}"
            events.append(DisplacementEvent(name, meaning, mean))
    return DisplacementClusters(
        skill, features, argument_indices, gaussians, weights, event_indices, tuple(events)
    )


def _compute_robust_variance(points: np.ndarray) -> float:
    """Return the median squared distance of `points` from their median."""
    return float(np.median(((points - np.median(points, axis=0)) ** 2).sum(axis=1)))


def _get_dominant_direction(vector: np.ndarray) -> np.ndarray:
    """Return the signed unit vector along the axis of `vector`'s largest component."""
    return np.sign(vector) * (np.arange(len(vector)) == np.abs(vector).argmax())


def _get_component_directions(gaussians: tuple[LinearGaussian, ...]) -> np.ndarray:
    return np.array([_get_dominant_direction(gaussian.intercept) for gaussian in gaussians])


def _compute_log_joint(
    gaussians: tuple[LinearGaussian, ...], weights: np.ndarray, points: np.ndarray
) -> np.ndarray:
    """Return the log of weight times density, with shape (component, sample)."""
    log_densities = [gaussian.compute_log_density(points[:, :0], points) for gaussian in gaussians]
    return np.array(log_densities) + np.log(weights)[:, None]


def _fit_gaussian_mixture(
    points: np.ndarray, sensor_std: float, config: FluentDiscoveryConfig
) -> tuple[tuple[LinearGaussian, ...], np.ndarray]:
    """Return the components and weights with the best BIC, then a wide component for outliers."""
    min_std = max(sensor_std, 0.01 * float(np.median(np.linalg.norm(points, axis=1))), 1e-12)
    distances = np.linalg.norm(points[:, None] - points, axis=-1)
    neighbor_radii = np.sort(distances, axis=1)[:, MIN_CLUSTER_SIZE]
    is_outlier = neighbor_radii > 4 * np.quantile(neighbor_radii, 0.9) + min_std
    scaled_inliers = points[~is_outlier] / min_std
    max_count = min(
        config.max_displacement_cluster_count, len(scaled_inliers) // (2 * MIN_CLUSTER_SIZE) + 1
    )
    mixtures = [
        fit_diagonal_mixture(scaled_inliers, count, tolerance=3e-3)
        for count in range(1, max_count + 1)
    ]
    best = min(mixtures, key=lambda mixture: mixture.bic(scaled_inliers))

    coefficients = np.zeros((0, points.shape[1]))
    gaussians = [
        LinearGaussian(mean * min_std, coefficients, np.sqrt(variance) * min_std)
        for mean, variance in zip(best.means_, best.covariances_, strict=True)
    ]
    outlier_std = np.abs(points).max(axis=0) + min_std
    gaussians.append(LinearGaussian(np.zeros(points.shape[1]), coefficients, outlier_std))
    return tuple(gaussians), np.append(best.weights_, is_outlier.mean() + 0.005)


def _find_event_components(
    gaussians: tuple[LinearGaussian, ...],
    weights: np.ndarray,
    points: np.ndarray,
    config: FluentDiscoveryConfig,
) -> np.ndarray:
    """Return a mask (component,) of the frequent components whose mean is clearly nonzero."""
    lengths = np.array([np.linalg.norm(gaussian.intercept) for gaussian in gaussians])
    radial_stds = np.array(
        [np.linalg.norm(gaussian.intercept * gaussian.std) for gaussian in gaussians]
    ) / (lengths + 1e-12)
    counts = weights * len(points)
    is_frequent = counts >= max(MIN_CLUSTER_SIZE, config.min_event_fraction * len(points))
    is_event = is_frequent & (lengths > 1.5 * radial_stds)

    # Parts of a zero-mean distribution have nonzero means too, so a wide component counts only in
    # the direction of a significant overall mean.
    direction = _get_dominant_direction(points.mean(axis=0))
    projections, min_t = points @ direction, config.min_event_t_statistic
    if projections.mean() * np.sqrt(len(points)) > min_t * projections.std():
        is_aligned = _get_component_directions(gaussians) @ direction > 0
        is_significant = lengths * np.sqrt(counts) > min_t * radial_stds
        is_event |= is_frequent & is_aligned & is_significant
    if is_event.any():
        mean_length = np.average(lengths[is_event], weights=weights[is_event])
        is_event &= (lengths > mean_length / 3) | (lengths > 4 * radial_stds)
    return is_event


def _group_components(
    gaussians: tuple[LinearGaussian, ...],
    weights: np.ndarray,
    points: np.ndarray,
    is_event: np.ndarray,
) -> dict[tuple[int, bool], list[list[int]]]:
    """Group the event components of each direction, nearest first, splitting at density gaps.

    Returns:
        The groups of component indices, by the dominant axis and whether its sign is positive.
    """
    log_joint = _compute_log_joint(gaussians, weights, points)
    responsibilities = np.exp(log_joint - log_joint.max(axis=0))
    responsibilities /= responsibilities.sum(axis=0)
    indices = np.flatnonzero(is_event).tolist()
    indices.sort(key=lambda index: float(np.linalg.norm(gaussians[index].intercept)))

    groups_by_direction: dict[tuple[int, bool], list[list[int]]] = {}
    for index in indices:
        mean = gaussians[index].intercept
        axis = int(np.abs(mean).argmax())
        groups = groups_by_direction.setdefault((axis, bool(mean[axis] > 0)), [])
        if groups and _has_overlap(responsibilities[index], responsibilities[groups[-1]].sum(0)):
            groups[-1].append(index)
        else:
            groups.append([index])
    return groups_by_direction


def _has_overlap(first: np.ndarray, second: np.ndarray) -> bool:
    """Return whether two clusters, given as responsibilities of shape (sample,), overlap."""
    return np.minimum(first, second).sum() > MAX_SEPARATED_OVERLAP * min(first.sum(), second.sum())


def _format_rank_suffix(rank: int, event_count: int) -> str:
    """Return the part of a name that distinguishes the events of one direction."""
    if event_count == 1:
        return ""
    return ("-near", "-far")[rank] if event_count == 2 else f"-{rank + 1}-of-{event_count}"
