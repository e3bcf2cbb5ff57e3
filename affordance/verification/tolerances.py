"""Tolerances that are estimated from samples."""

import numpy as np

MAD_TO_STD = 1.4826
"""The standard deviation of a Gaussian, in median absolute deviations."""
ACCEPTANCE_SIGMAS = 4.5
"""A value agrees with its target within this many standard deviations of one sensor reading."""
REJECTION_SIGMAS = 7.0
"""A value certainly differs from its target beyond this many.

Between the two, neither claim is made.
"""


def estimate_outcome_tolerance(outcomes: np.ndarray) -> np.ndarray:
    """Return the difference that two further samples of a distribution are not expected to exceed.

    Args:
        outcomes: Samples of shape (sample, column).

    Returns:
        One tolerance per column: the central range, enlarged by the amount that a small sample
        understates it. For a Gaussian that is 3.3 standard deviations of the difference or more, in
        about nine samples of ten.
    """
    low, high = np.quantile(outcomes, [0.005, 0.995], axis=0)
    return (high - low) * (1.1 + 15 / len(outcomes))


def measure_spread(points: np.ndarray) -> float:
    """Return the radius around their median that holds a third of `points`, of shape (sample,
    column).

    A cluster with a third of the points determines the result, whatever the other points are.
    """
    distances = np.linalg.norm(points - np.median(points, axis=0), axis=1)
    return float(np.quantile(distances, 1 / 3))


def compute_consecutive_differences(values: np.ndarray, group_ids: np.ndarray) -> np.ndarray:
    """Return the differences between consecutive rows of `values` that have the same row of
    `group_ids`.
    """
    groups = np.unique(group_ids, axis=0, return_inverse=True)[1].ravel()
    order = np.argsort(groups, kind="stable")
    return np.diff(values[order], axis=0)[np.diff(groups[order]) == 0]
