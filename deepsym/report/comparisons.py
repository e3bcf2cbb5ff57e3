"""The features and object names that separate a predicate's positive and negative examples."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from affordance.data.scene import format_choices
from affordance.preprocessing.schema import POSITION_FEATURE, format_feature_name
from deepsym.formatting import get_argument_letter
from deepsym.report.encoded_log import EncodedLog
from deepsym.report.examples import PredicateExamples, compute_relative_values

MAX_COMPARISON_COUNT = 4
MIN_EXAMPLES_PER_LABEL = 10
"""Smaller samples differ by chance."""
MIN_DISTANCE = 0.45
"""The smallest distance between the two distributions, from 0 to 1, that is reported."""
MAX_FEATURE_DIMENSION = 12
MAX_CATEGORY_COUNT = 40
"""Distributions over more categories differ by chance."""
MAX_LISTED_CATEGORY_COUNT = 12


@dataclass(frozen=True)
class FeatureComparison:
    """One feature's distribution in the positive and in the negative examples."""

    feature: str
    positive_summary: str
    negative_summary: str
    distance: float
    values: np.ndarray | None = None
    """[example], or None if the captions of examples omit this feature."""

    def format_value(self, example_index: int) -> str:
        assert self.values is not None
        value = self.values[example_index].item()
        if isinstance(value, str):
            return f"{self.feature}: {value or 'none'}"
        return f"{self.feature}: {'none' if np.isnan(value) else format(value, '.3g')}"


def compare_features(
    encoded_log: EncodedLog, examples: PredicateExamples, meaning: str, is_spatial: bool
) -> list[FeatureComparison]:
    """Return the most discriminative features first.

    Args:
        encoded_log: The log from which `examples` were sampled.
        examples: The examples of one predicate.
        meaning: The predicate's description. Object names and the features in it win ties.
        is_spatial: Whether to include the distance between two arguments.
    """
    labels = examples.labels
    if min(labels.sum(), (~labels).sum()) < MIN_EXAMPLES_PER_LABEL:
        return []
    comparisons = []
    for feature, values in _extract_columns(encoded_log, examples, is_spatial):
        compare = _compare_categories if values.dtype.kind == "U" else _compare_numbers
        comparisons.append(compare(feature, values, labels))

    preferred_features = {"name", *meaning.split()}

    def get_sort_key(comparison: FeatureComparison) -> tuple[float, bool]:
        is_preferred = _remove_argument_suffix(comparison.feature) in preferred_features
        return -round(comparison.distance, 2), not is_preferred

    significant = [comparison for comparison in comparisons if comparison.distance >= MIN_DISTANCE]
    return sorted(significant, key=get_sort_key)[:MAX_COMPARISON_COUNT]


def _remove_argument_suffix(feature: str) -> str:
    return feature.partition("(")[0]


def _extract_columns(
    encoded_log: EncodedLog, examples: PredicateExamples, is_spatial: bool
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the name and the [example] values of each scalar or categorical column."""
    schema = encoded_log.schema
    arity = examples.rows.shape[1]
    suffixes = [f"({get_argument_letter(index)})" if arity > 1 else "" for index in range(arity)]
    arguments = list(zip(suffixes, examples.rows.T, strict=True))
    for index, suffix in enumerate(suffixes):
        yield f"name{suffix}", np.array([names[index] for _, names in examples.groundings])
    if is_spatial and arity == 2:
        positions = encoded_log.get_feature_matrix(POSITION_FEATURE)
        yield "distance", np.linalg.norm(compute_relative_values(positions, examples.rows), axis=1)

    for feature, matrix in sorted(encoded_log.trajectories.matrices.values.items()):
        if feature in schema.categories:
            for suffix, rows in arguments:
                categories = np.array(schema.categories[feature])[matrix[rows].argmax(axis=1)]
                has_category = matrix[rows].max(axis=1) == 1
                yield format_feature_name(feature) + suffix, np.where(has_category, categories, "")
            continue
        is_too_large = matrix.shape[1] > MAX_FEATURE_DIMENSION
        if is_too_large or schema.is_image(feature) or feature == POSITION_FEATURE:
            continue
        for component, column in zip(schema.get_component_names(feature), matrix.T, strict=True):
            for suffix, rows in arguments:
                yield component + suffix, column[rows]
            if arity == 2:
                differences = compute_relative_values(column, examples.rows)
                yield f"{component}(a) - {component}(b)", differences


def _compare_numbers(feature: str, values: np.ndarray, labels: np.ndarray) -> FeatureComparison:
    """Compare by the Kolmogorov-Smirnov statistic."""
    positives, negatives = np.sort(values[labels]), np.sort(values[~labels])
    thresholds = np.unique(values[~np.isnan(values)])
    positive_cdf = np.searchsorted(positives, thresholds, side="right") / len(positives)
    negative_cdf = np.searchsorted(negatives, thresholds, side="right") / len(negatives)
    distance = float(np.abs(positive_cdf - negative_cdf).max(initial=0))
    return FeatureComparison(
        feature, _format_range(positives), _format_range(negatives), distance, values
    )


def _format_range(values: np.ndarray) -> str:
    """Format the 5th and 95th percentiles of `values`, and whether over 5% are missing."""
    observed = values[~np.isnan(values)]
    if len(observed) < 0.05 * len(values):
        return "has none"
    bounds = [f"{bound:.3g}" for bound in np.quantile(observed, [0.05, 0.95])]
    interval = " to ".join(dict.fromkeys(bounds))
    return interval if len(observed) > 0.95 * len(values) else f"{interval}, or none"


def _compare_categories(feature: str, values: np.ndarray, labels: np.ndarray) -> FeatureComparison:
    """Compare by the total variation distance."""
    positives, negatives = Counter(values[labels].tolist()), Counter(values[~labels].tolist())
    categories = sorted(positives | negatives)
    differences = [
        abs(positives[category] / positives.total() - negatives[category] / negatives.total())
        for category in categories
    ]
    return FeatureComparison(
        feature,
        positive_summary=_format_frequent_categories(positives, negatives),
        negative_summary=_format_frequent_categories(negatives, positives),
        distance=sum(differences) / 2 if len(categories) <= MAX_CATEGORY_COUNT else 0,
        values=None if _remove_argument_suffix(feature) == "name" else values,
    )


def _format_frequent_categories(counts: Counter[str], opposite_counts: Counter[str]) -> str:
    """List the categories at least a quarter as frequent in `counts` as in `opposite_counts`."""
    total, opposite_total = counts.total(), opposite_counts.total()
    categories = [
        category or "none"
        for category in sorted(counts)
        if 4 * counts[category] / total >= opposite_counts[category] / opposite_total
    ]
    return format_choices(categories, MAX_LISTED_CATEGORY_COUNT)
