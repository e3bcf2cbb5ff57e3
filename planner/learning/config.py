"""Hyperparameters of operator learning, with one frozen dataclass per stage."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CountingConfig:
    """Hyperparameters of `find_counting_predicates`.

    Attributes:
        max_outlier_fraction: A learned predicate counts at most one atom if it has more in no
            larger a fraction of its observations. Those are accidents or sensor outliers.
    """

    max_outlier_fraction: float = 0.03


@dataclass(frozen=True)
class ScopeConfig:
    """Hyperparameters of `find_scope`.

    The coverage of a reference is the number of transitions in which it resolves to a changed
    object that no variable binds yet. Its fractions are of the transitions that change any object.

    Attributes:
        max_reference_count: The limit on the references that each search phase adds.
        min_resolved_count: A relational reference must resolve in this many transitions.
        min_coverage_fraction: The coverage that a reference needs.
        min_name_coverage_fraction: The same for a reference by name, if the skill has arguments.
        min_coverage_count: The absolute coverage that it needs, or half of a smaller sample.
        name_coverage_weight: The discount on a reference by name when references are ranked.
    """

    max_reference_count: int = 14
    min_resolved_count: int = 3
    min_coverage_fraction: float = 0.05
    min_name_coverage_fraction: float = 0.4
    min_coverage_count: int = 3
    name_coverage_weight: float = 0.7


DEFAULT_SCOPE_CONFIG = ScopeConfig()


@dataclass(frozen=True)
class LiftingConfig:
    """Hyperparameters of `lift_transitions`.

    Attributes:
        scope: The hyperparameters of the search for each skill's variables.
        max_generalization_count: How many of the most frequent effects may subsume others.
        max_counterfactual_count: The limit on the counterfactual samples of one skill.
        counterfactuals_per_transition: The same limit, per logged transition of the skill.
        argument_swap_probability: The probability that a counterfactual sample replaces an
            argument, as opposed to the state.
    """

    scope: ScopeConfig = DEFAULT_SCOPE_CONFIG
    max_generalization_count: int = 12
    max_counterfactual_count: int = 600
    counterfactuals_per_transition: int = 30
    argument_swap_probability: float = 0.7


@dataclass(frozen=True)
class PreconditionConfig:
    """Hyperparameters of `find_necessary_preconditions`.

    A violation is a transition that has an effect although the candidate condition is false. The
    expected violations are those that would occur if the condition were irrelevant.

    Attributes:
        tie_tolerance_nats: Among conditions this close to the best gain, the simplest is chosen.
        max_violation_ratio: The tolerated ratio of observed to expected violations.
        max_rare_violation_ratio: The same, if the violations are rare.
        rare_violation_fraction: Violations are rare up to this fraction of the transitions that
            have an effect.
    """

    tie_tolerance_nats: float = 0.5
    max_violation_ratio: float = 0.04
    max_rare_violation_ratio: float = 0.2
    rare_violation_fraction: float = 0.01


DEFAULT_PRECONDITION_CONFIG = PreconditionConfig()


@dataclass(frozen=True)
class TreeConfig:
    """Hyperparameters of `fit_tree`.

    Attributes:
        preconditions: The hyperparameters of the search for necessary preconditions.
        max_depth: The depth limit of each CART fit.
        min_target_probability: Soft targets up to this probability are dropped.
        violation_pseudo_count: The Dirichlet prior of each effect where a precondition fails.
            That of `NO_CHANGE` is 1.
        base_pseudo_count: The uniform part of each effect's Dirichlet prior in other leaves.
        empirical_pseudo_count: The prior mass that is divided by the effects' frequencies.
        restructuring_penalty_nats: In an update, the margin by which a new tree must be shorter
            than the previous rules to replace them.
    """

    preconditions: PreconditionConfig = DEFAULT_PRECONDITION_CONFIG
    max_depth: int = 12
    min_target_probability: float = 0.02
    violation_pseudo_count: float = 0.02
    base_pseudo_count: float = 0.05
    empirical_pseudo_count: float = 1.5
    restructuring_penalty_nats: float = 20.0


@dataclass(frozen=True)
class OperatorConfig:
    """Hyperparameters of `build_operators`.

    Attributes:
        rare_effect_probability: An effect with a lower frequency in its leaf is rare.
        sufficient_effect_count: A rare effect with this many samples is always kept.
        min_rare_effect_count: A rare effect with this many samples is kept if the leaf has at
            least half of the skill's samples of it.
        small_leaf_sample_count: In a smaller leaf, an effect with a single sample is kept.
        noise_pseudo_count: Noise samples that are added to each leaf with an effect, so that a
            small sample never yields probability 1.
        min_expected_exception_count: A constant given fact or name becomes a conservative
            precondition if chance alone would have produced this many exceptions.
        max_failure_ratio: It also becomes one if it explains a failure, provided that the ratio
            of failures to successes is lower than this.
    """

    rare_effect_probability: float = 0.03
    sufficient_effect_count: int = 10
    min_rare_effect_count: int = 3
    small_leaf_sample_count: int = 10
    noise_pseudo_count: float = 0.5
    min_expected_exception_count: float = 5
    max_failure_ratio: float = 0.25


@dataclass(frozen=True)
class DisplacementTestConfig:
    """Hyperparameters of the test for drift in the length of displacements.

    Attributes:
        min_reference_count: The old samples that are needed to estimate the typical range.
        typical_quantiles: The quantiles of the old samples that bound the typical range.
        range_margin_factor: The factor by which each bound is widened.
        min_outlier_fraction: The fraction of outliers that is expected without drift.
        max_prior_sample_count: More old samples do not sharpen the prior on the outlier
            fraction, because the objects vary between batches.
    """

    min_reference_count: int = 20
    typical_quantiles: tuple[float, float] = (0.1, 0.9)
    range_margin_factor: float = 1.1
    min_outlier_fraction: float = 0.05
    max_prior_sample_count: int = 200


DEFAULT_DISPLACEMENT_TEST_CONFIG = DisplacementTestConfig()


@dataclass(frozen=True)
class RevisionConfig:
    """Hyperparameters of `revise_rules`.

    Attributes:
        displacement: The hyperparameters of the test for drift in displacements.
        max_surprisal_nats: The cap on one sample's surprisal. Under any rule, about one
            transition in 200 is an accident.
        old_effect_pseudo_count: The smoothing of each effect's frequency in the old samples.
        new_effect_pseudo_count: The Dirichlet prior of each effect after drift.
        estimation_error_nats: Probabilities from `n` samples are imprecise, so this value
            divided by `n` is subtracted from each new sample's surprisal.
        min_partition_sample_count: The samples that a partition of a rule needs to have its own
            probabilities.
        min_gain_nats: The total gain that a cause needs, so that a few outliers never discard a
            rule's samples.
        argument_cost_nats: The cost of a cause that concerns only arguments, which is likely a
            priori. Two surprising samples exceed it.
        discard_penalty_nats: The cost of discarding all of a rule's old samples. A static cause
            pays in proportion to what it discards, so that drift in one object class leaves the
            rule intact for the others. A fluent cause pays in full, because a broken skill
            leaves untested all the states that it used to lead to.
        discard_penalty_fraction: The same cost, as a fraction of the gain.
        overfitted_gain_fraction: The credited fraction of the gain of an overfitted predicate.
        change_point_count: How many batches are tested as the first after the drift, which may
            have become evident only gradually.
    """

    displacement: DisplacementTestConfig = DEFAULT_DISPLACEMENT_TEST_CONFIG
    max_surprisal_nats: float = 5.3
    old_effect_pseudo_count: float = 0.3
    new_effect_pseudo_count: float = 0.2
    estimation_error_nats: float = 4.0
    min_partition_sample_count: int = 5
    min_gain_nats: float = 9.0
    argument_cost_nats: float = 1.5
    discard_penalty_nats: float = 4.0
    discard_penalty_fraction: float = 0.1
    overfitted_gain_fraction: float = 0.9
    change_point_count: int = 24


DEFAULT_COUNTING_CONFIG = CountingConfig()
DEFAULT_LIFTING_CONFIG = LiftingConfig()
DEFAULT_TREE_CONFIG = TreeConfig()
DEFAULT_OPERATOR_CONFIG = OperatorConfig()
DEFAULT_REVISION_CONFIG = RevisionConfig()
