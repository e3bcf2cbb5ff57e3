"""One decision tree per skill, fitted by CART and pruned by minimum description length."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln
from sklearn import config_context
from sklearn.tree import DecisionTreeClassifier

from planner.learning.config import DEFAULT_TREE_CONFIG, TreeConfig
from planner.learning.lifting import NO_CHANGE, Condition, LiftedDataset, match_conditions
from planner.learning.preconditions import compute_condition_cost, find_necessary_preconditions


@dataclass(frozen=True)
class Leaf:
    """The `conditions` from the root down, and the rows' `effect_counts`, of shape (effect,)."""

    conditions: list[Condition]
    effect_counts: np.ndarray


@dataclass(frozen=True)
class Tree:
    """A chain of necessary preconditions, followed by an ordinary decision tree.

    Attributes:
        preconditions: The necessary preconditions, in the order in which they are tested.
        precondition_leaves: For each precondition, the leaf of the rows that fail it first.
        leaves: The leaves of the rows that satisfy all preconditions.
        description_length: In nats, of the tree and of the rows' effects given the tree.
    """

    preconditions: list[Condition]
    precondition_leaves: list[Leaf]
    leaves: list[Leaf]
    description_length: float

    @property
    def all_leaves(self) -> list[Leaf]:
        return self.leaves + self.precondition_leaves

    @property
    def columns(self) -> set[int]:
        """The columns that the tree tests."""
        return {column for leaf in self.leaves for column, _ in leaf.conditions}

    def predict(self, literal_values: np.ndarray) -> np.ndarray:
        """Return the effect frequencies in each row's leaf, of shape (row, effect)."""
        leaves = self.precondition_leaves + self.leaves
        probabilities = np.zeros((len(literal_values), len(leaves[0].effect_counts)))
        for leaf in leaves:
            row_mask = match_conditions(literal_values, leaf.conditions)
            probabilities[row_mask] = leaf.effect_counts / max(leaf.effect_counts.sum(), 1)
        return probabilities


class _Subtree(NamedTuple):
    leaves: list[Leaf]
    description_length: float


def fit_tree(
    table: LiftedDataset, column_mask: np.ndarray, config: TreeConfig = DEFAULT_TREE_CONFIG
) -> Tree:
    """Return the shorter of the trees fitted to the soft targets and to the observed effects.

    In an update, the previous rules are kept and refined unless a new tree is much shorter.

    Args:
        table: The skill's transitions.
        column_mask: Shape (column,). The columns that may be tested.
        config: The priors and limits of the fit.
    """
    preconditions = find_necessary_preconditions(table, column_mask, config.preconditions)
    if table.previous_rules:
        ranks = {condition: rank for rank, condition in enumerate(table.previous_rules[0])}
        preconditions.sort(key=lambda condition: ranks.get(condition, len(ranks)))
    precondition_chain = _build_precondition_chain(table, preconditions, config)

    effect_counts = table.count_effects(table.match_rows(preconditions))
    empirical_prior = config.empirical_pseudo_count * effect_counts / max(effect_counts.sum(), 1)
    fitter = _SubtreeFitter(table, column_mask, config.base_pseudo_count + empirical_prior, config)
    subtree = fitter.fit_subtree(preconditions)

    previous_columns = [column for rule in table.previous_rules for column, _ in rule]
    if table.previous_rules and column_mask[previous_columns].all():
        refined = fitter.refine_previous_rules(preconditions)
        max_length = subtree.description_length + config.restructuring_penalty_nats
        if refined.description_length <= max_length:
            subtree = refined
    description_length = precondition_chain.description_length + subtree.description_length
    return Tree(preconditions, precondition_chain.leaves, subtree.leaves, description_length)


