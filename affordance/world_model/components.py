"""The Gaussian mixture over one feature's value after a step, with the count of each component.

The components are, in order:

1. The unchanged value.
2. For a position, the placement components that follow from the learned fluents.
3. Fitted components. In each context (skill, argument index and object type), they model the
   changes that the earlier components frequently leave unexplained.
4. A narrow and a wide outlier component, shared by all contexts, for the rare unexplained changes.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from affordance.clustering.diagonal_mixture import fit_diagonal_mixture
from affordance.data.roles import NON_ARGUMENT
from affordance.preprocessing.schema import POSITION_FEATURE
from affordance.preprocessing.trajectories import (
    CHANGE_THRESHOLD_STDS,
    MIN_CAUSAL_CHANGE_RATE,
    exceeds_noise,
)
from affordance.world_model.config import WorldModelConfig
from affordance.world_model.inputs import LOG_ZERO, MixtureInputs
from affordance.world_model.placement_components import predict_placement_components
from affordance.world_model.transitions import TransitionBatch

FITTED_COMPONENT_COUNT = WorldModelConfig.MAX_FITTED_COMPONENT_COUNT
OUTLIER_COMPONENT_COUNT = len(WorldModelConfig.OUTLIER_STD_QUANTILES)
STORED_COMPONENT_COUNT = FITTED_COMPONENT_COUNT + OUTLIER_COMPONENT_COUNT
"""The last components, whose means and standard deviations a `FeatureMixture` stores."""
MAX_EXPLAINED_SQUARED_DISTANCE = CHANGE_THRESHOLD_STDS**2
"""The squared Mahalanobis distance within which a component explains an observation."""


@dataclass(frozen=True)
class FeatureMixture:
    """One feature's mixture. Means and standard deviations are in the feature's own units."""

    feature: str
    sensor_std: np.ndarray
    """[axis]"""
    is_relative: np.ndarray
    """[context]: whether the means of the fitted components are displacements."""
    means: np.ndarray
    """[context, stored component, axis], NaN for an unused component."""
    stds: np.ndarray
    """[context, stored component, axis]"""
    counts: np.ndarray
    """[context, whether a preceding argument moved, component]"""
    heavy_tail_fractions: np.ndarray | None = None
    """[component]: the weight of a wider Gaussian, since real contacts have heavy tails."""

    @classmethod
    def fit(
        cls, batch: TransitionBatch, feature: str, sensor_std: np.ndarray, config: WorldModelConfig
    ) -> "FeatureMixture":
        """Fit the components and the counts of `feature` to `batch`."""
        means = np.full((batch.context_count, STORED_COMPONENT_COUNT, len(sensor_std)), np.nan)
        stds = np.ones_like(means)
        is_relative = np.zeros(batch.context_count, bool)
        # The mixture shares these three arrays, which the rest of this method fills in.
        mixture = cls(feature, sensor_std, is_relative, means, stds, counts=np.zeros(0))

        before, after = batch.get_feature_values(feature)
        displacement = after - before
        changed = exceeds_noise(displacement, sensor_std)
        squared_distance = mixture._compare_with_components(batch).squared_distance
        fractions = _estimate_heavy_tail_fractions(squared_distance[changed], config)
        mixture = replace(mixture, heavy_tail_fractions=fractions)

        squared_distance = mixture._compare_with_components(batch).squared_distance
        is_unexplained = changed & (squared_distance.min(axis=-1) > MAX_EXPLAINED_SQUARED_DISTANCE)
        contexts = batch.context_ids
        sample_counts = np.bincount(contexts[batch.before_rows >= 0], minlength=len(means))
        unexplained_counts = np.bincount(contexts[is_unexplained], minlength=len(means))
        is_frequent = unexplained_counts >= np.maximum(
            config.min_component_sample_count, MIN_CAUSAL_CHANGE_RATE * sample_counts
        )

        outlier_sizes = np.abs(displacement)[is_unexplained & ~is_frequent[contexts]]
        if len(outlier_sizes) >= config.min_component_sample_count:
            quantiles = np.quantile(outlier_sizes, config.OUTLIER_STD_QUANTILES, axis=0)
            means[:, FITTED_COMPONENT_COUNT:] = 0
            stds[:, FITTED_COMPONENT_COUNT:] = np.maximum(quantiles, 3 * sensor_std)

        for context in np.flatnonzero(is_frequent):
            samples = is_unexplained & (contexts == context)
            absolute_fit = _fit_gaussians(after[samples] / sensor_std, config)
            relative_fit = _fit_gaussians(displacement[samples] / sensor_std, config)
            is_relative[context] = relative_fit.log_likelihood >= absolute_fit.log_likelihood
            best_fit = relative_fit if is_relative[context] else absolute_fit
            means[context, : len(best_fit.means)] = best_fit.means * sensor_std
            stds[context, : len(best_fit.means)] = best_fit.stds * sensor_std
        return mixture.fit_counts(batch)

    def fit_counts(self, batch: TransitionBatch) -> "FeatureMixture":
        """Return this mixture with the soft counts of its components in `batch`."""
        inputs = self._compare_with_components(batch)
        squared_distance = inputs.squared_distance
        # A fitted or outlier component counts only what no earlier group explains. A larger prior
        # would let it hide faults.
        for suffix_length in (STORED_COMPONENT_COUNT, OUTLIER_COMPONENT_COUNT):
            earlier_distance = squared_distance[..., :-suffix_length].min(axis=-1)
            is_explained_earlier = earlier_distance <= MAX_EXPLAINED_SQUARED_DISTANCE
            squared_distance[..., -suffix_length:][is_explained_earlier] = np.inf

        explains = squared_distance <= MAX_EXPLAINED_SQUARED_DISTANCE
        is_counted = explains.any(axis=-1) & ~np.isnan(inputs.residual[..., 0, 0])
        log_density = -squared_distance / 2 - np.log(inputs.std).sum(axis=-1)
        log_density = np.where(explains, log_density, -np.inf)[is_counted]
        density = np.exp(log_density - log_density.max(axis=-1, keepdims=True))
        responsibilities = density / density.sum(axis=-1, keepdims=True)

        counts = np.zeros((batch.context_count, 2, squared_distance.shape[-1]))
        indices = tuple(index[is_counted] for index in _compute_count_indices(batch))
        np.add.at(counts, indices, responsibilities)
        return replace(self, counts=counts)

    @property
    def varies(self) -> bool:
        """Whether the feature ever changes in the log."""
        return bool(self.counts[..., 1:].any())

    def compute_inputs(self, batch: TransitionBatch) -> MixtureInputs:
        """Return inputs with the batch axes [step, object], and smoothed counts as the prior."""
        pseudo_count = WorldModelConfig.UNOBSERVED_PSEUDO_COUNT
        pooled_counts = self.counts.sum(axis=1)[batch.context_ids] + pseudo_count
        pooled_total = pooled_counts.sum(axis=-1, keepdims=True)
        smoothing = WorldModelConfig.POOLED_PSEUDO_COUNT * pooled_counts / pooled_total
        counts = self.counts[_compute_count_indices(batch)] + smoothing + pseudo_count

        outlier_counts = self.counts.sum(axis=(0, 1))[-OUTLIER_COMPONENT_COUNT:]
        outlier_rates = outlier_counts / max(self.counts.sum(), 1)
        shared_rates = WorldModelConfig.SHARED_OUTLIER_WEIGHT * outlier_rates
        counts[..., -OUTLIER_COMPONENT_COUNT:] += shared_rates * counts.sum(axis=-1, keepdims=True)

        log_frequencies = np.log(counts / counts.sum(axis=-1, keepdims=True))
        inputs = self._compare_with_components(batch)
        return replace(inputs, log_prior=inputs.log_prior + log_frequencies)

    def is_plausible(self, batch: TransitionBatch) -> np.ndarray:
        """Return [step, object]: whether the value is near a component that its context has."""
        squared_distance = self._compare_with_components(batch).squared_distance
        is_near = squared_distance <= WorldModelConfig.MAX_PLAUSIBLE_SQUARED_DISTANCE
        has_occurred = self.counts[_compute_count_indices(batch)] >= 1
        return (is_near & has_occurred).any(axis=-1)

    def _compare_with_components(self, batch: TransitionBatch) -> MixtureInputs:
        """Return inputs with the batch axes [step, object], without the counts in the prior."""
        before, after = batch.get_feature_values(self.feature)
        displacement = after - before
        changed = exceeds_noise(displacement, self.sensor_std)
        means, stds = self._predict_components(batch, before, changed)
        is_unused = np.isnan(means[..., 0])

        # A wide component rarely ends within a short distance of the initial value.
        distance = np.linalg.norm(displacement / self.sensor_std, axis=-1)
        distance = np.maximum(distance, CHANGE_THRESHOLD_STDS)[..., None, None]
        penalty = np.nansum(np.log(np.maximum(stds / self.sensor_std / distance, 1)), axis=-1)
        penalty[is_unused] = np.inf
        # An object that did not move was not placed, and is not an outlier.
        penalty[..., 1:-STORED_COMPONENT_COUNT][~changed] = np.inf
        may_be_outlier = exceeds_noise(2 * displacement, self.sensor_std)
        penalty[..., -OUTLIER_COMPONENT_COUNT:][~may_be_outlier] = np.inf

        residual = after[:, :, None] - np.nan_to_num(means)
        residual = np.where(np.isnan(before[:, :, None]), np.nan, residual)

        fractions = self.heavy_tail_fractions
        if fractions is not None and fractions.any():
            log_fractions = np.full_like(fractions, -np.inf)
            tail_penalty = -np.log(fractions, where=fractions > 0, out=log_fractions)
            min_tail_distance = np.maximum(
                4 * tail_penalty, WorldModelConfig.MAX_PLAUSIBLE_SQUARED_DISTANCE
            )
            is_in_tail = np.nansum((residual / stds) ** 2, axis=-1) > min_tail_distance
            stds[is_in_tail] *= WorldModelConfig.HEAVY_TAIL_STD_FACTOR
            penalty += np.where(is_in_tail, tail_penalty, 0)

        log_prior = np.where(is_unused & changed[..., None], LOG_ZERO, 0.0)
        return MixtureInputs(residual / self.sensor_std, stds / self.sensor_std, log_prior, penalty)

    def _predict_components(
        self, batch: TransitionBatch, before: np.ndarray, changed: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return all means and standard deviations, each [step, object, component, axis].

        Args:
            batch: The transitions.
            before: [step, object, axis], the feature's initial values.
            changed: [step, object], whether the feature changed.
        """
        steps, objects = np.nonzero(changed | (batch.argument_index != NON_ARGUMENT))
        placements = []
        if self.feature == POSITION_FEATURE and POSITION_FEATURE in batch.fluents.sensor_std:
            placements = list(predict_placement_components(batch, steps, objects))

        component_count = 1 + len(placements) + STORED_COMPONENT_COUNT
        means = np.full((*changed.shape, component_count, len(self.sensor_std)), np.nan)
        stds = np.ones_like(means)
        means[:, :, 0] = before
        stds[:, :, 0] = np.sqrt(2) * self.sensor_std
        for component, (mean, std) in enumerate(placements, 1):
            means[steps, objects, component] = mean
            stds[steps, objects, component] = std

        contexts = batch.context_ids
        is_outlier_component = np.arange(STORED_COMPONENT_COUNT) >= FITTED_COMPONENT_COUNT
        is_relative = self.is_relative[contexts][..., None] | is_outlier_component
        origins = is_relative[..., None] * before[:, :, None]
        means[:, :, -STORED_COMPONENT_COUNT:] = self.means[contexts] + origins
        stds[:, :, -STORED_COMPONENT_COUNT:] = self.stds[contexts]
        return means, stds


