"""Expansion of a tree's leaf into operators, one for each binding pattern of its references."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from planner.core.atoms import Atom, Outcome
from planner.core.operators import Operator, merge_outcomes
from planner.learning.config import DEFAULT_OPERATOR_CONFIG, OperatorConfig
from planner.learning.dataset import SPATIAL_GROUP, SymbolicDataset
from planner.learning.lifting import (
    NO_CHANGE,
    NOISE,
    SMALL_SAMPLE_COUNT,
    Condition,
    LiftedDataset,
    LiftedEffect,
)
from planner.learning.scope import Binding, Scope, format_variable
from planner.learning.trees import Leaf

_Literal = tuple[Atom, bool]
_Substitution = Mapping[str, str | None]
"""The operator parameter for each scope variable, or None if the variable is unbound."""


def estimate_effect_probabilities(
    table: LiftedDataset, leaf: Leaf, config: OperatorConfig = DEFAULT_OPERATOR_CONFIG
) -> dict[LiftedEffect, float]:
    """Return the distribution of effects in `leaf`, without outliers that a planner would exploit.

    The probability mass that is missing from 1 is that of the noise outcome.
    """
    leaf_size = int(leaf.effect_counts.sum())
    skill_counts = np.bincount(table.effect_indices)
    is_small_sample = (
        leaf_size < config.small_leaf_sample_count
        or skill_counts[NOISE + 1 :].sum() < SMALL_SAMPLE_COUNT
    )

    def is_reliable(effect_index: int, count: int) -> bool:
        if count >= config.rare_effect_probability * leaf_size:
            return count >= 2 or is_small_sample
        # A rare effect that occurs mostly in this leaf is not due to rows of an adjacent leaf.
        min_local_count = max(config.min_rare_effect_count, skill_counts[effect_index] / 2)
        return count >= config.sufficient_effect_count or count >= min_local_count

    reliable_counts = {
        index: int(count)
        for index, count in enumerate(leaf.effect_counts)
        if count and index != NOISE and (index == NO_CHANGE or is_reliable(index, count))
    }
    has_effect = bool(reliable_counts.keys() - {NO_CHANGE})
    total = leaf_size + (config.noise_pseudo_count if has_effect else 0)
    return {table.effects[index]: count / total for index, count in reliable_counts.items()}


def expand_leaf(
    table: LiftedDataset,
    conditions: list[Condition],
    leaf: Leaf,
    row_mask: np.ndarray,
    dataset: SymbolicDataset,
    config: OperatorConfig = DEFAULT_OPERATOR_CONFIG,
) -> Iterator[Operator]:
    """Yield an unnamed operator for each binding pattern that can satisfy `conditions`.

    Args:
        table: The skill's transitions.
        conditions: The preconditions of the operators.
        leaf: Supplies the effect counts.
        row_mask: Shape (row,). The rows whose binding patterns are expanded.
        dataset: Supplies the mutex groups.
        config: The thresholds for rare effects.
    """
    scope = table.scope
    effects = estimate_effect_probabilities(table, leaf, config)
    literals = [(table.literals[column], value) for column, value in conditions]
    variable_indices = _find_required_variables(scope, literals, effects, dataset)
    patterns = {
        _compute_binding_pattern(binding, variable_indices)
        for binding in table.select_bindings(row_mask)
    }
    for pattern in sorted(patterns, key=lambda terms: [term or "" for term in terms]):
        substitution = dict(zip(map(format_variable, variable_indices), pattern, strict=True))
        precondition = _build_precondition(scope, literals, variable_indices, substitution)
        if precondition is None:
            continue
        requires, forbids = precondition
        requires |= _infer_previous_values(table, row_mask, effects, substitution, forbids, dataset)
        outcomes = merge_outcomes(
            (_build_outcome(effect, substitution, requires, forbids, dataset), probability)
            for effect, probability in effects.items()
        )
        yield Operator(
            name="",
            skill=scope.skill,
            arity=scope.arity,
            parameters=tuple(dict.fromkeys(filter(None, pattern))),
            requires=requires,
            forbids=forbids,
            outcomes=outcomes,
            evidence=int(leaf.effect_counts.sum()),
        )


def number_operators(operators: Sequence[Operator]) -> tuple[Operator, ...]:
    """Name the operators `skill-1`, `skill-2` and so on, with each skill's no-ops last."""
    counts: Counter[str] = Counter()
    named_operators = []
    for operator in sorted(operators, key=lambda operator: (operator.skill, operator.is_no_op)):
        counts[operator.skill] += 1
        named_operators.append(replace(operator, name=f"{operator.skill}-{counts[operator.skill]}"))
    return tuple(named_operators)


