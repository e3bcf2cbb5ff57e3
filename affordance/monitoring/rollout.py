"""Simulating a plan, to find the steps on which the operators and the world model disagree."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from affordance.abstraction import scenes
from affordance.abstraction.prediction import predict_outcomes
from affordance.abstraction.symbolic_model import SymbolicModel
from affordance.data.scene import Scene
from affordance.monitoring.detector import Monitor
from affordance.monitoring.encoded_transition import EncodedTransition
from planner.core.atoms import Action, format_atom
from planner.core.plans import Plan

MAX_PROBABILITY_RATIO = 4.0
"""The two disagree if the operators' probability is over this multiple of the world model's."""


@dataclass(frozen=True)
class RolloutStep:
    """One step of a plan, with two estimates of the probability of its planned outcome."""

    action: Action
    rules: float
    """The probability under the operators."""
    world_model: float
    """The probability under the world model."""
    scene: Scene = field(repr=False)
    """The predicted scene after the step."""

    @property
    def disagree(self) -> bool:
        return self.rules > MAX_PROBABILITY_RATIO * self.world_model

    def __str__(self) -> str:
        return (
            f"{format_atom(self.action)}: the rules give {self.rules:.0%}, "
            f"and the world model {self.world_model:.0%}"
        )


def roll_out_plan(
    monitor: Monitor, symbolic_model: SymbolicModel, scene: Scene, plan: Plan
) -> Iterator[RolloutStep]:
    """Yield the steps of `plan` from `scene`, until the operators predict no outcome for one."""
    outcome_model = monitor.outcome_detector.outcome_model
    for action, planned_state in zip(plan.actions, plan.states, strict=True):
        abstracted = scenes.abstract_scenes(symbolic_model, [scene])
        state = abstracted.states[0]
        predictions = predict_outcomes(symbolic_model, scene, abstracted, action)
        predictions = [prediction for prediction in predictions if prediction.known]
        if not predictions:
            return
        mismatch_counts = [
            len(((state - prediction.deleted) | prediction.added) ^ planned_state)
            for prediction in predictions
        ]
        nearest = predictions[mismatch_counts.index(min(mismatch_counts))]

        transition = EncodedTransition.from_scenes(symbolic_model, scene, action, nearest.scene)
        probabilities = [
            float(scores.probabilities.min(initial=1))
            for scores in outcome_model.score_features(transition.batch)
        ]
        scene = nearest.scene
        yield RolloutStep(action, nearest.probability, min(probabilities, default=1.0), scene)
