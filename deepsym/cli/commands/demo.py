"""`deepsym demo`."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from deepsym.cli import terminal
from deepsym.cli.options import JsonOption, SeedOption

OutputOption = Annotated[Path, Option("--out", "-o", help="The output directory.")]


def run_demonstration(
    output_directory: OutputOption = Path("demo"), seed: SeedOption = 0, as_json: JsonOption = False
) -> None:
    """Collect, learn and build a tower with a simulated arm."""
    from deepsym.api.demo import run_demo

    print_text = terminal.print_message if as_json else terminal.print_result
    result = run_demo(output_directory, seed, print_text, terminal.show_progress)
    if as_json:
        terminal.print_json(terminal.serialize_record(result))
    if not (result.refused and result.built):
        raise Exit(1)
