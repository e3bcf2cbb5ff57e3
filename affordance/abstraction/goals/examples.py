"""Interpretation of one goal scene as literals, binding values and by-products."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from affordance.abstraction import scenes
from affordance.abstraction.symbolic_model import SymbolicModel
from affordance.data.scene import FACTS, Scene, format_choices, parse_scene_facts
from affordance.predicates.discrete import NO_VALUE, FeatureDiscretizer
from affordance.predicates.fluents import format_relation_key, format_report_key, format_value_key
from affordance.predicates.spatial.relations import NO_RELATION
from affordance.preprocessing.schema import POSITION_FEATURE, format_feature_name
from affordance.verification.constraints import (
    Constraint,
    FeatureConstraint,
    FreeRegionConstraint,
    OffsetConstraint,
    StatedValueConstraint,
)
from affordance.verification.measured_scene import MeasuredScene, read_stated_values
from affordance.verification.position_goals import PositionInterpreter
from planner.core.atoms import Atom, format_atom
from planner.core.errors import DeepsymError

MAX_FACT_LITERAL_COUNT = 100_000
"""A goal scene rules out every other atom of a given fact only while there are at most this many.
"""


@dataclass
class GoalExample:
    """What one goal scene asks for. Atoms carry their keys.

    Attributes:
        scene: The start scene with the example's values in place of its own.
        relation_atoms: For each object that the example puts in a learned place, that atom.
        stated_features: The object and feature of each value that the example states.
        by_products: Constraints that are not part of the goal. They tell whether the example
            differs from a scene.
        ignored: The object and the scene's name of each stated by-product.
        unlearned_facts: Facts of predicates that the log lacks, which hold at the start.
    """

    scene: MeasuredScene
    required: set[Atom] = field(default_factory=set)
    forbidden: set[Atom] = field(default_factory=set)
    relation_atoms: dict[str, Atom] = field(default_factory=dict)
    stated_features: set[tuple[str, str]] = field(default_factory=set)
    constraints: list[Constraint] = field(default_factory=list)
    by_products: list[Constraint] = field(default_factory=list)
    ignored: list[tuple[str, str]] = field(default_factory=list)
    unlearned_facts: set[Atom] = field(default_factory=set)


class ExampleInterpreter:
    """Builds the `GoalExample` of one goal scene.

    Args:
        start: The scene from which the goal is to be reached. It supplies the objects and values
            that `goal` omits.
        objects: The objects of `start`, with those that only facts name.
        tolerances: Absolute tolerances, by the scene's name of a feature.
    """

    def __init__(
        self,
        symbolic_model: SymbolicModel,
        goal: Scene,
        start: MeasuredScene,
        objects: Sequence[str],
        tolerances: Mapping[str, float],
    ) -> None:
        self._symbolic_model, self._goal, self._start, self._tolerances = (
            symbolic_model,
            goal,
            start,
            tolerances,
        )
        self._fluents, self._statistics = start.fluents, symbolic_model.get_value_statistics()
        self._schema = self._fluents.schema
        for name in scenes.list_named_objects([goal]):
            if name not in objects:
                raise DeepsymError(
                    f"the goal names {name!r}, which is not in the scene. It has: "
                    f"{format_choices(objects)}"
                )
        self._stated_values = read_stated_values(self._schema, goal)
        merged_scene = {
            name: start.stated_values.get(name, {}) | self._stated_values.get(name, {})
            for name in {*start.names, *self._stated_values}
        }
        self._example = GoalExample(replace(start, scene=merged_scene))
        positioned = {
            name
            for name, values in self._stated_values.items()
            if values.keys() & set(self._schema.axes)
        }
        self._positions = PositionInterpreter(
            self._statistics, start, self._example.scene, positioned
        )

    def interpret(self) -> GoalExample:
        for name, values in self._stated_values.items():
            known_columns: set[str] = set()
            for feature in self._example.scene.measures.values:
                columns = [
                    column
                    for column in self._schema.get_source_columns(feature)
                    if column in values
                ]
                known_columns.update(columns)
                if columns:
                    self._example.stated_features.add((name, feature))
                    self._add_feature(name, feature, columns)
            for column in values:
                if column in self._tolerances or column not in known_columns:
                    self._add_stated_value(name, column, is_logged=column in known_columns)
        self._add_facts()
        return self._example

    def _add_feature(self, name: str, feature: str, columns: Sequence[str]) -> None:
        if not self._example.scene.has_feature(name, feature):
            missing_columns = [
                column
                for column in self._schema.get_source_columns(feature)
                if column not in columns
            ]
            raise DeepsymError(
                f"the goal gives {name} {format_choices(columns)}, but no valid "
                f"{format_choices(missing_columns)}"
            )
        if feature == POSITION_FEATURE:
            self._add_position(name, columns)
        elif feature in self._schema.categories:
            self._add_category(name, feature)
        elif feature in self._schema.effect_features:
            self._example.ignored.append((name, feature))
        else:
            self._add_number(name, feature, columns)

    def _add_stated_value(self, name: str, column: str, is_logged: bool) -> None:
        """A feature that the log lacks can be met only by keeping the value that the scene has."""
        constraint = StatedValueConstraint(
            self._example.scene, name, column, self._tolerances.get(column, 0.0)
        )
        if not is_logged and not constraint.holds(self._start, 0):
            known = sorted(
                {
                    part
                    for key in self._start.measures.values
                    for part in self._schema.get_source_columns(key)
                }
            )
            raise DeepsymError(
                f"the goal cannot be met, because the log has no feature {column!r}: "
                f"{constraint.describe_violation(self._start)}. The log's features are: "
                f"{format_choices(known)}"
            )
        self._example.stated_features.add((name, column))
        self._example.constraints.append(constraint)

    def _add_position(self, name: str, columns: Sequence[str]) -> None:
        example, scene, axes = self._example, self._example.scene, self._schema.axes
        at_rest = OffsetConstraint(scene, name, POSITION_FEATURE, name, np.zeros(len(axes)))
        free_columns = [column for column in columns if column not in self._tolerances]
        if self._positions.is_effector(name):
            example.by_products.append(at_rest)
            example.ignored += [(name, column) for column in free_columns]
            return

        # Row i holds the direction of the log's axis i in the measured frame.
        directions = np.abs(self._schema.to_upright_frame(np.eye(len(axes)))).round(9)
        explicit_tolerance = (
            np.array([self._tolerances.get(axis, 0.0) for axis in axes]) @ directions
        )
        is_unstated = directions[[axis in columns for axis in axes]].sum(axis=0) == 0
        constraints = list(
            self._positions.build_constraints(
                name, np.where(is_unstated, np.inf, explicit_tolerance)
            )
        )
        example.constraints += constraints
        is_free = any(isinstance(constraint, FreeRegionConstraint) for constraint in constraints)
        if is_free or self._positions.is_in_wide_region(name):
            is_horizontal = dict(
                zip(axes, directions[:, scene.is_horizontal].any(axis=1), strict=True)
            )
            example.by_products.append(at_rest)
            example.ignored += [(name, column) for column in free_columns if is_horizontal[column]]

        for index, relation in enumerate(self._fluents.relations):
            key = format_relation_key(index)
            if not relation.has_reference:
                example.forbidden.add((key, name))
                continue
            is_grasp = index in self._statistics.effectors.grasp_relations
            example.forbidden.update(
                (key, name, other)
                for other in scene.names
                if other != name and (is_grasp or not self._positions.is_effector(other))
            )
        if scene.get_relation(name) != NO_RELATION:
            arguments = dict.fromkeys([name, scene.get_reference(name)])
            example.relation_atoms[name] = (
                format_relation_key(scene.get_relation(name)),
                *arguments,
            )
            self._require(example.relation_atoms[name])

    def _add_category(self, name: str, feature: str) -> None:
        value, choices = self._stated_values[name][feature], self._schema.categories[feature]
        constraint = StatedValueConstraint(self._example.scene, name, feature)
        if value not in choices and not constraint.holds(self._start, 0):
            raise DeepsymError(
                f"the goal cannot be met, because the log has no {feature} {value!r}: "
                f"{constraint.describe_violation(self._start)}. The log's values are: "
                f"{format_choices(map(repr, choices))}"
            )
        if feature in self._schema.effect_features:
            self._require((format_report_key(feature, str(value)), name))
            return
        self._example.constraints.append(constraint)
        self._add_level(name, feature)

    def _add_number(self, name: str, feature: str, columns: Sequence[str]) -> None:
        scene, statistics = self._example.scene, self._statistics.features[feature]
        has_tolerance = all(column in self._tolerances for column in columns)
        at_rest = FeatureConstraint(scene, name, feature, statistics.rest_tolerance)
        if scene.get_object_type(name) in statistics.by_product_types:
            if not has_tolerance:
                self._example.by_products.append(at_rest)
                self._example.ignored.append((name, format_feature_name(feature)))
            return
        discretizer, level = self._add_level(name, feature)
        if has_tolerance:
            return
        if discretizer is None or level == NO_VALUE:
            self._example.constraints.append(at_rest)
        else:
            tolerance = statistics.level_tolerances[level]
            constraint = FeatureConstraint(
                scene, name, feature, statistics.rest_tolerance, discretizer.basis, tolerance
            )
            self._example.constraints.append(constraint)

    def _add_level(self, name: str, feature: str) -> tuple[FeatureDiscretizer | None, int]:
        """Add the literals of the feature's levels, and return its discretizer and the goal's
        level.
        """
        for discretizer_index, discretizer in enumerate(self._fluents.discretizers):
            if discretizer.feature != feature:
                continue
            level = self._example.scene.get_level(name, discretizer_index)
            if level == NO_VALUE and feature in self._tolerances:
                level = self._find_level_within_tolerance(name, discretizer_index)
            self._example.forbidden.update(
                (format_value_key(discretizer_index, index), name)
                for index in range(len(discretizer.discrete_values))
            )
            if level != NO_VALUE:
                self._require((format_value_key(discretizer_index, level), name))
            return discretizer, level
        return None, NO_VALUE

    def _find_level_within_tolerance(self, name: str, discretizer_index: int) -> int:
        discretizer = self._fluents.discretizers[discretizer_index]
        target, tolerance = (
            self._example.scene.get_value(name, discretizer.feature),
            self._tolerances[discretizer.feature],
        )
        if np.abs(self._start.get_value(name, discretizer.feature) - target).max() <= tolerance:
            return self._start.get_level(name, discretizer_index)
        errors = [
            np.abs(level.typical_value - target).max() for level in discretizer.discrete_values
        ]
        return int(np.argmin(errors)) if min(errors) <= tolerance else NO_VALUE

    def _add_facts(self) -> None:
        facts, predicates = (
            parse_scene_facts(self._goal),
            self._symbolic_model.symbol_table.predicates,
        )
        learned_facts = scenes.select_known_facts(self._symbolic_model, facts)
        self._example.unlearned_facts = set(facts - learned_facts)
        given_keys = [key for key in predicates if not key.startswith("@")]
        missing_facts = self._example.unlearned_facts - parse_scene_facts(self._start.scene)
        if missing_facts:
            fact = min(missing_facts)
            raise DeepsymError(
                f"the goal cannot be met: it has the fact {format_atom(fact)}, the scene does "
                "not, and the log has no "
                f"predicate {fact[0]!r}. The log's predicates are: {format_choices(given_keys)}"
            )
        if FACTS not in self._goal:
            return
        objects = scenes.list_named_objects([self._goal])
        for key in given_keys:
            arity = predicates[key].arity
            if (
                predicates[key].kind == "fluent"
                and math.perm(len(objects), arity) <= MAX_FACT_LITERAL_COUNT
            ):
                self._example.forbidden.update(
                    (key, *terms) for terms in itertools.permutations(objects, arity)
                )
        for fact in learned_facts:
            self._require(fact)

    def _require(self, atom: Atom) -> None:
        self._example.required.add(atom)
        self._example.forbidden.discard(atom)
