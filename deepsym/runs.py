"""The result of a run, and its JSON Lines format."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any, get_type_hints

from affordance.data.atomic_write import replace_atomically
from affordance.data.log import DiscretizedSkill, Episode, Log
from affordance.io import Journal, write_log
from affordance.io.tables.sources import JSON_LINES_SUFFIXES
from affordance.monitoring.results import MonitorResult
from deepsym.storage.codec import DECODING_ERRORS, RecordCodec
from planner.core.atoms import Action, ConditionalEffect, Outcome, format_atom
from planner.core.errors import DeepsymError
from planner.core.plans import Plan


class RunStatus(StrEnum):
    REACHED = "reached"
    """The goal's atoms and binding values were observed to hold."""
    IMPOSSIBLE = "impossible"
    """The log shows that the goal is unreachable, and the robot has not moved."""
    UNKNOWN = "unknown"
    """The goal needs a situation that the log lacks, or the model cannot decide it."""
    DEAD_END = "dead end"
    """A plan existed at the start, and none exists after the executed steps."""
    GAVE_UP = "gave up"
    """Each remaining plan needs an action that fails repeatedly, or that the robot declines."""
    NO_PLAN = "no plan"
    """The planner timed out or failed."""
    OUT_OF_STEPS = "out of steps"
    CANCELLED = "cancelled"
    """`confirm` rejected the plan, or the scene changed during every confirmation."""
    INTERRUPTED = "interrupted"
    ERROR = "error"


@dataclass(frozen=True)
class Step:
    """One attempt of an action.

    Attributes:
        probability: The learned probability of the observed outcome.
        replan: Whether the run deviated from its plan.
        declined: Whether the robot declined the action.
        surprise: The monitor's anomaly score, or None if the step was not monitored.
        threshold: The monitor's alarm threshold for `surprise`.
        stopped: Whether the motion was stopped before its end.
    """

    action: Action
    planned: Outcome
    observed: Outcome
    probability: float = 0.0
    replan: bool = False
    declined: bool = False
    surprise: float | None = None
    threshold: float | None = None
    alarm: bool = False
    stopped: bool = False
    note: str = ""

    def __str__(self) -> str:
        changes = [format_atom(atom) for atom in sorted(self.observed.add)]
        changes += [f"not {format_atom(atom)}" for atom in sorted(self.observed.delete)]
        outcome = "declined" if self.declined else ", ".join(changes) or "nothing changed"
        remarks = []
        if self.alarm:
            remarks.append("alarm")
        if self.note:
            remarks.append(self.note)
        if self.replan:
            remarks.append("replanning")
        suffix = f" ({'; '.join(remarks)})" if remarks else ""
        return f"{format_atom(self.action)}: {outcome}{suffix}"


@dataclass(frozen=True)
class Run:
    """The result of `run`.

    Attributes:
        plan: The initial plan.
        warnings: Unfamiliar objects, and steps on which the world model and the rules disagree.
        error: The exception that aborted the run, if any.
        ignored: The object and feature of each stated goal value that was treated as a by-product.
        inferred: The goal's objects that the plan occluded, for which the last observed values
            were used.
    """

    status: RunStatus
    reason: str
    steps: tuple[Step, ...]
    episode: Episode = field(repr=False)
    variants: Mapping[str, DiscretizedSkill] = field(repr=False)
    plan: Plan | None = field(default=None, repr=False)
    warnings: tuple[str, ...] = ()
    alarms: tuple[MonitorResult, ...] = ()
    error: BaseException | None = field(default=None, repr=False)
    ignored: tuple[tuple[str, str], ...] = ()
    inferred: tuple[str, ...] = ()

    @cached_property
    def log(self) -> Log:
        return Log.of([self.episode], self.variants)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the run as a log. In JSON Lines it also has the rows that `read_steps` reads."""
        if Path(path).suffix.lower() not in JSON_LINES_SUFFIXES:
            write_log(self.log, path)
            return
        with replace_atomically(path) as temporary_path:
            journal_path = temporary_path.with_name(f"{temporary_path.name}.jsonl")
            with RunJournal(journal_path, variants=self.variants) as journal:
                self._write_steps(journal)
            journal_path.replace(temporary_path)

    def _write_steps(self, journal: "RunJournal") -> None:
        initial_scene, *scenes = self.episode.scenes
        journal.start(initial_scene)
        for step, frames, scene in zip(self.steps, self.episode.frames, scenes, strict=True):
            journal.act(step.action)
            for frame in frames:
                journal.frame(frame)
            journal.write_step(step)
            journal.see(scene)


_STEP_CODEC = RecordCodec(
    {
        Step: (
            "action",
            "planned",
            "observed",
            "probability",
            "replan",
            "declined",
            "surprise",
            "threshold",
            "alarm",
            "stopped",
            "note",
        ),
        Outcome: ("add", "delete", "conditional_effects"),
        ConditionalEffect: ("variables", "requires", "forbids", "add", "delete"),
    }
)
"""The schema of a saved run's `@` columns."""


def omit_empty_effects(fields: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Return `fields` without an empty `conditional_effects`. It is a `dict_factory` for `asdict`.

    In saved runs and in JSON output, an outcome has that key only if it has such effects.
    """
    return {name: value for name, value in fields if name != "conditional_effects" or value}


class RunJournal(Journal):
    """A journal with one more row per step, which has a column `@name` for each field of `Step`."""

    def __enter__(self) -> "RunJournal":
        return self

    def write_step(self, step: Step) -> None:
        """Write the row of `step`. Call this between `act` and `see`."""
        fields = _STEP_CODEC.unstructure(step)
        for name in ("planned", "observed"):
            fields[name] = omit_empty_effects(fields[name].items())
        row = {
            f"@{name}": json.dumps(value) if isinstance(value, list | tuple | dict) else value
            for name, value in fields.items()
        }
        self._write([row], sync=False)


def read_steps(path: str | os.PathLike[str]) -> tuple[Step, ...]:
    """Return the steps of a run that `run(log=path)` or `Run.save` wrote as JSON Lines."""
    field_types = get_type_hints(Step)
    steps = []
    try:
        with Path(path).expanduser().open("rb") as file:
            for line in file:
                # A killed process may leave an incomplete last line.
                if b'"@planned"' not in line or not line.rstrip().endswith(b"}"):
                    continue
                row = json.loads(line)
                if "@planned" in row:
                    steps.append(_decode_step(row, field_types))
    except OSError as error:
        raise DeepsymError(f"cannot read the run {path}: {error.strerror}") from error
    except DECODING_ERRORS as error:
        raise DeepsymError(
            f"{path}: step {len(steps) + 1} is not as `run` writes it: {error}"
        ) from error
    return tuple(steps)


def _decode_step(row: Mapping[str, Any], field_types: Mapping[str, object]) -> Step:
    """Invert `RunJournal.write_step`, which stores actions and outcomes as JSON strings."""
    values = {}
    for name, field_type in field_types.items():
        if f"@{name}" in row:
            cell = row[f"@{name}"]
            values[name] = json.loads(cell) if field_type in (Action, Outcome) else cell
    return _STEP_CODEC.structure(values, Step)
