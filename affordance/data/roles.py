"""The argument index of each object in an action."""

from collections.abc import Sequence

import numpy as np

from planner.core.atoms import Action

NON_ARGUMENT = -1


def compute_argument_indices(
    objects: Sequence[Sequence[str]], actions: Sequence[Action], object_count: int
) -> np.ndarray:
    """Return each object's argument index or `NON_ARGUMENT`, shape (step_count, object_count).

    Args:
        objects: The object names at each step, in the order of their object indices.
        actions: The action at each step.
        object_count: The size of the result's second axis.
    """
    argument_indices = np.full((len(actions), object_count), NON_ARGUMENT)
    for step, (object_names, action) in enumerate(zip(objects, actions, strict=True)):
        for argument_index, name in enumerate(action[1:]):
            if name in object_names:
                argument_indices[step, object_names.index(name)] = argument_index
    return argument_indices


def compute_role_ids(
    skill_indices: np.ndarray, argument_indices: np.ndarray, role_count: int | None = None
) -> np.ndarray:
    """Return an identifier for each pair of skill and argument index, shape (step, object).

    Args:
        skill_indices: Shape (step,).
        argument_indices: Shape (step, object), from `compute_argument_indices`.
        role_count: The identifiers per skill, which is the largest arity plus 1 for
            `NON_ARGUMENT`. By default it is inferred from `argument_indices`.
    """
    if role_count is None:
        role_count = argument_indices.max(initial=0) + 2
    return skill_indices[:, None] * role_count + argument_indices - NON_ARGUMENT
