"""Opening the robot that the user names, confirming its motion, and closing it."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

from deepsym.cli import terminal
from deepsym.errors import describe_error, is_disk_full
from deepsym.import_conflicts import find_import_conflict
from domains.robot.protocol import Robot, is_simulated
from domains.robot.registry import get_built_in_factory_path, open_robot
from domains.robot.safety import close_robot
from planner.core.errors import DeepsymError


@contextmanager
def open_robot_session(name: str, gui: bool = False) -> Iterator[Robot]:
    """Yield the robot `name` inside `isolate_robot_code`, and close it afterwards."""
    if not get_built_in_factory_path(name):
        conflict_message = find_import_conflict(Path.cwd())
        if conflict_message:
            raise DeepsymError(conflict_message)
    options = {"gui": True} if gui else {}
    with isolate_robot_code(name):
        robot = open_robot(name, **options)
        try:
            yield robot
        finally:
            close_robot(robot)


@contextmanager
def isolate_robot_code(name: str) -> Iterator[None]:
    """Keep a robot's output out of the results, and reduce its errors to one located line."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except (DeepsymError, BrokenPipeError):
        raise
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        location = f" ({frame.filename}, line {frame.lineno})"
        if isinstance(error, SyntaxError):
            location = ""  # Its message has the location.
        if is_disk_full(error):
            raise DeepsymError(f"{describe_error(error)}{location}") from error
        raise DeepsymError(
            f"the robot {name} failed with {type(error).__name__}: {error}{location}"
        ) from error


def confirm_motion(robot: Robot, assume_yes: bool, description: str) -> bool:
    """Return whether `robot` may move. Unless it is simulated or `assume_yes`, prompt the user."""
    return assume_yes or is_simulated(robot) or terminal.prompt_for_motion(description)


def require_confirmation(robot: Robot, assume_yes: bool, description: str) -> None:
    """Raise DeepsymError unless `confirm_motion` returns True."""
    if not confirm_motion(robot, assume_yes, description):
        raise DeepsymError("cancelled before the robot moved")
