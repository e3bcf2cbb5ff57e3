"""The predicted outcomes, the observed outcome and the alarm for each step of a log, in batches."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from affordance.abstraction import scenes
from affordance.abstraction.scene_batch import SceneBatch
from affordance.abstraction.symbolic_model import SymbolicModel
from affordance.data.log import Log
from affordance.data.observations import ObservationTable, compute_presence_mask, scatter_rows
from affordance.data.validation import prefix_errors
from affordance.monitoring.detector import AnomalyDetector
from affordance.monitoring.symbolic_prior import (
    OutcomeDistribution,
    build_transition_batch,
    predict_outcome_distribution,
    restrict_outcome,
)
from planner.core.atoms import Action, Outcome
from planner.core.operators import merge_outcomes

MAX_BATCH_ROW_COUNT = 4000
"""The limit on steps times objects in one batch."""


@dataclass(frozen=True)
class TransitionScore:
    """One step. Both outcomes are restricted to fluents and events."""

    expected: OutcomeDistribution
    observed: Outcome
    alarm: bool | None
    """None if no detector was given."""


def restrict_to_observable(
    model: SymbolicModel, distribution: OutcomeDistribution
) -> OutcomeDistribution:
    """Marginalize `distribution` to fluents and events. Other predicates are derived or static."""
    predicate_names = model.domain.get_predicate_names("fluent", "event")
    return merge_outcomes(
        (restrict_outcome(outcome, predicate_names), probability)
        for outcome, probability in distribution.items()
    )


def is_most_probable(expected: OutcomeDistribution, observed: Outcome) -> bool:
    """Return whether `observed` is a mode of `expected`, whose missing mass is one more outcome."""
    noise_probability = 1 - sum(expected.values())
    return expected.get(observed, 0) == max([noise_probability, *expected.values()])


def score_transitions(
    model: SymbolicModel, detector: AnomalyDetector | None, false_alarms: float | None, log: Log
) -> list[TransitionScore]:
    """Return a score for each interaction of `log`, in order.

    Args:
        model: Abstracts the scenes and predicts the outcomes.
        detector: Raises the alarms. None skips them.
        false_alarms: The detector's false alarm rate, or None for its default.
        log: The interactions to score.
    """
    scene_indices = np.flatnonzero(list(map(bool, log.actions)))
    max_object_count = max(log.observations.rows.shape[1], 1)
    batch_size = max(MAX_BATCH_ROW_COUNT // max_object_count, 1)
    scores: list[TransitionScore] = []
    for start in range(0, len(scene_indices), batch_size):
        batch_indices = scene_indices[start : start + batch_size]
        scores.extend(_score_batch(model, detector, false_alarms, log, batch_indices))
    return scores


def _score_batch(
    model: SymbolicModel,
    detector: AnomalyDetector | None,
    false_alarms: float | None,
    log: Log,
    scene_indices: np.ndarray,
) -> Iterator[TransitionScore]:
    """Score the interactions that start at `scene_indices` of `log`."""
    # The scenes are interleaved: even indices precede an action, and odd ones follow it.
    pair_indices = np.column_stack([scene_indices, scene_indices + 1]).ravel()
    start_indices = np.arange(0, len(pair_indices), 2)
    objects_by_scene = [log.objects[episode] for episode in log.episode[pair_indices]]
    objects_by_action = objects_by_scene[::2]
    actions = [_parse_logged_action(model, log, index) for index in scene_indices.tolist()]
    observations = log.observations.select_scenes(pair_indices)

    fluents = model.abstraction.fluents
    with prefix_errors(log.source):
        matrices = fluents.schema.encode(_fill_pairs(observations, fluents.schema.effect_features))
        facts = [scenes.select_known_facts(model, log.facts[index]) for index in pair_indices]
    scene_batch = SceneBatch.from_matrices(model, matrices, objects_by_scene, facts)
    states = scene_batch.named_states
    distributions = [
        predict_outcome_distribution(model, objects, state, action)
        for objects, state, action in zip(objects_by_action, states[::2], actions, strict=True)
    ]
    transitions = list(zip(distributions, states[::2], states[1::2], strict=True))

    batch = build_transition_batch(scene_batch, start_indices, actions, distributions)
    is_unobserved = (observations.rows[::2] < 0) | (observations.rows[1::2] < 0)
    np.copyto(batch.after_rows, batch.before_rows, where=is_unobserved)
    step_events = scene_batch.detect_named_events(start_indices, actions)
    if detector:
        alarms = detector.detect_anomalies(model, batch, transitions, false_alarms).tolist()
    else:
        alarms = [None] * len(actions)

    for transition, events, alarm in zip(transitions, step_events, alarms, strict=True):
        distribution, before, after = transition
        added = (after - before) | events
        [observed] = restrict_to_observable(model, {Outcome(added, before - after): 1})
        yield TransitionScore(restrict_to_observable(model, distribution), observed, alarm)


def _parse_logged_action(model: SymbolicModel, log: Log, scene_index: int) -> Action:
    episode, step = scenes.locate_scene(log, scene_index)
    objects = log.objects[log.episode[scene_index]]
    with prefix_errors(f"{log.source}, episode {episode}, step {step}"):
        return scenes.parse_action(model, log.actions[scene_index] or (), objects)


def _fill_pairs(pairs: ObservationTable, effect_features: Collection[str]) -> ObservationTable:
    """Copy each object or persistent feature that only one scene of a pair has to the other."""
    partner_table = pairs.rows[np.arange(len(pairs.rows)) ^ 1]
    is_present = (pairs.rows >= 0) | (partner_table >= 0)
    direct_rows = pairs.rows[is_present]
    partner_rows = partner_table[is_present]
    columns = {}
    for feature, column in pairs.columns.items():
        if feature in effect_features:
            source_rows = direct_rows
        else:
            # The appended False is the entry of row -1, an unobserved object.
            has_value = np.append(compute_presence_mask(column), False)[direct_rows]
            source_rows = np.where(has_value, direct_rows, partner_rows)
        target_rows = np.flatnonzero(source_rows >= 0)
        source_values = column[source_rows[target_rows]]
        columns[feature] = scatter_rows(source_values, target_rows, len(source_rows))
    new_rows = is_present.cumsum().reshape(is_present.shape) - 1
    return ObservationTable(np.where(is_present, new_rows, -1), columns)
