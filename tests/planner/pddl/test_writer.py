"""Independent parsers accept the exported files, and agree with the lifted domain's semantics."""

import os
import random
import re
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from plado.parser import parse_and_normalize
from plado.semantics.applicable_actions_generator import ApplicableActionsGenerator
from plado.semantics.goal_checker import GoalChecker
from plado.semantics.successor_generator import SuccessorGenerator
from plado.semantics.task import Task

from experiments.written_domains import (
    build_domain,
    build_stacking_domain,
    build_stacking_task,
    parse_atoms,
)
from planner.core.errors import DeepsymError
from planner.core.goals import Goal
from planner.core.names import PddlNames
from planner.core.semantics import (
    compute_success_probability,
    compute_successors,
    find_applicable_operator,
)
from planner.engines.unified_planning_engine import create_unified_problem
from planner.pddl.goal_parser import parse_goal
from planner.pddl.gym_adapter import create_gym_environment
from planner.pddl.writer import DIALECTS, write_domain, write_problem
from tests.support.random_problems import (
    FLUENTS,
    OBJECTS,
    generate_formula,
    generate_problem,
    list_atoms,
    sample_random_walk,
)


class PladoSimulator:
    """plado's semantics for the exported files."""

    def __init__(self, directory, domain, objects, state, goal, dialect):
        domain_path, problem_path = directory / "domain", directory / "problem"
        domain_path.write_text(write_domain(domain, dialect, goal))
        problem_path.write_text(write_problem(domain, objects, state, goal, dialect))
        self.task = Task(*parse_and_normalize(str(domain_path), str(problem_path)))
        self.initial_state = self.task.initial_state
        self.list_actions = ApplicableActionsGenerator(self.task)
        self.list_successors = SuccessorGenerator(self.task)
        self.is_goal = GoalChecker(self.task)

    def decode_action(self, action):
        """Return the PDDL names of a plado action and its arguments."""
        schema_index, object_indices = action
        objects = [self.task.objects[index] for index in object_indices]
        return (self.task.actions[schema_index].name, *objects)

    def decode_state(self, state):
        """Return the fluent atoms of a plado state, under their PDDL names."""
        return frozenset(
            (self.task.predicates[predicate].name, *(self.task.objects[index] for index in row))
            for predicate, rows in enumerate(state.atoms[: self.task.num_fluent_predicates])
            for row in rows
        )

    def find_reachable_states(self, max_depth):
        """Return the plado states within `max_depth` steps, by their atoms."""
        states = {self.decode_state(self.initial_state): self.initial_state}
        layer = [self.initial_state]
        for _ in range(max_depth):
            successors = {
                self.decode_state(successor): successor
                for state in layer
                for action in self.list_actions(state)
                for successor, probability in self.list_successors(state, action)
                if probability
            }
            layer = [state for atoms, state in successors.items() if atoms not in states]
            states |= successors
        return states


def invert_names(names):
    """Return the user's name for the PDDL name of each object and predicate."""
    pairs = (*names.objects.items(), *names.predicates.items())
    return {pddl_name: name for name, pddl_name in pairs}


def restore_names(pddl_atoms, user_names):
    """Return `pddl_atoms` under the user's names, without the auxiliary atoms."""
    return frozenset(
        tuple(map(user_names.get, atom)) for atom in pddl_atoms if atom[0] in user_names
    )


@pytest.mark.parametrize("seed", range(25))
def test_plado_computes_the_same_success_probability(seed, tmp_path):
    domain, objects, state, _ = generate_problem(seed)
    actions, final_state = sample_random_walk(random.Random(seed), domain, objects, state, 4)
    goal = Goal.from_literals(final_state - state, state - final_state)
    simulator = PladoSimulator(tmp_path, domain, objects, state, goal, "ppddl")
    names = PddlNames.from_domain(domain, objects)
    user_names = invert_names(names)
    operators = dict(zip(names.operators, domain.operators, strict=True))
    fluent_predicates = simulator.task.predicates[: simulator.task.num_fluent_predicates]
    fluent_names = {predicate.name for predicate in fluent_predicates}
    static_atoms = {atom for atom in state if names.predicates[atom[0]] not in fluent_names}

    def find_plado_action(plado_state, action):
        for plado_action in simulator.list_actions(plado_state):
            name, *terms = simulator.decode_action(plado_action)
            operator = operators[name]
            if (operator.skill, *map(user_names.get, terms[: operator.arity])) == action:
                return plado_action
        return None

    def iterate_successors(plado_state, action):
        plado_action = find_plado_action(plado_state, action)
        if plado_action is not None:
            yield from simulator.list_successors(plado_state, plado_action)
        # The exported domain omits no-op operators.
        atoms = restore_names(simulator.decode_state(plado_state), user_names) | static_atoms
        match = find_applicable_operator(domain, objects, atoms, action)
        if match and match[0].is_no_op:
            yield plado_state, 1.0

    distribution = [(simulator.initial_state, 1.0)]
    for action in actions:
        distribution = [
            (successor, state_probability * float(probability))
            for plado_state, state_probability in distribution
            for successor, probability in iterate_successors(plado_state, action)
        ]
    expected_probability = sum(
        probability for plado_state, probability in distribution if simulator.is_goal(plado_state)
    )
    assert expected_probability > 0
    probability = compute_success_probability(domain, objects, state, actions, goal)
    assert probability == pytest.approx(expected_probability, abs=1e-5)


