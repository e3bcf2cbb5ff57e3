"""The posterior probability that each of a model's predictions has changed, given new samples."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import expit, logit

from affordance.exploration.drift.config import DriftExplorerConfig
from planner.learning.trees import compute_code_length

ObjectClass = frozenset[str]
"""The static predicates that hold of an object."""
OutcomeLabel = frozenset[str]
"""An outcome class. It is empty for a no-op."""

CAUSE_CLASS: ObjectClass = frozenset({"@cause"})
"""Replaces, in a pooled hypothesis, each object class that is taken to cause the drift."""


@dataclass(frozen=True)
class RuleHypothesis:
    """The outcome distribution that the operators predict for a skill on some object classes."""

    skill: str
    object_classes: tuple[ObjectClass, ...]
    probabilities: frozenset[tuple[OutcomeLabel, float]]

    @property
    def has_effect(self) -> bool:
        return any(label for label, _ in self.probabilities)


@dataclass(frozen=True)
class OutcomeCounts:
    """The sufficient statistics of some samples of a hypothesis."""

    label_counts: Counter[OutcomeLabel] = field(default_factory=Counter)
    baseline_correction: float = 0
    """Nats in favour of a change from comparing with similar old samples, not with the operator."""

    def __add__(self, other: "OutcomeCounts") -> "OutcomeCounts":
        return OutcomeCounts(
            self.label_counts + other.label_counts,
            self.baseline_correction + other.baseline_correction,
        )


class ChangePosterior:
    """Change probabilities of hypotheses, which share statistics through their object classes."""

    def __init__(
        self,
        counts_by_hypothesis: Mapping[RuleHypothesis, OutcomeCounts],
        config: DriftExplorerConfig,
        new_predicates: frozenset[str] = frozenset(),
    ) -> None:
        """`new_predicates` are those that the model under test lacks."""
        self._config = config
        self._new_predicates = new_predicates
        prior = config.prior_change_probability
        change_probabilities = {
            hypothesis: self._compute_change_probability(prior, hypothesis, counts)
            for hypothesis, counts in counts_by_hypothesis.items()
        }
        self.max_change_probability = max(change_probabilities.values(), default=0)
        self._change_rates = _estimate_change_rates(change_probabilities, prior)
        self._pooled_counts: dict[RuleHypothesis, OutcomeCounts] = defaultdict(OutcomeCounts)
        for hypothesis, counts in counts_by_hypothesis.items():
            self._pooled_counts[self._pool_hypothesis(hypothesis)] += counts

    def compute_expected_error(self, hypothesis: RuleHypothesis) -> float:
        """Return the probability of a change, times the variance of a re-estimated probability."""
        counts = self._pooled_counts[self._pool_hypothesis(hypothesis)]
        class_priors = map(self._compute_class_prior, hypothesis.object_classes)
        prior = max(class_priors, default=self._config.prior_change_probability)
        change_probability = self._compute_change_probability(prior, hypothesis, counts)
        return change_probability * _compute_posterior_variance(counts.label_counts)

    def _compute_class_prior(self, object_class: ObjectClass) -> float:
        """Return the prior change probability of a hypothesis about `object_class`.

        A new predicate may be too narrow and exclude changed objects, so classes that differ only
        in new predicates share their change rates.
        """
        base_class = object_class - self._new_predicates
        similar_rates = [
            rate
            for other_class, rate in self._change_rates.items()
            if other_class - self._new_predicates == base_class
        ]
        shared_rate = self._config.similarity_weight * max(similar_rates, default=0)
        return max(shared_rate, self._change_rates[object_class])

    def _pool_hypothesis(self, hypothesis: RuleHypothesis) -> RuleHypothesis:
        """Return the key under which the samples of `hypothesis` are pooled.

        A model update splits an operator by the cause alone, so if an argument has a causal
        class, the classes of the other arguments are dropped.
        """
        threshold = self._config.cause_threshold
        pooled_classes = tuple(
            CAUSE_CLASS if self._change_rates[object_class] > threshold else frozenset()
            for object_class in hypothesis.object_classes
        )
        if not any(pooled_classes):
            return hypothesis
        return replace(hypothesis, object_classes=pooled_classes)

    def _compute_change_probability(
        self, prior: float, hypothesis: RuleHypothesis, counts: OutcomeCounts
    ) -> float:
        log_bayes_factor = _compute_log_bayes_factor(hypothesis, counts, self._config)
        return float(expit(logit(prior) + log_bayes_factor))


def compute_negative_log_likelihood(probability: np.ndarray, floor: float) -> np.ndarray:
    """Return -log(`probability`) in nats, with `probability` raised to at least `floor`."""
    return -np.log(np.maximum(probability, floor))


def _compute_log_bayes_factor(
    hypothesis: RuleHypothesis, counts: OutcomeCounts, config: DriftExplorerConfig
) -> float:
    """Return the nats in favour of a mixture of two Dirichlet priors over the old distribution."""
    probabilities = dict(hypothesis.probabilities)
    labels = sorted(probabilities.keys() | counts.label_counts.keys(), key=sorted)
    # The last entry represents all outcomes that are neither predicted nor observed.
    predicted = np.array([*(probabilities.get(label, 0) for label in labels), 0], float)
    observed = np.array([*(counts.label_counts[label] for label in labels), 0], float)
    uniform_prior = config.uniform_pseudo_count / len(predicted)
    log_marginals = [
        -compute_code_length(observed, strength * predicted + uniform_prior)
        for strength in config.prior_strengths
    ]
    changed_log_likelihood = np.logaddexp(*log_marginals) - np.log(2)
    losses = compute_negative_log_likelihood(predicted, config.min_outcome_probability)
    return changed_log_likelihood + observed @ losses + counts.baseline_correction


def _compute_posterior_variance(label_counts: Counter[OutcomeLabel]) -> float:
    """Return the variance of the most frequent outcome's probability, under a uniform prior.

    With Laplace smoothing, a short run of one outcome still leaves a large variance.
    """
    sample_count = label_counts.total()
    mean = (max(label_counts.values(), default=0) + 1) / (sample_count + 2)
    return mean * (1 - mean) / (sample_count + 3)


def _estimate_change_rates(
    change_probabilities: Mapping[RuleHypothesis, float], prior: float
) -> dict[ObjectClass, float]:
    """Return the fraction of each object class's hypotheses that have changed.

    Each change is attributed wholly to the argument whose class has the highest marginal rate.
    """
    marginal_samples = [
        (object_class, probability)
        for hypothesis, probability in change_probabilities.items()
        for object_class in hypothesis.object_classes
    ]
    marginal_rates = _average_by_class(marginal_samples, prior)
    attributed_samples = []
    for hypothesis, probability in change_probabilities.items():
        cause = max(hypothesis.object_classes, key=marginal_rates.__getitem__, default=None)
        for object_class in hypothesis.object_classes:
            attributed_samples.append((object_class, probability if object_class == cause else 0))
    return _average_by_class(attributed_samples, prior)


def _average_by_class(
    samples: Iterable[tuple[ObjectClass, float]], prior: float
) -> dict[ObjectClass, float]:
    """Return each class's mean, with two pseudo-samples of `prior`, which is also the default."""
    values_by_class: dict[ObjectClass, list[float]] = defaultdict(lambda: [prior] * 2)
    for object_class, value in samples:
        values_by_class[object_class].append(value)
    means = {key: sum(values) / len(values) for key, values in values_by_class.items()}
    return defaultdict(lambda: prior, means)
