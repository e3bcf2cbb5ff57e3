"""Assigning each row of the standard table to an episode, a step and a frame."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from affordance.io.tables import cells
from affordance.io.tables.table import FILE, Table, find_first_index

EPISODE_ORDER = "@order"
"""Each episode's position in its file. With this column, episode names are text and unsorted."""
_MAX_EXACT_FLOAT_INTEGER = 2**53


@dataclass(frozen=True)
class TimeIndex:
    """The samples of a table, sorted by episode, step and frame. A sample is a scene or a frame.

    `first_row`, `episode`, `step` and `frame` have shape (sample_count,).
    """

    sample_of_row: np.ndarray
    """Shape (row_count,)."""
    first_row: np.ndarray
    """The first table row of each sample, for error messages."""
    episode: np.ndarray
    """Indices into `episode_names`."""
    step: np.ndarray
    frame: np.ndarray
    """The frame number, or 0 for the scene of a step."""
    episode_names: list[str]

    @classmethod
    def from_table(cls, table: Table) -> "TimeIndex":
        episodes, episode_names = index_episodes(table, "episode")
        steps = _read_counter(table, "step")
        frames = _read_counter(table, "frame") if "frame" in table else np.zeros(len(table), int)
        order = np.lexsort((frames, steps, episodes))
        is_sample_start = find_run_starts(episodes[order], steps[order], frames[order])
        sample_of_row = np.empty(len(table), int)
        sample_of_row[order] = np.cumsum(is_sample_start) - 1
        rows = order[is_sample_start]
        return cls(sample_of_row, rows, episodes[rows], steps[rows], frames[rows], episode_names)


def find_run_starts(*keys: np.ndarray) -> np.ndarray:
    """Return a mask of the first index, and of the indices at which any of `keys` changes."""
    is_start = np.ones(len(keys[0]), bool)
    is_start[1:] = np.any([key[1:] != key[:-1] for key in keys], axis=0)
    return is_start


def factorize_integers(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `np.unique(values, return_inverse=True)`, without sorting if `values` are dense."""
    if not len(values) or values.min() < 0 or values.max() > 4 * len(values):
        return np.unique(values, return_inverse=True)
    is_used = np.zeros(values.max() + 1, bool)
    is_used[values] = True
    return np.flatnonzero(is_used), np.cumsum(is_used)[values] - 1


def index_episodes(table: Table, column: str | None) -> tuple[np.ndarray, list[str]]:
    """Return each row's episode index, and the episode names in natural order.

    Episodes with the same name in different files are distinct. If `column` is None, each file is
    one episode.
    """
    files = table[FILE].to_numpy().astype(int)
    if column is None:
        return _sort_naturally(files, _compute_relative_file_names(table))
    codes, names = _factorize_episode_names(table, column)
    if len(table.origins) == 1:
        return codes, names
    first_file_of_name = files[cells.find_first_rows(codes, len(names))]
    if (files == first_file_of_name[codes]).all():
        return codes, names
    keys, codes = factorize_integers(files * len(names) + codes)
    file_names = _compute_relative_file_names(table)
    qualified_names = [
        f"{file_names[key // len(names)]}:{names[key % len(names)]}" for key in keys.tolist()
    ]
    return _sort_naturally(codes, qualified_names)


def needs_episode_order(names: list[str]) -> bool:
    """Return whether `index_episodes` would reorder or reformat `names` without `EPISODE_ORDER`."""
    numbers = _try_parse_integers(pl.Series(values=names, dtype=pl.String))
    if numbers is None:
        return names != sorted(names, key=compute_natural_sort_key)
    return names != list(map(str, np.sort(numbers)))


def compute_natural_sort_key(name: str) -> tuple[list[str | tuple[int, str]], str]:
    """Return a key that compares digit runs numerically, so that run2 precedes run10."""
    parts: list[str | tuple[int, str]] = []
    for index, part in enumerate(re.split(r"(\d+)", name)):
        digits = part.lstrip("0")
        parts.append((len(digits), digits) if index % 2 else part)
    return parts, name


def _factorize_episode_names(table: Table, column: str) -> tuple[np.ndarray, list[str]]:
    """Return each row's index into the ordered distinct values of `column`, and those values."""
    integers = None if EPISODE_ORDER in table else _try_parse_integers(table[column])
    if integers is not None:
        distinct_integers, codes = factorize_integers(integers)
        return codes, pl.Series(distinct_integers).cast(pl.String).to_list()
    codes, names = cells.factorize_column(table[column])
    row = find_first_index(codes < 0)
    if row is not None:
        raise table.create_error(row, f"{column!r} is empty: every row needs it")
    codes, names = _sort_naturally(codes, names)
    if EPISODE_ORDER not in table:
        return codes, names
    positions = cells.parse_numbers(table, EPISODE_ORDER)[cells.find_first_rows(codes, len(names))]
    order = np.argsort(positions, kind="stable")
    return np.argsort(order)[codes], [names[index] for index in order]


def _sort_naturally(codes: np.ndarray, names: list[str]) -> tuple[np.ndarray, list[str]]:
    """Renumber `codes` in the natural order of their `names`, and drop unused names."""
    used_codes, _ = factorize_integers(codes)
    order = sorted(used_codes.tolist(), key=lambda code: compute_natural_sort_key(names[code]))
    ranks = np.zeros(len(names), int)
    ranks[order] = np.arange(len(order))
    return ranks[codes], [names[code] for code in order]


def _compute_relative_file_names(table: Table) -> list[str]:
    """Return the path of each origin, relative to their deepest common directory."""
    paths = [Path(origin.name).absolute() for origin in table.origins]
    common_directory = os.path.commonpath([path.parent for path in paths])
    return [path.relative_to(common_directory).as_posix() for path in paths]


def _try_parse_integers(column: pl.Series) -> np.ndarray | None:
    """Return the integers in `column`, or None if any cell holds something else."""
    if isinstance(column.dtype, pl.Enum):
        return None
    is_directly_castable = column.dtype.is_integer() or (
        column.dtype == pl.String and not column.cast(pl.Int64, strict=False).has_nulls()
    )
    if not is_directly_castable:
        # Spreadsheets may write 2 as 2.0 or 2,0.
        column = cells.convert_to_text(column).str.replace(r"[.,]0$", "")
    integers = column.cast(pl.Int64, strict=False)
    return None if integers.has_nulls() else integers.to_numpy()


def _read_counter(table: Table, name: str) -> np.ndarray:
    """Return the nonnegative integers in column `name`. An empty `frame` cell is 0."""
    values = cells.parse_numbers(table, name)
    if name == "frame":
        values = np.nan_to_num(values)
    is_invalid = (values != np.round(values)) | (values < 0) | (values > _MAX_EXACT_FLOAT_INTEGER)
    row = find_first_index(is_invalid)
    if row is not None:
        text = "empty" if np.isnan(values[row]) else f"{values[row]:g}"
        raise table.create_error(row, f"{name!r} is {text}: it must be a whole number, 0 or more")
    return values.astype(int)
