"""Faults and harmless novelties, injected into a PyBullet environment to test a monitor."""

import math
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from typing import get_args

import numpy as np

from domains.simulation.environment import PyBulletEnvironment, compute_stack_height
from domains.simulation.panda import FINGER_JOINTS, GRASP_FORCE, MAX_TORQUES
from domains.simulation.physics import STEPS_PER_SECOND
from domains.simulation.shapes import Shape, ShapeType
from planner.core.errors import DeepsymError

FAULT_KINDS = ("slip", "shove", "move", "heavy", "weak")
HEAVY_MASS = 10.0
"""In kilograms."""
WEAK_TORQUE = 0.5
"""In newton metres."""
MIN_GRASP_FORCE = 0.5
"""The normal force, in newtons, above which a finger presses an object."""
MIN_CARRY_CLEARANCE = 0.02
"""In metres."""
POLL_SECONDS = 0.02

StepCoroutine = Iterator[None]
"""Advanced once after each simulation step."""


class Fault:
    """Waits until its precondition holds, and then injects one fault.

    Create it after the scene is set up, since a new scene removes it.

    - `slip`: the fingers lose their force while they carry an object.
    - `shove`: the top object of the tallest stack is pushed sideways.
    - `move`: an object that is in no stack is dragged 5 to 10 cm.
    - `heavy`: an object that is being grasped on the table becomes too heavy to lift.
    - `weak`: the arm's first joint loses nearly all of its torque.

    Args:
        cell: The environment.
        kind: One of the above.
        seed: Selects the timing and the target.
        after: The simulated seconds to wait first.
        lasting: Whether the change persists. Otherwise it is reverted after that one action.

    Attributes:
        struck: The environment's `clock` at the injection, or None before it.
        time: The same instant in seconds since that skill began, as in the frames.
        victim: The name of the affected object, if any.
    """

    def __init__(
        self,
        cell: PyBulletEnvironment,
        kind: str,
        seed: int = 0,
        after: float = 0.0,
        lasting: bool = False,
    ) -> None:
        if kind not in FAULT_KINDS:
            raise DeepsymError(f"unknown fault {kind!r}: choose {', '.join(FAULT_KINDS)}")
        self.kind = kind
        self.lasting = lasting
        self.struck: float | None = None
        self.time: float | None = None
        self.victim: str | None = None
        self._environment = cell
        self._physics = cell.physics
        self._rng = np.random.default_rng(seed)
        coroutine = self._wait_and_inject(after)
        cell.step_callbacks.append(lambda: next(coroutine, None))

    def _wait_and_inject(self, delay_seconds: float) -> StepCoroutine:
        injectors = {
            "slip": self._inject_slip,
            "shove": self._inject_shove,
            "move": self._inject_move,
            "heavy": self._inject_heavy_object,
            "weak": self._inject_weak_joint,
        }
        yield from _wait_seconds(delay_seconds)
        yield from injectors[self.kind]()

    def _inject_slip(self) -> StepCoroutine:
        arm = self._environment.arm

        def set_grasp_force(force: float) -> None:
            arm.grasp_force = force
            arm.command_fingers()

        name = None
        while not name:
            yield from _wait_for_object(self._find_carried_object)
            yield from _wait_seconds(self._rng.uniform(0, 0.4))
            name = self._find_carried_object()
        set_grasp_force(0.0)
        self._record_injection(name, revert=lambda: set_grasp_force(GRASP_FORCE))

    def _inject_shove(self) -> StepCoroutine:
        yield from _wait_seconds(self._rng.uniform(0.1, 1.0))
        name = yield from _wait_for_object(self._find_topmost_object)
        self._record_injection(name)
        yield from self._drag_object(name, 0.09, speed=0.35)

    def _inject_move(self) -> StepCoroutine:
        yield from _wait_seconds(self._rng.uniform(0.1, 1.0))
        name = yield from _wait_for_object(self._sample_isolated_object)
        self._record_injection(name)
        yield from self._drag_object(name, self._rng.uniform(0.05, 0.1), speed=0.25)

    def _inject_heavy_object(self) -> StepCoroutine:
        name = yield from _wait_for_object(self._find_grasped_unstacked_object)
        body = self._environment.bodies[name]
        body.set_dynamics(mass=HEAVY_MASS)
        self._record_injection(name)
        arm_id = self._environment.arm.id
        while self.lasting or self._physics.getClosestPoints(body.id, arm_id, 0.01):
            yield
        # After a sudden change, the table's contact impulse would launch the object.
        for mass in np.geomspace(HEAVY_MASS, body.shape.mass, STEPS_PER_SECOND // 5):
            body.set_dynamics(mass=mass)
            body.activate()
            yield

    def _inject_weak_joint(self) -> StepCoroutine:
        arm = self._environment.arm

        def restore_torque() -> None:
            arm.max_torques[0] = MAX_TORQUES[0]
            arm.hold_position()

        def get_joint_speed() -> float:
            return abs(self._physics.getJointState(arm.id, 0)[1])

        yield from _wait_seconds(self._rng.uniform(0, 1.0))
        while get_joint_speed() > 0.05:
            yield
        arm.max_torques[0] = WEAK_TORQUE
        self._record_injection(None, restore_torque)

    def _record_injection(
        self, target_object: str | None, revert: Callable[[], None] | None = None
    ) -> None:
        self.struck = self._environment.clock
        self.time = self._environment.clock - self._environment.motion_start_time
        self.victim = target_object
        if revert and not self.lasting:
            self._environment.motion_end_callbacks.append(revert)

    def _drag_object(self, name: str, distance: float, speed: float) -> StepCoroutine:
        """Move an object toward a free position, by `distance` metres at `speed` m/s."""
        body = self._environment.bodies[name]
        x, y = self._environment.sample_free_position()
        heading = math.atan2(y - body.position[1], x - body.position[0])
        body.activate()
        for _ in _wait_seconds(distance / speed):
            linear_velocity, _ = self._physics.getBaseVelocity(body.id)
            z_velocity = min(linear_velocity[2], 0)
            velocity = (speed * math.cos(heading), speed * math.sin(heading), z_velocity)
            self._physics.resetBaseVelocity(body.id, velocity, (0, 0, 0))
            yield

    def _find_grasped_object(self) -> str | None:
        """Return the object that both fingers press."""
        contacts = self._physics.getContactPoints(self._environment.arm.id)
        # Fields 2, 3 and 9 of a contact are the other body, the arm's link and the normal force.
        pressed_pairs = {
            (contact[2], contact[3]) for contact in contacts if contact[9] > MIN_GRASP_FORCE
        }
        for name, body in self._environment.bodies.items():
            if all((body.id, finger) in pressed_pairs for finger in FINGER_JOINTS):
                return name
        return None

    def _find_grasped_unstacked_object(self) -> str | None:
        name = self._find_grasped_object()
        return name if name and name not in self._get_stacked_objects() else None

    def _find_carried_object(self) -> str | None:
        """Return the grasped object, if it is clear of the table and of all lower objects."""
        name = self._find_grasped_object()
        if not name:
            return None
        body = self._environment.bodies[name]
        z = body.position[2]
        is_near_object = any(
            self._physics.getClosestPoints(body.id, other.id, MIN_CARRY_CLEARANCE)
            for other in self._environment.bodies.values()
            if other.position[2] < z
        )
        is_near_table = z - body.extents[2] / 2 < self._environment.table.z + MIN_CARRY_CLEARANCE
        return None if is_near_object or is_near_table else name

    def _get_stacked_objects(self) -> set[str]:
        return {name for _, name, _ in self._environment.facts()}

    def _find_topmost_object(self) -> str | None:
        facts = self._environment.facts()
        candidates = sorted(self._get_stacked_objects() - {self._find_grasped_object()})
        return max(candidates, key=lambda name: compute_stack_height(name, facts), default=None)

    def _sample_isolated_object(self) -> str | None:
        objects_in_stacks = {name for fact in self._environment.facts() for name in fact[1:]}
        excluded = objects_in_stacks | {self._find_grasped_object()}
        candidates = [name for name in self._environment.bodies if name not in excluded]
        return candidates[self._rng.integers(len(candidates))] if candidates else None


def make_slippery(cell: PyBulletEnvironment, kind: str = "cup", friction: float = 0.03) -> None:
    """Set the `friction` of all objects of the shape type `kind`, now and in later scenes.

    In `tabletop` they then slide off flat objects.
    """
    if kind not in get_args(ShapeType):
        raise DeepsymError(
            f"unknown kind of object {kind!r}: choose {', '.join(get_args(ShapeType))}"
        )

    def set_friction(shape: Shape) -> Shape:
        return replace(shape, friction=friction) if shape.shape_type == kind else shape

    _prepend_shape_transform(cell, set_friction)
    for body in cell.bodies.values():
        if body.shape.shape_type == kind:
            body.set_dynamics(lateralFriction=friction)


def use_unseen_sizes(cell: PyBulletEnvironment) -> None:
    """From the next scene on, enlarge objects past their usual range, preserving which fit."""
    _prepend_shape_transform(cell, _enlarge_shape)


def add_bystander(cell: PyBulletEnvironment, name: str = "extra") -> None:
    """Add a cube at a free position on the table."""
    cell.add_object(name, Shape("cube", 0.04, 0.04, 0.04))


def _prepend_shape_transform(
    environment: PyBulletEnvironment, transform: Callable[[Shape], Shape]
) -> None:
    previous_transform = environment.transform_shape
    environment.transform_shape = lambda shape: previous_transform(transform(shape))


def _enlarge_shape(shape: Shape) -> Shape:
    if shape.shape_type in ("cup", "upright", "bar"):
        return replace(shape, height=shape.height + 0.011)
    if shape.shape_type == "lying":
        return replace(shape, length=shape.length + 0.009)
    if shape.shape_type == "cube" and shape.width > 0.048:
        return replace(
            shape,
            width=shape.width + 0.008,
            length=shape.length + 0.008,
            height=shape.height + 0.008,
        )
    return shape


def _wait_for_object(find_object: Callable[[], str | None]) -> Generator[None, None, str]:
    """Poll `find_object` until it returns a name, and return that name."""
    name = find_object()
    while name is None:
        yield from _wait_seconds(POLL_SECONDS)
        name = find_object()
    return name


def _wait_seconds(seconds: float) -> StepCoroutine:
    for _ in range(round(seconds * STEPS_PER_SECOND)):
        yield
