"""Assembling a `Log` from the standard table, which has one row per object per step.

Every other layout is first converted to this one.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from affordance.data.log import DiscretizedSkill, FrameTable, Log
from affordance.data.observations import ObservationTable, drop_empty_columns
from affordance.data.scene import is_feature
from affordance.data.validation import ArityChecker, prefix_errors
from affordance.io.standard.atoms import (
    read_action_codes,
    read_facts,
    read_variants,
    resolve_scene_actions,
)
from affordance.io.standard.columns import check_columns
from affordance.io.standard.objects import ObjectIndex, index_objects
from affordance.io.standard.steps import TimeIndex, find_run_starts
from affordance.io.standard.vertical import read_up_direction
from affordance.io.tables.features import read_feature, read_features
from affordance.io.tables.table import FILE, Table, find_first_index
from affordance.io.tables.times import parse_seconds
from planner.core.atoms import Action, State
from planner.core.errors import DeepsymError


def assemble_log(
    table: Table,
    columns: Mapping[str, np.ndarray] | None = None,
    variants: Mapping[str, DiscretizedSkill] | None = None,
) -> Log:
    """Return the log in `table`. The arguments are those of `assemble_with_sources`."""
    return assemble_with_sources(table, columns, variants)[0]


def assemble_with_sources(
    table: Table,
    columns: Mapping[str, np.ndarray] | None = None,
    variants: Mapping[str, DiscretizedSkill] | None = None,
) -> tuple[Log, np.ndarray]:
    """Convert the standard table to a log. An episode is split at a missing step or action.

    Args:
        table: The standard table.
        columns: The features of its rows, if they have already been read.
        variants: Discretized skills in addition to those that `table` declares.

    Returns:
        The log, and each episode's index into `table.origins`, shape (episode_count,).
    """
    check_columns(table)
    if not len(table):
        raise DeepsymError(f"{table.source} has no rows")
    time_index = TimeIndex.from_table(table)
    scene_samples, scene_of_sample = _index_scenes(table, time_index)
    scene_count = len(scene_samples)
    scene_of_row = scene_of_sample[time_index.sample_of_row]
    episode_of_scene = time_index.episode[scene_samples]

    row_codes, actions = read_action_codes(table)
    action_codes, action_rows = resolve_scene_actions(
        table, row_codes, actions, scene_of_row, scene_count
    )
    has_successor = _find_transitions(table, time_index, scene_samples, action_codes >= 0)
    action_codes = np.where(has_successor, action_codes, -1)
    is_scene_row = time_index.frame[time_index.sample_of_row] == 0
    facts = read_facts(table, np.where(is_scene_row, scene_of_row, -1), scene_count)

    # Frames far outnumber scenes and often lack images, so arrays are read separately for each.
    array_names = [
        name
        for name in table.columns
        if is_feature(name) and isinstance(table[name].dtype, pl.List | pl.Array)
    ]
    if columns is None:
        columns = read_features(table.drop_columns(array_names))
    object_index = index_objects(table, time_index, columns, episode_of_scene, facts)
    _check_actions(table, actions, action_codes, action_rows, object_index, episode_of_scene)
    all_samples = ObservationTable(object_index.rows, columns)

    is_frame = (time_index.frame > 0) & np.append(has_successor, False)[scene_of_sample]
    frame_samples = np.flatnonzero(is_frame)
    frame_table = None
    if len(frame_samples):
        times = _read_sample_times(table, time_index)
        scene_of_frame = scene_of_sample[frame_samples]
        frame_table = FrameTable(
            _select_observations(table, all_samples, frame_samples, array_names),
            scene_of_frame,
            times[frame_samples] - np.nan_to_num(times[scene_samples[scene_of_frame]]),
        )

    is_episode_start = np.append(True, ~has_successor[:-1])
    source_episodes = episode_of_scene[is_episode_start]
    object_set_indices = object_index.object_set_of_episode[source_episodes].tolist()
    no_facts: State = frozenset()
    log = Log(
        names=_name_episodes(time_index, scene_samples[is_episode_start]),
        objects=[object_index.object_sets[index] for index in object_set_indices],
        episode=np.cumsum(is_episode_start) - 1,
        actions=[actions[code] if code >= 0 else None for code in action_codes.tolist()],
        observations=_select_observations(table, all_samples, scene_samples, array_names),
        facts=[facts.get(scene, no_facts) for scene in range(scene_count)],
        frame_table=frame_table,
        variants={**read_variants(table), **(variants or {})},
        source=table.source,
        up=read_up_direction(table),
    )
    return log.validate(), _find_episode_files(table, time_index)[source_episodes]


def _index_scenes(table: Table, time_index: TimeIndex) -> tuple[np.ndarray, np.ndarray]:
    """Return the samples that are scenes, and the scene of each sample's step, or -1."""
    scene_samples = np.flatnonzero(time_index.frame == 0)
    if not len(scene_samples):
        raise table.create_error(
            0, "every row is a frame inside a skill. Leave `frame` empty or 0 for each step's scene"
        )
    step_of_sample = np.cumsum(find_run_starts(time_index.episode, time_index.step)) - 1
    scene_of_step = np.full(step_of_sample[-1] + 1, -1)
    scene_of_step[step_of_sample[scene_samples]] = np.arange(len(scene_samples))
    return scene_samples, scene_of_step[step_of_sample]


