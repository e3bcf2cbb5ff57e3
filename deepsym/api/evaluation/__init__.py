"""Evaluation of a model: on a held-out log, or on tasks that an environment sets and verifies."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from affordance.monitoring.transition_scores import score_transitions
from deepsym.api.evaluation.logs import LogScore, evaluate_on_log
from deepsym.api.evaluation.rates import Rate
from deepsym.api.evaluation.tasks import TaskScore, attempt_task, evaluate_on_tasks
from deepsym.api.training_log import read_usable_log
from deepsym.model import Model
from deepsym.parallel.robot_provider import ProgressCallback, check_counts
from domains.robot.registry import BUILT_IN_ROBOTS

__all__ = ["LogScore", "Rate", "TaskScore", "evaluate"]


def evaluate(
    model: Model,
    on: Any,
    *,
    tasks: int = 100,
    seed: int = 0,
    sizes: Sequence[int] | None = None,
    max_steps: int = 60,
    monitor: bool = True,
    false_alarms: float | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    progress: ProgressCallback | None = None,
) -> LogScore | TaskScore:
    """Score `model` on a log or on tasks. `dataclasses.asdict` converts either result for JSON.

    Args:
        model: The model to score.
        on: A log, given as to `learn`, or a robot, given as to `collect`. The robot must have
            `task(seed, size)` and `reached(task)`.
        tasks: The number of tasks.
        seed: Task `i` has the seed `seed + i`.
        sizes: The task sizes, used in rotation.
        max_steps: The limit on actions per task.
        monitor: Whether to use the monitor.
        false_alarms: The monitor's false alarm rate, or None for its default.
        workers: The number of processes. The default is one per core.
        cluster: The address of a Dask scheduler, to use in place of local processes.
        progress: Called with the completed and the total count of interactions or tasks.
    """
    check_counts(1, tasks=tasks, workers=workers)
    check_counts(0, seed=seed, max_steps=max_steps)
    on_progress = progress or (lambda completed_count, total_count: None)
    if not _is_robot(on):
        symbolic_model = model.symbolic_model
        detector = model.monitor.outcome_detector if monitor else None
        score_log = partial(score_transitions, symbolic_model, detector, false_alarms)
        return evaluate_on_log(score_log, read_usable_log(on), workers, cluster, on_progress)

    # Workers need neither the model's directory nor its training log.
    parts: dict[str, Any] = {"knowledge": model.symbolic_model}
    if monitor:
        parts["monitor"] = model.monitor
    run_task = partial(
        attempt_task, Model(parts), max_steps=max_steps, monitor=monitor, false_alarms=false_alarms
    )
    jobs = [(seed + index, sizes[index % len(sizes)] if sizes else None) for index in range(tasks)]
    return evaluate_on_tasks(run_task, on, jobs, workers, cluster, on_progress)


def _is_robot(target: Any) -> bool:
    """Return whether `target` denotes a robot. An existing path with a colon denotes a log."""
    if not isinstance(target, str):
        return callable(target) or hasattr(target, "execute")
    if target in BUILT_IN_ROBOTS:
        return True
    path = Path(target)
    return ":" in target and not path.drive and not os.path.lexists(path.expanduser())
