"""The training log under the learned model, shared by the stages that follow its assembly."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from affordance.abstraction.scene_batch import SceneBatch
from affordance.abstraction.symbolic_model import SymbolicModel
from planner.core.atoms import Action, State
from planner.core.operators import Domain, Operator
from planner.core.semantics import find_applicable_operator

if TYPE_CHECKING:
    # Importing it loads scikit-learn, which using a model does without.
    from affordance.learning.training_data import TrainingData

OperatorMatch = tuple[Operator, dict[str, str]]
"""An applicable operator, and the object that each of its parameters is bound to."""


@dataclass(frozen=True)
class AbstractedLog:
    """Each scene's state and each transition's operator, computed once and only on demand.

    Attributes:
        data: The log, as the model's stages received it.
        symbolic_model: The predicates and operators that were learned from `data`.
    """

    data: "TrainingData"
    symbolic_model: SymbolicModel
    _match_cache: dict[tuple[tuple[str, ...], State, Action], OperatorMatch | None] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @cached_property
    def scene_batch(self) -> SceneBatch:
        """All scenes of the log."""
        data, log = self.data, self.data.log
        object_names = [log.objects[episode] for episode in log.episode]
        matrices = data.trajectories.matrices
        return SceneBatch(
            self.symbolic_model, matrices, data.fluent_values, object_names, log.facts
        )

    def find_operator(self, scene_index: int) -> OperatorMatch | None:
        """Return the keyed operator that applies to the action at `scene_index`, if any does."""
        log = self.data.log
        object_names = log.objects[log.episode[scene_index]]
        state = self.scene_batch.keyed_states[scene_index]
        query = (object_names, state, log.actions[scene_index] or ())
        if query not in self._match_cache:
            domain = Domain((), self.symbolic_model.operators, {})
            self._match_cache[query] = find_applicable_operator(domain, *query)
        return self._match_cache[query]
