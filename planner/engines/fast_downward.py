"""Runs Fast Downward's search binary on a ground task.

Its driver and translator are bypassed, because they would take longer than the search.
"""

import importlib.util
import math
import time
from dataclasses import replace
from pathlib import Path

from planner.core.plans import PlanStatus, SolverResult
from planner.engines.processes import MAX_TIMEOUT_SECONDS, RESULT_FILE_NAME, run_process
from planner.grounding.determinization import IndexedEffect, StripsTask

_BLIND_ASTAR = "astar(blind(),{limits})"
_LMCUT_ASTAR = "astar(lmcut(),{limits})"
_LAZY_GREEDY = (
    "let(marks,eval_modify_costs(landmark_sum(lm_rhw()),cost_type=one),"
    "let(ff,eval_modify_costs(ff(),cost_type=one),"
    "lazy_greedy([ff,marks],preferred=[ff,marks],cost_type=one,{limits})))"
)
_WEIGHTED_ASTAR = "let(ff,ff(),lazy_wastar([ff],preferred=[ff],w=2,{limits}))"
_HMAX_ASTAR = "astar(hmax(),{limits})"
_FF_GREEDY = (
    "let(ff,eval_modify_costs(ff(),cost_type=one),"
    "lazy_greedy([ff],preferred=[ff],cost_type=one,{limits}))"
)
_OPTIMAL_SEARCHES = (_BLIND_ASTAR, _LMCUT_ASTAR, _HMAX_ASTAR)
_CONDITIONAL_EFFECT_SEARCHES = {_LMCUT_ASTAR: _HMAX_ASTAR, _LAZY_GREEDY: _FF_GREEDY}
"""The replacements for a task with conditional effects, which use only the delete relaxation.

LM-cut rejects such a task, and landmarks assume that no two effects of an operator conflict.
"""

# A portfolio lists searches with their time limits in CPU seconds, in the order of execution.
_INITIAL_PORTFOLIO = (
    (_BLIND_ASTAR, 0.05),  # Blind search is the fastest to exhaust a small state space.
    (_LMCUT_ASTAR, 0.1),
    (_LAZY_GREEDY, 1.0),
    (_BLIND_ASTAR, 2.0),
    (_LAZY_GREEDY, math.inf),
)
_IMPROVEMENT_PORTFOLIO = (
    (_WEIGHTED_ASTAR, 0.2),
    (_LMCUT_ASTAR, 0.4),
    (_BLIND_ASTAR, 0.5),
    (_WEIGHTED_ASTAR, 1.0),
    (_WEIGHTED_ASTAR, 1.0),
    (_LMCUT_ASTAR, math.inf),
)

_UNSOLVABLE_EXIT_CODES = (11, 12, 13)
"""Each search above is complete, so one that terminates without a plan proves that none exists."""


def solve_task(
    task: StripsTask, deadline: float, improvement_deadline: float, cost_bound: float = math.inf
) -> SolverResult:
    """Find a plan for `task`, then cheaper plans until one is proven optimal.

    Args:
        deadline: The limit for the first plan, on the monotonic clock.
        improvement_deadline: The limit for cheaper plans.
        cost_bound: An exclusive upper bound on the cost. If it is finite, only the search for
            cheaper plans runs.
    """
    sas_text = _format_sas(task, deadline)
    has_conditional_effects = any(action.conditional_effects for action in task.actions)
    replacements = _CONDITIONAL_EFFECT_SEARCHES if has_conditional_effects else {}
    best_result = SolverResult(PlanStatus.TIMED_OUT)
    if cost_bound == math.inf:
        for search, timeout_seconds in _INITIAL_PORTFOLIO:
            search = replacements.get(search, search)
            best_result = _run_search(sas_text, search, timeout_seconds, deadline, cost_bound)
            if best_result.status is not PlanStatus.TIMED_OUT:
                break
        if best_result.status is not PlanStatus.FOUND:
            return best_result

    for search, timeout_seconds in _IMPROVEMENT_PORTFOLIO:
        if best_result.is_optimal:
            break
        if best_result.action_indices:
            cost_bound = sum(task.actions[index].cost for index in best_result.action_indices)
        search = replacements.get(search, search)
        result = _run_search(sas_text, search, timeout_seconds, improvement_deadline, cost_bound)
        if result.status is PlanStatus.IMPOSSIBLE:
            return replace(best_result, is_optimal=True) if best_result.action_indices else result
        if result.status is PlanStatus.FOUND:
            best_result = result
    return best_result


def find_executable() -> str:
    """Return the search binary's path, without the import that would load unified-planning."""
    spec = importlib.util.find_spec("up_fast_downward")
    if spec is None or spec.origin is None:
        raise FileNotFoundError(
            "run: pip install up-fast-downward. "
            "On Linux aarch64, where it has no wheel, choose another engine"
        )
    return str(Path(spec.origin).parent / "downward/builds/release/bin/downward")


