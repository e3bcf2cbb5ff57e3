"""Separating a relation's instances from hard negatives: pairs that only have its geometry."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np
from scipy.stats import hypergeom
from sklearn.linear_model import LogisticRegression

from affordance.clustering.hypotheses import UNEXPLAINED, Mixture
from affordance.clustering.linear_gaussian import MAHALANOBIS_THRESHOLD, MIN_CLUSTER_SIZE
from affordance.predicates.config import FluentDiscoveryConfig
from affordance.predicates.spatial.placements import START_FRAME, Placements
from affordance.predicates.spatial.relations import SpatialRelation, compute_relative_positions
from affordance.preprocessing.schema import POSITION_FEATURE
from affordance.preprocessing.trajectories import Trajectories

TYPE_CONSTRAINT_LOGIT = 1000.0
"""Subtracted from the logit of a pair that violates a type constraint."""
ACCEPT_ALL_LOGIT = 5.0
"""The bias of a classifier that accepts every pair."""


@dataclass(frozen=True)
class RelationExamples:
    """Every ordered pair of objects whose offset a placement changed.

    Attributes:
        covariates: Shape (pair, covariate).
        offsets: Shape (pair, axis). The offset after the placement.
        previous_offsets: Shape (pair, axis). The offset before it.
        has_reference: Shape (pair,). False where the offset is relative to the world.
        component_indices: Shape (pair,). The component assigned to this pair, or UNEXPLAINED.
        competing_log_density: Shape (pair,). The log density of the component that explains the
            first object's placement, or -inf where the second object was the one placed.
    """

    covariates: np.ndarray
    offsets: np.ndarray
    previous_offsets: np.ndarray
    has_reference: np.ndarray
    component_indices: np.ndarray
    competing_log_density: np.ndarray

    @classmethod
    def from_placements(
        cls,
        trajectories: Trajectories,
        static_features: np.ndarray,
        placements: Placements,
        mixture: Mixture,
    ) -> "RelationExamples":
        hypotheses = placements.hypotheses
        is_explained = mixture.component_indices[hypotheses.placement_indices] != UNEXPLAINED
        rows = np.flatnonzero((hypotheses.reference_frames != START_FRAME) & is_explained)
        placement_indices = hypotheses.placement_indices[rows]
        component_indices = np.where(
            mixture.hypothesis_rows[placement_indices] == rows,
            mixture.component_indices[placement_indices],
            UNEXPLAINED,
        )
        log_densities = _compute_assigned_log_densities(placements, mixture)[placement_indices]

        # Each pair of distinct objects is appended in reverse order too.
        steps = placements.step_indices[placement_indices]
        objects = placements.object_indices[placement_indices]
        references = placements.reference_indices[rows]
        is_pair = objects != references
        steps = np.concatenate([steps, steps[is_pair]])
        first = np.concatenate([objects, references[is_pair]])
        second = np.concatenate([references, objects[is_pair]])
        padding = (0, is_pair.sum())

        positions = trajectories.matrices.values[POSITION_FEATURE]
        rows_before, rows_after = trajectories.rows_before, trajectories.rows_after
        covariates, offsets = compute_relative_positions(
            positions, static_features, rows_after[steps, first], rows_after[steps, second]
        )
        _, previous_offsets = compute_relative_positions(
            positions, static_features, rows_before[steps, first], rows_before[steps, second]
        )
        return cls(
            covariates=covariates,
            offsets=offsets,
            previous_offsets=previous_offsets,
            has_reference=first != second,
            component_indices=np.pad(component_indices, padding, constant_values=UNEXPLAINED),
            competing_log_density=np.pad(log_densities, padding, constant_values=-np.inf),
        )

    def fit_classifier(
        self, relation: SpatialRelation, group: list[int], config: FluentDiscoveryConfig
    ) -> SpatialRelation | None:
        """Return `relation` with its classifier and threshold, or None if it is not separable.

        Args:
            relation: A relation of which only the geometry is set.
            group: The indices of the components whose members are the positive examples.
            config: The tuning constants.
        """
        is_positive = np.isin(self.component_indices, group)
        if is_positive.sum() < MIN_CLUSTER_SIZE:
            return None
        is_inside = relation.compute_log_density(self.covariates, self.offsets) > -np.inf
        is_negative = self._find_hard_negatives(relation, is_positive, is_inside, config)
        _, error_count = self._fit_weights(is_positive, is_negative, config)
        if error_count > config.max_errors_per_placement * is_positive.sum():
            return None
        weights, _ = self._fit_weights(is_positive, is_negative & is_inside, config)
        threshold = self._choose_threshold(relation, is_positive, config)
        return replace(relation, classifier_weights=weights, mahalanobis_threshold=threshold)

    def _find_hard_negatives(
        self,
        relation: SpatialRelation,
        is_positive: np.ndarray,
        is_inside: np.ndarray,
        config: FluentDiscoveryConfig,
    ) -> np.ndarray:
        """Mark the other pairs that lie in `relation` or in the margin around it."""
        squared_distances = self._compute_squared_distances(relation, is_positive)
        is_inlier = squared_distances < MAHALANOBIS_THRESHOLD**2
        margin = config.margin_ratio * np.sqrt(squared_distances[is_inlier].max(initial=0))
        margin = np.clip(margin, MAHALANOBIS_THRESHOLD, 2 * MAHALANOBIS_THRESHOLD)
        log_density = relation.compute_log_density(self.covariates, self.offsets, margin)
        min_log_density = self.competing_log_density - MAHALANOBIS_THRESHOLD**2 * ~is_inside

        is_negative = (self.has_reference == relation.has_reference) & ~is_positive
        is_negative &= log_density > min_log_density
        # A member of a tighter relation is classified as that relation, so it is no error.
        is_negative &= self.competing_log_density < relation.max_log_density - 1
        # A pair that was in the relation before the step is no counterexample.
        previous_log_density = relation.compute_log_density(self.covariates, self.previous_offsets)
        return is_negative & (previous_log_density == -np.inf)

    def _choose_threshold(
        self, relation: SpatialRelation, is_positive: np.ndarray, config: FluentDiscoveryConfig
    ) -> float:
        """Return a Mahalanobis threshold that extends well toward the nearest unrelated pair.

        Physical contacts have heavy tails. A region keeps the default threshold.
        """
        if not relation.has_reference:
            return MAHALANOBIS_THRESHOLD
        max_threshold = config.max_mahalanobis_threshold
        max_competing_log_density = relation.max_log_density - 1 - MAHALANOBIS_THRESHOLD
        previous_log_density = relation.compute_log_density(
            self.covariates, self.previous_offsets, max_threshold
        )
        is_unrelated = self.has_reference & ~is_positive
        is_unrelated &= self.competing_log_density < max_competing_log_density
        is_unrelated &= previous_log_density == -np.inf
        squared_distances = self._compute_squared_distances(relation, is_unrelated)
        nearest_distance = np.sqrt(squared_distances.min(initial=np.inf))
        return float(np.clip(0.7 * nearest_distance, MAHALANOBIS_THRESHOLD, max_threshold))

    def _compute_squared_distances(self, relation: SpatialRelation, mask: np.ndarray) -> np.ndarray:
        """Return each masked pair's squared Mahalanobis distance to the nearest Gaussian."""
        squared_distances = [
            gaussian.compute_squared_distance(self.covariates[mask], self.offsets[mask])
            for gaussian in relation.gaussians
        ]
        return np.min(squared_distances, axis=0)

    def _fit_weights(
        self, is_positive: np.ndarray, is_negative: np.ndarray, config: FluentDiscoveryConfig
    ) -> tuple[np.ndarray, int]:
        """Return the sum of type constraints and a logistic regression, and its error count."""
        constraints = self._find_type_constraints(is_positive, is_negative, config)
        constraint_weights = sum(constraints, np.zeros(self.covariates.shape[1] + 1))
        constraint_logits = self.covariates @ constraint_weights[:-1] + constraint_weights[-1]
        is_allowed = constraint_logits > -TYPE_CONSTRAINT_LOGIT / 2
        weights, error_count = self._fit_logistic_regression(
            is_positive & is_allowed, is_negative & is_allowed
        )
        return weights + constraint_weights, error_count + int((is_positive & ~is_allowed).sum())

    def _find_type_constraints(
        self, is_positive: np.ndarray, is_negative: np.ndarray, config: FluentDiscoveryConfig
    ) -> Iterator[np.ndarray]:
        """Yield weights against each type or category that negatives have and positives lack.

        An exact test can show that from a few pairs, whereas a regression on them would use any
        covariate that separates them by chance.
        """
        is_same_arity = self.has_reference == self.has_reference[is_positive][0]
        distinct_values = (np.unique(values[is_same_arity]) for values in self.covariates.T)
        binary_columns = {
            column: values for column, values in enumerate(distinct_values) if len(values) == 2
        }
        for column, values in binary_columns.items():
            for excluded_value, required_value in permutations(values):
                is_excluded = self.covariates[:, column] == excluded_value
                positive_count = is_excluded[is_positive].sum()
                negative_count = is_excluded[is_negative].sum()
                if positive_count >= MIN_CLUSTER_SIZE or negative_count <= 3 * positive_count + 1:
                    continue
                p_value = hypergeom.cdf(
                    positive_count,
                    (is_positive | is_negative).sum(),
                    positive_count + negative_count,
                    is_positive.sum(),
                )
                if p_value * len(binary_columns) < config.type_constraint_p_value:
                    weights = np.append(np.eye(self.covariates.shape[1])[column], -required_value)
                    yield TYPE_CONSTRAINT_LOGIT * weights / (required_value - excluded_value)

    def _fit_logistic_regression(
        self, is_positive: np.ndarray, is_negative: np.ndarray
    ) -> tuple[np.ndarray, int]:
        """Return the weights and their error count.

        A regression that does not halve the errors of accepting every pair is discarded, since it
        would mainly add errors on new pairs.
        """
        covariate_count, negative_count = self.covariates.shape[1], int(is_negative.sum())
        accept_all_weights = np.append(np.zeros(covariate_count), ACCEPT_ALL_LOGIT)
        if negative_count < 2 or not is_positive.any() or not covariate_count:
            return accept_all_weights, negative_count
        is_labeled = is_positive | is_negative
        covariates, labels = self.covariates[is_labeled], is_positive[is_labeled]
        regression = LogisticRegression(C=0.5, max_iter=200).fit(covariates, labels)
        error_count = int((regression.predict(covariates) != labels).sum())
        if error_count > negative_count / 2:
            return accept_all_weights, negative_count
        return np.append(regression.coef_[0], regression.intercept_[0]), error_count


def _compute_assigned_log_densities(placements: Placements, mixture: Mixture) -> np.ndarray:
    """Return each placement's log density under its component, or -inf if it has none."""
    hypotheses = placements.hypotheses
    log_densities = np.full(len(placements.step_indices), -np.inf)
    for index, component in enumerate(mixture.components):
        rows = mixture.get_member_rows(index)
        log_densities[hypotheses.placement_indices[rows]] = component.gaussian.compute_log_density(
            hypotheses.covariates[rows], hypotheses.points[rows]
        )
    return log_densities
