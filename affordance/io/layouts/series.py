"""Reading time series, whose skills are in a column or in a table of intervals."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from affordance.data.log import DiscretizedSkill
from affordance.data.scene import FACTS
from affordance.io.layouts.actions import ActionColumn, discretize_arguments, parse_actions
from affordance.io.layouts.alignment import Aligner
from affordance.io.layouts.description import IntervalTable, LogConfig, find_declared_columns
from affordance.io.layouts.rows import (
    LongTable,
    convert_long_table,
    convert_wide_table,
    resolve_wide_mappings,
)
from affordance.io.layouts.segments import (
    SkillIntervals,
    Timeline,
    assign_interval_episodes,
    find_timed_intervals,
    segment_timeline,
)
from affordance.io.layouts.streams import SeriesStreams
from affordance.io.standard.steps import find_run_starts, index_episodes
from affordance.io.tables import cells
from affordance.io.tables.table import Table, find_first_index
from affordance.io.tables.times import parse_seconds
from planner.core.errors import DeepsymError


def read_series(
    config: LogConfig, base_directory: Path
) -> tuple[LongTable, Mapping[str, DiscretizedSkill]]:
    """Read the layout "series". Return the segmented observations and the skill variants."""
    used_columns = [config.episode, config.step, config.time, config.object, config.facts]
    if not config.intervals:
        used_columns += config.action_columns
    required_columns = [*used_columns, *config.object_columns, *config.features.values()]
    table = config.read_tables(base_directory, required_columns, ["episode", "time"])
    timeline, sample_of_row = _build_timeline(table, config)
    observations = _convert_observations(table, sample_of_row, config, used_columns)
    aligner = Aligner.from_rows(observations, timeline, config.stale)
    streams = SeriesStreams.from_table(table, sample_of_row, aligner, config)
    if config.intervals:
        intervals, skill_table, actions = read_skill_intervals(
            timeline, config.intervals, config, base_directory
        )
    else:
        skill_table, actions = table, parse_actions(table, config)
        intervals = streams.find_intervals(actions)
    aligned_observations = streams.align_rows(len(intervals.row))
    return segment_series(aligned_observations, timeline, intervals, skill_table, actions, config)


def read_skill_intervals(
    timeline: Timeline, source: IntervalTable, config: LogConfig, base_directory: Path
) -> tuple[SkillIntervals, Table, ActionColumn]:
    """Read the `[intervals]` files. Return the intervals, their table and its rows' actions."""
    required_columns = [source.start, source.end, source.episode, *config.action_columns]
    table = source.read_tables(base_directory, required_columns)
    start_times = parse_seconds(table, source.start, config.time_unit)
    end_times = np.full(len(table), np.nan)
    end_column = source.end or table.find_column("end")
    if end_column:
        end_times = parse_seconds(table, end_column, config.time_unit)
    episode_column = source.episode or table.find_column("episode")
    episodes = assign_interval_episodes(timeline, table, episode_column, start_times)
    actions = parse_actions(table, config)
    has_action = actions.codes >= 0
    intervals = find_timed_intervals(timeline, table, episodes, start_times, end_times, has_action)
    return intervals, table, actions


