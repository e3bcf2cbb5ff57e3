"""A script that solves the ground task on its standard input with a unified-planning engine.

Engines write to the working directory and may ignore time limits, so they run in a subprocess.
`unified_planning_engine.solve_task` writes the JSON request and reads the response.
"""

import json
import subprocess
import sys
from itertools import product
from pathlib import Path
from typing import Any

_ACTION_PREFIX = "step"


class _SameSessionPopen(subprocess.Popen[Any]):
    """Keeps planners in this process group, which the parent kills at its deadline.

    unified-planning would start each one in a new session.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **{**kwargs, "start_new_session": False})


def build_problem(request: dict[str, Any], has_negation: bool, has_costs: bool) -> Any:
    """Return the task in `request` as a `unified_planning.model.Problem`.

    Args:
        has_negation: If False, negative conditions use complement fluents.
        has_costs: Whether the problem has a metric that minimizes the action costs.
    """
    from unified_planning import shortcuts

    problem = shortcuts.Problem("task")

    def add_fluents(prefix: str, polarity: bool) -> list[Any]:
        return [
            problem.add_fluent(f"{prefix}{index}", default_initial_value=value == polarity)()
            for index, value in enumerate(request["initial_state"])
        ]

    positive_literals = add_fluents("true", True)
    if has_negation:
        negative_literals = [shortcuts.Not(fluent) for fluent in positive_literals]
    else:
        negative_literals = add_fluents("false", False)
    literals = {True: positive_literals, False: negative_literals}

    conditional_effects = request.get("conditional_effects", {})
    action_costs = {}
    for action_index, (preconditions, effects, cost) in enumerate(request["actions"]):
        action = shortcuts.InstantaneousAction(f"{_ACTION_PREFIX}{action_index}")
        for atom_index, value in preconditions:
            action.add_precondition(literals[value][atom_index])
        for atom_index, value in effects:
            action.add_effect(positive_literals[atom_index], value)
            if not has_negation:
                action.add_effect(negative_literals[atom_index], not value)
        for conditions, atom_index, value in conditional_effects.get(str(action_index), ()):
            condition = shortcuts.And(literals[polarity][index] for index, polarity in conditions)
            action.add_effect(positive_literals[atom_index], value, condition)
        problem.add_action(action)
        action_costs[action] = shortcuts.Int(cost)
    for atom_index, value in request["goal"]:
        problem.add_goal(literals[value][atom_index])
    if has_costs:
        problem.add_quality_metric(shortcuts.MinimizeActionCosts(action_costs))
    return problem


def _handle_request(request: dict[str, Any]) -> dict[str, Any]:
    """Solve the task in the most expressive encoding that the engine supports."""
    from unified_planning.environment import get_environment

    environment = get_environment()
    environment.credits_stream = None
    factory, engine_name = environment.factory, request["engine"]
    planner_names = [name for name in factory.engines if factory.engine(name).is_oneshot_planner()]
    if engine_name not in planner_names:
        # Meta-engines, whose names contain brackets, are not listed.
        available_engines = sorted(name for name in planner_names if "[" not in name)
        return {"status": "UNKNOWN_ENGINE", "available_engines": available_engines}

    # If an add and a delete both triggered, an atom and its complement would both become true.
    has_conditional_effects = "conditional_effects" in request
    negation_options = (True,) if has_conditional_effects else (True, False)
    for has_negation, has_costs in product(negation_options, (True, False)):
        problem = build_problem(request, has_negation, has_costs)
        if not factory.engine(engine_name).supports(problem.kind):
            continue
        with factory.OneshotPlanner(name=engine_name) as planner:
            result = planner.solve(problem, timeout=request["timeout_seconds"])
        action_indices = [
            int(instance.action.name.removeprefix(_ACTION_PREFIX))
            for instance in getattr(result.plan, "actions", ())
        ]
        return {
            "status": result.status.name,
            "action_indices": action_indices,
            "has_costs": has_costs,
        }
    if has_conditional_effects:
        return {"status": "UNSUPPORTED_CONDITIONAL_EFFECTS"}
    return {"status": "UNSUPPORTED_PROBLEM"}


def main() -> None:
    vars(subprocess)["Popen"] = _SameSessionPopen
    response = _handle_request(json.load(sys.stdin))
    Path("result").write_text(json.dumps(response))


if __name__ == "__main__":
    main()
