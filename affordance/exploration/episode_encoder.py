"""Encoding of episodes with the predicates learned so far, or with proxies before any exist."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from affordance.abstraction.scene_batch import SceneBatch
from affordance.abstraction.symbolic_model import SymbolicModel
from affordance.data.log import Episode, Log
from affordance.data.observations import ObservationTable
from affordance.data.roles import NON_ARGUMENT, compute_argument_indices
from affordance.data.scene import Scene, get_object_names, parse_scene_facts
from affordance.predicates.bottleneck.linear_predicate import InputEncoder
from affordance.preprocessing.schema import FeatureMatrices, FeatureSchema
from affordance.preprocessing.static_features import StaticFeatureScaler
from affordance.preprocessing.trajectories import (
    exceeds_noise,
    infer_schema_and_preprocess,
)
from planner.core.atoms import Action, Outcome, State

MAX_STATIC_DIMENSION = 16
"""Static features with more dimensions are reduced by a fixed random projection."""
UNNAMED_CHANGE = "@changed"
"""The label of a transition that changed something but added no atom."""


@dataclass(frozen=True)
class AbstractState:
    """One encoded scene."""

    objects: list[str]
    atoms: State
    static_features: np.ndarray
    """[object, dimension], standardized."""
    object_types: np.ndarray
    """[object, type], one-hot."""


@dataclass(frozen=True)
class AbstractTransition:
    """One encoded interaction."""

    before: AbstractState
    action: Action
    outcome: Outcome
    """The change in fluents and events."""
    features_changed: bool
    """Whether any feature of an argument changed, which no predicate may express yet."""
    displacement_ratio: float = 0.0
    """How far the transition's events moved objects."""

    @property
    def label(self) -> frozenset[str]:
        """The outcome class, independent of the objects. It is empty for a no-op."""
        added_predicates = frozenset(atom[0] for atom in self.outcome.add)
        if added_predicates:
            return added_predicates
        return frozenset([UNNAMED_CHANGE] if self.outcome or self.features_changed else [])


