"""Parsing table cells as names, numbers and atoms, in the notations that files use."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from affordance.data.scene import FACTS, parse_scene_facts
from affordance.io.tables.table import SourceLocation, Table, find_first_index
from planner.core.atoms import Action, State, parse_atom
from planner.core.errors import DeepsymError

NULL_TOKENS = ("nan", "na", "n/a", "#n/a", "<na>", "null")
"""The texts that programs write for an empty cell, in lower case."""
ESCAPED = "@escaped"
"""An empty column that marks a CSV file whose names are exact, and escaped where necessary."""
_TRIM_GUARD = "\ufdd0"
"""A Unicode noncharacter. It surrounds a cell to prevent trimming, until `factorize_column`."""
_NUMERIC_NULL_TOKENS = (*NULL_TOKENS, "none", "-", "--", "?")
"""The texts that denote an empty cell in a column that also has numbers."""
_BOOLEAN_DIGITS = {"true": "1", "false": "0"}
_NON_CATEGORY_TOKENS = (*_NUMERIC_NULL_TOKENS, *_BOOLEAN_DIGITS, "inf", "infinity")
_COMMA_NUMBER_PATTERN = r"^[-+]?\d*,\d+([eE][-+]?\d+)?$"
_POINT_THOUSANDS_PATTERN = r"^[-+]?[1-9]\d{0,2}\.\d{3}$"
_COMMA_THOUSANDS_PATTERN = r"^[-+]?[1-9]\d{0,2},\d{3}$"
_ATOM_SEPARATOR_PATTERN = r"[;,](?![^()]*\))|(?<=\))(?:\s+|(?=\())"
"""A semicolon or comma outside parentheses, or the gap after a closing parenthesis."""
_CARDINALITY_SAMPLE_SIZE = 2000
_LOW_CARDINALITY_LIMIT = 200


def format_json(value: Any, ensure_ascii: bool = False) -> str:
    """Return `value` as JSON. Sets and arrays become lists, and other objects become strings."""
    return json.dumps(value, default=_convert_to_serializable, ensure_ascii=ensure_ascii)


def parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DeepsymError(f"cannot read {text!r:.60} as JSON ({error})") from error


def convert_to_text(column: pl.Series) -> pl.Series:
    """Return `column` as trimmed text with null for empty cells. Lists become JSON, 2.0 "2"."""
    if column.dtype.is_nested() or column.dtype == pl.Object:
        texts = [None if cell is None else format_json(cell) for cell in column.to_list()]
        return pl.Series(column.name, texts, pl.String)
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return column.cast(pl.String).str.strip_chars().replace("", None)


def protect_whitespace(cell: str) -> str:
    """Return a cell that `factorize_column` reads as `cell`, even if it is empty or untrimmed."""
    return cell if cell and cell == cell.strip() else f"{_TRIM_GUARD}{cell}{_TRIM_GUARD}"


def factorize_column(column: pl.Series) -> tuple[np.ndarray, list[str]]:
    """Encode `column` as integer codes.

    Returns:
        Each row's index into the distinct texts, or -1 for an empty cell, and those texts, sorted.
    """
    if not isinstance(column.dtype, pl.Enum):
        if column.dtype != pl.String:
            column = convert_to_text(column)
        column = column.cast(pl.Enum(column.drop_nulls().unique()))
    enum_codes = column.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
    texts = convert_to_text(column.dtype.categories)  # type: ignore[attr-defined]
    is_unused = np.bincount(enum_codes + 1, minlength=len(texts) + 1)[1:] == 0
    texts = texts.set(pl.Series(is_unused), None)
    ranks = (texts.rank("dense").cast(pl.Int64) - 1).fill_null(-1).to_numpy()
    distinct_texts = texts.drop_nulls().unique().sort().str.strip_chars(_TRIM_GUARD)
    return np.append(ranks, -1)[enum_codes], distinct_texts.to_list()


def find_first_rows(codes: np.ndarray, code_count: int) -> np.ndarray:
    """Return the first row with each code, or 0 for an unused code. Shape (code_count,)."""
    rows = np.zeros(code_count + 1, int)  # The extra element absorbs the code -1.
    rows[codes[::-1]] = np.arange(len(codes))[::-1]
    return rows[:code_count]


def locate_texts(
    table: Table, codes: np.ndarray, texts: Sequence[str]
) -> Iterator[tuple[SourceLocation, str]]:
    """Yield each text that `factorize_column` returned, after the location of its first row."""
    for row, text in zip(find_first_rows(codes, len(texts)), texts, strict=True):
        yield table.locate_row(row), text


def parse_numbers(table: Table, name: str) -> np.ndarray:
    """Return the numeric column `name`, with NaN for empty cells. Times become seconds."""
    values, is_invalid = try_parse_numbers(table, name)
    row = find_first_index(is_invalid)
    if row is not None:
        text = convert_to_text(table[name][row : row + 1])[0]
        raise table.create_error(row, f"{name!r} must be a number, not {text!r:.60}")
    return values


def try_parse_numbers(table: Table, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the finite numbers in column `name` or NaN, and a mask of its non-numeric cells."""
    column = table[name]
    is_invalid = np.zeros(len(column), bool)
    if isinstance(column.dtype, pl.Datetime | pl.Duration):
        values = column.dt.cast_time_unit("us").to_physical() / 1e6
    elif column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
        values = column.cast(pl.Float64)
    else:
        texts = column if column.dtype == pl.String else convert_to_text(column)
        values = texts.cast(pl.Float64, strict=False)
        if values.null_count() > texts.null_count() or table.decimal == ",":
            values, is_invalid = _parse_localized_numbers(table, name, texts)
    numbers = values.fill_null(np.nan).to_numpy()
    return np.where(np.isfinite(numbers), numbers, np.nan), is_invalid


