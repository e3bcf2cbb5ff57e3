"""Validating observed scenes, and comparing them up to sensor noise."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np

from affordance.data.scene import (
    FACTS,
    POSITION,
    ROTATION,
    Scene,
    get_object_names,
    is_feature,
    parse_scene_facts,
)
from planner.core.atoms import format_atom
from planner.core.errors import DeepsymError

NOISE_MULTIPLIER = 8
"""A change is significant above this multiple of the RMS difference between two observations."""
MIN_TOLERANCE = 1e-6


def get_mentioned_objects(scene: Scene) -> list[str]:
    """Return the sorted names of the objects that have features or occur in a fact."""
    object_names = set(get_object_names(scene))
    for atom in parse_scene_facts(scene):
        object_names.update(atom[1:])
    return sorted(object_names)


def normalize_scene(scene: Scene) -> Scene:
    """Return a validated copy of `scene`, with numbers as arrays and the facts as a set.

    It is a copy because a robot may reuse its dictionaries between calls.
    """
    normalized: dict[str, Any] = {
        name: _normalize_features(name, scene[name]) for name in get_object_names(scene)
    }
    return normalized | {FACTS: parse_scene_facts(scene)}


def check_consistent_types(first: Scene, second: Scene) -> None:
    """Raise DeepsymError if a feature's type or shape differs between two normalized scenes."""
    for name, feature, first_value, second_value in _iterate_shared_features(first, second):
        first_type = _describe_type(first_value)
        second_type = _describe_type(second_value)
        if first_type != second_type:
            raise DeepsymError(f"{name}'s {feature} was {first_type}, and then {second_type}")


@dataclass(frozen=True)
class NoiseTolerance:
    """The largest change of each feature that sensor noise explains."""

    tolerances: Mapping[str, float]

    @classmethod
    def from_scenes(cls, static_scenes: Sequence[Scene]) -> Self:
        """Estimate the tolerances from normalized observations of a scene at rest."""
        mean_squares = defaultdict(list)
        for scene_pair in pairwise(static_scenes):
            for _, feature, first_value, second_value in _iterate_shared_features(*scene_pair):
                if not isinstance(first_value, str):
                    difference = _compute_difference(feature, first_value, second_value)
                    mean_squares[feature].append(np.mean(difference**2))
        tolerances = {
            feature: NOISE_MULTIPLIER * float(np.sqrt(np.mean(values)))
            for feature, values in mean_squares.items()
        }
        return cls(tolerances)

    def __getitem__(self, feature: str) -> float:
        return self.tolerances.get(feature, 0.0) + MIN_TOLERANCE

    def describe_change(self, before: Scene, after: Scene) -> str | None:
        """Name one fact or feature that differs between two normalized scenes, if any does."""
        changed_facts = before[FACTS] ^ after[FACTS]
        if changed_facts:
            return f"the fact {format_atom(min(changed_facts))}"
        for name, feature, old_value, new_value in _iterate_shared_features(before, after):
            if self._has_changed(feature, old_value, new_value):
                return f"{name}'s {feature}"
        return None

    def _has_changed(self, feature: str, old_value: Any, new_value: Any) -> bool:
        if _describe_type(old_value) != _describe_type(new_value):
            return True
        if isinstance(old_value, str):
            return old_value != new_value
        return bool((_compute_difference(feature, old_value, new_value) > self[feature]).any())


def _normalize_features(name: str, raw_features: Any) -> dict[str, Any]:
    if not isinstance(raw_features, Mapping):
        raise DeepsymError(
            f"{name} must map features to values, as in {{'x': 0.4}}, "
            f"but is a {type(raw_features).__name__}"
        )
    features: dict[str, Any] = {}
    for feature, value in raw_features.items():
        if not isinstance(feature, str) or not is_feature(feature):
            raise DeepsymError(
                f"{name} has a feature called {feature!r}, a name that logs cannot hold: rename it"
            )
        if isinstance(value, str):
            features[feature] = value
        elif value is not None:
            features[feature] = _convert_to_array(f"{name}'s {feature}", value)
    for components in (POSITION[:2], ROTATION):
        present = [component for component in components if component in features]
        if present and len(present) < len(components):
            raise DeepsymError(
                f"{name} has {', '.join(present)}, but needs all of {', '.join(components)}"
            )
    for component in (*POSITION, *ROTATION):
        value = features.get(component, 0.0)
        if isinstance(value, str) or np.ndim(value):
            raise DeepsymError(
                f"{name}'s {component} must be one number, not {raw_features[component]!r:.40}"
            )
    return features


def _convert_to_array(description: str, value: Any) -> np.ndarray:
    try:
        array = np.array(value, dtype=float)
    except (TypeError, ValueError) as error:
        raise DeepsymError(
            f"{description} must be a number, text, a vector or an image, not {value!r:.40}"
        ) from error
    if not array.ndim and not np.isfinite(array):
        raise DeepsymError(f"{description} is {value}: omit a feature that is not observed")
    return array


def _iterate_shared_features(first: Scene, second: Scene) -> Iterator[tuple[str, str, Any, Any]]:
    """Yield (object name, feature, value in `first`, value in `second`)."""
    for name in get_object_names(first):
        for feature, value in first[name].items():
            if feature in second.get(name, {}):
                yield name, feature, value, second[name][feature]


def _compute_difference(feature: str, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the absolute difference, ignoring a quaternion's sign and non-finite pixels."""
    difference = abs(first) - abs(second) if feature in ROTATION else first - second
    return np.nan_to_num(np.abs(difference), posinf=0.0)


def _describe_type(value: Any) -> str:
    if isinstance(value, str):
        return "text"
    return f"an array of shape {value.shape}" if value.ndim else "a number"
