"""Columnar storage of the object features of many scenes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from affordance.data.scene import POSITION, ROTATION, Scene, is_feature, normalize_name
from planner.core.errors import DeepsymError

MAX_AXES = 3
"""An image has rows, columns and optionally channels."""
MAX_VALUE_COUNT = 1 << 20
"""The maximum number of elements in one vector or image."""
MAX_CATEGORY_LENGTH = 200
"""The maximum number of characters in a category."""
_BYTES_PER_CHARACTER = 4
"""NumPy stores strings as UTF-32."""

Locator = Callable[[int], str]
"""Maps an index to its source location, for error messages."""


@dataclass(frozen=True, eq=False)
class ObservationTable:
    """One row per observation of an object in a scene, and one column per feature."""

    rows: np.ndarray
    """The row of each object, or -1 if it is unobserved. Shape (scene_count, object_count)."""
    columns: Mapping[str, np.ndarray]
    """Arrays of `row_count` elements along the first axis, each with at least one value.

    Numbers, vectors and images are float arrays with NaN for a missing value, and infinities count
    as missing. Categories are NumPy string arrays with "" for a missing value.
    """

    @classmethod
    def from_scenes(
        cls,
        scenes: Sequence[Scene],
        names: Sequence[Sequence[str]],
        locate_scene: Locator = lambda index: "the scene",
    ) -> "ObservationTable":
        """Validate `scenes` and convert them to columns.

        Args:
            scenes: The scenes, whose facts and times are ignored.
            names: The object names of each scene, in the order of their object indices.
            locate_scene: Returns the source location of a scene index.
        """
        rows = np.full((len(scenes), max(map(len, names), default=0)), -1)
        observations: list[Mapping[str, Any]] = []

        def locate_row(row: int) -> str:
            scene_index, object_index = np.argwhere(rows == row)[0]
            return f"{locate_scene(int(scene_index))}, object {names[scene_index][object_index]!r}"

        for scene_index, (scene, object_names) in enumerate(zip(scenes, names, strict=True)):
            for object_index, name in enumerate(object_names):
                observation = scene.get(name)
                if observation is None:
                    continue
                rows[scene_index, object_index] = len(observations)
                if not isinstance(observation, dict | Mapping):
                    raise DeepsymError(
                        f"{locate_row(len(observations))}: give its features by name, "
                        f'as in {{"x": 0.4}}, not {observation!r:.60}'
                    )
                observations.append(observation)
        features = set().union(*observations)
        if not all(map(_is_normalized_name, features)):
            observations = [
                _normalize_feature_names(observation, row, locate_row)
                for row, observation in enumerate(observations)
            ]
            features = set().union(*observations)
        columns = {}
        for feature in sorted(filter(is_feature, features)):
            values = [observation.get(feature) for observation in observations]
            columns[feature] = _build_column(values, feature, locate_row)
        return cls(rows, drop_empty_columns(columns))

    @classmethod
    def join(
        cls, tables: Sequence["ObservationTable"], sources: Sequence[str]
    ) -> "ObservationTable":
        """Concatenate the scenes of `tables`, which error messages call `sources`."""
        bounds = np.cumsum([0, *(table.row_count for table in tables)])
        object_count = max(table.rows.shape[1] for table in tables)
        shifted_rows = []
        for table, offset in zip(tables, bounds[:-1], strict=True):
            rows = table.resize_objects(object_count).rows
            shifted_rows.append(np.where(rows < 0, -1, rows + offset))
        columns = {}
        for feature in sorted({feature for table in tables for feature in table.columns}):
            indices = [index for index, table in enumerate(tables) if feature in table.columns]
            parts = [
                (tables[index].columns[feature], np.arange(bounds[index], bounds[index + 1]))
                for index in indices
            ]
            part_sources = [sources[index] for index in indices]
            columns[feature] = merge_columns(feature, parts, part_sources, int(bounds[-1]))
        return cls(np.concatenate(shifted_rows), columns)

    @property
    def row_count(self) -> int:
        """The number of observations, which is the length of each column."""
        if self.columns:
            return len(next(iter(self.columns.values())))
        return int(self.rows.max(initial=-1)) + 1

    def resize_objects(self, object_count: int) -> "ObservationTable":
        """Return the table with `rows` truncated or padded to `object_count` objects."""
        rows = self.rows[:, :object_count]
        padding = ((0, 0), (0, object_count - rows.shape[1]))
        return ObservationTable(np.pad(rows, padding, constant_values=-1), self.columns)

    def select_scenes(self, scenes: np.ndarray) -> "ObservationTable":
        """Return the scenes with the indices `scenes`, with rows ordered by scene and object."""
        source_rows = self.rows[scenes]
        is_observed = source_rows >= 0
        order = source_rows[is_observed]
        rows = np.full(source_rows.shape, -1)
        rows[is_observed] = np.arange(len(order))
        columns = {feature: column[order] for feature, column in self.columns.items()}
        return ObservationTable(rows, drop_empty_columns(columns))

    def match_feature_case(self, expected_names: Iterable[str]) -> "ObservationTable":
        """Rename each feature that differs from one of `expected_names` only in letter case."""
        expected = set(expected_names)
        missing_by_lowercase = {name.lower(): name for name in expected - self.columns.keys()}
        columns = {
            name if name in expected else missing_by_lowercase.get(name.lower(), name): column
            for name, column in self.columns.items()
        }
        return ObservationTable(self.rows, columns)

    def get_scene(self, index: int, names: Sequence[str]) -> dict[str, dict[str, object]]:
        """Return the observed features in scene `index`, whose object names are `names`."""
        return {
            name: self._get_features(row)
            for name, row in zip(names, self.rows[index], strict=False)
            if row >= 0
        }

    def _get_features(self, row: int) -> dict[str, object]:
        features = {}
        for feature, column in self.columns.items():
            value = column[row]
            is_missing = value == "" if column.dtype.kind == "U" else np.isnan(value).all()
            if not is_missing:
                features[feature] = value.item() if column.ndim == 1 else value
        return features

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, ObservationTable)
            and np.array_equal(self.rows, other.rows)
            and self.columns.keys() == other.columns.keys()
            and all(
                _are_equal_columns(column, other.columns[feature])
                for feature, column in self.columns.items()
            )
        )


def compute_presence_mask(column: np.ndarray) -> np.ndarray:
    """Return which rows of `column` have a value, shape (row_count,)."""
    if column.dtype.kind == "U":
        return column != ""
    return ~np.isnan(column).all(axis=tuple(range(1, column.ndim)))


def drop_empty_columns(columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the columns that have at least one value, sorted by name."""
    # The first row usually decides, which avoids scanning a column of images.
    return {
        feature: column
        for feature, column in sorted(columns.items())
        if compute_presence_mask(column[:1]).any() or compute_presence_mask(column).any()
    }