def _compute_count_indices(batch: TransitionBatch) -> tuple[np.ndarray, np.ndarray]:
    """Return the [step, object] indices into the first two axes of `FeatureMixture.counts`."""
    any_argument_moved = batch.find_moved_arguments().any(axis=-1)
    return batch.context_ids, np.asarray(any_argument_moved, int)


def _estimate_heavy_tail_fractions(
    squared_distance: np.ndarray, config: WorldModelConfig
) -> np.ndarray:
    """Return [component]: the fraction of the changes nearest to it that it narrowly misses.

    Args:
        squared_distance: [change, component], squared Mahalanobis distances.
        config: The hyperparameters.
    """
    component_count = squared_distance.shape[1]
    nearest_component = squared_distance.argmin(axis=1)
    min_distance = squared_distance.min(axis=1)
    max_tail_distance = config.HEAVY_TAIL_STD_FACTOR**2 * config.MAX_PLAUSIBLE_SQUARED_DISTANCE
    is_near = min_distance < max_tail_distance
    is_in_tail = is_near & (min_distance > MAX_EXPLAINED_SQUARED_DISTANCE)
    near_counts = np.bincount(nearest_component[is_near], minlength=component_count)
    tail_counts = np.bincount(nearest_component[is_in_tail], minlength=component_count)
    # Frequent misses are a separate mode, which gets a fitted component.
    is_rare = tail_counts < MIN_CAUSAL_CHANGE_RATE * near_counts
    has_tail = (tail_counts >= config.min_component_sample_count) & is_rare
    return np.where(has_tail, tail_counts / np.maximum(near_counts, 1), 0.0)


class _GaussianFit(NamedTuple):
    log_likelihood: float
    """The mean over the samples."""
    means: np.ndarray
    stds: np.ndarray


def _fit_gaussians(samples: np.ndarray, config: WorldModelConfig) -> _GaussianFit:
    """Fit a diagonal Gaussian mixture to [sample, axis] values in sensor standard deviations."""
    samples = samples[:: len(samples) // config.max_mixture_sample_count + 1]
    component_count = min(FITTED_COMPONENT_COUNT, len(samples) // config.samples_per_component + 1)
    mixture = fit_diagonal_mixture(samples, component_count, tolerance=1e-2)
    # A small sample underestimates the variance.
    sample_counts = np.maximum(mixture.weights_ * len(samples), 1)
    variance_inflation = 1 + 5 / sample_counts[:, None]
    stds = np.sqrt(np.maximum(mixture.covariances_ * variance_inflation, 2))
    return _GaussianFit(mixture.score(samples), mixture.means_, stds)
