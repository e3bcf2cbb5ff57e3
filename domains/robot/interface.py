"""Checking a robot's members without calling them."""

import inspect
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

from affordance.data.synchronous import ASYNC_ADVICE
from planner.core.atoms import parse_atom
from planner.core.errors import DeepsymError

REQUIRED_MEMBERS = ("skills", "observe", "execute")
ARGUMENT_COUNTS = {
    "observe": 0,
    "execute": 1,
    "reset": 1,
    "allows": 1,
    "stop": 0,
    "recover": 0,
    "close": 0,
}
"""The minimum number of arguments with which deepsym calls each method."""
SKILL_METHODS = ("execute", "allows")
"""The methods that take a skill and then its objects."""
RUN_METHODS = ("observe", "execute", "allows", "stop", "recover")
"""The methods that `run` calls."""


def check_required_members(robot: Any, description: str) -> Any:
    """Return `robot`, or raise a DeepsymError that refers to it as `description`."""
    missing_members = [member for member in REQUIRED_MEMBERS if not hasattr(robot, member)]
    if missing_members:
        raise DeepsymError(f"{description} is not a robot: it lacks {', '.join(missing_members)}")
    return robot


def check_interface(robot: Any, method_names: Iterable[str]) -> None:
    """Raise DeepsymError if `robot.skills` or one of `method_names` violates the protocol."""
    check_methods(robot, method_names)
    check_skills(robot.skills)


def check_methods(robot: Any, method_names: Iterable[str]) -> None:
    """Raise DeepsymError if a method has a wrong signature or is asynchronous. Skip absent ones."""
    for name in method_names:
        if hasattr(robot, name):
            _check_method(name, getattr(robot, name))


def check_skills(skills: Any) -> None:
    """Raise DeepsymError unless `skills` maps valid skill names to arities."""
    if not isinstance(skills, Mapping) or not skills:
        raise DeepsymError(
            "skills must map each name to a count of objects, as in {'put': 2}, "
            f"not {skills!r:.60}"
        )
    for name, arity in skills.items():
        if not isinstance(name, str) or parse_atom(name) != (name,):
            raise DeepsymError(
                f"a skill's name must be text without brackets or outer spaces, unlike {name!r}"
            )
        if not isinstance(arity, Integral) or isinstance(arity, bool) or arity < 0:
            raise DeepsymError(
                f"skills[{name!r}] must say how many objects it takes, not {arity!r:.40}"
            )


def check_skill_signature(robot: Any, skill: str, arguments: Mapping[str, Any]) -> None:
    """Raise DeepsymError unless `execute` and `allows` accept the objects of `skill`.

    Args:
        robot: The robot, which has `skill`.
        skill: The skill's name.
        arguments: The keyword arguments that `execute` must accept as well.
    """
    object_count = robot.skills[skill]
    placeholders = [None] * (1 + object_count)
    for name, keywords in (("execute", arguments), ("allows", {})):
        if not hasattr(robot, name):
            continue
        if not _accepts_arguments(getattr(robot, name), placeholders, keywords):
            keyword_texts = [f"{keyword}=" for keyword in keywords]
            expected = " and ".join([f"{object_count} object(s)", *keyword_texts])
            raise DeepsymError(
                f"the robot's {name} cannot be called with the skill {skill!r} and {expected}"
            )


def _check_method(name: str, method: Any) -> None:
    argument_count = ARGUMENT_COUNTS[name]
    placeholders = [None] * argument_count
    if not _accepts_arguments(method, placeholders, {}, is_partial=name in SKILL_METHODS):
        raise DeepsymError(
            f"{name} must be a method that can be called with {argument_count} argument(s)"
        )
    for function in (method, type(method).__call__):
        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            raise DeepsymError(f"the robot's {name} is an `async def`, and {ASYNC_ADVICE}")
        if inspect.isgeneratorfunction(function) and name != "execute":
            raise DeepsymError(
                f"the robot's {name} is a generator, so a call runs nothing: only execute may yield"
            )


def _accepts_arguments(
    method: Any, arguments: list[None], keywords: Mapping[str, Any], is_partial: bool = False
) -> bool:
    try:
        signature = inspect.signature(method, follow_wrapped=False)
        bind = signature.bind_partial if is_partial else signature.bind
        bind(*arguments, **keywords)
    except TypeError:
        return False
    except ValueError:  # Compiled code may not expose its signature.
        return True
    return True
