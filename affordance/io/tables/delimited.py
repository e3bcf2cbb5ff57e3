"""Reading delimited text such as CSV.

A file may have any common separator, title lines, empty rows, trailing separators and a total row.
"""

import csv
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from affordance.io.tables.summaries import drop_summary_row
from affordance.io.tables.table import Origin, Table, check_size, find_first_index
from planner.core.errors import DeepsymError

SEPARATORS = (",", ";", "\t", "|", " ")
"""A space denotes any run of white space."""
MAX_HEADER_SEARCH_LINES = 50
"""The number of leading lines that are searched for the header."""
_EXTRA_COLUMN_COUNT = 4
"""Cells parsed past the last column, to distinguish trailing separators from surplus values."""


@dataclass(frozen=True)
class Dialect:
    """The stated properties of a file. All others are detected."""

    expected: Collection[str] = ()
    """The column names that identify the header."""
    columns: Sequence[str] = ()
    """The column names of a file that has no header."""
    separator: str | None = None


class _SplitLine(NamedTuple):
    """One of the leading lines, split at one candidate separator."""

    line_index: int
    separator: str
    cells: list[str]


def read_delimited(content: str, name: str, dialect: Dialect) -> Table:
    """Parse `content` into text columns. `name` identifies the file in error messages."""
    *leading_lines, remainder = (content + "\n").split("\n", MAX_HEADER_SEARCH_LINES)
    skipped_count, separator, header = _detect_header(leading_lines, name, dialect)
    check_size(name, content.count("\n") - skipped_count, len(header))
    body = "\n".join([*leading_lines[skipped_count:], remainder])
    column_count = len(header) + _EXTRA_COLUMN_COUNT
    columns, lines = _parse_body(body, name, separator, column_count, skipped_count + 1)
    _check_unnamed_columns(columns, header, name, lines)
    named_columns = [
        column.alias(title) for column, title in zip(columns, header, strict=False) if title
    ]
    table = Table.from_columns(named_columns, Origin(name), lines)
    table = _drop_comment_rows(table, [column.name for column in named_columns])
    return drop_summary_row(table)


def _parse_body(
    body: str, name: str, separator: str, column_count: int, first_line: int
) -> tuple[list[pl.Series], pl.Series]:
    """Return `column_count` trimmed text columns, and the line number of each row."""
    if separator == " ":
        body, separator = _convert_whitespace_to_tabs(body), "\t"
    elif ' "' in body:
        body = re.sub(f'{re.escape(separator)} +"(?!")', f'{separator}"', body)
    placeholder_header = separator.join(map(str, range(column_count)))
    try:
        dataframe = pl.read_csv(
            f"{placeholder_header}\n{body}".encode(),
            separator=separator,
            infer_schema=False,
            truncate_ragged_lines=True,
        )
    except pl.exceptions.PolarsError as error:
        raise _create_parse_error(body, name, first_line, str(error).splitlines()[0]) from error
    lines = pl.int_range(first_line, first_line + dataframe.height, eager=True)
    if dataframe.height != body.count("\n"):  # A quoted cell contains line breaks.
        count_breaks = pl.sum_horizontal(pl.all().str.count_matches("\n"))
        break_counts = dataframe.select(count_breaks).to_series()
        lines += break_counts.cum_sum() - break_counts
    return dataframe.select(pl.all().str.strip_chars().replace("", None)).get_columns(), lines


def _check_unnamed_columns(
    columns: Sequence[pl.Series], header: Sequence[str], name: str, lines: pl.Series
) -> None:
    """Reject values in an unnamed column, other than the first, which is a row index."""
    for index, column in enumerate(columns):
        is_unnamed = index >= len(header) or (index > 0 and not header[index])
        if not is_unnamed:
            continue
        row = find_first_index(column.is_not_null())
        if row is not None:
            raise DeepsymError(
                f"{name}, line {lines[row]}: cell {index + 1} holds {column[row]!r:.60}, but no "
                "column is named there. Put quotes around a cell that holds the separator, as in "
                '"put(a, b)" or "0,5"'
            )


