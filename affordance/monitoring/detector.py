"""Anomaly detection for an execution: on its outcome, and frame by frame."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from affordance.abstraction.symbolic_model import SymbolicModel
from affordance.data.observations import ObservationTable
from affordance.data.scene import TIME, Scene
from affordance.monitoring.calibration import Calibration
from affordance.monitoring.encoded_transition import EncodedTransition
from affordance.monitoring.results import Anomaly, MonitorResult
from affordance.monitoring.symbolic_scorer import SymbolicScorer, SymbolicTransition
from affordance.preprocessing.schema import POSITION_FEATURE, FeatureSchema
from affordance.world_model.frame_model import FrameModel
from affordance.world_model.online_scorer import FrameScores, OnlineFrameScorer
from affordance.world_model.outcome_model import OutcomeModel
from affordance.world_model.transitions import TransitionBatch


@dataclass(frozen=True)
class AnomalyDetector:
    """A world model with its calibration. A `rate` is as in `Calibration.compute_threshold`."""

    outcome_model: OutcomeModel
    symbolic_scorer: SymbolicScorer
    frame_model: FrameModel | None
    calibrations: tuple[Calibration, ...]
    """One for all executions, or one without and one with an expected fluent change."""

    def get_calibration(self, transition: EncodedTransition) -> Calibration:
        return self.calibrations[-1 if transition.batch.expects_fluent_change[0] else 0]

    def compute_max_scores(
        self,
        symbolic_model: SymbolicModel,
        batch: TransitionBatch,
        transitions: Iterable[SymbolicTransition],
    ) -> np.ndarray:
        """Return [step]: the maximum uncorrected outcome score over atoms, features and objects.

        `batch` and `transitions` describe the same steps.
        """
        symbolic_scores = [
            self.symbolic_scorer.score_transition(symbolic_model, *transition).surprise
            for transition in transitions
        ]
        feature_scores = [
            scores.anomaly_scores.max(axis=1, initial=0)
            for scores in self.outcome_model.score_features(batch)
        ]
        return np.max([symbolic_scores, *feature_scores], axis=0)

    def detect_anomalies(
        self,
        symbolic_model: SymbolicModel,
        batch: TransitionBatch,
        transitions: Iterable[SymbolicTransition],
        rate: float | None,
    ) -> np.ndarray:
        """Return [step]: whether `check_transition` would raise an alarm."""
        scores = self.compute_max_scores(symbolic_model, batch, transitions)
        object_counts = (batch.before_rows >= 0).sum(axis=1)

        def exceeds_threshold(calibration: Calibration) -> np.ndarray:
            corrected_scores = scores - calibration.compute_object_correction(object_counts)
            return corrected_scores > calibration.compute_threshold(rate)

        alarms_without_change = exceeds_threshold(self.calibrations[0])
        alarms_with_change = exceeds_threshold(self.calibrations[-1])
        return np.where(batch.expects_fluent_change, alarms_with_change, alarms_without_change)

    def check_transition(
        self, symbolic_model: SymbolicModel, transition: EncodedTransition, rate: float | None
    ) -> MonitorResult:
        """Score the outcome of one execution, and list the anomalies above the threshold."""
        calibration = self.get_calibration(transition)
        threshold = calibration.compute_threshold(rate)
        correction = float(calibration.compute_object_correction(len(transition.object_names)))

        symbolic_anomaly = self.symbolic_scorer.score_transition(
            symbolic_model, transition.expected_outcomes, *transition.states
        )
        symbolic_score = symbolic_anomaly.surprise - correction
        anomalies = [replace(symbolic_anomaly, surprise=symbolic_score)]
        max_score = max(symbolic_score, 0)
        for feature_scores in self.outcome_model.score_features(transition.batch):
            scores = feature_scores.anomaly_scores[0] - correction
            max_score = max(max_score, scores.max(initial=0))
            anomalies += _describe_anomalies(
                transition.batch.fluents.schema,
                transition.object_names,
                scores,
                threshold,
                expected={feature_scores.feature: feature_scores.expected[0]},
                observed={feature_scores.feature: feature_scores.observed[0]},
            )
        return MonitorResult(
            float(max_score),
            threshold,
            _rank_anomalies(anomalies, threshold),
            transition.action,
            transition.before,
            transition.after,
        )


@dataclass(frozen=True)
class Monitor:
    """The detectors of a model."""

    outcome_detector: AnomalyDetector
    frame_detector: AnomalyDetector | None
    """Trained only on executions with frames, so it assumes that the skill was not declined."""

    def check_rate(self, rate: float | None) -> None:
        """Raise `DeepsymError` if a detector cannot be calibrated to the false-alarm `rate`."""
        for detector in filter(None, (self.frame_detector, self.outcome_detector)):
            for calibration in detector.calibrations:
                calibration.compute_threshold(rate)


class MonitorSession:
    """Monitors one execution: call `see` on each of its frames, if it has any, and then `end`."""

    def __init__(
        self,
        monitor: Monitor,
        symbolic_model: SymbolicModel,
        before: Scene,
        action: str | Sequence[str],
        rate: float | None,
    ) -> None:
        self._monitor = monitor
        self._symbolic_model = symbolic_model
        self._before = before
        self._rate = rate
        self._transition = EncodedTransition.from_scenes(symbolic_model, before, action, before)
        self._detector = monitor.frame_detector or monitor.outcome_detector
        self._calibration = self._detector.get_calibration(self._transition)
        self._scorer: OnlineFrameScorer | None = None
        if self._detector.frame_model and self._transition.object_names:
            self._scorer = OnlineFrameScorer(self._detector.frame_model, self._transition.batch)
        self._max_frame_result: MonitorResult | None = None

    def see(self, frame: Scene) -> MonitorResult:
        """Return the result for `frame`. Its score is 0 if the log had no frames."""
        object_names = self._transition.object_names
        threshold = self._calibration.compute_threshold(self._rate)
        frame_model = self._detector.frame_model
        frame_scores = self._score_frame(frame)
        max_score = 0.0
        anomalies: Iterable[Anomaly] = ()
        if frame_scores and frame_model:
            correction = self._calibration.compute_object_correction(len(object_names))
            scores = frame_scores.anomaly_scores - correction - self._calibration.frame_score_offset
            max_score = max(float(scores.max()), 0.0)
            anomalies = _describe_anomalies(
                frame_model.schema,
                object_names,
                scores,
                threshold,
                frame_scores.expected,
                frame_scores.observed,
            )
        findings = _rank_anomalies(anomalies, threshold)
        action = self._transition.action
        result = MonitorResult(max_score, threshold, findings, action, self._before, frame)
        if not self._max_frame_result or max_score > self._max_frame_result.surprise:
            self._max_frame_result = result
        return result

    def end(self, after: Scene) -> MonitorResult:
        """Return the result for the execution: a frame's alarm, or else the highest score."""
        frame_result = self._max_frame_result
        if frame_result and frame_result.alarm:
            return frame_result
        detector = self._detector if frame_result else self._monitor.outcome_detector
        transition = EncodedTransition.from_scenes(
            self._symbolic_model, self._before, self._transition.action, after
        )
        outcome_result = detector.check_transition(self._symbolic_model, transition, self._rate)
        if frame_result and frame_result.surprise > outcome_result.surprise:
            return frame_result
        return outcome_result

    def _score_frame(self, frame: Scene) -> FrameScores | None:
        if not self._scorer:
            return None
        elapsed_seconds = math.nan
        if frame.get(TIME) is not None:
            elapsed_seconds = frame[TIME] - (self._before.get(TIME) or 0.0)
        observations = ObservationTable.from_scenes([frame], [self._transition.object_names])
        return self._scorer.score_frame(observations, elapsed_seconds)


