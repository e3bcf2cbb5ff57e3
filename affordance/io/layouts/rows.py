"""Observations in long form, one row per object and sample, converted from long or wide tables."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from affordance.data.observations import compute_presence_mask, merge_columns, scatter_rows
from affordance.data.scene import format_choices, is_feature, normalize_name
from affordance.io.layouts.description import (
    FeatureColumns,
    LogConfig,
    ObjectMapping,
    find_declared_columns,
)
from affordance.io.tables import cells
from affordance.io.tables.features import read_feature, read_features
from affordance.io.tables.table import Table, find_first_index
from planner.core.errors import DeepsymError


@dataclass(frozen=True)
class LongTable:
    """One row per object and sample. Every field has one entry per row."""

    table: Table
    """The source location and `object`. Readers add the standard table's other reserved columns."""
    columns: Mapping[str, np.ndarray]
    """The values by feature name."""
    sample: np.ndarray
    """The sample index. Rows with the same index were observed at the same time."""
    object_key: pl.Series
    """The key of the row's object in the description."""

    def select_rows(self, indices: np.ndarray) -> "LongTable":
        return LongTable(
            self.table.select_rows(indices),
            {feature: column[indices] for feature, column in self.columns.items()},
            self.sample[indices],
            self.object_key.gather(indices),
        )

    def get_object_mask(self, key: str) -> np.ndarray:
        """Return which rows have the object key `key`, shape (row_count,)."""
        codes, keys = cells.factorize_column(self.object_key)
        if key not in keys:
            raise DeepsymError(
                f"there is no object {key!r}. The objects are: {format_choices(keys)}"
            )
        return codes == keys.index(key)

    def add_empty_samples(self, samples: np.ndarray) -> "LongTable":
        """Append a row without an object for each of `samples`, in which nothing is observed."""
        if not len(samples):
            return self
        row_count = len(self.sample)
        empty_rows = self.table.drop_data_columns().select_rows(np.zeros(len(samples), int))
        dataframe = pl.concat([self.table.dataframe, empty_rows.dataframe], how="diagonal")
        columns = {
            feature: scatter_rows(column, np.arange(row_count), row_count + len(samples))
            for feature, column in self.columns.items()
        }
        return LongTable(
            replace(self.table, dataframe=dataframe),
            columns,
            np.append(self.sample, samples),
            self.object_key.extend_constant(None, len(samples)),
        )

    def add_reserved_columns(self, columns: Iterable[pl.Series]) -> "LongTable":
        """Add or replace columns of `table`."""
        return replace(self, table=self.table.add_columns(columns))

    def add_features(self, columns: Mapping[str, np.ndarray], source: str) -> "LongTable":
        """Add feature columns. An existing feature may gain values only in rows that have none.

        Args:
            columns: The values by feature name, with one entry per row.
            source: The origin of `columns`, for error messages.
        """
        merged_columns = dict(self.columns)
        for feature, column in columns.items():
            if feature in self.columns:
                merged_columns[feature] = self._merge_feature(feature, column, source)
            else:
                merged_columns[feature] = column
        return replace(self, columns=merged_columns)

    def _merge_feature(self, feature: str, new_column: np.ndarray, source: str) -> np.ndarray:
        old_column = self.columns[feature]
        has_old_value = compute_presence_mask(old_column)
        has_new_value = compute_presence_mask(new_column)
        conflict_row = find_first_index(has_old_value & has_new_value)
        if conflict_row is not None:
            raise self.table.create_error(
                conflict_row, f"{feature!r} is given here, and again by {source}: leave out one"
            )
        parts = [
            (old_column[has_old_value], np.flatnonzero(has_old_value)),
            (new_column[has_new_value], np.flatnonzero(has_new_value)),
        ]
        return merge_columns(feature, parts, [self.table.source, source], len(new_column))


def convert_long_table(
    table: Table, sample_of_row: np.ndarray, config: LogConfig, used_columns: Iterable[str | None]
) -> LongTable:
    """Convert a table with one object per row.

    Every column that is neither in `used_columns` nor ignored becomes a feature.
    """
    categories = find_declared_columns(table, config.categories)
    renamed_features = {
        normalize_name(feature): read_feature(table, column, column in categories)
        for feature, column in config.features.items()
    }
    excluded_columns = {
        *filter(None, used_columns),
        *config.features.values(),
        *find_declared_columns(table, config.ignore),
    }
    objects = table[config.object or "object"].alias("object")
    features = read_features(table.drop_columns(excluded_columns), categories)
    for key, mapping in config.objects.items():
        if mapping.features:
            raise DeepsymError(
                f"objects.{key}.features needs objects in columns. "
                "Here, use the top-level `features`"
            )
    object_table = table.drop_data_columns().add_columns([objects])
    long_table = LongTable(object_table, features, sample_of_row, objects)
    return long_table.add_features(renamed_features, "`features`")


