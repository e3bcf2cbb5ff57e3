"""Hand-written domains in the form that learning produces, to time and test planning alone."""

import random
from itertools import combinations, pairwise, permutations, product

from planner.core.atoms import Outcome, parse_atom
from planner.core.goals import Goal
from planner.core.operators import Domain, Operator, Predicate

SOLVED_BOARD = "123456780"


def parse_literals(text):
    """Return the positive and the negative atoms of a text such as `p(a) -q(a,b)`."""
    tokens = text.split()
    positive = frozenset(parse_atom(token) for token in tokens if token[0] != "-")
    negative = frozenset(parse_atom(token[1:]) for token in tokens if token[0] == "-")
    return positive, negative


def parse_atoms(text):
    return parse_literals(text)[0]


def build_domain(*rows):
    """Return a domain from rows of (action, precondition, {effect: probability})."""
    operators, arities, fluents = [], {}, set()
    for index, (action, precondition, effects) in enumerate(rows):
        skill, *arguments = parse_atom(action)
        positive, negative = parse_literals(precondition)
        terms = {term for atom in positive for term in atom[1:]}
        parameters = (*arguments, *sorted(terms - set(arguments)))
        outcomes = {
            Outcome(*parse_literals(effect)): probability for effect, probability in effects.items()
        }
        name = f"{skill}-{index}"
        operators.append(
            Operator(name, skill, len(arguments), parameters, positive, negative, outcomes)
        )
        for text in (precondition, *effects):
            unsigned_text = " ".join(token.removeprefix("-") for token in text.split())
            arities |= {atom[0]: len(atom) - 1 for atom in parse_atoms(unsigned_text)}
        fluents |= {atom[0] for outcome in outcomes for atom in outcome.add | outcome.delete}
    predicates = [
        Predicate(name, arity, "fluent" if name in fluents else "static")
        for name, arity in arities.items()
    ]
    skills = {operator.skill: operator.arity for operator in operators}
    return Domain(tuple(predicates), tuple(operators), skills)


def build_stacking_domain():
    """Objects go on or into each other, sometimes fall, and never stay on a ball."""
    rows = []
    for relation in (None, "on", "in"):
        is_free = f"{relation}(a,c) -loaded(a)" if relation else "-raised(a) -loaded(a)"
        can_stack = f"{is_free} -loaded(b) -nested(b)"
        detach = f"-{relation}(a,c) -loaded(c)" if relation else ""
        unnest = " -nested(a)" if relation == "in" else ""
        fall = f"{detach} -raised(a){unnest}" if relation else ""
        put_on = f"{detach} on(a,b) loaded(b) raised(a){unnest}"
        put_in = f"{detach} in(a,b) loaded(b) raised(a) nested(a)"
        rows += [
            ("stack(a,b)", f"{can_stack} ball(b)", {fall: 0.995}),
            ("stack(a,b)", f"{can_stack} cup(b) -ball(b) fits(a,b)", {put_in: 0.945, fall: 0.05}),
            ("stack(a,b)", f"{can_stack} cup(b) -ball(b) -fits(a,b)", {put_on: 0.945, fall: 0.05}),
            ("stack(a,b)", f"{can_stack} -cup(b) -ball(b) -ball(a)", {put_on: 0.945, fall: 0.05}),
            ("stack(a,b)", f"{can_stack} -cup(b) -ball(b) ball(a)", {put_on: 0.15, fall: 0.845}),
            ("unstack(a)", is_free, {fall: 0.995}),
        ]
    rows += [("stack(a,b)", "loaded(a)", {"": 1.0}), ("unstack(a)", "loaded(a)", {"": 1.0})]
    return build_domain(*rows)


def build_stacking_task(size, seed):
    """Return the objects, the initial state and the goal: two random arrangements in stacks."""
    rng = random.Random(seed)
    objects = [f"obj{index}" for index in range(size)]
    shapes = {name: rng.choice(["ball", "cup", "flat", "flat"]) for name in objects}
    objects_by_width = rng.sample(objects, size)
    static_atoms = {(shape, name) for name, shape in shapes.items() if shape != "flat"}
    static_atoms |= {("fits", *pair) for pair in combinations(objects_by_width, 2)}

    def sample_arrangement():
        state = set()
        for base, top in pairwise(rng.sample(objects, size)):
            if shapes[base] != "ball" and ("nested", base) not in state and rng.random() < 0.85:
                state |= {("loaded", base), ("raised", top)}
                if shapes[base] == "cup" and ("fits", top, base) in static_atoms:
                    state |= {("in", top, base), ("nested", top)}
                else:
                    state.add(("on", top, base))
        return frozenset(state)

    relations = {(name, *pair) for name in ("on", "in") for pair in permutations(objects, 2)}
    goal_state = sample_arrangement()
    initial_state = sample_arrangement() | static_atoms
    goal = Goal.from_literals(relations & goal_state, relations - goal_state)
    return objects, initial_state, goal


def build_puzzle_domain():
    """The 8-puzzle, with one operator for each tile."""
    rows = []
    for tile in range(1, 9):
        effect = f"t{tile}(b) blank(a) -t{tile}(a) -blank(b)"
        rows.append(("slide(a,b)", f"t{tile}(a) blank(b) next(a,b)", {effect: 1.0}))
    return build_domain(*rows)


def build_puzzle_task(board):
    """Return the task of solving a `board` such as "123456708", in which 0 is the blank."""
    cells = [f"c{index}" for index in range(9)]
    adjacency_atoms = {
        ("next", cells[first], cells[second])
        for first, second in product(range(9), repeat=2)
        if abs(first % 3 - second % 3) + abs(first // 3 - second // 3) == 1
    }

    def encode_board(tiles):
        return frozenset(
            ("blank" if tile == "0" else f"t{tile}", cell)
            for tile, cell in zip(tiles, cells, strict=True)
        )

    goal = Goal.from_literals(encode_board(SOLVED_BOARD))
    return cells, encode_board(board) | adjacency_atoms, goal
