"""Restriction of each skill's operators to the types of object that the log tried it on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from affordance.abstraction.state_abstraction import StateAbstraction
from affordance.learning.config import DEFAULT_CONFIG, ArgumentTypeConfig
from affordance.learning.training_data import TrainingData
from affordance.predicates.indicators import IndicatorPredicate
from affordance.preprocessing.schema import FeatureMatrices
from affordance.preprocessing.trajectories import CHANGE_THRESHOLD_STDS
from planner.core.atoms import State
from planner.core.operators import Operator


@dataclass(frozen=True)
class _Restriction:
    """A `value` of `indicator` that every tried object has.

    Attributes:
        needs_evidence: Whether it applies only if chance does not explain that the other objects
            were never tried.
        covers_new_objects: Whether it applies even if it excludes no logged object.
    """

    indicator: IndicatorPredicate
    value: bool
    needs_evidence: bool = False
    covers_new_objects: bool = False


def restrict_argument_types(
    data: TrainingData,
    abstraction: StateAbstraction,
    operators: Sequence[Operator],
    static_keys: set[str],
    config: ArgumentTypeConfig = DEFAULT_CONFIG.argument_types,
) -> tuple[tuple[Operator, ...], list[IndicatorPredicate]]:
    """Add preconditions that limit each argument to the types that it had in the log.

    A type is a set of features, a value of a category, a range of a static number or, as a
    fallback, a name.

    Args:
        data: Supplies the objects and the actions.
        abstraction: Evaluates the predicates of `operators`.
        operators: The operators of all skills.
        static_keys: The keys of the static predicates that `operators` may use.
        config: The evidence that a restriction needs.

    Returns:
        The operators, and the indicators that their new preconditions use.
    """
    population = _Population(data, abstraction, static_keys)
    restricted_operators = list(operators)
    indicators = []
    for skill_index, skill in enumerate(data.trajectories.skills):
        effective_operators = [
            operator for operator in operators if operator.skill == skill and not operator.is_no_op
        ]
        if not effective_operators:
            continue
        arguments = effective_operators[0].parameters[: effective_operators[0].arity]
        for argument_index, parameter in enumerate(arguments):
            is_tried = population.find_tried_objects(skill_index, argument_index)
            restrictions = _select_restrictions(
                population, is_tried, effective_operators, parameter, config
            )
            for restriction in restrictions:
                indicators.append(restriction.indicator)
                for index, operator in enumerate(restricted_operators):
                    if operator.skill == skill:
                        restricted_operators[index] = _restrict_operator(
                            operator, restriction, parameter
                        )
    satisfiable_operators = tuple(
        operator
        for operator in restricted_operators
        if operator.requires.isdisjoint(operator.forbids)
    )
    return satisfiable_operators, indicators


class _Population:
    """The objects in the first scene of each episode. Masks have shape (episode, object)."""

    def __init__(
        self, data: TrainingData, abstraction: StateAbstraction, static_keys: set[str]
    ) -> None:
        self.data = data
        self._abstraction = abstraction
        self._static_keys = static_keys
        episode_indices = data.trajectories.episode_indices
        self._first_scenes = np.flatnonzero(np.diff(episode_indices, prepend=-1)).tolist()
        self._names = [data.log.objects[episode] for episode in episode_indices[self._first_scenes]]

        matrices = data.trajectories.matrices
        rows = matrices.rows[self._first_scenes]
        self.is_present = rows >= 0
        compact_rows = self.is_present.cumsum().reshape(rows.shape) - 1
        self.matrices: FeatureMatrices = replace(
            matrices.select_rows(np.append(rows[self.is_present], -1)),
            rows=np.where(self.is_present, compact_rows, -1),
        )

    @cached_property
    def _states(self) -> list[State]:
        fluent_values = self._abstraction.fluents.classify(self.matrices)
        states = self._abstraction.compute_states(self.matrices, fluent_values, self._names)
        return [
            state | self.data.log.facts[scene]
            for state, scene in zip(states, self._first_scenes, strict=True)
        ]

    def evaluate_indicator(self, indicator: IndicatorPredicate) -> np.ndarray:
        return indicator.classify(self.matrices, self._abstraction.fluents.schema, self._names)

    def find_tried_objects(self, skill_index: int, argument_index: int) -> np.ndarray:
        """Return the objects that some action of the skill has as that argument."""
        trajectories = self.data.trajectories
        is_argument = trajectories.argument_indices == argument_index
        is_skill = trajectories.skill_indices == skill_index
        steps, object_indices = np.nonzero(is_argument & is_skill[:, None])
        episodes = np.searchsorted(self._first_scenes, trajectories.step_scenes[steps], "right") - 1
        is_tried = np.zeros_like(self.is_present)
        is_tried[episodes, object_indices] = True
        return is_tried & self.is_present

    def find_admitted_objects(self, operators: Sequence[Operator], parameter: str) -> np.ndarray:
        """Return the objects that satisfy some operator's static unary literals on `parameter`."""

        def select_keys(atoms: State) -> set[str]:
            return {atom[0] for atom in atoms if atom[1:] == (parameter,)} & self._static_keys

        preconditions = {(operator.requires, operator.forbids) for operator in operators}
        conditions = [
            (select_keys(requires), select_keys(forbids)) for requires, forbids in preconditions
        ]
        is_admitted = np.zeros_like(self.is_present)
        for episode, (state, names) in enumerate(zip(self._states, self._names, strict=True)):
            for object_index, name in enumerate(names):
                is_admitted[episode, object_index] = any(
                    all((key, name) in state for key in required_keys)
                    and not any((key, name) in state for key in forbidden_keys)
                    for required_keys, forbidden_keys in conditions
                )
        return is_admitted & self.is_present


