"""New transitions and the model's own baseline transitions, grouped by the hypothesis they test."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from affordance.abstraction.symbolic_model import SymbolicModel
from affordance.data.log import Episode, Log
from affordance.exploration.drift.config import DriftExplorerConfig
from affordance.exploration.drift.posterior import (
    ChangePosterior,
    OutcomeCounts,
    OutcomeLabel,
    RuleHypothesis,
    compute_negative_log_likelihood,
)
from affordance.exploration.episode_encoder import AbstractState, EpisodeEncoder
from affordance.monitoring.symbolic_prior import predict_outcome_distribution
from affordance.monitoring.transition_scores import restrict_to_observable
from planner.core.atoms import Action, Outcome
from planner.core.operators import merge_outcomes
from planner.learning.drift.displacement import (
    classify_displacements,
    compute_displacement_evidence,
)


class _Sample(NamedTuple):
    step: int
    is_first_use: bool
    """Whether no earlier action of the episode had an effect on one of the arguments."""
    label: OutcomeLabel
    displacement_ratio: float


class DriftTracker:
    """Accumulates the samples of each hypothesis."""

    def __init__(
        self,
        tested_model: SymbolicModel,
        baseline_log: Log,
        encoder: EpisodeEncoder,
        config: DriftExplorerConfig,
    ) -> None:
        """`encoder` defines the object classes. Predictions always come from `tested_model`."""
        self.encoder = encoder
        self._tested_model = tested_model
        self._config = config
        self._used_objects: set[str] = set()
        self._baseline_samples: dict[RuleHypothesis, list[_Sample]] = defaultdict(list)
        self._new_samples: dict[RuleHypothesis, list[_Sample]] = defaultdict(list)
        self._counts_cache: dict[RuleHypothesis, OutcomeCounts] = {}
        self._add_baseline(baseline_log)

    def add_transitions(self, episode: Episode, first_step: int) -> None:
        """Add the steps of `episode` from `first_step` on. Earlier ones were the last added."""
        for hypothesis, sample in self._iterate_samples(episode, first_step):
            self._new_samples[hypothesis].append(sample)
            self._counts_cache.pop(hypothesis, None)

    def compute_posterior(self) -> ChangePosterior:
        for hypothesis, samples in self._new_samples.items():
            if hypothesis not in self._counts_cache:
                self._counts_cache[hypothesis] = self._count_outcomes(hypothesis, samples)
        tested_predicates = self._tested_model.symbol_table.keys_by_name.keys()
        new_predicates = frozenset(self.encoder.arities.keys() - tested_predicates)
        return ChangePosterior(self._counts_cache, self._config, new_predicates)

    def find_hypothesis(self, state: AbstractState, action: Action) -> RuleHypothesis | None:
        """Return the hypothesis that `action` tests in `state`. None if no operator applies."""
        model = self._tested_model
        distribution = predict_outcome_distribution(model, state.objects, state.atoms, action)
        probabilities = merge_outcomes(
            (_get_label(outcome), probability)
            for outcome, probability in restrict_to_observable(model, distribution).items()
        )
        if not probabilities:
            return None
        static_names = self.encoder.arities.keys() - self.encoder.fluent_names
        object_classes = tuple(
            frozenset(name for name in static_names if (name, argument) in state.atoms)
            for argument in action[1:]
        )
        return RuleHypothesis(action[0], object_classes, frozenset(probabilities.items()))

    def _add_baseline(self, log: Log) -> None:
        episode_indices = np.unique(log.episode[-self._config.max_baseline_scene_count :])
        first_scenes = np.searchsorted(log.episode, episode_indices)
        episodes = log.select(episode_indices).episodes()
        stale_scenes = set(self._tested_model.stale_scenes)
        for first_scene, episode in zip(first_scenes, episodes, strict=True):
            for hypothesis, sample in self._iterate_samples(episode, 0):
                if first_scene + sample.step not in stale_scenes:
                    self._baseline_samples[hypothesis].append(sample)

    def _iterate_samples(
        self, episode: Episode, first_step: int
    ) -> Iterator[tuple[RuleHypothesis, _Sample]]:
        if first_step == 0:
            self._used_objects.clear()
        transitions, _ = self.encoder.encode(episode, first_step)
        for step, transition in enumerate(transitions, first_step):
            arguments = transition.action[1:]
            hypothesis = self.find_hypothesis(transition.before, transition.action)
            if hypothesis:
                is_first_use = self._used_objects.isdisjoint(arguments)
                label = _get_label(transition.outcome)
                yield hypothesis, _Sample(step, is_first_use, label, transition.displacement_ratio)
            if transition.label:
                self._used_objects.update(arguments)

    def _count_outcomes(self, hypothesis: RuleHypothesis, samples: list[_Sample]) -> OutcomeCounts:
        baseline = self._baseline_samples[hypothesis]
        displacement_evidence = _compare_displacements(samples, baseline)
        discount = _compute_first_use_discount(hypothesis, samples, baseline, self._config)
        label_counts = Counter(sample.label for sample in samples)
        return OutcomeCounts(label_counts, displacement_evidence - discount)


def _compute_first_use_discount(
    hypothesis: RuleHypothesis,
    samples: list[_Sample],
    baseline: list[_Sample],
    config: DriftExplorerConfig,
) -> float:
    """Return the nats by which `baseline`, split by first use, predicts `samples` better.

    The comparison is with the operator's own probabilities, and the result is at least 0.
    """
    joint_counts = Counter((sample.is_first_use, sample.label) for sample in baseline)
    group_counts = Counter(sample.is_first_use for sample in baseline)
    matching_count = np.array(
        [joint_counts[sample.is_first_use, sample.label] for sample in samples]
    )
    total_count = np.array([group_counts[sample.is_first_use] for sample in samples])
    probabilities = dict(hypothesis.probabilities)
    operator_probability = np.array([probabilities.get(sample.label, 0) for sample in samples])
    pseudo_count = config.operator_pseudo_count
    smoothed_count = matching_count + pseudo_count * operator_probability
    baseline_probability = smoothed_count / (total_count + pseudo_count)
    floor = config.min_outcome_probability
    operator_loss = compute_negative_log_likelihood(operator_probability, floor)
    baseline_loss = compute_negative_log_likelihood(baseline_probability, floor)
    return max((operator_loss - baseline_loss).sum(), 0)


def _compare_displacements(samples: list[_Sample], baseline: list[_Sample]) -> float:
    """Return the nats in favour of `samples` moving objects by other distances than `baseline`."""
    all_samples = [*baseline, *samples]
    labels = np.array([sample.label for sample in all_samples])
    ratios = np.array([sample.displacement_ratio for sample in all_samples])
    is_baseline = np.arange(len(all_samples)) < len(baseline)
    classes = classify_displacements(labels, ratios, is_baseline)
    new_counts = classes[~is_baseline].sum(axis=0)
    baseline_counts = classes[is_baseline].sum(axis=0)
    return float(compute_displacement_evidence(new_counts, baseline_counts))


def _get_label(outcome: Outcome) -> OutcomeLabel:
    """Return the added predicates, or a fixed label for an outcome that only deletes atoms."""
    if outcome.add:
        return frozenset(atom[0] for atom in outcome.add)
    return frozenset(["@undone"] if outcome.delete else [])
