"""The `tabletop` environment: spheres, cubes, cylinders and cups, to stack, push and poke."""

import math
from itertools import permutations
from typing import Any

import numpy as np

from domains.manipulation.skills import TabletopSkills
from domains.robot.tasks import Task
from domains.simulation.body import Body
from domains.simulation.environment import PyBulletEnvironment, Shapes, find_support_atom
from domains.simulation.physics import Vector
from domains.simulation.shapes import CUP_DEPTH, Shape
from planner.core.atoms import Action, State

CATEGORIES = {
    "sphere": "rolls freely",
    "lying": "rolls one way",
    "cube": "stays",
    "upright": "stays",
    "cup": "hollow",
}
"""The ground-truth affordance category of each shape type."""
SHAPE_PROBABILITIES = {"sphere": 0.17, "lying": 0.13, "cube": 0.23, "upright": 0.2, "cup": 0.27}
MIN_FIT_MARGIN = 0.006
"""In metres. Each object is this much narrower or wider than each cup's opening, so none jams."""


class Tabletop(PyBulletEnvironment):
    """A slight slope rolls round objects off smooth tops. The table's friction stops them."""

    skill_set_class = TabletopSkills
    finger_friction = 7.0
    table_slope = math.radians(1.2)

    def categories(self) -> dict[str, str]:
        """Return the ground-truth affordance category of each object."""
        return {name: CATEGORIES[body.shape.shape_type] for name, body in self.bodies.items()}

    def fits_inside(self) -> set[tuple[str, str]]:
        """Return the ground-truth pairs (object, container) where the object fits inside."""
        return {
            (name, container)
            for name, container in permutations(self.bodies, 2)
            if fits_into(self.bodies[name].shape, self.bodies[container].shape)
        }

    def demo_task(self, seed: int = 0) -> Task:
        """Set up a goal tower of four whose top sphere needs a cup. One stack must be undone."""
        shapes = {
            "a": create_cube(0.054),
            "b": create_upright_cylinder(0.05, 0.04),
            "c": create_cup(0.066, 0.036),
            "d": create_sphere(0.042),
            "e": create_lying_cylinder(0.034, 0.072),
        }
        start = frozenset({("on", "a", "b")})
        goal = frozenset({("on", "b", "a"), ("on", "c", "b"), ("in", "d", "c")})
        solution = (("unstack", "a"), ("stack", "b", "a"), ("stack", "c", "b"), ("stack", "d", "c"))
        return self.create_task(shapes, start, goal, solution, seed)

    def impossible_task(self, seed: int = 0) -> Task:
        """Set up a task whose goal shows a cube on a sphere."""
        shapes = {"a": create_cube(0.05), "b": create_sphere(0.042), "c": create_cup(0.066, 0.036)}
        return self.create_task(shapes, frozenset(), frozenset({("on", "a", "b")}), (), seed)

    def _sample_shapes(self, rng: np.random.Generator, object_count: int) -> list[Shape]:
        shape_types = rng.choice(
            list(SHAPE_PROBABILITIES), object_count, p=list(SHAPE_PROBABILITIES.values())
        )
        shapes: dict[int, Shape] = {}
        indices_with_cups_first = np.argsort(shape_types != "cup", kind="stable")
        for index in indices_with_cups_first:
            shape = _sample_shape(shape_types[index], rng)
            while any(
                _may_jam(shape, other) or _may_jam(other, shape) for other in shapes.values()
            ):
                shape = _sample_shape(shape_types[index], rng)
            shapes[index] = shape
        return [shapes[index] for index in range(object_count)]

    def _measure_features(self, body: Body) -> dict[str, Any]:
        return {
            "height": float(self._add_sensor_noise(body.extents[2])),
            "depth": self._add_sensor_noise(body.render_depth()).astype(np.float32),
        }

    def _classify_relation(self, upper: Body, lower: Body) -> str:
        center_distance = upper.position[2] - lower.position[2]
        vertical_overlap = (upper.extents[2] + lower.extents[2]) / 2 - center_distance
        return "in" if vertical_overlap > CUP_DEPTH / 2 else "on"

    def _compute_base_position(self, relation: str, support: Body) -> Vector:
        x, y, z = support.position
        return x, y, z + support.shape.height / 2 - (CUP_DEPTH if relation == "in" else 0)

    def _get_successors(self, shapes: Shapes, state: State) -> dict[Action, State]:
        supports = {support for _, _, support in state}
        contained_objects = {name for relation, name, _ in state if relation == "in"}
        clear_objects = [name for name in shapes if name not in supports]
        support_atoms = {name: find_support_atom(name, state) for name in clear_objects}
        successors: dict[Action, State] = {
            ("unstack", name): state - {atom} for name, atom in support_atoms.items() if atom
        }
        for name, support in permutations(clear_objects, 2):
            if support_atoms[name] or shapes[support].can_roll or support in contained_objects:
                continue
            if fits_into(shapes[name], shapes[support]):
                successors["stack", name, support] = state | {("in", name, support)}
            elif not shapes[name].can_roll:
                successors["stack", name, support] = state | {("on", name, support)}
        return successors


def fits_into(shape: Shape, container: Shape) -> bool:
    return shape.footprint_diameter < container.opening_diameter


def create_sphere(diameter: float) -> Shape:
    return Shape("sphere", diameter, diameter, diameter, mass=0.008, friction=0.08)


def create_lying_cylinder(diameter: float, length: float) -> Shape:
    return Shape("lying", diameter, length, diameter, mass=0.008, friction=0.22)


def create_cube(side: float) -> Shape:
    return Shape("cube", side, side, side)


def create_upright_cylinder(diameter: float, height: float) -> Shape:
    return Shape("upright", diameter, diameter, height)


def create_cup(diameter: float, height: float) -> Shape:
    return Shape("cup", diameter, diameter, height)


def _sample_shape(shape_type: str, rng: np.random.Generator) -> Shape:
    match shape_type:
        case "sphere":
            return create_sphere(rng.uniform(0.034, 0.044))
        case "lying":
            return create_lying_cylinder(rng.uniform(0.032, 0.04), rng.uniform(0.068, 0.076))
        case "cube":
            return create_cube(0.031 + 0.025 * rng.random() ** 1.5)
        case "upright":
            diameter = rng.uniform(0.042, 0.07)
            height = rng.uniform(0.031, 0.031 + (diameter - 0.038) / 2)
            return create_upright_cylinder(diameter, height)
    return create_cup(rng.uniform(0.061, 0.07), rng.uniform(0.03, 0.04))


def _may_jam(shape: Shape, container: Shape) -> bool:
    return abs(shape.footprint_diameter - container.opening_diameter) < MIN_FIT_MARGIN