def is_unambiguous_category(text: str) -> bool:
    """Return whether `text` reads back as a category, undeclared and beside any other cells."""
    is_identifier = re.fullmatch(r"[a-z][a-z\d_ -]*(?<! )", text) is not None
    return is_identifier and text not in _NON_CATEGORY_TOKENS


def fold_names(names: pl.Series) -> pl.Series:
    """Normalize typing variations: letter case, the Unicode form and a trailing full stop."""
    return names.str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".")


def check_spelling(table: Table, names: pl.Series, description: str) -> None:
    """Reject names that are equal after `fold_names`, since they may or may not mean the same.

    Args:
        table: The table that supplies source locations.
        names: One name per row of `table`.
        description: The subject of the error message, such as "the skill".
    """
    if ESCAPED in table:
        return
    distinct_names = names.drop_nulls().unique(maintain_order=True)
    folded_names = fold_names(distinct_names)
    index = find_first_index(~folded_names.is_first_distinct())
    if index is None:
        return
    name = distinct_names[index]
    earlier_name = distinct_names.filter(folded_names == folded_names[index])[0]
    earlier_location = table.locate_row(find_first_index(names == earlier_name) or 0)
    raise table.create_error(
        find_first_index(names == name) or 0,
        f"{description} is {name!r} here, but {earlier_name!r} at {earlier_location}. "
        "Spell both alike, or use names that differ by more",
    )


def parse_action_cell(text: str) -> Action | None:
    """Return the action in a JSON list or an atom, or None if `text` denotes an empty cell."""
    if text.lower() in NULL_TOKENS or text in ("None", "-", "[]"):
        return None
    return parse_atom(parse_json(text) if text.startswith("[") else text)


def parse_facts_cell(text: str) -> State:
    """Return the atoms in a JSON list, `near(a, b); ready` or `(near a b) (ready)`."""
    if text.startswith("["):
        return parse_scene_facts({FACTS: parse_json(text)})
    if text.lower() in NULL_TOKENS:
        return frozenset()
    parts = re.split(_ATOM_SEPARATOR_PATTERN, text)
    return frozenset(parse_atom(part) for part in parts if part.strip())


