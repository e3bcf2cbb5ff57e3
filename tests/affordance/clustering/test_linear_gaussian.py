import numpy as np
import pytest

from affordance.clustering.linear_gaussian import LinearGaussian


@pytest.mark.parametrize("seed", range(5))
def test_fit_selects_the_true_covariates_over_their_noisy_sum(seed):
    rng = np.random.default_rng(seed)
    covariates = rng.normal(size=(200, 12))
    covariates[:, 0] = covariates[:, 3] + covariates[:, 7] + rng.normal(0, 0.5, 200)
    points = (covariates[:, 3] + covariates[:, 7] + rng.normal(0, 0.01, 200))[:, None]

    gaussian = LinearGaussian.fit(covariates, points, np.ones(200), np.array([1e-3]))

    assert np.flatnonzero(gaussian.coefficients).tolist() == [3, 7]
    assert gaussian.std[0] == pytest.approx(0.01, rel=0.2)
