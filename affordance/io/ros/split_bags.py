"""Recordings that were split into numbered files, such as `run_0.mcap` and `run_1.mcap`."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from affordance.io.ros.bag_messages import BagContents, StampedTransform

_SPLIT_NAME_PATTERN = re.compile(r"(?P<prefix>.*?)(?:_?\d{4}(?:-\d\d){5})?_(?P<index>\d+)")
"""ROS 1 puts each part's own date and time before its index."""


def join_split_bags(
    paths: Sequence[Path], read_contents: Callable[[Path], BagContents], max_gap_seconds: float
) -> Iterator[tuple[Path, BagContents]]:
    """Yield the first path and the contents of each continuous recording.

    A later part inherits the static transforms of the previous part, since a recorder may write
    them only once.

    Args:
        paths: The bags, in natural order.
        read_contents: Decodes one bag.
        max_gap_seconds: The longest gap between two parts that are joined into one recording.
    """
    first_path, recording = paths[0], read_contents(paths[0])
    for previous_path, path in pairwise(paths):
        contents = read_contents(path)
        index_step = _compute_index_step(previous_path, path)
        gap_seconds = (contents.start_time - recording.end_time) / 1e9
        is_later = (
            contents.start_time > recording.start_time and contents.end_time > recording.end_time
        )
        if index_step == 1 and is_later and abs(gap_seconds) <= max_gap_seconds:
            _extend_recording(recording, contents)
            continue
        if index_step > 0 and is_later:
            contents.transforms += _find_inherited_transforms(recording, contents)
        yield first_path, recording
        first_path, recording = path, contents
    yield first_path, recording


def _compute_index_step(previous_path: Path, path: Path) -> int:
    """Return by how much the split index grows, or 0 if the two are not files of one series."""
    first = _SPLIT_NAME_PATTERN.fullmatch(previous_path.stem)
    second = _SPLIT_NAME_PATTERN.fullmatch(path.stem)
    if not first or not second or path.is_dir() or previous_path.parent != path.parent:
        return 0
    return int(second["index"]) - int(first["index"]) if first["prefix"] == second["prefix"] else 0


def _extend_recording(recording: BagContents, part: BagContents) -> None:
    recording.end_time = part.end_time
    recording.transforms += part.transforms
    recording.other_topics |= part.other_topics
    for topic, messages in part.messages.items():
        recording.messages.setdefault(topic, []).extend(messages)


def _find_inherited_transforms(earlier: BagContents, later: BagContents) -> list[StampedTransform]:
    """Return the last static transform in `earlier` of each frame that `later` does not publish."""
    published_frames = {transform.child for transform in later.transforms}
    latest = {
        transform.child: transform
        for transform in earlier.transforms
        if transform.is_static and transform.child not in published_frames
    }
    return [replace(transform, recorded_time=later.start_time) for transform in latest.values()]
