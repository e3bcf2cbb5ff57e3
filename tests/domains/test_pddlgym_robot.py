import random
from itertools import permutations

import numpy as np
import pytest

from affordance.data.scene import get_object_names, parse_scene_facts
from domains.pddlgym_robot import GymRobot, open_gym
from domains.robot.registry import open_robot
from experiments.written_domains import build_domain, build_stacking_domain, build_stacking_task
from planner.core.errors import DeepsymError
from planner.pddl.goal_parser import parse_goal
from planner.pddl.gym_adapter import create_gym_environment
from planner.search.solve import find_plan


def execute_random_actions(robot, seed, step_count=60):
    robot.reset(seed)
    rng, objects = random.Random(0), get_object_names(robot.observe())
    actions = [
        (skill, *arguments)
        for skill, arity in robot.skills.items()
        for arguments in permutations(objects, arity)
    ]
    states = []
    for _ in range(step_count):
        robot.execute(*rng.choice(actions))
        states.append(parse_scene_facts(robot.observe()))
    return states


def test_a_plan_reaches_the_environments_own_goal():
    robot = open_robot("pddlgym:PDDLEnvBlocks-v0")
    assert robot.skills == {"pickup": 1, "putdown": 1, "stack": 2, "unstack": 1}
    picked = "holding(a) handfull(r) -handempty(r) -clear(a)"
    placed = "-holding(a) -handfull(r) handempty(r) clear(a)"
    domain = build_domain(
        ("pickup(a)", "clear(a) ontable(a) handempty(r)", {f"{picked} -ontable(a)": 1.0}),
        ("unstack(a)", "clear(a) on(a,b) handempty(r)", {f"{picked} -on(a,b) clear(b)": 1.0}),
        ("putdown(a)", "holding(a) handfull(r)", {f"{placed} ontable(a)": 1.0}),
        ("stack(a,b)", "holding(a) handfull(r) clear(b)", {f"{placed} on(a,b) -clear(b)": 1.0}),
    )
    for seed in range(3):
        robot.reset(seed)
        scene = robot.observe()
        objects = get_object_names(scene)
        state = parse_scene_facts(scene)
        assert scene["robot"] == {}
        assert ("robot", "robot") in state
        assert robot.reached() is False
        plan = find_plan(domain, objects, state, parse_goal(robot.goal, domain, objects))
        for action, expected in zip(plan.actions, plan.states, strict=True):
            robot.execute(*action)
            assert parse_scene_facts(robot.observe()) == expected
        assert robot.reached()


def test_outcomes_depend_on_the_seed_and_preserve_the_global_generator():
    robot = open_gym("explodingblocks")
    np.random.seed(1)
    runs = [
        execute_random_actions(robot, robot.problem_count * cycle, 150)
        for cycle in (0, 0, 1, 2, 3, 4)
    ]
    assert runs[0] == runs[1]
    assert any(run != runs[0] for run in runs[2:])
    assert np.random.random() == np.random.RandomState(1).random()


def test_an_exported_domain_opens_as_a_robot():
    objects, state, goal = build_stacking_task(3, 0)
    robot = GymRobot(create_gym_environment(build_stacking_domain(), objects, state, goal))
    assert state <= parse_scene_facts(robot.observe())
    assert len(set(execute_random_actions(robot, 0))) > 1


def test_errors_name_the_invalid_value():
    with pytest.raises(DeepsymError, match="PDDLEnvBlocks-v0"):
        open_gym("bloks")
    robot = open_gym("blocks")
    assert not robot.allows("pickup", "robot")
    with pytest.raises(DeepsymError, match="unknown object 'z'"):
        robot.execute("pickup", "z")
