"""Lifting: each skill's transitions as literals and effects over the variables of its scope."""

import itertools
import random
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from planner.core.atoms import Action, Atom, State
from planner.learning.config import DEFAULT_LIFTING_CONFIG, LiftingConfig
from planner.learning.counts import CountingPredicate, add_derived_atoms, index_counting_predicates
from planner.learning.dataset import SPATIAL_GROUP, SymbolicDataset, SymbolicTransition
from planner.learning.scope import Binding, Scope, StateIndex, find_scope

NO_CHANGE = 0
"""The effect index of a transition that changes nothing."""
NOISE = 1
"""The effect index of a transition that no lifted effect describes. Real effects follow it."""
SMALL_SAMPLE_COUNT = 60
"""If fewer of a skill's transitions have an effect, an effect seen only once is not noise."""

Condition = tuple[int, bool]
"""A column of a `LiftedDataset`, and its required value."""


@dataclass(frozen=True)
class LiftedEffect:
    """An outcome that omits the fluents it overwrites, so that it is independent of their values.

    Attributes:
        add: The added atoms.
        delete: The deleted atoms that are in no mutex group.
        cleared_groups: (mutex group, variable) pairs. The object loses its atom of that group.
    """

    add: frozenset[Atom] = frozenset()
    delete: frozenset[Atom] = frozenset()
    cleared_groups: frozenset[tuple[int, str]] = frozenset()

    @property
    def variables(self) -> set[str]:
        variables = {variable for atom in self.add | self.delete for variable in atom[1:]}
        return variables | {variable for _, variable in self.cleared_groups}

    def get_sort_key(self) -> tuple[list[Atom], list[Atom], list[tuple[int, str]]]:
        return sorted(self.add), sorted(self.delete), sorted(self.cleared_groups)


EMPTY_EFFECT = LiftedEffect()


@dataclass(frozen=True, eq=False)
class LiftedDataset:
    """The training table of one skill, with a row per transition and a column per literal.

    Attributes:
        scope: The variables that the literals and effects use.
        transition_indices: Shape (row,). Indices into the `SymbolicDataset`.
        bindings: The objects of the variables in each row.
        literals: The lifted atom of each column, the simplest first.
        literal_values: Boolean, shape (row, column).
        effects: The distinct effects. The first two are placeholders for `NO_CHANGE` and `NOISE`.
        effect_indices: Shape (row,). Indices into `effects`.
        counterfactual_values: Boolean, shape (sample, column), for actions that were not taken.
            It lacks the columns that `add_columns` appends.
        soft_targets: Shape (row, effect). The effect predictor's probabilities, if any.
        previous_rules: In an update, the conditions of each branch of the previous tree.
    """

    scope: Scope
    transition_indices: np.ndarray
    bindings: Sequence[Binding]
    literals: tuple[Atom, ...]
    literal_values: np.ndarray
    effects: tuple[LiftedEffect, ...]
    effect_indices: np.ndarray
    counterfactual_values: np.ndarray
    soft_targets: np.ndarray | None = None
    previous_rules: Sequence[list[Condition]] = ()

    @property
    def row_count(self) -> int:
        return len(self.effect_indices)

    def match_rows(self, conditions: list[Condition]) -> np.ndarray:
        """Return the mask of the rows that satisfy all `conditions`."""
        return match_conditions(self.literal_values, conditions)

    def count_effects(self, row_mask: np.ndarray) -> np.ndarray:
        """Return the number of selected rows with each effect, of shape (effect,)."""
        return np.bincount(self.effect_indices[row_mask], minlength=len(self.effects))

    def select_bindings(self, row_mask: np.ndarray) -> list[Binding]:
        return [self.bindings[row] for row in np.flatnonzero(row_mask).tolist()]

    def select_rows(self, row_mask: np.ndarray) -> "LiftedDataset":
        return replace(
            self,
            transition_indices=self.transition_indices[row_mask],
            bindings=self.select_bindings(row_mask),
            literal_values=self.literal_values[row_mask],
            effect_indices=self.effect_indices[row_mask],
            soft_targets=None if self.soft_targets is None else self.soft_targets[row_mask],
        )

    def mask_columns_except(self, predicates: Collection[str]) -> np.ndarray:
        """Return the mask of the columns whose predicate is not in `predicates`."""
        return np.array([literal[0] not in predicates for literal in self.literals], bool)

    def add_columns(
        self, literals: Sequence[Atom], values: np.ndarray, soft_targets: np.ndarray | None
    ) -> "LiftedDataset":
        """Append `values` of shape (row, literal), and replace the soft targets."""
        return replace(
            self,
            literals=(*self.literals, *literals),
            literal_values=np.hstack([self.literal_values, values]),
            soft_targets=soft_targets,
        )


