"""Decoding an outcome into the typical scene after it: the inverse of state abstraction."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from affordance.data.scene import Scene
from affordance.predicates.fluents import (
    FluentClassifiers,
    format_displacement_key,
    format_relation_key,
    format_report_key,
    format_value_key,
)
from affordance.predicates.spatial.relations import compute_relative_positions
from affordance.preprocessing.schema import (
    HEADING_FEATURE,
    POSITION_FEATURE,
    TILT_FEATURE,
    FeatureMatrices,
)
from planner.core.atoms import Outcome

Displacements = Mapping[tuple[str, str], np.ndarray]
"""Maps (object name, feature) to a vector in encoded units."""


def decode_outcome(
    fluents: FluentClassifiers,
    scene: Scene,
    object_names: Sequence[str],
    matrices: FeatureMatrices,
    outcome: Outcome,
    displacements: Displacements | None = None,
) -> dict[str, Any]:
    """Return a copy of `scene` with the typical effects of `outcome`.

    Args:
        fluents: The classifiers, which hold the typical values.
        scene: The scene before the action.
        object_names: Its objects, in the order of `matrices.rows`.
        matrices: Its encoding.
        outcome: Ground atoms, which carry their predicates' keys.
        displacements: Vectors that override the atoms' typical displacements.
    """
    displacements = displacements or {}
    editor = _SceneEditor(fluents, scene, object_names, matrices)
    _apply_discrete_values(editor, outcome, displacements)
    _apply_displacement_events(editor, outcome, displacements)
    for (name, feature), displacement in displacements.items():
        if displacement.any() or feature in fluents.schema.effect_features:
            editor.displace_feature(name, feature, displacement)
    for feature in fluents.schema.effect_features:
        for category in fluents.schema.categories.get(feature, ()):
            for name in _find_added_objects(outcome, format_report_key(feature, category)):
                editor.scene[name][feature] = category
    _apply_relations(editor, outcome)
    return editor.scene


class _SceneEditor:
    """A mutable copy of a scene, in which moving an object also moves those attached to it.

    Attributes:
        fluents: The classifiers.
        scene: The edited scene.
        values: Its feature matrices.
        references: The name of each object's reference object, or else its own name.
    """

    def __init__(
        self,
        fluents: FluentClassifiers,
        scene: Scene,
        object_names: Sequence[str],
        matrices: FeatureMatrices,
    ) -> None:
        self.fluents = fluents
        self.scene: dict[str, Any] = {**scene, **{name: dict(scene[name]) for name in object_names}}
        self.values = {feature: values.copy() for feature, values in matrices.values.items()}
        reference_indices = fluents.classify(matrices).reference_indices[0]
        self.references = {
            name: object_names[index]
            for name, index in zip(object_names, reference_indices, strict=True)
        }
        self._rows = dict(zip(object_names, matrices.rows[0].tolist(), strict=True))
        self._static_features = fluents.static_scaler.transform(matrices)

    def set_feature(self, name: str, feature: str, value: np.ndarray) -> None:
        """Set one feature of the object `name` to the encoded `value`."""
        schema, row = self.fluents.schema, self._rows[name]
        self.values[feature][row] = value
        if feature in (TILT_FEATURE, HEADING_FEATURE):
            (tilt,) = np.nan_to_num(self.values[TILT_FEATURE][row])
            cos, sin = np.nan_to_num(self.values[HEADING_FEATURE][row])
            self.scene[name].update(schema.build_quaternion(tilt, np.arctan2(sin, cos)))
        else:
            self.scene[name].update(schema.decode_feature(feature, value))

    def displace_feature(self, name: str, feature: str, displacement: np.ndarray) -> None:
        """Add `displacement` to one feature. An effect feature starts from zero."""
        is_effect_feature = feature in self.fluents.schema.effect_features
        for member in self._find_attached_objects(name) if feature == POSITION_FEATURE else [name]:
            initial_value = 0 if is_effect_feature else self.values[feature][self._rows[member]]
            self.set_feature(member, feature, initial_value + displacement)

    def compute_offset(self, name: str, reference_name: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the covariates and the offset of one object from another."""
        row, reference_row = np.array(self._rows[name]), np.array(self._rows[reference_name])
        return compute_relative_positions(
            self.values[POSITION_FEATURE], self._static_features, row, reference_row
        )

    def move_to_support_surface(self, name: str) -> None:
        """Move an object to the sampled resting position that is farthest from all objects."""
        surface = self.fluents.support_surface
        if surface is None:
            return
        covariates, position = self.compute_offset(name, name)
        candidates = surface.gaussian.predict_mean(covariates) + surface.sample_offsets
        distances = np.linalg.norm(candidates[:, None] - self.values[POSITION_FEATURE], axis=-1)
        target = candidates[np.nanmin(distances, axis=1).argmax()]
        self.displace_feature(name, POSITION_FEATURE, target - position)

    def _find_attached_objects(self, name: str) -> list[str]:
        """Return `name` and the objects whose chain of references leads to it, breadth first."""
        members = [name]
        for member in members:
            members += [
                other
                for other, reference in self.references.items()
                if reference == member and other not in members
            ]
        return members


def _find_added_objects(outcome: Outcome, key: str) -> list[str]:
    """Return the sorted objects for which `outcome` adds the unary predicate `key`."""
    return sorted(atom[1] for atom in outcome.add if atom[0] == key)


def _apply_discrete_values(
    editor: _SceneEditor, outcome: Outcome, overrides: Displacements
) -> None:
    for index, discretizer in enumerate(editor.fluents.discretizers):
        for value_index, value in enumerate(discretizer.discrete_values):
            for name in _find_added_objects(outcome, format_value_key(index, value_index)):
                editor.set_feature(name, discretizer.feature, value.typical_value)
                if value.typical_displacement.any() and (name, POSITION_FEATURE) not in overrides:
                    editor.displace_feature(name, POSITION_FEATURE, value.typical_displacement)


def _apply_displacement_events(
    editor: _SceneEditor, outcome: Outcome, overrides: Displacements
) -> None:
    for index, clusters in enumerate(editor.fluents.displacement_clusters):
        boundaries = np.cumsum([editor.values[name].shape[1] for name in clusters.features])[:-1]
        for event_index, event in enumerate(clusters.events):
            for name in _find_added_objects(outcome, format_displacement_key(index, event_index)):
                vectors = np.split(event.typical_displacement, boundaries)
                for feature, vector in zip(clusters.features, vectors, strict=True):
                    if (name, feature) not in overrides:
                        editor.displace_feature(name, feature, vector)


def _apply_relations(editor: _SceneEditor, outcome: Outcome) -> None:
    """Move objects to their new relations, or to the support surface if they only lose one."""
    relations = {
        format_relation_key(index): relation
        for index, relation in enumerate(editor.fluents.relations)
    }
    added_atoms = {atom[1]: atom for atom in sorted(outcome.add) if atom[0] in relations}
    detached_names = {atom[1] for atom in outcome.delete if atom[0] in relations}
    for name in detached_names | added_atoms.keys():
        editor.references[name] = added_atoms[name][-1] if name in added_atoms else name
    for name in sorted(detached_names - added_atoms.keys()):
        editor.move_to_support_surface(name)
    for key, name, *_ in added_atoms.values():
        covariates, offset = editor.compute_offset(name, editor.references[name])
        target_offset = relations[key].gaussians[0].predict_mean(covariates)
        editor.displace_feature(name, POSITION_FEATURE, target_offset - offset)
