"""franky-sim in its own process, with blocks, and a pipe over which tests read the ground truth.

It listens on 127.0.0.1 only, and only between `start_server` and `stop_server`.
"""

import select
import struct
import sys
import xml.etree.ElementTree as ET
from functools import lru_cache
from multiprocessing.connection import Connection

import mujoco
import numpy as np
from franky_sim import franka_robot_protocol as protocol
from franky_sim.franka_gripper_server import FrankaGripperServer
from franky_sim.franka_robot_server import FrankaRobotServer
from franky_sim.franka_server import ConnectCommand, ConnectStatus, FrankaServer
from franky_sim.mujoco_simulator import MUJOCO_DEFAULT_KV, MujocoSimulator

BLOCK_SIZE = 0.04
INITIAL_GRIPPER_WIDTH = 0.056
BLOCK_NAMES = "ab"
IDLE_PERIOD_MS = 10
"""The period of state messages while no move runs. Sending is most of a step's cost."""
INITIAL_JOINT_ANGLES = (0.0, 0.0, 0.0, -2.6, 0.0, 2.6, 0.785)


class ReflexServer(FrankaRobotServer):
    """Adds a reflex and an external force that the test sets. franky-sim has neither.

    As on the arm, a force above the collision threshold aborts the move. The controller then
    reports the mode Reflex and no current error, and rejects commands until an error recovery,
    across connections.
    """

    force = (0.0, 0.0, 0.0)
    thresholds = None
    blocking_mode = None
    protocol_version = 10
    recovery_count = 0

    @property
    def robot_state(self):
        state = super().robot_state
        if self.blocking_mode is not None:
            state = state.replace(robot_mode=self.blocking_mode)
        return (
            state.replace(O_F_ext_hat_K=(*self.force, 0.0, 0.0, 0.0)) if any(self.force) else state
        )

    def trigger_reflex(self):
        self.blocking_mode = protocol.RobotMode.kReflex
        if self.current_motion_id:
            self.stop_motion(send_preemption_signal=False)
            status = protocol.MoveStatus.kReflexAborted
            protocol.BaseCommand.send_response(
                self._tcp_socket, protocol.RobotCommand.kMove, self.current_motion_id, status
            )
            self.reset_current_motion_id()

    def check_collision(self):
        if self.current_motion_id and (np.abs(self.force) > self.thresholds[0][:3]).any():
            self.trigger_reflex()

    def await_command(self):
        """Run in lockstep with the client, so that CPU load only slows the motion."""
        if self.current_motion_id:
            select.select([self._FrankaServer__udp_socket, self._tcp_socket], [], [], 0.2)

    def disconnect_clients(self):
        for server in (self, self.gripper_server):
            server.reset_state()


def override_method(owner, name):
    """Replace a franky-sim method. The replacement gets the original as its first argument."""

    def install_override(replacement):
        original = getattr(owner, name)
        setattr(
            owner, name, lambda *arguments, **options: replacement(original, *arguments, **options)
        )

    return install_override


@override_method(protocol.SetCollisionBehaviorCommand, "handle")
def set_thresholds(original, command, server):
    if server.blocking_mode is not None:
        command.reply(1)  # kCommandNotPossibleRejected
        return
    server.thresholds = (
        command.upper_force_thresholds_nominal,
        command.upper_torque_thresholds_nominal,
    )
    original(command, server)


@override_method(protocol.MoveCommand, "handle")
def start_arm_move(original, command, server):
    if server.blocking_mode is not None:
        command.reply(protocol.MoveStatus.kCommandNotPossibleRejected)
        return
    original(command, server)


@override_method(protocol.AutomaticErrorRecoveryCommand, "handle")
def recover_from_reflex(original, command, server):
    server.recovery_count += 1
    if server.blocking_mode not in (None, protocol.RobotMode.kReflex):
        command.reply(protocol.AutomaticErrorRecoveryStatus.kCommandNotPossibleRejected)
        return
    server.blocking_mode = None
    original(command, server)


@override_method(ConnectCommand, "handle")
def check_version(original, command, server, **options):
    if isinstance(server, ReflexServer) and command.version != server.protocol_version:
        command.reply(
            ConnectStatus.kIncompatibleLibraryVersion, struct.pack("<H", server.protocol_version)
        )
        return
    original(command, server, **options)


@override_method(FrankaGripperServer, "_check_motion_state")
def check_finger_motion(original, hand):
    """As on the Franka Hand, a move gets no response while an object blocks the fingers."""
    if (
        hand._motion_state.value != "moving"
        or abs(hand._robot.hand_width - hand._goal_width) < 0.005
    ):
        original(hand)


@override_method(FrankaGripperServer, "start_move")
def start_finger_move(original, hand, width, *arguments):
    """The fingers stay within `max_width`, which is 0 in a hand that is not homed."""
    original(hand, min(width, hand._max_width), *arguments)


@override_method(FrankaGripperServer, "start_grasp")
def start_grasp(original, hand, width, speed, force, *arguments):
    hand.grip_force = force
    original(hand, width, speed, force, *arguments)


