from collections import Counter
from itertools import pairwise
from typing import ClassVar

import numpy as np
import pytest

from deepsym import DeepsymError, collect, read_log
from tests.support.collection import interrupt_at, list_actions
from tests.support.worlds import Blocks


class Stairs:
    """Facts only, and no reset. Only the next step can be climbed, and only the top one rings."""

    skills: ClassVar = {"climb": 1, "fall": 0, "ring": 1, "toss": 0}
    steps = "abcde"

    def __init__(self):
        self.step_index = 0
        self.is_rung = False
        self.is_heads = False
        self.rng = np.random.default_rng(0)
        self.event_counts = Counter()

    def observe(self):
        facts = [("at", self.steps[self.step_index]), ("top", "e")]
        facts += [("next", *pair) for pair in pairwise(self.steps)]
        return {"@facts": facts + [("rung",)] * self.is_rung + [("heads",)] * self.is_heads}

    def execute(self, skill, step=None):
        self.event_counts[skill] += 1
        if skill == "climb" and self.steps.index(step) == self.step_index + 1:
            self.step_index += 1
        elif skill == "fall":
            self.step_index = max(self.step_index - 2, 0)
        elif skill == "ring" and step == self.steps[self.step_index] == "e":
            self.is_rung = not self.is_rung
            self.event_counts["rang"] += 1
        elif skill == "toss":
            self.is_heads = self.rng.random() < 0.5
        self.event_counts["top"] += self.step_index == 4


@pytest.fixture(scope="module")
def stairs_log():
    return collect(Stairs(), 150, explore="curious", stop_early=False)


def test_explorer_reaches_rare_effect_and_avoids_pure_noise():
    curious_robot, random_robot, curve = Stairs(), Stairs(), []
    collect(curious_robot, 230, explore="curious", on_stage=curve.append, stop_early=False)
    collect(random_robot, 230)
    assert curious_robot.event_counts["rang"] >= 8 > 2 >= random_robot.event_counts["rang"]
    assert curious_robot.event_counts["toss"] < 0.8 * random_robot.event_counts["toss"]
    assert [stage.interactions for stage in curve] == [15, 30, 45, 67, 101, 151, 227]
    assert curve[-1].information < curve[1].information / 2
    assert "rules explain" in str(curve[-1])


def test_explorer_stops_early_after_convergence():
    class Lamp:
        skills: ClassVar = {"flip": 0}
        is_lit = False

        def observe(self):
            return {"@facts": [("lit",)] * self.is_lit + [("lamp", "a")]}

        def execute(self, skill):
            self.is_lit = not self.is_lit

    assert 30 <= len(list_actions(collect(Lamp(), 1000, explore="curious"))) <= 151


def test_same_seed_gives_same_log():
    assert collect(Stairs(), 50, explore="curious") == collect(Stairs(), 50, explore="curious")


def test_goal_biases_exploration_and_unusable_goal_is_reported(stairs_log, caplog):
    def count_top_visits(goal):
        robot = Stairs()
        collect(robot, 40, explore="curious", start=stairs_log, goal=goal)
        return robot.event_counts["top"]

    assert count_top_visits("(at e)") > count_top_visits("(at a)") + 10
    assert not caplog.text
    collect(Stairs(), 3, explore="curious", start=stairs_log, goal="(flying e)")
    assert "never pursued" in caplog.text and "flying" in caplog.text


@pytest.mark.parametrize("explore", ["random", "curious"])
def test_avoided_formula_never_holds_in_true_state(blocks_model, explore, tmp_path):
    height_counts = Counter()

    class InstrumentedBlocks(Blocks):
        def execute(self, *action):
            super().execute(*action)
            has_three_levels = any(base in self.on for base in self.on.values())
            height_counts[1 + bool(self.on) + has_three_levels] += 1

    [relation] = (
        predicate.name
        for predicate in blocks_model.rules.predicates
        if predicate.kind == "fluent" and predicate.arity == 2
    )
    blocks_model.save(tmp_path / "model")
    avoid = f"(exists (?a ?b ?c) (and ({relation} ?a ?b) ({relation} ?b ?c)))"
    log = collect(InstrumentedBlocks(), 55, explore=explore, start=tmp_path / "model", avoid=avoid)
    assert len(list_actions(log)) == 55
    assert height_counts[2] > 15 and not height_counts[3]
    collect(InstrumentedBlocks(), 55)
    assert height_counts[3]


def test_collection_fails_without_motion_if_no_action_is_safe(stairs_log):
    robot = Stairs()
    with pytest.raises(DeepsymError, match="no action keeps clear"):
        collect(robot, 10, explore="curious", start=stairs_log, avoid="(top e)")
    assert not robot.event_counts


@pytest.mark.parametrize("robot_type", [Stairs, Blocks])
def test_interrupted_run_resumes_with_every_step(tmp_path, robot_type):
    output_path = tmp_path / "log.parquet"
    with pytest.raises(KeyboardInterrupt):
        collect(robot_type(), 36, explore="curious", out=output_path, progress=interrupt_at(20))
    prefix = list_actions(read_log(tmp_path / "log.parquet.partial"))
    with pytest.raises(DeepsymError, match="curious"):
        collect(robot_type(), 36, out=output_path)
    curve = []
    log = collect(robot_type(), 36, explore="curious", out=output_path, on_stage=curve.append)
    actions = list_actions(log)
    assert (len(prefix), len(actions), actions[:20]) == (20, 36, prefix)
    assert [stage.interactions for stage in curve] == [35]


def test_large_scene_with_intermittent_observations_is_explored():
    class OccludedBlocks(Blocks):
        def observe(self):
            scene = super().observe()
            return {name: features for name, features in scene.items() if self.rng.random() > 0.1}

    assert len(list_actions(collect(OccludedBlocks(size=20), 29, explore="curious"))) == 29


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"explore": "boldly"}, "'random', 'curious' or 'retest'"),
        ({"goal": "(at e)"}, "only curious"),
        ({"explore": "curious", "goal": 3}, "a scene or a formula"),
        ({"explore": "curious", "workers": 2}, "one worker only"),
        ({"explore": "curious", "avoid": "(at e)"}, "avoid needs start"),
        ({"explore": "retest"}, "retest needs start"),
        ({"explore": "retest", "goal": "(at e)"}, "only curious"),
        ({"start": "absent.csv"}, "have a use for start"),
        ({"explore": "curious", "start": "absent.csv"}, "absent.csv"),
    ],
)
def test_invalid_options_are_rejected_before_motion(options, message):
    robot = Stairs()
    with pytest.raises(DeepsymError, match=message):
        collect(robot, 5, **options)
    assert not robot.event_counts
