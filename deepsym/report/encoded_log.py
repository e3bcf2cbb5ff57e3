"""A model's training log, abstracted by its predicates. Atoms here have keys, not names."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from affordance.abstraction.scene_batch import SceneBatch
from affordance.abstraction.symbolic_model import SymbolicModel
from affordance.data.log import Log
from affordance.preprocessing.schema import FeatureSchema
from affordance.preprocessing.trajectories import Trajectories, preprocess_log
from deepsym.formatting import FormattableModel
from planner.core.atoms import Action, State

MAX_SCENE_COUNT = 8000
"""A longer log is subsampled to evenly spaced episodes."""


class ReportableModel(FormattableModel, Protocol):
    """The part of a `Model` that the report reads."""

    @property
    def log(self) -> Log: ...


@dataclass(frozen=True)
class LoggedTransition:
    scene: int
    """The index of the scene before the action."""
    action: Action
    events: State


@dataclass(frozen=True)
class EncodedLog:
    """A log with the features and the state of each scene, and the events of each action."""

    symbolic_model: SymbolicModel
    log: Log
    trajectories: Trajectories
    states: Sequence[State]
    transitions: Sequence[LoggedTransition]

    @classmethod
    def from_model(cls, model: ReportableModel) -> "EncodedLog":
        symbolic_model, log = model.symbolic_model, model.log
        episode_stride = len(log.actions) // MAX_SCENE_COUNT + 1
        if episode_stride > 1:
            log = log.select(range(0, len(log.names), episode_stride))
        trajectories = preprocess_log(log, symbolic_model.abstraction.fluents.schema)
        objects = [log.objects[episode] for episode in log.episode]
        scene_batch = SceneBatch.from_matrices(
            symbolic_model, trajectories.matrices, objects, log.facts
        )

        step_scenes = trajectories.step_scenes.tolist()
        actions = [log.actions[scene] or () for scene in step_scenes]
        events = scene_batch.detect_keyed_events(trajectories.step_scenes, actions)
        transitions = list(map(LoggedTransition, step_scenes, actions, events))
        return cls(symbolic_model, log, trajectories, scene_batch.keyed_states, transitions)

    @property
    def schema(self) -> FeatureSchema:
        return self.symbolic_model.abstraction.fluents.schema

    def get_feature_matrix(self, feature: str) -> np.ndarray:
        """Return the [row, axis] values of `feature`."""
        return self.trajectories.matrices.values[feature]

    def get_object_names(self, scene: int) -> tuple[str, ...]:
        return self.log.objects[self.log.episode[scene]]

    def get_rows(self, scene: int, names: Sequence[str]) -> list[int]:
        """Return the row of each named object's observation in the feature matrices."""
        object_names = self.get_object_names(scene)
        scene_rows = self.trajectories.matrices.rows[scene]
        return [int(scene_rows[object_names.index(name)]) for name in names]
