"""A one-bit bottleneck for updates, which identifies the objects whose outcomes have drifted.

The effect predictor must explain all transitions at once, so a few new ones rarely yield this
boundary there.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from affordance.nn.optimizer import Adam
from affordance.predicates.bottleneck.config import (
    DEFAULT_DRIFT_PREDICATE_CONFIG,
    DriftPredicateConfig,
)
from affordance.predicates.bottleneck.linear_predicate import MIN_PEAK_WEIGHT, LinearPredicate


@dataclass(frozen=True)
class DriftDataset:
    """The newest transitions of all skills.

    Attributes:
        rule_indices: Shape (transition,). The rule that covers each transition.
        argument_rows: Shape (transition, argument). Observation rows, or -1 for no argument.
        outcome_indices: Shape (transition,).
        previous_likelihoods: Shape (transition,). That outcome's probability in the older data.
    """

    rule_indices: np.ndarray
    argument_rows: np.ndarray
    outcome_indices: np.ndarray
    previous_likelihoods: np.ndarray


def fit_drift_predicate(
    key: str,
    dataset: DriftDataset,
    inputs: np.ndarray,
    unchanged_rows: np.ndarray,
    config: DriftPredicateConfig = DEFAULT_DRIFT_PREDICATE_CONFIG,
) -> LinearPredicate | None:
    """Return the unary predicate that best explains the drift, or None if it has no large weight.

    A transition has its rule's previous outcome distribution unless the predicate holds for an
    argument. Otherwise the first such argument selects a new distribution.

    Args:
        key: The predicate's key.
        dataset: The transitions to explain.
        inputs: Shape (row, input). The encoded observations.
        unchanged_rows: Observations for which the predicate should be false.
        config: The tuning constants.
    """
    rows, rules, outcomes = dataset.argument_rows, dataset.rule_indices, dataset.outcome_indices
    observed_inputs = inputs[rows[rows >= 0]].astype(float)
    mean = observed_inputs.mean(axis=0)
    # Image embeddings are so correlated that, without whitening, gradient descent would barely
    # move along the directions that separate object classes.
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(observed_inputs.T)))
    whitening = torch.tensor(axes / np.sqrt(variances + config.whitening_variance_offset))
    is_present = torch.tensor(rows >= 0)
    argument_inputs = torch.tensor(inputs[rows] - mean)
    unchanged_inputs = torch.tensor(inputs[unchanged_rows] - mean)
    previous_likelihood = torch.tensor(dataset.previous_likelihoods)

    whitened_weights = nn.Parameter(torch.zeros(len(mean), dtype=torch.float64))
    bias = nn.Parameter(torch.zeros(1, dtype=torch.float64))
    outcome_logits = nn.Parameter(torch.zeros(rules.max() + 1, outcomes.max() + 2, rows.shape[1]))
    optimizer = Adam(
        [
            ([whitened_weights, bias], config.predicate_learning_rate),
            ([outcome_logits], config.outcome_learning_rate),
        ]
    )
    for step in range(config.step_count):
        weights = whitening @ whitened_weights
        drift_probability = (argument_inputs @ weights + bias).sigmoid() * is_present
        # Column `i` is the probability that none of the first `i` arguments has drifted.
        no_drift = nn.functional.pad(1 - drift_probability, (1, 0), value=1).cumprod(dim=1)
        first_drift_probability = no_drift[:, :-1] * drift_probability
        new_likelihoods = outcome_logits.softmax(dim=1)[rules, outcomes]
        drift_likelihood = (first_drift_probability * new_likelihoods).sum(dim=1)
        likelihood = no_drift[:, -1] * previous_likelihood + drift_likelihood
        negative_log_likelihood = -likelihood.log().sum()

        weight_penalty = (weights / config.weight_prior_std).square().sum() / 2
        outcome_penalty = outcome_logits.square().sum() / (2 * config.outcome_prior_variance)
        sparsity_penalty = config.sparsity_nats * drift_probability.sum()
        regularization = weight_penalty + outcome_penalty + sparsity_penalty
        unchanged_logits = unchanged_inputs @ weights + bias
        negative_loss = config.negative_weight * nn.functional.softplus(unchanged_logits).sum()
        loss = negative_log_likelihood + regularization + negative_loss
        optimizer.step(loss, step / config.step_count)

    fitted_weights = (whitening @ whitened_weights).detach().numpy()
    if np.abs(fitted_weights).max() > MIN_PEAK_WEIGHT:
        return LinearPredicate(key, 1, fitted_weights, float(bias.item() - mean @ fitted_weights))
    return None
