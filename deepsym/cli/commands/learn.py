"""`deepsym learn`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import deepsym
from deepsym.cli import terminal
from deepsym.cli.arguments import check_model_output
from deepsym.cli.options import (
    ClusterOption,
    ForceOption,
    JsonOption,
    LogsArgument,
    SeedOption,
    WorkersOption,
)
from deepsym.cli.results import serialize_model

OutputOption = Annotated[
    Path, Option("--out", "-o", help="The model's directory. A model there is replaced.")
]
DeviceOption = Annotated[str, Option(help="Where torch trains: cpu or cuda.")]
UpdateOption = Annotated[
    Path | None, Option(metavar="MODEL", help="Add to this model, keeping its symbols.")
]
RestartsOption = Annotated[
    int, Option(min=1, metavar="N", help="Learn this many times, and keep the best.")
]


def learn_model(
    logs: LogsArgument,
    output_directory: OutputOption = Path("model"),
    force: ForceOption = False,
    seed: SeedOption = 0,
    device: DeviceOption = "cpu",
    update: UpdateOption = None,
    restarts: RestartsOption = 1,
    workers: WorkersOption = None,
    cluster: ClusterOption = None,
    as_json: JsonOption = False,
) -> None:
    """Learn symbols and rules from logs."""
    from deepsym.formatting import format_model_summary
    from deepsym.storage.directory import ModelDirectory
    from deepsym.storage.overwriting import check_nothing_is_lost

    check_model_output(output_directory)
    previous_directory = ModelDirectory.open(update) if update else None
    previous_model = deepsym.load(update) if update else None
    if not force:
        check_nothing_is_lost(output_directory, previous_directory)
    with terminal.show_progress() as report_progress:
        model = deepsym.learn(
            logs,
            seed,
            update=previous_model,
            restarts=restarts,
            workers=workers,
            cluster=cluster,
            device=device,
            progress=report_progress,
        )
    if not force:
        # Another command may have changed the model during learning.
        check_nothing_is_lost(output_directory, previous_directory)
    model.save(output_directory)
    if as_json:
        terminal.print_json({"model": str(output_directory), **serialize_model(model)})
    else:
        terminal.print_result(
            f"{format_model_summary(model)}\n\n"
            f"Saved in {output_directory}. `deepsym show` and `deepsym report` explain it."
        )
