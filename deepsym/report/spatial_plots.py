"""Plots of the examples of a predicate over positions or displacements."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from affordance.preprocessing.schema import POSITION_FEATURE
from deepsym.formatting import get_argument_letter
from deepsym.report.encoded_log import EncodedLog
from deepsym.report.examples import PredicateExamples, compute_relative_values
from deepsym.report.plots import Plot, create_scatter_plot

VERTICAL_AXIS = 2


@dataclass(frozen=True)
class SpatialPlotter:
    """Plots the `examples` of one predicate, from above or from the side."""

    encoded_log: EncodedLog
    examples: PredicateExamples
    is_event: bool
    """Whether the features of the examples are displacements."""

    @cached_property
    def _points(self) -> np.ndarray:
        """[example, axis]: the displacement, the offset between two arguments, or the position."""
        if self.is_event and self.examples.features is not None:
            return self.examples.features
        positions = self.encoded_log.get_feature_matrix(POSITION_FEATURE)
        return compute_relative_values(positions, self.examples.rows)

    @cached_property
    def _is_relative(self) -> bool:
        return self.is_event or self.examples.rows.shape[1] > 1

    @cached_property
    def _positive_points(self) -> np.ndarray:
        """The observed positive examples, or the origin if there are none."""
        points = self._points[self.examples.labels & ~np.isnan(self._points[:, 0])]
        return points if len(points) else np.zeros((1, points.shape[1]))

    @cached_property
    def _is_side_view(self) -> bool:
        """Whether the positive examples deviate most on the vertical axis."""
        center = 0 if self._is_relative else np.median(np.nan_to_num(self._points), axis=0)
        deviation = np.abs(np.median(self._positive_points, axis=0) - center)
        return bool(deviation.argmax() == VERTICAL_AXIS)

    @cached_property
    def _typical_distance(self) -> float:
        return float(np.quantile(np.linalg.norm(self._positive_points, axis=1), 0.9))

    def plot_distribution(self) -> Plot | None:
        """Return a scatter plot of all examples, or None if none is observed and in range."""
        points = self._points
        is_visible = ~np.isnan(points[:, 0])
        if self._is_relative:
            max_distance = (2 if self.is_event else 4) * self._typical_distance
            is_visible &= np.linalg.norm(points, axis=1) <= max_distance
        if not is_visible.any():
            return None

        axis_labels = self.encoded_log.schema.get_component_names(POSITION_FEATURE)
        if self._is_side_view and self._is_relative:
            horizontal_distance = np.hypot(*points.T[:VERTICAL_AXIS])
            points = np.column_stack([horizontal_distance, points[:, VERTICAL_AXIS]])
            axis_labels = ["distance across", axis_labels[VERTICAL_AXIS]]
        elif self._is_side_view:
            points, axis_labels = points[:, 1:], axis_labels[1:]

        if self.is_event:
            title = "How it moved"
        else:
            title = "Where a is, seen from b" if self._is_relative else "Where it is"
        labels = self.examples.labels[is_visible]
        return create_scatter_plot(title, points[is_visible, :2], labels, axis_labels[:2])

    def draw_example(self, example_index: int) -> Plot | None:
        """Return a drawing of one example's scene, or None if no argument has a position."""
        scene, arguments = self.examples.groundings[example_index]
        before = self._get_positions(scene, self.encoded_log.get_object_names(scene))
        after = self._get_positions(scene + 1, arguments) if self.is_event else {}
        argument_positions = [before[name] for name in arguments if name in before]
        if not argument_positions:
            return None

        if self._is_relative:
            points = np.array([*argument_positions, *after.values()])
            # The view spans at least the typical offset, so that a short offset looks short.
            padding = 0.8 * self._typical_distance * np.array([[-1], [1]])
            points = np.vstack([points, points.mean(axis=0) + padding])
        else:
            points = np.array(list(before.values()))
        axes = [0, 1]
        if self._is_side_view:
            axes = [int(np.ptp(points[:, :VERTICAL_AXIS], axis=0).argmax()), VERTICAL_AXIS]
        axis_labels = self.encoded_log.schema.get_component_names(POSITION_FEATURE)
        title = f"{axis_labels[axes[0]]} → {axis_labels[axes[1]]} ↑"
        plot = Plot.from_points(title, points[:, axes], (132, 88))

        depth_axis = 1 - axes[0]
        # The arguments are drawn last, on top of the other objects.
        for name in sorted(before, key=arguments.__contains__):
            point = before[name][axes]
            if name in after:
                plot.add_line("arrow", point, after[name][axes])
            if name in arguments:
                index = arguments.index(name)
                plot.add_circle(f"arg{index}", point, 6, get_argument_letter(index))
                continue
            depth = abs(before[name] - argument_positions[0])[depth_axis]
            if not self._is_side_view or depth <= np.ptp(points[:, axes]):
                plot.add_circle("other", point, 4)
        return plot

    def _get_positions(self, scene: int, names: Sequence[str]) -> dict[str, np.ndarray]:
        """Return the positions of those named objects that have one in `scene`."""
        rows = self.encoded_log.get_rows(scene, names)
        positions = self.encoded_log.get_feature_matrix(POSITION_FEATURE)[rows]
        return {
            name: position
            for name, position in zip(names, positions, strict=True)
            if not np.isnan(position[0])
        }
