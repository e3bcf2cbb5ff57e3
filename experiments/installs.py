"""Install deepsym outside the checkout, from a wheel and from a git URL, and run the pipeline.

    python -m experiments.installs

Each installation gets a new virtual environment in a temporary directory. The git URL installs
the last commit.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import venv
from dataclasses import dataclass
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).resolve().parent.parent
INTERACTION_COUNT = 450
PRINT_SCENE_SCRIPT = """
import deepsym, json, sys
assert deepsym.__file__.startswith(sys.prefix), deepsym.__file__
scene = next(deepsym.read_log("log.parquet").episodes()).scenes[0]
print(json.dumps(scene, default=lambda array: array.tolist()))
"""


@dataclass(frozen=True)
class Installation:
    """A working directory that contains a virtual environment."""

    directory: Path

    @classmethod
    def create_empty(cls, directory: Path) -> "Installation":
        venv.create(directory / "env", with_pip=True)
        return cls(directory)

    def run_program(
        self, program: str, *arguments: str, expected_status: int = 0
    ) -> subprocess.CompletedProcess[str]:
        script_directory = self.directory / "env" / ("Scripts" if os.name == "nt" else "bin")
        command = [str(script_directory / program), *arguments]
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        start = time.monotonic()
        result = subprocess.run(
            command, cwd=self.directory, env=variables, capture_output=True, text=True
        )
        if result.returncode != expected_status:
            output = result.stdout + result.stderr
            sys.exit(f"{' '.join(command)} exited with status {result.returncode}:\n{output}")
        print(f"  {time.monotonic() - start:5.1f} s  {program} {arguments[0]}", flush=True)
        return result

    def run_deepsym(self, *arguments: str) -> str:
        return self.run_program("deepsym", *arguments).stdout

    def install_package(self, requirement: str) -> None:
        constraints = str(REPOSITORY_ROOT / "constraints.txt")
        self.run_program("pip", "install", "--quiet", "--constraint", constraints, requirement)

    def collect_log(self) -> None:
        options = ["--robot", "tabletop", "--interactions", str(INTERACTION_COUNT)]
        self.run_deepsym("collect", *options, "-o", "log.parquet")

    def learn_and_plan(self) -> str:
        """Return the goal that was planned for: that one learned relation holds of some pair."""
        summary = json.loads(self.run_deepsym("learn", "log.parquet", "-o", "model", "--json"))
        relation = next(
            symbol["name"]
            for symbol in summary["symbols"]
            if (symbol["kind"], symbol["arity"]) == ("fluent", 2)
        )
        goal = f'(exists (?x ?y) ("{relation}" ?x ?y))'
        scene_json = self.run_program("python", "-c", PRINT_SCENE_SCRIPT).stdout
        (self.directory / "scene.json").write_text(scene_json)
        self.run_deepsym("export", "model", "-o", "pddl", "--scene", "scene.json", "--goal", goal)
        self.run_deepsym("plan", "model", "scene.json", "--goal", goal)
        self.run_deepsym("report", "model")
        return goal

    def run_robot(self, goal: str) -> None:
        output = self.run_deepsym("run", "model", "--robot", "tabletop", "--goal", goal, "--json")
        if not json.loads(output)["steps"]:
            sys.exit("the arm did not have to move")


def main() -> None:
    with tempfile.TemporaryDirectory() as root:
        print("From a git URL, with the simulator")
        from_git = Installation.create_empty(Path(root, "git"))
        # An older pip rejects a URL without a host.
        url = REPOSITORY_ROOT.as_uri().replace("file://", "file://localhost", 1)
        from_git.install_package(f"deepsym[sim] @ git+{url}")
        from_git.collect_log()
        from_git.run_robot(from_git.learn_and_plan())

        print("From a wheel, without pybullet")
        from_wheel = Installation.create_empty(Path(root, "wheel"))
        options = ["--quiet", "--no-deps", "--wheel-dir", "dist"]
        from_wheel.run_program("pip", "wheel", *options, str(REPOSITORY_ROOT))
        [wheel] = from_wheel.directory.glob("dist/*.whl")
        from_wheel.install_package(str(wheel))
        message = from_wheel.run_program(
            "deepsym", "collect", "--robot", "tabletop", expected_status=1
        ).stderr
        if "[sim]" not in message or "Traceback" in message:
            sys.exit(f"collect does not say what to install:\n{message}")
        print(f"           {message.strip()}")
        (from_git.directory / "log.parquet").rename(from_wheel.directory / "log.parquet")
        goal = from_wheel.learn_and_plan()

        print("From that wheel, with the simulator")
        from_wheel.install_package(f"{wheel}[sim]")
        (from_wheel.directory / "log.parquet").unlink()
        from_wheel.collect_log()
        from_wheel.run_robot(goal)
    print("Both installs run the main job.")


if __name__ == "__main__":
    main()
