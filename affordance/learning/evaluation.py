"""Held-out evaluation of a learned model, and diagnostics of what the log could not support."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from affordance.abstraction.summary import Summary, compute_calibration_bins
from affordance.data.scene import format_choices
from affordance.learning.config import DEFAULT_CONFIG, LearningConfig, SummaryConfig
from affordance.learning.training_data import TrainingData
from affordance.learning.unexplained import measure_unexplained_change
from affordance.preprocessing.schema import POSITION_FEATURE, format_feature_name
from planner.core.operators import Operator
from planner.learning.config import TreeConfig
from planner.learning.lifting import NO_CHANGE, NOISE, LiftedDataset
from planner.learning.trees import Tree, fit_tree


@dataclass(frozen=True)
class _HeldOutScores:
    """The fields of `Summary` with the same names."""

    accuracy: float | None
    baseline: float | None
    calibration: tuple[tuple[float, float, int], ...]


def summarize_model(
    data: TrainingData,
    tables: Sequence[LiftedDataset],
    trees: Sequence[Tree],
    operators: Sequence[Operator],
    unused_keys: Collection[str],
    config: LearningConfig = DEFAULT_CONFIG,
) -> Summary:
    """Return the model's scores and diagnostics.

    The scores are those of trees refitted without the held-out rows and without `unused_keys`.
    """
    scores = _evaluate_held_out(data, tables, unused_keys, config.trees)
    unexplained = measure_unexplained_change(data, tables, trees, config.operators)
    diagnostics = list(unexplained.list_diagnostics())
    for table, tree in zip(tables, trees, strict=True):
        diagnostics += _diagnose_skill(table, tree, operators, config.summary)
    diagnostics += _diagnose_log(data, config.summary)
    diagnostics += _diagnose_drift(data, tables, config.summary)

    transition_count = len(data.is_held_out)
    noise_count = sum(int((table.effect_indices == NOISE).sum()) for table in tables)
    summary = Summary(
        interactions=transition_count,
        episodes=len(data.log.names),
        held_out=int(data.is_held_out.sum()),
        accuracy=scores.accuracy,
        baseline=scores.baseline,
        noise=noise_count / transition_count,
        gaps=tuple(diagnostics),
        calibration=scores.calibration,
        unexplained=unexplained.by_skill,
        total_unexplained=unexplained.total,
    )
    if summary.is_usable:
        return summary
    return replace(summary, gaps=(summary.describe_defect(), *summary.gaps))


def _evaluate_held_out(
    data: TrainingData,
    tables: Sequence[LiftedDataset],
    unused_keys: Collection[str],
    config: TreeConfig,
) -> _HeldOutScores:
    correct_count = 0
    baseline_correct_count = 0
    # Rows of (predicted probability, whether the effect occurred).
    calibration_blocks = [np.zeros((0, 2))]
    for table in tables:
        is_held_out = data.is_held_out[table.transition_indices]
        if is_held_out.all() or not is_held_out.any():
            continue
        training_table = table.select_rows(~is_held_out)
        tree = fit_tree(training_table, table.mask_columns_except(unused_keys), config)
        probabilities = tree.predict(table.literal_values[is_held_out])
        observed_effects = table.effect_indices[is_held_out]

        is_correct = probabilities.argmax(axis=1) == observed_effects
        correct_count += int((is_correct & (observed_effects != NOISE)).sum())
        majority_effect = np.bincount(training_table.effect_indices).argmax()
        baseline_correct_count += int((observed_effects == majority_effect).sum())
        rows, effects = np.nonzero(probabilities)
        has_occurred = observed_effects[rows] == effects
        calibration_blocks.append(np.column_stack([probabilities[rows, effects], has_occurred]))

    calibration = compute_calibration_bins(*np.vstack(calibration_blocks).T)
    held_out_count = int(data.is_held_out.sum())
    if not held_out_count:
        return _HeldOutScores(None, None, calibration)
    accuracy = correct_count / held_out_count
    return _HeldOutScores(accuracy, baseline_correct_count / held_out_count, calibration)


def _diagnose_skill(
    table: LiftedDataset, tree: Tree, operators: Sequence[Operator], config: SummaryConfig
) -> Iterator[str]:
    skill = table.scope.skill
    effective_operators = [
        operator for operator in operators if operator.skill == skill and not operator.is_no_op
    ]
    if not effective_operators:
        yield f"{skill} changed no symbol in {table.row_count} tries, so no plan will use it."
        return
    if not (table.effect_indices == NO_CHANGE).any():
        yield f"{skill} never declined, so its rules apply only where the log's conditions hold."

    min_count = config.min_sample_count
    names = [operator.name for operator in effective_operators if operator.evidence < min_count]
    if names:
        yield f"Fewer than {min_count} trials stand behind {', '.join(names)}."

    unpredictable_count = sum(
        leaf.effect_counts.sum()
        for leaf in tree.leaves
        if leaf.effect_counts.max() < config.min_majority_probability * leaf.effect_counts.sum()
    )
    if unpredictable_count >= max(min_count, config.min_unpredictable_fraction * table.row_count):
        yield (
            f"In {unpredictable_count} trials of {skill}, nothing in the log tells which of "
            "several outcomes will follow."
        )


def _diagnose_log(data: TrainingData, config: SummaryConfig) -> Iterator[str]:
    fluents = data.abstraction.fluents
    trajectories = data.trajectories
    modeled_features = {discretizer.feature for discretizer in fluents.discretizers}
    for clusters in fluents.displacement_clusters:
        modeled_features.update(clusters.features)
    if fluents.relations:
        modeled_features.add(POSITION_FEATURE)
    for feature in sorted(trajectories.sensor_std.keys() - modeled_features):
        if trajectories.detect_changes(feature).any(axis=1).mean() > config.min_change_fraction:
            yield (
                f"{format_feature_name(feature)} changes, but into no distinct values or steps, "
                "so it has no symbol."
            )

    dropped_count = sum(map(bool, data.log.actions)) - len(trajectories.step_scenes)
    if dropped_count:
        yield (
            f"{dropped_count} interaction(s) were left out, because an object that changed was "
            "unseen."
        )
    if not data.is_held_out.any():
        yield "The log is too small to hold any of it out, so accuracy is unknown."


def _diagnose_drift(
    data: TrainingData, tables: Sequence[LiftedDataset], config: SummaryConfig
) -> Iterator[str]:
    logged_counts = Counter(transition.action[0] for transition in data.dataset.transitions)
    total_stale_count = 0
    untested_skills = []
    for table in tables:
        skill = table.scope.skill
        stale_count = logged_counts[skill] - table.row_count
        total_stale_count += stale_count
        if stale_count:
            yield (
                f"{stale_count} older trial(s) of {skill} were left out, because newer ones "
                "contradict them."
            )
        if data.is_latest_batch[table.transition_indices].sum() < config.min_sample_count:
            untested_skills.append(skill)

    previous_model = data.previous_model
    has_new_drift = previous_model and total_stale_count > len(previous_model.stale_scenes)
    if has_new_drift and untested_skills:
        yield (
            "The world has changed, and the new log hardly tries "
            f"{format_choices(untested_skills)}. Collect a retest to check."
        )
