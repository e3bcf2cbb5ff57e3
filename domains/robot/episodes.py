"""Running one exploration episode: choose an action, execute it, and observe."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from affordance.data.log import Episode, Log
from affordance.data.scene import Scene
from affordance.data.scene_copy import copy_scene
from affordance.data.validation import ArityChecker
from domains.robot.log_limits import check_latest_step, check_scene
from domains.robot.protocol import Robot, is_action_allowed, is_simulated
from domains.robot.safety import reset_robot, start_skill
from domains.robot.scene_checks import get_mentioned_objects
from planner.core.atoms import Action, format_atom
from planner.core.errors import DeepsymError

Explorer = Callable[[Robot, Episode, np.random.Generator], Action | None]
"""Returns the next action of an episode, or None to end it. It may call the robot's `allows`."""

MAX_SAMPLING_ATTEMPTS = 300


# An interrupted collection stores this function's name, and resumes only under the same name.
def explore_randomly(robot: Robot, episode: Episode, rng: np.random.Generator) -> Action:
    """Sample a skill and its objects uniformly.

    Every second step resamples until the robot allows the action. The log then shows when skills
    decline, yet at least half of it shows their effects.
    """
    objects = get_mentioned_objects(episode.scenes[-1])
    skills = sorted(skill for skill, arity in robot.skills.items() if arity <= len(objects))
    if not skills:
        raise DeepsymError(
            f"the robot sees {len(objects)} object(s), too few for its skills {dict(robot.skills)}"
        )
    accepts_any_action = len(episode.actions) % 2 == 0
    for _ in range(MAX_SAMPLING_ATTEMPTS):
        skill = skills[rng.integers(len(skills))]
        object_indices = rng.permutation(len(objects))[: robot.skills[skill]]
        action = (skill, *(objects[index] for index in object_indices))
        if accepts_any_action or is_action_allowed(robot, *action):
            break
    return action


def explore_safely(
    explorer: Explorer,
    create_filter: Callable[[Episode], Callable[[Action], bool]],
    robot: Robot,
    episode: Episode,
    rng: np.random.Generator,
) -> Action | None:
    """Return the first action of `explorer` that passes `create_filter(episode)`, or None."""
    is_safe = create_filter(episode)
    for _ in range(MAX_SAMPLING_ATTEMPTS):
        action = explorer(robot, episode, rng)
        if action and is_safe(action):
            return action
    return None


def try_action(robot: Robot, action: Action, frames: bool = True) -> list[Scene]:
    """Execute `action` unless the robot declines it. Any interruption stops the robot.

    Returns:
        The frames of the motion, or no frames if `frames` is False.
    """
    if robot.skills.get(action[0]) != len(action) - 1:
        raise DeepsymError(
            f"the explorer chose {format_atom(action)}, "
            f"but the robot's skills are {dict(robot.skills)}"
        )
    ArityChecker().check_action(action, action[1:], "the explorer")
    if not is_action_allowed(robot, *action):
        return []
    with start_skill(robot, *action) as motion:
        # The iterator must be consumed even without `frames`, since that drives the motion.
        return [copy_scene(frame) for frame in motion if frames]


@dataclass(frozen=True)
class EpisodeRunner:
    """Runs episodes that depend only on the seed and their index, so any worker may run any."""

    seed: int = 0
    frames: bool = True
    """Whether to record the frames of each motion."""
    explorer: Explorer = explore_randomly
    check_first_scene: Callable[[Scene], None] | None = None
    """Called with the first scene of episode 0, before any skill."""

    def iterate_episode(self, robot: Robot, index: int, length: int) -> Iterator[Episode]:
        """Yield the episode after its first observation, and after each of `length` actions."""
        seed_sequence = np.random.SeedSequence((self.seed, index))
        scene_seed, explorer_seed = seed_sequence.generate_state(2).tolist()
        rng = np.random.default_rng(explorer_seed)
        reset_robot(robot, scene_seed // 2)
        first_scene = copy_scene(robot.observe())
        episode = Episode([first_scene], [], [])
        check_scene(first_scene)
        if index == 0 and self.check_first_scene:
            self.check_first_scene(first_scene)
        yield episode
        for _ in range(length):
            action = self.explorer(robot, episode, rng)
            if action is None:
                return
            frames = try_action(robot, action, self.frames)
            scene = copy_scene(robot.observe())
            episode = Episode(
                [*episode.scenes, scene], [*episode.actions, action], [*episode.frames, frames]
            )
            if not is_simulated(robot):
                check_latest_step(episode)
            yield episode

    def run_episode(self, robot: Robot, index: int, length: int) -> tuple[int, Log]:
        """Return `index` and the log of the complete episode."""
        [episode] = deque(self.iterate_episode(robot, index, length), maxlen=1)
        return index, Log.of([episode])
