"""Cooperative cancellation. A deadline is a time on the monotonic clock, in seconds."""

import math
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from planner.core.errors import DeepsymError

Item = TypeVar("Item")


def check_deadline(deadline: float) -> None:
    """Raise TimeoutError if `deadline` has passed."""
    if time.monotonic() > deadline:
        raise TimeoutError


def iterate_until(deadline: float, items: Iterable[Item]) -> Iterator[Item]:
    """Yield `items`, and raise TimeoutError instead of the first item after `deadline`."""
    for item in items:
        check_deadline(deadline)
        yield item


def compute_remaining_seconds(timeout_seconds: float | None, start_time: float) -> float | None:
    """Return `timeout_seconds` minus the time since `start_time`, clamped to a positive value."""
    if timeout_seconds is None:
        return None
    return max(timeout_seconds - (time.monotonic() - start_time), math.ulp(1.0))


def validate_timeout(timeout_seconds: float | None) -> None:
    """Raise DeepsymError unless the public API's `deadline` argument is None or positive."""
    if timeout_seconds is not None and not timeout_seconds > 0:
        raise DeepsymError(f"the deadline is {timeout_seconds}: give a positive number of seconds")
