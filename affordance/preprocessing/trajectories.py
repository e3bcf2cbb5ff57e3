"""Each object's features over its episode, with dropouts and tracking outliers imputed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from affordance.data.log import Log
from affordance.data.roles import NON_ARGUMENT, compute_argument_indices, compute_role_ids
from affordance.preprocessing.missing_values import (
    Imputation,
    MissingValueDetector,
    find_nearest_observed_rows,
    impute_dropouts,
)
from affordance.preprocessing.schema import POSITION_FEATURE, FeatureMatrices, FeatureSchema

CHANGE_THRESHOLD_STDS = 5.0
"""A difference between two readings is a change beyond this many of its standard deviations."""
MIN_RELATIVE_RESOLUTION = 1e-3
"""No sensor is assumed to resolve less than this fraction of its feature's range."""
MAX_WORKSPACE_DISTANCE_RATIO = 3.0
"""The workspace extends this many widths beyond the region that holds most positions."""
MIN_CAUSAL_CHANGE_RATE = 0.05
"""In a context with a higher change rate, a change is real even if the next action reverts it."""
MAX_STATIC_CHANGE_RATE = 0.005
"""A feature that changes in a smaller fraction of the steps needs one reading in an episode."""
MIN_RESTING_SAMPLE_COUNT = 30
"""The observations of non-arguments that are needed to estimate the sensor noise from them."""
MIN_COMMON_VALUE_FRACTION = 0.02
HALF_NORMAL_LOWER_QUARTILE = 0.3186
"""The lower quartile of the absolute value of a standard normal variable."""


@dataclass(frozen=True)
class Trajectories:
    """A preprocessed log. Step `t` leads from scene `step_scenes[t]` to the next scene.

    Attributes:
        matrices: The encoded observations.
        episode_indices: Shape (scene,).
        step_scenes: Shape (step,).
        skills: The skills' names, sorted.
        skill_indices: Shape (step,). Indices into `skills`.
        argument_indices: Shape (step, object). Which argument an object is, or NON_ARGUMENT.
        sensor_std: Each feature's std at rest, of shape (component,). Images have none.
    """

    matrices: FeatureMatrices
    episode_indices: np.ndarray
    step_scenes: np.ndarray
    skills: tuple[str, ...]
    skill_indices: np.ndarray
    argument_indices: np.ndarray
    sensor_std: Mapping[str, np.ndarray]

    @property
    def rows_before(self) -> np.ndarray:
        """Shape (step, object). The rows of the observations before each step."""
        return self.matrices.rows[self.step_scenes]

    @property
    def rows_after(self) -> np.ndarray:
        """Shape (step, object). The rows of the observations after each step."""
        return self.matrices.rows[self.step_scenes + 1]

    def compute_differences(self, feature: str) -> np.ndarray:
        """Return the change in `feature`, of shape (step, object, component)."""
        values = self.matrices.values[feature]
        return values[self.rows_after] - values[self.rows_before]

    def detect_changes(self, feature: str) -> np.ndarray:
        """Return a mask, of shape (step, object), of the changes that exceed the sensor noise."""
        return exceeds_noise(self.compute_differences(feature), self.sensor_std[feature])

    def compute_context_ids(self) -> np.ndarray:
        """Return an identifier (step, object) of the skill, argument index and object type."""
        type_count = self.matrices.object_types.max() + 1
        role_ids = compute_role_ids(self.skill_indices, self.argument_indices)
        return role_ids * type_count + self.matrices.object_types[self.rows_before]

    def select_steps(self, selection: np.ndarray) -> "Trajectories":
        """Return the steps that the mask or index array `selection` selects. All scenes stay."""
        return replace(
            self,
            step_scenes=self.step_scenes[selection],
            skill_indices=self.skill_indices[selection],
            argument_indices=self.argument_indices[selection],
        )


def preprocess_log(log: Log, schema: FeatureSchema) -> Trajectories:
    """Encode `log`, estimate its sensor noise, and impute unreliable observations."""
    imputation = MissingValueDetector(log).impute(schema.sentinel_values)
    return _build_trajectories(log, schema, imputation)


