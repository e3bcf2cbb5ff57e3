import json
from pathlib import Path

import pytest

import deepsym
from tests.support.worlds import Blocks


def test_learn_joins_logs_and_prints_a_summary(run_cli):
    deepsym.write_log(Blocks.log(200, seed=1), "one.csv")
    deepsym.write_log(Blocks.log(200, seed=2), "two.parquet")
    result = run_cli("learn", "one.csv", "two.parquet", "-o", "new/model")
    model = deepsym.load("new/model")
    assert "400 interactions" in result.stdout
    assert f"Held-out accuracy: {model.summary.accuracy:.1%}" in result.stdout
    assert all(predicate.name in result.stdout for predicate in model.rules.predicates)
    assert "reading the log" in result.stderr
    assert "reading the log" not in result.stdout


@pytest.mark.parametrize("output_path", ["scene.json", "scene.json/model", "."])
def test_learn_rejects_an_unusable_output_directory_before_reading(run_cli, output_path):
    before = Path("scene.json").read_bytes()
    result = run_cli("learn", "absent.csv", "-o", output_path, status=1)
    assert output_path in result.stderr
    assert "absent.csv" not in result.stderr
    assert Path("scene.json").read_bytes() == before


def test_show_and_rename_do_not_interpret_markup(run_cli, on_predicate, blocks_model):
    name = "[bold]on[/]:smile:"
    run_cli("rename", "model", f"{on_predicate}={name}", "-o", "renamed")
    assert f"a is {name} b" in run_cli("show", "renamed").stdout
    assert name not in run_cli("show", "model").stdout
    run_cli("rename", "model", f"{on_predicate}=on\x1b[2J")
    assert "on\\x1b[2J" in run_cli("show", "model").stdout
    description = json.loads(run_cli("show", "renamed", "--json").stdout)
    assert name in [symbol["name"] for symbol in description["symbols"]]
    assert len(description["rules"]) == len(blocks_model.rules.operators)


@pytest.mark.parametrize("dialect", ["ppddl", "pddl", "strips"])
def test_export_prints_one_dialect(run_cli, blocks_model, dialect):
    assert run_cli("export", "model", "--dialect", dialect).stdout == blocks_model.domain(dialect)


def test_export_writes_domains_and_problems(run_cli, blocks_model):
    result = run_cli(
        "export", "model", "-o", "pddl", "--scene", "scene.json", "--goal", "tower.json"
    )
    files = result.stdout.split()
    assert sorted(map(Path, files)) == sorted(Path("pddl").iterdir())
    assert len(files) == 6
    scenes = map(deepsym.read_scene, ["scene.json", "tower.json"])
    assert Path("pddl/problem.pddl").read_text() == blocks_model.problem(*scenes, "pddl")


def test_a_goal_is_a_scene_a_formula_or_a_file(run_cli, on_predicate):
    formula = f"(and ({on_predicate} a b) ({on_predicate} b c))"
    Path("(1) goal.txt").write_text(f"; a tower\r\n{formula}", encoding="utf-8-sig")
    for goal in ("tower.json", formula, "(1) goal.txt"):
        plan = json.loads(run_cli("plan", "model", "scene.json", "--goal", goal, "--json").stdout)
        assert plan["actions"] == [["put", "b", "c"], ["put", "a", "b"]]
        assert plan["probability"] == pytest.approx(0.81, abs=0.1)


def test_no_plan_is_a_failure_with_no_result(run_cli, on_predicate):
    result = run_cli("plan", "model", "scene.json", "--goal", f"({on_predicate} a d)", status=1)
    assert not result.stdout
    assert "impossible" in result.stderr
    options = ("--goal", "tower.json", "--avoid", f"({on_predicate} b c)", "--json")
    result = run_cli("plan", "model", "scene.json", *options, status=1)
    assert json.loads(result.stdout)["status"] == "impossible"


@pytest.mark.parametrize(
    ("command", "expected_text"),
    [
        ("show nowhere", "nowhere is not a model directory"),
        ("inspect absent.csv", "absent.csv"),
        ("learn absent.csv -o fresh", "absent.csv"),
        ("rename model nothing=x", "The symbols are"),
        ("rename model nothing", "OLD=NEW"),
        ("export model --dialect lisp", "ppddl, pddl, strips"),
        ("export model --scene scene.json", "--goal"),
        ("export model --goal tower.json", "--scene"),
        ("plan model absent.json --goal tower.json", "absent.json"),
        ("plan model scene.json --goal absent.txt", "neither a file nor a formula"),
        ("plan model scene.json --goal (flying)", "The choices are"),
        ("plan model scene.json --goal tower.json --deadline 0", "positive"),
        ("report model -o scene.json", "is not a report"),
        ("report model --run scene.json", "no steps"),
        ("collect --robot nobody", "tabletop"),
        ("collect --robot absent:make", "No module named 'absent'"),
        ("collect --robot user_robots:absent", "Simulator"),
        ("collect --robot user_robots:fail_to_connect", "no response"),
        ("collect --robot user_robots:Simulator --gui", "gui"),
        ("collect --robot user_robots:Simulator -o scene.json", "scene.json"),
        ("run model --robot user_robots:FailingCamera --goal tower.json", "user_robots.py, line"),
    ],
)
def test_an_error_prints_one_message(run_cli, command, expected_text):
    result = run_cli(*command.split(), status=1)
    (message,) = [
        line for line in result.stderr.splitlines() if line not in ("connecting", "reading the log")
    ]
    assert message.startswith("error: ")
    assert expected_text in message
    assert not result.stdout
