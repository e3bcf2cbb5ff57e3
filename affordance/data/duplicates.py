"""Finding the steps that are copies of other steps, without discarding real repetitions.

Steps are compared by content, so neither the file's format nor the episode's name matters. Equal
content alone does not prove a copy, because a discrete, noise-free environment repeats itself. A
run of equal steps is a copy if it is more than twice as long as any run that repeats inside one
source and too improbable to be a coincidence, or if it covers a whole earlier source.
"""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from affordance.data.log import Log
from affordance.data.observations import ObservationTable
from affordance.data.roles import NON_ARGUMENT, compute_argument_indices

MAX_COINCIDENCE_PROBABILITY = 1e-6
"""Equal sources or runs are copies only if independent ones are equal with lower probability."""
MIN_NOISE_SAMPLE_COUNT = 30
MIN_NOISY_FRACTION = 0.9
"""A noisy feature changes in this fraction of the steps that do not act on its object."""
MAX_NOISE_TO_RANGE_RATIO = 0.05
_HASH_BASE = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class StepSequence:
    """Steps in order. Each array has shape (step_count,)."""

    scene_index: np.ndarray
    """The scene of the log from which the step starts."""
    episode_index: np.ndarray
    scene_hash: np.ndarray
    step_hash: np.ndarray
    """The hash of the scene before, the action and the scene after."""

    @classmethod
    def from_log(cls, log: Log) -> "StepSequence":
        scene_hashes = _hash_scenes(log)
        indices = np.flatnonzero([action is not None for action in log.actions])
        step_hashes = [
            hash((scene_hashes[i], log.actions[i], scene_hashes[i + 1])) for i in indices.tolist()
        ]
        return cls(
            indices,
            log.episode[indices],
            np.array(scene_hashes, np.int64)[indices],
            np.array(step_hashes, np.int64).view(np.uint64),
        )

    def select(self, indices: np.ndarray) -> "StepSequence":
        return StepSequence(
            self.scene_index[indices],
            self.episode_index[indices],
            self.scene_hash[indices],
            self.step_hash[indices],
        )


def find_copied_steps(
    log: Log, source_index: np.ndarray, batch_ends: Sequence[int] = ()
) -> np.ndarray:
    """Return the scene indices of the new steps that copy an earlier step.

    Args:
        log: The episodes that a model already counts, if any, followed by the new ones.
        source_index: The file or in-memory log of each new episode, shape (new_episode_count,).
        batch_ends: The model's episode count after its first batch and after each update.
    """
    steps = StepSequence.from_log(log)
    known_episode_count = len(log.names) - len(source_index)
    known_count = int(np.searchsorted(steps.episode_index, known_episode_count))
    new_indices = np.arange(known_count, len(steps.step_hash))
    if not len(new_indices):
        return new_indices
    if _has_sensor_noise(log, steps):
        _, first_indices, inverse = np.unique(
            steps.step_hash, return_index=True, return_inverse=True
        )
        original_episode = steps.episode_index[first_indices[inverse]][new_indices]
        episode = steps.episode_index[new_indices]
        is_copy = original_episode != episode
        # A first log is learned as it is given, unless its sources overlap.
        if not known_episode_count:
            is_copy &= source_index[original_episode] != source_index[episode]
        return steps.scene_index[new_indices[is_copy]]

    # Match the new sources among themselves first, so that their copies are not mistaken for
    # repetition by the environment.
    sources = source_index[steps.episode_index[new_indices] - known_episode_count]
    groups = _merge_repeatable_sources(steps.select(new_indices), sources)
    order = np.argsort(groups, kind="stable")
    group_ends = np.flatnonzero(np.diff(groups[order], append=-1)) + 1
    is_copy = _match_groups(steps.select(new_indices[order]), groups[order], group_ends.tolist())
    copied_indices = new_indices[order][is_copy]
    if known_count:
        kept_indices = np.delete(np.arange(len(steps.step_hash)), copied_indices)
        segment_ends = np.searchsorted(steps.episode_index, batch_ends).tolist()
        is_copy = _match_groups(
            steps.select(kept_indices), (kept_indices >= known_count).astype(int), segment_ends
        )
        copied_indices = np.append(copied_indices, kept_indices[is_copy])
    return steps.scene_index[np.sort(copied_indices)]


def _hash_scenes(log: Log) -> list[int]:
    row_hashes = _hash_rows(log.observations)
    scene_hashes = []
    for episode, rows, facts in zip(
        log.episode.tolist(), log.observations.rows.tolist(), log.facts, strict=True
    ):
        named_rows = zip(log.objects[episode], rows, strict=False)
        observations = tuple((name, row_hashes[row]) for name, row in named_rows if row >= 0)
        scene_hashes.append(hash((observations, facts)))
    return scene_hashes


