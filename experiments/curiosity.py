"""Interactions needed for 90% task success, by curious and by random exploration.

python -m experiments.curiosity bars --explore uniform curious --results curiosity.jsonl
python -m experiments.curiosity --results curiosity.jsonl --plot docs/media/curiosity.png

Each run is evaluated on the retraining schedule of curious exploration, and ends at the first log
length at which the arm solves enough tasks. "uniform" samples a skill and its objects once.
"random" is `collect`'s default, which resamples every second action until it is allowed.
"""

import argparse
import json
import logging
import time
from collections import defaultdict
from contextlib import suppress
from itertools import count
from pathlib import Path
from statistics import median
from types import SimpleNamespace

import deepsym
from affordance.data.log import Episode, Log
from affordance.exploration.active.config import ActiveExplorerConfig
from affordance.exploration.active.curve import has_converged
from affordance.exploration.active.explorer import compute_next_retraining_count
from affordance.pipeline import learn_symbolic_model
from deepsym.api.collection.collect import DEFAULT_EPISODE_LENGTH, CollectionError
from domains.robot.episodes import EpisodeRunner, explore_randomly
from domains.simulation.bars import Bars
from domains.simulation.tabletop import Tabletop

TASK_COUNT = 20
REQUIRED_SUCCESS_COUNT = 18
ENVIRONMENTS = {"bars": Bars, "tabletop": Tabletop}
POLICY_COLORS = {"curious": "#c2410c", "uniform": "#1d4ed8", "random": "#475569"}
CONFIG = ActiveExplorerConfig()


class TargetReached(Exception):
    """Ends a curious run."""


def explore_uniformly(robot, episode, rng):
    """Hide `allows` from the default explorer, so that it never resamples."""
    return explore_randomly(SimpleNamespace(skills=robot.skills), episode, rng)


def count_solved_tasks(symbolic_model, environment, seed):
    """Return the counts of solved and attempted tasks. Stop once the target is unreachable."""
    if not symbolic_model:
        return 0, 0
    model = deepsym.Model({"knowledge": symbolic_model})
    max_failure_count = TASK_COUNT - REQUIRED_SUCCESS_COUNT
    success_count = attempt_count = 0
    while attempt_count < TASK_COUNT and attempt_count - success_count <= max_failure_count:
        task_seed = seed * TASK_COUNT + attempt_count
        # A model with too few predicates cannot express the goal.
        with suppress(deepsym.DeepsymError):
            score = deepsym.evaluate(model, environment, tasks=1, seed=task_seed, monitor=False)
            success_count += score.success.count
        attempt_count += 1
    return success_count, attempt_count


def run_curious_policy(robot, seed, max_interactions, evaluate_stage):
    curve = []

    def on_stage(stage):
        curve.append(stage)
        statistics = {"levelled": has_converged(curve, CONFIG)}
        for name in ("foreseen", "explained", "information"):
            statistics[name] = round(getattr(stage, name), 3)
        if evaluate_stage(stage.interactions, lambda: stage.knowledge, **statistics):
            raise TargetReached

    options = {"explore": "curious", "frames": False, "stop_early": False}
    try:
        deepsym.collect(robot, max_interactions, seed=seed, on_stage=on_stage, **options)
    except CollectionError as error:
        if not isinstance(error.__cause__, TargetReached):
            raise


def run_random_policy(episode_iterator, seed, max_interactions, evaluate_stage):
    episodes = []
    length = compute_next_retraining_count(0, 0, CONFIG)

    def learn_from_prefix():
        """Learn from the first `length` interactions. Return None if that fails."""
        *whole_episodes, last_episode = episodes
        step_count = length - DEFAULT_EPISODE_LENGTH * len(whole_episodes)
        with suppress(deepsym.DeepsymError):
            prefix = Episode(
                last_episode.scenes[: step_count + 1], last_episode.actions[:step_count]
            )
            return learn_symbolic_model(Log.of([*whole_episodes, prefix]), seed)

    while length <= max_interactions:
        while len(episodes) * DEFAULT_EPISODE_LENGTH < length:
            episodes.append(next(episode_iterator))
        if evaluate_stage(length, learn_from_prefix):
            return
        length = compute_next_retraining_count(length, length, CONFIG)


