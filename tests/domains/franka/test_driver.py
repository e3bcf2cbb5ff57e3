"""The driver against franky-sim, checked against the simulator's ground truth."""

import math
import signal
import threading
from dataclasses import replace

import numpy as np
import pytest

from domains.franka import driver
from domains.franka.driver import ArmError
from domains.manipulation.arm import MotionStoppedError, Pose
from domains.robot import conformance
from planner.core.errors import DeepsymError

MODERATE_LIMITS = {"speed": 0.5, "acceleration": 5.0, "turn_speed": 2.0}
DISTANT_POSITIONS = {"a": (0.45, -0.08, 0.02), "b": (0.45, 0.24, 0.02)}


def start_carrying(cell, simulator):
    """Start stacking a on b, and return the motion once a is lifted and has begun to travel."""
    simulator.set_block_positions(DISTANT_POSITIONS)
    motion = cell.execute("stack", "a", "b")
    while simulator.get_block_poses()["a"][1] < -0.075:
        next(motion)
    return motion


def assert_arm_at_rest(simulator):
    simulator.advance_time(0.15)
    hand = simulator.get_ground_truth()["hand"]
    simulator.advance_time(0.15)
    assert math.dist(hand, simulator.get_ground_truth()["hand"]) < 0.001


def assert_stopped_with_load(simulator):
    assert_arm_at_rest(simulator)
    _, y, z, *_ = simulator.get_block_poses()["a"]
    assert z > 0.07, "the block was dropped"
    assert y < 0.22, "the move ran to completion"
    assert simulator.get_ground_truth()["gripper_width"] == pytest.approx(0.04, abs=0.003)


def assert_set_down(simulator):
    a, b = simulator.get_block_poses()["a"], simulator.get_block_poses()["b"]
    assert a[2] == pytest.approx(0.02, abs=0.002)
    assert math.dist(a[:2], b[:2]) > 0.1
    assert simulator.get_ground_truth()["hand"][2] > 0.06


def test_opening_moves_nothing_and_sets_the_default_force_thresholds(connect_cell, simulator):
    cell = connect_cell({})
    assert cell.simulated is False
    assert sorted(cell.observe()) == ["a", "b"]
    assert simulator.get_ground_truth()["thresholds"] == ([40.0] * 6, [20.0] * 7)
    assert np.ptp(simulator.get_hand_trajectory(), axis=0).max() < 0.002


def test_the_default_speed_limits_hold_on_a_diagonal(connect_cell, simulator):
    arm = connect_cell({}).arm
    start = arm.get_pose()
    list(arm.move(Pose(start.x + 0.08, start.y + 0.08, start.z + 0.08)))
    list(arm.move(Pose(start.x + 0.08, start.y + 0.08, start.z + 0.08, 0.5)))
    velocity = np.diff(simulator.get_hand_trajectory()[::50], axis=0) / 0.05
    assert 0.15 < np.linalg.norm(velocity[:, :3], axis=1).max() < 0.2 * 1.03
    assert 0.3 < np.linalg.norm(np.diff(velocity[:, :3], axis=0), axis=1).max() / 0.05 < 0.5 * 1.15
    assert 0.6 < np.abs(velocity[:, 3]).max() < 0.8 * 1.03


def test_the_arm_stays_in_its_workspace(connect_cell, simulator, caplog):
    cell = connect_cell({"y": [-0.2, 0.05]})
    assert not cell.allows("stack", "a", "b")
    assert "limits.y = [-0.2, 0.05]" in caplog.text
    assert list(cell.execute("stack", "a", "b")) == []
    for outside in (Pose(0.9, 0, 0.2), Pose(0.45, 0.1, 0.2), Pose(0.45, 0, 0.005)):
        with pytest.raises(DeepsymError, match="outside the workspace"):
            list(cell.arm.move(outside))
    assert np.ptp(simulator.get_hand_trajectory(), axis=0).max() < 0.002
    assert cell.allows("poke", "a")


@pytest.mark.parametrize(
    ("joints", "message"),
    [
        ((1.5, 0, 0, -2.55, 0, 2.55, 0.785), "the hand is outside"),
        ((0, 0, 0, -2.0, 0, 2.8, 0.785), "point down"),
    ],
)
def test_the_arm_does_not_start_from_an_unsafe_pose(connect_cell, simulator, joints, message):
    simulator.set_joints(joints)
    with pytest.raises(DeepsymError, match=message):
        list(connect_cell().execute("stack", "a", "b"))
    assert simulator.get_ground_truth()["gripper_width"] == pytest.approx(0.056, abs=0.001)


def test_a_force_past_the_limit_brakes_without_python_and_keeps_the_load(connect_cell, simulator):
    cell = connect_cell(MODERATE_LIMITS | {"force": 15})
    simulator.set_external_force((0, -9, 9))
    motion = start_carrying(cell, simulator)
    simulator.set_external_force((0, -11, 11))
    simulator.advance_time(0.1)
    simulator.set_external_force((0, 0, 0))
    assert_stopped_with_load(simulator)
    with pytest.raises(ArmError, match=r"limits.force = 15 N"):
        list(motion)
    with pytest.raises(ArmError, match="until recover"):
        list(cell.execute("poke", "b"))