def scatter_rows(
    values: np.ndarray, row_indices: Sequence[int] | np.ndarray, row_count: int
) -> np.ndarray:
    """Return a column of `row_count` rows, with `values` at `row_indices` and missing elsewhere."""
    if values.dtype.kind == "U":
        column = np.zeros(row_count, values.dtype)
        column[row_indices] = values
        return column
    dtype = np.float32 if values.ndim > 2 else np.float64
    column = np.full((row_count, *values.shape[1:]), np.nan, dtype)
    column[row_indices] = values
    column[np.isinf(column)] = np.nan
    return column


def merge_columns(
    feature: str,
    parts: Sequence[tuple[np.ndarray, np.ndarray]],
    sources: Sequence[str],
    row_count: int,
) -> np.ndarray:
    """Combine several columns of one feature into a single column.

    Args:
        feature: The name of the feature.
        parts: Each input column, and the indices of its rows in the result.
        sources: The name of each part in error messages.
        row_count: The length of the result.
    """
    nonempty_indices = [
        index for index, (column, _) in enumerate(parts) if compute_presence_mask(column).any()
    ]
    if not nonempty_indices:
        return np.full(row_count, np.nan)
    columns, row_indices = zip(*(parts[index] for index in nonempty_indices), strict=True)
    source_by_type = {
        describe_value_type(column[0]): sources[index]
        for column, index in zip(columns, nonempty_indices, strict=True)
    }
    if len(source_by_type) > 1:
        conflict = " but ".join(
            f"{value_type} in {source}" for value_type, source in source_by_type.items()
        )
        raise DeepsymError(
            f"the feature {feature!r} is {conflict}: it must be of one type throughout"
        )
    values = np.concatenate(columns)
    check_feature_values(values, feature, lambda: sources[nonempty_indices[0]])
    return scatter_rows(values, np.concatenate(row_indices), row_count)