def _hash_rows(observations: ObservationTable) -> list[int]:
    """Return a hash of each row. Numbers are hashed as float32, which every format preserves."""
    columns = [pl.Series(np.zeros(observations.row_count, int))]
    for column in observations.columns.values():
        if column.dtype.kind == "U":
            columns.append(pl.Series(column))
        elif column.ndim == 1:
            columns.append(pl.Series(_normalize_numbers(column)))
        else:
            columns.append(
                pl.Series(
                    [hash(_normalize_numbers(value).tobytes()) for value in column], dtype=pl.Int64
                )
            )
    return (
        pl.DataFrame({str(index): column for index, column in enumerate(columns)})
        .hash_rows()
        .to_list()
    )


def _normalize_numbers(values: np.ndarray) -> np.ndarray:
    """Return float32 values with one bit pattern for NaN and one for zero."""
    with np.errstate(over="ignore"):
        return np.where(np.isnan(values), np.inf, values).astype(np.float32) + np.float32(0)


def _has_sensor_noise(log: Log, steps: StepSequence) -> bool:
    """Return whether sensor noise keeps scenes from recurring, so that equal steps are copies."""
    distinct = steps.select(np.unique(steps.step_hash, return_index=True)[1])
    if len(np.unique(distinct.scene_hash)) < MIN_NOISY_FRACTION * len(distinct.scene_hash):
        return False
    rows = log.observations.rows
    objects = [log.objects[episode] for episode in distinct.episode_index]
    actions = [log.actions[index] or () for index in distinct.scene_index]
    before, after = rows[distinct.scene_index], rows[distinct.scene_index + 1]
    is_at_rest = (
        (compute_argument_indices(objects, actions, rows.shape[1]) == NON_ARGUMENT)
        & (before >= 0)
        & (after >= 0)
    )
    for column in log.observations.columns.values():
        if column.ndim > 1 or column.dtype.kind == "U":
            continue
        changes = np.abs(column[after[is_at_rest]] - column[before[is_at_rest]])
        changes = changes[~np.isnan(changes)]
        if len(changes) < MIN_NOISE_SAMPLE_COUNT or np.mean(changes > 0) < MIN_NOISY_FRACTION:
            continue
        if np.median(changes) < MAX_NOISE_TO_RANGE_RATIO * (np.nanmax(column) - np.nanmin(column)):
            return True
    return False


def _merge_repeatable_sources(steps: StepSequence, sources: np.ndarray) -> np.ndarray:
    """Return each step's group, shape (step_count,).

    Sources that may be equal by coincidence share one group. Those are the sources with little
    information, and single episodes whose first scene also starts a different episode.
    """
    members = defaultdict(list)
    for index, source in enumerate(sources.tolist()):
        members[source].append(index)
    contents = {
        source: tuple(steps.step_hash[indices].tolist()) for source, indices in members.items()
    }
    distinct_contents = {content: source for source, content in contents.items()}
    step_counts = Counter(step for content in distinct_contents for step in content)
    start_counts = Counter(
        steps.scene_hash[members[source][0]] for source in distinct_contents.values()
    )
    total_count = step_counts.total()
    min_information = math.log(len(members) ** 2 / MAX_COINCIDENCE_PROBABILITY)
    repeatable = []
    for source, indices in members.items():
        information = sum(math.log(total_count / step_counts[step]) for step in contents[source])
        is_one_episode = steps.episode_index[indices[0]] == steps.episode_index[indices[-1]]
        if information < min_information or (
            is_one_episode and start_counts[steps.scene_hash[indices[0]]] > 1
        ):
            repeatable.append(source)
    return np.where(np.isin(sources, repeatable), min(repeatable, default=0), sources)


def _match_groups(
    steps: StepSequence, groups: np.ndarray, segment_ends: Sequence[int]
) -> np.ndarray:
    """Return which steps copy steps of an earlier group, shape (step_count,).

    Args:
        steps: The steps, sorted by group.
        groups: Each step's group, shape (step_count,).
        segment_ends: The end positions of consecutive segments. A match of a whole segment is a
            copy at any length.
    """
    if groups[0] == groups[-1]:
        return np.zeros(len(groups), bool)
    return _CopyMatcher(steps, groups, segment_ends).find_copies()


