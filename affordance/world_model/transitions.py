"""Transitions as [step, object] arrays, and the network inputs that describe each object."""

from dataclasses import dataclass, replace

import numpy as np

from affordance.data.roles import NON_ARGUMENT, compute_role_ids
from affordance.predicates.fluents import FluentClassifiers
from affordance.preprocessing.schema import POSITION_FEATURE, FeatureMatrices
from affordance.preprocessing.trajectories import exceeds_noise
from affordance.world_model.config import WorldModelConfig

# The last columns of `TransitionBatch.symbolic_prior`.
LOSES_FLUENT_COLUMN = -4
"""The object loses a fluent."""
IS_REFERENCE_COLUMN = -3
"""The object becomes another object's reference."""
ANY_CHANGE_COLUMN = -2
"""Any atom of the scene changes."""
UNKNOWN_OUTCOME_COLUMN = -1
"""The operators do not specify the outcome."""

MAX_SUPPORT_DEPTH = 6
"""The longest chain of reference objects that is searched for a supporting argument."""


@dataclass(frozen=True)
class TransitionBatch:
    """Actions with the scenes before and after them."""

    fluents: FluentClassifiers
    features: FeatureMatrices
    static_features: np.ndarray
    """[observation, feature]"""
    before_rows: np.ndarray
    """[step, object]: rows of `features`, or -1 for padding."""
    after_rows: np.ndarray
    """[step, object]: equal to `before_rows` for an object that was not observed again."""
    arities: tuple[int, ...]
    """The arity of each skill."""
    skill_index: np.ndarray
    """[step]"""
    argument_index: np.ndarray
    """[step, object]: the object's index among the action's arguments, or `NON_ARGUMENT`."""
    relation_index: np.ndarray
    """[step, object]: the object's spatial relation before the action."""
    reference_index: np.ndarray
    """[step, object]: that relation's reference object, or the object itself if there is none."""
    symbolic_prior: np.ndarray
    """[step, object, column]: the operators' probability that the object gains each fluent or
    event, followed by the `*_COLUMN` probabilities."""

    def select_steps(self, selection: np.ndarray) -> "TransitionBatch":
        """Return the steps that a mask or an index array selects."""
        return replace(
            self,
            before_rows=self.before_rows[selection],
            after_rows=self.after_rows[selection],
            skill_index=self.skill_index[selection],
            argument_index=self.argument_index[selection],
            relation_index=self.relation_index[selection],
            reference_index=self.reference_index[selection],
            symbolic_prior=self.symbolic_prior[selection],
        )

    @property
    def role_count(self) -> int:
        """The number of argument indices, plus one for non-arguments."""
        return max(self.arities) + 1

    @property
    def context_count(self) -> int:
        return len(self.arities) * self.role_count * len(self.fluents.schema.object_types)

    @property
    def context_ids(self) -> np.ndarray:
        """[step, object]: one integer for each skill, argument index and object type."""
        type_count = len(self.fluents.schema.object_types)
        return self._skill_role_ids * type_count + self.features.object_types[self.before_rows]

    @property
    def _skill_role_ids(self) -> np.ndarray:
        return compute_role_ids(self.skill_index, self.argument_index, self.role_count)

    @property
    def expects_fluent_change(self) -> np.ndarray:
        """[step]: whether some object is expected to gain a relation or lose a fluent."""
        gain_probability = self.symbolic_prior[..., : len(self.fluents.relations)].sum(axis=-1)
        change_probability = gain_probability + self.symbolic_prior[..., LOSES_FLUENT_COLUMN]
        return change_probability.max(axis=1, initial=0) > 0.5

    def get_feature_values(self, feature: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the [step, object, axis] values of `feature` before and after each step.

        The value after is NaN if the object was not observed again. An effect feature is zero
        before the step.
        """
        values = self.features.values[feature]
        is_reobserved = self.after_rows != self.before_rows
        after = np.where(is_reobserved[..., None], values[self.after_rows], np.nan)
        if feature in self.fluents.schema.effect_features:
            return np.zeros_like(after), after
        return values[self.before_rows], after

    def gather_arguments(self, values: np.ndarray) -> np.ndarray:
        """Convert [step, object, ...] to [step, argument, ...], with NaN past the skill's arity."""
        return gather_argument_values(values, self.argument_index, self.role_count - 1)

    def compute_context_features(self) -> np.ndarray:
        """Return [step, object, input]: what is known of each object before the action."""
        objects = np.arange(self.argument_index.shape[1])
        has_reference = self.reference_index != objects
        is_reference_of = self.reference_index[:, None] == objects[:, None]
        supports_object = (is_reference_of & has_reference[:, None]).any(axis=2)

        argument_references = self.gather_arguments(self.reference_index)
        is_non_argument = self.argument_index == NON_ARGUMENT
        is_argument_reference = argument_references[:, None] == objects[:, None]
        supports_argument = is_argument_reference & is_non_argument[..., None]

        object_types = self.features.object_types[self.before_rows]
        return np.concatenate(
            [
                np.eye(len(self.arities) * self.role_count)[self._skill_role_ids],
                np.eye(self.role_count)[self.argument_index],
                np.eye(self.role_count)[self._find_supporting_arguments(has_reference)],
                np.eye(len(self.fluents.relations) + 1)[self.relation_index],
                np.eye(len(self.fluents.schema.object_types))[object_types],
                supports_object[..., None],
                supports_argument,
                np.log(100 * self.symbolic_prior + 1) / 2,
                WorldModelConfig.STATIC_FEATURE_WEIGHT * self.static_features[self.before_rows],
            ],
            axis=-1,
            dtype=np.float32,
        )

    def _find_supporting_arguments(self, has_reference: np.ndarray) -> np.ndarray:
        """Return [step, object]: the first argument in each object's chain of references."""
        supporting_argument = np.full(self.argument_index.shape, NON_ARGUMENT)
        ancestor = self.reference_index
        for _ in range(min(self.argument_index.shape[1], MAX_SUPPORT_DEPTH)):
            is_unresolved = has_reference & (supporting_argument == NON_ARGUMENT)
            ancestor_argument = np.take_along_axis(self.argument_index, ancestor, 1)
            supporting_argument = np.where(is_unresolved, ancestor_argument, supporting_argument)
            ancestor = np.take_along_axis(self.reference_index, ancestor, 1)
        return supporting_argument

    def find_moved_arguments(self) -> np.ndarray:
        """Return [step, object, argument]: whether the argument moved and precedes the object.

        Every argument precedes a non-argument.
        """
        rank = np.where(self.argument_index == NON_ARGUMENT, self.role_count, self.argument_index)
        precedes = np.arange(self.role_count - 1) < rank[..., None]
        if POSITION_FEATURE not in self.fluents.sensor_std:
            return np.zeros_like(precedes)
        before, after = self.get_feature_values(POSITION_FEATURE)
        moved = exceeds_noise(before - after, self.fluents.sensor_std[POSITION_FEATURE])
        return precedes & (self.gather_arguments(moved) == 1)[:, None]

    def compute_conditioning_features(self) -> np.ndarray:
        """Return [step, object, input]: the motion of other objects that may explain an object's.

        The inputs are whether its reference object and the preceding arguments moved, and its
        proximity to the arguments before and after the step.
        """
        if POSITION_FEATURE not in self.fluents.sensor_std:
            return np.zeros((*self.argument_index.shape, 0), np.float32)
        sensor_std = self.fluents.sensor_std[POSITION_FEATURE]
        before, after = self.get_feature_values(POSITION_FEATURE)
        moved = exceeds_noise(after - before, sensor_std)
        has_reference = self.reference_index != np.arange(moved.shape[1])
        reference_moved = np.take_along_axis(moved, self.reference_index, 1) & has_reference
        argument_moved = self.find_moved_arguments()

        def compute_argument_proximity(positions: np.ndarray) -> np.ndarray:
            offsets = before[:, :, None] - self.gather_arguments(positions)[:, None]
            proximity = compute_proximity(offsets / sensor_std)
            return argument_moved.any(axis=-1, keepdims=True) * proximity

        return np.concatenate(
            [
                reference_moved[..., None],
                argument_moved,
                compute_argument_proximity(before),
                compute_argument_proximity(after) * argument_moved,
            ],
            axis=-1,
            dtype=np.float32,
        )


def gather_argument_values(
    values: np.ndarray, argument_index: np.ndarray, arity: int
) -> np.ndarray:
    """Convert [step, object, ...] `values` to [step, arity, ...], with NaN for no argument."""
    gathered = np.full((len(argument_index), arity, *values.shape[2:]), np.nan)
    steps, objects = np.nonzero(argument_index != NON_ARGUMENT)
    gathered[steps, argument_index[steps, objects]] = values[steps, objects]
    return gathered


def compute_proximity(offsets: np.ndarray) -> np.ndarray:
    """Return about 2 for objects in contact, and 0 for distant or unobserved ones.

    Args:
        offsets: [..., axis], in sensor standard deviations.
    """
    return np.nan_to_num(np.log1p(1000 / (np.linalg.norm(offsets, axis=-1) + 30)))
