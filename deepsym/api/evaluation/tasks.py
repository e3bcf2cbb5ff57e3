"""Evaluation of a model on tasks that an environment sets and verifies."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from affordance.data.scene import format_choices
from deepsym.api.evaluation.rates import Rate
from deepsym.execution import run
from deepsym.model import Model
from deepsym.parallel.robot_provider import ProgressCallback, RobotLike, RobotProvider
from domains.robot.adapter import RobotAdapter
from domains.robot.safety import guard_motion
from planner.core.errors import DeepsymError

FALSE_CLAIM_STATUS = "falsely claimed"


@dataclass(frozen=True)
class Attempt:
    """The result of one task."""

    seed: int
    size: int | None
    status: str
    """The run's status, or "falsely claimed" if that is "reached" and the environment disagrees."""
    reason: str
    steps: int


@dataclass(frozen=True)
class TaskScore:
    """The results of all tasks."""

    success: Rate
    """Tasks that both the run and the environment report as reached."""
    false_claims: int
    failures: Mapping[str, int]
    """The count of each other status, including false claims."""
    attempts: tuple[Attempt, ...]

    @classmethod
    def from_attempts(cls, attempts: Sequence[Attempt]) -> "TaskScore":
        failures = Counter(attempt.status for attempt in attempts if attempt.status != "reached")
        success = Rate.from_counts(len(attempts) - failures.total(), len(attempts))
        return cls(success, failures[FALSE_CLAIM_STATUS], dict(failures), tuple(attempts))

    def __str__(self) -> str:
        failures = format_choices(f"{count} {status}" for status, count in self.failures.items())
        return f"Success: {self.success}\nFailures: {failures}\nFalse claims: {self.false_claims}"


def evaluate_on_tasks(
    run_task: Callable[..., Attempt],
    environment: RobotLike,
    jobs: list[tuple[int, int | None]],
    workers: int | None,
    cluster: str | None,
    on_progress: ProgressCallback,
) -> TaskScore:
    """Call `run_task(robot, seed, size)` for each (seed, size) in `jobs`, and summarize."""
    attempts = []
    with RobotProvider.open(environment) as provider:
        missing_names = [name for name in ("task", "reached") if not hasattr(provider.robot, name)]
        if missing_names:
            raise DeepsymError(
                f"{provider.name} cannot set and verify tasks: it lacks "
                f"{format_choices(missing_names)}. "
                "Give it task(seed, size) and reached(task), or evaluate on a log"
            )
        with closing(provider.map_jobs(run_task, jobs, workers, cluster)) as results:
            on_progress(0, len(jobs))
            for attempt in results:
                attempts.append(attempt)
                on_progress(len(attempts), len(jobs))
    return TaskScore.from_attempts(sorted(attempts, key=lambda attempt: attempt.seed))


def attempt_task(
    model: Model, environment: Any, seed: int, size: int | None, **run_options: Any
) -> Attempt:
    """Set up one task in `environment`, run `model` on it, and verify the result."""
    # The adapter rejects an incompatible robot before `task` moves it.
    RobotAdapter(environment, model.rules, model.symbolic_model.discretized_skills)
    with guard_motion(environment):
        task = environment.task(seed, size)
    result = run(model, environment, task.goal, **run_options)
    # An error may have left the robot unable to run the next task, and Ctrl-C cancels all tasks.
    if result.error:
        raise result.error
    is_false_claim = result.status == "reached" and not environment.reached(task)
    status = FALSE_CLAIM_STATUS if is_false_claim else str(result.status)
    return Attempt(seed, size, status, result.reason, len(result.steps))
