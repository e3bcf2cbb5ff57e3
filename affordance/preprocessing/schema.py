"""Encoding features as numeric matrices, in the same way for a whole log and for one scene."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from affordance.data.log import Log
from affordance.data.observations import ObservationTable, compute_presence_mask
from affordance.data.reference_frame import UprightFrame
from affordance.data.scene import POSITION, ROTATION
from affordance.preprocessing.missing_values import (
    MAX_IMAGE_SAMPLE_COUNT,
    Imputation,
    impute_dropouts,
    mask_sentinel_values,
)
from affordance.preprocessing.vertical import Poses, find_upright_frame
from planner.core.errors import DeepsymError

POSITION_FEATURE = "@position"
TILT_FEATURE = "@tilt"
HEADING_FEATURE = "@heading"
MAX_CATEGORY_COUNT = 64
MAX_OBJECT_TYPE_COUNT = 32
MAX_INPAINTED_FRACTION = 0.15
"""An image with a larger fraction of missing pixels is segmented, and those are its background."""


@dataclass(frozen=True)
class FeatureMatrices:
    """Observations as one matrix for each feature.

    Attributes:
        rows: Shape (scene, object). Each observation's row, or -1 for an absent object.
        values: Matrices of shape (row, component), with NaN where an object lacks the feature.
            Categories are one-hot and images are flat. The last row is NaN, to serve as row -1.
        object_types: Shape (row,). Indices into `FeatureSchema.object_types`.
    """

    rows: np.ndarray
    values: Mapping[str, np.ndarray]
    object_types: np.ndarray

    def has_feature(self, feature: str) -> np.ndarray:
        """Return a mask, of shape (row,), of the observations that have `feature`."""
        return ~np.isnan(self.values[feature][:, 0])

    def select_rows(self, rows: np.ndarray) -> "FeatureMatrices":
        """Return only the observations in `rows`, without any scenes."""
        values = {feature: matrix[rows] for feature, matrix in self.values.items()}
        return FeatureMatrices(self.rows[:0], values, self.object_types[rows])

    def mask_other_types(self, feature: str, object_types: tuple[int, ...]) -> np.ndarray:
        """Return the matrix of `feature`, with NaN in the rows of types not in `object_types`."""
        is_selected = (self.object_types[:, None] == object_types).any(axis=1, keepdims=True)
        return np.where(is_selected, self.values[feature], np.nan)


@dataclass(frozen=True)
class FeatureSchema:
    """The features of a training log.

    Attributes:
        axes: The columns that make up POSITION_FEATURE.
        shapes: The shape of each other numeric feature.
        categories: The values of each categorical feature.
        effect_features: Features that are reported only after an action.
        object_types: Each type's features. Objects with the same set of features share a type.
        sentinel_values: The value that stands for no reading, for each column that has one.
        inpainted_features: Features in which a missing component is a sensor fault. Such a
            position is unknown, and such an image is inpainted.
        upright_frame: The reference frame of encoded poses, in which the third axis is up. None
            where that is the log's own frame.
    """

    axes: tuple[str, ...]
    shapes: Mapping[str, tuple[int, ...]]
    categories: Mapping[str, tuple[str, ...]]
    effect_features: tuple[str, ...]
    object_types: tuple[tuple[str, ...], ...]
    sentinel_values: Mapping[str, float] = field(default_factory=dict)
    inpainted_features: tuple[str, ...] = ()
    upright_frame: UprightFrame | None = None

    @classmethod
    def from_log(cls, log: Log) -> "FeatureSchema":
        """Infer the schema from the observations of `log`."""
        return cls.from_imputation(log, impute_dropouts(log))

    @classmethod
    def from_imputation(cls, log: Log, imputation: Imputation) -> "FeatureSchema":
        """As `from_log`, for a caller that already has the result of `impute_dropouts(log)`."""
        columns = _convert_quaternions(log.observations.columns)
        axes = tuple(axis for axis in POSITION if _is_scalar_column(columns.get(axis)))
        shapes, categories = {}, {}
        for name, column in columns.items():
            if column.dtype.kind == "U":
                categories[name] = _find_most_common_categories(column)
            elif name not in axes:
                shapes[name] = column.shape[1:]
        schema = cls(axes, shapes, categories, (), ((),), imputation.sentinel_values)

        observations = imputation.forward_filled
        matrices = schema.encode(observations)
        initial_rows = log.observations.rows[np.diff(log.episode, prepend=-1) != 0]
        persistent_features = [
            name for name in matrices.values if matrices.has_feature(name)[initial_rows].any()
        ]
        schema = replace(
            schema,
            effect_features=tuple(sorted(set(matrices.values) - set(persistent_features))),
            object_types=_find_object_types(matrices, persistent_features),
            inpainted_features=tuple(schema._find_inpainted_features(observations.columns)),
        )
        if axes == POSITION[:2] and log.up is None:
            return schema
        positions = _gather_vectors(observations, POSITION)
        quaternions = _gather_vectors(observations, ROTATION)
        upright_frame = find_upright_frame(Poses(positions, quaternions, log.episode), log.up)
        return replace(schema, upright_frame=upright_frame)

    def encode(self, observations: ObservationTable) -> FeatureMatrices:
        """Return the matrix of each feature of the schema, and each observation's nearest type."""
        row_count = int(observations.rows.max(initial=-1)) + 1
        readings = observations.match_feature_case([*self.shapes, *self.categories])
        readings = mask_sentinel_values(readings, self.sentinel_values)
        columns = _convert_quaternions(readings.columns, self.upright_frame)
        values = {}
        for name, shape in self.shapes.items():
            matrix = _encode_numeric_column(name, columns.get(name), shape, row_count)
            if name in self.inpainted_features:
                values[name] = _inpaint_images(matrix, shape)
            else:
                values[name] = _zero_fill_partial_rows(matrix)
        for name, categories in self.categories.items():
            column = columns.get(name, np.full(row_count, ""))
            values[name] = _encode_one_hot(column[:row_count], categories)
        if self.axes:
            positions = _stack_scalar_columns(columns, self.axes, row_count)
            if POSITION_FEATURE in self.inpainted_features:
                positions[np.isnan(positions).any(axis=1)] = np.nan
            values[POSITION_FEATURE] = self.to_upright_frame(_zero_fill_partial_rows(positions))

        mismatch_counts = np.zeros((row_count + 1, len(self.object_types)), np.int16)
        for name in values.keys() - set(self.effect_features):
            is_expected = [name in features for features in self.object_types]
            mismatch_counts += np.isnan(values[name][:, :1]) == is_expected
        return FeatureMatrices(observations.rows, values, mismatch_counts.argmin(axis=1))

    def decode_feature(self, feature: str, row: np.ndarray) -> dict[str, Any]:
        """Convert one row of the matrix of `feature` to the entries of an object in a scene."""
        if feature == POSITION_FEATURE:
            return dict(zip(self.axes, self.to_log_frame(row).tolist(), strict=True))
        if feature in self.categories:
            return {feature: self.categories[feature][int(row.argmax())]}
        shape = self.shapes[feature]
        return {feature: row.reshape(shape) if shape else row.item()}

    def to_upright_frame(self, positions: np.ndarray) -> np.ndarray:
        """Map positions or offsets of shape (..., axis) from the log's frame to the upright one."""
        frame = self._position_frame
        return positions @ frame.position_matrix.T if frame else positions

    def to_log_frame(self, positions: np.ndarray) -> np.ndarray:
        """Map encoded positions or offsets of shape (..., axis) to the log's `axes`."""
        frame = self._position_frame
        return positions @ frame.position_matrix if frame else positions

    def build_quaternion(self, tilt: float, heading: float) -> dict[str, float]:
        """Return the log-frame quaternion that encodes to `tilt` and `heading`, in radians."""
        tilt_sin, tilt_cos = np.sin(tilt / 2), np.cos(tilt / 2)
        sin, cos = np.sin(heading / 2), np.cos(heading / 2)
        quaternion = np.array([-sin * tilt_sin, cos * tilt_sin, sin * tilt_cos, cos * tilt_cos])
        if self.upright_frame:
            quaternion = quaternion @ self.upright_frame.quaternion_matrix
        return dict(zip(ROTATION, quaternion.tolist(), strict=True))

    def get_source_columns(self, feature: str) -> tuple[str, ...]:
        """Return the names of the scene entries from which `feature` is encoded."""
        if feature == POSITION_FEATURE:
            return self.axes
        return ROTATION if feature in (TILT_FEATURE, HEADING_FEATURE) else (feature,)

    def get_component_names(self, feature: str) -> list[str]:
        """Return a name for each column of the matrix of the numeric `feature`."""
        if feature == POSITION_FEATURE:
            return self._position_frame.axis_names if self._position_frame else list(self.axes)
        name, shape = format_feature_name(feature), self.shapes[feature]
        return [f"{name}-{index}" for index in range(int(np.prod(shape)))] if shape else [name]

    def is_image(self, feature: str) -> bool:
        return len(self.shapes.get(feature, ())) > 1

    @property
    def _position_frame(self) -> UprightFrame | None:
        """A position with fewer than three axes stays in the log's frame."""
        return self.upright_frame if self.axes == POSITION else None

    def _find_inpainted_features(self, columns: Mapping[str, np.ndarray]) -> Iterator[str]:
        axis_masks = [compute_presence_mask(columns[axis]) for axis in self.axes]
        if axis_masks and all(np.array_equal(mask, axis_masks[0]) for mask in axis_masks):
            yield POSITION_FEATURE
        for name in filter(self.is_image, self.shapes):
            sample = columns[name][:: len(columns[name]) // MAX_IMAGE_SAMPLE_COUNT + 1]
            images = sample[compute_presence_mask(sample)]
            if np.isnan(images).sum() < MAX_INPAINTED_FRACTION * images.size:
                yield name


def format_feature_name(feature: str) -> str:
    """Return the name that users see for `feature`."""
    return feature.removeprefix("@")


def _find_object_types(
    matrices: FeatureMatrices, features: list[str]
) -> tuple[tuple[str, ...], ...]:
    """Return the subsets of `features` that observations have, the most frequent first."""
    # The constant first column keeps the table nonempty where there are no features.
    constant_column = np.ones(len(matrices.object_types), bool)
    presence = np.column_stack([constant_column, *map(matrices.has_feature, features)])[:-1]
    patterns, counts = np.unique(presence, axis=0, return_counts=True)
    common_patterns = patterns[np.argsort(-counts, kind="stable")[:MAX_OBJECT_TYPE_COUNT], 1:]
    object_types = tuple(
        tuple(features[index] for index in np.flatnonzero(pattern)) for pattern in common_patterns
    )
    return object_types or ((),)


def _find_most_common_categories(column: np.ndarray) -> tuple[str, ...]:
    """Return the MAX_CATEGORY_COUNT most frequent values of `column`, in alphabetical order."""
    counts = Counter(column[column != ""].tolist())
    by_frequency = sorted(counts, key=lambda category: (-counts[category], category))
    return tuple(sorted(by_frequency[:MAX_CATEGORY_COUNT])) or ("",)


def _is_scalar_column(column: np.ndarray | None) -> bool:
    return column is not None and column.ndim == 1 and column.dtype.kind != "U"


def _gather_vectors(observations: ObservationTable, names: tuple[str, ...]) -> np.ndarray:
    """Return the columns `names` with shape (scene, object, name). Partial vectors are all NaN."""
    row_count = int(observations.rows.max(initial=-1)) + 1
    columns = {
        name: column for name, column in observations.columns.items() if _is_scalar_column(column)
    }
    vectors = _stack_scalar_columns(columns, names, row_count)
    vectors[~np.isfinite(vectors).all(axis=1)] = np.nan
    return vectors[observations.rows]


def _stack_scalar_columns(
    columns: Mapping[str, np.ndarray], names: tuple[str, ...], row_count: int
) -> np.ndarray:
    """Return the columns `names` with shape (row_count + 1, name)."""
    return np.hstack(
        [_encode_numeric_column(name, columns.get(name), (), row_count) for name in names]
    )


def _encode_numeric_column(
    name: str, column: np.ndarray | None, shape: tuple[int, ...], row_count: int
) -> np.ndarray:
    """Return `column` with shape (row_count + 1, component), or all NaN if it is None."""
    dtype = np.float32 if len(shape) > 1 else np.float64
    matrix = np.full((row_count + 1, int(np.prod(shape))), np.nan, dtype)
    if column is None:
        return matrix
    if column.dtype.kind == "U" or column.shape[1:] != shape:
        actual = "text" if column.dtype.kind == "U" else _describe_shape(column.shape[1:])
        expected = _describe_shape(shape)
        raise DeepsymError(f"the feature {name!r} is {actual} here, but was {expected} in the log")
    matrix[:row_count] = column[:row_count].reshape(row_count, matrix.shape[1])
    return matrix


def _encode_one_hot(column: np.ndarray, categories: tuple[str, ...]) -> np.ndarray:
    """Return shape (len(column) + 1, category), with NaN for empty cells and in the last row."""
    labels = np.append(column.astype(str), "")[:, None]
    return np.where(labels == "", np.nan, labels == np.array(categories)).astype(np.float32)


def _describe_shape(shape: tuple[int, ...]) -> str:
    return f"an array of {' x '.join(map(str, shape))} numbers" if shape else "a number"


def _zero_fill_partial_rows(matrix: np.ndarray) -> np.ndarray:
    """Set the missing entries of partly known rows, such as segmented images, to zero in place."""
    is_missing = ~np.isfinite(matrix)
    matrix[is_missing] = 0
    matrix[is_missing.all(axis=1)] = np.nan
    return matrix


def _inpaint_images(images: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Set each missing pixel to the nearest known pixel of the same channel, in place."""
    is_missing = np.isnan(images)
    # The large spacing between channels makes any pixel of the same channel nearer.
    spacing = (1, 1, sum(shape))[: len(shape)]
    for row in np.flatnonzero(is_missing.any(axis=1) & ~is_missing.all(axis=1)):
        from scipy.ndimage import distance_transform_edt

        source_indices = distance_transform_edt(
            is_missing[row].reshape(shape), spacing, return_distances=False, return_indices=True
        )
        images[row] = images[row].reshape(shape)[tuple(source_indices)].ravel()
    return images


def _convert_quaternions(
    columns: Mapping[str, np.ndarray], frame: UprightFrame | None = None
) -> dict[str, np.ndarray]:
    """Replace the quaternion columns by a tilt from upright and the heading's cosine and sine.

    These are invariant to the quaternion's sign and continuous where the heading wraps around.
    """
    if not all(_is_scalar_column(columns.get(name)) for name in ROTATION):
        return dict(columns)
    quaternions = np.array([columns[name] for name in ROTATION])
    x, y, z, w = frame.quaternion_matrix @ quaternions if frame else quaternions
    heading = 2 * np.arctan2(z, w)
    converted = {name: column for name, column in columns.items() if name not in ROTATION}
    converted[TILT_FEATURE] = 2 * np.arctan2(np.hypot(x, y), np.hypot(z, w))
    converted[HEADING_FEATURE] = np.column_stack([np.cos(heading), np.sin(heading)])
    return converted
