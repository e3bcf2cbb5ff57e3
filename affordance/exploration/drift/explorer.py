"""The drift explorer. It retests a model's operators, and concentrates on those that changed."""

from collections import deque
from collections.abc import Callable, Iterable
from functools import cache, partial

import numpy as np

from affordance.abstraction.symbolic_model import SymbolicModel
from affordance.data.log import Episode, Log
from affordance.exploration.base import CandidateActions, RobotCapabilities
from affordance.exploration.constraints import SafetyFilter
from affordance.exploration.drift.config import DriftExplorerConfig
from affordance.exploration.drift.posterior import ChangePosterior, RuleHypothesis
from affordance.exploration.drift.tracker import DriftTracker
from affordance.exploration.episode_encoder import AbstractState, EpisodeEncoder
from affordance.pipeline import learn_updated_model
from planner.core.atoms import Action

ValueFunction = Callable[[RuleHypothesis], float]


class DriftExplorer:
    """Call `update` after each observation, and `choose_action` for each action."""

    def __init__(
        self,
        config: DriftExplorerConfig,
        baseline_log: Log,
        tested_model: SymbolicModel,
        seed: int,
        safety_filter: SafetyFilter | None,
        resumed_episodes: Iterable[Episode],
    ) -> None:
        """`resumed_episodes` are those of an interrupted retest, if any."""
        self._config = config
        self._baseline_log = baseline_log
        self._tested_model = tested_model
        self._seed = seed
        self._safety_filter = safety_filter
        self._episodes = list(resumed_episodes)
        self._interaction_count = sum(len(episode.actions) for episode in self._episodes)
        self._next_update_count = config.first_update_count
        self._stable_count = 0
        self._rebuild_tracker(tested_model)

    def has_converged(self) -> bool:
        return self._stable_count >= self._config.required_stable_count

    def update(self, episode: Episode) -> None:
        """Process the last observation of `episode`."""
        episode = Episode(episode.scenes, episode.actions)  # Drops the frames.
        if not episode.actions:
            self._episodes.append(episode)
            self._hypotheses_by_scene.append(set())
            return
        self._episodes[-1] = episode
        self._interaction_count += 1
        self._tracker.add_transitions(episode, len(episode.actions) - 1)
        if self._interaction_count >= self._next_update_count:
            posterior = self._tracker.compute_posterior()
            if posterior.max_change_probability > self._config.update_probability_threshold:
                self._update_predicates()

    def choose_action(
        self, robot: RobotCapabilities, episode: Episode, rng: np.random.Generator
    ) -> Action | None:
        """Return the next action. None if no action is safe, or a reset has a higher value."""
        config = self._config
        _, state = self._tracker.encoder.encode(episode, len(episode.actions))
        get_value = cache(partial(self._compute_value, self._tracker.compute_posterior()))
        candidates = CandidateActions.sample(state, robot.skills, config.max_candidate_count, rng)
        if not candidates.actions:
            return robot.sample_random_action(episode, rng)
        hypotheses = self._find_testable_hypotheses(robot, state, candidates.actions)
        self._hypotheses_by_scene[-1].update(hypotheses.values())

        values = dict.fromkeys(candidates.actions, 0.0)
        for action, hypothesis in hypotheses.items():
            noise = rng.lognormal(0, config.tie_break_std)
            # Outcomes on the same objects are correlated, so a repetition is less informative.
            repetition_discount = (1 + episode.actions.count(action)) ** 2
            values[action] = get_value(hypothesis) * noise / repetition_discount
        ranked_actions = sorted(values, key=lambda action: (-values[action], rng.random()))
        is_safe = self._safety_filter.create_action_check(episode) if self._safety_filter else None
        best_action = next(filter(is_safe, ranked_actions), None)
        if not best_action:
            return None

        if robot.is_simulated and robot.can_reset:
            # Used objects end up in atypical positions, and a simulated reset costs nothing.
            arguments = set(best_action[1:])
            use_count = sum(not arguments.isdisjoint(action[1:]) for action in episode.actions)
            min_value = config.reset_value_fraction * self._estimate_reset_value(get_value)
            if values[best_action] / (1 + use_count) < min_value:
                return None
        max_value = max(map(get_value, hypotheses.values()), default=0)
        self._stable_count = self._stable_count + 1 if max_value < config.max_converged_value else 0
        return best_action

    def _compute_value(self, posterior: ChangePosterior, hypothesis: RuleHypothesis) -> float:
        weight = 1 if hypothesis.has_effect else self._config.no_op_weight
        return posterior.compute_expected_error(hypothesis) * weight

    def _estimate_reset_value(self, get_value: ValueFunction) -> float:
        """Return an optimistic estimate of the value of the best test in a new scene."""
        recent_episodes = self._episodes[-self._config.max_skipped_scene_count - 1 :]
        if not any(episode.actions for episode in recent_episodes):
            return 0
        best_values = [
            max(map(get_value, hypotheses), default=0) for hypotheses in self._hypotheses_by_scene
        ]
        return float(np.quantile(best_values, self._config.reference_quantile))

    def _find_testable_hypotheses(
        self, robot: RobotCapabilities, state: AbstractState, actions: Iterable[Action]
    ) -> dict[Action, RuleHypothesis]:
        """Return the hypothesis that each of `actions` would test, if any.

        A declined action tests only a hypothesis that the robot has never allowed.
        """
        hypotheses = {}
        for action in actions:
            hypothesis = self._tracker.find_hypothesis(state, action)
            if not hypothesis:
                continue
            if not robot.is_allowed or robot.is_allowed(action):
                self._allowed_hypotheses.add(hypothesis)
                hypotheses[action] = hypothesis
            elif hypothesis.has_effect and hypothesis not in self._allowed_hypotheses:
                hypotheses[action] = hypothesis
        return hypotheses

    def _update_predicates(self) -> None:
        """Run a model update, which can learn a predicate for the objects that have changed."""
        new_log = Log.of(episode for episode in self._episodes if episode.actions)
        log = Log.join([self._baseline_log, new_log])
        updated_model = learn_updated_model(self._tested_model, log, self._seed)
        self._rebuild_tracker(updated_model)
        self._next_update_count = 2 * self._interaction_count

    def _rebuild_tracker(self, model: SymbolicModel) -> None:
        """Group all samples again, by the object classes of `model`."""
        config = self._config
        encoder = EpisodeEncoder.from_model(model)
        self._tracker = DriftTracker(self._tested_model, self._baseline_log, encoder, config)
        self._allowed_hypotheses: set[RuleHypothesis] = set()
        self._hypotheses_by_scene: deque[set[RuleHypothesis]] = deque(
            [set()], maxlen=config.reference_scene_count
        )
        for episode in self._episodes:
            self._tracker.add_transitions(episode, 0)