class Simulation:
    def __init__(self, simulator):
        self.simulator, self.server = simulator, None
        self.robot = simulator.add_robot(
            initial_q=INITIAL_JOINT_ANGLES,
            initial_hand_width=INITIAL_GRIPPER_WIDTH,
            kv=tuple(np.array(MUJOCO_DEFAULT_KV) / 3),
        )
        for index, name in enumerate(BLOCK_NAMES):
            body = ET.SubElement(
                simulator.worldbody, "body", name=name, pos=f"2 {index} {BLOCK_SIZE / 2}"
            )
            ET.SubElement(body, "freejoint", name=name)
            ET.SubElement(body, "geom", type="box", size=f"{BLOCK_SIZE / 2} " * 3, mass="0.03")
        simulator.start()
        self.data, self.initial_qpos = simulator.data, simulator.data.qpos.copy()
        self.robot.joint_position_control(INITIAL_JOINT_ANGLES)
        simulator.step()
        # The arm's state is read six times in each step, so it is cached.
        compute_state = self.robot._get_state
        get_cached_state = lru_cache(1)(lambda *_: compute_state())
        self.robot._get_state = lambda: get_cached_state(self.data.time, self.data.qpos[0])

    def start_server(self, positions):
        self.data.qpos[:], self.data.qvel[:] = self.initial_qpos, 0
        self.set_end_effector(np.eye(4))
        self.robot.set_hand_goal(INITIAL_GRIPPER_WIDTH, 0.05, 70)
        self.set_block_positions(positions)
        self.robot.joint_position_control(INITIAL_JOINT_ANGLES)
        self.simulator.step()
        server = ReflexServer(self.robot, ["127.0.0.1"])
        server.init()
        self.server, self.trajectory, self.was_moving = server, [], False
        # Let the velocity estimate decay after the jump to the initial state.
        self.advance_time(0.3)
        del self.trajectory[:-1]

    def stop_server(self):
        if self.server:
            self.server.disconnect_clients()
            self.server.cleanup()
        self.server = None

    def set_block_positions(self, positions):
        for name, position in positions.items():
            self.data.joint(name).qpos[:] = (*position, 1, 0, 0, 0)
        mujoco.mj_forward(self.simulator.model, self.data)

    def set_joints(self, angles):
        self.data.qpos[:7] = angles
        self.robot.joint_position_control(angles)
        self.simulator.step()
        self.server.stop_motion()

    def set_external_force(self, force):
        self.server.force = force

    def disconnect_clients(self):
        self.server.disconnect_clients()

    def trigger_reflex(self):
        self.server.trigger_reflex()

    def set_user_stop(self, is_pressed):
        self.server.blocking_mode = protocol.RobotMode.kUserStopped if is_pressed else None

    def set_protocol_version(self, version):
        self.server.protocol_version = version

    def set_end_effector(self, transform):
        """`transform` is the 4 x 4 pose of the end effector in the Franka Hand's tool frame."""
        self.robot.set_NE_T_EE(tuple(transform.flatten(order="F")))

    def clear_homing(self):
        self.server.gripper_server._max_width = 0.0

    def get_status(self):
        hand = self.server.gripper_server
        return {
            "mode": self.server.robot_state.robot_mode.name,
            "recovery_count": self.server.recovery_count,
            "max_width": hand._max_width,
            "grip_force": getattr(hand, "grip_force", None),
            "is_hand_connected": hand.tcp_connected,
        }

    def advance_time(self, seconds):
        for _ in range(int(seconds * 1000)):
            self.advance_step()

    def get_block_poses(self):
        return {
            name: self.data.joint(name).qpos.tolist()
            for name in BLOCK_NAMES
            if self.data.joint(name).qpos[0] < 1
        }

    def get_ground_truth(self):
        return {
            "hand": self.trajectory[-1][:3],
            "gripper_width": self.robot.hand_width,
            "thresholds": self.server.thresholds,
        }

    def get_hand_trajectory(self):
        """The hand's x, y, z and yaw at every millisecond."""
        return np.array(self.trajectory)

    def advance_step(self):
        self.server.process_commands()
        self.server.check_collision()
        self.simulator.step()
        if len(self.trajectory) % IDLE_PERIOD_MS == 0:
            self.server.send_state()
        elif self.server.current_motion_id or self.was_moving:
            FrankaServer.send_state(self.server)  # Only the arm's state, not the hand's.
        self.was_moving = bool(self.server.current_motion_id)
        hand = self.robot.kinematics(self.data.qpos[:7])
        self.trajectory.append(
            (*hand.translation, np.arctan2(hand.rotation[1, 0], hand.rotation[0, 0]))
        )
        self.server.await_command()


def serve_requests(connection):
    with MujocoSimulator() as simulator:
        simulation = Simulation(simulator)
        while True:
            for _ in range(5 if simulation.server else 0):
                simulation.advance_step()
            if connection.poll(0 if simulation.server else None):
                try:
                    name, arguments = connection.recv()
                except EOFError:
                    return
                connection.send(getattr(simulation, name)(*arguments))


if __name__ == "__main__":
    serve_requests(Connection(int(sys.argv[1])))
