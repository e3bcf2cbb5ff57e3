"""The monitor's time per frame and per step on one core, and its training time.

    python -m experiments.monitor_speed [--log build/faults.parquet]

The log is the one that `experiments.faults` collects.
"""

import argparse
import logging
import time
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from domains.simulation.tabletop import Tabletop
from experiments.faults import DEFAULT_LOG_PATH, HELD_OUT_SEED, iterate_task_executions, learn_model

EXECUTION_COUNT = 30


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--log", type=Path, default=DEFAULT_LOG_PATH)
    logging.getLogger("deepsym").setLevel(logging.ERROR)
    torch.set_num_threads(1)
    model = learn_model(parser.parse_args().log, seed=0)
    frame_seconds, step_seconds = [], []
    with closing(Tabletop(size=6)) as environment:
        executions = iterate_task_executions(environment, HELD_OUT_SEED)
        for execution in islice(executions, EXECUTION_COUNT):
            session = model.watch(execution.before, execution.action)
            for frame in execution.frames:
                start = time.process_time()
                session.see(frame)
                frame_seconds.append(time.process_time() - start)
            start = time.process_time()
            model.check(execution.before, execution.action, execution.after)
            step_seconds.append(time.process_time() - start)
    for name, seconds in (("a frame", frame_seconds), ("a step's end", step_seconds)):
        median, p99 = 1000 * np.quantile(seconds, [0.5, 0.99])
        print(
            f"{name} with 6 objects: median {median:.2f} CPU-ms, "
            f"99th percentile {p99:.2f}, of {len(seconds)}"
        )


if __name__ == "__main__":
    main()
