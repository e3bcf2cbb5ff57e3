"""`deepsym inspect`."""

import deepsym
from deepsym.cli import terminal
from deepsym.cli.options import JsonOption, LogsArgument


def inspect_logs(logs: LogsArgument, as_json: JsonOption = False) -> None:
    """Show what a log holds, and what it lacks for learning."""
    inspection = deepsym.inspect(logs)
    if as_json:
        terminal.print_json(terminal.serialize_record(inspection))
    else:
        terminal.print_result(str(inspection))
