import itertools
import json
import logging
from dataclasses import replace
from typing import ClassVar

import numpy as np
import pytest

import deepsym
from affordance.data.log import DiscretizedSkill, Episode, Log
from deepsym.runs import RunStatus, read_steps
from planner.core.atoms import format_atom
from planner.core.errors import DeepsymError
from planner.core.plans import Policy
from tests.support.stacking_robots import build_tower_scene, create_robot
from tests.support.worlds import Blocks


@pytest.mark.parametrize("seed", range(3))
def test_a_held_out_task_is_reached(blocks_model, seed):
    robot, goal_robot = Blocks.task(seed)
    run = deepsym.run(blocks_model, robot, goal_robot.observe())
    assert run.status == "reached"
    assert robot.facts() == goal_robot.facts()
    assert [step.action for step in run.steps] == [action for action in run.log.actions if action]


def test_a_satisfied_goal_needs_no_action_and_no_confirmation(blocks_model):
    robot = create_robot()
    run = deepsym.run(blocks_model, robot, robot.observe(), confirm=lambda plan: False)
    assert (run.status, run.steps, robot.executed_actions) == ("reached", (), [])


def test_an_unreachable_goal_is_rejected_before_the_robot_moves(blocks_model):
    robot = create_robot()
    goal = build_tower_scene(robot, "a", "b")
    robot.object_features["b"]["top"] = goal["b"]["top"] = "round"
    run = deepsym.run(blocks_model, robot, goal)
    assert (run.status, robot.executed_actions) == (RunStatus.IMPOSSIBLE, [])


def test_confirm_receives_the_plan_and_can_cancel(blocks_model):
    robot, plans = create_robot(), []
    run = deepsym.run(blocks_model, robot, build_tower_scene(robot, "a", "b"), confirm=plans.append)
    assert (run.status, robot.executed_actions) == (RunStatus.CANCELLED, [])
    assert [plan.actions for plan in plans] == [(("put", "a", "b"),)]


def test_max_steps_limits_the_run(blocks_model):
    robot = create_robot()
    run = deepsym.run(blocks_model, robot, build_tower_scene(robot, *"abc"), max_steps=1)
    assert (run.status, len(robot.executed_actions)) == (RunStatus.OUT_OF_STEPS, 1)


def test_a_learned_failure_outcome_causes_a_replan_without_an_alarm(blocks_model):
    robot = create_robot()
    goal = build_tower_scene(robot, "a", "b")
    successes = iter([False, True])
    robot.sample_success = lambda probability: next(successes)
    run = deepsym.run(blocks_model, robot, goal)
    assert run.status == "reached"
    assert [(step.replan, step.alarm) for step in run.steps] == [(True, False), (False, False)]
    assert 0.03 < run.steps[0].probability < 0.2


def test_an_external_displacement_raises_an_alarm_that_names_the_object(blocks_model):
    robot = create_robot()

    def displace_after_first_step(step):
        if len(robot.executed_actions) == 1:
            robot.object_features["d"]["x"] += 0.02

    goal = build_tower_scene(robot, *"abc")
    run = deepsym.run(blocks_model, robot, goal, on_step=displace_after_first_step)
    assert run.status == "reached"
    assert [step.alarm for step in run.steps] == [False, True]
    assert [alarm.objects for alarm in run.alarms] == [("d",)]


def test_an_unmonitored_step_has_no_anomaly_score(blocks_model):
    robot = create_robot()
    run = deepsym.run(blocks_model, robot, build_tower_scene(robot, "a", "b"), monitor=False)
    [step] = run.steps
    assert step.surprise is None


@pytest.mark.parametrize("is_declined", [False, True])
def test_an_action_that_always_fails_is_replaced_by_an_alternative(
    blocks_model, on_predicate, is_declined
):
    open_goal = f"(exists (?x) ({on_predicate} a ?x))"
    failing_action = blocks_model.plan(create_robot(size=3).observe(), open_goal).actions[0]
    failing_objects = failing_action[1:]

    def create_failing_robot():
        robot = create_robot(size=3)
        put = robot.put
        robot.put = lambda name, base: None if (name, base) == failing_objects else put(name, base)
        if is_declined:
            robot.allows = lambda skill, *objects: objects != failing_objects
        return robot

    robot = create_failing_robot()
    assert deepsym.run(blocks_model, robot, open_goal).status == "reached"
    attempt_count = robot.executed_actions.count(("put", *failing_objects))
    assert attempt_count == 0 if is_declined else 2 <= attempt_count <= 4

    specific_goal = f"({on_predicate} {' '.join(failing_objects)})"
    run = deepsym.run(blocks_model, create_failing_robot(), specific_goal)
    assert run.status == RunStatus.GAVE_UP
    assert format_atom(("put", *failing_objects)) in run.reason
    assert len(run.steps) <= 15


