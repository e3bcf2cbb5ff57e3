"""Feature vectors for actions in a state, invariant to the names of objects."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from affordance.exploration.episode_encoder import AbstractState, EpisodeEncoder
from planner.core.atoms import State


@dataclass(frozen=True)
class ActionFeatures:
    """Three [action, feature] arrays."""

    local_atoms: np.ndarray
    """Atoms of the arguments, between them, and of the objects that they are related to."""
    global_atoms: np.ndarray
    """Nullary atoms, and whether each fluent holds of any object of each type."""
    static_features: np.ndarray
    """Each argument's static features, and the differences between consecutive arguments."""

    @classmethod
    def concatenate(cls, parts: Sequence["ActionFeatures"]) -> "ActionFeatures":
        return cls(
            np.concatenate([part.local_atoms for part in parts]),
            np.concatenate([part.global_atoms for part in parts]),
            np.concatenate([part.static_features for part in parts]),
        )

    @property
    def context_keys(self) -> list[bytes]:
        """One key per action, equal for actions with equal `local_atoms`."""
        return list(map(bytes, np.packbits(self.local_atoms, axis=1)))

    @property
    def matrix(self) -> np.ndarray:
        """All features as one [action, feature] array."""
        columns = [self.local_atoms, self.global_atoms, self.static_features]
        return np.hstack(columns, dtype=np.float32)


class ActionFeaturizer:
    """Computes `ActionFeatures` over the predicates of one encoder."""

    def __init__(self, encoder: EpisodeEncoder, max_static_z_score: float) -> None:
        self._max_static_z_score = max_static_z_score
        self._predicate_indices = {name: index for index, name in enumerate(encoder.arities)}
        arities = np.array(list(encoder.arities.values()), int)
        is_fluent = np.array([name in encoder.fluent_names for name in encoder.arities], bool)
        self._is_nullary = arities == 0
        self._is_binary = arities == 2
        # A predicate of higher arity counts as a property of its first argument.
        is_unary = ~self._is_nullary & ~self._is_binary
        self._is_unary_static = is_unary & ~is_fluent
        self._is_unary_fluent = is_unary & is_fluent
        self._is_binary_fluent = self._is_binary & is_fluent

    def compute_features(
        self, abstract_state: AbstractState, atoms: State, argument_indices: Iterable[np.ndarray]
    ) -> list[ActionFeatures]:
        """Return the features of each array of actions in `argument_indices`.

        Args:
            abstract_state: Supplies the objects, their types and their static features.
            atoms: The symbolic state, which may be a predicted successor of `abstract_state`.
            argument_indices: [action, argument] arrays of indices into `abstract_state.objects`.
        """
        truth_values = self._build_truth_tensor(abstract_state.objects, atoms)
        unary_values = truth_values[:-1, -1]
        relations = truth_values[:-1, :-1, self._is_binary_fluent]
        adjacency = relations.sum(axis=2) > 0
        object_fluents = np.hstack(
            [unary_values[:, self._is_unary_fluent], relations.any(axis=1), relations.any(axis=0)]
        )
        object_atoms = np.hstack(
            [
                abstract_state.object_types,
                unary_values[:, self._is_unary_static],
                object_fluents,
                adjacency @ object_fluents,
                adjacency.T @ object_fluents,
            ]
        )
        has_common_target = adjacency @ adjacency.T
        pair_atoms = np.dstack([truth_values[:-1, :-1, self._is_binary], has_common_target])
        fluents_by_type = abstract_state.object_types.T @ object_fluents
        state_atoms = np.append(fluents_by_type, truth_values[-1, -1, self._is_nullary])
        limit = self._max_static_z_score
        static_features = abstract_state.static_features.clip(-limit, limit)

        def gather_features(indices: np.ndarray) -> ActionFeatures:
            action_count, arity = indices.shape
            global_atoms = np.broadcast_to(state_atoms, (action_count, len(state_atoms)))
            columns = [object_atoms[indices[:, argument]] for argument in range(arity)]
            columns += [
                pair_atoms[indices[:, first], indices[:, second]]
                for first, second in permutations(range(arity), 2)
            ]
            local_atoms = np.hstack(columns) if arity else global_atoms
            argument_features = static_features[indices]
            stacked = np.hstack([argument_features, np.diff(argument_features, axis=1)])
            flattened = stacked.reshape(action_count, stacked.shape[1] * stacked.shape[2])
            return ActionFeatures(local_atoms, global_atoms, flattened)

        return [gather_features(indices) for indices in argument_indices]

    def _build_truth_tensor(self, objects: Sequence[str], atoms: State) -> np.ndarray:
        """Return an [object + 1, object + 1, predicate] mask. Index -1 means no argument."""
        object_indices = {name: index for index, name in enumerate(objects)}
        size = len(objects) + 1
        truth_values = np.zeros((size, size, len(self._predicate_indices)), bool)
        for predicate, *terms in atoms:
            if predicate in self._predicate_indices:
                indices = [object_indices[term] for term in terms]
                first = indices[0] if indices else -1
                second = indices[1] if len(indices) == 2 else -1
                truth_values[first, second, self._predicate_indices[predicate]] = True
        return truth_values
