"""A diagonal Gaussian whose mean is a sparse linear function of covariates."""

from dataclasses import dataclass, replace

import numpy as np

MIN_CLUSTER_SIZE = 5
"""The fewest points to which a Gaussian is fitted."""
MAHALANOBIS_THRESHOLD = 5.0
"""A point within this many standard deviations of a Gaussian's mean is one of its members."""
OUTLIER_THRESHOLD_MADS = 8.0
"""In median absolute deviations."""


@dataclass(frozen=True)
class LinearGaussian:
    """The distribution of a point, of shape (axis,), given covariates of shape (covariate,).

    Attributes:
        intercept: Shape (axis,). The mean where all covariates are zero.
        coefficients: Shape (covariate, axis). At most three are nonzero for each axis.
        std: Shape (axis,).
    """

    intercept: np.ndarray
    coefficients: np.ndarray
    std: np.ndarray

    @classmethod
    def fit(
        cls, covariates: np.ndarray, points: np.ndarray, weights: np.ndarray, min_std: np.ndarray
    ) -> "LinearGaussian":
        """Fit by weighted least squares with subset selection.

        Args:
            covariates: Shape (sample, covariate).
            points: Shape (sample, axis).
            weights: Shape (sample,). Their sum is the effective sample count.
            min_std: Shape (axis,). The lower bound of `std`.
        """
        sample_count = weights.sum()
        samples = np.hstack([covariates, points])
        mean = weights @ samples / sample_count
        covariance = (samples - mean).T @ ((samples - mean) * (weights / sample_count)[:, None])
        covariate_count = covariates.shape[1]
        coefficients = np.zeros((covariate_count, points.shape[1]))
        variance = np.diag(covariance)[covariate_count:].copy()
        if covariate_count and sample_count >= 2 * MIN_CLUSTER_SIZE:
            gram = covariance[:covariate_count, :covariate_count]
            for axis, min_variance in enumerate(min_std**2):
                cross_covariance = covariance[:covariate_count, covariate_count + axis]
                coefficients[:, axis], variance[axis] = _fit_sparse_regression(
                    gram, cross_covariance, variance[axis], min_variance, sample_count
                )
        std = np.sqrt(np.maximum(inflate_variance(variance, sample_count), min_std**2))
        intercept = mean[covariate_count:] - mean[:covariate_count] @ coefficients
        return cls(intercept, coefficients, std)

    def refit_intercept(
        self, covariates: np.ndarray, points: np.ndarray, min_std: np.ndarray
    ) -> "LinearGaussian":
        """Keep the coefficients, and fit the intercept and std to the inliers of `points`."""
        residuals = points - covariates @ self.coefficients
        deviations = np.abs(residuals - np.median(residuals, axis=0))
        max_deviation = OUTLIER_THRESHOLD_MADS * np.maximum(np.median(deviations, axis=0), min_std)
        is_inlier = (deviations < max_deviation).all(axis=1)
        if is_inlier.sum() < max(MIN_CLUSTER_SIZE, 2 * len(points) / 3):
            is_inlier = np.ones_like(is_inlier)
        gaussian = LinearGaussian.fit(covariates[:, :0], residuals, 1.0 * is_inlier, min_std)
        return replace(gaussian, coefficients=self.coefficients)

    @property
    def log_volume(self) -> float:
        """The negative of the log density at the mean."""
        return float(np.log(self.std * np.sqrt(2 * np.pi)).sum())

    @property
    def parameter_count(self) -> int:
        return 2 * len(self.intercept) + int(np.count_nonzero(self.coefficients))

    def predict_mean(self, covariates: np.ndarray) -> np.ndarray:
        """Map shape (..., covariate) to shape (..., axis)."""
        return self.intercept + covariates @ self.coefficients

    def compute_standardized_residuals(
        self, covariates: np.ndarray, points: np.ndarray
    ) -> np.ndarray:
        """Return the residuals, of shape (..., axis), in standard deviations."""
        return (points - self.predict_mean(covariates)) / self.std

    def compute_squared_distance(self, covariates: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return the squared Mahalanobis distance of each point."""
        residuals = self.compute_standardized_residuals(covariates, points)
        return np.einsum("...d,...d", residuals, residuals)

    def compute_log_density(self, covariates: np.ndarray, points: np.ndarray) -> np.ndarray:
        return -self.compute_squared_distance(covariates, points) / 2 - self.log_volume

    def format_coordinates(self, point: np.ndarray) -> list[str]:
        """Format each coordinate, rounded to the leading digit of `std`."""
        decimal_counts = np.ceil(-np.log10(self.std)).astype(int).tolist()
        return [
            f"{round(value, decimal_count) + 0:g}"  # Adding zero turns -0.0 into 0.0.
            for value, decimal_count in zip(point.tolist(), decimal_counts, strict=True)
        ]


def inflate_variance(variance: np.ndarray, sample_count: float | np.ndarray) -> np.ndarray:
    """Correct a sample variance upward, because a small sample tends to underestimate it."""
    return variance * (1 + 3 / sample_count)


def _fit_sparse_regression(
    gram: np.ndarray,
    cross_covariance: np.ndarray,
    variance: float,
    min_variance: float,
    sample_count: float,
) -> tuple[np.ndarray, float]:
    """Regress one target on the subset of at most three covariates with the least penalized cost.

    Args:
        gram: Shape (covariate, covariate). The covariance of the covariates.
        cross_covariance: Shape (covariate,). Their covariance with the target.
        variance: The target's variance.
        min_variance: The variance of the sensor noise, which no regression can explain.
        sample_count: The effective sample count.

    Returns:
        The coefficients, of shape (covariate,), and the residual variance.
    """
    covariate_count = len(cross_covariance)
    coefficients = np.zeros(covariate_count)
    if variance <= 2 * min_variance:
        return coefficients, variance
    scale = np.sqrt(np.diag(gram)) + 1e-9
    correlation = gram / scale / scale[:, None] + 1e-6 * np.eye(covariate_count)
    cross = cross_covariance / scale

    penalty = (2 * np.log(covariate_count) + np.log(sample_count) + 4) / (sample_count - 4)
    penalty = max(0.35, penalty)
    best_cost, best_variance = np.log(variance + min_variance), variance
    for subset in _propose_subsets(correlation, cross):
        solution = np.linalg.solve(correlation[np.ix_(subset, subset)], cross[subset])
        residual_variance = max(variance - solution @ cross[subset], 0.0)
        cost = np.log(residual_variance + min_variance) + penalty * len(subset)
        if cost < best_cost:
            best_cost = cost
            best_variance = residual_variance * sample_count / (sample_count - len(subset))
            coefficients = np.zeros(covariate_count)
            coefficients[subset] = solution / scale[subset]
    return coefficients, best_variance


def _propose_subsets(correlation: np.ndarray, cross: np.ndarray) -> list[list[int]]:
    """Return the best covariate, the best pair, and that pair with the best third covariate.

    All pairs are searched, since each of two heights alone can explain less variance than an
    unrelated feature. `cross` is the target's covariance with the standardized covariates.
    """
    pair_gains = cross**2 + cross[:, None] ** 2 - 2 * correlation * cross * cross[:, None]
    pair_gains = pair_gains / np.maximum(1 - correlation**2, 1e-3)
    np.fill_diagonal(pair_gains, -1)
    pair = [int(index) for index in np.unravel_index(pair_gains.argmax(), pair_gains.shape)]

    pair_correlation = correlation[np.ix_(pair, pair)] + 1e-9 * np.eye(2)
    projection = np.linalg.solve(pair_correlation, correlation[pair])
    unexplained_fraction = np.maximum(1 - (correlation[pair] * projection).sum(axis=0), 1e-3)
    third_gains = (cross - cross[pair] @ projection) ** 2 / unexplained_fraction
    return [
        [int(np.abs(cross).argmax())],
        sorted(set(pair)),
        sorted({*pair, int(third_gains.argmax())}),
    ]
