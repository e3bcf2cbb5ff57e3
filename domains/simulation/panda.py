"""A Franka Panda in PyBullet. It moves by motor torque and grasps by finger friction.

Lengths are in metres, and angles in radians.
"""

import math
import threading
from collections.abc import Callable
from dataclasses import astuple
from pathlib import Path

import numpy as np

from domains.manipulation.arm import MAX_GRIPPER_WIDTH, MotionGenerator, MotionStoppedError, Pose
from domains.simulation.physics import STEPS_PER_SECOND, PhysicsClient
from planner.core.errors import DeepsymError, import_optional

ARM_JOINTS = (0, 1, 2, 3, 4, 5, 6)
FINGER_JOINTS = (9, 10)
HAND_LINK = 8
HOME_POSE = Pose(0.4, 0.0, 0.36, math.pi / 2)
MAX_TORQUES = (200.0, 200.0, 200.0, 200.0, 50.0, 50.0, 50.0)
"""Of each arm joint, in N m."""
GRASP_FORCE = 8.0
"""Of each finger as it closes, in N."""
OPENING_FORCE = 70.0
"""Of each finger as it opens, in N."""
MAX_ACCELERATION = 5.0
"""In m/s^2."""
MAX_CLOSED_GRIPPER_ACCELERATION = 12.0
"""In m/s^2, while the gripper is narrower than MAX_CLOSED_GRIPPER_WIDTH."""
MAX_CLOSED_GRIPPER_WIDTH = 0.002
METERS_PER_YAW_RADIAN = 0.2
"""Converts a rotation to the distance that takes the same time."""
FINGER_SPEED = 0.15
"""In m/s."""
GRIPPER_WIDTH_TOLERANCE = 0.001
MAX_STALLED_WIDTH_CHANGE = 0.0002
"""In one simulation step."""
GRASP_STALL_STEP_COUNT = 4
GRIPPER_TIMEOUT_STEPS = STEPS_PER_SECOND // 2
TARGET_NOISE_STD = (0.0004, 0.0004, 0.0002, 0.005)
"""The error of each move in x, y, z and yaw."""

SHOULDER_HEIGHT = 0.333
WRIST_RADIAL_OFFSET = 0.088
WRIST_TO_HAND_DISTANCE = 0.107
WRIST_TO_TOOL_DISTANCE = WRIST_TO_HAND_DISTANCE + 0.1034
UPPER_ARM_VECTOR = complex(0.316, 0.0825)
"""The link in the arm's plane at zero joint angles, as upward + outward * 1j."""
FOREARM_VECTOR = complex(0.384, -0.0825)


def solve_inverse_kinematics(x: float, y: float, z: float, yaw: float) -> list[float]:
    """Return the seven joint angles for a tool pose.

    With the hand pointing down and joints 3 and 5 at zero, the arm is a planar two-link chain.
    """
    wrist_height = z + WRIST_TO_TOOL_DISTANCE - SHOULDER_HEIGHT
    wrist_radius = math.hypot(x, y) - WRIST_RADIAL_OFFSET
    wrist_distance = math.hypot(wrist_height, wrist_radius)
    upper_length, forearm_length = abs(UPPER_ARM_VECTOR), abs(FOREARM_VECTOR)
    elbow_cosine = (wrist_distance**2 - upper_length**2 - forearm_length**2) / (
        2 * upper_length * forearm_length
    )
    elbow_angle = math.acos(max(-1, min(1, elbow_cosine)))
    upper_arm_angle = math.atan2(wrist_radius, wrist_height) - math.atan2(
        forearm_length * math.sin(elbow_angle),
        upper_length + forearm_length * math.cos(elbow_angle),
    )
    upper_arm_offset = math.atan2(UPPER_ARM_VECTOR.imag, UPPER_ARM_VECTOR.real)
    forearm_offset = math.atan2(FOREARM_VECTOR.imag, FOREARM_VECTOR.real)
    joint_1 = math.atan2(y, x)
    joint_2 = upper_arm_angle - upper_arm_offset
    joint_4 = forearm_offset - upper_arm_offset - elbow_angle
    return [joint_1, joint_2, 0.0, joint_4, 0.0, joint_2 - joint_4, joint_1 + math.pi / 4 - yaw]


