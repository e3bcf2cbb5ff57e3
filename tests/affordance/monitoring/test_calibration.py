import numpy as np
import pytest

from affordance.monitoring.calibration import Calibration


def fit_calibration(scores, interaction_count):
    return Calibration.fit(scores, np.ones(len(scores)), interaction_count)


@pytest.mark.parametrize("rate", [0.01, 0.1])
def test_the_threshold_keeps_the_rate_for_heavy_tailed_scores(rate):
    samples = 10 + np.random.default_rng(0).pareto(1, (2000, 201))
    alarms = [
        scores[0] > fit_calibration(scores[1:], 600).compute_threshold(rate) for scores in samples
    ]
    assert rate / 2 < np.mean(alarms) < rate * 1.4


def test_the_default_rate_is_low_unless_outliers_in_the_log_would_hide_faults():
    nominal_scores = 5 + np.random.default_rng(0).exponential(1, 2000)
    clean = fit_calibration(nominal_scores, 5000)
    assert clean.compute_threshold(None) == clean.compute_threshold(0.002)
    assert clean.compute_threshold(0.002) > clean.compute_threshold(0.01)

    contaminated = fit_calibration(np.append(nominal_scores, [40] * 10), 5000)
    assert contaminated.compute_threshold(0.01) < contaminated.compute_threshold(None) < 15
    assert contaminated.compute_threshold(0.002) > 15


def test_the_default_rate_is_under_one_percent_for_most_logs():
    samples = 10 + np.random.default_rng(0).pareto(1, (500, 1000))
    thresholds = [fit_calibration(scores, 3000).compute_threshold(None) for scores in samples]
    # This is the survival function of the shifted Pareto distribution.
    true_rates = 1 / (np.array(thresholds) - 9)
    assert 0.75 < np.mean(true_rates <= 0.01) < 0.95


def test_frame_scores_hide_no_faulty_outcome_and_the_rate_holds():
    rng = np.random.default_rng(0)
    outcome_scores, test_outcome_scores = rng.exponential(size=(2, 4000))
    frame_scores, test_frame_scores = rng.gumbel(5, size=(2, 4000))
    calibration = Calibration.fit_with_frames(outcome_scores, frame_scores, np.ones(4000), 12000)
    threshold = calibration.compute_threshold(0.01)
    assert threshold < 6 < np.quantile(frame_scores, 0.9)
    scores = np.maximum(test_outcome_scores, test_frame_scores - calibration.frame_score_offset)
    assert 0.005 < np.mean(scores > threshold) < 0.015
