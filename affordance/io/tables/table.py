"""A table that records each row's source location, so that errors can name a file and a line."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from affordance.data.scene import format_choices, normalize_name
from planner.core.errors import DeepsymError

FILE = "@@file"
"""The internal column of each row's index into `Table.origins`."""
LINE = "@@line"
"""The internal column of each row's one-based position in its origin."""
MAX_ROWS = 20_000_000
MAX_COLUMNS = 5_000


@dataclass(frozen=True)
class Origin:
    """The file or in-memory object from which rows were read."""

    name: str
    unit: str = "line"
    """The unit of `LINE` in this origin, such as "line" or "row"."""


@dataclass(frozen=True)
class SourceLocation:
    """The location of a row, formatted lazily because only error messages need it."""

    table: "Table"
    row: int

    def __str__(self) -> str:
        origin = self.table.origins[self.table[FILE][self.row]]
        return f"{origin.name}, {origin.unit} {self.table[LINE][self.row]}"


@dataclass(frozen=True)
class Table:
    """An immutable table. `dataframe` has the user's columns, and `FILE` and `LINE`."""

    dataframe: pl.DataFrame
    origins: tuple[Origin, ...]
    decimal: str | None = None
    """The decimal mark, if the user has stated it."""

    @classmethod
    def from_columns(
        cls, columns: Sequence[pl.Series], origin: Origin, lines: pl.Series | None = None
    ) -> "Table":
        """Return a table with normalized column names and without empty rows.

        Args:
            columns: The user's columns, of equal length.
            origin: The source of all rows.
            lines: Each row's position in `origin`. By default, rows are numbered from 1.
        """
        row_count = len(columns[0]) if columns else 0
        check_size(origin.name, row_count, len(columns))
        columns_by_name: dict[str, pl.Series] = {}
        for column in columns:
            name = normalize_name(column.name.strip())
            if name in columns_by_name:
                raise DeepsymError(
                    f"{origin.name} has two columns named {name!r}: rename or remove one"
                )
            columns_by_name[name] = column
        if lines is None:
            lines = pl.int_range(1, row_count + 1, eager=True)
        dataframe = pl.DataFrame({**columns_by_name, LINE: lines.cast(pl.Int64)})
        dataframe = dataframe.with_columns(pl.lit(0, pl.UInt32).alias(FILE))
        if columns and all(column.has_nulls() for column in columns):
            has_value = np.any([column.is_not_null().to_numpy() for column in columns], axis=0)
            dataframe = dataframe.filter(has_value)
        return cls(dataframe, (origin,))

    @property
    def source(self) -> str:
        """The name of the table in error messages."""
        other_count = len(self.origins) - 1
        suffix = f" and {other_count} more file(s)" if other_count else ""
        return self.origins[0].name + suffix

    @property
    def columns(self) -> list[str]:
        """The names of the user's columns."""
        return [name for name in self.dataframe.columns if name not in (FILE, LINE)]

    def __len__(self) -> int:
        return self.dataframe.height

    def __contains__(self, column: str) -> bool:
        return column in self.dataframe

    def __getitem__(self, column: str) -> pl.Series:
        return self.dataframe.get_column(column)

    def resolve_column(self, name: str) -> str:
        """Return the column that `name` denotes in any letter case, which must be unique."""
        if name in self:
            return name
        matches = [column for column in self.columns if column.lower() == name.strip().lower()]
        if len(matches) == 1:
            return matches[0]
        suggestions = matches or difflib.get_close_matches(name, self.columns, n=1)
        hint = f" Is it {' or '.join(map(repr, suggestions))}?" if suggestions else ""
        raise DeepsymError(
            f"{self.source} has no column {name!r}.{hint} "
            f"Its columns are: {format_choices(self.columns)}"
        )

    def find_column(self, name: str) -> str | None:
        """Return the first column whose name in lower case is `name`, or None."""
        return next((column for column in self.columns if column.lower() == name), None)

    def match_column_case(self, names: Iterable[str]) -> "Table":
        """Return the table with the columns that `names` denote renamed to exactly `names`."""
        current_names = {name: self.resolve_column(name) for name in names}
        renamed = [self[current].alias(name) for name, current in current_names.items()]
        return self.drop_columns(current_names.values()).add_columns(renamed)

    def drop_data_columns(self) -> "Table":
        """Return the table with only the source locations of its rows."""
        return self.drop_columns(self.columns)

    def select_rows(self, rows: np.ndarray) -> "Table":
        """Return the rows that an index array or a boolean mask selects."""
        dataframe = self.dataframe.filter(rows) if rows.dtype == bool else self.dataframe[rows]
        return replace(self, dataframe=dataframe)

    def add_columns(self, columns: Iterable[pl.Series]) -> "Table":
        """Return the table with `columns`, which replace existing ones of the same name."""
        return replace(self, dataframe=self.dataframe.with_columns(columns))

    def drop_columns(self, names: Iterable[str]) -> "Table":
        """Return the table without the columns `names`. Unknown names are ignored."""
        dropped_names = set(names)
        columns = [column for column in self.dataframe if column.name not in dropped_names]
        return replace(self, dataframe=pl.DataFrame(columns))

    def locate_row(self, row: int | np.integer) -> SourceLocation:
        return SourceLocation(self, int(row))

    def create_error(self, row: int | np.integer, message: str) -> DeepsymError:
        """Return an error whose `message` is prefixed with the source location of `row`."""
        return DeepsymError(f"{self.locate_row(row)}: {message}")


def check_size(source: str, row_count: int, column_count: int) -> None:
    """Reject the table `source` if it exceeds `MAX_ROWS` or `MAX_COLUMNS`."""
    limits = ((row_count, MAX_ROWS, "rows"), (column_count, MAX_COLUMNS, "columns"))
    for count, limit, unit in limits:
        if count > limit:
            raise DeepsymError(f"{source} has {count:,} {unit}, past the limit of {limit:,}")


def find_first_index(mask: np.ndarray | pl.Series) -> int | None:
    """Return the first index at which `mask` is true, or None. A null counts as false."""
    array = mask.fill_null(False).to_numpy() if isinstance(mask, pl.Series) else mask
    return int(array.argmax()) if array.any() else None
