"""The user's constraints on exploration: states to avoid, and a goal to approach."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from affordance.abstraction.goals import compile_goal
from affordance.abstraction.scenes import abstract_scenes
from affordance.abstraction.symbolic_model import SymbolicModel
from affordance.data.log import Episode
from affordance.data.scene import Scene
from affordance.exploration.base import ActionPredicate
from affordance.exploration.episode_encoder import forward_fill_objects
from planner.core.atoms import Action, State
from planner.core.goals import Goal
from planner.core.matching import find_bindings
from planner.core.operators import Domain
from planner.core.semantics import compute_successors
from planner.pddl.goal_parser import parse_goal


@dataclass(frozen=True)
class SafetyFilter:
    """Rejects actions that may make the formula `avoid` true.

    It keeps the model in whose predicates the formula was written, because retraining may give a
    predicate name a new meaning.
    """

    model: SymbolicModel
    avoid: str

    def __post_init__(self) -> None:
        parse_goal(self.avoid, self.model.domain, None)

    def create_action_check(self, episode: Episode) -> ActionPredicate:
        """Return a test of whether an action is safe in the last scene of `episode`.

        If the formula already holds there, an action is safe only if it can make it false.
        """
        domain = self.model.domain
        abstracted = abstract_scenes(self.model, [_fill_last_scene(self.model, episode)])
        objects, state = abstracted.objects, abstracted.states[0]
        formula = parse_goal(self.avoid, domain, objects)
        is_violated = formula.holds(state, objects)

        def is_safe(action: Action) -> bool:
            successors = compute_successors(domain, objects, state, action)
            if is_violated:
                return any(not formula.holds(successor, objects) for successor in successors)
            possible_states = (*successors, *_relax_successors(domain, objects, state, action))
            return not any(formula.holds(successor, objects) for successor in possible_states)

        return is_safe


def _fill_last_scene(model: SymbolicModel, episode: Episode) -> Scene:
    return forward_fill_objects(episode.scenes, model.abstraction.fluents.schema)[-1]


def _relax_successors(
    domain: Domain, objects: Sequence[str], state: State, action: Action
) -> list[State]:
    """Return the successors under every operator of the skill, ignoring its preconditions.

    Exploration seeks the states in which the preconditions are wrong. Only those that bind the
    operator's additional parameters are kept.
    """
    skill, *arguments = action
    successors = []
    for operator in domain.operators:
        if operator.skill != skill or operator.arity != len(arguments) or operator.is_no_op:
            continue
        argument_binding = dict(zip(operator.parameters, arguments, strict=False))
        free_parameters = operator.parameters[operator.arity :]
        binding_atoms = frozenset(
            atom for atom in operator.requires if not argument_binding.keys() >= set(atom[1:])
        )
        for binding in find_bindings(
            free_parameters, binding_atoms, frozenset(), objects, state, argument_binding
        ):
            successors += [outcome.bind(binding).apply(state) for outcome in operator.outcomes]
    return successors


class _SearchNode(NamedTuple):
    unsatisfied_count: int
    insertion_index: int
    state: State
    first_action: Action | None


def find_action_toward_goal(
    model: SymbolicModel,
    goal: Scene | str,
    episode: Episode,
    actions: Sequence[Action],
    max_evaluation_count: int,
) -> Action | None:
    """Return the first action on the path to the state closest to `goal`, by greedy search.

    Args:
        model: The operators to search with.
        goal: A goal scene or formula.
        episode: Its last scene is the initial state.
        actions: The actions to try in each expanded state.
        max_evaluation_count: The budget of (state, action) pairs. One state is always expanded.

    Raises:
        DeepsymError: `goal` cannot be expressed in the predicates of `model`.
    """
    scene = _fill_last_scene(model, episode)
    abstracted = abstract_scenes(model, [scene])
    objects, initial_state = abstracted.objects, abstracted.states[0]
    formula = compile_goal(model, goal, scene, objects).formula
    insertion_indices = count()

    def create_node(state: State, first_action: Action | None) -> _SearchNode:
        unsatisfied_count = _count_unsatisfied(formula, state, objects)
        return _SearchNode(unsatisfied_count, next(insertion_indices), state, first_action)

    best_node = create_node(initial_state, None)
    frontier = [best_node]
    visited = {initial_state}
    max_expansion_count = max(max_evaluation_count // max(len(actions), 1), 1)
    for _ in range(max_expansion_count):
        if not frontier or not best_node.unsatisfied_count:
            break
        parent = heapq.heappop(frontier)
        for action in actions:
            for successor in compute_successors(model.domain, objects, parent.state, action):
                if successor not in visited:
                    visited.add(successor)
                    node = create_node(successor, parent.first_action or action)
                    heapq.heappush(frontier, node)
                    best_node = min(best_node, node)
    return best_node.first_action


def _count_unsatisfied(goal: Goal, state: State, objects: Sequence[str]) -> int:
    """Return the goal-count heuristic, which is 0 only if `goal` holds in `state`."""
    literal_count = 0 if goal.variables else len(goal.requires - state) + len(goal.forbids & state)
    return literal_count or int(not goal.holds(state, objects))
