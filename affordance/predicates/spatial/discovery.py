"""Discovering spatial relations: clusters of placements that a single scene suffices to detect."""

import numpy as np

from affordance.clustering.hypotheses import Mixture, PlacementHypotheses
from affordance.clustering.linear_gaussian import (
    MAHALANOBIS_THRESHOLD,
    MIN_CLUSTER_SIZE,
    LinearGaussian,
)
from affordance.clustering.merging import SMALL_CLUSTER_SIZE, merge_components
from affordance.clustering.mixture import fit_mixture
from affordance.predicates.config import FluentDiscoveryConfig
from affordance.predicates.spatial.classifier import RelationExamples
from affordance.predicates.spatial.naming import disambiguate_names, name_relation
from affordance.predicates.spatial.placements import (
    OBJECT_FRAME,
    START_FRAME,
    Placements,
    find_objects_attached_to_arguments,
    find_placements,
)
from affordance.predicates.spatial.relations import NO_RELATION, SpatialRelation, classify_relations
from affordance.preprocessing.schema import POSITION_FEATURE, FeatureSchema
from affordance.preprocessing.trajectories import Trajectories


def discover_spatial_relations(
    trajectories: Trajectories,
    static_features: np.ndarray,
    schema: FeatureSchema,
    config: FluentDiscoveryConfig,
) -> tuple[SpatialRelation, ...]:
    """Learn relations and regions. `static_features` has shape (row, column)."""
    positions, rows = trajectories.matrices.values[POSITION_FEATURE], trajectories.matrices.rows
    has_moved = trajectories.detect_changes(POSITION_FEATURE)
    is_assumed_attached = find_objects_attached_to_arguments(trajectories)
    is_placed = has_moved & ~is_assumed_attached
    relations = _fit_relations(trajectories, static_features, schema, is_placed, config)
    relation_indices, reference_indices = classify_relations(
        relations, positions, static_features, rows
    )

    # The argument order only suggests which object carried which. The first fit shows it.
    before, after = trajectories.step_scenes, trajectories.step_scenes + 1
    references = reference_indices[after]
    keeps_relation = relation_indices[before] == relation_indices[after]
    keeps_relation &= reference_indices[before] == references
    has_reference = references != np.arange(has_moved.shape[1])
    has_moving_reference = has_reference & np.take_along_axis(has_moved, references, 1)
    is_attached = has_moved & keeps_relation & has_moving_reference
    if (is_attached & ~is_assumed_attached).sum() > 0.05 * has_moved.sum():
        is_carrier = np.zeros_like(has_moved)
        is_carrier[np.nonzero(is_attached)[0], references[is_attached]] = True
        is_placed = has_moved & ~is_attached & (~is_assumed_attached | is_carrier)
        relations = _fit_relations(trajectories, static_features, schema, is_placed, config)
        relation_indices, _ = classify_relations(relations, positions, static_features, rows)
    return _drop_uninformative_regions(relations, relation_indices, trajectories)


def _fit_relations(
    trajectories: Trajectories,
    static_features: np.ndarray,
    schema: FeatureSchema,
    is_placed: np.ndarray,
    config: FluentDiscoveryConfig,
) -> list[SpatialRelation]:
    """Return the relations of the attempt that explains most placements by reference objects."""
    if is_placed.sum() < MIN_CLUSTER_SIZE:
        return []
    context_ids = trajectories.compute_context_ids()
    is_sampled = _subsample_placements(is_placed, context_ids, config.max_placement_count)
    placements = find_placements(trajectories, static_features, is_sampled, config)
    attempts = []
    for _ in range(config.max_fit_attempt_count):
        relations, separable_counts, inseparable_counts = _cluster_placements(
            placements, trajectories, static_features, schema, config
        )
        hypotheses = placements.hypotheses
        is_relative = hypotheses.reference_frames == OBJECT_FRAME
        explained_count = separable_counts[np.unique(hypotheses.context_ids[is_relative])].sum()
        attempts.append((explained_count, relations))
        # A reference object that yields only inseparable clusters may mask a separable relation.
        is_misleading = inseparable_counts >= 2 * MIN_CLUSTER_SIZE
        is_misleading &= separable_counts < MIN_CLUSTER_SIZE
        if not is_misleading.any():
            break
        placements = placements.drop_contexts(is_misleading)
    _, best_relations = max(attempts, key=lambda attempt: attempt[0])
    return disambiguate_names(best_relations)


