"""Fitting each operator's mean displacements to the raw values of its transitions."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from affordance.abstraction.displacements import DisplacementModel, build_covariates
from affordance.clustering.linear_gaussian import MIN_CLUSTER_SIZE
from affordance.clustering.step_regression import StepRegression
from affordance.data.roles import NON_ARGUMENT
from affordance.learning.abstracted_log import AbstractedLog
from affordance.learning.fluents import find_displaceable_features
from affordance.learning.training_data import TrainingData
from affordance.predicates.events import is_displacement
from affordance.predicates.fluents import compute_displacements
from affordance.preprocessing.schema import HEADING_FEATURE, POSITION_FEATURE, TILT_FEATURE
from affordance.preprocessing.trajectories import exceeds_noise
from planner.core.atoms import State
from planner.core.operators import Operator
from planner.learning.dataset import SymbolicDataset, SymbolicTransition


@dataclass(frozen=True)
class _FeatureChanges:
    """One feature's raw change in each transition.

    Attributes:
        feature: Its name.
        vectors: Shape (step, object, axis).
        is_free: Shape (step, object). Whether the change is known, and no fluent accounts for it.
        is_displaced: Shape (step, object). Whether it is free and exceeds the sensor noise.
        displaced_arguments: The (skill, argument index) pairs for which the feature is displaced,
            as opposed to set.
    """

    feature: str
    vectors: np.ndarray
    is_free: np.ndarray
    is_displaced: np.ndarray
    displaced_arguments: set[tuple[str, int]]


@dataclass(frozen=True)
class _OperatorSamples:
    """The transitions that one operator covers.

    Attributes:
        operator: The operator.
        steps: Shape (sample,). Indices of the transitions.
        outcomes: Shape (sample,). Their outcome indices, with `len(operator.outcomes)` for noise.
        objects: Shape (sample, parameter). Object indices.
    """

    operator: Operator
    steps: np.ndarray
    outcomes: np.ndarray
    objects: np.ndarray


def fit_displacement_models(abstracted_log: AbstractedLog) -> tuple[DisplacementModel, ...]:
    """Return a model for each operator, parameter and feature that the log shows displaced."""
    data = abstracted_log.data
    fluents = data.abstraction.fluents
    feature_changes = [
        _measure_changes(data, feature)
        for group in find_displaceable_features(data.trajectories, fluents)
        for feature in group
        if feature not in (TILT_FEATURE, HEADING_FEATURE)
    ]
    skills = {skill for changes in feature_changes for skill, _ in changes.displaced_arguments}
    if not skills:
        return ()
    static_features = fluents.static_scaler.transform(data.trajectories.matrices)
    models = []
    for samples in _group_by_operator(abstracted_log, skills):
        operator = samples.operator
        for changes in feature_changes:
            for index in range(len(operator.parameters)):
                argument_index = index if index < operator.arity else NON_ARGUMENT
                if (operator.skill, argument_index) in changes.displaced_arguments:
                    models.append(_fit_model(data, static_features, samples, changes, index))
    return tuple(filter(None, models))


def _measure_changes(data: TrainingData, feature: str) -> _FeatureChanges:
    trajectories = data.trajectories
    matrices = trajectories.matrices
    schema = data.abstraction.fluents.schema
    vectors = compute_displacements(matrices, schema, [feature], trajectories.step_scenes)
    is_free = ~np.isnan(vectors[..., 0])
    if feature == POSITION_FEATURE:
        is_free &= _find_unconstrained_positions(data)
    is_effect_feature = feature in schema.effect_features
    is_displaced = is_free
    if not is_effect_feature:
        is_displaced = is_free & exceeds_noise(vectors, trajectories.sensor_std[feature])

    displaced_arguments = set()
    for skill_index, skill in enumerate(trajectories.skills):
        skill_mask = is_displaced & (trajectories.skill_indices == skill_index)[:, None]
        for argument_index in np.unique(trajectories.argument_indices[skill_mask]).tolist():
            argument_mask = skill_mask & (trajectories.argument_indices == argument_index)
            if argument_mask.sum() < MIN_CLUSTER_SIZE:
                continue
            values_before = matrices.values[feature][trajectories.rows_before[argument_mask]]
            values_after = matrices.values[feature][trajectories.rows_after[argument_mask]]
            if is_effect_feature or is_displacement(values_before, values_after):
                displaced_arguments.add((skill, argument_index))
    return _FeatureChanges(feature, vectors, is_free, is_displaced, displaced_arguments)


def _find_unconstrained_positions(data: TrainingData) -> np.ndarray:
    """Return where no fluent determines the next position, as a mask of shape (step, object)."""
    scenes = data.trajectories.step_scenes
    fluent_values = data.fluent_values
    relation_indices = fluent_values.relation_indices
    is_free = relation_indices[scenes] == relation_indices[scenes + 1]
    is_free &= fluent_values.reference_indices[scenes] == np.arange(is_free.shape[1])
    discretizers = data.abstraction.fluents.discretizers
    for discretizer, value_indices in zip(discretizers, fluent_values.value_indices, strict=True):
        before, after = value_indices[scenes], value_indices[scenes + 1]
        displacing_values = [
            index
            for index, value in enumerate(discretizer.discrete_values)
            if value.typical_displacement.any()
        ]
        is_free &= (before == after) | ~np.isin(after, displacing_values)
    return is_free


def _group_by_operator(
    abstracted_log: AbstractedLog, skills: set[str]
) -> Iterator[_OperatorSamples]:
    """Yield the transitions of `skills` for each operator, without stale ones."""
    data, symbolic_model = abstracted_log.data, abstracted_log.symbolic_model
    states = abstracted_log.scene_batch.keyed_states
    stale_scenes = set(symbolic_model.stale_scenes)
    samples = defaultdict(list)
    for step, scene in enumerate(data.trajectories.step_scenes.tolist()):
        transition = data.dataset.transitions[step]
        if transition.action[0] not in skills or scene in stale_scenes:
            continue
        match = abstracted_log.find_operator(scene)
        if match is None:
            continue
        operator, binding = match
        outcome_index = _match_outcome(data.dataset, transition, states[scene], operator, binding)
        names = data.log.objects[data.log.episode[scene]]
        bound_indices = [names.index(binding[parameter]) for parameter in operator.parameters]
        samples[operator.name].append((step, outcome_index, bound_indices))

    for operator in symbolic_model.operators:
        if operator.name in samples:
            steps, outcomes, objects = map(np.array, zip(*samples[operator.name], strict=True))
            yield _OperatorSamples(operator, steps, outcomes, objects)


def _match_outcome(
    dataset: SymbolicDataset,
    transition: SymbolicTransition,
    state: State,
    operator: Operator,
    binding: dict[str, str],
) -> int:
    """Return the index of the outcome that `transition` shows, or that of the noise outcome.

    Derived atoms, and events of objects outside `binding`, are ignored.
    """
    events = {atom for atom in transition.after if atom[0] in dataset.events}
    bound_events = {atom for atom in events if atom[1] in binding.values()}
    observed_changes = ((transition.before ^ transition.after) - events) | bound_events
    for index, outcome in enumerate(operator.outcomes):
        expected_changes = outcome.bind(binding).apply(state) ^ state
        if {atom for atom in expected_changes if atom[0] in dataset.arities} == observed_changes:
            return index
    return len(operator.outcomes)


def _fit_model(
    data: TrainingData,
    static_features: np.ndarray,
    samples: _OperatorSamples,
    changes: _FeatureChanges,
    parameter_index: int,
) -> DisplacementModel | None:
    """Fit a model whose probability-weighted outcomes have the mean of `samples`."""
    objects = samples.objects[:, parameter_index]
    is_free = changes.is_free[samples.steps, objects]
    steps, objects, outcomes = samples.steps[is_free], objects[is_free], samples.outcomes[is_free]
    vectors, is_displaced = changes.vectors[steps, objects], changes.is_displaced[steps, objects]
    if len(steps) < 2 or not is_displaced.any():
        return None

    stated_probabilities = list(samples.operator.outcomes.values())
    noise_index = len(stated_probabilities)
    probabilities = np.array([*stated_probabilities, max(1 - sum(stated_probabilities), 0)])
    mean = vectors.mean(axis=0)
    outcome_means = np.full((len(probabilities), len(mean)), np.nan)
    outcome_bounds = np.zeros((2, *outcome_means.shape))
    displaced_fractions = np.zeros(len(probabilities))
    masks_by_outcome = {index: outcomes == index for index in np.unique(outcomes)}
    if noise_index not in samples.outcomes:
        # The noise outcome has a prior probability even where the log never shows it.
        masks_by_outcome[noise_index] = np.ones(len(steps), bool)
    for index, mask in masks_by_outcome.items():
        displaced_fractions[index] = is_displaced[mask].mean()
        members = vectors[mask] if displaced_fractions[index] else np.zeros((1, len(mean)))
        outcome_means[index] = members.mean(axis=0)
        outcome_bounds[:, index] = members.min(axis=0), members.max(axis=0)

    weights = probabilities * ~np.isnan(outcome_means[:, 0])
    if not weights @ displaced_fractions:
        return None
    weights /= weights.sum()
    # An outcome in which nothing moves takes no part of a correction, so the others take more.
    gains = displaced_fractions / (weights @ displaced_fractions)
    outcome_means += gains[:, None] * (mean - weights @ np.nan_to_num(outcome_means))

    trajectories = data.trajectories
    bound_objects = samples.objects[is_free]
    rows = trajectories.rows_before[steps[:, None], bound_objects]
    values = trajectories.matrices.values[changes.feature]
    covariates = build_covariates(static_features, values, rows, parameter_index)
    return DisplacementModel(
        operator=samples.operator.name,
        parameter_index=parameter_index,
        feature=changes.feature,
        outcome_means=outcome_means,
        outcome_bounds=outcome_bounds,
        outcome_gains=gains,
        deviation=StepRegression.fit(covariates, vectors - mean),
    )
