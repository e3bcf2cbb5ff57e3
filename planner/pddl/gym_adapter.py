"""A learned domain as a PDDLGym environment."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from planner.core.atoms import State
from planner.core.errors import DeepsymError, import_optional
from planner.core.goals import Goal
from planner.core.operators import Domain
from planner.pddl.goal_encoding import requires_quantifiers
from planner.pddl.writer import UnsupportedTaskError, write_domain, write_problem


def create_gym_environment(domain: Domain, objects: Iterable[str], state: State, goal: Goal) -> Any:
    """Return a `pddlgym.core.PDDLEnv` with one problem, and the actions of the ppddl dialect."""
    if domain.list_conditional_effects():
        raise UnsupportedTaskError("PDDLGym cannot apply the conditional effects of this domain")
    if requires_quantifiers(goal):
        raise DeepsymError(
            "PDDLGym cannot check `not` around this `and` or `exists`: give a goal without it"
        )
    pddlgym_core = import_optional("pddlgym.core", "pddlgym")
    file_contents = {
        "domain": write_domain(domain, "ppddl", goal),
        "problem.pddl": write_problem(domain, objects, state, goal, "ppddl"),
    }
    with tempfile.TemporaryDirectory(prefix="deepsym-") as directory:
        # PDDLGym reads files in the locale's encoding. Only comments contain non-ASCII characters.
        for file_name, content in file_contents.items():
            Path(directory, file_name).write_text(content, encoding="ascii", errors="replace")
        return pddlgym_core.PDDLEnv(
            str(Path(directory, "domain")),
            directory,
            operators_as_actions=True,
            dynamic_action_space=False,
        )
