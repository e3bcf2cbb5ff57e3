"""The hyperparameters of drift exploration."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DriftExplorerConfig:
    """Hyperparameters of `DriftExplorer`. A test's value is the expected squared error."""

    # The choice of actions and scenes
    max_candidate_count: int = 160
    """In a scene with more ground actions, each choice is among a new sample."""
    tie_break_std: float = 0.1
    """The standard deviation of the log-normal noise on action values."""
    no_op_weight: float = 0.2
    """The weight of a hypothesis that predicts a no-op, on which no plan relies."""
    reset_value_fraction: float = 0.7
    """A simulation is reset if its best test has less than this fraction of the reference value."""
    reference_quantile: float = 0.75
    """The reference value is this quantile of the best test values of recent scenes."""
    reference_scene_count: int = 20
    """The number of those recent scenes."""
    max_skipped_scene_count: int = 4
    """Consecutive scenes that may be reset without any action."""

    # The update schedule and the stopping rule
    first_update_count: int = 50
    """Interactions before the first model update. The next waits until their count has doubled."""
    update_probability_threshold: float = 0.9
    """The model is updated only if some hypothesis has changed with a higher probability."""
    max_converged_value: float = 0.05**2
    required_stable_count: int = 30
    """Consecutive choices in which every test must be below `max_converged_value`."""

    # The posterior
    prior_change_probability: float = 0.1
    """The probability that a hypothesis has changed, before anything is known of its objects."""
    cause_threshold: float = 0.25
    """The change rate above which an object class is taken to be the cause of the drift."""
    similarity_weight: float = 0.7
    """The fraction of a class's change rate shared with classes that differ in new predicates."""
    min_outcome_probability: float = 0.01
    """A floor on the probability of any outcome under an unchanged operator."""
    prior_strengths: tuple[float, float] = (0.3, 5.0)
    """The pseudo-counts of the old distribution after a large change and after a small one."""
    uniform_pseudo_count: float = 0.4
    """The pseudo-count that a change distributes evenly over all outcomes."""

    # The baseline from the model's own log
    max_baseline_scene_count: int = 5000
    """Of a longer log, only the episodes that contain this many last scenes are encoded."""
    operator_pseudo_count: float = 5
    """The weight of an operator's probabilities against a hypothesis's baseline samples."""
