"""Estimating the vertical from a log's poses.

Objects rest on horizontal surfaces, and yaw about the surfaces' normal.
"""

from dataclasses import dataclass

import numpy as np

from affordance.data.reference_frame import Z_AXIS, UprightFrame

MAX_SAMPLE_COUNT = 2000
MIN_SAMPLE_COUNT = 12
"""Fewer distinct positions or rotations are no evidence: any three points lie in a plane."""
ALIGNMENT_ANGLE = np.radians(3)
"""A direction within this angle of a coordinate axis is taken to be that axis."""
CONE_ANGLE = np.radians(15)
"""Directions within this angle of each other count as one in a vote."""
MIN_SLOPE = 0.005
"""A displacement with a smaller slope is no more horizontal than one with this slope."""
RESOLUTION_FRACTION = 0.1
"""Positions closer than this fraction of the workspace's radius are the same position."""
MIN_GAIN_NATS = 0.25
"""The gain for each displacement that a plane needs over its neighbors and over the xy plane."""
MIN_TOTAL_GAIN_NATS = 20.0
"""The same in total over the distinct positions, since a plane fits a few of them by chance."""


@dataclass(frozen=True)
class Poses:
    """A log's poses in its own frame, with NaN where an object is unseen or lacks them.

    Attributes:
        positions: Shape (scene, object, 3).
        quaternions: Shape (scene, object, 4), in the order x, y, z, w.
        episode: Shape (scene,). Each scene's episode index.
    """

    positions: np.ndarray
    quaternions: np.ndarray
    episode_indices: np.ndarray


def find_upright_frame(
    poses: Poses, stated_up: tuple[float, float, float] | None
) -> UprightFrame | None:
    """Return the frame in which the third axis is up, or None if that is the log's frame.

    Args:
        poses: The log's poses.
        stated_up: The unit vector that the log states, which overrides the estimate.
    """
    rotations = _sample_rotations(poses.quaternions)
    up = _estimate_up(poses, rotations) if stated_up is None else np.array(stated_up)
    if np.array_equal(up, Z_AXIS):
        return None
    body_up = _snap_to_axis(_find_mode(up @ rotations)[0]) if len(rotations) else up
    return UprightFrame.from_directions(up, body_up)


def _estimate_up(poses: Poses, rotations: np.ndarray) -> np.ndarray:
    """Return the unit vector opposite to gravity: Z_AXIS, unless the poses clearly show another."""
    motion = _Motion.from_poses(poses)
    normal = _find_support_normal(motion, rotations)
    if normal is None:
        return Z_AXIS
    normal = _snap_to_axis(normal * np.sign(normal[np.abs(normal).argmax()]))
    return normal * _choose_sign(normal, motion, rotations)


@dataclass(frozen=True)
class _Motion:
    """What a log's positions show.

    Attributes:
        points: Shape (count, 3). The distinct positions in each episode, object by object.
        directions: Shape (count, 3). Unit vectors between points near in that order and in space.
        moves: Shape (move, 3). Displacements in one step.
        net_moves: Shape (move, 3). The displacement since the episode's start, after each move.
        contacts: Shape (move, 3). The offset after each move from the nearest stationary object,
            or NaN.
        has_movable_support: Shape (move,). Whether that object moves elsewhere in the episode.
        resolution: The least distance between distinct positions.
    """

    points: np.ndarray
    directions: np.ndarray
    moves: np.ndarray
    net_moves: np.ndarray
    contacts: np.ndarray
    has_movable_support: np.ndarray
    resolution: float

    @classmethod
    def from_poses(cls, poses: Poses) -> "_Motion":
        positions, episode = poses.positions, poses.episode_indices
        is_known = ~np.isnan(positions[..., 0])
        known = positions[is_known]
        radius = (
            np.median(np.linalg.norm(known - np.median(known, axis=0), axis=1))
            if len(known)
            else 0.0
        )
        resolution = RESOLUTION_FRACTION * float(radius)
        displacements = np.diff(positions, axis=0, prepend=np.nan)
        displacements[np.diff(episode, prepend=-1) != 0] = np.nan
        distances = np.linalg.norm(displacements, axis=-1)
        moved, stayed = distances > resolution, distances <= resolution

        track = episode[:, None] * positions.shape[1] + np.arange(positions.shape[1])
        points = _select_distinct_points(
            positions[is_known & ~stayed], track[is_known & ~stayed], resolution
        )

        scene, mover = _subsample_rows(np.argwhere(moved)).T
        offsets = np.where(
            stayed[scene, :, None], positions[scene, mover][:, None] - positions[scene], np.nan
        )
        separations = np.nan_to_num(np.linalg.norm(offsets, axis=-1), nan=np.inf)
        support = separations.argmin(axis=1) if len(scene) else scene
        return cls(
            points=points,
            directions=_sample_directions(points, resolution),
            moves=displacements[scene, mover],
            net_moves=positions[scene, mover]
            - positions[np.searchsorted(episode, episode[scene]), mover],
            contacts=offsets[np.arange(len(scene)), support],
            has_movable_support=np.isin(track[scene, support], track[moved]),
            resolution=resolution,
        )