def infer_schema_and_preprocess(log: Log) -> tuple[FeatureSchema, Trajectories]:
    """Return the schema of `log` and the result of `preprocess_log`, from a single imputation."""
    imputation = impute_dropouts(log)
    schema = FeatureSchema.from_imputation(log, imputation)
    return schema, _build_trajectories(log, schema, imputation)


def _build_trajectories(log: Log, schema: FeatureSchema, imputation: Imputation) -> Trajectories:
    matrices = schema.encode(imputation.forward_filled)
    trajectories = _index_steps(log, matrices)

    sensor_std = {}
    for feature, values in matrices.values.items():
        if schema.is_image(feature) or feature in schema.effect_features:
            continue
        columns = schema.get_source_columns(feature)
        sensor_std[feature] = estimate_sensor_std(
            mask_outside_workspace(values) if feature == POSITION_FEATURE else values,
            trajectories,
            is_exact=feature in schema.categories,
            is_imputed=_mark_rows(imputation.imputed_rows, columns, matrices),
        )
    trajectories = replace(trajectories, sensor_std=sensor_std)

    is_ambiguous = _find_ambiguous_imputations(trajectories, schema, imputation)
    is_reliable = (matrices.rows >= 0) & ~is_ambiguous
    for feature in sensor_std:
        is_reliable &= ~_find_outliers(trajectories, feature)
    return _forward_fill_objects(trajectories, is_reliable)


def exceeds_noise(differences: np.ndarray, sensor_std: np.ndarray) -> np.ndarray:
    """Return whether any component of `differences` (..., component) is a significant change."""
    return (np.abs(differences) > CHANGE_THRESHOLD_STDS * np.sqrt(2) * sensor_std).any(axis=-1)


def mask_outside_workspace(positions: np.ndarray) -> np.ndarray:
    """Return `positions` (row, axis) with NaN for those far from the rest.

    One object that rolls away must not determine the scale.
    """
    lower, upper = np.nanquantile(positions, [0.1, 0.9], axis=0)
    margin = MAX_WORKSPACE_DISTANCE_RATIO * (upper - lower).max() or np.inf
    is_outside = (positions < lower - margin) | (positions > upper + margin)
    return np.where(is_outside.any(axis=1, keepdims=True), np.nan, positions)


def estimate_sensor_std(
    values: np.ndarray,
    trajectories: Trajectories,
    is_exact: bool = False,
    is_imputed: np.ndarray | None = None,
) -> np.ndarray:
    """Estimate each component's noise from the objects that are not arguments of the action.

    Args:
        values: Shape (row, component).
        trajectories: The steps over which to take differences.
        is_exact: Whether the values are free of noise, so that the lower bound applies.
        is_imputed: Shape (row,). Imputed rows, which are copies and show no noise.
    """
    known_values = values[~np.isnan(values[:, 0])]
    central_range = np.ptp(np.quantile(known_values, [0.005, 0.995], axis=0), axis=0).max()
    value_range = central_range or np.ptp(known_values, axis=0).max() or 1.0
    min_std = np.full(values.shape[1], MIN_RELATIVE_RESOLUTION * value_range / 2)
    if is_exact:
        return min_std

    rows_before, rows_after = trajectories.rows_before, trajectories.rows_after
    deviations = np.abs(values[rows_after] - values[rows_before]) / np.sqrt(2)
    if is_imputed is not None:
        deviations[is_imputed[rows_after]] = np.nan
    is_known = ~np.isnan(deviations[..., 0])
    is_resting = (trajectories.argument_indices == NON_ARGUMENT) & is_known
    if is_resting.sum() < MIN_RESTING_SAMPLE_COUNT:
        # Without resting objects for comparison, the upper bound keeps real changes detectable.
        return np.clip(_estimate_robust_std(deviations[is_known]), min_std, 4 * min_std)

    object_types = trajectories.matrices.object_types[rows_before]
    type_stds = np.array(
        [
            _estimate_robust_std(deviations[is_resting & (object_types == object_type)])
            for object_type in np.unique(object_types[is_resting])
        ]
    )
    # A type that changes at nearly every step gives no information about the sensor.
    largest_stds = type_stds.max(axis=1)
    is_plausible = largest_stds <= max(0.01 * value_range, largest_stds.min())
    return np.maximum(type_stds[is_plausible].max(axis=0), min_std)


