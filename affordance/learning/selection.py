"""Selection of the candidate predicates, and of each skill's tree, by description length."""

from dataclasses import dataclass

from affordance.learning.candidates import PredicateCandidates
from affordance.learning.config import DEFAULT_CONFIG, LearningConfig
from affordance.learning.predicate_domains import restrict_predicate_domains
from affordance.learning.training_data import TrainingData
from affordance.learning.update import DRIFT_KEY_PREFIX
from affordance.predicates.bottleneck.linear_predicate import InputEncoder, LinearPredicate
from planner.learning.counts import CountingPredicate
from planner.learning.drift.revision import revise_rules
from planner.learning.lifting import LiftedDataset
from planner.learning.selection import collect_tree_predicates, select_trees
from planner.learning.trees import Tree


@dataclass(frozen=True)
class PredicateSelection:
    """The selected predicates, and the trees over them.

    Attributes:
        encoder: Computes the inputs of the linear predicates.
        predicates: The selected new linear predicates.
        tables: Each skill's table, without stale rows.
        trees: One for each table.
        unused_keys: The candidates and costly counters that selection rejected.
        static_keys: The given, category and linear predicates that no action changes.
    """

    encoder: InputEncoder
    predicates: list[LinearPredicate]
    tables: list[LiftedDataset]
    trees: list[Tree]
    unused_keys: set[str]
    static_keys: set[str]


def select_predicates(
    data: TrainingData,
    candidates: PredicateCandidates,
    counters: list[CountingPredicate],
    config: LearningConfig = DEFAULT_CONFIG,
) -> PredicateSelection:
    """Revise any previous rules, select among `candidates`, and restrict their domains."""
    predicate_costs = {
        predicate.key: predicate.compute_description_length(candidates.encoder)
        for predicate in candidates.predicates
    }
    static_keys = _collect_static_keys(data) | predicate_costs.keys()
    overfitted_keys = {key for key in predicate_costs if DRIFT_KEY_PREFIX not in key}
    tables = revise_rules(
        candidates.datasets,
        data.metadata,
        predicate_costs,
        static_keys,
        overfitted_keys,
        config.revision,
    )

    counter_costs = {
        counter.get_key(threshold): config.selection.counter_cost_nats
        for counter in counters
        if counter.is_costly(data.dataset)
        for threshold in counter.thresholds
    }
    update_penalty = config.selection.update_penalty_nats if data.previous_model else 0.0
    costs = {key: cost + update_penalty for key, cost in predicate_costs.items()} | counter_costs
    # A predicate of a previous or revised rule is already justified, and so is free.
    free_keys = _collect_previous_rule_keys(tables)
    key_sets = [
        frozenset(counter_costs).union(predicate.key for predicate in candidate_set) - free_keys
        for candidate_set in candidates.candidate_sets
    ]
    remaining_costs = {key: cost for key, cost in costs.items() if key not in free_keys}
    trees = select_trees(tables, remaining_costs, key_sets, config.trees)

    unused_keys = costs.keys() - collect_tree_predicates(tables, trees)
    predicates, tables, trees = restrict_predicate_domains(
        data, candidates.predicates, tables, trees, unused_keys, config
    )
    return PredicateSelection(
        candidates.encoder, predicates, tables, trees, unused_keys, static_keys
    )


def _collect_static_keys(data: TrainingData) -> set[str]:
    """Return the unchanging given facts, the categories, and the previous linear predicates."""
    dataset = data.dataset
    static_keys = set(filter(dataset.is_given, dataset.arities)) - dataset.find_changing_keys()
    static_keys |= dataset.category_predicates
    if data.previous_model:
        previous_predicates = data.previous_model.abstraction.linear_predicates
        static_keys.update(predicate.key for predicate in previous_predicates)
    return static_keys


def _collect_previous_rule_keys(tables: list[LiftedDataset]) -> set[str]:
    return {
        table.literals[column][0]
        for table in tables
        for rule in table.previous_rules
        for column, _ in rule
    }
