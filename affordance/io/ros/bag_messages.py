"""Decoding one ROS 1 or ROS 2 bag through rosbags: its transforms, and selected topics."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from affordance.data.scene import format_choices
from affordance.io.tables.table import MAX_ROWS
from planner.core.errors import DeepsymError, import_optional


@dataclass(frozen=True, slots=True)
class StampedTransform:
    """Times are in nanoseconds."""

    recorded_time: int
    header_time: int
    parent: str
    child: str
    pose: tuple[float, ...]
    """x, y, z, qx, qy, qz, qw."""
    is_static: bool

    @property
    def edge(self) -> tuple[str, str]:
        return self.parent, self.child

    @property
    def is_valid(self) -> bool:
        has_frames = bool(self.parent and self.child) and self.parent != self.child
        return has_frames and all(map(math.isfinite, self.pose)) and any(self.pose[3:])


@dataclass
class BagContents:
    """Times are the recorder's, in nanoseconds."""

    start_time: int
    end_time: int
    transforms: list[StampedTransform] = field(default_factory=list)
    messages: dict[str, list[tuple[int, Any]]] = field(default_factory=dict)
    """The time and the message, by topic."""
    other_topics: set[str] = field(default_factory=set)
    """All topics that are not part of the tf tree, whether or not they were decoded."""


def normalize_topic_name(name: str) -> str:
    return "/" + name.lstrip("/")


def get_header_time(message: Any) -> int:
    """Return a message's own time in nanoseconds, or 0 if it has none."""
    stamp = getattr(getattr(message, "header", None), "stamp", None)
    return int(stamp.sec) * 10**9 + int(stamp.nanosec) if stamp else 0


def read_bag_contents(
    path: Path,
    is_selected: Callable[[str], bool],
    choose_tf_topics: Callable[[Collection[str]], Collection[str]],
    definitions: Mapping[str, str],
) -> BagContents:
    """Decode a bag.

    Args:
        path: A bag file, or a ROS 2 bag directory.
        is_selected: Whether to decode the topic of that name.
        choose_tf_topics: Given the topics that carry transforms, returns those that form the tree.
        definitions: The text of a `.msg` file by type name, for types that the bag does not define.
    """
    highlevel = import_optional("rosbags.highlevel", "bags")
    typestore = _build_typestore(tuple(definitions.items()))
    try:
        with highlevel.AnyReader([path], default_typestore=typestore) as reader:
            all_topics = set(map(_get_topic_name, reader.connections))
            transform_connections = filter(_has_transform_type, reader.connections)
            transform_topics = set(map(_get_topic_name, transform_connections))
            tf_topics = set(choose_tf_topics(transform_topics))
            contents = BagContents(reader.start_time, reader.end_time)
            contents.other_topics = all_topics - tf_topics
            selected_topics = tf_topics | set(filter(is_selected, all_topics - transform_topics))
            connections = [
                connection
                for connection in reader.connections
                if _get_topic_name(connection) in selected_topics
            ]
            skip_counts: Counter[str] = Counter()
            if connections:  # Given no connections, rosbags would read all of them.
                skip_counts = _decode_messages(reader, connections, typestore, contents)
    except DeepsymError:
        raise
    except Exception as error:  # For a damaged bag, each decoder raises its own exception types.
        raise DeepsymError(f"cannot read this as a ROS bag: {error}") from error
    if skip_counts:
        counts = format_choices(f"{count} {label}" for label, count in sorted(skip_counts.items()))
        logging.getLogger("deepsym").warning(
            "%s: malformed transforms were skipped: %s", path, counts
        )
    return contents


def select_tf_topics(topics: Collection[str], configured_topics: Iterable[str]) -> set[str]:
    """Return those of `topics` that form the tf tree.

    They are `configured_topics`, or by default /tf and /tf_static. A bag without /tf uses its only
    namespaced tf topic instead, together with the matching static topic.
    """
    configured_topics = set(map(normalize_topic_name, configured_topics))
    if configured_topics:
        return configured_topics & set(topics)
    dynamic_topics = ["/tf"]
    if "/tf" not in topics:
        dynamic_topics = sorted(topic for topic in topics if not topic.endswith("_static"))
    if len(dynamic_topics) > 1:
        raise DeepsymError(
            f"there is no /tf, but there are {format_choices(dynamic_topics)}. "
            "Name the tree's topics in `tf_topics`"
        )
    static_topics = [f"{topic}_static" for topic in dynamic_topics]
    return {"/tf_static", *dynamic_topics, *static_topics} & set(topics)


