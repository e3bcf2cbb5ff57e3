"""The learner, with its default hyperparameters, in each synthetic environment."""

import pytest

import deepsym
from tests.support.worlds import WORLDS, Blocks


@pytest.fixture(scope="module", params=WORLDS, ids=lambda world_class: world_class.__name__)
def world_class(request):
    return request.param


@pytest.fixture(scope="module")
def model(world_class, request):
    if world_class is Blocks:
        return request.getfixturevalue("blocks_model")
    return deepsym.learn(world_class.log(1500))


def test_larger_tasks_succeed_and_predicted_scenes_match_their_outcomes(world_class, model):
    for seed in range(4):
        world, goal_world = world_class.task(seed)
        for _ in range(3):
            action = world.sample_effective_action()
            scene = world.observe()
            for outcome in model.predict(scene, action):
                expected = (model.symbols(scene) - outcome.deleted) | outcome.added
                assert model.symbols(outcome.scene) == expected
        assert not model.unfamiliar(world.observe())
        run = deepsym.run(model, world, goal_world.observe())
        assert (run.status, world.facts()) == ("reached", goal_world.facts())
    assert model.summary.accuracy > 0.9
    assert model.domain("ppddl").count("(:action") <= 12
