"""The time to read large logs: python -m experiments.reading_speed [ROW_COUNT]"""

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import permutations
from pathlib import Path

import numpy as np
import polars as pl

from affordance.data.log import Episode, Log
from affordance.data.observations import ObservationTable
from affordance.io import read_log, write_log

OBJECT_COUNT = 5
OBJECT_NAMES = [f"o{index}" for index in range(OBJECT_COUNT)]
SCENES_PER_EPISODE = 20
FILE_NAMES = ("log.csv", "commas.csv", "log.parquet", "log.jsonl", "trials.toml", "series.toml")
TRIALS_CONFIG = """
layout = "trials"
files = "trials.csv"
[objects.tool]
name = "tool"
features = ["size"]
[objects.target]
name = "target"
features = ["colour"]
before = { x = "x0", y = "y0" }
after = { x = "x1", y = "y1" }
"""
SERIES_CONFIG = 'layout = "series"\nfiles = "series.csv"\npattern = "{object}_{feature}"'


def print_duration(name: str, call: Callable[[], object]) -> None:
    wall_start = time.perf_counter()
    cpu_start = time.process_time()
    call()
    wall_seconds = time.perf_counter() - wall_start
    cpu_seconds = time.process_time() - cpu_start
    print(f"{name:<48} {wall_seconds:5.2f} s wall {cpu_seconds:5.2f} s CPU", flush=True)


def write_tables(directory: Path, row_count: int, rng: np.random.Generator) -> None:
    """Write each of `FILE_NAMES`, with `row_count` rows."""

    def sample_numbers(*names: str) -> dict[str, np.ndarray]:
        return {name: rng.normal(size=row_count).round(5) for name in names}

    def sample_strings(choices: list[str]) -> pl.Series:
        return pl.Series(choices).gather(rng.integers(len(choices), size=row_count))

    row = np.arange(row_count)
    scene = row // OBJECT_COUNT
    step = scene % SCENES_PER_EPISODE
    actions = [f"put({first}, {second})" for first, second in permutations(OBJECT_NAMES, 2)]
    is_last_step = step == SCENES_PER_EPISODE - 1
    action_indices = np.where(is_last_step, len(actions), scene * 7 % len(actions))
    colours = sample_strings(["red", "green", "blue"])
    table = pl.DataFrame(
        {
            "episode": scene // SCENES_PER_EPISODE,
            "step": step,
            "action": pl.Series([*actions, ""]).gather(action_indices),
            "object": pl.Series(OBJECT_NAMES).gather(row % OBJECT_COUNT),
            "colour": colours,
            **sample_numbers("x", "y", "z", "width"),
        }
    )
    table.write_csv(directory / "log.csv")
    table.write_csv(directory / "commas.csv", separator=";", decimal_comma=True)
    table.write_parquet(directory / "log.parquet")
    table.write_ndjson(directory / "log.jsonl")

    trials = {
        "action": sample_strings(["push", "draw"]),
        "tool": sample_strings(["p", "q"]),
        "target": sample_strings(OBJECT_NAMES),
        "colour": colours,
        **sample_numbers("size", "x0", "y0", "x1", "y1"),
    }
    pl.DataFrame(trials).write_csv(directory / "trials.csv")
    (directory / "trials.toml").write_text(TRIALS_CONFIG)

    series = {
        "episode": row // 1000,
        "time": row / 100,
        "action": pl.Series(["push(a)", "put(a, b)"]).gather(row // 50 % 2),
        **sample_numbers("a_x", "a_y", "a_z", "b_x", "b_y", "b_z"),
    }
    pl.DataFrame(series).write_csv(directory / "series.csv")
    (directory / "series.toml").write_text(SERIES_CONFIG)


def time_images(directory: Path, rng: np.random.Generator) -> None:
    """Time 3,000 interactions. Each image is random noise, the worst case for compression."""

    def sample_scene() -> dict[str, dict[str, object]]:
        return {
            name: {"x": rng.random(), "view": rng.random((32, 32), np.float32)}
            for name in OBJECT_NAMES
        }

    actions = [("push", "o0")] * 10
    log = Log.of(Episode([sample_scene() for _ in range(11)], actions) for _ in range(300))
    path = directory / "images.parquet"
    image_count = log.observations.row_count
    print_duration(f"writing {image_count:,} images of 32 x 32", partial(write_log, log, path))
    print_duration(f"reading them ({path.stat().st_size / 1e6:.0f} MB)", partial(read_log, path))
    scene = sample_scene()

    def validate_repeatedly() -> None:
        for _ in range(10_000):
            ObservationTable.from_scenes([scene], [list(scene)])

    print_duration("checking one such scene 10,000 times", validate_repeatedly)


def main(row_count: int = 1_000_000) -> None:
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as root:
        directory = Path(root)
        write_tables(directory, row_count, rng)
        for name in FILE_NAMES:
            print_duration(f"{row_count:,} rows from {name}", partial(read_log, directory / name))
        time_images(directory, rng)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
