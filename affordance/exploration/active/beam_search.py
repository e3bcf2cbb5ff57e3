"""A stochastic beam search for informative action sequences, fast enough to run at every step."""

from dataclasses import dataclass
from itertools import islice

import numpy as np

from affordance.exploration.active.acquisition import AcquisitionFunction
from affordance.exploration.active.config import ActiveExplorerConfig
from affordance.exploration.base import ActionPredicate, CandidateActions
from planner.core.atoms import Action, State
from planner.core.semantics import compute_successors


@dataclass(frozen=True)
class BeamNode:
    """An action sequence, in which `actions[i]` is executed in `states[i]`."""

    states: tuple[State, ...]
    actions: tuple[Action, ...] = ()
    gains: tuple[float, ...] = ()
    """The expected information of each action, in nats."""
    probability: float = 1.0
    """The probability of reaching the last state."""


@dataclass(frozen=True)
class BeamSearch:
    """One search from the state of `candidates`."""

    acquisition: AcquisitionFunction
    candidates: CandidateActions
    config: ActiveExplorerConfig
    rng: np.random.Generator

    def find_best_sequence(
        self,
        max_length: int,
        is_allowed: ActionPredicate | None,
        is_safe: ActionPredicate | None,
        first_action_bonus: np.ndarray,
    ) -> BeamNode | None:
        """Return the sequence with the most information per action, or None if none is safe.

        Args:
            max_length: A limit on the length, in addition to `config.max_depth`.
            is_allowed: Whether the robot would execute a first action.
            is_safe: A test that the first action must pass.
            first_action_bonus: Nats to add to each candidate if it is the first action.
        """
        initial_state = self.candidates.abstract_state.atoms
        beam = [BeamNode((initial_state,))]
        visited = {initial_state}
        best_node, best_mean_value = None, -np.inf
        for length in range(1, min(max_length, self.config.max_depth) + 1):
            is_first = length == 1
            gains, effect_probability = self.acquisition.evaluate_actions(
                self.candidates,
                [node.states[-1] for node in beam],
                is_allowed if is_first else None,
            )
            values = gains * self.rng.lognormal(0, self.config.tie_break_std, gains.shape)
            if is_first:
                values = values + first_action_bonus
                if is_safe:
                    values[0, ~self._select_safe_actions(values[0], is_safe)] = -np.inf
            prefix_gains = np.array([[sum(node.gains)] for node in beam])
            prefix_probabilities = np.array([[node.probability] for node in beam])
            total_values = prefix_gains + prefix_probabilities * values

            node_index, action_index = np.unravel_index(total_values.argmax(), total_values.shape)
            mean_value = total_values[node_index, action_index] / length
            if mean_value > best_mean_value:
                parent = beam[node_index]
                actions = (*parent.actions, self.candidates.actions[action_index])
                gain = float(gains[node_index, action_index])
                best_node = BeamNode(parent.states, actions, (*parent.gains, gain))
                best_mean_value = mean_value

            is_expandable = effect_probability > self.config.min_effect_probability
            weights = np.where(is_expandable, total_values, -np.inf)
            beam = self._expand_beam(beam, gains, weights, visited)
            if not beam:
                break
        return best_node

    def _select_safe_actions(self, values: np.ndarray, is_safe: ActionPredicate) -> np.ndarray:
        """Return a mask of the best few safe actions. Testing all is slow in a large scene."""
        actions = self.candidates.actions
        safe_indices = (index for index in np.argsort(-values) if is_safe(actions[index]))
        selected_indices = list(islice(safe_indices, self.config.expansion_count))
        return np.isin(np.arange(len(actions)), selected_indices)

    def _expand_beam(
        self, beam: list[BeamNode], gains: np.ndarray, weights: np.ndarray, visited: set[State]
    ) -> list[BeamNode]:
        """Return the next beam, and add its states to `visited`.

        Children are sampled in proportion to `weights` [node, action] and not greedily, because
        an uninformative action may lead to a new state.
        """
        model = self.acquisition.encoder.model
        if not model:
            return []
        objects = self.candidates.abstract_state.objects
        priorities = weights / self.rng.exponential(size=weights.shape)
        flat_indices = np.argsort(-priorities, axis=None)[: self.config.expansion_count]
        node_indices, action_indices = np.unravel_index(flat_indices, priorities.shape)
        children: list[BeamNode] = []
        for node_index, action_index in zip(node_indices, action_indices, strict=True):
            is_full = len(children) == self.config.beam_width
            if is_full or priorities[node_index, action_index] == -np.inf:
                break
            parent, action = beam[node_index], self.candidates.actions[action_index]
            successors = compute_successors(model.domain, objects, parent.states[-1], action)
            new_states = [state for state in successors if state not in visited]
            if not new_states:
                continue
            next_state = max(new_states, key=successors.__getitem__)
            visited.add(next_state)
            child = BeamNode(
                (*parent.states, next_state),
                (*parent.actions, action),
                (*parent.gains, gains[node_index, action_index]),
                parent.probability * successors[next_state],
            )
            children.append(child)
        return children
