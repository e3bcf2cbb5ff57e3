"""Fitting scikit-learn's Gaussian mixture to samples in units of their noise."""

import warnings
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from sklearn.mixture import GaussianMixture


def fit_diagonal_mixture(
    samples: np.ndarray, component_count: int, tolerance: float
) -> "GaussianMixture":
    """Fit a seeded mixture with diagonal covariances. It is returned even if EM does not converge.

    Args:
        samples: Shape (sample, axis), in standard deviations of the noise. A variance of 1 is
            added to each component.
        component_count: The number of components.
        tolerance: EM stops when the mean log-likelihood improves by fewer nats.
    """
    # Imported here, because importing scikit-learn is slow and only training needs it.
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    mixture = GaussianMixture(
        component_count, covariance_type="diag", reg_covar=1.0, tol=tolerance, random_state=0
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        mixture.fit(samples)
    return mixture
