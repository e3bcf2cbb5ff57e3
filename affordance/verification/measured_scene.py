"""One scene's feature values and fluents, by object name."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from affordance.data.observations import ObservationTable
from affordance.data.scene import Scene, get_object_names
from affordance.predicates.discrete import NO_VALUE
from affordance.predicates.fluents import FluentClassifiers, FluentValues
from affordance.preprocessing.missing_values import mask_sentinel_values
from affordance.preprocessing.schema import (
    HEADING_FEATURE,
    POSITION_FEATURE,
    TILT_FEATURE,
    FeatureMatrices,
    FeatureSchema,
)
from affordance.verification.effectors import Effectors


def find_horizontal_axes(schema: FeatureSchema) -> np.ndarray:
    """Return, for each axis of a measured position, whether it is horizontal."""
    return np.array([axis != "z" for axis in schema.axes], bool)


def read_stated_values(schema: FeatureSchema, scene: Scene) -> dict[str, dict[str, object]]:
    """Return each object's values under the log's feature names, without empty values and dropout
    codes.
    """
    names = get_object_names(scene)
    observations = ObservationTable.from_scenes([scene], [names]).match_feature_case(
        [*schema.shapes, *schema.categories]
    )
    return mask_sentinel_values(observations, schema.sentinel_values).get_scene(0, names)


@dataclass(frozen=True)
class MeasuredScene:
    """With `effectors`, the relations that only say where one of them has stopped are left out."""

    fluents: FluentClassifiers
    scene: Scene
    effectors: Effectors | None = None

    @cached_property
    def names(self) -> list[str]:
        return get_object_names(self.scene)

    @cached_property
    def measures(self) -> FeatureMatrices:
        return self.fluents.schema.encode(ObservationTable.from_scenes([self.scene], [self.names]))

    @cached_property
    def reading(self) -> FluentValues:
        fluent_values = self.fluents.classify(self.measures)
        if self.effectors is None:
            return fluent_values
        is_effector = self.effectors.contains(
            self.measures.object_types[self.measures.rows], np.array([self.names], str)
        )
        return self.effectors.remove_incidental_relations(fluent_values, is_effector)

    @cached_property
    def stated_values(self) -> dict[str, dict[str, object]]:
        return read_stated_values(self.fluents.schema, self.scene)

    @cached_property
    def is_horizontal(self) -> np.ndarray:
        return find_horizontal_axes(self.fluents.schema)

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names)}

    def get_value(self, name: str, feature: str) -> np.ndarray:
        """Return the measured row of `feature`, which is NaN if the scene lacks the object or its
        value.
        """
        return self.measures.values[feature][self.get_row(name)]

    def get_row(self, name: str) -> int:
        return int(self.measures.rows[0, self._indices[name]]) if name in self._indices else -1

    def has_feature(self, name: str, feature: str) -> bool:
        return not np.isnan(self.get_value(name, feature)[0])

    def get_object_type(self, name: str) -> int:
        return int(self.measures.object_types[self.get_row(name)])

    def get_relation(self, name: str) -> int:
        """Return the index of the object's learned relation, or NO_RELATION."""
        return int(self.reading.relation_indices[0, self._indices[name]])

    def get_reference(self, name: str) -> str:
        """Return the reference object of the object's relation, or `name` if there is none."""
        return self.names[self.reading.reference_indices[0, self._indices[name]]]

    def get_level(self, name: str, discretizer_index: int) -> int:
        return (
            int(self.reading.value_indices[discretizer_index][0, self._indices[name]])
            if name in self._indices
            else NO_VALUE
        )

    def format_value(self, name: str, feature: str) -> str:
        """Return the value as the user's scene states it."""
        if feature in self.measures.values and not self.has_feature(name, feature):
            return "not observed"
        if feature == POSITION_FEATURE:
            coordinates = self.fluents.schema.decode_feature(
                POSITION_FEATURE, self.get_value(name, POSITION_FEATURE)
            )
            return f"({', '.join(f'{axis}={value:.4g}' for axis, value in coordinates.items())})"
        if feature in (TILT_FEATURE, HEADING_FEATURE):
            value = self.get_value(name, feature)
            angle = value[0] if feature == TILT_FEATURE else np.arctan2(value[1], value[0])
            return f"{np.degrees(angle):.0f} degrees"
        stated = self.stated_values.get(name, {}).get(feature)
        if isinstance(stated, np.ndarray):
            return np.array2string(stated.ravel(), precision=3, threshold=6, edgeitems=2)
        return (
            "not observed"
            if stated is None
            else f"{stated:.4g}"
            if isinstance(stated, float)
            else repr(stated)
        )
