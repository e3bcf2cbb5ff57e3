"""Fast Downward's own driver, run on exported PDDL files as a user would run it."""

import subprocess
import sys
from pathlib import Path

from planner.engines.fast_downward import find_executable
from planner.pddl.writer import write_domain, write_problem


def solve_exported_task(directory, domain, objects, state, goal, dialect):
    """Write `domain.pddl` and `problem.pddl` in `directory`, and return the plan file's path."""
    (directory / "domain.pddl").write_text(write_domain(domain, dialect, goal))
    (directory / "problem.pddl").write_text(write_problem(domain, objects, state, goal, dialect))
    driver = Path(find_executable()).parents[3] / "fast-downward.py"
    command = [sys.executable, driver, "domain.pddl", "problem.pddl", "--search", "astar(blind())"]
    subprocess.run(command, cwd=directory, check=True, capture_output=True)
    return directory / "sas_plan"