def convert_wide_table(
    table: Table,
    mappings: Mapping[str, ObjectMapping],
    categories: Collection[str],
    is_trials: bool = False,
) -> LongTable:
    """Convert a table that has all objects in each row.

    An object is unobserved where its name is empty or, except in trials, where all its cells are.

    Args:
        table: The wide table.
        mappings: The columns of each object, by object key.
        categories: The columns to read as categorical.
        is_trials: Whether row `r` holds the samples `2r` (before) and `2r + 1` (after).
            Otherwise it holds sample `r`.
    """
    values_by_column = {}
    for mapping in mappings.values():
        for _, column in mapping.feature_columns:
            if column not in values_by_column:
                values_by_column[column] = read_feature(table, column, column in categories)
    name_columns = {
        key: cells.factorize_column(table[mapping.name])
        for key, mapping in mappings.items()
        if mapping.name
    }
    all_names = sorted({*mappings, *(name for _, names in name_columns.values() for name in names)})
    code_by_name = {name: code for code, name in enumerate(all_names)}

    source_rows, object_codes, key_codes, samples = [], [], [], []
    feature_parts: dict[str, list[tuple[np.ndarray, np.ndarray]]] = defaultdict(list)
    feature_sources: dict[str, list[str]] = defaultdict(list)
    row_count = 0
    for key, mapping in mappings.items():
        name_codes, names = name_columns.get(key, (np.zeros(len(table), int), [key]))
        global_codes = np.array([code_by_name[name] for name in names], int)
        is_observed = name_codes >= 0
        if not is_trials and mapping.features:
            columns = [values_by_column[column] for column in mapping.features.values()]
            is_observed &= np.any(list(map(compute_presence_mask, columns)), axis=0)
        rows = np.flatnonzero(is_observed)
        for phase, features in enumerate(_get_phase_features(mapping, is_trials)):
            output_rows = row_count + np.arange(len(rows))
            for feature, column in features.items():
                name = normalize_name(feature)
                feature_parts[name].append((values_by_column[column][rows], output_rows))
                feature_sources[name].append(f"the column {column!r} of {table.source}")
            source_rows.append(rows)
            object_codes.append(global_codes[name_codes[rows]])
            key_codes.append(np.full(len(rows), code_by_name[key]))
            samples.append(2 * rows + phase if is_trials else rows)
            row_count += len(rows)

    objects = cells.create_enum_column("object", all_names, np.concatenate(object_codes))
    locations = table.drop_data_columns().select_rows(np.concatenate(source_rows))
    merged_columns = {
        feature: merge_columns(feature, parts, feature_sources[feature], row_count)
        for feature, parts in feature_parts.items()
    }
    object_keys = cells.create_enum_column("object_key", all_names, np.concatenate(key_codes))
    return LongTable(
        locations.add_columns([objects]), merged_columns, np.concatenate(samples), object_keys
    )


def infer_object_mappings(columns: Sequence[str], config: LogConfig) -> dict[str, ObjectMapping]:
    """Return `config.objects`, extended by the objects and features that `pattern` matches."""
    mappings = dict(config.objects)
    if not config.pattern:
        return mappings
    declared_regex, generic_regex = _compile_column_patterns(config.pattern, mappings)
    key_by_lowercase = {key.lower(): key for key in mappings}
    assigned_columns = set(config.object_columns)
    has_match = False
    for column in columns:
        match = declared_regex.fullmatch(column) or generic_regex.fullmatch(column)
        if match and column not in assigned_columns and is_feature(match["feature"]):
            key = key_by_lowercase.setdefault(match["object"].lower(), match["object"])
            mapping = mappings.get(key, ObjectMapping())
            mappings[key] = replace(mapping, features={match["feature"]: column} | mapping.features)
            has_match = True
    if not has_match:
        raise DeepsymError(
            f"`pattern` {config.pattern!r} matches none of: {format_choices(columns)}"
        )
    return mappings


def resolve_wide_mappings(
    table: Table, config: LogConfig, used_columns: Collection[str | None]
) -> dict[str, ObjectMapping]:
    """Return the object mappings of a wide table.

    Every column must be used or ignored, so that none is dropped by mistake.
    """
    ignored_columns = find_declared_columns(table, config.ignore)
    consumed_columns = {*used_columns, *config.object_columns, *ignored_columns}
    # The pattern "*" ignores only the columns that `pattern` does not match.
    excluded_columns = {*used_columns, *find_declared_columns(table, set(config.ignore) - {"*"})}
    candidate_columns = [column for column in table.columns if column not in excluded_columns]
    mappings = infer_object_mappings(candidate_columns, config)
    if not mappings:
        raise DeepsymError(
            "no objects: name them in [objects.NAME] sections, or by `pattern` or `object` in a "
            f"series. The columns are: {format_choices(table.columns)}"
        )
    for mapping in mappings.values():
        consumed_columns.update(column for _, column in mapping.feature_columns)
    unused_columns = [
        column for column in table.columns if column not in consumed_columns and is_feature(column)
    ]
    if unused_columns:
        raise DeepsymError(
            f"{table.source} has columns that belong to no object: "
            f"{format_choices(unused_columns)}. Give each to an object, or list it under "
            '`ignore`; ignore = ["*"] leaves out all the rest'
        )
    return mappings


def _get_phase_features(mapping: ObjectMapping, is_trials: bool) -> list[FeatureColumns]:
    """Return the feature columns of each sample that one row holds."""
    if not is_trials:
        return [mapping.features]
    return [mapping.features | mapping.before, mapping.features | mapping.after | mapping.effects]


def _compile_column_patterns(pattern: str, object_keys: Iterable[str]) -> list[re.Pattern[str]]:
    """Return two regular expressions for `pattern`: for `object_keys` only, and for any object."""
    template = re.escape(pattern).replace(r"\{feature\}", "(?P<feature>.+?)")
    declared_object = "|".join(map(re.escape, sorted(object_keys, key=len, reverse=True))) or "(?!)"
    # The object takes the longer part: it is left_arm in both left_arm_x and x_left_arm.
    any_object = ".+" if pattern.index("{object}") < pattern.index("{feature}") else ".+?"
    return [
        re.compile(template.replace(r"\{object\}", f"(?P<object>{regex})"), re.IGNORECASE)
        for regex in (declared_object, any_object)
    ]
