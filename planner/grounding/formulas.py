"""Ground formulas in negation normal form, and their simplification."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from planner.core.atoms import Atom
from planner.core.goals import Goal
from planner.core.matching import Literal, find_bindings, list_literals, substitute_variables
from planner.grounding.budget import Budget
from planner.grounding.grounding import Grounding


@dataclass(frozen=True)
class Junction:
    """A conjunction or a disjunction of `operands`."""

    is_conjunction: bool
    operands: tuple["Formula", ...] = ()


Formula = Literal | Junction
TRUE = Junction(is_conjunction=True)
FALSE = Junction(is_conjunction=False)


def combine_formulas(operands: Iterable[Formula], *, is_conjunction: bool) -> Formula:
    """Return the conjunction or disjunction of `operands`, flattened and simplified.

    Iteration stops at the first absorbing element: FALSE in a conjunction, TRUE in a disjunction.
    """
    absorbing_element = FALSE if is_conjunction else TRUE
    unique_operands: dict[Formula, None] = {}
    for operand in operands:
        if isinstance(operand, Junction) and operand.is_conjunction == is_conjunction:
            unique_operands.update(dict.fromkeys(operand.operands))
        elif isinstance(operand, Junction) and not operand.operands:
            return absorbing_element
        else:
            unique_operands[operand] = None
    literals = (operand for operand in unique_operands if isinstance(operand, tuple))
    if any((atom, not value) in unique_operands for atom, value in literals):
        return absorbing_element
    if len(unique_operands) == 1:
        return next(iter(unique_operands))
    return Junction(is_conjunction, tuple(unique_operands))


def get_conjuncts(formula: Formula) -> tuple[Formula, ...]:
    """Return the operands of a conjunction, or any other formula alone."""
    if isinstance(formula, Junction) and formula.is_conjunction:
        return formula.operands
    return (formula,)


def iterate_literals(formula: Formula) -> Iterator[Literal]:
    if isinstance(formula, Junction):
        for operand in formula.operands:
            yield from iterate_literals(operand)
    else:
        yield formula


def simplify_formula(formula: Formula, get_value: Callable[[Atom], bool | None]) -> Formula:
    """Return `formula` with each atom replaced by its `get_value`, unless that is None."""
    if isinstance(formula, Junction):
        operands = (simplify_formula(operand, get_value) for operand in formula.operands)
        return combine_formulas(operands, is_conjunction=formula.is_conjunction)
    atom, expected_value = formula
    value = get_value(atom)
    if value is None:
        return formula
    return TRUE if value == expected_value else FALSE


def ground_formula(
    goal: Goal,
    objects: Sequence[str],
    grounding: Grounding,
    budget: Budget,
    max_witness_count: int | None = None,
) -> Formula:
    """Expand the quantifiers of `goal`, and evaluate the atoms that cannot change.

    Args:
        max_witness_count: If given, each `exists` of positive polarity keeps at most this many
            satisfiable bindings, so the result may be stronger than `goal`.
    """
    reachable_atoms, constant_atoms = grounding.reachable_atoms, grounding.constant_atoms
    node_count = 0

    def expand_quantifier(
        formula: Goal, outer_binding: Mapping[str, str], polarity: bool
    ) -> Formula:
        """Return the ground `formula` if `polarity` is True, and otherwise its negation."""
        bindings = find_bindings(
            formula.variables,
            formula.requires,
            frozenset(),
            objects,
            reachable_atoms,
            outer_binding,
            budget.deadline,
        )
        instances = (
            combine_formulas(expand_body(formula, binding, polarity), is_conjunction=polarity)
            for binding in bindings
        )
        if not polarity:
            return combine_formulas(instances, is_conjunction=True)
        witnesses = (instance for instance in instances if instance != FALSE)
        return combine_formulas(islice(witnesses, max_witness_count), is_conjunction=False)

    def expand_body(formula: Goal, binding: Mapping[str, str], polarity: bool) -> Iterator[Formula]:
        nonlocal node_count
        node_count += 1
        budget.check_limits(node_count)
        for lifted_atom, value in list_literals(formula.requires, formula.forbids):
            atom = substitute_variables(lifted_atom, binding)
            expected_value = value == polarity
            if atom in reachable_atoms and atom not in constant_atoms:
                yield atom, expected_value
            else:
                yield TRUE if (atom in constant_atoms) == expected_value else FALSE
        for conjunct in formula.conjuncts:
            yield expand_quantifier(conjunct, binding, polarity)
        for negation in formula.negations:
            yield expand_quantifier(negation, binding, not polarity)

    return expand_quantifier(goal, {}, True)
