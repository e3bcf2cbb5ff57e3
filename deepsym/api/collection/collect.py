"""Collection of a log, in parallel if the robot is simulated, with checkpoints."""

import math
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from affordance.data.log import Log
from affordance.data.scene import Scene
from affordance.io.output_limits import check_output_limits
from deepsym.api.collection.checkpoints import CheckpointStore
from deepsym.api.collection.loop import CollectionLoop
from deepsym.errors import describe_error
from deepsym.parallel.robot_provider import (
    ProgressCallback,
    RobotLike,
    RobotProvider,
    check_counts,
    get_stable_name,
)
from domains.robot.episodes import EpisodeRunner, Explorer, explore_randomly
from domains.robot.interface import check_methods, check_skill_signature
from domains.robot.safety import ensure_stopped
from planner.core.errors import DeepsymError

if TYPE_CHECKING:
    from affordance.exploration.active.curve import Stage

DEFAULT_EPISODE_LENGTH = 15
STORED_EXPLORER_NAMES = {"random": "explore_randomly", "curious": "curious", "retest": "retest"}
"""The name of each `explore` option in a checkpoint's settings. Changing one prevents resuming."""
ADAPTIVE_EXPLORERS = ("curious", "retest")


class CollectionError(DeepsymError):
    """An error ended the collection. `log` holds the interactions until then."""

    def __init__(self, message: str, log: Log) -> None:
        super().__init__(message)
        self.log = log


def collect(
    robot: RobotLike,
    interactions: int,
    *,
    explore: str | Explorer = "random",
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    frames: bool = True,
    progress: ProgressCallback | None = None,
    episode_length: int = DEFAULT_EPISODE_LENGTH,
    start: Any = None,
    goal: Scene | str | None = None,
    avoid: str | None = None,
    stop_early: bool = True,
    on_stage: Callable[["Stage"], object] | None = None,
) -> Log:
    """Explore with a robot, and return the new log.

    A simulated robot with `reset`, given as a factory or a name, runs in parallel, and its log
    does not depend on the number of workers. Any other robot, and any exploration that a model
    guides, runs in this process.

    Args:
        robot: A robot, a function that creates one, or a name for `open_robot`.
        interactions: The number of actions to try.
        explore: "random", "curious", "retest", or a function that chooses each action.
        seed: Determines the scenes and the choices.
        out: The file to write. Until the log is complete, episodes are stored in the directory
            `OUT.partial`, and the same call resumes from them.
        workers: The number of processes. The default is one per core.
        cluster: The address of a Dask scheduler, to use in place of local processes.
        frames: Whether to record the scenes during each motion.
        progress: Called with the completed and the total interaction count.
        episode_length: The maximum number of actions between two resets.
        start: A model, its directory, or a log. Curious exploration continues from it, a retest
            searches for its rules that no longer hold, and `avoid` uses its symbols.
        goal: A scene or formula that curious exploration works toward.
        avoid: A formula that must not become true.
        stop_early: End curious exploration or a retest once little is left to learn.
        on_stage: Called with each point of the learning curve of curious exploration.

    Raises:
        CollectionError: The robot or the explorer raised an error.
    """
    check_counts(1, interactions=interactions, workers=workers, episode_length=episode_length)
    check_counts(0, seed=seed)
    is_adaptive = explore in ADAPTIVE_EXPLORERS
    is_guided = is_adaptive or avoid is not None
    is_parallel = bool(cluster) or (workers or 1) > 1
    _check_exploration_options(explore, start, goal, is_guided, is_parallel)

    explorer_name = (
        get_stable_name(explore) if callable(explore) else STORED_EXPLORER_NAMES[explore]
    )
    settings = {
        "robot": get_stable_name(robot),
        "interactions": int(interactions),
        "seed": int(seed),
        "frames": frames,
        "explorer": explorer_name,
        "episode_length": int(episode_length),
        "avoid": avoid,
        "start": None,
    }

    def report_progress(interaction_count: int) -> None:
        if progress:
            progress(interaction_count, interactions)

    # The store checks `out` first, because loading `start` may include a slow training.
    store = CheckpointStore(Path(out).expanduser() if out else None, settings, report_progress)
    guidance = None
    if is_guided:
        # Imported here, so that unguided collection does not load the learner.
        from deepsym.api.collection.guided import ExplorationConfig

        guidance = ExplorationConfig.from_arguments(start, goal, avoid, seed, explore == "retest")
        settings["start"] = guidance.initial_interaction_count

    check_first_scene = None
    if out:
        full_scene_count = interactions + math.ceil(interactions / episode_length)
        min_scene_count = 1 if is_adaptive and stop_early else full_scene_count
        check_first_scene = partial(check_output_limits, Path(out).suffix.lower(), min_scene_count)
    explorer = explore if callable(explore) else explore_randomly
    runner = EpisodeRunner(seed, frames, explorer, check_first_scene)

    with RobotProvider.open(robot) as provider:
        provider.check_workers(workers, cluster)
        check_methods(provider.robot, ["reset"])
        for skill in provider.robot.skills:
            check_skill_signature(provider.robot, skill, {})
        loop = CollectionLoop(provider, store, runner, interactions, episode_length, stop_early)
        store.open()
        try:
            if not guidance:
                loop.run_independent_episodes(workers, cluster)
            elif explore == "curious":
                guidance.run_active_explorer(loop, on_stage)
            elif explore == "retest":
                guidance.run_drift_explorer(loop)
            else:
                guidance.run_filtered_explorer(loop)
        except KeyboardInterrupt as interrupt:
            ensure_stopped(provider.robot)
            interrupt.add_note(store.abort())
            raise
        except Exception as error:
            ensure_stopped(provider.robot)
            message = f"collection stopped: {describe_error(error)}. {store.abort()}"
            raise CollectionError(message, store.join_logs()) from error
    return store.finish()


def _check_exploration_options(
    explore: str | Explorer, start: Any, goal: Any, is_guided: bool, is_parallel: bool
) -> None:
    if explore not in ("random", *ADAPTIVE_EXPLORERS) and not callable(explore):
        raise DeepsymError(
            f"explore is {explore!r}: choose 'random', 'curious' or 'retest', or give a function"
        )
    if goal is not None and explore != "curious":
        raise DeepsymError("only curious exploration has a use for a goal")
    if start is not None and not is_guided:
        raise DeepsymError("only curious exploration, a retest and avoid have a use for start")
    if is_guided and is_parallel:
        raise DeepsymError(
            "curious exploration, a retest, and any with avoid, run on one worker only"
        )
