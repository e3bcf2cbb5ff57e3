"""Rejecting the result of an asynchronous call where finished work is required."""

import inspect
from typing import Any

from planner.core.errors import DeepsymError

ASYNC_ADVICE = "deepsym does not await it. Write a plain method that returns when the work is done"


def check_synchronous_result(method_name: str, result: Any) -> None:
    """Raise DeepsymError if `result` is an awaitable, an asynchronous iterator or a future."""
    is_future = hasattr(result, "add_done_callback")
    if not (inspect.isawaitable(result) or hasattr(result, "__aiter__") or is_future):
        return
    if inspect.iscoroutine(result):
        result.close()
    raise DeepsymError(
        f"the robot's {method_name} returned a {type(result).__name__}, and {ASYNC_ADVICE}"
    )
