"""Training the world model on some episodes, and calibrating the monitor on the others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from affordance.abstraction.symbolic_model import SymbolicModel
from affordance.data.log import FrameTable
from affordance.learning.abstracted_log import AbstractedLog
from affordance.learning.training_data import (
    TrainingData,
    assign_split_groups,
)
from affordance.monitoring.calibration import CALIBRATION_FRACTION, Calibration
from affordance.monitoring.detector import AnomalyDetector, Monitor
from affordance.monitoring.symbolic_prior import (
    build_transition_batch,
    compute_outcome_distribution,
)
from affordance.monitoring.symbolic_scorer import SymbolicScorer, SymbolicTransition
from affordance.world_model.config import DEFAULT_CONFIG, WorldModelConfig
from affordance.world_model.frame_model import FrameModel
from affordance.world_model.outcome_model import OutcomeModel, fit_feature_mixtures
from affordance.world_model.screening import find_inlier_steps
from affordance.world_model.transitions import TransitionBatch

MIN_HELD_OUT_MOTION_COUNT = 10
"""With fewer held-out executions that have frames, no frame detector is trained."""
MIN_CLASS_SAMPLE_COUNT = 100
"""The number of held-out executions that each class needs for a threshold of its own."""
MAX_OBSERVATION_COUNT = 60_000
"""A larger log is subsampled, by whole episodes, to about this many observations."""
MIN_EPISODE_COUNT = 7
"""A log with fewer episodes is split by blocks of steps."""


@dataclass(frozen=True)
class _MonitorDataset:
    """The same steps as scene indices, as arrays and as symbolic transitions."""

    step_scenes: np.ndarray
    batch: TransitionBatch
    transitions: Sequence[SymbolicTransition]

    def select_steps(self, mask: np.ndarray) -> "_MonitorDataset":
        transitions = list(compress(self.transitions, mask))
        return _MonitorDataset(self.step_scenes[mask], self.batch.select_steps(mask), transitions)


def train_monitor(
    abstracted_log: AbstractedLog, seed: int, config: WorldModelConfig = DEFAULT_CONFIG
) -> Monitor:
    """Train and calibrate the detectors on the log from which the symbolic model was learned."""
    data, symbolic_model = abstracted_log.data, abstracted_log.symbolic_model
    log = data.log
    step_scenes, is_held_out = _split_steps(data, seed)
    dataset = _build_dataset(abstracted_log, step_scenes)
    is_inlier = find_inlier_steps(
        data.trajectories, dataset.batch, step_scenes, log.observations.rows, config
    )
    is_nominal = is_inlier & ~np.isin(step_scenes, symbolic_model.stale_scenes)
    interaction_count = len(data.trajectories.step_scenes)

    def build_detector(mask: np.ndarray, frame_table: FrameTable | None) -> AnomalyDetector:
        training_set = dataset.select_steps(mask & ~is_held_out)
        calibration_set = dataset.select_steps(mask & is_held_out)
        detector = _train_detector(symbolic_model, training_set, frame_table, seed, config)
        return _calibrate_detector(
            detector, symbolic_model, calibration_set, frame_table, interaction_count
        )

    outcome_detector = build_detector(is_nominal, None)
    has_frames = np.isin(step_scenes, log.frame_table.scene_index if log.frame_table else ())
    if (has_frames & is_nominal & is_held_out).sum() < MIN_HELD_OUT_MOTION_COUNT:
        return Monitor(outcome_detector, None)
    return Monitor(outcome_detector, build_detector(has_frames & is_nominal, log.frame_table))


def _build_dataset(abstracted_log: AbstractedLog, step_scenes: np.ndarray) -> _MonitorDataset:
    log, symbolic_model = abstracted_log.data.log, abstracted_log.symbolic_model
    states = abstracted_log.scene_batch.named_states
    named_operators = {operator.name: operator for operator in symbolic_model.domain.operators}
    transitions = []
    for scene in step_scenes.tolist():
        match = abstracted_log.find_operator(scene)
        if match:
            operator, binding = match
            match = named_operators[operator.name], binding
        expected = compute_outcome_distribution(match, states[scene])
        transitions.append((expected, states[scene], states[scene + 1]))
    actions = [log.actions[scene] or () for scene in step_scenes.tolist()]
    distributions = [expected for expected, _, _ in transitions]
    batch = build_transition_batch(abstracted_log.scene_batch, step_scenes, actions, distributions)
    return _MonitorDataset(step_scenes, batch, transitions)


def _train_detector(
    symbolic_model: SymbolicModel,
    dataset: _MonitorDataset,
    frame_table: FrameTable | None,
    seed: int,
    config: WorldModelConfig,
) -> AnomalyDetector:
    """Return an uncalibrated detector, which has a frame model only given a `frame_table`."""
    mixtures = fit_feature_mixtures(dataset.batch, config)
    outcome_model = OutcomeModel.train(dataset.batch, mixtures, seed, config)
    numeric_features = {mixture.feature for mixture in mixtures}
    symbolic_scorer = SymbolicScorer.fit(symbolic_model, numeric_features, dataset.transitions)
    frame_model = None
    if frame_table:
        outcome_model = replace(outcome_model, prior_weight=config.outcome_prior_weight_with_frames)
        frame_model = FrameModel.train(
            frame_table, dataset.batch, dataset.step_scenes, mixtures, seed, config
        )
    return AnomalyDetector(outcome_model, symbolic_scorer, frame_model, calibrations=())


def _calibrate_detector(
    detector: AnomalyDetector,
    symbolic_model: SymbolicModel,
    dataset: _MonitorDataset,
    frame_table: FrameTable | None,
    interaction_count: int,
) -> AnomalyDetector:
    """Return `detector` with calibrations on the held-out `dataset`."""
    batch = dataset.batch
    outcome_scores = detector.compute_max_scores(symbolic_model, batch, dataset.transitions)
    object_counts = (batch.before_rows >= 0).sum(axis=1)

    # With one class, the collisions of random exploration set the threshold for planned steps.
    class_masks = [~batch.expects_fluent_change, batch.expects_fluent_change]
    if not frame_table or min(mask.sum() for mask in class_masks) < MIN_CLASS_SAMPLE_COUNT:
        class_masks = [np.ones(len(outcome_scores), bool)]

    if frame_table and detector.frame_model:
        frame_scores = detector.frame_model.compute_max_scores(
            frame_table, batch, dataset.step_scenes
        )
        calibrations = [
            Calibration.fit_with_frames(
                outcome_scores[mask], frame_scores[mask], object_counts[mask], interaction_count
            )
            for mask in class_masks
        ]
    else:
        calibrations = [
            Calibration.fit(outcome_scores[mask], object_counts[mask], interaction_count)
            for mask in class_masks
        ]
    return replace(detector, calibrations=tuple(calibrations))


def _split_steps(data: TrainingData, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the scene index of each step to use, and whether it is held out for calibration.

    Steps are assigned in groups. The groups that predicate learning held out are held out first.
    """
    trajectories = data.trajectories
    step_scenes = trajectories.step_scenes
    step_groups = assign_split_groups(trajectories, MIN_EPISODE_COUNT)
    group_sizes = np.bincount(step_groups)
    sampling_draws, ordering_draws = np.random.default_rng(seed).random((2, len(group_sizes)))

    is_used = sampling_draws < MAX_OBSERVATION_COUNT / max(trajectories.argument_indices.size, 1)
    is_used[sampling_draws.argmin()] = True

    was_held_out = np.bincount(step_groups, data.is_held_out) > 0
    order = np.argsort(ordering_draws - was_held_out)
    max_held_out_count = CALIBRATION_FRACTION * group_sizes[is_used].sum()
    is_held_out = np.zeros(len(group_sizes), bool)
    is_held_out[order] = np.cumsum((group_sizes * is_used)[order]) <= max_held_out_count

    is_used_step = is_used[step_groups]
    return step_scenes[is_used_step], is_held_out[step_groups][is_used_step]
