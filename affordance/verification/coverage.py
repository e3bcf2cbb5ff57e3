"""How much of the change in the raw log the symbols and rules explain."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from affordance.clustering.linear_gaussian import MIN_CLUSTER_SIZE
from affordance.data.roles import NON_ARGUMENT
from affordance.predicates.discrete import NO_VALUE
from affordance.predicates.fluents import FluentClassifiers, FluentValues
from affordance.predicates.spatial.relations import NO_RELATION
from affordance.preprocessing.schema import POSITION_FEATURE, format_feature_name
from affordance.preprocessing.trajectories import Trajectories
from affordance.verification.effectors import build_name_table
from affordance.verification.statistics import ValueStatistics


@dataclass(frozen=True)
class ObservedChanges:
    """The change in each step, in units of a typical change of one feature of one object.

    Attributes:
        features: The names of the columns of the arrays.
        total: Shape (step, feature).
        without_symbol: Shape (step, feature). The part of `total` that no fluent or event
            describes.
    """

    features: tuple[str, ...]
    total: np.ndarray
    without_symbol: np.ndarray

    def get_unexplained(self, has_rule: np.ndarray) -> np.ndarray:
        """Return the unexplained part of `total`.

        `has_rule` marks the steps whose symbolic outcome a rule states.
        """
        return np.where(has_rule[:, None], self.without_symbol, self.total)


def measure_changes(
    trajectories: Trajectories,
    fluents: FluentClassifiers,
    fluent_values: FluentValues,
    statistics: ValueStatistics,
    object_names: Sequence[Sequence[str]],
    fact_change_counts: Iterable[int],
) -> ObservedChanges:
    """Measure every change in `trajectories`. By-products of another change count for nothing.

    Args:
        object_names: The objects of each episode.
        fact_change_counts: For each step, the number of given facts that changed.
    """
    before, after = trajectories.step_scenes, trajectories.step_scenes + 1
    has_event = np.zeros(trajectories.argument_indices.shape, bool)
    skills = np.array(trajectories.skills)[trajectories.skill_indices]
    for step, _, object_index in fluents.detect_events(
        trajectories.matrices,
        fluent_values,
        trajectories.step_scenes,
        skills,
        trajectories.argument_indices,
    ):
        has_event[step, object_index] = True
    switches = {
        discretizer.feature: (levels[before] != levels[after]) & (levels[after] != NO_VALUE)
        for discretizer, levels in zip(
            fluents.discretizers, fluent_values.value_indices, strict=True
        )
    }
    event_features = {
        feature for shifts in fluents.displacement_clusters for feature in shifts.features
    }
    weights = {
        feature: _weigh_changes(trajectories, feature) for feature in trajectories.sensor_std
    }
    weights |= {feature: 1.0 * switches[feature] for feature in switches.keys() - weights.keys()}
    explained = {
        feature: switches.get(feature, False) | (has_event & (feature in event_features))
        for feature in weights
    }
    has_switch = np.any([np.zeros_like(has_event), *switches.values()], axis=0)
    is_side_effect = has_switch | has_event
    object_types = trajectories.matrices.object_types[trajectories.rows_before]
    if POSITION_FEATURE in weights:
        names = build_name_table(trajectories, object_names)
        is_effector = statistics.effectors.contains(
            trajectories.matrices.object_types[trajectories.matrices.rows], names
        )
        placements = statistics.effectors.remove_incidental_relations(fluent_values, is_effector)
        explained[POSITION_FEATURE] |= has_switch | _find_explained_moves(
            trajectories, placements, statistics
        )
        is_side_effect |= weights[POSITION_FEATURE] > 0
        weights[POSITION_FEATURE] *= ~is_effector[before]
    for feature in weights.keys() & statistics.features.keys():
        weights[feature] *= ~(
            is_side_effect & np.isin(object_types, statistics.features[feature].by_product_types)
        )

    features = sorted(weights)
    # A reported effect and a given fact are symbols by definition.
    symbolic_total = np.fromiter(fact_change_counts, float) + has_event.sum(axis=1) * bool(
        fluents.schema.effect_features
    )
    total = [*(weights[feature].sum(axis=1) for feature in features), symbolic_total]
    without_symbol = [(weights[feature] * ~explained[feature]).sum(axis=1) for feature in features]
    return ObservedChanges(
        (*map(format_feature_name, features), "facts"),
        np.column_stack(total),
        np.column_stack([*without_symbol, np.zeros(len(before))]),
    )


def _weigh_changes(trajectories: Trajectories, feature: str) -> np.ndarray:
    """Return the size of each change, of shape (step, object), as a fraction of the mean size and
    at most 1.
    """
    changed = trajectories.detect_changes(feature)
    sizes = np.where(
        changed, np.linalg.norm(trajectories.compute_differences(feature), axis=-1), 0.0
    )
    return np.minimum(sizes / sizes[changed].mean(), 1.0) if changed.any() else sizes


def _find_explained_moves(
    trajectories: Trajectories, fluent_values: FluentValues, statistics: ValueStatistics
) -> np.ndarray:
    """Return, of shape (step, object), the moves whose end position follows from the fluents."""
    before, after = trajectories.step_scenes, trajectories.step_scenes + 1
    place, reference = fluent_values.relation_indices[after], fluent_values.reference_indices[after]
    has_changed_place = (fluent_values.relation_indices[before] != place) | (
        fluent_values.reference_indices[before] != reference
    )
    is_anchored = reference != np.arange(reference.shape[1])
    is_carried = is_anchored & np.take_along_axis(
        trajectories.detect_changes(POSITION_FEATURE), reference, axis=1
    )
    exact_places = [
        index
        for index, tolerance in enumerate(statistics.relation_tolerances)
        if not tolerance.is_conflating
    ]
    is_placed_exactly = np.isin(place, exact_places) & (has_changed_place | is_carried)

    positions, object_types = (
        trajectories.matrices.values[POSITION_FEATURE],
        trajectories.matrices.object_types[trajectories.rows_after],
    )
    ends_free, stays_free = np.zeros((2, *place.shape), bool)
    for region in statistics.free_regions:
        ends_in_region = (
            (place == NO_RELATION)
            & (object_types == region.object_type)
            & region.contains(positions[trajectories.rows_after])
        )
        ends_free |= ends_in_region
        stays_free |= ends_in_region & region.contains(positions[trajectories.rows_before])
    is_explained = is_placed_exactly | (has_changed_place & ends_free)

    # Where a skill that otherwise changes its argument's relation drops it, the new position is a
    # by-product.
    context_ids = trajectories.compute_context_ids()
    place_change_counts = np.bincount(
        context_ids[is_explained & has_changed_place], minlength=context_ids.max() + 1
    )
    return is_explained | (
        stays_free
        & (trajectories.argument_indices != NON_ARGUMENT)
        & (place_change_counts[context_ids] >= MIN_CLUSTER_SIZE)
    )
