"""Segmenting a series of samples into steps, with the frames between them."""

from dataclasses import dataclass
from pathlib import PurePath

import numpy as np

from affordance.data.scene import format_choices
from affordance.io.standard.steps import find_run_starts
from affordance.io.tables import cells
from affordance.io.tables.table import FILE, Table, find_first_index
from planner.core.errors import DeepsymError

OVERLAP_TOLERANCE_SECONDS = 1e-9


@dataclass(frozen=True)
class Timeline:
    """Samples, sorted by episode and time. The arrays have shape (sample_count,)."""

    episode: np.ndarray
    time: np.ndarray
    """Seconds, or NaN if the series has no clock."""
    episode_names: list[str]

    @property
    def episode_bounds(self) -> np.ndarray:
        """Episode `e` has the samples in `range(episode_bounds[e], episode_bounds[e + 1])`."""
        return np.searchsorted(self.episode, np.arange(len(self.episode_names) + 1))


@dataclass(frozen=True)
class SkillIntervals:
    """Skill executions, in order. The arrays have shape (interval_count,)."""

    start: np.ndarray
    """The sample from which the execution starts."""
    stop: np.ndarray
    """The first sample at which it has ended, or one past its episode's last sample."""
    row: np.ndarray
    """The table row that specifies its action."""


@dataclass(frozen=True)
class Segmentation:
    """Each sample's indices in the standard table, shape (sample_count,), or -1 if dropped."""

    step: np.ndarray
    frame: np.ndarray
    interval: np.ndarray
    """The interval that starts from the sample, or -1."""


def segment_timeline(
    timeline: Timeline, intervals: SkillIntervals, drop_unfinished: bool, reset_when_idle: bool
) -> Segmentation:
    """Assign the samples to steps and frames.

    An interval's result is the sample from which the next one starts, so that objects have time
    to settle. The result of an episode's last interval is its `stop` sample.

    Args:
        timeline: The samples.
        intervals: The skill executions. There must be at least one.
        drop_unfinished: Whether to drop an interval that outlasts its episode.
        reset_when_idle: Whether an interval that a pause follows also has `stop` as its result.
    """
    episode_bounds = timeline.episode_bounds
    episode_end = episode_bounds[timeline.episode[intervals.start] + 1]
    is_last = np.append(find_run_starts(episode_end)[1:], True)
    next_start = np.where(is_last, episode_end, np.roll(intervals.start, -1))
    result = np.where(is_last | reset_when_idle, np.minimum(intervals.stop, next_start), next_start)
    result = np.minimum(result, episode_end - 1)
    is_dropped = drop_unfinished & (intervals.stop >= episode_end)
    is_complete = (result > intervals.start) & ~is_dropped

    samples = np.arange(len(timeline.episode))
    interval_of_sample = np.full(len(samples), -1)
    interval_of_sample[intervals.start[is_complete]] = np.flatnonzero(is_complete)
    is_scene = interval_of_sample >= 0
    is_scene[result[is_complete]] = True
    latest_scene = np.maximum.accumulate(np.where(is_scene, samples, 0))
    active_stop = np.append(intervals.stop, 0)[interval_of_sample[latest_scene]]
    is_kept = is_scene | (samples < active_stop)

    scene_count: np.ndarray = np.cumsum(is_scene)
    scene_count_before_episode = (scene_count - is_scene)[episode_bounds[timeline.episode]]
    step = scene_count - 1 - scene_count_before_episode
    frame = samples - latest_scene
    return Segmentation(
        np.where(is_kept, step, -1), np.where(is_kept, frame, -1), interval_of_sample
    )


def find_labeled_intervals(
    timeline: Timeline, action_codes: np.ndarray, counters: np.ndarray, rows: np.ndarray
) -> SkillIntervals:
    """Return the maximal runs of samples that have the same action and the same counter.

    Args:
        timeline: The samples.
        action_codes: Each sample's action, or -1, shape (sample_count,).
        counters: A value whose change starts a new interval, shape (sample_count,).
        rows: The table row that specifies each sample's action, shape (sample_count,).
    """
    starts = np.flatnonzero(find_run_starts(timeline.episode, action_codes, counters))
    stops = np.append(starts[1:], len(action_codes))
    has_action = action_codes[starts] >= 0
    return SkillIntervals(starts[has_action], stops[has_action], rows[starts[has_action]])


