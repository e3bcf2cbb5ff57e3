import itertools
from typing import ClassVar

import numpy as np
import pytest

import deepsym
from affordance.data.log import Episode, Log
from affordance.data.roles import NON_ARGUMENT
from affordance.learning.fluents import discover_fluents
from affordance.predicates.config import FluentDiscoveryConfig
from affordance.preprocessing.schema import POSITION_FEATURE, FeatureSchema
from affordance.preprocessing.trajectories import preprocess_log
from tests.support.fluents import get_fluent_names, learn_fluent_names, learn_fluents
from tests.support.worlds import Blocks, Bottles, Courier, Kitchen, Sorting, Trays


def create_nesting_log(nesting_count, seed):
    """Return a short log in which `nesting_count` placed blocks sink loosely into their base."""
    placement_counter = itertools.count()

    class NestingBlocks(Blocks):
        def place_on(self, name, base, height):
            nesting_indices = range(0, 3 * nesting_count, 3)
            if not self.is_deterministic and next(placement_counter) in nesting_indices:
                super().place_on(name, base, height - 0.02, 0.012)
            else:
                super().place_on(name, base, height)

    return NestingBlocks.log(200, seed, length=10)


@pytest.mark.parametrize(
    ("world", "expected"),
    [
        (Blocks, ["above-by-put"]),
        (Kitchen, ["above-by-serve", "brownness-high", "brownness-low", "power-high", "power-low"]),
        (Sorting, ["region-minus-x-by-left", "region-plus-x-by-right"]),
        (Trays, ["above-by-dock", "at-by-fill"]),
        (Courier, ["above-by-drive", "above-by-lift", "at-by-lower", "gate-open", "gate-shut"]),
        (Bottles, ["tilt-high", "tilt-low"]),
    ],
)
def test_each_world_gives_exactly_its_fluents(world, expected):
    _, fluents = learn_fluents(world.log(1000))
    assert get_fluent_names(fluents) == expected
    assert not fluents.list_event_predicates()


def test_config_sets_the_change_rate_that_a_discretized_feature_needs():
    log = Bottles.log(200)
    schema = FeatureSchema.from_log(log)
    trajectories = preprocess_log(log, schema)
    config = FluentDiscoveryConfig(min_feature_change_rate=0.9)
    assert discover_fluents(trajectories, schema).discretizers
    assert not discover_fluents(trajectories, schema, config).discretizers


def test_fixed_reference_objects_give_a_relation_and_no_regions():
    class FixedKitchen(Kitchen):
        def create_objects(self, size):
            super().create_objects(size)
            for index, name in enumerate(("hob", "plate 0", "plate 1")):
                self.object_features[name].update(x=300 * index, y=1100)

        def place_on(self, name, base, height, **_):
            super().place_on(name, base, height, 0)

    _, fluents = learn_fluents(FixedKitchen.log(1000))
    assert [relation.name for relation in fluents.relations] == ["above-by-serve"]


def test_exactly_zero_and_nearly_zero_are_one_value():
    class StandbyKitchen(Kitchen):
        noise = frozenset()

        def toggle(self, name):
            hob = self.object_features["hob"]
            hob["power"] = self.rng.uniform(4, 12) if hob["power"] > 100 else 1500.0

    names = learn_fluent_names(StandbyKitchen.log(300, purpose=0))
    assert {"power-high", "power-low"} <= set(names)


def test_missed_detections_and_position_outliers_change_no_fluent(blocks_log):
    rng = np.random.default_rng(0)

    def corrupt_scene(scene):
        detected = {name: dict(features) for name, features in scene.items() if rng.random() > 0.02}
        for features in detected.values():
            if rng.random() < 0.01:
                features.update({axis: features[axis] + rng.normal(0, 0.3) for axis in "xyz"})
        return detected

    log = Log.of(
        Episode([corrupt_scene(scene) for scene in episode.scenes], episode.actions)
        for episode in blocks_log.episodes()
    )
    trajectories, fluents = learn_fluents(log)
    assert get_fluent_names(fluents) == ["above-by-put"]
    assert trajectories.sensor_std[POSITION_FEATURE] == pytest.approx(0.001, rel=0.15)
    # Non-arguments never move in this world, so each remaining move is an undetected outlier.
    has_moved = trajectories.detect_changes(POSITION_FEATURE)
    assert has_moved[trajectories.argument_indices == NON_ARGUMENT].mean() < 0.006