def match_conditions(literal_values: np.ndarray, conditions: list[Condition]) -> np.ndarray:
    """Return the mask of the rows of `literal_values` that satisfy all `conditions`."""
    columns = [column for column, _ in conditions]
    required_values = [value for _, value in conditions]
    return (literal_values[:, columns] == required_values).all(axis=1)


def lift_transitions(
    dataset: SymbolicDataset,
    counters: Sequence[CountingPredicate],
    config: LiftingConfig = DEFAULT_LIFTING_CONFIG,
) -> list[LiftedDataset]:
    """Return one table for each skill of `dataset`, sorted by the skill's name."""
    counter_index = index_counting_predicates(counters)
    states = {transition.before for transition in dataset.transitions}
    state_indices = {state: StateIndex(add_derived_atoms(state, counter_index)) for state in states}
    indices_by_skill: dict[str, list[int]] = {}
    for index, transition in enumerate(dataset.transitions):
        indices_by_skill.setdefault(transition.action[0], []).append(index)
    return [
        _lift_skill(dataset, counters, state_indices, transition_indices, config)
        for _, transition_indices in sorted(indices_by_skill.items())
    ]


def _lift_skill(
    dataset: SymbolicDataset,
    counters: Sequence[CountingPredicate],
    state_indices: Mapping[State, StateIndex],
    transition_indices: list[int],
    config: LiftingConfig,
) -> LiftedDataset:
    transitions = [dataset.transitions[index] for index in transition_indices]
    scope = find_scope(transitions, state_indices, dataset, counters, config.scope)
    variables = scope.variables

    bindings, lifted_states, observed_effects = [], [], []
    for transition in transitions:
        state_index = state_indices[transition.before]
        binding = scope.bind(state_index, transition.action)
        bindings.append(binding)
        lifted_states.append(_lift_state(state_index, variables, binding))
        observed_effects.append(_lift_effect(transition, variables, binding, dataset))
    general_effects = _generalize_effects(observed_effects, lifted_states, config)
    effects, effect_indices = _index_effects(general_effects)

    counterfactual_states = [
        _lift_state(state_index, variables, scope.bind(state_index, action))
        for state_index, action in _sample_counterfactuals(transitions, state_indices, config)
    ]
    observed_atoms = set().union(*lifted_states, *counterfactual_states)
    literals = _select_literals(observed_atoms, scope, dataset, counters)
    return LiftedDataset(
        scope=scope,
        transition_indices=np.array(transition_indices),
        bindings=bindings,
        literals=literals,
        literal_values=_build_value_matrix(lifted_states, literals),
        effects=effects,
        effect_indices=effect_indices,
        counterfactual_values=_build_value_matrix(counterfactual_states, literals),
    )


