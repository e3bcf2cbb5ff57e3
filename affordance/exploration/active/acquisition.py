"""The acquisition function: the expected information gain of each action in a state."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from affordance.exploration.active.action_features import ActionFeatures, ActionFeaturizer
from affordance.exploration.active.config import ActiveExplorerConfig
from affordance.exploration.active.information import OutcomeEnsemble, OutcomeEstimate
from affordance.exploration.base import ActionPredicate, CandidateActions
from affordance.exploration.episode_encoder import AbstractTransition, EpisodeEncoder
from planner.core.atoms import Action, Outcome, State
from planner.core.operators import Operator
from planner.core.semantics import find_applicable_operator


class AcquisitionFunction:
    """Scores actions. It is rebuilt at each retraining, and updated incrementally in between."""

    def __init__(
        self,
        encoder: EpisodeEncoder,
        transitions: Sequence[AbstractTransition],
        config: ActiveExplorerConfig,
        rng: np.random.Generator,
    ) -> None:
        self.encoder = encoder
        self._config = config
        self._rng = rng
        self._featurizer = ActionFeaturizer(encoder, config.max_static_z_score)
        self._ensembles: dict[str, OutcomeEnsemble] = defaultdict(
            lambda: OutcomeEnsemble(config, rng)
        )
        self._operator_cache: dict[tuple[str, bytes], Operator | None] = {}
        self._new_sample_counts: Counter[str] = Counter()
        transitions_by_skill = defaultdict(list)
        for transition in transitions:
            transitions_by_skill[transition.action[0]].append(transition)
        for skill, skill_transitions in sorted(transitions_by_skill.items()):
            features = [self._featurize_transition(transition) for transition in skill_transitions]
            labels = [transition.label for transition in skill_transitions]
            self._ensembles[skill].update(ActionFeatures.concatenate(features), labels)

    def update(self, transition: AbstractTransition) -> None:
        """Add a transition that was observed after the last retraining."""
        features = self._featurize_transition(transition)
        self._ensembles[transition.action[0]].update(features, [transition.label])
        before = transition.before
        operator = self._find_operator(before.objects, before.atoms, transition.action)
        if operator:
            self._new_sample_counts[operator.name] += 1

    def evaluate_actions(
        self,
        candidates: CandidateActions,
        states: Sequence[State],
        is_allowed: ActionPredicate | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Score every candidate action in each of `states`.

        Args:
            candidates: The actions, and the objects that they apply to.
            states: Symbolic states over those objects.
            is_allowed: The robot's own test, valid only if `states` is the current state alone.

        Returns:
            Two [state, action] arrays: the expected information in nats, and the probability
            that the action has an effect.
        """
        index_arrays = candidates.argument_indices.values()
        features_by_state = [
            self._featurizer.compute_features(candidates.abstract_state, state, index_arrays)
            for state in states
        ]
        information_blocks, probability_blocks = [], []
        start = 0
        for skill_index, (skill, indices) in enumerate(candidates.argument_indices.items()):
            actions = candidates.actions[start : start + len(indices)]
            start += len(indices)
            parts = [state_features[skill_index] for state_features in features_by_state]
            features = ActionFeatures.concatenate(parts)
            estimate = self._ensembles[skill].estimate_outcomes(features)
            probability = estimate.effect_probability
            if is_allowed:
                floor = self._config.allowed_effect_probability / (1 + estimate.sample_count)
                allowed_mask = [is_allowed(action) for action in actions]
                probability = np.where(allowed_mask, np.maximum(probability, floor), 0)
            keys = features.context_keys
            self._cache_operators(skill, keys, candidates, states, actions)
            information = self._compute_information(skill, keys, estimate, probability)
            information_blocks.append(information.reshape(len(states), -1))
            probability_blocks.append(probability.reshape(len(states), -1))
        return np.hstack(information_blocks), np.hstack(probability_blocks)

    def _featurize_transition(self, transition: AbstractTransition) -> ActionFeatures:
        before = transition.before
        indices = np.array([[before.objects.index(name) for name in transition.action[1:]]], int)
        return self._featurizer.compute_features(before, before.atoms, [indices])[0]

    def _find_operator(self, objects: list[str], state: State, action: Action) -> Operator | None:
        if not self.encoder.model:
            return None
        match = find_applicable_operator(self.encoder.model.domain, objects, state, action)
        return match[0] if match else None

    def _cache_operators(
        self,
        skill: str,
        keys: Sequence[bytes],
        candidates: CandidateActions,
        states: Sequence[State],
        actions: Sequence[Action],
    ) -> None:
        """Look up the operator for a random few of the uncached `keys`, one per (state, action)."""
        shuffled_rows = self._rng.permutation(len(keys)).tolist()
        new_rows = [row for row in shuffled_rows if (skill, keys[row]) not in self._operator_cache]
        skill_count = len(candidates.argument_indices)
        lookup_count = max(self._config.operator_lookup_count // skill_count, 1)
        objects = candidates.abstract_state.objects
        for row in new_rows[:lookup_count]:
            state_index, action_index = divmod(row, len(actions))
            operator = self._find_operator(objects, states[state_index], actions[action_index])
            self._operator_cache[skill, keys[row]] = operator

    def _compute_information(
        self,
        skill: str,
        keys: Sequence[bytes],
        estimate: OutcomeEstimate,
        effect_probability: np.ndarray,
    ) -> np.ndarray:
        """Return the expected information in nats for each of `keys`."""
        config = self._config
        statistics = {key: self._get_operator_statistics(skill, key) for key in set(keys)}
        operator_probability, inverse_sample_count = np.array([statistics[key] for key in keys]).T
        squared_error = np.nan_to_num(effect_probability - operator_probability) ** 2
        decay = 1 + estimate.sample_count / config.contradiction_decay_count
        contradiction = config.contradiction_bonus * squared_error / decay
        return (
            estimate.outcome_information
            + contradiction
            + inverse_sample_count / 2
            + effect_probability * estimate.effect_information
        )

    def _get_operator_statistics(self, skill: str, key: bytes) -> tuple[float, float]:
        """Return the operator's effect probability (NaN if not cached) and inverse sample count."""
        if not self.encoder.model or (skill, key) not in self._operator_cache:
            return np.nan, 0
        operator = self._operator_cache[skill, key]
        if not operator:
            # The planner treats an action that no operator covers as a no-op.
            return 0, 0
        effect_probability = 1 - operator.outcomes.get(Outcome(), 0)
        sample_count = operator.evidence + self._new_sample_counts[operator.name]
        return effect_probability, 1 / (1 + sample_count)
