import numpy as np
import pytest

from affordance.data.log import Episode, Log
from affordance.data.observations import ObservationTable
from affordance.preprocessing.schema import POSITION_FEATURE, FeatureSchema

PLANAR_POSITION = {"x": 1.0, "y": 2.0}
SPATIAL_POSITION = {"x": 0.0, "y": 1.0, "z": 2.0}


def encode_depth_images(images):
    """Return the encoded rows of a log in which one object has each of `images` in turn."""
    scenes = [{"box": {"x": 0.0, "y": 0.0, "depth": image}} for image in images]
    log = Log.of([Episode(scenes, [("look", "box")] * (len(scenes) - 1))])
    return FeatureSchema.from_log(log).encode(log.observations).values["depth"][:-1]


@pytest.mark.parametrize("missing_value", [np.nan, 0.0, 65535.0])
def test_missing_depth_pixels_are_inpainted(missing_value):
    rng = np.random.default_rng(0)
    ramp = np.tile(np.linspace(0.72, 0.8, 16), (16, 1))
    images = [np.where(rng.random(ramp.shape) < 0.03, missing_value, ramp) for _ in range(40)]
    assert np.abs(encode_depth_images(images) - ramp.ravel()).max() < 0.011


@pytest.mark.parametrize(("background", "size"), [(np.nan, 8), (0.0, 8), (0.0, 15)])
def test_segmented_image_keeps_its_silhouette(background, size):
    image = np.full((16, 16), background)
    image[:size, :size] = np.linspace(0.72, 0.8, size)
    assert np.allclose(encode_depth_images([image] * 40), np.nan_to_num(image).ravel())


@pytest.mark.parametrize(
    ("logged_position", "expected"),
    [(SPATIAL_POSITION, [np.nan] * 3), (PLANAR_POSITION, [1, 2, 0])],
)
def test_partial_position_is_unknown_unless_the_log_has_one(logged_position, expected):
    scene = {"a": SPATIAL_POSITION, "b": logged_position}
    schema = FeatureSchema.from_log(Log.of([Episode([scene] * 2, [("look", "a")])]))
    matrices = schema.encode(ObservationTable.from_scenes([{"b": PLANAR_POSITION}], [["b"]]))
    assert np.array_equal(matrices.values[POSITION_FEATURE][0], expected, equal_nan=True)
