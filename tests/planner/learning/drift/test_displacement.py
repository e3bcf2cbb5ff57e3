import numpy as np
import pytest

from planner.learning.config import DEFAULT_REVISION_CONFIG
from planner.learning.drift.displacement import (
    classify_displacements,
    compute_displacement_evidence,
)

MIN_GAIN_NATS = DEFAULT_REVISION_CONFIG.min_gain_nats


def sample_narrow(rng, count):
    return rng.normal(1, 0.02, count)


def sample_heavy_tailed(rng, count):
    return rng.lognormal(0, 1, count)


def sample_bimodal(rng, count):
    return rng.choice([1, 3], count, p=[0.92, 0.08]) * rng.normal(1, 0.1, count)


def compute_evidence(old_ratios, new_ratios):
    ratios = np.append(old_ratios, new_ratios)
    is_old = np.arange(len(ratios)) < len(old_ratios)
    classes = classify_displacements(np.zeros(len(ratios)), ratios, is_old)
    return compute_displacement_evidence(classes[~is_old].sum(axis=0), classes[is_old].sum(axis=0))


@pytest.mark.parametrize("sample", [sample_narrow, sample_heavy_tailed, sample_bimodal])
@pytest.mark.parametrize(("old_count", "new_count"), [(20, 10), (20, 2000), (60, 200), (500, 2000)])
def test_identical_distributions_are_no_drift(sample, old_count, new_count):
    rng = np.random.default_rng(0)
    for _ in range(200):
        assert compute_evidence(sample(rng, old_count), sample(rng, new_count)) < MIN_GAIN_NATS


@pytest.mark.parametrize("factor", [0.7, 1.4])
def test_five_samples_reveal_a_longer_or_shorter_displacement(factor):
    rng = np.random.default_rng(0)
    assert compute_evidence(sample_narrow(rng, 100), factor * sample_narrow(rng, 5)) > MIN_GAIN_NATS


def test_change_of_five_percent_is_no_drift():
    rng = np.random.default_rng(0)
    assert compute_evidence(sample_narrow(rng, 1000), 1.05 * sample_narrow(rng, 1000)) == 0
