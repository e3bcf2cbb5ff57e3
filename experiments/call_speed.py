"""Time each command and each public call on a typical input, and on one ten times its size.

    python -m experiments.call_speed [--folder build/call-speed] [WORD ...]

Times are CPU-seconds, including those of planner processes. The directory caches the logs and the
models. Words select the rows that contain one of them. `learn`, `collect` and `demo` have separate
benchmarks.
"""

import argparse
import itertools
import json
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import deepsym
from deepsym import report
from tests.support.worlds import Blocks

INTERACTION_COUNTS = (3_000, 30_000)
OBJECT_COUNTS = (5, 50)
TARGET_SECONDS = {"deepsym --help": 0.3, "deepsym export": 1.0}


class FlatBlocks(Blocks):
    """Any number of identical flat blocks."""

    def create_objects(self, size):
        for index in range(size):
            self.object_features[f"b{index}"] = {
                **self.sample_free_position(),
                "z": 0.025,
                "height": 0.05,
                "top": "flat",
                "shade": 0.5,
            }


def create_5_blocks():
    return FlatBlocks(size=5)


def create_50_blocks():
    return FlatBlocks(size=50)


def get_cpu_seconds():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def time_call(call):
    """Return the minimum of two to five calls, which excludes the imports of the first."""
    durations = []
    while len(durations) < 2 or (len(durations) < 5 and sum(durations) < 0.5):
        start = get_cpu_seconds()
        call()
        durations.append(get_cpu_seconds() - start)
    return min(durations)


def run_command(*arguments):
    command = [sys.executable, "-m", "deepsym", *map(str, arguments)]
    subprocess.run(command, capture_output=True, check=True)


def bind_command(*arguments):
    return partial(run_command, *arguments)


def prepare_model(directory, interactions):
    """Return the paths of a log of `interactions` and of its model. Create them if absent."""
    log_path = directory / f"{interactions}.parquet"
    model_path = directory / f"{interactions}"
    if not log_path.exists():
        deepsym.collect(Blocks(), interactions, out=log_path)
    if not model_path.exists():
        deepsym.learn(log_path).save(model_path)
    return log_path, model_path


