"""The constraints that a goal scene puts on an object's position."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np

from affordance.predicates.spatial.relations import NO_RELATION, compute_relative_positions
from affordance.preprocessing.schema import POSITION_FEATURE
from affordance.verification.constraints import (
    Constraint,
    FreeRegionConstraint,
    OffsetConstraint,
    is_below,
    is_in_contact,
)
from affordance.verification.free_regions import FreeRegion
from affordance.verification.measured_scene import MeasuredScene
from affordance.verification.statistics import ValueStatistics

WIDE_REGION_FRACTION = 0.25
"""A region that spans this fraction of the workspace is where skills drop objects, and is no target
position.
"""


@dataclass(frozen=True)
class PositionInterpreter:
    """Interprets the positions of one example of a goal.

    Attributes:
        start: The scene from which the goal is to be reached.
        goal: `start` with the example's values in relation of its own.
        stated_objects: The objects whose position the example states.
    """

    statistics: ValueStatistics
    start: MeasuredScene
    goal: MeasuredScene
    stated_objects: Collection[str]

    def is_effector(self, name: str) -> bool:
        return bool(self.statistics.effectors.contains(self.goal.get_object_type(name), name))

    def is_in_wide_region(self, name: str) -> bool:
        """Return whether the goal has the object in a learned region in which skills scatter
        objects.
        """
        relation_index, is_horizontal = self.goal.get_relation(name), self.goal.is_horizontal
        if relation_index == NO_RELATION or self.goal.get_reference(name) != name:
            return False
        extent = np.ptp(self.statistics.ranges.bounds[POSITION_FEATURE], axis=0)[is_horizontal]
        width = self.statistics.relation_tolerances[relation_index].required[is_horizontal]
        return bool(np.linalg.norm(width) > WIDE_REGION_FRACTION * np.linalg.norm(extent))

    def build_constraints(self, name: str, extra_tolerance: np.ndarray) -> Iterator[Constraint]:
        """Yield the binding constraints on the object's position.

        Args:
            extra_tolerance: A minimum tolerance per axis. It is infinite along the axes that the
                goal leaves open.
        """
        if self.goal.get_relation(name) != NO_RELATION:
            yield self._build_relation_constraint(name, extra_tolerance)
            return
        region = self._find_free_region(name)
        neighbors = self._list_unplaced_neighbors(name)
        contacts = []
        if np.isfinite(extra_tolerance[self.goal.is_horizontal]).all():
            radius = region.contact_radius if region else 0.0
            contacts = [
                other for other in neighbors if is_in_contact(self.goal, name, other, radius)
            ]
        supports = [other for other in contacts if not is_below(self.goal, name, other)]
        # No learned relation describes these contacts, so there is no spread of outcomes to allow
        # for.
        for support in supports:
            yield OffsetConstraint(
                self.goal,
                name,
                POSITION_FEATURE,
                support,
                np.maximum(extra_tolerance, self._get_shift(name)),
            )
        if any(is_below(self.goal, support, name) for support in supports):
            return
        if region:
            yield self._build_region_constraint(
                name, region, set(neighbors) - set(contacts), extra_tolerance
            )
        else:
            yield OffsetConstraint(
                self.goal,
                name,
                POSITION_FEATURE,
                name,
                np.maximum(extra_tolerance, self._get_shift(name)),
            )

    def _get_shift(self, name: str) -> np.ndarray | float:
        return self.statistics.level_shift_tolerances.get(self.goal.get_object_type(name), 0.0)

    def _build_relation_constraint(
        self, name: str, extra_tolerance: np.ndarray
    ) -> OffsetConstraint:
        goal, fluents = self.goal, self.goal.fluents
        relation_index, reference = goal.get_relation(name), goal.get_reference(name)
        tolerances = self.statistics.relation_tolerances[relation_index]
        rows = np.array(goal.get_row(name)), np.array(goal.get_row(reference))
        covariates, offset = compute_relative_positions(
            goal.measures.values[POSITION_FEATURE],
            fluents.static_scaler.transform(goal.measures),
            *rows,
        )
        residual = offset - fluents.relations[relation_index].gaussians[0].predict_mean(covariates)
        is_in_relation = (self.start.get_relation(name), self.start.get_reference(name)) == (
            relation_index,
            reference,
        )
        is_planned = not is_in_relation and bool((np.abs(residual) <= tolerances.learned).all())
        tolerance = np.maximum(tolerances.required, extra_tolerance)
        return OffsetConstraint(
            goal,
            name,
            POSITION_FEATURE,
            reference,
            tolerance,
            tolerances.uses_heading,
            is_planned=is_planned,
        )

    def _list_unplaced_neighbors(self, name: str) -> list[str]:
        """An object in a learned relation is related to others through its reference object."""
        return [
            other
            for other in self.goal.names
            if other != name
            and self.goal.has_feature(other, POSITION_FEATURE)
            and self.goal.get_relation(other) == NO_RELATION
            and not self.is_effector(other)
        ]

    def _list_regions(self, name: str) -> list[FreeRegion]:
        values = self.goal.stated_values[name]
        if any(
            values.get(feature) == category
            for feature, category in self.statistics.immobile_categories
        ):
            return []
        return [
            region
            for region in self.statistics.free_regions
            if region.object_type == self.goal.get_object_type(name)
        ]

    def _find_free_region(self, name: str) -> FreeRegion | None:
        position, regions = self.goal.get_value(name, POSITION_FEATURE), self._list_regions(name)
        for region in regions:
            if region.contains(position):
                return region
        if len(regions) != 1 or len(self.start.names) <= self.statistics.ranges.max_object_count:
            return None
        # A scene with more objects than any in the log covers more of the same surface.
        [region], is_horizontal = regions, self.start.is_horizontal
        positions = self.start.measures.values[POSITION_FEATURE]
        positions = positions[
            (region.measure_excess(positions)[:, ~is_horizontal] == 0).all(axis=1)
        ]
        margin = (region.high - region.low) * is_horizontal / 4
        low = np.nanmin(np.vstack([region.low, positions - margin]), axis=0)
        high = np.nanmax(np.vstack([region.high, positions + margin]), axis=0)
        enlarged_region = replace(region, low=low, high=high)
        return enlarged_region if enlarged_region.contains(position) else None

    def _build_region_constraint(
        self,
        name: str,
        region: FreeRegion,
        separated_objects: Collection[str],
        extra_tolerance: np.ndarray,
    ) -> FreeRegionConstraint:
        start, goal = self.start, self.goal
        rivals = tuple(other for other in self._list_regions(name) if not other.overlaps(region))
        height_tolerance = max(region.height_tolerance, *extra_tolerance[~goal.is_horizontal], 0.0)
        discretizer_indices = range(len(goal.fluents.discretizers))
        changes_level = any(
            start.get_level(name, index) != goal.get_level(name, index)
            for index in discretizer_indices
        )
        # An object that the goal omits may come to rest on this one.
        separation = {
            other: other not in self.stated_objects for other in sorted(separated_objects)
        }
        is_planned = changes_level or start.get_relation(name) != NO_RELATION
        return FreeRegionConstraint(
            goal,
            name,
            POSITION_FEATURE,
            region,
            rivals,
            height_tolerance,
            separation,
            is_planned=is_planned,
        )
