"""Evaluation of a model on a log."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from affordance.abstraction.summary import compute_calibration_bins
from affordance.data.log import Log
from affordance.monitoring.transition_scores import TransitionScore, is_most_probable
from deepsym.api.evaluation.rates import Rate
from deepsym.parallel.jobs import map_parallel
from deepsym.parallel.robot_provider import ProgressCallback
from planner.core.errors import DeepsymError

STEPS_PER_JOB = 2000
MAX_SERIAL_STEP_COUNT = 30_000
"""Scoring this many steps takes about as long as starting worker processes."""


@dataclass(frozen=True)
class LogScore:
    """The predictive accuracy and the calibration of a model on a log."""

    accuracy: Rate
    """Interactions whose change in fluents and events was the most probable one."""
    idle: Rate
    """Interactions that changed none. This is the accuracy of always predicting a no-op."""
    unknown: Rate
    """Interactions that no rule covers. They count as wrong."""
    calibration: tuple[tuple[float, float, int], ...]
    """For each bin: the mean predicted probability, the observed frequency, and the count."""
    calibration_error: float
    """The mean absolute difference between probability and frequency, weighted by count."""
    alarms: Rate | None
    """False alarms, if the log has no fault. None without the monitor."""

    def __str__(self) -> str:
        lines = [
            f"Accuracy: {self.accuracy}",
            f"Nothing changed: {self.idle}",
            f"Covered by no rule: {self.unknown}",
            f"Calibration error: {self.calibration_error:.3f}",
        ]
        if self.alarms:
            lines.append(f"Alarms: {self.alarms}")
        return "\n".join(lines)


def evaluate_on_log(
    score_log: Callable[[Log], list[TransitionScore]],
    log: Log,
    workers: int | None,
    cluster: str | None,
    on_progress: ProgressCallback,
) -> LogScore:
    """Apply `score_log` to chunks of `log`, in parallel if it is long, and summarize the scores."""
    step_count = sum(map(bool, log.actions))
    if not step_count:
        raise DeepsymError(f"{log.source} holds no interaction to evaluate on")
    episode_count = len(log.names)
    job_count = min(episode_count, step_count // STEPS_PER_JOB + 1)
    chunks = np.array_split(np.arange(episode_count), job_count)
    frameless_log = replace(log, frame_table=None)
    jobs = ((frameless_log.select(episode_indices),) for episode_indices in chunks)
    if job_count == 1 or (workers is None and step_count <= MAX_SERIAL_STEP_COUNT):
        workers = 1

    scores: list[TransitionScore] = []
    on_progress(0, step_count)
    with closing(map_parallel(score_log, jobs, workers, cluster)) as results:
        for chunk_scores in results:
            scores += chunk_scores
            on_progress(len(scores), step_count)
    return _summarize_scores(scores)


def _summarize_scores(scores: Sequence[TransitionScore]) -> LogScore:
    def compute_rate(flags: Iterable[object]) -> Rate:
        return Rate.from_counts(sum(map(bool, flags)), len(scores))

    # Sorted, so that the result does not depend on the order in which the jobs finished.
    predictions = sorted(
        (probability, outcome == score.observed)
        for score in scores
        for outcome, probability in score.expected.items()
    )
    probabilities, occurrences = np.array(predictions, float).reshape(-1, 2).T
    bins = compute_calibration_bins(probabilities, occurrences)
    total_error = sum(abs(predicted - observed) * count for predicted, observed, count in bins)
    has_alarms = scores[0].alarm is not None
    return LogScore(
        accuracy=compute_rate(is_most_probable(score.expected, score.observed) for score in scores),
        idle=compute_rate(not score.observed for score in scores),
        unknown=compute_rate(not score.expected for score in scores),
        calibration=bins,
        calibration_error=total_error / max(len(predictions), 1),
        alarms=compute_rate(score.alarm for score in scores) if has_alarms else None,
    )
