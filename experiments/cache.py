"""A cache of collected logs, shared by the experiments."""

import tempfile
from pathlib import Path

import deepsym
from affordance.data.locks import lock_descriptor

CACHE_DIRECTORY = Path(tempfile.gettempdir(), "deepsym-logs")
INTERACTION_COUNTS = {"tabletop": 3000, "bars": 5000, "puzzle": 5000}


def get_cached_log(world, seed, directory=CACHE_DIRECTORY):
    """Return the path of the log of `world` for `seed`, and collect it if it is absent.

    If another process is collecting the same log, wait for it. If that process dies, resume from
    its checkpoints.
    """
    interactions = INTERACTION_COUNTS[world]
    path = Path(directory, f"{world}-{interactions}-{seed}.parquet")
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    # `collect` has a lock of its own, but it rejects a second collector instead of waiting.
    with path.with_name(f".{path.name}.cache-lock").open("ab") as lock_file:
        lock_descriptor(lock_file.fileno(), wait=True)
        if not path.exists():
            deepsym.collect(world, interactions, seed=seed, out=path, frames=False)
    return path
