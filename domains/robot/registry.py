"""Opening a robot by name: a built-in one, or the result of the user's factory."""

import importlib
import pkgutil
import sys
from collections.abc import Callable
from contextlib import suppress
from inspect import signature
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from affordance.data.scene import format_choices
from domains.robot.interface import check_required_members
from planner.core.errors import DeepsymError

if TYPE_CHECKING:
    from domains.robot.protocol import Robot

BUILT_IN_ROBOTS = {
    "tabletop": "domains.simulation.tabletop:Tabletop",
    "bars": "domains.simulation.bars:Bars",
    "puzzle": "domains.puzzle:Puzzle",
}
"""The import path of each factory. It is imported on use, since it may need an optional extra."""
PARAMETERIZED_ROBOTS = {
    "franka": "domains.franka:open_cell",
    "pddlgym": "domains.pddlgym_robot:open_gym",
}
"""The same for names of the form `PREFIX:ARGUMENT`, by prefix. The factory takes the argument."""

_ROBOT_CHOICES = f"{', '.join(BUILT_IN_ROBOTS)}, franka:CELL.toml, pddlgym:ENV_ID or MODULE:FACTORY"


def open_robot(name: str, **options: Any) -> "Robot":
    """Return a built-in robot, or the one that `module:factory` creates.

    Args:
        name: As for `--robot`. The module may be in the working directory.
        options: Keyword arguments for the factory.
    """
    prefix, _, argument = name.partition(":")
    if name not in BUILT_IN_ROBOTS and not (prefix and argument):
        raise DeepsymError(f"unknown robot {name!r}: choose {_ROBOT_CHOICES}")
    arguments = [argument] if prefix in PARAMETERIZED_ROBOTS else []
    factory = _import_factory(name)
    try:
        signature(factory).bind(*arguments, **options)
    except TypeError as error:
        raise DeepsymError(f"cannot open the robot {name!r}: {error}") from error
    return check_required_members(factory(*arguments, **options), f"what {name} returns")


def get_built_in_factory_path(name: str) -> str | None:
    """Return the import path of the factory for `name`, or None if the robot is the user's."""
    prefix = name.partition(":")[0]
    return BUILT_IN_ROBOTS.get(name) or PARAMETERIZED_ROBOTS.get(prefix)


def import_function(name: str, directory: Path) -> Callable[..., Any]:
    """Import the user's `module:function`, after adding `directory` to the module search path."""
    search_path = str(directory.resolve())
    if search_path not in sys.path:
        sys.path.insert(0, search_path)
    module_name, _, attribute_path = name.partition(":") if ":" in name else name.rpartition(".")
    is_module_name = all(part.isidentifier() for part in module_name.split("."))
    if not is_module_name or module_name.endswith(".py"):
        raise DeepsymError(
            f"{name!r} is not a function's name: write my_robot:make for make in my_robot.py"
        )
    try:
        module = importlib.import_module(module_name)
    except ImportError as error:
        raise DeepsymError(f"cannot find {name!r} from {search_path}: {error}") from error
    with suppress(AttributeError):
        function = attrgetter(attribute_path)(module)
        if callable(function):
            return function
    public_callables = [
        key for key, value in vars(module).items() if callable(value) and not key.startswith("_")
    ]
    raise DeepsymError(
        f"cannot find {name!r}: {module_name} has no such function, "
        f"it has {format_choices(public_callables)}"
    )


def _import_factory(name: str) -> Callable[..., Any]:
    factory_path = get_built_in_factory_path(name)
    try:
        if factory_path:
            return pkgutil.resolve_name(factory_path)
        return import_function(name, Path.cwd())
    except DeepsymError as error:
        raise DeepsymError(f"{error}. A robot is {_ROBOT_CHOICES}") from error
