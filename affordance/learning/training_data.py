"""The log as fluents and events, which is the input of both the network and the trees."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from affordance.abstraction.state_abstraction import StateAbstraction
from affordance.abstraction.symbolic_model import SymbolicModel
from affordance.data.log import Log
from affordance.data.roles import NON_ARGUMENT
from affordance.data.scene import format_choices
from affordance.learning.config import DEFAULT_CONFIG, AbstractionConfig
from affordance.predicates.bottleneck.linear_predicate import InputEncoder
from affordance.predicates.fluents import FluentClassifiers, FluentValues
from affordance.predicates.indicators import find_indicator_predicates
from affordance.predicates.spatial.relations import NO_RELATION
from affordance.preprocessing.schema import POSITION_FEATURE, format_feature_name
from affordance.preprocessing.trajectories import Trajectories, exceeds_noise
from affordance.verification.coverage import ObservedChanges, measure_changes
from affordance.verification.statistics import ValueStatistics, fit_value_statistics
from planner.core.atoms import Atom, State
from planner.core.errors import DeepsymError
from planner.learning.dataset import SymbolicDataset, SymbolicTransition
from planner.learning.drift.comparison import TransitionMetadata
from planner.learning.lifting import LiftedDataset

HELD_OUT_BLOCK_STEPS = 20
"""A log with few episodes is split for evaluation into blocks of this many steps."""


@dataclass(frozen=True)
class TrainingData:
    """A log in numeric and symbolic form. Transition `t` of `dataset` is step `t` of the rest.

    Attributes:
        log: The raw log.
        trajectories: Its preprocessed features.
        abstraction: The fluents and all candidate indicators, without linear predicates.
        fluent_values: The fluents in each scene.
        dataset: The transitions as ground atoms.
        is_held_out: Boolean, shape (transition,). The evaluation split.
        previous_model: In an update, the model of the log's first episodes.
        config: The hyperparameters with which the data was abstracted.
    """

    log: Log
    trajectories: Trajectories
    abstraction: StateAbstraction
    fluent_values: FluentValues
    dataset: SymbolicDataset
    is_held_out: np.ndarray
    previous_model: SymbolicModel | None
    config: AbstractionConfig = DEFAULT_CONFIG.abstraction

    @cached_property
    def episode_indices(self) -> np.ndarray:
        """The episode of each transition."""
        return self.trajectories.episode_indices[self.trajectories.step_scenes]

    @cached_property
    def batch_index(self) -> np.ndarray:
        """For each transition, 0 if it is from the first log, and n if from the nth update."""
        batch_ends = self.previous_model.batch_ends if self.previous_model else ()
        return np.searchsorted(batch_ends, self.episode_indices, "right")

    @cached_property
    def is_latest_batch(self) -> np.ndarray:
        """For each transition, whether it is from the latest batch."""
        return self.batch_index == self.batch_index.max()

    @cached_property
    def metadata(self) -> TransitionMetadata:
        trajectories = self.trajectories
        stale_scenes = self.previous_model.stale_scenes if self.previous_model else ()
        displacement_ratios = self.abstraction.fluents.compute_displacement_ratios(
            trajectories.matrices,
            self.fluent_values,
            trajectories.step_scenes,
            _get_step_skills(trajectories),
            trajectories.argument_indices,
        )
        return TransitionMetadata(
            batch_index=self.batch_index,
            weight=self._compute_retry_weights(),
            is_stale=np.isin(trajectories.step_scenes, stale_scenes),
            is_first_use=self._find_first_uses(),
            displacement_ratio=displacement_ratios,
        )

    @cached_property
    def value_statistics(self) -> ValueStatistics:
        return fit_value_statistics(
            self.trajectories, self.abstraction.fluents, self.fluent_values, self.log.objects
        )

    @cached_property
    def observed_changes(self) -> ObservedChanges:
        facts = self.log.facts
        scenes = self.trajectories.step_scenes.tolist()
        fact_change_counts = (len(facts[scene] ^ facts[scene + 1]) for scene in scenes)
        return measure_changes(
            self.trajectories,
            self.abstraction.fluents,
            self.fluent_values,
            self.value_statistics,
            self.log.objects,
            fact_change_counts,
        )

    def get_object_indices(self, table: LiftedDataset) -> np.ndarray:
        """Return each bound object's index in its episode or -1, of shape (row, variable)."""
        scenes = self.trajectories.step_scenes[table.transition_indices]
        object_indices = []
        for episode, binding in zip(self.log.episode[scenes], table.bindings, strict=True):
            names = self.log.objects[episode]
            object_indices.append([-1 if name is None else names.index(name) for name in binding])
        return np.array(object_indices, int).reshape(table.row_count, -1)

    def get_observation_rows(self, table: LiftedDataset, object_indices: np.ndarray) -> np.ndarray:
        """Return the observation before the action of each of `object_indices`, or -1."""
        scenes = self.trajectories.step_scenes[table.transition_indices, None]
        observation_rows = self.trajectories.matrices.rows[scenes, object_indices]
        return np.where(object_indices < 0, -1, observation_rows)

    def _compute_retry_weights(self) -> np.ndarray:
        """Weight `n` repetitions of an action in an episode as `sqrt(n)` transitions in total.

        They are correlated, because they share the hidden properties of their objects.
        """
        actions = [transition.action for transition in self.dataset.transitions]
        attempts = list(zip(self.episode_indices.tolist(), actions, strict=True))
        attempt_counts = Counter(attempts)
        retry_counts = [attempt_counts[attempt] for attempt in attempts]
        return np.minimum(retry_counts, self.config.max_discounted_retry_count) ** -0.5

    def _find_first_uses(self) -> np.ndarray:
        used_objects: dict[int, set[str]] = defaultdict(set)
        is_first_use = []
        episodes = self.episode_indices.tolist()
        for episode, transition in zip(episodes, self.dataset.transitions, strict=True):
            arguments = transition.action[1:]
            is_first_use.append(used_objects[episode].isdisjoint(arguments))
            if transition.before != transition.after or transition.moved_objects:
                used_objects[episode].update(arguments)
        return np.array(is_first_use)


