"""Aligning a series whose objects, features or skills have different timestamps.

In a synchronous series, an empty cell means that a value is absent. In an asynchronous one, it
mostly means that the row belongs to another stream, so each sample takes the latest reading of
every stream. Unless stated otherwise, masks and sample indices have shape (sample_count,).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from affordance.data.observations import compute_presence_mask, scatter_rows
from affordance.data.scene import POSITION, ROTATION
from affordance.io.layouts.rows import LongTable
from affordance.io.layouts.segments import Timeline
from affordance.io.tables import cells
from affordance.io.tables.table import check_size

MAX_LOOKAHEAD_PERIODS = 0.25
"""Readings within this fraction of the shortest period belong to one observation of the scene."""


@dataclass(frozen=True)
class ObjectStream:
    """The readings of one object."""

    row_index: np.ndarray
    """The object's row at each sample, or -1."""
    presence: dict[str, np.ndarray]
    """For each feature of the object, which samples have a value."""


@dataclass(frozen=True)
class Aligner:
    """Fills each sample of a series from the streams that have no row at it."""

    observations: LongTable
    timeline: Timeline
    streams: Sequence[ObjectStream]
    has_object: np.ndarray
    """Which samples have a row of any object."""
    stale_seconds: float

    @classmethod
    def from_rows(
        cls, observations: LongTable, timeline: Timeline, stale_seconds: float
    ) -> "Aligner":
        sample_count = len(timeline.time)
        codes, names = cells.factorize_column(observations.table["object"])
        has_value = {
            feature: np.append(compute_presence_mask(column), False)
            for feature, column in observations.columns.items()
        }
        has_object = np.bincount(observations.sample[codes >= 0], minlength=sample_count) > 0
        streams = []
        for code in range(len(names)):
            object_rows = np.flatnonzero(codes == code)
            row_index = np.full(sample_count, -1)
            row_index[observations.sample[object_rows]] = object_rows
            presence = {
                feature: mask[row_index]
                for feature, mask in has_value.items()
                if mask[object_rows].any()
            }
            streams.append(ObjectStream(row_index, presence))
        return cls(observations, timeline, streams, has_object, stale_seconds)

    def has_separate_timestamps(self, has_value: np.ndarray) -> bool:
        """Return whether the samples of `has_value` alternate with the objects', and share few."""
        shared_count = np.count_nonzero(has_value & self.has_object)
        smaller_count = min(np.count_nonzero(has_value), np.count_nonzero(self.has_object))
        shares_few = bool(2 * shared_count < smaller_count)
        return shares_few and (is_sparse(has_value) or is_sparse(self.has_object))

    def are_objects_asynchronous(self, interval_count: int) -> bool:
        """Return whether some object or feature has its own timestamps or its own rate.

        Args:
            interval_count: The number of skill executions. An absence that skills cause cannot
                begin much more often.
        """
        episodes = self.timeline.episode[self.has_object]
        masks = np.array([mask[self.has_object] for mask in self._get_presence_masks()])
        if not len(masks):
            return False
        # Episodes may have different objects, so each is compared with its own densest stream.
        starts = np.flatnonzero(np.diff(episodes, prepend=-1))
        counts = np.add.reduceat(masks, starts, axis=1, dtype=int)
        densest_stream = np.repeat(counts.argmax(axis=0), np.diff(starts, append=len(episodes)))
        has_densest = masks[densest_stream, np.arange(len(episodes))]
        for mask in filter(is_sparse, masks):
            is_offset = 2 * np.count_nonzero(mask & has_densest) < np.count_nonzero(mask)
            if is_offset or _count_gaps(mask) > 2 * interval_count:
                return True
        return False

    def find_label_samples(self, has_value: np.ndarray) -> np.ndarray:
        """Return the samples of the streams on whose rows a column ever has a value.

        At those samples, an empty cell of the column is itself a value.
        """
        masks = [mask for mask in self._get_presence_masks() if np.any(mask & has_value)]
        return np.any([has_value, *masks], axis=0)

    def find_latest(self, is_reading: np.ndarray, *, expires: bool) -> np.ndarray:
        """Return, at each sample, the latest sample of `is_reading` in its episode, or -1.

        With `expires`, a reading is valid for the longer of `stale_seconds` and two periods.
        """
        time, episode = self.timeline.time, self.timeline.episode
        latest = np.maximum.accumulate(np.where(is_reading, np.arange(len(time)), -1))
        is_valid = (latest >= 0) & (episode[latest] == episode)
        if expires:
            max_age_seconds = max(self.stale_seconds, 2 * self.compute_period(is_reading))
            is_valid &= time - time[latest] <= max_age_seconds
        return np.where(is_valid, latest, -1)

    def compute_period(self, is_reading: np.ndarray) -> float:
        """Return the median seconds between readings of one episode, or infinity if undefined."""
        is_same_episode = np.diff(self.timeline.episode[is_reading]) == 0
        intervals = np.diff(self.timeline.time[is_reading])[is_same_episode]
        return float(np.median(intervals)) if len(intervals) else np.inf

    def align_objects(self, is_asynchronous: bool, is_message: np.ndarray) -> LongTable:
        """Return a row at every sample for every object that has a valid reading there.

        Args:
            is_asynchronous: Whether the objects have different timestamps. If not, only the
                samples of `is_message` are filled.
            is_message: The samples that belong to streams without objects.
        """
        observations = self.observations
        object_row_count = sum(np.count_nonzero(stream.row_index >= 0) for stream in self.streams)
        object_codes, _ = cells.factorize_column(observations.table["object"])
        other_rows = np.flatnonzero(object_codes < 0)
        has_duplicates = object_row_count + len(other_rows) < len(observations.sample)
        if has_duplicates or not self.streams:
            # `assemble_log` rejects two rows of one object in a sample, and names both lines.
            return observations
        aligned_row_count = len(self.streams) * len(is_message)
        check_size(f"{observations.table.source}, once aligned,", aligned_row_count, 0)
        shortest_period = min(map(self.compute_period, self._get_presence_masks()))
        lookahead_seconds = 0.0
        if np.isfinite(shortest_period):
            lookahead_seconds = MAX_LOOKAHEAD_PERIODS * shortest_period

        base_rows, samples = [other_rows], [observations.sample[other_rows]]
        value_rows: list[dict[str, np.ndarray]] = [dict.fromkeys(observations.columns, other_rows)]
        for stream in self.streams:
            if is_asynchronous:
                source, feature_sources = self._find_sources(stream, lookahead_seconds)
            else:
                source = self.find_latest(~is_message, expires=True)
                feature_sources = dict.fromkeys(stream.presence, source)
            row_index = np.append(stream.row_index, -1)
            observed = np.flatnonzero(row_index[source] >= 0)
            base_rows.append(row_index[source[observed]])
            samples.append(observed)
            value_rows.append(
                {name: row_index[sources[observed]] for name, sources in feature_sources.items()}
            )

        columns = {}
        for feature, column in observations.columns.items():
            parts = [
                rows.get(feature, np.full(len(stream_samples), -1))
                for rows, stream_samples in zip(value_rows, samples, strict=True)
            ]
            source_rows = np.concatenate(parts)
            filled_rows = np.flatnonzero(source_rows >= 0)
            values = column[source_rows[filled_rows]]
            columns[feature] = scatter_rows(values, filled_rows, len(source_rows))
        aligned = replace(observations, columns={}).select_rows(np.concatenate(base_rows))
        return replace(aligned, columns=columns, sample=np.concatenate(samples))

    def _find_sources(
        self, stream: ObjectStream, lookahead_seconds: float
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Return, at each sample, the source sample (or -1) of the row and of each feature."""
        has_row = stream.row_index >= 0
        is_blank = has_row & ~np.any([np.zeros_like(has_row), *stream.presence.values()], axis=0)
        densest = max(stream.presence.values(), key=np.count_nonzero, default=has_row)
        feature_sources = {}
        for feature, mask in stream.presence.items():
            # A feature that usually shares rows with the densest one is absent, not delayed, in a
            # row that has only the densest one.
            shares_rows = not np.any(mask & ~densest) and not is_sparse(mask[densest])
            is_reading = (densest if shares_rows else mask) | is_blank
            feature_sources[feature] = self._find_nearest(
                is_reading, lookahead_seconds, expires=feature in POSITION + ROTATION
            )
        source = self._find_nearest(has_row, lookahead_seconds, expires=False)
        pose_sources = [
            feature_sources[feature]
            for feature in POSITION + ROTATION
            if feature in feature_sources
        ]
        if pose_sources:
            source = np.where(np.max(pose_sources, axis=0) >= 0, source, -1)
        return source, feature_sources

    def _find_nearest(
        self, is_reading: np.ndarray, lookahead_seconds: float, *, expires: bool
    ) -> np.ndarray:
        """Like `find_latest`, but an object's sample may take a reading that follows it.

        That reading must be within `lookahead_seconds`, and nearer than the latest one.
        """
        time, episode = self.timeline.time, self.timeline.episode
        latest = self.find_latest(is_reading, expires=expires)
        reading_indices = np.where(is_reading, np.arange(len(time)), len(time) - 1)
        following = np.minimum.accumulate(reading_indices[::-1])[::-1]
        delay = time[following] - time
        has_following = is_reading[following] & (episode[following] == episode)
        is_in_lookahead = has_following & (delay <= lookahead_seconds)
        is_nearer = (latest < 0) | (delay < time - time[latest])
        return np.where(self.has_object & is_in_lookahead & is_nearer, following, latest)

    def _get_presence_masks(self) -> list[np.ndarray]:
        """Return the distinct presence masks of features, and of objects without features."""
        masks = []
        for stream in self.streams:
            masks += list(stream.presence.values()) or [stream.row_index >= 0]
        return list({mask.tobytes(): mask for mask in masks}.values())


def is_sparse(mask: np.ndarray) -> bool:
    """Return whether at least half of the readings are followed by an empty sample."""
    return 2 * _count_gaps(mask) >= max(int(np.count_nonzero(mask[:-1])), 1)


def _count_gaps(mask: np.ndarray) -> int:
    return int(np.count_nonzero(mask[:-1] & ~mask[1:]))
