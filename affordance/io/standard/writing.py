"""Writing a log as the standard table."""

import io
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from affordance.data.atomic_write import replace_atomically
from affordance.data.log import DiscretizedSkill, FrameTable, Log
from affordance.data.observations import ObservationTable
from affordance.data.scene import FACTS, format_choices
from affordance.io.standard.columns import REQUIRED_COLUMNS, UNSEEN, VARIANT
from affordance.io.standard.steps import EPISODE_ORDER, needs_episode_order
from affordance.io.standard.vertical import UP
from affordance.io.tables import cells
from affordance.io.tables.escaping import escape_dataframe
from affordance.io.tables.features import CATEGORIES, create_feature_column
from affordance.io.tables.sources import JSON_LINES_SUFFIXES, PARQUET_SUFFIXES
from planner.core.atoms import Action, Atom, State, format_atom
from planner.core.errors import DeepsymError

WRITABLE_SUFFIXES = (".csv", ".tsv", *PARQUET_SUFFIXES, *JSON_LINES_SUFFIXES)
_VALUES_PER_ROW_GROUP = 1 << 23
"""The Parquet encoder needs many times the size of a row group in memory."""
_SCENE_INDEX = "step"
"""Until the last stage, this column holds indices into the whole log, not into an episode."""


def write_log(log: Log, path: str | os.PathLike[str]) -> None:
    """Write the standard table in the format that the suffix names. `read_log` is the inverse."""
    suffix = Path(path).suffix.lower()
    if suffix not in WRITABLE_SUFFIXES:
        raise DeepsymError(
            f"cannot tell in which format to write {path}: "
            f"end its name in {format_choices(WRITABLE_SUFFIXES)}"
        )
    dataframe = _build_dataframe(log)
    with replace_atomically(path) as temporary_path, _open_for_polars(temporary_path) as file:
        if suffix in PARQUET_SUFFIXES:
            row_size = 1 + sum(column[0].size for column in log.observations.columns.values())
            row_group_size = max(_VALUES_PER_ROW_GROUP // row_size, 1)
            dataframe.write_parquet(file, statistics=False, row_group_size=row_group_size)
        elif suffix in JSON_LINES_SUFFIXES:
            dataframe.write_ndjson(file)
        else:
            escaped = escape_dataframe(dataframe)
            json_columns = [_encode_json(column) for column in escaped if column.dtype.is_nested()]
            separator = "\t" if suffix == ".tsv" else ","
            escaped.with_columns(json_columns).write_csv(file, separator=separator)


def format_action_cell(action: Action) -> str:
    """Return `action` as `name(a, b)`, or as JSON if a name contains a delimiter."""
    return format_atom(action) if _is_delimiter_free(action) else cells.format_json(action)


def format_facts_cell(facts: State) -> str | None:
    """Return `facts` separated by semicolons, or as JSON if a name contains a delimiter."""
    if all(map(_is_delimiter_free, facts)):
        return "; ".join(map(format_atom, sorted(facts))) or None
    return cells.format_json(sorted(facts))


def format_variant_cell(action: Action, variants: Mapping[str, DiscretizedSkill]) -> str | None:
    """Return the definition of the discretized skill of `action` as JSON, or None."""
    variant = variants.get(action[0])
    if variant is None:
        return None
    return cells.format_json(
        {"name": action[0], "skill": variant.skill, "arguments": dict(variant.arguments)}
    )


def format_categories_cell(tables: Sequence[ObservationTable]) -> str | None:
    """Return a JSON list of the categorical features that would be misread if undeclared."""
    categories_by_name: dict[str, set[str]] = {}
    for table in tables:
        for name, column in table.columns.items():
            if column.dtype.kind == "U":
                categories_by_name.setdefault(name, set()).update(column[column != ""].tolist())
    ambiguous_names = [
        name
        for name, categories in sorted(categories_by_name.items())
        if not all(map(cells.is_unambiguous_category, categories))
    ]
    return cells.format_json(ambiguous_names) if ambiguous_names else None


class _ErrorRecordingWriter(io.RawIOBase):
    """Forwards writes to `file`, and keeps the `OSError`, whose `errno` polars would discard."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.error: OSError | None = None

    def write(self, content: Any) -> int:
        try:
            return self._file.write(content)
        except OSError as error:
            self.error = error
            raise


@contextmanager
def _open_for_polars(path: Path) -> Iterator[Any]:
    """Yield a binary file for a polars writer. A failed write raises its original `OSError`."""
    with path.open("wb") as file:
        writer = _ErrorRecordingWriter(file)
        try:
            yield writer
        finally:
            if writer.error is not None:
                raise writer.error


def _encode_json(column: pl.Series) -> pl.Series:
    """Return a list column as JSON text, by way of a struct, which is all that polars encodes."""
    encoded_structs = column.to_frame("v").to_struct(column.name).struct.json_encode()
    return encoded_structs.str.strip_prefix('{"v":').str.strip_suffix("}").replace("null", None)


def _build_dataframe(log: Log) -> pl.DataFrame:
    """Return the standard table of `log`."""
    episode_starts = np.searchsorted(log.episode, np.arange(len(log.names)))
    parts = [_build_scene_rows(log)]
    if log.frame_table:
        parts.append(_build_frame_rows(log, log.frame_table))
    unobserved_rows = _build_unobserved_rows(log, episode_starts)
    if unobserved_rows is not None:
        parts.append(unobserved_rows)
    dataframe = pl.concat(parts, how="diagonal_relaxed")
    if len(parts) > 1:
        dataframe = dataframe[np.argsort(dataframe[_SCENE_INDEX].to_numpy(), kind="stable")]
    scene_of_row = dataframe[_SCENE_INDEX].to_numpy()
    episode_of_row = log.episode[scene_of_row]
    names = list(log.names)
    if len(set(names)) < len(names):
        names = [str(index) for index in range(len(names))]
    if needs_episode_order(names):
        dataframe = dataframe.with_columns(pl.Series(EPISODE_ORDER, episode_of_row))
    return pl.DataFrame(
        [
            _create_episode_column(names, episode_of_row),
            pl.Series("step", scene_of_row - episode_starts[episode_of_row]),
            dataframe["action"],
            dataframe["object"],
            *(column for column in dataframe if column.name not in REQUIRED_COLUMNS),
        ]
    )


def _create_episode_column(names: Sequence[str], episode_of_row: np.ndarray) -> pl.Series:
    """Return each row's episode name, as an integer if that loses nothing for any of them."""
    texts = cells.create_string_column("episode", names, episode_of_row)
    integers = texts.cast(pl.Int64, strict=False)
    return integers if (integers.cast(pl.String) == texts).fill_null(False).all() else texts


def _build_scene_rows(log: Log) -> pl.DataFrame:
    """Return the rows of the scenes, with metadata in the first row of each."""
    scene_count = len(log.actions)
    dataframe, is_first_row = _build_observation_rows(log, log.observations, np.arange(scene_count))
    action_cells = {action: format_action_cell(action) for action in set(log.actions) if action}
    variant_cells = {action: format_variant_cell(action, log.variants) for action in action_cells}
    facts_cells = {state: format_facts_cell(state) for state in set(log.facts)}
    tables = [log.observations]
    if log.frame_table:
        tables.append(log.frame_table.observations)
    empty_cells = [None] * scene_count
    metadata = {
        FACTS: [facts_cells[state] for state in log.facts],
        VARIANT: [variant_cells[action] if action else None for action in log.actions],
        CATEGORIES: [format_categories_cell(tables), *empty_cells],
        UP: [cells.format_json(log.up) if log.up else None, *empty_cells],
    }
    scene_of_row = dataframe[_SCENE_INDEX].to_numpy()
    actions = [action_cells[action] if action else None for action in log.actions]
    columns = [cells.create_string_column("action", actions, scene_of_row)]
    metadata_codes = np.where(is_first_row, scene_of_row, -1)
    for name, texts in metadata.items():
        if any(texts):
            columns.append(cells.create_string_column(name, texts, metadata_codes))
    return dataframe.with_columns(columns)


def _build_frame_rows(log: Log, frame_table: FrameTable) -> pl.DataFrame:
    """Return the rows of the frames, which are numbered from 1 within each step."""
    scenes = frame_table.scene_index
    dataframe, is_first_row = _build_observation_rows(log, frame_table.observations, scenes)
    frame_of_row = np.cumsum(is_first_row) - 1
    frame_numbers = np.arange(len(scenes)) - np.searchsorted(scenes, scenes) + 1
    return dataframe.with_columns(
        pl.Series("frame", frame_numbers[frame_of_row]),
        create_feature_column("time", frame_table.time[frame_of_row]),
    )


def _build_observation_rows(
    log: Log, observations: ObservationTable, scene_of_sample: np.ndarray
) -> tuple[pl.DataFrame, np.ndarray]:
    """Return one row per observation, and a mask of the first row of each sample.

    A sample is a scene or a frame. One without any observation gets a row without an object.
    """
    is_observed = observations.rows >= 0
    needs_row = np.column_stack([is_observed, ~is_observed.any(axis=1)])
    samples, object_indices = np.nonzero(needs_row)
    padded_rows = np.column_stack([observations.rows, np.full(len(scene_of_sample), -1)])
    rows = padded_rows[samples, object_indices]
    scenes = scene_of_sample[samples]

    features = [
        create_feature_column(name, column) for name, column in observations.columns.items()
    ]
    if not np.array_equal(rows, np.arange(observations.row_count)):
        features = [column.gather(cells.create_gather_indices(rows)) for column in features]

    all_names = [name for object_names in log.objects for name in object_names]
    name_offsets = np.cumsum([0, *map(len, log.objects)])
    name_codes = np.where(rows < 0, -1, name_offsets[log.episode[scenes]] + object_indices)
    objects = cells.create_string_column("object", all_names, name_codes)
    dataframe = pl.DataFrame([pl.Series(_SCENE_INDEX, scenes), objects, *features])
    return dataframe, np.diff(samples, prepend=-1) > 0


def _build_unobserved_rows(log: Log, episode_starts: np.ndarray) -> pl.DataFrame | None:
    """Return rows for the objects that no scene of their episode shows, or None."""
    if not log.observations.rows.size:
        return None
    is_observed = np.logical_or.reduceat(log.observations.rows >= 0, episode_starts)
    object_counts = np.array([len(object_names) for object_names in log.objects])
    exists = np.arange(is_observed.shape[1]) < object_counts[:, None]
    episodes, object_indices = np.nonzero(exists & ~is_observed)
    if not len(episodes):
        return None
    names = [
        log.objects[episode][object_index]
        for episode, object_index in zip(episodes.tolist(), object_indices.tolist(), strict=True)
    ]
    return pl.DataFrame({_SCENE_INDEX: episode_starts[episodes], "object": names, UNSEEN: "yes"})


def _is_delimiter_free(atom: Atom) -> bool:
    return not any(re.search(r"[()\[\],;\s\"']", name) for name in atom)
