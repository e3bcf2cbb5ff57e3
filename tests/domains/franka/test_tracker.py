import math
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest

from domains.franka import open_cell
from domains.franka.tracker import MarkerTracker
from domains.manipulation.geometry import extract_geometries
from experiments.marker_accuracy import (
    FOCAL_LENGTH_PIXELS,
    IMAGE_HEIGHT,
    IMAGE_WIDTH,
    MARKERS,
    compute_pose_errors,
    render_scene,
)
from planner.core.errors import DeepsymError


@pytest.fixture(scope="module")
def renders():
    return [render_scene(seed) for seed in range(2)]


def assert_accurate(render, scene):
    assert sorted(scene) == list("abcd")
    for distance, angle in compute_pose_errors(render, scene).values():
        assert distance < 0.005
        assert angle < math.radians(3)


def detect_corners(image, marker_id):
    detector = cv2.aruco.ArucoDetector(cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50))
    marker_corners, ids, _ = detector.detectMarkers(image)
    return marker_corners[ids.ravel().tolist().index(marker_id)].reshape(4, 2).astype(np.int32)


def test_boxes_are_located_within_5_mm(renders):
    for render in renders:
        assert_accurate(render, MarkerTracker(MARKERS).locate_objects(render.image))


def test_camera_distortion_is_corrected(renders):
    render, camera = renders[0], replace(MARKERS.camera, distortion=(-0.2, 0.05, 0.0, 0.0))
    matrix = np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])
    pixels = np.indices((IMAGE_WIDTH, IMAGE_HEIGHT), np.float32).T.reshape(-1, 1, 2)
    sources = cv2.undistortPoints(pixels, matrix, np.array(camera.distortion), P=matrix).reshape(
        IMAGE_HEIGHT, IMAGE_WIDTH, 2
    )
    distorted = cv2.remap(render.image, sources, None, cv2.INTER_LINEAR)
    assert_accurate(
        render, MarkerTracker(replace(MARKERS, camera=camera)).locate_objects(distorted)
    )
    uncorrected = compute_pose_errors(render, MarkerTracker(MARKERS).locate_objects(distorted))
    assert max(distance for distance, _ in uncorrected.values()) > 0.005


@pytest.mark.parametrize(("marker_id", "expected_objects"), [(2, "acd"), (0, "")])
def test_an_occluded_marker_hides_its_object_and_an_occluded_origin_hides_all(
    renders, marker_id, expected_objects
):
    image = cv2.fillConvexPoly(
        renders[0].image.copy(), detect_corners(renders[0].image, marker_id), 128
    )
    assert sorted(MarkerTracker(MARKERS).locate_objects(image)) == list(expected_objects)


def test_a_marker_that_is_detected_twice_is_ignored(renders):
    image = renders[0].image.copy()
    x, y, width, height = cv2.boundingRect(detect_corners(image, 1))
    image[550 : height + 580, 200 : width + 230] = image[
        y - 15 : y + height + 15, x - 15 : x + width + 15
    ]
    assert sorted(MarkerTracker(MARKERS).locate_objects(image)) == list("bcd")


def test_a_partly_occluded_marker_is_accurate_or_ignored(renders):
    render, tracker, rng = renders[0], MarkerTracker(MARKERS), np.random.default_rng(0)
    marker_corners = [detect_corners(render.image, marker_id) for marker_id in range(5)]
    for _ in range(30):
        image = render.image.copy()
        for corners in marker_corners[1:] if rng.random() < 0.7 else marker_corners[:1]:
            edge, fraction = rng.integers(4), rng.random()
            center = (
                corners[edge] * fraction + corners[edge - 1] * (1 - fraction) + rng.normal(0, 3, 2)
            )
            cv2.circle(
                image,
                center.astype(int).tolist(),
                int(rng.integers(3, 12)),
                int(rng.integers(256)),
                -1,
            )
        assert all(
            distance < 0.005
            for distance, _ in compute_pose_errors(render, tracker.locate_objects(image)).values()
        )


def test_an_image_of_another_size_is_rejected(renders):
    with pytest.raises(DeepsymError, match="calibrated for 8-bit images of 1280 x 720"):
        MarkerTracker(MARKERS).locate_objects(renders[0].image[::2, ::2])


def test_an_unknown_dictionary_or_id_is_rejected():
    with pytest.raises(DeepsymError, match=r"choose .*4X4_50"):
        MarkerTracker(replace(MARKERS, dictionary="4x4"))
    with pytest.raises(DeepsymError, match="ids 0 to 49, not 50"):
        MarkerTracker(replace(MARKERS, origin=replace(MARKERS.origin, id=50)))


def test_a_cell_file_configures_the_tracker(renders, tmp_path, perception):
    sys.modules["cell_perception"].capture_image = lambda: np.dstack([renders[0].image] * 3)
    path = tmp_path / "cell.toml"
    path.write_text(f"""
        address = "127.0.0.1"
        dry_run = true
        [markers]
        origin = {{ id = 0, side = 0.1, position = [0.34, 0, 0], yaw = 0.3 }}
        objects.red = {{ id = 2, side = 0.04, width = 0.054, height = 0.04 }}
        [markers.camera]
        source = "cell_perception:capture_image"
        resolution = [1280, 720]
        fx = {FOCAL_LENGTH_PIXELS}
        fy = {FOCAL_LENGTH_PIXELS}
        cx = 639.5
        cy = 359.5
    """)
    red = extract_geometries(open_cell(path).observe())["red"]
    assert math.dist((red.x, red.y, red.z), renders[0].centres["b"]) < 0.005
    assert math.remainder(red.yaw - renders[0].yaws["b"], math.pi / 2) == pytest.approx(0, abs=0.03)
