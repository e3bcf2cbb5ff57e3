"""The in-memory log that every reader produces and the learner consumes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from affordance.data.observations import (
    ObservationTable,
    compute_presence_mask,
    describe_value_type,
)
from affordance.data.scene import (
    FACTS,
    TIME,
    Scene,
    format_choices,
    get_object_names,
    parse_scene_facts,
)
from affordance.data.up_direction import Direction, is_same_direction, merge_up_directions
from affordance.data.validation import ArityChecker, prefix_errors
from planner.core.atoms import Action, State, parse_atom
from planner.core.errors import DeepsymError

MAX_OBJECTS = 100
"""The maximum number of objects with features in one episode."""


@dataclass(frozen=True, eq=False)
class FrameTable:
    """The frames observed during skills, in chronological order."""

    observations: ObservationTable
    scene_index: np.ndarray
    """The scene from which each frame's action starts. Sorted, shape (frame_count,)."""
    time: np.ndarray
    """Seconds since the skill began, or NaN. Shape (frame_count,)."""

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, FrameTable)
            and self.observations == other.observations
            and np.array_equal(self.scene_index, other.scene_index)
            and np.allclose(self.time, other.time, rtol=0, atol=1e-6, equal_nan=True)
        )


@dataclass(frozen=True)
class DiscretizedSkill:
    """A skill with fixed numeric arguments, which the learner treats as a separate skill."""

    skill: str
    arguments: Mapping[str, float]


@dataclass(frozen=True)
class Episode:
    """A sequence of actions, with one more scene than actions.

    `frames[step]`, if given, are the scenes observed during `actions[step]`.
    """

    scenes: Sequence[Scene]
    actions: Sequence[Action]
    frames: Sequence[Sequence[Scene]] = ()


