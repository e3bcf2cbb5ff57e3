"""Reading JSON Lines, with one table row per line."""

from contextlib import suppress
from typing import Any

import polars as pl

from affordance.io.tables import cells
from affordance.io.tables.records import convert_records
from affordance.io.tables.table import Origin, Table, check_size, find_first_index
from planner.core.errors import DeepsymError

MAX_NESTING_DEPTH = 16
_SCHEMA_SAMPLE_SIZE = 1000
"""The approximate number of lines from which the schema of a long file is inferred."""
_STRING_PATTERN = r'"(?:[^"\\]|\\.)*"'


def read_json_lines(content: str, name: str) -> Table:
    """Parse `content`. `name` identifies the file in error messages."""
    content = _drop_truncated_line(content)
    check_size(name, content.count("\n"), 0)
    all_lines = pl.Series([content]).str.split("\n").explode()
    is_nonblank = all_lines.str.contains(r"\S")
    lines = all_lines.filter(is_nonblank)
    line_numbers = is_nonblank.arg_true() + 1
    _check_nesting_depth(lines, line_numbers, name)
    # polars is fast, but its errors name no line, and it rejects the NaN that Python writes.
    with suppress(pl.exceptions.PolarsError):
        dataframe = _read_dataframe(content.encode(), lines)
        if dataframe.height == len(lines) and dataframe.width:
            return Table.from_columns(dataframe.get_columns(), Origin(name), line_numbers)
    records = []
    for line_number, line in zip(line_numbers, lines, strict=True):
        try:
            records.append(_parse_record(line))
        except DeepsymError as error:
            raise DeepsymError(
                f"{name}, line {line_number}: {error}. Each line must hold one JSON object"
            ) from error
    return convert_records(records, Origin(name), line_numbers)


def _drop_truncated_line(content: str) -> str:
    """Return `content` without its last line, if the writer was interrupted inside that line."""
    last_line = content[content.rfind("\n") + 1 :]
    if last_line.lstrip().startswith("{"):
        try:
            _parse_record(last_line)
        except DeepsymError:
            return content.removesuffix(last_line)
    return content


def _parse_record(line: str) -> Any:
    return cells.parse_json(line.rstrip().removesuffix(","))


def _read_dataframe(content: bytes, lines: pl.Series) -> pl.DataFrame:
    """Parse `content`, whose nonblank lines are `lines`, with polars.

    Schema inference takes twice as long as parsing, so the schema of a sample is tried first.
    polars rejects a scalar of the wrong type, but it would drop a key that the sample lacks, and
    coerce a list. So that schema is used only if every line has just scalars under its keys.
    """
    if len(lines) > 2 * _SCHEMA_SAMPLE_SIZE:
        with suppress(pl.exceptions.PolarsError):
            stride = 2 * len(lines) // _SCHEMA_SAMPLE_SIZE
            sample = "\n".join([*lines.head(_SCHEMA_SAMPLE_SIZE // 2), *lines.gather_every(stride)])
            schema = pl.read_ndjson(sample.encode(), infer_schema_length=None).schema
            keys = "|".join(map(pl.escape_regex, schema))
            record_pattern = rf'^\s*\{{(?:"(?:{keys})"\s*:\s*(?:{_STRING_PATTERN})?|[^"\[{{])*$'
            if lines.str.contains(record_pattern).all():
                return pl.read_ndjson(content, schema=schema)
    return pl.read_ndjson(content, infer_schema_length=None)


def _check_nesting_depth(lines: pl.Series, line_numbers: pl.Series, name: str) -> None:
    may_exceed_limit = lines.str.count_matches(r"[\[{]") > MAX_NESTING_DEPTH
    if not may_exceed_limit.any():
        return
    token_pattern = rf'{_STRING_PATTERN}|[^\[\]{{}}"]'
    nested_pattern = f"(?:{token_pattern})*"
    for _ in range(MAX_NESTING_DEPTH):
        nested_pattern = rf"(?:{token_pattern}|[\[{{]{nested_pattern}[\]}}])*"
    is_valid = lines.filter(may_exceed_limit).str.contains(f"^{nested_pattern}$")
    index = find_first_index(~is_valid)
    if index is not None:
        line_number = line_numbers.filter(may_exceed_limit)[index]
        raise DeepsymError(
            f"{name}, line {line_number}: brackets do not match, "
            f"or are nested past the limit of {MAX_NESTING_DEPTH}"
        )
