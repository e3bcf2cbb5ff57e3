import numpy as np
import pytest

from domains.robot.episodes import EpisodeRunner, explore_randomly
from domains.simulation.bars import Bars, create_bar, create_cube


@pytest.fixture(scope="module")
def environment():
    environment = Bars()
    yield environment
    environment.close()


def test_a_bar_carries_the_object_on_it(environment):
    shapes = {"bar": create_bar(0.16, 0.03), "base": create_cube(0.036), "load": create_cube(0.044)}
    environment.arrange_scene(shapes, frozenset({("left", "load", "bar")}), seed=0)
    environment.perform("place_centre", "bar", "base")
    assert environment.facts() == {("left", "load", "bar"), ("centre", "bar", "base")}


@pytest.mark.parametrize("seed", range(3))
def test_random_actions_match_the_ground_truth_dynamics(environment, seed):
    expected_states = []

    def choose_action(robot, episode, rng):
        action = explore_randomly(robot, episode, rng)
        expected_states.append(environment.expected(action))
        return action

    runner = EpisodeRunner(seed, explorer=choose_action)
    states = [environment.facts() for _ in runner.iterate_episode(environment, 0, 14)]
    assert len(set(states)) > 2
    assert states[1:] == expected_states


# Task 13 jams the fingers on a cube if their friction is too high.
@pytest.mark.parametrize("seed", [0, 1, 13])
def test_a_task_is_reached_by_its_solution(environment, seed):
    task = environment.task(seed)
    assert not environment.reached(task)
    for action in task.solution:
        environment.perform(*action)
    assert environment.reached(task)
    for name, features in environment.observe().items():
        assert np.isclose(features["z"], task.goal[name]["z"], atol=0.004)