def abstract_transitions(
    log: Log,
    trajectories: Trajectories,
    fluents: FluentClassifiers,
    seed: int,
    previous_model: SymbolicModel | None = None,
    config: AbstractionConfig = DEFAULT_CONFIG.abstraction,
) -> TrainingData:
    """Convert each step of `trajectories` to ground atoms, and draw the held-out split.

    Raises:
        DeepsymError: If no transition changes an atom.
    """
    matrices = trajectories.matrices
    scene_objects = [log.objects[episode] for episode in log.episode]
    discretized_features = {discretizer.feature for discretizer in fluents.discretizers}
    indicators = tuple(
        find_indicator_predicates(matrices, fluents.schema, scene_objects, discretized_features)
    )
    abstraction = StateAbstraction(fluents, indicators, InputEncoder(fluents.static_scaler, ()), ())
    fluent_values = fluents.classify(matrices)

    # Equal states are interned, since most scenes of a log repeat a few states.
    distinct_states: dict[State, State] = {}
    states = []
    learned_states = abstraction.compute_states(matrices, fluent_values, scene_objects)
    for learned_atoms, given_atoms in zip(learned_states, log.facts, strict=True):
        state = learned_atoms | given_atoms
        states.append(distinct_states.setdefault(state, state))

    transitions = _build_transitions(log, trajectories, fluents, fluent_values, states, config)
    if all(transition.before == transition.after for transition in transitions):
        raise DeepsymError(_describe_static_log(log, trajectories))
    dataset = _build_dataset(transitions, list(distinct_states), abstraction)
    is_held_out = _sample_held_out_mask(trajectories, seed, config)
    return TrainingData(
        log, trajectories, abstraction, fluent_values, dataset, is_held_out, previous_model, config
    )


def assign_split_groups(trajectories: Trajectories, min_episode_count: float) -> np.ndarray:
    """Return the group index of each step, of shape (step,). A split never divides a group.

    The groups are episodes, or blocks of `HELD_OUT_BLOCK_STEPS` steps if fewer than
    `min_episode_count` episodes have a step.
    """
    episode_indices = trajectories.episode_indices[trajectories.step_scenes]
    episodes, group_indices = np.unique(episode_indices, return_inverse=True)
    if len(episodes) < min_episode_count:
        return np.arange(len(group_indices)) // HELD_OUT_BLOCK_STEPS
    return group_indices


def _get_step_skills(trajectories: Trajectories) -> np.ndarray:
    """Return the skill's name for each step."""
    return np.array(trajectories.skills)[trajectories.skill_indices]


