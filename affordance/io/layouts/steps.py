"""Reading the layout "steps": the standard table with other column names."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl

from affordance.data.log import DiscretizedSkill
from affordance.data.scene import FACTS
from affordance.io.layouts.actions import discretize_arguments, parse_actions
from affordance.io.layouts.description import LogConfig
from affordance.io.layouts.rows import LongTable, convert_long_table
from affordance.io.standard.steps import TimeIndex, index_episodes
from affordance.io.tables import cells
from affordance.io.tables.times import parse_seconds


def read_steps(
    config: LogConfig, base_directory: Path
) -> tuple[LongTable, Mapping[str, DiscretizedSkill]]:
    """Return the observations and the skill variants."""
    step_column = config.step or "step"
    used_columns = [config.episode, step_column, config.facts, config.time]
    used_columns += [config.object or "object", *config.action_columns]
    table = config.read_tables(base_directory, [*used_columns, *config.features.values()])
    episodes, episode_names = index_episodes(table, config.episode or table.find_column("episode"))

    reserved_columns = {
        name: table[name] for name in table.columns if name.startswith("@") or name == "frame"
    }
    reserved_columns["step"] = table[step_column].alias("step")
    if config.facts:
        reserved_columns[FACTS] = table[config.facts].alias(FACTS)
    time_column = config.time or "time"
    if time_column in table:
        times = parse_seconds(table, time_column, config.time_unit)
        reserved_columns["time"] = pl.Series("time", times)
    actions = discretize_arguments(table, parse_actions(table, config), config.action.arguments)
    reserved_columns["episode"] = cells.create_enum_column("episode", episode_names, episodes)
    reserved_columns["action"] = actions.to_series(np.arange(len(table)))

    columns = list(reserved_columns.values())
    time_index = TimeIndex.from_table(table.drop_data_columns().add_columns(columns))
    observations = convert_long_table(table, time_index.sample_of_row, config, used_columns)
    return observations.add_reserved_columns(columns), actions.variants
