"""Encoding one action between two raw scenes for the operators and the world model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from affordance.abstraction import scenes
from affordance.abstraction.symbolic_model import SymbolicModel
from affordance.data.scene import Scene, get_object_names
from affordance.monitoring.symbolic_prior import (
    OutcomeDistribution,
    build_transition_batch,
    predict_outcome_distribution,
)
from affordance.preprocessing.schema import FeatureSchema
from affordance.world_model.transitions import TransitionBatch
from planner.core.atoms import Action, State


@dataclass(frozen=True)
class EncodedTransition:
    """One transition in raw, symbolic and array form."""

    before: Scene
    action: Action
    after: Scene
    object_names: list[str]
    states: list[State]
    """The symbolic states before and after."""
    expected_outcomes: OutcomeDistribution
    batch: TransitionBatch
    """Contains this transition as its only step."""

    @classmethod
    def from_scenes(
        cls, symbolic_model: SymbolicModel, before: Scene, action: str | Sequence[str], after: Scene
    ) -> "EncodedTransition":
        """Encode a transition. An object or a feature in only one scene is assumed unchanged."""
        object_names = sorted({*get_object_names(before), *get_object_names(after)})
        schema = symbolic_model.abstraction.fluents.schema
        observed_before = _drop_missing_values(before, schema.sentinel_values)
        observed_after = _drop_missing_values(after, schema.sentinel_values)
        filled_scenes = [
            _fill_missing_values(observed_before, observed_after, schema.effect_features),
            _fill_missing_values(observed_after, observed_before, schema.effect_features),
        ]
        abstracted = scenes.abstract_scenes(symbolic_model, filled_scenes)
        parsed_action = scenes.parse_action(symbolic_model, action, abstracted.objects)
        expected = predict_outcome_distribution(
            symbolic_model, abstracted.objects, abstracted.states[0], parsed_action
        )
        batch = build_transition_batch(
            abstracted.scene_batch, np.zeros(1, int), [parsed_action], [expected]
        )
        is_comparable = [
            _is_comparable(observed_before.get(name), observed_after.get(name), schema)
            for name in object_names
        ]
        np.copyto(batch.after_rows, batch.before_rows, where=~np.array(is_comparable, bool))
        return cls(before, parsed_action, after, object_names, abstracted.states, expected, batch)


def _is_comparable(
    before: Mapping[str, Any] | None, after: Mapping[str, Any] | None, schema: FeatureSchema
) -> bool:
    """Return whether an object was observed in both scenes, with the same position axes."""
    if not before or not after:
        return False
    return not any(feature.lower() in schema.axes for feature in {*before} ^ {*after})


def _drop_missing_values(scene: Scene, sentinel_values: Mapping[str, float]) -> Scene:
    """Return `scene` without the features that are None, not finite, or a sentinel value."""

    def has_value(feature: str, value: object) -> bool:
        if isinstance(value, Real):
            return math.isfinite(value) and value != sentinel_values.get(feature)
        return value is not None

    filtered_scene = dict(scene)
    for name in get_object_names(scene):
        if isinstance(scene[name], Mapping):
            filtered_scene[name] = {
                feature: value
                for feature, value in scene[name].items()
                if has_value(feature, value)
            }
    return filtered_scene


def _fill_missing_values(scene: Scene, source: Scene, effect_features: Sequence[str]) -> Scene:
    """Return `scene` with the objects and persistent features that only `source` has."""
    filled_scene = dict(scene)
    for name in get_object_names(source):
        features = scene.get(name) or {}
        if isinstance(source[name], Mapping) and isinstance(features, Mapping):
            defaults = {
                feature: value
                for feature, value in source[name].items()
                if feature not in effect_features
            }
            filled_scene[name] = {**defaults, **features}
    return filled_scene
