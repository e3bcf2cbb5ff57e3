"""Limits on the size and the duration of grounding."""

import math
from dataclasses import dataclass

from planner.core.deadlines import check_deadline


class SizeLimitError(Exception):
    """A ground task exceeded `Budget.max_size`."""


@dataclass(frozen=True)
class Budget:
    """Resource limits.

    Attributes:
        max_size: The limit on ground operators, and on the nodes of a ground formula.
        deadline: A time on the monotonic clock, in seconds.
    """

    max_size: float = math.inf
    deadline: float = math.inf

    def check_limits(self, size: int = 0) -> None:
        """Raise SizeLimitError if `size` exceeds `max_size`, or TimeoutError after `deadline`."""
        if size > self.max_size:
            raise SizeLimitError
        check_deadline(self.deadline)
