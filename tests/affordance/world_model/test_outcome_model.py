"""Behaviour that requires the trained network.

The counts of the mixtures depend only on the skill, the argument index and the object type, so
they cannot tell the two situations of either test apart.
"""

import numpy as np

from affordance.monitoring.encoded_transition import EncodedTransition
from affordance.preprocessing.schema import POSITION_FEATURE
from tests.support.worlds import Blocks

SEEDS = range(10)


def create_world(seed, base_top):
    world = Blocks(7000 + seed, 4)
    world.is_deterministic = True
    for features in world.object_features.values():
        features["top"] = "flat"
    world.object_features["b"]["top"] = base_top
    return world


def compute_stacking_probability(model, world):
    """Return the outcome model's probability that `put(a, b)` leaves a on b."""
    before = world.observe()
    heights = [world.object_features[name]["height"] for name in "ab"]
    world.place_on("a", "b", sum(heights) / 2)
    transition = EncodedTransition.from_scenes(
        model.symbolic_model, before, "put(a, b)", world.observe()
    )
    outcome_model = model.monitor.outcome_detector.outcome_model
    scores = {scores.feature: scores for scores in outcome_model.score_features(transition.batch)}
    return scores[POSITION_FEATURE].probabilities[0, transition.object_names.index("a")]


def test_the_probability_of_stacking_depends_on_the_top_of_the_base(blocks_model):
    flat_top, round_top = (
        [compute_stacking_probability(blocks_model, create_world(seed, top)) for seed in SEEDS]
        for top in ("flat", "round")
    )
    assert np.median(flat_top) > 0.75
    assert np.median(round_top) < 0.1


def test_a_block_that_does_not_move_is_anomalous_only_if_it_is_clear(blocks_model):
    for seed in SEEDS:
        world = create_world(seed, "flat")
        assert blocks_model.check(world.observe(), "put(a, b)", world.observe()).objects == ("a",)
        world.put("c", "a")
        assert not blocks_model.check(world.observe(), "put(a, b)", world.observe()).alarm
