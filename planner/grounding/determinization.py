"""All-outcomes determinization to a STRIPS task, with the goal and `avoid` compiled away."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from planner.core.atoms import Action, Atom, ConditionalEffect, State
from planner.core.deadlines import iterate_until
from planner.core.matching import Literal, list_literals, partition_literals
from planner.grounding.budget import Budget
from planner.grounding.formulas import (
    FALSE,
    TRUE,
    Formula,
    Junction,
    combine_formulas,
    get_conjuncts,
    iterate_literals,
    simplify_formula,
)
from planner.grounding.grounding import Grounding

# Auxiliary atoms have the empty predicate name, which no learned predicate has.
_READY = ("", "ready")
"""True except while auxiliary actions evaluate a formula."""
_DONE = ("", "done")
"""True once auxiliary actions have verified the goal's disjunctions."""


class StripsAction(NamedTuple):
    """A deterministic ground action. `action` is None if it only evaluates part of a formula."""

    action: Action | None
    requires: frozenset[Atom]
    forbids: frozenset[Atom]
    add: frozenset[Atom]
    delete: frozenset[Atom]
    cost: int
    conditional_effects: tuple[ConditionalEffect, ...] = ()


IndexedEffect = tuple[list[tuple[int, bool]], int, bool]
"""The conditions of an effect, the atom that it sets, and the value. Atoms are indices."""


@dataclass(frozen=True)
class StripsTask:
    """The input of every classical engine.

    Attributes:
        atoms: The state variables. Actions may also mention other atoms: as irrelevant effects, or
            as preconditions that always hold.
    """

    atoms: list[Atom]
    initial_state: State
    actions: list[StripsAction]
    goal: list[Literal]

    def get_indexed_goal(self) -> list[tuple[int, bool]]:
        """Return the goal's literals, with each atom as its index in `atoms`."""
        atom_indices = self._index_atoms()
        return [(atom_indices[atom], value) for atom, value in self.goal]

    def iterate_indexed_actions(
        self, deadline: float
    ) -> Iterator[tuple[dict[int, bool], dict[int, bool], int]]:
        """Yield each action's preconditions, unconditional effects and cost. Atoms are indices."""
        atom_indices = self._index_atoms()

        def build_assignment(true_atoms: State, false_atoms: State) -> dict[int, bool]:
            values = (
                (atom_indices[atom], atom in true_atoms)
                for atom in true_atoms | false_atoms
                if atom in atom_indices
            )
            return dict(sorted(values))

        for action in iterate_until(deadline, self.actions):
            preconditions = build_assignment(action.requires, action.forbids)
            yield preconditions, build_assignment(action.add, action.delete), action.cost

    def index_conditional_effects(self, deadline: float) -> dict[int, list[IndexedEffect]]:
        """Return the conditional effects on `atoms`, by the index of each action that has any."""
        atom_indices = self._index_atoms()
        indexed_effects = defaultdict(list)
        for action_index, action in enumerate(iterate_until(deadline, self.actions)):
            for effect in action.conditional_effects:
                literals = list_literals(effect.requires, effect.forbids)
                conditions = [(atom_indices[atom], value) for atom, value in literals]
                for atom, value in list_literals(effect.add, effect.delete):
                    if atom in atom_indices:
                        indexed_effect = (conditions, atom_indices[atom], value)
                        indexed_effects[action_index].append(indexed_effect)
        return dict(indexed_effects)

    def _index_atoms(self) -> dict[Atom, int]:
        return {atom: index for index, atom in enumerate(self.atoms)}


