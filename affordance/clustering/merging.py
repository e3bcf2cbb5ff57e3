"""Merging the mixture components that no density gap separates.

Without merging, a uniform distribution would yield fluents for its left and right halves.
"""

import itertools

import numpy as np

from affordance.clustering.config import DEFAULT_CLUSTERING_CONFIG, ClusteringConfig
from affordance.clustering.hypotheses import Mixture, PlacementHypotheses
from affordance.clustering.linear_gaussian import MAHALANOBIS_THRESHOLD, MIN_CLUSTER_SIZE

SMALL_CLUSTER_SIZE = 4 * MIN_CLUSTER_SIZE
"""A cluster with fewer members has unreliable coefficients and std."""
MAX_TAIL_STD_RATIO = 8


def merge_components(
    hypotheses: PlacementHypotheses,
    mixture: Mixture,
    config: ClusteringConfig = DEFAULT_CLUSTERING_CONFIG,
) -> list[list[int]]:
    """Partition the indices of the nonempty components into groups that density gaps separate.

    Each group starts with its largest component, and the groups are in the order of those.
    """
    components = mixture.components
    sizes = np.bincount(mixture.component_indices + 1, minlength=len(components) + 1)[1:]
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist()
    pairs = [
        (larger, smaller)
        for larger, smaller in itertools.combinations(order, 2)
        if components[larger].reference_frame == components[smaller].reference_frame
        and not _is_separated(hypotheses, mixture, larger, smaller, config)
    ]
    roots = {index: index for index in order}

    def merge_groups(larger: int, smaller: int) -> None:
        new_root, old_root = sorted((roots[larger], roots[smaller]), key=order.index)
        roots.update({index: new_root for index in order if roots[index] == old_root})

    # A component that missed its neighbor's covariates is diffuse and may span a density gap. It
    # therefore joins one group, and never connects two.
    diffuse_indices: set[int] = set()
    for larger, smaller in pairs:
        if roots[larger] == roots[smaller] or diffuse_indices & {larger, smaller}:
            continue
        gaussian = components[larger].gaussian
        max_log_volume = gaussian.log_volume + config.diffuse_log_volume_nats
        is_diffuse = (
            gaussian.coefficients.any() and components[smaller].gaussian.log_volume > max_log_volume
        )
        if is_diffuse and roots[smaller] != smaller:
            continue
        if _has_mutual_neighbors(hypotheses, mixture, larger, smaller, config):
            merge_groups(larger, smaller)
            if is_diffuse:
                diffuse_indices.add(smaller)
    for larger, smaller in pairs:
        if roots[smaller] != smaller or larger in diffuse_indices:
            continue
        if _is_tail_component(hypotheses, mixture, larger, smaller, config):
            merge_groups(larger, smaller)
            diffuse_indices.add(smaller)
    return [
        [index for index in order if roots[index] == root] for root in order if roots[root] == root
    ]


def _is_separated(
    hypotheses: PlacementHypotheses,
    mixture: Mixture,
    larger: int,
    smaller: int,
    config: ClusteringConfig,
) -> bool:
    """Return whether the interquartile range of component `smaller` is far from `larger`.

    Quartiles keep a few outliers between the two from closing the density gap.
    """
    rows = mixture.get_member_rows(smaller)
    residuals = mixture.components[larger].gaussian.compute_standardized_residuals(
        hypotheses.covariates[rows], hypotheses.points[rows]
    )
    lower, upper = np.quantile(residuals, [0.25, 0.75], axis=0)
    separation = np.maximum(lower, -upper) - MAHALANOBIS_THRESHOLD
    return bool((separation > config.min_separation_iqrs * (upper - lower)).any())


def _has_mutual_neighbors(
    hypotheses: PlacementHypotheses,
    mixture: Mixture,
    larger: int,
    smaller: int,
    config: ClusteringConfig,
) -> bool:
    """Return whether two components have mutual nearest neighbors outside any density gap."""
    larger_rows, smaller_rows = mixture.get_member_rows(larger), mixture.get_member_rows(smaller)
    stride = 1 + min(
        (len(larger_rows) + len(smaller_rows)) // config.max_overlap_sample_count,
        len(smaller_rows) // (2 * config.neighbor_count),
    )
    larger_rows, smaller_rows = larger_rows[::stride], smaller_rows[::stride]
    gaussian = mixture.components[larger].gaussian
    residuals = hypotheses.compute_residuals(gaussian, np.concatenate([larger_rows, smaller_rows]))
    points = residuals / np.maximum(gaussian.std, mixture.components[smaller].gaussian.std)
    squared_norms = (points**2).sum(axis=1)
    squared_distances = squared_norms[:, None] + squared_norms - 2 * points @ points.T
    distances = np.sqrt(np.maximum(squared_distances, 0))

    split, axis_count = len(larger_rows), points.shape[1]
    larger_radii, smaller_radii = (
        _compute_neighbor_radii(block, axis_count, config.neighbor_count)
        for block in (distances[:split, :split], distances[split:, split:])
    )
    median_radius = max(np.median(larger_radii), np.median(smaller_radii))
    max_radius = config.density_gap_radius_ratio * median_radius
    larger_radii = np.where(larger_radii > max_radius, -1, larger_radii)
    smaller_radii = np.where(smaller_radii > max_radius, -1, smaller_radii)
    mutual_radii = np.minimum(larger_radii[:, None], smaller_radii)
    return bool((distances[:split, split:] <= mutual_radii).any())


def _compute_neighbor_radii(
    distances: np.ndarray, axis_count: int, neighbor_count: int
) -> np.ndarray:
    """Return each point's distance to neighbor `neighbor_count`, extrapolated if it has fewer."""
    available_count = min(neighbor_count, len(distances) - 1)
    extrapolation = neighbor_count / max(available_count, 1) if axis_count <= 3 else 1
    return np.partition(distances, available_count, axis=1)[:, available_count] * extrapolation


def _is_tail_component(
    hypotheses: PlacementHypotheses,
    mixture: Mixture,
    larger: int,
    smaller: int,
    config: ClusteringConfig,
) -> bool:
    """Return whether `smaller` is the heavy tail of `larger`, or a few points within its width."""
    core, tail = mixture.components[larger].gaussian, mixture.components[smaller].gaussian
    core_rows, tail_rows = mixture.get_member_rows(larger), mixture.get_member_rows(smaller)
    axis_count = len(core.intercept)
    if np.median(hypotheses.compute_squared_distance(tail, core_rows)) < axis_count + 1:
        return bool((tail.std < MAX_TAIL_STD_RATIO * core.std).all())
    tail_offset = np.median(np.linalg.norm(hypotheses.compute_residuals(core, tail_rows), axis=1))
    min_log_extent = axis_count * np.log(core.std.max() / config.max_compact_std_fraction)
    is_compact = min_log_extent < -hypotheses.background_log_density
    are_small = len(tail_rows) < SMALL_CLUSTER_SIZE and len(core_rows) < 2 * SMALL_CLUSTER_SIZE
    return bool(is_compact and are_small and tail_offset < 2 * core.std.max())
