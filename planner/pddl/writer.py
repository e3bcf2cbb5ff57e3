"""Domain and problem files in three PDDL dialects."""

from collections.abc import Iterable, Sequence
from itertools import permutations, product

from planner.core.atoms import State
from planner.core.errors import DeepsymError
from planner.core.goals import Goal
from planner.core.names import DIFFERENT, GOAL_REACHED, OBJECT_TYPE, PddlNames
from planner.core.operators import Domain
from planner.pddl.formatter import PddlFormatter
from planner.pddl.goal_encoding import (
    assign_object_markers,
    ground_flat_goal,
    is_flat,
    requires_quantifiers,
)
from planner.pddl.syntax import format_comment, format_expression, separate_temporal_keywords

DIALECTS = ("ppddl", "pddl", "strips")
MAX_COMPLEMENT_ATOM_COUNT = 2_000_000
"""The limit on the false atoms that a problem in the strips dialect lists."""


class UnsupportedTaskError(DeepsymError):
    """The requested dialect or engine cannot express this task. Another one can."""


def write_domain(domain: Domain, dialect: str, goal: Goal | None = None) -> str:
    """Return the text of the domain file.

    Args:
        dialect: One of `DIALECTS`.
        goal: If it is not a conjunction of literals, the domain gets an action that checks it.

    Raises:
        UnsupportedTaskError: `dialect` cannot express `goal`, or the effects of `domain`.
    """
    _validate_dialect(dialect, domain)
    action_goal = None if goal is None or is_flat(goal) else goal
    has_actions = any(not operator.is_no_op for operator in domain.operators)
    if dialect == "strips" and action_goal is None and not has_actions:
        action_goal = Goal()  # POPF rejects a domain with no action.
    requirements = _list_requirements(dialect, action_goal)
    if domain.list_conditional_effects():
        requirements.append(":conditional-effects")  # This covers `forall` in an effect too.

    formatter = PddlFormatter(domain, dialect, PddlNames.from_domain(domain))
    lines = [
        "(define (domain learned)",
        f"  (:requirements {' '.join(requirements)})",
        f"  (:types {OBJECT_TYPE})",
        "  (:predicates",
        *_indent_lines(formatter.format_declarations(action_goal)),
        "  )",
    ]
    if dialect == "pddl":
        lines.append("  (:functions (total-cost) - number)")
    for index, operator in enumerate(domain.operators):
        if not operator.is_no_op:
            lines += formatter.format_operator(index)
    if action_goal is not None:
        lines += formatter.format_goal_action(action_goal)
    return "\n".join([*lines, ")\n"])


def write_problem(
    domain: Domain, objects: Iterable[str], state: State, goal: Goal, dialect: str
) -> str:
    """Return the text of the problem file that matches `write_domain(domain, dialect, goal)`.

    Raises:
        UnsupportedTaskError: The strips dialect would exceed `MAX_COMPLEMENT_ATOM_COUNT`, or
            `domain` has conditional effects, which it cannot express.
    """
    _validate_dialect(dialect, domain)
    objects = sorted(objects)
    names = PddlNames.from_domain(domain, objects)
    formatter = PddlFormatter(domain, dialect, names, names.objects)

    facts = _format_state(formatter, objects, state)
    if is_flat(goal):
        literals = ground_flat_goal(goal, objects)
        goal_conditions = [formatter.format_literal(atom, value) for atom, value in literals]
    else:
        goal_conditions = [format_expression(GOAL_REACHED)]
        for name, marker in assign_object_markers(goal).items():
            facts.append(format_expression(marker, names.objects[name]))
    facts += formatter.on_model_atoms + formatter.tautology_atoms
    goal_conditions += formatter.on_model_atoms
    if dialect == "pddl":
        facts.append("(= (total-cost) 0)")
    if dialect == "strips":
        facts = separate_temporal_keywords(facts)
        goal_conditions = separate_temporal_keywords(goal_conditions)

    lines = [
        "(define (problem task)",
        "  (:domain learned)",
        "  (:objects",
        *_indent_lines(_format_objects(names)),
        "  )",
        "  (:init",
        *_indent_lines(facts),
        "  )",
        "  (:goal (and",
        *_indent_lines(goal_conditions or formatter.tautology_atoms),
        "  ))",
    ]
    if dialect == "pddl":
        lines.append("  (:metric minimize (total-cost))")
    return "\n".join([*lines, ")\n"])


def _validate_dialect(dialect: str, domain: Domain) -> None:
    if dialect not in DIALECTS:
        raise DeepsymError(f"unknown dialect {dialect!r}. The choices are: {', '.join(DIALECTS)}")
    if dialect == "strips" and domain.list_conditional_effects():
        raise UnsupportedTaskError(
            "the strips dialect cannot express conditional effects: use pddl or ppddl"
        )


def _list_requirements(dialect: str, action_goal: Goal | None) -> list[str]:
    requirements = [":strips", ":typing"]
    if dialect == "pddl":
        requirements += [":negative-preconditions", ":action-costs"]
    elif dialect == "ppddl":
        requirements += [":negative-preconditions", ":probabilistic-effects"]
    if action_goal is not None and requires_quantifiers(action_goal):
        if dialect == "strips":
            raise UnsupportedTaskError(
                "the strips dialect cannot express `not` around this `and` or `exists`: "
                "use pddl or ppddl"
            )
        requirements += [":disjunctive-preconditions", ":quantified-preconditions"]
    return requirements


def _format_objects(names: PddlNames) -> list[str]:
    """Return the declarations, each after a comment with the user's name if that differs."""
    lines = []
    for name, pddl_name in sorted(names.objects.items()):
        if name != pddl_name:
            lines.append(format_comment(name))
        lines.append(f"{pddl_name} - {OBJECT_TYPE}")
    return lines


def _format_state(formatter: PddlFormatter, objects: Sequence[str], state: State) -> list[str]:
    """Return the true atoms, the complements of the false ones in strips, and the inequalities."""
    names = formatter.names
    true_atoms = {
        atom
        for atom in state
        if atom[0] in names.predicates and all(term in names.objects for term in atom[1:])
    }
    facts = [formatter.format_literal(atom, True) for atom in sorted(true_atoms)]
    if formatter.dialect == "strips":
        predicates = formatter.domain.predicates
        atom_count = sum(len(objects) ** predicate.arity for predicate in predicates)
        if atom_count > MAX_COMPLEMENT_ATOM_COUNT:
            raise UnsupportedTaskError(
                f"the strips dialect would list over {MAX_COMPLEMENT_ATOM_COUNT:,} false atoms "
                "here: use pddl or ppddl"
            )
        all_atoms = sorted(
            (predicate.name, *terms)
            for predicate in predicates
            for terms in product(objects, repeat=predicate.arity)
        )
        facts += [
            formatter.format_literal(atom, False) for atom in all_atoms if atom not in true_atoms
        ]
    object_pairs = permutations(sorted(names.objects.values()), 2)
    return facts + [format_expression(DIFFERENT, *pair) for pair in object_pairs]


def _indent_lines(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]
