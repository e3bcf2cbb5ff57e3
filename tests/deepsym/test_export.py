import pytest

from deepsym.export import export_dialects, find_skipped_dialects
from experiments.written_domains import build_stacking_domain, build_stacking_task
from planner.core.errors import DeepsymError
from planner.pddl import writer
from planner.pddl.goal_parser import parse_goal

OBJECTS, STATE, _ = build_stacking_task(3, 0)
GENERAL_FILES = ["domain.pddl", "domain.ppddl", "problem.pddl", "problem.ppddl"]


def export_goal(output_directory, formula):
    domain = build_stacking_domain()
    return export_dialects(
        output_directory,
        lambda dialect: writer.write_domain(domain, dialect, parse_goal(formula, domain, None)),
        lambda dialect: writer.write_problem(
            domain, OBJECTS, STATE, parse_goal(formula, domain, OBJECTS), dialect
        ),
    )


def read_files(directory):
    return {path.name: path.read_text() for path in directory.iterdir()}


def test_an_unsupported_dialect_is_named_and_its_stale_files_are_deleted(tmp_path, caplog):
    assert find_skipped_dialects(export_goal(tmp_path, "(on obj0 obj1)")) == []
    (tmp_path / "notes.txt").write_text("unrelated")
    written_paths = export_goal(tmp_path, "(not (exists (?x) (and (ball ?x) (raised ?x))))")
    assert sorted(path.name for path in written_paths) == GENERAL_FILES
    assert set(read_files(tmp_path)) == {*GENERAL_FILES, "notes.txt"}
    assert "reach-goal" in read_files(tmp_path)["domain.pddl"]
    assert find_skipped_dialects(written_paths) == ["strips"]
    assert "no strips files were written" in caplog.text


def test_a_domain_is_not_written_without_its_problem(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "MAX_COMPLEMENT_ATOM_COUNT", 1)
    export_goal(tmp_path, "(on obj0 obj1)")
    assert sorted(read_files(tmp_path)) == GENERAL_FILES


def test_an_invalid_goal_changes_no_file(tmp_path):
    export_goal(tmp_path, "(on obj0 obj1)")
    expected_files = read_files(tmp_path)
    with pytest.raises(DeepsymError, match="unknown object"):
        export_goal(tmp_path, "(not (exists (?x) (and (ball ?x) (on ?x absent))))")
    assert read_files(tmp_path) == expected_files
