"""The effect predictor: encoders, a binary bottleneck, and a decoder over outcomes.

Every parameter has a leading dimension for the ensemble's members, which train in parallel for
little more than the cost of one.
"""

import torch
from torch import Tensor, nn

from affordance.predicates.bottleneck.batches import Batch
from affordance.predicates.bottleneck.config import BottleneckConfig

MASKED_LOGIT = -1e4


class EffectPredictor(nn.Module):
    """Predicts each transition's outcome from bits of the objects and pairs in scope.

    The encoders are linear and sparse, so that a bit is interpretable and rarely overfits. Each
    skill has a decoder with one hidden layer.

    Args:
        example: A batch, of which only the shapes and the device are used.
        config: The architecture and the regularization weights.
    """

    def __init__(self, example: Batch, config: BottleneckConfig) -> None:
        super().__init__()
        self._config = config
        skill_count, _, variable_count, input_count = example.scope_inputs.shape
        relation_count = example.relation_mask.shape[-1]
        outcome_count = example.outcome_mask.shape[-1]
        pairs = torch.triu_indices(variable_count, variable_count, 1)
        self._first_variables, self._second_variables = pairs.to(example.scope_inputs.device)

        def create_parameter(*shape: int, std: float) -> nn.Parameter:
            return nn.Parameter(std * torch.randn(config.ensemble_size, *shape))

        object_bit_count, pair_bit_count = config.object_bit_count, config.pair_bit_count
        input_std = input_count**-0.5
        self.object_weights = create_parameter(input_count, object_bit_count, std=input_std)
        self.object_bias = create_parameter(object_bit_count, std=0.3)
        self.pair_weights = create_parameter(3 * input_count, pair_bit_count, std=0.1 * input_std)
        self.pair_bias = create_parameter(pair_bit_count, std=0.1)

        width = (
            (variable_count + 1) * object_bit_count
            + len(self._first_variables) * pair_bit_count
            + example.context_literals.shape[-1]
        )
        unit_count = config.hidden_unit_count
        self.attention_query = create_parameter(skill_count, relation_count, 1, std=0.1)
        self.hidden_weights = create_parameter(skill_count, width, unit_count, std=width**-0.5)
        self.hidden_bias = create_parameter(skill_count, 1, unit_count, std=0.3)
        self.output_weights = create_parameter(skill_count, unit_count, outcome_count, std=0.05)
        self.output_bias = create_parameter(skill_count, 1, outcome_count, std=0.0)

    def get_encoder_parameters(self) -> list[nn.Parameter]:
        return [self.object_weights, self.object_bias, self.pair_weights, self.pair_bias]

    def get_decoder_parameters(self) -> list[nn.Parameter]:
        return [
            self.attention_query,
            self.hidden_weights,
            self.hidden_bias,
            self.output_weights,
            self.output_bias,
        ]

    def forward(self, batch: Batch, temperature: float) -> tuple[Tensor, Tensor]:
        """Return log probabilities (member, skill, transition, outcome) and the bits' penalty.

        At a `temperature` of zero the bits are the deterministic ones that become predicates.
        """
        variable_count = batch.scope_inputs.shape[2]
        inputs = torch.cat([batch.scope_inputs, batch.related_inputs], dim=2)
        object_logits, pair_logits = self._compute_logits(inputs)
        next_object_logits, next_pair_logits = self._compute_logits(batch.next_inputs)
        is_pair_present = (
            batch.is_present[:, :, self._first_variables]
            * batch.is_present[:, :, self._second_variables]
        )
        scope_logits = object_logits[:, :, :, :variable_count]
        object_penalty = self._compute_penalty(scope_logits, next_object_logits, batch.is_present)
        pair_penalty = self._compute_penalty(pair_logits, next_pair_logits, is_pair_present)
        penalty = object_penalty + self._config.pair_regularization_ratio * pair_penalty

        object_bits = _sample_bits(object_logits, temperature)
        # Each skill attends to the objects that are related to its scope, or to none of them.
        scores = batch.relation_mask.flatten(1, 2) @ self.attention_query
        attention = scores.view(*object_bits.shape[:3], -1).exp() * batch.relation_mask.any(dim=-1)
        attention = attention / (1 + attention.sum(dim=-1, keepdim=True))
        decoder_inputs = [
            (object_bits[:, :, :, :variable_count] * batch.is_present[..., None]).flatten(3),
            (attention[..., None] * object_bits[:, :, :, variable_count:]).sum(dim=3),
            (_sample_bits(pair_logits, temperature) * is_pair_present[..., None]).flatten(3),
            batch.context_literals.expand(len(object_bits), -1, -1, -1),
        ]
        hidden = (torch.cat(decoder_inputs, dim=-1) @ self.hidden_weights + self.hidden_bias).relu()
        logits = hidden @ self.output_weights + self.output_bias
        logits = logits.masked_fill(~batch.outcome_mask[:, None], MASKED_LOGIT)
        return logits.log_softmax(dim=-1), penalty

    def compute_description_length(self) -> Tensor:
        """Return the parameters' cost in nats.

        The encoders' cost is concave, so it selects few inputs without softening their boundary.
        """
        config, input_count = self._config, self.object_weights.shape[1]
        difference_weights, sum_weights = self.pair_weights.split(2 * input_count, dim=1)
        sparse_terms = [
            (self.object_weights, config.object_sparsity_nats),
            (difference_weights, config.difference_sparsity_nats),
            (sum_weights, config.sum_sparsity_nats),
        ]
        encoder_cost = sum(
            nats * (1 + weights.abs() / config.sparsity_weight_scale).log().sum()
            for weights, nats in sparse_terms
        )
        squared_norm = self.hidden_weights.square().sum() + self.output_weights.square().sum()
        return encoder_cost + config.decoder_weight_decay_nats * squared_norm

    def _compute_logits(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits of the bits of each object and of each pair of variables."""
        first, second = inputs[:, :, self._first_variables], inputs[:, :, self._second_variables]
        # Differences generalize "smaller than" and "equal to" to unseen values.
        pair_inputs = torch.cat([first - second, (first - second).abs(), first + second], dim=-1)
        object_logits = _apply_linear(inputs, self.object_weights, self.object_bias)
        return object_logits, _apply_linear(pair_inputs, self.pair_weights, self.pair_bias)

    def _compute_penalty(self, logits: Tensor, next_logits: Tensor, is_present: Tensor) -> Tensor:
        """Return the weighted sum of the bits' variance and their consistency loss."""
        probabilities = logits.sigmoid().flatten(1, -2)
        weights = (is_present / is_present.sum().clamp(min=1)).flatten()
        variance = weights @ probabilities.square() - (weights @ probabilities).square()
        next_probabilities = next_logits.sigmoid().flatten(1, -2)
        consistency_loss = weights @ (probabilities - next_probabilities).square()
        variance_penalty = self._config.variance_weight * variance
        return (variance_penalty + self._config.consistency_weight * consistency_loss).sum()


def _apply_linear(inputs: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
    """Map `inputs` (..., input) by `weights` (member, input, bit) to shape (member, ..., bit)."""
    outputs = inputs.flatten(0, -2) @ weights + bias[:, None]
    return outputs.view(len(weights), *inputs.shape[:-1], weights.shape[-1])


def _sample_bits(logits: Tensor, temperature: float) -> Tensor:
    """Return a logistic-noise relaxation in [-1, 1], or the sign at a `temperature` of zero."""
    if not temperature:
        return logits.sign()
    noise = torch.rand(logits.shape[1:], device=logits.device).logit(1e-6)
    return ((logits + noise) / (2 * temperature)).tanh()
