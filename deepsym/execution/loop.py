"""The entry point of a run: plan, confirm, execute, and stop the robot on any error."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

from affordance.abstraction.goals import GoalLike, Tolerances
from affordance.data.log import DiscretizedSkill
from deepsym.execution.controller import RunConfig, RunController, Termination
from deepsym.execution.executor import PlanLike
from deepsym.model import Model
from deepsym.runs import Run, RunJournal, RunStatus, Step
from domains.robot.adapter import RobotAdapter
from domains.robot.protocol import Robot
from domains.robot.safety import guard_robot
from planner.core.deadlines import validate_timeout
from planner.core.errors import DeepsymError
from planner.core.plans import Plan
from planner.search.solve import DEFAULT_ENGINE

MAX_CONFIRMATION_COUNT = 10
"""A run is cancelled if the scene changes during this many consecutive confirmations."""


def run(
    model: Model,
    robot: Robot,
    goal: GoalLike,
    max_steps: int = 60,
    *,
    avoid: str | None = None,
    plan: PlanLike | None = None,
    log: str | os.PathLike[str] | None = None,
    monitor: bool = True,
    false_alarms: float | None = None,
    engine: str = DEFAULT_ENGINE,
    deadline: float | None = None,
    tolerance: Tolerances | None = None,
    confirm: Callable[[Plan], bool] | None = None,
    on_step: Callable[[Step], object] | None = None,
) -> Run:
    """Achieve `goal` on `robot`: plan, act, observe, and replan after an unplanned outcome.

    Invalid input is raised before the robot moves. After that, an error or Ctrl-C stops the robot
    and returns the run. SIGTERM and SIGHUP also stop it and keep the log, and then reach the
    program's own handler or terminate the process.

    Args:
        max_steps: The limit on attempted actions.
        avoid: A formula that must be false in every planned state.
        plan: The user's own plan, as a file or as actions.
        log: A new JSON Lines file, to which each step is written as it happens.
        monitor: Whether to check each step for anomalies.
        false_alarms: The fraction of nominal executions that may raise an alarm, as in
            `Model.check`.
        engine: The planning engine, as in `Model.plan`.
        deadline: The time limit of each planning call, in seconds.
        tolerance: As in `Model.plan`.
        confirm: Called with the plan before the first motion, and with a new plan if the scene
            changed during that call. A false result cancels the run.
        on_step: Called after each step.
    """
    if not isinstance(max_steps, int) or max_steps < 0:
        raise DeepsymError(f"max_steps is {max_steps!r}: give a whole number, 0 or more")
    discretized_skills = model.symbolic_model.discretized_skills
    adapter = RobotAdapter(robot, model.rules, discretized_skills)
    if monitor and false_alarms is not None:
        model.monitor.check_rate(false_alarms)
    validate_timeout(deadline)

    config = RunConfig(
        goal=goal,
        avoid=avoid,
        tolerance=tolerance,
        max_steps=max_steps,
        engine=engine,
        planning_timeout_seconds=deadline,
        is_monitored=monitor,
        false_alarm_rate=false_alarms,
        on_step=on_step,
    )
    session = _RunSession(model, adapter, config, plan)
    with guard_robot(robot), _open_journal(log, discretized_skills) as journal:
        if confirm:
            session.confirm_plan(confirm)
        termination = session.execute_plan(journal)
    return session.build_result(termination)


@contextmanager
def _open_journal(
    path: str | os.PathLike[str] | None, discretized_skills: Mapping[str, DiscretizedSkill]
) -> Iterator[RunJournal | None]:
    if path is None:
        yield None
        return
    journal = RunJournal(path, variants=discretized_skills)
    try:
        yield journal
    finally:
        # Every write is flushed, so closing can only repeat a write error that ended the run.
        with suppress(OSError, DeepsymError):
            journal.close()


class _RunSession:
    """The phases of one run. The constructor observes and plans, and raises any error.

    In the later phases, an error stops the robot and becomes part of the result.
    """

    def __init__(
        self, model: Model, adapter: RobotAdapter, config: RunConfig, user_plan: PlanLike | None
    ) -> None:
        self._model = model
        self._adapter = adapter
        self._config = config
        self._termination: Termination | None = None
        self._error: BaseException | None = None
        self._controller, self._initial_plan = self._observe_and_plan(user_plan)

    def confirm_plan(self, confirm: Callable[[Plan], bool]) -> None:
        """Cancel the run unless `confirm` accepts a plan for the current scene."""
        try:
            self._termination = self._request_confirmation(confirm)
        except (Exception, KeyboardInterrupt) as error:
            self._termination = self._abort_run(error)

    def execute_plan(self, journal: RunJournal | None) -> Termination:
        """Record the initial scene, and drive the robot unless the run has already terminated."""
        self._controller.start_recording(journal)
        try:
            return self._termination or self._controller.execute_run(self._initial_plan)
        except (Exception, KeyboardInterrupt) as error:
            return self._abort_run(error)

    def build_result(self, termination: Termination) -> Run:
        recorder = self._controller.recorder
        return Run(
            status=termination.status,
            reason=termination.reason,
            steps=tuple(recorder.steps),
            episode=recorder.build_episode(),
            variants=self._model.symbolic_model.discretized_skills,
            plan=self._initial_plan,
            warnings=tuple(recorder.warnings.values()),
            alarms=tuple(recorder.alarms),
            error=self._error,
            ignored=self._initial_plan.ignored,
            inferred=termination.inferred_objects,
        )

    def _observe_and_plan(self, user_plan: PlanLike | None) -> tuple[RunController, Plan]:
        controller = RunController(self._model, self._adapter, self._config)
        return controller, controller.find_initial_plan(user_plan)

    def _request_confirmation(self, confirm: Callable[[Plan], bool]) -> Termination | None:
        """Return None if the run may proceed. Plan again whenever the scene has changed."""
        confirmation_count = 0
        while self._initial_plan.actions:
            if confirmation_count == MAX_CONFIRMATION_COUNT:
                reason = f"the scene changed during each of {confirmation_count} confirmations"
                return Termination(RunStatus.CANCELLED, reason)
            if not confirm(self._initial_plan):
                return Termination(RunStatus.CANCELLED, "the plan was not confirmed")
            confirmation_count += 1
            # Objects that move continuously, as on a conveyor, must not cause endless prompts.
            if not self._controller.has_scene_changed(include_positions=confirmation_count == 1):
                break
            self._controller, self._initial_plan = self._observe_and_plan(None)
        return None

    def _abort_run(self, error: BaseException) -> Termination:
        self._error = error
        return self._controller.abort_run(error)