def describe_value_type(value: Any) -> str:
    """Return the type and shape of `value` as text, which is equal for all values of a feature."""
    if isinstance(value, str):
        return "text"
    try:
        array = np.asarray(value)
    except ValueError:
        return "a list whose rows differ in length"
    if array.dtype.kind not in "biuf":
        return f"a {type(value).__name__} that is not numeric"
    if array.ndim < 2:
        return f"a vector of {len(array)}" if array.ndim else "a number"
    return f"an image of {' x '.join(map(str, array.shape))}"


def stack_values(values: Sequence[Any], feature: str, locate_value: Locator) -> np.ndarray:
    """Return the `values` of `feature` as one array. They must share one type and shape."""
    try:
        array = np.array(values)
    except ValueError:
        array = np.array([None])
    if array.dtype.kind in "biuf" or all(isinstance(value, str) for value in values):
        check_feature_values(array, feature, lambda: locate_value(0))
        return array
    first_type = describe_value_type(values[0])
    for index, value in enumerate(values):
        value_type = describe_value_type(value)
        if value_type != first_type:
            raise DeepsymError(
                f"{locate_value(index)}: {feature!r} is {value_type} here, but {first_type} at "
                f"{locate_value(0)}. A feature must be of one type and shape throughout"
            )
    raise DeepsymError(
        f"{locate_value(0)}: {feature!r} is {first_type}. "
        "A feature is a number, a category (text), a vector or an image"
    )


def check_feature_values(values: np.ndarray, feature: str, get_location: Callable[[], str]) -> None:
    """Reject `values` that exceed a size limit, or are a pose component but not scalar numbers."""
    if not len(values):
        return
    is_text = values.dtype.kind == "U"
    if normalize_name(feature) in POSITION + ROTATION and (values.ndim > 1 or is_text):
        problem = (
            "is part of a position or a rotation and must be a number, "
            f"not {values[0].tolist()!r:.60}"
        )
    elif values.ndim > MAX_AXES + 1 or values[:1].size > MAX_VALUE_COUNT:
        problem = (
            f"is {describe_value_type(values[0])}, "
            f"past the limit of {MAX_AXES} axes and {MAX_VALUE_COUNT:,} numbers"
        )
    elif is_text and values.itemsize > _BYTES_PER_CHARACTER * MAX_CATEGORY_LENGTH:
        problem = f"holds text past the limit of {MAX_CATEGORY_LENGTH} characters for a category"
    else:
        return
    raise DeepsymError(f"{get_location()}: {feature!r} {problem}")


def _is_normalized_name(feature: object) -> bool:
    return isinstance(feature, str) and feature != "" and normalize_name(feature) == feature


def _normalize_feature_names(
    observation: Mapping[Any, Any], row: int, locate_row: Locator
) -> Mapping[str, Any]:
    normalized = {}
    for feature, value in observation.items():
        if not isinstance(feature, str) or not feature:
            raise DeepsymError(f"{locate_row(row)}: a feature's name must be text, not {feature!r}")
        name = normalize_name(feature)
        if name in normalized:
            raise DeepsymError(
                f"{locate_row(row)}: the feature {feature.lower()!r} is given in two letter cases"
            )
        normalized[name] = value
    return normalized


def _is_present(value: Any) -> bool:
    if isinstance(value, float):
        return value == value  # False for NaN.
    return value != "" if isinstance(value, str) else value is not None


def _build_column(values: list[Any], feature: str, locate_row: Locator) -> np.ndarray:
    row_indices = [row for row, value in enumerate(values) if _is_present(value)]
    present_values = [values[row] for row in row_indices]
    array = stack_values(present_values, feature, lambda index: locate_row(row_indices[index]))
    return scatter_rows(array, row_indices, len(values))


def _are_equal_columns(first: np.ndarray, second: np.ndarray) -> bool:
    are_floats = first.dtype.kind == second.dtype.kind == "f"
    return np.array_equal(first, second, equal_nan=are_floats)
