"""In an update, a candidate predicate that identifies the objects whose behaviour has drifted."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from affordance.learning.config import DEFAULT_CONFIG, DriftCandidateConfig, LearningConfig
from affordance.learning.training_data import TrainingData
from affordance.predicates.bottleneck.linear_predicate import LinearPredicate
from planner.learning.drift.comparison import compute_surprisals
from planner.learning.lifting import LiftedDataset

DRIFT_KEY_PREFIX = "@bit-culprit"
"""The stored prefix of the keys of a drift predicate and its single-feature variants."""


class _RuleSamples(NamedTuple):
    """The latest batch's transitions under one previous rule.

    Attributes:
        argument_rows: Shape (transition, argument). Observations, padded with -1.
        effect_indices: Shape (transition,).
        likelihoods: Shape (transition,). Each effect's probability by the rule's old rows.
    """

    argument_rows: np.ndarray
    effect_indices: np.ndarray
    likelihoods: np.ndarray


def find_drift_predicates(
    data: TrainingData,
    tables: Sequence[LiftedDataset],
    observation_rows: Sequence[np.ndarray],
    inputs: np.ndarray,
    seed: int,
    config: LearningConfig = DEFAULT_CONFIG,
) -> list[LinearPredicate]:
    """Return at most one predicate that explains the latest batch's surprising effects.

    Args:
        data: Without a previous model, the result is empty.
        tables: One for each skill, with its previous rules.
        observation_rows: For each table, shape (row, variable).
        inputs: Shape (observation, input).
        seed: Seeds the object sample and the optimizer.
        config: Supplies `drift_candidates`, `drift_predicate` and `revision`.
    """
    # Imported here, because importing torch takes seconds.
    from affordance.nn.runtime import isolate_torch_state
    from affordance.predicates.bottleneck.drift_predicate import DriftDataset, fit_drift_predicate

    if data.previous_model is None:
        return []
    drift_config = config.drift_candidates
    max_arity = max(table.scope.arity for table in tables)
    rule_samples: list[_RuleSamples] = []
    for table, rows in zip(tables, observation_rows, strict=True):
        rule_samples += _collect_rule_samples(data, table, rows, max_arity, config)
    surprising_count = sum(
        (samples.likelihoods < drift_config.surprising_probability).sum()
        for samples in rule_samples
    )
    if surprising_count < drift_config.min_surprising_count:
        return []

    sample_counts = [len(samples.effect_indices) for samples in rule_samples]
    rule_indices = np.repeat(np.arange(len(rule_samples)), sample_counts)
    argument_rows, effect_indices, likelihoods = map(
        np.concatenate, zip(*rule_samples, strict=True)
    )
    stride = len(rule_indices) // drift_config.max_transition_count + 1
    drift_dataset = DriftDataset(
        rule_indices=rule_indices[::stride],
        argument_rows=argument_rows[::stride],
        outcome_indices=effect_indices[::stride],
        previous_likelihoods=likelihoods[::stride],
    )
    unchanged_rows = sample_unchanged_objects(
        data.previous_model.abstraction.linear_predicates,
        inputs,
        drift_dataset.argument_rows,
        drift_dataset.previous_likelihoods,
        seed,
        drift_config,
    )
    with isolate_torch_state(seed, "cpu"):
        predicate = fit_drift_predicate(
            DRIFT_KEY_PREFIX, drift_dataset, inputs, unchanged_rows, config.drift_predicate
        )
    return [predicate] if predicate else []


def sample_unchanged_objects(
    previous_predicates: Sequence[LinearPredicate],
    inputs: np.ndarray,
    argument_rows: np.ndarray,
    likelihoods: np.ndarray,
    seed: int,
    config: DriftCandidateConfig = DEFAULT_CONFIG.drift_candidates,
) -> np.ndarray:
    """Sample observations of the object classes that show no drift, as negative examples.

    The new transitions may have tested such a class only where drift would not show, which would
    leave the drift predicate's value on it arbitrary.

    Args:
        previous_predicates: The values of the unary ones define an object's class.
        inputs: Shape (observation, input).
        argument_rows: Shape (new transition, argument). Observations, padded with -1.
        likelihoods: Shape (new transition,). Each effect's probability by the old transitions.
        seed: Seeds the sample.
        config: The sample size, and the surprisal that a class may accumulate.

    Returns:
        Indices into `inputs`.
    """
    sample_count = config.object_sample_count
    sampled_rows = np.random.default_rng(seed).integers(len(inputs), size=sample_count)
    transitions, arguments = np.nonzero(argument_rows >= 0)
    object_inputs = inputs[np.append(sampled_rows, argument_rows[transitions, arguments])]
    predicate_values = [
        predicate.compute_logit(object_inputs) > 0
        for predicate in previous_predicates
        if predicate.arity == 1
    ]
    signatures = np.column_stack([np.ones(len(object_inputs)), *predicate_values])
    _, classes = np.unique(signatures, axis=0, return_inverse=True)
    sampled_classes, argument_classes = classes[:sample_count], classes[sample_count:]

    excess_surprisals = np.log(config.surprising_probability / likelihoods[transitions]).clip(0)
    class_surprisals = np.bincount(argument_classes, excess_surprisals, minlength=len(classes))
    return sampled_rows[class_surprisals[sampled_classes] < config.max_excess_surprisal_nats]


def _collect_rule_samples(
    data: TrainingData,
    table: LiftedDataset,
    observation_rows: np.ndarray,
    max_arity: int,
    config: LearningConfig,
) -> Iterator[_RuleSamples]:
    """Yield the new transitions of each previous rule that has both old and new ones."""
    arity = table.scope.arity
    padding = [(0, 0), (0, max_arity - arity)]
    argument_rows = np.pad(observation_rows[:, :arity], padding, constant_values=-1)
    is_new = data.is_latest_batch[table.transition_indices]
    is_usable = ~data.metadata.is_stale[table.transition_indices] & (argument_rows >= 0).any(axis=1)
    for rule in table.previous_rules:
        row_mask = table.match_rows(rule) & is_usable
        old_mask, new_mask = row_mask & ~is_new, row_mask & is_new
        if old_mask.any() and new_mask.any():
            surprisals = compute_surprisals(table.count_effects(old_mask), config.revision)
            effect_indices = table.effect_indices[new_mask]
            likelihoods = np.exp(-surprisals)[effect_indices]
            yield _RuleSamples(argument_rows[new_mask], effect_indices, likelihoods)
