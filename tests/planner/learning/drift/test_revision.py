import numpy as np
import pytest

from planner.learning.drift.comparison import TransitionMetadata
from planner.learning.drift.revision import revise_rules
from planner.learning.lifting import (
    EMPTY_EFFECT,
    NO_CHANGE,
    LiftedDataset,
    LiftedEffect,
    match_conditions,
)
from planner.learning.scope import Scope

SUCCESS = 2
EFFECTS = (EMPTY_EFFECT, EMPTY_EFFECT, LiftedEffect(frozenset({("on", "?a", "?b")})))


def revise_table(literals, old_counts, new_counts, get_literal_values=list):
    """Revise a single rule, and return the counts of the resulting rule for each context.

    Counts map a context to (successes, failures). `get_literal_values` maps it to a table row.
    """
    rows = [
        (get_literal_values(context), effect_index, batch_index)
        for batch_index, batch_counts in enumerate((old_counts, new_counts))
        for context, counts in batch_counts.items()
        for effect_index in np.repeat([SUCCESS, NO_CHANGE], counts)
    ]
    literal_values, effect_indices, batch_indices = map(np.array, zip(*rows, strict=True))
    table = LiftedDataset(
        scope=Scope("put", 2),
        transition_indices=np.arange(len(rows)),
        bindings=[("a", "b")] * len(rows),
        literals=literals,
        literal_values=literal_values.astype(bool),
        effects=EFFECTS,
        effect_indices=effect_indices,
        counterfactual_values=literal_values.astype(bool),
        previous_rules=[[]],
    )
    metadata = TransitionMetadata(
        batch_index=batch_indices,
        weight=np.ones(len(rows)),
        is_stale=np.zeros(len(rows), bool),
        is_first_use=np.ones(len(rows), bool),
        displacement_ratio=np.zeros(len(rows)),
    )
    (table,) = revise_rules([table], metadata, {}, {literal[0] for literal in literals})

    revised_counts = {}
    for rule in table.previous_rules:
        effect_counts = table.count_effects(table.match_rows(rule)).tolist()
        for context in old_counts:
            if match_conditions(np.array([get_literal_values(context)], bool), rule)[0]:
                revised_counts[context] = (effect_counts[SUCCESS], effect_counts[NO_CHANGE])
    return revised_counts


def revise_wax_table(old_counts, new_counts, is_negated=False):
    """A context is whether `?a` and `?b` are waxed. `?c` is unbound, so its literal is false.

    With `is_negated`, the predicate is true of the objects that are not waxed.
    """
    literals = tuple(("wax", variable) for variable in ("?a", "?b", "?c"))

    def get_literal_values(context):
        return [*(is_waxed != is_negated for is_waxed in context), False]

    return revise_table(literals, old_counts, new_counts, get_literal_values)


def test_two_drifted_arguments_get_joint_probabilities():
    new_counts = {(1, 0): (0, 8), (0, 1): (5, 25), (1, 1): (0, 10)}
    old_counts = dict.fromkeys([(0, 0), *new_counts], (50, 0))
    assert revise_wax_table(old_counts, new_counts) == {(0, 0): (50, 0), **new_counts}


def test_failures_that_a_partition_always_had_are_no_drift():
    old_counts = {(0, 0): (400, 0), (1, 0): (50, 0), (0, 1): (8, 3)}
    new_counts = {(1, 0): (0, 20), (0, 1): (1, 3)}
    expected = {(0, 0): (409, 6), (1, 0): (0, 20), (0, 1): (409, 6)}
    assert revise_wax_table(old_counts, new_counts) == expected


@pytest.mark.parametrize("is_negated", [False, True])
def test_revision_is_invariant_to_negating_the_cause(is_negated):
    old_counts = {(0, 0): (150, 0), (1, 0): (60, 0), (0, 1): (60, 0)}
    new_counts = {(0, 0): (4, 0), (1, 0): (0, 14), (0, 1): (0, 12)}
    assert revise_wax_table(old_counts, new_counts, is_negated) == {**new_counts, (0, 0): (154, 0)}


def test_most_specific_predicate_is_the_cause_despite_an_old_outlier():
    literals = (("cup", "?a"), ("large", "?a"))
    old_counts = {(1, 1): (100, 1), (0, 1): (150, 0), (0, 0): (150, 0)}
    expected = {(1, 1): (0, 30), (0, 1): (300, 0), (0, 0): (300, 0)}
    assert revise_table(literals, old_counts, {(1, 1): (0, 30)}) == expected
