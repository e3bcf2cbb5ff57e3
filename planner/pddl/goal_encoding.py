"""Transformations of goal formulas for PDDL.

A flat goal is written in the problem as ground literals. Any other goal becomes the precondition
of an auxiliary action in the domain, whose effect is the problem's goal.
"""

from collections.abc import Mapping, Sequence
from itertools import permutations

from planner.core.goals import Goal
from planner.core.matching import Literal, list_literals, substitute_variables
from planner.core.names import GOAL_OBJECT, assign_pddl_names


def is_flat(goal: Goal) -> bool:
    """Return whether `goal` grounds to a conjunction of literals for any set of objects."""
    if goal.variables or goal.conjuncts:
        return False
    return all(map(_is_single_literal, goal.negations))


def requires_quantifiers(goal: Goal) -> bool:
    """Return whether the PDDL for `goal` negates a conjunction or an `exists`, at any depth."""
    return not is_flat(goal) and any(formula.negations for formula in goal.list_subformulas())


def ground_flat_goal(goal: Goal, objects: Sequence[str]) -> list[Literal]:
    """Return the distinct ground literals whose conjunction is the flat `goal`."""
    literals = list_literals(goal.requires, goal.forbids)
    for negation in goal.negations:
        [(atom, value)] = list_literals(negation.requires, negation.forbids)
        for arguments in permutations(objects, len(negation.variables)):
            binding = dict(zip(negation.variables, arguments, strict=True))
            literals.append((substitute_variables(atom, binding), not value))
    return list(dict.fromkeys(literals))


def assign_object_markers(goal: Goal) -> dict[str, str]:
    """Return a unary marker predicate for each object that `goal` names.

    The numbering is the same for the user's names and for their PDDL identifiers.
    """
    terms = {
        term
        for formula in goal.list_subformulas()
        for atom in formula.requires | formula.forbids
        for term in atom[1:]
    }

    def get_sort_key(name: str) -> tuple[str, str]:
        return assign_pddl_names([name], "o", set())[name], name

    objects = sorted(terms.difference(list_variables(goal)), key=get_sort_key)
    return {name: f"{GOAL_OBJECT}{number}" for number, name in enumerate(objects, 1)}


def standardize_variables(goal: Goal) -> Goal:
    """Return `goal` with a unique name for each variable, so that quantifiers can move outward."""
    used_names: set[str] = set()

    def rename_variables(formula: Goal, outer_renaming: Mapping[str, str]) -> Goal:
        renaming = dict(outer_renaming)
        for variable, pddl_name in assign_pddl_names(formula.variables, "v", used_names).items():
            renaming[variable] = f"?{pddl_name}"
        return Goal(
            frozenset(substitute_variables(atom, renaming) for atom in formula.requires),
            frozenset(substitute_variables(atom, renaming) for atom in formula.forbids),
            tuple(renaming[variable] for variable in formula.variables),
            tuple(rename_variables(conjunct, renaming) for conjunct in formula.conjuncts),
            tuple(rename_variables(negation, renaming) for negation in formula.negations),
        )

    return rename_variables(goal, {})


def list_variables(goal: Goal) -> list[str]:
    """Return the variables of `goal` at any depth."""
    return [variable for formula in goal.list_subformulas() for variable in formula.variables]


def list_prenex_variables(goal: Goal) -> list[str]:
    """Return the variables of `goal` that are under no negation."""
    variables = list(goal.variables)
    for conjunct in goal.conjuncts:
        variables += list_prenex_variables(conjunct)
    return variables


def _is_single_literal(formula: Goal) -> bool:
    """Return whether the body of `formula`, which may be quantified, is one literal."""
    literal_count = len(formula.requires) + len(formula.forbids)
    return literal_count == 1 and not (formula.conjuncts or formula.negations)
