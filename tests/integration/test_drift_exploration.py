from functools import partial

import pytest

from deepsym import DeepsymError, collect, read_log
from tests.support.changed_worlds import (
    DARK,
    LIGHT,
    IcyPucks,
    PolishedAllOver,
    Pucks,
    WearingPucks,
    collect_preconditions,
    learn_symbolic_only,
    predict_put_probability,
    predict_slide_probability,
    update_symbolic_model,
)
from tests.support.collection import interrupt_at, list_actions
from tests.support.worlds import Blocks, Kitchen

collect_retest = partial(collect, explore="retest")


class UnstableRoundBlocks(Blocks):
    """A block with a round top now slips off its base with probability 0.5."""

    def sample_success(self, probability):
        is_unstable = self.held_top == "round" and not self.is_deterministic
        return super().sample_success(0.5 if is_unstable else probability)

    def put(self, name, base):
        self.held_top = self.object_features[name]["top"]
        super().put(name, base)


def count_round_on_flat(log):
    return sum(
        [scene[name]["top"] for name in action[1:]] == ["round", "flat"]
        for episode in log.episodes()
        for scene, action in zip(episode.scenes, episode.actions, strict=False)
    )


@pytest.fixture(scope="module")
def pucks_model():
    return learn_symbolic_only(Pucks)


@pytest.mark.parametrize("seed", range(3))
def test_retest_concentrates_on_changed_operator(blocks_model, seed):
    robot = UnstableRoundBlocks()
    log = collect_retest(robot, 120, start=blocks_model, seed=seed, stop_early=False)
    random_log = collect(UnstableRoundBlocks(), 120, seed=seed)
    assert count_round_on_flat(log) > 60 > 20 > count_round_on_flat(random_log)
    model = update_symbolic_model(blocks_model, log)
    assert predict_put_probability(model, LIGHT, top="round") == pytest.approx(0.5, abs=0.15)
    assert predict_put_probability(model, LIGHT) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("seed", range(3))
def test_retest_finds_changed_objects_that_had_no_predicate(blocks_model, seed):
    log = collect_retest(PolishedAllOver(), 100, start=blocks_model, seed=seed)
    model = update_symbolic_model(blocks_model, log)
    assert predict_put_probability(model, DARK, LIGHT) < 0.1
    assert predict_put_probability(model, LIGHT, DARK) < 0.1
    assert predict_put_probability(model, LIGHT) == pytest.approx(0.9, abs=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_retest_without_drift_stops_early_and_changes_no_precondition(blocks_model, seed):
    log = collect_retest(Blocks(), 1000, start=blocks_model, seed=seed)
    assert 30 <= len(list_actions(log)) < 100
    assert {action[0] for action in list_actions(log)} == {"put", "take"}
    model = update_symbolic_model(blocks_model, log)
    expected = collect_preconditions(blocks_model.rules.operators)
    assert collect_preconditions(model.rules.operators) == expected


def test_higher_success_rate_on_first_use_is_not_drift():
    model = learn_symbolic_only(WearingPucks)
    assert len(list_actions(collect_retest(WearingPucks(), 200, start=model))) < 60
    log = collect(WearingPucks(), 60, episode_length=1)
    assert not update_symbolic_model(model, log).symbolic_model.stale_scenes


@pytest.mark.parametrize("seed", range(3))
def test_small_change_is_detected_from_displacements(pucks_model, seed):
    log = collect_retest(IcyPucks(), 100, start=pucks_model, seed=seed)
    model = update_symbolic_model(pucks_model, log)
    assert predict_slide_probability(model) == pytest.approx(0.8, abs=0.1)
    expected = predict_slide_probability(pucks_model, "wheels")
    assert predict_slide_probability(model, "wheels") == pytest.approx(expected, abs=0.02)


def test_few_longer_displacements_mark_old_samples_stale_without_any_failure(pucks_model):
    class SmoothPucks(Pucks):
        def glide(self, name):
            return 1, 0.2

    changed_log = SmoothPucks.log(32, purpose=0, length=2)
    assert update_symbolic_model(pucks_model, changed_log).symbolic_model.stale_scenes
    unchanged_log = Pucks.log(400, seed=1, purpose=0, length=2)
    assert not update_symbolic_model(pucks_model, unchanged_log).symbolic_model.stale_scenes


def test_robot_without_reset_or_allows_is_retested(blocks_model):
    class MinimalRobot:
        def __init__(self, environment):
            self.skills = environment.skills
            self.observe = environment.observe
            self.execute = environment.execute

    class BrokenPutBlocks(Blocks):
        def put(self, name, base):
            pass

    robot = MinimalRobot(BrokenPutBlocks(3, 6))
    log = collect_retest(robot, 60, start=blocks_model, stop_early=False)
    assert len(log.names) == 4
    assert predict_put_probability(update_symbolic_model(blocks_model, log), LIGHT) == 0


def test_newly_declined_skill_is_detected(blocks_model):
    class DecliningBlocks(Blocks):
        def allows(self, skill, *objects):
            return skill != "put"

    log = collect_retest(DecliningBlocks(), 40, start=blocks_model)
    assert predict_put_probability(update_symbolic_model(blocks_model, log), LIGHT) == 0


def test_interrupted_retest_resumes_with_its_posterior(blocks_model, tmp_path):
    options = {"start": blocks_model, "out": tmp_path / "log.parquet", "stop_early": False}
    with pytest.raises(KeyboardInterrupt):
        collect_retest(UnstableRoundBlocks(), 55, progress=interrupt_at(45), **options)
    partial_log = read_log(tmp_path / "log.parquet.partial")
    log = collect_retest(UnstableRoundBlocks(), 55, **options)
    actions = list_actions(log)
    assert (len(actions), actions[:45]) == (55, list_actions(partial_log))
    assert count_round_on_flat(log) >= count_round_on_flat(partial_log) + 6


def test_physical_robot_is_reset_only_after_full_episodes(blocks_model):
    class PhysicalBlocks(UnstableRoundBlocks):
        simulated = False

    options = {"start": blocks_model, "episode_length": 10}
    assert len(collect_retest(PhysicalBlocks(), 40, **options).names) == 4
    assert len(collect_retest(UnstableRoundBlocks(), 40, **options).names) > 10


def test_avoid_excludes_tests_that_would_violate_it(blocks_model):
    class NeverStackedBlocks(Blocks):
        def execute(self, *action):
            super().execute(*action)
            assert not self.on

    avoid = "(exists (?a ?b) (above-by-put ?a ?b))"
    options = {"start": blocks_model, "stop_early": False}
    assert len(list_actions(collect_retest(NeverStackedBlocks(), 20, avoid=avoid, **options))) == 20
    with pytest.raises(DeepsymError, match="AssertionError"):
        collect_retest(NeverStackedBlocks(), 20, **options)


def test_model_of_another_robot_is_rejected(blocks_model):
    with pytest.raises(DeepsymError, match="none of the model's skills"):
        collect_retest(Kitchen(), 10, start=blocks_model)
