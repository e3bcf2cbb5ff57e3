"""An arm that moves nothing, for dry runs and for checking a skill's moves in advance."""

from collections.abc import Callable

from domains.franka.settings import Limits
from domains.manipulation.arm import MAX_GRIPPER_WIDTH, MotionGenerator, MotionStoppedError, Pose
from domains.manipulation.skills import MAX_EMPTY_GRIPPER_WIDTH


class DryArm:
    """Checks each move against `limits`. It opens no connection, and every grasp succeeds.

    Args:
        limits: The workspace and the grip force.
        on_command: Receives a description of each command.
    """

    def __init__(
        self, limits: Limits, on_command: Callable[[str], object] = lambda _: None
    ) -> None:
        self.limits = limits
        self._on_command = on_command
        self._pose = Pose(sum(limits.x) / 2, sum(limits.y) / 2, limits.z[1])
        self._width = MAX_GRIPPER_WIDTH
        self._is_stopped = False
        self._is_holding = False

    def get_pose(self) -> Pose:
        return self._pose

    def get_gripper_width(self) -> float:
        return self._width

    def is_holding(self) -> bool:
        return self._is_holding

    def move(self, target: Pose) -> MotionGenerator:
        self.limits.check_pose(target)
        self._report_command(
            f"move to x={target.x:.3f} y={target.y:.3f} z={target.z:.3f} yaw={target.yaw:.2f}"
        )
        self._pose = target
        yield

    def open_gripper(self, width: float) -> MotionGenerator:
        self._report_command(f"open to {width:.3f}")
        self._width = width
        self._is_holding = False
        yield

    def grasp(self) -> MotionGenerator:
        self._report_command(f"grasp with {self.limits.grip_force:g} N")
        self._width = (self._width + MAX_EMPTY_GRIPPER_WIDTH) / 2
        self._is_holding = True
        yield

    def stop(self) -> None:
        self._is_stopped = True

    def resume(self) -> None:
        self._is_stopped = False

    def close(self) -> None:
        self.stop()

    def check_ready(self) -> Pose:
        if self._is_stopped:
            raise MotionStoppedError("the dry run was stopped. It continues after recover()")
        return self._pose

    def _report_command(self, description: str) -> None:
        self.check_ready()
        self._on_command(description)