def segment_series(
    observations: LongTable,
    timeline: Timeline,
    intervals: SkillIntervals,
    skill_table: Table,
    actions: ActionColumn,
    config: LogConfig,
) -> tuple[LongTable, Mapping[str, DiscretizedSkill]]:
    """Keep the observations that belong to a step, and add the standard table's reserved columns.

    Args:
        observations: The objects' rows, whose `sample` indexes `timeline`.
        timeline: The samples of the series.
        intervals: The skill executions, whose `row` indexes `skill_table`.
        skill_table: The table that specifies the actions.
        actions: The action of each row of `skill_table`.
        config: The description.
    """
    segmentation = None
    if len(intervals.row):
        segmentation = segment_timeline(timeline, intervals, config.cut_off, config.idle == "reset")
    if segmentation is None or (segmentation.interval < 0).all():
        raise DeepsymError(f"{skill_table.source} shows no skill from its start to its end")
    interval_actions = discretize_arguments(
        skill_table.select_rows(intervals.row),
        replace(actions, codes=actions.codes[intervals.row]),
        config.action.arguments,
    )
    is_kept = segmentation.step >= 0
    is_empty = np.bincount(observations.sample, minlength=len(is_kept)) == 0
    observations = observations.select_rows(np.flatnonzero(is_kept[observations.sample]))
    observations = observations.add_empty_samples(np.flatnonzero(is_kept & is_empty))
    samples = observations.sample
    reserved_columns = [
        cells.create_enum_column("episode", timeline.episode_names, timeline.episode[samples]),
        pl.Series("step", segmentation.step[samples]),
        pl.Series("frame", segmentation.frame[samples]),
        pl.Series("time", timeline.time[samples]),
        interval_actions.to_series(segmentation.interval[samples]),
    ]
    return observations.add_reserved_columns(reserved_columns), interval_actions.variants


def _convert_observations(
    table: Table, sample_of_row: np.ndarray, config: LogConfig, used_columns: list[str | None]
) -> LongTable:
    """Convert a long or a wide table, with its facts column if it has one."""
    if config.object:
        observations = convert_long_table(table, sample_of_row, config, used_columns)
        source_rows = np.arange(len(table))
    elif config.features:
        raise DeepsymError(
            "the top-level `features` needs `object`. With objects in columns, use [objects.NAME]"
        )
    else:
        mappings = resolve_wide_mappings(table, config, used_columns)
        categories = find_declared_columns(table, config.categories)
        observations = convert_wide_table(table, mappings, categories)
        source_rows = observations.sample
        observations = replace(observations, sample=sample_of_row[source_rows])
    facts_column = config.facts or FACTS
    if facts_column not in table:
        return observations
    return observations.add_reserved_columns([table[facts_column].gather(source_rows).alias(FACTS)])


def _build_timeline(table: Table, config: LogConfig) -> tuple[Timeline, np.ndarray]:
    """Return the samples and each row's sample index. Without times, the rows keep their order."""
    episodes, episode_names = index_episodes(table, config.episode or table.find_column("episode"))
    times = _parse_row_times(table, config)
    order = np.lexsort((times, episodes))
    starts_sample = find_run_starts(episodes[order], times[order])
    if not config.object:
        # A coarse clock may repeat a time in consecutive rows. A later repeat is a clock restart.
        file_rank = np.argsort(np.argsort(episodes, kind="stable"))[order]
        is_consecutive = np.diff(file_rank, prepend=0) == 1
        repeat_index = find_first_index(~starts_sample & ~is_consecutive)
        if repeat_index is not None:
            raise table.create_error(
                order[repeat_index],
                f"the time repeats that of {table.locate_row(order[repeat_index - 1])}. If the "
                "file holds several recordings, name their column in `episode`",
            )
        starts_sample[:] = True
    sample_of_row = np.empty(len(table), int)
    sample_of_row[order] = np.cumsum(starts_sample) - 1
    first_rows = order[starts_sample]
    return Timeline(episodes[first_rows], times[first_rows], episode_names), sample_of_row


def _parse_row_times(table: Table, config: LogConfig) -> np.ndarray:
    """Return each row's time in seconds, or all NaN if the table has no time column."""
    time_column = config.time or table.find_column("time")
    if not time_column:
        if config.object:
            raise DeepsymError(
                "a series with one row per object needs `time`, to group its rows into samples"
            )
        return np.full(len(table), np.nan)
    times = parse_seconds(table, time_column, config.time_unit)
    empty_row = find_first_index(np.isnan(times))
    if empty_row is not None:
        raise table.create_error(empty_row, f"{time_column!r} is empty: every row needs its time")
    return times