def _cluster_placements(
    placements: Placements,
    trajectories: Trajectories,
    static_features: np.ndarray,
    schema: FeatureSchema,
    config: FluentDiscoveryConfig,
) -> tuple[list[SpatialRelation], np.ndarray, np.ndarray]:
    """Fit a mixture, and turn each separable group of its components into a relation.

    Returns:
        The relations, and two arrays of shape (context,): the placement counts of the separable
        groups, and those of the inseparable groups that have a reference object.
    """
    hypotheses = placements.hypotheses
    mixture = fit_mixture(hypotheses, config.clustering)
    examples = RelationExamples.from_placements(trajectories, static_features, placements, mixture)
    relations = []
    separable_counts, inseparable_counts = np.zeros((2, hypotheses.context_ids.max() + 1))
    for group in merge_components(hypotheses, mixture, config.clustering):
        reference_frame = mixture.components[group[0]].reference_frame
        if reference_frame == START_FRAME:
            continue
        context_counts = sum(mixture.components[index].context_counts for index in group)
        relation = _fit_separable_relation(examples, hypotheses, mixture, group, config)
        if relation:
            is_member = np.isin(mixture.component_indices, group)
            step_indices = placements.step_indices[is_member]
            offsets = hypotheses.points[mixture.hypothesis_rows[is_member]]
            relations.append(name_relation(relation, step_indices, offsets, trajectories, schema))
            separable_counts += context_counts
        elif reference_frame == OBJECT_FRAME:
            inseparable_counts += context_counts
    return relations, separable_counts, inseparable_counts


def _fit_separable_relation(
    examples: RelationExamples,
    hypotheses: PlacementHypotheses,
    mixture: Mixture,
    group: list[int],
    config: FluentDiscoveryConfig,
) -> SpatialRelation | None:
    """Return an unnamed relation for `group`, dropping tail components until it is separable."""

    def compute_log_volume_per_member(index: int) -> float:
        member_count = len(mixture.get_member_rows(index))
        return mixture.components[index].gaussian.log_volume - np.log(member_count)

    has_reference = mixture.components[group[0]].reference_frame == OBJECT_FRAME
    retained = sorted(group, key=compute_log_volume_per_member)
    min_count = (1 - config.max_tail_fraction) * np.isin(mixture.component_indices, group).sum()
    while np.isin(mixture.component_indices, retained).sum() >= min_count:
        gaussians = _pool_components(hypotheses, mixture, retained, config)
        geometry = SpatialRelation("", "", has_reference, gaussians, np.zeros(0))
        relation = examples.fit_classifier(geometry, group, config)
        if relation:
            return relation
        retained.pop()
    return None


def _pool_components(
    hypotheses: PlacementHypotheses,
    mixture: Mixture,
    group: list[int],
    config: FluentDiscoveryConfig,
) -> tuple[LinearGaussian, ...]:
    """Return one Gaussian for `group` if that is about as tight, and else its own, largest first.

    Many small Gaussians generalize badly to new objects.
    """
    by_size = sorted(group, key=lambda index: -len(mixture.get_member_rows(index)))
    gaussians = tuple(mixture.components[index].gaussian for index in by_size)
    rows = np.concatenate([mixture.get_member_rows(index) for index in group])
    trimmed = hypotheses.fit_trimmed_component(rows, int(0.85 * len(rows)) + 1).gaussian
    is_inlier = hypotheses.compute_squared_distance(trimmed, rows) < MAHALANOBIS_THRESHOLD**2
    pooled = hypotheses.fit_component(rows[is_inlier]).gaussian
    total_log_volume = np.logaddexp.reduce([gaussian.log_volume for gaussian in gaussians])
    if pooled.log_volume >= total_log_volume + 1:
        return gaussians
    if len(rows) < SMALL_CLUSTER_SIZE:
        return (_transfer_coefficients(pooled, hypotheses, mixture, rows, config),)
    return (pooled,)


