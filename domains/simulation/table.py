"""The static table of a PyBullet scene. Lengths are in metres."""

import math

from domains.manipulation.geometry import Table
from domains.simulation.physics import PhysicsClient, Vector

TABLE_FRICTION = 2.0
"""PyBullet multiplies the friction coefficients of two surfaces."""
RIM_WIDTH = 0.06
RIM_HALF_THICKNESS = 0.01
RIM_SLOPE_RADIANS = 0.4
SURFACE_COLOR = (0.36, 0.47, 0.45)
RIM_COLOR = (0.8, 0.64, 0.44)
FLOOR_COLOR = (0.9, 0.89, 0.86)


def add_table(physics: PhysicsClient, table: Table) -> None:
    """Add a high-friction surface inside a frictionless sloped rim, which returns objects to it."""
    (min_x, max_x), (min_y, max_y) = table.x, table.y
    center_x, center_y = (min_x + max_x) / 2, (min_y + max_y) / 2
    half_x, half_y = (max_x - min_x) / 2, (max_y - min_y) / 2
    surface_half_extents = (half_x + RIM_WIDTH, half_y + RIM_WIDTH, 0.03)
    surface_center = (center_x, center_y, table.z - 0.03)
    _add_static_box(physics, surface_half_extents, surface_center, SURFACE_COLOR, TABLE_FRICTION)

    cos, sin = math.cos(RIM_SLOPE_RADIANS), math.sin(RIM_SLOPE_RADIANS)
    outward_offset = RIM_WIDTH / 2 * cos + RIM_HALF_THICKNESS * sin
    upward_offset = RIM_WIDTH / 2 * sin - RIM_HALF_THICKNESS * cos
    sides = [(half_x, half_y), (half_y, half_x)] * 2
    for side_index, (edge_distance, half_length) in enumerate(sides):
        yaw = side_index * math.pi / 2
        distance = edge_distance + outward_offset
        center = (
            center_x + distance * math.cos(yaw),
            center_y + distance * math.sin(yaw),
            table.z + upward_offset,
        )
        half_extents = (RIM_WIDTH / 2, half_length + RIM_WIDTH * cos, RIM_HALF_THICKNESS)
        _add_static_box(physics, half_extents, center, RIM_COLOR, 0.0, (0, -RIM_SLOPE_RADIANS, yaw))

    floor_center = (0.33, 0, table.z - 0.03)
    _add_static_box(physics, (0.55, 0.55, 0.02), floor_center, FLOOR_COLOR, TABLE_FRICTION)


def _add_static_box(
    physics: PhysicsClient,
    half_extents: Vector,
    center: Vector,
    color: Vector,
    friction: float,
    euler_angles: Vector = (0, 0, 0),
) -> None:
    collision_id = physics.createCollisionShape(physics.GEOM_BOX, halfExtents=half_extents)
    visual_id = physics.createVisualShape(
        physics.GEOM_BOX, halfExtents=half_extents, rgbaColor=(*color, 1), specularColor=(0, 0, 0)
    )
    orientation = physics.getQuaternionFromEuler(euler_angles)
    body_id = physics.createMultiBody(
        0, collision_id, visual_id, center, orientation, useMaximalCoordinates=True
    )
    physics.changeDynamics(body_id, -1, lateralFriction=friction)
