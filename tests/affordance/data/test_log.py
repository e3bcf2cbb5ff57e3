import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from affordance.data.log import DiscretizedSkill, Episode, Log
from planner.core.errors import DeepsymError

PUSH = Episode(
    [{"a": {"x": 0.0}, "@time": 10}, {"a": {"x": 1.0}, "@facts": ["near(a, wall)"]}],
    [("push", "a")],
    [[{"a": {"x": 0.25}, "@time": 10.5}, {"a": {"x": 0.5}}]],
)
PAINT = Episode(
    [{"p": {"colour": "red"}, "q": {"view": np.eye(2)}, "r": {}}, {"p": {"colour": "blue"}}],
    ["paint(p)"],
)


def test_frame_times_are_relative_to_the_skill_start():
    log = Log.of([PAINT, PUSH])
    assert log.frame_table.scene_index.tolist() == [2, 2]
    assert log.get_frames(2) == [{"a": {"x": 0.25}, "@time": 0.5}, {"a": {"x": 0.5}}]
    assert log.frame_table.observations.rows.shape[1] == log.observations.rows.shape[1]


def test_fact_arguments_are_objects_of_the_episode():
    assert Log.of([PUSH]).objects == [("a", "wall")]


def test_join_concatenates_and_select_is_its_inverse():
    log = Log.of([PUSH, PAINT, PUSH])
    assert Log.join([Log.of([PUSH]), Log.of([]), Log.of([PAINT, PUSH])]) == log
    parts = [log.select([0]), log.select([]), log.select(np.array([False, True, True]))]
    assert Log.join(parts) == log
    assert Log.of(log.select([1, 0]).episodes()) == Log.of([PAINT, PUSH])
    assert log.select([1]).frame_table is None
    assert log.select([2, 1]).names == ["2", "1"]


@pytest.mark.parametrize(
    ("other", "expected_pattern"),
    [
        (Log.of([Episode([{"a": {"colour": 3}}], [])]), "'colour' is text in the log but a number"),
        (Log.of([Episode([{}, {}], ["paint"])]), "gives the skill 'paint' 0 object"),
        (Log.of([], {"v": DiscretizedSkill("push", {"angle": 2})}), "Bin both alike"),
    ],
)
def test_join_rejects_inconsistent_logs(other, expected_pattern):
    with pytest.raises(DeepsymError, match=expected_pattern):
        Log.join([Log.of([PAINT], {"v": DiscretizedSkill("push", {"angle": 1})}), other])


@pytest.mark.parametrize(
    ("episode", "expected_pattern"),
    [
        (Episode([{}], ["wait"]), "need 2 scene"),
        (Episode([{}, {}], ["wait"], [[], []]), "one list of frames"),
        (Episode([{"a": {}}, {}], ["push(b)"]), r"step 0: push\(b\) acts on 'b'.*objects are: a"),
        (Episode([{"a": {}}, {}], ["push"]), r"push\(a\) at episode 0, step 0"),
        (Episode([{"a": {}}, {}], [None]), "write each action"),
        (Episode([[1, 2]], []), "this is a list"),
        (Episode([{3: {}}], []), "must be text"),
        (Episode([{"a": [0.1, 0.2]}], []), "object 'a': give its features by name"),
        (
            Episode([{"a": {"w": 1}}, {"a": {"w": "wide"}}], ["wait"]),
            "step 1, object 'a': 'w' is text here",
        ),
        (
            Episode([{"a": {"v": np.eye(2)}, "b": {"v": np.eye(3)}}], []),
            "3 x 3 here, but an image of 2 x 2",
        ),
        (Episode([{"a": {"v": [[1], [1, 2]]}}], []), "differ in length"),
        (Episode([{"a": {"v": {"x": 1}}}], []), "a dict"),
        (Episode([{"a": {"v": np.zeros((1, 1, 1, 1))}}], []), "limit of 3 axes"),
        (Episode([{"a": {"y": "left"}}], []), "must be a number"),
        (Episode([{"@facts": "near(a, b)"}], []), "list of atoms"),
        (Episode([{"@facts": ["near(a)"]}], []), "predicate 'near'"),
        (Episode([{"a": {"x": 1, "X": 2}}], []), "two letter cases"),
        (Episode([{f"o{n}": {"x": n} for n in range(101)}], []), "101 objects with features"),
    ],
)
def test_error_names_the_invalid_episode(episode, expected_pattern):
    with pytest.raises(DeepsymError, match=f"(?=.*episode 1).*{expected_pattern}"):
        Log.of([PUSH, episode])


def test_frames_and_scenes_must_have_equal_feature_types():
    with pytest.raises(DeepsymError, match="text in the scenes, but a number in the frames"):
        Log.of([Episode(PAINT.scenes, PAINT.actions, [[{"p": {"colour": 1}}]])])


def test_objects_without_features_are_not_limited():
    scene = {f"o{index}": {} for index in range(500)} | {"hand": {"x": 1}}
    assert len(Log.of([Episode([scene], [])]).objects[0]) == 501


def test_log_module_does_not_import_polars():
    code = "import sys, affordance.data.log; print('polars' in sys.modules)"
    root = Path(__file__).parents[3]
    assert subprocess.check_output([sys.executable, "-c", code], cwd=root, text=True) == "False\n"
