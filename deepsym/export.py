"""Write the domain and problem files of every PDDL dialect that can express a task."""

import logging
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from affordance.data.atomic_write import replace_atomically
from planner.core.errors import DeepsymError
from planner.pddl.writer import UnsupportedTaskError

FILE_SUFFIXES = {"ppddl": ".ppddl", "pddl": ".pddl", "strips": ".strips.pddl"}
"""The suffix that follows `domain` or `problem` in each dialect's file names."""

DialectFormatter = Callable[[str], str]
"""Takes a dialect's name and returns a file's text in that dialect."""


def export_dialects(
    output_directory: str | os.PathLike[str],
    format_domain: DialectFormatter,
    format_problem: DialectFormatter | None = None,
) -> list[Path]:
    """Write each dialect that can express the task, and return the written paths.

    Any other dialect is named in a warning. Its files from a previous export are deleted, because
    they describe another task. An invalid goal or scene raises before any file changes.

    Args:
        output_directory: Created if it does not exist.
        format_domain: Returns the domain's text.
        format_problem: Returns the problem's text. With None, only domains are written.
    """
    texts: dict[Path, str] = {}
    skip_reasons: dict[str, str] = {}
    for dialect, suffix in FILE_SUFFIXES.items():
        try:
            dialect_texts = {Path(output_directory, f"domain{suffix}"): format_domain(dialect)}
            if format_problem is not None:
                dialect_texts[Path(output_directory, f"problem{suffix}")] = format_problem(dialect)
        except UnsupportedTaskError as error:
            skip_reasons[dialect] = str(error)
        else:
            texts |= dialect_texts

    for dialect, reason in skip_reasons.items():
        _delete_dialect_files(output_directory, dialect)
        logging.getLogger("deepsym").warning("no %s files were written: %s", dialect, reason)
    for path, text in texts.items():
        with replace_atomically(path) as temporary_path:
            temporary_path.write_text(text, encoding="utf-8")
    return list(texts)


def find_skipped_dialects(written_paths: Iterable[Path]) -> list[str]:
    """Return the dialects with no domain among `written_paths`, the result of `export_dialects`."""
    file_names = {path.name for path in written_paths}
    return [
        dialect for dialect, suffix in FILE_SUFFIXES.items() if f"domain{suffix}" not in file_names
    ]


def _delete_dialect_files(output_directory: str | os.PathLike[str], dialect: str) -> None:
    for stem in ("domain", "problem"):
        path = Path(output_directory, stem + FILE_SUFFIXES[dialect]).expanduser()
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise DeepsymError(f"cannot delete the stale file {path}: {error.strerror}") from error
