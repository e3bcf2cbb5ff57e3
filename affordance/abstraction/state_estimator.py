"""State estimation from a tracker whose observations have missing objects and outliers."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from affordance.abstraction.scenes import abstract_complete_scene, detect_events
from affordance.abstraction.symbolic_model import SymbolicModel
from affordance.data.scene import FACTS, Scene, get_object_names, parse_scene_facts
from affordance.data.scene_copy import copy_scene
from affordance.preprocessing.schema import POSITION_FEATURE, FeatureMatrices
from affordance.verification.measured_scene import read_stated_values
from planner.core.atoms import Action, Atom, State

MIN_OBSERVATION_COUNT = 3
"""The observations of each object in `observe_repeatedly`: the minimum to reject one outlier."""
MAX_OBSERVATION_COUNT = 6
"""The limit on observations for one estimate, which applies if an object stays missing."""
STATIC_DEBOUNCE_COUNT = 5
"""The consecutive estimates that must contradict a learned static atom before it changes."""


class StateEstimator:
    """Tracks the scene and the symbolic state of a run.

    Call `record_action` for each action, then `observe_once` or `observe_repeatedly`.

    Attributes:
        observed_scene: The fusion of the observations since the last action.
        scene: `observed_scene`, completed with the last observed values of missing objects.
        unobserved_objects: The objects of `scene` that lack a current, finite value of a feature
            on which fluents depend.
        objects: The sorted names of all objects observed so far.
        state: The atoms of `scene`, with debounced static atoms and all events so far.
    """

    def __init__(self, symbolic_model: SymbolicModel, observe: Callable[[], Scene]) -> None:
        self.observed_scene: Scene = {}
        self.scene: Scene = {}
        self.unobserved_objects: set[str] = set()
        self.objects: list[str] = []
        self.state: State = frozenset()

        self._symbolic_model = symbolic_model
        self._observe = observe
        self._observations: list[Scene] = []
        self._learned_static_names = {
            predicate.name
            for key, predicate in symbolic_model.symbol_table.predicates.items()
            if predicate.kind == "static" and key.startswith("@")
        }
        self._static_atoms: State = frozenset()
        self._contradiction_counts: Counter[Atom] = Counter()
        self._has_events = bool(symbolic_model.domain.get_predicate_names("event"))
        self._events: State = frozenset()
        self._last_action: Action | None = None
        self._scene_before_action: Scene = {}
        self._events_before_action: State = frozenset()

    def record_action(self, action: Action) -> None:
        """Discard the observations from before `action`."""
        self._last_action = action
        self._scene_before_action = self.scene
        self._events_before_action = self._events
        self._observations = []

    def observe_once(self) -> None:
        """Update the estimate from one observation, or from several if it misses an object.

        Events are never deleted, so a model with events always uses several observations.
        """
        observation = copy_scene(self._observe())
        self._observations.append(observation)
        has_all_objects = set(get_object_names(self.scene)) <= observation.keys()
        if self._has_events or not has_all_objects:
            self.observe_repeatedly()
        else:
            self._update_estimate()

    def observe_repeatedly(self, reset: bool = False) -> None:
        """Update the estimate from enough observations to reject an outlier.

        Args:
            reset: Whether to discard earlier observations, and update static atoms immediately.
        """
        if reset:
            self._observations = []
        elif not self._needs_observation():
            return
        while self._needs_observation():
            self._observations.append(copy_scene(self._observe()))
        self._update_estimate(reset)

    def _needs_observation(self) -> bool:
        counts = Counter(
            name for observation in self._observations for name in get_object_names(observation)
        )
        names = (*counts, *get_object_names(self.scene))
        min_count = min((counts[name] for name in names), default=len(self._observations))
        return min_count < MIN_OBSERVATION_COUNT and len(self._observations) < MAX_OBSERVATION_COUNT

    def _update_estimate(self, reset_statics: bool = False) -> None:
        schema = self._symbolic_model.abstraction.fluents.schema
        previous_values = {
            name: {
                feature: value
                for feature, value in self.scene[name].items()
                if feature not in schema.effect_features
            }
            for name in get_object_names(self.scene)
        }
        self.observed_scene = fuse_observations(self._observations)
        current_values = read_stated_values(schema, self.observed_scene)
        self.scene = dict(self.observed_scene) | {
            name: previous_values.get(name, {}) | current_values.get(name, {})
            for name in {*previous_values, *current_values}
        }

        abstracted_scene = abstract_complete_scene(self._symbolic_model, self.scene)
        self.unobserved_objects = self._find_unobserved_objects(
            current_values, abstracted_scene.feature_matrices
        )
        atoms = abstracted_scene.states[0]
        static_atoms = frozenset(atom for atom in atoms if atom[0] in self._learned_static_names)
        self._debounce_statics(static_atoms, set() if reset_statics else set(self.objects))
        if self._last_action and self._has_events:
            new_events = detect_events(
                self._symbolic_model, self._scene_before_action, self._last_action, self.scene
            )
            self._events = self._events_before_action | new_events
        self.objects = sorted({*self.objects, *abstracted_scene.objects})
        self.state = (atoms - static_atoms) | self._static_atoms | self._events

    def _find_unobserved_objects(
        self, current_values: Mapping[str, Mapping[str, object]], matrices: FeatureMatrices
    ) -> set[str]:
        """Return the objects for which `current_values` lacks a column that fluents depend on.

        Args:
            matrices: The features of `self.scene`, which give each object's type.
        """
        fluents = self._symbolic_model.abstraction.fluents
        schema = fluents.schema
        fluent_features = {discretizer.feature for discretizer in fluents.discretizers}
        fluent_features.add(POSITION_FEATURE)
        unobserved_objects = set()
        for name, row in zip(get_object_names(self.scene), matrices.rows[0].tolist(), strict=True):
            features = fluent_features.intersection(schema.object_types[matrices.object_types[row]])
            columns = {
                column for feature in features for column in schema.get_source_columns(feature)
            }
            if POSITION_FEATURE not in schema.inpainted_features:
                columns -= set(schema.axes) - self.scene[name].keys()
            if name not in current_values or not columns <= current_values[name].keys():
                unobserved_objects.add(name)
        return unobserved_objects

    def _debounce_statics(self, observed_atoms: State, known_objects: set[str]) -> None:
        """Update the static atoms, filtering sensor noise in those of `known_objects`."""
        contradicted_atoms = observed_atoms ^ self._static_atoms
        self._contradiction_counts = Counter(
            {atom: self._contradiction_counts[atom] + 1 for atom in contradicted_atoms}
        )
        self._static_atoms ^= {
            atom
            for atom, count in self._contradiction_counts.items()
            if count >= STATIC_DEBOUNCE_COUNT or not known_objects.issuperset(atom[1:])
        }


def fuse_observations(observations: Sequence[Scene]) -> Scene:
    """Combine observations of one moment: the medoid of each feature, and the majority's facts."""
    if len(observations) == 1:
        return observations[0]
    scene: dict[str, Any] = {
        key: value for key, value in observations[0].items() if key.startswith("@")
    }
    names = {name for observation in observations for name in get_object_names(observation)}
    for name in sorted(names):
        detections = [
            observation[name] for observation in observations if observation.get(name) is not None
        ]
        if detections:
            scene[name] = _fuse_detections(detections)
    if any(FACTS in observation for observation in observations):
        vote_counts = Counter(
            atom for observation in observations for atom in parse_scene_facts(observation)
        )
        scene[FACTS] = sorted(
            atom for atom, count in vote_counts.items() if 2 * count > len(observations)
        )
    return scene


def _fuse_detections(detections: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Combine the feature values of one object."""
    values_by_feature: dict[str, list[Any]] = {}
    for detection in detections:
        for feature, value in detection.items():
            values = values_by_feature.setdefault(feature, [])
            if value is not None:
                values.append(value)
    return {feature: _select_medoid(values) for feature, values in values_by_feature.items()}


def _select_medoid(values: list[Any]) -> Any:
    """Return the L1 medoid of numbers or vectors, the mode of strings, or the last image.

    Ties go to the latest value. A mean would blur an image, and be wrong where an angle wraps.
    """
    if not values:
        return None
    if np.ndim(values[-1]) > 1:
        return values[-1]
    latest_first = values[::-1]
    if isinstance(values[-1], str):
        return Counter(latest_first).most_common(1)[0][0]
    points = np.array(latest_first, float).reshape(len(values), -1)  # [value, dimension]
    points[np.isinf(points)] = np.nan
    total_distances = np.nansum(np.abs(points[:, None] - points), axis=(1, 2))
    is_missing = np.isnan(points).all(axis=1)
    return latest_first[int(np.where(is_missing, np.inf, total_distances).argmin())]
