"""The learning curve, and the stopping rule."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from affordance.abstraction.symbolic_model import SymbolicModel
from affordance.exploration.active.config import ActiveExplorerConfig
from affordance.exploration.episode_encoder import AbstractTransition
from affordance.monitoring.symbolic_prior import predict_outcome_distribution
from affordance.monitoring.transition_scores import is_most_probable, restrict_to_observable


@dataclass(frozen=True)
class Stage:
    """One retraining. The statistics cover the interactions since the previous one."""

    interactions: int
    """The count so far, including the log that the run started from."""
    foreseen: float
    """The accuracy of the previous operators. The explorer selects the difficult cases."""
    explained: float
    """The accuracy of the new operators."""
    information: float
    """The mean expected information per interaction, in nats."""
    knowledge: SymbolicModel | None = field(repr=False, compare=False)
    """The new model, or None if none could be learned."""

    def __str__(self) -> str:
        prefix = f"{self.interactions} interactions"
        if not self.knowledge:
            return f"{prefix}: no effect has been seen often enough to learn"
        return (
            f"{prefix}: {len(self.knowledge.operators)} rules explain {self.explained:.0%} of the "
            f"latest, of which {self.foreseen:.0%} were foreseen; {self.information:.2f} nats each"
        )


def is_predicted(model: SymbolicModel | None, transition: AbstractTransition) -> bool:
    """Return whether the outcome of `transition` is the most probable one under `model`."""
    if not model:
        return False
    before = transition.before
    expected = predict_outcome_distribution(model, before.objects, before.atoms, transition.action)
    return is_most_probable(restrict_to_observable(model, expected), transition.outcome)


def has_converged(curve: Sequence[Stage], config: ActiveExplorerConfig) -> bool:
    """Return whether the latest stages of `curve` gained little accuracy and little information."""
    return len(curve) >= config.required_stable_count and all(
        stage.knowledge
        and stage.explained - stage.foreseen <= config.max_converged_gain
        and stage.information <= config.max_converged_information
        for stage in curve[-config.required_stable_count :]
    )
