"""Small random domains whose names need escaping, and a brute-force planner as a reference."""

import heapq
import random
from dataclasses import replace
from itertools import count, permutations

from planner.core.atoms import ConditionalEffect, Outcome
from planner.core.costs import compute_outcome_costs
from planner.core.goals import Goal
from planner.core.operators import Domain, Operator, Predicate
from planner.core.semantics import apply_outcome, compute_successors, find_applicable_operator

OBJECTS = ["Red Mug", "red-mug", "3rd", "and", "étagère", "杯", "a;b)", "open", "thing"]
FLUENTS = {"open": 1, "Is On": 2, "not": 0, "2nd-place": 1, "not-open": 0}
STATICS = {"when": 1, "owner": 2}
_CONDITION_ARITIES = {**FLUENTS, "when": 1}


def generate_problem(seed):
    """Return a domain, objects, a state, and a goal that a random walk has reached."""
    rng = random.Random(seed)
    skills = {"open": 1, "Put Down": 2, "9 waits": 0, "define": rng.choice([1, 2])}
    operators = [
        operator
        for skill, arity in skills.items()
        for operator in _generate_operators(rng, skill, arity)
    ]
    predicates = [
        Predicate(name, arity, "fluent", "a (:action\nné") for name, arity in FLUENTS.items()
    ]
    predicates += [Predicate(name, arity, "static") for name, arity in STATICS.items()]
    domain = Domain(tuple(predicates), tuple(operators), skills)

    objects = sorted(rng.sample(OBJECTS, 3))
    atoms = {atom for atom in list_atoms(_CONDITION_ARITIES, objects) if rng.random() < 0.35}
    state = frozenset(atoms | {("owner", name, rng.choice(objects)) for name in objects})
    _, final_state = sample_random_walk(rng, domain, objects, state, 5)
    goal_atoms = set(rng.sample(list_atoms(FLUENTS, objects), 2)) | (state ^ final_state)
    goal = Goal.from_literals(goal_atoms & final_state, goal_atoms - final_state)
    return domain, objects, state, goal


def generate_conditional_problem(seed):
    """Return a problem like that of `generate_problem`, with conditional effects."""
    domain, objects, state, _ = generate_problem(seed)
    rng = random.Random(f"conditional {seed}")

    def extend_outcome(outcome, parameters):
        effects = [_generate_effect(rng, parameters) for _ in range(rng.randint(0, 3))]
        return replace(outcome, conditional_effects=tuple(effects))

    operators = []
    for operator in domain.operators:
        outcomes = {
            extend_outcome(outcome, operator.parameters): probability
            for outcome, probability in operator.outcomes.items()
        }
        operators.append(replace(operator, outcomes=outcomes))
    domain = replace(domain, operators=tuple(operators))
    _, final_state = sample_random_walk(rng, domain, objects, state, 5)
    changed_atoms = state ^ final_state
    goal = Goal.from_literals(changed_atoms & final_state, changed_atoms - final_state)
    return domain, objects, state, goal


def _generate_effect(rng, parameters):
    """The variable `?A` has the same PDDL stem as the parameter `?a`."""
    variables = ("?A", "forall")[: rng.choice([0, 1, 1, 2])]
    terms = parameters + variables
    conditions = rng.sample(list_atoms(FLUENTS | STATICS, terms), rng.randint(0, 2))
    requires = frozenset(atom for atom in conditions if rng.random() < 0.5)
    changed_atoms = rng.sample(list_atoms(FLUENTS, terms), rng.randint(1, 2))
    add = frozenset(atom for atom in changed_atoms if rng.random() < 0.5)
    forbids, delete = frozenset(conditions) - requires, frozenset(changed_atoms) - add
    return ConditionalEffect(variables, requires, forbids, add, delete)


