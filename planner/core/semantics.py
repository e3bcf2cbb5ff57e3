"""The transition function of a lifted domain, and the success probability of action sequences.

Each `deadline` is a time on the monotonic clock, after which a function raises TimeoutError.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from planner.core.atoms import Action, Atom, Outcome, State, apply_ground_effects, bind_atoms
from planner.core.deadlines import iterate_until
from planner.core.goals import Goal
from planner.core.matching import find_bindings
from planner.core.operators import Domain, Operator

MAX_BEAM_WIDTH = 2000
"""The number of states tracked per step. Dropping the others makes a probability a lower bound."""

_AtomPattern = tuple[str | None, ...]
"""An atom in which None matches any object."""


def find_matching_operators(
    domain: Domain, objects: Iterable[str], state: State, action: Action, deadline: float = math.inf
) -> Iterator[tuple[Operator, dict[str, str]]]:
    """Yield each operator for `action` whose precondition holds in `state`, with its binding.

    There is at most one in states like those from which `domain` was learned.
    """
    skill, *arguments = action
    object_names = sorted(objects)
    if len(set(arguments).intersection(object_names)) != len(arguments):
        return
    for operator in domain.operators:
        if operator.skill != skill or operator.arity != len(arguments):
            continue
        argument_binding = dict(zip(operator.parameters, arguments, strict=False))
        for binding in find_bindings(
            operator.parameters[operator.arity :],
            operator.requires,
            operator.forbids,
            object_names,
            state,
            argument_binding,
            deadline,
        ):
            yield operator, binding


def find_applicable_operator(
    domain: Domain, objects: Iterable[str], state: State, action: Action, deadline: float = math.inf
) -> tuple[Operator, dict[str, str]] | None:
    """Return the first matching operator and its binding, or None if the outcome is unknown."""
    return next(find_matching_operators(domain, objects, state, action, deadline), None)


def apply_outcome(
    outcome: Outcome,
    binding: Mapping[str, str],
    objects: Sequence[str],
    state: State,
    deadline: float = math.inf,
) -> State:
    """Return the successor of `state` under the lifted `outcome`.

    Args:
        binding: The object of each parameter of the operator.
        objects: The range of the variables of conditional effects.
    """
    triggered_effects = [
        effect.bind(effect_binding)
        for effect in outcome.conditional_effects
        for effect_binding in find_bindings(
            effect.variables, effect.requires, effect.forbids, objects, state, binding, deadline
        )
    ]
    add, delete = bind_atoms(outcome.add, binding), bind_atoms(outcome.delete, binding)
    return apply_ground_effects(state, add, delete, triggered_effects)


def compute_successors(
    domain: Domain, objects: Iterable[str], state: State, action: Action, deadline: float = math.inf
) -> dict[State, float]:
    """Return the probability of each successor of `state` under `action`.

    The noise outcome has no successor, so the sum may be less than 1. The result is empty if no
    operator matches.
    """
    objects = list(objects)
    match = find_applicable_operator(domain, objects, state, action, deadline)
    if match is None:
        return {}
    operator, binding = match
    if not operator.outcomes:
        return {state: 1.0}
    probabilities: dict[State, float] = defaultdict(float)
    for outcome, probability in operator.outcomes.items():
        successor = apply_outcome(outcome, binding, objects, state, deadline) if outcome else state
        probabilities[successor] += probability
    return dict(probabilities)


def compute_success_probability(
    domain: Domain,
    objects: Iterable[str],
    state: State,
    actions: Sequence[Action],
    goal: Goal,
    avoid: Goal | None = None,
) -> float:
    """Return the probability that `actions`, run open loop, end in `goal` and never in `avoid`."""
    object_names = sorted(objects)
    *_, final_distribution = iterate_state_distributions(
        domain, object_names, state, actions, goal, avoid
    )
    goal_probabilities = (
        probability
        for final_state, probability in final_distribution.items()
        if goal.holds(final_state, object_names)
    )
    return min(1.0, sum(goal_probabilities, 0.0))


def iterate_state_distributions(
    domain: Domain,
    objects: Sequence[str],
    initial_state: State,
    actions: Sequence[Action],
    goal: Goal,
    avoid: Goal | None,
    beam_width: int = MAX_BEAM_WIDTH,
    deadline: float = math.inf,
) -> Iterator[dict[State, float]]:
    """Yield the probability of each state, initially and after each action.

    States that satisfy `avoid`, or from which the remaining actions cannot achieve a literal of
    `goal`, are pruned. Of the others, the `beam_width` most probable are kept.
    """

    def is_allowed(state: State) -> bool:
        return avoid is None or not avoid.holds(state, objects, deadline)

    distribution = {initial_state: 1.0} if is_allowed(initial_state) else {}
    yield distribution
    necessary_literals = _compute_necessary_literals(domain, actions, goal)
    for action, (true_atoms, false_atoms) in zip(actions, necessary_literals, strict=True):
        probabilities: dict[State, float] = defaultdict(float)
        for state, state_probability in iterate_until(deadline, distribution.items()):
            successors = compute_successors(domain, objects, state, action, deadline)
            for successor, transition_probability in successors.items():
                if true_atoms <= successor and false_atoms.isdisjoint(successor):
                    probabilities[successor] += state_probability * transition_probability
        allowed_states = filter(is_allowed, iterate_until(deadline, probabilities))
        beam = heapq.nlargest(beam_width, allowed_states, key=probabilities.__getitem__)
        distribution = {state: probabilities[state] for state in beam}
        yield distribution


def _compute_necessary_literals(
    domain: Domain, actions: Sequence[Action], goal: Goal
) -> list[tuple[State, State]]:
    """Return, for each action, the goal's true and false atoms that no later action can achieve.

    Without pruning by these, each action that can fail would double the number of states.
    """
    true_atoms = frozenset() if goal.variables else goal.requires
    false_atoms = frozenset() if goal.variables else goal.forbids
    necessary_literals = []
    for skill, *arguments in reversed(actions):
        necessary_literals.append((true_atoms, false_atoms))
        add_patterns: set[_AtomPattern] = set()
        delete_patterns: set[_AtomPattern] = set()
        for operator in domain.operators:
            if operator.skill != skill:
                continue
            binding = dict(zip(operator.parameters, arguments, strict=False))
            for effect in operator.list_effects():
                add_patterns.update((name, *map(binding.get, terms)) for name, *terms in effect.add)
                delete_patterns.update(
                    (name, *map(binding.get, terms)) for name, *terms in effect.delete
                )
        true_atoms = _remove_matching_atoms(true_atoms, add_patterns)
        false_atoms = _remove_matching_atoms(false_atoms, delete_patterns)
    return necessary_literals[::-1]


def _remove_matching_atoms(
    atoms: frozenset[Atom], patterns: Iterable[_AtomPattern]
) -> frozenset[Atom]:
    for pattern in patterns:
        matches = [atom for atom in atoms if atom[0] == pattern[0]]
        for index, term in enumerate(pattern[1:], 1):
            if term is not None:
                matches = [atom for atom in matches if atom[index] == term]
        atoms = atoms.difference(matches)
    return atoms
