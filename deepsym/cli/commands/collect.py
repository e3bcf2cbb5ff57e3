"""`deepsym collect`."""

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import deepsym
from deepsym.cli import terminal
from deepsym.cli.arguments import read_formula, read_goal
from deepsym.cli.options import (
    AvoidOption,
    ClusterOption,
    GuiOption,
    JsonOption,
    RobotOption,
    SeedOption,
    WorkersOption,
    YesOption,
)
from planner.core.text import format_count


class ExplorationMode(StrEnum):
    RANDOM = "random"
    CURIOUS = "curious"
    RETEST = "retest"


_MODE_DESCRIPTIONS = {
    ExplorationMode.RANDOM: "at random",
    ExplorationMode.CURIOUS: "out of curiosity",
    ExplorationMode.RETEST: "to test the rules",
}

OutputOption = Annotated[Path, Option("--out", "-o", help="A new .parquet, .csv, .tsv or .jsonl.")]
ExploreOption = Annotated[ExplorationMode, Option(help="How to choose the actions.")]
InteractionsOption = Annotated[int, Option(min=1, metavar="N", help="How many actions to try.")]
EpisodeLengthOption = Annotated[
    int, Option(min=1, metavar="N", help="The most actions between two resets.")
]
StartOption = Annotated[
    Path | None, Option(help="A model or a log, to retest or for curiosity to build on.")
]
GoalOption = Annotated[str | None, Option(help="A goal for curiosity to work toward on the way.")]
StopEarlyOption = Annotated[
    bool, Option(help="Let curiosity or a retest stop once little is left.")
]
FramesOption = Annotated[
    bool, Option(help="Keep the scenes seen during each skill, for the monitor.")
]


def collect_log(
    robot_name: RobotOption,
    output_path: OutputOption = Path("log.parquet"),
    explore: ExploreOption = ExplorationMode.RANDOM,
    interactions: InteractionsOption = 3000,
    episode_length: EpisodeLengthOption = 15,
    seed: SeedOption = 0,
    start: StartOption = None,
    goal: GoalOption = None,
    avoid: AvoidOption = None,
    stop_early: StopEarlyOption = True,
    workers: WorkersOption = None,
    cluster: ClusterOption = None,
    frames: FramesOption = True,
    gui: GuiOption = False,
    assume_yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Let a robot explore, and write its log.

    After an interruption, the same command resumes.
    """
    from deepsym.cli import robots
    from domains.robot.interface import ARGUMENT_COUNTS, check_interface
    from domains.robot.protocol import is_simulated

    collect_from = partial(
        _collect_with_progress,
        interaction_count=interactions,
        explore=explore.value,
        seed=seed,
        out=output_path,
        frames=frames,
        workers=workers,
        cluster=cluster,
        start=start,
        stop_early=stop_early,
        goal=goal and read_goal(goal),
        avoid=avoid and read_formula(avoid),
        episode_length=episode_length,
    )
    with robots.open_robot_session(robot_name, gui) as robot:
        check_interface(robot, ARGUMENT_COUNTS)
        # Each worker opens its own simulator by name. Any other robot is opened only once.
        is_opened_by_workers = is_simulated(robot) and hasattr(robot, "reset") and not gui
        if not is_opened_by_workers:
            description = _describe_collection(robot, robot_name, explore, interactions)
            robots.require_confirmation(robot, assume_yes, description)
            log = collect_from(robot)
    if is_opened_by_workers:
        with robots.isolate_robot_code(robot_name):
            log = collect_from(robot_name)
    _print_summary(log, output_path, as_json)


def _collect_with_progress(robot: Any, interaction_count: int, **options: Any) -> "deepsym.Log":
    with terminal.show_progress() as report_progress:
        return deepsym.collect(
            robot,
            interaction_count,
            progress=partial(report_progress, "collecting"),
            on_stage=lambda stage: terminal.print_message(str(stage)),
            **options,
        )


def _describe_collection(
    robot: Any, robot_name: str, mode: ExplorationMode, interaction_count: int
) -> str:
    actions = f"{format_count(interaction_count, 'action')} {_MODE_DESCRIPTIONS[mode]}"
    reset_clause = ", and is reset before each episode" if hasattr(robot, "reset") else ""
    return f"{robot_name} will try {actions}, among {', '.join(robot.skills)}{reset_clause}."


def _print_summary(log: "deepsym.Log", output_path: Path, as_json: bool) -> None:
    interaction_count = sum(map(bool, log.actions))
    episode_count = len(log.names)
    if as_json:
        terminal.print_json(
            {"log": str(output_path), "interactions": interaction_count, "episodes": episode_count}
        )
    else:
        terminal.print_result(
            f"Saved {format_count(interaction_count, 'interaction')} "
            f"in {format_count(episode_count, 'episode')} as {output_path}"
        )
