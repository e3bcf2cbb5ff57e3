"""The operators' prediction for an action, encoded as an input of the world model."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from affordance.abstraction.scene_batch import SceneBatch
from affordance.abstraction.symbolic_model import SymbolicModel
from affordance.learning.abstracted_log import OperatorMatch
from affordance.world_model.transitions import (
    ANY_CHANGE_COLUMN,
    IS_REFERENCE_COLUMN,
    LOSES_FLUENT_COLUMN,
    UNKNOWN_OUTCOME_COLUMN,
    TransitionBatch,
)
from planner.core.atoms import Action, Outcome, State
from planner.core.operators import merge_outcomes
from planner.core.semantics import find_applicable_operator

OutcomeDistribution = dict[Outcome, float]
"""The probability of each outcome. The remainder to 1 is that of an unspecified outcome."""


def predict_outcome_distribution(
    symbolic_model: SymbolicModel, object_names: Sequence[str], state: State, action: Action
) -> OutcomeDistribution:
    """Return the operators' outcomes for `action` in `state`, or nothing if none applies."""
    match = find_applicable_operator(symbolic_model.domain, object_names, state, action)
    return compute_outcome_distribution(match, state)


def compute_outcome_distribution(match: OperatorMatch | None, state: State) -> OutcomeDistribution:
    """Return the changes that the outcomes of `match` make to `state`, or nothing for None."""
    if match is None:
        return {}
    operator, binding = match
    if not operator.outcomes:
        return {Outcome(): 1.0}
    changes = []
    for outcome, probability in operator.outcomes.items():
        successor = outcome.bind(binding).apply(state)
        changes.append((Outcome(successor - state, state - successor), probability))
    return merge_outcomes(changes)


def restrict_outcome(outcome: Outcome, predicates: Collection[str]) -> Outcome:
    """Return the part of `outcome` that changes one of `predicates`."""
    added = frozenset(atom for atom in outcome.add if atom[0] in predicates)
    deleted = frozenset(atom for atom in outcome.delete if atom[0] in predicates)
    return Outcome(added, deleted)


def build_transition_batch(
    scene_batch: SceneBatch,
    step_scenes: np.ndarray,
    actions: Sequence[Action],
    distributions: Sequence[OutcomeDistribution],
) -> TransitionBatch:
    """Arrange transitions as the world model's arrays.

    Args:
        scene_batch: All scenes.
        step_scenes: [step], the index of the scene before each action. The next scene follows it.
        actions: The action of each step.
        distributions: The predicted outcomes of each step.
    """
    symbolic_model = scene_batch.symbolic_model
    matrices, fluent_values = scene_batch.matrices, scene_batch.fluent_values
    fluents = symbolic_model.abstraction.fluents
    arities = symbolic_model.domain.skills
    skills = sorted(arities)
    before_rows = matrices.rows[step_scenes]
    after_rows = matrices.rows[step_scenes + 1]

    columns = _assign_predicate_columns(symbolic_model)
    column_count = len(columns) - LOSES_FLUENT_COLUMN
    symbolic_prior = np.zeros((*before_rows.shape, column_count), np.float32)
    for step, distribution in enumerate(distributions):
        names = scene_batch.object_names[step_scenes[step]]
        _write_symbolic_prior(symbolic_prior[step], names, distribution, columns)

    return TransitionBatch(
        fluents=fluents,
        features=matrices,
        static_features=fluents.static_scaler.transform(matrices),
        before_rows=before_rows,
        after_rows=np.where(after_rows < 0, before_rows, after_rows),
        arities=tuple(arities[skill] for skill in skills),
        skill_index=np.array([skills.index(action[0]) for action in actions], int),
        argument_index=scene_batch.compute_argument_indices(step_scenes, actions),
        relation_index=fluent_values.relation_indices[step_scenes],
        reference_index=fluent_values.reference_indices[step_scenes],
        symbolic_prior=symbolic_prior,
    )


def _assign_predicate_columns(symbolic_model: SymbolicModel) -> dict[str, int]:
    """Return the column of the symbolic prior for each fluent and event, by name."""
    fluents = symbolic_model.abstraction.fluents
    specs = [spec for group in fluents.list_mutex_groups() for spec in group]
    specs += fluents.list_event_predicates()
    predicates = symbolic_model.symbol_table.predicates
    return {predicates[spec.key].name: column for column, spec in enumerate(specs)}


def _write_symbolic_prior(
    prior: np.ndarray,
    object_names: Sequence[str],
    distribution: OutcomeDistribution,
    columns: Mapping[str, int],
) -> None:
    """Fill one step's [object, column] `prior`, which starts as zeros."""
    object_indices = {name: index for index, name in enumerate(object_names)}
    for outcome, probability in distribution.items():
        learned = restrict_outcome(outcome, columns)
        entries = {(atom[1], columns[atom[0]]) for atom in learned.add}
        entries |= {(atom[1], LOSES_FLUENT_COLUMN) for atom in learned.delete}
        entries |= {(name, IS_REFERENCE_COLUMN) for atom in learned.add for name in atom[2:]}
        for name, column in entries:
            if name in object_indices:
                prior[object_indices[name], column] += probability
    prior[:, ANY_CHANGE_COLUMN] = sum(
        probability for outcome, probability in distribution.items() if outcome
    )
    prior[:, UNKNOWN_OUTCOME_COLUMN] = max(1 - sum(distribution.values()), 0)
