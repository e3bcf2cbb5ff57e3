"""The control loop of a run: check the goal, select an action, execute it and observe."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from affordance.abstraction.goals import GoalLike, Tolerances, compile_goal
from affordance.abstraction.goals.compiler import join_violations
from affordance.abstraction.refusals import refuse_goal
from affordance.abstraction.scenes import abstract_checked_scene, abstract_scenes
from affordance.abstraction.state_estimator import StateEstimator
from affordance.data.scene import Scene, format_choices
from affordance.monitoring.detector import MonitorSession
from affordance.monitoring.results import MonitorResult
from affordance.preprocessing.schema import POSITION_FEATURE
from affordance.preprocessing.trajectories import exceeds_noise
from deepsym.errors import describe_error
from deepsym.execution.executor import PlanExecutor, PlanLike
from deepsym.execution.recorder import RunRecorder
from deepsym.execution.recovery import RecoverySelector
from deepsym.execution.verification import GoalVerifier
from deepsym.model import Model
from deepsym.runs import RunJournal, RunStatus, Step
from domains.robot.adapter import RobotAdapter
from domains.robot.log_limits import check_scene
from domains.robot.signals import interrupt_after
from planner.core.atoms import Action, Outcome, State, format_atom
from planner.core.plans import Plan, PlanStatus

FINAL_OBSERVATION_TIMEOUT_SECONDS = 2.0
"""The time that an aborted run waits for the scene after its last step."""


@dataclass(frozen=True)
class RunConfig:
    """The task and the settings of a run, which `run` documents."""

    goal: GoalLike
    avoid: str | None
    tolerance: Tolerances | None
    max_steps: int
    engine: str
    planning_timeout_seconds: float | None
    is_monitored: bool
    false_alarm_rate: float | None
    on_step: Callable[[Step], object] | None


@dataclass(frozen=True)
class Termination:
    """The reason why a run ended. `inferred_objects` is as in `Verification`."""

    status: RunStatus
    reason: str
    inferred_objects: tuple[str, ...] = ()


class _ActiveStep(NamedTuple):
    """A step that has started and is not yet recorded. `state` is the one before it."""

    action: Action
    planned: Outcome
    state: State


class RunController:
    """Drives a robot to a goal. The constructor observes the scene and compiles the goal for it."""

    def __init__(self, model: Model, adapter: RobotAdapter, config: RunConfig) -> None:
        symbolic_model = model.symbolic_model
        estimator = StateEstimator(symbolic_model, adapter.robot.observe)
        estimator.observe_repeatedly()
        check_scene(estimator.observed_scene)
        scene, objects = estimator.scene, estimator.objects
        abstract_checked_scene(symbolic_model, scene)
        goal = compile_goal(symbolic_model, config.goal, scene, objects, config.tolerance)
        avoid = None
        if config.avoid is not None:
            avoid = compile_goal(symbolic_model, config.avoid, scene, objects).formula

        self.recorder = RunRecorder()
        self._model = model
        self._adapter = adapter
        self._config = config
        self._goal = goal
        self._estimator = estimator
        self._executor = PlanExecutor(
            adapter.domain, goal.formula, avoid, config.engine, config.planning_timeout_seconds
        )
        self._verifier = GoalVerifier(symbolic_model, goal)
        self._recovery_selector = RecoverySelector()
        self._active_step: _ActiveStep | None = None
        self._warn_of_unfamiliar_objects()

    def find_initial_plan(self, user_plan: PlanLike | None) -> Plan:
        """Validate `user_plan`, or search if it is None."""
        symbolic_model = self._model.symbolic_model
        if not symbolic_model.summary.is_usable:
            reason = symbolic_model.summary.describe_defect().removesuffix(".")
            plan = Plan(PlanStatus.UNKNOWN, reason=reason)
        elif refusal := refuse_goal(symbolic_model, self._goal):
            plan = refusal
        elif user_plan is None:
            plan = self._executor.classify_failure(
                self._model, self._estimator, self._find_new_plan()
            )
        else:
            plan = self._executor.load_plan(
                user_plan, symbolic_model, self._adapter, self._estimator
            )
            self._warn_of_disagreements(plan)
        return replace(plan, ignored=self._goal.ignored)

    def has_scene_changed(self, include_positions: bool) -> bool:
        """Observe again, and compare the objects, the fluents and optionally the positions."""
        estimator = self._estimator
        previous_scene, previous_state = estimator.scene, estimator.state
        previous_unobserved_objects = estimator.unobserved_objects
        estimator.observe_repeatedly(reset=True)
        return (
            estimator.scene.keys() != previous_scene.keys()
            or estimator.unobserved_objects != previous_unobserved_objects
            or (include_positions and self._has_any_object_moved(previous_scene, estimator.scene))
            or bool(self._executor.compute_change(previous_state, estimator.state))
        )

    def start_recording(self, journal: RunJournal | None) -> None:
        self.recorder.start_episode(journal, self._estimator.observed_scene)

    def execute_run(self, initial_plan: Plan) -> Termination:
        """Execute steps until the goal holds, no plan exists, or `max_steps` is reached."""
        if not initial_plan.found:
            return self._convert_planning_failure(initial_plan)
        max_steps = self._config.max_steps
        while True:
            termination = self._check_goal()
            if termination is not None:
                return termination
            if len(self.recorder.steps) >= max_steps:
                reason = f"the goal does not hold after {max_steps} step(s)"
                return Termination(RunStatus.OUT_OF_STEPS, reason)
            termination = self._advance_plan()
            if termination is not None:
                return termination

    def abort_run(self, error: BaseException) -> Termination:
        """Stop the robot, and record the active step if the robot can still observe."""
        is_interrupted = isinstance(error, KeyboardInterrupt)
        reason = "interrupted" if is_interrupted else describe_error(error)
        try:
            self._adapter.stop_motion()
        except Exception as stop_error:
            reason += f". Stopping the robot failed too: {stop_error}"
        if self._active_step is not None:
            action, planned, state = self._active_step
            with suppress(Exception, KeyboardInterrupt):
                with interrupt_after(FINAL_OBSERVATION_TIMEOUT_SECONDS):
                    self._estimator.observe_once()
                observed = self._executor.compute_change(state, self._estimator.state)
                self._finish_step(Step(action, planned, observed, stopped=True, note=reason))
            reason = f"during {format_atom(action)}: {reason}"
        return Termination(RunStatus.INTERRUPTED if is_interrupted else RunStatus.ERROR, reason)

    def _has_any_object_moved(self, previous_scene: Scene, scene: Scene) -> bool:
        symbolic_model = self._model.symbolic_model
        sensor_std = symbolic_model.abstraction.fluents.sensor_std
        if POSITION_FEATURE not in sensor_std:
            return False
        matrices = abstract_scenes(symbolic_model, [previous_scene, scene]).feature_matrices
        previous_positions, positions = matrices.values[POSITION_FEATURE][matrices.rows]
        displacements = positions - previous_positions
        return bool(exceeds_noise(displacements, sensor_std[POSITION_FEATURE]).any())

    def _is_goal_state(self) -> bool:
        return self._goal.formula.holds(self._estimator.state, self._estimator.objects)

    def _check_goal(self) -> Termination | None:
        """Return how the run ends if the goal's atoms hold, and None if they do not."""
        # A violation must appear in two independent sets of observations, and success in one.
        for reset in (False, True):
            if self._is_goal_state():
                self._estimator.observe_repeatedly(reset)
            if not self._is_goal_state():
                return None
            verification = self._verifier.verify_goal(self._estimator)
            if not verification.violations:
                reason = "the goal was seen to hold"
                if verification.inferred_objects:
                    names = format_choices(verification.inferred_objects)
                    reason += f", except for {names}, which the plan hid, so that is inferred"
                return Termination(RunStatus.REACHED, reason, verification.inferred_objects)
        reason = f"the goal's symbols hold, but {join_violations(verification.violations)}"
        return Termination(RunStatus.UNKNOWN, reason)

    def _advance_plan(self) -> Termination | None:
        """Execute at most one step, replanning if necessary. Return None unless the run ends."""
        next_step = self._executor.get_next_action(self._estimator)
        if next_step is None:
            plan = self._find_new_plan()
            if plan.status is PlanStatus.IMPOSSIBLE and self._attempt_recovery():
                return None
            if not plan.found:
                return self._explain_replanning_failure(plan)
            if not plan.actions:
                return None
            next_step = self._executor.get_next_action(self._estimator)
            if next_step is None:
                reason = f"the rules give {format_atom(plan.actions[0])} more than one meaning here"
                return Termination(RunStatus.NO_PLAN, reason)
        self._execute_step(*next_step)
        return None

    def _find_new_plan(self) -> Plan:
        """Search. If no plan exists, observe again and retry actions declined in other states."""
        estimator, executor = self._estimator, self._executor
        plan = executor.update_plan(estimator)
        if plan.status is PlanStatus.IMPOSSIBLE:
            previous_state = estimator.state
            estimator.observe_repeatedly(reset=True)
            has_unblocked = executor.action_statistics.unblock_retryable_actions(estimator.state)
            if not has_unblocked and estimator.state == previous_state:
                return plan
            plan = executor.update_plan(estimator)
        self._warn_of_disagreements(plan)
        return plan

    def _attempt_recovery(self) -> bool:
        """Execute a safe action that may unblock a declined one. Return whether there was one."""
        recovery = self._recovery_selector.select_action(
            self._executor, self._estimator, self._adapter
        )
        if recovery is None:
            return False
        note = f"to clear the way for {format_atom(recovery.blocked_action)}"
        self._execute_step(recovery.action, recovery.planned, note)
        self._executor.action_statistics.unblock_action(recovery.blocked_action)
        return True

    def _explain_replanning_failure(self, plan: Plan) -> Termination:
        if plan.status is PlanStatus.IMPOSSIBLE:
            revisions = self._executor.action_statistics.describe_revisions()
            if revisions and not self._executor.is_impossible(self._estimator):
                reason = f"{'; '.join(revisions)}; and the rules know no other way"
                return Termination(RunStatus.GAVE_UP, reason)
            plan = self._executor.classify_failure(self._model, self._estimator, plan)
        steps = self.recorder.steps
        if not steps or plan.status not in (PlanStatus.IMPOSSIBLE, PlanStatus.UNKNOWN):
            return self._convert_planning_failure(plan)
        last_step = f"step {len(steps)}, {steps[-1]}"
        if plan.status is PlanStatus.UNKNOWN:
            return Termination(RunStatus.UNKNOWN, f"after {last_step}: {plan.reason}")
        reason = f"the rules call the goal impossible after {last_step}: {plan.reason}"
        return Termination(RunStatus.DEAD_END, reason)

    def _convert_planning_failure(self, plan: Plan) -> Termination:
        if plan.status is PlanStatus.IMPOSSIBLE:
            reason = plan.reason
            if self._adapter.missing_skills:
                skills = format_choices(self._adapter.missing_skills)
                reason += f" without {skills}, which the robot lacks"
            return Termination(RunStatus.IMPOSSIBLE, reason)
        if plan.status is PlanStatus.UNKNOWN:
            return Termination(RunStatus.UNKNOWN, plan.reason)
        return Termination(RunStatus.NO_PLAN, f"{plan.status}: {plan.reason}")

    def _execute_step(self, action: Action, planned: Outcome, note: str = "") -> None:
        """Execute `action` unless the robot declines it, then observe and record the outcome."""
        estimator, config = self._estimator, self._config
        objects, state = estimator.objects, estimator.state
        is_declined = not self._adapter.is_allowed(action)
        session = None
        if config.is_monitored and not is_declined:
            session = self._model.watch(estimator.observed_scene, action, config.false_alarm_rate)

        self.recorder.start_step(action)
        self._active_step = _ActiveStep(action, planned, state)
        estimator.record_action(action)
        is_stopped = not is_declined and self._execute_motion(action, session)
        result = self._observe_outcome(state, planned, session)

        observed = self._executor.compute_change(state, estimator.state)
        step = Step(
            action,
            planned,
            observed,
            replan=observed != planned,
            declined=is_declined,
            stopped=is_stopped,
            note=note,
        )
        if result:
            step = replace(step, surprise=result.surprise, threshold=result.threshold)
        if result and result.alarm:
            self.recorder.alarms.append(result)
            alarm_note = "; ".join(filter(None, (note, result.reason)))
            step = replace(step, alarm=True, replan=True, note=alarm_note)
        self._verifier.record_step(step, estimator)
        step = replace(step, probability=self._executor.record_step(objects, state, step))
        self._finish_step(step)
        self._warn_of_unfamiliar_objects()
        if config.on_step:
            config.on_step(step)

    def _execute_motion(self, action: Action, session: MonitorSession | None) -> bool:
        """Run the skill, and return whether an alarm on one of its frames stopped it."""

        def should_stop(frame: Scene) -> bool:
            self.recorder.record_frame(frame)
            return session is not None and session.see(frame).alarm

        is_stopped = self._adapter.execute_action(action, should_stop)
        if is_stopped:
            self._adapter.recover_from_stop()
        return is_stopped

    def _observe_outcome(
        self, state: State, planned: Outcome, session: MonitorSession | None
    ) -> MonitorResult | None:
        """Observe once, and repeatedly to confirm an unplanned outcome, an alarm or the goal."""
        estimator = self._estimator
        estimator.observe_once()
        first_scene = estimator.observed_scene
        result = session.end(first_scene) if session else None
        is_unplanned = self._executor.compute_change(state, estimator.state) != planned
        if is_unplanned or (result and result.alarm) or self._is_goal_state():
            estimator.observe_repeatedly()
        if session and estimator.observed_scene is not first_scene:
            return session.end(estimator.observed_scene)
        return result

    def _finish_step(self, step: Step) -> None:
        self._active_step = None
        self.recorder.finish_step(step, self._estimator.observed_scene)

    def _warn_of_disagreements(self, plan: Plan) -> None:
        if not self._config.is_monitored:
            return
        for step in self._model.imagine(self._estimator.scene, plan):
            if step.disagree:
                message = f"the rules and the world model disagree on {step}"
                self.recorder.warn_once(step.action, message)

    def _warn_of_unfamiliar_objects(self) -> None:
        for name, reason in self._model.unfamiliar(self._estimator.scene).items():
            message = f"{name} is unfamiliar, so its symbols are guesses: {reason}"
            self.recorder.warn_once(name, message)
