"""Skills for any arm, which use only the observed scene. Lengths are in metres."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

from affordance.data.scene import Scene
from domains.manipulation.arm import FINGERTIP_OFFSET, MAX_GRIPPER_WIDTH, Arm, MotionGenerator, Pose
from domains.manipulation.clearance import (
    FINGER_HALF_BREADTH,
    MAX_OVERLAP,
    PALM_HEIGHT,
    select_collision_free_pose,
)
from domains.manipulation.geometry import (
    HEIGHT_TOLERANCE,
    ObjectGeometry,
    Table,
    compute_distance,
    extract_geometries,
    wrap_gripper_yaw,
)
from domains.robot.protocol import check_action

Geometries = Mapping[str, ObjectGeometry]

YAW_CLOSING_ALONG_Y = 0.0
YAW_CLOSING_ALONG_X = math.pi / 2
CANDIDATE_YAWS = (YAW_CLOSING_ALONG_X, YAW_CLOSING_ALONG_Y, *map(math.radians, (60, 30, 120, -30)))
"""In order of preference."""
TRANSIT_CLEARANCE = 0.03
"""Above the tallest object, during horizontal moves."""
SURFACE_CLEARANCE = 0.002
"""Between a surface and the fingertips, or an object at its release."""
MAX_EMPTY_GRIPPER_WIDTH = 0.01
"""Fingers closer than this hold nothing."""
GRASP_WIDTH_MARGIN = 0.016
GRASP_DEPTH_BELOW_CENTER = 0.004
MAX_GRASP_DEPTH_BELOW_TOP = 0.025
PUSH_APPROACH_DISTANCE = 0.015
PUSH_DISTANCE = 0.018
POKE_DISTANCE = 0.05
POKE_EDGE_MARGIN = 0.015
RETRACT_DISTANCE = 0.005


@dataclass(frozen=True)
class Grasp:
    """An object before it is picked, with the gripper's pose and width for the approach."""

    geometry: ObjectGeometry
    pose: Pose
    gripper_width: float


