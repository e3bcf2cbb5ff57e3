"""`deadline` bounds every stage of planning. Each task takes minutes if one stage ignores it."""

import itertools
import time
from types import SimpleNamespace

import pytest

from experiments.written_domains import (
    build_domain,
    build_stacking_domain,
    build_stacking_task,
    parse_atoms,
)
from planner.core import deadlines
from planner.core.errors import DeepsymError
from planner.core.goals import Goal
from planner.core.semantics import compute_success_probability
from planner.pddl.goal_parser import parse_goal
from planner.search.config import SearchConfig
from planner.search.solve import find_plan
from planner.search.validation import validate_plan

MAX_ELAPSED_SECONDS = 8


def build_branching_task(object_count, outcome_count):
    """Each step succeeds with probability 0.9, and sets one of `outcome_count` irrelevant atoms."""
    outcomes = {f"done(a) mark{index}(a)": 0.9 / outcome_count for index in range(outcome_count)}
    objects = [f"o{index}" for index in range(object_count)]
    goal = Goal.from_literals(("done", name) for name in objects)
    return build_domain(("finish(a)", "-done(a)", outcomes)), objects, frozenset(), goal


def test_probability_past_the_deadline_is_a_stated_lower_bound():
    domain, objects, state, goal = build_branching_task(30, 60)
    start_time = time.monotonic()
    result = find_plan(domain, objects, state, goal, deadline=2)
    assert time.monotonic() - start_time < MAX_ELAPSED_SECONDS
    assert (result.status, result.probability_is_lower_bound) == ("found", True)
    assert 0 < result.probability <= 0.9**30


def test_probability_is_exact_once_the_beam_contains_every_state():
    result = find_plan(*build_branching_task(3, 5), assess=False)
    assert (result.probability, result.probability_is_lower_bound) == (pytest.approx(0.9**3), False)


@pytest.mark.parametrize("parameter_name", ["goal", "avoid"])
def test_evaluating_a_formula_with_many_variables_times_out(parameter_name):
    domain, objects = (
        build_domain(("link(a,b)", "", {"link(a,b)": 1.0})),
        [f"o{index}" for index in range(30)],
    )
    formula = parse_goal("(exists (?a ?b ?c ?d ?e ?f ?g ?h) (link ?a ?h))", domain, objects)
    formulas = {"goal": Goal.from_literals(parse_atoms("link(o0,o1)"))} | {parameter_name: formula}
    start_time = time.monotonic()
    assert find_plan(domain, objects, frozenset(), deadline=0.2, **formulas).status == "timed out"
    assert time.monotonic() - start_time < MAX_ELAPSED_SECONDS


def test_a_timeout_at_any_check_gives_a_correct_result(monkeypatch):
    domain, (objects, state, goal) = build_stacking_domain(), build_stacking_task(6, 0)

    def plan_with_expiry(check_limit):
        checks = itertools.count()
        clock = SimpleNamespace(
            monotonic=lambda: float("inf") if next(checks) >= check_limit else 0.0
        )
        monkeypatch.setattr(deadlines, "time", clock)
        return find_plan(domain, objects, state, goal, deadline=60), next(checks)

    _, check_count = plan_with_expiry(float("inf"))
    # The probability and the dead ends come last, and take few of the checks.
    check_limits = [
        *range(0, check_count, check_count // 10),
        *range(check_count - 600, check_count, 15),
    ]
    results = [plan_with_expiry(limit)[0] for limit in check_limits]
    monkeypatch.undo()
    assert {result.status for result in results} == {"timed out", "found"}
    assert any(result.probability_is_lower_bound for result in results)
    for result in (result for result in results if result.found):
        exact_probability = compute_success_probability(
            domain, objects, state, result.actions, goal
        )
        assert 0 < result.probability <= exact_probability + 1e-12
        assert result.probability_is_lower_bound or result.probability == pytest.approx(
            exact_probability
        )


def test_a_supplied_plan_is_checked_within_the_deadline():
    domain, objects, state, goal = build_branching_task(30, 60)
    actions = [("finish", name) for name in objects]
    start_time = time.monotonic()
    # The first pass finishes even on a loaded machine, and the second exceeds the deadline.
    config = SearchConfig(beam_widths=(2, 2000))
    result = validate_plan(domain, objects, state, actions, goal, deadline=2, config=config)
    assert time.monotonic() - start_time < MAX_ELAPSED_SECONDS
    assert result.probability_is_lower_bound
    assert goal.holds(result.states[-1], objects)
    with pytest.raises(DeepsymError, match="could not be verified"):
        validate_plan(domain, objects, state, actions, goal, deadline=1e-9)