def _describe_anomalies(
    schema: FeatureSchema,
    object_names: Sequence[str],
    scores: np.ndarray,
    threshold: float,
    expected: Mapping[str, np.ndarray],
    observed: Mapping[str, np.ndarray],
) -> Iterator[Anomaly]:
    """Yield an anomaly for each object whose score exceeds `threshold`.

    `scores` is [object]. `expected` and `observed` have an [object, axis] matrix for each feature.
    """
    for index in np.flatnonzero(scores > threshold).tolist():
        yield Anomaly(
            (object_names[index],),
            float(scores[index]),
            _decode_object(schema, expected, index),
            _decode_object(schema, observed, index),
        )


def _decode_object(
    schema: FeatureSchema, matrices: Mapping[str, np.ndarray], object_index: int
) -> dict[str, float]:
    """Return one object's non-missing values under the log's own names, and in its frame."""
    values: dict[str, float] = {}
    for feature, matrix in matrices.items():
        vector = matrix[object_index]
        if feature == POSITION_FEATURE:
            values |= schema.decode_feature(POSITION_FEATURE, vector)
        else:
            values |= zip(schema.get_component_names(feature), vector.tolist(), strict=True)
    return {name: value for name, value in values.items() if not math.isnan(value)}


def _rank_anomalies(anomalies: Iterable[Anomaly], threshold: float) -> tuple[Anomaly, ...]:
    """Return the anomalies above `threshold`, in descending order of score."""
    significant = [anomaly for anomaly in anomalies if anomaly.surprise > threshold]
    return tuple(sorted(significant, key=lambda anomaly: -anomaly.surprise))
