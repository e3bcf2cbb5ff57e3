"""`deepsym check-robot`."""

from typing import Annotated

from typer import Exit, Option

import deepsym
from deepsym.cli import terminal
from deepsym.cli.options import GuiOption, JsonOption, RobotOption, YesOption

MoveOption = Annotated[bool, Option(help="Run the checks that move it too.")]


def check_robot(
    robot_name: RobotOption,
    move: MoveOption = True,
    gui: GuiOption = False,
    assume_yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Test that a robot conforms to the protocol.

    Exits with 1 if a check fails.
    """
    from deepsym.cli import robots

    with robots.open_robot_session(robot_name, gui) as robot:
        if move:
            reset_clause = "be reset, " if hasattr(robot, "reset") else ""
            skills = ", ".join(map(str, robot.skills))
            description = (
                f"{robot_name} will {reset_clause}try each skill ({skills}), "
                "and be stopped twice in mid-motion."
            )
            robots.require_confirmation(robot, assume_yes, description)
        report = deepsym.check_robot(robot, move=move)
    if as_json:
        terminal.print_json({"passed": report.passed, **terminal.serialize_record(report)})
    else:
        terminal.print_result(str(report))
    if not report.passed:
        raise Exit(1)
