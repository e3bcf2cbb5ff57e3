"""Conditional effects, from successors to engines, against plado and unified-planning."""

import json
import random
import re
from dataclasses import asdict, replace
from itertools import permutations, product

import pytest

from deepsym.runs import omit_empty_effects
from deepsym.storage.codec import RecordCodec
from deepsym.storage.schema import MODEL_SCHEMA
from experiments.written_domains import parse_atoms, parse_literals
from planner.core.atoms import ConditionalEffect, Outcome
from planner.core.goals import Goal
from planner.core.names import PddlNames
from planner.core.operators import Domain, Operator, Predicate, merge_outcomes
from planner.core.plans import DeadEndStatus, PlanStatus
from planner.core.semantics import compute_success_probability, compute_successors
from planner.engines import fast_downward, unified_planning_engine
from planner.grounding.budget import Budget, SizeLimitError
from planner.grounding.grounding import ground_domain
from planner.pddl.gym_adapter import create_gym_environment
from planner.pddl.writer import UnsupportedTaskError, write_domain, write_problem
from planner.search.solve import find_plan
from planner.search.state_graph import StateGraph
from planner.search.validation import validate_plan
from tests.planner.pddl.test_writer import PladoSimulator, invert_names, restore_names
from tests.support.random_problems import (
    compute_optimal_cost,
    generate_conditional_problem,
    generate_formula,
    list_atoms,
    sample_random_walk,
)


def build_effect(variables, condition, changes):
    literals = (*parse_literals(condition), *parse_literals(changes))
    return ConditionalEffect(tuple(variables), *literals)


def build_outcome(changes, *effects):
    return Outcome(*parse_literals(changes), effects)


def build_operator(skill, parameters, precondition, outcomes):
    conditions = parse_literals(precondition)
    return Operator(skill, skill, len(parameters), tuple(parameters), *conditions, outcomes)


def build_domain(arities, *operators):
    predicates = tuple(Predicate(name, arity, "fluent") for name, arity in arities.items())
    return Domain(predicates, operators, {operator.skill: operator.arity for operator in operators})


def build_lights_out_task():
    """Return a 3 by 3 board that the presses of two corners and the center solve."""
    toggle = build_outcome(
        "",
        build_effect("", "lit(a)", "-lit(a)"),
        build_effect("", "-lit(a)", "lit(a)"),
        build_effect("x", "adjacent(a,x) lit(x)", "-lit(x)"),
        build_effect("x", "adjacent(a,x) -lit(x)", "lit(x)"),
    )
    domain = build_domain({"lit": 1, "adjacent": 2}, build_operator("press", "a", "", {toggle: 1}))
    cells = {f"c{row}{column}": complex(row, column) for row, column in product(range(3), repeat=2)}
    adjacency = frozenset(
        ("adjacent", first, second)
        for first, second in permutations(cells, 2)
        if abs(cells[first] - cells[second]) == 1
    )
    goal = Goal(forbids=frozenset(("lit", name) for name in cells))
    return domain, list(cells), adjacency | parse_atoms("lit(c00) lit(c11) lit(c22)"), goal


def build_pouring_task():
    """Return a task in which pouring moves every bead, or with probability 0.2 spills them all."""
    transfer = build_outcome("", build_effect("x", "in(x,a)", "in(x,b) -in(x,a)"))
    spill = build_outcome("", build_effect("x", "in(x,a)", "-in(x,a)"))
    pour = build_operator("pour", "ab", "cup(a) cup(b)", {transfer: 0.8, spill: 0.2})
    state = parse_atoms("cup(red) cup(blue) cup(green) in(p,red) in(q,red) in(r,blue)")
    goal = Goal(parse_atoms("in(p,green) in(q,green) in(r,green)"))
    objects = ["red", "blue", "green", "p", "q", "r"]
    return build_domain({"cup": 1, "in": 2}, pour), objects, state, goal


def build_conflict_task():
    """Return a task whose only plan needs an add to override a delete of the same atom."""
    outcome = build_outcome("done", build_effect("", "p", "p"), build_effect("x", "-done", "-p"))
    domain = build_domain({"p": 0, "done": 0}, build_operator("act", "", "", {outcome: 1.0}))
    return domain, ["a"], parse_atoms("p"), Goal(parse_atoms("p done"))


TASK_BUILDERS = [build_lights_out_task, build_pouring_task, build_conflict_task]


def restrict_for_plado(domain):
    """Return a variant of `domain` in the fragment that plado evaluates correctly.

    If an action has conditional effects, plado drops or repeats a probabilistic branch that has
    unconditional ones. So there is no noise, and every effect requires the atom `ready`. It also
    ignores some negated binary conditions, which the test with unified-planning covers.
    """

    def convert_effect(effect):
        forbids = frozenset(atom for atom in effect.forbids if len(atom) < 3)
        return replace(effect, requires=effect.requires | {("ready",)}, forbids=forbids)

    def convert_outcome(outcome):
        effects = list(outcome.conditional_effects)
        if outcome.add or outcome.delete:
            effects.append(ConditionalEffect(add=outcome.add, delete=outcome.delete))
        return build_outcome("", *map(convert_effect, effects))

    operators = []
    for operator in domain.operators:
        total = sum(operator.outcomes.values())
        pairs = [(convert_outcome(key), value / total) for key, value in operator.outcomes.items()]
        operators.append(replace(operator, outcomes=merge_outcomes(pairs)))
    predicates = (*domain.predicates, Predicate("ready", 0, "static"))
    return Domain(predicates, tuple(operators), domain.skills)


