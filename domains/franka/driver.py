"""The arm protocol on franky-control. Units are meters, seconds, radians and newtons."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import closing, contextmanager, suppress
from typing import Any

import numpy as np

from domains.franka.connection import connect_robot, get_connection_advice
from domains.franka.end_effector import check_end_effector
from domains.franka.motions import (
    MAX_TILT_RADIANS,
    compute_move_timeout,
    create_guarded_motion,
    set_dynamics_limits,
)
from domains.franka.settings import HAND_TOOL_OFFSET, Limits, WorkspaceError
from domains.franka.threads import WorkerThread
from domains.manipulation.arm import MAX_GRIPPER_WIDTH, MotionGenerator, MotionStoppedError, Pose
from domains.manipulation.geometry import compute_distance
from domains.manipulation.skills import MAX_EMPTY_GRIPPER_WIDTH
from planner.core.errors import DeepsymError, import_optional

FRAME_PERIOD_SECONDS = 0.05
POLL_PERIOD_SECONDS = 0.005
STOP_RETRY_SECONDS = 0.01
STOP_TIMEOUT_SECONDS = 5.0
"""For the arm to come to rest, or for an error to clear."""
FINGER_TIMEOUT_SECONDS = 5.0
"""By the controller's clock. The fingers' whole travel takes 1.6 s."""
HOMING_TIMEOUT_SECONDS = 30.0
FINGER_SPEED = 0.05
POSITION_TOLERANCE = 0.01
"""The arm has arrived, or is inside its workspace, if its position error is below this."""
MAX_REST_JOINT_SPEED = 0.03
MAX_YAW_STEP_RADIANS = 3.0
"""franky rotates the shorter way, so a larger rotation could hit the wrist's joint limit."""
RELEASE_ADVICE = "hold it, end this program or call close(), and then open the hand in Desk"
"""Desk cannot command the hand while a program is connected to it."""


class ArmError(DeepsymError):
    """The arm met a force, reported an error or lost its connection. It stops until `resume`."""


