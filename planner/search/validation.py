"""Validation of action sequences, from the user or from an engine, against the lifted domain."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from planner.core.atoms import Action, State, apply_ground_effects, format_atom
from planner.core.deadlines import iterate_until, validate_timeout
from planner.core.errors import DeepsymError
from planner.core.goals import Goal
from planner.core.operators import Domain
from planner.core.plans import Plan, PlanStatus, Problem, SolverResult
from planner.core.semantics import apply_outcome, compute_successors, find_matching_operators
from planner.grounding.determinization import StripsTask
from planner.search.config import DEFAULT_SEARCH_CONFIG, SearchConfig
from planner.search.probability import Rollout, compute_rollout


def validate_plan(
    domain: Domain,
    objects: Iterable[str],
    state: State,
    actions: Sequence[Action],
    goal: Goal,
    avoid: Goal | None = None,
    deadline: float | None = None,
    config: SearchConfig = DEFAULT_SEARCH_CONFIG,
) -> Plan:
    """Return the user's `actions` as a plan, with their most probable trajectory to `goal`.

    Raises:
        DeepsymError: There is no such trajectory, or none was found in `deadline` seconds.
    """
    validate_timeout(deadline)
    end_time = time.monotonic() + (deadline or config.default_timeout_seconds)
    problem = Problem(domain, sorted(objects), state, goal, avoid, end_time)
    # Tracing the trajectory backward takes no longer than the rollout, so it gets half the time.
    rollout = compute_rollout(halve_remaining_time(problem), actions, config.beam_widths)
    if rollout is None or not rollout.goal_states:
        raise DeepsymError(_explain_rejection(problem, actions, rollout, config))

    states = [max(rollout.goal_states, key=rollout.goal_states.__getitem__)]
    for index in reversed(range(len(actions))):
        distribution = rollout.distributions[index]
        states.append(_find_predecessor(problem, distribution, actions[index], states[-1]))
    return Plan(
        PlanStatus.FOUND,
        tuple(actions),
        rollout.probability,
        states=tuple(reversed(states[:-1])),
        probability_is_lower_bound=not rollout.is_exact,
    )


def validate_solution(problem: Problem, task: StripsTask, result: SolverResult) -> Plan:
    """Replay an engine's plan on the lifted domain, independently of grounding and the engine.

    Returns:
        An engine failure if the plan is invalid. Otherwise the plan with the probability of its
        planned trajectory alone, which is a lower bound.
    """
    strips_actions = [task.actions[index] for index in result.action_indices]
    strips_actions = [strips_action for strips_action in strips_actions if strips_action.action]
    actions: list[Action] = []
    states = []
    state = problem.state
    trajectory_probability = 1.0
    for strips_action in iterate_until(problem.deadline, strips_actions):
        action = strips_action.action
        assert action
        # Auxiliary atoms have the empty predicate name.
        successor_atoms = apply_ground_effects(
            state, strips_action.add, strips_action.delete, strips_action.conditional_effects
        )
        successor = frozenset(atom for atom in successor_atoms if atom[0])
        if not _is_valid_transition(problem, state, action, successor):
            reason = f"step {len(actions) + 1} of the engine's plan is not valid"
            return Plan(PlanStatus.ENGINE_FAILURE, reason=reason)
        successors = compute_successors(
            problem.domain, problem.objects, state, action, problem.deadline
        )
        trajectory_probability *= successors.get(successor, 0.0)
        actions.append(action)
        states.append(successor)
        state = successor
    if not problem.is_goal(state):
        return Plan(PlanStatus.ENGINE_FAILURE, reason="the engine's plan does not reach the goal")
    return Plan(
        PlanStatus.FOUND,
        tuple(actions),
        min(1.0, trajectory_probability),
        states=tuple(states),
        cost=sum(strips_action.cost for strips_action in strips_actions),
        optimal=result.is_optimal,
        probability_is_lower_bound=True,
    )


def halve_remaining_time(problem: Problem) -> Problem:
    """Return `problem` with its deadline moved to halfway between now and that deadline."""
    return replace(problem, deadline=(time.monotonic() + problem.deadline) / 2)


def _is_valid_transition(problem: Problem, state: State, action: Action, successor: State) -> bool:
    matches = find_matching_operators(
        problem.domain, problem.objects, state, action, problem.deadline
    )
    is_possible = any(
        apply_outcome(outcome, binding, problem.objects, state, problem.deadline) == successor
        for operator, binding in matches
        for outcome in operator.outcomes
    )
    return is_possible and problem.is_allowed(successor)


def _find_predecessor(
    problem: Problem, distribution: Mapping[State, float], action: Action, successor: State
) -> State:
    """Return the state of `distribution` from which `action` most probably led to `successor`."""

    def compute_joint_probability(state: State) -> float:
        successors = compute_successors(problem.domain, problem.objects, state, action)
        return distribution[state] * successors.get(successor, 0.0)

    return max(distribution, key=compute_joint_probability)


def _explain_rejection(
    problem: Problem, actions: Sequence[Action], rollout: Rollout | None, config: SearchConfig
) -> str:
    """Return the error message for `actions`, whose `rollout` reached no goal state."""
    if rollout is None or not rollout.is_exact:
        return (
            f"the plan's {len(actions)} step(s) could not be verified: none of the outcome "
            "sequences examined within the deadline and the limit of "
            f"{config.beam_widths[-1]:,} states per step reaches the goal"
        )
    # Without a goal no state is pruned, so an empty distribution identifies the invalid step.
    unpruned_rollout = compute_rollout(replace(problem, goal=Goal()), actions, config.beam_widths)
    if unpruned_rollout is not None and unpruned_rollout.is_exact:
        distributions = unpruned_rollout.distributions
        if not distributions[0]:
            return "the plan cannot start: what is to be avoided holds already"
        for index, action in enumerate(actions):
            if distributions[index + 1]:
                continue
            step = f"step {index + 1} of the plan, {format_atom(action)}"
            has_successors = any(
                compute_successors(problem.domain, problem.objects, state, action)
                for state in distributions[index]
            )
            if has_successors:
                return f"{step}, leads to what is to be avoided"
            return f"{step}, is in a situation that the rules do not know"
    return f"by the learned rules, the plan's {len(actions)} step(s) cannot reach the goal"