def _get_topic_name(connection: Any) -> str:
    return normalize_topic_name(connection.topic)


def _has_transform_type(connection: Any) -> bool:
    return bool(connection.msgtype.lower().endswith("/tfmessage"))


@lru_cache(maxsize=4)
def _build_typestore(definitions: tuple[tuple[str, str], ...]) -> Any:
    """Return the types for messages without an embedded definition.

    Humble is the last ROS 2 release that records no definitions, so its types take precedence.
    """
    typesys = import_optional("rosbags.typesys", "bags")
    types = {
        **typesys.get_typestore(typesys.Stores.LATEST).fielddefs,
        **typesys.get_typestore(typesys.Stores.ROS2_HUMBLE).fielddefs,
    }
    for name, text in definitions:
        try:
            types |= typesys.get_types_from_msg(text, name)
        except typesys.TypesysError as error:
            raise DeepsymError(
                f"cannot parse the definition of {name}: {str(error).splitlines()[0]}"
            ) from error
    typestore = typesys.get_typestore(typesys.Stores.EMPTY)
    typestore.register(types)
    return typestore


def _decode_messages(
    reader: Any, connections: Sequence[Any], typestore: Any, contents: BagContents
) -> Counter[str]:
    """Add the messages of `connections` to `contents`. Return the skip counts by description."""
    message_count = sum(connection.msgcount for connection in connections)
    if message_count > MAX_ROWS:
        raise DeepsymError(
            f"there are {message_count:,} messages to read, past the limit of {MAX_ROWS:,}"
        )
    skip_counts: Counter[str] = Counter()
    for connection, recorded_time, payload in reader.messages(connections):
        topic = _get_topic_name(connection)
        try:
            if connection.msgtype in reader.typestore.fielddefs:
                message = reader.deserialize(payload, connection.msgtype)
            else:
                message = typestore.deserialize_cdr(payload, connection.msgtype)
        except Exception as error:  # The generated decoders may raise any exception type.
            if not _has_transform_type(connection) or topic.endswith("_static"):
                raise _create_decoding_error(connection, recorded_time, error) from error
            skip_counts[f"undecodable on {topic}"] += 1
            continue
        if not _has_transform_type(connection):
            contents.messages.setdefault(topic, []).append((recorded_time, message))
            continue
        for stamped in message.transforms:
            transform = _convert_transform(
                stamped, recorded_time, is_static=topic.endswith("_static")
            )
            if transform.is_valid:
                contents.transforms.append(transform)
            else:
                skip_counts[f"from {transform.parent!r} to {transform.child!r}"] += 1
    return skip_counts


def _convert_transform(stamped: Any, recorded_time: int, is_static: bool) -> StampedTransform:
    translation, rotation = stamped.transform.translation, stamped.transform.rotation
    pose = (
        translation.x,
        translation.y,
        translation.z,
        rotation.x,
        rotation.y,
        rotation.z,
        rotation.w,
    )
    parent, child = stamped.header.frame_id.lstrip("/"), stamped.child_frame_id.lstrip("/")
    return StampedTransform(recorded_time, get_header_time(stamped), parent, child, pose, is_static)


def _create_decoding_error(connection: Any, recorded_time: int, error: Exception) -> DeepsymError:
    cause = (
        f"the type {error} is unknown" if isinstance(error, KeyError) else str(error).rstrip(".")
    )
    message = (
        f"cannot decode the {connection.msgtype} on {connection.topic} "
        f"at {recorded_time / 1e9:.3f} s: {cause}"
    )
    if not getattr(connection.msgdef, "data", connection.msgdef):
        message += (
            ". The bag does not define this type, so list its .msg files in `message_definitions`"
        )
    return DeepsymError(message)