def detect_joint_motion(
    displacements: np.ndarray, has_moved: np.ndarray, sensor_std: np.ndarray
) -> np.ndarray:
    """Return a mask (step, object, object) of the distinct objects with equal displacements.

    Args:
        displacements: Shape (step, object, axis).
        has_moved: Shape (step, object).
        sensor_std: Shape (axis,).
    """
    is_distinct = ~np.eye(has_moved.shape[1], dtype=bool)
    is_joint = has_moved[:, :, None] & has_moved[:, None, :] & is_distinct
    steps, first, second = np.nonzero(is_joint)
    lengths = np.linalg.norm(displacements[steps, first], axis=-1)
    errors = np.linalg.norm(displacements[steps, first] - displacements[steps, second], axis=-1)
    tolerances = CHANGE_THRESHOLD_STDS * 2 * sensor_std.max() + 0.02 * lengths
    is_joint[steps, first, second] = errors < np.minimum(tolerances, lengths / 2)
    return is_joint


def _index_steps(log: Log, matrices: FeatureMatrices) -> Trajectories:
    """Return all the steps of `log`, as yet without `sensor_std`."""
    step_scenes = np.flatnonzero(list(map(bool, log.actions)))
    actions = [action for action in log.actions if action]
    skills = tuple(sorted({action[0] for action in actions}))
    object_names = [log.objects[episode_index] for episode_index in log.episode[step_scenes]]
    return Trajectories(
        matrices=matrices,
        episode_indices=log.episode,
        step_scenes=step_scenes,
        skills=skills,
        skill_indices=np.searchsorted(skills, [action[0] for action in actions]),
        argument_indices=compute_argument_indices(object_names, actions, matrices.rows.shape[1]),
        sensor_std={},
    )


def _estimate_robust_std(deviations: np.ndarray) -> np.ndarray:
    """Return the std behind absolute `deviations` (sample, component), ignoring real changes."""
    if not len(deviations):
        return np.zeros(deviations.shape[1])
    initial_std = np.quantile(deviations, 0.25, axis=0) / HALF_NORMAL_LOWER_QUARTILE
    # A quantized sensor often repeats a value exactly, which hides its noise from a quantile.
    quantum = np.where(deviations > 0, deviations, np.inf).min(axis=0)
    quantum_fractions = np.isclose(deviations, quantum, rtol=0.01, atol=0).mean(axis=0)
    is_quantized = (quantum_fractions > 0.25) & (deviations.max(axis=0) > 8 * quantum)
    initial_std = np.where(is_quantized, np.maximum(initial_std, quantum), initial_std)
    inliers = deviations[(deviations <= 4 * initial_std).all(axis=1)]
    return np.sqrt((inliers**2).mean(axis=0)) if len(inliers) else initial_std


def _mark_rows(
    rows_by_column: Mapping[str, np.ndarray], columns: Sequence[str], matrices: FeatureMatrices
) -> np.ndarray:
    """Return a mask, of shape (row,), of the rows that are listed for any of `columns`."""
    is_listed = np.zeros(len(matrices.object_types), bool)
    for column in rows_by_column.keys() & set(columns):
        is_listed[rows_by_column[column]] = True
    return is_listed


def _find_ambiguous_imputations(
    trajectories: Trajectories, schema: FeatureSchema, imputation: Imputation
) -> np.ndarray:
    """Return a mask (scene, object) of the observations whose dropout may hide a change."""
    matrices = trajectories.matrices
    is_ambiguous = np.zeros(len(matrices.object_types), bool)
    if imputation.imputed_rows:
        backward_values = schema.encode(imputation.backward_filled).values
        for feature, sensor_std in trajectories.sensor_std.items():
            differences = backward_values[feature] - matrices.values[feature]
            is_ambiguous |= exceeds_noise(differences, sensor_std)
            if trajectories.detect_changes(feature).any(axis=1).mean() > MAX_STATIC_CHANGE_RATE:
                columns = schema.get_source_columns(feature)
                is_ambiguous |= _mark_rows(imputation.one_sided_rows, columns, matrices)
    return is_ambiguous[matrices.rows]


