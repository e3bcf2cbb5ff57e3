"""The loops over episodes: on any number of workers, or step by step for a stateful explorer."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace

from affordance.data.log import Episode
from deepsym.api.collection.checkpoints import CheckpointStore
from deepsym.parallel.robot_provider import RobotProvider
from domains.robot.episodes import EpisodeRunner, Explorer
from planner.core.errors import DeepsymError

MAX_EMPTY_EPISODE_COUNT = 20
"""Consecutive resets after which the explorer may find no safe action."""


@dataclass(frozen=True)
class CollectionLoop:
    """Runs episodes until `store` holds `interactions` interactions."""

    provider: RobotProvider
    store: CheckpointStore
    runner: EpisodeRunner
    interactions: int
    episode_length: int
    stop_early: bool

    def run_independent_episodes(self, workers: int | None, cluster: str | None) -> None:
        """Run the runner's own explorer, in parallel if the robot is repeatable."""
        if self.provider.is_repeatable:
            jobs = self.store.list_missing_episodes(self.interactions, self.episode_length)
            results = self.provider.map_jobs(self.runner.run_episode, jobs, workers, cluster)
            with closing(results):
                for index, log in results:
                    self.store.save_episode(index, log)
        else:
            for index, length in self._iterate_remaining_episodes():
                prefixes = self.runner.iterate_episode(self.provider.robot, index, length)
                self.store.record_episode(index, prefixes)

    def run_guided_episodes(
        self,
        explorer: Explorer,
        on_observation: Callable[[Episode], object] = lambda _: None,
        has_converged: Callable[[], bool] = lambda: False,
    ) -> None:
        """Run `explorer` in this process.

        Args:
            explorer: Chooses each action, or ends the episode with None.
            on_observation: Called with the episode so far, after each observation.
            has_converged: Ends the collection, if `stop_early` is set.
        """
        robot = self.provider.robot
        runner = replace(self.runner, explorer=explorer)

        def iterate_prefixes(index: int, length: int) -> Iterator[Episode]:
            for episode in runner.iterate_episode(robot, index, length):
                # Each step is stored before anything is learned from it.
                yield episode
                on_observation(episode)
                if self.stop_early and has_converged():
                    return

        use_journal = not self.provider.is_repeatable
        max_empty_count = MAX_EMPTY_EPISODE_COUNT if hasattr(robot, "reset") else 1
        empty_count = 0
        for index, length in self._iterate_remaining_episodes():
            self.store.record_episode(index, iterate_prefixes(index, length), use_journal)
            if self.stop_early and has_converged():
                return
            empty_count = 0 if index in self.store.logs else empty_count + 1
            if empty_count >= max_empty_count:
                raise DeepsymError(
                    "by the rules, no action keeps clear of what is to be avoided, "
                    "or leads out of it"
                )

    def _iterate_remaining_episodes(self) -> Iterator[tuple[int, int]]:
        return self.store.iterate_remaining_episodes(self.interactions, self.episode_length)
