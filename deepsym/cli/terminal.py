"""Terminal output: results on standard output, and everything else on standard error.

No text is interpreted as markup.
"""

import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TextIO

INTERRUPTED_EXIT_STATUS = 130
"""After Ctrl-C, SIGTERM or SIGHUP."""

ProgressCallback = Callable[..., None]
"""Takes the name of a stage and, if they are known, the completed and the total amount of work."""

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def print_result(text: str) -> None:
    _print_escaped(text, sys.stdout)


def serialize_record(record: object) -> dict[str, Any]:
    """Return a result record under its `--json` keys."""
    from deepsym.cli import json_schema  # Imports NumPy and cattrs, which `--help` does without.

    return json_schema.serialize_record(record)


def print_json(data: object) -> None:
    """Print `data` as a result, with sets as sorted lists."""
    print_result(json.dumps(data, indent=2, default=sorted))


def print_message(text: str) -> None:
    """Print to standard error. A closed terminal or a full disk must not abort a robot's run."""
    with suppress(OSError):
        _print_escaped(text, sys.stderr)


def prompt_for_motion(description: str) -> bool:
    """Print `description`, and return whether a user at a terminal confirms it."""
    print_message(description)
    if not (sys.stdin and sys.stdin.isatty()):
        print_message(
            "This robot does not say that it is simulated, and there is no terminal to ask at. "
            "--yes goes ahead."
        )
        return False
    print("Move the robot? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


@contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    """Show a bar on a terminal, and otherwise a line for each stage and each tenth of its work."""
    if not sys.stderr.isatty():
        yield _create_line_reporter()
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    console = Console(file=sys.stderr, markup=False, emoji=False)
    with Progress(*columns, console=console, transient=True, refresh_per_second=4) as progress_bar:
        task_id = progress_bar.add_task("starting", total=None)

        def update_bar(stage: str, done: int = 0, total: int | None = None) -> None:
            progress_bar.update(task_id, description=stage, completed=done, total=total)

        yield update_bar


def _create_line_reporter() -> ProgressCallback:
    reported_keys = set()

    def report_progress(stage: str, done: int = 0, total: int | None = None) -> None:
        decile = total and 10 * done // total
        if (stage, decile) not in reported_keys:
            reported_keys.add((stage, decile))
            print_message(f"{stage}: {done} of {total}" if total else stage)

    return report_progress


def _print_escaped(text: str, stream: TextIO) -> None:
    """Escape control characters, which a name from a log may hold, and unencodable ones."""
    escaped = _CONTROL_CHARACTER.sub(lambda match: repr(match[0])[1:-1], text)
    encoding = stream.encoding or "utf-8"
    print(escaped.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
