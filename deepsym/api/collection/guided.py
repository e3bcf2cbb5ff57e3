"""Collection guided by a model: connects a robot to the explorers in `affordance.exploration`."""

import logging
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from affordance.abstraction.symbolic_model import SymbolicModel
from affordance.data.log import Episode, Log
from affordance.data.scene import Scene
from affordance.exploration.active.config import ActiveExplorerConfig
from affordance.exploration.active.curve import Stage
from affordance.exploration.active.explorer import ActiveExplorer
from affordance.exploration.base import RobotCapabilities
from affordance.exploration.constraints import SafetyFilter
from affordance.exploration.drift.config import DriftExplorerConfig
from affordance.exploration.drift.explorer import DriftExplorer
from affordance.pipeline import learn_symbolic_model
from deepsym.api.collection.loop import CollectionLoop
from deepsym.api.training_log import read_usable_log
from deepsym.model import Model, load
from deepsym.storage.directory import MANIFEST
from domains.robot.episodes import explore_randomly, explore_safely
from domains.robot.protocol import Robot, is_action_allowed, is_simulated
from planner.core.atoms import Action
from planner.core.errors import DeepsymError


@dataclass(frozen=True)
class ExplorationConfig:
    """The resolved `start`, `goal` and `avoid` arguments of `collect`."""

    initial_log: Log | None
    initial_model: SymbolicModel | None
    goal: Scene | str | None
    safety_filter: SafetyFilter | None

    @classmethod
    def from_arguments(
        cls, start: Any, goal: Scene | str | None, avoid: str | None, seed: int, is_retest: bool
    ) -> "ExplorationConfig":
        """Load `start`. If it is a log and a model is required, learn one with `seed`."""
        if goal is not None and not isinstance(goal, str | Mapping):
            raise DeepsymError(f"a goal is a scene or a formula, not a {type(goal).__name__}")
        log, model = _load_start(start)
        if avoid is None and not is_retest:
            return cls(log, model, goal, None)
        if log is None and is_retest:
            raise DeepsymError("a retest needs start: the model whose rules are to be tested")
        if log is None:
            raise DeepsymError(
                "avoid needs start, a model or a log: without one its symbols mean nothing, and "
                "no action's effect is known. Until then, let the robot's allows() decline what "
                "must not be tried"
            )
        model = model or learn_symbolic_model(log, seed)
        return cls(log, model, goal, None if avoid is None else SafetyFilter(model, avoid))

    @property
    def initial_interaction_count(self) -> int | None:
        return sum(map(bool, self.initial_log.actions)) if self.initial_log else None

    def run_filtered_explorer(self, loop: CollectionLoop) -> None:
        """Run the loop's own explorer, restricted to the actions that pass the safety filter."""
        explorer = loop.runner.explorer
        if self.safety_filter:
            explorer = partial(explore_safely, explorer, self.safety_filter.create_action_check)
        loop.run_guided_episodes(explorer)

    def run_active_explorer(
        self, loop: CollectionLoop, on_stage: Callable[[Stage], object] | None
    ) -> None:
        """Run an `ActiveExplorer`, and pass each point of its learning curve to `on_stage`."""
        explorer = ActiveExplorer(
            ActiveExplorerConfig(),
            loop.runner.seed,
            loop.episode_length,
            self.goal,
            self.safety_filter,
            self.initial_model,
        )
        logs = [self.initial_log] if self.initial_log else []
        if loop.store.interaction_count:
            # The initial model has not seen the resumed episodes, so a new one is learned.
            explorer.warm_start(Log.join([*logs, loop.store.join_logs()]))
        elif logs:
            explorer.warm_start(Log.join(logs), self.initial_model)

        def update_explorer(episode: Episode) -> None:
            stage = explorer.update(episode)
            if stage and on_stage:
                on_stage(stage)

        choose_action = partial(_choose_action, explorer)
        loop.run_guided_episodes(choose_action, update_explorer, explorer.has_converged)
        if explorer.goal_error:
            logger = logging.getLogger("deepsym")
            logger.warning("the goal was never pursued: %s", explorer.goal_error)

    def run_drift_explorer(self, loop: CollectionLoop) -> None:
        """Run a `DriftExplorer` on the initial model."""
        assert self.initial_log and self.initial_model
        model_skills = self.initial_model.domain.skills
        robot_skills = loop.provider.robot.skills
        if not model_skills.items() & robot_skills.items():
            raise DeepsymError(
                f"the robot has none of the model's skills {dict(model_skills)}. "
                f"It has {dict(robot_skills)}"
            )
        resumed_episodes = loop.store.join_logs().episodes() if loop.store.interaction_count else ()
        explorer = DriftExplorer(
            DriftExplorerConfig(),
            self.initial_log,
            self.initial_model,
            loop.runner.seed,
            self.safety_filter,
            resumed_episodes,
        )
        choose_action = partial(_choose_action, explorer)
        loop.run_guided_episodes(choose_action, explorer.update, explorer.has_converged)


def _load_start(start: Any) -> tuple[Log | None, SymbolicModel | None]:
    """Return the log of `start`, and its symbolic model if it is a model or a model's directory."""
    if start is None:
        return None, None
    if isinstance(start, str | os.PathLike) and (Path(start).expanduser() / MANIFEST).is_file():
        start = load(start)
    if isinstance(start, Model):
        return start.log, start.symbolic_model
    return read_usable_log(start), None


def _choose_action(
    explorer: ActiveExplorer | DriftExplorer,
    robot: Robot,
    episode: Episode,
    rng: np.random.Generator,
) -> Action | None:
    """Adapt `explorer` to the `Explorer` signature, in which it receives the robot itself."""

    def is_allowed(action: Action) -> bool:
        return is_action_allowed(robot, *action)

    capabilities = RobotCapabilities(
        skills=robot.skills,
        is_allowed=is_allowed if hasattr(robot, "allows") else None,
        can_reset=hasattr(robot, "reset"),
        is_simulated=is_simulated(robot),
        sample_random_action=partial(explore_randomly, robot),
    )
    return explorer.choose_action(capabilities, episode, rng)
