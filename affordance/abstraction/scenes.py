"""Mapping of users' scenes and actions to the states and actions of a symbolic model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from affordance.abstraction.scene_batch import SceneBatch
from affordance.abstraction.symbolic_model import SymbolicModel
from affordance.data.log import Log
from affordance.data.observations import ObservationTable
from affordance.data.scene import Scene, format_choices, get_object_names, parse_scene_facts
from affordance.preprocessing.schema import FeatureMatrices
from affordance.verification.measured_scene import MeasuredScene
from affordance.verification.workspace import check_units_and_frame
from planner.core.atoms import Action, State, format_atom, parse_atom
from planner.core.errors import DeepsymError


@dataclass(frozen=True)
class AbstractedScenes:
    """Some scenes over the same objects, and the state, by name, in each."""

    objects: list[str]
    scene_batch: SceneBatch

    @property
    def feature_matrices(self) -> FeatureMatrices:
        return self.scene_batch.matrices

    @property
    def states(self) -> list[State]:
        return self.scene_batch.named_states


def abstract_scenes(symbolic_model: SymbolicModel, scenes: Sequence[Scene]) -> AbstractedScenes:
    fluents = symbolic_model.abstraction.fluents
    objects = sorted({name for scene in scenes for name in get_object_names(scene)})
    names = [objects] * len(scenes)
    facts = [select_known_facts(symbolic_model, parse_scene_facts(scene)) for scene in scenes]
    matrices = fluents.schema.encode(ObservationTable.from_scenes(scenes, names))
    scene_batch = SceneBatch.from_matrices(symbolic_model, matrices, names, facts)
    return AbstractedScenes(list_named_objects(scenes), scene_batch)


def list_named_objects(scenes: Sequence[Scene]) -> list[str]:
    """The objects with features, and those that only facts name."""
    fact_objects = (
        name for scene in scenes for atom in parse_scene_facts(scene) for name in atom[1:]
    )
    return sorted({*fact_objects, *(name for scene in scenes for name in get_object_names(scene))})


def abstract_complete_scene(symbolic_model: SymbolicModel, scene: Scene) -> AbstractedScenes:
    """As `abstract_scenes`, but a scene that lacks what every object in the log had is refused."""
    abstracted, schema = (
        abstract_scenes(symbolic_model, [scene]),
        symbolic_model.abstraction.fluents.schema,
    )
    present_features = {
        name.lower()
        for object_name in get_object_names(scene)
        for name, value in scene[object_name].items()
        if value is not None
    }
    for feature in sorted(set.intersection(*map(set, schema.object_types))):
        missing_columns = [
            repr(name)
            for name in schema.get_source_columns(feature)
            if name.lower() not in present_features
        ]
        if get_object_names(scene) and missing_columns:
            raise DeepsymError(
                f"the scene's objects lack {format_choices(missing_columns)}, which the log's "
                f"had. They have: {format_choices(sorted(present_features))}"
            )
    return abstracted


def abstract_checked_scene(symbolic_model: SymbolicModel, scene: Scene) -> AbstractedScenes:
    """As `abstract_complete_scene`, but a scene in other units or another reference frame than the
    log's is refused too.
    """
    abstracted = abstract_complete_scene(symbolic_model, scene)
    check_units_and_frame(
        symbolic_model.get_value_statistics().ranges,
        MeasuredScene(symbolic_model.abstraction.fluents, scene),
    )
    return abstracted


def select_known_facts(symbolic_model: SymbolicModel, facts: State) -> State:
    """The facts of predicates that the log had too. The rules say nothing of any others."""
    known = symbolic_model.symbol_table.predicates
    for atom in facts:
        if atom[0] in known and known[atom[0]].arity != len(atom) - 1:
            raise DeepsymError(
                f"the fact {format_atom(atom)} needs {known[atom[0]].arity} object(s), as in the "
                "log"
            )
    return frozenset(atom for atom in facts if atom[0] in known and not atom[0].startswith("@"))


def parse_action(
    symbolic_model: SymbolicModel, written: str | Sequence[str], objects: Sequence[str]
) -> Action:
    skills = symbolic_model.domain.skills
    is_exact = (
        isinstance(written, tuple)
        and bool(written)
        and written[0] in skills
        and set(written[1:]) <= set(objects)
    )
    action = tuple(written) if is_exact else parse_atom(written)
    if action[0] not in skills:
        raise DeepsymError(
            f"the model knows no skill {action[0]!r}. Its skills are: {format_choices(skills)}"
        )
    if len(action) - 1 != skills[action[0]]:
        raise DeepsymError(f"{format_atom(action)} needs {skills[action[0]]} object(s)")
    for name in action[1:]:
        if name not in objects:
            raise DeepsymError(
                f"{format_atom(action)} acts on {name!r}, which is not in the scene. It has: "
                f"{format_choices(objects)}"
            )
    if len(set(action[1:])) < len(action) - 1:
        raise DeepsymError(
            f"{format_atom(action)} names an object twice: a skill's objects must all be different"
        )
    return action


def detect_events(
    symbolic_model: SymbolicModel, before: Scene, action: Action, after: Scene
) -> State:
    fluents = symbolic_model.abstraction.fluents
    objects = sorted({*get_object_names(before), *get_object_names(after)})
    matrices = fluents.schema.encode(ObservationTable.from_scenes([before, after], [objects] * 2))
    no_facts: list[State] = [frozenset()] * 2
    scene_batch = SceneBatch.from_matrices(symbolic_model, matrices, [objects] * 2, no_facts)
    [events] = scene_batch.detect_named_events(np.zeros(1, int), [action])
    return events


def locate_scene(log: Log, scene: int) -> tuple[str, int]:
    """The episode's name, and how many steps into it the scene is."""
    episode = log.episode[scene]
    return log.names[episode], scene - int(log.episode.searchsorted(episode))
