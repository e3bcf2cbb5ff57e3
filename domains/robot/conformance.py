"""The conformance suite, which tests any robot against the protocol."""

import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from itertools import islice, pairwise, permutations
from typing import Any, NamedTuple

import numpy as np

from affordance.data.scene import Scene, format_choices, get_object_names
from domains.robot.conformance_report import Check, CheckStatus, ConformanceReport
from domains.robot.interface import (
    ARGUMENT_COUNTS,
    check_methods,
    check_required_members,
    check_skill_signature,
    check_skills,
)
from domains.robot.protocol import call_optional, is_simulated
from domains.robot.safety import ensure_stopped, guard_robot, recover_robot, reset_robot
from domains.robot.scene_checks import (
    NoiseTolerance,
    check_consistent_types,
    get_mentioned_objects,
    normalize_scene,
)
from domains.robot.signals import raise_if_interrupted
from planner.core.atoms import Action, format_atom
from planner.core.errors import DeepsymError

OBSERVATION_COUNT = 6
"""The number of observations from which sensor noise is estimated."""
MAX_ACTIONS_PER_SKILL = 300
MAX_QUERIES_PER_SKILL = 20
MAX_FRAMES = 100_000
MAX_FRAMES_AFTER_STOP = 3
TIMEOUT_SECONDS = 10.0
"""For `stop` to return, and for the search for an action that has an effect."""
HALT_CHECK_SECONDS = 0.25
"""The delay before each of the two observations of a stopped robot."""


class _CheckSkippedError(Exception):
    """A check does not apply to this robot. The message is the reason."""


class _LiftedObject(NamedTuple):
    name: str
    min_height: float
    """Halfway between its initial and its lifted z. Below this, it counts as dropped."""


def check_robot(robot: Any, *, move: bool = True, close: bool = False) -> ConformanceReport:
    """Test a robot against the protocol.

    Checks after the first failure are skipped, since they rely on the earlier ones.

    Args:
        robot: The object to test.
        move: Whether to reset the robot, execute each skill, and interrupt it twice.
        close: Whether to close the robot at the end.
    """
    suite = _ConformanceSuite(robot)
    static_checks = {
        "members": suite.check_members,
        "skills": suite.check_skill_signatures,
        "observe": suite.check_observe,
        "allows": suite.check_allows,
    }
    motion_checks = {
        "reset": suite.check_reset,
        "execute": suite.check_execute,
        "interrupt": suite.check_interrupt,
        "stop": suite.check_stop,
        "recover": suite.check_recover,
    }
    results: list[Check] = []
    with guard_robot(robot) if move else nullcontext():
        for name, check in (static_checks | motion_checks).items():
            skip_reason = _describe_first_failure(results)
            if not skip_reason and name in motion_checks and not move:
                skip_reason = "the robot may not move"
            results.append(_run_check(name, check, skip_reason))
    skip_reason = "" if close else "the robot is left open for its owner"
    results.append(_run_check("close", suite.check_close, skip_reason))
    return ConformanceReport(tuple(results))


def _describe_first_failure(results: list[Check]) -> str:
    for result in results:
        if result.status is CheckStatus.FAIL:
            return f"{result.name} failed"
    return ""


def _run_check(name: str, check: Callable[[], str], skip_reason: str) -> Check:
    raise_if_interrupted()
    if skip_reason:
        return Check(name, CheckStatus.SKIPPED, skip_reason)
    try:
        return Check(name, CheckStatus.PASS, check())
    except _CheckSkippedError as error:
        return Check(name, CheckStatus.SKIPPED, str(error))
    except Exception as error:
        return Check(name, CheckStatus.FAIL, _describe_failure(error))


def _describe_failure(error: BaseException) -> str:
    cause = str(error)
    if not isinstance(error, DeepsymError):
        cause = f"it raised {type(error).__name__}: {error}"
    return ": ".join([*getattr(error, "__notes__", ()), cause])


