"""Linear predicates, and the trained encoders of their inputs."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from affordance.preprocessing.schema import FeatureMatrices
from affordance.preprocessing.static_features import MAX_Z_SCORE, StaticFeatureScaler

if TYPE_CHECKING:
    from affordance.predicates.bottleneck.image_encoder import ImageEncoder

MIN_FEATURE_IMPORTANCE = 0.2
"""A feature with a larger fraction of a predicate's weight yields single-feature variants."""
MIN_PEAK_WEIGHT = 0.3
"""A predicate without a weight of larger magnitude has learned nothing."""
THRESHOLD_QUANTILE_OFFSETS = np.linspace(-0.08, 0.08, 9)
AGREEMENT_TOLERANCE_FRACTION = 0.002
"""Thresholds whose agreement differs by less than this fraction of the sample count as equal."""
IMAGE_BATCH_SIZE = 256


@dataclass(frozen=True)
class ImageEncoderWeights:
    """An image feature, its normalization, and the state of its `ImageEncoder`."""

    feature: str
    shape: tuple[int, ...]
    pixel_mean: float
    pixel_std: float
    weights: Mapping[str, np.ndarray]

    @cached_property
    def _encoder(self) -> "ImageEncoder":
        from affordance.predicates.bottleneck.image_encoder import ImageEncoder

        return ImageEncoder.from_arrays(self.weights)

    def encode(self, matrices: FeatureMatrices) -> np.ndarray:
        """Return embeddings of shape (row, component), with zero where there is no image."""
        from affordance.predicates.bottleneck.image_encoder import preprocess_images

        flat_images = matrices.values[self.feature]
        batches = []
        for start in range(0, len(flat_images), IMAGE_BATCH_SIZE):
            pixels = flat_images[start : start + IMAGE_BATCH_SIZE]
            images = preprocess_images(pixels, self.shape, self.pixel_mean, self.pixel_std)
            batches.append(self._encoder.encode(images))
        embeddings = np.vstack(batches).clip(-MAX_Z_SCORE, MAX_Z_SCORE)
        return embeddings * matrices.has_feature(self.feature)[:, None]


@dataclass(frozen=True)
class InputEncoder:
    """Encodes observations as the inputs of linear predicates."""

    static_scaler: StaticFeatureScaler
    image_encoders: tuple[ImageEncoderWeights, ...]

    def encode(self, matrices: FeatureMatrices) -> np.ndarray:
        """Return shape (row, input): the static features, then each image's embedding."""
        embeddings = [encoder.encode(matrices) for encoder in self.image_encoders]
        return np.hstack([self.static_scaler.transform(matrices), *embeddings])