def _select_literals(
    observed_atoms: set[Atom],
    scope: Scope,
    dataset: SymbolicDataset,
    counters: Sequence[CountingPredicate],
) -> tuple[Atom, ...]:
    """Return the `observed_atoms` that a tree may test, the simplest first."""
    # A counter of a unary, non-spatial predicate serves only to state that a reference is unbound.
    unary_counter_keys = {
        counter.get_key()
        for counter in counters
        if counter.position is None and dataset.get_mutex_group(counter.predicate) != SPATIAL_GROUP
    }
    excluded_keys = dataset.category_predicates | dataset.name_predicates | unary_counter_keys
    # A given relation may lead to a constant, which is an object that a skill requires by name.
    definitions = scope.definitions
    related_variables = [
        variable
        for variable, atom in definitions.items()
        if len(atom) == 3 and dataset.is_given(atom[0])
    ]
    constant_tests = set(itertools.product(dataset.name_predicates, related_variables))
    literals = {
        atom for atom in observed_atoms if atom[0] not in excluded_keys or atom in constant_tests
    }
    literals -= set(definitions.values())

    costly_keys = {
        counter.get_key(threshold)
        for counter in counters
        if counter.is_costly(dataset)
        for threshold in counter.thresholds
    }
    depths = {variable: scope.get_depth(index) for index, variable in enumerate(scope.variables)}

    def rank_literal(atom: Atom) -> tuple[bool, float, Atom]:
        return atom[0] in costly_keys, sum(depths[variable] for variable in atom[1:]), atom

    return tuple(sorted(literals, key=rank_literal))


def _lift_state(state_index: StateIndex, variables: list[str], binding: Binding) -> set[Atom]:
    """Return the atoms over `variables` that are true under `binding`."""
    variables_by_object: dict[str, list[str]] = {}
    for variable, name in zip(variables, binding, strict=True):
        if name is not None:
            variables_by_object.setdefault(name, []).append(variable)
    lifted_atoms = set()
    for first_argument in (None, *variables_by_object):
        for atom in state_index.atoms_by_object.get(first_argument, ()):
            term_choices = [variables_by_object.get(name, ()) for name in atom[1:]]
            for terms in itertools.product(*term_choices):
                lifted_atoms.add((atom[0], *terms))
    return lifted_atoms


def _build_value_matrix(lifted_states: list[set[Atom]], literals: tuple[Atom, ...]) -> np.ndarray:
    columns = {literal: column for column, literal in enumerate(literals)}
    values = np.zeros((len(lifted_states), len(literals)), bool)
    for row, lifted_state in enumerate(lifted_states):
        values[row, [columns[atom] for atom in lifted_state if atom in columns]] = True
    return values


def _lift_effect(
    transition: SymbolicTransition, variables: list[str], binding: Binding, dataset: SymbolicDataset
) -> LiftedEffect | None:
    """Return the effect of `transition`, or None if it changes an object outside the scope."""
    variable_by_object: dict[str, str] = {}
    for variable, name in zip(variables, binding, strict=True):
        if name is not None:
            variable_by_object.setdefault(name, variable)

    add, delete = set(), set()
    cleared_groups = {
        (SPATIAL_GROUP, variable_by_object[name]) for name in transition.moved_objects
    }
    for atom in transition.before ^ transition.after:
        group = dataset.get_mutex_group(atom[0])
        is_added = atom in transition.after
        names = atom[1:] if is_added or group is None else atom[1:2]
        if any(name not in variable_by_object for name in names):
            if atom[0] in dataset.events:
                continue
            return None
        lifted_atom = (atom[0], *(variable_by_object[name] for name in names))
        if group is not None:
            cleared_groups.add((group, lifted_atom[1]))
        if is_added:
            add.add(lifted_atom)
        elif group is None:
            delete.add(lifted_atom)
    return LiftedEffect(frozenset(add), frozenset(delete), frozenset(cleared_groups))


