"""Operators learned from PDDLGym's traces against the true domain, on its test problems.

python -m experiments.pddlgym_worlds
"""

import argparse
from collections import defaultdict
from functools import partial

import deepsym
from affordance.data.scene import get_object_names, parse_scene_facts
from domains.pddlgym_robot import open_gym
from planner.core.atoms import Outcome
from planner.core.operators import Domain, Operator, Predicate
from planner.pddl.goal_parser import parse_goal
from planner.search.solve import find_plan

ENVIRONMENT_NAMES = ("blocks", "hanoi", "tireworld", "explodingblocks")
MAX_STEP_COUNT = 200


def convert_literal(literal):
    return (literal.predicate.name, *(term.name for term in literal.variables))


def convert_effects(literals):
    added = frozenset(convert_literal(literal) for literal in literals if not literal.is_anti)
    deleted = frozenset(convert_literal(literal) for literal in literals if literal.is_anti)
    return Outcome(added, deleted)


def convert_outcomes(effects):
    """Return the outcome distribution. These domains have at most one probabilistic effect."""
    certain_effects = [effect for effect in effects if hasattr(effect, "predicate")]
    outcomes = {convert_effects(certain_effects): 1.0}
    for effect in effects:
        if not hasattr(effect, "predicate"):
            branch, probability = effect.literals[0], effect.probabilities[0]
            outcomes = {
                convert_effects(certain_effects): 1 - probability,
                convert_effects([*certain_effects, *branch.literals]): probability,
            }
    return outcomes


def convert_operator(operator, skills):
    """Convert a PDDLGym operator, which names its skill by a precondition."""
    literals = operator.preconds.literals
    skill, *arguments = next(
        convert_literal(literal) for literal in literals if literal.predicate.name in skills
    )
    conditions = [literal for literal in literals if literal.predicate.name not in skills]
    positive = {convert_literal(literal) for literal in conditions if not literal.is_negative}
    negative = {convert_literal(literal) for literal in conditions if literal.is_negative}
    positive |= {
        (str(parameter.var_type), parameter.name)
        for parameter in operator.params
        if parameter.var_type != "default"
    }
    parameter_names = [parameter.name for parameter in operator.params]
    return Operator(
        operator.name,
        skill,
        len(arguments),
        tuple(dict.fromkeys([*arguments, *parameter_names])),
        frozenset(positive),
        frozenset(negative),
        convert_outcomes(operator.effects.literals),
    )


def build_true_planner(robot):
    """Return the true domain's counterparts of `Model.symbols` and `Model.plan`."""
    gym_operators = robot._domain.operators.values()
    operators = tuple(convert_operator(operator, robot.skills) for operator in gym_operators)
    effect_atoms = {
        atom
        for operator in operators
        for outcome in operator.outcomes
        for atom in outcome.add | outcome.delete
    }
    arities = {
        atom[0]: len(atom) - 1
        for operator in operators
        for atom in operator.requires | operator.forbids | effect_atoms
    }
    fluents = {atom[0] for atom in effect_atoms}
    predicates = tuple(
        Predicate(name, arity, "fluent" if name in fluents else "static")
        for name, arity in arities.items()
    )
    domain = Domain(predicates, operators, robot.skills)

    def abstract_scene(scene):
        return frozenset(atom for atom in parse_scene_facts(scene) if atom[0] in arities)

    def solve_problem(scene, goal):
        formula = parse_goal(goal, domain, None)
        return find_plan(domain, get_object_names(scene), abstract_scene(scene), formula)

    return abstract_scene, solve_problem


def run_episode(robot, abstract_scene, solve_problem, decisions):
    """Follow the policy or the plan, replan where it ends, and return whether the goal is reached.

    `decisions` caches (policy, action) by state across the episodes of one problem.
    """
    policy = None
    for _ in range(MAX_STEP_COUNT):
        scene = robot.observe()
        state = abstract_scene(scene)
        if robot.reached():
            return True
        action = policy and policy.action(state)
        if not action:
            if state not in decisions:
                plan = solve_problem(scene, robot.goal)
                decisions[state] = (plan.policy, plan.actions[0] if plan.actions else None)
                if not plan.policy:
                    for later_state, step in zip(plan.states, plan.actions[1:], strict=False):
                        decisions[later_state] = (None, step)
            policy, planned_action = decisions[state]
            action = (policy and policy.action(state)) or planned_action
        if not action:
            return False
        robot.execute(*action)
    return False


def measure_success_rate(robot, abstract_scene, solve_problem, run_count):
    """Every planner gets the same seeds, and therefore the same random outcomes."""
    decisions_by_problem = defaultdict(dict)
    success_count = 0
    for seed in range(run_count):
        robot.reset(seed)
        decisions = decisions_by_problem[seed % robot.problem_count]
        success_count += run_episode(robot, abstract_scene, solve_problem, decisions)
    return success_count / run_count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worlds", nargs="*", default=ENVIRONMENT_NAMES)
    parser.add_argument("--interactions", type=int, default=6000)
    parser.add_argument("--runs", type=int, default=100)
    args = parser.parse_args()
    for name in args.worlds:
        factory = partial(open_gym, name)
        log = deepsym.collect(factory, args.interactions, workers=1, episode_length=60)
        model = deepsym.learn(log)
        robot = open_gym(f"{name}test")
        learned_rate = measure_success_rate(robot, model.symbols, model.plan, args.runs)
        true_rate = measure_success_rate(robot, *build_true_planner(robot), args.runs)
        print(f"{name}: learned {learned_rate:.0%}, true domain {true_rate:.0%}", flush=True)


if __name__ == "__main__":
    main()
