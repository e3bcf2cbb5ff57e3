"""The mixture components of a position that follow from the learned fluents.

An object may move with another object, end in a spatial relation, or end on the support surface.
"""

from collections.abc import Iterator

import numpy as np

from affordance.clustering.linear_gaussian import MAHALANOBIS_THRESHOLD
from affordance.data.roles import NON_ARGUMENT
from affordance.predicates.spatial.relations import (
    NO_RELATION,
    SpatialRelation,
    compute_relative_positions,
)
from affordance.preprocessing.schema import POSITION_FEATURE
from affordance.world_model.transitions import TransitionBatch

Component = tuple[np.ndarray, np.ndarray]
"""A mean and a standard deviation, each [query, axis]. The mean is NaN where none applies."""


def predict_placement_components(
    batch: TransitionBatch, steps: np.ndarray, objects: np.ndarray
) -> Iterator[Component]:
    """Yield the components of each queried object's final position, given those of the others.

    Args:
        batch: The transitions.
        steps: [query], the step index of each query.
        objects: [query], the object index of each query.
    """
    fluents = batch.fluents
    positions = batch.features.values[POSITION_FEATURE]
    before_rows = batch.before_rows[steps]
    after_rows = batch.after_rows[steps]
    argument_index = batch.argument_index[steps]
    queries = np.arange(len(steps))
    all_objects = np.arange(argument_index.shape[1])
    initial_position = positions[before_rows[queries, objects]]
    final_position = positions[after_rows[queries, objects]]

    # The masks are [query, object].
    is_other = (all_objects != objects[:, None]) & (after_rows >= 0)
    argument_masks = [is_other & (argument_index == index) for index in range(batch.role_count - 1)]

    # Only its reference object or a preceding argument may carry an object. Otherwise two objects
    # with the same faulty displacement would explain each other.
    query_argument = argument_index[queries, objects]
    rank = np.where(query_argument == NON_ARGUMENT, batch.role_count, query_argument)[:, None]
    carrier_masks = [is_other & (all_objects == batch.reference_index[steps, objects][:, None])]
    carrier_masks += [mask & (index < rank) for index, mask in enumerate(argument_masks)]
    for mask in carrier_masks:
        carriers = mask.argmax(axis=1)
        carrier_before = positions[before_rows[queries, carriers]]
        carrier_after = positions[after_rows[queries, carriers]]
        mean = initial_position + carrier_after - carrier_before
        std = np.broadcast_to(2 * fluents.sensor_std[POSITION_FEATURE], mean.shape)
        yield np.where(mask.any(axis=1)[:, None], mean, np.nan), std

    covariates, offsets = compute_relative_positions(
        positions, batch.static_features, after_rows[queries, objects][:, None], after_rows
    )
    for relation in fluents.relations:
        if relation.has_reference:
            reference_masks = [*argument_masks, is_other & (argument_index == NON_ARGUMENT)]
        else:
            reference_masks = [all_objects == objects[:, None]]
        yield from _predict_relation_components(
            relation, covariates, offsets, final_position, reference_masks
        )

    if fluents.support_surface:
        # Motion along the surface is left to a fitted component, which models its length.
        gaussian = fluents.support_surface.gaussian
        query_covariates = covariates[queries, objects]
        squared_distance = gaussian.compute_squared_distance(query_covariates, initial_position)
        was_off_surface = squared_distance > MAHALANOBIS_THRESHOLD**2
        was_off_surface |= batch.relation_index[steps, objects] != NO_RELATION
        mean = np.where(was_off_surface[:, None], gaussian.predict_mean(query_covariates), np.nan)
        yield mean, np.broadcast_to(gaussian.std, final_position.shape)


def _predict_relation_components(
    relation: SpatialRelation,
    covariates: np.ndarray,
    offsets: np.ndarray,
    final_position: np.ndarray,
    reference_masks: list[np.ndarray],
) -> Iterator[Component]:
    """Yield, for each mask, the best-fitting pair of a reference object and a Gaussian.

    Args:
        relation: The spatial relation.
        covariates: [query, object, covariate]
        offsets: [query, object, axis], the final position relative to each candidate reference.
        final_position: [query, axis]
        reference_masks: Each [query, object], the candidate references of one component.
    """
    gaussians = relation.gaussians
    query_count = len(final_position)
    errors = [offsets - gaussian.predict_mean(covariates) for gaussian in gaussians]
    residuals = np.stack(errors, axis=2)
    stds = np.array([gaussian.std for gaussian in gaussians])
    half_squared_distance = ((residuals / stds) ** 2).sum(axis=-1) / 2
    all_costs = np.nan_to_num(half_squared_distance, nan=np.inf) + np.log(stds).sum(axis=-1)
    for mask in reference_masks:
        costs = np.where(mask[..., None], all_costs, np.inf)
        costs = costs.reshape(query_count, mask.shape[1] * len(gaussians))
        best_reference, best_gaussian = np.divmod(costs.argmin(axis=1), len(gaussians))
        mean = final_position - residuals[np.arange(query_count), best_reference, best_gaussian]
        has_candidate = np.isfinite(costs.min(axis=1))
        yield np.where(has_candidate[:, None], mean, np.nan), stds[best_gaussian]
