import logging
from typing import NamedTuple

import numpy as np
import pytest

import deepsym
from affordance.data.log import Episode, Log
from planner.core.errors import DeepsymError
from tests.support.worlds import Blocks, Kitchen


class Transition(NamedTuple):
    before: dict
    action: tuple
    after: dict
    facts_changed: bool


def generate_transitions(world_class, count, size=7):
    """Yield nominal transitions, by default with more objects than any logged scene."""
    for index in range(count):
        if index % 20 == 0:
            world = world_class(5_000_000 + index, size)
        action = world.sample_effective_action() if index % 2 else world.random()
        before, facts = world.observe(), world.facts()
        world.execute(*action)
        yield Transition(before, action, world.observe(), facts != world.facts())


def shift_feature(scene, name, feature, offset):
    return {**scene, name: {**scene[name], feature: scene[name][feature] + offset}}


def measure_alarm_rates(model):
    """Return the alarm rates for nominal transitions and for three kinds of fault."""
    alarms = {"nominal": [], "displaced": [], "floating": [], "wrong_action": []}
    for before, action, after, facts_changed in generate_transitions(Blocks, 120):
        non_argument = next(name for name in after if name not in action)
        alarms["nominal"].append(model.check(before, action, after).alarm)
        displaced = shift_feature(after, non_argument, "y", 0.015)
        alarms["displaced"].append(
            model.check(before, action, displaced).objects == (non_argument,)
        )
        if facts_changed:
            floating = shift_feature(after, action[1], "z", 0.015)
            alarms["floating"].append(model.check(before, action, floating).alarm)
            alarms["wrong_action"].append(model.check(before, ("take", non_argument), after).alarm)
    return {name: np.mean(flags) for name, flags in alarms.items()}


def test_small_faults_raise_an_alarm_and_nominal_steps_do_not(blocks_model, tmp_path):
    blocks_model.save(tmp_path / "model")
    rates = measure_alarm_rates(deepsym.load(tmp_path / "model"))
    assert rates.pop("nominal") <= 0.02
    assert min(rates.values()) >= 0.97


def test_tracker_outliers_in_the_log_do_not_set_the_threshold(blocks_log):
    rng = np.random.default_rng(0)

    def corrupt_scene(scene):
        detected = {name: features for name, features in scene.items() if rng.random() > 0.01}
        for features in detected.values():
            if rng.random() < 0.005:
                features.update({axis: features[axis] + rng.normal(0, 0.3) for axis in "xyz"})
        return detected

    log = Log.of(
        Episode(list(map(corrupt_scene, episode.scenes)), episode.actions)
        for episode in blocks_log.episodes()
    )
    rates = measure_alarm_rates(deepsym.learn(log))
    assert rates.pop("nominal") <= 0.02
    assert min(rates.values()) >= 0.95


def test_heavy_tailed_placements_in_the_log_raise_no_alarm_and_hide_no_fault():
    class HeavyTailedBlocks(Blocks):
        def place_on(self, name, base, rise):
            super().place_on(name, base, rise)
            if self.rng.random() < 0.03:
                features = self.object_features[name]
                position = {axis: features[axis] + self.rng.normal(0, 0.009) for axis in "xy"}
                self.move(name, **position)

    model = deepsym.learn(HeavyTailedBlocks.log())
    stacking_transitions = [
        (before, action, after)
        for before, action, after, facts_changed in generate_transitions(Blocks, 80)
        if facts_changed
        and action[0] == "put"
        and after[action[1]]["z"] > after[action[1]]["height"]
    ]

    def measure_alarm_rate(offset):
        alarms = [
            model.check(before, action, shift_feature(after, action[1], "x", offset)).alarm
            for before, action, after in stacking_transitions
        ]
        return np.mean(alarms)

    assert measure_alarm_rate(0.011) <= 0.1
    assert measure_alarm_rate(0.05) >= 0.9


def test_a_result_has_the_expected_and_the_observed_values(blocks_model):
    world = Blocks(3, 4)
    world.is_deterministic = True
    world.object_features["b"]["top"] = "flat"
    before = world.observe()
    world.put("a", "b")
    after = shift_feature(world.observe(), "a", "z", 0.02)
    result = blocks_model.check(before, "put(a, b)", after)
    [anomaly] = result.findings
    assert (result.objects, result.surprise) == (("a",), anomaly.surprise)
    assert anomaly.expected["z"] == pytest.approx(world.object_features["a"]["z"], abs=0.004)
    assert anomaly.seen["z"] == pytest.approx(after["a"]["z"])
    assert "a: expected x" in str(result)


def test_a_missing_object_or_feature_is_no_fault(blocks_model):
    for before, action, after, _ in generate_transitions(Blocks, 10):
        first, second = [name for name in after if name not in action][:2]
        del after[first], after[second]["z"], before[action[1]]["shade"]
        assert not blocks_model.check(before, action, after).alarm


def test_a_feature_is_monitored_in_its_own_units():
    model = deepsym.learn(Kitchen.log(900))
    alarms = []
    for before, action, after, _ in generate_transitions(Kitchen, 40, size=6):
        alarms.append(model.check(before, action, after, false_alarms=0.005).alarm)
        faulty_scene = shift_feature(after, "hob", "power", 300)
        assert model.check(before, action, faulty_scene, 0.005).objects[0] == "hob"
    assert sum(alarms) <= 1


class SymbolicBlocks(Blocks):
    def observe(self):
        top_facts = [(features["top"], name) for name, features in self.object_features.items()]
        return {"@facts": [*self.facts(), *top_facts]}


def test_scenes_with_only_facts_are_monitored():
    model = deepsym.learn(SymbolicBlocks.log(1500))
    for before, action, after, _ in generate_transitions(SymbolicBlocks, 20):
        assert not model.check(before, action, after).alarm
        upper, lower = [name for name in "abcdefg" if name not in action][:2]
        faulty_scene = {"@facts": set(after["@facts"]) ^ {("on", upper, lower)}}
        assert {upper, lower} <= set(model.check(before, action, faulty_scene).objects)


def test_a_larger_scene_does_not_raise_the_false_alarm_rate(blocks_model):
    for size in (4, 18):
        alarms = [
            blocks_model.check(before, action, after, false_alarms=0.02).alarm
            for before, action, after, _ in generate_transitions(Blocks, 100, size)
        ]
        assert sum(alarms) <= 6


def test_a_log_too_small_for_the_rate_is_reported(caplog):
    model = deepsym.learn(Blocks.log(200))
    before, action, after, _ = next(generate_transitions(Blocks, 1))
    with caplog.at_level(logging.WARNING, "deepsym"):
        first_result = model.check(before, action, after)
        second_result = model.check(before, action, after)
    assert first_result.threshold == second_result.threshold
    assert caplog.text.count("too small for a false-alarm rate of 1%") == 1
    with pytest.raises(DeepsymError, match=r"too small for a false-alarm rate of 0\.1%"):
        model.check(before, action, after, false_alarms=0.001)
    with pytest.raises(DeepsymError, match="between 0 and 1"):
        model.check(before, action, after, false_alarms=5)
