import numpy as np
import pytest
from sklearn.linear_model import RidgeCV

from affordance.clustering.step_regression import RIDGE_PENALTIES, _fit_ridge


@pytest.mark.parametrize(("sample_count", "column_count"), [(200, 15), (8, 12), (40, 1)])
def test_ridge_regression_agrees_with_scikit_learn(sample_count, column_count):
    rng = np.random.default_rng(sample_count)
    design = rng.random((sample_count, column_count)) > 0.5
    targets = design @ rng.normal(size=(column_count, 2)) + rng.normal(size=(sample_count, 2))
    expected = RidgeCV(RIDGE_PENALTIES, alpha_per_target=True).fit(design.astype(float), targets)
    error, coefficients = _fit_ridge(design, targets)
    assert error == pytest.approx(-expected.best_score_.sum() * sample_count)
    assert coefficients == pytest.approx(expected.coef_.T)