class _CopyMatcher:
    """Greedily matches runs of steps against earlier groups. Takes `_match_groups`'s arguments."""

    def __init__(
        self, steps: StepSequence, groups: np.ndarray, segment_ends: Sequence[int]
    ) -> None:
        step_count = len(groups)
        is_start = np.diff(steps.episode_index, prepend=-1) != 0
        self._groups = groups
        self._group_ends: list[int] = np.searchsorted(groups, groups, side="right").tolist()
        self._hashes: list[int] = steps.step_hash.tolist()
        self._is_boundary: list[bool] = np.append(is_start, True).tolist()

        self._window_length = 2 * _find_longest_repeat(steps, groups, is_start) + 1
        self._windows = _hash_windows(steps.step_hash, groups, self._window_length).tolist()
        self._positions_by_window = defaultdict(list)
        for position, window in enumerate(self._windows):
            self._positions_by_window[window].append(position)

        _, step_ids, counts = np.unique(steps.step_hash, return_inverse=True, return_counts=True)
        information = np.log(step_count / counts[step_ids])
        self._cumulative_information = np.append(0, np.cumsum(information)).tolist()
        # If one scene starts different episodes, the environment is discrete, and a short log
        # underestimates its repetitions.
        first_steps = steps.select(np.flatnonzero(is_start))
        is_discrete = len(np.unique(first_steps.scene_hash)) < len(np.unique(first_steps.step_hash))
        self._min_information = (
            math.log(step_count**2 / MAX_COINCIDENCE_PROBABILITY) if is_discrete else 0.0
        )

        self._matched_segments: set[tuple[int, int]] = set()
        self._segments_by_first_step = defaultdict(list)
        segments = pairwise([0, *segment_ends])
        longest_first = sorted(segments, key=lambda segment: segment[0] - segment[1])
        for start, end in longest_first:
            if start < end:
                self._segments_by_first_step[self._hashes[start]].append((start, end))

    def find_copies(self) -> np.ndarray:
        """Return which steps are copies, shape (step_count,)."""
        is_copy = np.zeros(len(self._hashes), bool)
        position = self._group_ends[0]
        while position < len(self._hashes):
            follows_copy = is_copy[position - 1]
            starts_group = self._groups[position - 1] != self._groups[position]
            length = self._match_run(position, follows_copy)
            if not length and (follows_copy or starts_group):
                length = self._match_segment(position)
            is_copy[position : position + length] = True
            position += max(length, 1)
        return is_copy

    def _match_run(self, position: int, follows_copy: bool) -> int:
        """Return the length of the longest copied run from `position`, or 0 if it may be chance."""
        window = self._windows[position]
        length = 0
        for original in self._positions_by_window[window] if window else ():
            if self._group_ends[original] > position:
                break
            if self._is_boundary[position] or self._is_boundary[original] or follows_copy:
                length = max(length, self._measure_overlap(position, original))
        information = (
            self._cumulative_information[position + length] - self._cumulative_information[position]
        )
        if length < self._window_length or information < self._min_information:
            return 0
        return length

    def _match_segment(self, position: int) -> int:
        """Return the length of a whole segment copied at `position`, or 0.

        A segment is matched at most once per group.
        """
        for start, end in self._segments_by_first_step[self._hashes[position]]:
            key = (self._groups[position], start)
            if key in self._matched_segments or self._group_ends[start] > position:
                continue
            if self._measure_overlap(position, start) >= end - start:
                self._matched_segments.add(key)
                return end - start
        return 0

    def _measure_overlap(self, position: int, original: int) -> int:
        """Return the length of the equal run from both, truncated to an episode's end in either."""
        max_length = min(
            self._group_ends[position] - position, self._group_ends[original] - original
        )
        length = 0
        for offset in range(max_length):
            if self._hashes[position + offset] != self._hashes[original + offset]:
                break
            if self._is_boundary[position + offset + 1] or self._is_boundary[original + offset + 1]:
                length = offset + 1
        return length


def _find_longest_repeat(steps: StepSequence, groups: np.ndarray, is_start: np.ndarray) -> int:
    """Return the length of the longest episode prefix that recurs in another episode of its group.

    In a group of one episode, a second occurrence in that episode counts.
    """
    hashes = steps.step_hash
    is_single_episode = np.bincount(groups[is_start])[groups] == 1
    occurrence_ids = np.where(is_single_episode, np.arange(len(hashes)), steps.episode_index)

    def has_no_repeat(length: int) -> bool:
        windows = _hash_windows(hashes, groups, length)
        _, first, inverse = np.unique(
            windows + groups.astype(np.uint64), return_index=True, return_inverse=True
        )
        is_repeated = (
            np.bincount(inverse, weights=occurrence_ids != occurrence_ids[first[inverse]]) > 0
        )
        return not np.any(is_start & (windows != 0) & is_repeated[inverse])

    return bisect_left(range(1, len(hashes) + 1), True, key=has_no_repeat)


def _hash_windows(hashes: np.ndarray, groups: np.ndarray, length: int) -> np.ndarray:
    """Return a polynomial hash of `length` steps from each position, or 0 across a group's end."""
    powers = np.cumprod(np.full(len(hashes), _HASH_BASE))
    prefix_sums = np.append(np.uint64(0), np.cumsum(hashes * powers))
    starts = np.arange(max(len(hashes) - length + 1, 0))
    starts = starts[groups[starts] == groups[starts + length - 1]]
    windows = np.zeros(len(hashes), np.uint64)
    windows[starts] = (prefix_sums[starts + length] - prefix_sums[starts]) * powers[::-1][starts]
    return windows
