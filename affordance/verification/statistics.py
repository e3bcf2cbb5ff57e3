"""The statistics of the raw log that goal verification needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from affordance.predicates.fluents import FluentClassifiers, FluentValues
from affordance.preprocessing.schema import POSITION_FEATURE
from affordance.preprocessing.trajectories import Trajectories
from affordance.verification.effectors import Effectors, build_name_table, find_effectors
from affordance.verification.feature_statistics import FeatureStatistics, fit_feature_statistics
from affordance.verification.free_regions import (
    FreeRegion,
    find_free_regions,
    find_immobile_categories,
)
from affordance.verification.measured_scene import find_horizontal_axes
from affordance.verification.placement_tolerances import (
    RelationTolerance,
    estimate_level_shift_tolerances,
    estimate_relation_tolerances,
)
from affordance.verification.workspace import ValueRanges, measure_value_ranges


@dataclass(frozen=True)
class ValueStatistics:
    """Which values are by-products, and the tolerances of all others.

    Attributes:
        relation_tolerances: One for each of `FluentClassifiers.relations`.
        level_shift_tolerances: By object type, the spread per axis of the displacement that a level
            change causes.
        immobile_categories: The feature and value of each category whose objects have no free
            region.
    """

    ranges: ValueRanges
    features: Mapping[str, FeatureStatistics]
    effectors: Effectors = field(default_factory=Effectors)
    free_regions: tuple[FreeRegion, ...] = ()
    relation_tolerances: tuple[RelationTolerance, ...] = ()
    level_shift_tolerances: Mapping[int, np.ndarray] = field(default_factory=dict)
    immobile_categories: tuple[tuple[str, str], ...] = ()


def fit_value_statistics(
    trajectories: Trajectories,
    fluents: FluentClassifiers,
    fluent_values: FluentValues,
    object_names: Sequence[Sequence[str]],
) -> ValueStatistics:
    """`fluent_values` holds the fluents of the scenes of `trajectories`, and `object_names` the
    objects of each episode.
    """
    ranges = measure_value_ranges(trajectories, fluents.schema)
    features = fit_feature_statistics(trajectories, fluents, fluent_values)
    if POSITION_FEATURE not in trajectories.sensor_std:
        return ValueStatistics(ranges, features)
    names, is_horizontal = (
        build_name_table(trajectories, object_names),
        find_horizontal_axes(fluents.schema),
    )
    effectors = find_effectors(trajectories, fluent_values, names)
    is_effector = effectors.contains(
        trajectories.matrices.object_types[trajectories.matrices.rows], names
    )
    fluent_values = effectors.remove_incidental_relations(fluent_values, is_effector)
    return ValueStatistics(
        ranges,
        features,
        effectors,
        find_free_regions(
            trajectories, fluent_values, is_effector[trajectories.step_scenes], is_horizontal
        ),
        tuple(estimate_relation_tolerances(trajectories, fluents, fluent_values, is_horizontal)),
        estimate_level_shift_tolerances(trajectories, fluents, fluent_values),
        tuple(find_immobile_categories(trajectories, fluents.schema)),
    )
