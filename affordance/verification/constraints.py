"""Constraints on the raw values of a scene."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from affordance.preprocessing.schema import HEADING_FEATURE, POSITION_FEATURE, format_feature_name
from affordance.verification.feature_statistics import is_compared_as_whole
from affordance.verification.free_regions import FreeRegion
from affordance.verification.measured_scene import MeasuredScene
from affordance.verification.placement_tolerances import rotate_into_heading
from affordance.verification.tolerances import REJECTION_SIGMAS


@dataclass(frozen=True, eq=False)
class Constraint:
    """The value of `feature` for the object `name` must agree with its value in `goal`.

    Attributes:
        is_planned: Whether reaching the goal's atoms is known to satisfy it. Otherwise a prediction
            has to show that.
    """

    goal: MeasuredScene
    name: str
    feature: str
    is_planned: bool = field(default=False, kw_only=True)

    def holds(self, scene: MeasuredScene, noise_sigmas: float) -> bool:
        """Return whether `scene` satisfies it. A missing value never does.

        Args:
            noise_sigmas: The allowance for noise in a position, in standard deviations of one
                reading.
        """
        raise NotImplementedError

    def describe_violation(self, scene: MeasuredScene) -> str:
        actual, expected = (
            scene.format_value(self.name, self.feature),
            self.goal.format_value(self.name, self.feature),
        )
        return (
            f"the {format_feature_name(self.feature)} of {self.name} is {actual}, and the goal "
            f"has {expected}"
        )


@dataclass(frozen=True, eq=False)
class StatedValueConstraint(Constraint):
    """Compares one raw value: text exactly, and numbers to an absolute `tolerance`."""

    tolerance: float = 0.0

    def holds(self, scene: MeasuredScene, noise_sigmas: float) -> bool:
        expected = self.goal.stated_values[self.name][self.feature]
        actual = scene.stated_values.get(self.name, {}).get(self.feature)
        if actual is None or isinstance(actual, str) or isinstance(expected, str):
            return isinstance(actual, str) and isinstance(expected, str) and actual == expected
        actual_array, expected_array = np.asarray(actual, float), np.asarray(expected, float)
        return actual_array.shape == expected_array.shape and np.allclose(
            actual_array, expected_array, rtol=0, atol=self.tolerance, equal_nan=True
        )


@dataclass(frozen=True, eq=False)
class FeatureConstraint(Constraint):
    """Holds if the difference is within `rest_tolerance`, or within `level_tolerance` after
    projection on `basis`.
    """

    rest_tolerance: np.ndarray
    basis: np.ndarray | None = None
    level_tolerance: np.ndarray | None = None

    def holds(self, scene: MeasuredScene, noise_sigmas: float) -> bool:
        difference = scene.get_value(self.name, self.feature) - self.goal.get_value(
            self.name, self.feature
        )
        if (
            self.basis is not None
            and (np.abs(difference @ self.basis) <= self.level_tolerance).all()
        ):
            return True
        if is_compared_as_whole(difference):
            difference = np.sqrt(np.mean(difference**2))
        return bool((np.abs(difference) <= self.rest_tolerance).all())


@dataclass(frozen=True, eq=False)
class OffsetConstraint(Constraint):
    """Compares the offset from the object `reference`, or the world position if `reference` is
    `name`.

    Attributes:
        tolerance: Per axis, beyond sensor noise. It is infinite along a free axis.
        uses_heading: Whether the offset is taken in the frame of the reference object's heading.
    """

    reference: str
    tolerance: np.ndarray
    uses_heading: bool = False

    def holds(self, scene: MeasuredScene, noise_sigmas: float) -> bool:
        difference = self._compute_offset(scene) - self._compute_offset(self.goal)
        object_count = len({self.name, self.reference})
        noise_margin = (
            noise_sigmas * np.sqrt(object_count) * scene.fluents.sensor_std[POSITION_FEATURE]
        )
        return bool((np.abs(difference) <= np.hypot(self.tolerance, noise_margin)).all())

    def describe_violation(self, scene: MeasuredScene) -> str:
        if self.reference == self.name or not scene.has_feature(self.name, POSITION_FEATURE):
            return super().describe_violation(scene)
        actual, expected = (self._format_offset(source) for source in (scene, self.goal))
        return (
            f"the position of {self.name} relative to {self.reference} is {actual}, and the goal "
            f"has {expected}"
        )

    def _compute_offset(self, scene: MeasuredScene) -> np.ndarray:
        position = scene.get_value(self.name, POSITION_FEATURE)
        if self.reference == self.name:
            return position
        offset = position - scene.get_value(self.reference, POSITION_FEATURE)
        return (
            rotate_into_heading(offset, scene.get_value(self.reference, HEADING_FEATURE))
            if self.uses_heading
            else offset
        )

    def _format_offset(self, scene: MeasuredScene) -> str:
        coordinates = scene.fluents.schema.decode_feature(
            POSITION_FEATURE, self._compute_offset(scene)
        )
        return f"({', '.join(f'{axis}={value:.3g}' for axis, value in coordinates.items())})"


@dataclass(frozen=True, eq=False)
class FreeRegionConstraint(Constraint):
    """The object is at the goal's height, anywhere in `region`, and not in contact with other
    objects.

    Attributes:
        rival_regions: The type's other regions. The object must be nearer to `region` than to them.
        separated_objects: For each object that it must not be in contact with, whether only contact
            from above counts.
    """

    region: FreeRegion
    rival_regions: tuple[FreeRegion, ...]
    height_tolerance: float
    separated_objects: Mapping[str, bool]

    def holds(self, scene: MeasuredScene, noise_sigmas: float) -> bool:
        position, is_horizontal = scene.get_value(self.name, POSITION_FEATURE), scene.is_horizontal
        height_error = np.abs(position - self.goal.get_value(self.name, POSITION_FEATURE))[
            ~is_horizontal
        ]
        noise_margin = noise_sigmas * scene.fluents.sensor_std[POSITION_FEATURE][~is_horizontal]
        excess = self.region.measure_excess(position)
        return bool(
            (height_error <= np.hypot(self.height_tolerance, noise_margin)).all()
            # In a scene with more objects than the log's, skills drop them farther out.
            and (excess <= self.region.high - self.region.low)[is_horizontal].all()
            and all(
                np.linalg.norm(excess) <= np.linalg.norm(rival.measure_excess(position))
                for rival in self.rival_regions
            )
            and not self._find_contacts(scene)
        )

    def describe_violation(self, scene: MeasuredScene) -> str:
        contacts = self._find_contacts(scene)
        return super().describe_violation(scene) + (
            f", apart from {contacts[0]}" if contacts else ""
        )

    def _find_contacts(self, scene: MeasuredScene) -> list[str]:
        return [
            other
            for other, only_from_above in self.separated_objects.items()
            if is_in_contact(scene, self.name, other, self.region.contact_radius / 2)
            and not (only_from_above and is_below(scene, self.name, other))
        ]


def is_in_contact(scene: MeasuredScene, name: str, other: str, contact_radius: float) -> bool:
    """Return whether two objects have the same horizontal position, within `contact_radius` or
    sensor noise.
    """
    offset = (scene.get_value(name, POSITION_FEATURE) - scene.get_value(other, POSITION_FEATURE))[
        scene.is_horizontal
    ]
    noise_radius = REJECTION_SIGMAS * scene.fluents.sensor_std[POSITION_FEATURE][
        scene.is_horizontal
    ].max(initial=0)
    return bool(np.linalg.norm(offset) <= max(contact_radius, noise_radius))


def is_below(scene: MeasuredScene, name: str, other: str) -> bool:
    offset = scene.get_value(name, POSITION_FEATURE) - scene.get_value(other, POSITION_FEATURE)
    return bool((offset[~scene.is_horizontal] < 0).any())
