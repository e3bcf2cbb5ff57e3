"""The PyBullet environments' collection speed on one core, and the consistency of their physics.

python -m experiments.collection_speed [--interactions 600] [--tasks 100]
"""

import argparse
import time

import numpy as np

from affordance.data.log import Episode
from deepsym.api.collection.collect import DEFAULT_EPISODE_LENGTH, collect
from domains.robot.episodes import explore_randomly
from domains.simulation.bars import Bars
from domains.simulation.environment import PyBulletEnvironment
from domains.simulation.tabletop import Tabletop


def measure_speed(environment: PyBulletEnvironment, interactions: int) -> str:
    start = time.process_time()
    log = collect(environment, interactions)
    seconds = time.process_time() - start
    motion_count = len(set(log.frame_table.scene_index.tolist())) if log.frame_table else 0
    return (
        f"the arm moved in {motion_count} of {interactions} interactions, "
        f"{motion_count / seconds:.1f} per CPU-second, with frames"
    )


def measure_consistency(environment: PyBulletEnvironment, interactions: int) -> str:
    rng = np.random.default_rng(0)
    match_count = 0
    for step in range(interactions):
        if step % DEFAULT_EPISODE_LENGTH == 0:
            environment.reset(step)
            actions = []
        action = explore_randomly(environment, Episode([environment.observe()], actions), rng)
        actions.append(action)
        expected_facts = environment.expected(action)
        environment.perform(*action)
        match_count += environment.facts() == expected_facts
    return (
        f"{match_count} of {interactions} random interactions "
        "left the facts that the true rules expect"
    )


def measure_solvability(environment: PyBulletEnvironment, task_count: int) -> str:
    success_count = 0
    for seed in range(task_count):
        task = environment.task(seed)
        for action in task.solution:
            environment.perform(*action)
        success_count += environment.reached(task)
    return f"the true solution, run open loop, reached {success_count} of {task_count} goals"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--interactions", type=int, default=600)
    parser.add_argument("--tasks", type=int, default=100)
    args = parser.parse_args()
    for name, environment in (("tabletop", Tabletop()), ("bars", Bars())):
        print(f"{name}: {measure_speed(environment, args.interactions)}", flush=True)
        print(f"{name}: {measure_consistency(environment, args.interactions)}", flush=True)
        print(f"{name}: {measure_solvability(environment, args.tasks)}", flush=True)


if __name__ == "__main__":
    main()
