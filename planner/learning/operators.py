"""Conversion of decision trees to operators, and to and from their stored form."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from planner.core.atoms import Atom
from planner.core.operators import Operator
from planner.learning.branches import Branch, StoredTree
from planner.learning.config import DEFAULT_OPERATOR_CONFIG, OperatorConfig
from planner.learning.counts import CountingPredicate
from planner.learning.dataset import SymbolicDataset
from planner.learning.derived_effects import (
    add_derived_effects,
    find_used_counters,
    simplify_operator,
)
from planner.learning.expansion import estimate_effect_probabilities, expand_leaf, number_operators
from planner.learning.lifting import EMPTY_EFFECT, NOISE, Condition, LiftedDataset
from planner.learning.preconditions import find_conservative_preconditions
from planner.learning.trees import Tree


def build_operators(
    tables: Sequence[LiftedDataset],
    trees: Sequence[Tree],
    dataset: SymbolicDataset,
    counters: Sequence[CountingPredicate],
    retained_keys: Collection[str],
    config: OperatorConfig = DEFAULT_OPERATOR_CONFIG,
) -> tuple[tuple[Operator, ...], list[CountingPredicate]]:
    """Return the operators of `trees`, and the counters that their effects maintain.

    Args:
        tables: One for each skill.
        trees: One for each table.
        dataset: Supplies the kind of each predicate.
        counters: All counting predicates that `tables` may contain.
        retained_keys: Counters with these keys are maintained even if no operator tests them.
        config: The thresholds for rare effects and conservative preconditions.
    """
    # Only a per-object "none" is cheap and reliable enough to be a conservative precondition.
    is_counter_allowed = {
        counter.get_key(threshold): counter.position is not None and not counter.is_costly(dataset)
        for counter in counters
        for threshold in counter.thresholds
    }
    simplified_operators = []
    for table, tree in zip(tables, trees, strict=True):
        for operator in _expand_tree(table, tree, dataset, is_counter_allowed, config):
            simplified = simplify_operator(operator, counters, dataset)
            if simplified is not None and simplified.outcomes:
                simplified_operators.append(simplified)

    used_counters = find_used_counters(simplified_operators, counters, retained_keys)
    operators: list[Operator] = []
    for operator in simplified_operators:
        operators += add_derived_effects(operator, used_counters, dataset)
    return number_operators(operators), used_counters


def _expand_tree(
    table: LiftedDataset,
    tree: Tree,
    dataset: SymbolicDataset,
    is_counter_allowed: Mapping[str, bool],
    config: OperatorConfig,
) -> Iterator[Operator]:
    """Yield each leaf's operators. Those with an effect get the conservative preconditions."""
    conservative_preconditions = find_conservative_preconditions(
        table, tree.preconditions, dataset, is_counter_allowed, config
    )
    is_success = table.match_rows(tree.preconditions) & (table.effect_indices > NOISE)
    for leaf in tree.all_leaves:
        is_in_leaf = table.match_rows(leaf.conditions)
        effects = estimate_effect_probabilities(table, leaf, config).keys() - {EMPTY_EFFECT}
        if effects and (is_in_leaf & is_success).any():
            conditions = leaf.conditions + conservative_preconditions
            yield from expand_leaf(table, conditions, leaf, is_success, dataset, config)
        else:
            yield from expand_leaf(table, leaf.conditions, leaf, is_in_leaf, dataset, config)


def export_tree(table: LiftedDataset, tree: Tree) -> StoredTree:
    """Return `tree` with its column and effect indices resolved against `table`."""
    branches = []
    for leaf in tree.all_leaves:
        conditions = tuple((table.literals[column], value) for column, value in leaf.conditions)
        effect_counts = {
            table.effects[index]: int(count)
            for index, count in enumerate(leaf.effect_counts)
            if count and index != NOISE
        }
        branches.append(Branch(conditions, effect_counts, int(leaf.effect_counts[NOISE])))
    scope = table.scope
    return StoredTree(scope.skill, tuple(scope.arguments), scope.definitions, tuple(branches))


def import_rules(table: LiftedDataset, tree: StoredTree) -> LiftedDataset:
    """Return `table` with the branches of `tree` as its previous rules.

    A branch is truncated before its first literal that `table` lacks.
    """
    # A longer log may add references, which renumbers the other variables.
    renaming = {argument: argument for argument in tree.arguments}
    for old_variable, old_definition in tree.references.items():
        for new_variable, new_definition in table.scope.definitions.items():
            extended_renaming = renaming | {old_variable: new_variable}
            if _rename_variables(old_definition, extended_renaming) == new_definition:
                renaming = extended_renaming

    columns = {literal: column for column, literal in enumerate(table.literals)}
    rules: list[list[Condition]] = []
    for branch in tree.branches:
        rule = []
        for atom, value in branch.conditions:
            literal = _rename_variables(atom, renaming)
            if literal not in columns:
                break
            rule.append((columns[literal], value))
        if rule not in rules:
            rules.append(rule)
    return replace(table, previous_rules=rules)


def _rename_variables(atom: Atom, renaming: Mapping[str, str]) -> Atom:
    """Apply `renaming`. A variable that it lacks becomes "", which matches no literal."""
    return (atom[0], *(renaming.get(variable, "") for variable in atom[1:]))
