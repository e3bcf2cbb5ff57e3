"""An additive regression on step functions.

It needs no scaling, and it is constant beyond the training range.
"""

from dataclasses import dataclass

import numpy as np

MAX_SAMPLE_COUNT = 3000
MAX_THRESHOLD_COUNT = 15
"""For each covariate."""
RIDGE_PENALTIES = np.geomspace(1e-2, 1e6, 17)


@dataclass(frozen=True)
class StepRegression:
    """A sum of one step function for each covariate.

    Attributes:
        columns: Shape (step,). The covariate that each step reads.
        thresholds: Shape (step,). The value above which the step applies.
        coefficients: Shape (step, axis).
        intercept: Shape (axis,).
    """

    columns: np.ndarray
    thresholds: np.ndarray
    coefficients: np.ndarray
    intercept: np.ndarray

    @classmethod
    def fit(cls, covariates: np.ndarray, targets: np.ndarray) -> "StepRegression":
        """Regress `targets` (sample, axis) on `covariates` (sample, covariate), without bias.

        Covariates are added one at a time while they reduce the leave-one-out error of a ridge
        regression.
        """
        sample = np.random.default_rng(0).permutation(len(targets))[:MAX_SAMPLE_COUNT]
        thresholds = [_choose_thresholds(values) for values in covariates[sample].T]
        indicators = [
            values[:, None] > column_thresholds
            for values, column_thresholds in zip(covariates[sample].T, thresholds, strict=True)
        ]
        selected, coefficients = _select_covariates(indicators, targets[sample])
        columns = np.array([column for column in selected for _ in thresholds[column]], int)
        steps = np.array(
            [threshold for column in selected for threshold in thresholds[column]], float
        )
        residuals = targets - (covariates[:, columns] > steps) @ coefficients
        return cls(columns, steps, coefficients, residuals.mean(axis=0))

    def predict(self, covariates: np.ndarray) -> np.ndarray:
        """Map shape (..., covariate) to shape (..., axis)."""
        return (
            covariates[..., self.columns] > self.thresholds
        ) @ self.coefficients + self.intercept


def _choose_thresholds(values: np.ndarray) -> np.ndarray:
    """Return midpoints between adjacent distinct `values`, at evenly spaced quantiles."""
    distinct = np.unique(values)
    midpoints = (distinct[1:] + distinct[:-1]) / 2
    if len(midpoints) <= MAX_THRESHOLD_COUNT:
        return midpoints
    quantiles = np.quantile(values, np.linspace(0, 1, MAX_THRESHOLD_COUNT + 2)[1:-1])
    return np.unique(midpoints[np.searchsorted(midpoints, quantiles).clip(max=len(midpoints) - 1)])


def _select_covariates(
    indicators: list[np.ndarray], targets: np.ndarray
) -> tuple[list[int], np.ndarray]:
    """Return the indices of the `indicators` that forward selection keeps, and the coefficients."""
    sample_count = len(targets)
    selected: list[int] = []
    coefficients = np.zeros((0, targets.shape[1]))
    residuals = targets - targets.mean(axis=0)
    error = float((residuals**2).sum()) * (sample_count / (sample_count - 1)) ** 2
    candidates = [index for index, columns in enumerate(indicators) if columns.size]
    while candidates:
        best = min(candidates, key=lambda index: _fit_ridge(indicators[index], residuals)[0])
        design = np.hstack([indicators[index] for index in (*selected, best)])
        new_error, new_coefficients = _fit_ridge(design, targets)
        # The best of many irrelevant covariates reduces the error a little by chance.
        if new_error >= error * (1 - np.log(1 + len(candidates)) / sample_count):
            break
        selected.append(best)
        candidates.remove(best)
        error, coefficients = new_error, new_coefficients
        residuals = targets - design @ coefficients
    return selected, coefficients


def _fit_ridge(design: np.ndarray, targets: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the least leave-one-out error of any penalty, and the coefficients (column, axis)."""
    # scikit-learn's RidgeCV gives the same result, at several times the cost for matrices this
    # small.
    centered_design = design - design.mean(axis=0)
    centered_targets = targets - targets.mean(axis=0)
    left_vectors, singular_values, right_vectors = np.linalg.svd(
        centered_design, full_matrices=False
    )
    projections = left_vectors.T @ centered_targets
    denominators = singular_values**2 + RIDGE_PENALTIES[:, None]
    shrinkage = singular_values**2 / denominators  # (penalty, component)
    leverages = shrinkage @ (left_vectors**2).T + 1 / len(targets)  # (penalty, sample)
    residuals = centered_targets - left_vectors @ (shrinkage[..., None] * projections)
    errors = ((residuals / (1 - leverages[..., None])) ** 2).sum(axis=1)  # (penalty, axis)
    gains = (singular_values / denominators)[errors.argmin(axis=0)].T  # (component, axis)
    return float(errors.min(axis=0).sum()), right_vectors.T @ (gains * projections)
