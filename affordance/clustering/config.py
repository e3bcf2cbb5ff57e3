"""The tuning constants of mixture fitting and of component merging."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ClusteringConfig:
    """Settings for `fit_mixture` and `merge_components`."""

    # Mixture fitting
    max_round_count: int = 4
    """A round proposes components, runs EM and prunes."""
    max_component_count: int = 80
    em_iteration_count: int = 3
    convergence_agreement: float = 0.99
    """Fitting stops once two rounds partition more than this fraction of the placements alike."""
    pruning_nats_per_placement: float = 0.1
    """The log-likelihood that a component must gain for each member, beyond its BIC penalty."""
    max_split_depth: int = 3
    min_trimming_gain_nats_per_axis: float = 0.6
    """The reduction in log volume at which a trimmed fit is proposed as a component."""
    max_seed_placement_count: int = 150
    """The placements of one context that are searched for a dense neighborhood."""

    # Component merging
    neighbor_count: int = 14
    max_overlap_sample_count: int = 400
    """Two components are subsampled to about this many points for the nearest-neighbor test."""
    max_compact_std_fraction: float = 0.1
    """A component is compact if its largest std is below this fraction of the data's extent."""
    diffuse_log_volume_nats: float = 2.5
    """A component is diffuse if its log volume exceeds its neighbor's by this much."""
    density_gap_radius_ratio: float = 4.0
    """A point whose neighbor radius is this many times the median lies in a density gap."""
    min_separation_iqrs: float = 1.5
    """In interquartile ranges. A uniform distribution adjacent to a component scores 0.5."""


DEFAULT_CLUSTERING_CONFIG = ClusteringConfig()