def _run_search(
    sas_text: str, search: str, timeout_seconds: float, deadline: float, cost_bound: float
) -> SolverResult:
    # The binary's own time limit also terminates it if this process is killed.
    timeout_seconds = min(timeout_seconds, deadline - time.monotonic(), MAX_TIMEOUT_SECONDS)
    if timeout_seconds <= 0:
        return SolverResult(PlanStatus.TIMED_OUT)
    bound = "infinity" if cost_bound == math.inf else int(cost_bound)
    search_option = search.format(limits=f"max_time={timeout_seconds:.3f},bound={bound}")
    arguments = ["--search", search_option, "--internal-plan-file", RESULT_FILE_NAME]
    try:
        process = run_process([find_executable(), *arguments], sas_text, deadline)
    except OSError as error:
        reason = f"Fast Downward did not start: {error}"
        return SolverResult(PlanStatus.ENGINE_FAILURE, reason=reason)

    if process.exit_code == 0 and RESULT_FILE_NAME in process.files:
        lines = process.files[RESULT_FILE_NAME].splitlines()
        action_indices = tuple(int(line.strip("( )")) for line in lines if line.startswith("("))
        return SolverResult(PlanStatus.FOUND, action_indices, search in _OPTIMAL_SEARCHES)
    if process.exit_code is None or "Time limit reached" in process.output:
        return SolverResult(PlanStatus.TIMED_OUT)
    if process.exit_code in _UNSOLVABLE_EXIT_CODES:
        return SolverResult(PlanStatus.IMPOSSIBLE)
    reason = f"Fast Downward stopped with {process.error_summary}"
    return SolverResult(PlanStatus.ENGINE_FAILURE, reason=reason)


def _format_sas(task: StripsTask, deadline: float) -> str:
    """Return `task` in the SAS format, with one binary variable per atom. 1 means true."""
    lines = ["begin_version", "3", "end_version", "begin_metric", "1", "end_metric"]
    lines.append(str(len(task.atoms)))
    for index in range(len(task.atoms)):
        lines += ["begin_variable", f"v{index}", "-1", "2"]
        lines += [f"NegatedAtom a{index}()", f"Atom a{index}()", "end_variable"]
    lines.append("0")  # The number of mutex groups.

    initial_values = [f"{atom in task.initial_state:d}" for atom in task.atoms]
    lines += ["begin_state", *initial_values, "end_state"]
    goal_values = [f"{variable} {value:d}" for variable, value in task.get_indexed_goal()]
    lines += ["begin_goal", str(len(goal_values)), *goal_values, "end_goal"]

    lines.append(str(len(task.actions)))
    conditional_effects = task.index_conditional_effects(deadline)
    for index, (preconditions, effects, cost) in enumerate(task.iterate_indexed_actions(deadline)):
        lines += _format_sas_operator(
            index, preconditions, effects, conditional_effects.get(index), cost
        )
    lines.append("0")  # The number of axioms.
    return "\n".join(lines) + "\n"


def _format_sas_operator(
    index: int,
    preconditions: dict[int, bool],
    effects: dict[int, bool],
    conditional_effects: list[IndexedEffect] | None,
    cost: int,
) -> list[str]:
    """Return the lines of an operator whose name is `index`."""
    prevail_conditions = dict(preconditions)
    if conditional_effects:
        effect_lines = _format_ordered_effects(effects, conditional_effects)
    else:
        # A precondition on a changed variable is part of its effect, where -1 means any value.
        effect_lines = []
        for variable, value in effects.items():
            if preconditions.get(variable) != value:
                previous_value = prevail_conditions.pop(variable, -1)
                effect_lines.append(f"0 {variable} {previous_value:d} {value:d}")
    prevail_lines = [f"{variable} {value:d}" for variable, value in prevail_conditions.items()]
    return [
        "begin_operator",
        str(index),
        str(len(prevail_lines)),
        *prevail_lines,
        str(len(effect_lines)),
        *effect_lines,
        str(cost),
        "end_operator",
    ]


def _format_ordered_effects(
    effects: dict[int, bool], conditional_effects: list[IndexedEffect]
) -> list[str]:
    """Return a line for each effect, with all deletes before all adds.

    The search applies the triggered effects in this order, so an add overrides a delete.
    """
    all_effects: list[IndexedEffect] = [([], *assignment) for assignment in effects.items()]
    all_effects += conditional_effects
    lines = []
    for conditions, variable, value in sorted(all_effects, key=lambda effect: effect[2]):
        pairs = [f"{index} {expected_value:d}" for index, expected_value in conditions]
        lines.append(" ".join([str(len(pairs)), *pairs, f"{variable} -1 {value:d}"]))
    return lines
