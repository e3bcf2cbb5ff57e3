"""Indicator predicates: static tests on one object, by which an operator can refer to it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from affordance.predicates.fluents import PredicateSpec
from affordance.preprocessing.schema import FeatureMatrices, FeatureSchema, format_feature_name

MAX_NAME_INDICATOR_COUNT = 40
MAX_SCENE_SAMPLE_COUNT = 2000
MIN_UNIQUE_SCENE_FRACTION = 0.97
"""A category identifies an object if exactly one object has it in this fraction of the scenes."""


@dataclass(frozen=True)
class IndicatorPredicate:
    """A test on one object.

    Attributes:
        test: "feature" holds if the object has the feature, "category" if the feature equals
            `value`, and "name" if the object's name is `subject`. "above" and "below" compare
            one component of the feature with `value`.
        subject: The name of the feature, or of the object.
        value: The category, or the threshold as text.
        column: The index of the component that is compared.
    """

    test: Literal["feature", "category", "name", "above", "below"]
    subject: str
    value: str = ""
    column: int = 0

    @property
    def spec(self) -> PredicateSpec:
        test, subject, value = self.test, self.subject, self.value
        key, feature_name = f"@{test}-{subject}={value}", format_feature_name(subject)
        if test == "feature":
            name, meaning = f"has-{feature_name}", f"it has the feature {feature_name}"
        elif test == "category":
            name, meaning = f"{subject}-is-{value}", f"its {subject} is {value}"
        elif test == "name":
            name, meaning = f"is-{subject}", f"it is the object called {subject}"
        else:
            key = f"@{test}-{subject}-{self.column}={value}"
            quantity = f"{feature_name}-{self.column}" if self.column else feature_name
            name = f"{quantity}-{test}-{float(value):.3g}"
            meaning = f"its {quantity} is {test} {value}"
        return PredicateSpec(key, 1, name, meaning)

    def classify(
        self,
        matrices: FeatureMatrices,
        schema: FeatureSchema,
        object_names: Sequence[Sequence[str]],
    ) -> np.ndarray:
        """Return truth values of shape (scene, object). `object_names` has one entry per scene."""
        if self.test == "feature":
            return matrices.has_feature(self.subject)[matrices.rows]
        if self.test in ("above", "below"):
            values = matrices.values[self.subject][matrices.rows, self.column]
            threshold = float(self.value)
            return values > threshold if self.test == "above" else values < threshold
        if self.test == "category":
            category_index = schema.categories[self.subject].index(self.value)
            return matrices.values[self.subject][matrices.rows, category_index] == 1
        object_indices = np.array(
            [names.index(self.subject) if self.subject in names else -1 for names in object_names]
        )
        return object_indices[:, None] == np.arange(matrices.rows.shape[1])


def find_indicator_predicates(
    matrices: FeatureMatrices,
    schema: FeatureSchema,
    object_names: Sequence[Sequence[str]],
    changing_features: set[str],
) -> Iterator[IndicatorPredicate]:
    """Yield indicators for subsets of the types, and those that identify one object per scene.

    Args:
        matrices: The encoded scenes.
        schema: Their schema.
        object_names: The names of each scene's objects.
        changing_features: The features that actions change, whose categories are not static.
    """
    all_features = {feature for features in schema.object_types for feature in features}
    # Of the features that occur in the same types, the last one in this order represents them.
    ordered_features = sorted(all_features, key=lambda name: (name in changing_features, name))
    feature_by_pattern = {
        tuple(feature in features for features in schema.object_types): feature
        for feature in ordered_features
    }
    for pattern, feature in feature_by_pattern.items():
        if not all(pattern):
            yield IndicatorPredicate("feature", feature)

    sample_rows = matrices.rows[:: len(matrices.rows) // MAX_SCENE_SAMPLE_COUNT + 1]
    static_features = schema.categories.keys() - changing_features - set(schema.effect_features)
    for feature in sorted(static_features):
        object_counts = np.nansum(matrices.values[feature][sample_rows], axis=1)
        is_unique = (object_counts == 1).mean(axis=0) > MIN_UNIQUE_SCENE_FRACTION
        for index in np.flatnonzero(is_unique):
            yield IndicatorPredicate("category", feature, schema.categories[feature][index])

    distinct_name_lists = set(map(tuple, object_names))
    common_names = set.intersection(*map(set, distinct_name_lists))
    if len(common_names) <= MAX_NAME_INDICATOR_COUNT:
        yield from (IndicatorPredicate("name", name) for name in sorted(common_names))
