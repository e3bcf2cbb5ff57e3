"""`deepsym run`."""

import itertools
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

import deepsym
from deepsym.cli import terminal
from deepsym.cli.arguments import parse_tolerances, read_formula, read_goals
from deepsym.cli.options import (
    AvoidOption,
    GoalsOption,
    GuiOption,
    JsonOption,
    ModelArgument,
    RobotOption,
    TolerancesOption,
    YesOption,
)
from deepsym.cli.results import print_plan
from planner.core.errors import DeepsymError
from planner.core.text import format_count

if TYPE_CHECKING:
    from deepsym.runs import Run, Step
    from planner.core.plans import Plan

PlanOption = Annotated[
    Path | None, Option("--plan", help="A plan file to start from, such as your own planner's.")
]
OutputOption = Annotated[
    Path | None, Option("--out", "-o", help="A new .jsonl log.  [default: run-DATE-TIME.jsonl]")
]
MaxStepsOption = Annotated[int, Option(min=0, metavar="N", help="Give up after this many actions.")]
ResetSeedOption = Annotated[
    int | None, Option(min=0, metavar="N", help="First call the robot's reset(N).")
]
MonitorOption = Annotated[bool, Option(help="Watch for what the model cannot explain.")]
DryRunOption = Annotated[
    bool, Option("--dry-run", help="Observe and show the plan, but do not move.")
]


def run_robot(
    model_directory: ModelArgument,
    robot_name: RobotOption,
    goals: GoalsOption,
    avoid: AvoidOption = None,
    tolerances: TolerancesOption = None,
    plan_path: PlanOption = None,
    output_path: OutputOption = None,
    max_steps: MaxStepsOption = 60,
    seed: ResetSeedOption = None,
    monitor: MonitorOption = True,
    dry_run: DryRunOption = False,
    gui: GuiOption = False,
    assume_yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Reach a goal with a robot, replanning as needed.

    Exits with 1 unless the goal was seen to hold.
    """
    from deepsym.cli import robots
    from deepsym.formatting import format_plan, format_step
    from domains.robot.interface import check_methods

    model = deepsym.load(model_directory)
    goal = read_goals(goals)
    avoid_formula = None if avoid is None else read_formula(avoid)
    feature_tolerances = parse_tolerances(tolerances)
    log_path = None if dry_run else output_path or _find_unused_log_path()
    step_numbers = itertools.count(1)

    def confirm_plan(plan: "Plan") -> bool:
        heading = f"{robot_name} will do this, and replan where an outcome differs:"
        description = f"{heading}\n{format_plan(plan)}"
        return not dry_run and robots.confirm_motion(robot, assume_yes, description)

    def print_step(step: "Step") -> None:
        terminal.print_message(f"{next(step_numbers)}. {format_step(step, model)}")

    with robots.open_robot_session(robot_name, gui) as robot:
        check_methods(robot, ["close"])
        if seed is not None:
            _check_run_arguments(model, robot, log_path)
            _confirm_and_reset(robot, robot_name, seed, assume_yes, dry_run)
        result = deepsym.run(
            model,
            robot,
            goal,
            max_steps,
            avoid=avoid_formula,
            plan=plan_path,
            log=log_path,
            monitor=monitor,
            tolerance=feature_tolerances,
            confirm=confirm_plan,
            on_step=print_step,
        )
    if dry_run and result.plan:
        print_plan(result.plan, as_json)
        return
    if log_path and not (output_path or result.steps or result.error):
        log_path.unlink()  # The log has no steps, and the user did not request it.
        log_path = None
    _print_run(result, log_path, as_json)
    if result.status != "reached":
        raise Exit(terminal.INTERRUPTED_EXIT_STATUS if result.status == "interrupted" else 1)


def _check_run_arguments(model: "deepsym.Model", robot: Any, log_path: Path | None) -> None:
    """Raise the errors of `deepsym.run` for `robot` and `log_path`, before a reset moves it."""
    from affordance.io import Journal
    from domains.robot.adapter import RobotAdapter

    RobotAdapter(robot, model.rules, model.symbolic_model.discretized_skills)
    if log_path:
        journal = Journal(log_path)
        journal.close()
        journal.path.unlink()


def _confirm_and_reset(
    robot: Any, robot_name: str, seed: int, assume_yes: bool, dry_run: bool
) -> None:
    from deepsym.cli import robots
    from domains.robot.interface import check_methods
    from domains.robot.protocol import is_simulated
    from domains.robot.safety import guard_robot, reset_robot

    check_methods(robot, ["reset"])
    if not hasattr(robot, "reset"):
        raise DeepsymError(
            f"--seed needs a robot with reset(seed), and {robot_name} has none: leave it out"
        )
    if dry_run and not is_simulated(robot):
        raise DeepsymError(
            f"--seed would reset {robot_name}, which may move it: leave it out of a dry run"
        )
    description = f"{robot_name} will first be reset, with the seed {seed}."
    robots.require_confirmation(robot, assume_yes, description)
    with guard_robot(robot):
        reset_robot(robot, seed)


def _find_unused_log_path() -> Path:
    stem = time.strftime("run-%Y%m%d-%H%M%S")
    path = Path(f"{stem}.jsonl")
    copy_numbers = itertools.count(2)
    while path.exists():
        path = Path(f"{stem}-{next(copy_numbers)}.jsonl")
    return path


def _print_run(result: "Run", log_path: Path | None, as_json: bool) -> None:
    from deepsym.formatting import describe_ignored_values

    if as_json:
        fields = {
            "status": result.status,
            "reason": result.reason,
            "warnings": result.warnings,
            "ignored": result.ignored,
            "inferred": result.inferred,
            "steps": [terminal.serialize_record(step) for step in result.steps],
            "log": log_path and str(log_path),
        }
        terminal.print_json(fields)
        return
    if result.ignored:
        terminal.print_message(describe_ignored_values(result.ignored))
    steps = format_count(len(result.steps), "step")
    log_sentence = f" The log is {log_path}" if log_path else ""
    terminal.print_result(f"{result.status} after {steps}: {result.reason}.{log_sentence}")
