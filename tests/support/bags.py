"""Writing ROS bags, and descriptions that read them."""

from contextlib import contextmanager

from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

EPOCH = 1_700_000_000
IDENTITY_ROTATION = (0, 0, 0, 1)


class BagWriter:
    """Writes real bags. Stamps are simulated seconds, and the recorder's clock is `EPOCH` ahead."""

    def __init__(self, writer, is_ros1):
        self.writer, self.is_ros1, self.connections = writer, is_ros1, {}
        self.typestore = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
        if is_ros1:
            self.typestore.register(
                get_types_from_msg(
                    "geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage"
                )
            )

    def create_message(self, type_name, *fields, **named_fields):
        return self.typestore.types[type_name.replace("/", "/msg/")](*fields, **named_fields)

    def publish(self, topic, time, type_name, *fields):
        message = self.create_message(type_name, *fields)
        if topic not in self.connections:
            self.connections[topic] = self.writer.add_connection(
                topic, message.__msgtype__, typestore=self.typestore
            )
        serialize = self.typestore.serialize_ros1 if self.is_ros1 else self.typestore.serialize_cdr
        self.writer.write(
            self.connections[topic],
            EPOCH * 10**9 + round(time * 1e9),
            serialize(message, message.__msgtype__),
        )

    def publish_skill(self, time, text):
        self.publish("/skill", time, "std_msgs/String", text)

    def publish_transform(
        self, time, parent, child, position, rotation=IDENTITY_ROTATION, topic="/tf", delay=0
    ):
        stamp = self.create_message("builtin_interfaces/Time", *divmod(round(time * 1e9), 10**9))
        header = self.create_message(
            "std_msgs/Header", stamp=stamp, frame_id=parent, **({"seq": 0} if self.is_ros1 else {})
        )
        parts = (
            self.create_message("geometry_msgs/Vector3", *position),
            self.create_message("geometry_msgs/Quaternion", *rotation),
        )
        stamped = self.create_message(
            "geometry_msgs/TransformStamped",
            header,
            child,
            self.create_message("geometry_msgs/Transform", *parts),
        )
        self.publish(topic, time + delay, "tf2_msgs/TFMessage", [stamped])


@contextmanager
def open_bag_writer(directory, name="run", storage="mcap"):
    if storage == "ros1":
        writer = rosbag1.Writer(directory / f"{name}.bag")
    else:
        plugin = rosbag2.StoragePlugin.MCAP if storage == "mcap" else rosbag2.StoragePlugin.SQLITE3
        writer = rosbag2.Writer(directory / name, version=9, storage_plugin=plugin)
    with writer:
        yield BagWriter(writer, storage == "ros1")


def create_config(top_level_keys="", action=""):
    return f'layout = "bag"\nfiles = "run*"\n{top_level_keys}\n[action]\ntopic = "/skill"\n{action}'


def get_position(features):
    return [features[axis] for axis in "xyz"]
