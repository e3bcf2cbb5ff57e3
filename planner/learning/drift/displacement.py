"""A test for drift in the length of an event's displacement.

An event may persist after drift while it moves objects a different distance. A few samples show
that, whereas a small change in the event's probability takes dozens.
"""

import numpy as np

from planner.learning.config import DEFAULT_DISPLACEMENT_TEST_CONFIG, DisplacementTestConfig
from planner.learning.trees import compute_code_length


def classify_displacements(
    outcome_indices: np.ndarray,
    displacement_ratios: np.ndarray,
    is_old: np.ndarray,
    config: DisplacementTestConfig = DEFAULT_DISPLACEMENT_TEST_CONFIG,
) -> np.ndarray:
    """Classify each displacement against the old samples with the same outcome.

    Args:
        outcome_indices: Shape (sample,).
        displacement_ratios: Shape (sample,). The relative length, or 0 if nothing moved.
        is_old: Boolean, shape (sample,). The samples that define the typical range.
        config: The definition of the typical range.

    Returns:
        One-hot, shape (sample, 2), for (typical, outlier). A row is zero if its outcome has too
        few old samples, or moved nothing in them.
    """
    classes = np.zeros((len(displacement_ratios), 2))
    for outcome_index in set(outcome_indices[is_old & (displacement_ratios > 0)]):
        row_mask = outcome_indices == outcome_index
        old_ratios = displacement_ratios[is_old & row_mask]
        if len(old_ratios) < config.min_reference_count:
            continue
        lower_quantile, upper_quantile = np.quantile(old_ratios, config.typical_quantiles)
        ratios = displacement_ratios[row_mask]
        is_too_short = ratios < lower_quantile / config.range_margin_factor
        is_too_long = ratios > upper_quantile * config.range_margin_factor
        classes[row_mask] = np.eye(2)[(is_too_short | is_too_long).astype(int)]
    return classes


def compute_displacement_evidence(
    new_counts: np.ndarray,
    old_counts: np.ndarray,
    config: DisplacementTestConfig = DEFAULT_DISPLACEMENT_TEST_CONFIG,
) -> np.ndarray:
    """Return the log Bayes factor for an increase in the outlier fraction, clipped below at 0.

    Args:
        new_counts: Shape (..., 2). The numbers of typical and outlying new samples.
        old_counts: The same for the old samples.
        config: The prior on the outlier fraction.
    """
    old_total = old_counts.sum(axis=-1, keepdims=True) + 2
    smoothed_fraction = (old_counts[..., 1:] + 1) / old_total
    outlier_fraction = np.maximum(smoothed_fraction, config.min_outlier_fraction)
    prior_mean = np.concatenate([1 - outlier_fraction, outlier_fraction], axis=-1)
    prior = prior_mean * np.minimum(old_total, config.max_prior_sample_count)
    no_drift_length = compute_code_length(new_counts, prior)
    drift_length = compute_code_length(new_counts, np.ones(2))
    has_more_outliers = new_counts[..., 1] > outlier_fraction[..., 0] * new_counts.sum(axis=-1)
    return np.maximum(no_drift_length - drift_length, 0) * has_more_outliers
