from dataclasses import replace

import deepsym
from tests.support.worlds import Blocks


def swap_arguments(operator):
    if operator.arity != 2:
        return operator
    first, second, *others = operator.parameters
    return replace(operator, parameters=(second, first, *others))


def test_a_rollout_flags_an_operator_that_the_world_model_contradicts(blocks_model):
    world, goal = Blocks.task(0)
    scene = world.observe()
    plan = blocks_model.plan(scene, goal.observe())
    assert not any(step.disagree for step in blocks_model.imagine(scene, plan))

    # With these operators, `put` moves its second argument onto its first.
    operators = tuple(map(swap_arguments, blocks_model.symbolic_model.operators))
    symbolic_model = replace(blocks_model.symbolic_model, operators=operators)
    model = deepsym.Model({"knowledge": symbolic_model, "monitor": blocks_model.monitor})
    steps = model.imagine(scene, model.plan(scene, goal.observe()))
    put_steps = [step for step in steps if step.action[0] == "put"]
    assert put_steps
    assert all(step.disagree for step in put_steps if step.rules > 0.5)