def _generalize_effects(
    effects: list[LiftedEffect | None], lifted_states: list[set[Atom]], config: LiftingConfig
) -> list[LiftedEffect | None]:
    """Replace each effect by the equivalent one that is consistent with the most transitions.

    Adding an atom that is already true changes nothing, so an observed effect may be a subset of
    the real one.
    """
    most_common = Counter(filter(None, effects)).most_common(config.max_generalization_count)
    candidates = [effect for effect, _ in most_common]
    union = LiftedEffect(
        add=frozenset().union(*(effect.add for effect in candidates)),
        delete=frozenset().union(*(effect.delete for effect in candidates)),
    )
    clears_group = any(effect.cleared_groups for effect in candidates)
    if not clears_group and union.add.isdisjoint(union.delete):
        candidates.append(union)

    options_by_row = []
    for effect, lifted_state in zip(effects, lifted_states, strict=True):
        options = [effect]
        if effect is not None and effect != EMPTY_EFFECT:
            options += [
                candidate
                for candidate in candidates
                if _is_generalization(candidate, effect, lifted_state)
            ]
        options_by_row.append(options)
    support = Counter(option for options in options_by_row for option in set(options))
    return [max(options, key=support.__getitem__) for options in options_by_row]


def _is_generalization(
    candidate: LiftedEffect, effect: LiftedEffect, lifted_state: set[Atom]
) -> bool:
    """Return whether `candidate` contains `effect`, and the rest is a no-op in `lifted_state`."""
    extra_add = candidate.add - effect.add
    extra_delete = candidate.delete - effect.delete
    extra_cleared = {variable for _, variable in candidate.cleared_groups - effect.cleared_groups}
    return (
        candidate.add >= effect.add
        and candidate.delete >= effect.delete
        and candidate.cleared_groups >= effect.cleared_groups
        and extra_add <= lifted_state
        and extra_delete.isdisjoint(lifted_state)
        and extra_cleared <= {atom[1] for atom in extra_add if len(atom) > 1}
    )


def _index_effects(
    row_effects: list[LiftedEffect | None],
) -> tuple[tuple[LiftedEffect, ...], np.ndarray]:
    """Return the distinct effects and each row's index. One too rare to be reliable is `NOISE`."""
    counts = Counter(effect for effect in row_effects if effect and effect != EMPTY_EFFECT)
    min_count = 1 if counts.total() < SMALL_SAMPLE_COUNT else 2
    effects = [effect for effect, count in counts.items() if count >= min_count]
    effects.sort(key=LiftedEffect.get_sort_key)
    indices: dict[LiftedEffect | None, int] = {EMPTY_EFFECT: NO_CHANGE}
    for index, effect in enumerate(effects, NOISE + 1):
        indices[effect] = index
    effect_indices = np.array([indices.get(effect, NOISE) for effect in row_effects])
    return (EMPTY_EFFECT, EMPTY_EFFECT, *effects), effect_indices


def _sample_counterfactuals(
    transitions: list[SymbolicTransition],
    state_indices: Mapping[State, StateIndex],
    config: LiftingConfig,
) -> list[tuple[StateIndex, Action]]:
    """Sample logged actions with either one argument or the state replaced."""
    rng = random.Random(0)
    if len(state_indices) < config.max_counterfactual_count:
        states = sorted(state_indices, key=sorted)
    else:
        states = list(dict.fromkeys(transition.before for transition in transitions))
    sample_count = min(
        config.max_counterfactual_count, config.counterfactuals_per_transition * len(transitions)
    )
    samples = []
    for transition in rng.choices(transitions, k=sample_count):
        action = list(transition.action)
        state_index = state_indices[transition.before]
        non_arguments = sorted(
            name
            for name in state_index.atoms_by_object
            if name is not None and name not in action[1:]
        )
        if len(action) > 1 and non_arguments and rng.random() < config.argument_swap_probability:
            replacement = rng.choice(non_arguments)
            action[rng.randrange(1, len(action))] = replacement
        else:
            state_index = state_indices[rng.choice(states)]
        samples.append((state_index, tuple(action)))
    return samples