def compute_code_length(counts: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Return the Dirichlet-multinomial code length of a sequence of outcomes, in nats.

    Args:
        counts: Shape (..., outcome). How often each outcome occurs in the sequence.
        prior: The Dirichlet pseudo-counts, broadcastable to `counts`.
    """
    prior_total = prior.sum(axis=-1)
    normalization = gammaln(counts.sum(axis=-1) + prior_total) - gammaln(prior_total)
    return normalization - (gammaln(counts + prior) - gammaln(prior)).sum(-1)


def _build_precondition_chain(
    table: LiftedDataset, preconditions: list[Condition], config: TreeConfig
) -> _Subtree:
    """Return a leaf for the rows that fail each precondition first."""
    leaves = []
    for index, (column, value) in enumerate(preconditions):
        path = [*preconditions[:index], (column, not value)]
        leaves.append(Leaf(path, table.count_effects(table.match_rows(path))))
    prior = np.full(len(table.effects), config.violation_pseudo_count)
    prior[NO_CHANGE] = 1
    condition_cost = compute_condition_cost(table)
    description_length = sum(
        float(compute_code_length(leaf.effect_counts, prior)) + condition_cost for leaf in leaves
    )
    return _Subtree(leaves, description_length)


class _SubtreeFitter:
    """Fits subtrees of one table under the Dirichlet `prior`, of shape (effect,)."""

    def __init__(
        self, table: LiftedDataset, column_mask: np.ndarray, prior: np.ndarray, config: TreeConfig
    ) -> None:
        self._table = table
        self._column_mask = column_mask
        self._prior = prior
        self._config = config
        self._condition_cost = compute_condition_cost(table)

    def fit_subtree(self, root_path: list[Condition]) -> _Subtree:
        """Return the shortest subtree for the rows that satisfy `root_path`."""
        table = self._table
        row_mask = table.match_rows(root_path)
        hard_targets = np.eye(len(table.effects))[table.effect_indices[row_mask]]
        target_sets = [hard_targets]
        if table.soft_targets is not None:
            target_sets.insert(0, (table.soft_targets[row_mask] + hard_targets) / 2)
        subtrees = [self._fit_and_prune(row_mask, root_path, targets) for targets in target_sets]
        return min(subtrees, key=lambda subtree: subtree.description_length)

    def refine_previous_rules(self, preconditions: list[Condition]) -> _Subtree:
        """Return the previous rules that agree with `preconditions`, with any further splits."""
        negations = {(column, not value) for column, value in preconditions}
        subtrees = [
            self._refine_rule(list(dict.fromkeys(preconditions + rule)))
            for rule in self._table.previous_rules
            if negations.isdisjoint(rule)
        ]
        leaves = [leaf for subtree in subtrees for leaf in subtree.leaves]
        return _Subtree(leaves, sum(subtree.description_length for subtree in subtrees))

    def _refine_rule(self, rule: list[Condition]) -> _Subtree:
        """Split `rule` only if that saves more than the cost of one further condition."""
        unsplit = self._make_leaf(rule, self._table.count_effects(self._table.match_rows(rule)))
        split = self.fit_subtree(rule)
        if split.description_length + self._condition_cost < unsplit.description_length:
            return split
        return unsplit

    def _make_leaf(self, path: list[Condition], effect_counts: np.ndarray) -> _Subtree:
        description_length = float(compute_code_length(effect_counts, self._prior))
        return _Subtree([Leaf(path, effect_counts)], description_length)

    def _fit_and_prune(
        self, row_mask: np.ndarray, root_path: list[Condition], targets: np.ndarray
    ) -> _Subtree:
        """Fit CART to `targets`, of shape (selected row, effect), and prune it on the log."""
        values = self._table.literal_values[row_mask]
        effect_indices = self._table.effect_indices[row_mask]
        root_counts = self._table.count_effects(row_mask)
        columns = self._find_distinct_columns(values)
        if not columns or np.count_nonzero(root_counts) < 2:
            return self._make_leaf(root_path, root_counts)
        nodes = self._fit_cart(values[:, columns], targets).tree_

        def prune_node(node: int, rows: np.ndarray, path: list[Condition]) -> _Subtree:
            effect_counts = np.bincount(effect_indices[rows], minlength=len(self._prior))
            unsplit = self._make_leaf(path, effect_counts)
            if nodes.children_left[node] < 0:
                return unsplit
            column = columns[nodes.feature[node]]
            is_true = values[rows, column]
            right = prune_node(nodes.children_right[node], rows[is_true], [*path, (column, True)])
            left = prune_node(nodes.children_left[node], rows[~is_true], [*path, (column, False)])
            split_length = right.description_length + left.description_length + self._condition_cost
            if split_length < unsplit.description_length:
                return _Subtree(right.leaves + left.leaves, split_length)
            return unsplit

        return prune_node(0, np.arange(len(values)), root_path)

    def _find_distinct_columns(self, values: np.ndarray) -> list[int]:
        """Return the allowed non-constant columns, keeping the first of any duplicates."""
        first_columns: dict[bytes, int] = {}
        for column in np.flatnonzero(self._column_mask).tolist():
            first_columns.setdefault(values[:, column].tobytes(), column)
        return [
            column for column in first_columns.values() if 0 < values[:, column].sum() < len(values)
        ]

    def _fit_cart(self, values: np.ndarray, targets: np.ndarray) -> DecisionTreeClassifier:
        """Fit soft `targets`, as one weighted sample for each row and probable effect."""
        rows, effect_indices = np.nonzero(targets > self._config.min_target_probability)
        # Growth stops at a split that gains less than half of its cost, in bits per row.
        min_gain_bits = self._condition_cost / 2 / np.log(2) / len(values)
        classifier = DecisionTreeClassifier(
            criterion="entropy",
            max_depth=self._config.max_depth,
            min_impurity_decrease=min_gain_bits,
            random_state=0,
        )
        with config_context(assume_finite=True, skip_parameter_validation=True):
            weights = targets[rows, effect_indices]
            return classifier.fit(values[rows], effect_indices, sample_weight=weights)
