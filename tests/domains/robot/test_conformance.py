import math
import random
import threading
import time

import pytest

from domains.robot import conformance
from domains.robot.conformance import check_robot
from domains.robot.registry import open_robot


class Hoist:
    """A conforming robot with every optional member. Each faulty robot replaces one member."""

    simulated = True

    def __init__(self):
        self.skills = {"carry": 1}
        self.calls = []
        self.stop_event = threading.Event()
        self.scene = {"a": {"x": 0.0, "y": 0.0, "z": 0.0}}

    def reset(self, seed):
        self.calls.append("reset")
        self.scene["a"].update(x=seed, z=0.0)

    def observe(self):
        return self.scene

    def allows(self, skill, *objects):
        return True

    def execute(self, skill, name):
        self.calls.append("execute")
        self.stop_event.clear()
        for height in (1, 2, 3, 4, 3, 2, 1, 0):
            if self.stop_event.is_set():
                return
            self.scene[name].update(x=self.scene[name]["x"] + 1, z=height)
            yield self.scene

    def stop(self):
        self.calls.append("stop")
        self.stop_event.set()

    def recover(self):
        self.calls.append("recover")
        self.scene["a"]["z"] = 0.0

    def close(self):
        self.calls.append("close")


@pytest.fixture(autouse=True)
def skip_halt_delay(monkeypatch):
    monkeypatch.setattr(conformance, "HALT_CHECK_SECONDS", 0.0)


def create_hoist(**members):
    """Return a Hoist with `members` replaced. Functions become bound methods."""
    robot = Hoist()
    for name, member in members.items():
        setattr(robot, name, member.__get__(robot) if callable(member) else member)
    return robot


def create_hoist_observing(scene):
    return create_hoist(observe=lambda self: scene)


def drop_on_close(self, skill, name):
    try:
        yield from Hoist.execute(self, skill, name)
    finally:
        self.scene[name]["z"] = 0.0


def keep_moving_on_close(self, skill, name):
    try:
        yield from Hoist.execute(self, skill, name)
    except GeneratorExit:
        self.observe = lambda: {"a": self.scene["a"] | {"x": time.perf_counter() * 1e6}}


def drop_on_stop(self):
    self.stop_event.set()
    self.scene["a"]["z"] = 0.0


def require_main_thread(self):
    assert threading.current_thread() is threading.main_thread(), "wrong thread"


def move_on_query(self, skill, name):
    self.scene[name]["x"] += 1
    return True


def observe_varying_shape(self):
    self.calls.append("observe")
    return {"a": {"crop": [0.0] * len(self.calls)}}


def test_a_conforming_robot_passes_every_check():
    robot = Hoist()
    report = check_robot(robot, close=True)
    assert [check.status for check in report.checks] == ["pass"] * 10, report
    assert report["recover"].reason == "set a down"
    assert robot.calls[-1] == "close"


def test_without_move_it_only_observes():
    robot = Hoist()
    report = check_robot(robot, move=False)
    assert report.passed
    assert report["observe"].status == "pass"
    assert report["execute"].status == "skipped"
    assert robot.calls == []


@pytest.mark.parametrize("name", ["tabletop", "bars", "puzzle", "pddlgym:blocks"])
def test_the_built_in_robots_pass(name):
    report = check_robot(open_robot(name), close=True)
    assert report.passed, report
    check_names = ["execute", "reset"]
    if name in ("tabletop", "bars"):
        check_names += ["interrupt", "stop", "recover", "close"]
    assert {report[check_name].status for check_name in check_names} == {"pass"}, report


