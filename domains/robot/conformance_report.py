"""The results of the conformance suite."""

from dataclasses import dataclass
from enum import StrEnum


class CheckStatus(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Check:
    """The result of one check. `check-robot --json` prints these fields."""

    name: str
    status: CheckStatus
    reason: str


@dataclass(frozen=True)
class ConformanceReport:
    """All results, in order. It is true if no check failed, and is indexed by check name."""

    checks: tuple[Check, ...]

    @property
    def failures(self) -> tuple[Check, ...]:
        return tuple(check for check in self.checks if check.status is CheckStatus.FAIL)

    @property
    def passed(self) -> bool:
        return not self.failures

    def __bool__(self) -> bool:
        return self.passed

    def __getitem__(self, name: str) -> Check:
        return {check.name: check for check in self.checks}[name]

    def __str__(self) -> str:
        lines = [f"{check.status:8} {check.name:10} {check.reason}" for check in self.checks]
        return "\n".join(lines)
