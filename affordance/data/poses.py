"""Rigid transforms on arrays of shape (pose_count, 7), whose rows are x, y, z, qx, qy, qz, qw.

These functions propagate NaN, which marks an unknown pose. SciPy's `Rotation` rejects it.
"""

import numpy as np

IDENTITY_POSE = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0)


def compose_poses(parent_poses: np.ndarray, local_poses: np.ndarray) -> np.ndarray:
    """Return `local_poses`, given in the frames `parent_poses`, in the reference frame of those."""
    parent_position, parent_vector, parent_scalar = np.hsplit(parent_poses, [3, 6])
    local_position, local_vector, local_scalar = np.hsplit(local_poses, [3, 6])
    cross = 2 * np.cross(parent_vector, local_position)
    position = (
        parent_position + local_position + parent_scalar * cross + np.cross(parent_vector, cross)
    )
    vector = parent_scalar * local_vector + local_scalar * parent_vector
    vector = vector + np.cross(parent_vector, local_vector)
    dot_product = np.sum(parent_vector * local_vector, axis=1, keepdims=True)
    return np.hstack([position, vector, parent_scalar * local_scalar - dot_product])


def invert_poses(poses: np.ndarray) -> np.ndarray:
    inverse_rotations = poses * (0, 0, 0, -1, -1, -1, 1)
    inverse_translations = poses * (-1, -1, -1, 0, 0, 0, 0) + IDENTITY_POSE
    return compose_poses(inverse_rotations, inverse_translations)


def normalize_poses(poses: np.ndarray) -> np.ndarray:
    """Scale the quaternions to unit norm. A zero quaternion becomes NaN."""
    norms = np.linalg.norm(poses[:, 3:], axis=1, keepdims=True)
    return np.hstack([poses[:, :3], poses[:, 3:] / np.where(norms > 0, norms, np.nan)])


def interpolate_poses(start: np.ndarray, end: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    """Interpolate the positions linearly, and the rotations by slerp along the shorter arc.

    Args:
        start: The poses at fraction 0, with unit quaternions.
        end: The poses at fraction 1, with unit quaternions.
        fractions: Shape (pose_count,).
    """
    fractions = fractions[:, None]
    cosine = np.sum(start[:, 3:] * end[:, 3:], axis=1, keepdims=True)
    angle_over_pi = np.arccos(np.minimum(np.abs(cosine), 1)) / np.pi
    # The weights are proportional to sin(fraction * angle). With sinc, they stay nonzero at 0.
    start_weight = (1 - fractions) * np.sinc((1 - fractions) * angle_over_pi)
    end_weight = np.copysign(fractions * np.sinc(fractions * angle_over_pi), cosine)
    quaternions = start_weight * start[:, 3:] + end_weight * end[:, 3:]
    positions = start[:, :3] + fractions * (end[:, :3] - start[:, :3])
    return normalize_poses(np.hstack([positions, quaternions]))
