from dataclasses import replace

import pytest

import deepsym
from deepsym.execution.recovery import MAX_RECOVERY_COUNT, MAX_REPEAT_COUNT
from deepsym.runs import RunStatus
from planner.core.atoms import Outcome
from planner.core.operators import Domain, Operator, Predicate
from tests.support.stacking_robots import build_tower_scene, create_robot

TAPPED = Outcome(add=frozenset({("tapped", "?a")}))


def add_tap_skills(model, outcomes, skills=("tap",)):
    """Return `model` with the additional unary `skills`, which all have `outcomes`."""
    domain = model.symbolic_model.domain
    tap_operators = [
        Operator(skill, skill, 1, ("?a",), frozenset(), frozenset(), outcomes) for skill in skills
    ]
    symbolic_model = replace(model.symbolic_model)
    vars(symbolic_model)["domain"] = Domain(
        (*domain.predicates, Predicate("tapped", 1, "event")),
        (*domain.operators, *tap_operators),
        {**domain.skills, **dict.fromkeys(skills, 1)},
    )
    return deepsym.Model({"knowledge": symbolic_model})


def create_declining_robot(skills=("tap",)):
    """Return a robot that always declines `take`, and declines `put` until after `tap(b)`."""
    robot = create_robot(size=3)
    robot.skills = {"put": 2, "take": 1, **dict.fromkeys(skills, 1)}
    for skill in skills:
        setattr(robot, skill, lambda name: None)

    def is_allowed(skill, *objects):
        return ("tap", "b") in robot.executed_actions if skill == "put" else skill != "take"

    robot.allows = is_allowed
    return robot


def test_a_safe_action_unblocks_a_declined_one(blocks_model):
    robot = create_declining_robot()
    model = add_tap_skills(blocks_model, {TAPPED: 1.0})
    run = deepsym.run(model, robot, build_tower_scene(robot, "a", "b"), monitor=False)
    assert run.status == "reached"
    assert robot.executed_actions == [("tap", "a"), ("tap", "b"), ("put", "a", "b")]
    notes = [step.note for step in run.steps if step.action[0] == "tap"]
    assert notes == ["to clear the way for put(a, b)"] * 2


@pytest.mark.parametrize(
    ("skills", "expected_count"), [("t", 2 * MAX_REPEAT_COUNT), ("tuvw", MAX_RECOVERY_COUNT)]
)
def test_recovery_is_bounded_and_uses_only_the_blocked_objects(
    blocks_model, skills, expected_count
):
    robot = create_declining_robot(skills)
    model = add_tap_skills(blocks_model, {TAPPED: 1.0}, skills)
    run = deepsym.run(model, robot, build_tower_scene(robot, "a", "b"), monitor=False)
    assert (run.status, len(robot.executed_actions)) == (RunStatus.GAVE_UP, expected_count)
    assert {action[1] for action in robot.executed_actions} == {"a", "b"}
    assert "declines put(a, b)" in run.reason


@pytest.mark.parametrize("hazard", ["avoid formula", "goal conflict", "noise", "fluent effect"])
def test_an_unsafe_recovery_action_is_not_executed(blocks_model, on_predicate, hazard):
    robot = create_declining_robot()
    goal, avoid, outcomes = f"({on_predicate} a b)", None, {TAPPED: 1.0}
    if hazard == "avoid formula":
        avoid = "(exists (?x) (tapped ?x))"
    elif hazard == "goal conflict":
        goal = f"(and {goal} (not (tapped a)) (not (tapped b)))"
    elif hazard == "noise":
        outcomes = {TAPPED: 0.8}
    else:
        outcomes = {TAPPED: 0.99, Outcome(add=frozenset({(on_predicate, "?a", "?a")})): 0.01}
    model = add_tap_skills(blocks_model, outcomes)
    run = deepsym.run(model, robot, goal, avoid=avoid, monitor=False)
    assert (run.status, robot.executed_actions) == (RunStatus.GAVE_UP, [])