def test_a_declined_action_is_retried_in_another_state(blocks_model, on_predicate):
    robot = create_robot()
    robot.put("c", "d")
    robot.put("a", "b")
    goal = f"(and (not ({on_predicate} a b)) (not ({on_predicate} c d)))"
    robot.allows = lambda skill, name, *other_objects: name != "a" or "c" not in robot.on
    run = deepsym.run(blocks_model, robot, goal, plan=["take(a)", "take(c)"])
    assert run.steps[0].declined
    assert run.status == "reached"


def test_a_change_that_makes_the_goal_impossible_is_a_dead_end(blocks_model):
    robot = create_robot()

    def make_block_round(step):
        robot.object_features["b"]["top"] = "round"

    goal = build_tower_scene(robot, *"abc")
    run = deepsym.run(blocks_model, robot, goal, on_step=make_block_round)
    assert run.status == RunStatus.DEAD_END
    assert "impossible after step" in run.reason


def test_a_skill_that_the_robot_lacks_is_excluded_from_planning(blocks_model):
    robot = create_robot(size=2)
    goal = robot.observe()
    robot.put("a", "b")
    robot.skills = {"put": 2}
    robot.object_features["b"]["top"] = "flat"
    run = deepsym.run(blocks_model, robot, goal)
    assert run.status == RunStatus.IMPOSSIBLE
    assert "take, which the robot lacks" in run.reason
    robot.skills = {"put": 1}
    with pytest.raises(DeepsymError, match="put takes 1 object"):
        deepsym.run(blocks_model, robot, goal)


def test_avoid_excludes_a_state(blocks_model, on_predicate):
    robot = create_robot(size=3)
    goal = f"(exists (?x) ({on_predicate} a ?x))"
    run = deepsym.run(blocks_model, robot, goal, avoid=f"({on_predicate} a b)")
    assert (run.status, robot.on) == ("reached", {"a": "c"})


def test_a_user_plan_is_followed(blocks_model, tmp_path):
    robot = create_robot()
    goal = build_tower_scene(robot, "a", "b")
    actions = [("put", "a", "c"), ("take", "a"), ("put", "a", "b")]
    (tmp_path / "plan").write_text("".join(f"({' '.join(action)})\n" for action in actions))
    assert deepsym.run(blocks_model, robot, goal, plan=tmp_path / "plan").status == "reached"
    assert robot.executed_actions == actions
    with pytest.raises(DeepsymError, match="cannot reach the goal"):
        deepsym.run(blocks_model, create_robot(), goal, plan=["put(c, d)"])


def test_a_policy_takes_precedence_over_its_plan(blocks_model, on_predicate):
    robot = create_robot()
    goal = build_tower_scene(robot, "a", "b")
    actions_by_state = {
        frozenset(): ("put", "a", "c"),
        frozenset({(on_predicate, "a", "c")}): ("put", "a", "b"),
    }
    policy = Policy(0.9, actions_by_state, frozenset({on_predicate}), frozenset())
    plan = replace(blocks_model.plan(robot.observe(), goal), policy=policy)
    assert deepsym.run(blocks_model, robot, goal, plan=plan).status == "reached"
    assert robot.executed_actions == list(actions_by_state.values())


def test_a_discretized_skill_is_called_with_its_arguments(blocks_model):
    discretized_skills = {"put": DiscretizedSkill("place", {"speed": 0.5})}
    symbolic_model = replace(blocks_model.symbolic_model, discretized_skills=discretized_skills)
    model = deepsym.Model({"knowledge": symbolic_model, "monitor": blocks_model.monitor})
    robot, calls = create_robot(), []

    def execute(skill, *objects, **arguments):
        calls.append((skill, arguments))
        robot.put(*objects)

    robot.skills, robot.execute = {"place": 2}, execute
    assert deepsym.run(model, robot, build_tower_scene(robot, "a", "b")).status == "reached"
    assert calls == [("place", {"speed": 0.5})]


class UnreliableTrackerBlocks(Blocks):
    """Its tracker misses 5% of the objects, and reports an outlier position for 2%."""

    def observe(self):
        scene = {
            name: features
            for name, features in super().observe().items()
            if self.rng.random() > 0.05
        }
        for features in scene.values():
            if self.rng.random() < 0.02:
                features.update({axis: features[axis] + self.rng.normal(0, 0.3) for axis in "xyz"})
        return scene


@pytest.mark.parametrize("seed", range(5))
def test_tracker_dropouts_and_outliers_do_not_affect_the_run(blocks_model, seed):
    robot = create_robot(UnreliableTrackerBlocks, 5, seed)
    run = deepsym.run(blocks_model, robot, build_tower_scene(robot, *"abcde"))
    assert (run.status, len(robot.executed_actions), run.alarms) == ("reached", 4, ())
    assert len(robot.on) == 4