def determinize_task(
    grounding: Grounding, initial_state: State, goal: Formula, invariant: Formula, budget: Budget
) -> StripsTask:
    """Return the task of reaching `goal` through states that satisfy `invariant`.

    `invariant` must hold in `initial_state`.
    """
    deadline = budget.deadline
    actions = [
        StripsAction(
            operator.action,
            operator.requires,
            operator.forbids,
            effect.add,
            effect.delete,
            effect.cost,
            effect.conditional_effects,
        )
        for operator in iterate_until(deadline, grounding.operators)
        if operator.forbids.isdisjoint(grounding.constant_atoms)
        for effect in operator.effects
    ]
    compiler = _FormulaCompiler(budget)
    if invariant != TRUE:
        actions = list(_enforce_invariant(iterate_until(deadline, actions), invariant, compiler))

    goal_literals, goal_disjunctions = _split_literals(goal)
    if goal_disjunctions != TRUE:
        compiler.compile_formula(goal_disjunctions, _READY, _DONE)
        goal_literals.append((_DONE, True))
    if compiler.actions:
        actions = [
            action._replace(requires=action.requires | {_READY})
            for action in iterate_until(deadline, actions)
        ]
        actions += compiler.actions
        initial_state |= {_READY}
        if goal_disjunctions == TRUE:
            goal_literals.append((_READY, True))

    auxiliary_effects = (action.add | action.delete for action in compiler.actions)
    fluent_atoms = (grounding.reachable_atoms - grounding.constant_atoms).union(*auxiliary_effects)
    actions, relevant_atoms = _prune_irrelevant(actions, goal_literals, fluent_atoms, deadline)
    budget.check_limits()
    return StripsTask(sorted(relevant_atoms & fluent_atoms), initial_state, actions, goal_literals)


def _split_literals(formula: Formula) -> tuple[list[Literal], Formula]:
    """Return the conjuncts of `formula` that are literals, and the conjunction of the others."""
    conjuncts = get_conjuncts(formula)
    literals = [conjunct for conjunct in conjuncts if isinstance(conjunct, tuple)]
    disjunctions = [conjunct for conjunct in conjuncts if isinstance(conjunct, Junction)]
    return literals, combine_formulas(disjunctions, is_conjunction=True)


class _FormulaCompiler:
    """Compiles formulas into zero-cost actions that form a nondeterministic automaton.

    Each node of the automaton is an auxiliary atom. Conjuncts are connected in series and
    disjuncts in parallel. This takes at most one action per literal, and only STRIPS features.
    """

    def __init__(self, budget: Budget) -> None:
        self.actions: list[StripsAction] = []
        self._unused_nodes = (("", str(index)) for index in count())
        self._entry_nodes: dict[Formula, Atom] = {}
        self._budget = budget

    def compile_check(self, formula: Formula) -> Atom:
        """Return a node from which `_READY` is reachable only if `formula` holds."""
        if formula not in self._entry_nodes:
            self._entry_nodes[formula] = next(self._unused_nodes)
            self.compile_formula(formula, self._entry_nodes[formula], _READY)
        return self._entry_nodes[formula]

    def compile_formula(self, formula: Formula, source: Atom, target: Atom) -> None:
        """Add actions that lead from the node `source` to `target` only if `formula` holds."""
        if isinstance(formula, Junction) and not formula.is_conjunction:
            for disjunct in formula.operands:
                self.compile_formula(disjunct, source, target)
            return
        literals, remainder = _split_literals(formula)
        disjunctions = get_conjuncts(remainder)
        nodes = [*(next(self._unused_nodes) for _ in disjunctions), target]
        true_atoms, false_atoms = partition_literals(literals)
        self.actions.append(
            StripsAction(
                action=None,
                requires=true_atoms | {source},
                forbids=false_atoms,
                add=frozenset([nodes[0]]),
                delete=frozenset([source]),
                cost=0,
            )
        )
        self._budget.check_limits(len(self.actions))
        for index, disjunction in enumerate(disjunctions):
            self.compile_formula(disjunction, nodes[index], nodes[index + 1])


