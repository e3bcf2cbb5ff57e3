"""Converting between table columns and features: numbers, categories, vectors and images."""

import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from affordance.data.observations import (
    MAX_AXES,
    MAX_CATEGORY_LENGTH,
    check_feature_values,
    compute_presence_mask,
    scatter_rows,
    stack_values,
)
from affordance.data.scene import is_feature
from affordance.data.validation import prefix_errors
from affordance.io.tables import cells
from affordance.io.tables.table import Table, find_first_index
from planner.core.errors import DeepsymError

CATEGORIES = "@categories"
"""A column with a JSON list of the columns that are categorical, regardless of their cells."""
_NUMBER_CHARACTERS = b"0123456789+-.eE nulaNifIty"
"""The characters of numbers, null, NaN and Infinity."""
_GROUPED_NUMBER_PATTERN = r"^[-+]?\d+([.,\s']\d+)+$"
_NUMBER_WITH_UNIT_PATTERN = r"^[-+]?\d*[.,]\d[\d.,]*\s*[^\d\s]{1,5}$"


def read_features(table: Table, categories: Collection[str] = ()) -> dict[str, np.ndarray]:
    """Read every feature column. `categories` and the `CATEGORIES` column name categorical ones."""
    categorical_names = set(categories)
    if CATEGORIES in table:
        codes, texts = cells.factorize_column(table[CATEGORIES])
        for location, text in cells.locate_texts(table, codes, texts):
            with prefix_errors(location):
                names = cells.parse_json(text) if text.startswith("[") else [text]
            categorical_names.update(map(str, names))
    return {
        name: read_feature(table, name, name in categorical_names)
        for name in table.columns
        if is_feature(name)
    }


def read_feature(table: Table, name: str, categorical: bool = False) -> np.ndarray:
    """Return column `name` as an `ObservationTable` column.

    Its type is inferred from its cells, unless `categorical` is true.
    """
    column = table[name]
    if categorical or isinstance(column.dtype, pl.Categorical | pl.Enum):
        return _read_categories(table, name, cells.convert_to_text(column))
    if isinstance(column.dtype, pl.List | pl.Array):
        return _read_nested_arrays(table, name)
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
        raise table.create_error(
            find_first_index(column.is_not_null()) or 0,
            f"{name!r} holds {column.dtype}: give each number, category or list a column of its "
            "own",
        )
    if column.dtype == pl.String and column.str.contains(r"^\s*\[").any():
        return _parse_text_arrays(table, name, column)
    values, is_text = cells.try_parse_numbers(table, name)
    if not is_text.any():
        return values
    return _read_undeclared_categories(table, name, is_text, ~np.isnan(values))


def create_feature_column(name: str, column: np.ndarray) -> pl.Series:
    """Return an `ObservationTable` column as a series. This is the inverse of `read_feature`.

    Categories must be declared, unless all of them pass `is_unambiguous_category`.
    """
    if column.dtype.kind == "U":
        return pl.Series(name, column, pl.String).replace("", None)
    if column.ndim == 1:
        return pl.Series(name, column, nan_to_null=True)
    is_present = compute_presence_mask(column)
    return create_array_column(name, column[is_present], is_present)


def create_array_column(name: str, values: np.ndarray, is_present: np.ndarray) -> pl.Series:
    """Return a series with the vectors or images `values` where `is_present`, and null elsewhere.

    Its outer dtype is a list, in which a null takes no memory.
    """
    series = pl.Series(name, values).arr.to_list()
    if is_present.all():
        return series
    value_indices = np.where(is_present, np.cumsum(is_present) - 1, -1)
    return series.gather(cells.create_gather_indices(value_indices))


def _read_undeclared_categories(
    table: Table, name: str, is_text: np.ndarray, is_number: np.ndarray
) -> np.ndarray:
    """Read a column with text as categories, unless it may hold mistyped numbers or names."""
    codes, distinct_texts = cells.factorize_column(table[name])
    categories = pl.Series(
        values=[None if text.lower() in cells.NULL_TOKENS else text for text in distinct_texts],
        dtype=pl.String,
    )
    texts = categories.gather(cells.create_gather_indices(codes))
    text_row = int(is_text.argmax())
    number_row = find_first_index(is_number)
    if number_row is not None:
        if is_text.sum() <= is_number.sum():
            minority_row, majority_row = text_row, number_row
        else:
            minority_row, majority_row = number_row, text_row
        raise table.create_error(
            minority_row,
            f"{name!r} mixes numbers and text: {texts[minority_row]!r:.60} here, but "
            f"{texts[majority_row]!r:.60} at {table.locate_row(majority_row)}. Leave a cell empty "
            "where there is no value, or list the column under `categories` in a description",
        )
    for pattern, surplus in (
        (_GROUPED_NUMBER_PATTERN, "thousands separators"),
        (_NUMBER_WITH_UNIT_PATTERN, "its unit"),
    ):
        if categories.drop_nulls().str.contains(pattern).all():
            raise table.create_error(
                text_row, f"{name!r} holds {texts[text_row]!r}: write the number without {surplus}"
            )
    cells.check_spelling(table, texts, f"the category in {name!r}")
    return _read_categories(table, name, texts)


