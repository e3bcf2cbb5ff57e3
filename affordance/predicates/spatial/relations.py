"""Spatial relations to a reference object, and regions of the world. An object has at most one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from affordance.clustering.linear_gaussian import MAHALANOBIS_THRESHOLD, LinearGaussian

NO_RELATION = -1
PAIR_BATCH_SIZE = 20_000


@dataclass(frozen=True)
class SpatialRelation:
    """A classifier of the covariates and offsets from `compute_relative_positions`.

    Attributes:
        name: The default name of its predicate.
        meaning: The description that users see.
        has_reference: False for a region of the world.
        gaussians: The distribution of the offset.
        classifier_weights: Shape (covariate + 1,). Logistic weights, then a bias, which separate
            true instances from pairs that only have the same geometry.
        mahalanobis_threshold: The relation holds within this distance of one of `gaussians`.
    """

    name: str
    meaning: str
    has_reference: bool
    gaussians: tuple[LinearGaussian, ...]
    classifier_weights: np.ndarray
    mahalanobis_threshold: float = MAHALANOBIS_THRESHOLD

    @property
    def log_volume(self) -> float:
        return float(np.logaddexp.reduce([gaussian.log_volume for gaussian in self.gaussians]))

    @property
    def max_log_density(self) -> float:
        return max(-gaussian.log_volume for gaussian in self.gaussians)

    def compute_log_density(
        self, covariates: np.ndarray, offsets: np.ndarray, threshold: float | None = None
    ) -> np.ndarray:
        """Return the highest log density of `gaussians`, or -inf beyond the Mahalanobis threshold.

        Args:
            covariates: Shape (..., covariate).
            offsets: Shape (..., axis).
            threshold: Overrides `mahalanobis_threshold`.
        """
        squared_threshold = (threshold or self.mahalanobis_threshold) ** 2
        log_density = np.full(offsets.shape[:-1], -np.inf)
        for gaussian in self.gaussians:
            squared_distance = gaussian.compute_squared_distance(covariates, offsets)
            maximum = np.maximum(log_density, -squared_distance / 2 - gaussian.log_volume)
            log_density = np.where(squared_distance < squared_threshold, maximum, log_density)
        return log_density

    def compute_score(self, covariates: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Return the log density plus the classifier's log probability, or -inf if it rejects."""
        logits = covariates @ self.classifier_weights[:-1] + self.classifier_weights[-1]
        log_probabilities = -np.log1p(np.exp(-np.abs(logits)))
        scores = self.compute_log_density(covariates, offsets) + log_probabilities
        return np.where(logits > 0, scores, -np.inf)


def compute_relative_positions(
    positions: np.ndarray, static_features: np.ndarray, rows: np.ndarray, reference_rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the covariates and the offsets of `rows` from `reference_rows`, which broadcast.

    The covariates are the object's static features, then the reference object's. A row that is
    its own reference is relative to the world: the reference's position and features are zero.

    Args:
        positions: Shape (row, axis).
        static_features: Shape (row, column).
        rows: The observations of the objects.
        reference_rows: The observations of their reference objects.
    """
    rows, reference_rows = np.broadcast_arrays(rows, reference_rows)
    has_reference = (rows != reference_rows)[..., None]
    reference_features = static_features[reference_rows] * has_reference
    covariates = np.concatenate([static_features[rows], reference_features], axis=-1)
    return covariates, positions[rows] - np.where(has_reference, positions[reference_rows], 0)


def classify_relations(
    relations: Sequence[SpatialRelation],
    positions: np.ndarray,
    static_features: np.ndarray,
    rows: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each object's highest-scoring relation and reference object.

    Returns:
        Two arrays with the shape of `rows`, (scene, object): the relation's index or NO_RELATION,
        and the reference object's index. An object without a reference has its own index.
    """
    scene_count, object_count = rows.shape
    relation_indices = np.full(rows.shape, NO_RELATION)
    reference_indices = np.tile(np.arange(object_count), (scene_count, 1))
    if not relations or not object_count:
        return relation_indices, reference_indices
    is_same_object = np.eye(object_count, dtype=bool)
    batch_size = PAIR_BATCH_SIZE // object_count**2 + 1
    for start in range(0, scene_count, batch_size):
        batch = slice(start, start + batch_size)
        covariates, offsets = compute_relative_positions(
            positions, static_features, rows[batch, :, None], rows[batch, None, :]
        )
        relation_scores = []
        for relation in relations:
            is_applicable = is_same_object != relation.has_reference
            pair_scores = relation.compute_score(covariates, offsets)
            relation_scores.append(np.where(is_applicable, pair_scores, -np.inf))
        scores = np.concatenate(relation_scores, axis=-1)
        has_relation = scores.max(axis=-1) > -np.inf
        best_relations, best_references = np.divmod(scores.argmax(axis=-1), object_count)
        relation_indices[batch][has_relation] = best_relations[has_relation]
        reference_indices[batch][has_relation] = best_references[has_relation]
    return relation_indices, reference_indices