@pytest.mark.parametrize(
    ("robot", "check", "reason"),
    [
        (object(), "members", "lacks skills, observe, execute"),
        (create_hoist(simulated="yes"), "members", "True or False"),
        (
            create_hoist(reset=lambda self: None),
            "members",
            "reset must be a method that can be called with 1",
        ),
        (create_hoist(stop=False), "members", "stop must be a method"),
        (create_hoist(skills=["carry"]), "skills", "must map each name"),
        (create_hoist(skills={"carry": "one"}), "skills", "how many objects"),
        (create_hoist(skills={"carry(a)": 1}), "skills", "without brackets"),
        (create_hoist_observing([]), "observe", "this is a list"),
        (create_hoist_observing({}), "observe", "empty"),
        (create_hoist_observing({"a": (0.1, 0.2)}), "observe", "a must map features"),
        (create_hoist_observing({"a": {"x": math.nan, "y": 0}}), "observe", "a's x is nan"),
        (
            create_hoist_observing({"a": {"x": "0.1", "y": 0}}),
            "observe",
            "a's x must be one number",
        ),
        (
            create_hoist_observing({"a": {"qx": 0, "qy": 0}}),
            "observe",
            "needs all of qx, qy, qz, qw",
        ),
        (create_hoist_observing({"a": {"time": 0}}), "observe", "'time'"),
        (
            create_hoist_observing({"a": {"pose": {"x": 0}}}),
            "observe",
            "a's pose must be a number, text",
        ),
        (create_hoist_observing({"a": {}, "@facts": "on(a, b)"}), "observe", "list of atoms"),
        (
            create_hoist(observe=observe_varying_shape),
            "observe",
            "shape (1,), and then an array of shape (2,)",
        ),
        (create_hoist(allows=lambda self, *action: None), "allows", "for carry(a) it gave None"),
        (create_hoist(allows=move_on_query), "allows", "it changed a's x"),
        (
            create_hoist(reset=lambda self, seed: self.scene["a"].update(y=random.random())),
            "reset",
            "differ in a's y",
        ),
        (create_hoist(allows=lambda self, *action: False), "execute", "no action is possible"),
        (create_hoist(execute=lambda self, *action: None), "execute", "carry changed nothing"),
        (
            create_hoist(execute=lambda self, *action: True),
            "execute",
            "carry(a): execute must return None or an iterator",
        ),
        (create_hoist(execute=lambda self, *action: (0 for _ in "a")), "execute", "this is a int"),
        (
            create_hoist(execute=lambda self, *action: 1 / 0),
            "execute",
            "carry(a): it raised ZeroDivisionError",
        ),
        (
            create_hoist(execute=drop_on_close),
            "interrupt",
            "a came down after closing the iterator",
        ),
        (create_hoist(execute=keep_moving_on_close), "interrupt", "a's x kept changing"),
        (create_hoist(stop=lambda self: None), "stop", "went on"),
        (create_hoist(stop=drop_on_stop), "stop", "a came down after stop()"),
        (create_hoist(stop=require_main_thread), "stop", "wrong thread"),
        (create_hoist(close=lambda self: 1 / 0), "close", "ZeroDivisionError"),
    ],
)
def test_a_faulty_robot_fails_with_the_reason(robot, check, reason):
    report = check_robot(robot, close=True)
    assert not report
    assert [failure.name for failure in report.failures] == [check], report
    assert reason in report[check].reason
    assert reason in str(report)


def test_an_object_left_in_the_gripper_fails_recover():
    report = check_robot(create_hoist(recover=lambda self: None))
    assert [(failure.name, failure.reason) for failure in report.failures] == [
        ("recover", "a is still where the stop left it, in the air")
    ]


def test_a_stop_that_hangs_fails(monkeypatch):
    monkeypatch.setattr(conformance, "TIMEOUT_SECONDS", 0.05)
    release = threading.Event()
    report = check_robot(create_hoist(stop=lambda self: release.wait()))
    release.set()
    assert "had not returned" in report["stop"].reason


def test_ctrl_c_stops_the_robot_and_ends_the_suite():
    def raise_interrupt(self, *action):
        raise KeyboardInterrupt

    robot = create_hoist(execute=raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        check_robot(robot)
    assert robot.calls[-1] == "stop"