@pytest.mark.parametrize("seed", range(12))
def test_all_dialects_have_the_same_reachable_states(seed, tmp_path):
    domain, objects, initial_state, goal = generate_problem(seed)
    user_names = invert_names(PddlNames.from_domain(domain, objects))
    reachable_states = {initial_state}
    for _ in range(2):
        reachable_states |= {
            successor
            for state in reachable_states
            for action in list_atoms(domain.skills, objects)
            for successor in compute_successors(domain, objects, state, action)
        }
    fluent_names = {
        atom[0]
        for operator in domain.operators
        for outcome in operator.outcomes
        for atom in outcome.add | outcome.delete
    }

    def select_fluents(atoms):
        return frozenset(atom for atom in atoms if atom[0] in fluent_names)

    expected = {select_fluents(state): goal.holds(state, objects) for state in reachable_states}
    for dialect in DIALECTS:
        simulator = PladoSimulator(tmp_path, domain, objects, initial_state, goal, dialect)
        has_noise = ("on-model",) in simulator.decode_state(simulator.initial_state)
        actual = {
            select_fluents(restore_names(atoms, user_names)): simulator.is_goal(plado_state)
            for atoms, plado_state in simulator.find_reachable_states(2).items()
            if not has_noise or ("on-model",) in atoms
        }
        assert actual == expected, dialect


@pytest.mark.parametrize("seed", range(40))
def test_an_exported_formula_has_the_same_truth_value(seed, tmp_path):
    domain, objects, state, _ = generate_problem(seed)
    goal = generate_formula(random.Random(seed), objects)
    has_negation = any(formula.negations for formula in goal.list_subformulas())
    for dialect in ("ppddl", "pddl") if has_negation else DIALECTS:
        simulator = PladoSimulator(tmp_path, domain, objects, state, goal, dialect)
        initial_state = simulator.initial_state
        checked_states = [
            successor
            for action in simulator.list_actions(initial_state)
            if simulator.decode_action(action)[0] == "reach-goal"
            for successor, _ in simulator.list_successors(initial_state, action)
        ]
        is_goal_reached = any(map(simulator.is_goal, [initial_state, *checked_states]))
        assert is_goal_reached == goal.holds(state, objects)


@pytest.mark.parametrize("seed", range(4))
def test_unified_planning_reads_both_classical_dialects(seed):
    domain, objects, state, goal = generate_problem(seed)
    formula = generate_formula(random.Random(seed), objects)
    cost_problem = create_unified_problem(domain, objects, state, formula)
    strips_problem = create_unified_problem(domain, objects, state, goal, "strips")
    outcomes = [outcome for operator in domain.operators for outcome in operator.outcomes]
    assert len(strips_problem.actions) == sum(map(bool, outcomes))
    assert cost_problem.kind.has_actions_cost()
    assert strips_problem.kind.features == {"ACTION_BASED", "FLAT_TYPING"}


@pytest.mark.parametrize("seed", range(8))
def test_pddlgym_samples_the_same_outcome_distribution(seed):
    pytest.importorskip("pddlgym")
    domain, objects, state, goal = generate_problem(seed)
    candidates = []
    for action in list_atoms(domain.skills, objects):
        match = find_applicable_operator(domain, objects, state, action)
        if match and not match[0].is_no_op:
            candidates.append((action, *match))
    action, operator, binding = max(candidates, key=lambda candidate: len(candidate[1].outcomes))

    names = PddlNames.from_domain(domain, objects)
    environment = create_gym_environment(domain, objects, state, goal)
    initial_state, _ = environment.reset()
    entities = {entity.name: entity for entity in initial_state.objects}
    arguments = [entities[names.objects[binding[parameter]]] for parameter in operator.parameters]
    action_name = names.operators[domain.operators.index(operator)]
    gym_action = environment.domain.predicates[action_name](*arguments)

    np.random.seed(seed)
    sample_count = 200
    frequencies = Counter()
    for _ in range(sample_count):
        environment.set_state(initial_state)
        gym_state, _, is_done, _, _ = environment.step(gym_action)
        pddl_atoms = {
            (literal.predicate.name, *(term.name for term in literal.variables))
            for literal in gym_state.literals
        }
        if ("on-model",) in pddl_atoms or "on-model" not in environment.domain.predicates:
            successor = restore_names(pddl_atoms, invert_names(names))
            frequencies[successor] += 1 / sample_count
            assert is_done == goal.holds(successor, objects)
    expected_distribution = compute_successors(domain, objects, state, action)
    assert dict(frequencies) == pytest.approx(expected_distribution, abs=0.11)


