import numpy as np
import pytest

import deepsym
from affordance.preprocessing.schema import FeatureSchema
from affordance.preprocessing.trajectories import preprocess_log
from tests.support.fluents import get_fluent_names, learn_fluents
from tests.support.worlds import WORLDS, Blocks, Kitchen

DROPOUT_RATE = 0.05


def add_dropouts(world_class, feature_names, sentinel):
    """Return a subclass whose sensor randomly reports `sentinel` for `feature_names`."""

    class WorldWithDropouts(world_class):
        def observe(self):
            scene = super().observe()
            for features in scene.values():
                if self.rng.random() < DROPOUT_RATE:
                    features.update(dict.fromkeys(features.keys() & feature_names, sentinel))
            return scene

    return WorldWithDropouts


@pytest.mark.parametrize("sentinel", [None, -999.0, 65535.0, 0.0])
def test_dropouts_change_no_fluent(sentinel):
    feature_names = {"z", "thickness", "brownness"}
    _, fluents = learn_fluents(add_dropouts(Kitchen, feature_names, sentinel).log(1000))
    expected_sentinels = {} if sentinel is None else dict.fromkeys(feature_names, sentinel)
    assert fluents.schema.sentinel_values == expected_sentinels
    expected = ["above-by-serve", "brownness-high", "brownness-low", "power-high", "power-low"]
    assert get_fluent_names(fluents) == expected


def test_inspect_reports_the_sentinel_value():
    log = add_dropouts(Blocks, {"height"}, -999).log(200)
    assert "a number, with -999 for no reading" in str(deepsym.inspect(log))


@pytest.mark.parametrize("world", WORLDS)
def test_log_without_dropouts_has_no_sentinel_values(world):
    assert not FeatureSchema.from_log(world.log(400)).sentinel_values


@pytest.mark.parametrize("empty_value", [None, 0.0, -999.0])
def test_absence_that_actions_cause_is_not_imputed(empty_value):
    class BlocksWithLoadCells(Blocks):
        def observe(self):
            scene = super().observe()
            for name, features in scene.items():
                is_loaded = name in self.on.values()
                features["load"] = self.rng.uniform(1, 2) if is_loaded else empty_value
            return scene

    log = BlocksWithLoadCells.log(600)
    schema = FeatureSchema.from_log(log)
    loads = preprocess_log(log, schema).matrices.values["load"][:-1, 0]
    assert not schema.sentinel_values
    assert np.array_equal(loads, log.observations.columns["load"], equal_nan=True)


@pytest.mark.parametrize(
    ("feature_names", "sentinel"), [({"x"}, None), ({"x", "y", "z", "height"}, -999.0)]
)
def test_model_plans_and_monitors_despite_dropouts(feature_names, sentinel):
    world_class = add_dropouts(Blocks, feature_names, sentinel)
    model = deepsym.learn(world_class.log(1000))
    alarm_count = 0
    for seed in range(150):
        world = world_class(10**6 + seed)
        scene_before, action = world.observe(), world.sample_effective_action()
        world.execute(*action)
        alarm_count += model.check(scene_before, action, world.observe()).alarm
    assert alarm_count <= 2
    world, goal_world = world_class.task(0)
    assert deepsym.run(model, world, Blocks.observe(goal_world)).status == "reached"
    assert world.facts() == goal_world.facts()
