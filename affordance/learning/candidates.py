"""Candidate predicates: the effect predictor's bottleneck units, as new columns of the tables."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from affordance.abstraction.symbolic_model import SymbolicModel
from affordance.learning.config import DEFAULT_CONFIG, LearningConfig
from affordance.learning.fluents import find_static_types
from affordance.learning.network_inputs import ScopeIndices, build_skill_dataset, index_scope
from affordance.learning.training_data import TrainingData
from affordance.learning.update import find_drift_predicates
from affordance.predicates.bottleneck.linear_predicate import InputEncoder, LinearPredicate
from affordance.preprocessing.static_features import StaticFeatureScaler
from planner.core.atoms import Atom
from planner.learning.lifting import NO_CHANGE, NOISE, LiftedDataset
from planner.learning.operators import import_rules


@dataclass(frozen=True)
class PredicateCandidates:
    """The input of predicate selection.

    Attributes:
        encoder: Computes the inputs of the linear predicates.
        candidate_sets: The new predicates, grouped by origin, such as one ensemble member.
        datasets: Each skill's table, with columns for the previous and the new predicates.
    """

    encoder: InputEncoder
    candidate_sets: list[list[LinearPredicate]]
    datasets: list[LiftedDataset]

    @property
    def predicates(self) -> list[LinearPredicate]:
        return list(itertools.chain(*self.candidate_sets))


def propose_predicates(
    data: TrainingData,
    tables: Sequence[LiftedDataset],
    seed: int,
    device: str = "cpu",
    config: LearningConfig = DEFAULT_CONFIG,
) -> PredicateCandidates:
    """Train the effect predictor on `tables`, and return the predicates of its bottleneck."""
    scope_indices = [index_scope(data, table, config) for table in tables]
    image_features: list[str] = []
    if data.previous_model:
        encoder = data.previous_model.abstraction.input_encoder
        tables = _import_previous_model(data, data.previous_model, tables, scope_indices)
    else:
        encoder, image_features = _fit_input_encoder(data)

    skill_datasets = {}
    for index, table in enumerate(tables):
        skill_dataset = build_skill_dataset(data, table, scope_indices[index], config.candidates)
        if skill_dataset is not None:
            skill_datasets[index] = skill_dataset
    has_inputs = encoder.static_scaler.column_names or encoder.image_encoders or image_features
    if not skill_datasets or not has_inputs:
        return PredicateCandidates(encoder, [], list(tables))

    # Imported here, because importing torch takes seconds.
    from affordance.predicates.bottleneck.training import train_effect_predictor

    result = train_effect_predictor(
        list(skill_datasets.values()),
        data.trajectories,
        data.abstraction.fluents.schema,
        encoder,
        image_features,
        seed,
        device,
        config.network,
    )
    encoder = result.input_encoder
    inputs = encoder.encode(data.trajectories.matrices)
    observation_rows = [indices.observation_rows for indices in scope_indices]
    drift_predicates = find_drift_predicates(data, tables, observation_rows, inputs, seed, config)
    learned_sets = [*result.candidate_sets, *([predicate] for predicate in drift_predicates)]
    candidate_sets = _build_candidate_sets(data, learned_sets, encoder, inputs, scope_indices)

    predicates = list(itertools.chain(*candidate_sets))
    extended_tables = list(tables)
    for index, predictions in zip(skill_datasets, result.predictions, strict=True):
        table, indices = tables[index], scope_indices[index]
        literals, values = _evaluate_literals(table, indices, inputs, predicates)
        soft_targets = _build_soft_targets(table, indices, predictions)
        extended_tables[index] = table.add_columns(literals, values, soft_targets)
    return PredicateCandidates(encoder, candidate_sets, extended_tables)


def _fit_input_encoder(data: TrainingData) -> tuple[InputEncoder, list[str]]:
    """Return an encoder of the static numeric features, and the static images that it lacks."""
    trajectories = data.trajectories
    fluents = data.abstraction.fluents
    schema = fluents.schema
    persistent_features = sorted(set(trajectories.matrices.values) - set(schema.effect_features))
    static_types = find_static_types(
        trajectories, schema, fluents.discretizers, persistent_features
    )
    image_features = [feature for feature in static_types if schema.is_image(feature)]
    numeric_types = {
        feature: types for feature, types in static_types.items() if feature not in image_features
    }
    scaler = StaticFeatureScaler.fit(trajectories.matrices, schema, numeric_types)
    return InputEncoder(scaler, ()), image_features


def _import_previous_model(
    data: TrainingData,
    previous_model: SymbolicModel,
    tables: Sequence[LiftedDataset],
    scope_indices: Sequence[ScopeIndices],
) -> list[LiftedDataset]:
    """Return `tables` with the linear predicates and the rules of `previous_model`."""
    abstraction = previous_model.abstraction
    inputs = abstraction.input_encoder.encode(data.trajectories.matrices)
    trees_by_skill = {tree.skill: tree for tree in previous_model.trees}
    extended_tables = []
    for table, indices in zip(tables, scope_indices, strict=True):
        literals, values = _evaluate_literals(table, indices, inputs, abstraction.linear_predicates)
        table = table.add_columns(literals, values, None)
        if table.scope.skill in trees_by_skill:
            table = import_rules(table, trees_by_skill[table.scope.skill])
        extended_tables.append(table)
    return extended_tables


def _build_candidate_sets(
    data: TrainingData,
    learned_sets: list[list[LinearPredicate]],
    encoder: InputEncoder,
    inputs: np.ndarray,
    scope_indices: Sequence[ScopeIndices],
) -> list[list[LinearPredicate]]:
    """Return `learned_sets`, and one more set of their single-feature variants.

    Each predicate has the batch index in its key, and is true for the minority of its samples.
    """
    samples = {arity: _collect_samples(inputs, scope_indices, arity) for arity in (1, 2)}
    batch_index = data.batch_index.max()
    candidate_sets = []
    for learned_set in learned_sets:
        candidate_set = []
        for predicate in learned_set:
            if samples[predicate.arity].size:
                predicate = replace(predicate, key=f"{predicate.key}-{batch_index}")
                candidate_set.append(predicate.orient_to_minority(samples[predicate.arity]))
        candidate_sets.append(candidate_set)
    predicates = list(itertools.chain(*candidate_sets))
    is_update = data.previous_model is not None
    return [*candidate_sets, _generate_variants(predicates, encoder, samples, is_update)]


def _collect_samples(
    inputs: np.ndarray, scope_indices: Sequence[ScopeIndices], arity: int
) -> np.ndarray:
    """Return the object tuples that the network sees, of shape (argument, sample, input)."""
    row_blocks = [np.zeros((0, arity), int)]
    for indices in scope_indices:
        for variables in itertools.combinations(indices.input_variables, arity):
            row_blocks.append(indices.observation_rows[indices.is_undetermined][:, variables])
    rows = np.concatenate(row_blocks)
    return inputs[rows[(rows >= 0).all(axis=1)].T]


def _generate_variants(
    predicates: Sequence[LinearPredicate],
    encoder: InputEncoder,
    samples: Mapping[int, np.ndarray],
    is_update: bool,
) -> list[LinearPredicate]:
    """Return one single-feature variant of `predicates` for each distinct split of `samples`."""
    variants_by_split = {}
    for predicate in predicates:
        sample = samples[predicate.arity]
        for base_variant in predicate.generate_single_feature_variants(encoder, sample):
            variants = [base_variant]
            if is_update and predicate.arity == 1:
                # A few new rows locate a threshold only roughly, but a revision needs it exactly.
                variants = list(base_variant.generate_threshold_variants(sample))
            for variant in variants:
                oriented = variant.orient_to_minority(sample)
                is_true = oriented.compute_logit(*sample) > 0
                variants_by_split[oriented.arity, is_true.tobytes()] = oriented
    return list(variants_by_split.values())


def _evaluate_literals(
    table: LiftedDataset,
    indices: ScopeIndices,
    inputs: np.ndarray,
    predicates: Sequence[LinearPredicate],
) -> tuple[list[Atom], np.ndarray]:
    """Return the literals of `predicates`, the simplest first, and their values (row, literal)."""
    variables = table.scope.variables
    columns: dict[Atom, np.ndarray] = {}

    def get_unary_column(variable: str, key: str) -> np.ndarray:
        return columns[key, variable]

    def rank_predicate(predicate: LinearPredicate) -> tuple[int, int]:
        return predicate.arity, int(np.count_nonzero(predicate.weights))

    # Unary predicates come first, because the domain of a binary one may depend on them.
    for predicate in sorted(predicates, key=rank_predicate):
        choices = range(len(variables)) if predicate.arity == 1 else indices.input_variables
        for variable_indices in itertools.combinations(choices, predicate.arity):
            observation_rows = indices.observation_rows[:, variable_indices]
            column = _evaluate_predicate(predicate, inputs, observation_rows)
            for argument_index, index in enumerate(variable_indices):
                get_column = partial(get_unary_column, variables[index])
                object_types = indices.object_types[:, index]
                column &= predicate.compute_domain_mask(argument_index, object_types, get_column)
            columns[(predicate.key, *(variables[index] for index in variable_indices))] = column

    arguments = set(table.scope.arguments)
    literals = sorted(columns, key=lambda atom: not arguments.issuperset(atom[1:]))
    values = np.array([columns[literal] for literal in literals], bool)
    return literals, values.reshape(-1, table.row_count).T


def _evaluate_predicate(
    predicate: LinearPredicate, inputs: np.ndarray, observation_rows: np.ndarray
) -> np.ndarray:
    """Evaluate `observation_rows` of shape (row, argument). Unbound or equal objects give False."""
    is_true = predicate.compute_logit(*inputs[observation_rows.T]) > 0
    is_true &= (observation_rows >= 0).all(axis=1)
    if predicate.arity == 2:
        is_true &= observation_rows[:, 0] != observation_rows[:, 1]
    return is_true


def _build_soft_targets(
    table: LiftedDataset, indices: ScopeIndices, predictions: np.ndarray
) -> np.ndarray:
    """Return shape (row, effect). Rows that the network did not see are noise or no change."""
    default_effects = np.where(table.effect_indices == NOISE, NOISE, NO_CHANGE)
    soft_targets = np.eye(len(table.effects))[default_effects]
    soft_targets[indices.is_undetermined] = predictions
    return soft_targets
