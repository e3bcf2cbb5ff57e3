import math

import pytest

import deepsym
from tests.support.greenhouse import Greenhouse

TOWER = (("seat", "pot0", "saucer0"), ("seat", "pot1", "pot2"))


def get_relation_name(model):
    robot = Greenhouse()
    robot.execute("seat", "pot0", "pot1")
    [name] = [atom[0] for atom in model.symbols(robot.observe()) if atom[1:] == ("pot0", "pot1")]
    return name


def edit_observations(robot, edit, min_step_count=0):
    observe = robot.observe

    def observe_edited():
        scene = observe()
        return edit(scene) if len(robot.executed) >= min_step_count else scene

    robot.observe = observe_edited


def test_object_that_the_plan_covers_is_inferred(greenhouse_model):
    robot = Greenhouse(has_occlusion=True)
    goal, expected_state = robot.build_task(3, TOWER)
    run = deepsym.run(greenhouse_model, robot, goal)
    assert (run.status, run.inferred, robot.get_state()) == ("reached", ("pot2",), expected_state)
    assert "pot2" in run.reason
    assert "inferred" in run.reason


@pytest.mark.parametrize("reading", [None, math.nan, math.inf])
def test_object_that_is_lost_prevents_success(greenhouse_model, reading):
    robot = Greenhouse()
    goal, _ = robot.build_task(3, TOWER)

    def lose_first_moved_object(scene):
        name = robot.executed[0][1]
        features = scene.pop(name)
        return scene if reading is None else scene | {name: features | {"x": reading}}

    edit_observations(robot, lose_first_moved_object, min_step_count=2)
    run = deepsym.run(greenhouse_model, robot, goal)
    assert (run.status, len(run.steps)) == ("unknown", 2)
    assert f"{robot.executed[0][1]} has no fresh, finite observation" in run.reason


@pytest.mark.parametrize("values", [{"x": math.nan}, {"z": 7.5}])
def test_negation_is_not_met_by_a_pose_without_a_symbol(greenhouse_model, values):
    robot = Greenhouse()
    robot.execute("seat", "pot0", "pot1")
    edit_observations(robot, lambda scene: scene | {"pot0": scene["pot0"] | values})
    run = deepsym.run(
        greenhouse_model, robot, f"(not ({get_relation_name(greenhouse_model)} pot0 pot1))"
    )
    assert run.status == "unknown"
    assert "pot0" in run.reason


def test_negation_is_not_met_by_a_value_without_a_level(greenhouse_model):
    robot = Greenhouse()
    robot.objects["pot0"]["moisture"] = 40.0
    run = deepsym.run(greenhouse_model, robot, "(not (moisture-low pot0))")
    assert run.status == "unknown"
    assert "the moisture of pot0 is 40, which lies in no learned level" in run.reason


def test_side_effect_that_no_symbol_shows_prevents_success(greenhouse_model):
    class ClumsyGreenhouse(Greenhouse):
        def execute(self, *action):
            super().execute(*action)
            self.objects["saucer1"]["y"] += 2

    robot = ClumsyGreenhouse()
    goal, _ = Greenhouse().build_task(0, TOWER[:1])
    run = deepsym.run(greenhouse_model, robot, goal, monitor=False)
    assert (run.status, len(run.steps)) == ("unknown", 1)
    assert "the position of saucer1" in run.reason


@pytest.mark.parametrize(
    "convert",
    [
        pytest.param(lambda x, y, z: (25.4 * x, 25.4 * y, 25.4 * z), id="millimetres"),
        pytest.param(lambda x, y, z: (0.0254 * x, 0.0254 * y, 0.0254 * z), id="metres"),
        pytest.param(lambda x, y, z: (x, z, -y), id="y up"),
        pytest.param(lambda x, y, z: (x, y, z + 30), id="origin on the floor"),
        pytest.param(lambda x, y, z: (x + 500, y, z), id="distant origin"),
    ],
)
def test_scene_in_other_units_or_frame_is_refused(greenhouse_model, convert):
    def convert_scene(scene):
        return {
            name: pose | dict(zip("xyz", convert(*map(pose.get, "xyz")), strict=True))
            for name, pose in scene.items()
        }

    robot, goal = Greenhouse(), f"(not ({get_relation_name(greenhouse_model)} pot0 pot1))"
    robot.execute("seat", "pot0", "pot1")
    edit_observations(robot, convert_scene)
    with pytest.raises(deepsym.DeepsymError, match="units or reference frame"):
        deepsym.run(greenhouse_model, robot, goal)
    with pytest.raises(deepsym.DeepsymError, match="units or reference frame"):
        greenhouse_model.plan(robot.observe(), goal)


def test_tall_stack_is_in_the_frame_of_the_log(greenhouse_model):
    robot = Greenhouse(pot_count=12)
    for index in range(1, 12):
        robot.execute("seat", f"pot{index}", f"pot{index - 1}")
    assert (get_relation_name(greenhouse_model), "pot11", "pot10") in greenhouse_model.symbols(
        robot.observe()
    )


def test_scene_that_changes_during_confirmation_is_planned_again(greenhouse_model, tmp_path):
    robot, plans = Greenhouse(), []

    def confirm_plan(plan):
        plans.append(plan.actions)
        if len(plans) == 1:
            robot.execute("seat", "pot2", "pot1")
            robot.executed.clear()
        return True

    goal = f"({get_relation_name(greenhouse_model)} pot0 pot1)"
    run = deepsym.run(
        greenhouse_model, robot, goal, confirm=confirm_plan, log=tmp_path / "run.jsonl"
    )
    assert [len(actions) for actions in plans] == [1, 2]
    assert (run.status, run.plan.actions) == ("reached", plans[1])
    assert robot.executed[0][1] == "pot2"
    [episode] = deepsym.read_log(tmp_path / "run.jsonl").episodes()
    assert episode.scenes[0]["pot2"]["z"] == pytest.approx(6, abs=0.5)


def test_unchanged_scene_is_confirmed_once(greenhouse_model):
    plans = []
    goal = f"({get_relation_name(greenhouse_model)} pot0 pot1)"
    run = deepsym.run(
        greenhouse_model, Greenhouse(), goal, confirm=lambda plan: plans.append(plan) or True
    )
    assert (run.status, len(plans)) == ("reached", 1)
