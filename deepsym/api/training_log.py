"""The log that `learn` trains on, without duplicate steps and actions that repeat an argument."""

import logging
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from affordance.data.duplicates import find_copied_steps
from affordance.data.log import Log, find_repeated_argument_steps
from affordance.data.scene import format_choices
from affordance.io.read import read_log_with_sources
from deepsym.model import Model
from planner.core.atoms import format_atom
from planner.core.errors import DeepsymError


@dataclass(frozen=True)
class TrainingLog:
    """A filtered log.

    Attributes:
        log: The previous model's episodes, if any, followed by the new ones.
        notes: A sentence for each kind of step that was dropped.
        has_new_steps: Whether any step of the new episodes remains.
    """

    log: Log
    notes: tuple[str, ...]
    has_new_steps: bool


def build_training_log(source: Any, previous_model: Model | None) -> TrainingLog:
    """Read `source`, and drop the steps that are duplicates or whose action repeats an argument."""
    new_log, episode_sources = read_log_with_sources(source)
    notes = []
    repeating_steps = find_repeated_argument_steps(new_log)
    if len(repeating_steps):
        notes.append(_describe_repeated_arguments(new_log, repeating_steps))
        scene_sources = episode_sources[new_log.episode]
        new_log, kept_scenes = new_log.drop_steps(repeating_steps)
        is_episode_start = np.diff(new_log.episode, prepend=-1) > 0
        episode_sources = scene_sources[kept_scenes[is_episode_start]]
        if previous_model is None and not any(new_log.actions):
            raise DeepsymError(f"{new_log.source}: there is nothing to learn. {notes[0]}")

    previous_logs = [] if previous_model is None else [previous_model.log]
    log = Log.join([*previous_logs, new_log])
    if previous_logs or len(np.unique(episode_sources)) > 1:
        batch_ends = _get_comparable_batch_ends(previous_model, new_log)
        copied_steps = find_copied_steps(log, episode_sources, batch_ends)
        if len(copied_steps):
            notes.append(_describe_copied_steps(len(copied_steps), bool(previous_logs)))
            previous_scene_count = len(log.actions) - len(new_log.actions)
            new_log, _ = new_log.drop_steps(copied_steps - previous_scene_count)
            log = Log.join([*previous_logs, new_log])
    return TrainingLog(log, tuple(notes), any(new_log.actions))


def read_usable_log(source: Any) -> Log:
    """Read `source` as `learn` does, and log a warning for each kind of dropped step."""
    training_log = build_training_log(source, None)
    for note in training_log.notes:
        logging.getLogger("deepsym").warning("%s", note)
    return training_log.log


def _get_comparable_batch_ends(model: Model | None, new_log: Log) -> tuple[int, ...]:
    """Return the batch boundaries of `model`, or none if `new_log` continues its episode numbers.

    Such numbers indicate another recording, even if a deterministic environment made its content
    equal to a whole batch.
    """
    if model is None:
        return ()
    names = [*model.log.names, *new_log.names]
    continues_numbering = all(map(str.isdecimal, names)) and len(set(names)) == len(names)
    return () if continues_numbering else model.symbolic_model.batch_ends


def _describe_copied_steps(step_count: int, is_update: bool) -> str:
    location = "another of the given logs"
    if is_update:
        location = f"the model's log or in {location}"
    return f"{step_count} interaction(s) were left out, because they are already in {location}."


def _describe_repeated_arguments(log: Log, steps: np.ndarray) -> str:
    actions = [log.actions[step] or () for step in steps]
    counts = Counter(action[0] for action in actions)
    skills = format_choices(f"{count} of {skill}" for skill, count in sorted(counts.items()))
    return (
        f"{len(steps)} interaction(s) were left out ({skills}), because they name an object "
        f"twice, as {format_atom(actions[0])} does. Rules and plans use different objects for a "
        "skill's arguments. To learn such a call, log it as a skill of its own."
    )
