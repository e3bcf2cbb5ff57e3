"""What every explorer is given: the robot's capabilities and the candidate actions."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from affordance.data.log import Episode
from affordance.exploration.episode_encoder import AbstractState
from planner.core.atoms import Action

MIN_CANDIDATES_PER_SKILL = 8

ActionPredicate = Callable[[Action], bool]


@dataclass(frozen=True)
class RobotCapabilities:
    """The part of a robot that an explorer may query. It cannot move the robot."""

    skills: Mapping[str, int]
    """The arity of each skill."""
    is_allowed: ActionPredicate | None
    """Whether the robot would execute an action now. None if it never declines one."""
    can_reset: bool
    is_simulated: bool
    sample_random_action: Callable[[Episode, np.random.Generator], Action]
    """The fallback policy, used while there is no basis for a choice."""


@dataclass(frozen=True)
class CandidateActions:
    """The ground actions to choose among in one state, grouped by skill."""

    abstract_state: AbstractState
    argument_indices: Mapping[str, np.ndarray]
    """For each skill, an [action, argument] array of indices into `abstract_state.objects`."""
    actions: list[Action]
    """The rows of `argument_indices`, in the same order."""

    @classmethod
    def sample(
        cls,
        abstract_state: AbstractState,
        skills: Mapping[str, int],
        max_count: int,
        rng: np.random.Generator,
    ) -> "CandidateActions":
        """Enumerate each skill's actions, or sample them if they exceed its part of `max_count`."""
        objects = abstract_state.objects
        max_per_skill = max(max_count // len(skills), MIN_CANDIDATES_PER_SKILL)
        argument_indices = {}
        for skill, arity in sorted(skills.items()):
            if math.perm(len(objects), arity) > max_per_skill:
                orderings = rng.random((max_per_skill, len(objects))).argsort(axis=1)
                argument_indices[skill] = np.unique(orderings[:, :arity], axis=0)
            elif arity <= len(objects):
                all_rows = list(permutations(range(len(objects)), arity))
                argument_indices[skill] = np.array(all_rows, int)
        actions = [
            (skill, *(objects[index] for index in row))
            for skill, rows in argument_indices.items()
            for row in rows.tolist()
        ]
        return cls(abstract_state, argument_indices, actions)
