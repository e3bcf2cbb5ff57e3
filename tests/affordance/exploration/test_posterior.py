from collections import Counter

import pytest

from affordance.exploration.drift.config import DriftExplorerConfig
from affordance.exploration.drift.posterior import ChangePosterior, OutcomeCounts, RuleHypothesis

CUP, CUBE, BALL = (frozenset({name}) for name in ("cup", "cube", "ball"))
SUCCESS, FAILURE = frozenset({"on"}), frozenset()


def create_hypothesis(skill, *object_classes):
    return RuleHypothesis(skill, object_classes, frozenset({(SUCCESS, 0.95), (FAILURE, 0.05)}))


def test_expected_error_rises_for_other_skills_on_changed_object_class():
    counts = {
        create_hypothesis("put", CUP, CUBE): OutcomeCounts(Counter({FAILURE: 4})),
        create_hypothesis("put", BALL, CUBE): OutcomeCounts(Counter({SUCCESS: 2})),
    }
    posterior = ChangePosterior(counts, DriftExplorerConfig())
    cup_error = posterior.compute_expected_error(create_hypothesis("push", CUP))
    cube_error = posterior.compute_expected_error(create_hypothesis("push", CUBE))
    assert cup_error > 3 * cube_error


@pytest.mark.parametrize(("count", "expected_error"), [(10, 0.25 / 23), (50, 0.25 / 103)])
def test_expected_error_decreases_with_sample_count(count, expected_error):
    hypothesis = create_hypothesis("push", CUP)
    counts = {hypothesis: OutcomeCounts(Counter({SUCCESS: count, FAILURE: count}))}
    posterior = ChangePosterior(counts, DriftExplorerConfig())
    assert posterior.compute_expected_error(hypothesis) == pytest.approx(expected_error, rel=0.01)
