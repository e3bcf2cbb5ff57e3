"""The log files in a directory. No file that may hold a log is skipped."""

import mimetypes
import re
from collections.abc import Iterator
from pathlib import Path

from affordance.data.scene import format_choices
from affordance.io.ros.recording import is_bag
from affordance.io.tables.sources import DECOMPRESSORS, TABLE_SUFFIXES, get_format_suffix, read_text
from planner.core.errors import DeepsymError

_DOCUMENT_SUFFIXES = (".md", ".rst", ".pdf", ".html", ".tex", ".doc", ".docx")
_SETTINGS_SUFFIXES = (".yaml", ".yml", ".ini", ".cfg")
_PROGRAM_SUFFIXES = (".py", ".pyc", ".ipynb", ".sh")
_MODEL_SUFFIXES = (".pddl", ".ppddl", ".plan", ".safetensors", ".urdf")
_IGNORED_SUFFIXES = _DOCUMENT_SUFFIXES + _SETTINGS_SUFFIXES + _PROGRAM_SUFFIXES + _MODEL_SUFFIXES
_IGNORED_NAMES = ("readme", "license", "licence", "notice", "copying", "makefile", "thumbs.db")
_MEDIA_TYPES = ("image/", "video/", "audio/")
_HIDDEN_PREFIXES = (".", "~$", "__MACOSX")


def find_tables(directory: Path) -> list[Path]:
    """Return the tables at any depth of `directory`.

    Raises:
        DeepsymError: If there is none, or if a file in another format may hold a log.
    """
    tables, unsupported_paths = [], []
    for path in _walk_files(directory, set()):
        if get_format_suffix(path) in TABLE_SUFFIXES:
            tables.append(path)
        elif _may_hold_log(path):
            unsupported_paths.append(path.relative_to(directory))
    suffixes = format_choices(TABLE_SUFFIXES)
    if not tables:
        raise DeepsymError(
            f"the directory {directory} holds no table: none of its files ends in {suffixes}"
        )
    if unsupported_paths:
        raise DeepsymError(
            f"cannot read all of {directory}, because these are not tables: "
            f"{format_choices(unsupported_paths, max_count=10)}. A table ends in {suffixes}, "
            f"optionally followed by {format_choices(DECOMPRESSORS)}, and a .toml description "
            "must be given by name. Convert or move them, or select the logs with a glob such as "
            f"{directory / '*.csv'}"
        )
    return tables


def _walk_files(directory: Path, visited: set[Path]) -> Iterator[Path]:
    """Yield the visible files and bags, following symbolic links to unvisited directories."""
    if directory.resolve() in visited:
        return
    visited.add(directory.resolve())
    try:
        for path in sorted(directory.iterdir()):
            if path.name.startswith(_HIDDEN_PREFIXES):
                continue
            if path.is_dir() and not is_bag(path):
                yield from _walk_files(path, visited)
            else:
                yield path
    except OSError as error:
        raise DeepsymError(f"cannot read {error.filename}: {error.strerror}") from error


def _may_hold_log(path: Path) -> bool:
    """Return false for documents, programs, media, settings and the files of a saved model."""
    suffix = path.suffix.lower()
    if suffix in _IGNORED_SUFFIXES or path.name.lower() in _IGNORED_NAMES:
        return False
    if suffix == ".toml":
        return re.search(r"(?im)^\s*files\s*=", read_text(path)) is not None
    if suffix == ".json":
        weights_stem = "knowledge" if path.stem == "model" else path.stem
        return not path.with_name(f"{weights_stem}.safetensors").exists()
    media_type, _ = mimetypes.guess_type(path.name)
    return not (media_type or "").startswith(_MEDIA_TYPES)
