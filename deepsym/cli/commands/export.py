"""`deepsym export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import deepsym
from deepsym.cli import terminal
from deepsym.cli.arguments import read_goal
from deepsym.cli.options import GOAL_HELP, SCENE_HELP, JsonOption, ModelArgument
from planner.core.errors import DeepsymError

OutputOption = Annotated[
    Path | None, Option("--out", "-o", help="A directory for the files of all three dialects.")
]
DialectOption = Annotated[
    str | None, Option(help="Print one dialect: ppddl (the default), pddl or strips.")
]
SceneOption = Annotated[
    Path | None, Option("--scene", help=f"{SCENE_HELP} With --goal, it gives a problem.")
]
GoalOption = Annotated[str | None, Option("--goal", help=GOAL_HELP)]


def export_pddl(
    model_directory: ModelArgument,
    output_directory: OutputOption = None,
    dialect: DialectOption = None,
    scene_path: SceneOption = None,
    goal_argument: GoalOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write the rules as PPDDL, PDDL and STRIPS.

    With -o, each dialect that can express the goal goes into a directory.
    Without it, one domain is printed, and its problem after it.
    """
    if output_directory and dialect:
        raise DeepsymError(
            "-o writes all three dialects, and --dialect prints one: give one option or the other"
        )
    if scene_path and goal_argument is None:
        raise DeepsymError("a problem needs --goal as well as --scene")
    model = deepsym.load(model_directory)
    goal = None if goal_argument is None else read_goal(goal_argument)
    if not scene_path and not isinstance(goal, str | None):
        raise DeepsymError("a goal that is a scene needs --scene as well, for the start")
    initial_scene = deepsym.read_scene(scene_path) if scene_path else None
    if output_directory:
        _print_written_paths(model.export(output_directory, initial_scene, goal), as_json)
        return
    dialect = dialect or "ppddl"
    texts = {"domain": model.domain(dialect, goal)}
    if initial_scene is not None and goal is not None:
        texts["problem"] = model.problem(initial_scene, goal, dialect)
    if as_json:
        terminal.print_json(texts)
    else:
        terminal.print_result("\n".join(texts.values()).removesuffix("\n"))


def _print_written_paths(paths: list[Path], as_json: bool) -> None:
    from deepsym.export import find_skipped_dialects

    file_names = [str(path) for path in paths]
    if as_json:
        terminal.print_json({"files": file_names, "skipped_dialects": find_skipped_dialects(paths)})
    else:
        terminal.print_result("\n".join(file_names))
