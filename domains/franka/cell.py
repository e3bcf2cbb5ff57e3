"""The Franka cell as a robot: the tabletop skills, on a real arm with the user's perception."""

import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from copy import copy, deepcopy
from dataclasses import replace
from pathlib import Path

from affordance.data.scene import TIME, Scene, format_choices
from domains.franka.cell_file import read_settings
from domains.franka.driver import RELEASE_ADVICE, FrankaArm
from domains.franka.dry_arm import DryArm
from domains.franka.pose_cache import PoseCache
from domains.franka.settings import Settings, WorkspaceError
from domains.franka.webcam import Webcam
from domains.manipulation.arm import MotionGenerator, Pose
from domains.manipulation.geometry import (
    ObjectGeometry,
    Table,
    compute_distance,
    extract_geometries,
)
from domains.manipulation.skills import Grasp, PickAndPlaceSkills, TabletopSkills
from domains.robot.protocol import check_action
from domains.robot.registry import import_function
from planner.core.atoms import format_atom
from planner.core.errors import DeepsymError

FINGERTIP_CLEARANCE_METERS = 0.005
"""The minimum height of the fingertips above the table."""
MAX_TARGET_DRIFT_METERS = 0.02
"""The arm stops if an object that it approaches has moved further since the skill started."""
ARRIVAL_DISTANCE_METERS = 0.05
"""Within this distance, the hand may occlude or touch an object, so its pose is not monitored."""
RELEASE_MARGIN_METERS = 0.016
"""By how much the fingers open to release an object."""


def open_cell(path: str | os.PathLike[str], dry_run: bool = False) -> "FrankaCell":
    """Connect to the cell in the TOML file `path`. Nothing moves before `execute` or `recover`."""
    cell_path = Path(path).expanduser()
    settings = read_settings(cell_path)
    with ExitStack() as resources:
        try:
            perceive = _create_perception(settings, cell_path.parent, resources)
        except DeepsymError as error:
            raise DeepsymError(f"{cell_path}: {error}") from error
        cell = FrankaCell(replace(settings, dry_run=dry_run or settings.dry_run), perceive)
        cell.resources.push(resources.pop_all())
    return cell


def _create_perception(
    settings: Settings, module_directory: Path, resources: ExitStack
) -> Callable[[], Scene]:
    """Return the user's perception function or a marker tracker. `resources` owns the camera."""
    if settings.markers is None:
        return import_function(str(settings.perception), module_directory)
    from domains.franka.tracker import MarkerTracker

    tracker = MarkerTracker(settings.markers)
    camera = settings.markers.camera
    if isinstance(camera.source, str):
        capture_image = import_function(camera.source, module_directory)
    else:
        webcam = resources.enter_context(closing(Webcam(camera.source, camera.resolution)))
        capture_image = webcam.capture_image
    return lambda: tracker.locate_objects(capture_image())


def _create_arm(settings: Settings) -> FrankaArm | DryArm:
    if settings.dry_run:
        return DryArm(settings.limits, lambda text: print(f"dry run: {text}", file=sys.stderr))
    return FrankaArm(settings.address, settings.limits, settings.realtime, settings.tool_offset)


