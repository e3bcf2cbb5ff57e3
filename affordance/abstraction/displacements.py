"""The mean displacement of an object in each outcome of an operator, given its parameters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from affordance.clustering.step_regression import StepRegression


@dataclass(frozen=True)
class DisplacementModel:
    """How one operator displaces one feature of one of its parameters.

    Outcome indices follow the operator's `outcomes`, and the last index is the noise outcome.

    Attributes:
        operator: The operator's name.
        parameter_index: The index of the displaced object among the operator's `parameters`.
        feature: The displaced feature, as `FeatureMatrices.values` names it.
        outcome_means: Shape (outcome, axis). NaN for an outcome whose fluents determine the
            object's position.
        outcome_bounds: Shape (2, outcome, axis). The minimum and maximum displacement in each
            outcome's samples.
        outcome_gains: Shape (outcome,). The multiple of `deviation` that each outcome takes.
        deviation: Maps the result of `build_covariates` to the difference between the mean
            displacement of these objects and that of all objects.
    """

    operator: str
    parameter_index: int
    feature: str
    outcome_means: np.ndarray
    outcome_bounds: np.ndarray
    outcome_gains: np.ndarray
    deviation: StepRegression

    def predict(self, covariates: np.ndarray) -> np.ndarray:
        """Return the mean displacements (outcome, axis) for `covariates` of shape (covariate,)."""
        adjustments = self.outcome_gains[:, None] * self.deviation.predict(covariates)
        return (self.outcome_means + adjustments).clip(*self.outcome_bounds)


def build_covariates(
    static_features: np.ndarray,
    values: np.ndarray,
    rows: Sequence[int] | np.ndarray,
    parameter_index: int,
) -> np.ndarray:
    """Return the static features of all parameters, and the displaced one's initial value.

    Args:
        static_features: Shape (observation, column).
        values: Shape (observation, axis). The displaced feature.
        rows: Shape (..., parameter). Each parameter's observation before the action, or -1.
        parameter_index: Which parameter is displaced.

    Returns:
        Shape (..., covariate).
    """
    rows = np.asarray(rows)
    parameter_features = static_features[rows].reshape(*rows.shape[:-1], -1)
    initial_values = np.nan_to_num(values[rows[..., parameter_index]])
    return np.concatenate([parameter_features, initial_values], axis=-1)
