"""The state-space model: an encoder, a recurrent prior over components, and a Gaussian decoder.

All objects share the weights, so a scene may have any number of them. The latent variable is the
discrete mixture component, so the marginal likelihood is exact and needs no variational bound.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from affordance.world_model.config import WorldModelConfig
from affordance.world_model.inputs import MixtureInputs

UNIFORM_LOG_WEIGHT = math.log(1e-4)
"""The training loss includes a uniform component, so that no outlier can dominate the gradient."""
UNIFORM_LOG_WIDTH = math.log(1000.0)
"""The uniform component's extent on each axis, in sensor standard deviations."""
EXCLUSION_PENALTY = 2.0**30
"""A finite substitute for an infinite penalty, which float32 represents exactly."""
MAX_STANDARDIZED_RESIDUAL = 1e4


class MixtureTensors(NamedTuple):
    """`MixtureInputs` as finite float32 tensors, with the batch axis [row]."""

    residual: Tensor
    """[row, component, axis], in the component's standard deviations. Zero if unobserved."""
    is_observed: Tensor
    """[row, component, axis], 0 or 1."""
    log_std: Tensor
    log_prior: Tensor
    penalty: Tensor

    @classmethod
    def from_inputs(cls, inputs: MixtureInputs) -> "MixtureTensors":
        is_observed = ~np.isnan(inputs.residual)
        residual = np.where(is_observed, inputs.residual / inputs.std, 0)
        arrays = (
            residual.clip(-MAX_STANDARDIZED_RESIDUAL, MAX_STANDARDIZED_RESIDUAL),
            is_observed,
            np.log(inputs.std),
            inputs.log_prior,
            inputs.penalty.clip(max=EXCLUSION_PENALTY),
        )
        return cls(*(torch.from_numpy(array.astype(np.float32)) for array in arrays))

    def select_rows(self, rows: Tensor) -> "MixtureTensors":
        return MixtureTensors(*(tensor[rows] for tensor in self))


class MixturePrediction(NamedTuple):
    """The prior over one feature's components, and each component's fit to the observation."""

    log_prior: Tensor
    """[row, component]"""
    mean_shift: Tensor
    """[row, component, axis], in the component's standard deviations."""
    squared_distance: Tensor
    """[row, component]: the squared Mahalanobis distance of the observation."""
    log_volume: Tensor
    """[row, component]: the sum of the log standard deviations over the observed axes."""
    inputs: MixtureTensors

    def compute_negative_log_likelihood(self) -> Tensor:
        """Return [row]: the negative log marginal likelihood, or 0 if nothing was observed."""
        is_excluded = self.inputs.penalty == EXCLUSION_PENALTY
        log_joint = self.log_prior - self.squared_distance / 2 - self.log_volume
        log_joint = log_joint - EXCLUSION_PENALTY * is_excluded
        axis_count = self.inputs.is_observed[:, 0].sum(dim=-1)
        log_uniform = UNIFORM_LOG_WEIGHT - UNIFORM_LOG_WIDTH * axis_count
        return -torch.logaddexp(log_joint.logsumexp(dim=-1), log_uniform) * (axis_count > 0)

    def compute_anomaly_score(self, variance_inflation: float, prior_weight: float) -> Tensor:
        """Return [row]: the negative log likelihood without the decoder's entropy, in nats.

        Without the entropy, a wide component scores as low within its extent as a narrow one.

        Args:
            variance_inflation: Multiplies each variance, since real errors have heavy tails.
            prior_weight: Multiplies the log prior. Above 1, an improbable wide component lowers
                the score less.
        """
        distance_term = self.squared_distance / (2 * variance_inflation)
        log_joint = prior_weight * self.log_prior - distance_term - self.inputs.penalty
        return -log_joint.logsumexp(dim=-1) * self.inputs.is_observed[:, 0].amax(dim=-1)


