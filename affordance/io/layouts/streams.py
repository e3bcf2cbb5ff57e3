"""The columns of a series as streams: which rows specify skills or facts, and for how long.

Masks and sample indices have shape (sample_count,).
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from affordance.data.scene import FACTS
from affordance.io.layouts.actions import ActionColumn
from affordance.io.layouts.alignment import Aligner, is_sparse
from affordance.io.layouts.description import LogConfig
from affordance.io.layouts.rows import LongTable
from affordance.io.layouts.segments import SkillIntervals, find_labeled_intervals
from affordance.io.standard.atoms import resolve_scene_actions
from affordance.io.standard.steps import find_run_starts
from affordance.io.tables import cells
from affordance.io.tables.table import Table, find_first_index

REPEATED_MESSAGE_ERROR = (
    'this repeats the message before it. Set action.repeats to "new" if that is another attempt, '
    'or to "same" if the skill is published for as long as it runs'
)


@dataclass(frozen=True)
class SeriesStreams:
    """Forward-fills the skills, facts and objects of a series over other streams' rows."""

    table: Table
    sample_of_row: np.ndarray
    aligner: Aligner
    config: LogConfig
    is_blank: np.ndarray
    """The samples that have only a time, which is how an empty message is exported."""
    is_message: np.ndarray
    """The samples that belong to streams without objects."""

    @classmethod
    def from_table(
        cls, table: Table, sample_of_row: np.ndarray, aligner: Aligner, config: LogConfig
    ) -> "SeriesStreams":
        has_object = aligner.has_object
        is_blank, is_message = ~has_object, np.zeros_like(has_object)
        time_column = config.time or table.find_column("time")
        episode_column = config.episode or table.find_column("episode")
        for name in table.columns if time_column else ():
            if name in (time_column, episode_column):
                continue
            has_value = _find_samples_with_value(table[name], sample_of_row, len(has_object))
            is_blank &= ~has_value
            if aligner.has_separate_timestamps(has_value):
                is_message |= has_value & ~has_object
        if is_message.any():
            is_message |= is_blank
        return cls(table, sample_of_row, aligner, config, is_blank, is_message)

    def find_intervals(self, actions: ActionColumn) -> SkillIntervals:
        """Return the skill executions, given the action of each row of `table`."""
        timeline = self.aligner.timeline
        action_codes, action_rows = resolve_scene_actions(
            self.table, actions.codes, actions.actions, self.sample_of_row, len(timeline.time)
        )
        counters = action_codes
        if self.config.step:
            step_codes, _ = cells.factorize_column(self.table[self.config.step])
            counters = step_codes[action_rows]
        has_value = self._get_value_mask(self.config.action_column)
        has_pause_code = bool(np.any(has_value & (action_codes < 0)))
        is_sampled_pause = has_pause_code and is_sparse(has_value)
        is_message_stream = self._has_time and (
            is_sampled_pause or self.aligner.has_separate_timestamps(has_value)
        )
        if is_message_stream or self.config.action.repeats:
            source, counters = self._forward_fill_messages(
                has_value | self.is_blank, action_codes, counters, action_rows
            )
        else:
            raw_intervals = find_labeled_intervals(timeline, action_codes, counters, action_rows)
            is_asynchronous = self._is_asynchronous(len(raw_intervals.row))
            source = self._forward_fill_labels(has_value, is_asynchronous)
        filled_codes = np.append(action_codes, -1)[source]
        filled_counters = np.append(counters, -1)[source]
        return find_labeled_intervals(timeline, filled_codes, filled_counters, action_rows[source])

    def align_rows(self, interval_count: int) -> LongTable:
        """Return the objects' rows, filled in at the samples that belong to other streams."""
        is_asynchronous = self._is_asynchronous(interval_count)
        if not is_asynchronous and not self.is_message.any():
            return self.aligner.observations
        observations = self.aligner.align_objects(is_asynchronous, self.is_message)
        facts_column = self.config.facts or FACTS
        has_facts = self._get_value_mask(facts_column)
        if self.aligner.has_separate_timestamps(has_facts):
            source = self.aligner.find_latest(has_facts, expires=False)
        elif has_facts.any() and not self.config.object:
            source = self._forward_fill_labels(has_facts, is_asynchronous)
        else:
            # With one row per object, each object's facts were filled in together with its row.
            return observations
        fact_rows = np.flatnonzero(self.table[facts_column].is_not_null().to_numpy())
        row_of_sample = np.full(len(has_facts) + 1, -1)
        row_of_sample[self.sample_of_row[fact_rows]] = fact_rows
        source_rows = cells.create_gather_indices(row_of_sample[source[observations.sample]])
        facts = self.table[facts_column].gather(source_rows)
        return observations.add_reserved_columns([facts.alias(FACTS)])

    @property
    def _has_time(self) -> bool:
        return not np.isnan(self.aligner.timeline.time[0])

    def _is_asynchronous(self, interval_count: int) -> bool:
        return self._has_time and self.aligner.are_objects_asynchronous(interval_count)

    def _get_value_mask(self, column: str | None) -> np.ndarray:
        """Return the samples at which `column` has a value. For None (`action.skill`), all do."""
        sample_count = len(self.is_blank)
        if column is None or column not in self.table:
            return np.full(sample_count, column is None)
        return _find_samples_with_value(self.table[column], self.sample_of_row, sample_count)

    def _forward_fill_labels(self, has_value: np.ndarray, is_asynchronous: bool) -> np.ndarray:
        """Return each sample's source sample, or -1, for a column written on objects' rows."""
        is_reading = has_value | ~self.is_message
        if is_asynchronous:
            is_reading &= ~self.aligner.has_object
            is_reading |= self.aligner.find_label_samples(has_value)
        return self.aligner.find_latest(is_reading, expires=False)

    def _forward_fill_messages(
        self,
        is_reading: np.ndarray,
        action_codes: np.ndarray,
        counters: np.ndarray,
        action_rows: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each sample's current message, or -1, and counters that separate executions."""
        repeats = self.config.action.repeats
        if repeats == "new":
            return self.aligner.find_latest(is_reading, expires=False), np.arange(len(action_codes))
        readings = np.flatnonzero(is_reading)
        episodes = self.aligner.timeline.episode[readings]
        is_repeat = ~find_run_starts(episodes, action_codes[readings], counters[readings])
        is_frequent = self.aligner.compute_period(is_reading) <= self.config.stale
        is_periodic = is_frequent and 2 * int(is_repeat.sum()) > len(readings)
        repeat_index = find_first_index(is_repeat & (action_codes[readings] >= 0))
        if repeat_index is not None and not (is_periodic or repeats or self.config.step):
            repeat_row = action_rows[readings[repeat_index]]
            raise self.table.create_error(repeat_row, REPEATED_MESSAGE_ERROR)
        return self.aligner.find_latest(is_reading, expires=is_periodic), counters


def _find_samples_with_value(
    column: pl.Series, sample_of_row: np.ndarray, sample_count: int
) -> np.ndarray:
    """Return which samples have a row with a value in `column`."""
    if column.dtype.is_float():
        column = column.fill_nan(None)
    elif column.dtype == pl.String:
        column = column.replace(["", "NaN", "NA", "N/A", *cells.NULL_TOKENS], None)
    return np.bincount(sample_of_row[column.is_not_null().to_numpy()], minlength=sample_count) > 0
