"""Proposing the initial components of a round of mixture fitting."""

from collections.abc import Iterator

import numpy as np

from affordance.clustering.config import ClusteringConfig
from affordance.clustering.density_gaps import split_at_density_gaps
from affordance.clustering.hypotheses import UNEXPLAINED, Component, Mixture, PlacementHypotheses
from affordance.clustering.linear_gaussian import MIN_CLUSTER_SIZE


def propose_refinements(
    hypotheses: PlacementHypotheses, mixture: Mixture, config: ClusteringConfig
) -> Iterator[Component]:
    """Yield each component split at its density gaps, or else whole, with any tighter subset."""
    for index, component in enumerate(mixture.components):
        rows = mixture.get_member_rows(index)
        if len(rows) < MIN_CLUSTER_SIZE:
            continue
        subsets = _split_rows(hypotheses, rows, config.max_split_depth)
        yield from map(hypotheses.fit_component, subsets)
        if len(subsets) == 1 and len(rows) > 2 * MIN_CLUSTER_SIZE:
            trimmed = _trim_component(hypotheses, mixture, index)
            min_gain = config.min_trimming_gain_nats_per_axis * len(hypotheses.min_std)
            if trimmed.gaussian.log_volume < component.gaussian.log_volume - min_gain:
                yield trimmed


def propose_seeds(
    hypotheses: PlacementHypotheses, mixture: Mixture, config: ClusteringConfig
) -> Iterator[Component]:
    """Yield, for each context, components at the densest of the poorly explained placements."""
    # The background's log volume is last, where the index UNEXPLAINED selects it.
    log_volumes = [component.gaussian.log_volume for component in mixture.components]
    log_volumes.append(-hypotheses.background_log_density)
    placements = hypotheses.placement_indices
    assigned_components = mixture.component_indices[placements]
    assigned_contexts = hypotheses.context_ids[mixture.hypothesis_rows[placements]]
    assigned_log_volumes = np.array(log_volumes)[assigned_components]
    is_explained_here = (assigned_components != UNEXPLAINED) & (
        assigned_contexts == hypotheses.context_ids
    )
    # Approximately the log volume of a Gaussian whose std is four times `min_std`.
    tight_log_volume = np.log(4 * hypotheses.min_std * 2.5).sum()
    is_poorly_explained = ~is_explained_here & (assigned_log_volumes > tight_log_volume)

    for context_id in np.unique(hypotheses.context_ids):
        context_rows = np.flatnonzero(hypotheses.context_ids == context_id)
        rows = context_rows[is_poorly_explained[context_rows]]
        sampled_placements = np.unique(placements[rows])[: config.max_seed_placement_count]
        rows = rows[np.isin(placements[rows], sampled_placements)]
        placement_count = len(sampled_placements)
        if placement_count < MIN_CLUSTER_SIZE:
            continue
        if not mixture.components and len(rows) == placement_count:
            subsets = _split_rows(hypotheses, context_rows, config.max_split_depth)
            yield from map(hypotheses.fit_component, subsets)
        for neighborhood in _find_dense_neighborhoods(hypotheses.points[rows], placement_count):
            seed_rows = rows[neighborhood]
            seed = hypotheses.fit_component(seed_rows)
            if seed.gaussian.log_volume < np.median(assigned_log_volumes[seed_rows]) - 1:
                yield seed


def _find_dense_neighborhoods(points: np.ndarray, placement_count: int) -> Iterator[np.ndarray]:
    """Yield the indices of the most compact neighborhood of `points`, at up to two sizes."""
    squared_distances = np.sum([(values[:, None] - values) ** 2 for values in points.T], axis=0)
    for size in {max(MIN_CLUSTER_SIZE, placement_count // divisor) for divisor in (3, 12)}:
        center_index = np.partition(squared_distances, size - 1, axis=1)[:, size - 1].argmin()
        yield np.argsort(squared_distances[center_index], kind="stable")[:size]


def _trim_component(hypotheses: PlacementHypotheses, mixture: Mixture, index: int) -> Component:
    """Return the tightest trimmed fit to half of the members of component `index`.

    A few outliers can hide which covariates a component depends on. A tighter component often
    depends on the same ones, so the two tightest serve as further initializations.
    """
    component, rows = mixture.components[index], mixture.get_member_rows(index)
    tighter_gaussians = [
        other.gaussian
        for other in mixture.components
        if other.reference_frame == component.reference_frame
        and other.gaussian.coefficients.any()
        and other.gaussian.log_volume < component.gaussian.log_volume
    ]
    tighter_gaussians.sort(key=lambda gaussian: gaussian.log_volume)
    inlier_count = max(len(rows) // 2, 2 * MIN_CLUSTER_SIZE)
    fits = [
        hypotheses.fit_trimmed_component(rows, inlier_count, initial)
        for initial in (None, *tighter_gaussians[:2])
    ]
    return min(fits, key=lambda fit: fit.gaussian.log_volume)


def _split_rows(
    hypotheses: PlacementHypotheses, rows: np.ndarray, max_depth: int
) -> list[np.ndarray]:
    """Split `rows` recursively, along the axis whose residuals have the clearest density gaps."""
    if not max_depth:
        return [rows]
    residuals = hypotheses.compute_residuals(hypotheses.fit_component(rows).gaussian, rows)
    splits = [
        split_at_density_gaps(values, min_std)
        for values, min_std in zip(residuals.T, hypotheses.min_std, strict=True)
    ]
    _, segments = max(splits, key=lambda split: split[0])
    if len(segments) == 1:
        return [rows]
    return [
        subset
        for segment in segments
        for subset in _split_rows(hypotheses, rows[segment], max_depth - 1)
    ]
