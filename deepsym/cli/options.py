"""The declarations of the arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

GOAL_HELP = "A scene file, a PDDL formula such as '(on a b)', or a file that holds one."
SCENE_HELP = "A scene: JSON, or a table with a row for each object."

ModelArgument = Annotated[
    Path, Argument(metavar="MODEL", help="A directory that `deepsym learn` made.")
]
LogsArgument = Annotated[
    list[str],
    Argument(
        metavar="LOG...", help="Tables, directories or globs of them, or a .toml description."
    ),
]
GoalsOption = Annotated[
    list[str], Option("--goal", help=f"{GOAL_HELP} Repeat it to give several example scenes.")
]
TolerancesOption = Annotated[
    list[str] | None,
    Option(
        "--tolerance",
        metavar="FEATURE=VALUE",
        help="Require a goal scene's feature to this absolute tolerance.",
    ),
]
AvoidOption = Annotated[
    str | None,
    Option(help="A formula that no planned state may satisfy, or a file that holds one."),
]
SeedOption = Annotated[
    int, Option(min=0, max=2**32 - 1, metavar="N", help="The same seed gives the same result.")
]
WorkersOption = Annotated[
    int | None, Option(min=1, metavar="N", help="Cores to work on.  [default: all]")
]
ClusterOption = Annotated[
    str | None, Option(metavar="ADDRESS", help="A Dask scheduler to work on.")
]
JsonOption = Annotated[bool, Option("--json", help="Print JSON, for programs.")]
ForceOption = Annotated[
    bool, Option("--force", help="Replace a model even if it holds renames or updates.")
]
RobotOption = Annotated[
    str,
    Option(
        "--robot",
        help="tabletop, bars, puzzle, franka:CELL.toml, pddlgym:ENV_ID or your own MODULE:FACTORY.",
    ),
]
GuiOption = Annotated[bool, Option("--gui", help="Show the simulator's window.")]
YesOption = Annotated[bool, Option("--yes", "-y", help="Move a real robot without asking.")]
