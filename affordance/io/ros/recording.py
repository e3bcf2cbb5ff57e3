"""One recording on one clock: its tf tree, and the messages on selected topics."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

import numpy as np

from affordance.data.scene import format_choices
from affordance.io.ros.bag_messages import (
    BagContents,
    StampedTransform,
    get_header_time,
    normalize_topic_name,
)
from affordance.io.ros.topic_fields import Topic
from affordance.io.ros.transforms import TransformSeries, TransformTree
from planner.core.errors import DeepsymError

BAG_SUFFIXES = (".bag", ".mcap", ".db3")
_OFFSET_WINDOW_RADIUS = 10
"""How many stamped messages on either side of an unstamped one estimate its clock offset."""


@dataclass(frozen=True)
class Recording:
    tree: TransformTree
    topics: Mapping[str, Topic]
    available_topics: Sequence[str]
    """All topics of the bag outside the tf tree, whether or not they were decoded."""

    def get_topic(self, name: str) -> Topic:
        topic = self.topics.get(normalize_topic_name(name))
        if topic is None:
            choices = format_choices(self.available_topics)
            raise DeepsymError(f"there are no messages on {name!r}. The topics are: {choices}")
        return topic

    def format_contents(self) -> str:
        """List the frames and topics, for an error message."""
        return (
            f"Its tf frames are: {format_choices(self.tree.frames)}. "
            f"Its other topics are: {format_choices(self.available_topics)}"
        )


def is_bag(path: Path) -> bool:
    return path.suffix.lower() in BAG_SUFFIXES or (path / "metadata.yaml").is_file()


def build_recording(
    contents: BagContents, clock: str = "recorded", max_age_seconds: float = 1.0
) -> Recording:
    """Sort the transforms and messages of `contents` by one clock.

    Args:
        contents: The decoded bag.
        clock: "recorded" for the time when a message reached the bag, or "header" for its stamp.
        max_age_seconds: For how long a dynamic transform stays valid.
    """
    transforms = _drop_spurious_loops(contents.transforms)
    clock_offsets = _compute_clock_offsets(transforms, contents)

    def get_time(recorded_time: int, header_time: int) -> int:
        if clock != "header":
            return recorded_time
        return header_time or _estimate_header_time(recorded_time, clock_offsets)

    samples_by_link = defaultdict(list)
    for transform in transforms:
        # A static transform applies from its publication. tf ignores its often arbitrary stamp.
        header_time = 0 if transform.is_static else transform.header_time
        sample = (get_time(transform.recorded_time, header_time), transform.parent, transform.pose)
        samples_by_link[transform.is_static, transform.child].append(sample)
    links = {}
    # Static series come first, so that a dynamic series of the same frame replaces them.
    for (is_static, child), samples in sorted(samples_by_link.items(), reverse=True):
        samples.sort(key=lambda sample: sample[0])
        times, parents, poses = map(np.array, zip(*samples, strict=True))
        links[child] = TransformSeries(times, parents, poses, is_static)

    topics = {}
    for topic, messages in contents.messages.items():
        times = np.array([get_time(time, get_header_time(message)) for time, message in messages])
        order = np.argsort(times, kind="stable")
        topics[topic] = Topic(times[order], [messages[index][1] for index in order])
    tree = TransformTree(links, max_age_seconds * 1e9)
    return Recording(tree, topics, sorted(contents.other_topics))


def _drop_spurious_loops(transforms: list[StampedTransform]) -> list[StampedTransform]:
    """Break each loop of frames in which exactly one edge is dynamic and published only once."""
    edge_counts = Counter(transform.edge for transform in transforms)
    static_edges = {transform.edge for transform in transforms if transform.is_static}
    sorter: TopologicalSorter[str] = TopologicalSorter()
    for parent, child in edge_counts:
        sorter.add(child, parent)
    try:
        sorter.prepare()
    except CycleError as error:
        loop_edges = pairwise(error.args[1])
        edges = [edge for edge in loop_edges if edge_counts[edge] == 1 and edge not in static_edges]
        if len(edges) == 1:
            logging.getLogger("deepsym").warning(
                "a transform from %r to %r was skipped: it closes a loop", *edges[0]
            )
            remaining = [transform for transform in transforms if transform.edge != edges[0]]
            return _drop_spurious_loops(remaining)
    return transforms


def _compute_clock_offsets(transforms: list[StampedTransform], contents: BagContents) -> np.ndarray:
    """Return sorted rows of (recorded time, header time - recorded time) in nanoseconds.

    They come from the dynamic transforms, or from the other messages if there are none.
    """
    time_pairs = [
        (transform.recorded_time, transform.header_time)
        for transform in transforms
        if not transform.is_static
    ]
    if not time_pairs:
        for messages in contents.messages.values():
            time_pairs += [(time, get_header_time(message)) for time, message in messages]
    offsets = sorted((time, header_time - time) for time, header_time in time_pairs if header_time)
    return np.array(offsets, int).reshape(-1, 2)


def _estimate_header_time(recorded_time: int, clock_offsets: np.ndarray) -> int:
    """Return `recorded_time` plus the median clock offset of the neighboring stamped messages."""
    if not len(clock_offsets):
        return recorded_time
    index = int(np.searchsorted(clock_offsets[:, 0], recorded_time))
    window = slice(max(index - _OFFSET_WINDOW_RADIUS, 0), index + _OFFSET_WINDOW_RADIUS)
    offsets = np.sort(clock_offsets[window, 1])
    return recorded_time + int(offsets[len(offsets) // 2])
