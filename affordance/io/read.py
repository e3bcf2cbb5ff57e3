"""Reading a `Log` from any supported source."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from affordance.data.log import Episode, Log
from affordance.io.described import read_described_log
from affordance.io.directories import find_tables
from affordance.io.ros.bags import create_undescribed_bag_error
from affordance.io.ros.recording import is_bag
from affordance.io.standard.columns import REQUIRED_COLUMNS, check_columns
from affordance.io.standard.standard import assemble_with_sources
from affordance.io.standard.steps import compute_natural_sort_key
from affordance.io.tables.delimited import Dialect
from affordance.io.tables.records import convert_dataframe, convert_records
from affordance.io.tables.sources import concatenate_tables, expand_glob, read_table
from affordance.io.tables.table import Origin
from planner.core.errors import DeepsymError


def read_log(source: Any) -> Log:
    """Read a log.

    Args:
        source: A path, a glob, a directory, a data frame, rows as dictionaries, episodes, a `Log`,
            or a list of these. A path that ends in `.toml` describes files in another layout.
    """
    return read_log_with_sources(source)[0]


def read_log_with_sources(source: Any) -> tuple[Log, np.ndarray]:
    """Return `read_log(source)`, and the index of each episode's file or in-memory log."""
    parts = _read_parts(source)
    source_indices = []
    offset = 0
    for _, indices in parts:
        source_indices.append(indices + offset)
        offset += indices.max(initial=0) + 1
    return Log.join(log for log, _ in parts), np.concatenate(source_indices)


def _read_parts(source: Any) -> list[tuple[Log, np.ndarray]]:
    """Return the logs to join, each with the source index of its episodes."""
    if isinstance(source, Log):
        return [(source, np.zeros(len(source.names), int))]
    if _is_dataframe(source):
        return [assemble_with_sources(convert_dataframe(source))]
    if isinstance(source, Mapping) or not isinstance(source, Iterable | os.PathLike | Episode):
        raise DeepsymError(
            f"cannot read a {type(source).__name__} as a log: give a path, several paths, a data "
            "frame, a list of rows as dictionaries, or a Log"
        )
    items: list[Any] = [source] if isinstance(source, str | os.PathLike | Episode) else list(source)
    if not items:
        raise DeepsymError("the log has no rows")
    if isinstance(items[0], Episode):
        return _read_parts(Log.of(items))
    if isinstance(items[0], Mapping):
        return [assemble_with_sources(convert_records(items, Origin("the records", "row")))]
    patterns = [item for item in items if isinstance(item, str | os.PathLike)]
    objects_by_id = {id(item): item for item in items if not isinstance(item, str | os.PathLike)}
    in_memory_parts = [read_log_with_sources(item) for item in objects_by_id.values()]
    paths = [path for pattern in patterns for path in _find_log_files(pattern)]
    return [*_read_files(paths), *in_memory_parts]


def _is_dataframe(source: Any) -> bool:
    return isinstance(source, pl.DataFrame | pl.LazyFrame) or hasattr(source, "iloc")


def _find_log_files(pattern: str | os.PathLike[str]) -> list[Path]:
    """Return the files that `pattern` matches, with each directory replaced by its tables."""
    paths = []
    for path in expand_glob(pattern):
        if is_bag(path):
            raise create_undescribed_bag_error(path)
        paths += find_tables(path) if path.is_dir() else [path]
    return paths


def _read_files(paths: Sequence[Path]) -> list[tuple[Log, np.ndarray]]:
    """Read each distinct file once: all standard tables as one part, and each description."""
    distinct_paths = {path.resolve(): path for path in paths}.values()
    paths = sorted(distinct_paths, key=lambda path: compute_natural_sort_key(str(path)))
    parts = [read_described_log(path) for path in paths if path.suffix.lower() == ".toml"]
    dialect = Dialect(expected=REQUIRED_COLUMNS)
    tables = [
        check_columns(read_table(path, dialect)) for path in paths if path.suffix.lower() != ".toml"
    ]
    if tables:
        parts.insert(0, assemble_with_sources(concatenate_tables(tables)))
    return parts
