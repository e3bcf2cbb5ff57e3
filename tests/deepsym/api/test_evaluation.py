import json
from dataclasses import asdict
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import binomtest

import deepsym
from affordance.data.log import Episode, Log
from affordance.monitoring.encoded_transition import EncodedTransition
from affordance.monitoring.transition_scores import restrict_to_observable, score_transitions
from deepsym.api.evaluation import Rate, evaluate
from planner.core.atoms import Outcome
from planner.core.errors import DeepsymError
from tests.support.worlds import Blocks


class BlocksWithTasks(Blocks):
    def task(self, seed, size=None):
        initial, goal = Blocks.task(seed, size or 4)
        self.object_features = initial.object_features
        self.on = initial.on
        self.rng = initial.rng
        return SimpleNamespace(goal=goal.observe(), facts=goal.facts())

    def reached(self, task):
        return self.facts() == task.facts


@pytest.mark.parametrize(
    ("count", "total"), [(0, 1), (1, 1), (19, 20), (0, 500), (250, 1000), (100, 100)]
)
def test_rate_has_wilson_interval(count, total):
    rate = Rate.from_counts(count, total)
    expected = tuple(binomtest(count, total).proportion_ci(method="wilson"))
    assert (rate.low, rate.high) == pytest.approx(expected)


def test_held_out_log_scores_high_and_log_with_reversed_actions_low(blocks_model, tmp_path):
    log = Blocks.log(200, seed=7)
    path = tmp_path / "held:out.csv"
    deepsym.write_log(log, path)
    score = evaluate(blocks_model, str(path))
    assert score.accuracy.total == 200
    assert score.accuracy.share > 0.88 > 0.7 > score.idle.share
    assert score.calibration_error < 0.08
    assert score.alarms.share < 0.03
    assert json.loads(json.dumps(asdict(score)))["accuracy"]["count"] == score.accuracy.count

    episodes = [Episode(episode.scenes, episode.actions[::-1]) for episode in log.episodes()]
    reversed_score = evaluate(blocks_model, Log.of(episodes))
    assert reversed_score.accuracy.share < 0.6
    assert reversed_score.calibration_error > 0.2
    assert reversed_score.alarms.share > 0.2


def test_batched_scores_equal_single_step_scores(blocks_model):
    rng = np.random.default_rng(0)
    symbolic_model = blocks_model.symbolic_model

    def corrupt_scene(scene, index):
        """Add a position error, and in every second scene drop one object and one feature."""
        corrupted = {name: dict(features) for name, features in scene.items()}
        corrupted["a"]["x"] += rng.choice([0, 0, 0.006, 0.02])
        if index % 2:
            del corrupted["b"]["top"], corrupted["c"]
        return corrupted

    episodes, steps = [], []
    for episode in Blocks.log(100, seed=3).episodes():
        scenes = [corrupt_scene(scene, index) for index, scene in enumerate(episode.scenes)]
        episodes.append(Episode(scenes, episode.actions))
        steps += zip(scenes, episode.actions, scenes[1:], strict=False)
    detector = blocks_model.monitor.outcome_detector
    scores = score_transitions(symbolic_model, detector, 0.02, Log.of(episodes))
    assert 10 < sum(score.alarm for score in scores) < 90
    for score, step in zip(scores, steps, strict=True):
        transition = EncodedTransition.from_scenes(symbolic_model, *step)
        before, after = transition.states
        expected = transition.expected_outcomes
        observed = {Outcome(after - before, before - after): 1}
        assert score.alarm == blocks_model.check(*step, 0.02).alarm
        assert score.expected == restrict_to_observable(symbolic_model, expected)
        assert {score.observed: 1} == restrict_to_observable(symbolic_model, observed)


def test_object_that_remains_unobserved_is_scored(blocks_model):
    scene = Blocks(size=3).observe()
    occluded_scene = {name: scene[name] for name in "bc"}
    episode = Episode([scene, occluded_scene, occluded_scene], ["take(b)", "take(a)"])
    assert evaluate(blocks_model, [episode]).idle.count == 2


def test_task_scores_are_equal_locally_and_on_cluster(blocks_model):
    from distributed import LocalCluster

    options = {"tasks": 3, "seed": 2, "sizes": [4, 5]}
    progress_calls = []
    score = evaluate(
        blocks_model,
        BlocksWithTasks(),
        progress=lambda *counts: progress_calls.append(counts),
        **options,
    )
    assert (score.success.count, score.false_claims, score.failures) == (3, 0, {})
    assert [(attempt.seed, attempt.size) for attempt in score.attempts] == [(2, 4), (3, 5), (4, 4)]
    assert progress_calls == [(0, 3), (1, 3), (2, 3), (3, 3)]
    assert json.loads(json.dumps(asdict(score)))["success"]["total"] == 3
    with LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        address = cluster.scheduler_address
        assert evaluate(blocks_model, BlocksWithTasks, cluster=address, **options) == score


def test_environment_decides_success(blocks_model):
    class NeverReached(BlocksWithTasks):
        def reached(self, task):
            return False

    class Motionless(BlocksWithTasks):
        def execute(self, *action):
            pass

    score = evaluate(blocks_model, NeverReached(), tasks=1, max_steps=12)
    assert (score.success.count, score.false_claims) == (0, 1)
    score = evaluate(blocks_model, Motionless(), tasks=1, max_steps=12)
    assert (score.success.count, score.false_claims, sum(score.failures.values())) == (0, 0, 1)


def test_robot_error_ends_evaluation(blocks_model):
    class Failing(BlocksWithTasks):
        def execute(self, *action):
            raise RuntimeError("joint 3 overheated")

    with pytest.raises(RuntimeError, match="overheated"):
        evaluate(blocks_model, Failing(), tasks=2)


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        (Blocks(), {}, "lacks reached"),
        (BlocksWithTasks(), {"workers": 2}, "one worker only"),
        (BlocksWithTasks(), {"tasks": 0}, "1 or more"),
        ("absent.csv", {}, "absent.csv"),
        (
            Log.of([Episode([Blocks().observe()] * 2, ["spin(a)"])]),
            {},
            "step 0: the model knows no skill 'spin'",
        ),
    ],
)
def test_invalid_arguments_are_reported(blocks_model, target, options, message):
    with pytest.raises(DeepsymError, match=message):
        evaluate(blocks_model, target, **options)
