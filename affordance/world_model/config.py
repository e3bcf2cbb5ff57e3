"""The hyperparameters of the world model."""

from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True)
class WorldModelConfig:
    """The hyperparameters of the feature mixtures, the outcome model and the frame model.

    The fields affect only training, so each call may set its own. The class constants also
    determine how a stored model scores. A model does not store them, so a change to one
    invalidates the calibration of every stored model.
    """

    # Outlier filtering
    max_negligible_outlier_rate: float = 3e-4
    """At a lower rate of tracker outliers, filtering would drop more real events than outliers."""

    # Feature mixtures
    min_component_sample_count: int = 3
    """No component is fitted to fewer unexplained changes."""
    samples_per_component: int = 25
    max_mixture_sample_count: int = 400

    # Optimization
    learning_rate: float = 0.01
    weight_decay: float = 0.05
    max_gradient_norm: float = 0.3
    """Each parameter tensor's gradient is clipped to this norm, and then divided by it."""
    active_sequence_fraction: float = 0.75
    """The fraction of each batch that is drawn from sequences in which something changes."""

    # Outcome model
    max_outcome_update_count: int = 300
    outcome_batch_size: int = 192
    outcome_residual_scale: float = 0.1
    """Small because the mixtures are nearly right, and a wider component hides small faults."""
    outcome_prior_weight_with_frames: float = 1.5
    """With frames, their heavy tails set the threshold, which would hide a rare outcome."""

    # Frame model
    max_frame_update_count: int = 1300
    frame_batch_size: int = 64
    max_median_frame_count: int = 48
    """Frames are subsampled until the median motion has at most this many."""
    max_training_frame_count: int = 192
    """Training truncates each motion to this many subsampled frames."""
    min_motion_count: int = 20
    """No frame model is trained on fewer motions."""
    backpropagation_frame_count: int = 8
    """The window length of truncated backpropagation through time."""
    cusum_reference_quantile: float = 0.9
    """The quantile of the frame scores of moving objects that becomes the CUSUM reference."""
    cusum_sample_count: int = 300
    """The approximate maximum number of moving objects whose frames estimate that quantile."""

    # Network architecture
    HIDDEN_SIZE: ClassVar[int] = 64
    RECURRENT_SIZE: ClassVar[int] = 24
    STATIC_FEATURE_WEIGHT: ClassVar[float] = 0.25
    """Static features identify single objects, so at full weight the network would overfit."""

    # Mixture priors
    MAX_FITTED_COMPONENT_COUNT: ClassVar[int] = 3
    OUTLIER_STD_QUANTILES: ClassVar[tuple[float, ...]] = (0.6, 0.98)
    """Each outlier component's standard deviation, as a quantile of the logged outlier sizes."""
    SHARED_OUTLIER_WEIGHT: ClassVar[float] = 0.2
    """The weight of the whole log's outlier rate in each context's prior."""
    UNOBSERVED_PSEUDO_COUNT: ClassVar[float] = 1e-3
    """The count of a component that never occurs in the log."""
    POOLED_PSEUDO_COUNT: ClassVar[float] = 0.1
    """The weight of a context's counts, pooled over whether an earlier argument moved."""
    MAX_PLAUSIBLE_SQUARED_DISTANCE: ClassVar[float] = 16.0
    """The squared Mahalanobis distance within which an observation is typical of a component."""
    HEAVY_TAIL_STD_FACTOR: ClassVar[float] = 4.0

    # Scoring: see `MixturePrediction.compute_anomaly_score`
    OUTCOME_VARIANCE_INFLATION: ClassVar[float] = 2.0
    FRAME_VARIANCE_INFLATION: ClassVar[float] = 3.0
    """Contacts give the errors of a frame heavier tails than those of an outcome."""
    FRAME_PRIOR_WEIGHT: ClassVar[float] = 1.4
    MIN_REPORTED_PRIOR_RATIO: ClassVar[float] = 0.02
    """A component is reported as expected only if its prior is this fraction of the largest."""
    JUMP_STEP_RATIO: ClassVar[float] = 2.5
    """A step of this many step scales is accepted only when the next frame confirms it."""


DEFAULT_CONFIG = WorldModelConfig()
