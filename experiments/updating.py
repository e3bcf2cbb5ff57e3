"""Model updates on `tabletop`, after one shape of object has been made slippery.

python -m experiments.updating

The ground truth is the outcome frequencies of held-out objects, each action in a new scene.
"""

import argparse
import itertools
import logging
from collections import Counter, defaultdict
from functools import partial

import numpy as np

import deepsym
from affordance.monitoring.transition_scores import score_transitions
from affordance.pipeline import learn_symbolic_model, learn_updated_model
from deepsym import Episode, Log
from domains.faults import make_slippery
from experiments.cache import get_cached_log
from experiments.worlds import HELD_OUT_SEED

WEIGHTED_SKILLS = [*["poke", "push_x", "push_y"] * 2, "push_x", *["stack"] * 6]
"""`stack` has many groups, and a push along the slope has the highest variance."""


def create_slippery_environment(shape):
    environment = deepsym.open_robot("tabletop")
    make_slippery(environment, shape)
    return environment


def iterate_test_cases(shape, involves_shape):
    """Yield one action per new scene: its episode, its group, and whether it ends in a stack.

    The group is the skill and the class of each argument. `involves_shape` selects the actions
    with or without an argument of `shape`. Only the former are executed.
    """
    environment = create_slippery_environment(shape)
    rng = np.random.default_rng(0)
    for seed in itertools.count(HELD_OUT_SEED):
        environment.reset(seed)
        classes = {
            name: shape if environment.bodies[name].shape.kind == shape else category
            for name, category in environment.categories().items()
        }
        skill = str(rng.choice(WEIGHTED_SKILLS))
        candidates = [
            arguments
            for arguments in itertools.permutations(sorted(classes), environment.skills[skill])
            if (shape in map(classes.get, arguments)) == involves_shape
        ]
        if not candidates:
            continue
        arguments = candidates[rng.integers(len(candidates))]
        if not environment.allows(skill, *arguments):
            continue
        before = environment.observe()
        if involves_shape:
            environment.perform(skill, *arguments)
        episode = Episode([before, environment.observe()], [(skill, *arguments)])
        is_stacked = any(fact[1:] == arguments for fact in environment.facts())
        yield episode, (skill, *map(classes.get, arguments)), is_stacked


class EvaluationSet:
    """`count` cases from `iterate_test_cases`."""

    def __init__(self, shape, involves_shape, count):
        cases = itertools.islice(iterate_test_cases(shape, involves_shape), count)
        episodes, self.groups, self.stacked_flags = zip(*cases, strict=True)
        self.log = Log.of(episodes)

    def compute_probabilities(self, model):
        """Return the predicted and the observed probability of each (group, outcome label)."""
        predicted, observed = defaultdict(float), defaultdict(float)
        group_sizes = Counter(self.groups)
        scores = score_transitions(model, None, None, self.log)
        for score, group, is_stacked in zip(scores, self.groups, self.stacked_flags, strict=True):
            for outcome, probability in score.expected.items():
                predicted[group, get_label(group, outcome)] += probability / group_sizes[group]
            label = is_stacked if group[0] == "stack" else get_label(group, score.observed)
            observed[group, label] += 1 / group_sizes[group]
        return predicted, observed


def get_label(group, outcome):
    """Return whether a `stack` adds a relation, or the predicates that another skill adds."""
    if group[0] == "stack":
        return any(len(atom) == 3 for atom in outcome.add)
    return " ".join(sorted(atom[0] for atom in outcome.add))


def compute_max_differences(first, second):
    """Return the largest difference in probability within each group."""
    differences = defaultdict(float)
    for group, label in first.keys() | second.keys():
        # A failed stack is the complement of a successful one.
        if label is not False:
            difference = abs(first[group, label] - second[group, label])
            differences[group] = max(differences[group], difference)
    return differences


def collect_by_retest(model, environment, count, seed, simulated=True):
    environment.simulated = simulated
    options = {"explore": "retest", "frames": False, "stop_early": False}
    return deepsym.collect(environment, count, start=model, seed=seed, **options)


def collect_from_runs(model, environment, count, first_seed):
    """Return the log of runs toward the goals that the unchanged environment would set."""
    original_environment = deepsym.open_robot("tabletop")
    seeds = itertools.count(first_seed)
    logs = []
    while count:
        seed = next(seeds)
        environment.task(seed, 5)
        goal = original_environment.task(seed, 5).goal
        run = deepsym.run(model, environment, goal, min(count, 10), monitor=False)
        logs.append(run.log)
        count -= len(run.steps)
    return Log.join(logs)


def collect_randomly(model, environment, count, seed):
    return deepsym.collect(environment, count, seed=seed, frames=False)


COLLECTORS = {
    "retest": collect_by_retest,
    "real-retest": partial(collect_by_retest, simulated=False),
    "runs": collect_from_runs,
    "play": collect_randomly,
}


def count_replaced_operators(old_model, new_model):
    def get_signature(operator):
        return operator.skill, operator.requires, operator.forbids

    new_signatures = set(map(get_signature, new_model.operators))
    return sum(get_signature(operator) not in new_signatures for operator in old_model.operators)


def describe_update(old_model, new_model, changed_set, unchanged_set):
    errors = compute_max_differences(*changed_set.compute_probabilities(new_model))
    worst_group = max(errors, key=errors.get)
    max_stack_error = max(error for group, error in errors.items() if group[0] == "stack")
    old_probabilities, _ = unchanged_set.compute_probabilities(old_model)
    new_probabilities, _ = unchanged_set.compute_probabilities(new_model)
    max_shift = max(compute_max_differences(old_probabilities, new_probabilities).values())
    replaced_count = count_replaced_operators(old_model, new_model)
    return (
        f"off by {np.mean(list(errors.values())):.3f} on average, "
        f"{max_stack_error:.3f} at most for stacks, "
        f"and {errors[worst_group]:.3f} at most {worst_group}. Others moved by {max_shift:.3f}. "
        f"{replaced_count} of {len(old_model.operators)} rules replaced"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(70, 80))
    parser.add_argument("--sources", nargs="+", choices=COLLECTORS, default=COLLECTORS)
    parser.add_argument("--interactions", type=int, nargs="+", default=[200])
    parser.add_argument("--kind", default="cup")
    parser.add_argument("--trials", type=int, default=6000)
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    changed_set = EvaluationSet(args.kind, True, args.trials)
    unchanged_set = EvaluationSet(args.kind, False, args.trials // 6)
    for seed in args.seeds:
        log = deepsym.read_log(get_cached_log("tabletop", seed))
        old_model = learn_symbolic_model(log, seed)
        model = deepsym.Model({"knowledge": old_model, "memory": log})
        errors = compute_max_differences(*changed_set.compute_probabilities(old_model))
        print(f"seed {seed}, no update: off by {max(errors.values()):.3f} at most")
        for source, count in itertools.product(args.sources, args.interactions):
            environment = create_slippery_environment(args.kind)
            new_log = COLLECTORS[source](model, environment, count, 10_000 * (seed + 1))
            new_model = learn_updated_model(old_model, Log.join([log, new_log]), seed)
            summary = describe_update(old_model, new_model, changed_set, unchanged_set)
            print(
                f"seed {seed}, {source} {count}: {summary}. {len(new_log.names)} episodes",
                flush=True,
            )


if __name__ == "__main__":
    main()
