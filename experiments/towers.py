"""Towers on `tabletop` from a goal that names no object: "four objects, three high".

python -m experiments.towers
"""

import argparse
import itertools
import logging

import deepsym
from experiments.cache import get_cached_log
from experiments.worlds import HELD_OUT_SEED

GOAL = "(exists (?a ?b ?c ?d) (and (on ?b ?a) (on ?c ?b) (in ?d ?c)))"


def is_feasible(environment):
    """Return whether there are two stable objects, a hollow one, and another that fits in it."""
    stable = {name for name, category in environment.categories().items() if category == "stays"}
    return any(len(stable - {inner}) >= 2 for inner, _ in environment.fits_inside())


def has_tower(environment):
    facts = environment.facts()
    return any(
        {("on", b, a), ("on", c, b), ("in", d, c)} <= facts
        for a, b, c, d in itertools.permutations(environment.categories(), 4)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=30)
    task_count = parser.parse_args().tasks
    logging.disable(logging.WARNING)
    model = deepsym.learn(get_cached_log("tabletop", 0))
    model = model.rename({"above-by-stack": "on", "at-by-stack": "in"})
    environment = deepsym.open_robot("tabletop", size=6)
    seeds = itertools.count(HELD_OUT_SEED)
    successes = []
    while len(successes) < task_count:
        environment.reset(next(seeds))
        if is_feasible(environment):
            run = deepsym.run(model, environment, GOAL)
            successes.append(run.status == "reached" and has_tower(environment))
    print(f"{sum(successes)}/{task_count} towers stand")


if __name__ == "__main__":
    main()
