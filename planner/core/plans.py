"""The input and the results of planning."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from planner.core.atoms import Action, State
from planner.core.goals import Goal
from planner.core.operators import Domain


@dataclass(frozen=True)
class Problem:
    """A lifted planning problem.

    Attributes:
        state: The initial state.
        avoid: A formula that must be false in every state of a plan.
        deadline: The time on the monotonic clock after which evaluating a formula raises
            TimeoutError.
    """

    domain: Domain
    objects: list[str]
    state: State
    goal: Goal
    avoid: Goal | None
    deadline: float = math.inf

    def is_goal(self, state: State) -> bool:
        return self.goal.holds(state, self.objects, self.deadline)

    def is_allowed(self, state: State) -> bool:
        return self.avoid is None or not self.avoid.holds(state, self.objects, self.deadline)


class PlanStatus(StrEnum):
    FOUND = "found"
    IMPOSSIBLE = "impossible"
    UNKNOWN = "unknown"
    TIMED_OUT = "timed out"
    ENGINE_FAILURE = "engine failure"


class DeadEndStatus(StrEnum):
    """The result of analyzing a plan's unplanned outcomes, except the noise outcome."""

    NONE = "none"
    """The goal stays reachable after each of them."""
    ASSESSED = "assessed"
    """Some may be dead ends, so the plan has the policy that maximizes the success probability."""
    PARTLY_ASSESSED = "partly assessed"
    """As above, over only the states nearest to the plan. A policy's probability is a lower
    bound."""
    NOT_ASSESSED = "not assessed"


@dataclass(frozen=True)
class Policy:
    """An action for each state that is reachable under the policy.

    Attributes:
        probability: The probability of reaching the goal, with no limit on the step count.
        actions_by_state: The keys have only the atoms of `predicates`, without `constant_atoms`.
        predicates: The names of the predicates that the choice of action depends on.
        constant_atoms: The atoms that are true in every reachable state.
    """

    probability: float
    actions_by_state: Mapping[State, Action] = field(repr=False)
    predicates: frozenset[str] = field(repr=False)
    constant_atoms: State = field(repr=False)

    def action(self, state: State) -> Action | None:
        """Return the action for `state`, or None for a goal, a dead end or an unreachable state."""
        relevant_atoms = frozenset(atom for atom in state if atom[0] in self.predicates)
        if not self.constant_atoms <= relevant_atoms:
            return None
        return self.actions_by_state.get(relevant_atoms - self.constant_atoms)


@dataclass(frozen=True)
class Plan:
    """The result of planning. If no plan was found, `actions` is empty and `reason` says why.

    Attributes:
        probability: The probability that `actions`, executed open loop, reach the goal.
        states: The expected state after each action.
        cost: The engine's total action cost. It is 0 for a plan that the user supplied.
        optimal: Whether it is proven that no plan costs less.
        policy: If present, it should be followed instead of `actions`. Its probability is at
            least `probability`.
        ignored: The object and feature of each stated goal value that was treated as a by-product.
        probability_is_lower_bound: True if the deadline or the beam width prevented the exact
            computation of `probability`.
    """

    status: PlanStatus
    actions: tuple[Action, ...] = ()
    probability: float = 0.0
    reason: str = ""
    states: tuple[State, ...] = field(default=(), repr=False)
    cost: int = 0
    optimal: bool = False
    dead_ends: DeadEndStatus = DeadEndStatus.NOT_ASSESSED
    policy: Policy | None = None
    ignored: tuple[tuple[str, str], ...] = ()
    probability_is_lower_bound: bool = False

    @property
    def found(self) -> bool:
        return self.status is PlanStatus.FOUND


@dataclass(frozen=True)
class SolverResult:
    """An engine's result for a STRIPS task. `action_indices` refer to the task's actions."""

    status: PlanStatus
    action_indices: tuple[int, ...] = ()
    is_optimal: bool = False
    reason: str = ""
