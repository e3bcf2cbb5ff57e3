import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import deepsym
from affordance.data.log import Episode, Log
from affordance.data.observations import ObservationTable
from affordance.data.reference_frame import UprightFrame
from affordance.data.scene import POSITION, ROTATION
from affordance.preprocessing.schema import (
    HEADING_FEATURE,
    POSITION_FEATURE,
    TILT_FEATURE,
    FeatureSchema,
)
from tests.support.worlds import WORLDS, Blocks, Bottles, Discs, Kitchen

Y_UP = Rotation.from_euler("x", -90, degrees=True)
Z_DOWN = Rotation.from_euler("x", 180, degrees=True)
OBLIQUE = Rotation.from_euler("xz", [130, 25], degrees=True)
SLIGHT_TILT = Rotation.from_euler("y", 8, degrees=True)


def rotate_scene(scene, world_rotation, body_rotation=None):
    rotated = {}
    for name, features in scene.items():
        position = world_rotation.apply([features.get(axis, 0.0) for axis in POSITION])
        rotated[name] = features | dict(zip(POSITION, position.tolist(), strict=True))
        if "qw" in features:
            orientation = world_rotation * Rotation.from_quat([features[part] for part in ROTATION])
            quaternion = (
                orientation if body_rotation is None else orientation * body_rotation
            ).as_quat()
            rotated[name] |= dict(zip(ROTATION, quaternion.tolist(), strict=True))
    return rotated


def rotate_log(log, *rotations):
    return Log.of(
        Episode([rotate_scene(scene, *rotations) for scene in episode.scenes], episode.actions)
        for episode in log.episodes()
    )


def estimate_up(log):
    return FeatureSchema.from_log(log).to_log_frame(np.array([0.0, 0.0, 1.0]))


def encode_tilts(log):
    return FeatureSchema.from_log(log).encode(log.observations).values[TILT_FEATURE][:-1]


def create_relocation_log(sample_position, episode_count):
    """Each action moves one of four objects to `sample_position(rng, height)`."""
    rng, episodes = np.random.default_rng(0), []
    for _ in range(episode_count):
        heights = dict(zip("abcd", rng.uniform(0.03, 0.1, 4), strict=True))
        scene = {name: sample_position(rng, height) for name, height in heights.items()}
        scenes, actions = [scene], [("move", str(name)) for name in rng.choice(list(heights), 10)]
        for _, name in actions:
            scenes.append(scenes[-1] | {name: sample_position(rng, heights[name])})
        episodes.append(Episode(scenes, actions))
    return Log.of(episodes)


@pytest.mark.parametrize("world", WORLDS)
@pytest.mark.parametrize("interaction_count", [20, 200])
def test_z_up_log_keeps_its_frame(world, interaction_count):
    assert FeatureSchema.from_log(world.log(interaction_count)).upright_frame is None


@pytest.mark.parametrize("episode_count", [1, 20])
@pytest.mark.parametrize(
    "sample_position",
    [
        lambda rng, height: {"x": 0.6, "y": rng.random(), "z": 0.3 * rng.integers(3) + height / 2},
        lambda rng, height: {"x": rng.random(), "y": 0.0, "z": height / 2},
        lambda rng, height: {"x": 0.3 * rng.random(), "y": rng.random(), "z": rng.random()},
        lambda rng, height: dict(
            zip(POSITION, rng.choice([[0, 0, 0], [3, 0, 0], [1, 3, 2.0]]), strict=True)
        ),
    ],
    ids=["rack", "side view", "no surface", "three fixed positions"],
)
def test_ambiguous_log_keeps_its_frame(sample_position, episode_count):
    assert (
        FeatureSchema.from_log(create_relocation_log(sample_position, episode_count)).upright_frame
        is None
    )


