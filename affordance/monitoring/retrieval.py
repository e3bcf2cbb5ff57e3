"""Retrieving the logged transitions nearest to a monitored one, or typical of an operator."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from affordance.abstraction.scene_batch import SceneBatch
from affordance.abstraction.scenes import locate_scene
from affordance.abstraction.symbolic_model import SymbolicModel
from affordance.data.log import Log
from affordance.data.observations import ObservationTable
from affordance.data.roles import NON_ARGUMENT, compute_argument_indices
from affordance.data.scene import Scene, format_choices, get_object_names, parse_scene_facts
from affordance.monitoring.results import MonitorResult
from affordance.world_model.transitions import gather_argument_values
from planner.core.atoms import Action, State
from planner.core.errors import DeepsymError
from planner.core.operators import Operator
from planner.core.semantics import find_applicable_operator

NEGLIGIBLE_CHANGE_STDS = 5
"""A smaller change on each axis is embedded as 0, and a larger one on a logarithmic scale."""


@dataclass(frozen=True)
class RetrievedTransition:
    """One step of the log, with its distance from the query."""

    episode: str
    step: int
    action: Action
    distance: float
    before: Scene = field(repr=False)
    after: Scene = field(repr=False)


def retrieve_transitions(
    symbolic_model: SymbolicModel, log: Log, query: MonitorResult | Operator | str, count: int
) -> list[RetrievedTransition]:
    """Return the nearest step of each of the `count` nearest episodes, the nearest first.

    Args:
        symbolic_model: The model that was learned from `log`.
        log: The log to search.
        query: A monitored transition, an operator, or an operator's name. For an operator, the
            distance is from the median of the steps to which it applies.
        count: The maximum number of results.
    """
    if not isinstance(count, int) or count < 1:
        raise DeepsymError(f"count is {count!r}: give a whole number, 1 or more")
    if isinstance(query, MonitorResult):
        step_scenes = _find_skill_steps(log, query.action[0])
    else:
        step_scenes = _find_operator_steps(
            symbolic_model, log, _get_operator(symbolic_model, query)
        )
    if not len(step_scenes):
        return []

    embeddings = _embed_logged_steps(symbolic_model, log, step_scenes)
    if isinstance(query, MonitorResult):
        query_embedding = _embed_monitor_result(symbolic_model, query)
    else:
        query_embedding = np.median(embeddings, axis=0)
    distances = np.linalg.norm(embeddings - query_embedding, axis=1)
    order = np.argsort(distances, kind="stable")
    _, first_rank_by_episode = np.unique(log.episode[step_scenes[order]], return_index=True)
    nearest = order[np.sort(first_rank_by_episode)][:count]
    return [
        _read_transition(log, int(step_scenes[index]), float(distances[index])) for index in nearest
    ]


def _get_operator(symbolic_model: SymbolicModel, query: Operator | str) -> Operator:
    operators = {operator.name: operator for operator in symbolic_model.domain.operators}
    name = query.name if isinstance(query, Operator) else query
    if not isinstance(name, str) or name not in operators:
        raise DeepsymError(
            f"cannot recall {name!r:.80}: give a verdict, or one of the rules: "
            f"{format_choices(operators)}"
        )
    return operators[name]


def _find_skill_steps(log: Log, skill: str) -> np.ndarray:
    """Return the index of each scene in which `skill` was executed."""
    scenes = [scene for scene, action in enumerate(log.actions) if action and action[0] == skill]
    return np.array(scenes, int)


def _find_operator_steps(symbolic_model: SymbolicModel, log: Log, operator: Operator) -> np.ndarray:
    """Return the index of each scene whose action `operator` describes, except stale ones."""
    step_scenes = _find_skill_steps(log, operator.skill)
    fluents = symbolic_model.abstraction.fluents
    object_names = [log.objects[episode] for episode in log.episode[step_scenes]]
    matrices = fluents.schema.encode(log.observations.select_scenes(step_scenes))
    facts = [log.facts[scene] for scene in step_scenes]
    states = SceneBatch.from_matrices(symbolic_model, matrices, object_names, facts).named_states
    domain = replace(symbolic_model.domain, operators=(operator,))
    is_applicable = [
        find_applicable_operator(domain, names, state, log.actions[scene] or ()) is not None
        for names, state, scene in zip(object_names, states, step_scenes, strict=True)
    ]
    is_stale = np.isin(step_scenes, symbolic_model.stale_scenes)
    return step_scenes[np.array(is_applicable, bool) & ~is_stale]


def _embed_logged_steps(
    symbolic_model: SymbolicModel, log: Log, step_scenes: np.ndarray
) -> np.ndarray:
    scene_pairs = np.column_stack([step_scenes, step_scenes + 1]).ravel()
    return _embed_transitions(
        symbolic_model,
        observations=log.observations.select_scenes(scene_pairs),
        facts=[log.facts[scene] for scene in scene_pairs],
        object_names=[log.objects[episode] for episode in log.episode[step_scenes]],
        actions=[log.actions[scene] or () for scene in step_scenes],
    )


def _embed_monitor_result(symbolic_model: SymbolicModel, result: MonitorResult) -> np.ndarray:
    scenes = [result.before, result.after]
    object_names = sorted({name for scene in scenes for name in get_object_names(scene)})
    [embedding] = _embed_transitions(
        symbolic_model,
        observations=ObservationTable.from_scenes(scenes, [object_names] * 2),
        facts=[parse_scene_facts(scene) for scene in scenes],
        object_names=[object_names],
        actions=[result.action],
    )
    return embedding


def _embed_transitions(
    symbolic_model: SymbolicModel,
    observations: ObservationTable,
    facts: Sequence[State],
    object_names: Sequence[Sequence[str]],
    actions: Sequence[Action],
) -> np.ndarray:
    """Return [step, dimension]: the arguments' features, and the size of every change.

    Args:
        symbolic_model: Supplies the feature encoders.
        observations: The scenes before and after each step, interleaved.
        facts: The given facts of the same scenes.
        object_names: The objects of each step.
        actions: The action of each step, all of one skill.
    """
    abstraction = symbolic_model.abstraction
    arity = len(actions[0]) - 1
    matrices = abstraction.fluents.schema.encode(observations)
    before_rows, after_rows = matrices.rows[::2], matrices.rows[1::2]
    argument_index = compute_argument_indices(object_names, actions, before_rows.shape[1])

    inputs = abstraction.input_encoder.encode(matrices)
    argument_inputs = gather_argument_values(inputs[before_rows], argument_index, arity)
    blocks = [argument_inputs / np.sqrt(max(inputs.shape[1], 1))]
    for feature, sensor_std in abstraction.fluents.sensor_std.items():
        values = matrices.values[feature]
        change = np.nan_to_num((values[after_rows] - values[before_rows]) / sensor_std)
        negligible_norm = NEGLIGIBLE_CHANGE_STDS * np.sqrt(len(sensor_std))
        log_size = np.log(np.maximum(np.linalg.norm(change, axis=-1) / negligible_norm, 1))
        blocks.append(gather_argument_values(log_size, argument_index, arity))
        blocks.append(np.where(argument_index == NON_ARGUMENT, log_size, 0).max(axis=1, initial=0))

    keys = symbolic_model.symbol_table.predicates
    given_predicates = sorted(key for key in keys if not key.startswith("@"))
    blocks.append(_count_new_facts(facts[::2], facts[1::2], given_predicates))
    blocks.append(_count_new_facts(facts[1::2], facts[::2], given_predicates))
    return np.nan_to_num(np.hstack([block.reshape(len(actions), -1) for block in blocks]))


def _count_new_facts(
    old_states: Sequence[State], new_states: Sequence[State], predicates: Sequence[str]
) -> np.ndarray:
    """Return [step, predicate]: the number of atoms that only the new state has."""
    counts = []
    for old_state, new_state in zip(old_states, new_states, strict=True):
        added_predicates = [atom[0] for atom in new_state - old_state]
        counts.append([added_predicates.count(predicate) for predicate in predicates])
    return np.array(counts)


def _read_transition(log: Log, scene: int, distance: float) -> RetrievedTransition:
    episode, step = locate_scene(log, scene)
    before, after = log.get_scene(scene), log.get_scene(scene + 1)
    return RetrievedTransition(episode, step, log.actions[scene] or (), distance, before, after)
