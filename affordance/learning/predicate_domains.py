"""Restriction of each linear predicate to the objects on which training constrained its value."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from affordance.learning.config import DEFAULT_CONFIG, LearningConfig
from affordance.learning.training_data import TrainingData
from affordance.predicates.bottleneck.linear_predicate import LinearPredicate
from planner.learning.lifting import LiftedDataset
from planner.learning.selection import collect_tree_predicates
from planner.learning.trees import Tree, fit_tree

_RequiredLiteral = tuple[str, int, bool]
"""The key of a unary predicate, an argument index, and the value required of that argument."""


def restrict_predicate_domains(
    data: TrainingData,
    candidates: list[LinearPredicate],
    tables: list[LiftedDataset],
    trees: list[Tree],
    unused_keys: Collection[str],
    config: LearningConfig = DEFAULT_CONFIG,
) -> tuple[list[LinearPredicate], list[LiftedDataset], list[Tree]]:
    """Return the restricted predicates that the trees use, with the updated tables and trees.

    Each predicate is restricted to the object types on which a tree tests it. A binary predicate
    also requires each unary literal of its arguments that does not lengthen the description.
    """
    predicates = [
        replace(predicate, argument_types=_collect_argument_types(predicate, data, tables, trees))
        for predicate in candidates
        if predicate.key not in unused_keys
    ]
    unary_predicates = [predicate for predicate in predicates if predicate.arity == 1]
    for index, binary in enumerate(predicates):
        if binary.arity != 2:
            continue
        required_literals = list(binary.required_literals)
        for value, unary, argument in itertools.product((True, False), unary_predicates, (1, 0)):
            literal = (unary.key, argument, value)
            if not set(binary.argument_types[argument]) <= set(unary.argument_types[0]):
                continue
            if not _has_enough_exclusions(binary, literal, tables, trees, config):
                continue
            new_tables = [_restrict_columns(table, binary.key, literal) for table in tables]
            new_trees = list(trees)
            for table_index, table in enumerate(new_tables):
                if table is not tables[table_index]:
                    column_mask = table.mask_columns_except(unused_keys)
                    new_trees[table_index] = fit_tree(table, column_mask, config.trees)
            max_length = _sum_lengths(trees) + config.selection.restriction_tolerance_nats
            if _sum_lengths(new_trees) < max_length:
                tables, trees = new_tables, new_trees
                required_literals.append(literal)
        predicates[index] = replace(binary, required_literals=tuple(required_literals))

    tested_keys = collect_tree_predicates(tables, trees)
    used_keys = set(tested_keys)
    for predicate in predicates:
        if predicate.key in tested_keys:
            used_keys.update(key for key, _, _ in predicate.required_literals)
    return [predicate for predicate in predicates if predicate.key in used_keys], tables, trees


def _sum_lengths(trees: Sequence[Tree]) -> float:
    return sum(tree.description_length for tree in trees)


def _has_enough_exclusions(
    binary: LinearPredicate,
    literal: _RequiredLiteral,
    tables: Sequence[LiftedDataset],
    trees: Sequence[Tree],
    config: LearningConfig,
) -> bool:
    """Return whether `literal` is false in enough of the rows in which a tree tests `binary`."""
    unary_key, argument, value = literal
    unary_values = [
        table.literal_values[row_mask, table.literals.index((unary_key, variables[argument]))]
        for table, row_mask, variables in _find_tests(binary, tables, trees)
    ]
    if not unary_values:
        return False
    excluded_fraction = np.mean(np.concatenate(unary_values) != value)
    return bool(excluded_fraction >= config.selection.min_restricted_fraction)


def _restrict_columns(
    table: LiftedDataset, binary_key: str, literal: _RequiredLiteral
) -> LiftedDataset:
    """Conjoin `literal` to the columns of `binary_key`. Return `table` itself if none changes."""
    unary_key, argument, value = literal
    values = table.literal_values.copy()
    for column, (key, *variables) in enumerate(table.literals):
        if key == binary_key:
            unary_column = table.literals.index((unary_key, variables[argument]))
            values[:, column] &= table.literal_values[:, unary_column] == value
    if np.array_equal(values, table.literal_values):
        return table
    return replace(table, literal_values=values)


def _find_tests(
    predicate: LinearPredicate, tables: Sequence[LiftedDataset], trees: Sequence[Tree]
) -> Iterator[tuple[LiftedDataset, np.ndarray, tuple[str, ...]]]:
    """Yield (table, row mask, variables) for each literal of `predicate` that a tree tests.

    The mask selects the rows that satisfy the tree's other preconditions.
    """
    for table, tree in zip(tables, trees, strict=True):
        for column in sorted(tree.columns):
            literal = table.literals[column]
            if literal[0] == predicate.key:
                others = [condition for condition in tree.preconditions if condition[0] != column]
                yield table, table.match_rows(others), literal[1:]


def _collect_argument_types(
    predicate: LinearPredicate,
    data: TrainingData,
    tables: Sequence[LiftedDataset],
    trees: Sequence[Tree],
) -> tuple[tuple[int, ...], ...]:
    """Return, for each argument of `predicate`, the sorted object types on which it is tested."""
    object_types = data.trajectories.matrices.object_types
    argument_types: list[set[int]] = [set() for _ in range(predicate.arity)]
    for table, row_mask, variables in _find_tests(predicate, tables, trees):
        observation_rows = data.get_observation_rows(table, data.get_object_indices(table))
        for types, variable in zip(argument_types, variables, strict=True):
            rows = observation_rows[row_mask, table.scope.variables.index(variable)]
            types.update(object_types[rows[rows >= 0]].tolist())
    return tuple(tuple(sorted(types)) for types in argument_types)
