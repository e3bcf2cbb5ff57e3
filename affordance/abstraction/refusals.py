"""Why there is no plan: because the log shows the goal to be impossible, or because the model
cannot say.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from affordance.abstraction.goals import CompiledGoal
from affordance.abstraction.summary import LARGE_UNEXPLAINED_FRACTION
from affordance.abstraction.symbolic_model import SymbolicModel
from affordance.data.scene import format_choices
from planner.core.atoms import format_atom
from planner.core.plans import Plan, PlanStatus, Problem
from planner.core.text import format_count, join_with_and
from planner.search.untried import UntriedAction, find_untried_actions

OPTIMISTIC_SEARCH_TIMEOUT_SECONDS = 3.0


def refuse_goal(symbolic_model: SymbolicModel, goal: CompiledGoal) -> Plan | None:
    """Return the result for a goal that is refused without a search, or None for any other goal."""
    if goal.unreachable_values:
        reason = f"{goal.refusal_reason}. Log five or more trials in which a skill produces it"
        return Plan(PlanStatus.UNKNOWN, reason=reason)
    if goal.by_product_differences:
        status = (
            PlanStatus.UNKNOWN
            if any(_list_model_defects(symbolic_model))
            else PlanStatus.IMPOSSIBLE
        )
        return Plan(status, reason=goal.refusal_reason)
    return None


def classify_failure(
    symbolic_model: SymbolicModel,
    problem: Problem,
    plan: Plan,
    unfamiliar: Iterable[str],
    engine: str,
    seconds: float | None,
) -> Plan:
    """Return `plan`, with the status "unknown" if it is impossible by the rules but the log does
    not show it to be.

    Args:
        unfamiliar: The objects that are unlike any in the log.
        seconds: The time that is left of the caller's deadline, if there is one.
    """
    if plan.status is not PlanStatus.IMPOSSIBLE or not problem.is_allowed(problem.state):
        return plan
    timeout = (
        OPTIMISTIC_SEARCH_TIMEOUT_SECONDS
        if seconds is None
        else min(seconds, OPTIMISTIC_SEARCH_TIMEOUT_SECONDS)
    )
    untried_actions = find_untried_actions(problem, engine, timeout)
    goal_objects = {
        term
        for part in problem.goal.list_subformulas()
        for atom in part.requires
        for term in atom[1:]
    }
    defects = list(_list_model_defects(symbolic_model))
    defects += [
        f"{name} is unlike any object in the log, so log trials on it"
        for name in unfamiliar
        if name in goal_objects
    ]
    if untried_actions:
        trials = "; ".join(dict.fromkeys(map(_describe_trial, untried_actions)))
        reason = (
            "the goal needs a situation that the log does not show. These trials would decide "
            f"it: {trials}"
        )
    elif defects:
        reason = (
            f"{plan.reason}, but the model is too poor to say that nothing does: "
            f"{'; '.join(defects)}"
        )
    elif untried_actions is None:
        reason = (
            f"{plan.reason}, and the search for untried actions that might lead there ran out of "
            "time"
        )
    else:
        return plan
    return replace(plan, status=PlanStatus.UNKNOWN, reason=reason)


def _describe_trial(trial: UntriedAction) -> str:
    conditions = [
        format_atom(atom) if holds else f"not {format_atom(atom)}"
        for atom, holds in trial.conditions
    ]
    return format_atom(trial.action) + (f" while {join_with_and(conditions)}" if conditions else "")


def _list_model_defects(symbolic_model: SymbolicModel) -> Iterator[str]:
    summary = symbolic_model.summary
    acting_skills = {
        operator.skill for operator in symbolic_model.operators if not operator.is_no_op
    }
    poor_skills = {
        skill
        for skill, fraction in summary.unexplained.items()
        if fraction > LARGE_UNEXPLAINED_FRACTION
    }
    for tree in symbolic_model.trees:
        trials = format_count(
            sum(
                sum(branch.effect_counts.values()) + branch.noise_count for branch in tree.branches
            ),
            "trial",
        )
        if tree.skill in poor_skills:
            fraction = summary.unexplained[tree.skill]
            yield (
                f"no rule explains {fraction:.0%} of what {tree.skill} changed in {trials}, so "
                "log more of them"
            )
        elif tree.skill not in acting_skills:
            yield f"{tree.skill} had no effect in {trials}, so log some in which it has one"
    if not summary.is_usable and not poor_skills:
        yield (
            f"no rule states the outcome of {summary.noise:.0%} of the trials of "
            f"{format_choices(sorted(acting_skills))}"
        )
