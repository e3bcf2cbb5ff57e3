"""Reading a log through its description. Each layout yields rows of the standard table."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from affordance.data.log import Log
from affordance.data.validation import prefix_errors
from affordance.io.layouts.description_file import read_log_config
from affordance.io.layouts.metadata_table import add_metadata_features
from affordance.io.layouts.poses import convert_euler_angles, resolve_relative_poses
from affordance.io.layouts.series import read_series
from affordance.io.layouts.steps import read_steps
from affordance.io.layouts.trials import read_trials
from affordance.io.ros.bags import read_bags
from affordance.io.standard.standard import assemble_with_sources
from affordance.io.standard.vertical import parse_up_direction

_READERS = {"steps": read_steps, "trials": read_trials, "series": read_series, "bag": read_bags}


def read_described_log(path: Path) -> tuple[Log, np.ndarray]:
    """Return the log, and the index of each episode's file, shape (episode_count,)."""
    config = read_log_config(path)
    with prefix_errors(path):
        observations, variants = _READERS[config.layout](config, path.parent)
        observations = add_metadata_features(observations, config, path.parent)
        observations = convert_euler_angles(observations, config.angles)
        observations = resolve_relative_poses(observations, config)
        log, file_index = assemble_with_sources(observations.table, observations.columns, variants)
        up = log.up if config.up is None else parse_up_direction(config.up)
        return replace(log, source=str(path), up=up), file_index
