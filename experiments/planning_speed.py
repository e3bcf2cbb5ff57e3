"""Time the default planner on hand-written domains, and report any missed target.

python -m experiments.planning_speed
"""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import mean, median

from experiments.written_domains import (
    build_puzzle_domain,
    build_puzzle_task,
    build_stacking_domain,
    build_stacking_task,
)
from planner.search.solve import find_plan

CONCURRENT_TASK_COUNT = 12


def time_planner(domain, task):
    """Return the plan, the wall seconds, and the CPU-seconds including child processes."""
    wall_start = time.perf_counter()
    cpu_start = sum(os.times()[:4])
    plan = find_plan(domain, *task)
    return plan, time.perf_counter() - wall_start, sum(os.times()[:4]) - cpu_start


def benchmark_tasks(name, domain, tasks, expected_status="found"):
    """Print a summary, and return the wall seconds, or infinity if any status is unexpected."""
    results = [time_planner(domain, task) for task in tasks]
    plans, wall_seconds, cpu_seconds = zip(*results, strict=True)
    correct_count = sum(plan.status == expected_status for plan in plans)
    optimal_count = sum(plan.optimal for plan in plans)
    print(
        f"{name}: {correct_count}/{len(plans)} {expected_status}, {optimal_count} proven cheapest, "
        f"{mean(len(plan.actions) for plan in plans):.1f} steps; "
        f"median {median(wall_seconds):.3f} s, worst {max(wall_seconds):.3f} s, "
        f"mean CPU {mean(cpu_seconds):.3f} s"
    )
    return wall_seconds if correct_count == len(plans) else [float("inf")]


def main():
    stacking = build_stacking_domain()
    seconds_by_size = {}
    for size, task_count in ((6, 100), (10, 10), (20, 10)):
        tasks = [build_stacking_task(size, seed) for seed in range(task_count)]
        seconds_by_size[size] = benchmark_tasks(f"{size} objects", stacking, tasks)
    for name, board, status in (
        ("8-puzzle, 20 moves", "724506831", "found"),
        ("8-puzzle, 31 moves", "867254301", "found"),
        ("8-puzzle, unsolvable", "213456780", "impossible"),
    ):
        benchmark_tasks(name, build_puzzle_domain(), [build_puzzle_task(board)], status)

    def is_solved(seed):
        return find_plan(stacking, *build_stacking_task(6, seed)).probability > 0

    with ThreadPoolExecutor(CONCURRENT_TASK_COUNT) as pool:
        valid_count = sum(pool.map(is_solved, range(CONCURRENT_TASK_COUNT)))
    print(f"twelve at once: {valid_count} valid")
    targets = {
        "median of 0.25 s with 6 objects": median(seconds_by_size[6]) <= 0.25,
        "3 s with 20 objects": max(seconds_by_size[20]) <= 3,
        "twelve valid plans at once": valid_count == CONCURRENT_TASK_COUNT,
    }
    missed_targets = [name for name, is_met in targets.items() if not is_met]
    return f"missed: {', '.join(missed_targets)}" if missed_targets else 0


if __name__ == "__main__":
    sys.exit(main())