def _sample_directions(points: np.ndarray, resolution: float) -> np.ndarray:
    """Return unit vectors between `points` that are at most four indices apart.

    Positions of one object are adjacent, and their differences cancel its height. The longer half
    is left out, because it may join two surfaces at different heights, and a tilted plane
    would fit those.
    """
    differences = np.concatenate([points[lag:] - points[:-lag] for lag in range(1, 5)])
    lengths = np.linalg.norm(differences, axis=1)
    differences, lengths = differences[lengths > resolution], lengths[lengths > resolution]
    is_short = lengths <= (np.median(lengths) if len(lengths) else 0)
    return _subsample_rows(differences[is_short] / lengths[is_short, None])


def _subsample_rows(rows: np.ndarray) -> np.ndarray:
    return rows[:: len(rows) // MAX_SAMPLE_COUNT + 1]


def _select_distinct_points(points: np.ndarray, track: np.ndarray, resolution: float) -> np.ndarray:
    """Return `points` in the order of `track`, without returns to a position two moves earlier."""
    order = np.argsort(track, kind="stable")
    points, track = points[order], track[order]
    is_return = np.zeros(len(points), bool)
    is_return[2:] = (track[2:] == track[:-2]) & (
        np.linalg.norm(points[2:] - points[:-2], axis=1) <= resolution
    )
    return points[~is_return]


def _count_clusters(points: np.ndarray, radius: float) -> int:
    """Return the size, up to MIN_SAMPLE_COUNT, of a greedy cover of `points` at `radius`."""
    count = 0
    while len(points) and count < MIN_SAMPLE_COUNT:
        points = points[np.linalg.norm(points - points[0], axis=1) > radius]
        count += 1
    return count


def _find_support_normal(motion: _Motion, rotations: np.ndarray) -> np.ndarray | None:
    """Return the vertical axis, of either sign, or None if the log does not show it."""
    directions = motion.directions
    if _count_clusters(motion.points, motion.resolution) < MIN_SAMPLE_COUNT or not len(directions):
        return _find_yaw_axis(rotations, needs_tilt=True)
    min_gain = max(MIN_GAIN_NATS, MIN_TOTAL_GAIN_NATS / len(motion.points))
    normal = _fit_plane(directions)
    if _compute_prominence(directions, normal) < min_gain:
        return _find_yaw_axis(rotations, needs_tilt=True)
    if _find_stacking_sign(motion, normal) and not _find_stacking_sign(motion, Z_AXIS):
        return normal
    score, default_score = _score_planes(directions, np.array([normal, Z_AXIS]))
    if score - default_score < min_gain:
        return Z_AXIS
    yaw_axis = _find_yaw_axis(rotations, needs_tilt=len(motion.moves) < MIN_SAMPLE_COUNT)
    is_yaw_axis = yaw_axis is not None and abs(yaw_axis @ normal) > np.cos(CONE_ANGLE)
    if is_yaw_axis or abs(normal[2]) > np.sin(CONE_ANGLE):
        return normal
    return Z_AXIS if _may_be_wall(motion) else normal


def _may_be_wall(motion: _Motion) -> bool:
    """Return whether a plane that contains the z axis may be a rack, panel or z-up side view."""
    if _find_stacking_sign(motion, Z_AXIS, needs_movable_support=True):
        return True
    # Shelves give different objects the same z, whereas a slider keeps only its own.
    shuffled = np.random.default_rng(0).permutation(motion.points)
    has_levels = (
        _compute_prominence(_sample_directions(shuffled, motion.resolution), Z_AXIS) > MIN_GAIN_NATS
    )
    headings = motion.moves / np.linalg.norm(motion.moves, axis=1, keepdims=True)
    has_free_motion = _count_clusters(headings, CONE_ANGLE) >= MIN_SAMPLE_COUNT
    return has_levels or not has_free_motion


def _score_planes(directions: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Return each normal's mean log-likelihood, for slopes with a log-uniform scale."""
    return -np.log((directions @ normals.T) ** 2 + MIN_SLOPE**2).mean(axis=0) / 2


def _fit_plane(directions: np.ndarray) -> np.ndarray:
    """Return the best-scoring normal, by RANSAC and then iteratively reweighted least squares."""
    first, second = np.random.default_rng(0).choice(directions, (2, 200))
    candidates = np.vstack([np.eye(3)[::-1], np.cross(first, second)])
    lengths = np.linalg.norm(candidates, axis=1)
    candidates = candidates[lengths > MIN_SLOPE] / lengths[lengths > MIN_SLOPE, None]
    normal = candidates[_score_planes(directions, candidates).argmax()]
    for _ in range(30):
        weights = 1 / ((directions @ normal) ** 2 + MIN_SLOPE**2)
        normal = np.linalg.eigh((directions.T * weights) @ directions).eigenvectors[:, 0]
    return normal


def _compute_prominence(directions: np.ndarray, normal: np.ndarray) -> float:
    """Return how much better `normal` scores than the mean of the normals at CONE_ANGLE from it."""
    tangents = np.linalg.svd(normal[None]).Vh[1:]
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    ring = np.column_stack([np.cos(angles), np.sin(angles)]) @ tangents
    tilted = np.cos(CONE_ANGLE) * normal + np.sin(CONE_ANGLE) * ring
    return float(
        _score_planes(directions, normal[None])[0] - _score_planes(directions, tilted).mean()
    )


def _find_stacking_sign(
    motion: _Motion, axis: np.ndarray, needs_movable_support: bool = False
) -> int:
    """Return the sign of `axis` along which objects are lifted onto others, or 0 if unclear."""
    offset, lift = motion.contacts @ axis, motion.net_moves @ axis
    is_aligned = np.abs(offset) > np.cos(CONE_ANGLE) * np.linalg.norm(motion.contacts, axis=1)
    # An object that goes into or under another one ends below that object's origin, but it does
    # not descend as far.
    is_stacking = is_aligned & (lift * offset > offset**2 / 2)
    if needs_movable_support:
        is_stacking &= motion.has_movable_support
    return _compare_counts((offset[is_stacking] > 0).sum(), (offset[is_stacking] < 0).sum())


def _choose_sign(normal: np.ndarray, motion: _Motion, rotations: np.ndarray) -> int:
    """Return 1 if `normal`, whose largest component is positive, points up, and otherwise -1."""
    body_z = rotations[:, :, 2] @ normal
    body_sign = _compare_counts(
        (body_z > np.cos(CONE_ANGLE)).sum(), (body_z < -np.cos(CONE_ANGLE)).sum()
    )
    if np.array_equal(normal, Z_AXIS):
        # A peg descends into a fixed hole, and a gripper's z axis points down, so neither alone
        # overrides the default.
        movable_sign = _find_stacking_sign(motion, normal, needs_movable_support=True)
        return movable_sign or (-1 if _find_stacking_sign(motion, normal) == body_sign == -1 else 1)
    sign = _find_stacking_sign(motion, normal) or body_sign
    if sign or normal.max() == 1 or not len(motion.points):
        return sign or 1
    heights = motion.points @ normal
    if abs(np.median(heights)) > motion.resolution / RESOLUTION_FRACTION:
        # The origin of a tilted frame is a camera, which is above the objects.
        return -int(np.sign(np.median(heights)))
    return _compare_counts(*_count_off_surface(heights, motion.resolution)) or 1


def _count_off_surface(heights: np.ndarray, resolution: float) -> tuple[int, int]:
    """Return how many `heights` are above the most common height, and how many are below it."""
    heights = np.sort(heights)
    neighbor_counts = np.searchsorted(heights, heights + resolution, side="right") - np.arange(
        len(heights)
    )
    surface = heights[neighbor_counts.argmax()]
    return int((heights > surface + resolution).sum()), int((heights < surface).sum())


def _compare_counts(positive_count: int, negative_count: int) -> int:
    """Return the sign of the difference if it exceeds three binomial stds, and otherwise 0."""
    difference = int(positive_count) - int(negative_count)
    return int(np.sign(difference)) if difference**2 > 9 * (positive_count + negative_count) else 0


def _sample_rotations(quaternions: np.ndarray) -> np.ndarray:
    """Return rotation matrices, of shape (count, 3, 3), for a sample of the valid `quaternions`."""
    valid = quaternions[np.linalg.norm(quaternions, axis=-1) > 0]
    if not len(valid):
        return np.zeros((0, 3, 3))
    from scipy.spatial.transform import Rotation

    return Rotation.from_quat(
        np.random.default_rng(0).permutation(valid)[:MAX_SAMPLE_COUNT]
    ).as_matrix()


def _find_yaw_axis(rotations: np.ndarray, needs_tilt: bool) -> np.ndarray | None:
    """Return the axis about which objects take many headings, or None.

    With `needs_tilt`, some objects must also tilt off the axis. That excludes a knob's axis, which
    may be horizontal.
    """
    if len(rotations) < MIN_SAMPLE_COUNT:
        return None
    from scipy.spatial.transform import Rotation

    relative = Rotation.from_matrix(rotations[1:] @ rotations[:-1].transpose(0, 2, 1)).as_rotvec()
    angles = np.linalg.norm(relative, axis=1)
    relative, angles = relative[angles > 2 * CONE_ANGLE], angles[angles > 2 * CONE_ANGLE]
    if not len(relative):
        return None
    axes = relative / angles[:, None]
    axis, is_member = _find_mode(np.vstack([axes, -axes]))
    is_yaw = is_member.reshape(2, -1).any(axis=0)
    has_many_headings = _count_clusters(angles[is_yaw, None], ALIGNMENT_ANGLE) >= MIN_SAMPLE_COUNT
    if not has_many_headings or is_yaw.mean() < 0.2 or (needs_tilt and is_yaw.mean() > 0.95):
        return None
    return axis


def _find_mode(directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the center of the densest cone of the unit vectors `directions`, and a member mask."""
    is_near = directions[:: len(directions) // 200 + 1] @ directions.T > np.cos(CONE_ANGLE)
    is_member = is_near[is_near.sum(axis=1).argmax()]
    center = np.median(directions[is_member], axis=0)
    return center / np.linalg.norm(center), is_member


def _snap_to_axis(direction: np.ndarray) -> np.ndarray:
    """Return the signed coordinate axis within ALIGNMENT_ANGLE of `direction`, or `direction`.

    `direction` is a unit vector.
    """
    is_aligned = np.abs(direction) > np.cos(ALIGNMENT_ANGLE)
    return np.sign(direction) * is_aligned + 0.0 if is_aligned.any() else direction
