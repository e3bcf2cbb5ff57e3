"""`deepsym plan`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import deepsym
from deepsym.cli.arguments import parse_tolerances, read_formula, read_goals
from deepsym.cli.options import (
    SCENE_HELP,
    AvoidOption,
    GoalsOption,
    JsonOption,
    ModelArgument,
    TolerancesOption,
)
from deepsym.cli.results import print_plan

SceneArgument = Annotated[Path, Argument(metavar="SCENE", help=SCENE_HELP)]
EngineOption = Annotated[str, Option(help="Or any engine that unified-planning has.")]
DeadlineOption = Annotated[
    float | None, Option(metavar="SECONDS", help="The time limit for all of planning.")
]


def plan_to_goal(
    model_directory: ModelArgument,
    scene_path: SceneArgument,
    goals: GoalsOption,
    avoid: AvoidOption = None,
    tolerances: TolerancesOption = None,
    engine: EngineOption = "fast-downward",
    deadline: DeadlineOption = None,
    as_json: JsonOption = False,
) -> None:
    """Plan from a scene to a goal.

    Exits with 1 if there is no plan.
    """
    model = deepsym.load(model_directory)
    avoid_formula = None if avoid is None else read_formula(avoid)
    initial_scene = deepsym.read_scene(scene_path)
    goal = read_goals(goals)
    feature_tolerances = parse_tolerances(tolerances)
    plan = model.plan(initial_scene, goal, avoid_formula, engine, deadline, feature_tolerances)
    print_plan(plan, as_json)
