"""Converting in-memory data frames and records to tables."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from affordance.io.tables import cells
from affordance.io.tables.features import create_array_column
from affordance.io.tables.table import Origin, Table, check_size
from planner.core.errors import DeepsymError


def convert_dataframe(dataframe: Any) -> Table:
    """Return a polars or pandas data frame as a table. A named pandas index becomes columns."""
    origin = Origin("the data frame", "row")
    if isinstance(dataframe, pl.DataFrame | pl.LazyFrame):
        return Table.from_columns(dataframe.lazy().collect().get_columns(), origin)
    if any(name is not None and name not in dataframe.columns for name in dataframe.index.names):
        dataframe = dataframe.reset_index()
    columns = [_convert_pandas_series(str(name), column) for name, column in dataframe.items()]
    return Table.from_columns(columns, origin)


def convert_records(
    records: Sequence[Any], origin: Origin, lines: pl.Series | None = None
) -> Table:
    """Return a table with one row per record.

    Args:
        records: Mappings from column names to values.
        origin: The source of the records.
        lines: Each record's position in `origin`. By default, records are numbered from 1.
    """
    for index, record in enumerate(records):
        if not isinstance(record, dict | Mapping):
            position = index + 1 if lines is None else lines[index]
            raise DeepsymError(
                f"{origin.name}, {origin.unit} {position}: "
                f"a row maps column names to values, unlike {record!r:.60}"
            )
    names = sorted(set().union(*records), key=str)
    check_size(origin.name, len(records), len(names))
    columns = [create_series(str(name), [record.get(name) for record in records]) for name in names]
    return Table.from_columns(columns, origin, lines)


def create_series(name: str, values: list[Any]) -> pl.Series:
    """Return `values` as a column. Mixed types become text, so that parsing names the bad row."""
    value_types = set(map(type, values)) - {type(None)}
    if value_types <= {str}:
        return pl.Series(name, values, pl.String)
    if value_types == {int}:
        return pl.Series(name, values, strict=False)
    if all(issubclass(value_type, Real | np.bool_) for value_type in value_types):
        return pl.Series(name, np.array(values, float), nan_to_null=True)
    if value_types <= {np.ndarray, list, tuple}:
        array = _try_stack_numbers([value for value in values if value is not None])
        if array is not None:
            is_present = np.array([value is not None for value in values])
            return create_array_column(name, array, is_present)
    return pl.Series(name, [_format_cell(value) for value in values], pl.String)


def _convert_pandas_series(name: str, column: Any) -> pl.Series:
    """Convert a pandas series without pyarrow, which `pl.from_pandas` needs."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biufmM":
        return pl.Series(name, column.to_numpy())
    series = create_series(name, column.astype(object).where(column.notna(), None).tolist())
    if column.dtype.name == "category":
        return cells.convert_to_text(series).cast(pl.Categorical)
    return series


def _try_stack_numbers(values: list[Any]) -> np.ndarray | None:
    """Return `values` as one float array, or None if they are ragged, empty or not numeric."""
    try:
        array = np.array(values)
    except ValueError:
        return None
    return array.astype(float) if array.dtype.kind in "biuf" and array.size else None


def _format_cell(value: Any) -> str | None:
    if isinstance(value, Iterable) and not isinstance(value, str):
        return cells.format_json(value)
    is_missing = value is None or value != value  # Only NaN differs from itself.
    return None if is_missing else str(value)
