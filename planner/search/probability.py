"""The open-loop success probability of an action sequence, computed within a deadline."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

from planner.core.atoms import Action, State
from planner.core.plans import Problem
from planner.core.semantics import iterate_state_distributions


@dataclass(frozen=True)
class Rollout:
    """The state distributions along an action sequence.

    Attributes:
        distributions: The probability of each state, initially and after each action.
        goal_states: The part of the last distribution in which the goal holds.
        is_exact: False if the beam may have dropped a state, so that these are lower bounds.
    """

    distributions: list[dict[State, float]]
    goal_states: dict[State, float]
    is_exact: bool

    @property
    def probability(self) -> float:
        return min(1.0, sum(self.goal_states.values(), 0.0))


def compute_rollout(
    problem: Problem, actions: Sequence[Action], beam_widths: Sequence[int]
) -> Rollout | None:
    """Run a pass for each of `beam_widths`, until one is exact or `problem.deadline` passes.

    Returns:
        The last pass that finished, or None if the deadline passed during the first.
    """
    rollout = None
    with contextlib.suppress(TimeoutError):
        for beam_width in beam_widths:
            distributions = compute_distributions(problem, actions, beam_width)
            goal_states = {
                state: probability
                for state, probability in distributions[-1].items()
                if problem.is_goal(state)
            }
            is_exact = all(len(distribution) < beam_width for distribution in distributions)
            rollout = Rollout(distributions, goal_states, is_exact)
            if is_exact:
                break
    return rollout


def compute_distributions(
    problem: Problem, actions: Sequence[Action], beam_width: int
) -> list[dict[State, float]]:
    """Return the `beam_width` most probable states, initially and after each action.

    Raises:
        TimeoutError: `problem.deadline` passed.
    """
    distributions = iterate_state_distributions(
        problem.domain,
        problem.objects,
        problem.state,
        actions,
        problem.goal,
        problem.avoid,
        beam_width,
        problem.deadline,
    )
    return list(distributions)
