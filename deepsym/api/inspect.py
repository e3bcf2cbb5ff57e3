"""Inspection of a log: how it was read, and what it lacks. No network or tree is trained here."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from affordance.abstraction.summary import format_unexplained_warning
from affordance.clustering.linear_gaussian import MIN_CLUSTER_SIZE
from affordance.data.log import Log
from affordance.data.roles import NON_ARGUMENT
from affordance.data.scene import format_choices
from affordance.learning.fluents import discover_fluents
from affordance.learning.training_data import abstract_transitions
from affordance.learning.unexplained import measure_unexplained_change
from affordance.preprocessing.schema import POSITION_FEATURE, FeatureSchema, format_feature_name
from affordance.preprocessing.trajectories import Trajectories, estimate_sensor_std, preprocess_log
from deepsym.api.training_log import build_training_log
from planner.core.errors import DeepsymError
from planner.core.text import format_bullet_list, format_count, format_table, join_with_and
from planner.learning.counts import find_counting_predicates
from planner.learning.lifting import lift_transitions

MIN_TRIAL_COUNT = 30
MIN_OBJECT_COUNT = 20
SAMPLED_PIXEL_COUNT = 128
IMAGE_CHANGE_THRESHOLD_STDS = 1.6
"""An image has changed if the root mean square of its standardized difference exceeds this."""
MAX_STATIC_CHANGE_RATE = 0.1
MIN_EFFECTOR_MOVE_RATE = 0.6


@dataclass(frozen=True)
class Skill:
    name: str
    arity: int
    tries: int
    idle: int
    """Tries after which no feature or fact had changed."""
    changes: Mapping[str, int]
    """For each feature or given predicate, the tries that changed it."""
    unexplained: float
    """The fraction of its observed change that no rule could explain.

    A learned model's fraction is at least this.
    """


@dataclass(frozen=True)
class Feature:
    name: str
    form: str
    noise: float | None
    """The standard deviation at rest, in the log's units, along the worst axis.

    Only numbers have one.
    """
    changed: int
    """How many interactions changed it."""


@dataclass(frozen=True)
class Inspection:
    source: str
    episodes: int
    interactions: int
    frames: int
    objects: tuple[str, ...]
    objects_per_episode: tuple[int, int]
    """The minimum and the maximum."""
    skills: tuple[Skill, ...]
    features: tuple[Feature, ...]
    gaps: tuple[str, ...]
    """A sentence for each thing that cannot be learned from the log."""

    def __str__(self) -> str:
        frames = f", with {format_count(self.frames, 'frame')} during skills" if self.frames else ""
        sizes = " to ".join(map(str, sorted(set(self.objects_per_episode))))
        skills = [
            (
                skill.name,
                skill.arity,
                skill.tries,
                skill.idle,
                f"{skill.unexplained:.0%}",
                format_choices(
                    f"{feature} ({try_count})" for feature, try_count in skill.changes.items()
                ),
            )
            for skill in self.skills
        ]
        features = [
            (
                feature.name,
                feature.form,
                "" if feature.noise is None else f"{feature.noise:.2g}",
                _format_change_count(feature.changed),
            )
            for feature in self.features
        ]
        unexplained = {skill.name: skill.unexplained for skill in self.skills}
        interactions = format_count(self.interactions, "interaction")
        parts = [
            format_unexplained_warning(unexplained),
            f"{self.source}: {interactions} in {format_count(self.episodes, 'episode')}{frames}\n"
            f"Objects ({sizes} an episode): {format_choices(self.objects)}",
            format_table(
                ("skill", "objects", "tries", "no change", "unexplained", "what changes (tries)"),
                skills,
            ),
            format_table(("feature", "read as", "noise", "changes"), features),
            format_bullet_list("This log cannot teach everything:", self.gaps)
            or "Nothing that learning needs is missing.",
        ]
        return "\n\n".join(filter(None, parts))


def inspect(log: Any) -> Inspection:
    """Inspect a log, given as for `learn`. Print the result to read it."""
    training_log = build_training_log(log, None)
    log = training_log.log
    actions = [action for action in log.actions if action]
    if not actions:
        raise DeepsymError(f"{log.source} has no actions: each goes on the step before its effect")
    schema = FeatureSchema.from_log(log)
    trajectories = preprocess_log(log, schema)
    changes, facts = (
        _detect_feature_changes(trajectories, schema),
        _detect_fact_changes(log, trajectories),
    )
    features = [
        _describe_feature(name, schema, trajectories, changes[name])
        for name in sorted(trajectories.matrices.values, key=format_feature_name)
    ]
    features += [
        Feature(name, "given facts", None, int(changed.sum())) for name, changed in facts.items()
    ]
    changing = {
        **{format_feature_name(name): changed for name, changed in changes.items()},
        **facts,
    }
    trial_counts = Counter(action[0] for action in actions)
    arities = {action[0]: len(action) - 1 for action in actions}
    unexplained = _estimate_unexplained_change(log, trajectories, schema)
    skills = []
    for index, name in enumerate(trajectories.skills):
        is_skill = trajectories.skill_indices == index
        is_idle = is_skill & ~np.any([np.zeros_like(is_skill), *changing.values()], axis=0)
        change_counts = {
            feature: int(changed[is_skill].sum())
            for feature, changed in changing.items()
            if changed[is_skill].any()
        }
        fraction = unexplained.get(name, float(bool(change_counts)))
        idle_count = int(is_idle.sum())
        skills.append(
            Skill(name, arities[name], trial_counts[name], idle_count, change_counts, fraction)
        )
    sizes = [len(names) for names in log.objects]
    return Inspection(
        log.source,
        len(log.names),
        len(actions),
        len(log.frame_table.scene_index) if log.frame_table else 0,
        tuple(sorted(set().union(*log.objects))),
        (min(sizes), max(sizes)),
        tuple(skills),
        tuple(features),
        (
            *training_log.notes,
            *_diagnose_skills(skills),
            *_diagnose_log(log, schema, trajectories, changes, len(actions)),
        ),
    )


def _estimate_unexplained_change(
    log: Log, trajectories: Trajectories, schema: FeatureSchema
) -> Mapping[str, float]:
    """Return the unexplained fraction by skill, which is empty if the log's changes give no symbol
    at all.
    """
    try:
        training_data = abstract_transitions(
            log, trajectories, discover_fluents(trajectories, schema), 0, None
        )
    except DeepsymError:
        return {}
    tables = lift_transitions(
        training_data.dataset, find_counting_predicates(training_data.dataset)
    )
    return measure_unexplained_change(training_data, tables).by_skill


def _detect_feature_changes(
    trajectories: Trajectories, schema: FeatureSchema
) -> dict[str, np.ndarray]:
    """For each feature, the steps that changed it in some object."""
    changed = {name: trajectories.detect_changes(name) for name in trajectories.sensor_std}
    changed |= {
        name: _detect_image_changes(trajectories, name)
        for name in schema.shapes
        if schema.is_image(name) and name not in schema.effect_features
    }
    changed |= {
        name: trajectories.matrices.has_feature(name)[trajectories.rows_after]
        for name in schema.effect_features
    }
    return {
        name: np.asarray(changed[name].any(axis=1))
        for name in sorted(changed, key=format_feature_name)
    }


def _detect_image_changes(trajectories: Trajectories, name: str) -> np.ndarray:
    images = trajectories.matrices.values[name]
    pixels = images[:, np.random.default_rng(0).permutation(images.shape[1])[:SAMPLED_PIXEL_COUNT]]
    difference = (pixels[trajectories.rows_after] - pixels[trajectories.rows_before]) / (
        np.sqrt(2) * estimate_sensor_std(pixels, trajectories)
    )
    return (difference**2).mean(axis=-1) > IMAGE_CHANGE_THRESHOLD_STDS**2


def _detect_fact_changes(log: Log, trajectories: Trajectories) -> dict[str, np.ndarray]:
    changes = {
        atom[0]: np.zeros(len(trajectories.step_scenes), bool)
        for state in set(log.facts)
        for atom in state
    }
    for step, scene in enumerate(trajectories.step_scenes.tolist()):
        for atom in log.facts[scene] ^ log.facts[scene + 1]:
            changes[atom[0]][step] = True
    return dict(sorted(changes.items()))


def _describe_feature(
    name: str, schema: FeatureSchema, trajectories: Trajectories, changed: np.ndarray
) -> Feature:
    shape = schema.shapes.get(name, ())
    if name == POSITION_FEATURE:
        form = f"a position ({', '.join(schema.axes)})"
    elif name in schema.categories:
        form = f"a category ({format_choices(schema.categories[name], 6)})"
    elif name != format_feature_name(name):
        form = "part of a rotation"
    elif shape:
        size = " x ".join(map(str, shape))
        form = f"an image ({size})" if schema.is_image(name) else f"a vector ({size})"
    else:
        form = "a number"
    noise = None
    if name in trajectories.sensor_std and name not in schema.categories:
        noise = (
            float(trajectories.sensor_std[name].max())
            if np.nan_to_num(trajectories.compute_differences(name)).any()
            else 0.0
        )
    form += ", measured after an action" if name in schema.effect_features else ""
    codes = sorted(
        {
            schema.sentinel_values[column]
            for column in schema.get_source_columns(name)
            if column in schema.sentinel_values
        }
    )
    form += "".join(f", with {code:g} for no reading" for code in codes)
    return Feature(format_feature_name(name), form, noise, int(changed.sum()))


def _diagnose_skills(skills: list[Skill]) -> Iterator[str]:
    for skill in skills:
        effect_count = max(skill.changes.values(), default=0)
        if not effect_count:
            yield (
                f"{skill.name} changed nothing in {format_count(skill.tries, 'attempt')}, so no "
                "plan will use it."
            )
        elif effect_count < MIN_CLUSTER_SIZE:
            yield (
                f"{skill.name} had an effect {format_count(effect_count, 'time')}, and a new "
                f"symbol needs {MIN_CLUSTER_SIZE} examples."
            )
        elif skill.tries < MIN_TRIAL_COUNT:
            yield (
                f"{skill.name} was tried only {format_count(skill.tries, 'time')}, so its "
                "probabilities will be rough."
            )
    never_idle = [skill.name for skill in skills if skill.changes and not skill.idle]
    if never_idle:
        yield (
            f"{join_with_and(never_idle)} always changed something, so the log does not show when "
            "to expect a refusal."
        )


def _diagnose_log(
    log: Log,
    schema: FeatureSchema,
    trajectories: Trajectories,
    changes: dict[str, np.ndarray],
    total: int,
) -> Iterator[str]:
    if dropped_count := total - len(trajectories.step_scenes):
        yield (
            f"{format_count(dropped_count, 'interaction')} will be left out, because an object "
            "that changed was unseen."
        )
    if POSITION_FEATURE in trajectories.sensor_std and _moves_mostly_non_arguments(trajectories):
        yield (
            "Actions mostly move objects that they do not name. Check that each is on the step "
            "before its effect."
        )
    static_features = [
        name
        for name in trajectories.matrices.values
        if schema.is_image(name) or changes[name].mean() < MAX_STATIC_CHANGE_RATE
    ]
    if trajectories.matrices.values and not set(static_features) - {
        POSITION_FEATURE,
        *schema.effect_features,
    }:
        yield (
            "No lasting feature, such as a size or an image, tells objects apart, so no "
            "affordance can be learned."
        )
    elif static_features and (object_count := sum(map(len, log.objects))) < MIN_OBJECT_COUNT:
        yield (
            f"The episodes show only {format_count(object_count, 'object')} in all, so "
            "affordances may not carry over to others."
        )


def _moves_mostly_non_arguments(trajectories: Trajectories) -> bool:
    moved = trajectories.detect_changes(POSITION_FEATURE)
    is_argument = trajectories.argument_indices != NON_ARGUMENT
    episodes = trajectories.episode_indices[trajectories.step_scenes]
    move_counts = np.zeros((len(trajectories.episode_indices), moved.shape[1]))
    np.add.at(move_counts, episodes, moved)
    # An object that moves in most steps of an episode is an effector, which no action need name.
    step_counts = np.bincount(episodes)[episodes, None]
    is_effector = move_counts[episodes] >= MIN_EFFECTOR_MOVE_RATE * step_counts
    moves_other = (moved & ~is_argument & ~is_effector).any(axis=1)
    moves_argument = (moved & is_argument).any(axis=1)
    mismatch_count = (moves_other & is_argument.any(axis=1) & ~moves_argument).sum()
    return bool(mismatch_count > max(moves_argument.sum(), MIN_CLUSTER_SIZE))


def _format_change_count(changed: int) -> str:
    return f"in {format_count(changed, 'interaction')}" if changed else "never"