def _detect_header(
    leading_lines: Sequence[str], name: str, dialect: Dialect
) -> tuple[int, str, Sequence[str]]:
    """Return the number of lines before the first row, the separator and the column names."""
    lines = leading_lines if dialect.columns else [line.lstrip("#%") for line in leading_lines]
    separators = [dialect.separator] if dialect.separator else SEPARATORS
    candidates = [line for separator in separators for line in _split_lines(lines, separator)]
    if not candidates:
        raise DeepsymError(
            f"{name} is empty, or has no header in its first {MAX_HEADER_SEARCH_LINES} lines"
        )
    if dialect.columns:
        rows = [line for line in candidates if not lines[line.line_index].startswith("#")]
        first_row = _find_first_data_row(rows or candidates, name, len(dialect.columns))
        return first_row.line_index, first_row.separator, dialect.columns
    expected_names = {column.lower() for column in dialect.expected}

    def score_header(line: _SplitLine) -> tuple[int, bool, bool, int]:
        match_count = len(expected_names & {cell.lower() for cell in line.cells})
        return match_count, line.separator != " ", len(line.cells) > 1, -line.line_index

    line_index, separator, header = max(candidates, key=score_header)
    first_name = "" if header[0] == "Unnamed: 0" else header[0]  # The index column of pandas.
    return line_index + 1, separator, [first_name, *header[1:]]


def _find_first_data_row(rows: Sequence[_SplitLine], name: str, column_count: int) -> _SplitLine:
    """Return the first row, split at the separator that most often gives `column_count` cells."""
    separators = [row.separator for row in rows if len(row.cells) == column_count]
    if not separators:
        longest_row = max(rows, key=lambda row: len(row.cells))
        raise DeepsymError(
            f"{name}, line {longest_row.line_index + 1}: {len(longest_row.cells)} cells, "
            f"but `columns` names {column_count}"
        )
    separator = max(separators, key=separators.count)
    return next(
        row for row in rows if row.separator == separator and len(row.cells) > column_count / 2
    )


def _split_lines(lines: Sequence[str], separator: str) -> list[_SplitLine]:
    """Return the `lines` that have at least one cell when they are split at `separator`."""
    if separator == " ":
        lines = _convert_whitespace_to_tabs("\n".join(lines)).split("\n")
    delimiter = separator.replace(" ", "\t")
    split_lines = [
        _SplitLine(line_index, separator, _split_cells(line, delimiter))
        for line_index, line in enumerate(lines)
    ]
    return [line for line in split_lines if line.cells]


def _split_cells(line: str, delimiter: str) -> list[str]:
    """Return the trimmed cells of `line` without trailing empty ones, or [] if it is malformed."""
    try:
        reader = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
        cells = [cell.strip() for cell in next(reader, [])]
    except csv.Error:
        return []
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _convert_whitespace_to_tabs(text: str) -> str:
    """Replace each run of white space outside quotes and parentheses with one tab."""
    unindented = pl.Series([text]).str.replace_all(r"(?m)^[ \t]+", "")
    cell_pattern = r'((?:"[^"\n]*"|\([^()\n]*\)|[^ \t\n])+)[ \t]*'
    return str(unindented.str.replace_all(cell_pattern, "$1\t")[0])


def _drop_comment_rows(table: Table, header: Sequence[str]) -> Table:
    """Drop comment lines, and repetitions of `header` in concatenated files."""
    if len(table.columns) < 2:
        return table
    first_column, second_column = (table[name] for name in table.columns[:2])
    is_header = (first_column == header[0]) & (second_column == header[1])
    has_comment_prefix = first_column.str.contains("^(# |##|```)")
    is_single_cell_comment = first_column.str.starts_with("#") & second_column.is_null()
    is_dropped = is_header | has_comment_prefix | is_single_cell_comment
    if not is_dropped.any():
        return table
    return table.select_rows(~is_dropped.fill_null(False).to_numpy())


def _create_parse_error(body: str, name: str, first_line: int, cause: str) -> DeepsymError:
    for line_number, line in enumerate(body.split("\n"), first_line):
        if line.count('"') % 2:
            return DeepsymError(
                f"{name}, line {line_number}: a quote is not closed. "
                'Inside a quoted cell, write it as ""'
            )
    return DeepsymError(f"cannot read {name}: {cause}")