class MixtureDensityNetwork(nn.Module):
    """Refines the priors, means and standard deviations of the mixtures of several features.

    Args:
        input_size: The number of inputs in each row.
        residual_scales: For each feature, [component, axis]: the scale of the decoder's
            corrections to the component.
    """

    def __init__(self, input_size: int, residual_scales: Sequence[Tensor]) -> None:
        super().__init__()
        hidden_size = WorldModelConfig.HIDDEN_SIZE
        # The attribute names are the keys of the stored weights.
        self.encoder = nn.Sequential(
            nn.Linear(input_size, hidden_size),
            nn.SiLU(),
            nn.Linear(hidden_size, hidden_size),
            nn.SiLU(),
        )
        self.recurrence = nn.GRU(hidden_size, WorldModelConfig.RECURRENT_SIZE, batch_first=True)
        self.priors = nn.ModuleList(_create_zero_head(len(scale)) for scale in residual_scales)
        self.decoders = nn.ModuleList(
            _create_zero_head(2 * scale.numel()) for scale in residual_scales
        )
        self.freedom = nn.ParameterList(
            nn.Parameter(scale, requires_grad=False) for scale in residual_scales
        )

    def forward(
        self,
        inputs: Tensor,
        mask: Tensor,
        mixtures: Sequence[MixtureTensors],
        hidden_state: Tensor | None = None,
    ) -> tuple[list[MixturePrediction], Tensor]:
        """Return a prediction for each feature, and the final recurrent state.

        Args:
            inputs: [row, input], with one row for each true entry of `mask`.
            mask: [sequence, time], false for padding.
            mixtures: One for each feature, with the same rows as `inputs`.
            hidden_state: The recurrent state from the previous call, to continue its sequences.
        """
        embeddings = self.encoder(inputs)
        padded = embeddings.new_zeros(*mask.shape, WorldModelConfig.HIDDEN_SIZE)
        outputs, final_state = self.recurrence(padded.index_put((mask,), embeddings), hidden_state)
        head_inputs = torch.cat([embeddings, outputs[mask]], dim=-1)

        predictions = []
        heads = zip(self.priors, self.decoders, self.freedom, mixtures, strict=True)
        for prior, decoder, residual_scale, mixture in heads:
            corrections = decoder(head_inputs).view(-1, 2, *residual_scale.shape)
            raw_mean_shift, raw_log_std_shift = corrections.unbind(dim=1)
            mean_shift = residual_scale * raw_mean_shift
            log_std_shift = 2 * residual_scale * raw_log_std_shift.tanh()
            residual = (mixture.residual - mean_shift) * (-log_std_shift).exp()
            squared_distance = (residual.square() * mixture.is_observed).sum(dim=-1)
            log_volume = ((mixture.log_std + log_std_shift) * mixture.is_observed).sum(dim=-1)
            log_prior = (mixture.log_prior + prior(head_inputs)).log_softmax(dim=-1)
            predictions.append(
                MixturePrediction(log_prior, mean_shift, squared_distance, log_volume, mixture)
            )
        return predictions, final_state

    def export_weights(self) -> dict[str, np.ndarray]:
        return {name: tensor.numpy() for name, tensor in self.state_dict().items()}

    @classmethod
    def from_weights(cls, weights: Mapping[str, np.ndarray]) -> "MixtureDensityNetwork":
        """Return a frozen network with the result of `export_weights`."""
        state_dict = {name: torch.tensor(array) for name, array in weights.items()}
        feature_count = sum(name.startswith("freedom") for name in state_dict)
        residual_scales = [state_dict[f"freedom.{index}"] for index in range(feature_count)]
        with torch.random.fork_rng(devices=[]):
            network = cls(state_dict["encoder.0.weight"].shape[1], residual_scales)
        network.load_state_dict(state_dict)
        return network.requires_grad_(False).eval()


def _create_zero_head(output_size: int) -> nn.Linear:
    """Return a zero-initialized layer, so that training starts from the fitted mixtures."""
    layer = nn.Linear(WorldModelConfig.HIDDEN_SIZE + WorldModelConfig.RECURRENT_SIZE, output_size)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