def create_gather_indices(rows: np.ndarray) -> pl.Series:
    """Return `rows` as indices for `Series.gather`, where -1 yields null."""
    return pl.Series(rows).cast(pl.UInt32, strict=False)


def create_string_column(name: str, texts: Sequence[str | None], codes: np.ndarray) -> pl.Series:
    """Return `texts[code]` for each code, or null for -1. The inverse of `factorize_column`."""
    return pl.Series(name, texts, pl.String).gather(create_gather_indices(codes))


def create_enum_column(name: str, texts: Sequence[str], codes: np.ndarray) -> pl.Series:
    """Like `create_string_column`, for distinct `texts`, and cheaper for `factorize_column`."""
    return pl.Series(name, texts, pl.Enum(texts)).gather(create_gather_indices(codes))


def _convert_to_serializable(value: Any) -> Any:
    if isinstance(value, set | frozenset):
        return sorted(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _parse_localized_numbers(
    table: Table, name: str, column: pl.Series
) -> tuple[pl.Series, np.ndarray]:
    """Parse a text column with decimal commas, booleans, Unicode minus signs or null tokens.

    Returns:
        The numbers, and a mask of the cells that are neither numeric nor empty.
    """
    if column.head(_CARDINALITY_SAMPLE_SIZE).n_unique() < _LOW_CARDINALITY_LIMIT:
        codes, distinct_texts = factorize_column(column)
        texts = convert_to_text(pl.Series(values=distinct_texts, dtype=pl.String))
    else:
        codes, texts = np.arange(len(column)), convert_to_text(column)
    texts = _replace_decimal_commas(table, name, texts, codes)
    values = texts.cast(pl.Float64, strict=False)
    if values.null_count() > texts.null_count():
        texts = texts.str.to_lowercase().str.replace("\N{MINUS SIGN}", "-", literal=True)
        texts = texts.replace(_BOOLEAN_DIGITS)
        values = texts.cast(pl.Float64, strict=False)
    null_tokens = _NUMERIC_NULL_TOKENS if values.is_finite().any() else NULL_TOKENS
    is_invalid = (values.is_null() & ~texts.is_in(null_tokens)).fill_null(False).to_numpy()
    return values.gather(create_gather_indices(codes)), np.append(is_invalid, False)[codes]


def _replace_decimal_commas(
    table: Table, name: str, texts: pl.Series, codes: np.ndarray
) -> pl.Series:
    """Return `texts` with decimal points. Row `r` of column `name` holds `texts[codes[r]]`.

    Raises:
        DeepsymError: If a comma or a point may be a thousands separator.
    """
    has_comma = texts.str.contains(_COMMA_NUMBER_PATTERN)
    if not (table.decimal == "," or (table.decimal is None and has_comma.any())):
        return texts
    is_ambiguous = texts.str.contains(_POINT_THOUSANDS_PATTERN)
    if table.decimal is None and not is_ambiguous.any():
        text_columns = [column for column in table.dataframe if column.dtype == pl.String]
        if not any(map(_has_unambiguous_decimal_comma, [texts, *text_columns])):
            is_ambiguous = has_comma
    index = find_first_index(is_ambiguous)
    if index is not None:
        raise table.create_error(
            find_first_index(codes == index) or 0,
            f"{texts[index]!r} in {name!r} may be a fraction or thousands. Write numbers without "
            'thousands separators, or state decimal = "," in a description',
        )
    return texts.str.replace(",", ".", literal=True)


def _has_unambiguous_decimal_comma(texts: pl.Series) -> bool:
    has_comma = texts.str.contains(_COMMA_NUMBER_PATTERN)
    return bool((has_comma & ~texts.str.contains(_COMMA_THOUSANDS_PATTERN)).any())
