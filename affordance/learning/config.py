"""Hyperparameters of the learning pipeline, with one frozen dataclass per stage."""

from dataclasses import dataclass, field

from affordance.predicates.bottleneck.config import BottleneckConfig, DriftPredicateConfig
from affordance.predicates.config import FluentDiscoveryConfig
from planner.learning.config import (
    CountingConfig,
    LiftingConfig,
    OperatorConfig,
    RevisionConfig,
    TreeConfig,
)


@dataclass(frozen=True)
class AbstractionConfig:
    """Hyperparameters of `abstract_transitions`.

    Attributes:
        held_out_fraction: The fraction of the episodes that is held out for evaluation.
        max_discounted_retry_count: Further repetitions of one action are normal in a long
            episode, and do not lower its weight any more.
        motion_noise_factor: The multiple of the sensor noise against which motion is detected.
            It excludes the small displacement of an object that is only touched.
    """

    held_out_fraction: float = 0.15
    max_discounted_retry_count: int = 9
    motion_noise_factor: float = 3


@dataclass(frozen=True)
class CandidateConfig:
    """Hyperparameters of `propose_predicates`.

    Attributes:
        max_input_variable_count: The limit on the variables whose objects the network encodes.
            A skill's arity overrides it.
        min_bound_fraction: Such a variable must be bound in this fraction of the rows.
        max_related_object_count: The limit on the related objects that the network attends to.
        min_training_row_count: A skill with fewer training rows is not learned from.
        min_minority_row_count: Nor is one with fewer rows outside its most frequent effect.
        min_context_value_count: A literal is an input only if each value occurs this often.
    """

    max_input_variable_count: int = 4
    min_bound_fraction: float = 0.9
    max_related_object_count: int = 4
    min_training_row_count: int = 10
    min_minority_row_count: int = 3
    min_context_value_count: int = 5


@dataclass(frozen=True)
class DriftCandidateConfig:
    """Hyperparameters of `find_drift_predicates`.

    Attributes:
        surprising_probability: A new transition is surprising if the old ones give its effect a
            lower probability.
        min_surprising_count: With fewer surprising transitions, no predicate is fitted.
        max_transition_count: Above this many new transitions, they are subsampled.
        object_sample_count: The number of observations that represent the log's objects.
        max_excess_surprisal_nats: An object class counts as unchanged while its transitions'
            total surprisal in excess of `surprising_probability` is lower. One accident
            contributes 3, and a rare effect less than 1.
    """

    surprising_probability: float = 0.1
    min_surprising_count: int = 4
    max_transition_count: int = 2000
    object_sample_count: int = 1000
    max_excess_surprisal_nats: float = 4.0


@dataclass(frozen=True)
class SelectionConfig:
    """Hyperparameters of `select_predicates`.

    Attributes:
        counter_cost_nats: The cost of each threshold of a costly counting predicate.
        update_penalty_nats: The additional cost of a new predicate in an update, where it would
            restructure valid rules.
        restriction_tolerance_nats: The increase in description length that restricting a binary
            predicate may cause.
        min_restricted_fraction: The fraction of a binary predicate's rows that a restriction
            must exclude. With fewer, the log does not show that it is irrelevant there.
    """

    counter_cost_nats: float = 8.0
    update_penalty_nats: float = 20.0
    restriction_tolerance_nats: float = 0.5
    min_restricted_fraction: float = 0.3


@dataclass(frozen=True)
class ArgumentTypeConfig:
    """Hyperparameters of `restrict_argument_types`.

    Attributes:
        max_p_value: The log avoids a set of objects if uniform choices would miss one of the
            candidate sets with a lower probability.
        min_irrelevant_value_count: A skill that was tried on this many values of a category
            applies to the log's other values, unless it avoids them.
        range_margin_spacings: The margin beyond a tried range, in mean spacings of its values.
            The extreme of a sample understates that of the distribution by a few spacings.
    """

    max_p_value: float = 0.001
    min_irrelevant_value_count: int = 4
    range_margin_spacings: float = 3


@dataclass(frozen=True)
class NamingConfig:
    """Hyperparameters of `name_linear_predicates`.

    Attributes:
        min_feature_importance: A predicate is named after a feature with this fraction of its
            weight.
        max_effect_count: A skill with more distinct effects also gets the generic label "works".
    """

    min_feature_importance: float = 0.7
    max_effect_count: int = 8


@dataclass(frozen=True)
class SummaryConfig:
    """Thresholds of the diagnostics of `summarize_model`.

    Attributes:
        min_sample_count: An operator or skill with fewer transitions is reported.
        min_majority_probability: A leaf is unpredictable if no effect is this frequent.
        min_unpredictable_fraction: A skill is reported if this fraction of its transitions is in
            unpredictable leaves.
        min_change_fraction: A feature without a predicate is reported if it changes in a larger
            fraction of the transitions.
    """

    min_sample_count: int = 10
    min_majority_probability: float = 0.6
    min_unpredictable_fraction: float = 0.2
    min_change_fraction: float = 0.1


@dataclass(frozen=True)
class LearningConfig:
    """The configurations of all stages, in pipeline order.

    A stage that runs other stages, such as fitting trees, takes this whole record.
    """

    fluents: FluentDiscoveryConfig = field(default_factory=FluentDiscoveryConfig)
    abstraction: AbstractionConfig = field(default_factory=AbstractionConfig)
    counting: CountingConfig = field(default_factory=CountingConfig)
    lifting: LiftingConfig = field(default_factory=LiftingConfig)
    candidates: CandidateConfig = field(default_factory=CandidateConfig)
    network: BottleneckConfig = field(default_factory=BottleneckConfig)
    drift_candidates: DriftCandidateConfig = field(default_factory=DriftCandidateConfig)
    drift_predicate: DriftPredicateConfig = field(default_factory=DriftPredicateConfig)
    revision: RevisionConfig = field(default_factory=RevisionConfig)
    trees: TreeConfig = field(default_factory=TreeConfig)
    selection: SelectionConfig = field(default_factory=SelectionConfig)
    operators: OperatorConfig = field(default_factory=OperatorConfig)
    argument_types: ArgumentTypeConfig = field(default_factory=ArgumentTypeConfig)
    naming: NamingConfig = field(default_factory=NamingConfig)
    summary: SummaryConfig = field(default_factory=SummaryConfig)


DEFAULT_CONFIG = LearningConfig()