def _read_categories(table: Table, name: str, texts: pl.Series) -> np.ndarray:
    codes, categories = cells.factorize_column(texts)
    row = find_first_index(texts.str.len_chars() > MAX_CATEGORY_LENGTH)
    if row is not None:
        raise table.create_error(
            row,
            f"{name!r} is past the limit of {MAX_CATEGORY_LENGTH} characters for a category. "
            f"For remarks, call it '@{name}'",
        )
    check_feature_values(
        np.array(categories), name, lambda: str(table.locate_row(find_first_index(codes == 0) or 0))
    )
    return np.array([*categories, ""])[codes]


def _read_nested_arrays(table: Table, name: str) -> np.ndarray:
    """Read a list column by flattening it level by level, without a Python object per element."""
    column = table[name]
    is_present = (
        column.list.len() > 0 if isinstance(column.dtype, pl.List) else column.is_not_null()
    )
    rows = np.flatnonzero(is_present.fill_null(False).to_numpy())
    if not len(rows):
        return np.full(len(column), np.nan)
    elements = column if len(rows) == len(column) else column.gather(rows)
    shape = [len(rows)]
    while isinstance(elements.dtype, pl.List | pl.Array) and len(shape) <= MAX_AXES:
        lengths = elements.list.len() if isinstance(elements.dtype, pl.List) else elements.arr.len()
        if lengths.has_nulls() or lengths.n_unique() > 1 or not lengths[0]:
            break
        shape.append(lengths[0])
        elements = elements.explode()
    if not elements.dtype.is_numeric() and elements.dtype != pl.Boolean:
        # Parsing the cells as text reports the row that is ragged or not numeric.
        return _parse_text_arrays(table, name, cells.convert_to_text(column))
    values = elements.cast(pl.Float32 if len(shape) > 2 else pl.Float64).to_numpy().reshape(shape)
    check_feature_values(values, name, lambda: str(table.locate_row(rows[0])))
    return scatter_rows(values, rows, len(column))


def _parse_text_arrays(table: Table, name: str, column: pl.Series) -> np.ndarray:
    """Read a text column whose cells are bracketed lists of numbers."""
    prefixes = column.str.slice(0, 20).str.strip_chars().str.to_lowercase()
    is_empty = prefixes.is_in(["", "[]", *cells.NULL_TOKENS]).fill_null(True)
    rows = np.flatnonzero(~is_empty.to_numpy())
    texts = column.gather(rows)

    def locate_cell(index: int) -> str:
        return str(table.locate_row(rows[index]))

    def parse_cell(index: int) -> Any:
        try:
            return cells.parse_json(_convert_array_to_json(texts[index]))
        except DeepsymError as error:
            raise table.create_error(
                rows[index], f"{name!r} must be a list of numbers, such as [1, 2]: {error}"
            ) from error

    # If all cells have the same brackets and commas, the first gives the shape, and NumPy parses
    # the numbers.
    punctuations = {text.encode().translate(None, _NUMBER_CHARACTERS) for text in texts}
    if len(punctuations) == 1:
        shape = stack_values([parse_cell(0)], name, locate_cell).shape[1:]
        lines = (text.replace("[", " ").replace("]", " ").replace("null", "nan") for text in texts)
        with suppress(ValueError):
            values = np.loadtxt(lines, delimiter=",", comments=None).reshape(len(rows), *shape)
            return scatter_rows(values, rows, len(column))
    values = stack_values([parse_cell(index) for index in range(len(rows))], name, locate_cell)
    return scatter_rows(values, rows, len(column))


def _convert_array_to_json(text: str) -> str:
    """Return an array in JSON, Python or NumPy notation as JSON, with NaN for missing values."""
    text = re.sub(r"\b(?:null|None|nan|-?inf)\b", "NaN", text.strip()).replace("-NaN", "NaN")
    if "," in text:
        return text
    text = re.sub(r"\.(?!\d)", ".0", text)  # NumPy prints `[1. 2.]`.
    return re.sub(r"(?<=[^\s\[])\s+(?=[^\s\]])", ",", text)
