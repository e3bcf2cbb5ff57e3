"""Parsing a time column as seconds."""

from typing import Literal

import numpy as np
import polars as pl

from affordance.io.tables import cells
from affordance.io.tables.table import Table, find_first_index

Unit = Literal["s", "ms", "us", "ns", "days"]
_UNITS_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_SECONDS_PER_DAY = 86_400
_DATETIME_PATTERN = r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d"
_DATETIME_FORMATS = ("%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%dT%H:%M")
_FORMAT_SAMPLE_SIZE = 100
_SERIAL_DATE_RANGES = ((35_000, 75_000), (730_000, 770_000))
"""This century in days, from the epoch of spreadsheets and from that of MATLAB."""
_MIN_SAMPLE_INTERVAL_SECONDS = 9e-4
"""Slightly less than the interval at 1 kHz."""


def parse_seconds(table: Table, name: str, unit: Unit | None = None) -> np.ndarray:
    """Return column `name` in seconds, with NaN for empty cells.

    Args:
        table: The table with the column.
        name: A column of numbers, or of dates with times.
        unit: The unit of numbers, by default seconds. Dates ignore it.
    """
    column = table[name]
    is_text = column.dtype == pl.String
    sample = column.drop_nulls().head(_FORMAT_SAMPLE_SIZE)
    if is_text and sample.str.contains(_DATETIME_PATTERN).any():
        table = table.add_columns([_parse_datetimes(table, name)])
    values = cells.parse_numbers(table, name)
    if table[name].dtype.is_temporal():
        return values
    if unit == "days":
        return np.round(values * _SECONDS_PER_DAY, 3)  # Spreadsheets resolve milliseconds.
    if unit is None and is_text and _may_be_days(values):
        row = find_first_index(values > 0) or 0
        raise table.create_error(
            row,
            f"{name!r} is {column[row]}, which may be seconds, or a date or time that a "
            "spreadsheet saved as a serial number of days. Save it as in 2024-03-01 10:00:00.5, "
            'or state time_unit = "days" or "s" in a description',
        )
    return values / _UNITS_PER_SECOND[unit or "s"]


def _parse_datetimes(table: Table, name: str) -> pl.Series:
    column = table[name]
    texts = column.str.replace(" ", "T").str.replace(",", ".").str.replace("Z$", "+00:00")
    candidates = [
        texts.str.to_datetime(datetime_format, time_zone="UTC", strict=False)
        for datetime_format in _DATETIME_FORMATS
    ]
    datetimes = pl.select(pl.coalesce(candidates)).to_series().alias(name)
    row = find_first_index(datetimes.is_null() & column.is_not_null())
    if row is not None:
        raise table.create_error(
            row, f"{name!r} must be a time such as 2024-03-01T10:00:00.5, not {column[row]!r:.60}"
        )
    return datetimes


def _may_be_days(values: np.ndarray) -> bool:
    """Return whether `values` resemble serial dates or times of day, too dense for seconds."""
    times = values[~np.isnan(values)]
    if not len(times):
        return False
    minimum, maximum = times.min(), times.max()
    if minimum == maximum:
        return False
    if any(start <= minimum and maximum <= end for start, end in _SERIAL_DATE_RANGES):
        return bool(maximum - minimum < 1) or _is_too_dense(np.sort(times))
    # Times since the start of a skill are below 1 too. Their scenes have no time, and sorting
    # would interleave them.
    is_time_of_day = bool(minimum >= 0 and maximum < 1) and len(times) == len(values)
    return is_time_of_day and _is_too_dense(times)


def _is_too_dense(times: np.ndarray) -> bool:
    intervals = np.abs(np.diff(times))
    return float(np.median(intervals[intervals > 0])) < _MIN_SAMPLE_INTERVAL_SECONDS
