"""Detecting and imputing sensor dropouts: empty cells, and sentinel values such as -999.

A dropout ends regardless of the actions. A meaningful absence, such as the load of an empty
gripper, ends only after particular actions, and is not imputed.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from affordance.data.log import Log
from affordance.data.observations import ObservationTable, compute_presence_mask
from affordance.data.roles import compute_argument_indices, compute_role_ids

MIN_DROPOUT_COUNT = 20
"""The dropouts needed to identify a sentinel value. Fewer are removed as outliers."""
MAX_SAMPLE_COUNT = 100_000
MAX_IMAGE_SAMPLE_COUNT = 500
DISTANT_SENTINEL_RANGES = 50
"""A value this many ranges of the other values away from them is a sentinel even if it persists."""
DEPTH_SENTINEL_RANGES = 3
"""The same for a value that appears at varying pixels of a depth image."""
MIN_SENTINEL_JUMP_FRACTION = 0.05
"""The least fraction of that range by which a sentinel differs from the preceding reading."""
MAX_DROPOUT_RATE_DIFFERENCE = 0.5
"""If the rate of absences differs by more between contexts, actions cause them."""


@dataclass(frozen=True)
class Imputation:
    """A log's observations with the dropouts imputed in both directions.

    Attributes:
        sentinel_values: The value that was treated as no reading, for each column that has one.
        forward_filled: Each dropout has the preceding reading.
        backward_filled: Each dropout has the following reading.
        imputed_rows: The rows of the dropouts, for each column that has any.
        one_sided_rows: Those at an episode's start or end, where one reading serves for both.
    """

    sentinel_values: Mapping[str, float]
    forward_filled: ObservationTable
    backward_filled: ObservationTable
    imputed_rows: Mapping[str, np.ndarray]
    one_sided_rows: Mapping[str, np.ndarray]


@dataclass(frozen=True)
class MissingValueDetector:
    """Distinguishes dropouts from meaningful absences. All masks have shape (scene, object)."""

    log: Log

    def find_sentinel_values(self) -> dict[str, float]:
        """Return the value that stands for "no reading", for each column that has one."""
        scene_columns = self.log.observations.columns
        frame_columns = self.log.frame_table.observations.columns if self.log.frame_table else {}
        # A tracker may lose objects only while they move.
        frame_sentinels = {
            name: value
            for name, value, other_values in _propose_sentinels(frame_columns)
            if name in scene_columns
            and value not in scene_columns[name]
            and _is_distant(value, other_values, DISTANT_SENTINEL_RANGES)
        }
        scene_sentinels = {
            name: value
            for name, value, other_values in _propose_sentinels(scene_columns)
            if self._is_sentinel(scene_columns[name], value, other_values)
        }
        return frame_sentinels | scene_sentinels

    def impute(self, sentinel_values: Mapping[str, float]) -> Imputation:
        """Fill each dropout with the same object's nearest reading in the episode."""
        observations = mask_sentinel_values(self.log.observations, sentinel_values)
        rows = observations.rows
        forward_columns, backward_columns = dict(observations.columns), dict(observations.columns)
        imputed_rows, one_sided_rows = {}, {}
        is_first_scene = np.diff(self.log.episode, prepend=-1) != 0
        for name, column in observations.columns.items():
            is_known = np.append(compute_presence_mask(column), False)[rows]
            # A column that no episode starts with is an action's measured effect.
            if is_known[rows >= 0].all() or not is_known[is_first_scene].any():
                continue
            previous_rows, next_rows = find_nearest_observed_rows(rows, is_known, self.log.episode)
            is_missing = (rows >= 0) & ~is_known & ((previous_rows >= 0) | (next_rows >= 0))
            if not is_missing.any() or not self._is_action_independent(is_missing, is_known):
                continue
            missing_rows = rows[is_missing]
            previous_rows, next_rows = previous_rows[is_missing], next_rows[is_missing]
            imputed_rows[name] = missing_rows
            one_sided_rows[name] = missing_rows[(previous_rows < 0) | (next_rows < 0)]
            forward_columns[name] = _fill_rows(column, missing_rows, previous_rows, next_rows)
            backward_columns[name] = _fill_rows(column, missing_rows, next_rows, previous_rows)
        return Imputation(
            sentinel_values,
            ObservationTable(rows, forward_columns),
            ObservationTable(rows, backward_columns),
            imputed_rows,
            one_sided_rows,
        )

    def _is_sentinel(self, column: np.ndarray, value: float, other_values: np.ndarray) -> bool:
        is_distant = _is_distant(value, other_values, DISTANT_SENTINEL_RANGES)
        if column.ndim > 1:
            return is_distant or (
                column.ndim == 3
                and _is_distant(value, other_values, DEPTH_SENTINEL_RANGES)
                and self._has_varying_pixels(column, value)
            )
        readings = np.append(column, np.nan)[self.log.observations.rows]
        is_missing = readings == value
        is_known = (readings != value) & ~np.isnan(readings)
        if is_distant:
            return self._is_action_independent(is_missing, is_known)

        is_onset = self._find_transitions(is_known, is_missing)
        if is_onset.sum() < MIN_DROPOUT_COUNT:
            return False
        recovery_count = self._find_transitions(is_missing, is_known).sum()
        persistence_count = self._find_transitions(is_missing, is_missing).sum()
        median_jump = np.median(np.abs(readings[:-1][is_onset] - value))
        value_range = np.ptp(np.quantile(other_values, [0.05, 0.95]))
        return bool(
            recovery_count > persistence_count
            and median_jump > MIN_SENTINEL_JUMP_FRACTION * value_range
            and not _has_low_rate_context(*self._count_transitions(is_known, is_missing))
            and self._is_action_independent(is_missing, is_known)
        )

    def _has_varying_pixels(self, images: np.ndarray, value: float) -> bool:
        """Return whether the pixels with `value` mostly differ between consecutive observations."""
        rows = self.log.observations.rows
        is_tracked = self._find_transitions(rows >= 0, rows >= 0)
        stride = is_tracked.sum() // MAX_IMAGE_SAMPLE_COUNT + 1
        mask_before = images[rows[:-1][is_tracked][::stride]] == value
        mask_after = images[rows[1:][is_tracked][::stride]] == value
        differing_count = (mask_before != mask_after).any(axis=(1, 2)).sum()
        affected_count = (mask_before | mask_after).any(axis=(1, 2)).sum()
        return bool(2 * differing_count > affected_count)

    def _is_action_independent(self, is_missing: np.ndarray, is_known: np.ndarray) -> bool:
        """Return whether the absences end in every context, and no context reliably starts one."""
        if _has_low_rate_context(*self._count_transitions(is_missing, is_known)):
            return False
        onset_counts, unchanged_counts = self._count_transitions(is_known, is_missing)
        total_counts = onset_counts + unchanged_counts
        rates = (onset_counts / np.maximum(total_counts, 1))[total_counts >= MIN_DROPOUT_COUNT]
        return not (len(rates) and np.ptp(rates) > MAX_DROPOUT_RATE_DIFFERENCE)

    def _count_transitions(
        self, source: np.ndarray, target: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Count, for each context, the steps from `source` to `target` and within `source`."""
        context_count = self._context_ids.max(initial=0) + 1
        changed_ids = self._context_ids[self._find_transitions(source, target)]
        unchanged_ids = self._context_ids[self._find_transitions(source, source)]
        return (
            np.bincount(changed_ids, minlength=context_count),
            np.bincount(unchanged_ids, minlength=context_count),
        )

    def _find_transitions(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Mark where `source` holds in a scene and `target` in the episode's next scene."""
        return source[:-1] & target[1:] & (np.diff(self.log.episode) == 0)[:, None]

    @cached_property
    def _context_ids(self) -> np.ndarray:
        """Shape (scene - 1, object). An identifier for each pair of skill and argument index."""
        log = self.log
        actions = [action or ("",) for action in log.actions[:-1]]
        object_names = [log.objects[episode_index] for episode_index in log.episode[:-1]]
        object_count = log.observations.rows.shape[1]
        argument_indices = compute_argument_indices(object_names, actions, object_count)
        _, skill_indices = np.unique([action[0] for action in actions], return_inverse=True)
        return compute_role_ids(skill_indices, argument_indices)


def impute_dropouts(log: Log) -> Imputation:
    """Detect the sentinel values of `log`, and impute its dropouts."""
    detector = MissingValueDetector(log)
    return detector.impute(detector.find_sentinel_values())


def mask_sentinel_values(
    observations: ObservationTable, sentinel_values: Mapping[str, float]
) -> ObservationTable:
    """Return `observations` with NaN in place of each column's sentinel value."""
    columns = dict(observations.columns)
    for name, column in observations.columns.items():
        if name in sentinel_values and column.dtype.kind == "f":
            columns[name] = np.where(column == sentinel_values[name], np.nan, column)
    return ObservationTable(observations.rows, columns)


def find_nearest_observed_rows(
    rows: np.ndarray, is_observed: np.ndarray, episode_indices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of each object's latest and next observation in the same episode, or -1.

    Args:
        rows: Shape (scene, object), like both results.
        is_observed: Shape (scene, object). An observed entry is its own latest and next one.
        episode_indices: Shape (scene,).
    """

    def get_rows(scene_indices: np.ndarray) -> np.ndarray:
        is_same_episode = episode_indices[scene_indices] == episode_indices[:, None]
        is_valid = np.take_along_axis(is_observed, scene_indices, 0) & is_same_episode
        return np.where(is_valid, np.take_along_axis(rows, scene_indices, 0), -1)

    scenes = np.arange(len(rows))[:, None]
    previous_scenes = np.maximum.accumulate(np.where(is_observed, scenes, 0))
    next_scenes = np.minimum.accumulate(np.where(is_observed, scenes, len(rows) - 1)[::-1])[::-1]
    return get_rows(previous_scenes), get_rows(next_scenes)


def _fill_rows(
    column: np.ndarray, rows: np.ndarray, source_rows: np.ndarray, fallback_rows: np.ndarray
) -> np.ndarray:
    """Return `column` with `rows` copied from `source_rows`, or if -1 from `fallback_rows`."""
    filled_column = column.copy()
    filled_column[rows] = column[np.where(source_rows >= 0, source_rows, fallback_rows)]
    return filled_column


def _has_low_rate_context(changed_counts: np.ndarray, unchanged_counts: np.ndarray) -> bool:
    """Return whether the change rate of some context is below a quarter of the overall rate."""
    totals = changed_counts + unchanged_counts
    return bool((4 * (changed_counts + 1) * totals.sum() < changed_counts.sum() * totals).any())


def _propose_sentinels(
    columns: Mapping[str, np.ndarray],
) -> Iterator[tuple[str, float, np.ndarray]]:
    """Yield (column name, possible sentinel value, a sample of the column's other values)."""
    for name, column in columns.items():
        if column.dtype.kind != "f":
            continue
        minimum = float(np.fmin.reduce(column, None, initial=np.nan))
        maximum = float(np.fmax.reduce(column, None, initial=np.nan))
        sample = column[:: column.size // MAX_SAMPLE_COUNT + 1]
        for value in sorted({0.0, -1.0, *filter(float.is_integer, (minimum, maximum))}, key=abs):
            if value not in column:
                continue
            other_values = sample[(sample != value) & ~np.isnan(sample)]
            if len(np.unique(other_values)) >= 3:
                yield name, value, other_values


def _is_distant(value: float, other_values: np.ndarray, range_count: float) -> bool:
    """Return whether `value` is over `range_count` times the range of `other_values` from them."""
    return bool(np.abs(other_values - value).min() > range_count * np.ptp(other_values))
