"""`deepsym report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import deepsym
from deepsym.cli import terminal
from deepsym.cli.options import JsonOption, ModelArgument

OutputOption = Annotated[Path, Option("--out", "-o", help="The HTML file.")]
RunOption = Annotated[
    Path | None, Option("--run", help="A log that `deepsym run` wrote, to show as a timeline.")
]


def write_report(
    model_directory: ModelArgument,
    output_path: OutputOption = Path("report.html"),
    run_log_path: RunOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write one HTML page that explains a model."""
    from deepsym.report import save

    save(deepsym.load(model_directory), output_path, run_log_path)
    if as_json:
        terminal.print_json({"report": str(output_path)})
    else:
        terminal.print_result(str(output_path))
