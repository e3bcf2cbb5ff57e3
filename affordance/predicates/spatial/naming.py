"""The default names and meanings of spatial relations."""

from collections import Counter
from dataclasses import replace

import numpy as np

from affordance.predicates.spatial.relations import SpatialRelation
from affordance.preprocessing.schema import POSITION_FEATURE, FeatureSchema
from affordance.preprocessing.trajectories import Trajectories


def name_relation(
    relation: SpatialRelation,
    step_indices: np.ndarray,
    offsets: np.ndarray,
    trajectories: Trajectories,
    schema: FeatureSchema,
) -> SpatialRelation:
    """Name `relation` after its direction and the skill that most often achieves it.

    Args:
        relation: The unnamed relation.
        step_indices: Shape (placement,). The steps of its placements.
        offsets: Shape (placement, axis). Their offsets, or for a region their positions.
        trajectories: The training data.
        schema: The source of the axis names and of the log's reference frame.
    """
    skill_counts = Counter(trajectories.skill_indices[step_indices].tolist())
    skill = trajectories.skills[skill_counts.most_common(1)[0][0]]
    location = _format_location(relation, np.median(offsets, axis=0), schema)
    if relation.has_reference:
        words = _name_directions(offsets, relation, schema) or ["at"]
        meaning = f"the first is where {skill} leaves it on the second: offset {location}"
    else:
        center = np.nanmedian(trajectories.matrices.values[POSITION_FEATURE], axis=0)
        words = ["region", *_name_directions(offsets - center, relation, schema)]
        meaning = f"it is around {location}, where {skill} leaves it"
    return replace(relation, name="-".join([*words, "by", skill]), meaning=meaning)


def disambiguate_names(relations: list[SpatialRelation]) -> list[SpatialRelation]:
    """Among relations that share a name, rename the one with the least offset "at-by-SKILL"."""
    renamed = list(relations)
    for name in {relation.name for relation in relations if relation.has_reference}:
        distances = {
            index: float(np.linalg.norm(relation.gaussians[0].intercept))
            for index, relation in enumerate(relations)
            if relation.name == name
        }
        if len(distances) > 1:
            nearest = min(distances, key=distances.__getitem__)
            skill = name.partition("-by-")[2]
            renamed[nearest] = replace(relations[nearest], name=f"at-by-{skill}")
    return renamed


def _format_location(relation: SpatialRelation, offset: np.ndarray, schema: FeatureSchema) -> str:
    """Format `offset` in the log's reference frame, to the precision of the relation's std."""
    gaussian = relation.gaussians[0]
    log_frame_std = np.linalg.norm(schema.to_log_frame(np.diag(gaussian.std)), axis=0)
    values = replace(gaussian, std=log_frame_std).format_coordinates(schema.to_log_frame(offset))
    return ", ".join(f"{axis} {value}" for axis, value in zip(schema.axes, values, strict=True))


def _name_directions(
    offsets: np.ndarray, relation: SpatialRelation, schema: FeatureSchema
) -> list[str]:
    """Return a word for each axis, last first, on which nearly all `offsets` have one sign."""
    lower_bounds, upper_bounds = np.quantile(offsets, [0.1, 0.9], axis=0)
    margin = 2 * relation.gaussians[0].std.max()
    axes = schema.get_component_names(POSITION_FEATURE)
    vertical_axis = axes[2] if len(axes) == 3 else "z"
    words = []
    for axis, lower, upper in zip(axes, lower_bounds, upper_bounds, strict=True):
        if lower > margin:
            words.append("above" if axis == vertical_axis else f"plus-{axis}")
        elif upper < -margin:
            words.append("below" if axis == vertical_axis else f"minus-{axis}")
    return words[::-1]
