"""Classifying the fluents that hold in a scene and the events that an action caused."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from affordance.clustering.linear_gaussian import LinearGaussian
from affordance.predicates.discrete import NO_VALUE, FeatureDiscretizer
from affordance.predicates.events import NO_EVENT, DisplacementClusters
from affordance.predicates.spatial.relations import NO_RELATION, SpatialRelation, classify_relations
from affordance.preprocessing.schema import POSITION_FEATURE, FeatureMatrices, FeatureSchema
from affordance.preprocessing.static_features import StaticFeatureScaler
from affordance.preprocessing.trajectories import exceeds_noise
from planner.core.atoms import Atom


@dataclass(frozen=True)
class PredicateSpec:
    """A learned predicate. Atoms carry `key`, which no given fact can have. Users see `name`."""

    key: str
    arity: int
    name: str
    meaning: str


@dataclass(frozen=True)
class SupportSurface:
    """The positions at which objects rest when they have no spatial relation.

    Attributes:
        gaussian: The distribution of those positions.
        sample_offsets: Shape (sample, axis). Observed positions, relative to its mean.
        object_types: The types that ever have a spatial relation.
        bounds: Shape (2, axis). The least and greatest offset that counts as on the surface.
    """

    gaussian: LinearGaussian
    sample_offsets: np.ndarray
    object_types: tuple[int, ...]
    bounds: np.ndarray


@dataclass(frozen=True)
class FluentValues:
    """The fluents of many scenes, as arrays of shape (scene, object).

    Attributes:
        relation_indices: Each object's spatial relation, or NO_RELATION.
        reference_indices: Its reference object, or its own index if it has none.
        value_indices: For each discretizer, the object's discrete value, or NO_VALUE.
    """

    relation_indices: np.ndarray
    reference_indices: np.ndarray
    value_indices: Sequence[np.ndarray]

    def to_atoms(self, scene_index: int, object_names: Sequence[str]) -> set[Atom]:
        """Return the atoms of one scene. The arrays may have more columns than it has objects."""
        atoms: set[Atom] = set()
        relations = self.relation_indices[scene_index].tolist()
        references = self.reference_indices[scene_index].tolist()
        for name, relation, reference in zip(object_names, relations, references, strict=False):
            if relation != NO_RELATION:
                key, reference_name = format_relation_key(relation), object_names[reference]
                atoms.add((key, name) if reference_name == name else (key, name, reference_name))
        for discretizer_index, value_indices in enumerate(self.value_indices):
            for name, value in zip(object_names, value_indices[scene_index].tolist(), strict=False):
                if value != NO_VALUE:
                    atoms.add((format_value_key(discretizer_index, value), name))
        return atoms

    def find_unchanged_objects(self, step_scenes: np.ndarray) -> np.ndarray:
        """Return a mask (step, object) of objects with unchanged fluents and no reference."""
        object_indices = np.arange(self.reference_indices.shape[1])
        is_unchanged = self.reference_indices[step_scenes] == object_indices
        for indices in (self.relation_indices, *self.value_indices):
            is_unchanged &= indices[step_scenes] == indices[step_scenes + 1]
        return is_unchanged


def format_relation_key(relation_index: int) -> str:
    return f"@place-{relation_index}"


def format_value_key(discretizer_index: int, value_index: int) -> str:
    return f"@level-{discretizer_index}-{value_index}"


def format_displacement_key(clusters_index: int, event_index: int) -> str:
    return f"@shift-{clusters_index}-{event_index}"


def format_report_key(feature: str, category: str) -> str:
    return f"@report-{feature}={category}"


def compute_displacements(
    matrices: FeatureMatrices,
    schema: FeatureSchema,
    features: Sequence[str],
    step_scenes: np.ndarray,
) -> np.ndarray:
    """Return the concatenated changes in `features`, with shape (step, object, axis).

    The value of an effect feature is a displacement already.
    """
    rows_before, rows_after = matrices.rows[step_scenes], matrices.rows[step_scenes + 1]
    displacements = []
    for feature in features:
        values = matrices.values[feature]
        initial_values = 0 if feature in schema.effect_features else values[rows_before]
        displacements.append(values[rows_after] - initial_values)
    return np.concatenate(displacements, axis=-1)


@dataclass(frozen=True)
class FluentClassifiers:
    """The classifiers of all fluents and events, with the preprocessing that they need."""

    schema: FeatureSchema
    sensor_std: Mapping[str, np.ndarray]
    static_scaler: StaticFeatureScaler
    relations: tuple[SpatialRelation, ...]
    support_surface: SupportSurface | None
    discretizers: tuple[FeatureDiscretizer, ...]
    displacement_clusters: tuple[DisplacementClusters, ...]

    def classify(self, matrices: FeatureMatrices) -> FluentValues:
        """Return the fluents of every scene of `matrices`."""
        positions = matrices.values.get(POSITION_FEATURE, np.zeros(0))
        relation_indices, reference_indices = classify_relations(
            self.relations, positions, self.static_scaler.transform(matrices), matrices.rows
        )
        value_indices = [
            discretizer.classify(matrices)[matrices.rows] for discretizer in self.discretizers
        ]
        return FluentValues(relation_indices, reference_indices, value_indices)

    def detect_events(
        self,
        matrices: FeatureMatrices,
        fluent_values: FluentValues,
        step_scenes: np.ndarray,
        skills: np.ndarray,
        argument_indices: np.ndarray,
    ) -> list[tuple[int, str, int]]:
        """Return (step index, predicate key, object index) for each event.

        Args:
            matrices: The encoded scenes.
            fluent_values: Their fluents.
            step_scenes: Shape (step,). The index of the scene before each step.
            skills: Shape (step,). The skills' names.
            argument_indices: Shape (step, object). Which argument an object is, or NON_ARGUMENT.
        """
        displacement_events = self._detect_displacement_events(
            matrices, fluent_values, step_scenes, skills, argument_indices
        )
        events = [(step, key, object_index) for step, key, object_index, _ in displacement_events]
        for feature in self._reported_features:
            one_hot_values = matrices.values[feature][matrices.rows[step_scenes + 1]]
            for step, object_index, category_index in np.argwhere(one_hot_values == 1).tolist():
                category = self.schema.categories[feature][category_index]
                events.append((step, format_report_key(feature, category), object_index))
        return events

    def compute_displacement_ratios(
        self,
        matrices: FeatureMatrices,
        fluent_values: FluentValues,
        step_scenes: np.ndarray,
        skills: np.ndarray,
        argument_indices: np.ndarray,
    ) -> np.ndarray:
        """Return each step's sum, over its events, of observed over typical displacement length.

        The arguments are those of `detect_events`.
        """
        ratio_sums = np.zeros(len(step_scenes))
        for step, _, _, ratio in self._detect_displacement_events(
            matrices, fluent_values, step_scenes, skills, argument_indices
        ):
            ratio_sums[step] += ratio
        return ratio_sums

    def find_unexplained_displacements(
        self,
        features: Sequence[str],
        displacements: np.ndarray,
        fluent_values: FluentValues,
        step_scenes: np.ndarray,
    ) -> np.ndarray:
        """Return a mask (step, object) of the `displacements` that no fluent change explains."""
        if features[0] in self.schema.effect_features:
            return ~np.isnan(displacements).any(axis=-1)
        has_changed = exceeds_noise(displacements, self.sensor_std[features[0]])
        return has_changed & fluent_values.find_unchanged_objects(step_scenes)

    def list_mutex_groups(self) -> list[list[PredicateSpec]]:
        """Return the fluents in groups of which an object has at most one, the relations first."""
        relation_group = []
        for index, relation in enumerate(self.relations):
            key, arity = format_relation_key(index), 2 if relation.has_reference else 1
            relation_group.append(PredicateSpec(key, arity, relation.name, relation.meaning))
        value_groups = [
            [
                PredicateSpec(format_value_key(index, value_index), 1, value.name, value.meaning)
                for value_index, value in enumerate(discretizer.discrete_values)
            ]
            for index, discretizer in enumerate(self.discretizers)
        ]
        return [relation_group, *value_groups]

    def list_event_predicates(self) -> list[PredicateSpec]:
        """Return the displacement events, then the values of the categorical effect features."""
        predicates = [
            PredicateSpec(format_displacement_key(index, event_index), 1, event.name, event.meaning)
            for index, clusters in enumerate(self.displacement_clusters)
            for event_index, event in enumerate(clusters.events)
        ]
        for feature in self._reported_features:
            for category in self.schema.categories[feature]:
                key, name = format_report_key(feature, category), f"{feature}-{category}"
                meaning = f"an action gave it {feature} = {category}"
                predicates.append(PredicateSpec(key, 1, name, meaning))
        return predicates

    @property
    def _reported_features(self) -> list[str]:
        """The categorical features that are reported only after an action."""
        return [name for name in self.schema.effect_features if name in self.schema.categories]

    def _detect_displacement_events(
        self,
        matrices: FeatureMatrices,
        fluent_values: FluentValues,
        step_scenes: np.ndarray,
        skills: np.ndarray,
        argument_indices: np.ndarray,
    ) -> Iterator[tuple[int, str, int, float]]:
        """Yield (step index, predicate key, object index, observed over typical length)."""
        for index, clusters in enumerate(self.displacement_clusters):
            features = clusters.features
            displacements = compute_displacements(matrices, self.schema, features, step_scenes)
            is_candidate = self.find_unexplained_displacements(
                features, displacements, fluent_values, step_scenes
            )
            is_candidate &= (skills == clusters.skill)[:, None]
            is_candidate &= np.isin(argument_indices, clusters.argument_indices)
            typical_lengths = [math.hypot(*event.typical_displacement) for event in clusters.events]
            for (step, object_index), event_index, length in zip(
                np.argwhere(is_candidate).tolist(),
                clusters.classify(displacements[is_candidate]).tolist(),
                np.linalg.norm(displacements[is_candidate], axis=-1).tolist(),
                strict=True,
            ):
                if event_index != NO_EVENT:
                    key = format_displacement_key(index, event_index)
                    yield step, key, object_index, length / typical_lengths[event_index]
