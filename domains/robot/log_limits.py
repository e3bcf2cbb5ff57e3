"""Checking that a log can hold a robot's observations, before the robot moves again."""

from affordance.data.log import Episode, Log
from affordance.data.scene import Scene, get_object_names
from affordance.data.validation import prefix_errors


def check_scene(scene: Scene) -> None:
    """Raise DeepsymError if `scene` is malformed, or exceeds the object or feature size limit."""
    with prefix_errors("a log cannot hold the robot's scene"):
        Log.of([Episode([scene], [])])


def check_latest_step(episode: Episode) -> None:
    """Raise DeepsymError if the last step of `episode` cannot share a log with the previous."""
    previous_objects = {
        name: scene[name] for scene in episode.scenes[:-1] for name in get_object_names(scene)
    }
    scenes = [{**episode.scenes[-2], **previous_objects}, episode.scenes[-1]]
    with prefix_errors(f"a log cannot hold the robot's step {len(episode.actions)}"):
        Log.of([Episode(scenes, episode.actions[-1:], episode.frames[-1:])])
