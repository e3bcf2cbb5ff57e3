"""Maximum-likelihood training of the mixture density network, and scoring of sequences."""

from collections.abc import Sequence

import numpy as np
import torch

from affordance.nn.optimizer import Adam
from affordance.nn.runtime import isolate_torch_state
from affordance.world_model.config import WorldModelConfig
from affordance.world_model.inputs import SequenceDataset
from affordance.world_model.network import MixtureDensityNetwork, MixturePrediction, MixtureTensors

SCORING_BATCH_SIZE = 512


def train_mixture_network(
    dataset: SequenceDataset,
    *,
    is_active: np.ndarray,
    sequence_weights: np.ndarray,
    residual_scales: Sequence[np.ndarray],
    update_count: int,
    batch_size: int,
    seed: int,
    config: WorldModelConfig,
) -> dict[str, np.ndarray]:
    """Train a network on `dataset`, and return its weights.

    Args:
        dataset: The training sequences.
        is_active: [sequence], whether something changes in it. Active sequences are oversampled,
            and importance weights remove the bias.
        sequence_weights: [sequence], the weight of each in the loss.
        residual_scales: See `MixtureDensityNetwork`.
        update_count: The number of gradient steps.
        batch_size: The number of sequences in each step.
        seed: Seeds the initial weights and the batches.
        config: The hyperparameters.
    """
    inputs, mixtures = _convert_to_tensors(dataset)
    active_fraction = config.active_sequence_fraction
    group_fraction = np.where(is_active, active_fraction, 1 - active_fraction)
    group_weight = np.bincount(is_active, sequence_weights)[is_active.astype(int)]
    probabilities = sequence_weights * group_fraction / group_weight
    probabilities /= probabilities.sum()
    total_row_weight = (sequence_weights @ (dataset.rows >= 0)).sum()
    importance_weights = torch.tensor(
        sequence_weights / (probabilities * total_row_weight * batch_size), dtype=torch.float32
    )
    rng = np.random.default_rng(seed)
    batches = rng.choice(len(probabilities), (update_count, batch_size), p=probabilities)

    def clip_gradient(gradient: torch.Tensor) -> torch.Tensor:
        return gradient / gradient.norm().clamp(min=config.max_gradient_norm)

    with isolate_torch_state(seed, "cpu"):
        scales = [torch.tensor(scale, dtype=torch.float32) for scale in residual_scales]
        network = MixtureDensityNetwork(inputs.shape[1], scales)
        parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        for parameter in parameters:
            parameter.register_hook(clip_gradient)
        optimizer = Adam([(parameters, config.learning_rate)])
        for update, sequences in enumerate(batches):
            progress = update / update_count
            rows = torch.from_numpy(dataset.rows[sequences])
            predictions = _predict_sequences(network, inputs, mixtures, rows)
            losses = sum(prediction.compute_negative_log_likelihood() for prediction in predictions)
            row_weights = importance_weights[sequences][:, None].expand_as(rows)[rows >= 0]
            optimizer.step((losses * row_weights).sum(), progress)
            with torch.no_grad():
                for parameter in parameters:
                    parameter.mul_(1 - config.learning_rate * config.weight_decay * (1 - progress))
    return network.export_weights()


def score_sequences(
    network: MixtureDensityNetwork,
    dataset: SequenceDataset,
    variance_inflation: float,
    prior_weight: float,
) -> np.ndarray:
    """Return [sequence, time]: the anomaly scores of the first feature, and 0 for padding.

    `MixturePrediction.compute_anomaly_score` describes the last two arguments.
    """
    inputs, mixtures = _convert_to_tensors(dataset)
    scores = torch.zeros(dataset.rows.shape)
    row_batches = torch.from_numpy(dataset.rows).split(SCORING_BATCH_SIZE)
    for rows, score_view in zip(row_batches, scores.split(SCORING_BATCH_SIZE), strict=True):
        prediction = _predict_sequences(network, inputs, mixtures, rows)[0]
        score_view[rows >= 0] = prediction.compute_anomaly_score(variance_inflation, prior_weight)
    return scores.numpy()


def _convert_to_tensors(dataset: SequenceDataset) -> tuple[torch.Tensor, list[MixtureTensors]]:
    mixtures = [MixtureTensors.from_inputs(inputs) for inputs in dataset.mixture_inputs]
    return torch.from_numpy(dataset.inputs), mixtures


def _predict_sequences(
    network: MixtureDensityNetwork,
    inputs: torch.Tensor,
    mixtures: Sequence[MixtureTensors],
    rows: torch.Tensor,
) -> list[MixturePrediction]:
    """Run `network` on the sequences whose [sequence, time] row indices are `rows`."""
    mask = rows >= 0
    valid_rows = rows[mask]
    selected_mixtures = [mixture.select_rows(valid_rows) for mixture in mixtures]
    predictions, _ = network(inputs[valid_rows], mask, selected_mixtures)
    return predictions