def _generate_operators(rng, skill, arity):
    """Yield two operators that one literal makes mutually exclusive.

    An extra parameter is the unique owner of the first argument.
    """
    arguments = ("?a", "Other One")[:arity]
    separating_atom = rng.choice(list_atoms(FLUENTS, arguments))
    for separating_value in (True, False):
        extra_parameters = ("?a-2",) if arity > 0 and rng.random() < 0.3 else ()
        parameters = arguments + extra_parameters
        random_atom = rng.choice(list_atoms(_CONDITION_ARITIES, parameters))
        conditions = {random_atom: rng.random() < 0.4, separating_atom: separating_value}
        conditions |= {("owner", "?a", name): True for name in extra_parameters}
        requires = frozenset(atom for atom, value in conditions.items() if value)
        forbids = frozenset(conditions) - requires
        outcomes = _generate_outcomes(rng, parameters)
        yield Operator(skill, skill, arity, parameters, requires, forbids, outcomes, 7)


def _generate_outcomes(rng, parameters):
    weights = {}
    for _ in range(rng.randint(1, 3)):
        changed_atoms = rng.sample(list_atoms(FLUENTS, parameters), rng.choice([0, 1, 1, 2, 2]))
        add = frozenset(atom for atom in changed_atoms if rng.random() < 0.5)
        weights[Outcome(add, frozenset(changed_atoms) - add)] = rng.uniform(0.1, 1)
    total_probability = rng.choice([1, 1, 0.97] if any(weights) else [1])
    scale = total_probability / sum(weights.values())
    return {outcome: weight * scale for outcome, weight in weights.items()}


def generate_formula(rng, objects, scope=(), depth=2):
    """Return a formula with at most `depth` levels of subformulas."""
    variable_count = rng.choice([0, 1, 1, 2]) if len(scope) < 2 else 0
    variables = tuple(f"?v{len(scope) + index}" for index in range(variable_count))
    candidate_atoms = list_atoms(_CONDITION_ARITIES, [*scope, *variables, objects[0]])
    atoms = rng.sample(candidate_atoms, rng.randint(1, 2))
    requires = frozenset(atom for atom in atoms if rng.random() < 0.6)

    def generate_subformulas(probability):
        if depth > 0 and rng.random() < probability:
            return (generate_formula(rng, objects, scope + variables, depth - 1),)
        return ()

    conjuncts = generate_subformulas(0.25)
    negations = generate_subformulas(0.45)
    return Goal(requires, frozenset(atoms) - requires, variables, conjuncts, negations)


def list_atoms(arities, terms):
    """Return every atom or action over distinct `terms`."""
    return [
        (name, *arguments)
        for name, arity in arities.items()
        for arguments in permutations(terms, arity)
    ]


def sample_random_walk(rng, domain, objects, state, length):
    """Return at most `length` actions that each change the state, and the final state."""
    actions = []
    for _ in range(length):
        transitions = [
            (action, successor)
            for action in list_atoms(domain.skills, objects)
            for successor in compute_successors(domain, objects, state, action)
            if successor != state
        ]
        if transitions:
            action, state = rng.choice(transitions)
            actions.append(action)
    return actions, state


def compute_optimal_cost(domain, objects, state, goal, avoid=None):
    """Run Dijkstra's algorithm on the lifted domain. Return None if no plan exists."""
    tie_breaker = count(1)
    closed_states = set()
    queue = [(0, 0, state)]
    while queue:
        path_cost, _, state = heapq.heappop(queue)
        if state in closed_states or (avoid and avoid.holds(state, objects)):
            continue
        closed_states.add(state)
        if goal.holds(state, objects):
            return path_cost
        for action in list_atoms(domain.skills, objects):
            match = find_applicable_operator(domain, objects, state, action)
            if match is None:
                continue
            operator, binding = match
            for outcome, cost in compute_outcome_costs(operator):
                successor = apply_outcome(outcome, binding, objects, state)
                heapq.heappush(queue, (path_cost + cost, next(tie_breaker), successor))
    return None