def _transfer_coefficients(
    gaussian: LinearGaussian,
    hypotheses: PlacementHypotheses,
    mixture: Mixture,
    rows: np.ndarray,
    config: FluentDiscoveryConfig,
) -> LinearGaussian:
    """Return a fit to `rows` with a larger component's coefficients, if that beats `gaussian`.

    A few placements cannot determine coefficients, but often share those of a larger component.
    """
    covariates, points = hypotheses.covariates[rows], hypotheses.points[rows]
    candidates = [
        component.gaussian.refit_intercept(covariates, points, hypotheses.min_std)
        for component in mixture.components
        if component.reference_frame == hypotheses.reference_frames[rows[0]]
        and component.placement_count > len(rows)
        and component.gaussian.coefficients.any()
    ]
    best = min(candidates, key=lambda candidate: candidate.log_volume, default=gaussian)
    is_better = best.log_volume < gaussian.log_volume - config.min_transfer_gain_nats
    return best if is_better else gaussian


def _subsample_placements(
    is_placed: np.ndarray, context_ids: np.ndarray, max_count: int
) -> np.ndarray:
    """Reduce the mask `is_placed` to about `max_count` entries, by capping each context's count.

    Rare contexts thus keep all their placements. Both arrays have shape (step, object).
    """
    placement_contexts = context_ids[is_placed]
    context_sizes = np.bincount(placement_contexts)
    limits = np.arange(1, min(context_sizes.max(), max_count) + 1)
    total_counts = np.minimum(context_sizes[context_sizes > 0], limits[:, None]).sum(axis=1)
    limit = max(int((total_counts < max_count).sum()), 1)
    is_kept = np.ones(len(placement_contexts), bool)
    for context_id in np.flatnonzero(context_sizes > limit + 1):
        members = np.flatnonzero(placement_contexts == context_id)
        is_kept[members] = False
        is_kept[members[np.linspace(0, len(members) - 1, limit).astype(int)]] = True
    is_sampled = is_placed.copy()
    is_sampled[is_placed] = is_kept
    return is_sampled


def _drop_uninformative_regions(
    relations: list[SpatialRelation], relation_indices: np.ndarray, trajectories: Trajectories
) -> tuple[SpatialRelation, ...]:
    """Drop regions that objects rarely enter or leave, or that only mean "no other relation".

    `relation_indices`, of shape (scene, object), holds each object's index into `relations`.
    """
    has_moved = trajectories.detect_changes(POSITION_FEATURE)
    sources = relation_indices[trajectories.step_scenes][has_moved]
    targets = relation_indices[trajectories.step_scenes + 1][has_moved]
    is_crossing = [(sources == index) != (targets == index) for index in range(len(relations))]
    regions = [
        index
        for index, relation in enumerate(relations)
        if not relation.has_reference
        and is_crossing[index].sum() >= max(MIN_CLUSTER_SIZE, 0.05 * (targets == index).sum())
    ]
    object_count = relation_indices.shape[1]
    object_ids = trajectories.episode_indices[:, None] * object_count + np.arange(object_count)
    members = {index: set(object_ids[relation_indices == index].tolist()) for index in regions}
    lacks_relation = (sources == NO_RELATION) | (targets == NO_RELATION)

    def is_default_region(index: int) -> bool:
        is_largest = all(
            relations[index].log_volume > relations[other].log_volume + 1
            for other in regions
            if other != index and len(members[index] & members[other]) >= MIN_CLUSTER_SIZE
        )
        return is_largest and np.mean(lacks_relation[is_crossing[index]]) < 0.2

    return tuple(
        relation
        for index, relation in enumerate(relations)
        if relation.has_reference or (index in regions and not is_default_region(index))
    )
