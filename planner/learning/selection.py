"""Selection of the candidate predicates that minimize the total description length."""

from collections.abc import Mapping, Sequence

from planner.learning.config import DEFAULT_TREE_CONFIG, TreeConfig
from planner.learning.lifting import LiftedDataset
from planner.learning.trees import Tree, fit_tree


def select_trees(
    tables: Sequence[LiftedDataset],
    costs: Mapping[str, float],
    candidate_sets: Sequence[frozenset[str]],
    config: TreeConfig = DEFAULT_TREE_CONFIG,
) -> list[Tree]:
    """Return a tree for each table, by local search over the set of allowed candidates.

    Args:
        tables: One for each skill.
        costs: For each candidate predicate, the nats that it costs once if any tree uses it.
            Other predicates are free.
        candidate_sets: The search starts from the best of these, or from all candidates.
        config: The hyperparameters of each tree.
    """
    search = _PredicateSearch(tables, costs, config)
    all_keys = frozenset(costs)
    best_set = min(candidate_sets, key=search.compute_length, default=all_keys)
    initial_sets = [search.eliminate_backward(all_keys), search.eliminate_backward(best_set)]
    selected_keys = min(initial_sets, key=search.compute_length)
    for key in sorted(all_keys - selected_keys):
        if key not in search.find_used_keys(selected_keys | {key}):
            continue
        proposal = search.eliminate_backward(selected_keys | {key})
        if search.compute_length(proposal) < search.compute_length(selected_keys):
            selected_keys = proposal
    return search.fit_trees(selected_keys)


def collect_tree_predicates(tables: Sequence[LiftedDataset], trees: Sequence[Tree]) -> set[str]:
    """Return the keys of the predicates that `trees` test."""
    return {
        table.literals[column][0]
        for table, tree in zip(tables, trees, strict=True)
        for column in tree.columns
    }


class _PredicateSearch:
    """Evaluates sets of allowed candidates, and caches the trees."""

    def __init__(
        self, tables: Sequence[LiftedDataset], costs: Mapping[str, float], config: TreeConfig
    ) -> None:
        self._tables = tables
        self._costs = costs
        self._config = config
        self._keys_by_table = [
            costs.keys() & {literal[0] for literal in table.literals} for table in tables
        ]
        self._tree_cache: dict[tuple[int, frozenset[str]], Tree] = {}

    def fit_trees(self, allowed_keys: frozenset[str]) -> list[Tree]:
        trees = []
        for index, table in enumerate(self._tables):
            cache_key = (index, allowed_keys & self._keys_by_table[index])
            if cache_key not in self._tree_cache:
                column_mask = table.mask_columns_except(self._costs.keys() - allowed_keys)
                self._tree_cache[cache_key] = fit_tree(table, column_mask, self._config)
            trees.append(self._tree_cache[cache_key])
        return trees

    def find_used_keys(self, allowed_keys: frozenset[str]) -> frozenset[str]:
        return allowed_keys & collect_tree_predicates(self._tables, self.fit_trees(allowed_keys))

    def compute_length(self, allowed_keys: frozenset[str]) -> float:
        """Return the description length of the trees and of the candidates they use, in nats."""
        tree_length = sum(tree.description_length for tree in self.fit_trees(allowed_keys))
        used_keys = sorted(self.find_used_keys(allowed_keys))
        return tree_length + sum(self._costs[key] for key in used_keys)

    def eliminate_backward(self, allowed_keys: frozenset[str]) -> frozenset[str]:
        """Remove used candidates while that shortens the description, and return those in use.

        Unused candidates stay allowed until the end, because one may replace a removed one.
        """
        while True:
            used_keys = self.find_used_keys(allowed_keys)
            if not used_keys:
                return used_keys
            proposals = [allowed_keys - {key} for key in sorted(used_keys)]
            best_proposal = min(proposals, key=self.compute_length)
            if self.compute_length(best_proposal) >= self.compute_length(allowed_keys):
                return used_keys
            allowed_keys = best_proposal
