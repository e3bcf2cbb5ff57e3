"""The active explorer. It maximizes information gain plus a goal bonus, and retrains as it goes."""

import gc
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from affordance.abstraction.symbolic_model import SymbolicModel
from affordance.data.log import Episode, Log
from affordance.data.scene import Scene
from affordance.exploration.active.acquisition import AcquisitionFunction
from affordance.exploration.active.beam_search import BeamNode, BeamSearch
from affordance.exploration.active.config import ActiveExplorerConfig
from affordance.exploration.active.curve import Stage, has_converged, is_predicted
from affordance.exploration.base import ActionPredicate, CandidateActions, RobotCapabilities
from affordance.exploration.constraints import SafetyFilter, find_action_toward_goal
from affordance.exploration.episode_encoder import AbstractState, EpisodeEncoder
from affordance.pipeline import learn_symbolic_model
from planner.core.atoms import Action
from planner.core.errors import DeepsymError


def compute_next_retraining_count(
    total_count: int, new_count: int, config: ActiveExplorerConfig
) -> int:
    """Return the interaction count at which to retrain next, on a geometric schedule.

    Args:
        total_count: The interactions so far, including the initial log.
        new_count: Those of this run. They limit the interval after a long initial log.
        config: Supplies the growth factor and the minimum interval.
    """
    interval = round((config.growth_factor - 1) * total_count)
    max_interval = max(new_count, 4 * config.warmup_count)
    return total_count + max(min(interval, max_interval), config.warmup_count)


