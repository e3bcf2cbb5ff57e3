"""The pose error of the marker tracker on images rendered by PyBullet.

python -m experiments.marker_accuracy [IMAGE_COUNT]
"""

import math
import sys
import time
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from domains.franka.settings import Camera, MarkedObject, Markers, OriginMarker
from domains.franka.tracker import MarkerTracker
from domains.simulation.physics import PhysicsClient

IMAGE_WIDTH = 1280
IMAGE_HEIGHT = 720
VERTICAL_FOV_DEGREES = 42.0
FOCAL_LENGTH_PIXELS = IMAGE_HEIGHT / 2 / math.tan(math.radians(VERTICAL_FOV_DEGREES / 2))
SUPERSAMPLING_FACTOR = 2
"""The renderer has no anti-aliasing, so it draws at this multiple of the image size."""
BOX_HEIGHTS = {"a": 0.03, "b": 0.04, "c": 0.05, "d": 0.06}
BOX_POSITIONS = ((0.45, -0.2), (0.45, 0.2), (0.58, -0.09), (0.58, 0.09))
MARKERS = Markers(
    Camera(
        0,
        (IMAGE_WIDTH, IMAGE_HEIGHT),
        FOCAL_LENGTH_PIXELS,
        FOCAL_LENGTH_PIXELS,
        (IMAGE_WIDTH - 1) / 2,
        (IMAGE_HEIGHT - 1) / 2,
    ),
    OriginMarker(0, 0.1, (0.34, 0.0, 0.0), yaw=0.3),
    {
        name: MarkedObject(marker_id, 0.04, 0.054, height)
        for marker_id, (name, height) in enumerate(BOX_HEIGHTS.items(), 1)
    },
)


@dataclass(frozen=True)
class RenderedScene:
    """A grayscale image, with each box's true centre in meters and yaw in radians."""

    image: np.ndarray
    centres: dict[str, np.ndarray]
    yaws: dict[str, float]


def render_scene(seed: int) -> RenderedScene:
    """Render four boxes, some raised, with blur and noise.

    The camera is 0.7 to 0.9 m away, and 20 to 40 degrees from the vertical.
    """
    rng = np.random.default_rng(seed)
    physics = PhysicsClient()
    _add_box(physics, (0.5, 0, -0.012), (1.2, 1.6, 0.02), 0.0, 0.6)
    origin = MARKERS.origin
    _add_marker(physics, origin.id, origin.side, origin.position, origin.yaw)
    centres, yaws = {}, {}
    for (name, box), position in zip(MARKERS.objects.items(), BOX_POSITIONS, strict=True):
        x, y = position + rng.uniform(-0.03, 0.03, 2)
        top_z = box.height + rng.choice((0, 0.04))
        yaws[name] = rng.uniform(-math.pi, math.pi)
        centres[name] = np.array([x, y, top_z - box.height / 2])
        size = (box.width, box.width, box.height)
        _add_box(physics, centres[name] - (0, 0, 0.0005), size, yaws[name], 0.4)
        _add_marker(physics, box.id, box.side, (x, y, top_z), yaws[name])

    distance = rng.uniform(0.7, 0.9)
    yaw_degrees = rng.uniform(70, 110)
    pitch_degrees = rng.uniform(-70, -50)
    view_matrix = physics.computeViewMatrixFromYawPitchRoll(
        (0.47, 0, 0), distance, yaw_degrees, pitch_degrees, 0, 2
    )
    projection_matrix = physics.computeProjectionMatrixFOV(
        VERTICAL_FOV_DEGREES, IMAGE_WIDTH / IMAGE_HEIGHT, 0.3, 2.0
    )
    width = IMAGE_WIDTH * SUPERSAMPLING_FACTOR
    height = IMAGE_HEIGHT * SUPERSAMPLING_FACTOR
    pixels = physics.getCameraImage(
        width, height, view_matrix, projection_matrix, flags=physics.ER_NO_SEGMENTATION_MASK
    )[2]
    physics.close()

    image = np.asarray(pixels, np.uint8).reshape(height, width, 4)[..., 0].astype(np.float32)
    image = cv2.resize(image, (IMAGE_WIDTH, IMAGE_HEIGHT), interpolation=cv2.INTER_AREA)
    image = cv2.GaussianBlur(image, (0, 0), 0.6)
    noisy_image = np.clip(rng.normal(image, 2), 0, 255).astype(np.uint8)
    return RenderedScene(noisy_image, centres, yaws)


def compute_pose_errors(rendered: RenderedScene, scene: dict) -> dict[str, tuple[float, float]]:
    """Return the position error in meters and the angular error in radians of each detected box."""
    errors = {}
    for name, features in scene.items():
        position = [features[axis] for axis in "xyz"]
        rotation = Rotation.from_quat([features[f"q{axis}"] for axis in "xyzw"])
        residual = rotation * Rotation.from_euler("z", -rendered.yaws[name])
        errors[name] = (math.dist(position, rendered.centres[name]), residual.magnitude())
    return errors


def _add_box(physics: PhysicsClient, centre, size, yaw: float, brightness: float) -> None:
    shape = physics.createVisualShape(
        physics.GEOM_BOX, halfExtents=np.divide(size, 2), rgbaColor=(*[brightness] * 3, 1)
    )
    physics.createMultiBody(0, -1, shape, centre, physics.getQuaternionFromEuler((0, 0, yaw)))


def _add_marker(physics: PhysicsClient, marker_id: int, side: float, centre, yaw: float) -> None:
    """Add one flat mesh of black cells and one of white cells, with a white margin of one cell."""
    dictionary = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
    pattern = cv2.aruco.generateImageMarker(dictionary, marker_id, 6)
    is_white = np.pad(pattern > 0, 1, constant_values=True)
    for cell_mask, brightness in ((is_white, 0.95), (~is_white, 0.08)):
        vertices = [
            ((column + right - 4) * side / 6, (4 - row - down) * side / 6, 0)
            for row, column in np.argwhere(cell_mask)
            for right, down in ((0, 0), (0, 1), (1, 1), (0, 0), (1, 1), (1, 0))
        ]
        shape = physics.createVisualShape(
            physics.GEOM_MESH,
            vertices=vertices,
            indices=list(range(len(vertices))),
            normals=[(0, 0, 1)] * len(vertices),
            rgbaColor=(*[brightness] * 3, 1),
        )
        physics.createMultiBody(0, -1, shape, centre, physics.getQuaternionFromEuler((0, 0, yaw)))


def main(image_count: int = 50) -> None:
    tracker = MarkerTracker(MARKERS)
    errors = []
    cpu_seconds = 0.0
    for seed in range(100, 100 + image_count):
        rendered = render_scene(seed)
        start = time.process_time()
        scene = tracker.locate_objects(rendered.image)
        cpu_seconds += time.process_time() - start
        errors += compute_pose_errors(rendered, scene).values()
    print(
        f"found {len(errors)} of {image_count * len(MARKERS.objects)} boxes, "
        f"in {1000 * cpu_seconds / image_count:.0f} CPU-ms an image"
    )
    meters, radians = np.transpose(errors)
    for unit, values in (("mm", 1000 * meters), ("degrees", np.degrees(radians))):
        median, p95, maximum = np.percentile(values, (50, 95, 100))
        print(
            f"error in {unit}: median {median:.2f}, 95th percentile {p95:.2f}, worst {maximum:.2f}"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
