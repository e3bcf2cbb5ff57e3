"""Detection of scenes that are in other units or another reference frame than the log."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from affordance.predicates.spatial.relations import NO_RELATION
from affordance.preprocessing.schema import (
    HEADING_FEATURE,
    POSITION_FEATURE,
    TILT_FEATURE,
    FeatureSchema,
    format_feature_name,
)
from affordance.preprocessing.trajectories import Trajectories, mask_outside_workspace
from affordance.verification.measured_scene import MeasuredScene
from affordance.verification.tolerances import REJECTION_SIGMAS
from planner.core.errors import DeepsymError

MIN_UNIT_RATIO = 8.0
"""Common units differ by a factor of 10 or more.

This leaves room for objects of other sizes than the log's.
"""


@dataclass(frozen=True)
class ValueRanges:
    """The log's ranges.

    Attributes:
        bounds: The minimum and maximum of position and of each scalar feature, of shape (2,
            column).
        min_scene_size: The size of the smallest scenes, as the diagonal of the box around their
            objects.
        max_object_count: The number of objects in the largest scene.
    """

    bounds: Mapping[str, np.ndarray]
    min_scene_size: float
    max_object_count: int


def measure_value_ranges(trajectories: Trajectories, schema: FeatureSchema) -> ValueRanges:
    values = {
        name: trajectories.matrices.values[name]
        for name, shape in schema.shapes.items()
        if not shape
    }
    values = {
        name: column
        for name, column in values.items()
        if name not in (TILT_FEATURE, HEADING_FEATURE, *schema.effect_features)
    }
    min_scene_size = 0.0
    if schema.axes:
        values[POSITION_FEATURE] = mask_outside_workspace(
            trajectories.matrices.values[POSITION_FEATURE]
        )
        scenes = values[POSITION_FEATURE][
            trajectories.matrices.rows[np.diff(trajectories.episode_indices, prepend=-1) != 0]
        ]
        scenes = scenes[(~np.isnan(scenes[..., 0])).sum(axis=1) > 1]
        if len(scenes):
            min_scene_size = float(np.quantile(_measure_scene_sizes(scenes), 0.1))
    bounds = {
        name: np.nanquantile(column, [0.001, 0.999], axis=0) for name, column in values.items()
    }
    return ValueRanges(bounds, min_scene_size, trajectories.argument_indices.shape[1])


def check_units_and_frame(ranges: ValueRanges, scene: MeasuredScene) -> None:
    """Raise DeepsymError if the values of a feature, over the whole scene, do not fit the log's
    range.

    One object outside the range is an unfamiliar object or a tracking error, and raises nothing.
    """
    for feature, bounds in ranges.bounds.items():
        values = scene.measures.values[feature][:-1]
        values = values[~np.isnan(values[:, 0])]
        if not len(values):
            continue
        if (
            _is_other_frame(ranges, scene)
            if feature == POSITION_FEATURE
            else _is_other_unit(bounds[:, 0], values[:, 0])
        ):
            raise DeepsymError(
                f"the scene's {format_feature_name(feature)} does not fit the log's units or "
                "reference frame: it has "
                f"{_format_range(scene, feature, values)}, and the log has "
                f"{_format_range(scene, feature, bounds)}. "
                "Convert the scene, or learn from a log in its units and frame"
            )


def _measure_scene_sizes(positions: np.ndarray) -> np.ndarray:
    return np.linalg.norm(np.nanmax(positions, axis=-2) - np.nanmin(positions, axis=-2), axis=-1)


def _is_other_unit(bounds: np.ndarray, values: np.ndarray) -> bool:
    """Zero is the same in every unit, so a smaller unit shows in any large value, and a larger one
    only far from 0.
    """
    magnitudes, largest = np.abs(values), np.abs(bounds).max()
    is_nonzero_feature = bounds[0] * bounds[1] > 0
    if (
        is_nonzero_feature
        and (magnitudes < np.abs(bounds).min() / MIN_UNIT_RATIO).all()
        and len(values) > 1
    ):
        return np.ptp(bounds) < MIN_UNIT_RATIO * np.abs(bounds).min()
    return bool(
        largest > 0 and (magnitudes > MIN_UNIT_RATIO * largest).mean() > 0.5 and len(values) > 1
    )


def _is_other_frame(ranges: ValueRanges, scene: MeasuredScene) -> bool:
    """Objects in a learned relation are left out, since a stack may exceed those of the log."""
    names = [name for name in scene.names if scene.has_feature(name, POSITION_FEATURE)]
    positions = np.array([scene.get_value(name, POSITION_FEATURE) for name in names])
    is_unplaced = np.array(
        [
            scene.get_reference(name) == name or scene.get_relation(name) == NO_RELATION
            for name in names
        ]
    )
    low, high = ranges.bounds[POSITION_FEATURE]
    extent = high - low
    noise_margin = REJECTION_SIGMAS * scene.fluents.sensor_std[POSITION_FEATURE]
    margin = (
        np.where(scene.is_horizontal, extent.max(), np.maximum(extent / 2, extent.max() / 20))
        + noise_margin
    )
    is_outside = (positions < low - margin) | (positions > high + margin)
    if is_outside.any(axis=1).all():
        return True
    if (
        is_unplaced.any()
        and is_outside[is_unplaced][:, ~scene.is_horizontal].any(axis=1).mean() > 0.5
    ):
        return True
    # In a larger unit, the whole scene shrinks towards the origin.
    is_shrunk = _measure_scene_sizes(positions) < ranges.min_scene_size / MIN_UNIT_RATIO
    is_at_origin = (
        np.abs(positions).max() < np.abs(ranges.bounds[POSITION_FEATURE]).max() / MIN_UNIT_RATIO
    )
    is_beyond_log = bool(
        ((positions < low - noise_margin) | (positions > high + noise_margin)).any(axis=1).all()
    )
    return bool(is_shrunk and is_at_origin and (len(names) > 2 or is_beyond_log))


def _format_range(scene: MeasuredScene, feature: str, values: np.ndarray) -> str:
    schema = scene.fluents.schema
    values = schema.to_log_frame(values) if feature == POSITION_FEATURE else values
    ranges = zip(
        schema.get_source_columns(feature), values.min(axis=0), values.max(axis=0), strict=True
    )
    return ", ".join(f"{column} from {low:.3g} to {high:.3g}" for column, low, high in ranges)
