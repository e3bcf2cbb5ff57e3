import pytest

from experiments.written_domains import build_domain, build_stacking_domain, parse_atoms
from planner.core.errors import DeepsymError
from planner.core.goals import Goal
from planner.pddl.goal_parser import parse_goal

OBJECTS = ["a", "b", "Red Mug", "Étagère"]
STATE = parse_atoms("on(a,b) ball(a) cup(b)")


def parse_stacking_goal(text):
    return parse_goal(text, build_stacking_domain(), OBJECTS)


@pytest.mark.parametrize(
    "text",
    [
        '(and (on a "Red Mug") (not (cup Étagère)))',
        "(AND (On A RED-MUG) (NOT (cup etagere)))",
        "\ufeff; why (\r\n(:goal (and (on a red-mug) ; note\r\n"
        "\t(not (cup E\u0301TAGE\u0300RE))))\r\n",
        "(on a red-mug)\n(not (cup étagère))",
        "(and (and) (not (not (on a red-mug))) (and (not (cup etagere))))",
    ],
)
def test_equivalent_spellings_parse_to_the_same_goal(text):
    assert parse_stacking_goal(text) == Goal.from_literals(
        [("on", "a", "Red Mug")], [("cup", "Étagère")]
    )


@pytest.mark.parametrize(
    ("text", "expected_value"),
    [
        ("(exists (?x ?y - thing) (on ?x ?y))", True),
        ("(exists (?X) (and (ball ?x) (on ?X b)))", True),
        ("(exists (?x ?y) (and (ball ?x) (ball ?y)))", False),
        ("(exists (?x) (and (ball ?x) (exists (?y) (ball ?y))))", False),
        ("(and (exists (?x) (ball ?x)) (exists (?x) (ball ?x)))", True),
        ("(not (exists (?x) (on ?x a)))", True),
        ("(not (exists (?x) (on ?x b)))", False),
        ("(exists (?x) (and (cup ?x) (not (exists (?y) (on ?y ?x)))))", False),
        ("(not (and (ball a) (ball b)))", True),
        ("(not (and (not (ball b)) (not (cup a))))", False),
    ],
)
def test_a_parsed_formula_has_the_expected_truth_value(text, expected_value):
    assert parse_stacking_goal(text).holds(STATE, OBJECTS) is expected_value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(over a b)", "unknown predicate 'over'. The choices are: ball, cup"),
        ("(on a z)", "unknown object 'z'. The choices are: Red Mug, a, b"),
        ("(on a)", "on takes 2 object"),
        ("(on a ?x)", r"unknown variable '\?x'"),
        ("(or (cup a) (cup b))", r"none of: \(predicate"),
        ("(not (cup a) (cup b))", "none of"),
        ("(exists (x) (cup x))", r"as \(\?x \?y\)"),
        ("(exists (?x - mug) (cup ?x))", "only type is thing"),
        ("(exists (?x) (exists (?x) (cup ?x)))", "already in use"),
        ("(exists (?a ?b ?c ?d ?e ?f ?g ?h ?i) (cup ?a))", "more than 8 variables"),
        ("(cup a", "still open"),
        ("(cup a)\n)", "line 2 is unmatched"),
        ('(cup "a)', "is unmatched"),
        ("; nothing", "empty"),
        ("on(a, b)", "not a formula"),
        ("()", "not a formula"),
        pytest.param("(not " * 5000, "nested more than 40", id="deep"),
        pytest.param("(cup a)" * 200_000, "longer than", id="long"),
    ],
)
def test_an_invalid_formula_names_the_cause(text, message):
    with pytest.raises(DeepsymError, match=message):
        parse_stacking_goal(text)


def test_names_that_differ_only_in_case_are_distinct():
    domain = build_domain(("go(a)", "p(a)", {"-p(a)": 1.0}))
    assert parse_goal("(and (p Mug) (not (p mug)))", domain, ["Mug", "mug"]) == Goal.from_literals(
        [("p", "Mug")], [("p", "mug")]
    )
    with pytest.raises(DeepsymError, match="could be any of: Mug, mug"):
        parse_goal("(p MUG)", domain, ["Mug", "mug"])
