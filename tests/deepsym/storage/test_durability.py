"""Writers under crashes, concurrent use and a full disk."""

import errno
import os
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import deepsym
from affordance.data.atomic_write import WriteError, create_write_error
from deepsym import DeepsymError, Journal
from deepsym.api.collection.checkpoints import CheckpointStore
from deepsym.storage.directory import MANIFEST, ModelDirectory, save_model
from planner.core.operators import Predicate
from tests.support.worlds import Blocks


def save_parts(directory, text):
    part = Predicate(text, 1, "static")
    save_model(directory, {"first": part, "second": part})


def read_parts(directory):
    opened = ModelDirectory.open(directory)
    return {opened.read(name, Predicate).name for name in ("first", "second")}


def list_files(directory):
    return sorted(path.relative_to(directory).as_posix() for path in directory.rglob("*"))


@contextmanager
def limit_file_size(byte_count):
    previous_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, previous_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, previous_limits)


def test_saving_keeps_open_files_and_the_working_directory(tmp_path, monkeypatch):
    save_parts(tmp_path / "model", "old")
    monkeypatch.chdir(tmp_path / "model")
    with Journal("run.jsonl") as journal:
        journal.start({"a": {"x": 0}})
        expected_files = list_files(tmp_path)
        save_parts(".", "new")
        journal.step("push(a)", {"a": {"x": 1}})
    assert deepsym.read_log("run.jsonl").actions == [("push", "a"), None]
    assert read_parts(Path.cwd()) == {"new"}
    assert list_files(tmp_path) == expected_files


@pytest.mark.parametrize("has_old_model", [True, False])
def test_a_crash_at_any_point_leaves_one_whole_model(tmp_path, monkeypatch, has_old_model):
    directory, snapshots = tmp_path / "model", []
    if has_old_model:
        save_parts(directory, "old")

    def snapshot_before(function):
        def call(*arguments):
            snapshots.append(shutil.copytree(directory, tmp_path / f"crash-{len(snapshots)}"))
            return function(*arguments)

        return call

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", snapshot_before(os.fsync))
        patch.setattr(Path, "replace", snapshot_before(Path.replace))
        save_parts(directory, "new")
    versions = [read_parts(snapshot) for snapshot in snapshots if (snapshot / MANIFEST).exists()]
    assert set(map(tuple, versions)) == ({("old",), ("new",)} if has_old_model else {("new",)})
    for snapshot in snapshots:
        save_parts(snapshot, "next")
        assert read_parts(snapshot) == {"next"}
        assert list_files(snapshot) == list_files(directory)


def test_a_model_replaced_after_loading_is_not_called_damaged(tmp_path):
    save_parts(tmp_path, "old")
    opened = ModelDirectory.open(tmp_path)
    save_parts(tmp_path, "new")
    with pytest.raises(DeepsymError, match="replaced after it was loaded"):
        opened.read("first", Predicate)


def test_a_full_disk_keeps_the_old_model_and_leaves_nothing_else(tmp_path):
    save_parts(tmp_path / "model", "old")
    expected_files = list_files(tmp_path)
    for name in ("model", "other"):
        with pytest.raises(WriteError, match=f"{name}: the disk is full"), limit_file_size(1000):
            save_parts(tmp_path / name, "long" * 1000)
    assert read_parts(tmp_path / "model") == {"old"}
    assert list_files(tmp_path) == expected_files


@pytest.mark.parametrize("name", ["log.csv", "log.parquet", "log.jsonl"])
@pytest.mark.parametrize("interaction_count", [5, 300])
def test_write_log_reports_a_full_disk(tmp_path, name, interaction_count):
    log = Blocks.log(interaction_count + 15)
    with (
        pytest.raises(WriteError, match=f"{tmp_path / name}: the disk is full"),
        limit_file_size(500),
    ):
        deepsym.write_log(log, tmp_path / name)
    assert not list_files(tmp_path)


def test_no_space_left_is_called_a_full_disk():
    error = create_write_error("log.csv", OSError(errno.ENOSPC, "No space left on device"))
    assert str(error) == "cannot write log.csv: the disk is full (No space left on device)"


def test_a_journal_on_a_full_disk_keeps_only_whole_scenes(tmp_path):
    scene = {name: {"x": 0.0} for name in "abcdef"}
    with Journal(tmp_path / "run.jsonl") as journal:
        journal.start(scene)
        journal.step("push(a)", scene)
        with (
            pytest.raises(WriteError, match="the disk is full"),
            limit_file_size(journal.path.stat().st_size + 300),
        ):
            journal.step("push(b)", scene)
        with pytest.raises(WriteError, match="the disk is full"):
            journal.see(scene)
    assert deepsym.read_log(journal.path) == deepsym.Log.of(
        [deepsym.Episode([scene, scene], ["push(a)"])]
    )


def test_two_journals_cannot_share_a_file(tmp_path):
    with Journal(tmp_path / "run.jsonl"), pytest.raises(DeepsymError, match="another journal"):
        Journal(tmp_path / "run.jsonl", resume=True)
    Journal(tmp_path / "run.jsonl", resume=True).close()


def test_two_stores_cannot_share_an_output(tmp_path):
    first, second = (
        CheckpointStore(tmp_path / "log.csv", {}, lambda count: None) for _ in range(2)
    )
    first.open()
    first.save_episode(0, Blocks.log(15))
    with pytest.raises(DeepsymError, match="another collector"):
        second.open()
    with pytest.raises(DeepsymError, match="another collector"):
        CheckpointStore(tmp_path / "log.csv", {}, lambda count: None)
    first.finish()
    with pytest.raises(DeepsymError, match="exists and is kept"):
        second.open()
    assert list_files(tmp_path) == ["log.csv"]


def test_a_killed_collector_releases_its_output(tmp_path):
    program = (
        "import os, pathlib, signal, sys; from deepsym.api.collection.checkpoints"
        " import CheckpointStore as Store;"
        "store = Store(pathlib.Path(sys.argv[1]), {}, int); store.open(); os.kill(os.getpid(), "
        "signal.SIGKILL)"
    )
    process = subprocess.run(
        [sys.executable, "-c", program, tmp_path / "log.csv"], cwd=Path(__file__).parents[2]
    )
    assert process.returncode == -signal.SIGKILL
    store = CheckpointStore(tmp_path / "log.csv", {}, lambda count: None)
    store.open()
    store.abort()
    assert not list_files(tmp_path)