def _find_transitions(
    table: Table, time_index: TimeIndex, scene_samples: np.ndarray, has_action: np.ndarray
) -> np.ndarray:
    """Return which scenes have an action and a scene at the next step, shape (scene_count,)."""
    steps = time_index.step[scene_samples]
    is_first = find_run_starts(time_index.episode[scene_samples])
    is_last = np.append(is_first[1:], True)
    precedes_gap = ~is_last & (np.append(np.diff(steps), 1) > 1)
    if precedes_gap.sum() > (~is_last).sum() / 2:
        scene = int(precedes_gap.argmax())
        raise table.create_error(
            time_index.first_row[scene_samples[scene + 1]],
            f"step {steps[scene + 1]} follows step {steps[scene]}, and most steps skip likewise. "
            "Steps count up by 1",
        )
    is_final = is_last & ~is_first
    if not has_action[is_first & ~is_last].any() and has_action[is_final].all():
        final_scene = find_first_index(is_final)
        if final_scene is not None:
            raise table.create_error(
                time_index.first_row[scene_samples[final_scene]],
                "each episode has an action at its last step and none at its first. Put each "
                "action on the step before it, whose scene it starts from",
            )
    return has_action & ~is_last & ~precedes_gap


def _check_actions(
    table: Table,
    actions: Sequence[Action],
    action_codes: np.ndarray,
    action_rows: np.ndarray,
    object_index: ObjectIndex,
    episode_of_scene: np.ndarray,
) -> None:
    """Check the arity and arguments of each distinct pair of an action and an object set.

    `action_codes`, `action_rows` and `episode_of_scene` have shape (scene_count,).
    """
    scenes = np.flatnonzero(action_codes >= 0)
    object_set_of_scene = object_index.object_set_of_episode[episode_of_scene]
    keys = action_codes[scenes] * len(object_index.object_sets) + object_set_of_scene[scenes]
    _, first_indices = np.unique(keys, return_index=True)
    arity_checker = ArityChecker()
    for scene in scenes[np.sort(first_indices)]:
        location = table.locate_row(action_rows[scene])
        object_names = object_index.object_sets[object_set_of_scene[scene]]
        with prefix_errors(location):
            arity_checker.check_action(actions[action_codes[scene]], object_names, location)


def _select_observations(
    table: Table, all_samples: ObservationTable, samples: np.ndarray, array_names: Sequence[str]
) -> ObservationTable:
    """Return the observations of `samples`, with the columns `array_names` read from `table`."""
    observations = all_samples.select_scenes(samples)
    if not array_names:
        return observations
    rows = all_samples.rows[samples]
    selected_table = table.select_rows(rows[rows >= 0])
    arrays = {name: read_feature(selected_table, name) for name in array_names}
    columns = drop_empty_columns({**observations.columns, **arrays})
    return ObservationTable(observations.rows, columns)


def _read_sample_times(table: Table, time_index: TimeIndex) -> np.ndarray:
    """Return the earliest time of each sample's rows in seconds, or NaN. Shape (sample_count,)."""
    times = np.full(len(time_index.first_row), np.nan)
    if "time" in table:
        np.fmin.at(times, time_index.sample_of_row, parse_seconds(table, "time"))
    return times


def _name_episodes(time_index: TimeIndex, first_samples: np.ndarray) -> list[str]:
    """Name the episodes that start at `first_samples`. A continuation gets a step suffix."""
    source_episodes = time_index.episode[first_samples]
    names = [time_index.episode_names[episode] for episode in source_episodes.tolist()]
    for index in np.flatnonzero(~find_run_starts(source_episodes)):
        names[index] += f" from step {time_index.step[first_samples[index]]}"
    return names


def _find_episode_files(table: Table, time_index: TimeIndex) -> np.ndarray:
    """Return the index into `table.origins` of each episode in `time_index`."""
    file_indices = np.zeros(len(time_index.episode_names), int)
    episode_of_row = time_index.episode[time_index.sample_of_row]
    np.maximum.at(file_indices, episode_of_row, table[FILE].to_numpy().astype(int))
    return file_indices
