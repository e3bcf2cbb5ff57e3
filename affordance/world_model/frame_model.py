"""The frame model: the distribution of each object's next frame during a skill."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from affordance.data.log import FrameTable
from affordance.data.observations import ObservationTable
from affordance.preprocessing.schema import FeatureSchema
from affordance.preprocessing.trajectories import CHANGE_THRESHOLD_STDS
from affordance.world_model.components import MAX_EXPLAINED_SQUARED_DISTANCE, FeatureMixture
from affordance.world_model.config import WorldModelConfig
from affordance.world_model.inputs import MixtureInputs, SequenceDataset
from affordance.world_model.kinematics import COMPONENT_RELATIVE_STDS, MotionFeatureExtractor
from affordance.world_model.transitions import TransitionBatch

if TYPE_CHECKING:
    from affordance.world_model.network import MixtureDensityNetwork

FEATURE_SAMPLE_FRAME_COUNT = 500
"""At most this many evenly spaced frames are read to find the features that frames contain."""


@dataclass(frozen=True)
class FrameModel:
    """A recurrent mixture density network over the frames of a motion."""

    schema: FeatureSchema
    """The features that frames contain and actions change. They are concatenated to one vector."""
    sensor_std: Mapping[str, np.ndarray]
    stride: int
    """One frame in this many is scored."""
    interval_seconds: float
    """The typical time between scored frames, or 0 if frames have no timestamps."""
    typical_frame_count: int
    """The 90th percentile of the number of scored frames in a motion."""
    step_scale: np.ndarray
    """[axis]: a large displacement between scored frames, in sensor standard deviations."""
    weights: Mapping[str, np.ndarray]
    cusum_reference: float | None = None
    """The part of a score above this accumulates, so a persistent fault outgrows a transient."""

    @classmethod
    def train(
        cls,
        frame_table: FrameTable,
        batch: TransitionBatch,
        step_scenes: np.ndarray,
        mixtures: Sequence[FeatureMixture],
        seed: int,
        config: WorldModelConfig,
    ) -> "FrameModel | None":
        """Train a frame model, or return None if the frames contain too little motion.

        Args:
            frame_table: The frames of the whole log.
            batch: The transitions to train on.
            step_scenes: [step], the index of the scene before each transition.
            mixtures: The outcome model's mixtures, which determine the features that vary.
            seed: Seeds the network's training.
            config: The hyperparameters.
        """
        from affordance.world_model.training import train_mixture_network

        model = cls._create_untrained(frame_table, batch, step_scenes, mixtures, config)
        if model is None:
            return None
        dataset, row_steps = model._build_dataset(
            frame_table, batch, step_scenes, config.max_training_frame_count
        )
        if not len(dataset.rows):
            return None
        distance_from_rest = dataset.mixture_inputs[0].squared_distance[:, 0]
        # The padding index -1 selects the appended entry.
        is_moving_row = np.append(distance_from_rest > MAX_EXPLAINED_SQUARED_DISTANCE, False)
        moving_sequences = dataset.rows[is_moving_row[dataset.rows].any(axis=1)]
        if not len(moving_sequences):
            return None

        windows = _split_into_windows(dataset.rows, config.backpropagation_frame_count)
        # Random exploration rarely produces the motions of plans, so the classes are balanced.
        step_classes = 2 * batch.skill_index + batch.expects_fluent_change
        class_sizes = np.maximum(np.bincount(step_classes), config.min_motion_count)
        window_classes = step_classes[row_steps[windows[:, 0]]]
        is_adjustable = (COMPONENT_RELATIVE_STDS > 0)[:, None]
        weights = train_mixture_network(
            replace(dataset, rows=windows),
            is_active=is_moving_row[windows].any(axis=1),
            sequence_weights=1 / class_sizes[window_classes],
            residual_scales=[np.tile(is_adjustable.astype(float), len(model.step_scale))],
            update_count=min(config.max_frame_update_count, len(step_scenes) + 50),
            batch_size=config.frame_batch_size,
            seed=seed,
            config=config,
        )
        model = replace(model, weights=weights)

        sample_rows = moving_sequences[:: len(moving_sequences) // config.cusum_sample_count + 1]
        scores = model._score_dataset(replace(dataset, rows=sample_rows))[sample_rows >= 0]
        reference = float(np.quantile(scores, config.cusum_reference_quantile))
        return replace(model, cusum_reference=reference)

    @classmethod
    def _create_untrained(
        cls,
        frame_table: FrameTable,
        batch: TransitionBatch,
        step_scenes: np.ndarray,
        mixtures: Sequence[FeatureMixture],
        config: WorldModelConfig,
    ) -> "FrameModel | None":
        """Return a model without weights, or None if there are too few features or motions."""
        log_schema = batch.fluents.schema
        sensor_std = _select_frame_features(frame_table, log_schema, mixtures)
        _, frame_counts = _locate_frames(frame_table, step_scenes)
        frame_counts = frame_counts[frame_counts > 0]
        if not sensor_std or len(frame_counts) < config.min_motion_count:
            return None

        shapes = {name: log_schema.shapes[name] for name in sensor_std if name in log_schema.shapes}
        schema = replace(
            log_schema, shapes=shapes, categories={}, effect_features=(), object_types=((),)
        )
        stride = int(np.ceil(np.median(frame_counts) / config.max_median_frame_count))
        intervals = np.diff(frame_table.time)[np.diff(frame_table.scene_index) == 0]
        intervals = intervals[intervals > 0]
        model = cls(
            schema,
            sensor_std,
            stride,
            interval_seconds=stride * float(np.median(intervals)) if len(intervals) else 0.0,
            typical_frame_count=max(int(np.quantile(frame_counts, 0.9)) // stride, 1),
            step_scale=np.zeros(0),
            weights={},
        )
        vectors = model.encode_frames(frame_table.observations)[::stride]
        step_scale = _estimate_step_scale(vectors, frame_table.scene_index[::stride])
        return replace(model, step_scale=step_scale)

    @cached_property
    def network(self) -> "MixtureDensityNetwork":
        from affordance.world_model.network import MixtureDensityNetwork

        return MixtureDensityNetwork.from_weights(self.weights)

    def encode_frames(self, observations: ObservationTable) -> np.ndarray:
        """Return [frame, object, axis], in sensor standard deviations."""
        matrices = self.schema.encode(observations)
        columns = [matrices.values[name] / std for name, std in self.sensor_std.items()]
        return np.hstack(columns)[matrices.rows]

    def split_features(self, vectors: np.ndarray) -> dict[str, np.ndarray]:
        """Split [object, axis] `vectors` into one matrix for each feature."""
        boundaries = np.cumsum([len(std) for std in self.sensor_std.values()])[:-1]
        return dict(zip(self.sensor_std, np.split(vectors, boundaries, axis=1), strict=True))

    def create_feature_extractor(self, batch: TransitionBatch) -> MotionFeatureExtractor:
        """Return an extractor that starts from the scene before each step of `batch`."""
        initial_values = [
            batch.get_feature_values(name)[0] / std for name, std in self.sensor_std.items()
        ]
        return MotionFeatureExtractor(
            np.concatenate(initial_values, axis=-1),
            batch.argument_index,
            batch.role_count - 1,
            self.step_scale,
        )

    def normalize_intervals(self, seconds: np.ndarray) -> np.ndarray:
        """Convert `seconds` to multiples of `interval_seconds`, with 1 for an unknown interval."""
        ratio = seconds / self.interval_seconds if self.interval_seconds else np.ones_like(seconds)
        return np.where(ratio > 0, ratio, 1).clip(0.05, 20)

    def compute_frame_correction(self, frame_index: int) -> float:
        """Return the multiple-testing correction to subtract from a late frame's score, in nats.

        With it, the false-alarm probabilities of an unbounded motion have a finite sum.
        """
        return 2 * math.log(max((frame_index + 1) / self.typical_frame_count, 1))

    def compute_cusum_carry(self, cusum_statistic: np.ndarray) -> np.ndarray:
        """Return the part of `cusum_statistic` that is added to the next frame's score."""
        return np.maximum(cusum_statistic - (self.cusum_reference or np.inf), 0)

    def compute_max_scores(
        self, frame_table: FrameTable, batch: TransitionBatch, step_scenes: np.ndarray
    ) -> np.ndarray:
        """Return [step]: the maximum score over frames and objects. See `train` for arguments."""
        dataset, row_steps = self._build_dataset(frame_table, batch, step_scenes, None)
        max_scores = np.zeros(len(step_scenes))
        if not len(dataset.rows):
            return max_scores
        sequence_steps = row_steps[dataset.rows[:, 0]]
        cusum_statistic = np.zeros(len(dataset.rows))
        for frame_index, scores in enumerate(self._score_dataset(dataset).T):
            cusum_statistic = scores + self.compute_cusum_carry(cusum_statistic)
            corrected_scores = cusum_statistic - self.compute_frame_correction(frame_index)
            np.maximum.at(max_scores, sequence_steps, corrected_scores)
        return max_scores

    def _score_dataset(self, dataset: SequenceDataset) -> np.ndarray:
        from affordance.world_model.training import score_sequences

        return score_sequences(
            self.network,
            dataset,
            WorldModelConfig.FRAME_VARIANCE_INFLATION,
            WorldModelConfig.FRAME_PRIOR_WEIGHT,
        )

    def _build_dataset(
        self,
        frame_table: FrameTable,
        batch: TransitionBatch,
        step_scenes: np.ndarray,
        max_length: int | None,
    ) -> tuple[SequenceDataset, np.ndarray]:
        """Return a sequence for each object in each motion, and the step index of each row."""
        first_frames, frame_counts = _locate_frames(frame_table, step_scenes)
        lengths = frame_counts // self.stride
        if max_length:
            lengths = np.minimum(lengths, max_length)
        # In order of decreasing length, the unfinished motions are always a prefix.
        order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
        if not len(order):
            return SequenceDataset(np.zeros(0), (), np.zeros((0, 0), int)), order
        batch, first_frames, lengths = (
            batch.select_steps(order),
            first_frames[order],
            lengths[order],
        )

        vectors = self.encode_frames(frame_table.observations)
        context = batch.compute_context_features()
        extractor = self.create_feature_extractor(batch)
        is_present = batch.before_rows >= 0
        previous_times = np.zeros(len(order))
        rows = np.full((*is_present.shape, lengths[0]), -1)
        row_count = 0
        inputs, mixture_inputs, row_steps = [], [], []
        for time_index in range(lengths[0]):
            active = slice(np.count_nonzero(lengths > time_index))
            frames = first_frames[active] + (time_index + 1) * self.stride - 1
            times = frame_table.time[frames]
            intervals = self.normalize_intervals(times - previous_times[active])
            previous_times[active] = times
            kinematic_inputs, frame_mixture = extractor.process_frame(vectors[frames], intervals)

            mask = is_present[active]
            inputs.append(np.concatenate([context[active], kinematic_inputs], axis=-1)[mask])
            mixture_inputs.append(frame_mixture.select_rows(mask))
            row_steps.append(order[np.nonzero(mask)[0]])
            rows[active, :, time_index][mask] = row_count + np.arange(mask.sum())
            row_count += mask.sum()

        mixture = MixtureInputs.concatenate_batches(mixture_inputs)
        dataset = SequenceDataset(np.concatenate(inputs), (mixture,), rows[is_present])
        return dataset, np.concatenate(row_steps)


