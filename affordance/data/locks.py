"""Advisory file locks. The operating system releases them even if their process is killed."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

if sys.platform != "win32":
    import fcntl

_UNSUPPORTED_ERRNOS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)


def lock_descriptor(descriptor: int, *, wait: bool = False, shared: bool = False) -> None:
    """Lock an open file until it is closed. Does nothing on Windows or without lock support.

    Raises:
        BlockingIOError: If another descriptor holds the lock, and `wait` is false.
    """
    if sys.platform == "win32":
        return
    operation = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    try:
        fcntl.flock(descriptor, operation if wait else operation | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno not in _UNSUPPORTED_ERRNOS:
            raise


@contextmanager
def lock_directory(directory: Path, *, shared: bool = False) -> Iterator[None]:
    """Wait for the lock on `directory`, and hold it inside the block."""
    if sys.platform == "win32":
        yield
        return
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        lock_descriptor(descriptor, wait=True, shared=shared)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def hold_lock_file(path: Path) -> Iterator[None]:
    """Create and lock `path`, and delete it on exit. A killed process's stale file is reused.

    Raises:
        BlockingIOError: If the lock is held.
    """
    if sys.platform == "win32":
        yield
        return
    while True:
        with path.open("ab") as file:
            lock_descriptor(file.fileno())
            if not path.exists() or not os.path.samestat(path.stat(), os.fstat(file.fileno())):
                continue  # The previous holder deleted the file between `open` and the lock.
            try:
                yield
            finally:
                path.unlink(missing_ok=True)
            return
