"""Features from outside the log's own rows: `[side]` tables, and objects' names (`name_as`)."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from affordance.data.observations import compute_presence_mask, scatter_rows
from affordance.data.scene import format_choices
from affordance.io.layouts.description import LogConfig, MetadataTable, find_declared_columns
from affordance.io.layouts.rows import LongTable
from affordance.io.tables import cells
from affordance.io.tables.features import read_features
from affordance.io.tables.table import Table, find_first_index
from planner.core.errors import DeepsymError


def add_metadata_features(
    observations: LongTable, config: LogConfig, base_directory: Path
) -> LongTable:
    """Join the `[side]` tables by object name, and add the `name_as` features."""
    object_codes, object_names = cells.factorize_column(observations.table["object"])
    listed_names: set[str] = set()
    for source in config.side:
        table = source.read_tables(base_directory, [source.object])
        codes, names = cells.factorize_column(table[source.object])
        if set(names).isdisjoint(object_names):
            raise DeepsymError(
                f"{table.source} lists {format_choices(names)}, "
                f"but the log's objects are: {format_choices(object_names)}"
            )
        index_by_name = {name: index for index, name in enumerate(names)}
        index_of_object = [index_by_name.get(name, -1) for name in object_names]
        index_of_row = np.array([*index_of_object, -1])[object_codes]
        features = _aggregate_features(table, source, codes, names)
        columns = {feature: values[index_of_row] for feature, values in features.items()}
        observations = observations.add_features(columns, table.source)
        listed_names.update(names)
    if listed_names:
        _check_objects_listed(observations, object_codes, object_names, listed_names)
    for key, mapping in config.objects.items():
        if mapping.name_as:
            name_codes = np.where(observations.get_object_mask(key), object_codes, -1)
            columns = {mapping.name_as: np.array([*object_names, ""])[name_codes]}
            observations = observations.add_features(columns, f"objects.{key}.name_as")
    return observations


def _aggregate_features(
    table: Table, source: MetadataTable, codes: np.ndarray, names: Sequence[str]
) -> dict[str, np.ndarray]:
    """Return each feature with one value per object, and a missing value at index -1.

    Args:
        table: The metadata table.
        source: Its section of the description.
        codes: The index into `names` of each row's object, or -1.
        names: The objects of `table`.
    """
    unnamed_row = find_first_index(codes < 0)
    if unnamed_row is not None:
        raise table.create_error(
            unnamed_row, f"{source.object!r} is empty: every row needs its object's name"
        )
    feature_table = table.drop_columns(
        [source.object, *find_declared_columns(table, source.ignore)]
    )
    columns = read_features(feature_table, find_declared_columns(table, source.categories))
    features = {}
    for feature, column in columns.items():
        if column.dtype.kind == "U":
            values = _find_unique_categories(table, feature, column, codes, names)
        else:
            values = _compute_object_means(column, codes, len(names))
        features[feature] = scatter_rows(values, np.arange(len(names)), len(names) + 1)
    return features


def _find_unique_categories(
    table: Table, feature: str, column: np.ndarray, codes: np.ndarray, names: Sequence[str]
) -> np.ndarray:
    """Return each object's category, or "" if it has none. Raise if its rows disagree."""
    has_value = compute_presence_mask(column)
    first_rows = cells.find_first_rows(np.where(has_value, codes, -1), len(names))
    row = find_first_index(has_value & (column != column[first_rows][codes]))
    if row is not None:
        raise table.create_error(
            row,
            f"{names[codes[row]]!r} has {feature!r} {column[row].item()!r} here, but another "
            f"value at {table.locate_row(first_rows[codes[row]])}. Correct it, or `ignore` the "
            "column: text has no average",
        )
    return np.where(codes[first_rows] == np.arange(len(names)), column[first_rows], "")


def _compute_object_means(column: np.ndarray, codes: np.ndarray, object_count: int) -> np.ndarray:
    """Return each object's mean over its values that are not NaN."""
    sums, counts = np.zeros((2, object_count, *column.shape[1:]))
    np.add.at(sums, codes, np.nan_to_num(column))
    np.add.at(counts, codes, ~np.isnan(column))
    return sums / np.where(counts, counts, np.nan)


def _check_objects_listed(
    observations: LongTable, codes: np.ndarray, names: Sequence[str], listed_names: set[str]
) -> None:
    """Raise for an unlisted object that is probably a typo.

    That is the case if another object with the same key is listed, or its name in another case.
    """
    lowercase_names = {name.lower() for name in listed_names}
    is_unlisted = np.array([*(name not in listed_names for name in names), False])[codes]
    matches_lowercase = np.array([*(name.lower() in lowercase_names for name in names), False])
    key_codes, _ = cells.factorize_column(observations.object_key)
    shares_listed_key = np.isin(key_codes, key_codes[~is_unlisted])
    row = find_first_index(is_unlisted & (matches_lowercase[codes] | shares_listed_key))
    if row is not None:
        raise observations.table.create_error(
            row,
            f"no side table lists {names[codes[row]]!r}. "
            f"They list: {format_choices(sorted(listed_names))}",
        )