def find_timed_intervals(
    timeline: Timeline,
    table: Table,
    episodes: np.ndarray,
    start_times: np.ndarray,
    end_times: np.ndarray,
    has_action: np.ndarray,
) -> SkillIntervals:
    """Convert a table of time intervals to sample indices. The arrays have one entry per row.

    Args:
        timeline: The samples.
        table: The intervals' table, for error locations.
        episodes: The episode indices.
        start_times: In seconds, or in sample indices if `timeline` has no clock.
        end_times: In the same unit. NaN means until the next row of the episode starts.
        has_action: False for a row that only ends the previous interval.
    """
    rows, stop_times = _sort_intervals(table, episodes, start_times, end_times, has_action)
    starts, stops = np.zeros((2, len(rows)), int)
    sample_bounds = timeline.episode_bounds
    interval_bounds = np.searchsorted(episodes[rows], np.arange(len(timeline.episode_names) + 1))
    for episode in np.unique(episodes[rows]):
        in_episode = slice(interval_bounds[episode], interval_bounds[episode + 1])
        first_sample = sample_bounds[episode]
        times = timeline.time[first_sample : sample_bounds[episode + 1]]
        if np.isnan(times).all():
            times = np.arange(len(times))
        episode_starts, episode_stops = start_times[rows[in_episode]], stop_times[in_episode]
        is_outside = (episode_stops <= times[0]) | (episode_starts > times[-1] + np.ptp(times))
        outside_index = find_first_index(is_outside)
        if outside_index is not None:
            raise table.create_error(
                rows[in_episode][outside_index],
                f"the skill begins at {episode_starts[outside_index]:.15g}, but episode "
                f"{timeline.episode_names[episode]} is recorded from {times[0]:.15g} to "
                f"{times[-1]:.15g}. Do both use the same clock and unit?",
            )
        preceding_samples = np.searchsorted(times, episode_starts, side="right") - 1
        starts[in_episode] = first_sample + np.maximum(preceding_samples, 0)
        stops[in_episode] = first_sample + np.searchsorted(times, episode_stops)

    is_recorded = starts < sample_bounds[episodes[rows] + 1] - 1
    rows, starts, stops = rows[is_recorded], starts[is_recorded], stops[is_recorded]
    empty_index = find_first_index(np.diff(starts) == 0)
    if empty_index is not None:
        raise table.create_error(
            rows[empty_index], "nothing is recorded between this skill's start and the next one's"
        )
    return SkillIntervals(starts, np.maximum(stops, starts + 1), rows)


def assign_interval_episodes(
    timeline: Timeline, table: Table, episode_column: str | None, start_times: np.ndarray
) -> np.ndarray:
    """Return the episode index of each row of an interval table.

    The first rule that applies decides: the name in `episode_column`, the only episode, the start
    time if the episodes do not overlap in time, or the file's index if the file counts are equal.
    """
    if episode_column:
        return _match_episode_names(timeline.episode_names, table, episode_column)
    if len(timeline.episode_names) == 1:
        return np.zeros(len(table), int)
    first_times = timeline.time[timeline.episode_bounds[:-1]]
    last_times = timeline.time[timeline.episode_bounds[1:] - 1]
    order = np.argsort(first_times)
    are_disjoint = (first_times[order][1:] > last_times[order][:-1]).all()
    if are_disjoint:
        return order[np.minimum(np.searchsorted(last_times[order], start_times), len(order) - 1)]
    if len(table.origins) == len(timeline.episode_names):
        return table[FILE].to_numpy().astype(int)
    raise DeepsymError(
        f"cannot tell to which episode each row of {table.source} belongs: "
        "name a column in intervals.episode"
    )


def _sort_intervals(
    table: Table,
    episodes: np.ndarray,
    start_times: np.ndarray,
    end_times: np.ndarray,
    has_action: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows with an action, by episode and start, and their end times without NaN."""
    invalid_row = find_first_index(np.isnan(start_times) | (end_times < start_times))
    if invalid_row is not None:
        raise table.create_error(invalid_row, "an interval needs a start, and cannot end before it")
    order = np.lexsort((has_action, start_times, episodes))
    is_last = np.append(find_run_starts(episodes[order])[1:], True)
    next_start_times = np.where(is_last, np.inf, np.roll(start_times[order], -1))
    stop_times = np.where(np.isnan(end_times[order]), next_start_times, end_times[order])
    overlaps_next = stop_times > next_start_times + OVERLAP_TOLERANCE_SECONDS
    overlap_index = find_first_index(has_action[order] & overlaps_next)
    if overlap_index is not None:
        raise table.create_error(
            order[overlap_index + 1],
            f"this interval begins before the one at {table.locate_row(order[overlap_index])} ends",
        )
    return order[has_action[order]], stop_times[has_action[order]]


def _match_episode_names(episode_names: list[str], table: Table, column: str) -> np.ndarray:
    """Return the episode that each cell of `column` names, in full or by a unique file stem."""
    stems = [PurePath(name).stem for name in episode_names]
    index_by_name: dict[str, int] = {}
    if len(set(stems)) == len(stems):
        index_by_name |= {stem: index for index, stem in enumerate(stems)}
    index_by_name |= {name: index for index, name in enumerate(episode_names)}
    codes, names = cells.factorize_column(table[column])
    episodes = np.array([*(index_by_name.get(name, -1) for name in names), -1])[codes]
    unknown_row = find_first_index(episodes < 0)
    if unknown_row is not None:
        raise table.create_error(
            unknown_row,
            f"{table[column][unknown_row]!r} is no episode. "
            f"They are: {format_choices(episode_names)}",
        )
    return episodes
