"""State abstraction: from encoded scenes to the atoms that hold in them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from affordance.predicates.bottleneck.linear_predicate import InputEncoder, LinearPredicate
from affordance.predicates.fluents import FluentClassifiers, FluentValues
from affordance.predicates.indicators import IndicatorPredicate
from affordance.preprocessing.schema import FeatureMatrices
from planner.core.atoms import State


@dataclass(frozen=True)
class StateAbstraction:
    """The classifiers of all learned predicates."""

    fluents: FluentClassifiers
    indicators: tuple[IndicatorPredicate, ...]
    input_encoder: InputEncoder
    linear_predicates: tuple[LinearPredicate, ...]

    def compute_states(
        self,
        matrices: FeatureMatrices,
        fluent_values: FluentValues,
        object_names: Sequence[Sequence[str]],
    ) -> list[State]:
        """Return the learned atoms of each scene, which carry their predicates' keys.

        Args:
            matrices: The encoded scenes.
            fluent_values: Their fluents.
            object_names: The names of each scene's objects.
        """
        states = [fluent_values.to_atoms(index, names) for index, names in enumerate(object_names)]
        for key, truth_values in self._classify_static_predicates(matrices, object_names).items():
            for scene_index, *object_indices in np.argwhere(truth_values).tolist():
                names = object_names[scene_index]
                states[scene_index].add((key, *(names[index] for index in object_indices)))
        return list(map(frozenset, states))

    def _classify_static_predicates(
        self, matrices: FeatureMatrices, object_names: Sequence[Sequence[str]]
    ) -> dict[str, np.ndarray]:
        """Return truth values by key, of shape (scene, object) or (scene, object, object)."""
        truth_values = {
            indicator.spec.key: indicator.classify(matrices, self.fluents.schema, object_names)
            for indicator in self.indicators
        }
        if not self.linear_predicates:
            return truth_values
        inputs = self.input_encoder.encode(matrices)[matrices.rows]
        object_types, is_present = matrices.object_types[matrices.rows], matrices.rows >= 0
        # Unary predicates come first, because the domain of a binary one may depend on them.
        for predicate in sorted(self.linear_predicates, key=lambda predicate: predicate.arity):
            domains = [
                predicate.compute_domain_mask(index, object_types, truth_values.__getitem__)
                & is_present
                for index in range(predicate.arity)
            ]
            if predicate.arity == 1:
                is_in_domain, logits = domains[0], predicate.compute_logit(inputs)
            else:
                is_distinct = ~np.eye(object_types.shape[1], dtype=bool)
                is_in_domain = domains[0][:, :, None] & domains[1][:, None] & is_distinct
                logits = predicate.compute_logit(inputs[:, :, None], inputs[:, None])
            truth_values[predicate.key] = is_in_domain & (logits > 0)
        return truth_values
