"""Training the effect predictor, and extracting its predicates and predictions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from affordance.nn.optimizer import Adam
from affordance.nn.runtime import isolate_torch_state
from affordance.predicates.bottleneck.batches import PaddedDataset, RowEncoder
from affordance.predicates.bottleneck.config import DEFAULT_BOTTLENECK_CONFIG, BottleneckConfig
from affordance.predicates.bottleneck.dataset import SkillDataset
from affordance.predicates.bottleneck.image_encoder import ImageEncoder, preprocess_images
from affordance.predicates.bottleneck.linear_predicate import (
    MIN_PEAK_WEIGHT,
    ImageEncoderWeights,
    InputEncoder,
    LinearPredicate,
)
from affordance.predicates.bottleneck.network import EffectPredictor
from affordance.preprocessing.schema import FeatureMatrices, FeatureSchema
from affordance.preprocessing.static_features import StaticFeatureScaler
from affordance.preprocessing.trajectories import Trajectories

MAX_NORMALIZATION_SAMPLE_COUNT = 1000


@dataclass(frozen=True)
class TrainingResult:
    """What the trained effect predictor supplies to predicate selection.

    Attributes:
        input_encoder: The encoder of the predicates' inputs.
        candidate_sets: The predicates of each ensemble member.
        predictions: For each dataset, mean probabilities of shape (transition, outcome).
    """

    input_encoder: InputEncoder
    candidate_sets: list[list[LinearPredicate]]
    predictions: list[np.ndarray]


def train_effect_predictor(
    datasets: Sequence[SkillDataset],
    trajectories: Trajectories,
    schema: FeatureSchema,
    input_encoder: InputEncoder,
    image_features: Sequence[str],
    seed: int,
    device: str = "cpu",
    config: BottleneckConfig = DEFAULT_BOTTLENECK_CONFIG,
) -> TrainingResult:
    """Train an ensemble to predict the outcomes of `datasets` through a binary bottleneck.

    Args:
        datasets: One for each skill.
        trajectories: The observations to which their rows refer.
        schema: The source of the image shapes.
        input_encoder: The initial encoder of the inputs.
        image_features: If there are any, a first pass trains their encoders through the
            bottleneck, and the main pass trains the bits on fixed embeddings.
        seed: The seed of torch's generator.
        device: The torch device.
        config: The tuning constants.
    """
    matrices = trajectories.matrices
    with isolate_torch_state(seed, device):
        data = PaddedDataset(datasets, trajectories, device, config)
        if image_features:
            scaler = input_encoder.static_scaler
            encoders = _train_image_encoders(data, matrices, schema, scaler, image_features, config)
            input_encoder = InputEncoder(scaler, encoders)
        inputs = torch.tensor(input_encoder.encode(matrices), dtype=torch.float32, device=device)
        network = _fit_network(
            data, inputs.__getitem__, [], config.step_count, config.transitions_per_step, config
        )
        with torch.no_grad():
            batch = data.build_batch(data.list_transitions(), inputs.__getitem__)
            log_probabilities, _ = network(batch, temperature=0)
    calibrated = log_probabilities[: config.importance_weighted_member_count]
    predictions = [
        probabilities[: len(dataset.outcome_indices), : dataset.outcome_count].cpu().numpy()
        for probabilities, dataset in zip(calibrated.exp().mean(dim=0), datasets, strict=True)
    ]
    candidate_sets = [
        list(_extract_predicates(network, member_index, config))
        for member_index in range(config.ensemble_size)
    ]
    return TrainingResult(input_encoder, candidate_sets, predictions)


def _fit_network(
    data: PaddedDataset,
    encode_rows: RowEncoder,
    image_encoders: list[ImageEncoder],
    step_count: int,
    batch_size: int,
    config: BottleneckConfig,
) -> EffectPredictor:
    """Train a new network, jointly with the `image_encoders` that `encode_rows` applies."""
    example = data.build_batch(data.sample_transitions(batch_size), encode_rows)
    network = EffectPredictor(example, config).to(data.device)
    optimizer = Adam(
        [
            (network.get_encoder_parameters(), config.encoder_learning_rate),
            (network.get_decoder_parameters(), config.decoder_learning_rate),
            (nn.ModuleList(image_encoders).parameters(), config.image_learning_rate),
        ]
    )
    total_count = data.training_counts.sum()
    member_indices = torch.arange(config.ensemble_size, device=data.device)[:, None, None]
    importance_exponents = -(member_indices < config.importance_weighted_member_count).float()
    for step in range(step_count):
        progress = step / step_count
        transitions = data.sample_transitions(batch_size)
        # Encoding the related objects' images too would double the cost of the image pass.
        batch = data.build_batch(transitions, encode_rows, include_related=not image_encoders)
        log_probabilities, bit_penalty = network(batch, 1 - config.temperature_decrease * progress)

        outcomes = data.select_transitions(data.outcome_indices, transitions)
        targets = outcomes.expand(config.ensemble_size, -1, -1)[..., None]
        log_likelihoods = log_probabilities.gather(-1, targets)[..., 0]
        sampling_weights = data.select_transitions(data.sampling_weights, transitions)
        skill_means = (log_likelihoods * sampling_weights**importance_exponents).mean(dim=-1)
        negative_log_likelihood = -(skill_means * data.training_counts).sum()
        regularization = network.compute_description_length() / total_count + bit_penalty
        regularization_weight = min(1, config.regularization_ramp_rate * progress)
        loss = negative_log_likelihood / total_count + regularization_weight * regularization
        optimizer.step(loss, progress)
    return network


def _train_image_encoders(
    data: PaddedDataset,
    matrices: FeatureMatrices,
    schema: FeatureSchema,
    static_scaler: StaticFeatureScaler,
    features: Sequence[str],
    config: BottleneckConfig,
) -> tuple[ImageEncoderWeights, ...]:
    """Train one encoder for each of the image `features`, through a network that is discarded."""
    device = data.device
    static_inputs = torch.tensor(
        static_scaler.transform(matrices), dtype=torch.float32, device=device
    )
    statistics = {name: _compute_pixel_statistics(matrices.values[name]) for name in features}
    has_image = {
        name: torch.tensor(matrices.has_feature(name), device=device)[:, None] for name in features
    }

    def load_images(feature: str, rows: Tensor) -> Tensor:
        pixels = matrices.values[feature][rows.cpu().numpy()]
        return preprocess_images(pixels, schema.shapes[feature], *statistics[feature]).to(device)

    encoders = {}
    for feature in features:
        channel_count = load_images(feature, torch.arange(1)).shape[1]
        encoders[feature] = ImageEncoder(channel_count).to(device)

    def encode_rows(rows: Tensor) -> Tensor:
        unique_rows, inverse_indices = rows.unique(return_inverse=True)
        embeddings = [
            encoder(load_images(feature, unique_rows)) * has_image[feature][unique_rows]
            for feature, encoder in encoders.items()
        ]
        return torch.cat([static_inputs[unique_rows], *embeddings], dim=1)[inverse_indices]

    # Each object in scope contributes two images: one before the step and one after it.
    mean_scope_size = float((data.scope_rows[:, 0] >= 0).sum()) / data.skill_count
    batch_size = int(config.images_per_step / max(2 * mean_scope_size, 1))
    _fit_network(
        data, encode_rows, list(encoders.values()), config.image_step_count, batch_size, config
    )
    return tuple(
        ImageEncoderWeights(name, schema.shapes[name], *statistics[name], encoder.to_arrays())
        for name, encoder in encoders.items()
    )


def _compute_pixel_statistics(images: np.ndarray) -> tuple[float, float]:
    """Return the mean and the nonzero std of the pixels of a sample of `images` (row, pixel)."""
    sample = images[:: len(images) // MAX_NORMALIZATION_SAMPLE_COUNT + 1]
    return float(np.nanmean(sample)), float(np.nanstd(sample)) or 1.0


def _extract_predicates(
    network: EffectPredictor, member_index: int, config: BottleneckConfig
) -> Iterator[LinearPredicate]:
    """Yield a sparse predicate for each non-constant bit of one ensemble member."""
    encoders = {
        1: (network.object_weights[member_index], network.object_bias[member_index]),
        2: (network.pair_weights[member_index], network.pair_bias[member_index]),
    }
    for arity, (weight_matrix, biases) in encoders.items():
        for bit_index, weights in enumerate(weight_matrix.T.tolist()):
            magnitudes = np.abs(weights)
            if magnitudes.max(initial=0) > MIN_PEAK_WEIGHT:
                is_kept = magnitudes > config.min_relative_weight * magnitudes.max()
                key = f"@bit-{member_index}-{arity}-{bit_index}"
                bias = biases[bit_index].item()
                yield LinearPredicate(key, arity, np.where(is_kept, weights, 0), bias)
