"""Outlier filtering, which keeps a tracker's errors from setting the monitor's threshold.

Preprocessing imputes a jump that reverts. It cannot impute one in an episode's first or last
scene, or one that coincides with a real motion.
"""

import numpy as np

from affordance.preprocessing.trajectories import Trajectories, exceeds_noise
from affordance.world_model.config import WorldModelConfig
from affordance.world_model.outcome_model import fit_feature_mixtures
from affordance.world_model.transitions import TransitionBatch


def find_inlier_steps(
    trajectories: Trajectories,
    batch: TransitionBatch,
    step_scenes: np.ndarray,
    logged_rows: np.ndarray,
    config: WorldModelConfig,
) -> np.ndarray:
    """Return [step]: whether no observation before or after the step is a suspected outlier.

    An observation is suspected if no adjacent one confirms it, unless it lies between plausible
    transitions. Every step is an inlier if preprocessing imputed almost nothing.

    Args:
        trajectories: The preprocessed log.
        batch: The transitions to filter.
        step_scenes: [step], the index of the scene before each transition.
        logged_rows: [scene, object], the observation rows before imputation.
        config: The hyperparameters.
    """
    is_observed = logged_rows >= 0
    imputed_count = (trajectories.matrices.rows != logged_rows)[is_observed].sum()
    if imputed_count <= config.max_negligible_outlier_rate * is_observed.sum():
        return np.ones(len(step_scenes), bool)

    def find_unaffected_steps(mask: np.ndarray) -> np.ndarray:
        return ~(mask[step_scenes] | mask[step_scenes + 1]).any(axis=1)

    unconfirmed_by_feature = {
        feature: _find_unconfirmed_observations(trajectories, feature)
        for feature in trajectories.sensor_std
    }
    is_unconfirmed = np.any(list(unconfirmed_by_feature.values()), axis=0)
    is_confirmed_step = find_unaffected_steps(is_unconfirmed)
    mixtures = []
    if is_confirmed_step.any():
        mixtures = fit_feature_mixtures(batch.select_steps(is_confirmed_step), config)

    is_suspected = np.zeros_like(is_unconfirmed)
    for mixture in mixtures:
        if mixture.feature in unconfirmed_by_feature:
            is_plausible = mixture.is_plausible(batch)
            is_between_plausible = np.zeros_like(is_unconfirmed)
            is_between_plausible[step_scenes + 1] = is_plausible
            is_between_plausible[step_scenes] &= is_plausible
            is_suspected |= unconfirmed_by_feature[mixture.feature] & ~is_between_plausible
    return find_unaffected_steps(is_suspected)


def _find_unconfirmed_observations(trajectories: Trajectories, feature: str) -> np.ndarray:
    """Return [scene, object]: whether `feature` differs from an adjacent value and equals none."""
    rows = trajectories.matrices.rows
    values = trajectories.matrices.values[feature]
    previous_rows, next_rows = rows[:-1], rows[1:]
    is_same_episode = (np.diff(trajectories.episode_indices) == 0)[:, None]
    # Forward-filled scenes share a row, which must not confirm itself.
    is_distinct = next_rows != previous_rows
    is_pair = is_same_episode & is_distinct & (next_rows >= 0) & (previous_rows >= 0)
    difference = values[next_rows] - values[previous_rows]
    differs = exceeds_noise(difference, trajectories.sensor_std[feature])

    has_equal_neighbor = np.zeros(len(values), bool)
    has_different_neighbor = np.zeros(len(values), bool)
    for pair_rows in (next_rows, previous_rows):
        has_equal_neighbor[pair_rows[is_pair & ~differs]] = True
        has_different_neighbor[pair_rows[is_pair & differs]] = True
    return (has_different_neighbor & ~has_equal_neighbor)[rows]
