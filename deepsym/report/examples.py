"""Sampling positive and negative examples of a predicate from the log."""

import itertools
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from affordance.predicates.fluents import compute_displacements, format_displacement_key
from affordance.preprocessing.schema import POSITION_FEATURE
from deepsym.report.encoded_log import EncodedLog
from planner.core.operators import Predicate

MAX_EXAMPLES_PER_LABEL = 1500
MAX_NEGATIVE_SCENE_COUNT = 300
"""The number of scenes that are searched for negative examples."""
MAX_GROUNDINGS_PER_SCENE = 30

Grounding = tuple[int, tuple[str, ...]]
"""A scene index, and the objects on which a predicate is evaluated in that scene."""


@dataclass(frozen=True)
class PredicateExamples:
    """Labeled groundings of one predicate. Methods return indices into `groundings`."""

    groundings: Sequence[Grounding]
    labels: np.ndarray
    """[example]: whether the predicate holds."""
    rows: np.ndarray
    """[example, argument]: rows of the feature matrices."""
    features: np.ndarray | None
    """[example, dimension]: the classifier's input. None for a count or a given fact."""
    logits: np.ndarray | None
    """[example], for a linear predicate."""

    def find_typical(self) -> int | None:
        """Return the positive example nearest to the median of the positive examples."""
        if self.features is None or not self.labels.any():
            return None
        return int(self._positives_by_centrality[0])

    @cached_property
    def _positives_by_centrality(self) -> np.ndarray:
        positives = np.flatnonzero(self.labels)
        if self.features is None or not len(positives):
            return positives
        points = self.features[positives]
        distances = np.linalg.norm(points - np.median(points, axis=0), axis=1)
        return positives[distances.argsort(kind="stable")]

    def rank_by_margin(self, label: bool) -> list[int]:
        """Return the examples with `label`, those nearest to the decision boundary first."""
        indices = np.flatnonzero(self.labels == label)
        opposite_indices = np.flatnonzero(self.labels != label)
        if self.features is None or not len(indices) or not len(opposite_indices):
            return []
        if self.logits is not None:
            # A linear predicate is false outside its argument types, whatever the logit.
            indices = indices[(self.logits[indices] > 0) == label]
            return indices[np.abs(self.logits[indices]).argsort()].tolist()
        points, opposite_points = self.features[indices], self.features[opposite_indices]
        squared_distances = (
            (points**2).sum(axis=1)[:, None]
            - 2 * points @ opposite_points.T
            + (opposite_points**2).sum(axis=1)
        )
        return indices[squared_distances.min(axis=1).argsort()].tolist()

    def list_diverse(self, label: bool) -> list[int]:
        """Return the examples with `label`, in round-robin order of their objects."""
        return self._interleave_by_objects(np.flatnonzero(self.labels == label))

    def list_central(self) -> list[int]:
        """Return the central half of the positive examples, in round-robin order of objects."""
        positives = self._positives_by_centrality
        return self._interleave_by_objects(np.sort(positives[: len(positives) // 2 + 1]))

    def _interleave_by_objects(self, indices: np.ndarray) -> list[int]:
        counters: dict[tuple[str, ...], Iterator[int]] = defaultdict(itertools.count)
        return sorted(indices.tolist(), key=lambda index: next(counters[self.groundings[index][1]]))


@dataclass(frozen=True)
class ExampleSampler:
    """Samples the examples of each predicate in one log."""

    encoded_log: EncodedLog

    def sample_examples(self, key: str) -> PredicateExamples:
        """Return a deterministic sample for the predicate `key`, with the positives first."""
        symbolic_model = self.encoded_log.symbolic_model
        predicate = symbolic_model.symbol_table.predicates[key]
        rng = random.Random(0)
        labels_by_grounding = self._label_groundings(key, predicate, rng)
        groundings = []
        for label in (True, False):
            candidates = [
                grounding for grounding, holds in labels_by_grounding.items() if holds == label
            ]
            groundings += rng.sample(candidates, min(len(candidates), MAX_EXAMPLES_PER_LABEL))
        labels = np.array([labels_by_grounding[grounding] for grounding in groundings], bool)
        rows = np.array([self.encoded_log.get_rows(*grounding) for grounding in groundings], int)
        rows = rows.reshape(len(groundings), predicate.arity)

        for linear_predicate in symbolic_model.abstraction.linear_predicates:
            if linear_predicate.key == key:
                inputs = self._classifier_inputs[rows.T]
                logits = linear_predicate.compute_logit(*inputs)
                return PredicateExamples(groundings, labels, rows, np.hstack([*inputs]), logits)
        features = self._compute_features(key, groundings, rows)
        return PredicateExamples(groundings, labels, rows, features, logits=None)

    def get_displaced_features(self, key: str) -> tuple[str, ...]:
        """Return the features whose displacement defines the event `key`, or () for no event."""
        fluents = self.encoded_log.symbolic_model.abstraction.fluents
        for index, clusters in enumerate(fluents.displacement_clusters):
            for rank in range(len(clusters.events)):
                if format_displacement_key(index, rank) == key:
                    return clusters.features
        return ()

    @cached_property
    def _classifier_inputs(self) -> np.ndarray:
        input_encoder = self.encoded_log.symbolic_model.abstraction.input_encoder
        return input_encoder.encode(self.encoded_log.trajectories.matrices)

    @cached_property
    def _true_groundings(self) -> dict[str, list[Grounding]]:
        groundings_by_key = defaultdict(list)
        for scene, state in enumerate(self.encoded_log.states):
            for atom in sorted(state):
                groundings_by_key[atom[0]].append((scene, atom[1:]))
        return groundings_by_key

    def _label_groundings(
        self, key: str, predicate: Predicate, rng: random.Random
    ) -> dict[Grounding, bool]:
        if predicate.kind == "event":
            return self._label_event_groundings(key)
        if predicate.kind == "static":
            labels = {
                (scene, names): (key, *names) in self.encoded_log.states[scene]
                for scene, names in self._list_tested_groundings(key)
            }
            if len(set(labels.values())) == 2:
                return labels
        negatives = dict.fromkeys(self._sample_groundings(predicate.arity, rng), False)
        return negatives | dict.fromkeys(self._true_groundings[key], True)

    def _sample_groundings(self, arity: int, rng: random.Random) -> Iterator[Grounding]:
        scene_count = len(self.encoded_log.states)
        for scene in range(0, scene_count, scene_count // MAX_NEGATIVE_SCENE_COUNT + 1):
            object_names = self.encoded_log.get_object_names(scene)
            shuffled_names = rng.sample(object_names, len(object_names))
            permutations = itertools.permutations(shuffled_names, arity)
            for names in itertools.islice(permutations, MAX_GROUNDINGS_PER_SCENE):
                yield scene, names

    def _list_tested_groundings(self, key: str) -> list[Grounding]:
        """Return the action arguments on which a tree tests `key`. It is meaningful only there."""
        argument_indices_by_skill = {}
        for tree in self.encoded_log.symbolic_model.trees:
            argument_indices = {
                tuple(map(tree.arguments.index, atom[1:]))
                for branch in tree.branches
                for atom, _ in branch.conditions
                if atom[0] == key and set(atom[1:]) <= set(tree.arguments)
            }
            argument_indices_by_skill[tree.skill] = sorted(argument_indices)
        return [
            (transition.scene, tuple(transition.action[1 + index] for index in indices))
            for transition in self.encoded_log.transitions
            for indices in argument_indices_by_skill.get(transition.action[0], ())
        ]

    def _label_event_groundings(self, key: str) -> dict[Grounding, bool]:
        """Label each occurrence of an event, and each time the same skill failed to cause it."""
        transitions = self.encoded_log.transitions
        occurrences = [
            (transition, atom[1])
            for transition in transitions
            for atom in sorted(transition.events)
            if atom[0] == key
        ]
        affected_arguments = {
            (transition.action[0], transition.action[1:].index(name))
            for transition, name in occurrences
            if name in transition.action[1:]
        }
        labels: dict[Grounding, bool] = {}
        for transition in transitions:
            skill, *arguments = transition.action
            for argument_index, name in enumerate(arguments):
                if (skill, argument_index) in affected_arguments:
                    labels[transition.scene, (name,)] = False
        for transition, name in occurrences:
            labels[transition.scene, (name,)] = True
        return labels

    def _compute_features(
        self, key: str, groundings: Sequence[Grounding], rows: np.ndarray
    ) -> np.ndarray | None:
        """Return the [example, dimension] values that determine a fluent or an event."""
        encoded_log = self.encoded_log
        displaced_features = self.get_displaced_features(key)
        if displaced_features:
            scenes = np.array([scene for scene, _ in groundings], int)
            objects = [
                encoded_log.get_object_names(scene).index(names[0]) for scene, names in groundings
            ]
            displacements = compute_displacements(
                encoded_log.trajectories.matrices, encoded_log.schema, displaced_features, scenes
            )
            return np.nan_to_num(displacements[np.arange(len(groundings)), objects])

        fluents = encoded_log.symbolic_model.abstraction.fluents
        group_features = [POSITION_FEATURE]
        group_features += [discretizer.feature for discretizer in fluents.discretizers]
        for feature, group in zip(group_features, fluents.list_mutex_groups(), strict=True):
            if any(spec.key == key for spec in group):
                points = compute_relative_values(encoded_log.get_feature_matrix(feature), rows)
                # A missing value is moved far away, so that it never counts as borderline.
                far_value = 10 * np.abs(np.nan_to_num(points)).max(initial=1)
                return np.nan_to_num(points, nan=far_value)
        return None


def compute_relative_values(matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return [example, axis]: the first argument's value, minus the second's if there is one.

    Args:
        matrix: [row, axis], the values of one feature.
        rows: [example, argument]
    """
    first_values, *other_values = matrix[rows.T]
    return first_values - other_values[0] if other_values else first_values