def _build_transitions(
    log: Log,
    trajectories: Trajectories,
    fluents: FluentClassifiers,
    fluent_values: FluentValues,
    states: Sequence[State],
    config: AbstractionConfig,
) -> list[SymbolicTransition]:
    """Return each step's transition, with its events. `states` has one state for each scene."""
    scenes = trajectories.step_scenes.tolist()
    step_objects = [log.objects[log.episode[scene]] for scene in scenes]
    is_moved = _detect_free_motion(trajectories, fluent_values, config)
    event_atoms: list[set[Atom]] = [set() for _ in scenes]
    events = fluents.detect_events(
        trajectories.matrices,
        fluent_values,
        trajectories.step_scenes,
        _get_step_skills(trajectories),
        trajectories.argument_indices,
    )
    for step, key, object_index in events:
        event_atoms[step].add((key, step_objects[step][object_index]))
        is_moved[step, object_index] = False

    transitions = []
    for step, scene in enumerate(scenes):
        moved_objects = frozenset(itertools.compress(step_objects[step], is_moved[step].tolist()))
        after = states[scene + 1] | event_atoms[step]
        action = log.actions[scene] or ()
        transitions.append(SymbolicTransition(states[scene], action, after, moved_objects))
    return transitions


def _detect_free_motion(
    trajectories: Trajectories, fluent_values: FluentValues, config: AbstractionConfig
) -> np.ndarray:
    """Return the arguments that move in no spatial relation, as a mask of shape (step, object)."""
    if POSITION_FEATURE not in trajectories.sensor_std:
        return np.zeros(trajectories.argument_indices.shape, bool)
    scenes = trajectories.step_scenes
    noise_std = config.motion_noise_factor * trajectories.sensor_std[POSITION_FEATURE]
    is_moved = exceeds_noise(trajectories.compute_differences(POSITION_FEATURE), noise_std)
    is_argument = trajectories.argument_indices != NON_ARGUMENT
    has_same_fluents = fluent_values.find_unchanged_objects(scenes)
    has_no_relation = fluent_values.relation_indices[scenes] == NO_RELATION
    return is_moved & is_argument & has_same_fluents & has_no_relation


def _describe_static_log(log: Log, trajectories: Trajectories) -> str:
    changing_features = [
        format_feature_name(feature)
        for feature in sorted(trajectories.sensor_std)
        if trajectories.detect_changes(feature).any()
    ]
    cause = "nothing changes"
    if changing_features:
        features = format_choices(changing_features)
        cause = f"{features} changes, but into no distinct places, values or steps"
    return (
        f"{log.source}: there is nothing to learn, because in its "
        f"{len(trajectories.step_scenes)} interaction(s) {cause}. Each action belongs on the "
        "step before its effect, and each effect must occur at least five times"
    )


def _build_dataset(
    transitions: list[SymbolicTransition], states: list[State], abstraction: StateAbstraction
) -> SymbolicDataset:
    mutex_groups = abstraction.fluents.list_mutex_groups()
    event_specs = abstraction.fluents.list_event_predicates()
    arities = {atom[0]: len(atom) - 1 for state in states for atom in state}
    for spec in itertools.chain(*mutex_groups, event_specs):
        arities[spec.key] = spec.arity

    def collect_indicator_keys(test: str) -> frozenset[str]:
        indicators = abstraction.indicators
        return frozenset(indicator.spec.key for indicator in indicators if indicator.test == test)

    return SymbolicDataset(
        transitions=transitions,
        arities=arities,
        mutex_groups=[[spec.key for spec in group] for group in mutex_groups],
        events=frozenset(spec.key for spec in event_specs),
        type_predicates=collect_indicator_keys("feature"),
        category_predicates=collect_indicator_keys("category"),
        name_predicates=collect_indicator_keys("name"),
    )


def _sample_held_out_mask(
    trajectories: Trajectories, seed: int, config: AbstractionConfig
) -> np.ndarray:
    """Hold out whole episodes, or blocks of steps if there are too few episodes."""
    group_indices = assign_split_groups(trajectories, 1 / config.held_out_fraction + 1)
    group_count = group_indices.max() + 1
    ranks = np.random.default_rng(seed).permutation(group_count)
    is_group_held_out = ranks < int(config.held_out_fraction * group_count)
    return is_group_held_out[group_indices]
