"""Copying an observation, since a robot may reuse its dictionaries and arrays between calls."""

from collections.abc import Mapping
from copy import copy
from typing import Any

from affordance.data.scene import Scene, get_object_names
from affordance.data.synchronous import check_synchronous_result


def copy_scene(scene: Scene) -> Scene:
    """Return a copy of `scene`, down to its feature values.

    Raises:
        DeepsymError: If `scene` is not a mapping from object names.
    """
    check_synchronous_result("observe", scene)
    get_object_names(scene)  # Validates the type and the keys.
    return {name: _copy_entry(entry) for name, entry in scene.items()}


def _copy_entry(entry: Any) -> Any:
    if isinstance(entry, Mapping):
        return {feature: copy(value) for feature, value in entry.items()}
    return copy(entry)
