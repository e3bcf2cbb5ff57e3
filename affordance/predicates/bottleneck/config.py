"""The tuning constants of the effect predictor and of the drift predicate."""

from dataclasses import dataclass


@dataclass(frozen=True)
class BottleneckConfig:
    """Settings for `train_effect_predictor`."""

    # Architecture
    object_bit_count: int = 5
    pair_bit_count: int = 2
    hidden_unit_count: int = 24
    ensemble_size: int = 4
    importance_weighted_member_count: int = 2
    """These members correct for the oversampling of rare outcomes, and give the predictions.

    The others do not correct for it, so they find predicates that rarely matter.
    """

    # Optimization
    step_count: int = 600
    transitions_per_step: int = 256
    min_transitions_per_skill: int = 16
    image_step_count: int = 450
    images_per_step: int = 128
    encoder_learning_rate: float = 0.15
    decoder_learning_rate: float = 0.02
    image_learning_rate: float = 0.008
    outcome_sampling_exponent: float = -0.5
    """A transition's sampling weight is its outcome's count to this power."""
    temperature_decrease: float = 0.7
    """The temperature of the bits falls linearly from 1 by this amount."""
    regularization_ramp_rate: float = 3.0
    """The regularization is at full weight once the progress, from 0 to 1, is 1 over this.

    The ramp gives the bits time to become useful.
    """

    # Regularization
    variance_weight: float = 0.01
    """Penalizes each bit's variance between objects, so that unused bits become constant."""
    consistency_weight: float = 2.5
    """Penalizes each bit's difference between consecutive observations of one object.

    It is high because every such pair shows what is noise, but few transitions show what matters.
    """
    pair_regularization_ratio: float = 2.0
    """Multiplies those two penalties for the bits of pairs."""
    object_sparsity_nats: float = 0.8
    """Multiplies log(1 + |weight| / `sparsity_weight_scale`) for each weight of an object bit."""
    difference_sparsity_nats: float = 1.0
    """The same for the weights on a pair's differences and absolute differences."""
    sum_sparsity_nats: float = 2.0
    """The same for the weights on a pair's sums."""
    sparsity_weight_scale: float = 0.3
    decoder_weight_decay_nats: float = 0.25
    """Multiplies the square of each decoder weight."""

    # Predicate extraction
    min_relative_weight: float = 0.04
    """A weight below this fraction of its predicate's largest is set to zero."""


@dataclass(frozen=True)
class DriftPredicateConfig:
    """Settings for `fit_drift_predicate`."""

    step_count: int = 300
    predicate_learning_rate: float = 0.3
    outcome_learning_rate: float = 0.1
    weight_prior_std: float = 5.0
    outcome_prior_variance: float = 10.0
    sparsity_nats: float = 0.1
    """The cost of holding for an argument, so that the predicate is false without evidence."""
    negative_weight: float = 0.15
    """The weight of an observation of an unchanged object, relative to that of a transition."""
    whitening_variance_offset: float = 0.01


DEFAULT_BOTTLENECK_CONFIG = BottleneckConfig()
DEFAULT_DRIFT_PREDICATE_CONFIG = DriftPredicateConfig()
