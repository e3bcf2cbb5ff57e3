import json
import os
import signal
import subprocess
import sys
from collections import Counter
from functools import partial

import pytest

from affordance.io import read_log, write_log
from deepsym.api.collection.collect import CollectionError, collect
from domains.puzzle import Puzzle
from planner.core.errors import DeepsymError
from tests.support.collection import interrupt_at, list_actions

collect_tabletop = partial(collect, "tabletop", 24, seed=5, episode_length=4)


class CountingRobot:
    """A physical robot without `reset`. It reuses one scene dictionary, and can fail mid-motion."""

    def __init__(self, failing_motion=None, error_type=RuntimeError):
        self.skills = {"raise": 1, "swap": 2}
        self.scene = {"a": {"z": 0.0}, "b": {"z": 0.0}, "locked": {"z": 0.0}}
        self.failing_motion = failing_motion
        self.error_type = error_type
        self.motion_count = 0
        self.is_stopped = False

    def observe(self):
        return self.scene

    def allows(self, skill, *objects):
        return "locked" not in objects

    def execute(self, skill, *objects):
        self.motion_count += 1
        for _ in range(2):
            self.scene[objects[0]]["z"] += 0.5
            yield self.scene
            if self.motion_count == self.failing_motion:
                raise self.error_type("joint 3 overheated")

    def stop(self):
        self.is_stopped = True


def count_executed_actions(log):
    return sum("locked" not in action for action in list_actions(log))


@pytest.fixture(scope="module")
def tabletop_log():
    return collect_tabletop(workers=1)


def test_log_depends_on_seed_and_not_on_worker_count(tabletop_log):
    assert tabletop_log.frame_table
    assert collect_tabletop(workers=2) == tabletop_log
    assert collect("puzzle", 20, seed=1, workers=1) != collect("puzzle", 20, seed=2, workers=1)


def test_cluster_produces_same_log_when_worker_is_killed(tabletop_log):
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        pids_to_kill = [cluster.workers[0].pid]

        def kill_worker(completed_count, total_count):
            if completed_count and pids_to_kill:
                os.kill(pids_to_kill.pop(), signal.SIGKILL)

        log = collect_tabletop(cluster=cluster.scheduler_address, progress=kill_worker)
    assert not pids_to_kill
    assert log == tabletop_log


def test_interrupt_keeps_whole_episodes_and_same_call_resumes(tmp_path, tabletop_log):
    output_path = tmp_path / "log.parquet"
    collect_to_file = partial(collect_tabletop, workers=1, out=output_path)
    with pytest.raises(KeyboardInterrupt):
        collect_to_file(progress=interrupt_at(16))
    assert len(list_actions(read_log(tmp_path / "log.parquet.partial"))) == 16
    with pytest.raises(DeepsymError, match="seed=5"):
        collect_to_file(seed=6)
    counts = []
    log = collect_to_file(progress=lambda count, total: counts.append(count))
    assert log == tabletop_log == read_log(output_path)
    assert counts == [16, 20, 24]
    assert list(tmp_path.iterdir()) == [output_path]


@pytest.mark.parametrize(("robot", "stored_name"), [("puzzle", "puzzle"), (Puzzle, "Puzzle")])
def test_checkpoint_with_released_settings_resumes(tmp_path, robot, stored_name):
    directory = tmp_path / "log.csv.partial"
    directory.mkdir()
    settings = {
        "robot": stored_name,
        "interactions": 30,
        "seed": 0,
        "frames": True,
        "explorer": "explore_randomly",
        "episode_length": 15,
        "avoid": None,
        "start": None,
    }
    (directory / ".settings").write_text(json.dumps(settings))
    write_log(collect(Puzzle(), 15), directory / "episode-000000.parquet")
    counts = []
    options = {"workers": 1, "out": tmp_path / "log.csv"}
    log = collect(robot, 30, progress=lambda count, total: counts.append(count), **options)
    assert counts == [15, 30]
    assert log == collect(Puzzle(), 30)


