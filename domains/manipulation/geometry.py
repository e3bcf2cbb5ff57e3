"""Object geometry as estimated from an observed scene, and the table. Lengths are in metres."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from affordance.data.scene import ROTATION, Scene, get_object_names
from domains.manipulation.arm import Pose

CROP_PIXELS = 32
CROP_SIDE = 0.096
"""The side of the square that a top-down depth crop covers. Rows run along x, columns along y."""
CROP_RANGE = 0.1
"""The height above the object's base from which depth is measured: the background's depth."""
CROP_AXIS = (np.arange(CROP_PIXELS) + 0.5 - CROP_PIXELS / 2) * CROP_SIDE / CROP_PIXELS
"""The offset of each pixel's centre from the object's centre, along either axis."""

HEIGHT_TOLERANCE = 0.007
"""Heights that differ by less than this are equal within sensor error."""
POSITION_SAMPLE_COUNT = 300
MIN_ELONGATED_ASPECT_RATIO = 1.3
MAX_ROUND_ASPECT_RATIO = 1.2


@dataclass(frozen=True)
class Table:
    """The work surface: its bounds along x and y, and its height z."""

    x: tuple[float, float] = (0.30, 0.70)
    y: tuple[float, float] = (-0.37, 0.37)
    z: float = 0.0
    rim_height: float = 0.012
    """The height of its edge, above which the fingertips stay."""
    margin: tuple[float, float] = (0.06, 0.06)
    """The minimum distance of a placed object from the edges, along x and y."""
    spacing: tuple[float, float] = (0.15, 0.15)
    """The desired distance between placed objects, along x or y."""

    def sample_free_position(
        self, occupied_positions: Iterable[tuple[float, float]], rng: np.random.Generator
    ) -> tuple[float, float]:
        """Sample an (x, y) that satisfies `spacing`, or else has the largest clearance."""
        low, high = np.transpose([self.x, self.y])
        candidates = rng.uniform(low + self.margin, high - self.margin, (POSITION_SAMPLE_COUNT, 2))
        occupied = np.reshape(list(occupied_positions), (-1, 2))
        relative_offsets = np.abs(candidates[:, None] - occupied) / self.spacing
        clearances = relative_offsets.max(axis=2).min(axis=1, initial=1.0)
        x, y = candidates[clearances.argmax()]
        return float(x), float(y)


@dataclass(frozen=True)
class ObjectGeometry:
    """An object's oriented bounding box, centred on (x, y, z).

    At the gripper yaw `yaw`, the fingers close across `width`, which is the shorter side.
    """

    x: float
    y: float
    z: float
    height: float
    width: float
    length: float
    yaw: float = 0.0
    is_round: bool = False
    cavity_depth: float = 0.0
    """The distance from its top down to the centre of its upper surface."""

    @property
    def top(self) -> float:
        return self.z + self.height / 2

    @property
    def bottom(self) -> float:
        return self.z - self.height / 2

    @property
    def is_elongated(self) -> bool:
        return self.length > MIN_ELONGATED_ASPECT_RATIO * self.width

    def compute_half_extent(self, yaw: float) -> float:
        """Return half its extent along the closing axis of a gripper at `yaw`."""
        if self.is_round:
            return self.length / 2
        angle = yaw - self.yaw
        return (abs(math.cos(angle)) * self.width + abs(math.sin(angle)) * self.length) / 2

    def compute_offset(self, x: float, y: float, yaw: float) -> tuple[float, float]:
        """Return its distance from (x, y) along and across the closing axis at `yaw`."""
        dx, dy = self.x - x, self.y - y
        along = abs(dy * math.cos(yaw) - dx * math.sin(yaw))
        across = abs(dx * math.cos(yaw) + dy * math.sin(yaw))
        return along, across

    def is_over(self, other: "ObjectGeometry") -> bool:
        """Return whether its centre is within the footprint of `other`, and its base higher."""
        along, across = other.compute_offset(self.x, self.y, other.yaw)
        is_higher = self.bottom > other.bottom + HEIGHT_TOLERANCE
        return is_higher and along < other.width / 2 and across < other.length / 2

    def is_inside(self, other: "ObjectGeometry") -> bool:
        return self.is_over(other) and self.bottom < other.top - HEIGHT_TOLERANCE


class _Outline(NamedTuple):
    """The fields of `ObjectGeometry` that describe the view from above."""

    width: float
    length: float
    yaw: float
    is_round: bool = False
    cavity_depth: float = 0.0


def extract_geometries(scene: Scene) -> dict[str, ObjectGeometry]:
    """Return the objects whose position and size are known and finite. Skills target no others.

    An object needs `x`, `y`, `z` (the centre of its bounding box) and `height`, and either a
    `depth` crop or a `width`. With a `width` it may have a `length`, and a `yaw` or a quaternion.
    At zero rotation, its width lies along x.
    """
    geometries = {name: _extract_geometry(scene[name]) for name in get_object_names(scene)}
    return {name: geometry for name, geometry in geometries.items() if geometry}


def compute_distance(first: ObjectGeometry | Pose, second: ObjectGeometry | Pose) -> float:
    return math.dist((first.x, first.y, first.z), (second.x, second.y, second.z))


def wrap_gripper_yaw(yaw: float) -> float:
    """Return the yaw with the same closing axis in the wrist's range, [-pi/4, 3 pi/4)."""
    return (yaw + math.pi / 4) % math.pi - math.pi / 4


