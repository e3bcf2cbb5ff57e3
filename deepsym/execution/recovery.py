"""Recovery actions for when the robot declines an action that every plan needs.

The cause may be an object's pose that no predicate represents, which another skill can change.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import permutations

from affordance.abstraction.state_estimator import StateEstimator
from deepsym.execution.executor import PlanExecutor
from domains.robot.adapter import RobotAdapter
from planner.core.atoms import Action, Outcome, State
from planner.core.semantics import compute_successors

MAX_RECOVERY_COUNT = 6
"""The limit on recovery actions in one run."""
MAX_REPEAT_COUNT = 2
"""The limit on executions of the same recovery action."""
MIN_MODELED_PROBABILITY = 0.95
"""The minimum total probability of a recovery action's outcomes, excluding noise."""


@dataclass(frozen=True)
class RecoveryAction:
    """An `action` that may unblock `blocked_action`, and its most probable outcome."""

    action: Action
    planned: Outcome
    blocked_action: Action


class RecoverySelector:
    """Selects the recovery actions of one run, and enforces their limits."""

    def __init__(self) -> None:
        self._attempt_counts: Counter[Action] = Counter()

    def select_action(
        self, executor: PlanExecutor, estimator: StateEstimator, adapter: RobotAdapter
    ) -> RecoveryAction | None:
        """Return a safe, allowed action of another skill on the blocked action's objects."""
        if self._attempt_counts.total() >= MAX_RECOVERY_COUNT:
            return None
        if not executor.action_statistics.blocked_actions:
            return None
        state = estimator.state
        blocked_action = executor.find_blocked_action(estimator, state)
        if blocked_action is None:
            return None

        for action in self._list_candidates(executor.domain.skills, blocked_action):
            if self._attempt_counts[action] >= MAX_REPEAT_COUNT:
                continue
            successors = compute_successors(executor.domain, estimator.objects, state, action)
            if _is_safe(executor, estimator, successors) and adapter.is_allowed(action):
                self._attempt_counts[action] += 1
                successor = max(successors, key=successors.__getitem__)
                planned = executor.compute_change(state, successor)
                return RecoveryAction(action, planned, blocked_action)
        return None

    def _list_candidates(self, skills: Mapping[str, int], blocked_action: Action) -> list[Action]:
        """Return the candidates, ordered by attempt count and then by arity."""
        blocked_skill, *blocked_objects = blocked_action
        actions = [
            (skill, *arguments)
            for skill, arity in skills.items()
            if arity and skill != blocked_skill
            for arguments in permutations(blocked_objects, arity)
        ]
        return sorted(
            actions, key=lambda action: (self._attempt_counts[action], len(action), action)
        )


def _is_safe(
    executor: PlanExecutor, estimator: StateEstimator, successors: Mapping[State, float]
) -> bool:
    """Return whether `successors` differ from the current state only in events.

    Events are never deleted, so no successor may satisfy `avoid` or make the goal unreachable.
    """
    if sum(successors.values()) < MIN_MODELED_PROBABILITY:
        return False
    event_names = executor.domain.get_predicate_names("event")
    for successor in successors:
        changed_atoms = successor ^ estimator.state
        if any(atom[0] not in event_names for atom in changed_atoms):
            return False
        if executor.avoid and executor.avoid.holds(successor, estimator.objects):
            return False
        if changed_atoms and executor.find_blocked_action(estimator, successor) is None:
            return False
    return True