def test_distant_object_does_not_affect_the_noise_estimate():
    first_episode, *other_episodes = Blocks.log(200).episodes()
    scenes = [
        {**scene, "ball": {**scene["a"], "x": 12.0 + min(index, 3), "y": 0.0}}
        for index, scene in enumerate(first_episode.scenes)
    ]
    log = Log.of([Episode(scenes, first_episode.actions), *other_episodes])
    trajectories, fluents = learn_fluents(log)
    assert trajectories.sensor_std[POSITION_FEATURE] == pytest.approx(0.001, rel=0.2)
    assert get_fluent_names(fluents) == ["above-by-put"]


def test_noise_free_log_gives_the_same_fluents():
    class NoiseFreeBlocks(Blocks):
        noise = frozenset()

    assert learn_fluent_names(NoiseFreeBlocks.log(600)) == ["above-by-put"]


@pytest.mark.parametrize("seed", range(6))
def test_relation_beside_a_frequent_one_is_learned_from_eight_placements(seed):
    assert learn_fluent_names(create_nesting_log(8, seed)) == ["above-by-put", "at-by-put"]


def test_relation_too_rare_for_a_predicate_is_outside_the_support_surface():
    model = deepsym.learn(create_nesting_log(3, seed=0))
    relations = model.symbolic_model.abstraction.fluents.relations
    assert [relation.name for relation in relations] == ["above-by-put"]
    features = {"y": 0.5, "height": 0.05, "top": "flat", "shade": 0.5}
    scene = {name: {"x": x, "z": 0.025, **features} for name, x in (("a", 0.5), ("b", 0.2))}
    plan = model.plan(scene, {"b": {"x": 0.5, "y": 0.5, "z": 0.055}})
    assert plan.status == "unknown"
    assert "the position of b relative to a" in plan.reason


@pytest.mark.parametrize("seed", range(3))
def test_rare_change_that_no_skill_causes_is_not_a_fluent(seed):
    class RandomlyChangingBlocks(Blocks):
        def execute(self, *action):
            super().execute(*action)
            for features in self.object_features.values():
                if self.rng.random() < 0.003:
                    features["top"] = "flat" if features["top"] == "round" else "round"

    assert learn_fluent_names(RandomlyChangingBlocks.log(800, seed)) == ["above-by-put"]


class Baskets(Trays):
    """Baskets hang on a wall. Two pieces on the floor can have the offset of a piece in one."""

    skills: ClassVar = {"fill": 2}

    def create_objects(self, size):
        for index in range(2):
            self.object_features[f"basket{index}"] = {
                "x": 2.0 + index,
                "y": self.rng.random(),
                "z": self.rng.uniform(0.3, 0.9),
                "kind": "tray",
                "grain": self.rng.normal(0, 2),
            }
        for index in range(size):
            self.object_features[f"piece{index}"] = {
                **self.sample_free_position(),
                "z": 0.02,
                "kind": "piece",
                "grain": self.rng.normal(1, 2),
            }

    def fill(self, name, basket):
        categories = [self.object_features[argument]["kind"] for argument in (name, basket)]
        if categories == ["piece", "tray"] and not self.on and self.sample_success(0.1):
            self.place_on(name, basket, 0.0, 0.1)


@pytest.mark.parametrize("seed", range(5))
def test_relation_from_few_placements_holds_only_for_their_categories(seed):
    log = Baskets.log(800, seed, purpose=0)
    trajectories, fluents = learn_fluents(log)
    fluent_values = fluents.classify(trajectories.matrices)
    categories = log.observations.columns["kind"][log.observations.rows]
    reference_categories = np.take_along_axis(categories, fluent_values.reference_indices, 1)
    has_relation = fluent_values.relation_indices == 0
    assert set(reference_categories[has_relation]) == {"tray"}
    assert set(categories[has_relation]) == {"piece"}
