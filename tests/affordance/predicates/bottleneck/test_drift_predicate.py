import numpy as np
import pytest

from affordance.predicates.bottleneck.drift_predicate import DriftDataset, fit_drift_predicate

NO_ROWS = np.zeros(0, int)


@pytest.mark.parametrize("seed", range(3))
def test_finds_low_variance_direction_among_correlated_inputs_in_either_argument(seed):
    rng = np.random.default_rng(seed)
    latents = rng.normal(size=(1400, 6))
    has_drifted = latents[:, 0] > 0.5
    features = latents * [0.3, 2, 2, 1, 1, 1] + np.outer(has_drifted, [0.4, 0, 0, 0, 0, 0])
    inputs = features @ np.linalg.qr(latents[:6]).Q
    argument_rows, rule_indices = np.arange(400).reshape(200, 2), np.arange(200) % 2
    argument_rows[rule_indices == 0, 1] = -1
    has_drifted_argument = (has_drifted[argument_rows] & (argument_rows >= 0)).any(axis=1)
    has_failed = has_drifted_argument & (rng.random(200) < 0.85) | (rng.random(200) < 0.02)
    likelihoods = np.where(has_failed, 0.02, 0.98)
    dataset = DriftDataset(rule_indices, argument_rows, has_failed.astype(int), likelihoods)

    predicate = fit_drift_predicate("key", dataset, inputs, NO_ROWS)

    assert np.mean((predicate.compute_logit(inputs[400:]) > 0) == has_drifted[400:]) > 0.96


def test_identical_inputs_give_no_predicate():
    likelihoods = np.tile([0.99, 0.01], 4)
    dataset = DriftDataset(np.zeros(8, int), np.arange(8)[:, None], np.arange(8) % 2, likelihoods)
    assert fit_drift_predicate("key", dataset, np.ones((8, 3)), NO_ROWS) is None


@pytest.mark.parametrize("seed", range(3))
def test_unchanged_rows_exclude_an_untested_class_beyond_the_drifted_one(seed):
    classes = np.repeat([0, 1, 2], [30, 30, 200])
    noise = np.random.default_rng(seed).normal(0, 0.1, (260, 2))
    inputs = np.array([[0, 0], [1, 0], [1.5, 1]])[classes] + noise
    outcomes = classes[:60]
    likelihoods = np.where(outcomes, 0.02, 0.98)
    dataset = DriftDataset(np.zeros(60, int), np.arange(60)[:, None], outcomes, likelihoods)

    def compute_positive_rates(unchanged_rows):
        predicate = fit_drift_predicate("key", dataset, inputs, unchanged_rows)
        is_positive = predicate.compute_logit(inputs) > 0
        return [is_positive[classes == class_index].mean() for class_index in range(3)]

    assert compute_positive_rates(NO_ROWS) == pytest.approx([0, 1, 1], abs=0.05)
    assert compute_positive_rates(np.arange(60, 160)) == pytest.approx([0, 1, 0], abs=0.05)
