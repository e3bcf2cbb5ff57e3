"""Splitting a one-dimensional sample at its density gaps."""

import numpy as np

from affordance.clustering.linear_gaussian import MIN_CLUSTER_SIZE, inflate_variance

MIN_GAIN_NATS_PER_VALUE = 0.05


def split_at_density_gaps(
    values: np.ndarray, min_std: float, max_depth: int = 4
) -> tuple[float, list[np.ndarray]]:
    """Split `values` recursively into segments, each with a Gaussian of its own.

    Splitting a uniform distribution gains no likelihood and splitting a Gaussian loses some, so
    only a density gap causes a split.

    Returns:
        The log-likelihood gained, and the indices of each segment's values.
    """
    order = np.argsort(values, kind="stable")
    count = len(values)
    if not max_depth or count < 2 * MIN_CLUSTER_SIZE:
        return 0.0, [order]
    sorted_values = values[order] - values.mean()
    prefix_costs = _compute_prefix_costs(sorted_values, min_std)
    suffix_costs = _compute_prefix_costs(sorted_values[::-1], min_std)[::-1]
    splits = np.arange(MIN_CLUSTER_SIZE, count - MIN_CLUSTER_SIZE + 1)
    gains = prefix_costs[-1] - prefix_costs[splits - 1] - suffix_costs[splits]
    gains = gains - 2 * np.log(count) - 2

    # Evenly spaced clusters gain only once all are separated. If no single split gains, the widest
    # gap near the middle is tried.
    weighted_gaps = np.diff(sorted_values)[splits - 1] * np.minimum(splits, count - splits)
    best_index = int(gains.argmax() if gains.max() > 0 else weighted_gaps.argmax())
    total_gain = float(gains[best_index])
    segments: list[np.ndarray] = []
    for indices in np.split(order, [splits[best_index]]):
        gain, subsegments = split_at_density_gaps(values[indices], min_std, max_depth - 1)
        total_gain += gain
        segments += [indices[subsegment] for subsegment in subsegments]
    if total_gain > MIN_GAIN_NATS_PER_VALUE * count:
        return total_gain, segments
    return 0.0, [order]


def _compute_prefix_costs(values: np.ndarray, min_std: float) -> np.ndarray:
    """Return each prefix's negative log-likelihood as a mixture component, up to a constant."""
    sizes = np.arange(1, len(values) + 1)
    variance = np.cumsum(values**2) / sizes - (np.cumsum(values) / sizes) ** 2
    log_std = np.log(np.maximum(inflate_variance(variance, sizes), min_std**2)) / 2
    return sizes * (log_std - np.log(sizes / len(values)))
