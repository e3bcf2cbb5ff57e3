"""`deepsym evaluate`."""

from contextlib import ExitStack
from functools import partial
from typing import Annotated, Any

from typer import Argument, Option

import deepsym
from deepsym.cli import terminal
from deepsym.cli.options import (
    ClusterOption,
    JsonOption,
    ModelArgument,
    SeedOption,
    WorkersOption,
    YesOption,
)
from planner.core.errors import DeepsymError

HeldOutLogsArgument = Annotated[
    list[str] | None, Argument(metavar="[LOG]...", help="Logs that the model never saw.")
]
TaskRobotOption = Annotated[
    str | None, Option("--robot", help="Or a world that sets and judges tasks.")
]
TasksOption = Annotated[int, Option("--tasks", min=1, metavar="N", help="How many tasks to try.")]
SizesOption = Annotated[
    list[int] | None, Option("--size", metavar="N", help="A task's objects. Repeat it.")
]
MonitorOption = Annotated[bool, Option(help="Use the world model too.")]


def evaluate_model(
    model_directory: ModelArgument,
    logs: HeldOutLogsArgument = None,
    robot_name: TaskRobotOption = None,
    task_count: TasksOption = 100,
    sizes: SizesOption = None,
    seed: SeedOption = 0,
    monitor: MonitorOption = True,
    workers: WorkersOption = None,
    cluster: ClusterOption = None,
    assume_yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Score a model on held-out logs, or on tasks in a world."""
    from deepsym.cli import robots
    from domains.robot.interface import check_methods
    from domains.robot.protocol import is_simulated

    if bool(logs) == bool(robot_name):
        raise DeepsymError("give either logs to score the model on, or --robot to try tasks with")
    model = deepsym.load(model_directory)
    with ExitStack() as stack:
        logs_or_robot: Any = logs
        if robot_name:
            robot = stack.enter_context(robots.open_robot_session(robot_name))
            check_methods(robot, ["close"])
            description = f"{robot_name} will set up {task_count} task(s), and try each."
            robots.require_confirmation(robot, assume_yes, description)
            logs_or_robot = robot_name if is_simulated(robot) else robot
        report_progress = stack.enter_context(terminal.show_progress())
        score = deepsym.evaluate(
            model,
            logs_or_robot,
            tasks=task_count,
            sizes=sizes,
            seed=seed,
            workers=workers,
            cluster=cluster,
            monitor=monitor,
            progress=partial(report_progress, "evaluating"),
        )
    if as_json:
        terminal.print_json(terminal.serialize_record(score))
    else:
        terminal.print_result(str(score))
