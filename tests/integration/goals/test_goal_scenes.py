import json
import math
import random
import subprocess
import sys

import pytest

import deepsym
from tests.support.greenhouse import Greenhouse

SEAT = ("seat", "pot0", "saucer0")


def build_goal(*actions, seed=7):
    robot = Greenhouse()
    return robot, robot.build_task(seed, actions)[0]


def test_tasks_are_solved_whatever_the_by_products_are(greenhouse_model):
    for seed in range(1000, 1006):
        robot = Greenhouse(pot_count=4)
        goal, expected_state = robot.build_task(seed)
        run = deepsym.run(greenhouse_model, robot, goal)
        assert (run.status, robot.get_state()) == ("reached", expected_state), run.reason


def test_ignored_lists_the_by_products_and_no_binding_value(greenhouse_model):
    robot, goal = build_goal(SEAT)
    plan = greenhouse_model.plan(robot.observe(), goal)
    expected = {("arm", feature) for feature in ("x", "y", "z", "odometer")}
    expected |= {(name, feature) for name in ("pot1", "pot2") for feature in ("x", "y")}
    expected |= {(name, "heading") for name in ("pot0", "pot1", "pot2")}
    assert set(plan.ignored) == expected
    assert deepsym.run(greenhouse_model, robot, goal).ignored == plan.ignored


@pytest.mark.parametrize(
    ("name", "values", "expected_text"),
    [
        ("pot1", {"moisture": 40.0}, "the moisture of pot1 is 12, and the goal has 40"),
        ("pot1", {"z": 9.0}, "the position of pot1"),
        ("pot1", {"x": 400.0}, "x=400"),
        (
            "pot1",
            {"qx": math.sqrt(0.5), "qy": 0.0, "qz": 0.0, "qw": math.sqrt(0.5)},
            "the tilt of pot1 is 0 degrees",
        ),
        ("pot1", {"type": "saucer"}, "the type of pot1 is 'pot', and the goal has 'saucer'"),
        ("saucer1", {"x": 1.0, "y": 1.0}, "the position of saucer1"),
        ("saucer1", {"qz": 0.6, "qw": 0.8}, "the heading of saucer1"),
        ("saucer1", {"moisture": 70.0}, "the moisture of saucer1 is not observed"),
    ],
)
def test_value_that_no_rule_produces_is_refused_before_moving(
    greenhouse_model, name, values, expected_text
):
    robot, goal = build_goal(SEAT)
    goal[name].update(values)
    run = deepsym.run(greenhouse_model, robot, goal)
    assert (run.status, robot.executed) == ("unknown", [])
    assert expected_text in run.reason
    with pytest.raises(deepsym.DeepsymError, match="cannot be written in PDDL"):
        greenhouse_model.problem(robot.observe(), goal)


@pytest.mark.parametrize(
    ("addition", "expected_text"),
    [
        ({"pot1": {"type": "POT"}}, "no type 'POT'.*'pot', 'saucer'"),
        ({"pot1": {"moistness": 70}}, "no feature 'moistness'.*pot1.*moisture"),
        ({"@facts": ["labelled(pot1)"]}, r"the fact labelled\(pot1\)"),
        ({"pot9": {"moisture": 70}}, "'pot9', which is not in the scene"),
    ],
)
def test_unknown_name_in_a_goal_is_an_error(greenhouse_model, addition, expected_text):
    robot, goal = build_goal(SEAT)
    with pytest.raises(deepsym.DeepsymError, match=expected_text):
        deepsym.run(greenhouse_model, robot, {"pot0": goal["pot0"], **addition})
    assert not robot.executed


def test_feature_that_the_log_lacks_is_met_by_keeping_its_value(greenhouse_model):
    class LabelledGreenhouse(Greenhouse):
        loses_label = False

        def observe(self):
            label = "none" if self.loses_label and self.executed else "basil"
            return {
                name: features | {"label": label} for name, features in super().observe().items()
            }

    robot = LabelledGreenhouse()
    goal, _ = robot.build_task(7, [SEAT])
    assert deepsym.run(greenhouse_model, robot, goal).status == "reached"
    robot.reset(7)
    robot.loses_label = True
    run = deepsym.run(greenhouse_model, robot, goal)
    assert run.status == "unknown"
    assert "is 'none', and the goal has 'basil'" in run.reason


def test_goal_that_differs_only_in_by_products_is_refused(greenhouse_model):
    robot, goal = build_goal(SEAT, ("unseat", "pot0"))
    run = deepsym.run(greenhouse_model, robot, goal)
    assert (run.status, robot.executed) == ("impossible", [])
    assert "no skill sets" in run.reason
    assert deepsym.run(greenhouse_model, robot, robot.observe()).status == "reached"


def test_omitted_support_is_taken_from_the_scene(greenhouse_model):
    robot, goal = build_goal(SEAT)
    run = deepsym.run(
        greenhouse_model, robot, {"pot0": {axis: goal["pot0"][axis] for axis in "xyz"}}
    )
    assert (run.status, robot.supports) == ("reached", {"pot0": "saucer0"})