@pytest.mark.parametrize("seed", range(30))
def test_plado_computes_the_same_successor_probabilities(seed, tmp_path):
    domain, objects, state, goal = generate_conditional_problem(seed)
    domain = restrict_for_plado(domain)
    state |= {("ready",)}
    simulator = PladoSimulator(tmp_path, domain, objects, state, goal, "ppddl")
    plado_state = simulator.initial_state
    names = PddlNames.from_domain(domain, objects)
    user_names = invert_names(names)
    operators = dict(zip(names.operators, domain.operators, strict=True))
    static_atoms = state - restore_names(simulator.decode_state(plado_state), user_names)
    plado_actions = list(simulator.list_actions(plado_state))
    assert plado_actions
    for plado_action in plado_actions:
        # plado lists no successor if no effect triggers.
        successors = simulator.list_successors(plado_state, plado_action) or [(plado_state, 1)]
        expected = merge_outcomes(
            (restore_names(simulator.decode_state(key), user_names) | static_atoms, float(weight))
            for key, weight in successors
            if weight > 1e-9
        )
        name, *terms = simulator.decode_action(plado_action)
        action = (operators[name].skill, *map(user_names.get, terms[: operators[name].arity]))
        actual = compute_successors(domain, objects, state, action)
        assert actual == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("seed", [0, 1, 5, 15])
def test_unified_planning_computes_the_same_successors(seed):
    from unified_planning.engines import UPSequentialSimulator

    domain, objects, state, goal = generate_conditional_problem(seed)
    problem = unified_planning_engine.create_unified_problem(domain, objects, state, goal)
    simulator = UPSequentialSimulator(problem)
    user_names = invert_names(PddlNames.from_domain(domain, objects))
    atoms = {node: (node.fluent().name, *map(str, node.args)) for node in problem.initial_values}

    def decode_state(simulated_state):
        nodes = (node for node in atoms if simulated_state.get_value(node).is_true())
        return restore_names(map(atoms.get, nodes), user_names)

    initial_state = simulator.get_initial_state()
    expected = {
        decode_state(simulator.apply(initial_state, *action))
        for action in simulator.get_applicable_actions(initial_state)
    }
    actual = {
        successor
        for action in list_atoms(domain.skills, objects)
        for successor in compute_successors(domain, objects, state, action)
    }
    assert actual - {state} == expected - {state} != set()


@pytest.mark.parametrize("seed", range(16))
def test_the_cost_equals_that_of_brute_force_search(seed):
    domain, objects, state, goal = generate_conditional_problem(seed)
    rng = random.Random(seed)

    def generate_false_formula():
        formulas = (generate_formula(rng, objects) for _ in range(100))
        return next(formula for formula in formulas if not formula.holds(state, objects))

    goal = generate_false_formula() if seed % 2 else goal
    avoid = generate_false_formula() if seed % 3 else None
    plan = find_plan(domain, objects, state, goal, avoid=avoid, assess=False)
    assert plan.status in (PlanStatus.FOUND, PlanStatus.IMPOSSIBLE)
    expected_cost = compute_optimal_cost(domain, objects, state, goal, avoid)
    assert (plan.cost if plan.found else None) == expected_cost


@pytest.mark.parametrize("seed", range(20))
def test_pruning_keeps_the_success_probability(seed):
    domain, objects, state, _ = generate_conditional_problem(seed)
    actions, final_state = sample_random_walk(random.Random(seed), domain, objects, state, 4)
    goal = Goal.from_literals(final_state - state, state - final_state)
    unprunable_goal = Goal(conjuncts=(goal,))
    expected = compute_success_probability(domain, objects, state, actions, unprunable_goal)
    assert expected > 0
    actual = compute_success_probability(domain, objects, state, actions, goal)
    assert actual == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(20))
def test_the_state_graph_has_the_lifted_successors(seed):
    domain, objects, state, _ = generate_conditional_problem(seed)
    operators = ground_domain(domain, objects, state, Budget()).operators
    graph = StateGraph(operators, lambda _: False, lambda _: True, [state])
    while graph.expand_layer(300, Budget()):
        pass
    for source, edges in graph.edges.items():
        expected = {
            (action, successor)
            for action in list_atoms(domain.skills, objects)
            for successor in compute_successors(domain, objects, source, action)
            if successor != source
        }
        assert {(edge.action, key) for edge in edges for key in edge.probabilities} == expected


