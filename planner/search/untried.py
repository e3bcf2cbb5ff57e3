"""Distinguishes a goal that the log shows to be impossible from one that needs untried actions."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from planner.core.atoms import Action, bind_atoms
from planner.core.matching import Literal, list_literals, partition_literals
from planner.core.operators import Domain, Operator
from planner.core.plans import Plan, PlanStatus, Problem
from planner.core.semantics import apply_outcome, compute_successors, find_matching_operators
from planner.search.solve import find_plan

MIN_FAILURE_COUNT = 3
"""Fewer samples than this do not show that a skill fails under a condition."""
MIN_STATIC_FAILURE_COUNT = 10
"""A static condition generalizes over objects, so more samples must show that all of them fail."""
MAX_UNSTATED_SAMPLE_COUNT = 1.9
"""One accident, and the half sample that smooths every operator's probabilities."""
MIN_STATIC_OUTCOME_COUNT = 100
"""By the rule of three, an outcome absent from this many samples has a probability below 3%."""


@dataclass(frozen=True)
class UntriedAction:
    """A step toward a goal, and the `conditions` under which the log has too few samples of it."""

    action: Action
    conditions: tuple[Literal, ...]


def find_untried_actions(
    problem: Problem, engine: str, timeout_seconds: float
) -> list[UntriedAction] | None:
    """Plan as if each skill succeeded wherever the log does not show it to fail.

    Args:
        problem: A problem that has no plan in its learned domain.

    Returns:
        The steps of such a plan that the learned domain does not support. The list is empty if
        there is no such plan either. None if the search was inconclusive.
    """
    domain = problem.domain
    optimistic_operators = tuple(
        _relax_operator(operator, domain) for operator in domain.operators if not operator.is_no_op
    )
    if all(operator in domain.operators for operator in optimistic_operators):
        return []
    optimistic_domain = replace(domain, operators=optimistic_operators)
    plan = find_plan(
        optimistic_domain,
        problem.objects,
        problem.state,
        problem.goal,
        avoid=problem.avoid,
        engine=engine,
        deadline=timeout_seconds,
        assess=False,
    )
    if not plan.found:
        return [] if plan.status is PlanStatus.IMPOSSIBLE else None
    return list(_iterate_unsupported_steps(problem, optimistic_domain, plan))


def _relax_operator(operator: Operator, domain: Domain) -> Operator:
    """Drop each precondition unless it binds a parameter or excludes a well-supported operator."""
    alternatives = [
        other
        for other in domain.operators
        if other.skill == operator.skill and other is not operator
    ]
    static_names = domain.get_predicate_names("static")
    arguments = set(operator.parameters[: operator.arity])
    preconditions = set(list_literals(operator.requires, operator.forbids))
    for literal in sorted(preconditions):
        atom, value = literal
        binds_parameter = value and not arguments.issuperset(atom[1:])
        is_supported = any(
            _find_contradictions(preconditions, alternative) == {literal}
            and alternative.evidence >= _get_min_sample_count(alternative, atom[0] in static_names)
            for alternative in alternatives
        )
        if not binds_parameter and not is_supported:
            preconditions.remove(literal)
    requires, forbids = partition_literals(preconditions)
    return replace(operator, requires=requires, forbids=forbids)


def _get_min_sample_count(alternative: Operator, is_static: bool) -> float:
    """Return how many samples of `alternative` show that a literal changes a skill's outcomes."""
    if is_static:
        # Outcomes that the operator does not state may be those of misclassified objects.
        unstated_count = (1 - sum(alternative.outcomes.values())) * alternative.evidence
        if unstated_count > MAX_UNSTATED_SAMPLE_COUNT:
            return math.inf
        return MIN_STATIC_FAILURE_COUNT if alternative.is_no_op else MIN_STATIC_OUTCOME_COUNT
    return MIN_FAILURE_COUNT if alternative.is_no_op else 0


def _find_contradictions(conditions: set[Literal], operator: Operator) -> set[Literal]:
    """Return the `conditions` whose negation is a precondition of `operator`."""
    return {
        (atom, value)
        for atom, value in conditions
        if atom in (operator.forbids if value else operator.requires)
    }


def _iterate_unsupported_steps(
    problem: Problem, optimistic_domain: Domain, plan: Plan
) -> Iterator[UntriedAction]:
    operators = {operator.name: operator for operator in problem.domain.operators}
    steps = zip((problem.state, *plan.states), plan.actions, plan.states, strict=False)
    for state, action, successor in steps:
        if successor in compute_successors(problem.domain, problem.objects, state, action):
            continue
        matches = find_matching_operators(optimistic_domain, problem.objects, state, action)
        relaxed_operator, binding = next(
            (operator, binding)
            for operator, binding in matches
            if any(
                apply_outcome(outcome, binding, problem.objects, state) == successor
                for outcome in operator.outcomes
            )
        )
        operator = operators[relaxed_operator.name]
        violating_literals = list_literals(
            true_atoms=bind_atoms(operator.forbids, binding) & state,
            false_atoms=bind_atoms(operator.requires, binding) - state,
        )
        yield UntriedAction(action, tuple(sorted(violating_literals)))