def test_height_alone_is_binding(greenhouse_model):
    robot = Greenhouse()
    robot.execute("seat", "pot0", "pot1")
    run = deepsym.run(greenhouse_model, robot, {"pot0": {"z": 2.0}})
    assert (run.status, robot.supports) == ("reached", {})


def test_tolerance_makes_a_by_product_binding(greenhouse_model):
    robot, goal = build_goal(SEAT)
    tolerance = {"x": 1.0, "y": 1.0}
    del goal["arm"]
    plan = greenhouse_model.plan(robot.observe(), goal, tolerance=tolerance)
    assert plan.actions == (SEAT,)
    assert {feature for _, feature in plan.ignored} == {"heading"}
    goal["pot1"]["x"] += 2
    assert greenhouse_model.plan(robot.observe(), goal).found
    run = deepsym.run(greenhouse_model, robot, goal, tolerance=tolerance)
    assert (run.status, robot.executed) == ("unknown", [])
    assert "the x of pot1" in run.reason


def test_tolerance_admits_a_value_near_a_level(greenhouse_model):
    robot, goal = Greenhouse(), {"pot0": {"moisture": 55.0}}
    assert deepsym.run(greenhouse_model, robot, goal).status == "unknown"
    assert (
        deepsym.run(greenhouse_model, robot, goal, tolerance={"moisture": 25}).status == "reached"
    )
    assert robot.objects["pot0"]["moisture"] > 40


@pytest.mark.parametrize("tolerance", [{"width": 1}, {"x": -1}, {"x": math.nan}, {"type": 1}, 0.5])
def test_invalid_tolerance_is_an_error(greenhouse_model, tolerance):
    robot, goal = build_goal(SEAT)
    with pytest.raises(deepsym.DeepsymError, match="tolerance"):
        greenhouse_model.plan(robot.observe(), goal, tolerance=tolerance)


def test_examples_give_what_they_agree_on(greenhouse_model):
    _, first = build_goal(SEAT, ("water", "pot0"), ("seat", "pot1", "pot2"))
    robot, second = build_goal(SEAT, ("seat", "pot1", "saucer1"))
    plan = greenhouse_model.plan(robot.observe(), [first, second])
    assert plan.actions == (SEAT,)


def test_examples_that_agree_on_a_height_accept_either_support(greenhouse_model):
    _, first = build_goal(("seat", "pot0", "pot1"))
    robot, second = build_goal(("seat", "pot0", "pot2"))
    run = deepsym.run(greenhouse_model, robot, [first, second])
    assert run.status == "reached"
    assert robot.supports in ({"pot0": "pot1"}, {"pot0": "pot2"})


def test_value_between_levels_has_no_level(greenhouse_model):
    scene = Greenhouse().observe()
    scene["pot0"]["moisture"] = 40.0
    levels = {atom for atom in greenhouse_model.symbols(scene) if atom[0].startswith("moisture")}
    assert levels == {("moisture-low", "pot1"), ("moisture-low", "pot2")}


def test_command_line_takes_examples_and_tolerances(greenhouse_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    greenhouse_model.save("model")
    _, first = build_goal(SEAT, ("water", "pot0"))
    robot, second = build_goal(SEAT)
    for name, scene in {"first": first, "second": second, "start": robot.observe()}.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(scene))
    arguments = [
        "plan",
        "model",
        "start.json",
        "--goal",
        "first.json",
        "--goal",
        "second.json",
        "--json",
    ]
    command = [sys.executable, "-m", "deepsym", *arguments]
    plan = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert plan["actions"] == [list(SEAT)]
    assert ["pot1", "x"] in plan["ignored"]
    plan = json.loads(
        subprocess.run([*command, "--tolerance", "y=0.5"], capture_output=True).stdout
    )
    assert plan["status"] == "unknown"
    assert "the y of arm" in plan["reason"]


@pytest.mark.parametrize(
    ("interaction_count", "arm_hovers"), [(120, False), (120, True), (900, True)]
)
def test_poor_model_claims_nothing_false(interaction_count, arm_hovers):
    model = deepsym.learn(deepsym.collect(Greenhouse(arm_hovers=arm_hovers), interaction_count))
    statuses = set()
    for seed in range(1000, 1012):
        robot = Greenhouse(pot_count=4, arm_hovers=arm_hovers)
        goal, expected_state = robot.build_task(seed)
        run = deepsym.run(model, robot, goal, max_steps=15, monitor=False)
        assert run.status != "reached" or robot.get_state() == expected_state
        statuses.add(run.status)
    assert "unknown" in statuses
    assert "impossible" not in statuses


def test_perturbed_binding_value_is_never_reached(greenhouse_model):
    rng = random.Random(0)
    for seed in range(20):
        robot = Greenhouse()
        goal, _ = robot.build_task(seed)
        name = rng.choice([name for name in goal if name != "arm"])
        feature = rng.choice(["z", "moisture"] if name.startswith("pot") else ["x", "y", "z"])
        goal[name][feature] += (
            rng.uniform(20, 35) if feature == "moisture" else rng.uniform(1.2, 2.5)
        )
        assert not greenhouse_model.plan(robot.observe(), goal).found, (name, feature)
