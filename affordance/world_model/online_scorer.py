"""Scoring the frames of one motion while it runs."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from affordance.data.observations import ObservationTable
from affordance.world_model.config import WorldModelConfig
from affordance.world_model.frame_model import FrameModel
from affordance.world_model.transitions import TransitionBatch

if TYPE_CHECKING:
    import torch


class FrameScores(NamedTuple):
    """The frame model's evaluation of one frame."""

    anomaly_scores: np.ndarray
    """[object]: the corrected CUSUM statistic, in nats."""
    expected: dict[str, np.ndarray]
    """[object, axis] for each feature, in the feature's own units."""
    observed: dict[str, np.ndarray]


class OnlineFrameScorer:
    """Keeps the recurrent state and the CUSUM statistic of the single step in `batch`."""

    def __init__(self, model: FrameModel, batch: TransitionBatch) -> None:
        self._model = model
        self._extractor = model.create_feature_extractor(batch)
        self._context = batch.compute_context_features()[0]
        self._hidden_state: torch.Tensor | None = None
        self._frame_count = 0
        self._previous_seconds = 0.0
        self._cusum_statistic = np.zeros(len(self._context))

    def score_frame(self, frame: ObservationTable, elapsed_seconds: float) -> FrameScores | None:
        """Score the next frame, or return None if the model's stride skips it.

        Args:
            frame: A table with one scene.
            elapsed_seconds: The time since the start of the motion, or NaN if unknown.
        """
        import torch

        from affordance.world_model.network import MixtureTensors

        model = self._model
        self._frame_count += 1
        if self._frame_count % model.stride:
            return None
        vectors = model.encode_frames(frame)
        intervals = model.normalize_intervals(np.array([elapsed_seconds - self._previous_seconds]))
        self._previous_seconds = elapsed_seconds
        kinematic_inputs, mixture = self._extractor.process_frame(vectors, intervals)
        mixture = mixture.flatten_batch()

        inputs = torch.from_numpy(np.concatenate([self._context, kinematic_inputs[0]], axis=-1))
        with torch.inference_mode():
            mask = torch.ones(len(inputs), 1, dtype=torch.bool)
            [prediction], self._hidden_state = model.network(
                inputs, mask, [MixtureTensors.from_inputs(mixture)], self._hidden_state
            )
            scores = prediction.compute_anomaly_score(
                WorldModelConfig.FRAME_VARIANCE_INFLATION, WorldModelConfig.FRAME_PRIOR_WEIGHT
            ).numpy()
            most_probable = prediction.log_prior.argmax(dim=1).numpy()
        self._cusum_statistic = scores + model.compute_cusum_carry(self._cusum_statistic)
        correction = model.compute_frame_correction(self._frame_count // model.stride - 1)

        residuals = mixture.residual - prediction.mean_shift.numpy() * mixture.std
        residual = residuals[np.arange(len(most_probable)), most_probable]
        sensor_std = np.concatenate(list(model.sensor_std.values()))
        return FrameScores(
            self._cusum_statistic - correction,
            expected=model.split_features((vectors[0] - residual) * sensor_std),
            observed=model.split_features(vectors[0] * sensor_std),
        )
