import math
import threading
from dataclasses import astuple
from itertools import islice

import numpy as np
import pytest
from PIL import Image

from domains.manipulation.arm import Pose
from domains.manipulation.geometry import extract_geometries
from domains.manipulation.skills import TabletopSkills
from domains.simulation.environment import compute_stack_height
from domains.simulation.recording import filming
from domains.simulation.tabletop import (
    Tabletop,
    create_cube,
    create_cup,
    create_lying_cylinder,
    create_sphere,
    create_upright_cylinder,
)
from planner.core.errors import DeepsymError

SHAPES = {
    "ball": create_sphere(0.04),
    "roller": create_lying_cylinder(0.036, 0.072),
    "small": create_cube(0.033),
    "large": create_cube(0.054),
    "can": create_upright_cylinder(0.068, 0.04),
    "cup": create_cup(0.066, 0.035),
}


@pytest.fixture(scope="module")
def environment():
    environment = Tabletop()
    yield environment
    environment.close()


def arrange_objects(environment, *names, facts=(), seed=0):
    environment.arrange_scene({name: SHAPES[name] for name in names}, frozenset(facts), seed)


def test_the_arm_reaches_every_corner(environment):
    arrange_objects(environment)
    for x, y, z, yaw in [
        (0.32, -0.35, 0.03, 2.3),
        (0.68, -0.35, 0.25, 0),
        (0.68, 0.35, 0.03, -0.7),
        (0.3, 0, 0.1, 1),
    ]:
        list(environment.arm.move(Pose(x, y, z, yaw)))
        assert astuple(environment.arm.get_pose())[:3] == pytest.approx((x, y, z), abs=0.002)
        assert environment.arm.get_pose().yaw == pytest.approx(yaw, abs=0.03)


@pytest.mark.parametrize(
    ("name", "support", "relation"),
    [
        ("large", "small", "on"),
        ("cup", "can", "on"),
        ("large", "cup", "on"),
        ("can", "cup", "on"),
        ("small", "cup", "in"),
        ("ball", "cup", "in"),
        ("ball", "large", None),
        ("roller", "can", None),
        ("large", "ball", None),
        ("cup", "roller", None),
    ],
)
def test_the_outcome_of_stacking_depends_on_the_shapes(environment, name, support, relation):
    arrange_objects(environment, name, support)
    environment.perform("stack", name, support)
    assert environment.facts() == ({(relation, name, support)} if relation else set())
    assert environment.allows("unstack", name) == bool(relation)
    environment.perform("unstack", name)
    features = environment.observe()[name]
    assert environment.facts() == set()
    assert (features["z"], features["height"]) == pytest.approx(
        (SHAPES[name].height / 2, SHAPES[name].height), abs=0.002
    )


@pytest.mark.parametrize(
    ("name", "displacing_skills"),
    [("ball", {"push_x", "push_y"}), ("roller", {"push_x"}), ("large", set()), ("cup", {"poke"})],
)
def test_pushes_and_pokes_distinguish_the_categories(environment, name, displacing_skills):
    for skill, threshold in (("push_x", 0.04), ("push_y", 0.04), ("poke", 0.02)):
        arrange_objects(environment)
        environment.add_object(name, SHAPES[name], (0.45, 0.0, 0.0))
        environment.perform(skill, name)
        displacement = math.dist(environment.bodies[name].position[:2], (0.45, 0.0))
        assert (displacement > threshold) == (skill in displacing_skills)


@pytest.mark.parametrize(
    "action",
    [
        ("stack", "cup", "can"),
        ("stack", "can", "cup"),
        ("stack", "can", "small"),
        ("stack", "small", "can"),
        ("unstack", "can"),
        ("push_x", "cup"),
        ("poke", "small"),
    ],
)
def test_a_skill_that_declines_does_not_move(environment, action):
    arrange_objects(environment, "small", "cup", "can", facts=[("in", "small", "cup")])
    assert not environment.allows(*action)
    assert list(environment.execute(*action)) == []
    assert environment.clock == 0