class PickAndPlaceSkills:
    """The base of a skill set.

    A subclass lists its `skills`. Each is a method of the same name that takes the geometries and
    the skill's object names, and returns a motion, or None to decline.
    """

    skills: ClassVar[Mapping[str, int]]

    def __init__(
        self,
        arm: Arm,
        observe_scene: Callable[[], Scene],
        table: Table | None = None,
        seed: int = 0,
    ) -> None:
        self.arm = arm
        self.observe_scene = observe_scene
        self.table = table or Table()
        self.rng = np.random.default_rng(seed)
        self.current_grasp: Grasp | None = None

    def allows(self, skill: str, *objects: str) -> bool:
        return self._plan_motion(skill, objects) is not None

    def execute(self, skill: str, *objects: str) -> MotionGenerator:
        """Set down any object that a stop left in the gripper, then run the skill if allowed."""
        if self.current_grasp:
            yield from self.recover()
        yield from self._plan_motion(skill, objects) or ()

    def recover(self) -> MotionGenerator:
        """Set the held object down at a free position, and raise the gripper."""
        geometries = extract_geometries(self.observe_scene()).values()
        grasp = self.current_grasp
        if not grasp:
            yield from self._rise_above(self._get_max_height(geometries))
        elif self._may_hold_object(grasp):
            pose = self.arm.get_pose()
            other_geometries = [
                geometry
                for geometry in geometries
                if compute_distance(geometry, pose) > grasp.geometry.height
            ]
            yield from self._place_on_table(grasp, other_geometries)
        else:
            yield from self._release_object(geometries, grasp.gripper_width)

    def unstack(self, geometries: Geometries, name: str) -> MotionGenerator | None:
        """Move an object that rests on or in another to a free position on the table."""
        if not self._is_above_table(geometries[name]):
            return None
        grasp = self._plan_grasp(geometries, name)
        if not grasp:
            return None
        place_object = partial(self._place_on_table, grasp, geometries.values())
        return self._pick_and_place(grasp, geometries.values(), place_object)

    def _plan_motion(self, skill: str, objects: tuple[str, ...]) -> MotionGenerator | None:
        check_action(self.skills, skill, objects)
        geometries = extract_geometries(self.observe_scene())
        if not all(name in geometries for name in objects):
            return None
        return getattr(self, skill)(geometries, *objects)

    def _may_hold_object(self, grasp: Grasp) -> bool:
        # Around an object almost as wide as the gripper, the open and closed widths are
        # indistinguishable, so it conservatively counts as held.
        max_width = max(
            grasp.gripper_width - HEIGHT_TOLERANCE, grasp.geometry.width + HEIGHT_TOLERANCE
        )
        return MAX_EMPTY_GRIPPER_WIDTH < self.arm.get_gripper_width() < max_width

    def _is_above_table(self, geometry: ObjectGeometry) -> bool:
        return geometry.bottom > self.table.z + HEIGHT_TOLERANCE

    def _blocks_grasp(self, obstacle: ObjectGeometry, geometry: ObjectGeometry) -> bool:
        return obstacle.is_over(geometry)

    def _plan_grasp(self, geometries: Geometries, name: str) -> Grasp | None:
        """Return a collision-free grasp of the object `name`, or None."""
        geometry = geometries[name]
        if geometry.width > MAX_GRIPPER_WIDTH - MAX_OVERLAP:
            return None
        if any(self._blocks_grasp(other, geometry) for other in geometries.values()):
            return None
        support_tops = [other.top for other in geometries.values() if geometry.is_over(other)]
        max_rim_z = max([*support_tops, self.table.z + self.table.rim_height])
        fingertip_z = max(
            geometry.z - GRASP_DEPTH_BELOW_CENTER,
            geometry.top - MAX_GRASP_DEPTH_BELOW_TOP,
            max_rim_z + SURFACE_CLEARANCE,
        )
        if fingertip_z > geometry.top - HEIGHT_TOLERANCE:
            return None
        gripper_width = min(geometry.width + GRASP_WIDTH_MARGIN, MAX_GRIPPER_WIDTH)
        poses = [
            Pose(geometry.x, geometry.y, fingertip_z + FINGERTIP_OFFSET, yaw)
            for yaw in _get_equivalent_yaws(geometry, geometry.yaw)
        ]
        obstacles = _get_obstacles(geometry, geometries)
        pose = select_collision_free_pose(poses, gripper_width, obstacles)
        return Grasp(geometry, pose, gripper_width) if pose else None

    def _plan_stacking(
        self, geometries: Geometries, name: str, support: ObjectGeometry, y_offset: float = 0.0
    ) -> MotionGenerator | None:
        """Plan to release the object `name` just above `support`, `y_offset` from its centre."""
        grasp = self._plan_grasp(geometries, name)
        if not grasp:
            return None
        poses = [
            _compute_release_pose(grasp, support.x, support.y + y_offset, support.top, yaw)
            for yaw in _get_equivalent_yaws(grasp.geometry, YAW_CLOSING_ALONG_X)
        ]
        obstacles = [
            other
            for other in geometries.values()
            if other is not grasp.geometry and not other.is_over(grasp.geometry)
        ]
        pose = select_collision_free_pose(poses, grasp.gripper_width, obstacles)
        if not pose:
            return None
        place_object = partial(self._place_at_pose, grasp, pose, geometries.values())
        return self._pick_and_place(grasp, geometries.values(), place_object)

    def _pick_and_place(
        self,
        grasp: Grasp,
        geometries: Iterable[ObjectGeometry],
        place_object: Callable[[], MotionGenerator],
    ) -> MotionGenerator:
        yield from self._rise_and_set_gripper(geometries, grasp.gripper_width)
        yield from self._move_over_objects(grasp.pose, geometries)
        self.current_grasp = grasp
        yield from self.arm.grasp()
        if self.arm.get_gripper_width() > MAX_EMPTY_GRIPPER_WIDTH:
            yield from place_object()
        else:
            yield from self._release_object(geometries, grasp.gripper_width)

    def _rise_and_set_gripper(
        self, geometries: Iterable[ObjectGeometry], width: float
    ) -> MotionGenerator:
        """Rise first, since an interruption may have left an object between the fingers."""
        yield from self._rise_above(self._get_max_height(geometries))
        yield from self.arm.open_gripper(width)

    def _place_on_table(
        self, grasp: Grasp, geometries: Iterable[ObjectGeometry]
    ) -> MotionGenerator:
        occupied_positions = [(geometry.x, geometry.y) for geometry in geometries]
        x, y = self.table.sample_free_position(occupied_positions, self.rng)
        pose = _compute_release_pose(grasp, x, y, self.table.z, YAW_CLOSING_ALONG_X)
        yield from self._place_at_pose(grasp, pose, geometries)

    def _place_at_pose(
        self, grasp: Grasp, pose: Pose, geometries: Iterable[ObjectGeometry]
    ) -> MotionGenerator:
        extent_below_tool = grasp.pose.z - grasp.geometry.bottom
        yield from self._move_over_objects(pose, geometries, extent_below_tool)
        object_top = pose.z + grasp.geometry.top - grasp.pose.z
        yield from self._release_object(geometries, grasp.gripper_width, object_top)

    def _release_object(
        self,
        geometries: Iterable[ObjectGeometry],
        gripper_width: float,
        object_top: float = -math.inf,
    ) -> MotionGenerator:
        """Open the gripper, and rise above `geometries` and the released object's top."""
        yield from self.arm.open_gripper(gripper_width)
        self.current_grasp = None
        yield from self._rise_above(max(self._get_max_height(geometries), object_top))

    def _move_over_objects(
        self,
        target: Pose,
        geometries: Iterable[ObjectGeometry],
        extent_below_tool: float = FINGERTIP_OFFSET,
    ) -> MotionGenerator:
        """Move up, horizontally above all `geometries`, and down to `target`."""
        transit_z = self._get_max_height(geometries) + extent_below_tool + TRANSIT_CLEARANCE
        yield from self._rise_to(transit_z)
        yield from self.arm.move(replace(target, z=max(transit_z, target.z)))
        yield from self.arm.move(target)

    def _rise_above(self, obstacle_z: float) -> MotionGenerator:
        yield from self._rise_to(obstacle_z + FINGERTIP_OFFSET + TRANSIT_CLEARANCE)

    def _rise_to(self, z: float) -> MotionGenerator:
        pose = self.arm.get_pose()
        if pose.z < z - HEIGHT_TOLERANCE:
            yield from self.arm.move(replace(pose, z=z))

    def _get_max_height(self, geometries: Iterable[ObjectGeometry]) -> float:
        return max((geometry.top for geometry in geometries), default=self.table.z)


