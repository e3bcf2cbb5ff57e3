"""Sampling one recording's tf frames and topics into a wide table of object features."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from affordance.data.scene import POSITION, ROTATION, TIME, format_choices
from affordance.data.validation import prefix_errors
from affordance.io.layouts.description import LogConfig, ObjectMapping, filter_by_patterns
from affordance.io.layouts.rows import infer_object_mappings
from affordance.io.ros.bag_messages import normalize_topic_name
from affordance.io.ros.recording import Recording
from affordance.io.ros.topic_fields import PoseField, Topic, read_pose_field
from affordance.io.ros.transforms import TransformTree
from affordance.io.tables import cells
from affordance.io.tables.records import create_series
from affordance.io.tables.table import Origin, Table, check_size
from planner.core.errors import DeepsymError


@dataclass(frozen=True)
class SampledRecording:
    table: Table
    """One row per sample, with its time in seconds in the column `TIME`."""
    mappings: dict[str, ObjectMapping]
    """The columns of each object, by object key."""
    world_frame: str
    """The reference frame of the poses, or "" if there is none."""


def sample_recording(recording: Recording, config: LogConfig, origin: Origin) -> SampledRecording:
    """Sample the objects of `config`. Poses on tf are interpolated, and topics forward-filled."""
    mappings = _find_object_mappings(recording, config)
    frame_by_key = _find_object_frames(recording.tree, mappings)
    feature_columns = [pair for mapping in mappings.values() for pair in mapping.features.items()]
    # A column is named TOPIC or TOPIC:FIELD.
    topics = {
        column: recording.get_topic(column.partition(":")[0]) for _, column in feature_columns
    }
    pose_fields = _read_pose_fields(feature_columns, topics)
    header_frames = {frame for field in pose_fields.values() for frame in field.get_frames()}
    world_frame = _resolve_world_frame(recording, config, frame_by_key.values(), header_frames)
    timestamps = _collect_timestamps(recording, frame_by_key.values(), world_frame, topics.values())
    times_ns = _compute_sample_times(timestamps, config.rate)

    columns = [pl.Series(TIME, times_ns / 1e9)]
    for column, topic in topics.items():
        with prefix_errors(column):
            if column in pose_fields:
                coordinates = pose_fields[column].transform_values(recording.tree, world_frame)
                values = pl.Series(column, coordinates, nan_to_null=True)
            else:
                values = create_series(column, topic.get_values(column.partition(":")[2] or "data"))
        latest_messages = np.searchsorted(topic.time, times_ns, side="right") - 1
        columns.append(values.gather(cells.create_gather_indices(latest_messages)))
    for key, frame in frame_by_key.items():
        pose_columns = _sample_frame(recording.tree, frame, world_frame, times_ns, config)
        columns += pose_columns.values()
        pose_features = {feature: series.name for feature, series in pose_columns.items()}
        mappings[key] = replace(mappings[key], features=pose_features | mappings[key].features)
    unique_columns = list({series.name: series for series in columns}.values())
    return SampledRecording(Table.from_columns(unique_columns, origin), mappings, world_frame)


def _find_object_mappings(recording: Recording, config: LogConfig) -> dict[str, ObjectMapping]:
    """Return the objects of `frames`, `objects` and `pattern`."""
    skill_topic = normalize_topic_name(config.action.topic or "")
    feature_topics = [topic for topic in recording.topics if topic != skill_topic]
    topic_mappings = infer_object_mappings(feature_topics, config)
    assigned_frames = {mapping.frame for mapping in topic_mappings.values()}
    frames = filter_by_patterns(recording.tree.frames, config.frames)
    mappings = {frame: ObjectMapping() for frame in frames if frame not in assigned_frames}
    mappings |= topic_mappings
    if not mappings:
        raise DeepsymError(
            f"no objects: name them in `frames` or in [objects.NAME]. {recording.format_contents()}"
        )
    return mappings


def _find_object_frames(
    tree: TransformTree, mappings: Mapping[str, ObjectMapping]
) -> dict[str, str]:
    """Return the tf frame by object key. An object with features from topics may have none."""
    frame_by_key = {}
    for key, mapping in mappings.items():
        frame = (mapping.frame or key).lstrip("/")
        if frame in tree.frames or mapping.frame or not mapping.features:
            frame_by_key[key] = frame
    return frame_by_key


def _read_pose_fields(
    feature_columns: Iterable[tuple[str, str]], topics: Mapping[str, Topic]
) -> dict[str, PoseField]:
    """Return the fields that are coordinates of a stamped pose, by column."""
    pose_fields = {}
    for feature, column in feature_columns:
        with prefix_errors(column):
            pose_field = read_pose_field(topics[column], column.partition(":")[2], feature)
        if pose_field is not None:
            pose_fields[column] = pose_field
    return pose_fields


def _resolve_world_frame(
    recording: Recording, config: LogConfig, object_frames: Collection[str], header_frames: set[str]
) -> str:
    """Return `config.world`, or else the root that all frames share, or "" without any frames."""
    tree = recording.tree
    world_frame = (config.world or "").lstrip("/")
    for frame in filter(None, [*object_frames, *({world_frame} - header_frames)]):
        if frame not in tree.frames:
            raise DeepsymError(f"there is no tf frame {frame!r}. {recording.format_contents()}")
    frames = [*object_frames, *header_frames]
    if world_frame or not frames:
        return world_frame
    ancestors = {ancestor for frame in frames for ancestor in tree.find_ancestors(frame)}
    roots = sorted(ancestors - set(tree.links))
    if len(roots) != 1:
        raise DeepsymError(
            f"the objects' frames do not share one root, but have: {format_choices(roots)}. "
            "Choose `world`"
        )
    return roots[0]


def _collect_timestamps(
    recording: Recording, object_frames: Iterable[str], world_frame: str, topics: Iterable[Topic]
) -> list[np.ndarray]:
    """Return the times in nanoseconds of each stream that determines when to sample.

    Those are the dynamic transforms between the objects and `world_frame`, or else `topics`.
    """
    tree = recording.tree
    chain_frames: set[str] = set()
    for frame in object_frames:
        chain_frames |= (tree.find_ancestors(frame) ^ tree.find_ancestors(world_frame)) | {frame}
    links = [link for child, link in tree.links.items() if child in chain_frames]
    timestamps = [link.time for link in links if not link.is_static]
    timestamps = timestamps or [topic.time for topic in topics]
    if not timestamps and any(len(link.find_change_times()) for link in links):
        # Only static transforms change, so each skill message needs a sample too.
        timestamps = [link.time for link in links]
        timestamps += [topic.time for topic in recording.topics.values()]
    return timestamps


def _compute_sample_times(timestamps: list[np.ndarray], rate_hz: float | None) -> np.ndarray:
    """Return the union of `timestamps`, or a uniform grid over their range, in nanoseconds."""
    if not timestamps:
        raise DeepsymError("none of the objects' frames ever moves")
    times_ns = np.unique(np.concatenate(timestamps))
    if rate_hz is None:
        return times_ns
    sample_count = int(np.ptp(times_ns) / 1e9 * rate_hz) + 1
    check_size(f"sampled {rate_hz:g} times a second, this", sample_count, 0)
    return times_ns[0] + np.round(np.arange(sample_count) * 1e9 / rate_hz).astype(int)


def _sample_frame(
    tree: TransformTree, frame: str, world_frame: str, times_ns: np.ndarray, config: LogConfig
) -> dict[str, pl.Series]:
    """Return the columns of the pose of `frame` by feature, without the ignored features."""
    poses = tree.compute_poses(frame, world_frame, times_ns)
    if np.isnan(poses).all():
        raise DeepsymError(
            f"no chain of transforms joins {frame!r} to {world_frame!r} at any time by the "
            f"{config.clock} clock"
        )
    return {
        feature: pl.Series(f"{frame} {feature}", values)
        for feature, values in zip(POSITION + ROTATION, poses.T, strict=True)
        if not filter_by_patterns([feature], config.ignore)
    }
