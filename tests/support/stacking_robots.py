"""Deterministic `Blocks` robots and their goal scenes, for tests of `run`."""

from itertools import pairwise

from tests.support.worlds import Blocks


def create_robot(robot_class=Blocks, size=4, seed=0):
    """Return a deterministic robot with flat blocks, which lists its `executed_actions`."""
    robot = robot_class(seed, size)
    robot.is_deterministic = True
    for features in robot.object_features.values():
        features["top"] = "flat"
    robot.executed_actions = []
    execute = robot.execute

    def record_and_execute(*action, **arguments):
        robot.executed_actions.append(action)
        return execute(*action, **arguments)

    robot.execute = record_and_execute
    return robot


def build_tower_scene(robot, *names):
    """Return the goal scene in which each of `names` is on the next."""
    goal_robot = robot.copy()
    for upper, lower in reversed(list(pairwise(names))):
        Blocks.put(goal_robot, upper, lower)
    return Blocks.observe(goal_robot)