def _enforce_invariant(
    actions: Iterable[StripsAction], invariant: Formula, compiler: _FormulaCompiler
) -> Iterator[StripsAction]:
    """Yield `actions`, constrained by the conjuncts of `invariant` that each could falsify.

    Literals become preconditions, and disjunctions a check that follows the action. An action that
    always violates `invariant` is omitted. The successor of an action with conditional effects
    depends on the state, so its check has the literals too.
    """
    conjuncts = get_conjuncts(invariant)
    threatened_indices: dict[Literal, list[int]] = defaultdict(list)
    for index, conjunct in enumerate(conjuncts):
        for atom, value in iterate_literals(conjunct):
            threatened_indices[atom, not value].append(index)

    for action in actions:
        if action.conditional_effects:
            literals = list_literals(*_collect_possible_effects(action))
            indices = {
                index for literal in literals for index in threatened_indices.get(literal, ())
            }
            threatened_conjuncts = (conjuncts[index] for index in sorted(indices))
            check = combine_formulas(threatened_conjuncts, is_conjunction=True)
            yield _append_check(action, check, compiler)
            continue
        preconditions = dict.fromkeys(action.forbids, False) | dict.fromkeys(action.requires, True)
        effects = dict.fromkeys(action.delete, False) | dict.fromkeys(action.add, True)
        postconditions = preconditions | effects
        indices = {
            index for effect in effects.items() for index in threatened_indices.get(effect, ())
        }
        conditions = (
            simplify_formula(conjuncts[index], postconditions.get) for index in sorted(indices)
        )
        literals, remainder = _split_literals(combine_formulas(conditions, is_conjunction=True))
        if remainder == FALSE:
            continue
        true_atoms, false_atoms = partition_literals(literals)
        requires, forbids = action.requires | true_atoms, action.forbids | false_atoms
        action = StripsAction(
            action.action, requires, forbids, action.add, action.delete, action.cost
        )
        yield _append_check(action, remainder, compiler)


def _append_check(
    action: StripsAction, formula: Formula, compiler: _FormulaCompiler
) -> StripsAction:
    """Return `action`, changed so that a plan can continue after it only if `formula` holds."""
    if formula == TRUE:
        return action
    entry_node = compiler.compile_check(formula)
    return action._replace(add=action.add | {entry_node}, delete=action.delete | {_READY})


def _collect_possible_effects(action: StripsAction) -> tuple[frozenset[Atom], frozenset[Atom]]:
    """Return the atoms that `action` adds in some state, and those that it deletes in some."""
    if not action.conditional_effects:
        return action.add, action.delete
    add = action.add.union(*(effect.add for effect in action.conditional_effects))
    delete = action.delete.union(*(effect.delete for effect in action.conditional_effects))
    return add, delete


def _prune_irrelevant(
    actions: list[StripsAction], goal: list[Literal], fluent_atoms: frozenset[Atom], deadline: float
) -> tuple[list[StripsAction], set[Atom]]:
    """Run backward relevance analysis from `goal`.

    Returns:
        The actions that achieve a literal of `goal` or a precondition of another such action, and
        the atoms of those literals and preconditions. An effect condition counts as a precondition
        of both polarities, because a plan may need to trigger the effect or to prevent it.
    """
    adder_indices, deleter_indices = defaultdict(list), defaultdict(list)
    for index, action in enumerate(iterate_until(deadline, actions)):
        if action.requires.isdisjoint(action.forbids):
            add, delete = _collect_possible_effects(action)
            for atom in (add - action.requires) & fluent_atoms:
                adder_indices[atom].append(index)
            for atom in (delete - action.forbids) & fluent_atoms:
                deleter_indices[atom].append(index)

    true_atoms, false_atoms = map(set, partition_literals(goal))
    relevant_indices: set[int] = set()
    while True:
        achiever_indices = {index for atom in true_atoms for index in adder_indices.pop(atom, ())}
        achiever_indices |= {
            index for atom in false_atoms for index in deleter_indices.pop(atom, ())
        }
        if not achiever_indices:
            break
        for index in iterate_until(deadline, achiever_indices - relevant_indices):
            true_atoms |= actions[index].requires
            false_atoms |= actions[index].forbids
            for effect in actions[index].conditional_effects:
                true_atoms.update(effect.requires, effect.forbids)
                false_atoms.update(effect.requires, effect.forbids)
        relevant_indices |= achiever_indices
    return [actions[index] for index in sorted(relevant_indices)], true_atoms | false_atoms
