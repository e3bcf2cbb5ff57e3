"""The conversion of encoded scenes to the states and events of a symbolic model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from affordance.abstraction.symbolic_model import SymbolicModel
from affordance.data.roles import compute_argument_indices
from affordance.predicates.fluents import FluentValues
from affordance.preprocessing.schema import FeatureMatrices
from planner.core.atoms import Action, Atom, State
from planner.learning.counts import add_derived_atoms, index_counting_predicates


@dataclass(frozen=True)
class SceneBatch:
    """Encoded scenes, whose states are computed once and only on demand.

    Attributes:
        symbolic_model: Supplies the classifiers and the predicate names.
        matrices: The features of the scenes.
        fluent_values: The fluents of the scenes.
        object_names: For each scene, its objects in the order of their object indices.
        facts: For each scene, its given atoms.
    """

    symbolic_model: SymbolicModel
    matrices: FeatureMatrices
    fluent_values: FluentValues
    object_names: Sequence[Sequence[str]]
    facts: Sequence[State]

    @classmethod
    def from_matrices(
        cls,
        symbolic_model: SymbolicModel,
        matrices: FeatureMatrices,
        object_names: Sequence[Sequence[str]],
        facts: Sequence[State],
    ) -> "SceneBatch":
        """Classify the fluents of `matrices`. The arguments are the attributes of the class."""
        fluent_values = symbolic_model.abstraction.fluents.classify(matrices)
        return cls(symbolic_model, matrices, fluent_values, object_names, facts)

    @cached_property
    def keyed_states(self) -> list[State]:
        """Each scene's learned atoms, its facts and the atoms derived from both, with keys."""
        learned_states = self.symbolic_model.abstraction.compute_states(
            self.matrices, self.fluent_values, self.object_names
        )
        counters = index_counting_predicates(self.symbolic_model.symbol_table.counters)
        return [
            add_derived_atoms(learned_atoms | given_atoms, counters)
            for learned_atoms, given_atoms in zip(learned_states, self.facts, strict=True)
        ]

    @cached_property
    def named_states(self) -> list[State]:
        """`keyed_states` with predicate names instead of keys."""
        return self.symbolic_model.symbol_table.convert_states_to_names(self.keyed_states)

    def compute_argument_indices(
        self, step_scenes: np.ndarray, actions: Sequence[Action]
    ) -> np.ndarray:
        """Return each object's argument index, of shape (step, object).

        The arguments are those of `detect_keyed_events`.
        """
        step_objects = [self.object_names[scene] for scene in step_scenes.tolist()]
        return compute_argument_indices(step_objects, actions, self.matrices.rows.shape[1])

    def detect_keyed_events(
        self, step_scenes: np.ndarray, actions: Sequence[Action]
    ) -> list[State]:
        """Return the event atoms of each step, with keys.

        Args:
            step_scenes: Shape (step,). The scene before each action. The next scene follows it.
            actions: The action of each step.
        """
        skills = np.array([action[0] for action in actions], str)
        argument_indices = self.compute_argument_indices(step_scenes, actions)
        detections = self.symbolic_model.abstraction.fluents.detect_events(
            self.matrices, self.fluent_values, step_scenes, skills, argument_indices
        )
        events: list[set[Atom]] = [set() for _ in step_scenes]
        for step, key, object_index in detections:
            events[step].add((key, self.object_names[step_scenes[step]][object_index]))
        return list(map(frozenset, events))

    def detect_named_events(
        self, step_scenes: np.ndarray, actions: Sequence[Action]
    ) -> list[State]:
        """Return the result of `detect_keyed_events` with predicate names instead of keys."""
        keyed_events = self.detect_keyed_events(step_scenes, actions)
        return self.symbolic_model.symbol_table.convert_states_to_names(keyed_events)