@pytest.mark.parametrize("build_task", TASK_BUILDERS)
def test_unified_planning_reaches_the_goal_with_the_plan(build_task):
    from unified_planning.engines import UPSequentialSimulator

    domain, objects, state, goal = build_task()
    plan = find_plan(domain, objects, state, goal, assess=False)
    assert plan.found
    problem = unified_planning_engine.create_unified_problem(domain, objects, state, goal)
    simulator = UPSequentialSimulator(problem)
    simulated_state = simulator.get_initial_state()
    for _, *arguments in plan.actions:
        assert not simulator.is_goal(simulated_state)
        parameters = [problem.object(name) for name in arguments]
        simulated_state = simulator.apply(simulated_state, problem.actions[0], parameters)
    assert simulator.is_goal(simulated_state)


@pytest.mark.parametrize(
    "search", [fast_downward._LMCUT_ASTAR, fast_downward._LAZY_GREEDY], ids=["optimal", "greedy"]
)
@pytest.mark.parametrize("build_task", TASK_BUILDERS)
def test_the_heuristic_searches_find_the_cheapest_plan(build_task, search, monkeypatch):
    monkeypatch.setattr(fast_downward, "_INITIAL_PORTFOLIO", ((search, 30.0),))
    task = build_task()
    assert find_plan(*task, deadline=60, assess=False).cost == compute_optimal_cost(*task)


def test_a_unified_planning_engine_solves_the_task_or_rejects_it():
    task = build_lights_out_task()
    plan = find_plan(*task, engine="up:fast-downward", deadline=60, assess=False)
    assert validate_plan(*task[:3], plan.actions, task[3]).probability == 1
    with pytest.raises(UnsupportedTaskError, match="conditional effects"):
        find_plan(*task, engine="fast-downward-opt", deadline=60, assess=False)


def test_spilling_objects_that_are_not_arguments_is_a_dead_end():
    pytest.importorskip("skdecide")
    plan = find_plan(*build_pouring_task(), deadline=60)
    assert plan.probability == pytest.approx(0.64)
    assert plan.dead_ends is DeadEndStatus.ASSESSED
    assert plan.policy.probability == pytest.approx(0.64)


def test_a_recovery_that_damages_another_object_is_not_safe():
    pytest.importorskip("skdecide")
    outcomes = {build_outcome("done(a)"): 0.5, build_outcome("stuck(a)"): 0.5}
    release = build_outcome("-stuck(a)", build_effect("x", "fragile(x)", "broken(x)"))
    domain = build_domain(
        {"done": 1, "stuck": 1, "fragile": 1, "broken": 1},
        build_operator("work", "a", "-stuck(a)", outcomes),
        build_operator("release", "a", "stuck(a)", {release: 1.0}),
    )
    goal = Goal(*parse_literals("done(jar) -broken(vase)"))
    objects = ["jar", "vase"]
    plan = find_plan(domain, objects, parse_atoms("fragile(vase)"), goal, deadline=60)
    assert plan.policy.probability == pytest.approx(0.5)
    safe_plan = find_plan(domain, objects, frozenset(), goal, deadline=60)
    assert safe_plan.dead_ends is DeadEndStatus.NONE


def test_ground_effects_count_toward_the_size_limit():
    domain, objects, state, _ = build_lights_out_task()
    with pytest.raises(SizeLimitError):
        ground_domain(domain, objects, state, Budget(max_size=20))


@pytest.mark.parametrize("dialect", ["pddl", "ppddl"])
def test_the_requirement_is_declared(dialect):
    text = write_domain(build_pouring_task()[0], dialect)
    assert ":conditional-effects" in re.search(r"\(:requirements([^)]*)", text)[1].split()


def test_strips_and_pddlgym_reject_conditional_effects():
    task = build_pouring_task()
    with pytest.raises(UnsupportedTaskError, match="conditional effects"):
        write_domain(task[0], "strips")
    with pytest.raises(UnsupportedTaskError, match="conditional effects"):
        write_problem(*task, "strips")
    with pytest.raises(UnsupportedTaskError, match="conditional effects"):
        create_gym_environment(*task)


def test_invalid_uses_raise_value_errors():
    [operator] = build_pouring_task()[0].operators
    outcome = next(iter(operator.outcomes))
    with pytest.raises(ValueError, match="must differ"):
        replace(operator, parameters=("a", "b", "x"))
    with pytest.raises(ValueError, match="needs an atom"):
        build_effect("x", "cup(x)", "")
    with pytest.raises(ValueError, match="apply_outcome"):
        outcome.bind({"a": "red", "b": "blue"})
    with pytest.raises(ValueError, match="apply_outcome"):
        outcome.apply(frozenset())


def test_conditional_effects_are_serialized_only_if_present():
    [operator] = build_pouring_task()[0].operators
    codec = RecordCodec(MODEL_SCHEMA)
    assert codec.decode(*codec.encode(operator), Operator) == operator
    assert codec.decode(json.dumps({"add": [], "delete": []}), {}, Outcome) == Outcome()
    assert list(asdict(Outcome(), dict_factory=omit_empty_effects)) == ["add", "delete"]
    outcome = next(iter(operator.outcomes))
    assert asdict(outcome, dict_factory=omit_empty_effects) == asdict(outcome)
