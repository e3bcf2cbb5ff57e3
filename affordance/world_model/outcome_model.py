"""The outcome model: the distribution of each object's features after a whole skill."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from affordance.predicates.discrete import MAX_FEATURE_DIMENSION
from affordance.preprocessing.trajectories import (
    MIN_CAUSAL_CHANGE_RATE,
    MIN_RELATIVE_RESOLUTION,
    exceeds_noise,
)
from affordance.world_model.components import MAX_EXPLAINED_SQUARED_DISTANCE, FeatureMixture
from affordance.world_model.config import WorldModelConfig
from affordance.world_model.inputs import MixtureInputs, SequenceDataset
from affordance.world_model.transitions import TransitionBatch

if TYPE_CHECKING:
    from affordance.world_model.network import MixtureDensityNetwork, MixturePrediction


@dataclass(frozen=True)
class FeatureScores:
    """The outcome model's evaluation of one feature."""

    feature: str
    anomaly_scores: np.ndarray
    """[step, object], in nats."""
    expected: np.ndarray
    """[step, object, axis]"""
    observed: np.ndarray
    """[step, object, axis]"""
    probabilities: np.ndarray
    """[step, object]: the prior of the components that explain the change, or 1 for no change."""


@dataclass(frozen=True)
class OutcomeModel:
    """A mixture for each numeric feature, and the network that refines them."""

    mixtures: tuple[FeatureMixture, ...]
    weights: Mapping[str, np.ndarray]
    """The weights of the network, which has a head for each mixture that varies."""
    prior_weight: float = 1.0
    """See `MixturePrediction.compute_anomaly_score`."""

    @classmethod
    def train(
        cls,
        batch: TransitionBatch,
        mixtures: Sequence[FeatureMixture],
        seed: int,
        config: WorldModelConfig,
    ) -> "OutcomeModel":
        """Train the network on `batch`, starting from the `mixtures` that were fitted to it."""
        from affordance.world_model.training import train_mixture_network

        varying_mixtures = [mixture for mixture in mixtures if mixture.varies]
        if not varying_mixtures:
            return cls(tuple(mixtures), {})
        dataset = _build_dataset(batch, varying_mixtures)
        is_active = _find_active_objects(batch, varying_mixtures).ravel()[dataset.rows[:, 0]]

        residual_scales = []
        for mixture in varying_mixtures:
            shape = (mixture.counts.shape[-1], len(mixture.sensor_std))
            scale = np.full(shape, config.outcome_residual_scale)
            scale[0] = 0  # The sensor noise alone determines the unchanged component.
            residual_scales.append(scale)

        weights = train_mixture_network(
            dataset,
            is_active=is_active,
            sequence_weights=np.ones(len(is_active)),
            residual_scales=residual_scales,
            update_count=min(config.max_outcome_update_count, 20 + len(batch.skill_index) // 5),
            batch_size=config.outcome_batch_size,
            seed=seed,
            config=config,
        )
        return cls(tuple(mixtures), weights)

    @cached_property
    def _network(self) -> "MixtureDensityNetwork":
        from affordance.world_model.network import MixtureDensityNetwork

        return MixtureDensityNetwork.from_weights(self.weights)

    def score_features(self, batch: TransitionBatch) -> Iterator[FeatureScores]:
        """Yield the scores of the constant features, and then those of the varying ones."""
        import torch

        from affordance.world_model.network import MixtureTensors

        for mixture in self.mixtures:
            if not mixture.varies:
                yield _score_constant_feature(batch, mixture)

        varying_mixtures = [mixture for mixture in self.mixtures if mixture.varies]
        if not varying_mixtures or not batch.argument_index.size:
            return
        dataset = _build_dataset(batch, varying_mixtures)
        mask = torch.ones(len(dataset.inputs), 1, dtype=torch.bool)
        tensors = [MixtureTensors.from_inputs(inputs) for inputs in dataset.mixture_inputs]
        predictions, _ = self._network(torch.from_numpy(dataset.inputs), mask, tensors)
        features = zip(varying_mixtures, dataset.mixture_inputs, predictions, strict=True)
        for mixture, inputs, prediction in features:
            yield self._score_varying_feature(batch, mixture, inputs, prediction)

    def _score_varying_feature(
        self,
        batch: TransitionBatch,
        mixture: FeatureMixture,
        inputs: MixtureInputs,
        prediction: "MixturePrediction",
    ) -> FeatureScores:
        before, after = batch.get_feature_values(mixture.feature)
        shape = batch.argument_index.shape
        prior = prediction.log_prior.exp().numpy()

        # The expected value is the mean of the nearest probable component. If all of those are
        # excluded, the finite distance and the division by the prior select the most probable.
        min_prior = WorldModelConfig.MIN_REPORTED_PRIOR_RATIO * prior.max(axis=1, keepdims=True)
        distance = np.where(np.isinf(inputs.penalty), 1e30, prediction.squared_distance.numpy())
        nearest = np.where(prior >= min_prior, distance / prior.clip(1e-6), np.inf).argmin(1)
        residual = inputs.residual[np.arange(len(nearest)), nearest].reshape(after.shape)
        expected = after - residual * mixture.sensor_std

        explains = inputs.squared_distance <= MAX_EXPLAINED_SQUARED_DISTANCE
        probabilities = (prior * explains).sum(axis=1).reshape(shape)
        probabilities[~exceeds_noise(after - before, mixture.sensor_std)] = 1

        scores = prediction.compute_anomaly_score(
            WorldModelConfig.OUTCOME_VARIANCE_INFLATION, self.prior_weight
        )
        return FeatureScores(
            mixture.feature, scores.numpy().reshape(shape), expected, after, probabilities
        )


def fit_feature_mixtures(batch: TransitionBatch, config: WorldModelConfig) -> list[FeatureMixture]:
    """Fit a mixture to each numeric feature with at most `MAX_FEATURE_DIMENSION` axes."""
    schema = batch.fluents.schema
    mixtures = []
    for feature, values in sorted(batch.features.values.items()):
        is_numeric = feature not in schema.categories and not schema.is_image(feature)
        if is_numeric and values.shape[1] <= MAX_FEATURE_DIMENSION:
            magnitude = float(np.nanmax(np.abs(values), initial=0)) or 1.0
            default_std = np.full(values.shape[1], MIN_RELATIVE_RESOLUTION * magnitude)
            sensor_std = batch.fluents.sensor_std.get(feature, default_std)
            mixtures.append(FeatureMixture.fit(batch, feature, sensor_std, config))
    return mixtures


def _score_constant_feature(batch: TransitionBatch, mixture: FeatureMixture) -> FeatureScores:
    before, after = batch.get_feature_values(mixture.feature)
    # The difference of two observations has twice the sensor's variance.
    squared_distance = np.nansum(((after - before) / mixture.sensor_std) ** 2, axis=-1) / 2
    scores = squared_distance / (2 * WorldModelConfig.OUTCOME_VARIANCE_INFLATION)
    return FeatureScores(mixture.feature, scores, before, after, np.ones_like(scores))


def _find_active_objects(batch: TransitionBatch, mixtures: Sequence[FeatureMixture]) -> np.ndarray:
    """Return [step, object]: whether the object changed, or frequently does in its context."""
    changed = np.zeros(batch.argument_index.shape, bool)
    for mixture in mixtures:
        before, after = batch.get_feature_values(mixture.feature)
        changed |= exceeds_noise(before - after, mixture.sensor_std)
    contexts = batch.context_ids
    change_counts = np.bincount(contexts.ravel(), changed.ravel())
    is_active_context = change_counts > MIN_CAUSAL_CHANGE_RATE * np.bincount(contexts.ravel())
    return changed | is_active_context[contexts]


def _build_dataset(batch: TransitionBatch, mixtures: Sequence[FeatureMixture]) -> SequenceDataset:
    """Return a sequence of length 1 for each object in each step."""
    inputs = np.concatenate(
        [batch.compute_context_features(), batch.compute_conditioning_features()], axis=-1
    )
    mixture_inputs = tuple(mixture.compute_inputs(batch).flatten_batch() for mixture in mixtures)
    rows = np.flatnonzero(batch.before_rows >= 0)[:, None]
    return SequenceDataset(inputs.reshape(-1, inputs.shape[-1]), mixture_inputs, rows)