class ActiveExplorer:
    """Call `update` after each observation, and `choose_action` for each action."""

    def __init__(
        self,
        config: ActiveExplorerConfig,
        seed: int,
        episode_length: int,
        goal: Scene | str | None,
        safety_filter: SafetyFilter | None,
        initial_model: SymbolicModel | None,
    ) -> None:
        """`initial_model` interprets `goal` if the latest model cannot."""
        self._config = config
        self._seed = seed
        self._episode_length = episode_length
        self._goal = goal
        self._safety_filter = safety_filter
        self._initial_model = initial_model
        self._rng = np.random.default_rng(seed)
        self._initial_logs: list[Log] = []
        self._episodes: list[Episode] = []
        self._acquisition: AcquisitionFunction | None = None
        self._current_state: AbstractState | None = None
        self._remaining_sequence: BeamNode | None = None
        self._recent_no_ops: list[Action] = []
        # Both have one entry per interaction since the last retraining.
        self._predicted_flags: list[bool] = []
        self._expected_gains: list[float] = []
        self._total_count = 0
        self._new_count = 0
        self._next_retraining_count = config.warmup_count
        self.curve: list[Stage] = []
        self.goal_error = "there was nothing to learn" if goal is not None else None
        """Why no model has been able to express the goal. None once one has."""

    def has_converged(self) -> bool:
        return has_converged(self.curve, self._config)

    def warm_start(self, log: Log, model: SymbolicModel | None = None) -> None:
        """Start from `log`. Pass the `model` learned from it, if any, to skip one training."""
        self._initial_logs = [log]
        self._total_count = sum(map(bool, log.actions))
        if self._total_count:
            self._retrain_model(model)

    def update(self, episode: Episode) -> Stage | None:
        """Process the last observation of `episode`. Return a stage if that caused a retraining."""
        episode = Episode(episode.scenes, episode.actions)  # Drops the frames.
        if episode.actions:
            self._episodes[-1] = episode
            self._total_count += 1
            self._new_count += 1
        else:
            self._episodes.append(episode)
            self._remaining_sequence = None
            self._recent_no_ops = []
        if self._acquisition:
            self._add_last_transition(self._acquisition, episode)
        if self._total_count < self._next_retraining_count:
            return None

        previous_accuracy = _compute_mean(self._predicted_flags)
        mean_gain = _compute_mean(self._expected_gains)
        model, new_accuracy = self._retrain_model()
        # Training makes a full garbage collection due. Run it while the robot is waiting anyway,
        # so that it does not delay a later choice.
        gc.collect()
        stage = Stage(self._total_count, previous_accuracy, new_accuracy, mean_gain, model)
        self.curve.append(stage)
        return stage

    def choose_action(
        self, robot: RobotCapabilities, episode: Episode, rng: np.random.Generator
    ) -> Action | None:
        """Return the next action of `episode`, or None if no action is safe."""
        if not self._acquisition or not self._current_state:
            return robot.sample_random_action(episode, rng)
        candidates = CandidateActions.sample(
            self._current_state, robot.skills, self._config.max_candidate_count, rng
        )
        if not candidates.actions:
            return robot.sample_random_action(episode, rng)
        is_safe = self._safety_filter.create_action_check(episode) if self._safety_filter else None
        sequence = self._remaining_sequence
        can_continue = (
            sequence
            and sequence.actions
            and sequence.states[0] == self._current_state.atoms
            and (not is_safe or is_safe(sequence.actions[0]))
        )
        if not can_continue:
            sequence = self._plan_sequence(self._acquisition, robot, episode, candidates, is_safe)
        if not sequence:
            return None
        self._remaining_sequence = BeamNode(
            sequence.states[1:], sequence.actions[1:], sequence.gains[1:]
        )
        self._expected_gains.append(sequence.gains[0])
        return sequence.actions[0]

    def _add_last_transition(self, acquisition: AcquisitionFunction, episode: Episode) -> None:
        last_step = max(len(episode.actions) - 1, 0)
        transitions, self._current_state = acquisition.encoder.encode(episode, last_step)
        for transition in transitions:
            self._predicted_flags.append(is_predicted(acquisition.encoder.model, transition))
            if transition.label:
                self._recent_no_ops.clear()
            else:
                self._recent_no_ops.append(transition.action)
            acquisition.update(transition)

    def _plan_sequence(
        self,
        acquisition: AcquisitionFunction,
        robot: RobotCapabilities,
        episode: Episode,
        candidates: CandidateActions,
        is_safe: ActionPredicate | None,
    ) -> BeamNode | None:
        config = self._config
        no_op_counts = [self._recent_no_ops.count(action) for action in candidates.actions]
        bonus = -config.no_op_penalty * np.array(no_op_counts, float)
        goal_action = self._find_goal_action(acquisition.encoder.model, episode, candidates.actions)
        if goal_action:
            bonus[candidates.actions.index(goal_action)] += config.goal_bonus
        # Without a reset, a sequence can continue into the next episode.
        remaining_steps = self._episode_length - len(episode.actions)
        max_length = remaining_steps if robot.can_reset else config.max_depth
        search = BeamSearch(acquisition, candidates, config, self._rng)
        return search.find_best_sequence(max_length, robot.is_allowed, is_safe, bonus)

    def _find_goal_action(
        self, latest_model: SymbolicModel | None, episode: Episode, actions: Sequence[Action]
    ) -> Action | None:
        if self._goal is None:
            return None
        budget = self._config.goal_evaluation_count
        for model in filter(None, (latest_model, self._initial_model)):
            try:
                action = find_action_toward_goal(model, self._goal, episode, actions, budget)
            except DeepsymError as error:
                if self.goal_error:
                    self.goal_error = str(error)
            else:
                self.goal_error = None
                return action
        return None

    def _retrain_model(
        self, model: SymbolicModel | None = None
    ) -> tuple[SymbolicModel | None, float]:
        """Learn a model unless `model` is given, and rebuild the acquisition function.

        Returns:
            The model, or None if learning failed, and the accuracy on the interactions since the
            last retraining.
        """
        new_episodes = [episode for episode in self._episodes if episode.actions]
        new_logs = [Log.of(new_episodes)] if new_episodes else []
        log = Log.join([*self._initial_logs, *new_logs])
        if not model:
            with suppress(DeepsymError):
                model = learn_symbolic_model(log, self._seed)
        # Learning can fail on a log even though it succeeded on a prefix of it.
        previous_model = self._acquisition.encoder.model if self._acquisition else None
        best_model = model or previous_model
        if best_model:
            encoder = EpisodeEncoder.from_model(best_model)
        else:
            encoder = EpisodeEncoder.from_log(log)

        transitions = [
            transition for episode in log.episodes() for transition in encoder.encode(episode)[0]
        ]
        recent_transitions = transitions[len(transitions) - len(self._predicted_flags) :]
        accuracy = _compute_mean(
            [is_predicted(best_model, transition) for transition in recent_transitions]
        )
        self._acquisition = AcquisitionFunction(encoder, transitions, self._config, self._rng)
        self._current_state = encoder.encode(self._episodes[-1])[1] if self._episodes else None
        self._remaining_sequence = None
        self._predicted_flags = []
        self._expected_gains = []
        self._next_retraining_count = compute_next_retraining_count(
            self._total_count, self._new_count, self._config
        )
        return model, accuracy


def _compute_mean(values: Sequence[float]) -> float:
    """Return the mean of `values`, or 0 if there are none."""
    return float(np.mean(values)) if values else 0.0
