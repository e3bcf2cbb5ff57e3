"""The result of monitoring one execution."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from affordance.data.scene import Scene, format_choices
from planner.core.atoms import Action


@dataclass(frozen=True)
class Anomaly:
    """One observation that the model does not explain."""

    objects: tuple[str, ...]
    surprise: float
    """The anomaly score, in nats."""
    expected: Mapping[str, Any]
    """The value of each feature, or the truth value of each atom."""
    seen: Mapping[str, Any]
    """The observed values, in the same form."""

    def __str__(self) -> str:
        subject = format_choices(self.objects) if self.objects else "the scene"
        expected, observed = _format_values(self.expected), _format_values(self.seen)
        return f"{subject}: expected {expected}, saw {observed}"


@dataclass(frozen=True)
class MonitorResult:
    """The anomaly score of an execution or a frame, with its threshold."""

    surprise: float
    """The maximum anomaly score, in nats."""
    threshold: float
    findings: tuple[Anomaly, ...]
    """The anomalies above the threshold, in descending order of score."""
    action: Action
    before: Scene = field(repr=False, compare=False)
    after: Scene = field(repr=False, compare=False)

    @property
    def alarm(self) -> bool:
        return self.surprise > self.threshold

    @property
    def objects(self) -> tuple[str, ...]:
        """The objects of the findings, without duplicates."""
        return tuple(dict.fromkeys(name for anomaly in self.findings for name in anomaly.objects))

    @property
    def reason(self) -> str:
        return "; ".join(map(str, self.findings))

    def __str__(self) -> str:
        scores = f"surprise {self.surprise:.1f}, threshold {self.threshold:.1f}"
        return f"alarm ({scores}). {self.reason}" if self.alarm else f"no alarm ({scores})"


def _format_values(values: Mapping[str, Any]) -> str:
    parts = []
    for name, value in values.items():
        if isinstance(value, bool):
            parts.append(name if value else f"not {name}")
        else:
            parts.append(f"{name} {value:.4g}")
    return ", ".join(parts)