@dataclass(frozen=True)
class EpisodeEncoder:
    """Converts episodes to abstract transitions."""

    schema: FeatureSchema
    sensor_std: Mapping[str, np.ndarray]
    input_encoder: InputEncoder
    model: SymbolicModel | None
    """None if the encoder uses proxy predicates."""
    arities: Mapping[str, int]
    """The arity of each predicate that describes the context of an action."""
    fluent_names: frozenset[str]

    @classmethod
    def from_model(cls, model: SymbolicModel) -> "EpisodeEncoder":
        """Return an encoder that uses the predicates of `model`."""
        fluents = model.abstraction.fluents
        predicates = model.domain.predicates
        arities = {
            predicate.name: predicate.arity
            for predicate in predicates
            if predicate.kind in ("static", "fluent")
        }
        fluent_names = frozenset(
            predicate.name for predicate in predicates if predicate.kind == "fluent"
        )
        input_encoder = model.abstraction.input_encoder
        return cls(fluents.schema, fluents.sensor_std, input_encoder, model, arities, fluent_names)

    @classmethod
    def from_log(cls, log: Log) -> "EpisodeEncoder":
        """Return an encoder for a log from which no model can be learned yet.

        It has one proxy predicate per feature, which holds of an object if that feature differs
        from its value in the first scene of the episode.
        """
        schema, trajectories = infer_schema_and_preprocess(log)
        sensor_std = trajectories.sensor_std
        all_types = tuple(range(len(schema.object_types)))
        types_by_feature = dict.fromkeys(sensor_std, all_types)
        scaler = StaticFeatureScaler.fit(trajectories.matrices, schema, types_by_feature)
        given_atoms = sorted(frozenset().union(*log.facts))
        given_arities = {atom[0]: len(atom) - 1 for atom in given_atoms}
        proxy_arities = {f"@{feature}": 1 for feature in sensor_std}
        arities = given_arities | proxy_arities
        input_encoder = InputEncoder(scaler, ())
        return cls(schema, sensor_std, input_encoder, None, arities, frozenset(given_arities))

    def encode(
        self, episode: Episode, first_step: int = 0
    ) -> tuple[list[AbstractTransition], AbstractState]:
        """Return the transitions of `episode` from `first_step` on, and its last state."""
        filled_scenes = forward_fill_objects(episode.scenes, self.schema)
        # Index 0 is the reference of the proxy predicates, so action i starts at index i + 1.
        scenes = [filled_scenes[0], *filled_scenes[first_step:]]
        actions = episode.actions[first_step:]
        start_indices = np.arange(len(actions)) + 1

        facts = [parse_scene_facts(scene) for scene in scenes]
        fact_objects = {name for atoms in facts for atom in atoms for name in atom[1:]}
        objects = sorted({*get_object_names(scenes[-1]), *fact_objects})
        objects_by_scene = [objects] * len(scenes)
        objects_by_action = [objects] * len(actions)
        matrices = self.schema.encode(ObservationTable.from_scenes(scenes, objects_by_scene))
        argument_indices = compute_argument_indices(objects_by_action, actions, len(objects))

        events: list[State]
        if self.model:
            scene_batch = SceneBatch.from_matrices(self.model, matrices, objects_by_scene, facts)
            atom_sets = scene_batch.named_states
            events = scene_batch.detect_named_events(start_indices, actions)
            skills = np.array([action[0] for action in actions], str)
            displacement_ratios = self.model.abstraction.fluents.compute_displacement_ratios(
                matrices, scene_batch.fluent_values, start_indices, skills, argument_indices
            )
        else:
            atom_sets = self._compute_proxy_states(matrices, objects, facts)
            events = [frozenset()] * len(actions)
            displacement_ratios = np.zeros(len(actions))

        states = self._build_states(matrices, objects, atom_sets)
        features_changed = self._detect_argument_changes(matrices, start_indices, argument_indices)
        transitions = []
        for step, action in enumerate(actions):
            before, after = states[step + 1], states[step + 2]
            outcome = self._compute_outcome(before.atoms, after.atoms, events[step])
            has_changed = bool(features_changed[step])
            ratio = float(displacement_ratios[step])
            transitions.append(AbstractTransition(before, action, outcome, has_changed, ratio))
        return transitions, states[-1]

    def _build_states(
        self, matrices: FeatureMatrices, objects: list[str], atom_sets: Sequence[State]
    ) -> list[AbstractState]:
        static_features = self.input_encoder.encode(matrices)
        dimension = static_features.shape[1]
        if dimension > MAX_STATIC_DIMENSION:
            shape = (dimension, MAX_STATIC_DIMENSION)
            projection = np.random.default_rng(0).normal(0, dimension**-0.5, shape)
            static_features = static_features @ projection
        one_hot_types = np.eye(len(self.schema.object_types), dtype=bool)[matrices.object_types]
        return [
            AbstractState(objects, atoms, static_features[rows], one_hot_types[rows])
            for atoms, rows in zip(atom_sets, matrices.rows, strict=True)
        ]

    def _compute_outcome(self, before: State, after: State, events: State) -> Outcome:
        changed = frozenset(atom for atom in before ^ after if atom[0] in self.fluent_names)
        return Outcome(changed & after | events, changed & before)

    def _detect_argument_changes(
        self, matrices: FeatureMatrices, start_indices: np.ndarray, argument_indices: np.ndarray
    ) -> np.ndarray:
        """Return whether each action changed an argument, or any object if it has no argument."""
        changed = np.zeros(argument_indices.shape, bool)
        for feature in self.sensor_std:
            changed |= self._detect_changes(matrices, feature, start_indices, start_indices + 1)
        is_argument = argument_indices != NON_ARGUMENT
        is_nullary = ~is_argument.any(axis=1, keepdims=True)
        return (changed & (is_argument | is_nullary)).any(axis=1)

    def _detect_changes(
        self,
        matrices: FeatureMatrices,
        feature: str,
        before_indices: np.ndarray,
        after_indices: np.ndarray,
    ) -> np.ndarray:
        """Return a [scene pair, object] mask of changes in `feature` beyond the sensor noise."""
        values = matrices.values[feature]
        difference = values[matrices.rows[after_indices]] - values[matrices.rows[before_indices]]
        return exceeds_noise(difference, self.sensor_std[feature])

    def _compute_proxy_states(
        self, matrices: FeatureMatrices, objects: list[str], facts: Sequence[State]
    ) -> list[State]:
        states = [set(atoms) for atoms in facts]
        for feature in self.sensor_std:
            changed = self._detect_changes(
                matrices, feature, np.zeros(1, int), np.arange(len(facts))
            )
            for scene_index, object_index in np.argwhere(changed):
                states[scene_index].add((f"@{feature}", objects[object_index]))
        return list(map(frozenset, states))


def forward_fill_objects(scenes: Sequence[Scene], schema: FeatureSchema) -> list[Scene]:
    """Return `scenes`, with each unobserved object filled in from its last observation."""

    def fill_scene(previous_scene: Scene, scene: Scene) -> Scene:
        filled_scene = dict(scene)
        for name in get_object_names(previous_scene):
            if name not in scene:
                filled_scene[name] = {
                    feature: value
                    for feature, value in previous_scene[name].items()
                    if feature not in schema.effect_features
                }
        return filled_scene

    return list(accumulate(scenes, fill_scene))
