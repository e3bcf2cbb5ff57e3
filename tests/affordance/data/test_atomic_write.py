import pytest

from affordance.data.atomic_write import replace_atomically
from planner.core.errors import DeepsymError


def test_failed_write_keeps_the_old_file_and_no_temporary_files(tmp_path):
    (tmp_path / "log.csv").write_text("old")
    with (
        pytest.raises(KeyboardInterrupt),
        replace_atomically(tmp_path / "log.csv") as temporary_path,
    ):
        temporary_path.write_text("half")
        raise KeyboardInterrupt
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"log.csv": "old"}


def test_directory_replaces_an_existing_directory_entirely(tmp_path):
    for name in ("old", "new"):
        with replace_atomically(tmp_path / "deep" / "model") as temporary_path:
            temporary_path.mkdir()
            (temporary_path / name).write_text(name)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["deep", "model", "new"]


def test_file_does_not_replace_a_directory(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "kept").touch()
    with (
        pytest.raises(DeepsymError, match=r"cannot write .*model"),
        replace_atomically(tmp_path / "model") as temporary_path,
    ):
        temporary_path.write_text("new")
    assert (tmp_path / "model" / "kept").exists()
