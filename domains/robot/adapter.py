"""The mapping from a learned domain's actions to a robot's skills."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from affordance.data.log import DiscretizedSkill
from affordance.data.scene import Scene, format_choices
from affordance.data.scene_copy import copy_scene
from domains.robot.interface import (
    RUN_METHODS,
    check_interface,
    check_required_members,
    check_skill_signature,
)
from domains.robot.protocol import Robot, is_action_allowed
from domains.robot.safety import recover_robot, start_skill, stop_robot
from planner.core.atoms import Action
from planner.core.errors import DeepsymError
from planner.core.operators import Domain


class RobotAdapter:
    """Executes a domain's actions on a robot.

    Args:
        discretized_skills: The robot's skill and keyword arguments for each of the domain's skills
            that has continuous parameters.

    Attributes:
        domain: The domain, with only the operators of the skills that the robot has.
        missing_skills: The domain's other skills, sorted.

    Raises:
        DeepsymError: The robot has none of the domain's skills, or one with another signature.
    """

    def __init__(
        self, robot: Robot, domain: Domain, discretized_skills: Mapping[str, DiscretizedSkill]
    ) -> None:
        self.robot = check_required_members(robot, f"this {type(robot).__name__}")
        check_interface(robot, RUN_METHODS)
        calls = {
            skill: discretized_skills.get(skill, DiscretizedSkill(skill, {}))
            for skill in domain.skills
        }
        self._calls = {skill: call for skill, call in calls.items() if call.skill in robot.skills}
        if not self._calls:
            model_skills = sorted({call.skill for call in calls.values()})
            raise DeepsymError(
                f"the robot's skills are {format_choices(robot.skills)}, "
                f"but the model's are {format_choices(model_skills)}"
            )
        for skill, call in self._calls.items():
            if robot.skills[call.skill] != domain.skills[skill]:
                raise DeepsymError(
                    f"the robot's {call.skill} takes {robot.skills[call.skill]} object(s), "
                    f"but took {domain.skills[skill]} in the log that the model was learned from"
                )
            check_skill_signature(robot, call.skill, call.arguments)
        self.missing_skills = sorted(domain.skills.keys() - self._calls.keys())
        operators = [operator for operator in domain.operators if operator.skill in self._calls]
        self.domain = replace(domain, operators=tuple(operators))

    def is_allowed(self, action: Action) -> bool:
        skill, *objects = action
        return is_action_allowed(self.robot, self._calls[skill].skill, *objects)

    def execute_action(self, action: Action, should_stop: Callable[[Scene], bool]) -> bool:
        """Execute `action`, and return whether `should_stop`, called on each frame, stopped it."""
        skill, *objects = action
        call = self._calls[skill]
        with start_skill(self.robot, call.skill, *objects, **call.arguments) as frames:
            is_stopped = any(should_stop(copy_scene(frame)) for frame in frames)
        if is_stopped:
            self.stop_motion()
        return is_stopped

    def stop_motion(self) -> None:
        stop_robot(self.robot)

    def recover_from_stop(self) -> None:
        recover_robot(self.robot)