def build_log_calls(log_path, model_path, output_directory):
    """Return the calls whose input grows with the log. A run has a step per 100 interactions."""
    log = deepsym.read_log(log_path)
    model = deepsym.load(model_path)
    environment = create_5_blocks()
    before = environment.observe()
    environment.put("b0", "b1")
    after = environment.observe()
    verdict = model.check(before, "put(b0, b1)", after)
    rule = model.rules.operators[0]
    symbol = model.rules.predicates[0].name
    step_path = output_directory / "step.jsonl"
    run_path = output_directory / "run.jsonl"
    run = deepsym.run(model, create_5_blocks(), after, log=step_path)
    run_path.write_text(step_path.read_text() * (len(log.actions) // 100))
    return {
        "deepsym --help": bind_command("--help"),
        "deepsym inspect": bind_command("inspect", log_path),
        "deepsym show": bind_command("show", model_path),
        "deepsym rename": bind_command(
            "rename", model_path, f"{symbol}=mine", "-o", output_directory / "renamed"
        ),
        "deepsym export": bind_command("export", model_path, "-o", output_directory / "pddl"),
        "deepsym report": bind_command(
            "report", model_path, "-o", output_directory / "report.html"
        ),
        "deepsym evaluate": bind_command("evaluate", model_path, log_path, "--workers", 1),
        "read_log": lambda: deepsym.read_log(log_path),
        "write_log": lambda: deepsym.write_log(log, output_directory / "log.parquet"),
        "inspect": lambda: deepsym.inspect(log),
        "load": lambda: deepsym.load(model_path),
        "save": lambda: model.save(output_directory / "saved"),
        "rename": lambda: model.rename({symbol: "mine"}),
        "domain": model.domain,
        "recall, a verdict": lambda: model.recall(verdict),
        "recall, a rule": lambda: model.recall(rule),
        "report.render": lambda: report.render(model, run),
        "evaluate": lambda: deepsym.evaluate(model, log, workers=1),
        "read_steps": lambda: deepsym.read_steps(run_path),
    }


def build_scene_calls(size, model_path, output_directory):
    """Return the calls whose input grows with the scene. The goal is a tower of three blocks."""
    model = deepsym.load(model_path)
    robot_name = f"experiments.call_speed:create_{size}_blocks"
    action = ("put", "b1", "b2")
    environment = FlatBlocks(size=size).copy()
    scene = environment.observe()
    environment.execute(*action)
    after = environment.observe()
    environment.put("b0", "b1")
    goal = environment.observe()
    scene_path = output_directory / "scene.json"
    goal_path = output_directory / "goal.json"
    pddl_path = output_directory / "pddl"
    scene_path.write_text(json.dumps(scene))
    goal_path.write_text(json.dumps(goal))
    plan = model.plan(scene, goal)
    journal_paths = (output_directory / f"{index}.jsonl" for index in itertools.count())

    def write_journal():
        with deepsym.Journal(next(journal_paths)) as journal:
            journal.start(scene)
            journal.step(action, after)

    def monitor_action():
        session = model.watch(scene, action)
        return session.see(scene), session.end(after)

    def run_in_process():
        assert deepsym.run(model, FlatBlocks(size=size), goal).status == "reached"

    def run_as_command():
        options = ["--robot", robot_name, "--goal", goal_path, "-o", next(journal_paths)]
        run_command("run", model_path, *options)

    return {
        "deepsym export --scene": bind_command(
            "export", model_path, "-o", pddl_path, "--scene", scene_path, "--goal", goal_path
        ),
        "deepsym plan": bind_command("plan", model_path, scene_path, "--goal", goal_path),
        "deepsym run": run_as_command,
        "deepsym check-robot": bind_command("check-robot", "--robot", robot_name),
        "read_scene": lambda: deepsym.read_scene(scene_path),
        "Journal, a step": write_journal,
        "open_robot": lambda: deepsym.open_robot(robot_name),
        "check_robot": lambda: deepsym.check_robot(FlatBlocks(size=size)),
        "symbols": lambda: model.symbols(scene),
        "events": lambda: model.events(scene, action, after),
        "unfamiliar": lambda: model.unfamiliar(scene),
        "predict": lambda: model.predict(scene, action),
        "problem": lambda: model.problem(scene, goal),
        "export": lambda: model.export(pddl_path, scene, goal),
        "unified_problem": lambda: model.unified_problem(scene, goal),
        "gym": lambda: model.gym(scene, goal),
        "plan": lambda: model.plan(scene, goal),
        "check": lambda: model.check(scene, action, after),
        "watch": monitor_action,
        "imagine": lambda: model.imagine(scene, plan),
        "run": run_in_process,
    }


def print_table(unit, sizes, calls_by_size, words):
    """Time the calls at both `sizes`, print a table, and return the seconds at the first size."""
    print(f"\n| Call | {sizes[0]:,} {unit} | {sizes[1]:,} | Ratio |\n|---|---|---|---|")
    seconds_by_name = {}
    for name in calls_by_size[0]:
        if not words or any(word in name for word in words):
            small, large = (time_call(calls[name]) for calls in calls_by_size)
            print(f"| `{name}` | {small:.2g} | {large:.2g} | {large / small:.1f} |", flush=True)
            seconds_by_name[name] = small
    return seconds_by_name


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--folder", dest="directory", type=Path, default=Path("build/call-speed"))
    parser.add_argument("words", nargs="*")
    args = parser.parse_args()
    path_pairs = [prepare_model(args.directory, count) for count in INTERACTION_COUNTS]
    with tempfile.TemporaryDirectory() as root:
        log_calls = [
            build_log_calls(log_path, model_path, Path(tempfile.mkdtemp(dir=root)))
            for log_path, model_path in path_pairs
        ]
        seconds = print_table("interactions", INTERACTION_COUNTS, log_calls, args.words)
        _, model_path = path_pairs[0]
        scene_calls = [
            build_scene_calls(size, model_path, Path(tempfile.mkdtemp(dir=root)))
            for size in OBJECT_COUNTS
        ]
        print_table("objects", OBJECT_COUNTS, scene_calls, args.words)
    missed_targets = [
        f"{name} in {limit} s"
        for name, limit in TARGET_SECONDS.items()
        if seconds.get(name, 0) > limit
    ]
    return f"missed: {', '.join(missed_targets)}" if missed_targets else 0


if __name__ == "__main__":
    sys.exit(main())
