"""Ground-truth object shapes, and their PyBullet geometry. Lengths are in metres."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from domains.simulation.physics import PhysicsClient, Vector

CUP_WALL_THICKNESS = 0.005
CUP_DEPTH = 0.018
CUP_WALL_SEGMENT_COUNT = 12
MESH_SECTOR_COUNT = 32
CENTER_OF_MASS_OFFSET_RATIO = 0.42
"""As a fraction of the height. A low centre of mass makes a falling object land upright."""
IDENTITY_QUATERNION = (0, 0, 0, 1)
NO_VISUAL_SHAPE = -1
"""PyBullet then renders the collision shape."""

ShapeType = Literal["sphere", "cube", "upright", "lying", "cup", "bar"]
"""`upright` and `lying` are cylinders."""


@dataclass(frozen=True)
class Shape:
    """An object's true shape. At zero rotation, its width is along x and its length along y."""

    shape_type: ShapeType
    width: float
    length: float
    height: float
    mass: float = 0.05
    """In kilograms."""
    friction: float = 0.3

    @property
    def can_roll(self) -> bool:
        return self.shape_type in ("sphere", "lying")

    @property
    def center_of_mass_offset(self) -> float:
        """The distance from its geometric centre down to its centre of mass."""
        if self.shape_type in ("upright", "cup"):
            return CENTER_OF_MASS_OFFSET_RATIO * self.height
        return 0.0

    @property
    def footprint_diameter(self) -> float:
        """The diameter of the smallest circular hole through which it falls."""
        if self.shape_type in ("cube", "bar", "lying"):
            return math.hypot(self.width, self.length)
        return self.width

    @property
    def opening_diameter(self) -> float:
        return self.width - 2 * CUP_WALL_THICKNESS if self.shape_type == "cup" else 0.0


def create_collision_shape(physics: PhysicsClient, shape: Shape) -> int:
    """Return the id of a new collision shape, whose origin is the centre of mass."""
    radius = shape.width / 2
    half_extents = (radius, shape.length / 2, shape.height / 2)
    if not shape.center_of_mass_offset:
        round_types = {"sphere": physics.GEOM_SPHERE, "lying": physics.GEOM_CYLINDER}
        geometry_type = round_types.get(shape.shape_type, physics.GEOM_BOX)
        return physics.createCollisionShape(
            geometry_type, radius=radius, halfExtents=half_extents, height=shape.length
        )
    cavity_depth = CUP_DEPTH if shape.shape_type == "cup" else 0.0
    base_position = (0, 0, shape.center_of_mass_offset - cavity_depth / 2)
    parts: list[Any] = [(physics.GEOM_CYLINDER, half_extents, base_position, IDENTITY_QUATERNION)]
    if cavity_depth:
        parts += _create_cup_wall(physics, shape)
    # PyBullet crashes on tuples here.
    types, part_half_extents, positions, orientations = map(list, zip(*parts, strict=True))
    return physics.createCollisionShapeArray(
        types,
        radii=[radius] * len(parts),
        halfExtents=part_half_extents,
        lengths=[shape.height - cavity_depth] * len(parts),
        collisionFramePositions=positions,
        collisionFrameOrientations=orientations,
    )


def create_visual_shape(physics: PhysicsClient, shape: Shape) -> int:
    """Return the id of a sharp-edged surface of revolution for a cup or a cylinder.

    Other shapes get NO_VISUAL_SHAPE.
    """
    if shape.shape_type not in ("cup", "upright", "lying"):
        return NO_VISUAL_SHAPE
    angles = np.linspace(0, 2 * math.pi, MESH_SECTOR_COUNT + 1)
    vertices: list[Vector] = []
    normals = []
    indices = []
    for segment in pairwise(_compute_profile(shape)):
        (start_radius, start_z), (end_radius, end_z) = segment
        radial_normal = np.sign(end_z - start_z)
        vertical_normal = np.sign(start_radius - end_radius)
        for sector in pairwise(angles):
            indices += [len(vertices) + corner for corner in (0, 1, 3, 0, 3, 2)]
            for radius, z in segment:
                for angle in sector:
                    cos, sin = math.cos(angle), math.sin(angle)
                    vertices.append((radius * cos, radius * sin, z + shape.center_of_mass_offset))
                    normals.append((radial_normal * cos, radial_normal * sin, vertical_normal))
    return physics.createVisualShape(
        physics.GEOM_MESH, vertices=vertices, indices=indices, normals=normals
    )


def _create_cup_wall(physics: PhysicsClient, shape: Shape) -> list[Any]:
    """Return a ring of boxes, each as (geometry type, half extents, position, orientation)."""
    half_chord = shape.opening_diameter / 2 * math.tan(math.pi / CUP_WALL_SEGMENT_COUNT)
    half_extents = (CUP_WALL_THICKNESS / 2, half_chord, CUP_DEPTH / 2)
    ring_radius = shape.width / 2 - CUP_WALL_THICKNESS / 2
    z = shape.center_of_mass_offset + (shape.height - CUP_DEPTH) / 2
    parts = []
    for angle in np.linspace(0, 2 * math.pi, CUP_WALL_SEGMENT_COUNT, endpoint=False):
        position = (ring_radius * math.cos(angle), ring_radius * math.sin(angle), z)
        orientation = (0, 0, math.sin(angle / 2), math.cos(angle / 2))
        parts.append((physics.GEOM_BOX, half_extents, position, orientation))
    return parts


def _compute_profile(shape: Shape) -> list[tuple[float, float]]:
    """Return the (radius, z) polyline whose revolution is the shape's surface."""
    outer_radius = shape.width / 2
    inner_radius = shape.opening_diameter / 2
    top = (shape.length if shape.can_roll else shape.height) / 2
    profile = [(0, -top), (outer_radius, -top), (outer_radius, top), (inner_radius, top)]
    if inner_radius:
        profile += [(inner_radius, top - CUP_DEPTH), (0, top - CUP_DEPTH)]
    return profile
