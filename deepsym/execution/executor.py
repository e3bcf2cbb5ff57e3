"""The current plan of a run, the position in it, and replanning."""

import os
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from affordance.abstraction.refusals import classify_failure
from affordance.abstraction.scenes import parse_action
from affordance.abstraction.state_estimator import StateEstimator
from affordance.abstraction.symbolic_model import SymbolicModel
from affordance.data.scene import format_choices
from deepsym.model import Model
from deepsym.runs import Step
from domains.robot.adapter import RobotAdapter
from planner.core.atoms import Action, Outcome, State, format_atom
from planner.core.deadlines import compute_remaining_seconds
from planner.core.errors import DeepsymError
from planner.core.goals import Goal
from planner.core.operators import Domain
from planner.core.plans import Plan, PlanStatus, Problem
from planner.core.semantics import compute_successors, find_applicable_operator
from planner.execution.action_statistics import ActionStatistics
from planner.pddl.plan_parser import read_plan
from planner.search.solve import find_plan
from planner.search.validation import validate_plan

PlanLike = Plan | str | os.PathLike[str] | Iterable[str | Sequence[str]]
"""A plan, the path of a plan file, or actions."""


class PlanExecutor:
    """Selects actions from a plan or its policy, and revises probabilities by their outcomes.

    Args:
        timeout_seconds: The time limit of each planning call, or None for the default.
    """

    def __init__(
        self,
        domain: Domain,
        goal: Goal,
        avoid: Goal | None,
        engine: str,
        timeout_seconds: float | None,
    ) -> None:
        self.domain = domain
        self.goal = goal
        self.avoid = avoid
        self.action_statistics = ActionStatistics(domain)
        self._engine = engine
        self._timeout_seconds = timeout_seconds
        self._find_plan = partial(
            find_plan, goal=goal, avoid=avoid, engine=engine, deadline=timeout_seconds
        )
        self._search_start_time = time.monotonic()
        self._static_names = domain.get_predicate_names("static")
        self._plan: Plan | None = None
        self._step_index = 0
        self._marker_atoms: State = frozenset()
        """The atoms that select the revised operators with which `_plan` was found."""

    def compute_change(self, before: State, after: State) -> Outcome:
        """Return the difference between two states, without static atoms."""
        changed_atoms = frozenset(
            atom for atom in before ^ after if atom[0] not in self._static_names
        )
        return Outcome(add=changed_atoms & after, delete=changed_atoms & before)

    def update_plan(self, estimator: StateEstimator) -> Plan:
        """Search with the revised probabilities, and make the result the current plan."""
        self._search_start_time = time.monotonic()
        domain, self._marker_atoms = self.action_statistics.build_revised_domain()
        plan = self._find_plan(domain, estimator.objects, estimator.state | self._marker_atoms)
        self._set_plan(plan)
        return plan

    def classify_failure(self, model: Model, estimator: StateEstimator, plan: Plan) -> Plan:
        """Return the last search's `plan`, as "unknown" unless the log shows it is impossible."""
        problem = Problem(self.domain, estimator.objects, estimator.state, self.goal, self.avoid)
        seconds = compute_remaining_seconds(self._timeout_seconds, self._search_start_time)
        novelty_reasons = model.unfamiliar(estimator.scene)
        return classify_failure(
            model.symbolic_model, problem, plan, novelty_reasons, self._engine, seconds
        )

    def is_impossible(self, estimator: StateEstimator) -> bool:
        """Return whether no plan exists even with the unrevised probabilities."""
        plan = self._find_plan(self.domain, estimator.objects, estimator.state, assess=False)
        return plan.status is PlanStatus.IMPOSSIBLE

    def find_blocked_action(self, estimator: StateEstimator, state: State) -> Action | None:
        """Return the first blocked action of a plan from `state` that ignores refusals, if any."""
        domain, marker_atoms = self.action_statistics.copy_without_refusals().build_revised_domain()
        plan = self._find_plan(domain, estimator.objects, state | marker_atoms, assess=False)
        blocked_actions = self.action_statistics.blocked_actions
        return next((action for action in plan.actions if action in blocked_actions), None)

    def load_plan(
        self,
        user_plan: PlanLike,
        symbolic_model: SymbolicModel,
        adapter: RobotAdapter,
        estimator: StateEstimator,
    ) -> Plan:
        """Validate `user_plan`, and make it the current plan.

        Raises:
            DeepsymError: It is malformed, uses a skill that the robot lacks, or cannot reach the
                goal.
        """
        objects = estimator.objects
        actions = _read_actions(user_plan, symbolic_model, objects)
        for action in actions:
            if action[0] in adapter.missing_skills:
                raise DeepsymError(
                    f"the plan has {format_atom(action)}, "
                    f"but the robot has only {format_choices(adapter.robot.skills)}"
                )
        plan = validate_plan(
            self.domain,
            objects,
            estimator.state,
            actions,
            self.goal,
            self.avoid,
            self._timeout_seconds,
        )
        if isinstance(user_plan, Plan):
            plan = replace(plan, policy=user_plan.policy)
        self._set_plan(plan)
        return plan

    def get_next_action(self, estimator: StateEstimator) -> tuple[Action, Outcome] | None:
        """Return the next action and its planned outcome, or None if replanning is needed."""
        plan, state, index = self._plan, estimator.state, self._step_index
        if plan is None:
            return None
        plan_action = plan.actions[index] if index < len(plan.actions) else None
        policy_action = plan.policy.action(state | self._marker_atoms) if plan.policy else None
        action = policy_action or plan_action
        if action is None:
            return None

        successors = compute_successors(self.domain, estimator.objects, state, action)
        probabilities = {
            self.compute_change(state, successor): probability
            for successor, probability in successors.items()
        }
        if action == plan_action:
            planned = self.compute_change(state, plan.states[index] - self._marker_atoms)
            if planned in probabilities:
                return action, planned
        nonempty_outcomes = [outcome for outcome in probabilities if outcome]
        if policy_action and nonempty_outcomes:
            return action, max(nonempty_outcomes, key=probabilities.__getitem__)
        return None

    def record_step(self, objects: Sequence[str], state: State, step: Step) -> float:
        """Advance past `step`, taken in `state`, and return the learned probability of its outcome.

        An action that changed nothing is repeated. After any other unplanned outcome, only the
        plan's policy still applies.
        """
        match = find_applicable_operator(self.domain, objects, state, step.action)
        assert match
        operator, binding = match
        matching_outcomes = [
            outcome
            for outcome in operator.outcomes
            if self.compute_change(state, outcome.bind(binding).apply(state)) == step.observed
        ]
        if step.declined:
            self.action_statistics.record_refusal(step.action, state)
            is_domain_revised = True
        else:
            outcome = matching_outcomes[0] if matching_outcomes else None
            is_domain_revised = self.action_statistics.record_outcome(
                step.action, operator, outcome
            )

        if is_domain_revised or step.alarm:
            self._plan = None
        elif step.observed == step.planned:
            self._step_index += 1
        elif step.observed and self._plan:
            self._step_index = len(self._plan.actions)
        return sum((operator.outcomes[outcome] for outcome in matching_outcomes), 0.0)

    def _set_plan(self, plan: Plan) -> None:
        self._plan = plan if plan.found else None
        self._step_index = 0


def _read_actions(
    user_plan: PlanLike, symbolic_model: SymbolicModel, objects: Sequence[str]
) -> tuple[Action, ...]:
    if isinstance(user_plan, str | os.PathLike):
        return read_plan(os.fspath(user_plan), symbolic_model.domain, objects)
    actions = user_plan.actions if isinstance(user_plan, Plan) else user_plan
    return tuple(parse_action(symbolic_model, action, objects) for action in actions)