def test_one_false_observation_of_the_goal_is_not_success(blocks_model):
    robot, false_scenes = create_robot(), []
    goal = build_tower_scene(robot, "a", "b")
    robot.put = lambda *objects: false_scenes.append(goal)
    robot.observe = lambda: false_scenes.pop() if false_scenes else Blocks.observe(robot)
    assert deepsym.run(blocks_model, robot, goal).status == RunStatus.GAVE_UP


def test_an_oscillating_static_predicate_causes_no_replan(blocks_model):
    robot = create_robot()
    goal = build_tower_scene(robot, *"abcd")
    top_shapes = itertools.cycle(["flat", "round"])

    def observe():
        scene = Blocks.observe(robot)
        scene["b"]["top"] = next(top_shapes)
        return scene

    robot.observe = observe
    run = deepsym.run(blocks_model, robot, goal, monitor=False)
    assert (run.status, [step.replan for step in run.steps]) == ("reached", [False] * 3)


def test_an_unfamiliar_object_is_reported_once(blocks_model, caplog):
    robot = create_robot()
    robot.object_features["d"]["shade"] = 40.0
    with caplog.at_level(logging.WARNING, "deepsym"):
        run = deepsym.run(blocks_model, robot, build_tower_scene(robot, *"abc"))
    assert sum("d is unfamiliar" in warning for warning in run.warnings) == 1
    assert caplog.text.count("d is unfamiliar") == 1


def test_each_step_is_written_immediately_and_round_trips(blocks_model, tmp_path):
    robot, path, snapshots = create_robot(), tmp_path / "run.jsonl", []
    run = deepsym.run(
        blocks_model,
        robot,
        build_tower_scene(robot, *"abc"),
        log=path,
        on_step=lambda step: snapshots.append(read_steps(path)),
    )
    assert snapshots == [run.steps[:1], run.steps]
    assert deepsym.read_log(path) == run.log
    assert any("@surprise" in json.loads(line) for line in path.read_text().splitlines())
    for file_name in ("copy.jsonl", "copy.parquet"):
        run.save(tmp_path / file_name)
        assert deepsym.read_log(tmp_path / file_name) == run.log
    assert read_steps(tmp_path / "copy.jsonl") == run.steps

    second_robot = create_robot()
    with pytest.raises(DeepsymError, match="exists"):
        deepsym.run(blocks_model, second_robot, build_tower_scene(second_robot, *"abc"), log=path)
    assert (second_robot.executed_actions, read_steps(path)) == ([], run.steps)


@pytest.mark.parametrize(
    ("error", "expected_status"),
    [(OSError("cable"), RunStatus.ERROR), (KeyboardInterrupt(), RunStatus.INTERRUPTED)],
)
def test_an_error_stops_the_robot_and_keeps_the_log(blocks_model, tmp_path, error, expected_status):
    robot, stop_calls = create_robot(), []
    goal = build_tower_scene(robot, *"abc")

    def execute(skill, *objects):
        yield robot.observe()
        if robot.on:
            raise error
        robot.put(*objects)

    robot.execute, robot.stop = execute, lambda: stop_calls.append(True)
    run = deepsym.run(blocks_model, robot, goal, log=tmp_path / "run.jsonl")
    assert (run.status, run.error, stop_calls) == (expected_status, error, [True])
    assert [step.stopped for step in read_steps(tmp_path / "run.jsonl")] == [False, True]
    assert deepsym.read_log(tmp_path / "run.jsonl") == run.log


class PuckRobot:
    """A push displaces a puck by about 0.1 along x, from any position."""

    skills: ClassVar = {"push": 1}

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.positions = {name: self.rng.uniform(0, 3, 2) for name in "abc"}

    def observe(self):
        return {
            name: dict(zip("xy", position + self.rng.normal(0, 0.001, 2), strict=True))
            for name, position in self.positions.items()
        }

    def execute(self, skill, name):
        self.positions[name] += self.rng.normal((0.1, 0), 0.005)


def test_events_start_false_and_are_set_from_observations():
    episodes = []
    for seed in range(30):
        robot = PuckRobot(seed)
        actions, scenes = [("push", name) for name in "abcab"], [robot.observe()]
        for action in actions:
            robot.execute(*action)
            scenes.append(robot.observe())
        episodes.append(Episode(scenes, actions))
    model = deepsym.learn(Log.of(episodes))
    [event] = [predicate.name for predicate in model.rules.predicates if predicate.kind == "event"]
    run = deepsym.run(model, PuckRobot(99), f"(and ({event} a) ({event} c))")
    assert run.status == "reached"
    assert sorted(step.action for step in run.steps) == [("push", "a"), ("push", "c")]
