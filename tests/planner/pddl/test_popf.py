"""POPF's output formats, and the limits of its lexer and grammar. POPF itself is not run."""

import random
import re
from dataclasses import replace

import pytest

from experiments.written_domains import build_domain, build_stacking_domain, parse_atoms
from planner.core.errors import DeepsymError
from planner.core.goals import Goal
from planner.core.names import PddlNames
from planner.pddl.goal_encoding import requires_quantifiers
from planner.pddl.goal_parser import parse_goal
from planner.pddl.plan_parser import read_plan
from planner.pddl.writer import write_domain, write_problem
from planner.search.validation import validate_plan
from tests.support.external_planner import solve_exported_task
from tests.support.random_problems import generate_formula, generate_problem

TRACE = (
    "Number of literals: 9\nConstructing lookup tables: [10%] [20%]\n"
    "b (2.000 | 0.000)b (1.000 | 0.001)"
)
FIRST_PLAN = "; Time 0.00\n0.000: (stack-3 c b)  [0.001]\n"
LAST_PLAN = (
    "; States evaluated: 3\n; Time 0.01\n"
    "0.000: (unstack-11 a c)  [0.001]\n0.001: (stack-3 c b)  [0.001]\n"
)
ANYTIME_HEADER = "\n; Plan found with metric 0.002\n"
ANYTIME_TRACE = (
    "\n * All goal deadlines now no later than 0.002\n\n"
    "Resorting to best-first search\nb (1.000 | 0.000)"
)
KEYWORDS = ["duration", "whenever", "is-violated", "hold-after", "hold-during"]


def remove_comments(text):
    return re.sub(";.*", "", text)


@pytest.mark.parametrize(
    "output",
    [
        f"{TRACE};;;; Solution Found\n{LAST_PLAN}",
        f"{TRACE};;;; Solution Found\n{FIRST_PLAN};;;; Post-hoc optimised solution\n{LAST_PLAN}",
        f"{TRACE}{ANYTIME_HEADER}{FIRST_PLAN}{ANYTIME_TRACE}\nProblem Unsolvable\n"
        f";;;; Solution Found\n{LAST_PLAN}",
        f"{TRACE}{ANYTIME_HEADER}{FIRST_PLAN}{ANYTIME_TRACE}{ANYTIME_HEADER}{LAST_PLAN}{ANYTIME_TRACE}",
    ],
    ids=["default", "post-hoc", "anytime", "anytime-killed"],
)
def test_the_last_plan_of_the_output_is_read(tmp_path, output):
    (tmp_path / "plan").write_text(output)
    assert read_plan(tmp_path / "plan", build_stacking_domain(), "abc") == (
        ("unstack", "a"),
        ("stack", "c", "b"),
    )


def test_an_unsolvable_result_is_reported(tmp_path):
    (tmp_path / "plan").write_text(f"{TRACE};; Problem unsolvable!\n; Time 0.00\n")
    with pytest.raises(DeepsymError, match="POPF reports that the problem is unsolvable"):
        read_plan(tmp_path / "plan", build_stacking_domain(), "abc")


@pytest.mark.parametrize("formula", ["(there)", "(and)", "(exists (?x) (and))"])
def test_no_condition_is_empty_and_the_task_stays_solvable(tmp_path, formula):
    domain = build_domain(("go", "", {"there": 1.0}))
    goal = parse_goal(formula, domain, "a")
    plan_path = solve_exported_task(tmp_path, domain, "a", frozenset(), goal, "strips")
    for name in ("domain.pddl", "problem.pddl"):
        assert not re.search(r"\(and\s*\)", (tmp_path / name).read_text())
    assert (
        validate_plan(domain, "a", frozenset(), read_plan(plan_path, domain, "a"), goal).probability
        == 1
    )


def test_a_domain_has_at_least_one_action():
    assert "(:action" in write_domain(build_domain(("go", "there", {"": 1.0})), "strips")


@pytest.mark.parametrize("keyword", KEYWORDS)
def test_a_keyword_names_no_predicate_action_object_or_variable(keyword):
    domain = build_domain(("go(a)", "", {"there(a)": 1.0}))
    operator = replace(domain.operators[0], name=keyword, parameters=("a", keyword))
    domain = replace(
        domain,
        operators=(operator,),
        predicates=(*domain.predicates, replace(domain.predicates[0], name=keyword)),
    )
    goal = parse_goal(f"(exists (?{keyword}) (there ?{keyword}))", domain, [keyword])
    text = write_domain(domain, "strips", goal) + write_problem(
        domain, [keyword], frozenset(), goal, "strips"
    )
    assert keyword not in re.findall(r"[\w-]+", remove_comments(text))


def test_at_keeps_its_name_without_forming_a_temporal_keyword():
    domain, objects = build_domain(("go(a)", "", {"at(a)": 1.0})), ["endpoint", "start-zone"]
    text = write_problem(
        domain,
        objects,
        parse_atoms("at(start-zone)"),
        Goal.from_literals(parse_atoms("at(endpoint)")),
        "strips",
    )
    assert PddlNames.from_domain(domain).predicates["at"] == "at"
    assert re.findall(r"\(at( +)(?:start|end)", text) == ["  ", "  "]


@pytest.mark.parametrize("seed", range(40))
def test_strips_has_no_negative_precondition(seed):
    domain, objects, _, _ = generate_problem(seed)
    goal = generate_formula(random.Random(seed), objects, depth=3)
    if requires_quantifiers(goal):
        with pytest.raises(DeepsymError, match="strips dialect cannot"):
            write_domain(domain, "strips", goal)
    else:
        assert not re.search(
            r":precondition .*\((not|exists) ", write_domain(domain, "strips", goal)
        )
