"""The `bars` environment: cubes and long bars, where a bar carries the objects on its ends."""

from collections.abc import Mapping
from itertools import permutations
from typing import Any, ClassVar

import numpy as np

from domains.manipulation.arm import MotionGenerator
from domains.manipulation.geometry import ObjectGeometry, Table
from domains.manipulation.skills import Geometries, PickAndPlaceSkills
from domains.simulation.body import Body
from domains.simulation.environment import PyBulletEnvironment, Shapes, find_support_atom
from domains.simulation.physics import Vector
from domains.simulation.shapes import Shape
from planner.core.atoms import Action, State

RELATION_OFFSETS = {"left": 0.06, "centre": 0.0, "right": -0.06}
"""Along y from the centre of the support, in metres."""


class BarSkills(PickAndPlaceSkills):
    """Placing at the centre of any object, or at an end of a bar.

    A grasp needs the space above the object's centre to be free.
    """

    skills: ClassVar[Mapping[str, int]] = {
        "place_left": 2,
        "place_centre": 2,
        "place_right": 2,
        "unstack": 1,
    }

    def place_left(
        self, geometries: Geometries, name: str, support_name: str
    ) -> MotionGenerator | None:
        return self._plan_placement("left", geometries, name, geometries[support_name])

    def place_centre(
        self, geometries: Geometries, name: str, support_name: str
    ) -> MotionGenerator | None:
        return self._plan_placement("centre", geometries, name, geometries[support_name])

    def place_right(
        self, geometries: Geometries, name: str, support_name: str
    ) -> MotionGenerator | None:
        return self._plan_placement("right", geometries, name, geometries[support_name])

    def _plan_placement(
        self, relation: str, geometries: Geometries, name: str, support: ObjectGeometry
    ) -> MotionGenerator | None:
        geometry = geometries[name]
        is_support_off_center = any(
            support.is_over(other) and _classify_offset(support.y - other.y) != "centre"
            for other in geometries.values()
        )
        if is_support_off_center or geometry.is_over(support):
            return None
        occupied_relations = {
            _classify_offset(other.y - support.y)
            for other in geometries.values()
            if other.is_over(support)
        }
        if not _can_place(
            relation, occupied_relations, geometry.is_elongated, support.is_elongated
        ):
            return None
        return self._plan_stacking(geometries, name, support, RELATION_OFFSETS[relation])

    def _blocks_grasp(self, obstacle: ObjectGeometry, geometry: ObjectGeometry) -> bool:
        return obstacle.is_over(geometry) and _classify_offset(obstacle.y - geometry.y) == "centre"


class Bars(PyBulletEnvironment):
    """A bar is heavy enough to balance on a cube with a cube at one end."""

    skill_set_class = BarSkills
    table = Table(margin=(0.04, 0.09), spacing=(0.15, 0.18))

    def _sample_shapes(self, rng: np.random.Generator, object_count: int) -> list[Shape]:
        bar_count = rng.integers(1, object_count // 2 + 1)
        shapes = []
        for index in rng.permutation(object_count):
            if index < bar_count:
                shapes.append(create_bar(rng.uniform(0.156, 0.164), rng.uniform(0.028, 0.034)))
            else:
                shapes.append(create_cube(rng.uniform(0.036, 0.044)))
        return shapes

    def _measure_features(self, body: Body) -> dict[str, Any]:
        true_sizes = (body.shape.width, body.shape.length, body.extents[2])
        width, length, height = self._add_sensor_noise(true_sizes).tolist()
        return {"width": width, "length": length, "height": height}

    def _classify_relation(self, upper: Body, lower: Body) -> str:
        return _classify_offset(upper.position[1] - lower.position[1])

    def _compute_base_position(self, relation: str, support: Body) -> Vector:
        x, y, z = support.position
        return x, y + RELATION_OFFSETS[relation], z + support.shape.height / 2

    def _get_successors(self, shapes: Shapes, state: State) -> dict[Action, State]:
        occupied_relations = {
            name: {relation for relation, _, support in state if support == name} for name in shapes
        }
        off_center_objects = {name for relation, name, _ in state if relation != "centre"}
        support_atoms = {name: find_support_atom(name, state) for name in shapes}
        states_after_pick = {
            name: state - {support_atoms[name]}
            for name in shapes
            if "centre" not in occupied_relations[name]
        }
        successors: dict[Action, State] = {
            ("unstack", name): next_state
            for name, next_state in states_after_pick.items()
            if support_atoms[name]
        }
        for name, support in permutations(shapes, 2):
            support_atom = support_atoms[name]
            is_on_support = support_atom is not None and support_atom[2] == support
            if name not in states_after_pick or is_on_support or support in off_center_objects:
                continue
            is_bar = shapes[name].shape_type == "bar"
            is_support_bar = shapes[support].shape_type == "bar"
            for relation in RELATION_OFFSETS:
                if _can_place(relation, occupied_relations[support], is_bar, is_support_bar):
                    next_state = states_after_pick[name] | {(relation, name, support)}
                    successors[f"place_{relation}", name, support] = next_state
        return successors


def create_bar(length: float, height: float) -> Shape:
    return Shape("bar", 0.044, length, height, mass=0.25, friction=0.9)


def create_cube(side: float) -> Shape:
    return Shape("cube", side, side, side, mass=0.03, friction=0.9)


def _classify_offset(y_offset: float) -> str:
    """Return the relation whose offset is nearest to `y_offset`."""
    return min(RELATION_OFFSETS, key=lambda relation: abs(RELATION_OFFSETS[relation] - y_offset))


def _can_place(
    relation: str, occupied_relations: set[str], is_bar: bool, is_support_bar: bool
) -> bool:
    """A support holds one object at its centre. A bar may instead hold a cube at each end."""
    if relation == "centre":
        return not occupied_relations
    return is_support_bar and not is_bar and not occupied_relations & {relation, "centre"}