class FrankaCell:
    """The robot protocol for a Franka arm.

    After `stop()` or a fault, `execute` raises until `recover()`, so that a caller's loop cannot
    restart the arm unintentionally.
    """

    simulated = False

    def __init__(self, settings: Settings, perceive: Callable[[], Scene]) -> None:
        self.settings = settings
        self.pose_cache = PoseCache(perceive, settings.memory)
        self.skills = {skill: TabletopSkills.skills[skill] for skill in settings.skills}
        self.arm = _create_arm(settings)
        self.resources = ExitStack()
        self.resources.callback(self.arm.close)
        table = Table(
            settings.get_usable_interval("x"),
            settings.get_usable_interval("y"),
            settings.table.z,
            rim_height=FINGERTIP_CLEARANCE_METERS,
        )
        self._controller = TabletopSkills(self.arm, lambda: self.pose_cache.obstacles, table)
        self._logged_warnings: set[str] = set()
        self._manipulated_object = ""
        """The object that the latest motion acted on."""

    def observe(self) -> Scene:
        return self.pose_cache.observe()

    def allows(self, skill: str, *objects: str) -> bool:
        """Return False if a pose is stale, the skill declines, or a move leaves the workspace."""
        check_action(self.skills, skill, objects)
        geometries = extract_geometries(self.observe())
        missing_objects = [name for name in objects if name not in geometries]
        if missing_objects:
            reason = f"there is no fresh position and size for {format_choices(missing_objects)}"
            self._warn_declined((skill, *objects), reason)
            return False
        if not self._controller.allows(skill, *objects):
            return False
        try:
            for _ in self._create_dry_run_controller().execute(skill, *objects):
                pass
        except WorkspaceError as error:
            self._warn_declined((skill, *objects), str(error))
            return False
        return True

    def execute(self, skill: str, *objects: str) -> Iterator[Scene]:
        """Return an iterator of frames. The arm moves as the caller advances it."""
        check_action(self.skills, skill, objects)
        return self._run_skill(skill, objects)

    def stop(self) -> None:
        self.arm.stop()

    def recover(self) -> None:
        """Reconnect if necessary, clear the arm's error, and set down the held object."""
        self.arm.resume()
        with closing(self._park_after(self._set_down_held_object())) as motion:
            for _ in motion:
                pass

    def close(self) -> None:
        self.resources.close()

    def _run_skill(self, skill: str, objects: tuple[str, ...]) -> Iterator[Scene]:
        self.arm.check_ready()
        start_time = self.pose_cache.clock()
        if self._controller.current_grasp or self.arm.is_holding():
            motion = self._park_after(self._set_down_held_object())
            yield from self._monitor_motion(motion, {}, start_time)
        if self.allows(skill, *objects):
            geometries = extract_geometries(self.pose_cache.obstacles)
            motion = self._track_object(objects[0], self._controller.execute(skill, *objects))
            targets = {name: geometries[name] for name in objects}
            yield from self._monitor_motion(self._park_after(motion), targets, start_time)

    def _monitor_motion(
        self, motion: MotionGenerator, targets: dict[str, ObjectGeometry], start_time: float
    ) -> Iterator[Scene]:
        """Yield a frame per step of `motion`, and stop it if a target is lost or has moved.

        Args:
            motion: The motion to run.
            targets: The expected geometry of each object that the hand has yet to reach, in order.
            start_time: The origin of the frames' times, by the pose cache's clock.
        """
        with closing(motion):
            for _ in motion:
                frame = {**self.observe(), TIME: self.pose_cache.clock() - start_time}
                self._check_targets(targets)
                yield frame
                self._check_targets(targets)  # The caller may have delayed the iteration.

    def _check_targets(self, targets: dict[str, ObjectGeometry]) -> None:
        """Raise if a target is stale or has moved. Remove the first one once it is reached."""
        geometries = extract_geometries(self.pose_cache.get_recent_objects())
        for name, expected in targets.items():
            if name not in geometries:
                raise DeepsymError(
                    f"the arm stopped: {name} has been hidden for longer than "
                    f"memory = {self.settings.memory:g} s"
                )
            drift = compute_distance(geometries[name], expected)
            if drift > MAX_TARGET_DRIFT_METERS:
                raise DeepsymError(
                    f"the arm stopped: {name} moved by {drift * 1000:.0f} mm during the approach"
                )
        if targets:
            name, expected = next(iter(targets.items()))
            arrival_radius = max(expected.length, expected.height) / 2 + ARRIVAL_DISTANCE_METERS
            if compute_distance(self.arm.get_pose(), expected) < arrival_radius:
                del targets[name]

    def _track_object(self, name: str, motion: MotionGenerator) -> MotionGenerator:
        """Run `motion`, and infer its object's position from the hand, which often occludes it."""
        self._manipulated_object = name
        try:
            with closing(motion):
                for _ in motion:
                    grasp = self._controller.current_grasp
                    if grasp:
                        hand = self.arm.get_pose()
                        object_z = hand.z + grasp.geometry.z - grasp.pose.z
                        self.pose_cache.set_carried_position(name, (hand.x, hand.y, object_z))
                    yield
        finally:
            self.pose_cache.invalidate_object(name)

    def _park_after(self, motion: MotionGenerator) -> MotionGenerator:
        """Run `motion`, and then move to `settings.park` if that is set."""
        yield from motion
        if self.settings.park is None:
            return
        park_x, park_y, park_z = self.settings.park
        hand = self.arm.get_pose()
        travel_z = min(max(hand.z, park_z), self.settings.limits.z[1])
        yield from self.arm.move(replace(hand, z=travel_z))
        yield from self.arm.move(Pose(park_x, park_y, travel_z, hand.yaw))
        if travel_z > park_z:
            yield from self.arm.move(Pose(park_x, park_y, park_z, hand.yaw))

    def _set_down_held_object(self) -> MotionGenerator:
        """The gripper's state decides, since an earlier process may have grasped the object."""
        geometries = extract_geometries(self.observe())
        if self.arm.is_holding():
            grasp = self._controller.current_grasp or self._infer_grasp(geometries)
            release_width = self.arm.get_gripper_width() + RELEASE_MARGIN_METERS
            self._controller.current_grasp = replace(grasp, gripper_width=release_width)
        motion = self._controller.recover()
        if self._controller.current_grasp:
            motion = self._track_object(self._manipulated_object, motion)
        yield from motion

    def _infer_grasp(self, geometries: dict[str, ObjectGeometry]) -> Grasp:
        """Return the grasp of the observed object at the hand, and make that the tracked one."""
        hand = self.arm.get_pose()
        for name, geometry in geometries.items():
            if compute_distance(geometry, hand) < geometry.height / 2 + FINGERTIP_CLEARANCE_METERS:
                self._manipulated_object = name
                return Grasp(geometry, hand, geometry.width)
        raise DeepsymError(
            f"the hand holds something that perception does not see: {RELEASE_ADVICE}"
        )

    def _create_dry_run_controller(self) -> PickAndPlaceSkills:
        """Return the skills on a `DryArm`, with a copied RNG that samples the same positions."""
        controller = copy(self._controller)
        controller.arm = DryArm(self.settings.limits)
        controller.rng = deepcopy(controller.rng)
        controller.current_grasp = None
        return controller

    def _warn_declined(self, action: tuple[str, ...], reason: str) -> None:
        """Log each distinct warning once."""
        message = f"{format_atom(action)} is declined: {reason}"
        if message not in self._logged_warnings:
            self._logged_warnings.add(message)
            logging.getLogger(__name__).warning(message)
