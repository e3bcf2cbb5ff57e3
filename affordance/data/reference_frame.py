"""The rotation from a log's reference frame to the upright frame, in which the third axis is up."""

from dataclasses import dataclass

import numpy as np

from affordance.data.scene import POSITION

Z_AXIS = np.array([0.0, 0.0, 1.0])


@dataclass(frozen=True)
class UprightFrame:
    """Two orthogonal matrices from the log's values to upright ones. Transposes map back.

    Attributes:
        position_matrix: Shape (3, 3). Row `i` is upright axis `i` in the log's coordinates.
        quaternion_matrix: Shape (4, 4), for quaternions in the order x, y, z, w. It rotates both
            the world's axes and the object's own, so that an upright object has zero tilt.
    """

    position_matrix: np.ndarray
    quaternion_matrix: np.ndarray

    @classmethod
    def from_directions(cls, world_up: np.ndarray, body_up: np.ndarray) -> "UprightFrame":
        """Build the frame from two unit vectors of shape (3,).

        Args:
            world_up: The direction opposite to gravity, in the log's coordinates.
            body_up: The same direction in the coordinates of an upright object.
        """
        from scipy.spatial.transform import Rotation

        position_matrix = _complete_basis(world_up)
        world = Rotation.from_matrix(position_matrix).as_quat()
        body = Rotation.from_matrix(_complete_basis(body_up).T).as_quat()
        columns = [
            _multiply_quaternions(_multiply_quaternions(world, unit), body) for unit in np.eye(4)
        ]
        return cls(position_matrix, np.column_stack(columns))

    @property
    def axis_names(self) -> list[str]:
        """A name for each upright axis. Only an axis equal to one of the log's has its name."""
        names = []
        for index, axis in enumerate(self.position_matrix):
            nearest = POSITION[int(axis.argmax())]
            if np.isclose(axis.max(), 1.0, rtol=0, atol=1e-12):
                names.append(nearest)
            else:
                names.append("elevation" if index == 2 else f"horizontal-{nearest}")
        if names[0] == names[1]:
            names[:2] = ["horizontal-1", "horizontal-2"]
        return names


def _complete_basis(up: np.ndarray) -> np.ndarray:
    """Return a right-handed orthonormal basis, as rows, whose last row is the unit vector `up`.

    The other two rows are the nearest to positive coordinate axes, so an axis-aligned `up` only
    permutes those.
    """
    vertical = int(np.abs(up).argmax())
    first, second = (vertical + 1) % 3, (vertical + 2) % 3
    if up[vertical] < 0:
        first, second = second, first
    if abs(up[first]) <= abs(up[second]):
        forward = _project_axis(first, up)
        return np.array([forward, np.cross(up, forward), up])
    left = _project_axis(second, up)
    return np.array([np.cross(left, up), left, up])


def _project_axis(index: int, normal: np.ndarray) -> np.ndarray:
    """Return the normalized projection of coordinate axis `index` on the plane with `normal`."""
    projection = np.eye(3)[index] - normal[index] * normal
    return projection / np.linalg.norm(projection)


def _multiply_quaternions(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the Hamilton product of two quaternions in the order x, y, z, w."""
    vector = left[3] * right[:3] + right[3] * left[:3] + np.cross(left[:3], right[:3])
    return np.append(vector, left[3] * right[3] - left[:3] @ right[:3])