def _extract_geometry(features: Mapping[str, Any]) -> ObjectGeometry | None:
    outline: _Outline | None = None
    if features.get("width") is not None:
        outline = _compute_outline_from_sizes(features)
    elif features.get("depth") is not None:
        outline = _compute_outline_from_depth(np.asarray(features["depth"]))
    if outline is None:
        return None
    values: list[Any] = [*(features.get(name) for name in ("x", "y", "z", "height")), *outline]
    if all(value is not None and math.isfinite(value) for value in values):
        return ObjectGeometry(*values)
    return None


def _compute_outline_from_sizes(features: Mapping[str, Any]) -> _Outline:
    width = features["width"]
    length = features.get("length", width)
    yaw = features.get("yaw", 0.0)
    if all(component in features for component in ROTATION):
        x, y, z, w = (features[component] for component in ROTATION)
        yaw = math.atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)
    if length < width:
        return _Outline(length, width, wrap_gripper_yaw(yaw))
    return _Outline(width, length, wrap_gripper_yaw(yaw + math.pi / 2))


def _compute_outline_from_depth(depth: np.ndarray) -> _Outline | None:
    """Fit the minimum-area rectangle to a [CROP_PIXELS, CROP_PIXELS] depth crop."""
    if depth.shape != (CROP_PIXELS, CROP_PIXELS):
        return None
    foreground = depth < CROP_RANGE - HEIGHT_TOLERANCE
    if not foreground.any():
        return None
    rows, columns = np.nonzero(foreground)
    pixel_x, pixel_y = CROP_AXIS[rows], CROP_AXIS[columns]
    yaws = np.radians(np.arange(-45, 135, 3))
    projections = np.outer(np.cos(yaws), pixel_y) - np.outer(np.sin(yaws), pixel_x)
    widths = np.ptp(projections, axis=1) + CROP_SIDE / CROP_PIXELS
    lengths = np.roll(widths, len(yaws) // 2)
    # Yaws 90 degrees apart have equal areas, and the small term selects the narrower width.
    best = int(np.argmin(widths * lengths + 1e-4 * widths))
    is_round = bool(widths.max() < MAX_ROUND_ASPECT_RATIO * widths.min())
    center = slice(CROP_PIXELS // 2 - 3, CROP_PIXELS // 2 + 3)
    cavity_depth = float(depth[center, center].min() - depth[foreground].min())
    return _Outline(
        float(widths[best]), float(lengths[best]), float(yaws[best]), is_round, cavity_depth
    )