@dataclass(frozen=True)
class LinearPredicate:
    """A linear threshold on the inputs of an object or of a pair.

    A `sample` argument has shape (argument, example, input).

    Attributes:
        key: The predicate's key in atoms.
        arity: 1 or 2.
        weights: Shape (input,) for an object. For a pair, shape (3 * input,): the weights of the
            differences, the absolute differences and the sums.
        bias: Added to the weighted sum.
        argument_types: For each argument, the object types on which operators test the
            predicate. It is false for other types, where it would extrapolate. Empty for all types.
        required_literals: A pair's further restrictions, as (key of a unary predicate, argument
            index, required value).
    """

    key: str
    arity: int
    weights: np.ndarray
    bias: float
    argument_types: tuple[tuple[int, ...], ...] = ()
    required_literals: tuple[tuple[str, int, bool], ...] = ()

    def compute_logit(self, *inputs: np.ndarray) -> np.ndarray:
        """Map each argument's inputs (..., input) to logits, positive where the predicate holds."""
        if self.arity == 1:
            return inputs[0] @ self.weights + self.bias
        first, second = inputs
        difference_weights, distance_weights, sum_weights = np.split(self.weights, 3)
        return (
            (first - second) @ difference_weights
            + np.abs(first - second) @ distance_weights
            + (first + second) @ sum_weights
            + self.bias
        )

    def compute_domain_mask(
        self,
        argument_index: int,
        object_types: np.ndarray,
        get_truth_values: Callable[[str], np.ndarray],
    ) -> np.ndarray:
        """Return a mask of the objects for which the predicate can hold as one argument.

        Args:
            argument_index: The argument.
            object_types: The objects' types, in an array of any shape.
            get_truth_values: Maps the key of a unary predicate to its values for those objects.
        """
        if self.argument_types:
            has_type = np.isin(object_types, self.argument_types[argument_index])
        else:
            has_type = np.ones(object_types.shape, bool)
        literal_masks = [
            get_truth_values(key) == value
            for key, literal_argument, value in self.required_literals
            if literal_argument == argument_index
        ]
        return np.all([has_type, *literal_masks], axis=0)

    def orient_to_minority(self, sample: np.ndarray) -> "LinearPredicate":
        """Return the predicate or its negation, whichever holds for at most half of `sample`."""
        if (self.compute_logit(*sample) > 0).mean() > 0.5:
            return replace(self, weights=-self.weights, bias=-self.bias)
        return self

    def compute_feature_importances(self, input_encoder: InputEncoder) -> dict[str, float]:
        """Return each used static feature's fraction of the weight. The rest is on images."""
        features = input_encoder.static_scaler.column_features
        magnitudes = np.abs(self.weights).reshape(self._block_count, -1).sum(axis=0)
        static_magnitudes = magnitudes[: len(features)]
        importances = {
            str(feature): static_magnitudes[features == feature].sum() / magnitudes.sum()
            for feature in np.unique(features)
        }
        return {feature: importance for feature, importance in importances.items() if importance}

    def generate_single_feature_variants(
        self, input_encoder: InputEncoder, sample: np.ndarray
    ) -> Iterator["LinearPredicate"]:
        """Yield approximations by each important feature alone, and by each of its categories."""
        labels = self.compute_logit(*sample) > 0
        for feature, importance in self.compute_feature_importances(input_encoder).items():
            if not importance > MIN_FEATURE_IMPORTANCE:
                continue
            columns = np.flatnonzero(input_encoder.static_scaler.column_features == feature)
            unit_vectors = np.eye(sample.shape[-1])[columns]
            weight_vectors = [self.weights * np.tile(unit_vectors.sum(axis=0), self._block_count)]
            if self.arity == 1 and len(columns) > 1:
                weight_vectors.extend(unit_vectors)
            for index, weights in enumerate(weight_vectors):
                key = f"{self.key}-{columns[0]}-{index}"
                variant = replace(self, key=key, weights=weights, bias=0.0)
                threshold = _fit_threshold(variant.compute_logit(*sample), labels)
                if threshold is not None:
                    yield replace(variant, bias=-threshold)

    def generate_threshold_variants(self, sample: np.ndarray) -> Iterator["LinearPredicate"]:
        """Yield copies whose threshold is shifted by each of THRESHOLD_QUANTILE_OFFSETS."""
        logits = self.compute_logit(*sample)
        quantiles = (np.mean(logits <= 0) + THRESHOLD_QUANTILE_OFFSETS).clip(0, 1)
        for index, threshold in enumerate(np.quantile(logits, quantiles).tolist()):
            yield replace(self, key=f"{self.key}-{index}", bias=self.bias - threshold)

    def compute_description_length(self, input_encoder: InputEncoder) -> float:
        """Return the cost in nats. Pairs cost more, or they would replace unary predicates."""
        feature_count = len(self.compute_feature_importances(input_encoder))
        return 2.0 * self.arity**2 + 5 * feature_count + np.count_nonzero(self.weights) / 2

    @property
    def _block_count(self) -> int:
        """The number of weights for each input."""
        return 2 * self.arity - 1


def _fit_threshold(scores: np.ndarray, labels: np.ndarray) -> float | None:
    """Return the threshold on `scores` that best reproduces `labels`, or None if all are equal.

    Among the thresholds that agree about equally, it is the middle of the widest gap.
    """
    values, value_indices = np.unique(scores.round(6), return_inverse=True)
    agreement = np.cumsum(np.bincount(value_indices, np.where(labels, -1, 1)))[:-1]
    if not len(agreement):
        return None
    is_near_best = agreement >= agreement.max() - AGREEMENT_TOLERANCE_FRACTION * len(scores)
    gap_index = np.where(is_near_best, np.diff(values), 0).argmax()
    return values[gap_index : gap_index + 2].mean()
