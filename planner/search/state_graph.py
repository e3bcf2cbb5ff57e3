"""An explicit graph of the states near a plan, and reachability analysis on it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from planner.core.atoms import Action, State, apply_ground_effects
from planner.core.deadlines import iterate_until
from planner.grounding.budget import Budget
from planner.grounding.grounding import GroundOperator


class StochasticEdge(NamedTuple):
    """An action that is repeated until it changes the state.

    Attributes:
        probabilities: The probability of each successor. The remainder to 1 is the noise outcome.
        expected_attempt_count: The mean number of executions until the state changes.
    """

    action: Action
    probabilities: dict[State, float]
    expected_attempt_count: float

    def compute_exit_probability(self, states: set[State]) -> float:
        """Return the total probability of the successors that are not in `states`."""
        return sum(
            probability
            for successor, probability in self.probabilities.items()
            if successor not in states
        )


class StateGraph:
    """A graph that is expanded breadth first. Goal states and disallowed states are terminal.

    Attributes:
        frontier: The states that await expansion.
        edges: The outgoing edges of each expanded state.
        goal_states: The allowed goal states that have been generated.
    """

    def __init__(
        self,
        operators: Sequence[GroundOperator],
        is_goal: Callable[[State], bool],
        is_allowed: Callable[[State], bool],
        initial_states: Iterable[State],
    ) -> None:
        self.frontier: list[State] = []
        self.edges: dict[State, list[StochasticEdge]] = {}
        self.goal_states: set[State] = set()
        self._operators = operators
        self._is_goal = is_goal
        self._is_allowed = is_allowed
        self._size = 0
        self._interned_states: dict[State, State] = {}
        for state in initial_states:
            self._intern_state(state)

    def expand_layer(self, max_size: int, budget: Budget) -> bool:
        """Expand the frontier, and return whether any state was expanded.

        Args:
            max_size: Expansion stops once the expanded states and their edges' successors total
                this many.
        """
        layer, self.frontier = self.frontier, []
        for index, state in enumerate(layer):
            if self._size >= max_size:
                self.frontier += layer[index:]
                return index > 0
            budget.check_limits()
            candidate_edges = [
                self._build_edge(state, operator)
                for operator in self._operators
                if operator.requires <= state and operator.forbids.isdisjoint(state)
            ]
            self.edges[state] = [edge for edge in candidate_edges if edge is not None]
            self._size += 1 + sum(len(edge.probabilities) for edge in self.edges[state])
        return bool(layer)

    def _build_edge(self, state: State, operator: GroundOperator) -> StochasticEdge | None:
        """Return None if `operator` cannot change `state`."""
        probabilities = defaultdict(float, {state: operator.no_change_probability})
        for effect in operator.effects:
            successor = apply_ground_effects(
                state, effect.add, effect.delete, effect.conditional_effects
            )
            probabilities[self._intern_state(successor)] += effect.probability
        change_probability = 1 - probabilities.pop(state)
        if not probabilities or change_probability <= 0:
            return None
        conditional_probabilities = {
            successor: probability / change_probability
            for successor, probability in probabilities.items()
        }
        return StochasticEdge(operator.action, conditional_probabilities, 1 / change_probability)

    def _intern_state(self, state: State) -> State:
        """Register `state` if it is new, and return the graph's single copy of it."""
        if state not in self._interned_states:
            self._interned_states[state] = state
            if self._is_allowed(state):
                if self._is_goal(state):
                    self.goal_states.add(state)
                else:
                    self.frontier.append(state)
        return self._interned_states[state]


def find_goal_reachable_states(
    edges: Mapping[State, Iterable[StochasticEdge]], goal_states: Iterable[State], deadline: float
) -> set[State]:
    """Return the states that reach one of `goal_states` with nonzero probability."""
    predecessors = defaultdict(list)
    for state, outgoing_edges in iterate_until(deadline, edges.items()):
        for edge in outgoing_edges:
            for successor in edge.probabilities:
                predecessors[successor].append(state)
    visited_states: set[State] = set()
    layer = set(goal_states)
    while layer:
        visited_states |= layer
        layer = {
            predecessor
            for state in iterate_until(deadline, layer)
            for predecessor in predecessors[state]
        }
        layer -= visited_states
    return visited_states


def find_almost_sure_states(graph: StateGraph, tolerance: float, deadline: float) -> set[State]:
    """Return the states from which some policy reaches a goal almost surely.

    This ignores the noise outcome, and an edge's dead ends if they total less than `tolerance`.
    """
    edges = graph.edges
    previous_count = None
    while True:
        states = find_goal_reachable_states(edges, graph.goal_states, deadline)
        if len(states) == previous_count:
            return states
        previous_count = len(states)
        edges = {
            state: [
                edge for edge in outgoing_edges if edge.compute_exit_probability(states) < tolerance
            ]
            for state, outgoing_edges in iterate_until(deadline, edges.items())
            if state in states
        }
