"""The declared `:requirements` cover every construct that an independent parser finds."""

import random
import re

import pytest
from plado import parser, pddl

from experiments.written_domains import build_stacking_domain
from planner.core.goals import Goal
from planner.pddl.goal_parser import parse_goal
from planner.pddl.writer import DIALECTS, UnsupportedTaskError, write_domain, write_problem
from tests.support.random_problems import generate_formula, generate_problem


def find_requirements(node):
    """Yield the requirement of each construct in plado's syntax tree."""
    if isinstance(node, pddl.Negation):
        is_literal = isinstance(node.sub_formula, pddl.Atom)
        yield ":negative-preconditions" if is_literal else ":disjunctive-preconditions"
    elif isinstance(node, pddl.Exists):
        yield ":quantified-preconditions"
    elif isinstance(node, pddl.ProbabilisticEffect):
        yield ":probabilistic-effects"
    elif isinstance(node, pddl.IncreaseEffect):
        yield ":action-costs"
    children = node if isinstance(node, list | tuple) else getattr(node, "__dict__", {}).values()
    for child in children:
        yield from find_requirements(child)


def check_requirements(directory, domain, objects, goal, dialect):
    """Return the requirements in use, after checking that the domain declares them."""
    domain_text = write_domain(domain, dialect, goal)
    (directory / "domain").write_text(domain_text)
    (directory / "problem").write_text(write_problem(domain, objects, frozenset(), goal, dialect))
    parsed_domain, parsed_problem = parser.parse(
        str(directory / "domain"), str(directory / "problem")
    )
    used_requirements = set(find_requirements([parsed_domain.actions, parsed_problem.goal]))
    assert used_requirements <= set(re.search(r"\(:requirements([^)]*)", domain_text)[1].split())
    return used_requirements


def test_a_negation_inside_a_nested_exists_is_declared(tmp_path):
    formula = """(and (on a b)
        (exists (?x) (and (on ?x c) (not (exists (?y) (and (on ?y ?x) (ball ?y)))))))"""
    goal = parse_goal(formula, build_stacking_domain(), "abc")
    nested_requirements = {
        ":negative-preconditions",
        ":disjunctive-preconditions",
        ":quantified-preconditions",
    }
    assert check_requirements(tmp_path, build_stacking_domain(), "abc", goal, "pddl") == {
        *nested_requirements,
        ":action-costs",
    }
    assert ":probabilistic-effects" in check_requirements(
        tmp_path, build_stacking_domain(), "abc", goal, "ppddl"
    )
    with pytest.raises(UnsupportedTaskError):
        write_domain(build_stacking_domain(), "strips", goal)


@pytest.mark.parametrize("seed", range(25))
def test_random_goals_declare_what_they_use(tmp_path, seed):
    domain, objects, _, _ = generate_problem(seed)
    goal = Goal(conjuncts=(generate_formula(random.Random(seed), objects),))
    has_negation = any(formula.negations for formula in goal.list_subformulas())
    for dialect in DIALECTS[:2] if has_negation else DIALECTS:
        check_requirements(tmp_path, domain, objects, goal, dialect)