class FrankaArm:
    """Only `open_gripper` ever loosens the fingers, so every kind of stop keeps the grasp."""

    def __init__(
        self,
        address: str,
        limits: Limits,
        realtime: bool = True,
        tool_offset: float = HAND_TOOL_OFFSET,
    ) -> None:
        self.address = address
        self.limits = limits
        self.realtime = realtime
        self.tool_offset = tool_offset
        self._franky = import_optional("franky", "franka")
        # franky raises socket and trajectory errors as plain RuntimeErrors.
        self._connection_errors = (self._franky.NetworkException, RuntimeError)
        exception_types = [
            value for name, value in vars(self._franky).items() if name.endswith("Exception")
        ]
        self._franky_errors = (*self._connection_errors, *exception_types)
        self._robot: Any = None
        self._gripper: Any = None
        self._command_lock = threading.RLock()
        """Held to start a move and to halt one, so that no move starts after a stop."""
        self._latched_error: DeepsymError | None = None
        """The error that every command raises until `resume`."""
        self._is_connected = False
        self._control_thread: WorkerThread | None = None
        """Connects and starts moves. Only it gets a real-time priority, which franky inherits."""
        self._finger_command: Future[Any] | None = None
        """The latest command to the hand. It cannot be canceled, and may outlast its skill."""
        try:
            self._connect()
            self._check_end_effector()
        except BaseException:
            self.close()
            raise

    def get_pose(self) -> Pose:
        transform = self._get_tool_transform()
        x, y, z = transform[:3, 3].tolist()
        yaw = math.atan2(transform[1, 0], transform[0, 0])
        # The branch cut is opposite the center of the skills' yaw range, beyond the wrist's limits.
        return Pose(x, y, z, math.remainder(yaw - math.pi / 4, math.tau) + math.pi / 4)

    def get_gripper_width(self) -> float:
        with self._translate_errors():
            return float(self._gripper.width)

    def is_holding(self) -> bool:
        """Return whether the fingers grip an object. An empty grasp also sets `is_grasped`."""
        with self._translate_errors():
            state = self._gripper.state
        return bool(state.is_grasped and state.width > MAX_EMPTY_GRIPPER_WIDTH)

    def move(self, target: Pose) -> MotionGenerator:
        self.limits.check_pose(target)
        start = self.check_ready()
        if abs(target.yaw - start.yaw) > MAX_YAW_STEP_RADIANS:
            yield from self.move(Pose(start.x, start.y, start.z, (start.yaw + target.yaw) / 2))
        force_exceeded = threading.Event()
        motion = create_guarded_motion(self._franky, target, self.limits, force_exceeded.set)
        timeout_seconds = compute_move_timeout(start, target, self.limits)
        try:
            with self._command_lock, self._translate_errors():
                self._raise_latched_error()
                deadline = self._robot.state.time.to_sec() + timeout_seconds
                self._call_in_control_thread(lambda: self._robot.move(motion, asynchronous=True))
            while not self._wait_for_motion():
                self._check_progress(deadline)
                yield
        finally:
            self._halt_motion()
        self._raise_latched_error()
        if force_exceeded.is_set() or self._get_external_force() > self.limits.force:
            raise self._latch_error(
                f"the hand met a force above limits.force = {self.limits.force:g} N"
            )
        position_error = compute_distance(self.get_pose(), target)
        if position_error > POSITION_TOLERANCE:
            raise self._latch_error(
                f"the hand came to rest {position_error * 1000:.0f} mm from its target"
            )
        yield

    def open_gripper(self, width: float) -> MotionGenerator:
        if self._get_max_width() < MAX_EMPTY_GRIPPER_WIDTH:
            yield from self._home_fingers()
        width = min(width, MAX_GRIPPER_WIDTH, self._get_max_width())
        yield from self._run_finger_command(lambda: self._gripper.move(width, FINGER_SPEED))
        actual_width = self.get_gripper_width()
        if abs(actual_width - width) > POSITION_TOLERANCE:
            raise self._latch_error(
                f"the fingers stuck at {actual_width * 1000:.0f} mm, "
                f"with a target of {width * 1000:.0f} mm"
            )

    def grasp(self) -> MotionGenerator:
        force = self.limits.grip_force
        # With this tolerance, the hand keeps applying the force at any width.
        tolerance = MAX_GRIPPER_WIDTH
        yield from self._run_finger_command(
            lambda: self._gripper.grasp(0.0, FINGER_SPEED, force, tolerance, tolerance)
        )

    def stop(self) -> None:
        self._latched_error = self._latched_error or MotionStoppedError(
            "the arm was stopped. It stays still until recover()"
        )
        self._halt_motion()

    def resume(self) -> None:
        """Allow motion again. Reconnect and clear the controller's error if necessary."""
        self._latched_error = None
        if not self._is_connected:
            self._connect()
        self._clear_reflex()
        self._wait_for_fingers(FINGER_TIMEOUT_SECONDS)

    def close(self) -> None:
        with self._command_lock:
            self.stop()
            # A new connection can clear a reflex with only one version of the protocol.
            with suppress(DeepsymError):
                self._clear_reflex()
            if self._finger_command:
                wait([self._finger_command], MAX_GRIPPER_WIDTH / FINGER_SPEED)
            self._robot = self._gripper = self._finger_command = None
            self._is_connected = False
            if self._control_thread:
                self._control_thread.close()
                self._control_thread = None

    def check_ready(self) -> Pose:
        """Return the hand's pose, or raise if the arm must not move from there."""
        self._raise_latched_error()
        self._wait_for_fingers(FINGER_TIMEOUT_SECONDS)
        self._check_mode()
        self._check_end_effector()
        if -self._get_tool_transform()[2, 2] < math.cos(MAX_TILT_RADIANS):
            raise DeepsymError(
                "the hand does not point down: guide it until it does, above the table"
            )
        pose = self.get_pose()
        self.limits.check_pose(pose, "the hand", tolerance=POSITION_TOLERANCE)
        return pose

    def _connect(self) -> None:
        franky = self._franky
        # The controller accepts one client at a time, so the old connection is released first.
        self._robot = self._gripper = self._finger_command = None
        try:
            robot = self._call_in_control_thread(
                lambda: connect_robot(franky, self.address, self.limits, self.realtime)
            )
            gripper = franky.Gripper(self.address)
        except self._franky_errors as error:
            cause = str(error).strip().rstrip(".!")
            advice = get_connection_advice(franky, error)
            raise ArmError(
                f"cannot connect to the arm at {self.address}: {cause}. {advice}"
            ) from error
        set_dynamics_limits(robot, self.limits)
        self._robot, self._gripper, self._is_connected = robot, gripper, True

    def _call_in_control_thread(self, function: Callable[[], Any]) -> Any:
        self._control_thread = self._control_thread or WorkerThread("franka-control")
        return self._control_thread.call(function)

    def _get_mode(self) -> str:
        with self._translate_errors():
            return str(self._robot.state.robot_mode.name)

    def _check_mode(self) -> None:
        mode = self._get_mode()
        if mode in ("Idle", "Move"):
            return
        cause = f"the controller accepts no command in its mode {mode}"
        if mode != "Reflex":
            cause += ": release the user stop, unlock the joints, and see Desk"
        raise self._latch_error(cause)

    def _clear_reflex(self) -> None:
        # `has_errors` is false once the arm is at rest, but commands are rejected until recovery.
        with self._translate_errors():
            if self._get_mode() != "Reflex" and not self._robot.has_errors:
                return
            self._robot.recover_from_errors()
            deadline = time.monotonic() + STOP_TIMEOUT_SECONDS
            while self._get_mode() != "Idle" or self._robot.has_errors:
                if time.monotonic() > deadline:
                    raise self._latch_error("the controller's error did not clear: see Desk")
                time.sleep(POLL_PERIOD_SECONDS)

    def _check_end_effector(self) -> None:
        with self._translate_errors():
            flange_to_tool = np.asarray(self._robot.state.F_T_EE.matrix)
        check_end_effector(flange_to_tool, self.tool_offset)

    def _check_progress(self, deadline: float) -> None:
        """Raise after `deadline`, by the controller's clock, or outside the workspace.

        With high packet loss, franky can overshoot and never converge.
        """
        with self._translate_errors():
            is_overdue = self._robot.state.time.to_sec() > deadline
        if is_overdue:
            raise self._latch_error(
                "the move did not end in time: see whether the network loses packets"
            )
        try:
            self.limits.check_pose(self.get_pose(), "the hand", tolerance=2 * POSITION_TOLERANCE)
        except WorkspaceError as error:
            raise self._latch_error(str(error)) from error

    def _get_max_width(self) -> float:
        """Return the gripper's maximum width. A hand that is not homed may report 0."""
        with self._translate_errors():
            return float(self._gripper.max_width)

    def _home_fingers(self) -> MotionGenerator:
        """Open and close the fingers fully. Skills open an empty hand only above the objects."""
        if self.is_holding():
            raise self._latch_error(
                f"the hand is not homed, and homing would drop what it holds: {RELEASE_ADVICE}"
            )
        yield from self._run_finger_command(lambda: self._gripper.homing(), HOMING_TIMEOUT_SECONDS)
        if self._get_max_width() < MAX_EMPTY_GRIPPER_WIDTH:
            raise self._latch_error(
                "the hand's max_width is still 0 after homing: initialize the end effector in Desk"
            )

    def _run_finger_command(
        self, command: Callable[[], object], timeout_seconds: float = FINGER_TIMEOUT_SECONDS
    ) -> MotionGenerator:
        """Run `command` on its own thread, since it can block for minutes.

        The fingers are never halted, which would loosen a grasp.
        """
        self._raise_latched_error()
        self._wait_for_fingers(FINGER_TIMEOUT_SECONDS)
        with self._translate_errors(), closing(WorkerThread("franka-hand")) as thread:
            future = self._finger_command = thread.submit(command)
        self._wait_for_fingers(timeout_seconds)
        with self._translate_errors():
            future.result()
        self._raise_latched_error()
        yield

    def _wait_for_fingers(self, timeout_seconds: float) -> None:
        if self._finger_command is None or self._finger_command.done():
            return
        command = self._finger_command
        with self._translate_errors():
            deadline = self._robot.state.time.to_sec() + timeout_seconds
            while wait([command], FRAME_PERIOD_SECONDS).not_done:
                self._raise_latched_error()
                if self._robot.state.time.to_sec() > deadline:
                    raise self._latch_error(
                        f"the fingers have not finished after {timeout_seconds:g} s: remove what "
                        "blocks them, or wait some minutes for the hand's own timeout"
                    )

    def _wait_for_motion(self) -> bool:
        """Wait for at most one frame period, and return whether the move has ended.

        franky's own `join_motion` would suppress a KeyboardInterrupt.
        """
        deadline = time.monotonic() + FRAME_PERIOD_SECONDS
        with self._translate_errors():
            is_moving = self._robot.is_in_control
            while is_moving and time.monotonic() < deadline:
                time.sleep(POLL_PERIOD_SECONDS)
                is_moving = self._robot.is_in_control
            self._robot.poll_motion()  # Raises the error that ended the move, if any.
        self._raise_latched_error()
        return not is_moving

    def _halt_motion(self) -> None:
        """Return once the arm is at rest. Without a connection, the controller itself brakes."""
        with self._command_lock:
            robot = self._robot
            if robot is None:
                return
            deadline = time.monotonic() + STOP_TIMEOUT_SECONDS
            # A stop that reaches the controller before its move has no effect, so it is repeated.
            while robot.is_in_control and time.monotonic() < deadline:
                with suppress(*self._franky_errors):
                    robot.stop()
                time.sleep(STOP_RETRY_SECONDS)
            with suppress(*self._franky_errors):
                robot.poll_motion()  # Consumes the error of a preempted move.
            with suppress(*self._franky_errors):
                while (
                    self._is_connected
                    and np.abs(robot.state.dq).max() > MAX_REST_JOINT_SPEED
                    and time.monotonic() < deadline
                ):
                    time.sleep(POLL_PERIOD_SECONDS)

    def _get_tool_transform(self) -> np.ndarray:
        """Return the tool point's pose in the base frame, shape (4, 4)."""
        with self._translate_errors():
            return np.asarray(self._robot.state.O_T_EE.matrix)

    def _get_external_force(self) -> float:
        with self._translate_errors():
            return float(np.linalg.norm(self._robot.state.O_F_ext_hat_K[:3]))

    def _raise_latched_error(self) -> None:
        error = self._latched_error
        if error is not None:
            raise type(error)(str(error))

    def _latch_error(self, cause: str) -> ArmError:
        """Block commands until `resume`, and return the error to raise.

        The latched copy is never raised, so it holds no traceback that keeps a connection open.
        """
        message = f"{cause}. The arm stays still, with its grasp, until recover()"
        self._latched_error = ArmError(message)
        return ArmError(message)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Require a connection, and convert franky's errors to a latched `ArmError`."""
        if not self._is_connected:
            raise ArmError(
                f"there is no connection to the arm at {self.address}. recover() makes a new one"
            )
        try:
            yield
        except self._franky_errors as error:
            if isinstance(error, self._connection_errors):
                self._is_connected = False
                cause = f"control of the arm at {self.address} was lost ({error})"
                raise self._latch_error(cause) from error
            self._raise_latched_error()  # A move that `stop` preempts ends in a franky error.
            raise self._latch_error(f"the arm reported an error ({str(error).strip()})") from error
