"""The policy that maximizes the goal probability in a state graph, computed by scikit-decide."""

import json
from collections.abc import Mapping

from planner.core.atoms import Action, State
from planner.core.deadlines import iterate_until
from planner.engines.policy_worker import FAILURE_INDEX, GOAL_INDEX, START_INDEX, IndexedEdge
from planner.engines.processes import RESULT_FILE_NAME, build_worker_command, run_process
from planner.grounding.budget import SizeLimitError
from planner.search.state_graph import StateGraph, StochasticEdge, find_goal_reachable_states

_MIN_FAILURE_PROBABILITY = 1e-12
"""A smaller remainder of an edge's probabilities is rounding error."""


class PolicySolverError(Exception):
    """scikit-decide failed, or returned no action for the initial state."""


def compute_policy(
    graph: StateGraph, initial_state: State, deadline: float
) -> tuple[dict[State, Action], float]:
    """Return the action for each state that the policy can reach, and its success probability.

    An unexpanded state counts as a failure, so an incomplete `graph` gives a lower bound.

    Raises:
        PolicySolverError: The worker process gave no policy.
        SizeLimitError: The expanded part of `graph` has no path from `initial_state` to a goal.
        TimeoutError: `deadline` passed on the monotonic clock.
    """
    solvable_states = find_goal_reachable_states(graph.edges, graph.goal_states, deadline)
    if initial_state not in solvable_states:
        raise SizeLimitError
    states = [initial_state]
    states += [
        state for state in graph.edges if state in solvable_states and state != initial_state
    ]
    state_indices = {state: index for index, state in enumerate(states, START_INDEX)}
    state_indices |= dict.fromkeys(graph.goal_states, GOAL_INDEX)
    edges = {
        state: [
            edge
            for edge in graph.edges[state]
            if not solvable_states.isdisjoint(edge.probabilities)
        ]
        for state in iterate_until(deadline, states)
    }

    # The goal and failure states come first, and have no edges. Each state is serialized
    # separately so that the deadline is checked in between.
    rows = ["[]", "[]"]
    for state in iterate_until(deadline, states):
        rows.append(json.dumps([_index_edge(edge, state_indices) for edge in edges[state]]))
    process = run_process(build_worker_command("policy_worker"), f"[{', '.join(rows)}]", deadline)
    if process.exit_code is None:
        raise TimeoutError
    if process.exit_code != 0:
        raise PolicySolverError(f"scikit-decide stopped with {process.error_summary}")
    response = json.loads(process.files[RESULT_FILE_NAME])

    actions_by_state: dict[State, Action] = {}
    stack = [initial_state]
    while stack:
        state = stack.pop()
        if state not in edges or state in actions_by_state:
            continue
        edge_index = response["policy"].get(str(state_indices[state]))
        if edge_index is not None:
            edge = edges[state][edge_index]
            actions_by_state[state] = edge.action
            stack += edge.probabilities
    if not actions_by_state:
        raise PolicySolverError("scikit-decide gave no action")
    return actions_by_state, response["probability"]


def _index_edge(edge: StochasticEdge, state_indices: Mapping[State, int]) -> IndexedEdge:
    """Convert `edge` for the worker. Noise and successors without an index lead to failure."""
    successors = [
        (state_indices[successor], probability)
        for successor, probability in edge.probabilities.items()
        if successor in state_indices
    ]
    failure_probability = 1 - sum(probability for _, probability in successors)
    if failure_probability > _MIN_FAILURE_PROBABILITY:
        successors.append((FAILURE_INDEX, failure_probability))
    return edge.expected_attempt_count, successors
