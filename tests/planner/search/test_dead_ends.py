import sys
from dataclasses import replace

import pytest

from experiments.written_domains import (
    build_domain,
    build_stacking_domain,
    build_stacking_task,
    parse_atoms,
)
from planner.core.goals import Goal
from planner.core.semantics import compute_successors
from planner.search import policy
from planner.search.config import SearchConfig
from planner.search.solve import find_plan
from tests.support.random_problems import generate_problem, list_atoms

LEDGE_DOMAIN = build_domain(
    ("jump", "start", {"-start home": 0.55, "-start": 0.45}),
    ("climb", "start", {"-start home": 0.3, "-start ledge": 0.6, "-start": 0.1}),
    ("haul", "ledge", {"-ledge home": 0.75, "-ledge": 0.25}),
)
START_STATE = parse_atoms("start")
HOME_GOAL = Goal.from_literals(parse_atoms("home"))
# The policy worker imports scikit-decide, which can exceed the default time on a loaded machine.
CONFIG = SearchConfig(default_assessment_seconds=60)


def test_the_policy_is_more_reliable_than_the_best_open_loop_plan():
    plan = find_plan(LEDGE_DOMAIN, [], START_STATE, HOME_GOAL, config=CONFIG)
    assert (plan.actions, plan.probability, plan.dead_ends) == ((("jump",),), 0.55, "assessed")
    assert plan.policy.probability == pytest.approx(0.3 + 0.6 * 0.75)
    actions = [plan.policy.action(parse_atoms(text)) for text in ("start", "ledge", "home", "")]
    assert actions == [("climb",), ("haul",), None, None]


def test_a_policy_may_be_cyclic():
    domain = build_domain(
        ("bet", "poor", {"-poor home": 0.3, "-poor": 0.7}),
        ("work", "poor", {"-poor rich": 1.0}),
        ("invest", "rich", {"-rich home": 0.02, "-rich poor": 0.98}),
    )
    plan = find_plan(domain, [], parse_atoms("poor"), HOME_GOAL, config=CONFIG)
    assert plan.policy.action(parse_atoms("poor")) == ("work",)
    assert plan.policy.probability == pytest.approx(1)


def test_an_avoided_state_is_a_dead_end():
    domain = build_domain(
        ("dash", "start", {"-start home": 0.9, "spilt": 0.1}),
        ("creep", "start", {"-start home": 0.2, "": 0.8}),
    )
    assert find_plan(domain, [], START_STATE, HOME_GOAL).dead_ends == "none"
    avoid = Goal.from_literals(parse_atoms("spilt"))
    plan = find_plan(domain, [], START_STATE, HOME_GOAL, avoid=avoid, config=CONFIG)
    assert (plan.actions, plan.policy.action(START_STATE)) == ((("dash",),), ("creep",))


def test_a_missing_scikit_decide_is_reported_in_the_plan(monkeypatch):
    monkeypatch.setitem(sys.modules, "skdecide", None)
    plan = find_plan(LEDGE_DOMAIN, [], START_STATE, HOME_GOAL)
    assert (plan.status, plan.dead_ends, plan.policy) == ("found", "not assessed", None)
    assert "dead ends were not assessed" in plan.reason
    assert ".[policy]" in plan.reason


def test_a_policy_timeout_keeps_the_plan(monkeypatch):
    monkeypatch.setattr(policy, "build_worker_command", lambda name: ["sleep", "60"])
    plan = find_plan(LEDGE_DOMAIN, [], START_STATE, HOME_GOAL, deadline=1)
    assert plan.actions == (("jump",),)
    assert plan.reason == "dead ends were not assessed: time ran out"


def test_a_truncated_graph_gives_a_lower_bound():
    config = replace(CONFIG, policy_edge_counts=(3,))
    plan = find_plan(LEDGE_DOMAIN, [], START_STATE, HOME_GOAL, config=config)
    assert (plan.dead_ends, plan.policy.probability) == ("partly assessed", pytest.approx(0.55))


def test_a_partial_policy_matches_the_plan_despite_side_effects():
    rows = []
    for index in range(5):
        leave, arrive = f"-at{index}", f"at{index + 1}"
        outcomes = {f"{leave} {arrive}": 0.5, f"{leave} {arrive} mark{index}": 0.4, leave: 0.1}
        rows.append((f"step{index}", f"at{index}", outcomes))
    for index in range(5):
        rows.append((f"idle{index}", f"-mark{index} -idled{index}", {f"idled{index}": 1.0}))
    goal = Goal.from_literals(parse_atoms("at5"))
    config = replace(CONFIG, policy_edge_counts=(400,))
    plan = find_plan(build_domain(*rows), [], parse_atoms("at0"), goal, config=config)
    assert (plan.dead_ends, plan.policy.probability) == ("partly assessed", pytest.approx(0.9**5))


@pytest.mark.parametrize("seed", range(10))
def test_recoverable_failures_need_no_policy(seed, monkeypatch):
    monkeypatch.setitem(sys.modules, "skdecide", None)
    assert find_plan(build_stacking_domain(), *build_stacking_task(6, seed)).dead_ends == "none"


def compute_optimal_probability(domain, objects, initial_state, goal, is_noise_failure):
    """Run value iteration on the lifted domain."""
    distributions_by_state = {}
    stack = [initial_state]
    while stack:
        state = stack.pop()
        if state in distributions_by_state:
            continue
        actions = [] if goal.holds(state, objects) else list_atoms(domain.skills, objects)
        distributions = [compute_successors(domain, objects, state, action) for action in actions]
        distributions_by_state[state] = list(filter(None, distributions))
        stack += [successor for distribution in distributions for successor in distribution]

    values = {state: float(goal.holds(state, objects)) for state in distributions_by_state}
    residual = 1
    while residual > 1e-7:
        residual = 0
        for state, distributions in distributions_by_state.items():
            for distribution in distributions:
                action_value = sum(
                    probability * values[successor]
                    for successor, probability in distribution.items()
                )
                if not is_noise_failure:
                    action_value /= sum(distribution.values())
                residual = max(residual, action_value - values[state])
                values[state] = max(action_value, values[state])
    return values[initial_state]


@pytest.mark.parametrize("seed", [*range(10), 20, 24, 27, 28])
def test_statuses_and_policies_match_value_iteration(seed):
    domain, objects, state, goal = generate_problem(seed)
    objects = objects[:2]

    def restrict_atoms(atoms):
        return frozenset(atom for atom in atoms if set(atom[1:]) <= set(objects))

    state = restrict_atoms(state)
    goal = Goal(restrict_atoms(goal.requires), restrict_atoms(goal.forbids))
    plan = find_plan(domain, objects, state, goal, deadline=30)
    expected_probability = compute_optimal_probability(
        domain, objects, state, goal, is_noise_failure=plan.policy is not None
    )
    probability = plan.policy.probability if plan.policy else float(plan.found)
    assert expected_probability == pytest.approx(probability, abs=1e-4)
