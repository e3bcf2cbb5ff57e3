"""Finding table files, reading them by format, and concatenating them."""

import bz2
import glob
import gzip
import io
import lzma
import os
import zlib
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from affordance.data.scene import format_choices
from affordance.io.tables import cells
from affordance.io.tables.delimited import Dialect, read_delimited
from affordance.io.tables.escaping import unescape_table
from affordance.io.tables.json_lines import read_json_lines
from affordance.io.tables.table import FILE, Origin, Table, check_size
from planner.core.errors import DeepsymError

PARQUET_SUFFIXES = (".parquet", ".pq")
JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
DELIMITED_SUFFIXES = (".csv", ".tsv", ".txt", ".dat")
TABLE_SUFFIXES = (*DELIMITED_SUFFIXES, *PARQUET_SUFFIXES, *JSON_LINES_SUFFIXES)
DECOMPRESSORS: dict[str, Callable[[Path], io.BufferedIOBase]] = {
    ".gz": gzip.GzipFile,
    ".bz2": bz2.BZ2File,
    ".xz": lzma.LZMAFile,
}
MAX_BYTES = 4 << 30
MAX_FILES = 100_000
_CHUNK_BYTES = 1 << 24
_PANDAS_INDEX_COLUMN = "__index_level_0__"


def expand_glob(pattern: str | os.PathLike[str], directory: Path = Path()) -> list[Path]:
    """Return `pattern` itself if it exists under `directory`, or else its sorted glob matches."""
    relative_path = Path(pattern).expanduser()
    path = directory / relative_path
    if path.exists():
        return [path]
    matches = glob.glob(str(relative_path), root_dir=directory, recursive=True)  # noqa: PTH207
    if not matches:
        hint = ""
        if path.parent.is_dir():
            names = sorted(entry.name for entry in path.parent.iterdir())
            hint = f" {path.parent.resolve()} holds: {format_choices(names)}"
        raise DeepsymError(f"no file matches {path}.{hint}")
    if len(matches) > MAX_FILES:
        raise DeepsymError(
            f"{path} matches {len(matches):,} files, past the limit of {MAX_FILES:,}"
        )
    return sorted(directory / match for match in matches)


def get_format_suffix(path: Path) -> str:
    """Return the lower-case suffix of the format: ".csv" for both `log.csv` and `log.csv.gz`."""
    return (path.with_suffix("") if _is_compressed(path) else path).suffix.lower()


def read_text(path: Path, max_bytes: int = MAX_BYTES) -> str:
    """Return the UTF-8 content of `path`, decompressed if its suffix names a compression."""
    try:
        if _is_compressed(path):
            return io.TextIOWrapper(_decompress_file(path, max_bytes), encoding="utf-8-sig").read()
        byte_count = path.stat().st_size
        if byte_count > max_bytes:
            raise DeepsymError(f"{path} has {byte_count:,} bytes, past the limit of {max_bytes:,}")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line_number = error.object.count(b"\n", 0, error.start) + 1
        raise DeepsymError(
            f"{path}, line {line_number}: this is not UTF-8 text. Save the file as UTF-8"
        ) from error
    except OSError as error:
        raise DeepsymError(f"cannot read {path}: {error.strerror}") from error


def read_table(path: Path, dialect: Dialect) -> Table:
    """Read `path` in the format that its suffix names. `dialect` applies to delimited text."""
    suffix = get_format_suffix(path)
    if suffix in PARQUET_SUFFIXES:
        return _read_parquet(path)
    if suffix in JSON_LINES_SUFFIXES:
        return read_json_lines(read_text(path), str(path))
    if suffix in DELIMITED_SUFFIXES or dialect.separator or dialect.columns:
        return unescape_table(read_delimited(read_text(path), str(path), dialect))
    raise DeepsymError(
        f"cannot tell the format of {path}: a table ends in {format_choices(TABLE_SUFFIXES)}, "
        "a description in .toml"
    )


