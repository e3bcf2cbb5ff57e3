"""The expected information gain of one more execution of a skill.

Every term decreases with the sample count, so irreducible noise stops attracting the explorer.
"""

from collections import Counter, deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import entr, expit
from sklearn import config_context
from sklearn.tree import DecisionTreeClassifier

from affordance.exploration.active.action_features import ActionFeatures
from affordance.exploration.active.config import ActiveExplorerConfig

NO_OP_CLASS = 0


@dataclass(frozen=True)
class OutcomeEstimate:
    """The ensemble's estimates, with one value per action."""

    effect_probability: np.ndarray
    """The probability that the action is not a no-op."""
    sample_count: np.ndarray
    """Transitions so far with the same context key."""
    outcome_information: np.ndarray
    """The expected information about the outcome class, in nats."""
    effect_information: np.ndarray
    """The expected information about the continuous effect, given that there is one, in nats."""


class OutcomeEnsemble:
    """An incremental model of one skill's outcomes: bagged trees and two linear models."""

    def __init__(self, config: ActiveExplorerConfig, rng: np.random.Generator) -> None:
        self._config = config
        self._rng = rng
        self._class_by_label: dict[Hashable, int] = {frozenset(): NO_OP_CLASS}
        self._rows_by_class: list[list[np.ndarray]] = [[]]
        self._sample_counts: Counter[bytes] = Counter()
        self._effect_counts: Counter[bytes] = Counter()
        # Each tree is paired with its [node, class] probabilities.
        self._trees: deque[tuple[Any, np.ndarray]] = deque(maxlen=config.tree_count)
        self._covariance: np.ndarray | None = None
        self._no_op_inputs: deque[np.ndarray] = deque(maxlen=2 * config.max_samples_per_class)
        self._effect_inputs: deque[np.ndarray] = deque(maxlen=2 * config.max_samples_per_class)
        self._logistic_weights = np.zeros(0)

    def update(self, features: ActionFeatures, labels: Sequence[Hashable]) -> None:
        """Add one transition per label, and refit. The label of a no-op is the empty frozenset."""
        config = self._config
        design_matrix = self._build_design_matrix(features)
        if self._covariance is None:
            dimension = design_matrix.shape[1]
            self._covariance = np.eye(dimension) / config.linear_prior_precision
            self._logistic_weights = np.zeros(dimension)
        samples = zip(features.context_keys, features.matrix, design_matrix, labels, strict=True)
        for key, row, inputs, label in samples:
            next_class = min(len(self._class_by_label), config.max_class_count - 1)
            outcome_class = self._class_by_label.setdefault(label, next_class)
            if outcome_class == len(self._rows_by_class):
                self._rows_by_class.append([])
            self._rows_by_class[outcome_class].append(row)
            self._sample_counts[key] += 1
            if outcome_class == NO_OP_CLASS:
                self._no_op_inputs.append(inputs)
                continue
            self._effect_inputs.append(inputs)
            self._effect_counts[key] += 1
            # The Sherman-Morrison update of the linear effect model's posterior.
            gain = self._covariance @ inputs
            self._covariance -= np.outer(gain, gain) / (1 + inputs @ gain)

        if self._trees:
            step_count, tree_count = config.incremental_newton_steps, config.refitted_tree_count
        else:
            step_count, tree_count = config.initial_newton_steps, config.tree_count
        self._fit_logistic_regression(step_count)
        self._trees.extend(self._fit_tree() for _ in range(tree_count))

    def estimate_outcomes(self, features: ActionFeatures) -> OutcomeEstimate:
        """Return the estimates for each row of `features`."""
        config = self._config
        keys = features.context_keys
        sample_count = np.array([self._sample_counts.get(key, 0) for key in keys])
        effect_count = np.array([self._effect_counts.get(key, 0) for key in keys])
        if self._covariance is None:
            return OutcomeEstimate(
                effect_probability=np.full(len(keys), 0.5),
                sample_count=sample_count,
                outcome_information=np.full(len(keys), config.untried_bonus),
                effect_information=np.ones(len(keys)),
            )

        matrix = features.matrix
        # [tree, action, class]
        probabilities = np.array([table[tree.apply(matrix)] for tree, table in self._trees])
        entropy_of_mean = entr(probabilities.mean(axis=0)).sum(axis=1)
        mean_entropy = entr(probabilities).sum(axis=2).mean(axis=0)
        disagreement = entropy_of_mean - mean_entropy
        skill_bonus = config.untried_bonus / np.sqrt(1 + self._effect_counts.total())
        untried_bonus = skill_bonus / (1 + sample_count)
        outcome_information = disagreement / np.sqrt(1 + sample_count) + untried_bonus

        design_matrix = self._build_design_matrix(features)
        tree_probability = 1 - probabilities[..., NO_OP_CLASS].mean(axis=0)
        logistic_probability = expit(design_matrix @ self._logistic_weights)
        prior = (tree_probability + 2 * logistic_probability) / 3
        pseudo_count = config.ensemble_pseudo_count
        effect_probability = (pseudo_count * prior + effect_count) / (pseudo_count + sample_count)

        # The linear effect model gains the most from rare contexts and unfamiliar objects.
        leverage = ((design_matrix @ self._covariance) * design_matrix).sum(axis=1)
        linear_information = config.effect_dimension * np.log1p(leverage) / 2
        effect_information = linear_information + config.first_effect_bonus / (1 + effect_count)
        return OutcomeEstimate(
            effect_probability, sample_count, outcome_information, effect_information
        )

    def _build_design_matrix(self, features: ActionFeatures) -> np.ndarray:
        intercept = np.ones((len(features.local_atoms), 1))
        static_features = self._config.static_feature_weight * features.static_features
        return np.hstack([intercept, features.local_atoms, static_features])

    def _fit_logistic_regression(self, step_count: int) -> None:
        """Take `step_count` Newton steps from the current weights.

        Logistic regression finds a conjunction of conditions from fewer positive samples than
        trees do.
        """
        precision = self._config.logistic_prior_precision
        inputs = np.array([*self._no_op_inputs, *self._effect_inputs])
        targets = np.repeat([0, 1], [len(self._no_op_inputs), len(self._effect_inputs)])
        for _ in range(step_count):
            probabilities = expit(inputs @ self._logistic_weights)
            gradient = inputs.T @ (probabilities - targets) + precision * self._logistic_weights
            variance = probabilities * (1 - probabilities)
            curvature = np.maximum(variance, self._config.min_logistic_curvature)
            hessian = (inputs.T * curvature) @ inputs + precision * np.eye(len(gradient))
            self._logistic_weights -= np.linalg.solve(hessian, gradient)

    def _fit_tree(self) -> tuple[Any, np.ndarray]:
        """Return a tree fitted on a stratified subsample, and its [node, class] probabilities."""
        config = self._config
        rows, classes = [], []
        for outcome_class, class_rows in enumerate(self._rows_by_class):
            subsample_size = int(np.ceil(config.subsample_fraction * len(class_rows)))
            subsample_size = min(config.max_samples_per_class, subsample_size)
            indices = self._rng.choice(len(class_rows), subsample_size, replace=False)
            rows += [class_rows[index] for index in indices]
            classes += [outcome_class] * subsample_size
        matrix = np.array(rows)
        # A split must save its own description length, which excludes spurious ones.
        split_cost = np.log2(1 + len(rows)) / len(rows)
        seed = int(self._rng.integers(2**31))
        with config_context(assume_finite=True, skip_parameter_validation=True):
            classifier = DecisionTreeClassifier(
                criterion="entropy",
                max_features=config.split_feature_fraction,
                min_impurity_decrease=split_cost,
                random_state=seed,
            )
            tree = classifier.fit(matrix, np.array(classes), check_input=False).tree_
        counts = np.zeros((tree.node_count, config.max_class_count))
        counts[:, :2] = config.leaf_pseudo_count
        np.add.at(counts, (tree.apply(matrix), classes), 1)
        return tree, counts / counts.sum(axis=1, keepdims=True)