class Panda:
    """A simulated `Arm`.

    Args:
        physics: The simulation to add it to.
        step_simulation: Advances the simulation by one step, and returns whether a frame is due.
        rng: The source of the motor noise.
        finger_friction: The friction coefficient of the finger pads.
        load_visuals: Whether to load the meshes that rendering needs.
    """

    def __init__(
        self,
        physics: PhysicsClient,
        step_simulation: Callable[[], bool],
        rng: np.random.Generator,
        finger_friction: float,
        load_visuals: bool,
    ) -> None:
        self.physics = physics
        self.max_torques = list(MAX_TORQUES)
        self.grasp_force = GRASP_FORCE
        self.stop_event = threading.Event()
        self._step_simulation = step_simulation
        self._rng = rng
        self._target_pose = np.array(astuple(HOME_POSE))
        self._target_width = MAX_GRIPPER_WIDTH
        data_directory = import_optional("pybullet_data", "sim").getDataPath()
        urdf_path = Path(data_directory, "franka_panda", "panda.urdf")
        flags = 0 if load_visuals else physics.URDF_IGNORE_VISUAL_SHAPES
        self.id = physics.loadURDF(str(urdf_path), useFixedBase=True, flags=flags)
        positions = solve_inverse_kinematics(*self._target_pose) + [self._target_width / 2] * 2
        for joint, position in zip(ARM_JOINTS + FINGER_JOINTS, positions, strict=True):
            physics.resetJointState(self.id, joint, position)
        for joint in FINGER_JOINTS:
            physics.changeDynamics(self.id, joint, lateralFriction=finger_friction)
        self._couple_fingers()
        self.command_joints()
        self.command_fingers()

    def get_pose(self) -> Pose:
        link_state = self.physics.getLinkState(self.id, HAND_LINK, computeForwardKinematics=True)
        position, quaternion = link_state[4:6]
        rotation = np.reshape(self.physics.getMatrixFromQuaternion(quaternion), (3, 3))
        x, y, z = position + rotation[:, 2] * (WRIST_TO_TOOL_DISTANCE - WRIST_TO_HAND_DISTANCE)
        return Pose(float(x), float(y), float(z), math.atan2(rotation[1, 0], rotation[0, 0]))

    def get_gripper_width(self) -> float:
        return sum(state[0] for state in self.physics.getJointStates(self.id, FINGER_JOINTS))

    def move(self, target: Pose) -> MotionGenerator:
        start = self._target_pose
        is_closed = self.get_gripper_width() < MAX_CLOSED_GRIPPER_WIDTH
        acceleration = MAX_CLOSED_GRIPPER_ACCELERATION if is_closed else MAX_ACCELERATION
        displacement = self._rng.normal(astuple(target), TARGET_NOISE_STD) - start
        distance = max(math.hypot(*displacement[:3]), METERS_PER_YAW_RADIAN * abs(displacement[3]))
        # A smoothstep profile has the peak acceleration 6 * distance / duration^2.
        step_count = math.ceil(STEPS_PER_SECOND * math.sqrt(6 * distance / acceleration))
        for step in range(1, step_count + 2):
            fraction = min(step / step_count, 1)
            self._target_pose = start + displacement * (fraction * fraction * (3 - 2 * fraction))
            self.command_joints()
            yield from self.advance_step()

    def open_gripper(self, width: float) -> MotionGenerator:
        if not 0 <= width <= MAX_GRIPPER_WIDTH:
            raise DeepsymError(f"the fingers open between 0 and {MAX_GRIPPER_WIDTH} m, not {width}")
        self._target_width = width
        self.command_fingers()
        for _ in range(GRIPPER_TIMEOUT_STEPS):
            if abs(self.get_gripper_width() - width) < GRIPPER_WIDTH_TOLERANCE:
                return
            yield from self.advance_step()

    def grasp(self) -> MotionGenerator:
        self._target_width = 0.0
        self.command_fingers()
        stalled_step_count = 0
        for _ in range(GRIPPER_TIMEOUT_STEPS):
            previous_width = self.get_gripper_width()
            yield from self.advance_step()
            if abs(self.get_gripper_width() - previous_width) < MAX_STALLED_WIDTH_CHANGE:
                stalled_step_count += 1
            if stalled_step_count >= GRASP_STALL_STEP_COUNT:
                return

    def stop(self) -> None:
        self.stop_event.set()

    def hold_position(self) -> None:
        """Target the measured pose, which after a fault may be far from the commanded one."""
        self._target_pose = np.array(astuple(self.get_pose()))
        self.command_joints()

    def advance_step(self) -> MotionGenerator:
        """Advance the simulation by one step, unless the arm is stopped."""
        if self.stop_event.is_set():
            raise MotionStoppedError("the arm was stopped")
        if self._step_simulation():
            yield

    def command_joints(self) -> None:
        """Send the target pose and `max_torques` to the joint motors."""
        self.physics.setJointMotorControlArray(
            self.id,
            ARM_JOINTS,
            self.physics.POSITION_CONTROL,
            solve_inverse_kinematics(*self._target_pose.tolist()),
            forces=self.max_torques,
            positionGains=(1.0,) * len(ARM_JOINTS),
        )

    def command_fingers(self) -> None:
        """Send the target width and the force to the finger motors."""
        for joint in FINGER_JOINTS:
            self.physics.setJointMotorControl2(
                self.id,
                joint,
                self.physics.POSITION_CONTROL,
                self._target_width / 2,
                force=OPENING_FORCE if self._target_width else self.grasp_force,
                positionGain=0.5,
                maxVelocity=FINGER_SPEED,
            )

    def _couple_fingers(self) -> None:
        """Mirror the fingers, as on the real gripper, so that a grasp centres its object."""
        constraint_id = self.physics.createConstraint(
            self.id,
            FINGER_JOINTS[0],
            self.id,
            FINGER_JOINTS[1],
            self.physics.JOINT_GEAR,
            (1, 0, 0),
            (0, 0, 0),
            (0, 0, 0),
        )
        self.physics.changeConstraint(constraint_id, gearRatio=-1, erp=0.5, maxForce=100)
