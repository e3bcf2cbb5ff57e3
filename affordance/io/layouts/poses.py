"""Converting logged poses to the standard form: one reference frame, and quaternions."""

from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

import numpy as np

from affordance.data.poses import IDENTITY_POSE, compose_poses, normalize_poses
from affordance.data.scene import POSITION, ROTATION, format_choices
from affordance.io.layouts.description import LogConfig
from affordance.io.layouts.rows import LongTable
from affordance.io.tables.table import find_first_index
from planner.core.errors import DeepsymError

EULER_ANGLES = ("roll", "pitch", "yaw")
"""About the fixed x, y and z axes, in that order, as in ROS."""


def convert_euler_angles(observations: LongTable, unit: str | None) -> LongTable:
    """Replace roll, pitch and yaw by a quaternion. A missing angle is 0 if the row has another.

    Args:
        observations: The objects' rows.
        unit: "degrees" or "radians", or None to convert nothing.
    """
    if unit is None:
        return observations
    # Imported here because it is slow to import, and most logs have no Euler angles.
    from scipy.spatial.transform import Rotation

    angle_columns, other_columns = {}, {}
    for name, column in observations.columns.items():
        if name.lower() in EULER_ANGLES:
            angle_columns[name.lower()] = column
        else:
            other_columns[name] = column
    are_scalars = all(
        column.ndim == 1 and column.dtype.kind != "U" for column in angle_columns.values()
    )
    if not angle_columns or not are_scalars:
        raise DeepsymError(
            f"`angles` needs numbers called {format_choices(EULER_ANGLES)}. "
            f"The features are: {format_choices(observations.columns)}"
        )
    missing_column = np.full(len(observations.sample), np.nan)
    angles = np.column_stack([angle_columns.get(name, missing_column) for name in EULER_ANGLES])
    rotations = Rotation.from_euler("xyz", np.nan_to_num(angles), degrees=unit == "degrees")
    quaternions = rotations.as_quat()
    quaternions[np.isnan(angles).all(axis=1)] = np.nan
    quaternion_columns = dict(zip(ROTATION, quaternions.T, strict=True))
    return replace(observations, columns=other_columns).add_features(quaternion_columns, "`angles`")


def resolve_relative_poses(observations: LongTable, config: LogConfig) -> LongTable:
    """Convert the poses of objects with `relative_to` or `offset_from` to the common frame.

    A pose becomes NaN in the samples in which its reference object is unobserved.
    """
    reference_by_key = {}
    for key, mapping in config.objects.items():
        reference = mapping.relative_to or mapping.offset_from
        if reference:
            reference_by_key[key] = reference
    if not reference_by_key:
        return observations
    columns, samples = observations.columns, observations.sample
    missing_column = np.full(len(samples), np.nan)
    poses = np.column_stack([columns.get(name, missing_column) for name in POSITION + ROTATION])
    for key in _sort_by_dependency(reference_by_key):
        reference = reference_by_key[key]
        rows = np.flatnonzero(observations.get_object_mask(key))
        reference_rows = np.flatnonzero(observations.get_object_mask(reference))
        has_axis = ~np.isnan(poses[rows]).all(axis=0)
        reference_has_axis = ~np.isnan(poses[reference_rows]).all(axis=0)
        missing_axis = find_first_index(has_axis[:3] & ~reference_has_axis[:3])
        if missing_axis is not None:
            raise DeepsymError(
                f"{key!r} is relative to {reference!r}, which has no {POSITION[missing_axis]!r}"
            )
        reference_pose_of_sample = np.full((samples.max() + 1, 7), np.nan)
        reference_pose_of_sample[samples[reference_rows]] = np.where(
            reference_has_axis, poses[reference_rows], IDENTITY_POSE
        )
        reference_poses = reference_pose_of_sample[samples[rows]]
        if config.objects[key].relative_to and reference_has_axis[3:].any():
            local_poses = np.where(has_axis, poses[rows], IDENTITY_POSE)
            world_poses = compose_poses(normalize_poses(reference_poses), local_poses)
            poses[rows] = np.where(has_axis, world_poses, np.nan)
        else:
            poses[rows, :3] += reference_poses[:, :3]
    pose_columns = {
        name: poses[:, axis] for axis, name in enumerate(POSITION + ROTATION) if name in columns
    }
    return replace(observations, columns={**columns, **pose_columns})


def _sort_by_dependency(reference_by_key: dict[str, str]) -> list[str]:
    """Return the keys, with every object after its reference object."""
    graph = {key: [reference] for key, reference in reference_by_key.items()}
    try:
        order = list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        cycle = format_choices(error.args[1])
        raise DeepsymError(
            f"these objects are relative to each other in a circle: {cycle}"
        ) from error
    return [key for key in order if key in reference_by_key]
