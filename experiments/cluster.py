"""Collection on a loopback Dask cluster: its speedup, and its log when a worker is killed.

python -m experiments.cluster [--interactions 600]

The durations are wall time, so run it on an idle machine.
"""

import argparse
import os
import signal
import time

from distributed import LocalCluster

from affordance.data.log import Log
from deepsym.api.collection.collect import collect

# The name, the worker count, and whether one worker is killed.
CONFIGURATIONS = (("one worker", 1, False), ("two workers", 2, False), ("two, one killed", 2, True))


def collect_on_cluster(workers: int, interactions: int, kill_worker: bool) -> tuple[Log, float]:
    """Return the log and the wall seconds."""
    with LocalCluster(
        n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        pids_to_kill = [cluster.workers[0].pid] if kill_worker else []

        def kill_midway(completed_count: int, total_count: int) -> None:
            if pids_to_kill and completed_count > total_count / 3:
                os.kill(pids_to_kill.pop(), signal.SIGKILL)

        start = time.perf_counter()
        address = cluster.scheduler_address
        log = collect("tabletop", interactions, cluster=address, progress=kill_midway)
        seconds = time.perf_counter() - start
        with cluster.get_client() as client:
            cpu_seconds = client.run(time.process_time).values()
        cpu_summary = ", ".join(f"{value:.1f}" for value in cpu_seconds)
        print(f"CPU-seconds of each worker, start-up included: {cpu_summary}")
        return log, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--interactions", type=int, default=600)
    interactions = parser.parse_args().interactions
    local_log = collect("tabletop", interactions, workers=1)
    seconds = {}
    for name, workers, kill_worker in CONFIGURATIONS:
        log, seconds[name] = collect_on_cluster(workers, interactions, kill_worker)
        print(
            f"{name}: {seconds[name]:.1f} s, log identical to a local run's: {log == local_log}",
            flush=True,
        )
    speedup = seconds["one worker"] / seconds["two workers"]
    print(f"two workers are {speedup:.2f} times as fast as one")


if __name__ == "__main__":
    main()
