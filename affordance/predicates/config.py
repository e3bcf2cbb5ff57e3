"""The tuning constants of fluent discovery.

Constants that a stored model also needs for classification are in the classifiers' modules.
"""

from dataclasses import dataclass

from affordance.clustering.config import DEFAULT_CLUSTERING_CONFIG, ClusteringConfig


@dataclass(frozen=True)
class FluentDiscoveryConfig:
    """Settings for `discover_fluents`."""

    clustering: ClusteringConfig = DEFAULT_CLUSTERING_CONFIG

    # Placement hypotheses
    max_placement_count: int = 2500
    """The mixture is fitted to at most this many placements."""
    non_argument_reference_count: int = 8
    """An object is tried as a reference if it is an argument, or among this many nearest."""
    start_frame_log_prior_nats: float = -4.0
    """Favors a relation over a displacement that fits equally, since only relations are state."""
    world_frame_log_prior_nats: float = -3.0
    """Favors a relation to a nearby argument over a region, even if that argument never moves."""
    nearby_distance_fraction: float = 0.08
    """An argument is nearby within this fraction of the workspace's diagonal."""

    # Spatial relations
    max_fit_attempt_count: int = 3
    max_tail_fraction: float = 0.3
    """A relation may drop this fraction of its placements, widest first, to become separable."""
    min_transfer_gain_nats: float = 0.4
    """The gain for each placement at which another component's coefficients are adopted."""
    max_mahalanobis_threshold: float = 12.0
    margin_ratio: float = 3.0
    """The margin around a relation extends this many times as far as its farthest placement."""
    max_errors_per_placement: float = 0.25
    """A relation with more classification errors within its margin is not a fluent."""
    type_constraint_p_value: float = 0.05
    """The significance level, Bonferroni-corrected, for excluding a type or category."""
    min_movable_change_rate: float = 0.03
    """The position of a type that moves in a smaller fraction of the steps is a static feature."""
    max_support_offset_count: int = 32

    # Discrete values
    min_feature_change_rate: float = 0.002
    """A feature is discretized for the types in which it changes in this fraction of the steps."""
    min_image_change_rate: float = 0.01
    min_value_std_fraction: float = 0.007
    """As a fraction of the range. Without it, exactly zero and nearly zero would be two values."""
    min_confirmed_switch_fraction: float = 0.7
    """The fraction of the switches between values that must exceed the sensor noise."""
    causation_p_value: float = 0.02
    """The significance level at which changes are concentrated in one context."""

    # Displacement events
    max_displacement_cluster_count: int = 6
    max_displacement_sample_count: int = 800
    min_event_fraction: float = 0.03
    """The fraction of a skill's displacements that an event's cluster must hold."""
    min_event_t_statistic: float = 4.0
    """A cluster that overlaps zero is an event if its mean is this many standard errors away."""
    min_argument_displacement_rate: float = 0.1
    """A skill that displaces an argument in a smaller fraction of its steps does so by accident."""
    min_non_argument_displacement_rate: float = 0.3


DEFAULT_FLUENT_CONFIG = FluentDiscoveryConfig()
