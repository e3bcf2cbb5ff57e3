"""Escaping text in CSV, so that it reads back unchanged and no spreadsheet evaluates it.

An escaped cell is an apostrophe followed by percent-encoded text. Only a file with an `@escaped`
column has such cells, so a leading apostrophe in any other file is part of the text.
"""

import re
from dataclasses import replace
from urllib.parse import quote, unquote

import polars as pl

from affordance.data.scene import normalize_name
from affordance.io.tables import cells
from affordance.io.tables.summaries import is_summary_label
from affordance.io.tables.table import Table

_ESCAPE_PREFIX = "'"
_UNSAFE_CELL_PATTERN = r"^[=+\-@'＝＋－＠\s]|\s$|^$|[\x00-\x1f]|;\s*[=+\-@]"  # noqa: RUF001
"""Text that the reader would trim, or a formula, also after the semicolon of some locales."""
_ENCODED_CHARACTER_PATTERN = re.compile(r"[%;\x00-\x1f]|^\s|\s\Z")
_COMMENT_PREFIXES = ("#", "```")


def escape_dataframe(dataframe: pl.DataFrame) -> pl.DataFrame:
    """Return the standard table with unsafe text escaped and an `@escaped` column.

    It is returned unchanged if all of its text is safe.
    """
    escaped_columns = []
    for column in dataframe:
        replacements = _find_replacements(column) if column.dtype == pl.String else {}
        if replacements:
            escaped_columns.append(column.replace(replacements))
    user_names = [name for name in dataframe.columns if not name.startswith("@")]
    has_unsafe_header = bool(_find_replacements(pl.Series(values=user_names, dtype=pl.String)))
    if not escaped_columns and not has_unsafe_header and not _has_similar_names(dataframe):
        return dataframe
    marker_column = pl.lit(None, pl.String).alias(cells.ESCAPED)
    escaped = dataframe.with_columns(*escaped_columns, marker_column)
    return escaped.rename(_find_replacements(pl.Series(values=escaped.columns)))


def unescape_table(table: Table) -> Table:
    """Return `table` with its cells and column names unescaped, if it has an `@escaped` column."""
    if not any(map(table.find_column, (cells.ESCAPED, _ESCAPE_PREFIX + cells.ESCAPED))):
        return table
    columns = [_unescape_column(column) for column in table.dataframe]
    if len({column.name for column in columns}) < len(columns):
        raise table.create_error(
            0, "two columns have the same name once it is unescaped: rename or remove one"
        )
    return replace(table, dataframe=pl.DataFrame(columns))


def _find_replacements(column: pl.Series) -> dict[str, str]:
    """Return the escaped form of each unsafe text in `column`."""
    texts = column.drop_nulls().unique()
    unsafe_texts = texts.filter(texts.str.contains(_UNSAFE_CELL_PATTERN)).to_list()
    if column.name == "episode":  # The first cell of a row can mark it as a comment or a total.
        unsafe_texts += [
            text for text in texts if text.startswith(_COMMENT_PREFIXES) or is_summary_label(text)
        ]
    return {text: _escape_text(text) for text in unsafe_texts}


def _escape_text(text: str) -> str:
    return _ESCAPE_PREFIX + _ENCODED_CHARACTER_PATTERN.sub(lambda match: quote(match[0]), text)


def _unescape_text(text: str) -> str:
    return unquote(text.removeprefix(_ESCAPE_PREFIX)) if text.startswith(_ESCAPE_PREFIX) else text


def _unescape_column(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String:
        texts = column.filter(column.str.starts_with(_ESCAPE_PREFIX)).unique()
        replacements = {text: cells.protect_whitespace(_unescape_text(text)) for text in texts}
        if replacements:
            column = column.replace(replacements)
    return column.alias(normalize_name(_unescape_text(column.name)))


def _has_similar_names(dataframe: pl.DataFrame) -> bool:
    """Return whether `check_spelling` would reject two object names or two skill names."""
    actions = map(cells.parse_action_cell, dataframe["action"].drop_nulls().unique())
    skills = pl.Series(values=sorted({action[0] for action in actions if action}), dtype=pl.String)
    objects = dataframe["object"].drop_nulls().unique()
    return any(cells.fold_names(names).n_unique() < len(names) for names in (skills, objects))
