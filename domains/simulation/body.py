"""A movable rigid body in PyBullet. Lengths are in metres."""

import math
from typing import Any

import numpy as np

from domains.manipulation.geometry import CROP_AXIS, CROP_PIXELS, CROP_RANGE
from domains.simulation.physics import PhysicsClient, Vector
from domains.simulation.shapes import (
    IDENTITY_QUATERNION,
    NO_VISUAL_SHAPE,
    Shape,
    create_collision_shape,
    create_visual_shape,
)
from domains.simulation.table import TABLE_FRICTION

MAX_BODIES = 12
ROLLING_RESISTANCE = 0.03
"""On the table it exceeds the table's slope. On the smooth top of an object it does not."""
ROLLING_DAMPING = 0.75
UPRIGHT_ANGULAR_DAMPING = 0.99
DEPTH_CACHE_TOLERANCE = 0.02
"""The change in an entry of the rotation matrix that invalidates the cached depth crop."""

_LYING_QUATERNION = (math.sqrt(0.5), 0, 0, math.sqrt(0.5))


class Body:
    """One object in the simulation.

    Args:
        physics: The simulation to add it to.
        shape: Its true shape.
        position: The centre of its bounding box.
        index: A unique number below MAX_BODIES, which selects its collision group.
        color: Its RGB colour in [0, 1], or None if it is never rendered.
    """

    def __init__(
        self,
        physics: PhysicsClient,
        shape: Shape,
        position: Vector,
        index: int,
        color: Vector | None,
    ) -> None:
        self.physics = physics
        self.shape = shape
        self._collision_group = 1 << (8 + index)
        self._depth_cache: tuple[np.ndarray, np.ndarray] | None = None
        """The orientation at the latest rendering, and its depth crop."""
        collision_id = create_collision_shape(physics, shape)
        visual_id = create_visual_shape(physics, shape) if color else NO_VISUAL_SHAPE
        orientation = _LYING_QUATERNION if shape.shape_type == "lying" else IDENTITY_QUATERNION
        center_of_mass = np.subtract(position, (0, 0, shape.center_of_mass_offset)).tolist()
        self.id = physics.createMultiBody(
            shape.mass,
            collision_id,
            visual_id,
            center_of_mass,
            orientation,
            useMaximalCoordinates=True,
        )
        physics.setCollisionFilterGroupMask(self.id, -1, self._collision_group | 1, -1)
        self._initialize_dynamics()
        if color:
            physics.changeVisualShape(
                self.id, -1, rgbaColor=(*color, 1), specularColor=(0.2, 0.2, 0.2)
            )

    @property
    def position(self) -> Vector:
        """The centre of its bounding box."""
        (x, y, z), quaternion = self.physics.getBasePositionAndOrientation(self.id)
        z_axis = self.physics.getMatrixFromQuaternion(quaternion)[2::3]
        offset = self.shape.center_of_mass_offset
        return x + offset * z_axis[0], y + offset * z_axis[1], z + offset * z_axis[2]

    @property
    def rotation(self) -> np.ndarray:
        """Its [3, 3] rotation matrix."""
        quaternion = self.physics.getBasePositionAndOrientation(self.id)[1]
        return np.reshape(self.physics.getMatrixFromQuaternion(quaternion), (3, 3))

    @property
    def extents(self) -> np.ndarray:
        """The sides of its axis-aligned bounding box, along x, y and z."""
        shape = self.shape
        if shape.shape_type == "sphere":
            return np.full(3, shape.width)
        absolute_rotation = np.abs(self.rotation)
        if shape.shape_type in ("cube", "bar"):
            return absolute_rotation @ (shape.width, shape.length, shape.height)
        axis = absolute_rotation[:, 2].clip(max=1)
        axis_length = shape.length if shape.shape_type == "lying" else shape.height
        return axis * axis_length + np.sqrt(1 - axis**2) * shape.width

    @property
    def speed(self) -> float:
        """The approximate speed of its fastest point, in m/s."""
        linear_velocity, angular_velocity = self.physics.getBaseVelocity(self.id)
        angular_speed = 0.0 if self.shape.can_roll else math.hypot(*angular_velocity)
        return math.hypot(*linear_velocity) + angular_speed * self.shape.length / 2

    def set_dynamics(self, **dynamics: Any) -> None:
        """Pass keyword arguments to PyBullet's `changeDynamics`."""
        self.physics.changeDynamics(self.id, -1, **dynamics)

    def deactivate(self) -> None:
        """Exclude it from the solver until another body approaches."""
        self.set_dynamics(activationState=self.physics.ACTIVATION_STATE_SLEEP)

    def activate(self) -> None:
        self.set_dynamics(activationState=self.physics.ACTIVATION_STATE_WAKE_UP)

    def render_depth(self) -> np.ndarray:
        """Return its unoccluded [CROP_PIXELS, CROP_PIXELS] depth crop, cached until it rotates."""
        orientation = self.rotation
        if self.shape.shape_type != "cube":
            # Only the axis of symmetry affects the crop, and a sphere has none.
            orientation = orientation[:, 2] * (self.shape.shape_type != "sphere")
        cache = self._depth_cache
        if cache is None or np.abs(orientation - cache[0]).max() > DEPTH_CACHE_TOLERANCE:
            cache = self._depth_cache = orientation, self._cast_depth_rays()
        return cache[1]

    def _initialize_dynamics(self) -> None:
        self.set_dynamics(
            lateralFriction=self.shape.friction,
            activationState=self.physics.ACTIVATION_STATE_ENABLE_SLEEPING,
        )
        if self.shape.can_roll:
            rolling_friction = ROLLING_RESISTANCE * self.shape.width / 2 / TABLE_FRICTION
            self.set_dynamics(
                rollingFriction=rolling_friction,
                spinningFriction=rolling_friction,
                linearDamping=ROLLING_DAMPING,
                angularDamping=ROLLING_DAMPING,
            )
        if self.shape.center_of_mass_offset:
            self.set_dynamics(angularDamping=UPRIGHT_ANGULAR_DAMPING)

    def _cast_depth_rays(self) -> np.ndarray:
        x, y, z = self.position
        grid = np.meshgrid(x + CROP_AXIS, y + CROP_AXIS, 0.0, indexing="ij")
        ray_starts = np.stack(grid, axis=-1).reshape(-1, 3)
        ray_starts[:, 2] = z - self.extents[2] / 2 + CROP_RANGE
        ray_ends = ray_starts - (0, 0, CROP_RANGE)
        hits = self.physics.rayTestBatch(
            ray_starts.tolist(), ray_ends.tolist(), collisionFilterMask=self._collision_group
        )
        hit_fractions = [hit[2] for hit in hits]
        return CROP_RANGE * np.reshape(hit_fractions, (CROP_PIXELS, CROP_PIXELS))