def concatenate_tables(tables: Sequence[Table]) -> Table:
    """Concatenate the rows of single-file tables. A column is null where a table lacks it."""
    if len(tables) == 1:
        return tables[0]
    check_size(tables[0].source + " with the other files", sum(map(len, tables)), 0)
    names_by_lowercase: dict[str, str] = {}
    tables = [_unify_column_case(table, names_by_lowercase) for table in tables]
    conflicts = _find_conflicting_dtypes(tables)
    dataframes = []
    for file_index, table in enumerate(tables):
        columns = [
            _cast_to_common_dtype(table[name], dtypes)
            for name, dtypes in conflicts.items()
            if name in table
        ]
        file_column = pl.lit(file_index, pl.UInt32).alias(FILE)
        dataframes.append(table.dataframe.with_columns(*columns, file_column))
    dataframe = pl.concat(dataframes, how="diagonal_relaxed", rechunk=True)
    return Table(dataframe, tuple(table.origins[0] for table in tables), tables[0].decimal)


def _is_compressed(path: Path) -> bool:
    return path.suffix.lower() in DECOMPRESSORS


def _decompress_file(path: Path, max_bytes: int = MAX_BYTES) -> io.BytesIO:
    """Return the decompressed content of `path`, which must not exceed `max_bytes`."""
    content = io.BytesIO()
    try:
        with DECOMPRESSORS[path.suffix.lower()](path) as file:
            for chunk in iter(lambda: file.read(_CHUNK_BYTES), b""):
                content.write(chunk)
                if content.tell() > max_bytes:
                    raise DeepsymError(
                        f"{path} decompresses to more than the limit of {max_bytes:,} bytes"
                    )
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise DeepsymError(f"cannot decompress {path}: {error}") from error
    content.seek(0)
    return content


def _read_parquet(path: Path) -> Table:
    try:
        source = _decompress_file(path) if _is_compressed(path) else path.resolve()
        scan = pl.scan_parquet(source, glob=False)
        row_count = scan.select(pl.len()).collect().item()
        check_size(str(path), row_count, len(scan.collect_schema()))
        dataframe = scan.collect()
    except (pl.exceptions.PolarsError, OSError) as error:
        raise DeepsymError(
            f"cannot read {path} as Parquet: {str(error).splitlines()[0]}"
        ) from error
    columns = [column for column in dataframe if column.name != _PANDAS_INDEX_COLUMN]
    return Table.from_columns(columns, Origin(str(path), "row"))


def _find_conflicting_dtypes(tables: Sequence[Table]) -> dict[str, set[pl.DataType]]:
    """Return the dtypes of each column that has several, unless they are all numeric."""
    dtypes_by_name: dict[str, set[pl.DataType]] = {}
    for table in tables:
        for name, dtype in table.dataframe.schema.items():
            if dtype != pl.Null:
                dtypes_by_name.setdefault(name, set()).add(dtype)
    return {
        name: dtypes
        for name, dtypes in dtypes_by_name.items()
        if len(dtypes) > 1 and not all(dtype.is_numeric() for dtype in dtypes)
    }


def _cast_to_common_dtype(column: pl.Series, dtypes: Collection[pl.DataType]) -> pl.Series:
    """Convert `column` to text, unless `dtypes` are arrays that differ only in storage.

    Those stay arrays, because images take gigabytes as text.
    """
    common_dtype, *other_dtypes = set(map(_normalize_dtype, dtypes))
    if not other_dtypes and common_dtype.is_nested():
        return column.cast(common_dtype)
    return cells.convert_to_text(column)


def _normalize_dtype(dtype: Any, depth: int = 0) -> pl.DataType:
    """Return `dtype` with lists for arrays, float32 in images and float64 for other numbers."""
    if isinstance(dtype, pl.List | pl.Array):
        return pl.List(_normalize_dtype(dtype.inner, depth + 1))
    if not dtype.is_numeric():
        return dtype
    return pl.Float32() if depth > 1 else pl.Float64()


def _unify_column_case(table: Table, names_by_lowercase: dict[str, str]) -> Table:
    """Rename columns to the letter case of the first file, and record new names."""
    names = [names_by_lowercase.setdefault(name.lower(), name) for name in table.columns]
    if names == table.columns or len(set(names)) < len(names):
        return table
    return table.match_column_case(names)
