"""Detecting objects that are out of the training log's distribution."""

from dataclasses import dataclass

import numpy as np

from affordance.predicates.bottleneck.linear_predicate import InputEncoder
from affordance.preprocessing.schema import FeatureMatrices, FeatureSchema, format_feature_name

MAX_PROTOTYPE_COUNT = 256
MAX_SAMPLE_COUNT = 3000
INTENSITY_QUANTILES = np.linspace(0.02, 0.98, 12)
RADIUS_RATIO = 2.0
"""A novel object is this many times as far from the prototypes as any sampled training object."""


@dataclass(frozen=True)
class NoveltyDetector:
    """A nearest-prototype test and a range test on each object's descriptor.

    Attributes:
        prototypes: Shape (prototype, component). Descriptors that cover the training objects.
        radius: The greatest distance of a familiar object from its nearest prototype.
        lower_bounds: Shape (component,).
        upper_bounds: Shape (component,).
    """

    prototypes: np.ndarray
    radius: float
    lower_bounds: np.ndarray
    upper_bounds: np.ndarray

    @classmethod
    def fit(cls, input_encoder: InputEncoder, matrices: FeatureMatrices) -> "NoveltyDetector":
        row_count = len(matrices.object_types) - 1
        rows = np.random.default_rng(0).permutation(row_count)[:MAX_SAMPLE_COUNT]
        descriptors = _compute_descriptors(input_encoder, matrices.select_rows(np.sort(rows)))
        if not len(descriptors):
            descriptors = np.zeros((1, descriptors.shape[1]))
        # The norm of a difference of one standard deviation in every component.
        unit_distance = np.sqrt(descriptors.shape[1])
        indices, covering_radius = _sample_farthest_points(descriptors, unit_distance)
        margin = np.ptp(descriptors, axis=0) / 2 + 1e-2
        return cls(
            prototypes=descriptors[indices],
            radius=max(RADIUS_RATIO * covering_radius, unit_distance * 0.75),
            lower_bounds=descriptors.min(axis=0) - margin,
            upper_bounds=descriptors.max(axis=0) + margin,
        )

    def find_novelty_reasons(
        self, input_encoder: InputEncoder, matrices: FeatureMatrices, schema: FeatureSchema
    ) -> dict[int, str]:
        """Return the most specific reason for each row of `matrices` that is novel."""
        descriptors = _compute_descriptors(input_encoder, matrices)[:-1]
        distances = np.linalg.norm(descriptors[:, None] - self.prototypes, axis=-1).min(axis=1)
        distant_rows = np.flatnonzero(distances > self.radius).tolist()
        reasons = dict.fromkeys(distant_rows, "it is unlike any object in the log")

        column_names = input_encoder.static_scaler.column_names
        is_out_of_range = (descriptors < self.lower_bounds) | (descriptors > self.upper_bounds)
        # In reverse order, so that a row's first such column gives the reason.
        for row, column in np.argwhere(is_out_of_range)[::-1].tolist():
            name = column_names[column] if column < len(column_names) else "image"
            reasons[row] = f"its {name} is far outside the log's range"

        for row, type_index in enumerate(matrices.object_types[:-1].tolist()):
            for feature in schema.object_types[type_index]:
                values = matrices.values[feature][row]
                if np.isnan(values[0]):
                    reasons[row] = f"it has no {format_feature_name(feature)}"
                elif feature in schema.categories and not values.any():
                    categories = ", ".join(schema.categories[feature])
                    reasons[row] = f"its {feature} is none of the log's: {categories}"
        return reasons


def _sample_farthest_points(points: np.ndarray, max_radius: float) -> tuple[list[int], float]:
    """Return the indices of prototypes that cover `points`, and their covering radius.

    Farthest-point sampling covers rare objects too. It continues beyond MAX_PROTOTYPE_COUNT while
    the covering radius exceeds `max_radius`.
    """
    target_count = min(MAX_PROTOTYPE_COUNT, len(points) // 2 + 1)
    indices, distances = [0], np.linalg.norm(points - points[0], axis=1)
    while len(indices) < target_count or distances.max() > max_radius:
        indices.append(int(distances.argmax()))
        distances = np.minimum(distances, np.linalg.norm(points - points[indices[-1]], axis=1))
    return indices, float(distances.max())


def _compute_descriptors(input_encoder: InputEncoder, matrices: FeatureMatrices) -> np.ndarray:
    """Return shape (row, component): the encoded inputs, then each image's intensity quantiles.

    The quantiles are needed because an image encoder ignores what never mattered in training.
    """
    profiles = []
    for encoder in input_encoder.image_encoders:
        pixels = np.nan_to_num(matrices.values[encoder.feature], nan=encoder.pixel_mean)
        ranks = (INTENSITY_QUANTILES * pixels.shape[1]).astype(int)
        quantiles = np.sort(pixels, axis=1)[:, ranks]
        profiles.append((quantiles - encoder.pixel_mean) / encoder.pixel_std / 2)
    return np.hstack([input_encoder.encode(matrices), *profiles])
