"""Grounding by reachability under the delete relaxation, with semi-naive evaluation."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

from planner.core.atoms import Action, Atom, ConditionalEffect, Outcome, State
from planner.core.costs import compute_outcome_costs
from planner.core.deadlines import iterate_until
from planner.core.operators import Domain, Operator
from planner.grounding.budget import Budget
from planner.grounding.conditional_effects import EffectGrounder, simplify_conditions
from planner.grounding.joins import Projection, Relation, Row, build_projection, join_relations

_AtomIndex = Mapping[str, Sequence[Atom]]
"""The sorted ground atoms of each predicate."""


class GroundEffect(NamedTuple):
    """A nonempty ground outcome, with its probability and its determinized cost."""

    add: frozenset[Atom]
    delete: frozenset[Atom]
    probability: float
    cost: int
    conditional_effects: tuple[ConditionalEffect, ...] = ()


class GroundOperator(NamedTuple):
    """An operator under one binding, without its static preconditions."""

    action: Action
    requires: frozenset[Atom]
    forbids: frozenset[Atom]
    effects: list[GroundEffect]
    no_change_probability: float


@dataclass(frozen=True)
class Grounding:
    """The part of a domain that is reachable from one state under the delete relaxation.

    Attributes:
        reachable_atoms: The atoms that may become true.
        constant_atoms: The initially true atoms that no ground operator deletes.
    """

    operators: list[GroundOperator]
    reachable_atoms: frozenset[Atom]
    constant_atoms: frozenset[Atom]


class _Iteration(NamedTuple):
    """The reachable atoms at one iteration of the fixed point.

    Attributes:
        old_atoms: Those of the previous iteration, or None in the first.
        new_atoms: Those that the previous iteration added.
        all_atoms: The union of both.
    """

    old_atoms: _AtomIndex | None
    new_atoms: _AtomIndex
    all_atoms: _AtomIndex


def ground_domain(
    domain: Domain,
    objects: Sequence[str],
    state: State,
    budget: Budget,
    allowed_relations: frozenset[Atom] | None = None,
) -> Grounding:
    """Return the ground operators that are reachable from `state` if no atom is ever deleted.

    Args:
        allowed_relations: If given, omit each outcome that unconditionally adds another atom of
            arity 2 or more.

    Raises:
        SizeLimitError: There are more than `budget.max_size` ground operators and conditional
            effects.
        TimeoutError: `budget.deadline` passed.
    """
    fluent_names = {atom[0] for operator in domain.operators for atom in _get_effects(operator)}
    grounders = [
        _OperatorGrounder(operator, fluent_names, objects, state)
        for operator in domain.operators
        if not operator.is_no_op
    ]
    operators: list[GroundOperator] = []
    conditional_effects: list[ConditionalEffect] = []
    reachable_atoms = set(state)
    initial_atoms = _index_atoms(state)
    iteration = _Iteration(None, initial_atoms, initial_atoms)
    while True:
        matches: Iterable[tuple[_OperatorGrounder, Row]]
        matches = _find_matches(grounders, iteration, budget)
        if allowed_relations is None and budget.max_size < math.inf:
            # Each match becomes a ground operator, and is much faster to count than to build.
            matches = list(islice(matches, int(budget.max_size) - len(operators) + 1))
            budget.check_limits(len(operators) + len(matches))
        added_atoms: set[Atom] = set()
        for grounder, row in matches:
            operator = grounder.build_operator(row, allowed_relations, budget)
            if operator is not None:
                operators.append(operator)
                for effect in operator.effects:
                    added_atoms |= effect.add
                    conditional_effects += effect.conditional_effects
            budget.check_limits(len(operators) + len(conditional_effects))
        for conditional_effect in iterate_until(budget.deadline, conditional_effects):
            if conditional_effect.requires <= reachable_atoms:
                added_atoms |= conditional_effect.add
        new_atoms = added_atoms - reachable_atoms
        if not new_atoms:
            break
        reachable_atoms |= new_atoms
        iteration = _Iteration(
            iteration.all_atoms, _index_atoms(new_atoms), _index_atoms(reachable_atoms)
        )

    deleted_atoms: set[Atom] = set()
    for operator in iterate_until(budget.deadline, operators):
        deleted_atoms.update(*[effect.delete for effect in operator.effects])
    deleted_atoms.update(*[effect.delete for effect in conditional_effects])
    grounding = Grounding(operators, frozenset(reachable_atoms), state - deleted_atoms)
    return _simplify_effects(grounding, budget) if conditional_effects else grounding


def _simplify_effects(grounding: Grounding, budget: Budget) -> Grounding:
    """Return `grounding` with only reachable, nonconstant atoms in its effect conditions."""

    def simplify_effect(effect: GroundEffect) -> GroundEffect:
        conditional_effects = simplify_conditions(
            effect.conditional_effects, grounding.reachable_atoms, grounding.constant_atoms
        )
        return effect._replace(conditional_effects=conditional_effects)

    operators = [
        operator._replace(effects=list(map(simplify_effect, operator.effects)))
        for operator in iterate_until(budget.deadline, grounding.operators)
    ]
    return replace(grounding, operators=operators)


def _find_matches(
    grounders: Sequence["_OperatorGrounder"], iteration: _Iteration, budget: Budget
) -> Iterator[tuple["_OperatorGrounder", Row]]:
    """Yield each grounder with each row that first becomes reachable in `iteration`."""
    for grounder in grounders:
        bindings = grounder.find_new_bindings(iteration, budget)
        for binding in iterate_until(budget.deadline, bindings):
            row = grounder.symbols + binding
            if grounder.satisfies_static_negations(row):
                yield grounder, row


def _get_effects(operator: Operator) -> set[Atom]:
    """Return the lifted atoms that some outcome of `operator` adds or deletes."""
    return {atom for effect in operator.list_effects() for atom in effect.add | effect.delete}


def _index_atoms(atoms: Iterable[Atom]) -> _AtomIndex:
    atoms_by_predicate = defaultdict(list)
    for atom in sorted(atoms):
        atoms_by_predicate[atom[0]].append(atom)
    return dict(atoms_by_predicate)


class _OperatorGrounder:
    """One operator, compiled so that grounding it takes only hash joins and projections.

    A `row` is `symbols` followed by the object of each parameter, so the ground action and every
    ground atom are projections of it.

    Attributes:
        symbols: The skill's name, then the names of the operator's predicates.
    """

    def __init__(
        self, operator: Operator, fluent_names: set[str], objects: Sequence[str], state: State
    ) -> None:
        self._parameters = operator.parameters
        self._objects = objects
        self._initial_state = state
        self._preconditions = sorted(operator.requires)
        atoms = operator.requires | operator.forbids | _get_effects(operator)
        self.symbols = (operator.skill, *sorted({atom[0] for atom in atoms}))

        lifted_action = (operator.skill, *operator.parameters[: operator.arity])
        [self._get_action] = self._compile_atoms([lifted_action])
        self._positive_fluents = self._compile_atoms(
            atom for atom in operator.requires if atom[0] in fluent_names
        )
        self._negative_fluents = self._compile_atoms(
            atom for atom in operator.forbids if atom[0] in fluent_names
        )
        self._negative_statics = self._compile_atoms(
            atom for atom in operator.forbids if atom[0] not in fluent_names
        )
        self._effects = [
            (
                self._compile_atoms(outcome.add),
                self._compile_atoms(outcome.delete),
                operator.outcomes[outcome],
                cost,
                [
                    EffectGrounder(effect, fluent_names, objects, state)
                    for effect in outcome.conditional_effects
                ],
            )
            for outcome, cost in compute_outcome_costs(operator)
        ]
        self._no_change_probability = operator.outcomes.get(Outcome(), 0.0)

    def find_new_bindings(self, iteration: _Iteration, budget: Budget) -> Iterator[Row]:
        """Yield, once, each binding whose positive preconditions first hold in `iteration`."""
        if iteration.old_atoms is None:
            yield from self._join_preconditions(
                [iteration.all_atoms] * len(self._preconditions), budget
            )
            return
        # The pivot is the first precondition that matches a new atom.
        for pivot, atom in enumerate(self._preconditions):
            if atom[0] in iteration.new_atoms:
                before_pivot = [iteration.old_atoms] * pivot
                after_pivot = [iteration.all_atoms] * (len(self._preconditions) - pivot - 1)
                atom_indices = [*before_pivot, iteration.new_atoms, *after_pivot]
                yield from self._join_preconditions(atom_indices, budget)

    def satisfies_static_negations(self, row: Row) -> bool:
        return self._initial_state.isdisjoint([project(row) for project in self._negative_statics])

    def build_operator(
        self, row: Row, allowed_relations: frozenset[Atom] | None, budget: Budget
    ) -> GroundOperator | None:
        """Return None if no effect is allowed, or if the preconditions contradict each other."""
        effects = []
        for add_projections, delete_projections, probability, cost, grounders in self._effects:
            add = frozenset([project(row) for project in add_projections])
            if allowed_relations is None or all(len(atom) < 3 for atom in add - allowed_relations):
                delete = frozenset([project(row) for project in delete_projections])
                instances = self._ground_effects(grounders, row, budget) if grounders else ()
                effects.append(GroundEffect(add, delete, probability, cost, instances))
        if not effects:
            return None
        requires = frozenset([project(row) for project in self._positive_fluents])
        forbids = frozenset([project(row) for project in self._negative_fluents])
        if not requires.isdisjoint(forbids):
            return None
        action = self._get_action(row)
        return GroundOperator(action, requires, forbids, effects, self._no_change_probability)

    def _ground_effects(
        self, grounders: Iterable[EffectGrounder], row: Row, budget: Budget
    ) -> tuple[ConditionalEffect, ...]:
        """Return the ground conditional effects of one outcome, for the parameters in `row`."""
        binding = dict(zip(self._parameters, row[len(self.symbols) :], strict=True))
        return tuple(
            instance
            for grounder in grounders
            for instance in grounder.iterate_instances(binding, budget)
        )

    def _compile_atoms(self, atoms: Iterable[Atom]) -> list[Projection]:
        """Return, for each lifted atom, the projection from a row to the ground atom."""
        projections = []
        for name, *terms in atoms:
            term_indices = [len(self.symbols) + self._parameters.index(term) for term in terms]
            projections.append(build_projection([self.symbols.index(name), *term_indices]))
        return projections

    def _join_preconditions(
        self, atom_indices: Sequence[_AtomIndex], budget: Budget
    ) -> Iterator[Row]:
        """Match each positive precondition against its own element of `atom_indices`."""
        relations: list[Relation] = [
            (atom, atom_index.get(atom[0], ()))
            for atom, atom_index in zip(self._preconditions, atom_indices, strict=True)
        ]
        return join_relations(relations, self._parameters, self._objects, budget)
