"""Assembly of a symbolic model from the selected predicates and trees."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from affordance.abstraction.novelty import NoveltyDetector
from affordance.abstraction.state_abstraction import StateAbstraction
from affordance.abstraction.symbol_table import SymbolTable
from affordance.abstraction.symbolic_model import SymbolicModel
from affordance.learning.argument_types import restrict_argument_types
from affordance.learning.config import DEFAULT_CONFIG, LearningConfig
from affordance.learning.evaluation import summarize_model
from affordance.learning.naming import name_linear_predicates
from affordance.learning.selection import PredicateSelection
from affordance.learning.training_data import TrainingData
from affordance.predicates.fluents import PredicateSpec
from planner.core.operators import Operator, Predicate, PredicateKind
from planner.learning.counts import CountingPredicate
from planner.learning.derived_effects import collect_precondition_keys
from planner.learning.lifting import LiftedDataset
from planner.learning.operators import build_operators, export_tree


def build_symbolic_model(
    data: TrainingData,
    selection: PredicateSelection,
    counters: list[CountingPredicate],
    config: LearningConfig = DEFAULT_CONFIG,
) -> SymbolicModel:
    """Build the operators, name the predicates, and evaluate the result.

    An update keeps all predicates of the previous model, with their names.
    """
    tables, trees = selection.tables, selection.trees
    previous_model = data.previous_model
    previous_predicates = previous_model.symbol_table.predicates if previous_model else {}
    previous_batch_ends = previous_model.batch_ends if previous_model else ()

    operators, used_counters = build_operators(
        tables, trees, data.dataset, counters, previous_predicates, config.operators
    )
    abstraction = _build_abstraction(data, selection, operators, used_counters)
    indicator_keys = {indicator.spec.key for indicator in abstraction.indicators}
    operators, type_indicators = restrict_argument_types(
        data, abstraction, operators, selection.static_keys | indicator_keys, config.argument_types
    )
    indicators = tuple(dict.fromkeys([*abstraction.indicators, *type_indicators]))

    predicates = _declare_base_predicates(data)
    predicates |= _declare_predicates((indicator.spec for indicator in indicators), "static")
    predicates |= name_linear_predicates(
        selection.predicates, selection.encoder, tables, trees, predicates, config.naming
    )
    return SymbolicModel(
        abstraction=replace(abstraction, indicators=indicators),
        novelty_detector=NoveltyDetector.fit(selection.encoder, data.trajectories.matrices),
        symbol_table=SymbolTable.from_predicates(predicates, used_counters, previous_predicates),
        trees=tuple(map(export_tree, tables, trees)),
        operators=operators,
        discretized_skills=data.log.variants,
        summary=summarize_model(data, tables, trees, operators, selection.unused_keys, config),
        batch_ends=(*previous_batch_ends, len(data.log.names)),
        stale_scenes=_find_stale_scenes(data, tables),
        value_statistics=data.value_statistics,
    )


def _build_abstraction(
    data: TrainingData,
    selection: PredicateSelection,
    operators: Sequence[Operator],
    counters: Sequence[CountingPredicate],
) -> StateAbstraction:
    """Return an abstraction with the predicates that are in use, after any previous ones."""
    used_keys = collect_precondition_keys(operators) | {counter.predicate for counter in counters}
    indicators = [
        indicator for indicator in data.abstraction.indicators if indicator.spec.key in used_keys
    ]
    linear_predicates = selection.predicates
    if data.previous_model:
        previous_abstraction = data.previous_model.abstraction
        indicators = [*previous_abstraction.indicators, *indicators]
        linear_predicates = [*previous_abstraction.linear_predicates, *linear_predicates]
    return StateAbstraction(
        data.abstraction.fluents,
        tuple(dict.fromkeys(indicators)),
        selection.encoder,
        tuple(linear_predicates),
    )


def _declare_base_predicates(data: TrainingData) -> dict[str, Predicate]:
    """Return the given facts and the learned fluents and events, by key."""
    dataset = data.dataset
    changing_keys = dataset.find_changing_keys()
    predicates = {}
    for key, arity in sorted(dataset.arities.items()):
        if dataset.is_given(key):
            kind: PredicateKind = "fluent" if key in changing_keys else "static"
            predicates[key] = Predicate(key, arity, kind, "given in the log")
    fluents = data.abstraction.fluents
    for group in fluents.list_mutex_groups():
        predicates |= _declare_predicates(group, "fluent")
    predicates |= _declare_predicates(fluents.list_event_predicates(), "event")
    return predicates


def _declare_predicates(
    specs: Iterable[PredicateSpec], kind: PredicateKind
) -> Mapping[str, Predicate]:
    return {spec.key: Predicate(spec.name, spec.arity, kind, spec.meaning) for spec in specs}


def _find_stale_scenes(data: TrainingData, tables: Sequence[LiftedDataset]) -> tuple[int, ...]:
    """Return the scenes whose transitions a revision removed from `tables`."""
    retained_indices = np.concatenate([table.transition_indices for table in tables])
    return tuple(np.delete(data.trajectories.step_scenes, retained_indices).tolist())