def _select_frame_features(
    frame_table: FrameTable, schema: FeatureSchema, mixtures: Sequence[FeatureMixture]
) -> dict[str, np.ndarray]:
    """Return the sensor noise of each persistent, varying feature that the frames contain."""
    frame_count = len(frame_table.scene_index)
    sample_frames = np.arange(0, frame_count, frame_count // FEATURE_SAMPLE_FRAME_COUNT + 1)
    sample = schema.encode(frame_table.observations.select_scenes(sample_frames))
    return {
        mixture.feature: mixture.sensor_std
        for mixture in mixtures
        if mixture.varies
        and mixture.feature not in schema.effect_features
        and sample.has_feature(mixture.feature).any()
    }


def _locate_frames(
    frame_table: FrameTable, step_scenes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of each step's first frame, and its number of frames."""
    starts = np.searchsorted(frame_table.scene_index, step_scenes)
    stops = np.searchsorted(frame_table.scene_index, step_scenes, side="right")
    return starts, stops - starts


def _split_into_windows(rows: np.ndarray, window_length: int) -> np.ndarray:
    """Split [sequence, time] row indices into nonempty windows, padded with -1."""
    padding = -rows.shape[1] % window_length
    windows = np.pad(rows, ((0, 0), (0, padding)), constant_values=-1).reshape(-1, window_length)
    return windows[windows[:, 0] >= 0]


def _estimate_step_scale(vectors: np.ndarray, scene_index: np.ndarray) -> np.ndarray:
    """Return [axis]: the 98th percentile of the sustained displacements between frames.

    A sustained displacement is the smaller of two consecutive ones in the same direction, so a
    single outlier cannot inflate it.

    Args:
        vectors: [frame, object, axis], in sensor standard deviations.
        scene_index: [frame], which identifies each frame's motion.
    """
    displacements = np.diff(vectors, axis=0)
    earlier, later = displacements[:-1], displacements[1:]
    sustained = np.minimum(np.abs(later), np.abs(earlier)) * (later * earlier > 0)
    is_same_motion = scene_index[2:] == scene_index[:-2]
    sustained = sustained[is_same_motion].reshape(-1, vectors.shape[-1])

    min_scale = 2 * CHANGE_THRESHOLD_STDS
    scales = []
    for axis_displacements in sustained.T:
        significant = axis_displacements[axis_displacements > min_scale]
        scales.append(np.quantile(significant, 0.98) if len(significant) else min_scale)
    return np.array(scales)