def test_the_depth_crop_is_unoccluded_and_gives_the_size(environment):
    arrange_objects(environment, "small", "cup", "roller", facts=[("in", "small", "cup")])
    scene = environment.observe()
    assert set(scene["cup"]) == {"x", "y", "z", "height", "depth"}
    assert not np.array_equal(scene["cup"]["depth"], environment.observe()["cup"]["depth"])
    for name, geometry in extract_geometries(scene).items():
        assert (geometry.width, geometry.length) == pytest.approx(
            (SHAPES[name].width, SHAPES[name].length), abs=0.004
        )
        assert geometry.cavity_depth == pytest.approx(0.018 if name == "cup" else 0, abs=0.003)


@pytest.mark.parametrize(
    "invalid_features",
    [{"x": math.nan}, {"height": math.inf}, {"z": None}, {"depth": np.zeros((3, 3))}, None],
)
def test_the_arm_never_moves_toward_an_invalid_pose(environment, invalid_features):
    arrange_objects(environment, "small", "large")
    observed_scene = environment.observe()
    scene = {"small": observed_scene["small"]}
    if invalid_features:
        scene["large"] = observed_scene["large"] | invalid_features
    skills = TabletopSkills(environment.arm, lambda: scene)
    assert skills.allows("poke", "small")
    for action in [("stack", "small", "large"), ("stack", "large", "small"), ("push_x", "large")]:
        list(skills.execute(*action))
    assert environment.clock == 0
    with pytest.raises(DeepsymError, match="finite"):
        Pose(0.5, math.nan, 0.1)


@pytest.mark.parametrize("interruption", ["stop", "close"])
def test_stopping_keeps_the_grasp_and_recovery_places_the_object(environment, interruption):
    arrange_objects(environment, "small", "large")
    motion = environment.execute("stack", "small", "large")
    next(frame for frame in motion if frame["small"]["z"] > 0.07)
    if interruption == "stop":
        thread = threading.Thread(target=environment.stop)
        thread.start()
        thread.join()
    else:
        motion.close()
    assert list(motion) == []
    environment.arm.stop_event.clear()
    for _ in range(100):
        list(environment.arm.advance_step())
    assert environment.observe()["small"]["z"] > 0.06
    environment.recover()
    assert environment.observe()["small"]["z"] == pytest.approx(0.0165, abs=0.002)
    environment.perform("stack", "small", "large")
    assert environment.facts() == {("on", "small", "large")}


def test_frames_give_positions_at_15_hz(environment):
    arrange_objects(environment, "small", "large")
    frames = list(islice(environment.execute("stack", "small", "large"), 16))
    assert set(frames[0]["small"]) == {"x", "y", "z"}
    assert [frame["@time"] for frame in frames] == pytest.approx(np.arange(1, 17) / 15)


@pytest.mark.parametrize("seed", range(6))
def test_a_task_is_reached_only_at_the_end_of_its_solution(environment, seed):
    task = environment.task(seed, size=4 + seed % 3)
    assert len(task.goal) == len(environment.categories()) == 4 + seed % 3
    assert len(task.solution) >= 3
    for action in task.solution:
        assert not environment.reached(task)
        environment.perform(*action)
    assert environment.reached(task)


def test_the_demo_stacks_four_objects_and_is_recorded(tmp_path, monkeypatch):
    monkeypatch.setattr("domains.simulation.recording.MAX_FRAMES", 4)
    environment = Tabletop(drawn=True)
    task = environment.demo_task()
    monkeypatch.setenv("HOME", str(tmp_path))
    with filming(environment, "~/new/demo.gif"):
        for action in task.solution:
            environment.perform(*action)
    assert environment.reached(task)
    assert compute_stack_height("d", environment.facts()) == 4
    assert ("d", "c") in environment.fits_inside()
    with Image.open(tmp_path / "new" / "demo.gif") as gif:
        assert gif.n_frames == 4


def test_the_impossible_goal_is_physically_unreachable(environment):
    task = environment.impossible_task()
    assert extract_geometries(task.goal)["a"].is_over(extract_geometries(task.goal)["b"])
    environment.perform("stack", "a", "b")
    assert not environment.reached(task)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (("lift", "can"), "stack, unstack"),
        (("stack", "can"), "takes 2"),
        (("poke", "pan"), "has can, cup"),
    ],
)
def test_an_invalid_action_lists_the_choices(environment, action, message):
    arrange_objects(environment, "can", "cup")
    with pytest.raises(DeepsymError, match=message):
        environment.execute(*action)
