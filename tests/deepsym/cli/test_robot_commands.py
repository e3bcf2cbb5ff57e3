import json
import os
from functools import partial
from pathlib import Path

import pytest

import deepsym
from deepsym.runs import read_steps

RUN = ("run", "model", "--goal", "tower.json")
MOVING_COMMANDS = [RUN, (*RUN, "--seed", "0"), ("collect", "--interactions", "3"), ("check-robot",)]
SIMULATOR = ("--robot", "user_robots:Simulator")
HARDWARE = ("--robot", "user_robots:Hardware")


def read_events():
    return Path("events").read_text().split()


def test_collect_writes_a_log_that_inspect_reads(run_cli):
    result = run_cli("collect", *SIMULATOR, "--interactions", "40", "--workers", "1", "--json")
    assert json.loads(result.stdout) == {"log": "log.parquet", "interactions": 40, "episodes": 3}
    assert "collecting: 40 of 40" in result.stderr
    assert json.loads(run_cli("inspect", "log.parquet", "--json").stdout)["interactions"] == 40
    assert read_events()[-1] == "closed"


def test_run_writes_each_log_under_an_unused_name(run_cli):
    results = [json.loads(run_cli(*RUN, *SIMULATOR, "--json").stdout) for _ in range(2)]
    assert [result["status"] for result in results] == ["reached"] * 2
    assert results[0]["log"] != results[1]["log"]
    actions = [step.action for step in read_steps(results[0]["log"])]
    assert actions == [("put", "b", "c"), ("put", "a", "b")]
    run_cli("report", "model", "--run", results[0]["log"])
    assert "2 steps" in Path("report.html").read_text(encoding="utf-8")


def test_run_executes_the_output_of_plan(run_cli):
    plan_text = run_cli("plan", "model", "scene.json", "--goal", "tower.json").stdout
    Path("plan.txt").write_text("put(a, c)\ntake(a)\n" + plan_text)
    assert "reached after 4 steps" in run_cli(*RUN, *SIMULATOR, "--plan", "plan.txt").stdout


def test_an_unreached_goal_is_a_failure(run_cli, on_predicate):
    result = run_cli(*RUN, *SIMULATOR, "--max-steps", "1", status=1)
    assert "out of steps" in result.stdout
    result = run_cli("run", "model", "--goal", f"({on_predicate} a d)", *SIMULATOR, status=1)
    assert "impossible" in result.stdout
    assert read_events() == ["moved", "closed", "closed"]


def test_a_dry_run_only_shows_the_plan(run_cli):
    result = run_cli(*RUN, *HARDWARE, "--dry-run", "--yes")
    assert result.stdout.startswith("put(b, c)\nput(a, b)\n")
    result = run_cli(*RUN, *HARDWARE, "--dry-run", "--seed", "1", status=1)
    assert "dry run" in result.stderr
    assert read_events() == ["closed", "closed"]
    assert not list(Path().glob("*.jsonl"))


@pytest.mark.parametrize("command", MOVING_COMMANDS)
def test_without_a_terminal_hardware_moves_only_with_yes(run_cli, command):
    assert "--yes" in run_cli(*command, *HARDWARE, input="y\n", status=1).stderr
    assert read_events() == ["closed"]
    run_cli(*command, *HARDWARE, "--yes")
    assert read_events()[1:3] == ["moved", "moved"]
    assert read_events()[-1] == "closed"


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a terminal")
@pytest.mark.parametrize(("answer", "move_count"), [(b"y\n", 2), (b"\n", 0)])
def test_at_a_terminal_the_plan_is_shown_before_the_prompt(run_process, answer, move_count):
    controller, terminal = os.openpty()
    os.write(controller, answer)
    result = run_process(*RUN, *HARDWARE, "--no-monitor", stdin=terminal)
    os.close(controller)
    os.close(terminal)
    assert result.stderr.index("put(a, b)") < result.stderr.index("Move the robot?")
    assert read_events() == ["moved"] * move_count + ["closed"]
    assert result.returncode == (0 if move_count else 1)


@pytest.mark.parametrize("command", [RUN, ("collect", "--workers", "1"), ("check-robot",)])
def test_ctrl_c_stops_and_closes_the_robot(run_cli, command):
    result = run_cli(*command, "--robot", "user_robots:Interrupted", status=130)
    assert "interrupted" in result.output
    assert read_events()[-2:] == ["stopped", "closed"]


def test_check_robot_fails_with_the_reason(run_cli):
    result = run_cli("check-robot", "--robot", "user_robots:FailingCamera", "--json", status=1)
    checks = json.loads(result.stdout)["checks"]
    (failure,) = [check for check in checks if check["status"] == "fail"]
    assert "no camera" in failure["reason"]
    run_cli("check-robot", *HARDWARE, "--no-move")
    assert "moved" not in read_events()


def test_a_syntax_error_in_a_robot_is_located(run_cli):
    Path("typo.py").write_text("def make(:\n")
    assert "typo.py, line 1" in run_cli("check-robot", "--robot", "typo:make", status=1).stderr


def test_every_public_name_is_importable():
    assert {"learn", "load", "run", "inspect"} < set(dir(deepsym))
    assert [getattr(deepsym, name).__name__ for name in deepsym.__all__] == deepsym.__all__


def test_a_model_is_scored_on_a_new_log_and_updated_with_it(run_cli):
    options = ("--explore", "curious", "--start", "model")
    run_cli("collect", *SIMULATOR, "--interactions", "30", *options)
    score = json.loads(run_cli("evaluate", "model", "log.parquet", "--json").stdout)
    assert score["accuracy"]["share"] > 0.8
    update = json.loads(run_cli("learn", "log.parquet", "--update", "model", "--json").stdout)
    assert update["summary"]["interactions"] == 1530


def test_a_model_is_retested_in_short_episodes(run_cli):
    options = ("--explore", "retest", "--start", "model", "--episode-length", "1", "--json")
    result = json.loads(run_cli("collect", *SIMULATOR, "--interactions", "12", *options).stdout)
    assert result["interactions"] == result["episodes"] == 12


def test_evaluate_needs_logs_or_a_robot_with_tasks(run_cli):
    assert "either logs" in run_cli("evaluate", "model", status=1).stderr
    assert "lacks reached" in run_cli("evaluate", "model", *SIMULATOR, status=1).stderr


def test_an_unwritable_log_is_rejected_before_the_reset(run_cli):
    result = run_cli(*RUN, *HARDWARE, "--seed", "1", "-o", "tower.json/run.jsonl", status=1)
    assert "tower.json" in result.stderr
    assert "will first be reset" not in result.stderr


@pytest.mark.parametrize("command", [RUN, ("collect", "-o", "log.jsonl")])
def test_a_full_disk_is_not_reported_as_a_robot_error(run_process, command):
    resource = pytest.importorskip("resource")
    limit_file_size = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (2000, 2000))
    result = run_process(*command, *HARDWARE, "--yes", preexec_fn=limit_file_size)
    output = result.stdout + result.stderr
    assert result.returncode == 1
    assert "cannot write" in output
    assert "the robot" not in output
    assert read_events()[-1] == "closed"
