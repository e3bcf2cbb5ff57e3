"""The robot protocol, and access to its optional members."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, Protocol

from affordance.data.scene import Scene
from affordance.data.synchronous import check_synchronous_result
from planner.core.errors import DeepsymError


class Robot(Protocol):
    """Any object with these three members. It need not import anything.

    Optional members:

    - `reset(seed)` sets up a new scene.
    - `allows(skill, *objects)` returns False to decline an action.
    - `stop()` halts the motion. It is thread-safe and keeps the grasp.
    - `recover()` sets the held object down after a stop.
    - `close()` releases the connection or the simulator.
    - `simulated = True` declares that no hardware moves.
    """

    @property
    def skills(self) -> Mapping[str, int]:
        """The number of objects that each skill takes, by skill name."""

    def observe(self) -> Scene:
        """Return the features of each visible object."""

    def execute(self, skill: str, *objects: str) -> Iterator[Scene] | None:
        """Execute the skill, or return an iterator over the frames of its motion.

        Closing that iterator stops the robot.
        """


def is_simulated(robot: Robot) -> bool:
    return getattr(robot, "simulated", False) is True


def is_action_allowed(robot: Robot, skill: str, *objects: str) -> bool:
    """Return the result of `robot.allows`, or True if the robot has no such method."""
    if not hasattr(robot, "allows"):
        return True
    result = robot.allows(skill, *objects)
    check_synchronous_result("allows", result)
    return bool(result)


def call_optional(robot: Robot, method_name: str, *arguments: Any) -> None:
    """Call `reset`, `stop`, `recover` or `close`, if the robot has it."""
    if hasattr(robot, method_name):
        result = getattr(robot, method_name)(*arguments)
        check_synchronous_result(method_name, result)


def check_action(
    skills: Mapping[str, int],
    skill: str,
    objects: tuple[str, ...],
    known_objects: Collection[str] | None = None,
) -> None:
    """Raise DeepsymError unless `skill` is in `skills` and `objects` are valid arguments for it.

    Args:
        skills: The arity of each skill.
        skill: The requested skill.
        objects: Its arguments, which must be distinct.
        known_objects: The valid object names, or None to accept any.
    """
    if skill not in skills:
        raise DeepsymError(f"unknown skill {skill!r}: this robot has {', '.join(skills)}")
    if len(objects) != skills[skill] or len(set(objects)) != len(objects):
        raise DeepsymError(
            f"{skill} takes {skills[skill]} different object(s), not ({', '.join(objects)})"
        )
    if known_objects is None:
        return
    for name in objects:
        if name not in known_objects:
            raise DeepsymError(
                f"unknown object {name!r}: this scene has {', '.join(known_objects)}"
            )
