"""The planning entry point: from a state and a goal to a validated plan."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

from planner.core.atoms import Atom, State
from planner.core.deadlines import validate_timeout
from planner.core.goals import Goal
from planner.core.operators import Domain
from planner.core.plans import DeadEndStatus, Plan, PlanStatus, Problem, SolverResult
from planner.engines import fast_downward, unified_planning_engine
from planner.grounding.budget import Budget, SizeLimitError
from planner.grounding.determinization import StripsTask, determinize_task
from planner.grounding.formulas import FALSE, ground_formula
from planner.grounding.grounding import ground_domain
from planner.search.config import DEFAULT_SEARCH_CONFIG, SearchConfig
from planner.search.dead_ends import assess_dead_ends
from planner.search.probability import compute_rollout
from planner.search.validation import halve_remaining_time, validate_solution

DEFAULT_ENGINE = "fast-downward"

Solver = Callable[[StripsTask, float, float, float], SolverResult]
"""Takes a task, a deadline, an improvement deadline and a cost bound."""

_TIMED_OUT_PLAN = Plan(PlanStatus.TIMED_OUT, reason="no plan was found in time")


def find_plan(
    domain: Domain,
    objects: Iterable[str],
    state: State,
    goal: Goal,
    *,
    avoid: Goal | None = None,
    engine: str = DEFAULT_ENGINE,
    deadline: float | None = None,
    assess: bool = True,
    config: SearchConfig = DEFAULT_SEARCH_CONFIG,
) -> Plan:
    """Return the cheapest plan from `state` to `goal` that can be found within the time limit.

    Args:
        avoid: A formula that must be false in every state of the plan.
        engine: `DEFAULT_ENGINE`, or the name of a unified-planning engine.
        deadline: The time limit in seconds for grounding, search, validation, the probability,
            dead ends and the policy. None selects the default times of `config`.
        assess: Whether to analyze dead ends. If False, the plan has no policy.
    """
    validate_timeout(deadline)
    start_time = time.monotonic()
    end_time = start_time + (deadline or config.default_timeout_seconds)
    problem = Problem(domain, sorted(objects), state, goal, avoid, end_time)
    trivial_plan = _check_initial_state(problem)
    if trivial_plan is not None:
        return trivial_plan

    if deadline is None:
        improvement_deadline = start_time + config.default_improvement_seconds
    else:
        improvement_deadline = start_time + config.improvement_fraction * deadline
    search = _PlanSearch(problem, _select_solver(engine), improvement_deadline, config)
    plan = search.find_cheapest_plan()
    if not plan.found:
        return plan

    if deadline is None:
        problem = replace(problem, deadline=time.monotonic() + config.default_assessment_seconds)
    if not assess:
        return _refine_probability(problem, plan, config)
    plan = _refine_probability(halve_remaining_time(problem), plan, config)
    return assess_dead_ends(problem, plan, config)


def _check_initial_state(problem: Problem) -> Plan | None:
    """Return the result if evaluating the formulas in the initial state determines it."""
    try:
        if not problem.is_allowed(problem.state):
            return Plan(PlanStatus.IMPOSSIBLE, reason="what is to be avoided holds already")
        if problem.is_goal(problem.state):
            return Plan(
                PlanStatus.FOUND,
                probability=1.0,
                reason="the goal holds already",
                optimal=True,
                dead_ends=DeadEndStatus.NONE,
            )
    except TimeoutError:
        return _TIMED_OUT_PLAN
    return None


def _select_solver(engine: str) -> Solver:
    if engine == DEFAULT_ENGINE:
        return fast_downward.solve_task
    return partial(unified_planning_engine.solve_task, engine)


def _refine_probability(problem: Problem, plan: Plan, config: SearchConfig) -> Plan:
    """Replace the planned trajectory's probability by the exact one, or a better lower bound."""
    rollout = compute_rollout(problem, plan.actions, config.beam_widths)
    if rollout is None:
        return plan
    if rollout.is_exact:
        return replace(plan, probability=rollout.probability, probability_is_lower_bound=False)
    return replace(plan, probability=max(plan.probability, rollout.probability))