def test_the_skills_pass_the_conformance_suite(connect_cell, monkeypatch):
    monkeypatch.setattr(conformance, "HALT_CHECK_SECONDS", 0.05)
    report = conformance.check_robot(
        connect_cell(skills=["stack", "unstack", "push_x"]), close=True
    )
    assert [check.name for check in report.checks if check.status != "pass"] == ["reset"], str(
        report
    )
    assert report["execute"].reason == "ran push_x, stack, unstack"
    assert "stayed up" in report["stop"].reason


def test_stop_from_another_thread_holds_until_recover(connect_cell, simulator):
    cell = connect_cell(MODERATE_LIMITS)
    motion = start_carrying(cell, simulator)
    thread = threading.Thread(target=cell.stop)
    thread.start()
    with pytest.raises(MotionStoppedError):
        list(motion)
    thread.join()
    with pytest.raises(MotionStoppedError):
        list(cell.execute("poke", "b"))
    assert_stopped_with_load(simulator)


def test_closing_the_iterator_stops_and_a_new_process_does_not_drop_the_load(
    connect_cell, simulator, perception
):
    cell = connect_cell(MODERATE_LIMITS)
    start_carrying(cell, simulator).close()
    assert_stopped_with_load(simulator)
    cell.close()
    perception.overrides["a"] = None
    cell = connect_cell()
    with pytest.raises(DeepsymError, match="holds something that perception does not see"):
        list(cell.execute("poke", "b"))
    assert_stopped_with_load(simulator)
    perception.overrides.clear()
    cell.recover()
    assert_set_down(simulator)


def test_ctrl_c_stops(connect_cell, simulator, perception):
    motion = start_carrying(connect_cell(MODERATE_LIMITS), simulator)
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    # Without calls to the simulator, the signal cannot interrupt one.
    perception.get_block_poses = dict
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.02, signal.raise_signal, [signal.SIGINT]).start()
            list(motion)
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    assert_stopped_with_load(simulator)


def test_an_exception_in_perception_stops(connect_cell, simulator, perception):
    motion = start_carrying(connect_cell(MODERATE_LIMITS), simulator)
    perception.perceive = lambda: 1 / 0
    with pytest.raises(ZeroDivisionError):
        list(motion)
    assert_stopped_with_load(simulator)


def test_a_lost_connection_stops_and_recover_connects_again(connect_cell, simulator):
    cell = connect_cell(MODERATE_LIMITS)
    motion = start_carrying(cell, simulator)
    simulator.disconnect_clients()
    with pytest.raises(ArmError, match=r"the arm at 127.0.0.1 was lost"):
        list(motion)
    cell.stop()
    assert_stopped_with_load(simulator)
    cell.recover()
    assert_set_down(simulator)


@pytest.mark.parametrize("message", ["did not end in time", "the hand is outside the workspace"])
def test_an_overdue_or_out_of_bounds_move_is_halted(connect_cell, simulator, monkeypatch, message):
    arm = connect_cell({}).arm
    if "time" in message:
        monkeypatch.setattr(driver, "compute_move_timeout", lambda start, target, limits: 0.2)
    motion = arm.move(Pose(0.45, 0.35, 0.15))
    if "workspace" in message:
        next(motion)
        arm.limits = replace(arm.limits, y=(-0.4, -0.01))
    with pytest.raises(ArmError, match=message):
        list(motion)
    assert_arm_at_rest(simulator)
    assert simulator.get_ground_truth()["hand"][1] < 0.2


def test_the_arm_stops_when_its_target_goes_stale(connect_cell, simulator, perception):
    cell = connect_cell(MODERATE_LIMITS)
    motion = start_carrying(cell, simulator)
    perception.overrides["b"] = {"x": math.nan}
    assert next(motion)["b"]["x"] == pytest.approx(0.45, abs=0.003)
    clock = cell.pose_cache.clock
    cell.pose_cache.clock = lambda: clock() + 11
    with pytest.raises(DeepsymError, match="b has been hidden for longer than memory = 10 s"):
        list(motion)
    assert_stopped_with_load(simulator)


def test_the_arm_stops_when_its_target_is_moved(connect_cell, simulator):
    motion = connect_cell(MODERATE_LIMITS).execute("stack", "a", "b")
    next(motion)
    simulator.set_block_positions({"b": (0.5, 0.08, 0.02)})
    with pytest.raises(DeepsymError, match=r"b moved by (4|5)\d mm"):
        list(motion)
    assert_arm_at_rest(simulator)
    assert simulator.get_ground_truth()["hand"][2] > 0.07


def test_an_empty_grasp_is_detected_by_width_and_nothing_is_carried(
    connect_cell, simulator, perception
):
    perception.overrides["a"] = {"x": 0.55}
    cell = connect_cell(park=[0.5, -0.15, 0.15])
    list(cell.execute("stack", "a", "b"))
    assert simulator.get_hand_trajectory()[:, 1].max() < 0.01
    assert simulator.get_ground_truth()["hand"] == pytest.approx((0.5, -0.15, 0.15), abs=0.003)
    assert not cell.arm.is_holding()
