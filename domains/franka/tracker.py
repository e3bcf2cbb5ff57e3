"""Object poses in the robot's base frame, from ArUco markers."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from affordance.data.scene import POSITION, ROTATION, Scene, format_choices
from domains.franka.settings import MarkedObject, Markers
from planner.core.errors import DeepsymError, import_optional

UNIT_SQUARE_CORNERS = np.array([(-0.5, 0.5, 0), (0.5, 0.5, 0), (0.5, -0.5, 0), (-0.5, -0.5, 0)])
"""In OpenCV's order: clockwise from the top left."""
Z_AXIS = (0, 0, 1)
MAX_REPROJECTION_ERROR_PIXELS = 1.0
MIN_EDGE_INLIER_FRACTION = 0.8
"""An edge with fewer inliers is partly occluded. An inlier meets the three limits below."""
MAX_LINE_DISTANCE_PIXELS = 0.5
MAX_RELATIVE_CONTRAST_DEVIATION = 0.15
MIN_EDGE_CONTRAST = 10
"""For the edge's median, in gray levels."""
MAX_UPRIGHT_TILT_RADIANS = math.radians(30)


class MarkerPose(NamedTuple):
    rotation: Rotation
    position: np.ndarray
    """The marker's center in meters, shape (3,)."""


class MarkerTracker:
    """Every image must also show the origin marker, so the camera may move between images."""

    def __init__(self, markers: Markers) -> None:
        self.markers = markers
        self._cv = cv = import_optional("cv2", "markers")
        dictionary = _load_dictionary(cv.aruco, markers)
        self._cells_per_side = dictionary.markerSize + 2
        self._detector = cv.aruco.ArucoDetector(dictionary, cv.aruco.DetectorParameters())
        camera = markers.camera
        self._intrinsics = np.array(
            [[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]]
        )
        self._distortion = np.array(camera.distortion or (0.0,) * 4)

    def locate_objects(self, image: Any) -> Scene:
        """Return the objects whose marker appears exactly once.

        Args:
            image: An 8-bit grayscale, RGB or BGR image, or None if the capture failed.
        """
        if image is None:
            return {}
        gray = self._convert_to_grayscale(np.asarray(image))
        corners_by_id = self._detect_markers(gray)
        origin = self.markers.origin
        if origin.id not in corners_by_id:
            return {}
        origin_pose = self._estimate_pose(gray, corners_by_id[origin.id], origin.side)
        if origin_pose is None:
            return {}
        camera_rotation = Rotation.from_euler("z", origin.yaw) * origin_pose.rotation.inv()
        camera_position = origin.position - camera_rotation.apply(origin_pose.position)
        up_direction = origin_pose.rotation.apply(Z_AXIS)
        scene = {}
        for name, box in self.markers.objects.items():
            if box.id not in corners_by_id:
                continue
            pose = self._estimate_pose(gray, corners_by_id[box.id], box.side, up_direction)
            if pose is not None:
                rotation = camera_rotation * pose.rotation
                position = camera_rotation.apply(pose.position) + camera_position
                scene[name] = _compute_features(box, MarkerPose(rotation, position))
        return scene

    def _convert_to_grayscale(self, image: np.ndarray) -> np.ndarray:
        width, height = self.markers.camera.resolution
        valid_shapes = [(height, width), (height, width, 3), (height, width, 4)]
        if image.dtype != np.uint8 or image.shape not in valid_shapes:
            raise DeepsymError(
                f"the camera is calibrated for 8-bit images of {width} x {height}, "
                f"but gave an array of {image.dtype} with the shape {image.shape}"
            )
        return image if image.ndim == 2 else self._cv.cvtColor(image, self._cv.COLOR_BGR2GRAY)

    def _detect_markers(self, gray: np.ndarray) -> dict[int, np.ndarray]:
        """Return the corners, shape (4, 2), of each marker that is detected exactly once."""
        detections, id_array, _ = self._detector.detectMarkers(gray)
        marker_ids = [] if id_array is None else id_array.ravel().tolist()
        return {
            marker_id: corners.reshape(4, 2)
            for marker_id, corners in zip(marker_ids, detections, strict=True)
            if marker_ids.count(marker_id) == 1
        }

    def _estimate_pose(
        self,
        gray: np.ndarray,
        detected_corners: np.ndarray,
        side_length: float,
        up_direction: np.ndarray | None = None,
    ) -> MarkerPose | None:
        """Return a marker's pose in the camera frame, or None if it is occluded or fits poorly.

        A small square has two solutions. If both fit, the one whose normal is closer to
        `up_direction` is chosen, or without that, the one with the smaller reprojection error.
        """
        cv, intrinsics = self._cv, self._intrinsics
        corners = self._refine_corners(gray, detected_corners.astype(float))
        if corners is None:
            return None
        square = UNIT_SQUARE_CORNERS * side_length
        _, rotation_vectors, positions, _ = cv.solvePnPGeneric(
            square, corners, intrinsics, None, flags=cv.SOLVEPNP_IPPE_SQUARE
        )
        best_pose, best_cost = None, math.inf
        for initial_pose in zip(rotation_vectors, positions, strict=True):
            rotation_vector, position = cv.solvePnPRefineLM(
                square, corners, intrinsics, None, *initial_pose
            )
            projected, _ = cv.projectPoints(square, rotation_vector, position, intrinsics, None)
            error = np.abs(projected.reshape(4, 2) - corners).max()
            if error < MAX_REPROJECTION_ERROR_PIXELS:
                rotation = Rotation.from_rotvec(rotation_vector.ravel())
                cost = error if up_direction is None else -rotation.apply(Z_AXIS) @ up_direction
                if cost < best_cost:
                    best_pose, best_cost = MarkerPose(rotation, position.ravel()), cost
        return best_pose

    def _refine_corners(self, gray: np.ndarray, corners: np.ndarray) -> np.ndarray | None:
        """Return the undistorted intersections of lines fitted to the edges, or None if occluded.

        Depth is estimated from a marker's size, and OpenCV's own corners are biased inward.
        """
        lines = []
        for start, end in zip(corners, np.roll(corners, -1, axis=0), strict=True):
            points, is_inlier = self._find_edge_points(gray, start, end)
            points = self._cv.undistortPoints(
                points[:, None], self._intrinsics, self._distortion, P=self._intrinsics
            )[:, 0]
            for _ in range(3):
                if is_inlier.mean() < MIN_EDGE_INLIER_FRACTION:
                    return None
                centroid = points[is_inlier].mean(axis=0)
                _, _, axes = np.linalg.svd(points[is_inlier] - centroid, full_matrices=False)
                normal = axes[1]
                is_inlier &= np.abs((points - centroid) @ normal) < MAX_LINE_DISTANCE_PIXELS
            lines.append([*normal, -normal @ centroid])
        homogeneous_corners = np.cross(np.roll(lines, 1, axis=0), lines)
        return homogeneous_corners[:, :2] / homogeneous_corners[:, 2:]

    def _find_edge_points(
        self, gray: np.ndarray, start: np.ndarray, end: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return subpixel points of the black-to-white edge from the corner `start` to `end`.

        The second result is a mask of the points whose contrast shows that they are not occluded.
        """
        length = math.dist(start, end)
        outward_normal = np.array([end[1] - start[1], start[0] - end[0]]) / length
        points = start + np.linspace(0.15, 0.85, int(length))[:, None] * (end - start)
        search_radius = np.clip(length / self._cells_per_side / 2, 2, 4)
        offsets = np.linspace(-1, 1, 25) * search_radius
        for _ in range(2):  # The second pass is centered on the edge.
            grid = (points[:, None] + offsets[:, None] * outward_normal).astype(np.float32)
            profiles = self._cv.remap(gray, grid[..., 0], grid[..., 1], self._cv.INTER_LINEAR)
            gradients = np.diff(profiles.astype(float), axis=1)
            contrast = np.maximum(gradients.sum(axis=1), 1)
            edge_offsets = gradients @ (offsets[1:] + offsets[:-1]) / 2 / contrast
            edge_offsets = np.clip(edge_offsets, offsets[0], offsets[-1])
            points = points + edge_offsets[:, None] * outward_normal
        median_contrast = np.median(contrast)
        max_deviation = MAX_RELATIVE_CONTRAST_DEVIATION * median_contrast
        is_typical = np.abs(contrast - median_contrast) < max_deviation
        return points, is_typical & (median_contrast > MIN_EDGE_CONTRAST)


def _load_dictionary(aruco: Any, markers: Markers) -> Any:
    """Return the predefined ArUco dictionary of `markers`. Raise if it lacks one of their ids."""
    constants = [name for name in dir(aruco) if name.startswith("DICT_") and name.isupper()]
    valid_names = [constant.removeprefix("DICT_") for constant in constants]
    name = markers.dictionary.upper().removeprefix("DICT_")
    if name not in valid_names:
        raise DeepsymError(
            f"markers.dictionary cannot be {markers.dictionary!r}: "
            f"choose {format_choices(valid_names)}"
        )
    dictionary = aruco.getPredefinedDictionary(getattr(aruco, f"DICT_{name}"))
    id_count = len(dictionary.bytesList)
    for marker_id in markers.marker_ids:
        if not 0 <= marker_id < id_count:
            raise DeepsymError(f"{name} has the ids 0 to {id_count - 1}, not {marker_id}")
    return dictionary


def _compute_features(box: MarkedObject, marker_pose: MarkerPose) -> dict[str, float]:
    """Return the pose of the box's center, and its size, given its marker in the base frame.

    A toppled box gets no size, since its height is not vertical. The skills then decline it.
    """
    normal = marker_pose.rotation.apply(Z_AXIS)
    center = marker_pose.position - normal * box.height / 2
    quaternion = marker_pose.rotation.as_quat(canonical=True)
    features = dict(zip(POSITION + ROTATION, center.tolist() + quaternion.tolist(), strict=True))
    if normal[2] > math.cos(MAX_UPRIGHT_TILT_RADIANS):
        features |= {"width": box.width, "length": box.length or box.width, "height": box.height}
    return features
