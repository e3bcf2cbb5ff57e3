"""Reading one scene from JSON, or from a table with one row per object."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from affordance.data.log import Episode, Log
from affordance.data.scene import FACTS, Scene, format_choices, normalize_name
from affordance.data.validation import prefix_errors
from affordance.io.standard.standard import assemble_log
from affordance.io.tables import cells
from affordance.io.tables.delimited import Dialect
from affordance.io.tables.records import convert_records
from affordance.io.tables.sources import read_table, read_text
from affordance.io.tables.table import Origin, Table, find_first_index
from planner.core.errors import DeepsymError

MAX_SCENE_BYTES = 256 << 20
_INDEX_COLUMNS = ("episode", "step", "frame")
_STRING_OR_TRAILING_COMMA_PATTERN = r'("(?:[^"\\]|\\.)*+")|,(?=\s*[]}])'


def read_scene(path: str | os.PathLike[str]) -> Scene:
    """Read a scene or a goal scene. A JSON file holds the scene's mapping, or a list of rows."""
    path = Path(path).expanduser()
    if path.suffix.lower() != ".json":
        return _convert_table(read_table(path, Dialect(expected=["object"])))
    content = read_text(path, MAX_SCENE_BYTES)
    with prefix_errors(path):
        document = _parse_lenient_json(content)
        if not isinstance(document, list):
            return _convert_mapping(document)
    return _convert_table(convert_records(document, Origin(str(path), "item")))


def _parse_lenient_json(content: str) -> Any:
    """Parse JSON that may have trailing commas."""
    content = re.sub(_STRING_OR_TRAILING_COMMA_PATTERN, lambda match: match[1] or " ", content)
    try:
        return json.loads(content, object_pairs_hook=_build_json_object)
    except json.JSONDecodeError as error:
        raise DeepsymError(
            f"line {error.lineno}, column {error.colno}: this is not JSON ({error.msg}). Put "
            "straight double quotes around names, and write numbers with a decimal point"
        ) from error
    except (RecursionError, ValueError) as error:
        raise DeepsymError(
            f"this is nested too deeply, or holds too long a number ({error})"
        ) from error


def _build_json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return `pairs` as a dictionary, with names and categories trimmed like table cells."""
    mapping: dict[str, Any] = {}
    for name, value in pairs:
        if name.strip() in mapping:
            raise DeepsymError(f"{name!r} is given twice: remove one")
        if isinstance(value, str) and re.fullmatch(r"\s*[-+]?\d*[.,]\d+\s*", value):
            raise DeepsymError(
                f"{name!r} is the text {value!r}: write a number without quotes, "
                "with a decimal point"
            )
        mapping[name.strip()] = value.strip() if isinstance(value, str) else value
    return mapping


def _convert_mapping(document: Any) -> Scene:
    if not isinstance(document, Mapping) or not document:
        raise DeepsymError(
            'a scene maps each object to its features, as in {"a": {"x": 0.4, "y": 0.1}}'
        )
    scene = {
        normalize_name(name) if name.startswith("@") else name: value
        for name, value in document.items()
    }
    if isinstance(scene.get(FACTS), str):
        scene[FACTS] = cells.parse_facts_cell(scene[FACTS])
    try:
        return Log.of([Episode([scene], [])]).get_scene(0)
    except DeepsymError as error:  # A single scene has no episode or step to report.
        raise DeepsymError(re.sub(r"(episode 0(, step 0)?[,:] )", "", str(error))) from error


def _convert_table(table: Table) -> Scene:
    if "object" not in table:
        raise DeepsymError(
            f"{table.source} has no column 'object'. "
            f"Its columns are: {format_choices(table.columns)}"
        )
    for name in _INDEX_COLUMNS:
        if name not in table:
            continue
        codes, _ = cells.factorize_column(table[name])
        row = find_first_index(codes != codes[:1])
        if row is not None:
            raise table.create_error(
                row, f"another {name} begins here, but a scene is one moment. Keep the rows of one"
            )
    zeros = pl.zeros(len(table), pl.Int64, eager=True)
    index_columns = [zeros.alias(name) for name in _INDEX_COLUMNS]
    action_column = pl.Series("action", [None] * len(table), pl.String)
    return assemble_log(table.add_columns([*index_columns, action_column])).get_scene(0)
