"""The driver against the behaviour of real arms that `franky_simulator` adds to franky-sim."""

import os
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from domains.franka import driver
from domains.franka.connection import request_error_recovery
from domains.franka.driver import ArmError
from domains.manipulation.arm import MotionStoppedError, Pose
from planner.core.errors import DeepsymError
from tests.domains.franka.test_driver import (
    MODERATE_LIMITS,
    assert_set_down,
    assert_stopped_with_load,
    start_carrying,
)

# Drops root and real-time permission, after the imports that read the environment's files.
CONNECT_WITHOUT_PERMISSION = """
import encodings.idna, os, resource, franky
from domains.franka.driver import ArmError, FrankaArm
from domains.franka.settings import Limits
resource.setrlimit(resource.RLIMIT_RTPRIO, (0, 0))
if os.getuid() == 0:
    os.setuid(65534)
try:
    FrankaArm("127.0.0.1", Limits(), realtime=True)
except ArmError as error:
    print(error)
"""


def straddle_block(arm):
    """Leave the open fingers around block a, as an interrupted pick does."""
    list(arm.move(Pose(0.45, -0.08, 0.1)))
    list(arm.move(Pose(0.45, -0.08, 0.026)))


def test_recover_clears_a_reflex_and_sets_the_load_down(connect_cell, simulator):
    cell = connect_cell(MODERATE_LIMITS)
    motion = start_carrying(cell, simulator)
    simulator.set_external_force((0, 60, 0))
    with pytest.raises(ArmError, match="aborted by reflex"):
        list(motion)
    simulator.set_external_force((0, 0, 0))
    assert simulator.get_status()["mode"] == "kReflex"
    assert_stopped_with_load(simulator)
    cell.recover()
    assert_set_down(simulator)


def test_a_reflex_at_rest_keeps_the_fingers_still_and_close_clears_it(connect_cell, simulator):
    cell = connect_cell()
    simulator.trigger_reflex()
    simulator.advance_time(0.02)
    with pytest.raises(ArmError, match="mode Reflex"):
        list(cell.execute("poke", "a"))
    assert simulator.get_ground_truth()["gripper_width"] == pytest.approx(0.056, abs=0.001)
    cell.close()
    assert simulator.get_status()["mode"] == "kIdle"


def test_a_new_connection_clears_a_reflex_without_moving(connect_cell, simulator, caplog):
    simulator.trigger_reflex()
    cell = connect_cell()
    assert "stopped by a reflex" in caplog.text
    assert np.ptp(simulator.get_hand_trajectory(), axis=0).max() < 0.002
    list(cell.arm.move(Pose(0.45, 0.0, 0.2)))
    assert simulator.get_ground_truth()["hand"] == pytest.approx((0.45, 0.0, 0.2), abs=0.003)


def test_another_protocol_version_gets_its_own_advice_and_no_command(connect_cell, simulator):
    simulator.set_protocol_version(5)
    with pytest.raises(ArmError, match=r"server version: 5.*Install the franky build") as raised:
        connect_cell()
    assert "FCI" not in str(raised.value)
    assert not request_error_recovery("127.0.0.1")
    assert simulator.get_status()["recovery_count"] == 0


def test_the_user_stop_is_named_and_never_overridden(connect_cell, simulator):
    simulator.set_user_stop(True)
    with pytest.raises(ArmError, match="Release the user stop"):
        connect_cell()
    simulator.set_user_stop(False)
    cell = connect_cell()
    simulator.set_user_stop(True)
    simulator.advance_time(0.02)
    with pytest.raises(ArmError, match="UserStopped: release the user stop"):
        list(cell.execute("poke", "a"))
    assert simulator.get_status()["recovery_count"] == 0


def test_missing_real_time_permission_gets_its_own_advice(simulator):
    command = [sys.executable, "-c", CONNECT_WITHOUT_PERMISSION]
    result = subprocess.run(
        command, cwd=Path(__file__).parents[3], capture_output=True, text=True, timeout=60
    )
    assert "set rtprio to 99" in result.stdout, result.stdout + result.stderr


def test_a_contact_brakes_without_a_reflex_under_any_default_dynamics(
    connect_cell, simulator, monkeypatch
):
    franky = pytest.importorskip("franky")
    monkeypatch.setattr(franky, "Robot", partial(franky.Robot, relative_dynamics_factor=0.05))
    motion = start_carrying(connect_cell(MODERATE_LIMITS), simulator)
    simulator.set_external_force((0, 30, 0))
    with pytest.raises(ArmError, match=r"limits.force = 20 N"):
        list(motion)
    assert simulator.get_status()["mode"] == "kIdle"
    assert_stopped_with_load(simulator)