def _select_restrictions(
    population: _Population,
    is_tried: np.ndarray,
    operators: Sequence[Operator],
    parameter: str,
    config: ArgumentTypeConfig,
) -> Iterator[_Restriction]:
    """Yield restrictions greedily, while one excludes objects that `operators` still admit."""
    if not is_tried.any():
        return
    candidates = list(_list_candidates(population, is_tried, config))
    is_excluded = {
        candidate: population.evaluate_indicator(candidate.indicator) != candidate.value
        for candidate in candidates
    }
    min_evidence = np.log(max(len(candidates), 1) / config.max_p_value)

    def is_justified(candidate: _Restriction, is_admitted: np.ndarray) -> bool:
        evidence = _measure_avoidance(is_excluded[candidate], is_admitted, is_tried)
        is_useful = candidate.covers_new_objects or (is_excluded[candidate] & is_admitted).any()
        return bool(is_useful and (evidence > min_evidence or not candidate.needs_evidence))

    candidates = [
        candidate for candidate in candidates if is_justified(candidate, population.is_present)
    ]
    if not candidates:
        return
    is_admitted = population.find_admitted_objects(operators, parameter)
    while True:
        ranks = {
            candidate: (not candidate.needs_evidence, (is_excluded[candidate] & is_admitted).sum())
            for candidate in candidates
            if is_justified(candidate, is_admitted)
        }
        if not ranks:
            return
        best = max(ranks, key=ranks.__getitem__)
        yield best
        candidates = [candidate for candidate in ranks if candidate != best]
        is_admitted = is_admitted & ~is_excluded[best]


def _measure_avoidance(
    is_excluded: np.ndarray, is_admitted: np.ndarray, is_tried: np.ndarray
) -> float:
    """Return the negative log probability that uniform choices would miss the excluded objects.

    Each episode makes as many choices as it has tried objects.
    """
    is_available = is_admitted | is_tried
    excluded_counts = (is_excluded & is_available).sum(axis=1)
    excluded_fractions = excluded_counts / np.maximum(is_available.sum(axis=1), 1)
    choice_counts = is_tried.sum(axis=1)
    log_miss_probabilities = np.log1p(-np.where(choice_counts > 0, excluded_fractions, 0))
    return float(-(choice_counts * log_miss_probabilities).sum())


def _list_candidates(
    population: _Population, is_tried: np.ndarray, config: ArgumentTypeConfig
) -> Iterator[_Restriction]:
    data = population.data
    for indicator in data.abstraction.indicators:
        values = population.evaluate_indicator(indicator)[is_tried]
        if indicator.test == "feature" and (values == values[0]).all():
            yield _Restriction(indicator, bool(values[0]))
        # A log with facts states its types as facts, and reuses names for objects of other types.
        elif indicator.test == "name" and not values.any() and not any(data.log.facts):
            yield _Restriction(indicator, False, needs_evidence=True)

    fluents = data.abstraction.fluents
    for feature in sorted(fluents.static_scaler.static_types):
        values = population.matrices.values[feature][population.matrices.rows]
        if feature in fluents.schema.categories:
            choices = fluents.schema.categories[feature]
            yield from _list_category_candidates(feature, choices, values[is_tried], config)
        elif not np.isnan(values[is_tried]).any():
            sensor_std = fluents.sensor_std[feature]
            yield from _list_range_candidates(feature, values, is_tried, sensor_std, config)


def _list_category_candidates(
    feature: str, choices: Sequence[str], tried_rows: np.ndarray, config: ArgumentTypeConfig
) -> Iterator[_Restriction]:
    """Require the only tried value, or forbid each untried one.

    `tried_rows` is one-hot, of shape (tried object, choice).
    """
    is_tried = (tried_rows == 1).any(axis=0)
    if is_tried.sum() == 1 and (tried_rows[:, is_tried] == 1).all():
        indicator = IndicatorPredicate("category", feature, choices[is_tried.argmax()])
        yield _Restriction(indicator, True, covers_new_objects=True)
    elif is_tried.any():
        needs_evidence = bool(is_tried.sum() >= config.min_irrelevant_value_count)
        for index in np.flatnonzero(~is_tried).tolist():
            indicator = IndicatorPredicate("category", feature, choices[index])
            yield _Restriction(indicator, False, needs_evidence)


def _list_range_candidates(
    feature: str,
    values: np.ndarray,
    is_tried: np.ndarray,
    sensor_std: np.ndarray,
    config: ArgumentTypeConfig,
) -> Iterator[_Restriction]:
    """Yield a bound beyond each end of the tried range of `values` (episode, object, column)."""
    for column in range(values.shape[-1]):
        noise_margin = CHANGE_THRESHOLD_STDS * np.sqrt(2) * sensor_std[column]
        for sign in (1, -1):
            signed_values = sign * values[..., column]
            tried_values = signed_values[is_tried]
            tried_max = tried_values.max()
            sample_margin = config.range_margin_spacings * np.ptp(tried_values) / len(tried_values)
            min_bound = tried_max + max(noise_margin, sample_margin)
            excluded_values = signed_values[signed_values > min_bound]
            if len(excluded_values):
                bound = sign * max(min_bound, (tried_max + excluded_values.min()) / 2)
                indicator = IndicatorPredicate(
                    "above" if sign > 0 else "below", feature, f"{bound:.6g}", column
                )
                yield _Restriction(indicator, False, needs_evidence=True)


def _restrict_operator(operator: Operator, restriction: _Restriction, parameter: str) -> Operator:
    atom = (restriction.indicator.spec.key, parameter)
    if restriction.value:
        return replace(operator, requires=operator.requires | {atom})
    return replace(operator, forbids=operator.forbids | {atom})
