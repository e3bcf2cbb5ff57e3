"""Proportions with confidence intervals."""

from dataclasses import dataclass

from affordance.abstraction.summary import compute_wilson_interval


@dataclass(frozen=True)
class Rate:
    """`count` of `total`. `low` and `high` bound the 95% Wilson interval of their ratio `share`."""

    count: int
    total: int
    share: float
    low: float
    high: float

    @classmethod
    def from_counts(cls, count: int, total: int) -> "Rate":
        fraction = count / total
        return cls(count, total, fraction, *compute_wilson_interval(fraction, total))

    def __str__(self) -> str:
        interval = f"95%: {self.low:.1%} to {self.high:.1%}"
        return f"{self.count}/{self.total} = {self.share:.1%} ({interval})"
