import os
from pathlib import Path

import pytest

import deepsym
from tests.support.worlds import Blocks

SLOW_PACKAGES = {"torch", "sklearn", "unified_planning", "pybullet"}


@pytest.mark.parametrize(
    ("command", "forbidden_packages"),
    [
        ("--help", SLOW_PACKAGES | {"numpy", "polars", "rich"}),
        ("export model -o pddl --scene scene.json --goal tower.json", SLOW_PACKAGES),
        ("show model", SLOW_PACKAGES),
        ("inspect log.csv", SLOW_PACKAGES - {"sklearn"}),
    ],
)
def test_quick_commands_import_no_slow_package(run_process, command, forbidden_packages):
    deepsym.write_log(Blocks.log(40), "log.csv")
    result = run_process(
        *command.split(), python_options=("-X", "importtime", "-P", "-m", "deepsym")
    )
    imported = {
        line.rpartition("|")[2].strip().partition(".")[0] for line in result.stderr.splitlines()
    }
    assert result.returncode == 0
    assert "typer" in imported
    assert not imported & forbidden_packages


def test_version(run_cli):
    assert run_cli("--version").stdout == f"deepsym {deepsym.__version__}\n"


def test_a_closed_pipe_exits_silently(run_process):
    reader, writer = os.pipe()
    os.close(reader)
    result = run_process("export", "model", stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (1, "")


@pytest.mark.parametrize("file", ["planner.py", "domains/__init__.py", "affordance.py"])
def test_a_conflicting_module_is_named(run_process, run_cli, working_directory, file):
    Path(file).parent.mkdir(exist_ok=True)
    Path(file).touch()
    Path("script.py").write_text("import deepsym")
    message = f"{working_directory / file.removesuffix('/__init__.py')} hides deepsym's own package"
    assert message in run_process("script.py", python_options=()).stderr
    assert message in run_cli("check-robot", "--robot", "user_robots:Simulator", status=1).stderr


def test_a_directory_of_pddl_domains_is_no_import_conflict(run_process, run_cli):
    Path("domains").mkdir()
    assert (
        run_process("-c", "import deepsym; deepsym.open_robot", python_options=()).returncode == 0
    )
    run_cli("check-robot", "--robot", "user_robots:Simulator")