def _find_outliers(trajectories: Trajectories, feature: str) -> np.ndarray:
    """Return a mask (scene, object) of the jumps that revert at the next observation.

    A jump is kept if both the action before it and the one after it are known to cause changes.
    """
    sensor_std = trajectories.sensor_std[feature]
    differences = trajectories.compute_differences(feature)
    has_changed = trajectories.detect_changes(feature)
    context_ids = trajectories.compute_context_ids()
    is_known = ~np.isnan(differences[..., 0])
    sample_counts = np.bincount(context_ids[is_known], minlength=context_ids.max() + 1)
    change_counts = np.bincount(context_ids[has_changed], minlength=len(sample_counts))
    change_rates = change_counts / np.maximum(sample_counts, 1)
    is_caused = change_rates[context_ids] > MIN_CAUSAL_CHANGE_RATE
    if feature == POSITION_FEATURE:
        is_caused |= detect_joint_motion(differences, has_changed, sensor_std).any(axis=2)
    else:
        # A switch can toggle twice in a rare context, but an outlier does not have a common value.
        is_caused |= _find_changes_to_common_values(trajectories, feature, has_changed)

    has_net_change = exceeds_noise(differences[:-1] + differences[1:], sensor_std)
    is_reverted = has_changed[:-1] & has_changed[1:] & ~has_net_change
    is_explained = is_caused[:-1] & is_caused[1:]
    is_consecutive = (np.diff(trajectories.step_scenes) == 1)[:, None]
    is_outlier = np.zeros(trajectories.matrices.rows.shape, bool)
    is_outlier[trajectories.step_scenes[1:]] = is_reverted & ~is_explained & is_consecutive
    return is_outlier


def _find_changes_to_common_values(
    trajectories: Trajectories, feature: str, has_changed: np.ndarray
) -> np.ndarray:
    """Return a mask (step, object) of the arguments that change to a frequently observed value."""
    values, sensor_std = trajectories.matrices.values[feature], trajectories.sensor_std[feature]
    known_values = values[trajectories.matrices.has_feature(feature)]
    sample = known_values[:: len(known_values) // 500 + 1]
    is_changed_argument = has_changed & (trajectories.argument_indices != NON_ARGUMENT)
    is_common = np.zeros_like(has_changed)
    is_common[is_changed_argument] = [
        (~exceeds_noise(sample - value, sensor_std)).mean() > MIN_COMMON_VALUE_FRACTION
        for value in values[trajectories.rows_after[is_changed_argument]]
    ]
    return is_common


def _forward_fill_objects(trajectories: Trajectories, is_reliable: np.ndarray) -> Trajectories:
    """Replace unreliable observations by the latest reliable one, or else by the next.

    Steps are dropped where that might hide the action's effect. `is_reliable` has shape
    (scene, object).
    """
    matrices = trajectories.matrices
    previous_rows, next_rows = find_nearest_observed_rows(
        matrices.rows, is_reliable, trajectories.episode_indices
    )
    is_filled = ~is_reliable
    hides_change = np.zeros_like(is_reliable)
    for feature, sensor_std in trajectories.sensor_std.items():
        values = matrices.values[feature]
        differences = values[next_rows[is_filled]] - values[previous_rows[is_filled]]
        hides_change[is_filled] |= exceeds_noise(differences, sensor_std)
    is_one_sided = is_filled & ((previous_rows < 0) != (next_rows < 0))

    before, after = trajectories.step_scenes, trajectories.step_scenes + 1
    is_argument = trajectories.argument_indices != NON_ARGUMENT
    is_uncertain = hides_change[before] | hides_change[after]
    is_uncertain |= (is_one_sided[before] | is_one_sided[after]) & is_argument
    matrices = replace(matrices, rows=np.where(previous_rows >= 0, previous_rows, next_rows))
    return replace(trajectories, matrices=matrices).select_steps(~is_uncertain.any(axis=1))
