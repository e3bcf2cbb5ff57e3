"""Checking, before a collection starts, that its log file will be readable."""

import tempfile
from pathlib import Path

from affordance.data.log import Episode, Log
from affordance.data.scene import Scene, get_object_names
from affordance.data.validation import prefix_errors
from affordance.io import read_log, write_log
from affordance.io.tables.sources import MAX_BYTES
from affordance.io.tables.table import MAX_ROWS
from planner.core.errors import DeepsymError

_ADVICE = "Collect fewer interactions for each log"


def check_output_limits(suffix: str, scene_count: int, scene: Scene) -> None:
    """Raise DeepsymError unless `scene_count` scenes like `scene` can be written and read back.

    Args:
        suffix: The file's suffix, which selects its format.
        scene_count: The minimum number of scenes. It excludes frames, whose number is unknown.
        scene: The first scene.
    """
    row_count = scene_count * len(get_object_names(scene))
    if row_count > MAX_ROWS:
        raise DeepsymError(
            f"the log would have {row_count:,} rows, past the limit of {MAX_ROWS:,}. {_ADVICE}"
        )
    byte_count = scene_count * _measure_scene_bytes(suffix, scene)
    if suffix != ".parquet" and byte_count > MAX_BYTES:
        raise DeepsymError(
            f"the log would have about {byte_count:,} bytes, past the limit of {MAX_BYTES:,} "
            f"for a text table. {_ADVICE}, or write Parquet"
        )


def _measure_scene_bytes(suffix: str, scene: Scene) -> int:
    """Return the bytes that `scene` adds to a file, and check that such a file is readable."""
    episode = Episode([scene], [])
    with tempfile.TemporaryDirectory() as directory:
        one_scene_path = Path(directory, f"sample-1{suffix}")
        two_scene_path = Path(directory, f"sample-2{suffix}")
        write_log(Log.of([episode]), one_scene_path)
        write_log(Log.of([episode, episode]), two_scene_path)
        with prefix_errors(f"a {suffix} log cannot hold the robot's scene"):
            read_log(one_scene_path)
        return two_scene_path.stat().st_size - one_scene_path.stat().st_size
