"""The `learn` entry point: trains the symbolic model, and then the execution monitor."""

import logging
from dataclasses import replace
from typing import Any

from threadpoolctl import threadpool_limits

from affordance.monitoring.training import train_monitor
from affordance.nn.runtime import check_device
from affordance.pipeline import ProgressCallback, ignore_progress, run_pipeline
from deepsym.api.training_log import build_training_log
from deepsym.model import Model
from deepsym.parallel.restarts import RestartRunner
from deepsym.parallel.robot_provider import check_counts


def learn(
    log: Any,
    seed: int = 0,
    *,
    update: Model | None = None,
    restarts: int = 1,
    workers: int | None = None,
    cluster: str | None = None,
    device: str = "cpu",
    progress: ProgressCallback = ignore_progress,
) -> Model:
    """Learn a model from a log.

    Steps that duplicate those of `update` or of another given log are dropped, as are actions
    that name an object twice. The summary's `gaps` report both.

    Args:
        log: A path, several paths, a data frame, records or a `Log`.
        seed: Seeds the held-out split and all training.
        update: A model whose log `log` extends. Its symbols keep their names, and its rules are
            revised where the new log contradicts them.
        restarts: How many times symbols and rules are learned. The best result is kept.
        workers: The number of processes for the restarts.
        cluster: The address of a Dask scheduler for the restarts.
        device: The torch device on which symbols are learned.
        progress: Called with the name of each stage as it begins.

    Returns:
        The new model. If all new steps are dropped, `update` itself, with a warning.
    """
    check_device(device)
    check_counts(1, restarts=restarts, workers=workers)
    run_restarts = None
    if restarts > 1 or cluster:
        run_restarts = RestartRunner(restarts, workers, cluster).run_and_select_best

    progress("reading the log")
    training_log = build_training_log(log, update)
    if update and training_log.notes and not training_log.has_new_steps:
        notes = " ".join(training_log.notes)
        logging.getLogger("deepsym").warning("the model is unchanged: %s", notes)
        return update

    previous_model = update.symbolic_model if update else None
    # The matrices are small, so more threads are no faster, and their summation order would make
    # the result depend on the machine.
    with threadpool_limits(1):
        abstracted_log, symbolic_model = run_pipeline(
            training_log.log, seed, device, progress, previous_model, run_restarts
        )
        progress("training the world model")
        monitor = train_monitor(abstracted_log, seed)

    diagnostics = (*training_log.notes, *symbolic_model.summary.gaps)
    summary = replace(symbolic_model.summary, gaps=diagnostics)
    symbolic_model = replace(symbolic_model, summary=summary)
    return Model({"knowledge": symbolic_model, "monitor": monitor, "memory": training_log.log})
