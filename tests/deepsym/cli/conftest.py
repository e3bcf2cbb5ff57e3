import json
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from deepsym.cli import create_application
from tests.support.worlds import Blocks

REPOSITORY_ROOT = Path(__file__).parents[3]
ROBOTS_SOURCE = '''
from pathlib import Path
from tests.support.worlds import Blocks

def record_event(event):
    with Path("events").open("a") as file:
        print(event, file=file)

class Simulator(Blocks):
    """Deterministic blocks, all flat except the round d."""

    def __init__(self):
        print("connecting")
        super().__init__(size=4)

    def reset(self, seed):
        super().reset(seed)
        self.is_deterministic = True
        for name, features in self.object_features.items():
            features["top"] = "round" if name == "d" else "flat"

    def execute(self, skill, *objects):
        record_event("moved")
        super().execute(skill, *objects)

    def close(self):
        record_event("closed")

class Hardware(Simulator):
    simulated = False

class Interrupted(Simulator):
    def execute(self, skill, *objects):
        raise KeyboardInterrupt

    def stop(self):
        record_event("stopped")

class FailingCamera(Simulator):
    def observe(self):
        raise RuntimeError("no camera")

def fail_to_connect():
    raise ConnectionRefusedError("no response")
'''


@pytest.fixture
def working_directory(tmp_path, monkeypatch, blocks_model):
    """A user's directory, with a model, two scenes and the module `user_robots`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "user_robots", raising=False)
    blocks_model.save("model")
    Path("user_robots.py").write_text(ROBOTS_SOURCE)
    robot = Blocks(size=4)
    robot.is_deterministic = True
    for name, features in robot.object_features.items():
        features["top"] = "round" if name == "d" else "flat"
    Path("scene.json").write_text(json.dumps(robot.observe()))
    robot.put("b", "c")
    robot.put("a", "b")
    Path("tower.json").write_text(json.dumps(robot.observe()))
    return tmp_path


@pytest.fixture
def on_predicate(blocks_model):
    """The name of the learned predicate for one block on another."""
    return next(
        predicate.name
        for predicate in blocks_model.rules.predicates
        if (predicate.kind, predicate.arity) == ("fluent", 2)
    )


@pytest.fixture
def run_cli(working_directory):
    """Run the command in this process, and assert its exit status."""

    def invoke_command(*arguments, status=0, **options):
        application = create_application()
        result = CliRunner().invoke(application, arguments, catch_exceptions=False, **options)
        assert result.exit_code == status, result.output
        return result

    return invoke_command


@pytest.fixture
def run_process(working_directory, monkeypatch):
    """Run the command in a subprocess. As for the installed script, `.` is not on its path."""
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY_ROOT))

    def run_python(*arguments, python_options=("-P", "-m", "deepsym"), **options):
        command = [sys.executable, *python_options, *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
        return subprocess.run(command, text=True, timeout=120, **(pipes | options))

    return run_python
