import sqlite3
from contextlib import closing

import numpy as np
import polars as pl
import pytest
from rosbags.typesys import get_types_from_msg
from scipy.spatial.transform import Rotation

from affordance.data.log import Episode, Log
from affordance.io import read_log, write_log
from tests.support.bags import EPOCH, create_config, get_position, open_bag_writer

STORAGE_FORMATS = ["ros1", "mcap", "sqlite"]


@pytest.mark.parametrize("storage", STORAGE_FORMATS)
@pytest.mark.parametrize("clock", ["recorded", "header"])
def test_a_table_a_series_and_a_bag_give_the_same_log(tmp_path, read_description, storage, clock):
    rng = np.random.default_rng(0)
    episodes, samples = [], []
    for episode in range(2):
        sizes = {name: rng.random() for name in ("a", "left_b")}
        scenes = [
            {name: dict(zip("xyz", rng.random(3), strict=True), size=sizes[name]) for name in sizes}
            for _ in range(10)
        ]
        actions = ["put(a, left_b)", "put(a, left_b)", "wait"]
        frames = [[scenes[3 * step + k] | {"@time": k / 4} for k in (1, 2)] for step in range(3)]
        episodes.append(Episode(scenes[::3], actions, frames))
        with open_bag_writer(tmp_path, f"run{episode}", storage) as bag:
            for index, scene in enumerate(scenes):
                time, action = 5 + index / 4, [*actions, ""][index // 3]
                cells = {
                    f"{name}_{feature}": value
                    for name in scene
                    for feature, value in scene[name].items()
                }
                samples.append(
                    {
                        "episode": episode,
                        "time": time,
                        "step": index // 3,
                        "action": action,
                        **cells,
                    }
                )
                for name in scene:
                    bag.publish_transform(time, "table", name, get_position(scene[name]))
                    bag.publish(f"/objects/{name}/size", time, "std_msgs/Float64", sizes[name])
                if index % 3 == 0:
                    bag.publish_skill(time, action)
    log = Log.of(episodes)
    write_log(log, tmp_path / "table.csv")
    pl.DataFrame(samples).write_csv(tmp_path / "series.csv")

    assert read_log(tmp_path / "table.csv") == log
    assert (
        read_description(
            'layout = "series"\nfiles = "series.csv"\nstep = "step"\npattern = "{object}_{feature}"'
        )
        == log
    )
    top_level_keys = (
        f'pattern = "/objects/{{object}}/{{feature}}"\nignore = "q?"\nclock = "{clock}"'
    )
    bag_log = read_description(create_config(top_level_keys, 'repeats = "new"'))
    assert [name.removesuffix(".bag") for name in bag_log.names] == ["run0", "run1"]
    assert Log.of(bag_log.episodes()) == log


@pytest.mark.parametrize("world", ["map", "base"])
def test_frames_at_different_rates_are_chained(tmp_path, read_description, world):
    def create_matrix(translation, rotation):
        return np.block([[rotation.as_matrix(), np.array(translation)[:, None]], [np.zeros(3), 1]])

    tilt = Rotation.from_rotvec([0.3, -0.8, 0.2])
    links = {
        ("map", "odom", 2): lambda t: ([t, 1, 0], Rotation.from_euler("z", 2.5 * t)),
        ("odom", "base", 10): lambda t: ([0, -2 * t, 0.1], Rotation.from_euler("x", t)),
        ("map", "item", 5): lambda t: ([3, t, 0], tilt),
    }
    with open_bag_writer(tmp_path) as bag:
        bag.publish_transform(0, "base", "/tool", [0.2, 0, 0.5], tilt.as_quat(), topic="/tf_static")
        for (parent, child, rate), pose in links.items():
            for tick in range(2 * rate + 1):
                translation, rotation = pose(tick / rate)
                bag.publish_transform(
                    1 + tick / rate, parent, child, translation, rotation.as_quat() * (-1) ** tick
                )
        bag.publish_skill(1, "wave")
    log = read_description(create_config(f'frames = ["tool", "it*"]\nworld = "{world}"'))
    assert len(log.get_frames(0)) == 19
    for frame in log.get_frames(0):
        odom, base, item = (create_matrix(*pose(frame["@time"])) for pose in links.values())
        world_from_map = np.eye(4) if world == "map" else np.linalg.inv(odom @ base)
        for name, pose in {
            "tool": odom @ base @ create_matrix([0.2, 0, 0.5], tilt),
            "item": item,
        }.items():
            actual = create_matrix(
                get_position(frame[name]),
                Rotation.from_quat([frame[name][f"q{axis}"] for axis in "xyzw"]),
            )
            assert actual == pytest.approx(world_from_map @ pose, abs=1e-5)


def test_a_frame_may_change_its_parent_or_go_stale(tmp_path, read_description):
    with open_bag_writer(tmp_path) as bag:
        for time in range(1, 5):
            bag.publish_transform(time, "map", "hand", [time, 0, 1])
            bag.publish_skill(time, f"move{time}")
        bag.publish_transform(1, "map", "item", [7, 0, 0])
        bag.publish_transform(2, "hand", "item", [0, 0, -0.25])
    log = read_description(create_config('frames = ["hand", "item"]\nstale = 1.5'))
    assert [get_position(log.get_scene(index)["item"]) for index in range(3)] == [
        [7, 0, 0],
        [2, 0, 0.75],
        [3, 0, 0.75],
    ]
    assert "item" not in log.get_scene(3)


@pytest.mark.parametrize(("clock", "start"), [("header", 2), ("recorded", 1)])
def test_the_clock_decides_when_a_late_message_counts(
    tmp_path, read_description, write_file, clock, start
):
    with open_bag_writer(tmp_path) as bag:
        for time in range(1, 6):
            bag.publish_transform(time, "map", "item", [time, 0, 0], delay=1)
    offset = EPOCH if clock == "recorded" else 0
    write_file("skills.csv", f"start,end,action\n{offset + 2},{offset + 4},push(item)")
    text = 'layout = "bag"\nfiles = "run"\nframes = "item"\nclock = "%s"\n'
    text += '[intervals]\nfiles = "skills.csv"'
    log = read_description(text % clock)
    assert [log.get_scene(index)["item"]["x"] for index in (0, 1)] == [start, start + 2]
    with pytest.raises(Exception, match="same clock"):
        read_description(text % ("header" if clock == "recorded" else "recorded"))


@pytest.fixture
def push_bag(tmp_path):
    with open_bag_writer(tmp_path) as bag:
        for time, text in enumerate(
            ["push(item, 88)", "push(item, 88)", "push(item, -3)", "", ""], 1
        ):
            bag.publish_transform(time, "map", "item", [time, 0, 0])
            bag.publish("/wrench", time, "geometry_msgs/Vector3", 0, 0, -time)
            bag.publish_skill(time, text)
    return tmp_path / "run"


def test_fields_of_topics_and_numbers_inside_actions(push_bag, read_description):
    log = read_description(
        create_config(
            action='repeats = "same"\narguments.angle = { position = 2, values = [0, 90] }'
        )
        + '\n[objects.box]\nframe = "item"\nfeatures = { force = "/wrench:z" }\n[objects.item]'
    )
    assert log.actions == [("push_angle_90", "item"), ("push_angle_0", "item"), None]
    assert [log.get_scene(index)["box"]["force"] for index in range(3)] == [-1, -3, -4]


@pytest.mark.parametrize(
    ("text", "expected_phrases"),
    [
        (create_config('frames = "item"'), ["message 2", "action.repeats"]),
        (create_config('frames = "item"\nworld = "odom"'), ["no tf frame 'odom'", "item, map"]),
        (
            create_config('frames = "item"').replace("/skill", "/skills"),
            ["'/skills'", "/skill, /wrench"],
        ),
        (create_config('frames = "item"', 'column = "name"'), ["no field 'name'", "data"]),
        (create_config(), ["no objects", "item, map"]),
        ('layout = "bag"\nfiles = "run"\nframes = "item"', ["action.topic", "/skill"]),
    ],
)
def test_config_errors_list_the_bag_contents(
    push_bag, read_description, capture_error, text, expected_phrases
):
    message = capture_error(read_description, text)
    assert all(phrase in message for phrase in expected_phrases), message


def read_positions(log, name="item"):
    return [round(scene[name]["x"], 6) for episode in log.episodes() for scene in episode.scenes]


def record_push(bag, start=0, parent="camera", topic="/tf"):
    """The item moves from x = 1 to x = 2 in its parent."""
    for tick in range(7):
        bag.publish_transform(start + tick / 2, parent, "item", [1 + (tick > 2), 0, 0], topic=topic)
        if tick in (2, 4):
            bag.publish_skill(start + tick / 2, "push(item)" if tick == 2 else "")


def test_a_skill_may_span_the_parts_of_a_split_recording(tmp_path, read_description):
    for index in range(3):
        with open_bag_writer(tmp_path, f"run_2024-01-01-10-00-0{index}_{index}", "ros1") as bag:
            if index == 0:
                bag.publish_transform(0, "base", "camera", [10, 0, 0], topic="/tf_static")
            for time in (index, index + 0.5):
                bag.publish_transform(time, "camera", "item", [time, 0, 0])
            if index != 1:
                bag.publish_skill(index + 0.5, "" if index else "push(item)")
    assert read_positions(read_description(create_config('frames = "item"'))) == [10.5, 12.5]


def test_static_transforms_are_inherited_only_within_a_series(
    tmp_path, read_description, capture_error
):
    for index in range(2):
        with open_bag_writer(tmp_path, f"run_{index}", "ros1") as bag:
            if index == 0:
                bag.publish_transform(0, "base", "camera", [10, 0, 0], topic="/tf_static")
            record_push(bag, start=60 * index)
    assert read_positions(read_description(create_config('frames = "item"'))) == [11, 12, 11, 12]
    (tmp_path / "run_1.bag").rename(tmp_path / "run-other.bag")
    assert "different root frames" in capture_error(
        read_description, create_config('frames = "item"')
    )


@pytest.mark.parametrize("clock", ["recorded", "header"])
def test_a_republished_static_transform_applies_from_then_on(tmp_path, read_description, clock):
    with open_bag_writer(tmp_path) as bag:
        record_push(bag)
        record_push(bag, start=10)
        bag.publish_transform(2.5, "base", "camera", [10, 0, 0], topic="/tf_static")
        bag.publish_transform(0, "base", "camera", [20, 0, 0], topic="/tf_static", delay=5)
    log = read_description(create_config(f'frames = "item"\nidle = "reset"\nclock = "{clock}"'))
    assert read_positions(log) == [11, 12, 21, 22]


def test_an_object_may_move_by_static_transforms_alone(tmp_path, read_description):
    with open_bag_writer(tmp_path) as bag:
        record_push(bag, topic="/tf_static")
    assert read_positions(read_description(create_config('frames = "item"'))) == [1, 2]


@pytest.mark.parametrize(
    ("topics", "keys", "expected"),
    [
        (["/tf", "/sim/tf"], "", [1, 2]),
        (["/tf", "/sim/tf"], 'tf_topics = "/sim/tf"', [5, 5]),
        (["/robot/tf"], "", [1, 2]),
        (["/robot/tf", "/sim/tf"], "", None),
    ],
)
def test_only_one_namespace_forms_the_tree(
    tmp_path, read_description, capture_error, topics, keys, expected
):
    with open_bag_writer(tmp_path) as bag:
        record_push(bag, topic=topics[0])
        for topic in topics[1:]:
            bag.publish_transform(0, "other", "camera", [7, 0, 0], topic=f"{topic}_static")
            for tick in range(7):
                bag.publish_transform(tick / 2, "camera", "item", [5, 0, 0], topic=topic)
    text = create_config(f'frames = "item"\n{keys}')
    assert (
        read_positions(read_description(text)) == expected
        if expected
        else "tf_topics" in capture_error(read_description, text)
    )


@pytest.mark.parametrize(
    "transform",
    [
        ("camera", "item", [np.nan, 0, 0]),
        ("camera", "item", [9, 0, 0], (0, 0, 0, 0)),
        ("", "item", [9, 0, 0]),
        ("item", "item", [9, 0, 0]),
        ("item", "camera", [9, 0, 0]),
        None,
    ],
)
def test_one_malformed_transform_is_skipped(tmp_path, read_description, caplog, transform):
    with open_bag_writer(tmp_path) as bag:
        record_push(bag)
        if transform:
            bag.publish_transform(0.999, *transform, delay=0.001)
        else:
            bag.writer.write(
                bag.connections["/tf"], (EPOCH + 1) * 10**9, b"\x00\x01\x00\x00\x01\x00\x00\x00cut"
            )
    assert read_positions(read_description(create_config('frames = "item"'))) == [1, 2]
    assert "skipped" in caplog.text


def test_a_stamped_pose_is_transformed_to_the_world_frame(
    tmp_path, read_description, capture_error
):
    camera, tilt = Rotation.from_rotvec([0.3, -0.8, 0.2]), Rotation.from_euler("x", 0.5)
    with open_bag_writer(tmp_path) as bag:
        bag.publish_transform(0, "base", "camera", [1, 2, 3], camera.as_quat(), topic="/tf_static")
        for time, frame in enumerate(["camera", "/base"]):
            stamp = bag.create_message("builtin_interfaces/Time", time, 0)
            parts = (
                bag.create_message("geometry_msgs/Point", 0.1, 0.2, 0.3),
                bag.create_message("geometry_msgs/Quaternion", *tilt.as_quat()),
            )
            pose = bag.create_message("geometry_msgs/Pose", *parts)
            for topic, frame_id in (("/item", frame), ("/lost", "unconnected")):
                bag.publish(
                    topic,
                    time,
                    "geometry_msgs/PoseStamped",
                    bag.create_message("std_msgs/Header", stamp, frame_id),
                    pose,
                )
            bag.publish_skill(time, "" if time else "push(item)")
    fields = [f'{axis} = "/item:pose.position.{axis}"' for axis in "xyz"]
    fields += [f'q{axis} = "/item:pose.orientation.{axis}"' for axis in "xyzw"]
    objects = f"[objects.item]\nfeatures = {{ {', '.join(fields)} }}"
    before, after = (
        scene["item"]
        for scene in next(read_description(create_config(action=objects)).episodes()).scenes
    )
    assert get_position(before) == pytest.approx(
        camera.apply([0.1, 0.2, 0.3]) + np.array([1, 2, 3])
    )
    assert [before[f"q{axis}"] for axis in "xyzw"] == pytest.approx((camera * tilt).as_quat())
    assert get_position(after) == [0.1, 0.2, 0.3]
    unconnected = objects.replace("/item", "/lost")
    assert read_positions(read_description(create_config(action=unconnected))) == [0.1, 0.1]
    assert "its frame_id is 'unconnected'" in capture_error(
        read_description, create_config('world = "base"', unconnected)
    )


@pytest.mark.parametrize("condition", ["1", "topic_type != 'std_msgs/msg/String'"])
def test_types_without_an_embedded_definition(
    tmp_path, read_description, write_file, capture_error, condition
):
    with open_bag_writer(tmp_path, storage="sqlite") as bag:
        bag.typestore.register(get_types_from_msg("float64 width", "lab_msgs/msg/Grip"))
        record_push(bag)
        bag.publish("/grip", 0, "lab_msgs/Grip", 0.25)
        header = bag.create_message(
            "std_msgs/Header", bag.create_message("builtin_interfaces/Time", 0, 0), "sonar"
        )
        bag.publish(
            "/range", 0, "sensor_msgs/Range", header, 0, 0.1, 0.0, 4.0, 1.5
        )  # Iron added a field.
    with closing(sqlite3.connect(next(tmp_path.glob("run/*.db3")))) as database, database:
        database.execute(f"DELETE FROM message_definitions WHERE {condition}")
    objects = '[objects.item]\nfeatures = { width = "/grip:width", distance = "/range:range" }'
    message = capture_error(read_description, create_config(action=objects))
    assert all(
        phrase in message for phrase in ("lab_msgs/msg/Grip on /grip", "message_definitions")
    ), message
    write_file("lab_msgs/msg/Grip.msg", "float64 width")
    item = read_description(
        create_config('message_definitions = "*/msg/*.msg"', objects)
    ).get_scene(1)["item"]
    assert (item["x"], item["width"], item["distance"]) == (2, 0.25, 1.5)


def test_a_bag_needs_a_description(push_bag, capture_error):
    assert "Its tf frames are: item, map" in capture_error(read_log, push_bag)


@pytest.mark.parametrize("suffix", ["bag", "mcap", "db3"])
def test_the_error_for_a_damaged_bag_names_its_file(write_file, capture_error, suffix):
    assert f"run.{suffix}: cannot read this as a ROS bag" in capture_error(
        read_log, write_file(f"run.{suffix}", "not a bag" * 9)
    )
