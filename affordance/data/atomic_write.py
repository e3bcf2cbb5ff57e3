"""Atomic writes: a failure leaves the previous file or directory intact."""

import errno
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from planner.core.errors import DeepsymError

_NO_SPACE_CAUSES = {
    errno.ENOSPC: "the disk is full",
    errno.EDQUOT: "the disk quota is full",
    errno.EFBIG: "the disk is full, or limits the size of a file",
}


class WriteError(DeepsymError):
    """A file could not be written. The cause is the file system, not a robot or a log."""


def create_write_error(path: str | os.PathLike[str], error: OSError) -> WriteError:
    """Return the error to raise when writing `path` failed with `error`."""
    cause = error.strerror or str(error)
    if error.errno in _NO_SPACE_CAUSES:
        cause = f"{_NO_SPACE_CAUSES[error.errno]} ({cause})"
    return WriteError(f"cannot write {path}: {cause}")


def sync_directory(directory: Path) -> None:
    """Wait until the entries of `directory` are on disk, where its file system supports that."""
    if sys.platform == "win32":
        return
    with suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def replace_atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path with the same name, which replaces `path` if the block succeeds.

    The caller creates a file or a directory there. A directory replaces an existing directory with
    all of its content, so the caller must first check that the old one may be deleted.
    """
    target = Path(path).expanduser().resolve()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        staging_directory = Path(tempfile.mkdtemp(prefix=".writing-", dir=target.parent))
        try:
            temporary_path = staging_directory / target.name
            yield temporary_path
            _sync_files(temporary_path)
            if temporary_path.is_dir() and target.is_dir():
                backup_path = staging_directory.with_name(f"{staging_directory.name}-old")
                _replace_directory(temporary_path, target, backup_path)
            else:
                temporary_path.replace(target)
            sync_directory(target.parent)
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)
    except OSError as error:
        raise create_write_error(path, error) from error
    except WriteError as error:
        if not isinstance(error.__cause__, OSError):
            raise
        # The message of `error` names the temporary path.
        raise create_write_error(path, error.__cause__) from error.__cause__


def _sync_files(path: Path) -> None:
    """Wait until the file `path`, or every file under the directory `path`, is on disk."""
    for file_path in filter(Path.is_file, [path, *path.rglob("*")]):
        with file_path.open("rb+") as file:
            os.fsync(file.fileno())


def _replace_directory(source: Path, target: Path, backup_path: Path) -> None:
    """Rename `source` to `target`, and restore the old `target` on failure.

    No portable system call replaces a nonempty directory, so it is first renamed to `backup_path`.
    """
    target.rename(backup_path)
    try:
        source.rename(target)
    except BaseException:
        backup_path.rename(target)
        raise
    shutil.rmtree(backup_path, ignore_errors=True)