@pytest.mark.skipif(
    not Path("/proc/self/task").exists(), reason="reads each thread's policy from /proc"
)
def test_only_the_control_threads_get_a_real_time_priority(connect_cell):
    def get_real_time_threads():
        thread_ids = [int(path.name) for path in Path("/proc/self/task").iterdir()]
        return {
            thread_id
            for thread_id in thread_ids
            if os.sched_getscheduler(thread_id) == os.SCHED_FIFO
        }

    motion = connect_cell({}).arm.move(Pose(0.45, 0.3, 0.2))
    next(motion)
    real_time_threads = get_real_time_threads()
    motion.close()
    if not real_time_threads:
        pytest.skip("this user may not use real-time priorities")
    assert threading.get_native_id() not in real_time_threads
    python_threads = {thread.native_id for thread in threading.enumerate()}
    assert real_time_threads - python_threads, "franky's control loop did not inherit the priority"


def test_a_skill_rises_before_it_closes_the_fingers(connect_cell, simulator):
    cell = connect_cell()
    straddle_block(cell.arm)
    motion = cell.execute("poke", "b")
    while simulator.get_ground_truth()["gripper_width"] > 0.05:
        next(motion)
    motion.close()
    assert simulator.get_ground_truth()["gripper_width"] < 0.005
    assert simulator.get_block_poses()["a"][:3] == pytest.approx((0.45, -0.08, 0.02), abs=0.002)


def test_blocked_fingers_time_out_and_do_not_delay_a_stop(connect_cell, simulator, monkeypatch):
    monkeypatch.setattr(driver, "FINGER_TIMEOUT_SECONDS", 0.3)
    cell = connect_cell()
    straddle_block(cell.arm)
    threading.Timer(0.1, cell.stop).start()
    with pytest.raises(MotionStoppedError):
        list(cell.arm.open_gripper(0.0))
    with pytest.raises(ArmError, match="remove what blocks them"):
        cell.recover()
    simulator.set_block_positions({"a": (0.55, -0.2, 0.02)})
    simulator.advance_time(1.3)
    cell.recover()
    assert simulator.get_ground_truth()["hand"][2] > 0.06


def test_the_first_skill_homes_the_hand_and_grips_with_the_minimum_force(connect_cell, simulator):
    simulator.clear_homing()
    cell = connect_cell(MODERATE_LIMITS)
    assert simulator.get_status()["max_width"] == 0
    start_carrying(cell, simulator).close()
    status = simulator.get_status()
    assert status["max_width"] == pytest.approx(0.08, abs=0.002)
    assert status["grip_force"] == 30
    assert_stopped_with_load(simulator)


@pytest.mark.parametrize(("offset", "yaw"), [(-0.1034, 45), (0.02, 0), (0, 90)])
def test_another_end_effector_is_rejected_at_connection_and_before_a_skill(
    connect_cell, simulator, offset, yaw
):
    transform = np.eye(4)
    transform[:3, :3] = Rotation.from_euler("z", yaw, degrees=True).as_matrix()
    transform[2, 3] = offset
    cell = connect_cell()
    simulator.set_end_effector(transform)
    simulator.advance_time(0.02)
    with pytest.raises(DeepsymError, match="Select the Franka Hand in Desk"):
        list(cell.execute("poke", "a"))
    cell.close()
    with pytest.raises(DeepsymError, match="F_T_EE"):
        connect_cell()
    if not yaw:
        connect_cell(tool_offset=0.1034 + offset).arm.check_ready()


def test_close_frees_the_hand_for_desk_as_the_advice_says(connect_cell, simulator, perception):
    cell = connect_cell()
    straddle_block(cell.arm)
    list(cell.arm.grasp())
    perception.overrides["a"] = None
    with pytest.raises(
        DeepsymError, match=r"call close\(\), and then open the hand in Desk"
    ) as raised:
        cell.recover()
    assert simulator.get_status()["is_hand_connected"]
    cell.close()
    simulator.advance_time(0.05)
    assert not simulator.get_status()["is_hand_connected"], (
        f"a traceback still holds the connection: {raised.value}"
    )
