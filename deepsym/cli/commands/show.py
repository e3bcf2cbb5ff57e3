"""`deepsym show`."""

import deepsym
from deepsym.cli import terminal
from deepsym.cli.options import JsonOption, ModelArgument
from deepsym.cli.results import serialize_model


def show_model(model_directory: ModelArgument, as_json: JsonOption = False) -> None:
    """Show a model's symbols and rules in plain words."""
    from deepsym.formatting import format_model_description

    model = deepsym.load(model_directory)
    if as_json:
        terminal.print_json(serialize_model(model))
    else:
        terminal.print_result(format_model_description(model))
