import itertools
import random
from dataclasses import replace

import numpy as np
import pytest

from planner.core.atoms import Outcome
from planner.core.operators import Domain, Operator
from planner.core.semantics import compute_successors
from planner.learning.config import DEFAULT_OPERATOR_CONFIG, OperatorConfig
from planner.learning.counts import (
    add_derived_atoms,
    find_counting_predicates,
    index_counting_predicates,
)
from planner.learning.dataset import SymbolicDataset, SymbolicTransition
from planner.learning.lifting import lift_transitions
from planner.learning.operators import build_operators, export_tree, import_rules
from planner.learning.selection import select_trees
from planner.learning.trees import Leaf, Tree

OBJECTS = "abcd"
CONTAINERS = "xy"
UNARY_PREDICATES = ("p", "q", "r")


def learn_domain(transitions, mutex_groups=((),), config=DEFAULT_OPERATOR_CONFIG):
    """Return the learned domain, and the index of the counters that it maintains."""
    arities = {
        atom[0]: len(atom) - 1
        for transition in transitions
        for atom in transition.before | transition.after
    }
    dataset = SymbolicDataset(transitions, arities, mutex_groups)
    counters = find_counting_predicates(dataset)
    tables = lift_transitions(dataset, counters)
    trees = select_trees(tables, {}, [])
    operators, used_counters = build_operators(tables, trees, dataset, counters, (), config)
    return Domain((), operators, {}), index_counting_predicates(used_counters)


def sample_state(rng):
    atoms = itertools.product(UNARY_PREDICATES, OBJECTS)
    return frozenset(atom for atom in atoms if rng.random() < 0.5)


def sample_operator(rng):
    lifted_atoms = list(itertools.product(UNARY_PREDICATES, ("?a", "?b")))
    deleted, added, required = rng.sample(lifted_atoms, 3)
    success = Outcome(frozenset({added}), frozenset({deleted}))
    failure = Outcome(delete=frozenset({deleted}))
    outcomes = {success: 0.7, failure: 0.3} if rng.random() < 0.5 else {success: 1.0}
    requires, forbids = frozenset({deleted, required}), frozenset({added})
    return Operator("act", "act", 2, ("?a", "?b"), requires, forbids, outcomes)


@pytest.mark.parametrize("seed", range(8))
def test_random_operator_is_recovered_from_its_transitions(seed):
    rng = random.Random(seed)
    true_domain = Domain((), (sample_operator(rng),), {})

    def sample_query():
        state = sample_state(rng)
        action = ("act", *rng.sample(OBJECTS, 2))
        return (
            state,
            action,
            compute_successors(true_domain, OBJECTS, state, action) or {state: 1.0},
        )

    transitions = []
    for state, action, distribution in [sample_query() for _ in range(2500)]:
        (next_state,) = rng.choices(list(distribution), distribution.values())
        transitions.append(SymbolicTransition(state, action, next_state))
    domain, _ = learn_domain(transitions)

    for _ in range(100):
        state, action, expected = sample_query()
        assert compute_successors(domain, OBJECTS, state, action) == pytest.approx(
            expected, abs=0.08
        )


def generate_container_transitions(rng, capacity, step_count, include_failures=True):
    """Insert objects into, and remove them from, two containers that hold `capacity` each."""
    state = frozenset()
    for _ in range(step_count):
        name, container = rng.choice(OBJECTS), rng.choice(CONTAINERS)
        other_atoms = frozenset(atom for atom in state if atom[1] != name)
        if rng.random() < 0.4:
            action, next_state = ("remove", name), other_atoms
        else:
            action = ("insert", name, container)
            is_full = sum(atom[2] == container for atom in state) >= capacity
            next_state = state if is_full else other_atoms | {("@in", name, container)}
        if include_failures or next_state != state:
            yield SymbolicTransition(state, action, next_state)
        state = next_state


@pytest.mark.parametrize("capacity", [1, 2, 3])
def test_effects_on_counters_match_the_counts_of_the_next_state(capacity):
    rng = random.Random(capacity)
    transitions = list(generate_container_transitions(rng, capacity, 1500))
    domain, counters = learn_domain(transitions, mutex_groups=[["@in"]])

    for transition in generate_container_transitions(rng, capacity, 200):
        state = add_derived_atoms(transition.before, counters)
        distribution = compute_successors(domain, [*OBJECTS, *CONTAINERS], state, transition.action)
        if distribution:
            expected = add_derived_atoms(transition.after, counters)
            assert max(distribution, key=distribution.get) == expected
        else:
            assert transition.after == transition.before


def test_no_operator_applies_where_demonstrations_never_acted():
    transitions = generate_container_transitions(random.Random(0), 1, 400, include_failures=False)
    domain, counters = learn_domain(list(transitions), mutex_groups=[["@in"]])
    state = add_derived_atoms(frozenset({("@in", "a", "x")}), counters)
    objects = [*OBJECTS, *CONTAINERS]

    assert compute_successors(domain, objects, state, ("insert", "b", "y"))
    assert not compute_successors(domain, objects, state, ("insert", "b", "x"))


@pytest.fixture
def transitions_with_rare_effect():
    state = frozenset({("p", "a")})
    frequent = SymbolicTransition(state, ("act", "a"), frozenset())
    rare = SymbolicTransition(state, ("act", "a"), state | {("q", "a")})
    return [frequent] * 200 + [rare] * 2


def test_rare_effect_is_noise(transitions_with_rare_effect):
    domain, _ = learn_domain(transitions_with_rare_effect)
    (operator,) = domain.operators
    expected_outcome = Outcome(delete=frozenset({("p", "?a")}))
    assert operator.outcomes == {expected_outcome: pytest.approx(200 / 202.5)}


def test_config_can_keep_a_rare_effect(transitions_with_rare_effect):
    config = OperatorConfig(rare_effect_probability=0, noise_pseudo_count=0)
    domain, _ = learn_domain(transitions_with_rare_effect, config=config)
    (operator,) = domain.operators
    assert sorted(operator.outcomes.values()) == pytest.approx([2 / 202, 200 / 202])


def test_exported_tree_is_imported_when_its_references_are_renumbered():
    transitions = list(generate_container_transitions(random.Random(0), 1, 600))
    dataset = SymbolicDataset(transitions, {"@in": 2}, [["@in"]])
    table = lift_transitions(dataset, find_counting_predicates(dataset))[0]
    definitions = table.scope.definitions
    column = next(
        index for index, literal in enumerate(table.literals) if definitions.keys() & set(literal)
    )
    effect_counts = np.ones(len(table.effects), int)
    leaves = [Leaf([(column, value)], effect_counts) for value in (True, False)]
    tree = export_tree(table, Tree([], [], leaves, 0))

    def renumber_atom(atom):
        return tuple(term + "1" if term in definitions else term for term in atom)

    def renumber_branch(branch):
        conditions = [(renumber_atom(atom), value) for atom, value in branch.conditions]
        return replace(branch, conditions=conditions)

    references = {variable + "1": renumber_atom(atom) for variable, atom in definitions.items()}
    tree = replace(tree, references=references, branches=list(map(renumber_branch, tree.branches)))

    assert import_rules(table, tree).previous_rules == [leaf.conditions for leaf in leaves]
    assert import_rules(table, replace(tree, references={})).previous_rules == [[]]
