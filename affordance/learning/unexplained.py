"""The fraction of the raw log's change that the operators leave unexplained."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from affordance.abstraction.summary import LARGE_UNEXPLAINED_FRACTION
from affordance.learning.training_data import TrainingData
from planner.core.text import join_with_and
from planner.learning.config import DEFAULT_OPERATOR_CONFIG, OperatorConfig
from planner.learning.expansion import estimate_effect_probabilities
from planner.learning.lifting import NO_CHANGE, NOISE, LiftedDataset
from planner.learning.trees import Tree


@dataclass(frozen=True)
class UnexplainedChange:
    """Unexplained fractions of the observed change.

    Attributes:
        total: The fraction for the whole log.
        by_skill: The fraction for each skill.
        main_features: For each skill, the features that hold most of its unexplained change.
    """

    total: float
    by_skill: Mapping[str, float]
    main_features: Mapping[str, Sequence[str]]

    def list_diagnostics(self) -> Iterator[str]:
        """Yield a sentence for each skill with a large unexplained fraction, the largest first."""
        for skill, fraction in sorted(self.by_skill.items(), key=lambda item: -item[1]):
            if fraction > LARGE_UNEXPLAINED_FRACTION:
                features = join_with_and(self.main_features[skill])
                yield (
                    f"No rule explains {fraction:.0%} of the change that {skill} causes, "
                    f"mostly in {features}."
                )


def measure_unexplained_change(
    data: TrainingData,
    tables: Sequence[LiftedDataset],
    trees: Sequence[Tree] | None = None,
    config: OperatorConfig = DEFAULT_OPERATOR_CONFIG,
) -> UnexplainedChange:
    """Compare the raw change in each transition of `tables` with what the operators express.

    Args:
        data: Supplies the raw changes.
        tables: One for each skill.
        trees: One for each table. Without them, every effect that an operator could express
            counts as explained, which gives a lower bound.
        config: Determines which of a leaf's effects become outcomes.
    """
    changes = data.observed_changes
    is_modeled = np.zeros(len(changes.total), bool)
    for index, table in enumerate(tables):
        if trees:
            is_modeled[table.transition_indices] = _find_modeled_rows(table, trees[index], config)
        else:
            is_modeled[table.transition_indices] = table.effect_indices != NOISE
    unexplained = changes.get_unexplained(is_modeled)

    by_skill, main_features = {}, {}
    for table in tables:
        by_feature = unexplained[table.transition_indices].sum(axis=0)
        skill_change = changes.total[table.transition_indices].sum()
        by_skill[table.scope.skill] = float(by_feature.sum() / (skill_change or 1))
        is_main = by_feature >= by_feature.max() / 2
        main_features[table.scope.skill] = np.array(changes.features)[is_main].tolist()
    steps = np.concatenate([table.transition_indices for table in tables])
    total = float(unexplained[steps].sum() / (changes.total[steps].sum() or 1))
    return UnexplainedChange(total, by_skill, main_features)


def _find_modeled_rows(table: LiftedDataset, tree: Tree, config: OperatorConfig) -> np.ndarray:
    """Return, for each row of `table`, whether its effect is an outcome of its leaf's operators."""
    is_modeled = np.zeros(table.row_count, bool)
    for leaf in tree.all_leaves:
        leaf_effects = estimate_effect_probabilities(table, leaf, config)
        effect_indices = [
            index
            for index, effect in enumerate(table.effects)
            if index != NOISE and effect in leaf_effects
        ]
        has_leaf_effect = np.isin(table.effect_indices, [NO_CHANGE, *effect_indices])
        is_modeled |= table.match_rows(leaf.conditions) & has_leaf_effect
    return is_modeled