@dataclass(frozen=True, eq=False)
class Log:
    """Concatenated episodes.

    Scene `s` belongs to `episode[s]`, and `actions[s]` leads from it to scene `s + 1`. The last
    scene of an episode has the action None. A feature that is observed only after an action, never
    in an episode's first scene nor before any action, is that action's measured effect.
    """

    names: Sequence[str]
    """The name of each episode."""
    objects: Sequence[tuple[str, ...]]
    """The sorted object names of each episode, which define its object indices.

    An object that only facts mention is included.
    """
    episode: np.ndarray
    actions: Sequence[Action | None]
    observations: ObservationTable
    facts: Sequence[State]
    frame_table: FrameTable | None = None
    variants: Mapping[str, DiscretizedSkill] = field(default_factory=dict)
    source: str = "the log"
    """The name of the log in error messages."""
    up: Direction | None = None
    """The vertical direction in the reference frame of the positions, or None if unstated."""

    @classmethod
    def of(
        cls, episodes: Iterable[Episode], variants: Mapping[str, DiscretizedSkill] | None = None
    ) -> "Log":
        """Validate in-memory episodes and concatenate them."""
        builder = _LogBuilder()
        for episode in episodes:
            builder.add_episode(episode)
        return builder.build_log(variants or {}).validate()

    @classmethod
    def join(cls, logs: Iterable["Log"]) -> "Log":
        """Concatenate `logs`. If two episodes share a name, all are renamed to their index."""
        logs = list(logs)
        if len(logs) < 2:
            return logs[0] if logs else cls.of([])
        arity_checker = ArityChecker()
        variants: dict[str, DiscretizedSkill] = {}
        for log in logs:
            with prefix_errors(log.source):
                for action in sorted(set(filter(None, log.actions))):
                    arity_checker.check_action(action, action[1:], log.source)
                arity_checker.check_facts(frozenset().union(*set(log.facts)), log.source)
                for name, variant in log.variants.items():
                    add_variant(variants, name, variant)
        sources = [log.source for log in logs]
        observations = ObservationTable.join([log.observations for log in logs], sources)
        names = [name for log in logs for name in log.names]
        if len(set(names)) < len(names):
            names = [str(index) for index in range(len(names))]
        episode_offsets = np.cumsum([0, *(len(log.names) for log in logs[:-1])])
        episode_indices = [
            log.episode + offset for log, offset in zip(logs, episode_offsets, strict=True)
        ]
        return cls(
            names=names,
            objects=[object_names for log in logs for object_names in log.objects],
            episode=np.concatenate(episode_indices),
            actions=[action for log in logs for action in log.actions],
            observations=observations,
            facts=[facts for log in logs for facts in log.facts],
            frame_table=_join_frame_tables(logs, observations.rows.shape[1]),
            variants=variants,
            source=format_choices(dict.fromkeys(sources), max_count=3),
            up=merge_up_directions((log.source, log.up) for log in logs),
        ).validate()

    def select(self, episodes: Iterable[int] | np.ndarray) -> "Log":
        """Return the episodes with the given indices, in that order, or those of a boolean mask."""
        selector = episodes if isinstance(episodes, np.ndarray) else list(episodes)
        source_episodes = np.arange(len(self.names))[selector]
        scenes, episode_of_scene = _find_group_members(self.episode, source_episodes)
        return self._select_scenes(scenes, episode_of_scene, source_episodes)

    def drop_steps(self, steps: np.ndarray) -> tuple["Log", np.ndarray]:
        """Remove the actions that start from the scene indices `steps`.

        An episode is split at each removed action. A scene left without any step is removed too.

        Returns:
            The new log, and the index in this log of each of its scenes.
        """
        has_action = np.array([action is not None for action in self.actions], bool)
        was_isolated = ~has_action & ~np.append(False, has_action[:-1])
        has_action[steps] = False
        has_predecessor = np.append(False, has_action[:-1])
        scenes = np.flatnonzero(has_action | has_predecessor | was_isolated)
        is_first = ~has_predecessor[scenes]
        source_episodes = self.episode[scenes[is_first]]
        first_steps = scenes[is_first] - np.searchsorted(self.episode, source_episodes)
        frame_table = self.frame_table
        if frame_table:
            frames = np.flatnonzero(has_action[frame_table.scene_index])
            frame_table = FrameTable(
                frame_table.observations.select_scenes(frames),
                frame_table.scene_index[frames],
                frame_table.time[frames],
            )
        actions = [
            action if is_kept else None
            for action, is_kept in zip(self.actions, has_action, strict=True)
        ]
        log = replace(self, actions=actions, frame_table=frame_table)
        log = log._select_scenes(scenes, np.cumsum(is_first) - 1, source_episodes)
        names = [
            f"{name} from step {step}" if step else name
            for name, step in zip(log.names, first_steps, strict=True)
        ]
        return replace(log, names=names), scenes

    def _select_scenes(
        self, scenes: np.ndarray, episode_of_scene: np.ndarray, source_episodes: np.ndarray
    ) -> "Log":
        """Return a log of the scene indices `scenes`.

        Args:
            scenes: Indices into this log, shape (new_scene_count,).
            episode_of_scene: The new episode of each scene, shape (new_scene_count,).
            source_episodes: The episode of this log that gives each new one its name and objects.
        """
        objects = [self.objects[index] for index in source_episodes]
        object_count = max(map(len, objects), default=0)
        frame_table = None
        if self.frame_table:
            frames, scene_of_frame = _find_group_members(self.frame_table.scene_index, scenes)
            if len(frames):
                observations = self.frame_table.observations.select_scenes(frames)
                frame_table = FrameTable(
                    observations.resize_objects(object_count),
                    scene_of_frame,
                    self.frame_table.time[frames],
                )
        return replace(
            self,
            names=[self.names[index] for index in source_episodes],
            objects=objects,
            episode=episode_of_scene,
            actions=[self.actions[index] for index in scenes],
            observations=self.observations.select_scenes(scenes).resize_objects(object_count),
            facts=[self.facts[index] for index in scenes],
            frame_table=frame_table,
        )

    def get_scene(self, index: int) -> Scene:
        """Return scene `index`, with its facts if it has any."""
        scene = self.observations.get_scene(index, self.objects[self.episode[index]])
        return {**scene, FACTS: sorted(self.facts[index])} if self.facts[index] else scene

    def get_frames(self, index: int) -> list[Scene]:
        """Return the frames of the action that starts from scene `index`, with `TIME` if known."""
        if not self.frame_table:
            return []
        object_names = self.objects[self.episode[index]]
        start, end = np.searchsorted(self.frame_table.scene_index, [index, index + 1])
        frames: list[Scene] = []
        for frame_index in range(start, end):
            frame = self.frame_table.observations.get_scene(frame_index, object_names)
            time = self.frame_table.time[frame_index]
            frames.append(frame if np.isnan(time) else {**frame, TIME: time.item()})
        return frames

    def episodes(self) -> Iterator[Episode]:
        """Yield each episode. This is the inverse of `Log.of`."""
        bounds = np.searchsorted(self.episode, np.arange(len(self.names) + 1))
        for start, end in pairwise(bounds):
            indices = range(start, end)
            yield Episode(
                [self.get_scene(index) for index in indices],
                [action for action in self.actions[start:end] if action],
                [self.get_frames(index) for index in indices[:-1]] if self.frame_table else (),
            )

    def validate(self) -> "Log":
        """Return this log, after checking its frames' feature types and `MAX_OBJECTS`."""
        _check_frame_types(self)
        _check_object_count(self)
        return self

    def __eq__(self, other: object) -> bool:
        """Compare the content of both logs, ignoring `source`."""
        return (
            isinstance(other, Log)
            and np.array_equal(self.episode, other.episode)
            and list(self.names) == list(other.names)
            and list(self.objects) == list(other.objects)
            and list(self.actions) == list(other.actions)
            and list(self.facts) == list(other.facts)
            and self.observations == other.observations
            and self.frame_table == other.frame_table
            and self.variants == other.variants
            and is_same_direction(self.up, other.up)
        )