@pytest.mark.parametrize("world", [Blocks, Discs])
@pytest.mark.parametrize(
    "rotation", [Y_UP, Z_DOWN, OBLIQUE, SLIGHT_TILT], ids=["y", "-z", "oblique", "slight"]
)
def test_positions_alone_give_the_vertical(world, rotation):
    assert estimate_up(rotate_log(world.log(600), rotation)) == pytest.approx(
        rotation.apply([0, 0, 1]), abs=0.01
    )


@pytest.mark.parametrize("rotations", [(Y_UP, Y_UP.inv()), (OBLIQUE,), (OBLIQUE, OBLIQUE.inv())])
def test_tilt_is_measured_from_the_vertical(rotations):
    log = Bottles.log(200)
    actual = encode_tilts(rotate_log(log, *rotations))
    assert actual == pytest.approx(encode_tilts(log), abs=0.03)


def test_stated_vertical_overrides_the_estimate(tmp_path):
    deepsym.write_log(rotate_log(Kitchen.log(200), Y_UP), tmp_path / "log.csv")
    for stated, expected in (("z", [0, 0, 1]), ("-x", [-1, 0, 0])):
        (tmp_path / "log.toml").write_text(f'files = "log.csv"\nup = "{stated}"')
        assert estimate_up(deepsym.read_log(tmp_path / "log.toml")) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(8))
def test_measured_pose_maps_back_to_the_log_frame(seed):
    rng = np.random.default_rng(seed)
    world_up, body_up = Rotation.random(2, rng).apply([0, 0, 1])
    shapes = {TILT_FEATURE: (), HEADING_FEATURE: (2,)}
    schema = FeatureSchema(
        POSITION,
        shapes,
        {},
        (),
        ((),),
        upright_frame=UprightFrame.from_directions(world_up, body_up),
    )
    position = dict(zip(POSITION, rng.normal(size=3).tolist(), strict=True))
    tilt, heading = rng.uniform(0.1, 3), rng.uniform(-3, 3)
    quaternion = schema.build_quaternion(tilt, heading)

    values = schema.encode(
        ObservationTable.from_scenes([{"a": position | quaternion}], [["a"]])
    ).values

    assert schema.decode_feature(POSITION_FEATURE, values[POSITION_FEATURE][0]) == pytest.approx(
        position
    )
    assert values[POSITION_FEATURE][0, 2] == pytest.approx(world_up @ list(position.values()))
    assert [*values[TILT_FEATURE][0], *values[HEADING_FEATURE][0]] == pytest.approx(
        [tilt, np.cos(heading), np.sin(heading)]
    )
    assert Rotation.from_quat(list(quaternion.values())).apply(body_up) @ world_up == pytest.approx(
        np.cos(tilt)
    )
    assert len(set(schema.get_component_names(POSITION_FEATURE))) == 3


def test_model_of_an_oblique_log_reports_in_that_frame(tmp_path):
    deepsym.learn(rotate_log(Blocks.log(500), OBLIQUE)).save(tmp_path / "model")
    model = deepsym.load(tmp_path / "model")
    block = {"z": 0.025, "height": 0.05, "top": "flat", "shade": 0.5}
    upright = {"a": block | {"x": 0.2, "y": 0.3}, "b": block | {"x": 0.7, "y": 0.6}}
    before = rotate_scene(upright, OBLIQUE)
    expected = rotate_scene(upright | {"a": upright["b"] | {"z": 0.075}}, OBLIQUE)
    hovering = rotate_scene(upright | {"a": upright["b"] | {"z": 0.11}}, OBLIQUE)

    assert ("above-by-put", "a", "b") in model.symbols(expected)
    predicted = model.predict(before, "put(a, b)")[0].scene
    findings = model.check(before, "put(a, b)", hovering).findings
    finding = next(finding for finding in findings if "x" in finding.seen)
    for axis in POSITION:
        assert predicted["a"][axis] == pytest.approx(expected["a"][axis], abs=0.003)
        assert finding.seen[axis] == pytest.approx(hovering["a"][axis])
