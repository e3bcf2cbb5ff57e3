import random
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

import planner
from experiments.written_domains import (
    build_domain,
    build_puzzle_domain,
    build_puzzle_task,
    build_stacking_domain,
    build_stacking_task,
    parse_atoms,
    parse_literals,
)
from planner.core.errors import DeepsymError
from planner.core.goals import Goal
from planner.core.plans import PlanStatus, SolverResult
from planner.core.semantics import compute_success_probability
from planner.engines import fast_downward
from planner.pddl.goal_parser import parse_goal
from planner.search.config import SearchConfig
from planner.search.solve import find_plan
from tests.support.random_problems import compute_optimal_cost, generate_formula, generate_problem

STACKING_DOMAIN = build_stacking_domain()
SHORT_IMPROVEMENT = SearchConfig(default_improvement_seconds=0.2)


def build_goal(literals):
    return Goal(*parse_literals(literals))


def build_pigeonhole_task(hole_count):
    """Return an unsolvable task that no heuristic detects, and that is too large to exhaust."""
    domain = build_domain(("put(a,b)", "bird(a) -home(a) free(b)", {"home(a) -free(b)": 1.0}))
    birds = [f"b{index}" for index in range(hole_count + 1)]
    holes = [f"h{index}" for index in range(hole_count)]
    state = frozenset([("bird", name) for name in birds] + [("free", name) for name in holes])
    return domain, birds + holes, state, Goal.from_literals(("home", name) for name in birds)


@pytest.mark.parametrize("seed", range(60))
def test_the_cost_equals_that_of_brute_force_search(seed):
    domain, objects, state, goal = generate_problem(seed)
    rng = random.Random(seed)

    def generate_false_formula():
        formulas = (generate_formula(rng, objects) for _ in range(100))
        return next(formula for formula in formulas if not formula.holds(state, objects))

    goal = generate_false_formula() if seed % 2 else goal
    avoid = generate_false_formula() if seed % 3 else None
    plan = find_plan(domain, objects, state, goal, avoid=avoid, assess=False)
    assert plan.status in (PlanStatus.FOUND, PlanStatus.IMPOSSIBLE)
    expected_cost = compute_optimal_cost(domain, objects, state, goal, avoid)
    assert (plan.cost if plan.found else None) == expected_cost
    assert plan.optimal == (plan.probability > 0) == plan.found


def test_a_long_deterministic_path_costs_less_than_a_risky_step_but_more_than_a_retry():
    walks = [
        (f"walk{index}", f"at{index}", {f"at{index + 1} -at{index}": 1.0}) for index in range(5)
    ]
    state, goal = parse_atoms("at0"), build_goal("at5")

    risky_domain = build_domain(("leap", "at0", {"at5 -at0": 0.5, "-at0": 0.5}), *walks)
    plan = find_plan(risky_domain, [], state, goal)
    assert (len(plan.actions), plan.probability, plan.cost) == (5, 1.0, 50)

    retry_domain = build_domain(("leap", "at0", {"at5 -at0": 0.5, "": 0.5}), *walks)
    plan = find_plan(retry_domain, [], state, goal)
    assert (plan.actions, plan.probability, plan.cost) == ((("leap",),), 0.5, 20)
    assert plan.states == (parse_atoms("at5"),)


def test_the_puzzle_is_solved_optimally():
    plan = find_plan(build_puzzle_domain(), *build_puzzle_task("724506831"), deadline=60)
    assert (len(plan.actions), plan.optimal, plan.probability) == (20, True, 1.0)


def test_an_unsolvable_puzzle_is_proven_impossible():
    plan = find_plan(build_puzzle_domain(), *build_puzzle_task("213456780"))
    assert (plan.status, plan.actions) == ("impossible", ())


def test_a_task_with_twenty_objects_is_solved():
    objects, state, goal = build_stacking_task(20, 2)
    plan = find_plan(STACKING_DOMAIN, objects, state, goal, config=SHORT_IMPROVEMENT)
    assert goal.holds(plan.states[-1], objects)
    assert plan.probability > 0
    assert plan.dead_ends == "none"


def test_an_exists_with_six_variables_over_twenty_objects_is_solved():
    domain = build_domain(("link(a,b)", "", {"link(a,b)": 1.0}))
    objects = [f"o{index}" for index in range(20)]
    links = "(link ?a ?b) (link ?b ?c) (link ?c ?d) (link ?d ?e) (link ?e ?f)"
    goal = parse_goal(f"(exists (?a ?b ?c ?d ?e ?f) (and {links}))", domain, objects)
    assert len(find_plan(domain, objects, frozenset(), goal, config=SHORT_IMPROVEMENT).actions) == 5


def test_a_large_task_may_need_relations_outside_the_initial_state_and_the_goal():
    domain = build_domain(("go(a,b)", "at(a,c) road(c,b)", {"at(a,b) -at(a,c)": 1.0}))
    state = parse_atoms("at(r,x) road(x,y) road(y,z)")
    config = SearchConfig(small_task_size=0)
    plan = find_plan(domain, "rxyz", state, build_goal("at(r,z)"), config=config)
    assert plan.actions == (("go", "r", "y"), ("go", "r", "z"))


