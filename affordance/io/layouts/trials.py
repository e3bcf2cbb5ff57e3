"""Reading the layout "trials", in which each row is an episode of two scenes."""

from collections.abc import Iterable, Mapping
from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl

from affordance.data.log import DiscretizedSkill
from affordance.io.layouts.actions import discretize_arguments, parse_actions
from affordance.io.layouts.description import LogConfig, ObjectMapping, find_declared_columns
from affordance.io.layouts.rows import LongTable, convert_wide_table, resolve_wide_mappings
from affordance.io.standard.steps import index_episodes
from affordance.io.tables import cells
from affordance.io.tables.table import Table, find_first_index


def read_trials(
    config: LogConfig, base_directory: Path
) -> tuple[LongTable, Mapping[str, DiscretizedSkill]]:
    """Return the observations and the skill variants."""
    used_columns = [config.episode, *config.action_columns]
    table = config.read_tables(base_directory, [*used_columns, *config.object_columns])
    mappings = resolve_wide_mappings(table, config, used_columns)
    _check_distinct_names(table, mappings.values())
    actions = parse_actions(table, config)
    empty_row = find_first_index(actions.codes < 0)
    if empty_row is not None and not config.action.codes:
        raise table.create_error(
            empty_row, f"{config.action_column!r} is empty: every trial needs its action"
        )
    actions = discretize_arguments(table, actions, config.action.arguments)
    episodes = _create_episode_column(table, config.episode)
    categories = find_declared_columns(table, config.categories)
    observations = convert_wide_table(table, mappings, categories, is_trials=True)
    if empty_row is not None:
        has_action = actions.codes[observations.sample // 2] >= 0
        observations = observations.select_rows(np.flatnonzero(has_action))
    trial_rows, steps = np.divmod(observations.sample, 2)
    reserved_columns = [
        episodes.gather(trial_rows),
        pl.Series("step", steps),
        actions.to_series(np.where(steps == 0, trial_rows, -1)),
    ]
    return observations.add_reserved_columns(reserved_columns), actions.variants


def _check_distinct_names(table: Table, mappings: Iterable[ObjectMapping]) -> None:
    """Raise if two objects of one row have the same name."""
    columns = [cells.convert_to_text(table[mapping.name]) for mapping in mappings if mapping.name]
    for first_names, second_names in combinations(columns, 2):
        row = find_first_index(first_names == second_names)
        if row is not None:
            raise table.create_error(
                row,
                f"two objects are called {first_names[row]!r}. "
                "An object's type belongs in `features`, not in `name`",
            )


def _create_episode_column(table: Table, source_column: str | None) -> pl.Series:
    """Return each row's episode: its unique value in `source_column`, or else its index."""
    if not source_column:
        return pl.int_range(len(table), eager=True).alias("episode")
    codes, names = index_episodes(table, source_column)
    first_rows = cells.find_first_rows(codes, len(names))
    row = find_first_index(first_rows[codes] != np.arange(len(codes)))
    if row is not None:
        raise table.create_error(
            row, f"trial {names[codes[row]]} is here twice. Leave out `episode` to number the rows"
        )
    return cells.create_enum_column("episode", names, codes)
