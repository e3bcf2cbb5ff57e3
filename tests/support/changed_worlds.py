"""Environments whose dynamics have drifted since training, and queries to a model about them."""

from typing import ClassVar

import deepsym
from affordance.pipeline import learn_symbolic_model, learn_updated_model
from deepsym import Log
from tests.support.worlds import Blocks, World

DARK, LIGHT = 0.9, 0.3


class Polished(Blocks):
    """Dark blocks now slip off whatever they are put on."""

    def slips(self, name, base):
        return self.object_features[name]["shade"] > 0.7

    def put(self, name, base):
        if self.slips(name, base) and not self.load(name) + self.load(base):
            self.drop(name)
        else:
            super().put(name, base)


class PolishedAllOver(Polished):
    def slips(self, name, base):
        return max(self.object_features[block]["shade"] for block in (name, base)) > 0.7


class Shaky(Blocks):
    def sample_success(self, probability):
        return super().sample_success(probability if self.is_deterministic else 0.4)


class Pucks(World):
    """A plain puck slides a fixed distance, and one on wheels up to three times as far."""

    skills: ClassVar = {"slide": 1}
    area = 20

    def create_objects(self, size):
        self.moved_names = set()
        for name in "abcdef"[:size]:
            self.object_features[name] = {
                **self.sample_free_position(),
                "z": 0,
                "base": str(self.rng.choice(["plain", "wheels"])),
            }

    def glide(self, name):
        """Return the probability that the puck moves, and the mean distance."""
        if self.object_features[name]["base"] == "plain":
            return 0.97, 0.1
        return 0.6, self.rng.uniform(0.08, 0.3)

    def slide(self, name):
        probability, distance = self.glide(name)
        if self.sample_success(probability):
            self.object_features[name]["x"] += distance * self.rng.normal(1, 0.05)
            self.moved_names.add(name)


class WearingPucks(Pucks):
    """A puck that has slid before often sticks, which no feature shows."""

    def glide(self, name):
        probability, distance = super().glide(name)
        return probability * (0.4 if name in self.moved_names else 1), distance


class IcyPucks(Pucks):
    """Plain pucks slide twice as far, which is still the same event, and stick more often."""

    def glide(self, name):
        return (0.8, 0.2) if self.object_features[name]["base"] == "plain" else super().glide(name)


def update_symbolic_model(model, log):
    """Update `model` with `log`, skipping the world model, which takes most of the time."""
    log = Log.join([model.log, log])
    return deepsym.Model(
        {"knowledge": learn_updated_model(model.symbolic_model, log, 0), "memory": log}
    )


def create_two_block_scene(upper, lower=LIGHT, top="flat"):
    block = {"y": 0.5, "z": 0.025, "height": 0.05, "top": "flat"}
    return {
        "a": {**block, "x": 0.2, "shade": upper, "top": top},
        "b": {**block, "x": 0.7, "shade": lower},
    }


def predict_put_probability(model, upper, lower=LIGHT, top="flat"):
    outcomes = model.predict(create_two_block_scene(upper, lower, top), "put(a, b)")
    return sum(
        outcome.probability
        for outcome in outcomes
        if any(atom[1:] == ("a", "b") for atom in outcome.added)
    )


def collect_preconditions(operators):
    return {(operator.skill, operator.requires, operator.forbids) for operator in operators}


def predict_slide_probability(model, base="plain"):
    puck = {"x": 5, "y": 5, "z": 0, "base": base}
    outcomes = model.predict({"a": puck}, "slide(a)")
    return sum(outcome.probability for outcome in outcomes if outcome.added)


def learn_symbolic_only(world):
    log = world.log(purpose=0)
    return deepsym.Model({"knowledge": learn_symbolic_model(log, 0), "memory": log})