def test_collection_resumes_after_process_is_killed(tmp_path):
    output_path = tmp_path / "log.csv"
    script = (
        "import os, sys, deepsym\n"
        "kill = lambda count, total: count >= 30 and os.kill(os.getpid(), 9)\n"
        "deepsym.collect('puzzle', 50, workers=1, out=sys.argv[1], progress=kill)"
    )
    assert subprocess.run([sys.executable, "-c", script, output_path], check=False).returncode == -9
    counts = []
    log = collect(
        "puzzle", 50, workers=1, out=output_path, progress=lambda count, total: counts.append(count)
    )
    assert counts[0] == 30
    assert log == collect(Puzzle(), 50)


def test_declined_actions_are_logged_but_never_executed():
    robot = CountingRobot()
    log = collect(robot, 200)
    declined_counts = Counter("locked" in action for action in list_actions(log))
    assert robot.motion_count == declined_counts[False] >= 100
    assert declined_counts[True] > 30
    assert len(set(list_actions(log))) == 9
    for index, action in enumerate(log.actions):
        if action:
            name = action[1]
            displacement = log.get_scene(index + 1)[name]["z"] - log.get_scene(index)[name]["z"]
            frame_count = len(log.get_frames(index))
            assert (displacement, frame_count) == ((0, 0) if "locked" in action else (1, 2))
    assert collect(CountingRobot(), 5, frames=False).frame_table is None


@pytest.mark.parametrize(
    ("error_type", "expected_type"),
    [(RuntimeError, CollectionError), (KeyboardInterrupt, KeyboardInterrupt)],
)
def test_error_stops_physical_robot_and_keeps_finished_steps(tmp_path, error_type, expected_type):
    output_path = tmp_path / "log.parquet"
    robot = CountingRobot(failing_motion=17, error_type=error_type)
    with pytest.raises(expected_type, match="the same command resumes"):
        collect(robot, 40, out=output_path)
    assert robot.is_stopped
    partial_log = read_log(tmp_path / "log.parquet.partial")
    assert count_executed_actions(partial_log) == 16
    prefix = list_actions(partial_log)
    actions = list_actions(collect(CountingRobot(), 40, out=output_path))
    assert (len(actions), actions[: len(prefix)]) == (40, prefix)


def test_journal_truncated_at_any_offset_resumes(tmp_path):
    for offset in range(0, 1500, 53):
        output_path = tmp_path / f"{offset}.parquet"
        with pytest.raises(KeyboardInterrupt):
            collect(CountingRobot(), 6, out=output_path, progress=interrupt_at(5))
        [journal_path] = tmp_path.glob(f"{offset}.parquet.partial/*.jsonl")
        journal_path.write_bytes(journal_path.read_bytes()[:offset])
        assert len(list_actions(collect(CountingRobot(), 6, out=output_path))) == 6


def test_error_contains_log_when_there_is_no_output_file():
    with pytest.raises(CollectionError, match="overheated") as error_info:
        collect(CountingRobot(failing_motion=4), 40)
    assert count_executed_actions(error_info.value.log) == 3


def test_invalid_cluster_address_leaves_no_files(tmp_path):
    with pytest.raises(DeepsymError, match="tcp://HOST:PORT"):
        collect("puzzle", 30, cluster="nonsense://", out=tmp_path / "log.parquet")
    assert not list(tmp_path.iterdir())


def test_custom_explorer_chooses_actions():
    def alternate_objects(robot, episode, rng):
        return "raise", "ab"[len(episode.actions) % 2]

    log = collect(CountingRobot(), 3, explore=alternate_objects)
    assert list_actions(log) == [("raise", "a"), ("raise", "b"), ("raise", "a")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"out": "old.csv"}, "exists and is kept"),
        ({"out": "other.csv"}, "is in the way"),
        ({"out": "log.xlsx"}, "end its name in"),
        ({"out": "old.csv/log.csv"}, "cannot write"),
        ({"workers": 2}, "one worker only"),
        ({"workers": 0}, "1 or more"),
        ({"seed": -1}, "0 or more"),
    ],
)
def test_invalid_options_are_rejected_before_motion(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.csv").write_text("mine")
    (tmp_path / "other.csv.partial").mkdir()
    robot = CountingRobot()
    with pytest.raises(DeepsymError, match=message):
        collect(lambda: robot, 5, **options)
    assert robot.motion_count == 0
    assert (tmp_path / "old.csv").read_text() == "mine"
    assert len(list(tmp_path.iterdir())) == 2