def test_names_are_valid_distinct_and_unchanged_where_possible():
    domain, *_ = generate_problem(0)
    names = PddlNames.from_domain(domain, [*OBJECTS, "", "goal-object-1", "Open", "-"])
    pddl_names = [
        *names.predicates.values(),
        *names.complements.values(),
        *names.operators,
        *names.objects.values(),
    ]
    assert len(set(pddl_names)) == len(pddl_names)
    assert all(re.fullmatch(r"[a-z][a-z0-9_-]*", name) for name in pddl_names)
    assert names.objects["red-mug"] == "red-mug"
    assert names.objects["étagère"] == "etagere"
    assert names.objects["3rd"] == "o-3rd"
    assert names.predicates == PddlNames.from_domain(domain).predicates


def test_comments_state_meanings_and_sample_counts_and_contain_no_section_keyword():
    domain, *_ = generate_problem(1)
    text = write_domain(domain, "ppddl")
    assert text.count("(:action") == sum(not operator.is_no_op for operator in domain.operators)
    assert text.count("fluent: a ( :action né") == len(FLUENTS)
    assert "; skill Put Down(?a, ?other_one), 7 interactions" in text


def test_probabilities_are_fixed_point_and_sum_to_at_most_one():
    rng = random.Random(0)
    for _ in range(300):
        weights = [rng.choice([1, 1, rng.random(), 1e-9]) for _ in range(rng.randint(2, 9))]
        outcomes = {f"p{index}": weight / sum(weights) for index, weight in enumerate(weights)}
        text = write_domain(build_domain(("go", "", outcomes)), "ppddl")
        decimals = re.findall(r"(\S+) \(and \(p", text)
        assert all(re.fullmatch(r"0\.\d{1,6}", decimal) for decimal in decimals)
        assert all(float(decimal) > 0 for decimal in decimals)
        assert sum(map(float, decimals)) <= 1
        assert sum(round(float(decimal) * 1e6) for decimal in decimals) == 1_000_000


def test_files_do_not_depend_on_the_hash_seed():
    script = """
from planner.pddl.writer import DIALECTS, write_domain, write_problem
from tests.support.random_problems import generate_problem

problem = generate_problem(3)
for dialect in DIALECTS:
    print(ascii(write_domain(problem[0], dialect) + write_problem(*problem, dialect)))
"""
    command = [sys.executable, "-c", script]
    outputs = {
        subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": hash_seed})
        for hash_seed in ("1", "2")
    }
    assert len(outputs) == 1


def test_the_goal_action_is_the_same_with_and_without_objects():
    domain = build_stacking_domain()
    formula = "(exists (?x) (and (on ?x red-mug) (on b ?x)))"
    unresolved_goal = parse_goal(formula, domain, None)
    resolved_goal = parse_goal(formula, domain, ["Red Mug", "b"])
    expected_text = write_domain(domain, "pddl", resolved_goal)
    assert write_domain(domain, "pddl", unresolved_goal) == expected_text


def test_a_formula_that_a_dialect_cannot_express_is_rejected():
    domain = build_stacking_domain()
    objects, state, _ = build_stacking_task(3, 0)
    flat_goal = parse_goal("(not (exists (?x) (on ?x obj0)))", domain, objects)
    assert "(not-on obj2 obj0)\n  ))" in write_problem(domain, objects, state, flat_goal, "strips")
    nested_goal = parse_goal("(not (exists (?x) (and (ball ?x) (raised ?x))))", domain, objects)
    with pytest.raises(DeepsymError, match="use pddl or ppddl"):
        write_domain(domain, "strips", nested_goal)
    with pytest.raises(DeepsymError, match="PDDLGym cannot"):
        create_gym_environment(domain, objects, state, nested_goal)
    with pytest.raises(DeepsymError, match="ppddl, pddl, strips"):
        write_problem(domain, objects, state, flat_goal, "adl")


def test_every_parser_accepts_a_problem_with_no_objects(tmp_path):
    domain = build_domain(("go", "", {"there": 1.0}))
    goal = Goal.from_literals(parse_atoms("there"))
    simulator = PladoSimulator(tmp_path, domain, [], frozenset(), goal, "ppddl")
    states = simulator.find_reachable_states(1).values()
    assert [simulator.is_goal(state) for state in states] == [False, True]
    assert len(create_unified_problem(domain, [], frozenset(), goal).actions) == 1
    pytest.importorskip("pddlgym")
    environment = create_gym_environment(domain, [], frozenset(), goal)
    initial_state, _ = environment.reset()
    _, _, is_done, _, _ = environment.step(environment.action_space.sample(initial_state))
    assert is_done
