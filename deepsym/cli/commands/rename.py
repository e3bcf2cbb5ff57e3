"""`deepsym rename`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import deepsym
from deepsym.cli import terminal
from deepsym.cli.arguments import check_model_output
from deepsym.cli.options import ForceOption, JsonOption, ModelArgument
from deepsym.cli.results import serialize_model
from planner.core.errors import DeepsymError

NamePairsArgument = Annotated[
    list[str], Argument(metavar="OLD=NEW...", help="A symbol's name, and the one it is to have.")
]
OutputOption = Annotated[
    Path | None, Option("--out", "-o", help="Save there, and leave MODEL as it is.")
]


def rename_predicates(
    model_directory: ModelArgument,
    name_pairs: NamePairsArgument,
    output_directory: OutputOption = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Give symbols names of your own."""
    from deepsym.formatting import format_predicates
    from deepsym.storage.directory import ModelDirectory
    from deepsym.storage.overwriting import check_nothing_is_lost

    if output_directory:
        check_model_output(output_directory)
    new_names = _parse_name_pairs(name_pairs)
    model = deepsym.load(model_directory).rename(new_names)
    if output_directory and not force:
        source_directory = ModelDirectory.open(model_directory)
        check_nothing_is_lost(output_directory, source_directory, model.symbolic_model)
    model.save(output_directory or model_directory)
    if as_json:
        terminal.print_json(serialize_model(model))
    else:
        terminal.print_result(format_predicates(model))


def _parse_name_pairs(name_pairs: list[str]) -> dict[str, str]:
    new_names: dict[str, str] = {}
    for pair in name_pairs:
        old_name, separator, new_name = pair.rpartition("=")
        if not separator or new_names.setdefault(old_name.strip(), new_name) != new_name:
            raise DeepsymError(f"cannot read {pair!r}: write OLD=NEW, once for each symbol")
    return new_names