def find_repeated_argument_steps(log: Log) -> np.ndarray:
    """Return the indices of the scenes whose action names an object more than once."""
    return np.flatnonzero(
        [action is not None and len(set(action[1:])) < len(action) - 1 for action in log.actions]
    )


def add_variant(
    variants: dict[str, DiscretizedSkill], name: str, variant: DiscretizedSkill
) -> None:
    """Set `variants[name]`, unless it has a different value, which is an error."""
    existing = variants.setdefault(name, variant)
    if existing != variant:
        raise DeepsymError(
            f"{name!r} stands for {variant} here, but for {existing} before. Bin both alike"
        )


class _LogBuilder:
    """Validates episodes one at a time, and accumulates the fields of a `Log`."""

    def __init__(self) -> None:
        self._arity_checker = ArityChecker()
        self._objects: list[tuple[str, ...]] = []
        self._scenes: list[Scene] = []
        self._facts: list[State] = []
        self._actions: list[Action | None] = []
        self._episode_of_scene: list[int] = []
        self._frames: list[Scene] = []
        self._scene_of_frame: list[int] = []
        self._frame_times: list[float] = []

    def add_episode(self, episode: Episode) -> None:
        episode_index = len(self._objects)
        location = f"episode {episode_index}"
        with prefix_errors(location):
            _check_episode_structure(episode)
            object_names: set[str] = set()
            for scenes in (episode.scenes, *episode.frames):
                object_names.update(*map(get_object_names, scenes))
            facts = [parse_scene_facts(scene) for scene in episode.scenes]
            atoms = frozenset().union(*facts)
            self._arity_checker.check_facts(atoms, location)
        object_names.update(*(atom[1:] for atom in atoms))
        self._objects.append(tuple(sorted(object_names)))
        for step in range(len(episode.actions)):
            self._add_step(episode, step, f"{location}, step {step}")
        self._actions.append(None)
        self._scenes += episode.scenes
        self._facts += facts
        self._episode_of_scene += [episode_index] * len(episode.scenes)

    def build_log(self, variants: Mapping[str, DiscretizedSkill]) -> Log:
        scene_objects = [self._objects[index] for index in self._episode_of_scene]
        observations = ObservationTable.from_scenes(self._scenes, scene_objects, self._locate_scene)
        frame_table = None
        if self._frames:
            frame_objects = [scene_objects[index] for index in self._scene_of_frame]
            frames = ObservationTable.from_scenes(self._frames, frame_objects, self._locate_frame)
            frame_table = FrameTable(
                frames.resize_objects(observations.rows.shape[1]),
                np.array(self._scene_of_frame),
                np.array(self._frame_times),
            )
        return Log(
            names=[str(index) for index in range(len(self._objects))],
            objects=self._objects,
            episode=np.array(self._episode_of_scene, int),
            actions=self._actions,
            observations=observations,
            facts=self._facts,
            frame_table=frame_table,
            variants=variants,
        )

    def _add_step(self, episode: Episode, step: int, location: str) -> None:
        with prefix_errors(location):
            action = parse_atom(episode.actions[step])
            self._arity_checker.check_action(action, self._objects[-1], location)
            self._actions.append(action)
            for frame in episode.frames[step] if episode.frames else ():
                elapsed_seconds = _get_time(frame, np.nan) - _get_time(episode.scenes[step], 0.0)
                self._frames.append(frame)
                self._scene_of_frame.append(len(self._scenes) + step)
                self._frame_times.append(elapsed_seconds)

    def _locate_scene(self, scene_index: int) -> str:
        episode_index = self._episode_of_scene[scene_index]
        step = scene_index - self._episode_of_scene.index(episode_index)
        return f"episode {episode_index}, step {step}"

    def _locate_frame(self, frame_index: int) -> str:
        return f"a frame of {self._locate_scene(self._scene_of_frame[frame_index])}"