def _find_required_variables(
    scope: Scope,
    literals: list[_Literal],
    effects: Collection[LiftedEffect],
    dataset: SymbolicDataset,
) -> list[int]:
    """Return the sorted indices of the variables that an operator needs.

    They are the arguments, the variables of `literals` and `effects`, the reference object of
    each spatial relation that an effect clears, and the sources of all these.
    """
    mentioned = {variable for atom, _ in literals for variable in atom[1:]}
    mentioned = mentioned.union(*(effect.variables for effect in effects))
    relocated = {
        variable
        for effect in effects
        for group, variable in effect.cleared_groups
        if group == SPATIAL_GROUP
    }
    required = {
        index
        for index, variable in enumerate(scope.variables)
        if variable in mentioned or index < scope.arity
    }
    # A source precedes its references, so one backward pass reaches the transitive closure.
    for index, reference in reversed(list(enumerate(scope.references, scope.arity))):
        is_source_relocated = format_variable(reference.source or 0) in relocated
        if index in required or (is_source_relocated and reference.is_reference_object(dataset)):
            required.add(index)
            if reference.source is not None:
                required.add(reference.source)
    return sorted(required)


def _compute_binding_pattern(
    binding: Binding, variable_indices: list[int]
) -> tuple[str | None, ...]:
    """Return each variable's parameter. Variables with the same object share one."""
    names = [binding[index] for index in variable_indices]
    distinct_names = list(dict.fromkeys(name for name in names if name is not None))
    return tuple(
        None if name is None else format_variable(distinct_names.index(name)) for name in names
    )


def _substitute_atom(atom: Atom, substitution: _Substitution) -> Atom | None:
    """Return `atom` over operator parameters, or None if one of its variables is unbound."""
    parameters = [substitution[variable] for variable in atom[1:]]
    return None if None in parameters else (atom[0], *filter(None, parameters))


def _substitute_atoms(atoms: Collection[Atom], substitution: _Substitution) -> set[Atom]:
    """Substitute `atoms`, and drop those with an unbound variable."""
    return set(filter(None, (_substitute_atom(atom, substitution) for atom in atoms)))


def _build_precondition(
    scope: Scope, literals: list[_Literal], variable_indices: list[int], substitution: _Substitution
) -> tuple[frozenset[Atom], frozenset[Atom]] | None:
    """Return the positive and negative atoms, or None if a positive one has an unbound variable."""
    positive_atoms = [atom for atom, value in literals if value]
    negative_atoms = [atom for atom, value in literals if not value]
    for index in variable_indices[scope.arity :]:
        reference = scope.references[index - scope.arity]
        if substitution[format_variable(index)]:
            positive_atoms.append(scope.get_definition(index))
        else:
            owner = () if reference.source is None else (format_variable(reference.source),)
            negative_atoms.append(reference.counter.make_atom(1, owner))
    if any(_substitute_atom(atom, substitution) is None for atom in positive_atoms):
        return None
    requires = frozenset(_substitute_atoms(positive_atoms, substitution))
    forbids = frozenset(_substitute_atoms(negative_atoms, substitution))
    return requires, forbids


def _infer_previous_values(
    table: LiftedDataset,
    row_mask: np.ndarray,
    effects: Collection[LiftedEffect],
    substitution: _Substitution,
    forbids: frozenset[Atom],
    dataset: SymbolicDataset,
) -> set[Atom]:
    """Return the discrete values that `effects` overwrite and that follow by elimination.

    A value follows if `forbids` excludes all other values of its group in the selected rows.
    """
    inferred_atoms: set[Atom] = set()
    for group, variable in {pair for effect in effects for pair in effect.cleared_groups}:
        if group == SPATIAL_GROUP or not substitution[variable]:
            continue
        columns = [
            column
            for column, atom in enumerate(table.literals)
            if atom[0] in dataset.mutex_groups[group] and atom[1] == variable
        ]
        values = table.literal_values[row_mask][:, columns]
        observed_atoms = {
            _substitute_atom(table.literals[column], substitution)
            for column in np.array(columns, int)[values.any(axis=0)]
        }
        possible_atoms = observed_atoms - forbids
        if values.any(axis=1).all() and len(possible_atoms) == 1:
            inferred_atoms.update(filter(None, possible_atoms))
    return inferred_atoms


def _build_outcome(
    effect: LiftedEffect,
    substitution: _Substitution,
    requires: frozenset[Atom],
    forbids: frozenset[Atom],
    dataset: SymbolicDataset,
) -> Outcome:
    """Return `effect` with explicit deletes, and without changes that the precondition implies."""
    add = _substitute_atoms(effect.add, substitution)
    delete = _substitute_atoms(effect.delete, substitution)
    for group, variable in effect.cleared_groups:
        parameter = substitution[variable]
        if not parameter:
            continue
        group_keys = dataset.mutex_groups[group]
        required_atoms = {
            atom for atom in requires if atom[0] in group_keys and atom[1] == parameter
        }
        if required_atoms:
            delete |= required_atoms
        else:
            delete |= {(key, parameter) for key in group_keys if dataset.arities[key] == 1}
    return Outcome(frozenset(add - requires), frozenset(delete - add - forbids))