@dataclass(frozen=True)
class _PlanSearch:
    """Grounds and solves `problem`, with restricted grounding first if it is large.

    Attributes:
        improvement_deadline: The time on the monotonic clock at which the search for cheaper plans
            stops.
    """

    problem: Problem
    solver: Solver
    improvement_deadline: float
    config: SearchConfig

    def find_cheapest_plan(self) -> Plan:
        deadline, max_size = self.problem.deadline, self.config.max_task_size
        plan = self._solve_within(Budget(self.config.small_task_size, deadline))
        if plan is not None:
            return plan

        # Most large tasks need only the relations of the initial state and the goal, and those
        # few are fast to ground.
        restricted_budget = Budget(max_size, halve_remaining_time(self.problem).deadline)
        plan = self._solve_within(restricted_budget, is_restricted=True)
        if plan is not None and plan.found:
            return self._improve_plan(plan)

        plan = self._solve_within(Budget(max_size, deadline))
        if plan is not None:
            return plan
        reason = f"the task has over {max_size:,} ground parts: use fewer objects or variables"
        return Plan(PlanStatus.ENGINE_FAILURE, reason=reason)

    def _improve_plan(self, restricted_plan: Plan) -> Plan:
        """Search the full task for a cheaper plan, if there is time to ground it."""
        remaining_seconds = max(self.improvement_deadline - time.monotonic(), 0)
        feasible_size = self.config.operators_per_second * remaining_seconds
        max_size = int(min(self.config.max_task_size, feasible_size))
        plan = self._solve_within(Budget(max_size, self.improvement_deadline), restricted_plan.cost)
        if plan is not None and plan.found and plan.cost <= restricted_plan.cost:
            return plan
        is_optimal = plan is not None and plan.status is PlanStatus.IMPOSSIBLE
        return replace(restricted_plan, optimal=is_optimal)

    def _solve_within(
        self, budget: Budget, cost_bound: float = math.inf, is_restricted: bool = False
    ) -> Plan | None:
        """Ground, solve and validate once. Return None if the task exceeds `budget.max_size`."""
        try:
            task = self._build_task(budget, is_restricted)
            if task is None:
                reason = "no learned rule leads to the goal from here"
                return Plan(PlanStatus.IMPOSSIBLE, reason=reason)
            improvement_deadline = min(self.improvement_deadline, budget.deadline)
            result = self.solver(task, budget.deadline, improvement_deadline, cost_bound)
            if result.status is PlanStatus.FOUND:
                return validate_solution(self.problem, task, result)
        except SizeLimitError:
            return None
        except TimeoutError:
            return _TIMED_OUT_PLAN
        if result.status is PlanStatus.TIMED_OUT:
            return _TIMED_OUT_PLAN
        return Plan(result.status, reason=result.reason or "no reachable state satisfies the goal")

    def _build_task(self, budget: Budget, is_restricted: bool) -> StripsTask | None:
        """Return None if the goal is unreachable even under the delete relaxation."""
        problem = self.problem
        allowed_relations = _select_allowed_relations(problem) if is_restricted else None
        max_witness_count = self.config.max_witness_count if is_restricted else None
        grounding = ground_domain(
            problem.domain, problem.objects, problem.state, budget, allowed_relations
        )
        goal = ground_formula(problem.goal, problem.objects, grounding, budget, max_witness_count)
        if goal == FALSE:
            return None
        negated_avoid = Goal(negations=(problem.avoid,) if problem.avoid else ())
        invariant = ground_formula(negated_avoid, problem.objects, grounding, budget)
        return determinize_task(grounding, problem.state, goal, invariant, budget)


def _select_allowed_relations(problem: Problem) -> frozenset[Atom] | None:
    """Return the initial and goal atoms, or None if a relation of the goal has a variable."""
    goal_atoms = [atom for formula in problem.goal.list_subformulas() for atom in formula.requires]
    objects = set(problem.objects)
    if any(len(atom) > 2 and not objects.issuperset(atom[1:]) for atom in goal_atoms):
        return None
    return problem.state.union(goal_atoms)
