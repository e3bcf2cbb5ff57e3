"""The adapter for unified-planning: its engines by name, and the export of a problem to it."""

import json
import math
import time
from collections.abc import Iterable
from typing import Any

from planner.core.atoms import State
from planner.core.errors import DeepsymError
from planner.core.goals import Goal
from planner.core.operators import Domain
from planner.core.plans import PlanStatus, SolverResult
from planner.engines.processes import (
    MAX_TIMEOUT_SECONDS,
    RESULT_FILE_NAME,
    build_worker_command,
    run_process,
)
from planner.grounding.determinization import StripsTask
from planner.pddl.writer import UnsupportedTaskError, write_domain, write_problem

ENGINE_PREFIX = "up:"
"""Selects unified-planning for an engine name that is also that of the default engine."""


def create_unified_problem(
    domain: Domain, objects: Iterable[str], state: State, goal: Goal, dialect: str = "pddl"
) -> Any:
    """Return the determinized task as a `unified_planning.model.Problem` with its PDDL names."""
    from unified_planning.io import PDDLReader

    if dialect not in ("pddl", "strips"):
        raise DeepsymError(
            f"unified-planning does not read the dialect {dialect!r}. The choices are: pddl, strips"
        )
    domain_text = write_domain(domain, dialect, goal)
    problem_text = write_problem(domain, objects, state, goal, dialect)
    return PDDLReader().parse_problem_string(domain_text, problem_text)


def solve_task(
    engine: str, task: StripsTask, deadline: float, improvement_deadline: float, cost_bound: float
) -> SolverResult:
    """Run `engine` once. It gets action costs and negation only if it declares support for them.

    Args:
        deadline: The limit for a first plan, on the monotonic clock.
        improvement_deadline: The limit if `cost_bound` is finite, so that a plan already exists.
        cost_bound: Only selects the deadline. The result may cost more.

    Raises:
        DeepsymError: `engine` is not installed, or is not a classical planner.
        UnsupportedTaskError: `task` has conditional effects, and `engine` does not support them.
    """
    if cost_bound != math.inf:
        deadline = improvement_deadline
    actions = [
        (list(preconditions.items()), list(effects.items()), cost)
        for preconditions, effects, cost in task.iterate_indexed_actions(deadline)
    ]
    conditional_effects = task.index_conditional_effects(deadline)
    request = {
        "engine": engine.removeprefix(ENGINE_PREFIX),
        "timeout_seconds": min(max(deadline - time.monotonic(), 1), MAX_TIMEOUT_SECONDS),
        "initial_state": [atom in task.initial_state for atom in task.atoms],
        "actions": actions,
        "goal": task.get_indexed_goal(),
    }
    if conditional_effects:
        request["conditional_effects"] = conditional_effects
    process = run_process(build_worker_command("engine_worker"), json.dumps(request), deadline)
    if process.exit_code is None:
        return SolverResult(PlanStatus.TIMED_OUT)
    if process.exit_code != 0:
        reason = f"{engine} stopped with {process.error_summary}"
        return SolverResult(PlanStatus.ENGINE_FAILURE, reason=reason)
    return _parse_response(engine, json.loads(process.files[RESULT_FILE_NAME]))


def _parse_response(engine: str, response: dict[str, Any]) -> SolverResult:
    status = response["status"]
    match status:
        case "UNKNOWN_ENGINE":
            choices = ", ".join(response["available_engines"])
            raise DeepsymError(
                f"unknown engine {engine!r}. Install its package, or choose from: {choices}"
            )
        case "UNSUPPORTED_PROBLEM":
            raise DeepsymError(
                f"the engine {engine!r} does not support classical planning: choose another"
            )
        case "UNSUPPORTED_CONDITIONAL_EFFECTS":
            raise UnsupportedTaskError(
                f"the engine {engine!r} does not support conditional effects together with "
                "negative conditions: choose another"
            )
        case "SOLVED_OPTIMALLY" | "SOLVED_SATISFICING":
            is_optimal = response["has_costs"] and status == "SOLVED_OPTIMALLY"
            return SolverResult(PlanStatus.FOUND, tuple(response["action_indices"]), is_optimal)
        case "UNSOLVABLE_PROVEN":
            return SolverResult(PlanStatus.IMPOSSIBLE)
        case "TIMEOUT":
            return SolverResult(PlanStatus.TIMED_OUT)
        case _:
            reason = f"{engine} stopped with the status {status}"
            return SolverResult(PlanStatus.ENGINE_FAILURE, reason=reason)
