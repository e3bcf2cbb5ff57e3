"""Generating tasks for scoring. They use an environment's ground truth, which no learner sees."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from affordance.data.scene import Scene
from planner.core.atoms import Action, State

SuccessorFunction = Callable[[State], Mapping[Action, State]]
"""The ground-truth dynamics: the next state for each action that reliably changes a state."""

GOAL_WALK_LENGTH = 16


@dataclass(frozen=True)
class Task:
    """A goal, with its ground truth."""

    goal: Scene
    """The scene that the planner receives."""
    facts: State
    """The true facts in `goal`."""
    solution: tuple[Action, ...]
    """One action sequence that reaches the goal. It is empty if there is none."""


def create_task_rng(seed: int) -> np.random.Generator:
    """Return a generator that is independent of the one that `reset(seed)` uses."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(1,)))


def sample_random_walk(
    get_successors: SuccessorFunction, start: State, step_count: int, rng: np.random.Generator
) -> dict[State, tuple[Action, ...]]:
    """Return the states of a random walk in order of first visit, each with a path from `start`."""
    paths: dict[State, tuple[Action, ...]] = {start: ()}
    state = start
    for _ in range(step_count):
        successors = sorted(get_successors(state).items())
        if successors:
            action, next_state = successors[rng.integers(len(successors))]
            paths.setdefault(next_state, (*paths[state], action))
            state = next_state
    return paths


def sample_distant_goal(
    get_successors: SuccessorFunction, start: State, rng: np.random.Generator
) -> tuple[State, tuple[Action, ...]] | None:
    """Return a state at least three actions from `start` and a path to it, or None.

    Among such states on one random walk, it has the most facts that `start` lacks.
    """
    nearby_states = {start, *get_successors(start).values()}
    nearby_states |= {
        next_state for state in nearby_states for next_state in get_successors(state).values()
    }
    paths = sample_random_walk(get_successors, start, GOAL_WALK_LENGTH, rng)
    distant_states = [state for state in paths if state not in nearby_states]
    if not distant_states:
        return None
    goal = max(distant_states, key=lambda state: len(state - start))
    return goal, paths[goal]
