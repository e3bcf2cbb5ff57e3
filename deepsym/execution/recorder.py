"""The history of a run, in memory and in its journal."""

import logging
from dataclasses import dataclass, field

from affordance.data.log import Episode
from affordance.data.scene import Scene
from affordance.monitoring.results import MonitorResult
from deepsym.runs import RunJournal, Step
from planner.core.atoms import Action


@dataclass
class RunRecorder:
    """Call `start_episode`, then `start_step`, `record_frame` and `finish_step` for each step.

    Attributes:
        steps: The finished steps.
        alarms: The monitor's result for each step that raised an alarm.
        warnings: The first warning about each object or action.
    """

    steps: list[Step] = field(default_factory=list)
    alarms: list[MonitorResult] = field(default_factory=list)
    warnings: dict[str | Action, str] = field(default_factory=dict)
    _journal: RunJournal | None = None
    _scenes: list[Scene] = field(default_factory=list)
    _frames_by_step: list[list[Scene]] = field(default_factory=list)
    _current_frames: list[Scene] = field(default_factory=list)

    def start_episode(self, journal: RunJournal | None, initial_scene: Scene) -> None:
        self._journal = journal
        self._scenes.append(initial_scene)
        if self._journal:
            self._journal.start(initial_scene)

    def start_step(self, action: Action) -> None:
        if self._journal:
            self._journal.act(action)
        self._current_frames = []

    def record_frame(self, frame: Scene) -> None:
        self._current_frames.append(frame)
        if self._journal:
            self._journal.frame(frame)

    def finish_step(self, step: Step, scene: Scene) -> None:
        """Record `step`, and the `scene` observed after it."""
        self.steps.append(step)
        self._frames_by_step.append(self._current_frames)
        self._scenes.append(scene)
        if self._journal:
            self._journal.write_step(step)
            self._journal.see(scene, "declined" if step.declined else None)

    def warn_once(self, subject: str | Action, message: str) -> None:
        """Record and log `message`, unless there already is a warning about `subject`."""
        if subject not in self.warnings:
            self.warnings[subject] = message
            logging.getLogger("deepsym").warning("%s", message)

    def build_episode(self) -> Episode:
        return Episode(self._scenes, [step.action for step in self.steps], self._frames_by_step)
