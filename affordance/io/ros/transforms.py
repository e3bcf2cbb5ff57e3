"""A time-varying tf tree, which gives any frame's pose in any other. Times are in nanoseconds."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from affordance.data.poses import (
    IDENTITY_POSE,
    compose_poses,
    interpolate_poses,
    invert_poses,
    normalize_poses,
)
from planner.core.errors import DeepsymError

MAX_CHAIN_DEPTH = 100


@dataclass(frozen=True)
class TransformSeries:
    """The poses of one frame in its parent, sorted by time."""

    time: np.ndarray
    """Shape (sample_count,)."""
    parent: np.ndarray
    """The parent frame, shape (sample_count,). It may change, for example on a grasp."""
    pose: np.ndarray
    """Shape (sample_count, 7)."""
    is_static: bool = False

    def find_change_times(self) -> np.ndarray:
        """Return the times at which the pose or the parent differs from the previous sample."""
        has_new_pose = np.any(self.pose[1:] != self.pose[:-1], axis=1)
        has_new_parent = self.parent[1:] != self.parent[:-1]
        return self.time[1:][has_new_pose | has_new_parent]

    def sample_poses(self, times: np.ndarray, max_age_ns: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the parent and the pose at each of `times`. The parent is "" where unknown.

        Samples at most `max_age_ns` apart are interpolated. Otherwise a sample is valid for that
        long. A static transform is valid until it is republished, and its first value also
        applies before its publication.
        """
        previous = np.searchsorted(self.time, times, side="right") - 1
        if self.is_static:
            current = np.maximum(previous, 0)
            return self.parent[current], normalize_poses(self.pose[current])
        following = np.minimum(previous + 1, len(self.time) - 1)
        ages = times - self.time[previous]
        spans = self.time[following] - self.time[previous]
        has_same_parent = self.parent[previous] == self.parent[following]
        is_between = (ages > 0) & (spans > 0) & (spans <= max_age_ns) & has_same_parent
        poses = normalize_poses(self.pose[previous])
        end_poses = normalize_poses(self.pose[following[is_between]])
        fractions = ages[is_between] / spans[is_between]
        poses[is_between] = interpolate_poses(poses[is_between], end_poses, fractions)
        is_known = (previous >= 0) & (ages <= max_age_ns) & np.isfinite(poses).all(axis=1)
        return np.where(is_known, self.parent[previous], ""), poses


@dataclass(frozen=True)
class TransformTree:
    links: Mapping[str, TransformSeries]
    """By child frame."""
    max_age_ns: float

    @cached_property
    def frames(self) -> list[str]:
        parents = {parent for link in self.links.values() for parent in link.parent.tolist()}
        return sorted({*self.links, *parents})

    def find_ancestors(self, frame: str) -> set[str]:
        """Return `frame` and every frame that is its ancestor at some time."""
        ancestors, stack = {frame}, [frame]
        while stack:
            link = self.links.get(stack.pop())
            if link is not None:
                new_parents = set(link.parent.tolist()) - ancestors
                stack += new_parents
                ancestors |= new_parents
        return ancestors

    def compute_poses(self, frame: str, world_frame: str, times: np.ndarray) -> np.ndarray:
        """Return the poses of `frame` in `world_frame`, shape (len(times), 7).

        A row is NaN if no chain of valid transforms connects the two frames at its time.
        """
        roots, poses = self._compute_root_poses(frame, times)
        world_roots, world_poses = self._compute_root_poses(world_frame, times)
        relative_poses = compose_poses(invert_poses(world_poses), poses)
        return np.where((roots == world_roots)[:, None], relative_poses, np.nan)

    def _compute_root_poses(
        self, frame: str, times: np.ndarray, depth: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the highest ancestor that valid links reach at each time, and the pose in it."""
        if depth > MAX_CHAIN_DEPTH:
            raise DeepsymError(
                f"the frames around {frame!r} form a loop, or a chain past the limit of "
                f"{MAX_CHAIN_DEPTH}"
            )
        roots = np.full(len(times), frame, object)
        poses = np.tile(IDENTITY_POSE, (len(times), 1))
        if frame in self.links:
            parents, local_poses = self.links[frame].sample_poses(times, self.max_age_ns)
            for parent in set(parents.tolist()) - {""}:
                mask = parents == parent
                roots[mask], parent_poses = self._compute_root_poses(parent, times[mask], depth + 1)
                poses[mask] = compose_poses(parent_poses, local_poses[mask])
        return roots, poses
