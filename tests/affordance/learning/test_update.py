import numpy as np
import pytest

from affordance.learning.update import sample_unchanged_objects
from affordance.predicates.bottleneck.linear_predicate import LinearPredicate


@pytest.mark.parametrize(
    ("likelihoods", "is_unchanged"),
    [
        ([], True),
        ([0.08, 0.06, 0.33, 0.33], True),
        ([0.005, 0.08], True),
        ([0.005, 0.005], False),
        ([0.005, 0.005, *[0.99] * 50], False),
        ([0.06] * 10, False),
    ],
)
def test_object_class_is_unchanged_until_its_surprisal_exceeds_one_outlier(
    likelihoods, is_unchanged
):
    inputs = np.array([[-1.0], [1.0]])
    drifted_row, tested_row = 0, 1
    argument_rows = np.array([[drifted_row, -1]] * 5 + [[tested_row, -1]] * len(likelihoods))
    all_likelihoods = np.array([0.005] * 5 + likelihoods)
    predicate = LinearPredicate("previous", 1, np.ones(1), 0.0)

    rows = sample_unchanged_objects([predicate], inputs, argument_rows, all_likelihoods, 0)

    assert set(rows) == ({tested_row} if is_unchanged else set())
