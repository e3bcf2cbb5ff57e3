"""Fields of a topic's messages, with poses transformed from `frame_id` to the world frame."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from affordance.data.poses import IDENTITY_POSE, compose_poses, normalize_poses
from affordance.data.scene import POSITION, format_choices, normalize_name
from affordance.io.ros.transforms import TransformTree
from planner.core.errors import DeepsymError

_AXES = ("x", "y", "z", "w")
_POSE_TYPES = ("Pose", "Transform", "QuaternionStamped")
"""In these, a quaternion is relative to `frame_id`. In others, such as Imu, it is that frame's."""


@dataclass(frozen=True)
class Topic:
    """Messages, sorted by time in nanoseconds."""

    time: np.ndarray
    messages: Sequence[Any]

    def get_values(self, path: str) -> list[Any]:
        """Return the field `path` of each message, such as `data` or `position[0]`."""
        steps = _parse_field_path(path)
        return [_resolve_field_path(message, steps)[-1] for message in self.messages]


@dataclass(frozen=True)
class PoseField:
    """One coordinate of a position or an orientation on a topic."""

    time: np.ndarray
    """Nanoseconds, shape (message_count,)."""
    frame_ids: np.ndarray
    """Shape (message_count,), with "" where a message names no frame."""
    poses: np.ndarray
    """The whole position or orientation as a pose in its frame, shape (message_count, 7)."""
    pose_column: int

    def get_frames(self) -> set[str]:
        return set(self.frame_ids.tolist()) - {""}

    def transform_values(self, tree: TransformTree, world_frame: str) -> np.ndarray:
        """Return each message's coordinate in `world_frame`, or NaN if no chain is valid then."""
        poses = self.poses.copy()
        for frame in sorted(self.get_frames() - {world_frame}):
            in_frame = self.frame_ids == frame
            frame_poses = tree.compute_poses(frame, world_frame, self.time[in_frame])
            if np.isnan(frame_poses).all():
                raise DeepsymError(
                    f"its frame_id is {frame!r}, which no chain of transforms joins to "
                    f"{world_frame!r}"
                )
            poses[in_frame] = compose_poses(normalize_poses(frame_poses), poses[in_frame])
        return poses[:, self.pose_column]


def read_pose_field(topic: Topic, path: str, feature: str) -> PoseField | None:
    """Return the field `path` as a coordinate in a stamped frame, or None if it is not one."""
    steps = _parse_field_path(path)
    axis = steps[-1][1] if steps else ""
    if axis not in _AXES:
        return None
    frame_ids = [""] * len(topic.messages)
    poses = np.full((len(topic.messages), 7), np.nan)
    is_orientation = False
    for index, message in enumerate(topic.messages):
        *containers, value = _resolve_field_path(message, steps)
        if value is None:
            continue
        vector = containers[-1]
        parent_type = _get_type_name(containers[-2]) if len(containers) > 1 else ""
        is_orientation = hasattr(vector, "w")
        is_position = (
            _get_type_name(vector) in ("Point", "Point32") or normalize_name(feature) in POSITION
        )
        if parent_type not in _POSE_TYPES and (is_orientation or not is_position):
            return None
        if is_orientation:
            poses[index] = (0, 0, 0, vector.x, vector.y, vector.z, vector.w)
        else:  # A planar pose lies in its frame's xy plane.
            poses[index] = (*(getattr(vector, name, 0.0) for name in POSITION), *IDENTITY_POSE[3:])
        headers = [container.header for container in containers if hasattr(container, "header")]
        named_frames = [header.frame_id for header in headers if header.frame_id]
        if named_frames:  # The innermost header applies.
            frame_ids[index] = named_frames[-1].lstrip("/")
    return PoseField(topic.time, np.array(frame_ids), poses, _AXES.index(axis) + 3 * is_orientation)


def _parse_field_path(path: str) -> list[tuple[str, str]]:
    """Return the steps of `path`, each as an index or a name, with the other empty."""
    return re.findall(r"\[(\d+)\]|([^.\[\]]+)", path)


def _resolve_field_path(message: Any, steps: Sequence[tuple[str, str]]) -> list[Any]:
    """Return the message and the value after each step, ending in None at an invalid index."""
    values = [message]
    for index, name in steps:
        value = values[-1]
        if index and isinstance(value, list | np.ndarray):
            if int(index) >= len(value):
                return [*values, None]
            values.append(value[int(index)])
        elif name in _get_field_names(value):
            values.append(getattr(value, name))
        else:
            raise DeepsymError(
                f"the message has no field {name or index!r} there, "
                f"only: {format_choices(_get_field_names(value))}"
            )
    if _get_field_names(values[-1]):
        raise DeepsymError(
            "that field is a message itself. "
            f"Name one of its fields: {format_choices(_get_field_names(values[-1]))}"
        )
    return values


def _get_type_name(message: Any) -> str:
    return str(getattr(message, "__msgtype__", "")).rpartition("/")[2]


def _get_field_names(value: Any) -> list[str]:
    return [name for name in getattr(value, "__dataclass_fields__", ()) if not name.startswith("_")]