def iterate_random_episodes(robot, policy, seed, args):
    """Yield the episodes of a cached log if there is one, and otherwise new ones."""
    if policy == "random" and args.logs:
        cached_paths = sorted(args.logs.glob(f"{args.world}-*-{seed}.parquet"))
        if cached_paths:
            yield from deepsym.read_log(cached_paths[0]).episodes()
            return
    explorer = explore_uniformly if policy == "uniform" else explore_randomly
    runner = EpisodeRunner(seed, False, explorer)
    for index in count():
        *_, episode = runner.iterate_episode(robot, index, DEFAULT_EPISODE_LENGTH)
        yield episode


def measure_run(robot, test_environment, policy, seed, args):
    """Explore with `robot`, and append one result row for each evaluated log length."""
    start = time.process_time()

    def evaluate_stage(interactions, get_model, **statistics):
        """Return whether the model of this stage solves enough tasks."""
        if interactions < args.least:
            return False
        success_count, attempt_count = count_solved_tasks(get_model(), test_environment, seed)
        row = {
            "world": args.world,
            "explore": policy,
            "seed": seed,
            "interactions": interactions,
            "solved": success_count,
            "tried": attempt_count,
            "cpu": round(time.process_time() - start),
            **statistics,
        }
        with args.results.open("a") as file:
            print(json.dumps(row), file=file)
        print(*row.values(), flush=True)
        return success_count >= REQUIRED_SUCCESS_COUNT

    if policy == "curious":
        run_curious_policy(robot, seed, args.most, evaluate_stage)
    else:
        episodes = iterate_random_episodes(robot, policy, seed, args)
        run_random_policy(episodes, seed, args.most, evaluate_stage)


def read_runs(path):
    """Return the result rows, indexed by environment, policy, seed and log length."""
    runs = defaultdict(lambda: defaultdict(lambda: defaultdict(dict)))
    for row in map(json.loads, path.read_text().splitlines()):
        runs[row["world"]][row["explore"]][row["seed"]][row["interactions"]] = row
    return runs


def find_required_length(run):
    lengths = [length for length, row in run.items() if row["solved"] >= REQUIRED_SUCCESS_COUNT]
    return min(lengths, default=float("inf"))


def plot_runs(runs, path):
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    figure = Figure(figsize=(4.6 * len(runs), 3.4), layout="constrained")
    [all_axes] = figure.subplots(1, len(runs), squeeze=False)
    for axes, (name, runs_by_policy) in zip(all_axes, runs.items(), strict=True):
        for policy, runs_by_seed in runs_by_policy.items():
            color = POLICY_COLORS[policy]
            for index, run in enumerate(runs_by_seed.values()):
                lengths = sorted(run)
                percentages = [
                    100 * run[length]["solved"] / max(run[length]["tried"], 1) for length in lengths
                ]
                label = None if index else f"{policy}, {len(runs_by_seed)} seed(s)"
                axes.plot(lengths, percentages, ".-", color=color, alpha=0.65, label=label)
        target_percentage = 100 * REQUIRED_SUCCESS_COUNT / TASK_COUNT
        axes.axhline(target_percentage, color="black", linestyle=":", linewidth=1)
        axes.set(
            title=name, xscale="log", xlabel="Interactions", ylabel="Tasks solved, % of those tried"
        )
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
        axes.legend(frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2)
    figure.savefig(path, dpi=110)


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "world", nargs="?", choices=ENVIRONMENTS, help="without one, only summarize the results"
    )
    parser.add_argument(
        "--explore", nargs="+", choices=POLICY_COLORS, default=["curious", "uniform"]
    )
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument("--least", type=int, default=60, help="the minimum log length to evaluate")
    parser.add_argument("--most", type=int, default=6000, help="the maximum log length")
    parser.add_argument("--logs", type=Path, help="the log cache of experiments.worlds")
    parser.add_argument(
        "--results", type=Path, required=True, help="a JSON Lines file to append to"
    )
    parser.add_argument("--plot", type=Path)
    return parser.parse_args()


def main():
    args = parse_arguments()
    logging.disable(logging.WARNING)
    if args.world:
        robot = ENVIRONMENTS[args.world]()
        test_environment = ENVIRONMENTS[args.world]()
        for seed in args.seeds:
            for policy in args.explore:
                measure_run(robot, test_environment, policy, seed, args)
    runs = read_runs(args.results)
    for name, runs_by_policy in runs.items():
        for policy, runs_by_seed in runs_by_policy.items():
            lengths = [find_required_length(runs_by_seed[seed]) for seed in sorted(runs_by_seed)]
            print(f"{name}, {policy}: median {median(lengths)} interactions, of {lengths}")
    if args.plot:
        plot_runs(runs, args.plot)


if __name__ == "__main__":
    main()
