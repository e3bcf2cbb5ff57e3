"""Small charts and drawings, as marks in pixel coordinates that a template writes as SVG."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

Point = Sequence[float] | np.ndarray

MAX_POINTS_PER_LABEL = 200
CHART_MARGINS = (50, 8, 14, 34)
DRAWING_MARGINS = (10, 10, 10, 10)


@dataclass(frozen=True)
class Mark:
    """A circle at one point, or a line through several. Coordinates are in pixels."""

    css_class: str
    points: Sequence[tuple[float, float]]
    radius: float = 0.0
    label: str = ""


@dataclass(frozen=True)
class Plot:
    title: str
    size: tuple[int, int]
    """The width and height, in pixels."""
    lower_bounds: np.ndarray
    """The data coordinates of the drawing area's bottom left corner."""
    upper_bounds: np.ndarray
    margins: tuple[int, int, int, int]
    """Left, top, right and bottom, in pixels."""
    axis_labels: Sequence[str] = ()
    marks: list[Mark] = field(default_factory=list)

    @classmethod
    def from_points(
        cls, title: str, points: np.ndarray, size: tuple[int, int], axis_labels: Sequence[str] = ()
    ) -> "Plot":
        """Return an empty plot that encloses [point, 2] `points`, with equal scales on its axes."""
        margins = CHART_MARGINS if axis_labels else DRAWING_MARGINS
        area_size = np.array(size) - np.add(margins[:2], margins[2:])
        low, high = points.min(axis=0), points.max(axis=0)
        units_per_pixel = 1.08 * ((high - low) / area_size).max() or 1 / area_size.min()
        half_extent = units_per_pixel * area_size / 2
        center = (low + high) / 2
        return cls(title, size, center - half_extent, center + half_extent, margins, axis_labels)

    @property
    def drawing_area(self) -> tuple[int, int, int, int]:
        """The left, top, right and bottom pixel coordinates."""
        left, top, right, bottom = self.margins
        return left, top, self.size[0] - right, self.size[1] - bottom

    def convert_to_pixels(self, point: Point) -> tuple[float, float]:
        left, top, right, bottom = self.drawing_area
        extent = self.upper_bounds - self.lower_bounds
        x, y = ((np.asarray(point) - self.lower_bounds) / extent).tolist()
        return round(left + x * (right - left), 1), round(bottom - y * (bottom - top), 1)

    def add_circle(self, css_class: str, point: Point, radius: float, label: str = "") -> None:
        """Add a circle at `point`, in data coordinates, with a `radius` in pixels."""
        self.marks.append(Mark(css_class, [self.convert_to_pixels(point)], round(radius, 1), label))

    def add_line(self, css_class: str, *points: Point) -> None:
        self.marks.append(Mark(css_class, list(map(self.convert_to_pixels, points))))

    def compute_ticks(self, axis: int) -> list[tuple[float, str]]:
        """Return the pixel coordinate and the label of round values along `axis`."""
        low, high = self.lower_bounds[axis], self.upper_bounds[axis]
        magnitude = 10 ** np.floor(np.log10((high - low) / 5))
        candidates = [factor * magnitude for factor in (1, 2, 5, 10)]
        spacing = next(candidate for candidate in candidates if (high - low) / candidate <= 5.5)
        multiples = np.arange(np.ceil(low / spacing), np.floor(high / spacing) + 1)
        values = multiples * spacing + 0.0  # The addition turns -0.0 into 0.0.
        return [(self.convert_to_pixels((value, value))[axis], f"{value:.6g}") for value in values]


def create_scatter_plot(
    title: str, points: np.ndarray, labels: np.ndarray, axis_labels: Sequence[str]
) -> Plot:
    """Plot positive and negative examples. One-dimensional `points` are jittered in two rows."""
    negatives = np.flatnonzero(~labels)[:MAX_POINTS_PER_LABEL]
    positives = np.flatnonzero(labels)[:MAX_POINTS_PER_LABEL]
    selected = np.concatenate([negatives, positives])
    points, labels = points[selected], labels[selected]
    if len(axis_labels) == 1:
        extent = np.ptp(points) or 1.0
        jitter = np.random.default_rng(0).uniform(0, 0.15, len(labels))
        points = np.column_stack([points, extent * (0.25 * labels + jitter)])
    plot = Plot.from_points(title, points, (300, 190), axis_labels)
    for point, label in zip(points, labels, strict=True):
        plot.add_circle("yes" if label else "no", point, 2.4)
    return plot


def create_calibration_plot(bins: Sequence[tuple[float, float, int]]) -> Plot | None:
    """Return a reliability diagram of `Summary.calibration`, or None if there are no bins."""
    if not bins:
        return None
    plot = Plot(
        "Calibration",
        size=(320, 290),
        lower_bounds=np.full(2, -0.05),
        upper_bounds=np.full(2, 1.05),
        margins=CHART_MARGINS,
        axis_labels=("predicted probability", "how often it happened"),
    )
    plot.add_line("guide", (0, 0), (1, 1))
    max_count = max(count for _, _, count in bins)
    for predicted, observed, count in bins:
        plot.add_circle("yes", (predicted, observed), 3 + 8 * (count / max_count) ** 0.5)
    return plot
