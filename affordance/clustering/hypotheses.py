"""The input and the output of mixture fitting."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from affordance.clustering.linear_gaussian import LinearGaussian

UNEXPLAINED = -1
"""The component index of a placement that the background distribution explains best."""
TRIMMING_ITERATION_COUNT = 3


@dataclass(frozen=True)
class Component:
    """A mixture component.

    Attributes:
        reference_frame: The reference frame of the hypotheses that it can explain.
        gaussian: The distribution of their points.
        context_counts: Shape (context,). How many placements it explains in each context.
    """

    reference_frame: int
    gaussian: LinearGaussian
    context_counts: np.ndarray

    @property
    def placement_count(self) -> float:
        return self.context_counts.sum()


@dataclass(frozen=True)
class PlacementHypotheses:
    """One row for each placement and possible reference object, sorted by placement.

    A component's prior depends on the hypothesis's context, which refines the placement's context.
    For example, the latter is a skill and the moved object's argument index, and the former adds
    the reference object's argument index.

    Attributes:
        placement_indices: Shape (hypothesis,).
        reference_frames: Shape (hypothesis,). An identifier, such as that of the world frame.
        context_ids: Shape (hypothesis,).
        points: Shape (hypothesis, axis), in that reference frame.
        covariates: Shape (hypothesis, covariate).
        log_prior_offsets: Shape (hypothesis,). Added to the log prior.
        placement_context_ids: Shape (placement,).
        min_std: Shape (axis,). The lower bound of each component's std.
        background_log_density: The log density of a placement that no component explains.
    """

    placement_indices: np.ndarray
    reference_frames: np.ndarray
    context_ids: np.ndarray
    points: np.ndarray
    covariates: np.ndarray
    log_prior_offsets: np.ndarray
    placement_context_ids: np.ndarray
    min_std: np.ndarray
    background_log_density: float

    @classmethod
    def from_points(cls, points: np.ndarray, min_std: np.ndarray) -> "PlacementHypotheses":
        """Return one hypothesis for each of `points` (point, axis), for ordinary clustering."""
        zeros = np.zeros(len(points), int)
        extent = np.maximum(2 * np.ptp(points, axis=0), 20 * min_std)
        return cls(
            placement_indices=np.arange(len(points)),
            reference_frames=zeros,
            context_ids=zeros,
            points=points,
            covariates=points[:, :0],
            log_prior_offsets=np.zeros(len(points)),
            placement_context_ids=zeros,
            min_std=min_std,
            background_log_density=-float(np.log(extent).sum()),
        )

    @cached_property
    def first_rows(self) -> np.ndarray:
        """Shape (placement,). The row of each placement's first hypothesis."""
        return np.flatnonzero(np.diff(self.placement_indices, prepend=-1))

    def fit_component(self, rows: np.ndarray, weights: np.ndarray | None = None) -> Component:
        """Fit a component to `rows`, which share a reference frame."""
        weights = np.ones(len(rows)) if weights is None else weights
        gaussian = LinearGaussian.fit(
            self.covariates[rows], self.points[rows], weights, self.min_std
        )
        context_counts = np.bincount(self.context_ids[rows], weights, self.context_ids.max() + 1)
        return Component(int(self.reference_frames[rows[0]]), gaussian, context_counts)

    def fit_trimmed_component(
        self, rows: np.ndarray, inlier_count: int, initial: LinearGaussian | None = None
    ) -> Component:
        """Fit a component to `inlier_count` of `rows`, by least trimmed squares.

        The search starts from the coefficients of `initial`, or else from a fit to all `rows`.
        """
        residuals = self.compute_residuals(initial or self.fit_component(rows).gaussian, rows)
        deviations = np.abs(residuals - np.median(residuals, axis=0))
        scale = np.maximum(np.median(deviations, axis=0), self.min_std)
        distances = ((deviations / scale) ** 2).sum(axis=1)
        for _ in range(TRIMMING_ITERATION_COUNT):
            component = self.fit_component(rows[np.argsort(distances)[:inlier_count]])
            distances = self.compute_squared_distance(component.gaussian, rows)
        return component

    def compute_residuals(self, gaussian: LinearGaussian, rows: np.ndarray) -> np.ndarray:
        """Return the offsets of `rows` from the mean of `gaussian`, in the points' units."""
        return self.points[rows] - gaussian.predict_mean(self.covariates[rows])

    def compute_squared_distance(self, gaussian: LinearGaussian, rows: np.ndarray) -> np.ndarray:
        """Return the squared Mahalanobis distances of `rows` from `gaussian`."""
        return gaussian.compute_squared_distance(self.covariates[rows], self.points[rows])


@dataclass(frozen=True)
class Mixture:
    """Fitted components, and the hard assignment of each placement.

    Attributes:
        components: The components.
        component_indices: Shape (placement,). The most probable component, or UNEXPLAINED.
        hypothesis_rows: Shape (placement,). The row of the most probable hypothesis.
    """

    components: list[Component]
    component_indices: np.ndarray
    hypothesis_rows: np.ndarray

    def get_member_rows(self, component_index: int) -> np.ndarray:
        """Return the rows of the hypotheses that are assigned to a component."""
        return self.hypothesis_rows[self.component_indices == component_index]