class _ConformanceSuite:
    """Each public method is a check. It returns a summary, or raises the reason for its failure."""

    def __init__(self, robot: Any) -> None:
        self.robot = robot
        self._rng = random.Random(0)
        self._tolerance = NoiseTolerance({})
        self._lifts_by_skill: dict[str, bool] = {}
        """For each skill that yielded frames, whether it lifted its first object."""
        self._held_object: tuple[str, Scene] | None = None
        """The object that the latest stop left in the gripper, and the scene at that time."""

    def check_members(self) -> str:
        check_required_members(self.robot, f"this {type(self.robot).__name__}")
        if not isinstance(getattr(self.robot, "simulated", False), bool):
            raise DeepsymError(f"simulated must be True or False, not {self.robot.simulated!r:.40}")
        check_methods(self.robot, ARGUMENT_COUNTS)
        members = [name for name in ("skills", *ARGUMENT_COUNTS) if hasattr(self.robot, name)]
        return f"has {format_choices(members)}"

    def check_skill_signatures(self) -> str:
        check_skills(self.robot.skills)
        for skill in self.robot.skills:
            check_skill_signature(self.robot, skill, {})
        return format_choices(self.robot.skills)

    def check_observe(self) -> str:
        scenes = [self._observe_scene() for _ in range(OBSERVATION_COUNT)]
        for scene_pair in pairwise(scenes):
            check_consistent_types(*scene_pair)
        objects = get_mentioned_objects(scenes[-1])
        if not objects:
            raise DeepsymError("the scene is empty: put some objects in view")
        self._tolerance = NoiseTolerance.from_scenes(scenes)
        return f"sees {format_choices(objects, max_count=8)}"

    def check_allows(self) -> str:
        self._skip_if_absent("allows")
        before = self._observe_scene()
        results = [
            self._is_allowed(action)
            for skill in self.robot.skills
            for action in self._sample_actions(skill)[:MAX_QUERIES_PER_SKILL]
        ]
        change = self._tolerance.describe_change(before, self._observe_scene())
        if change:
            raise DeepsymError(f"allows must change nothing, but it changed {change}")
        return f"allowed {sum(results)} of {len(results)} actions, and changed nothing"

    def check_reset(self) -> str:
        self._skip_if_absent("reset")
        reset_robot(self.robot, 0)
        first_scene = self._observe_scene()
        if not is_simulated(self.robot):
            return "gave a valid scene"
        reset_robot(self.robot, 1)
        reset_robot(self.robot, 0)
        second_scene = self._observe_scene()
        change: str | None = "its objects"
        if get_mentioned_objects(first_scene) == get_mentioned_objects(second_scene):
            change = self._tolerance.describe_change(first_scene, second_scene)
        if change:
            raise DeepsymError(
                f"reset(0) gave two scenes that differ in {change}: draw everything from the seed"
            )
        return "the same seed gave the same scene"

    def check_execute(self) -> str:
        """Execute each skill. A simulator retries until an effect, as many actions are no-ops."""
        executed_skills = set()
        has_effect = False
        deadline = time.monotonic() + TIMEOUT_SECONDS
        is_simulator = is_simulated(self.robot)
        for skill in self.robot.skills:
            for action in filter(self._is_allowed, self._sample_actions(skill)):
                executed_skills.add(skill)
                has_effect |= self._execute_action(action)
                if has_effect or not is_simulator or time.monotonic() > deadline:
                    break
        object_count = len(get_mentioned_objects(self._observe_scene()))
        is_sampled = any(
            object_count**arity > MAX_ACTIONS_PER_SKILL for arity in self.robot.skills.values()
        )
        if is_simulator and not has_effect and (is_sampled or time.monotonic() > deadline):
            raise _CheckSkippedError(
                "none of a sample of its actions changed anything, "
                "and there are too many to try them all"
            )
        if not executed_skills:
            raise DeepsymError(
                "no action is possible in this scene: add objects, or see why `allows` declines"
            )
        skill_names = format_choices(sorted(executed_skills))
        if not has_effect:
            raise DeepsymError(f"{skill_names} changed nothing that `observe` shows")
        return f"ran {skill_names}"

    def check_interrupt(self) -> str:
        with self._advance_to_mid_motion() as (action, motion, lifted):
            motion.close()
            self._check_halted("closing the iterator", lifted)
        recover_robot(self.robot)
        self._held_object = None
        return f"closing the iterator halted {format_atom(action)}{_describe_grasp(lifted)}"

    def check_stop(self) -> str:
        self._skip_if_absent("stop")
        if not self._lifts_by_skill:
            self._stop_from_other_thread()
            return "returned when called from another thread, at rest"
        with self._advance_to_mid_motion() as (action, motion, lifted):
            self._stop_from_other_thread()
            frame_count = 0
            with suppress(Exception):  # A stopped motion may end by raising.
                frame_count = len(list(islice(motion, MAX_FRAMES_AFTER_STOP + 1)))
            if frame_count > MAX_FRAMES_AFTER_STOP:
                raise DeepsymError(
                    f"the motion went on for more than {MAX_FRAMES_AFTER_STOP} frames after stop()"
                )
            self._check_halted("stop()", lifted)
        return f"halted {format_atom(action)} from another thread{_describe_grasp(lifted)}"

    def check_recover(self) -> str:
        self._skip_if_absent("recover")
        recover_robot(self.robot)
        scene = self._observe_scene()
        if not self._held_object:
            return "returned, with no load to set down"
        name, stopped_scene = self._held_object
        if name in scene:
            recovered_scene = {**stopped_scene, name: scene[name]}
            if not self._tolerance.describe_change(stopped_scene, recovered_scene):
                raise DeepsymError(f"{name} is still where the stop left it, in the air")
        return f"set {name} down"

    def check_close(self) -> str:
        self._skip_if_absent("close")
        call_optional(self.robot, "close")
        return "returned"

    def _skip_if_absent(self, member: str) -> None:
        if not hasattr(self.robot, member):
            raise _CheckSkippedError(f"it has no {member}, which is optional")

    def _observe_scene(self) -> Scene:
        return normalize_scene(self.robot.observe())

    def _sample_actions(self, skill: str) -> list[Action]:
        """Return all actions of `skill` in random order, or a sample if there are too many."""
        objects = get_mentioned_objects(self._observe_scene())
        arity = self.robot.skills[skill]
        if len(objects) ** arity <= MAX_ACTIONS_PER_SKILL or len(objects) < arity:
            argument_tuples = list(permutations(objects, arity))
            self._rng.shuffle(argument_tuples)
        else:
            argument_tuples = [
                tuple(self._rng.sample(objects, arity)) for _ in range(MAX_ACTIONS_PER_SKILL)
            ]
        return [(skill, *arguments) for arguments in argument_tuples]

    def _is_allowed(self, action: Action) -> bool:
        result = self.robot.allows(*action) if hasattr(self.robot, "allows") else True
        if not isinstance(result, bool | np.bool_):
            raise DeepsymError(
                "allows must return True or False, "
                f"but for {format_atom(action)} it gave {result!r:.40}"
            )
        return bool(result)

    @contextmanager
    def _start_action(self, action: Action) -> Iterator[Any]:
        """Yield the result of `execute`. Any exception in the block stops the robot."""
        raise_if_interrupted()
        motion = None
        try:
            motion = self.robot.execute(*action)
            is_closable_iterator = isinstance(motion, Iterator) and hasattr(motion, "close")
            if motion is not None and not is_closable_iterator:
                raise DeepsymError(
                    "execute must return None or an iterator with close(), "
                    f"not a {type(motion).__name__}: use yield"
                )
            yield motion
        except BaseException as error:
            error.add_note(format_atom(action))
            if isinstance(error, KeyboardInterrupt):
                ensure_stopped(self.robot)
            else:
                with suppress(Exception):
                    self._stop_from_other_thread()
            raise
        finally:
            if motion is not None and hasattr(motion, "close"):
                with suppress(Exception):
                    motion.close()

    def _execute_action(self, action: Action) -> bool:
        """Execute `action` to its end, and return whether it changed the scene."""
        skill = action[0]
        before = self._observe_scene()
        with self._start_action(action) as motion:
            for frame_index, frame in enumerate(map(normalize_scene, motion or ())):
                raise_if_interrupted()
                if frame_index >= MAX_FRAMES:
                    raise DeepsymError(f"it had not ended after {MAX_FRAMES:,} frames")
                check_consistent_types(before, frame)
                if not self._lifts_by_skill.get(skill):
                    lifted = self._find_lifted_object(action, before, frame)
                    self._lifts_by_skill[skill] = lifted is not None
            after = self._observe_scene()
            check_consistent_types(before, after)
        if _get_feature_names(before) != _get_feature_names(after):
            return True
        return self._tolerance.describe_change(before, after) is not None

    def _find_lifted_object(
        self, action: Action, before: Scene, frame: Scene
    ) -> _LiftedObject | None:
        """Return the first object of `action`, if it is clearly higher in `frame`."""
        if len(action) < 2:
            return None
        name = action[1]
        initial_z = before.get(name, {}).get("z")
        current_z = frame.get(name, {}).get("z")
        if initial_z is None or current_z is None:
            return None
        if current_z - initial_z > 3 * self._tolerance["z"]:
            return _LiftedObject(name, float(initial_z + current_z) / 2)
        return None

    @contextmanager
    def _advance_to_mid_motion(self) -> Iterator[tuple[Action, Any, _LiftedObject | None]]:
        """Start an action, and yield it with its frame iterator once its object is lifted.

        A skill that is not known to lift is yielded at its first frame.
        """
        if not self._lifts_by_skill:
            raise _CheckSkippedError("execute gives no frames, so no motion can be interrupted")
        lifts = self._lifts_by_skill
        for skill in sorted(lifts, key=lambda skill: not lifts[skill]):
            for action in islice(filter(self._is_allowed, self._sample_actions(skill)), 2):
                before = self._observe_scene()
                with self._start_action(action) as motion:
                    for frame in map(normalize_scene, motion or ()):
                        lifted = self._find_lifted_object(action, before, frame)
                        if lifted or not lifts[skill]:
                            yield action, motion, lifted
                            return
        raise _CheckSkippedError("no action with frames is possible in the scene as it is now")

    def _check_halted(self, cause: str, lifted: _LiftedObject | None) -> None:
        time.sleep(HALT_CHECK_SECONDS)
        first_scene = self._observe_scene()
        time.sleep(HALT_CHECK_SECONDS)
        second_scene = self._observe_scene()
        change = self._tolerance.describe_change(first_scene, second_scene)
        if change:
            raise DeepsymError(f"{change} kept changing after {cause}")
        if lifted and "z" in second_scene.get(lifted.name, {}):
            if second_scene[lifted.name]["z"] < lifted.min_height:
                raise DeepsymError(
                    f"{lifted.name} came down after {cause}, "
                    "which must halt at once and keep the grasp"
                )
            self._held_object = lifted.name, second_scene

    def _stop_from_other_thread(self) -> None:
        errors: list[Exception] = []

        def call_stop() -> None:
            try:
                call_optional(self.robot, "stop")
            except Exception as error:
                errors.append(error)

        thread = threading.Thread(target=call_stop, daemon=True)
        thread.start()
        thread.join(TIMEOUT_SECONDS)
        if thread.is_alive():
            raise DeepsymError(
                f"stop() had not returned after {TIMEOUT_SECONDS:g} s: "
                "it must not wait for the skill to end"
            )
        if errors:
            raise DeepsymError(
                f"stop() must work from another thread, but {_describe_failure(errors[0])}"
            )


def _describe_grasp(lifted: _LiftedObject | None) -> str:
    return f", and {lifted.name} stayed up" if lifted else ""


def _get_feature_names(scene: Scene) -> dict[str, set[str]]:
    return {name: set(scene[name]) for name in get_object_names(scene)}
