"""Formatting and parsing of actions and plan files are inverse, for any name."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deepsym import formatting
from deepsym.cli import terminal
from experiments.written_domains import build_domain
from planner.core.atoms import Outcome, format_atom, parse_atom
from planner.core.errors import DeepsymError
from planner.core.operators import Domain, Operator
from planner.core.plans import Plan, PlanStatus
from planner.pddl.plan_parser import read_plan

FRAGMENTS = [
    *"aAé杯(),;\"'\\ \n\r\t\x00\x1b\x85\u2028\ufeff[]?",
    ", ",
    "e\u0301",
    "1: ",
    "[1]",
    " (1)",
    "\\n",
    "put-1",
]
FRAGMENTS += ["reach-goal", "o-and", "and", ";;;; Solution Found", ";; Problem unsolvable!"]
NAMES = st.lists(st.sampled_from(FRAGMENTS), min_size=1, max_size=3).map("".join) | st.text(
    min_size=1, max_size=5
)
PROPERTY_SETTINGS = settings(max_examples=300, derandomize=True, deadline=None, database=None)


def build_skill_domain(skills):
    outcomes = {Outcome(frozenset([("done",)])): 1.0}
    operators = (
        Operator(
            f"{skill}-1", skill, arity, ("?a", "?b")[:arity], frozenset(), frozenset(), outcomes
        )
        for skill, arity in skills.items()
    )
    return Domain((), tuple(operators), skills)


@PROPERTY_SETTINGS
@given(st.lists(NAMES, min_size=1, max_size=4).map(tuple))
def test_parse_atom_inverts_format_atom(action):
    assert parse_atom(format_atom(action)) == action
    assert format_atom(action).isprintable()


@PROPERTY_SETTINGS
@given(
    st.dictionaries(NAMES, st.integers(0, 2), min_size=1, max_size=3),
    st.lists(NAMES, min_size=2, unique=True),
)
def test_a_printed_plan_round_trips(tmp_path_factory, skills, objects):
    skills |= {"put": 2}
    actions = tuple(
        (skill, *order[:arity])
        for skill, arity in skills.items()
        for order in (objects, objects[::-1])
    )
    path = tmp_path_factory.getbasetemp() / "round-trip-plan.txt"
    with path.open("w", encoding="utf-8") as file, pytest.MonkeyPatch.context() as patch:
        patch.setattr("sys.stdout", file)
        terminal.print_result(formatting.format_plan(Plan(PlanStatus.FOUND, actions, 1.0)))
    assert read_plan(path, build_skill_domain(skills), objects) == actions


@pytest.mark.parametrize(
    ("text", "expected_action"),
    [
        ('put("a", b)', ("put", '"a"', "b")),
        ('put("a, b")', ("put", '"a', 'b"')),
        ("put(a\\n;b, c\nd)", ("put", "a\\n;b", "c\nd")),
        ("put, gently(Red Mug)", ("put, gently", "Red Mug")),
        ('(put 3" 5")', ("put", '3"', '5"')),
        ('(put "mug (large)" b)', ("put", "mug (large)", "b")),
    ],
)
def test_quotes_are_literal_except_around_a_name_in_the_prefix_form(text, expected_action):
    assert parse_atom(text) == expected_action


@pytest.mark.parametrize(
    "text", ["()", '(put "")', '(put "a (1) b)', '(put "a\\x (1)")', "(put (a))", "(a) (b)"]
)
def test_a_malformed_action_is_rejected(text):
    with pytest.raises(DeepsymError, match="cannot read"):
        parse_atom(text)


@pytest.mark.parametrize(
    ("line", "expected_objects"),
    [
        ("put(mug (large), x;y)", ("mug (large)", "x;y")),
        ('  (put "x;y" "mug (large)") ; a comment', ("x;y", "mug (large)")),
        ("put(A, a)", ("A", "a")),
        ("0: PUT-1 A A_2", ("a", "A")),
        ("(put-1 put-1_2 put-1_2_2)", ("put-1", "put-1_2")),
    ],
)
def test_names_resolve_by_the_form_of_the_step(tmp_path, line, expected_objects):
    (tmp_path / "plan").write_text(line)
    objects = ["mug (large)", "x;y", "a", "A", "put-1", "put-1_2"]
    assert read_plan(tmp_path / "plan", build_skill_domain({"put": 2}), objects) == (
        ("put", *expected_objects),
    )


def test_an_ambiguous_split_is_rejected(tmp_path):
    (tmp_path / "plan").write_text("put(a, b, c)")
    with pytest.raises(DeepsymError, match="line 1"):
        read_plan(tmp_path / "plan", build_skill_domain({"put": 2}), ["a", "c", "a, b", "b, c"])


def test_a_step_without_a_timestamp_keeps_its_position(tmp_path):
    (tmp_path / "plan").write_text("5: (first)\n(second)\n")
    domain = build_domain(("first", "", {"p": 1.0}), ("second", "", {"q": 1.0}))
    assert read_plan(tmp_path / "plan", domain, []) == (("first",), ("second",))
