"""The learning pipeline, from a log to predicates and probabilistic operators."""

from collections.abc import Callable
from dataclasses import replace

from affordance.abstraction.symbolic_model import SymbolicModel
from affordance.data.log import Log
from affordance.learning.abstracted_log import AbstractedLog
from affordance.learning.assembly import build_symbolic_model
from affordance.learning.candidates import propose_predicates
from affordance.learning.config import DEFAULT_CONFIG, LearningConfig
from affordance.learning.displacement_fitting import fit_displacement_models
from affordance.learning.fluents import discover_fluents
from affordance.learning.selection import select_predicates
from affordance.learning.training_data import abstract_transitions
from affordance.predicates.fluents import FluentClassifiers
from affordance.preprocessing.trajectories import (
    Trajectories,
    infer_schema_and_preprocess,
    preprocess_log,
)
from planner.core.errors import DeepsymError
from planner.learning.counts import find_counting_predicates
from planner.learning.lifting import lift_transitions

ProgressCallback = Callable[[str], object]
"""Receives the name of each stage as it begins."""
Attempt = Callable[[int], SymbolicModel]
"""Runs the stochastic stages with the given seed."""
RestartStrategy = Callable[[Attempt, int], SymbolicModel]
"""Runs an attempt with several seeds, starting at the given one, and returns the best model."""


def ignore_progress(stage: str) -> None:
    """The default `ProgressCallback`, which does nothing."""


def run_pipeline(
    log: Log,
    seed: int,
    device: str = "cpu",
    progress: ProgressCallback = ignore_progress,
    previous_model: SymbolicModel | None = None,
    run_restarts: RestartStrategy | None = None,
    config: LearningConfig = DEFAULT_CONFIG,
) -> tuple[AbstractedLog, SymbolicModel]:
    """Run all stages on `log`, and return its abstracted form and the learned model.

    Args:
        log: All episodes. In an update, those of `previous_model` come first.
        seed: Seeds the held-out split and the network.
        device: The torch device of the network.
        progress: Receives the name of each stage.
        previous_model: A model whose predicates are kept and whose rules are revised.
        run_restarts: Repeats the stochastic stages. By default they run once.
        config: The hyperparameters of the stages.

    Raises:
        DeepsymError: If `log` has no transition, or none that changes an atom.
    """
    _check_has_actions(log)
    progress("finding effects")
    if previous_model is None:
        schema, trajectories = infer_schema_and_preprocess(log)
        fluents = discover_fluents(trajectories, schema, config.fluents)
    else:
        trajectories, fluents = _reuse_fluents(log, previous_model)
    data = abstract_transitions(
        log, trajectories, fluents, seed, previous_model, config.abstraction
    )
    counters = find_counting_predicates(data.dataset, config.counting)
    tables = lift_transitions(data.dataset, counters, config.lifting)

    # A restart may run in another process, so it does not capture the caller's `progress`.
    def run_attempt(seed: int, progress: ProgressCallback = ignore_progress) -> SymbolicModel:
        candidates = propose_predicates(data, tables, seed, device, config)
        progress("distilling rules")
        selection = select_predicates(data, candidates, counters, config)
        return build_symbolic_model(data, selection, counters, config)

    progress("training the network")
    model = run_restarts(run_attempt, seed) if run_restarts else run_attempt(seed, progress)
    abstracted_log = AbstractedLog(data, model)
    displacement_models = fit_displacement_models(abstracted_log)
    return abstracted_log, replace(model, displacement_models=displacement_models)


def learn_symbolic_model(
    log: Log, seed: int, config: LearningConfig = DEFAULT_CONFIG
) -> SymbolicModel:
    """Learn predicates and operators from `log`, without a world model."""
    _, model = run_pipeline(log, seed, config=config)
    return model


def learn_updated_model(
    previous_model: SymbolicModel, log: Log, seed: int, config: LearningConfig = DEFAULT_CONFIG
) -> SymbolicModel:
    """Revise `previous_model` on `log`, which must begin with the episodes it was learned from."""
    _, model = run_pipeline(log, seed, previous_model=previous_model, config=config)
    return model


def _check_has_actions(log: Log) -> None:
    if not any(log.actions):
        raise DeepsymError(
            f"{log.source}: there is nothing to learn, because it has no action with a scene "
            "after it"
        )


def _reuse_fluents(
    log: Log, previous_model: SymbolicModel
) -> tuple[Trajectories, FluentClassifiers]:
    """Preprocess `log` for the fluents of `previous_model`, whose meanings an update preserves."""
    fluents = previous_model.abstraction.fluents
    return preprocess_log(log, fluents.schema), fluents
