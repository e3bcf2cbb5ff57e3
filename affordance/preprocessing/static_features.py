"""An object's static features, as a standardized vector independent of units and column order."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from affordance.preprocessing.schema import FeatureMatrices, FeatureSchema

MAX_Z_SCORE = 8.0
OUTLIER_QUANTILE = 0.01
"""The range of a column is measured between this quantile and its complement."""


@dataclass(frozen=True)
class StaticFeatureScaler:
    """Standardizes the static features, and a one-hot object type where there are several types.

    Attributes:
        static_types: For each feature, the object types in which it is static.
        type_count: The number of object types.
        column_indices: Shape (column,). The raw columns that vary, in output order.
        mean: Shape (column,).
        std: Shape (column,).
        column_names: The name of each output column.
    """

    static_types: Mapping[str, tuple[int, ...]]
    type_count: int
    column_indices: np.ndarray
    mean: np.ndarray
    std: np.ndarray
    column_names: tuple[str, ...]

    @classmethod
    def fit(
        cls,
        matrices: FeatureMatrices,
        schema: FeatureSchema,
        static_types: Mapping[str, tuple[int, ...]],
    ) -> "StaticFeatureScaler":
        type_count = len(schema.object_types)
        raw_values = _stack_raw_columns(matrices, static_types, type_count)[:-1]
        names = [
            name for feature in sorted(static_types) for name in _get_column_names(schema, feature)
        ]
        names += [f"kind {index}" for index in range(type_count)]

        inliers = np.ma.masked_array(raw_values, ~_find_inliers(raw_values))
        mean, std = inliers.mean(axis=0).filled(0), inliers.std(axis=0).filled(0)
        varying = np.flatnonzero(std > 1e-9 * np.abs(mean))
        z_scores = ((inliers[:, varying] - mean[varying]) / std[varying]).filled(0)
        # Columns are sorted by their moments, so that renaming a feature changes nothing.
        moments = (z_scores**3 + z_scores**4).sum(axis=0) / max(len(z_scores), 1)
        order = varying[np.argsort(moments.round(5), kind="stable")]
        column_names = tuple(names[index] for index in order)
        return cls(static_types, type_count, order, mean[order], std[order], column_names)

    @property
    def column_features(self) -> np.ndarray:
        """The feature of each column. A categorical feature has one column for each value."""
        return np.array([name.partition("=")[0] for name in self.column_names], str)

    def transform(self, matrices: FeatureMatrices) -> np.ndarray:
        """Return z-scores of shape (row, column), with zero where an object lacks the feature."""
        raw_values = _stack_raw_columns(matrices, self.static_types, self.type_count)
        z_scores = (raw_values[:, self.column_indices] - self.mean) / self.std
        return np.nan_to_num(z_scores).clip(-MAX_Z_SCORE, MAX_Z_SCORE)


def _stack_raw_columns(
    matrices: FeatureMatrices, static_types: Mapping[str, tuple[int, ...]], type_count: int
) -> np.ndarray:
    columns = [
        matrices.mask_other_types(feature, static_types[feature])
        for feature in sorted(static_types)
    ]
    return np.hstack([*columns, np.eye(type_count)[matrices.object_types]])


def _find_inliers(values: np.ndarray) -> np.ndarray:
    """Mark the known `values`, except rare extreme ones, which would dominate the std."""
    is_inlier = ~np.isnan(values)
    for column in np.flatnonzero(is_inlier.any(axis=0)):
        lower, upper = np.nanquantile(values[:, column], [OUTLIER_QUANTILE, 1 - OUTLIER_QUANTILE])
        max_deviation = MAX_Z_SCORE * (upper - lower) or np.inf
        is_inlier[:, column] &= np.abs(values[:, column] - (lower + upper) / 2) <= max_deviation
    return is_inlier


def _get_column_names(schema: FeatureSchema, feature: str) -> list[str]:
    if feature in schema.categories:
        return [f"{feature}={category}" for category in schema.categories[feature]]
    return schema.get_component_names(feature)
