"""Closed-loop execution of a plan on a robot: act, observe and replan."""

from deepsym.execution.loop import run
from deepsym.runs import Run, RunStatus, Step, read_steps

__all__ = ["Run", "RunStatus", "Step", "read_steps", "run"]
