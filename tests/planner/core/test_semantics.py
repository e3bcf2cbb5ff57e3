import pytest

from experiments.written_domains import build_domain, build_stacking_domain, parse_atoms
from planner.core.goals import Goal
from planner.core.semantics import compute_success_probability, find_applicable_operator

DOMAIN = build_stacking_domain()
STACKED_STATE = parse_atoms("on(a,c) raised(a) loaded(c)")


def test_extra_parameters_are_bound_by_the_state():
    operator, binding = find_applicable_operator(DOMAIN, "abc", STACKED_STATE, ("stack", "a", "b"))
    assert ("on", "a", "c") in operator.requires
    assert binding == {"a": "a", "b": "b", "c": "c"}


@pytest.mark.parametrize(
    "action",
    [("stack", "b", "b"), ("stack", "a", "z"), ("stack", "a"), ("stack", "a", "c"), ("hum",)],
)
def test_an_action_that_matches_no_operator_fails(action):
    assert find_applicable_operator(DOMAIN, "abc", STACKED_STATE, action) is None
    assert compute_success_probability(DOMAIN, "abc", STACKED_STATE, [action], Goal()) == 0


def test_a_no_op_changes_nothing_and_noise_fails():
    actions = [("unstack", "c"), ("unstack", "a")]
    goal = Goal.from_literals(forbids=parse_atoms("on(a,c)"))
    assert compute_success_probability(DOMAIN, "abc", STACKED_STATE, actions, goal) == 0.995


def test_a_retry_adds_probability_unless_the_first_failure_is_avoided():
    domain = build_domain(
        ("try", "-done", {"done": 0.5, "slipped": 0.2, "": 0.3}), ("try", "done", {"": 1.0})
    )
    arguments = domain, [], frozenset(), [("try",)] * 2, Goal.from_literals(parse_atoms("done"))
    avoid = Goal.from_literals(parse_atoms("slipped"))
    assert compute_success_probability(*arguments) == pytest.approx(0.75)
    assert compute_success_probability(*arguments, avoid=avoid) == pytest.approx(0.65)


def test_the_probability_of_many_independent_steps_is_exact():
    domain = build_domain(("set(a)", "", {"up(a)": 0.6, "down(a)": 0.4}))
    objects = [f"o{index}" for index in range(60)]
    actions = [("set", name) for name in objects]
    goal = Goal.from_literals(("up", name) for name in objects)
    probability = compute_success_probability(domain, objects, frozenset(), actions, goal)
    assert probability == pytest.approx(0.6**60, rel=1e-9, abs=0)
