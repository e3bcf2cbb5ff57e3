"""Recording a PyBullet environment as an animated GIF."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from affordance.data.atomic_write import replace_atomically
from domains.simulation.environment import PyBulletEnvironment
from domains.simulation.panda import ARM_JOINTS, FINGER_JOINTS
from planner.core.errors import DeepsymError, import_optional

IMAGE_SIZE = (480, 360)
"""Width and height, in pixels."""
SUPERSAMPLING_FACTOR = 1.5
CAMERA_POSITION = (1.38, -0.66, 0.58)
CAMERA_TARGET = (0.42, 0.0, 0.2)
FIELD_OF_VIEW_DEGREES = 36
FRAME_SECONDS = 0.08
LAST_FRAME_SECONDS = 2.0
MAX_FRAMES = 120

_JOINTS = ARM_JOINTS + FINGER_JOINTS


class _Snapshot(NamedTuple):
    poses: dict[int, Any]
    """The position and the quaternion of each object, by body id."""
    joint_positions: list[float]


@contextmanager
def filming(cell: PyBulletEnvironment, path: str | os.PathLike[str]) -> Iterator[None]:
    """Save a GIF of the environment `cell` during the block, which must not set up a new scene.

    The frames are rendered when the block ends. A long run is subsampled to MAX_FRAMES, which
    bounds the rendering time.
    """
    image_module = import_optional("PIL.Image", "sim")
    if not cell.drawn:
        raise DeepsymError("to film a world, open it with drawn=True")
    snapshots = [_take_snapshot(cell)]
    start_time = cell.clock

    def record_snapshot() -> None:
        if cell.clock >= start_time + len(snapshots) * FRAME_SECONDS:
            snapshots.append(_take_snapshot(cell))

    step_callbacks = cell.step_callbacks
    step_callbacks.append(record_snapshot)
    try:
        yield
    finally:
        step_callbacks.remove(record_snapshot)
    if step_callbacks is not cell.step_callbacks:
        raise DeepsymError(
            "a new scene was set up while filming: call reset or task before filming starts"
        )
    snapshots.append(_take_snapshot(cell))
    images = []
    for index in np.linspace(0, len(snapshots) - 1, min(len(snapshots), MAX_FRAMES)).round():
        _restore_snapshot(cell, snapshots[int(index)])
        images.append(_render_image(cell, image_module))
    _write_gif(images, path, image_module)


def _write_gif(images: list[Any], path: str | os.PathLike[str], image_module: Any) -> None:
    # With a palette for each frame, the static background would flicker.
    sample_images = images[:: len(images) // 4 + 1] + images[-1:]
    sample = image_module.fromarray(np.concatenate(sample_images))
    palette = sample.quantize(255, image_module.Quantize.MAXCOVERAGE, kmeans=1)
    first_frame, *other_frames = (
        image.quantize(palette=palette, dither=image_module.Dither.NONE) for image in images
    )
    durations_ms = [1000 * FRAME_SECONDS] * len(other_frames) + [1000 * LAST_FRAME_SECONDS]
    with replace_atomically(path) as temporary_path:
        first_frame.save(
            temporary_path,
            format="GIF",
            save_all=True,
            append_images=other_frames,
            duration=durations_ms,
            loop=0,
        )


def _take_snapshot(environment: PyBulletEnvironment) -> _Snapshot:
    physics = environment.physics
    poses = {
        body.id: physics.getBasePositionAndOrientation(body.id)
        for body in environment.bodies.values()
    }
    joint_states = physics.getJointStates(environment.arm.id, _JOINTS)
    return _Snapshot(poses, [state[0] for state in joint_states])


def _restore_snapshot(environment: PyBulletEnvironment, snapshot: _Snapshot) -> None:
    for body_id, pose in snapshot.poses.items():
        environment.physics.resetBasePositionAndOrientation(body_id, *pose)
    for joint, position in zip(_JOINTS, snapshot.joint_positions, strict=True):
        environment.physics.resetJointState(environment.arm.id, joint, position)


def _render_image(environment: PyBulletEnvironment, image_module: Any) -> Any:
    physics = environment.physics
    width, height = (round(side * SUPERSAMPLING_FACTOR) for side in IMAGE_SIZE)
    rgba = physics.getCameraImage(
        width,
        height,
        physics.computeViewMatrix(CAMERA_POSITION, CAMERA_TARGET, (0, 0, 1)),
        physics.computeProjectionMatrixFOV(FIELD_OF_VIEW_DEGREES, width / height, 0.2, 4),
        lightDirection=(0.9, -0.3, 1.6),
        lightAmbientCoeff=0.55,
        lightDiffuseCoeff=0.5,
        lightSpecularCoeff=0.05,
        renderer=physics.ER_TINY_RENDERER,
        flags=physics.ER_NO_SEGMENTATION_MASK,
    )[2]
    rgb = np.asarray(rgba, np.uint8).reshape(height, width, 4)[..., :3]
    return image_module.fromarray(rgb).resize(IMAGE_SIZE, image_module.Resampling.LANCZOS)
