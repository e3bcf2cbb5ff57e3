"""Simplification of preconditions, and the effects that keep counting predicates consistent."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from planner.core.atoms import Atom, Outcome
from planner.core.operators import Operator, merge_outcomes
from planner.learning.counts import (
    COUNTER_KEY_PREFIX,
    CountingPredicate,
    Owner,
    add_derived_atoms,
    index_counting_predicates,
)
from planner.learning.dataset import SymbolicDataset

_GroundCounter = tuple[CountingPredicate, Owner]


def simplify_operator(
    operator: Operator, counters: Sequence[CountingPredicate], dataset: SymbolicDataset
) -> Operator | None:
    """Remove the preconditions that others imply. Return None if they are contradictory."""
    basic_atoms = frozenset(
        atom for atom in operator.requires if not atom[0].startswith(COUNTER_KEY_PREFIX)
    )
    implied_atoms = add_derived_atoms(basic_atoms, index_counting_predicates(counters))
    if (implied_atoms | operator.requires) & operator.forbids:
        return None

    assigned_groups = set()
    for atom in basic_atoms:
        group = dataset.get_mutex_group(atom[0])
        if group is None:
            continue
        if (group, atom[1]) in assigned_groups:
            return None
        assigned_groups.add((group, atom[1]))
    # A counter over the first argument implies an atom of the counted predicate's mutex group.
    counted_keys = {
        counter.get_key(): counter.predicate for counter in counters if counter.position == 0
    }

    def is_excluded_by_mutex(atom: Atom) -> bool:
        group = dataset.get_mutex_group(counted_keys.get(atom[0], atom[0]))
        if group is None:
            return False
        is_reflexive = len(atom) == 3 and atom[1] == atom[2]
        return is_reflexive or (group, atom[1]) in assigned_groups

    if any(is_excluded_by_mutex(atom) for atom in operator.requires - implied_atoms):
        return None
    requires = operator.requires - (implied_atoms - basic_atoms)
    forbids = frozenset(atom for atom in operator.forbids if not is_excluded_by_mutex(atom))
    return replace(operator, requires=requires, forbids=forbids)


def collect_precondition_keys(operators: Sequence[Operator]) -> set[str]:
    """Return the keys of the predicates in the preconditions of `operators`."""
    return {atom[0] for operator in operators for atom in operator.requires | operator.forbids}


def find_used_counters(
    operators: Sequence[Operator],
    counters: Sequence[CountingPredicate],
    retained_keys: Collection[str],
) -> list[CountingPredicate]:
    """Return the `counters` that a precondition tests, or that have a key in `retained_keys`."""
    used_keys = collect_precondition_keys(operators).union(retained_keys)
    return [
        counter
        for counter in counters
        if any(counter.get_key(threshold) in used_keys for threshold in counter.thresholds)
    ]


def add_derived_effects(
    operator: Operator, counters: Sequence[CountingPredicate], dataset: SymbolicDataset
) -> Iterator[Operator]:
    """Yield `operator` with effects on `counters`, split on each unknown that they depend on."""
    counted_keys = {counter.predicate for counter in counters}
    deleted_atoms = {atom for outcome in operator.outcomes for atom in outcome.delete}
    for atom in sorted(deleted_atoms - operator.requires - operator.forbids):
        if atom[0] in counted_keys:
            yield from _split_operator(operator, atom, counters, dataset)
            return

    deltas = {outcome: _compute_count_deltas(outcome, counters) for outcome in operator.outcomes}
    initial_counts = {}
    for counter, owner in sorted(set().union(*deltas.values()), key=repr):
        lower_bound, upper_bound = _compute_count_bounds(operator, counter, owner)
        if counter.max_count > 1 and lower_bound < upper_bound:
            atom = counter.make_atom(lower_bound + 1, owner)
            yield from _split_operator(operator, atom, counters, dataset)
            return
        initial_counts[counter, owner] = lower_bound

    outcomes = {
        _add_counter_atoms(outcome, deltas[outcome], initial_counts): probability
        for outcome, probability in operator.outcomes.items()
    }
    yield replace(operator, outcomes=outcomes)


def _add_counter_atoms(
    outcome: Outcome,
    deltas: Mapping[_GroundCounter, int],
    initial_counts: Mapping[_GroundCounter, int],
) -> Outcome:
    """Return `outcome` with the atoms of each threshold that a count crosses."""
    add, delete = set(outcome.add), set(outcome.delete)
    for (counter, owner), delta in deltas.items():
        initial_count = initial_counts[counter, owner]
        final_count = initial_count + delta
        for threshold in counter.thresholds:
            if initial_count < threshold <= final_count:
                add.add(counter.make_atom(threshold, owner))
            elif final_count < threshold <= initial_count:
                delete.add(counter.make_atom(threshold, owner))
    return Outcome(frozenset(add), frozenset(delete))


def _compute_count_deltas(
    outcome: Outcome, counters: Sequence[CountingPredicate]
) -> dict[_GroundCounter, int]:
    """Return the nonzero net changes that `outcome` makes to the counts."""
    deltas: Counter[_GroundCounter] = Counter()
    for atoms, sign in ((outcome.add, 1), (outcome.delete, -1)):
        for counter in counters:
            for atom in atoms:
                if atom[0] == counter.predicate:
                    deltas[counter, counter.get_owner(atom)] += sign
    return {ground_counter: delta for ground_counter, delta in deltas.items() if delta}


def _compute_count_bounds(
    operator: Operator, counter: CountingPredicate, owner: Owner
) -> tuple[int, int]:
    """Return the inclusive bounds that the precondition of `operator` implies for a count."""
    required_count = sum(
        atom[0] == counter.predicate and counter.get_owner(atom) == owner
        for atom in operator.requires
    )
    lower_bound = min(required_count, counter.max_count)
    upper_bound = counter.max_count
    for threshold in counter.thresholds:
        atom = counter.make_atom(threshold, owner)
        if atom in operator.requires:
            lower_bound = max(lower_bound, threshold)
        if atom in operator.forbids:
            upper_bound = min(upper_bound, threshold - 1)
    return lower_bound, upper_bound


def _split_operator(
    operator: Operator, atom: Atom, counters: Sequence[CountingPredicate], dataset: SymbolicDataset
) -> Iterator[Operator]:
    """Yield the operators for the case that `atom` is true, and then that it is false."""
    group = dataset.get_mutex_group(atom[0])
    group_keys = () if group is None else dataset.mutex_groups[group]
    mutex_atoms: set[Atom] = {(key, atom[1]) for key in group_keys}
    true_case = replace(
        operator,
        requires=operator.requires | {atom},
        outcomes=_remove_deletes(operator, mutex_atoms - {atom}),
    )
    false_case = replace(
        operator, forbids=operator.forbids | {atom}, outcomes=_remove_deletes(operator, {atom})
    )
    yield from add_derived_effects(true_case, counters, dataset)
    yield from add_derived_effects(false_case, counters, dataset)


def _remove_deletes(operator: Operator, false_atoms: set[Atom]) -> dict[Outcome, float]:
    """Return the outcomes of `operator` without the redundant deletion of `false_atoms`."""
    return merge_outcomes(
        (Outcome(outcome.add, outcome.delete - false_atoms), probability)
        for outcome, probability in operator.outcomes.items()
    )