class TabletopSkills(PickAndPlaceSkills):
    """Stacking, pushing and poking."""

    skills: ClassVar[Mapping[str, int]] = {
        "stack": 2,
        "unstack": 1,
        "push_x": 1,
        "push_y": 1,
        "poke": 1,
    }

    def stack(self, geometries: Geometries, name: str, support_name: str) -> MotionGenerator | None:
        """Move an object from the table onto a support that is clear and not in a container."""
        support = geometries[support_name]
        if self._is_above_table(geometries[name]):
            return None
        if any(other.is_over(support) or support.is_inside(other) for other in geometries.values()):
            return None
        return self._plan_stacking(geometries, name, support)

    def push_x(self, geometries: Geometries, name: str) -> MotionGenerator | None:
        """Push an object away from the arm's base."""
        return self._plan_push(geometries, geometries[name], 1, 0)

    def push_y(self, geometries: Geometries, name: str) -> MotionGenerator | None:
        """Push an object to the arm's left."""
        return self._plan_push(geometries, geometries[name], 0, 1)

    def poke(self, geometries: Geometries, name: str) -> MotionGenerator | None:
        """Lower the fingertips to just above an object's centre, and move them toward the base.

        This drags only a hollow object.
        """
        geometry = geometries[name]
        depth = max(geometry.cavity_depth - HEIGHT_TOLERANCE, -2 * SURFACE_CLEARANCE)
        z = geometry.top - depth + FINGERTIP_OFFSET
        end_x = max(geometry.x - POKE_DISTANCE, self.table.x[0] + POKE_EDGE_MARGIN)
        for yaw in CANDIDATE_YAWS:
            start = Pose(geometry.x, geometry.y, z, yaw)
            motion = self._plan_sweep(geometries, geometry, start, replace(start, x=end_x))
            if motion is not None:
                return motion
        return None

    def _plan_push(
        self, geometries: Geometries, geometry: ObjectGeometry, dx: int, dy: int
    ) -> MotionGenerator | None:
        """Plan a push in the direction (dx, dy), which is (1, 0) or (0, 1)."""
        yaw = YAW_CLOSING_ALONG_Y if dx else YAW_CLOSING_ALONG_X
        contact_distance = geometry.compute_half_extent(yaw + math.pi / 2) + FINGER_HALF_BREADTH
        fingertip_z = max(
            self.table.z + self.table.rim_height + SURFACE_CLEARANCE,
            geometry.top + 2 * SURFACE_CLEARANCE - PALM_HEIGHT,
        )
        edge_distance = self.table.x[1] - geometry.x if dx else self.table.y[1] - geometry.y
        free_distance = edge_distance - contact_distance + FINGER_HALF_BREADTH
        start_offset = -contact_distance - PUSH_APPROACH_DISTANCE
        end_offset = -contact_distance + min(PUSH_DISTANCE, free_distance)
        z = fingertip_z + FINGERTIP_OFFSET
        start = Pose(geometry.x + dx * start_offset, geometry.y + dy * start_offset, z, yaw)
        end = Pose(geometry.x + dx * end_offset, geometry.y + dy * end_offset, z, yaw)
        return self._plan_sweep(geometries, geometry, start, end)

    def _plan_sweep(
        self, geometries: Geometries, geometry: ObjectGeometry, start: Pose, end: Pose
    ) -> MotionGenerator | None:
        """Plan a linear move of the closed gripper, if `geometry` is clear and on the table."""
        is_covered = any(other.is_over(geometry) for other in geometries.values())
        if self._is_above_table(geometry) or is_covered:
            return None
        obstacles = _get_obstacles(geometry, geometries)
        if not all(select_collision_free_pose([pose], 0.0, obstacles) for pose in (start, end)):
            return None
        return self._sweep_gripper(start, end, geometries.values())

    def _sweep_gripper(
        self, start: Pose, end: Pose, geometries: Iterable[ObjectGeometry]
    ) -> MotionGenerator:
        yield from self._rise_and_set_gripper(geometries, 0.0)
        yield from self._move_over_objects(start, geometries)
        yield from self.arm.move(end)
        retract_fraction = RETRACT_DISTANCE / max(compute_distance(start, end), RETRACT_DISTANCE)
        retracted_x = end.x + retract_fraction * (start.x - end.x)
        retracted_y = end.y + retract_fraction * (start.y - end.y)
        yield from self.arm.move(replace(end, x=retracted_x, y=retracted_y))
        yield from self._rise_above(self._get_max_height(geometries))


def _get_obstacles(geometry: ObjectGeometry, geometries: Geometries) -> list[ObjectGeometry]:
    """Return all objects except `geometry` and those below it."""
    return [
        other
        for other in geometries.values()
        if other is not geometry and not geometry.is_over(other)
    ]


def _get_equivalent_yaws(geometry: ObjectGeometry, yaw: float) -> list[float]:
    """Return the gripper yaws that are equivalent to `yaw` under the object's symmetry."""
    if geometry.is_round:
        return list(CANDIDATE_YAWS)
    if geometry.is_elongated:
        return [yaw]
    return [yaw, wrap_gripper_yaw(yaw + math.pi / 2)]


def _compute_release_pose(grasp: Grasp, x: float, y: float, surface_z: float, yaw: float) -> Pose:
    return Pose(x, y, surface_z + SURFACE_CLEARANCE + grasp.pose.z - grasp.geometry.bottom, yaw)
