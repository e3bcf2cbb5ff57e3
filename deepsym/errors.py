"""Describing an exception in one line."""

import errno

from affordance.data.atomic_write import create_write_error
from planner.core.errors import DeepsymError

DISK_FULL_CODES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def is_disk_full(error: BaseException) -> bool:
    """Return whether a write exceeded the free space, a quota or the limit on a file's size."""
    return isinstance(error, OSError) and error.errno in DISK_FULL_CODES


def describe_error(error: BaseException) -> str:
    """Return the message of a DeepsymError, and for any other exception its type and message."""
    if isinstance(error, DeepsymError):
        return str(error)
    if isinstance(error, OSError) and is_disk_full(error):
        return str(create_write_error(error.filename or "a file", error))
    return f"{type(error).__name__}: {error}"
