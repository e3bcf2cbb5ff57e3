"""Assigning an object index to each row of the standard table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from affordance.data.observations import compute_presence_mask
from affordance.data.scene import is_feature
from affordance.io.standard.columns import UNSEEN
from affordance.io.standard.steps import TimeIndex, factorize_integers
from affordance.io.tables import cells
from affordance.io.tables.table import Table, find_first_index
from planner.core.atoms import State
from planner.core.errors import DeepsymError

MAX_INDEX_SIZE = 200_000_000
"""The limit on the number of samples times the number of objects in the largest episode."""


@dataclass(frozen=True)
class ObjectIndex:
    """The objects of each episode, and the table row of each object in each sample."""

    rows: np.ndarray
    """Table rows, or -1 for an unobserved object. Shape (sample_count, max_object_count)."""
    object_set_of_episode: np.ndarray
    """Indices into `object_sets`, shape (episode_count,)."""
    object_sets: list[tuple[str, ...]]
    """The distinct tuples of sorted object names."""


def index_objects(
    table: Table,
    time_index: TimeIndex,
    columns: Mapping[str, np.ndarray],
    episode_of_scene: np.ndarray,
    facts: Mapping[int, State],
) -> ObjectIndex:
    """Validate the `object` column and index it.

    Args:
        table: The standard table.
        time_index: The sample of each row.
        columns: The feature columns that have been read.
        episode_of_scene: Each scene's episode in `time_index`, shape (scene_count,).
        facts: The facts by scene index. Their arguments are objects of the episode too.
    """
    codes, column_names = cells.factorize_column(table["object"])
    _check_rows_without_object(table, columns, codes)
    _check_object_names(table, time_index, codes, column_names)
    fact_objects = _collect_fact_objects(facts, episode_of_scene)
    names = sorted({*column_names, *(name for _, name in fact_objects)})
    name_indices = {name: index for index, name in enumerate(names)}

    # The key of an (episode, name) pair sorts by episode first.
    object_rows = np.flatnonzero(codes >= 0)
    episodes = time_index.episode[time_index.sample_of_row[object_rows]]
    name_index_of_code = np.array([name_indices[name] for name in column_names], int)
    row_keys = episodes * len(names) + name_index_of_code[codes[object_rows]]
    fact_keys = np.array(
        [episode * len(names) + name_indices[name] for episode, name in fact_objects], int
    )
    keys, key_indices = factorize_integers(np.concatenate([row_keys, fact_keys]))
    bounds = np.searchsorted(keys, np.arange(len(time_index.episode_names) + 1) * len(names))
    object_indices = key_indices[: len(row_keys)] - bounds[episodes]

    object_counts = np.diff(bounds)
    _check_index_size(table, time_index, object_counts)
    if UNSEEN in table:
        is_observed = cells.convert_to_text(table[UNSEEN]).is_null().to_numpy()[object_rows]
        object_rows, object_indices = object_rows[is_observed], object_indices[is_observed]
    samples = time_index.sample_of_row[object_rows]
    rows = np.full((len(time_index.first_row), int(object_counts.max())), -1)
    rows[samples[::-1], object_indices[::-1]] = object_rows[::-1]  # The first row is written last.

    first_rows = rows[samples, object_indices]
    index = find_first_index(first_rows != object_rows)
    if index is not None:
        row, sample = object_rows[index], samples[index]
        episode_name = time_index.episode_names[time_index.episode[sample]]
        raise table.create_error(
            row,
            f"{column_names[codes[row]]!r} in episode {episode_name}, step "
            f"{time_index.step[sample]} repeats {table.locate_row(first_rows[index])}. An object "
            "has one row a step; number the views inside a skill in a `frame` column",
        )
    return ObjectIndex(rows, *_factorize_object_sets(keys % max(len(names), 1), bounds, names))


def _collect_fact_objects(
    facts: Mapping[int, State], episode_of_scene: np.ndarray
) -> set[tuple[int, str]]:
    """Return each (episode, object name) pair that `facts` mention."""
    episode_states = {(int(episode_of_scene[scene]), state) for scene, state in facts.items()}
    names_by_state = {
        state: {name for atom in state for name in atom[1:]} for state in set(facts.values())
    }
    return {(episode, name) for episode, state in episode_states for name in names_by_state[state]}


def _factorize_object_sets(
    name_indices: np.ndarray, bounds: np.ndarray, names: Sequence[str]
) -> tuple[np.ndarray, list[tuple[str, ...]]]:
    """Return each episode's index into the distinct object sets, and those sets.

    Most episodes share their objects, so they are grouped by partition refinement, and each tuple
    is built once. Episode `e` has the objects `name_indices[bounds[e] : bounds[e + 1]]`.
    """
    object_counts = np.diff(bounds)
    set_ids = np.zeros(len(object_counts), int)
    for object_index in range(object_counts.max()):
        episodes = np.flatnonzero(object_counts > object_index)
        keys = set_ids[episodes] * len(names) + name_indices[bounds[episodes] + object_index]
        _, refined_ids = factorize_integers(keys)
        set_ids[episodes] = set_ids.max() + 1 + refined_ids
    distinct_ids, set_indices = factorize_integers(set_ids)
    object_sets = [
        tuple(names[index] for index in name_indices[bounds[episode] : bounds[episode + 1]])
        for episode in cells.find_first_rows(set_indices, len(distinct_ids))
    ]
    return set_indices, object_sets


def _check_index_size(table: Table, time_index: TimeIndex, object_counts: np.ndarray) -> None:
    sample_count = len(time_index.first_row)
    max_object_count = int(object_counts.max())
    if max_object_count * sample_count > MAX_INDEX_SIZE:
        raise DeepsymError(
            f"{table.source}: {sample_count:,} scenes and frames, times {max_object_count:,} "
            f"objects in episode {time_index.episode_names[object_counts.argmax()]}, is past the "
            f"limit of {MAX_INDEX_SIZE:,}"
        )


def _check_rows_without_object(
    table: Table, columns: Mapping[str, np.ndarray], codes: np.ndarray
) -> None:
    lacks_object = codes < 0
    for feature in filter(is_feature, dict.fromkeys([*columns, *table.columns])):
        if feature in columns:
            index = find_first_index(compute_presence_mask(columns[feature][lacks_object]))
        else:
            index = find_first_index(table[feature].is_not_null().filter(lacks_object))
        if index is not None:
            row = np.flatnonzero(lacks_object)[index]
            raise table.create_error(row, f"the row has a value for {feature!r} but no object")


def _check_object_names(
    table: Table, time_index: TimeIndex, codes: np.ndarray, names: Sequence[str]
) -> None:
    for code, name in enumerate(names):
        if name.startswith("@"):
            row = find_first_index(codes == code) or 0
            raise table.create_error(row, f"an object's name cannot start with @, as {name!r} does")
    if cells.fold_names(pl.Series(values=names, dtype=pl.String)).n_unique() == len(names):
        return
    objects = cells.create_string_column("name", names, codes)
    pairs = pl.DataFrame({"sample": time_index.sample_of_row, "folded": cells.fold_names(objects)})
    # Similar names that occur in the same sample denote different objects.
    if pairs.n_unique() == pairs.with_columns(objects).n_unique():
        cells.check_spelling(table, objects, "the object")
