"""How exactly skills position an object in each learned relation, and how exactly a level change
moves it.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from affordance.clustering.linear_gaussian import MIN_CLUSTER_SIZE
from affordance.data.roles import NON_ARGUMENT
from affordance.predicates.fluents import FluentClassifiers, FluentValues
from affordance.predicates.spatial.relations import (
    NO_RELATION,
    SpatialRelation,
    compute_relative_positions,
)
from affordance.preprocessing.schema import HEADING_FEATURE, POSITION_FEATURE
from affordance.preprocessing.trajectories import Trajectories
from affordance.verification.tolerances import (
    REJECTION_SIGMAS,
    compute_consecutive_differences,
    estimate_outcome_tolerance,
)

MIN_TIGHTENING_FACTOR = 3.0
"""An alternative explanation of a relation's offsets replaces the learned one if it is this much
tighter.
"""


@dataclass(frozen=True)
class RelationTolerance:
    """Tolerances per axis for the offset from the reference object, or for the world position in a
    region.

    Attributes:
        learned: The spread of the offsets that the predicate treats as equal.
        required: The spread that remains given the action. It is smaller where the predicate
            conflates positions that the skill tells apart, such as two slots of one holder.
        uses_heading: Whether `required` applies in the frame of the reference object's heading.
    """

    learned: np.ndarray
    required: np.ndarray
    uses_heading: bool = False

    @property
    def is_conflating(self) -> bool:
        return bool(
            np.linalg.norm(self.learned) > MIN_TIGHTENING_FACTOR * np.linalg.norm(self.required)
        )


def rotate_into_heading(offsets: np.ndarray, headings: np.ndarray) -> np.ndarray:
    """Express `offsets`, of shape (..., axis), in frames whose `headings` are (cos, sin), of shape
    (..., 2).
    """
    cos, sin = headings[..., 0], headings[..., 1]
    rotated = offsets.copy()
    rotated[..., 0] = cos * offsets[..., 0] + sin * offsets[..., 1]
    rotated[..., 1] = cos * offsets[..., 1] - sin * offsets[..., 0]
    return rotated


def estimate_relation_tolerances(
    trajectories: Trajectories,
    fluents: FluentClassifiers,
    fluent_values: FluentValues,
    is_horizontal: np.ndarray,
) -> Iterator[RelationTolerance]:
    """Yield the tolerances of each of `fluents.places`."""
    before, after = trajectories.step_scenes, trajectories.step_scenes + 1
    has_arrived = (
        fluent_values.relation_indices[before] != fluent_values.relation_indices[after]
    ) | (fluent_values.reference_indices[before] != fluent_values.reference_indices[after])
    has_arrived &= trajectories.detect_changes(POSITION_FEATURE)
    static_features = fluents.static_scaler.transform(trajectories.matrices)
    for index, relation in enumerate(fluents.relations):
        steps, object_indices = np.nonzero(
            has_arrived & (fluent_values.relation_indices[after] == index)
        )
        if len(steps) < MIN_CLUSTER_SIZE:
            tolerance = REJECTION_SIGMAS * np.max([mode.std for mode in relation.gaussians], axis=0)
            yield RelationTolerance(tolerance, tolerance)
        else:
            references = fluent_values.reference_indices[after[steps], object_indices]
            yield _estimate_relation_tolerance(
                trajectories,
                relation,
                static_features,
                (steps, object_indices, references),
                is_horizontal,
            )


def _estimate_relation_tolerance(
    trajectories: Trajectories,
    relation: SpatialRelation,
    static_features: np.ndarray,
    arrivals: tuple[np.ndarray, ...],
    is_horizontal: np.ndarray,
) -> RelationTolerance:
    """`arrivals` holds the step, object and reference object of each move into `relation`."""
    steps, object_indices, references = arrivals
    values = trajectories.matrices.values
    rows, reference_rows = (
        trajectories.rows_after[steps, object_indices],
        trajectories.rows_after[steps, references],
    )
    covariates, offsets = compute_relative_positions(
        values[POSITION_FEATURE], static_features, rows, reference_rows
    )
    residuals = offsets - relation.gaussians[0].predict_mean(covariates)
    learned = estimate_outcome_tolerance(residuals)

    skills = trajectories.skill_indices[steps]
    candidates = [(_estimate_per_skill(residuals, skills), False)]
    if (
        relation.has_reference
        and HEADING_FEATURE in values
        and is_horizontal.sum() == 2
        and not np.isnan(values[HEADING_FEATURE][reference_rows]).any()
    ):
        candidates.append(
            (
                _estimate_per_skill(
                    rotate_into_heading(offsets, values[HEADING_FEATURE][reference_rows]), skills
                ),
                True,
            )
        )

    roles = trajectories.argument_indices[steps]
    is_other_argument = (roles != NON_ARGUMENT) & (
        np.arange(roles.shape[1]) != object_indices[:, None]
    )
    has_midpoint = is_other_argument.sum(axis=1) > 1
    if has_midpoint.mean() > 0.5:
        scenes = values[POSITION_FEATURE][trajectories.rows_after[steps[has_midpoint]]]
        midpoints = np.mean(scenes, axis=1, where=is_other_argument[has_midpoint, :, None])
        candidates.append(
            (
                estimate_outcome_tolerance(
                    values[POSITION_FEATURE][rows[has_midpoint]] - midpoints
                ),
                False,
            )
        )

    # Repeats of an action on the same objects show its scatter, whatever rule determines its
    # target.
    action_ids = np.column_stack(
        [
            trajectories.episode_indices[trajectories.step_scenes[steps]],
            skills,
            object_indices,
            references,
            roles,
        ]
    )
    repeat_differences = compute_consecutive_differences(offsets, action_ids)
    if len(repeat_differences) >= MIN_CLUSTER_SIZE:
        candidates.append(
            (
                estimate_outcome_tolerance(np.vstack([repeat_differences, -repeat_differences])),
                False,
            )
        )

    tightest, uses_heading = min(
        candidates, key=lambda candidate: np.linalg.norm(candidate[0][is_horizontal])
    )
    if np.linalg.norm(learned[is_horizontal]) > MIN_TIGHTENING_FACTOR * np.linalg.norm(
        tightest[is_horizontal]
    ):
        return RelationTolerance(learned, np.where(is_horizontal, tightest, learned), uses_heading)
    return RelationTolerance(learned, learned)


def _estimate_per_skill(offsets: np.ndarray, skills: np.ndarray) -> np.ndarray:
    """Return the tolerance of the least exact skill that has enough samples, or else of all samples
    together.
    """
    groups = [offsets[skills == skill] for skill in np.unique(skills)]
    sampled_groups = [group for group in groups if len(group) >= MIN_CLUSTER_SIZE] or [offsets]
    return np.max([estimate_outcome_tolerance(group) for group in sampled_groups], axis=0)


def estimate_level_shift_tolerances(
    trajectories: Trajectories, fluents: FluentClassifiers, fluent_values: FluentValues
) -> dict[int, np.ndarray]:
    """Return, for each type that a level change moves, the spread per axis of that displacement."""
    tolerances: dict[int, np.ndarray] = {}
    shifts, object_types = (
        trajectories.compute_differences(POSITION_FEATURE),
        trajectories.matrices.object_types[trajectories.rows_before],
    )
    is_unplaced = (fluent_values.relation_indices[trajectories.step_scenes] == NO_RELATION) & (
        fluent_values.relation_indices[trajectories.step_scenes + 1] == NO_RELATION
    )
    for discretizer, levels in zip(fluents.discretizers, fluent_values.value_indices, strict=True):
        for index, level in enumerate(discretizer.discrete_values):
            is_entered = (levels[trajectories.step_scenes] != index) & (
                levels[trajectories.step_scenes + 1] == index
            )
            is_entered &= is_unplaced & ~np.isnan(shifts[..., 0]) & level.typical_displacement.any()
            for object_type in np.unique(object_types[is_entered]).tolist():
                tolerance = estimate_outcome_tolerance(
                    shifts[is_entered & (object_types == object_type)]
                )
                tolerances[object_type] = np.maximum(tolerances.get(object_type, 0), tolerance)
    return tolerances