def test_trivial_goals_are_decided_without_search():
    def plan_for(literals, avoid=None):
        state = parse_atoms("ball(b)")
        return find_plan(STACKING_DOMAIN, ["a", "b"], state, build_goal(literals), avoid=avoid)

    assert plan_for("on(a,b)").status == "impossible"
    assert plan_for("on(b,a) -on(b,a)").status == "impossible"
    assert plan_for("-on(a,b)").probability == 1
    assert "holds already" in plan_for("on(b,a)", avoid=build_goal("ball(b)")).reason


@pytest.mark.parametrize("engine", ["fast-downward", "up:fast-downward", "fast-downward-opt"])
def test_every_engine_respects_avoid(engine):
    domain = build_domain(
        ("go(a,b)", "at(a) road(a,b)", {"at(b) -at(a)": 1.0}),
        ("dry(a)", "wet(a)", {"-wet(a)": 0.25, "": 0.75}),
    )
    state = parse_atoms("at(s) road(s,m) road(m,t) wet(m) road(t,u)")
    goal = parse_goal(
        "(exists (?x) (and (at ?x) (not (exists (?y) (road ?x ?y)))))", domain, "smtu"
    )
    avoid = parse_goal("(exists (?x) (and (at ?x) (wet ?x)))", domain, "smtu")
    plan = find_plan(domain, "smtu", state, goal, avoid=avoid, engine=engine)
    assert plan.actions == (("dry", "m"), ("go", "s", "m"), ("go", "m", "t"), ("go", "t", "u"))
    assert plan.probability == 0.25


def test_fast_downward_finds_the_same_cost_directly_and_through_unified_planning():
    task = build_stacking_task(6, 0)
    direct_plan = find_plan(STACKING_DOMAIN, *task, engine="fast-downward")
    unified_plan = find_plan(STACKING_DOMAIN, *task, engine="fast-downward-opt")
    assert (unified_plan.cost, unified_plan.optimal) == (direct_plan.cost, True)


def test_an_invalid_argument_names_the_valid_values():
    with pytest.raises(DeepsymError, match=r"unknown engine 'lama'.*fast-downward-opt"):
        find_plan(STACKING_DOMAIN, *build_stacking_task(6, 0), engine="lama")
    with pytest.raises(DeepsymError, match="positive number"):
        find_plan(STACKING_DOMAIN, *build_stacking_task(6, 0), deadline=0)


@pytest.mark.parametrize(
    "corrupting_slice",
    [slice(1, None), slice(-1), slice(None, None, -1)],
    ids=["without first", "without last", "reversed"],
)
def test_an_invalid_plan_is_an_engine_failure(monkeypatch, corrupting_slice):
    solve_task = fast_downward.solve_task

    def solve_incorrectly(*arguments):
        action_indices = solve_task(*arguments).action_indices
        return SolverResult(PlanStatus.FOUND, action_indices[corrupting_slice])

    monkeypatch.setattr(fast_downward, "solve_task", solve_incorrectly)
    plan = find_plan(build_puzzle_domain(), *build_puzzle_task("123056478"))
    assert (plan.status, plan.actions) == ("engine failure", ())


def test_concurrent_searches_are_valid_and_leave_no_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    tasks = [build_stacking_task(6, seed) for seed in range(12)]
    with ThreadPoolExecutor(12) as pool:
        plans = list(pool.map(lambda task: find_plan(STACKING_DOMAIN, *task), tasks))
    for (objects, state, goal), plan in zip(tasks, plans, strict=True):
        assert compute_success_probability(STACKING_DOMAIN, objects, state, plan.actions, goal) > 0
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("engine", "deadline"), [("fast-downward", 0.4), ("up:fast-downward", 3.5)]
)
def test_the_deadline_times_out_and_kills_the_planner(tmp_path, monkeypatch, engine, deadline):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    plan = find_plan(*build_pigeonhole_task(16), engine=engine, deadline=deadline)
    assert (plan.status, plan.actions) == ("timed out", ())
    assert not list(tmp_path.iterdir())
    planner_processes = [
        process
        for process in psutil.process_iter(["cwd"])
        if (process.info["cwd"] or "").startswith(str(tmp_path))
    ]
    _, remaining_processes = psutil.wait_procs(planner_processes, timeout=0.5)
    # A killed orphan stays a zombie until init reaps it, which may be slow in a container.
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in remaining_processes)


def test_a_crashing_planner_is_an_engine_failure(monkeypatch):
    monkeypatch.setattr(fast_downward, "find_executable", lambda: "false")
    plan = find_plan(STACKING_DOMAIN, *build_stacking_task(6, 0))
    assert plan.status == "engine failure"
    assert "exit code 1" in plan.reason


def test_planning_imports_no_large_library():
    script = """
import sys
import planner.pddl.gym_adapter, planner.pddl.plan_parser
from experiments.written_domains import build_stacking_domain, build_stacking_task
from planner.search.solve import find_plan

assert find_plan(build_stacking_domain(), *build_stacking_task(6, 0)).dead_ends == "none"
assert not {"numpy", "sklearn", "unified_planning", "skdecide"} & set(sys.modules)
"""
    project_root = Path(planner.__file__).parents[1]
    subprocess.run([sys.executable, "-c", script], check=True, cwd=project_root)
