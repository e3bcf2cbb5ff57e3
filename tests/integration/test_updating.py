from dataclasses import replace

import pytest

import deepsym
from affordance.pipeline import learn_symbolic_model
from deepsym import Episode, Log
from planner.core.semantics import find_applicable_operator
from tests.support.changed_worlds import (
    DARK,
    LIGHT,
    Polished,
    PolishedAllOver,
    Shaky,
    collect_preconditions,
    create_two_block_scene,
    predict_put_probability,
    update_symbolic_model,
)
from tests.support.worlds import Blocks


@pytest.fixture(scope="module")
def old_model(blocks_model):
    return blocks_model.rename({"above-by-put": "on"})


@pytest.fixture(scope="module")
def new_model(old_model, tmp_path_factory):
    """`old_model` after an update in which dark blocks slip, saved and loaded."""
    model_directory = tmp_path_factory.mktemp("polished") / "model"
    deepsym.learn(Polished.log(200, seed=5), update=old_model).save(model_directory)
    return deepsym.load(model_directory)


def get_predicate_names(model):
    return {predicate.name for predicate in model.rules.predicates}


def compute_plan_probability(model, shade):
    return model.plan(create_two_block_scene(shade, shade), "(on a b)").probability


@pytest.mark.parametrize("get_probability", [predict_put_probability, compute_plan_probability])
def test_update_revises_only_the_drifted_probabilities(old_model, new_model, get_probability):
    assert get_probability(new_model, DARK) < 0.1 < get_probability(old_model, DARK)
    expected = get_probability(old_model, LIGHT)
    assert get_probability(new_model, LIGHT) == pytest.approx(expected, abs=0.03)


def test_update_keeps_the_predicates_and_the_unaffected_operators(old_model, new_model):
    assert get_predicate_names(old_model) < get_predicate_names(new_model)
    stacking_operators = [
        operator
        for operator in old_model.rules.operators
        if any(("on", "?a", "?b") in outcome.add for outcome in operator.outcomes)
    ]
    old_preconditions = collect_preconditions(old_model.rules.operators)
    new_preconditions = collect_preconditions(new_model.rules.operators)
    assert old_preconditions - new_preconditions == collect_preconditions(stacking_operators)


def test_stale_scenes_are_reported_and_persist_across_updates(new_model):
    assert "of put were left out" in " ".join(new_model.summary.gaps)
    stale_scenes = new_model.symbolic_model.stale_scenes
    assert stale_scenes
    next_model = update_symbolic_model(new_model, Polished.log(20, seed=6))
    assert next_model.symbolic_model.stale_scenes == stale_scenes


def test_monitor_and_recall_use_the_updated_rules(old_model, new_model):
    world = Blocks(10**6, 3)
    world.object_features["a"]["shade"] = DARK
    world.object_features["b"]["top"] = "flat"
    world.is_deterministic = True
    before = world.observe()
    world.put("a", "b")
    assert not old_model.check(before, "put(a, b)", world.observe()).alarm
    assert new_model.check(before, "put(a, b)", world.observe()).alarm

    operator, _ = find_applicable_operator(
        new_model.rules, sorted(before), new_model.symbols(before), ("put", "a", "b")
    )
    transitions = new_model.recall(operator, 50)
    assert transitions
    assert all(transition.after[transition.action[1]]["z"] < 0.045 for transition in transitions)


@pytest.mark.parametrize("seed", range(5, 9))
def test_one_predicate_explains_drift_in_both_arguments(blocks_model, seed):
    model = update_symbolic_model(blocks_model, PolishedAllOver.log(200, seed, length=10))
    previous_count = len(blocks_model.symbolic_model.abstraction.linear_predicates)
    assert len(model.symbolic_model.abstraction.linear_predicates) == previous_count + 1
    assert predict_put_probability(model, DARK, LIGHT) < 0.1
    assert predict_put_probability(model, LIGHT, DARK) < 0.1
    assert predict_put_probability(model, LIGHT) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("seed", range(5, 8))
def test_update_without_drift_only_adds_samples(blocks_model, seed):
    model = update_symbolic_model(blocks_model, Blocks.log(200, seed))
    expected = collect_preconditions(blocks_model.rules.operators)
    assert collect_preconditions(model.rules.operators) == expected
    assert not model.symbolic_model.stale_scenes


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_long_log_corrects_a_short_one_without_marking_it_stale(seed):
    short_log = Blocks.log(120, seed)
    model = deepsym.Model({"knowledge": learn_symbolic_model(short_log, 0), "memory": short_log})
    model = update_symbolic_model(model, Blocks.log(4000, seed + 10))
    assert predict_put_probability(model, LIGHT) == pytest.approx(0.9, abs=0.04)
    assert len(model.symbolic_model.stale_scenes) <= 1


