"""The cell file's keys, with their defaults and valid ranges.

Units are meters, seconds, radians and newtons, in the frame of the arm's base.
"""

from dataclasses import dataclass, field

from domains.manipulation.arm import FINGERTIP_OFFSET, Pose
from domains.manipulation.skills import TabletopSkills
from planner.core.errors import DeepsymError

Interval = tuple[float, float]
Point = tuple[float, float, float]

MAX_COORDINATE = 1.5
MIN_TABLE_EXTENT = 0.15
"""Along each axis, for the part of the table that is inside the workspace."""
MIN_GRIP_FORCE = 30.0
"""The Franka Hand applies at least this force, whatever force is commanded."""
HAND_TOOL_OFFSET = 0.1034
"""From the flange to the point between the pads of the Franka Hand's standard fingers."""


class WorkspaceError(DeepsymError):
    """A pose is outside the workspace."""


@dataclass(frozen=True)
class Limits:
    """`x`, `y` and `z` bound the tool point. No limit can be disabled."""

    x: Interval = (0.25, 0.75)
    y: Interval = (-0.4, 0.4)
    z: Interval = (0.01, 0.6)
    speed: float = 0.2
    acceleration: float = 0.5
    turn_speed: float = 0.8
    force: float = 20.0
    torque: float = 20.0
    grip_force: float = MIN_GRIP_FORCE

    def __post_init__(self) -> None:
        _check_intervals(self, "x", "y", "z")
        _check_ranges(self, speed=1.0, acceleration=5.0, turn_speed=2.0)
        _check_ranges(self, force=100.0, torque=80.0, grip_force=70.0)
        if self.grip_force < MIN_GRIP_FORCE:
            raise DeepsymError(
                f"grip_force is {self.grip_force:g}, but the Franka Hand applies at least "
                f"{MIN_GRIP_FORCE:g} N: set it to {MIN_GRIP_FORCE:g} or more, and use objects "
                "that withstand that"
            )

    def check_pose(self, pose: Pose, label: str = "the target", tolerance: float = 0.0) -> None:
        """Raise a `WorkspaceError` naming `label` if `pose` is outside by over `tolerance`."""
        for axis in "xyz":
            value = getattr(pose, axis)
            low, high = getattr(self, axis)
            if not low - tolerance <= value <= high + tolerance:
                raise WorkspaceError(
                    f"{label} is outside the workspace: {axis} = {value:.2f}, "
                    f"but limits.{axis} = [{low}, {high}]"
                )


@dataclass(frozen=True)
class TableSurface:
    """The region of the table in which objects may be set down, and its height."""

    x: Interval = (0.3, 0.7)
    y: Interval = (-0.3, 0.3)
    z: float = 0.0

    def __post_init__(self) -> None:
        _check_intervals(self, "x", "y")


@dataclass(frozen=True)
class Camera:
    """A camera and its intrinsics, in pixels."""

    source: int | str
    """A device index, or `module:function` for a function that returns an image."""
    resolution: tuple[int, int]
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        _check_ranges(self, fx=1e5, fy=1e5, cx=self.resolution[0], cy=self.resolution[1])
        if len(self.distortion) not in (0, 4, 5, 8, 12, 14):
            raise DeepsymError(
                "distortion takes OpenCV's 4, 5, 8, 12 or 14 coefficients, "
                f"not {len(self.distortion)}"
            )


@dataclass(frozen=True)
class OriginMarker:
    """A level marker at a known position. At yaw 0, its right is along x and its top along y."""

    id: int
    side: float
    position: Point
    yaw: float = 0.0

    def __post_init__(self) -> None:
        _check_ranges(self, side=1.0)


@dataclass(frozen=True)
class MarkedObject:
    """A box with a marker centered on its top. `width` runs from the marker's left to its right."""

    id: int
    side: float
    width: float
    height: float
    length: float | None = None

    def __post_init__(self) -> None:
        _check_ranges(self, side=1.0, width=1.0, height=1.0, length=1.0)


@dataclass(frozen=True)
class Markers:
    """The `[markers]` section, which configures the ArUco tracker."""

    camera: Camera
    origin: OriginMarker
    objects: dict[str, MarkedObject]
    dictionary: str = "4X4_50"

    def __post_init__(self) -> None:
        marker_ids = self.marker_ids
        for marker_id in marker_ids:
            if marker_ids.count(marker_id) > 1:
                raise DeepsymError(
                    f"id {marker_id} is used twice: "
                    "give the origin and each object a marker of its own"
                )

    @property
    def marker_ids(self) -> list[int]:
        return [self.origin.id, *(box.id for box in self.objects.values())]


@dataclass(frozen=True)
class Settings:
    """The top level of a cell file."""

    address: str
    perception: str | None = None
    markers: Markers | None = None
    memory: float = 10.0
    """For how many seconds an occluded object keeps its last pose."""
    skills: tuple[str, ...] = tuple(TabletopSkills.skills)
    park: Point | None = None
    """The hand's position between skills, where it does not occlude the camera's view."""
    realtime: bool = True
    dry_run: bool = False
    limits: Limits = field(default_factory=Limits)
    table: TableSurface = field(default_factory=TableSurface)
    tool_offset: float = HAND_TOOL_OFFSET
    """From the flange to the point between the finger pads. The end effector in Desk must agree."""

    def __post_init__(self) -> None:
        if not self.address.strip():
            raise DeepsymError("address is empty: give the arm's host name or IP address")
        if (self.perception is None) == (self.markers is None):
            raise DeepsymError('give either perception = "module:function" or a [markers] section')
        if not self.skills or not set(self.skills) <= set(TabletopSkills.skills):
            choices = ", ".join(TabletopSkills.skills)
            raise DeepsymError(f"skills cannot be {list(self.skills)}: choose among {choices}")
        _check_ranges(self, memory=600.0, tool_offset=0.5)
        min_tool_z = self.table.z + FINGERTIP_OFFSET
        if self.limits.z[0] < min_tool_z - 1e-9:
            raise DeepsymError(
                "limits.z lets the fingertips into the table: "
                f"start it at {min_tool_z:.3f} or above"
            )
        if self.park:
            self.limits.check_pose(Pose(*self.park), "park")
        for axis in "xy":
            low, high = self.get_usable_interval(axis)
            if high - low < MIN_TABLE_EXTENT:
                raise DeepsymError(
                    f"table.{axis} and limits.{axis} must overlap by {MIN_TABLE_EXTENT}, "
                    "to set objects down"
                )

    def get_usable_interval(self, axis: str) -> Interval:
        """Return the intersection of the table and the workspace along `axis`, "x" or "y"."""
        lows, highs = zip(getattr(self.table, axis), getattr(self.limits, axis), strict=True)
        return max(lows), min(highs)


def _check_intervals(record: object, *keys: str) -> None:
    for key in keys:
        low, high = getattr(record, key)
        if not -MAX_COORDINATE <= low < high <= MAX_COORDINATE:
            raise DeepsymError(
                f"{key} must be [low, high] in metres, within {MAX_COORDINATE} of the base, "
                f"not [{low}, {high}]"
            )


def _check_ranges(record: object, **maximum_by_key: float) -> None:
    """Raise unless each of these fields is None, or positive and at most its maximum."""
    for key, maximum in maximum_by_key.items():
        value = getattr(record, key)
        if value is not None and not 0 < value <= maximum:
            raise DeepsymError(f"{key} must be above 0 and at most {maximum:g}, not {value:g}")