def _join_frame_tables(logs: Sequence[Log], object_count: int) -> FrameTable | None:
    """Return the frames of the concatenated `logs`, with `object_count` objects per frame."""
    tables, sources, scene_indices = [], [], []
    scene_offset = 0
    for log in logs:
        if log.frame_table:
            tables.append(log.frame_table)
            sources.append(log.source)
            scene_indices.append(log.frame_table.scene_index + scene_offset)
        scene_offset += len(log.actions)
    if not tables:
        return None
    observations = ObservationTable.join([table.observations for table in tables], sources)
    return FrameTable(
        observations.resize_objects(object_count),
        np.concatenate(scene_indices),
        np.concatenate([table.time for table in tables]),
    )


def _check_frame_types(log: Log) -> None:
    if not log.frame_table:
        return
    for feature, column in log.frame_table.observations.columns.items():
        scene_type = describe_value_type(log.observations.columns.get(feature, column)[0])
        frame_type = describe_value_type(column[0])
        if scene_type != frame_type:
            raise DeepsymError(
                f"{log.source}: {feature!r} is {scene_type} in the scenes, "
                f"but {frame_type} in the frames"
            )


def _check_object_count(log: Log) -> None:
    rows, columns = log.observations.rows, log.observations.columns
    if rows.shape[1] <= MAX_OBJECTS or not columns:
        return
    row_has_feature = np.any([compute_presence_mask(column) for column in columns.values()], axis=0)
    object_has_feature = np.append(row_has_feature, False)[rows]
    episode_starts = np.searchsorted(log.episode, np.arange(len(log.names)))
    counts = np.logical_or.reduceat(object_has_feature, episode_starts).sum(axis=1)
    if counts.max() > MAX_OBJECTS:
        raise DeepsymError(
            f"{log.source}: episode {log.names[counts.argmax()]} has {counts.max()} objects with "
            f"features, past the limit of {MAX_OBJECTS}. Leave out those that the skills never "
            "touch"
        )


def _check_episode_structure(episode: Episode) -> None:
    if not isinstance(episode, Episode):
        raise DeepsymError(f"expected an Episode(scenes, actions), not a {type(episode).__name__}")
    action_count = len(episode.actions)
    if len(episode.scenes) != action_count + 1:
        raise DeepsymError(
            f"{action_count} action(s) need {action_count + 1} scene(s), one before and one "
            f"after, not {len(episode.scenes)}"
        )
    if len(episode.frames) not in (0, action_count):
        raise DeepsymError(
            f"give one list of frames for each of the {action_count} action(s) or none, "
            f"not {len(episode.frames)}"
        )
    if not all(isinstance(action, str | Sequence) for action in episode.actions):
        raise DeepsymError('write each action as "name(a, b)" or ("name", "a", "b")')


def _get_time(scene: Scene, default: float) -> float:
    try:
        return default if scene.get(TIME) is None else float(scene[TIME])
    except (TypeError, ValueError) as error:
        raise DeepsymError(f"{TIME} must be a number of seconds, not {scene[TIME]!r}") from error


def _find_group_members(
    sorted_groups: np.ndarray, selected_groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Find the elements of `sorted_groups` that equal each of `selected_groups` in turn.

    Returns:
        Their indices into `sorted_groups`, and their indices into `selected_groups`.
    """
    starts = np.searchsorted(sorted_groups, selected_groups)
    counts = np.searchsorted(sorted_groups, selected_groups, side="right") - starts
    selection_index = np.repeat(np.arange(len(selected_groups)), counts)
    offsets = starts - (np.cumsum(counts) - counts)
    return np.arange(len(selection_index)) + offsets[selection_index], selection_index