def test_log_of_only_drifted_objects_leaves_the_others_unchanged(blocks_model):
    class DroppingBlocks(Blocks):
        def put(self, name, base):
            if name not in self.on.values() and base not in self.on.values():
                self.drop(name)

    def sample_episode(seed):
        world = DroppingBlocks(seed)
        world.object_features["a"]["top"] = "round"
        world.object_features["b"]["top"] = "flat"
        before = world.observe()
        world.put("a", "b")
        return Episode([before, world.observe()], [("put", "a", "b")])

    model = update_symbolic_model(blocks_model, Log.of(map(sample_episode, range(100))))
    assert predict_put_probability(model, LIGHT, top="round") < 0.1
    assert predict_put_probability(model, LIGHT) == pytest.approx(0.9, abs=0.04)


def test_broken_skill_loses_its_operators_in_states_that_became_unreachable(blocks_model):
    class BrokenBlocks(Blocks):
        def put(self, name, base):
            pass

    model = update_symbolic_model(blocks_model, BrokenBlocks.log(300, seed=5))
    skills = {operator.skill for operator in model.rules.operators if not operator.is_no_op}
    assert skills == {"take"}
    repaired_model = update_symbolic_model(model, Blocks.log(400, seed=6))
    assert predict_put_probability(repaired_model, LIGHT) == pytest.approx(0.9, abs=0.1)


def test_model_without_stored_stale_scenes_stays_revised(blocks_model):
    model = update_symbolic_model(blocks_model, Polished.log(400, seed=5))
    symbolic_model = replace(model.symbolic_model, stale_scenes=())
    model = deepsym.Model({"knowledge": symbolic_model, "memory": model.log})
    model = update_symbolic_model(model, Polished.log(20, seed=6))
    assert predict_put_probability(model, DARK) < 0.1


def test_whole_rule_drifts_within_one_long_episode(blocks_model):
    model = update_symbolic_model(blocks_model, Shaky.log(400, seed=5, length=400))
    probability = predict_put_probability(model, DARK)
    assert probability == pytest.approx(0.4, abs=0.12)
    assert predict_put_probability(model, LIGHT) == probability


def test_small_updates_accumulate_evidence_of_drift_that_a_later_update_reverts(blocks_model):
    model = blocks_model
    probabilities = []
    for seed in range(5, 12):
        model = update_symbolic_model(model, Polished.log(20, seed, length=10))
        probabilities.append(predict_put_probability(model, DARK))
    assert probabilities[0] > 0.8
    assert max(probabilities[-2:]) < 0.1

    model = update_symbolic_model(model, Blocks.log(200, seed=25, length=10))
    assert predict_put_probability(model, DARK) == pytest.approx(0.9, abs=0.1)


@pytest.mark.parametrize(("retry_count", "min_probability"), [(2, 0.95), (6, 0.9)])
def test_retries_on_one_stuck_block_discard_no_rule(blocks_model, retry_count, min_probability):
    world = Blocks(10**6, 3)
    upper, lower = world.object_features["a"], world.object_features["b"]
    upper["top"] = lower["top"] = "flat"
    world.place_on("a", "b", (upper["height"] + lower["height"]) / 2)
    scenes = [world.observe() for _ in range(retry_count + 1)]
    log = Log.of([Episode(scenes, [("take", "a")] * retry_count)])

    prediction = update_symbolic_model(blocks_model, log).predict(world.observe(), "take(a)")[0]

    assert prediction.deleted
    assert prediction.probability > min_probability


def test_summary_lists_the_skills_that_are_untested_since_the_drift(blocks_model):
    def update_with_put_only(world_class):
        episodes = world_class.log(300, seed=5, length=1).episodes()
        log = Log.of(episode for episode in episodes if episode.actions[0][0] == "put")
        return update_symbolic_model(blocks_model, log)

    assert "hardly tries take." in update_with_put_only(Polished).summary.gaps[-1]
    assert "hardly tries" not in " ".join(update_with_put_only(Blocks).summary.gaps)


def test_drift_that_depends_on_two_features_gets_a_predicate(blocks_model):
    class GlazedBlocks(Polished):
        def slips(self, name, base):
            features = self.object_features[name]
            return features["shade"] + 20 * features["height"] > 1.7

    log = deepsym.collect(GlazedBlocks(), 120, explore="retest", start=blocks_model)
    model = update_symbolic_model(blocks_model, log)

    def predict_success(shade, height):
        scene = create_two_block_scene(shade)
        scene["a"] |= {"height": height, "z": height / 2}
        outcomes = model.predict(scene, "put(a, b)")
        return sum(outcome.probability for outcome in outcomes if outcome.added)

    assert predict_success(0.95, 0.05) < 0.1
    assert predict_success(0.4, 0.078) < 0.1
    assert predict_success(0.75, 0.035) == pytest.approx(0.9, abs=0.05)
    assert predict_success(0.1, 0.068) == pytest.approx(0.9, abs=0.05)
