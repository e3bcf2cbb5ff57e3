"""Reading bags as time series, whose skills are on a topic or in a table of intervals."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from affordance.data.log import DiscretizedSkill
from affordance.data.scene import TIME, format_choices
from affordance.data.validation import prefix_errors
from affordance.io.layouts.actions import ActionColumn, parse_actions
from affordance.io.layouts.description import LogConfig, ObjectMapping, filter_by_patterns
from affordance.io.layouts.rows import LongTable, convert_wide_table
from affordance.io.layouts.segments import SkillIntervals, Timeline, find_timed_intervals
from affordance.io.layouts.series import read_skill_intervals, segment_series
from affordance.io.layouts.streams import REPEATED_MESSAGE_ERROR
from affordance.io.ros.bag_messages import (
    BagContents,
    normalize_topic_name,
    read_bag_contents,
    select_tf_topics,
)
from affordance.io.ros.recording import Recording, build_recording
from affordance.io.ros.sampling import SampledRecording, sample_recording
from affordance.io.ros.split_bags import join_split_bags
from affordance.io.standard.steps import find_run_starts, index_episodes
from affordance.io.tables import cells
from affordance.io.tables.records import create_series
from affordance.io.tables.sources import concatenate_tables, expand_glob, read_text
from affordance.io.tables.table import FILE, Origin, Table, find_first_index
from planner.core.errors import DeepsymError


def read_bags(
    config: LogConfig, base_directory: Path
) -> tuple[LongTable, Mapping[str, DiscretizedSkill]]:
    """Read the layout "bag", with one episode per continuous recording.

    Return the segmented observations and the skill variants.
    """
    definitions = _read_message_definitions(config, base_directory)
    read_contents = partial(_read_selected_topics, config=config, definitions=definitions)
    paths = config.find_paths(base_directory)
    recordings: dict[Path, SampledRecording] = {}
    skill_tables = []
    for path, contents in join_split_bags(paths, read_contents, config.stale):
        with prefix_errors(path):
            recording = build_recording(contents, config.clock, config.stale)
            if bool(config.action.topic) == bool(config.intervals):
                raise DeepsymError(
                    "give the skills in either action.topic or [intervals]. "
                    f"{recording.format_contents()}"
                )
            recordings[path] = sample_recording(recording, config, Origin(str(path), "sample"))
            if config.action.topic:
                skill_tables.append(_read_skill_messages(recording, config, path))

    _check_world_frames(recordings)
    timeline, observations = _concatenate_recordings(list(recordings.values()), config)
    if config.intervals:
        skills = read_skill_intervals(timeline, config.intervals, config, base_directory)
    else:
        skills = _find_message_intervals(timeline, concatenate_tables(skill_tables), config)
    intervals, skill_table, actions = skills
    return segment_series(observations, timeline, intervals, skill_table, actions, config)


def create_undescribed_bag_error(path: Path) -> DeepsymError:
    """Return the error for a bag without a description, which lists its frames and topics."""
    with prefix_errors(path):
        contents = read_bag_contents(path, lambda topic: False, lambda topics: topics, {})
        recording = build_recording(contents)
    return DeepsymError(
        f"{path} is a ROS bag. Name its objects and skills in a .toml description with "
        f'layout = "bag". {recording.format_contents()}'
    )


def _read_message_definitions(config: LogConfig, base_directory: Path) -> dict[str, str]:
    """Return the text of each listed `PACKAGE/msg/NAME.msg` file by its type name."""
    definitions = {}
    for pattern in config.message_definitions:
        for path in expand_glob(pattern, base_directory):
            if path.suffix != ".msg" or path.absolute().parent.name != "msg":
                raise DeepsymError(
                    f"{path} in `message_definitions` is not a path of the form "
                    "PACKAGE/msg/NAME.msg"
                )
            package = path.absolute().parents[1].name
            definitions[f"{package}/msg/{path.stem}"] = read_text(path)
    return definitions


def _read_selected_topics(
    path: Path, config: LogConfig, definitions: Mapping[str, str]
) -> BagContents:
    is_selected = partial(_is_topic_selected, config=config)
    choose_tf_topics = partial(select_tf_topics, configured_topics=config.tf_topics)
    with prefix_errors(path):
        return read_bag_contents(path, is_selected, choose_tf_topics, definitions)


def _is_topic_selected(topic: str, config: LogConfig) -> bool:
    """Return whether `config` names `topic`, or matches it by `pattern` and does not ignore it."""
    object_topics = [column.partition(":")[0] for column in config.object_columns]
    if topic in map(normalize_topic_name, filter(None, [*object_topics, config.action.topic])):
        return True
    glob = (config.pattern or "").replace("{object}", "*").replace("{feature}", "*")
    is_ignored = bool(filter_by_patterns([topic], config.ignore))
    return bool(filter_by_patterns([topic], [glob])) and not is_ignored


def _check_world_frames(recordings: Mapping[Path, SampledRecording]) -> None:
    path_by_frame: dict[str, Path] = {}
    for path, recording in recordings.items():
        if recording.world_frame:
            path_by_frame.setdefault(recording.world_frame, path)
    if len(path_by_frame) > 1:
        roots = format_choices(f"{frame!r} in {path}" for frame, path in path_by_frame.items())
        raise DeepsymError(f"the bags' poses have different root frames: {roots}. Choose `world`")


def _concatenate_recordings(
    recordings: list[SampledRecording], config: LogConfig
) -> tuple[Timeline, LongTable]:
    mappings: dict[str, ObjectMapping] = {}
    for recording in recordings:
        for key, mapping in recording.mappings.items():
            features = mappings.get(key, mapping).features | mapping.features
            mappings[key] = replace(mapping, features=features)
    table = concatenate_tables([recording.table for recording in recordings])
    episodes, episode_names = index_episodes(table, None)
    timeline = Timeline(episodes, table[TIME].to_numpy(), episode_names)
    categories = [
        column
        for mapping in mappings.values()
        for feature, column in mapping.feature_columns
        if filter_by_patterns([feature], config.categories)
    ]
    return timeline, convert_wide_table(table, mappings, categories)


def _read_skill_messages(recording: Recording, config: LogConfig, path: Path) -> Table:
    """Return one row per message on `action.topic`, with its time in seconds."""
    topic = recording.get_topic(config.action.topic or "")
    columns = [pl.Series(TIME, topic.time / 1e9)]
    with prefix_errors(config.action.topic):
        for field_path in dict.fromkeys(config.action_columns):
            columns.append(create_series(field_path, topic.get_values(field_path)))
    origin = Origin(f"{path}, {config.action.topic}", "message")
    return Table.from_columns(columns, origin).match_column_case(config.action_columns)


def _find_message_intervals(
    timeline: Timeline, messages: Table, config: LogConfig
) -> tuple[SkillIntervals, Table, ActionColumn]:
    """Return the same as `read_skill_intervals`. Each skill lasts until the next message."""
    table = _drop_repeated_messages(messages, config)
    actions = parse_actions(table, config)
    episodes = table[FILE].to_numpy().astype(int)
    start_times = table[TIME].to_numpy()
    end_times = np.full(len(table), np.nan)
    has_action = actions.codes >= 0
    intervals = find_timed_intervals(timeline, table, episodes, start_times, end_times, has_action)
    return intervals, table, actions


def _drop_repeated_messages(messages: Table, config: LogConfig) -> Table:
    """Apply `action.repeats`.

    Some nodes publish each attempt once, and others republish the running skill. The messages do
    not show which, so a repeat is an error unless `action.repeats` is set.
    """
    field_codes = [cells.factorize_column(messages[name])[0] for name in config.action_columns]
    is_new = find_run_starts(messages[FILE].to_numpy(), *field_codes)
    has_action = parse_actions(messages, config).codes >= 0
    repeat_row = find_first_index(~is_new & has_action)
    if repeat_row is not None and config.action.repeats is None:
        raise messages.create_error(repeat_row, REPEATED_MESSAGE_ERROR)
    return messages if config.action.repeats == "new" else messages.select_rows(is_new)
