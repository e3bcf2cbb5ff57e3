"""The time that curious exploration takes to choose an action.

python -m experiments.choice_speed
"""

import logging
import time
from unittest.mock import patch

import numpy as np

import deepsym
from affordance.exploration.active.explorer import ActiveExplorer

INTERACTION_COUNT = 400


def time_choices(world):
    """Return the CPU-milliseconds of each choice in one collection."""
    durations = []
    choose_action = ActiveExplorer.choose_action

    def choose_and_time(*arguments):
        start = time.process_time()
        action = choose_action(*arguments)
        durations.append(1000 * (time.process_time() - start))
        return action

    with patch.object(ActiveExplorer, "choose_action", choose_and_time):
        deepsym.collect(world, INTERACTION_COUNT, explore="curious", frames=False, stop_early=False)
    return durations


def main():
    logging.disable(logging.WARNING)
    for world in ("bars", "tabletop"):
        median, p99, maximum = np.quantile(time_choices(world), [0.5, 0.99, 1])
        print(
            f"{world}: median {median:.0f} CPU-ms, 99th percentile {p99:.0f}, worst {maximum:.0f}"
        )


if __name__ == "__main__":
    main()
