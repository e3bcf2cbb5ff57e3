import pytest

from planner.core.errors import DeepsymError
from tests.support.worlds import Blocks


def test_recall_finds_transitions_similar_to_a_monitored_one(blocks_model):
    world = Blocks(3, 4)
    world.object_features["b"]["top"] = "round"
    before = world.observe()
    world.put("a", "b")
    result = blocks_model.check(before, "put(a, b)", world.observe())
    transitions = blocks_model.recall(result, count=4)
    assert len({transition.episode for transition in transitions}) == 4
    distances = [transition.distance for transition in transitions]
    assert distances == sorted(distances)
    for transition in transitions:
        assert transition.action[0] == "put"
        assert transition.before[transition.action[2]]["top"] == "round"


def test_recall_finds_transitions_typical_of_an_operator(blocks_model):
    operator = next(
        operator
        for operator in blocks_model.rules.operators
        if operator.skill == "take" and not operator.is_no_op
    )
    transitions = blocks_model.recall(operator.name)
    assert len(transitions) == 5
    for transition in transitions:
        name = transition.action[1]
        assert transition.after[name]["z"] < transition.before[name]["z"] - 0.02
    with pytest.raises(DeepsymError, match=operator.name):
        blocks_model.recall("fly")
