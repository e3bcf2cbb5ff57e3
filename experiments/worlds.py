"""Task success and predicate quality in the built-in environments, against their true state.

python -m experiments.worlds tabletop --seeds 10 --tasks 100
"""

import argparse
import logging
import time
from collections import Counter, defaultdict
from functools import partial
from itertools import permutations

import numpy as np

import deepsym
from experiments.cache import INTERACTION_COUNTS, get_cached_log

HELD_OUT_SEED = 9_000_000
"""Seeds from this one on give scenes that no log contains."""
MIN_INSERTION_METERS = 0.005


def compute_category_accuracy(compute_codes, environment):
    """Map each code to its majority category on 100 scenes, and return the accuracy on 250 others.

    `compute_codes` maps a scene to a discrete code for each object.
    """

    def label_codes(seeds):
        pairs = []
        for seed in seeds:
            environment.reset(seed)
            codes = compute_codes(environment.observe())
            pairs += [(codes[name], label) for name, label in environment.categories().items()]
        return pairs

    votes = defaultdict(Counter)
    for code, category in label_codes(range(HELD_OUT_SEED, HELD_OUT_SEED + 100)):
        votes[code][category] += 1
    category_by_code = {code: counts.most_common(1)[0][0] for code, counts in votes.items()}
    test_pairs = label_codes(range(HELD_OUT_SEED + 100, HELD_OUT_SEED + 350))
    return np.mean([category_by_code.get(code) == category for code, category in test_pairs])


def compute_learned_codes(model, scene):
    """Return the static unary predicates that hold of each object."""
    static = {predicate.name for predicate in model.rules.predicates if predicate.kind == "static"}
    atoms = model.symbols(scene)
    return {
        name: frozenset(atom[0] for atom in atoms if atom[0] in static and atom[1:] == (name,))
        for name in scene
    }


def compute_fit_accuracy(model, environment):
    """Return how often `stack` onto a hollow object is predicted to insert exactly what fits."""
    results = []
    for seed in range(HELD_OUT_SEED, HELD_OUT_SEED + 100):
        environment.reset(seed)
        scene = environment.observe()
        categories = environment.categories()
        fitting_pairs = environment.fits_inside()
        for top, base in permutations(categories, 2):
            if categories[base] != "hollow":
                continue
            outcome = model.predict(scene, ("stack", top, base))[0]
            stacked_z = scene[base]["z"] + (scene[top]["height"] + scene[base]["height"]) / 2
            depth = stacked_z - outcome.scene[top]["z"]
            is_inserted = bool(outcome.added) and depth > MIN_INSERTION_METERS
            results.append(is_inserted == ((top, base) in fitting_pairs))
    return np.mean(results)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("world", choices=INTERACTION_COUNTS)
    parser.add_argument("--seeds", type=int, default=1, help="how many logs and training seeds")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--tasks", type=int, default=100, help="for each seed")
    parser.add_argument("--sizes", type=int, nargs="+", default=[4, 5, 6])
    parser.add_argument("--workers", type=int, default=1, help="for the tasks")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    environment = deepsym.open_robot(args.world)
    for seed in range(args.first_seed, args.first_seed + args.seeds):
        log_path = get_cached_log(args.world, seed)
        start = time.process_time()
        model = deepsym.learn(log_path, seed=seed)
        line = f"{args.world} seed {seed}: learned in {time.process_time() - start:.1f} CPU-s"
        if args.world == "tabletop":
            compute_codes = partial(compute_learned_codes, model)
            line += f", categories {compute_category_accuracy(compute_codes, environment):.1%}"
            line += f", fits inside {compute_fit_accuracy(model, environment):.1%}"
        score = deepsym.evaluate(
            model,
            args.world,
            tasks=args.tasks,
            seed=seed * args.tasks,
            sizes=None if args.world == "puzzle" else args.sizes,
            workers=args.workers,
        )
        print(f"{line}, {score.success.count}/{args.tasks} tasks", score.failures or "", flush=True)


if __name__ == "__main__":
    main()
