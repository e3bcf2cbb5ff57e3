"""A script that runs scikit-decide's GPCI on the state graph on its standard input.

GPCI maximizes the goal probability, and then minimizes the expected step count. Neither it nor the
linear solve that evaluates its policy has a time limit, so both run in a process that the caller
can kill.
"""

import json
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

# The indices of the first three states.
GOAL_INDEX = 0
FAILURE_INDEX = 1
START_INDEX = 2

IndexedEdge = tuple[float, list[tuple[int, float]]]
"""A cost, and the index and the probability of each successor."""

IndexedGraph = list[list[IndexedEdge]]
"""The outgoing edges of each state."""


def _compute_policy(graph: IndexedGraph) -> dict[int, int]:
    """Return the index of the optimal edge of each state."""
    core = import_module("skdecide")
    solvers = import_module("skdecide.hub.solver.gpci")
    spaces = import_module("skdecide.hub.space.gym")
    base_class: Any = core.GoalMDPDomain

    # scikit-decide dictates these method and parameter names. `memory` is the current state.
    class GraphDomain(base_class):
        def _get_applicable_actions_from(self, memory: int) -> Any:
            return spaces.ListSpace(list(range(len(graph[memory]))))

        def _get_next_state_distribution(self, memory: int, action: int) -> Any:
            return core.DiscreteDistribution([tuple(pair) for pair in graph[memory][action][1]])

        def _get_transition_value(
            self, memory: int, action: int, next_state: int | None = None
        ) -> Any:
            return core.Value(cost=graph[memory][action][0])

        def _is_terminal(self, state: int) -> bool:
            return state in (GOAL_INDEX, FAILURE_INDEX)

        def _is_goal(self, observation: int) -> bool:
            return observation == GOAL_INDEX

        def _get_initial_state_(self) -> int:
            return START_INDEX

    with solvers.GPCI(domain_factory=GraphDomain, epsilon=1e-9) as solver:
        solver.solve()
        return {state: edge_index for state, (edge_index, _) in solver.get_policy().items()}


def _compute_success_probability(graph: IndexedGraph, policy: dict[int, int]) -> float:
    """Return the exact probability that `policy` leads from the start state to the goal state."""
    import numpy as np
    from scipy import sparse
    from scipy.sparse.csgraph import breadth_first_order
    from scipy.sparse.linalg import spsolve

    transitions = sparse.dok_matrix((len(graph), len(graph)))
    for state, edge_index in policy.items():
        if state >= START_INDEX:
            for successor, probability in graph[state][edge_index][1]:
                transitions[state, successor] += probability
    transitions = transitions.tocsr()

    # Restricting the system to states that can reach the goal keeps it nonsingular.
    reachable_states = breadth_first_order(transitions, START_INDEX, return_predecessors=False)
    goal_ancestors = breadth_first_order(transitions.T, GOAL_INDEX, return_predecessors=False)
    states = np.intersect1d(reachable_states, goal_ancestors)
    if not len(states):
        return 0.0
    system = sparse.identity(len(states)) - transitions[states][:, states]
    probabilities = spsolve(system.tocsc(), (states == GOAL_INDEX).astype(float))
    return min(1.0, float(probabilities[states == START_INDEX][0]))


def main() -> None:
    graph = json.load(sys.stdin)
    policy = _compute_policy(graph)
    response = {"policy": policy, "probability": _compute_success_probability(graph, policy)}
    Path("result").write_text(json.dumps(response))


if __name__ == "__main__":
    main()
