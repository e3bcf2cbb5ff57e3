"""The hyperparameters of active exploration."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ActiveExplorerConfig:
    """Hyperparameters of `ActiveExplorer`. Bonuses, penalties and information are in nats."""

    # The retraining schedule and the stopping rule
    warmup_count: int = 15
    """Random interactions before the first training, from which sensor noise is estimated."""
    growth_factor: float = 1.5
    """The model is retrained each time the log has grown by this factor."""
    max_converged_gain: float = 0.03
    """The largest gain in accuracy from a retraining that counts as converged."""
    max_converged_information: float = 0.15
    """The largest mean expected information per interaction that counts as converged."""
    required_stable_count: int = 2
    """Consecutive retrainings that must meet both limits."""

    # The search
    max_candidate_count: int = 160
    """In a scene with more ground actions, each choice is among a new sample."""
    max_depth: int = 4
    beam_width: int = 5
    expansion_count: int = 12
    """Actions whose successors are computed at each depth to fill the beam."""
    min_effect_probability: float = 0.25
    """A sequence is extended only by actions that are likelier than this to have an effect."""
    tie_break_std: float = 0.1
    """The standard deviation of the log-normal noise on action values."""
    goal_bonus: float = 0.5
    """Added to the action that leads toward the user's goal."""
    goal_evaluation_count: int = 150
    """The budget of (state, action) pairs of one search for the goal."""
    no_op_penalty: float = 0.1
    """Subtracted each time an action was a no-op, until any action has an effect."""

    # The acquisition function
    operator_lookup_count: int = 16
    """New contexts for which each evaluation looks up the applicable operator."""
    allowed_effect_probability: float = 0.9
    """The minimum probability that an untried action which the robot allows has an effect."""
    untried_bonus: float = 0.5
    """For an untried context of a skill that has never had an effect."""
    first_effect_bonus: float = 0.15
    """For the first effect of a skill in a context."""
    contradiction_bonus: float = 0.6
    """For a transition that is certain to contradict the operators."""
    contradiction_decay_count: float = 3.0
    """Samples of a context after which `contradiction_bonus` is halved."""
    effect_dimension: float = 2.0
    """The number of independent values that an effect counts as."""

    # The outcome ensemble
    tree_count: int = 8
    refitted_tree_count: int = 2
    """Trees that are replaced after each transition."""
    subsample_fraction: float = 0.8
    """The fraction of the transitions on which each tree is fitted."""
    split_feature_fraction: float = 0.5
    """The fraction of the features that each split considers."""
    leaf_pseudo_count: float = 0.25
    """Added in each leaf to the no-op class and to the first effect class."""
    max_samples_per_class: int = 100
    max_class_count: int = 6
    """Further outcome classes are merged into the last."""
    ensemble_pseudo_count: float = 1.0
    """The ensemble's prediction weighs as much as this many samples of the exact context."""
    linear_prior_precision: float = 0.3
    """The prior precision of the weights of the linear effect model."""
    logistic_prior_precision: float = 0.15
    """The prior precision of the weights of the logistic regression."""
    initial_newton_steps: int = 8
    incremental_newton_steps: int = 2
    min_logistic_curvature: float = 0.05
    """A floor on p(1 - p), so that one misclassified sample cannot cause a large step."""
    static_feature_weight: float = 0.25
    """The scale of static features relative to atoms, in both linear models."""
    max_static_z_score: float = 3.0
    """Static features are clipped here, so that one outlier cannot dominate."""
