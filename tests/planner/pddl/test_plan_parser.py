import pytest

from experiments.written_domains import build_stacking_domain, parse_atoms
from planner.core.errors import DeepsymError
from planner.core.goals import Goal
from planner.pddl.goal_parser import parse_goal
from planner.pddl.plan_parser import read_plan
from planner.search.solve import find_plan
from planner.search.validation import validate_plan
from tests.support.external_planner import solve_exported_task
from tests.support.random_problems import generate_problem

DOMAIN = build_stacking_domain()
OBJECTS = ["a", "c", "Red Mug"]
STACKED_STATE = parse_atoms("on(a,c) raised(a) loaded(c)")
ACTIONS = (("unstack", "a"), ("stack", "c", "Red Mug"))


@pytest.mark.parametrize("dialect", ["pddl", "strips"])
@pytest.mark.parametrize("seed", range(3))
def test_a_plan_for_the_exported_files_is_valid(seed, dialect, tmp_path):
    domain, objects, state, goal = generate_problem(seed)
    path = solve_exported_task(tmp_path, domain, objects, state, goal, dialect)
    external_plan = validate_plan(domain, objects, state, read_plan(path, domain, objects), goal)
    assert external_plan.probability > 0
    assert goal.holds(external_plan.states[-1], objects)
    if dialect == "pddl":
        expected_cost = find_plan(domain, objects, state, goal, assess=False).cost
        assert f"cost = {expected_cost} " in path.read_text()


def test_the_auxiliary_goal_action_is_omitted(tmp_path):
    formula = "(exists (?x) (and (on ?x red-mug) (not (exists (?y) (on ?y c)))))"
    goal = parse_goal(formula, DOMAIN, OBJECTS)
    path = solve_exported_task(tmp_path, DOMAIN, OBJECTS, STACKED_STATE, goal, "pddl")
    assert read_plan(path, DOMAIN, OBJECTS) == (("stack", "a", "Red Mug"),)


@pytest.mark.parametrize(
    "text",
    [
        "(unstack-11 a c)\n(stack-3 c red-mug)\n; cost = 21 (general cost)\n",
        "\ufeff(UNSTACK-11 A C)\r\n\r\n  (Stack-3 C Red-Mug) ; last\r\n",
        "unstack-11 a c (11)\nstack-3 c red-mug (10)",
        "b (1.000 | 0.001)\n;;;; Solution Found\n; Time 0.00\n0.000: (unstack-11 a c)  [0.001]\n"
        "0.001: (stack-3 c red-mug)  [0.001]\n",
        "10.5: (stack-3 c red-mug) [1]\n9.0: (unstack-11 a c) [1]\n",
        "step 0: UNSTACK-11 A C\n     1: STACK-3 C RED-MUG\n",
        "unstack(a)\nstack(c, Red Mug)\n",
    ],
)
def test_each_plan_format_is_parsed(text, tmp_path):
    (tmp_path / "plan").write_text(text, encoding="utf-8", newline="")
    assert read_plan(tmp_path / "plan", DOMAIN, OBJECTS) == ACTIONS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"(unstack a)\n(lift a)", "plan, line 2: unknown action 'lift'. The choices are: stack"),
        (b"(unstack z)", "line 1: unknown object 'z'"),
        (b"(stack a)", "takes 2 object"),
        (b"(unstack-11 a)", "takes 2 object"),
        (b"(unstack a", "line 1: cannot read"),
        (b"\xff\xfe(\x00", "UTF-8"),
        pytest.param(b"(unstack a" + b" " * 100_000 + b"b)", "line 1: .* characters", id="long"),
    ],
)
def test_an_invalid_plan_file_names_the_line(content, message, tmp_path):
    (tmp_path / "plan").write_bytes(content)
    with pytest.raises(DeepsymError, match=message):
        read_plan(tmp_path / "plan", DOMAIN, OBJECTS)


def test_a_plan_is_accepted_only_if_it_can_reach_the_goal():
    def validate_actions(actions, avoid=None):
        goal = Goal.from_literals([("on", "c", "Red Mug")])
        return validate_plan(DOMAIN, OBJECTS, STACKED_STATE, actions, goal, avoid)

    plan = validate_actions(ACTIONS)
    assert (plan.probability, plan.states[0]) == (pytest.approx(0.995 * 0.945), frozenset())
    with pytest.raises(DeepsymError, match="cannot reach the goal"):
        validate_actions(ACTIONS[:1])
    message = r"step 1 .*stack\(a, c\), is in a situation that the rules do not know"
    with pytest.raises(DeepsymError, match=message):
        validate_actions([("stack", "a", "c")])
    with pytest.raises(DeepsymError, match=r"step 1 .* to be avoided"):
        validate_actions(ACTIONS, avoid=Goal.from_literals(forbids=parse_atoms("raised(a)")))
