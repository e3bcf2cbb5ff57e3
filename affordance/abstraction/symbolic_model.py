"""The learned model that state abstraction and planning use."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from affordance.abstraction.displacements import DisplacementModel
from affordance.abstraction.novelty import NoveltyDetector
from affordance.abstraction.state_abstraction import StateAbstraction
from affordance.abstraction.summary import Summary
from affordance.abstraction.symbol_table import SymbolTable
from affordance.data.log import DiscretizedSkill
from affordance.verification.statistics import ValueStatistics
from planner.core.operators import Domain, Operator
from planner.learning.branches import StoredTree


@dataclass(frozen=True)
class SymbolicModel:
    """Learned predicates and operators. Atoms in the fields use keys, and `domain` uses names.

    Attributes:
        abstraction: Converts scenes to atoms.
        novelty_detector: Detects out-of-distribution objects.
        symbol_table: The name and meaning of each key.
        trees: Each skill's decision tree.
        operators: The operators that the trees expand to.
        discretized_skills: The skills that stand for one bin of a continuous parameter.
        summary: Held-out scores and diagnostics.
        batch_ends: The log's episode count when the model was first learned, and after each
            update.
        stale_scenes: The scenes of the log whose transitions no operator counts, because of drift.
        value_statistics: None only in a stored model that lacks them, until `load` has computed
            them from its log.
        displacement_models: The mean displacements of the operators' outcomes.
    """

    abstraction: StateAbstraction
    novelty_detector: NoveltyDetector
    symbol_table: SymbolTable
    trees: tuple[StoredTree, ...]
    operators: tuple[Operator, ...]
    discretized_skills: Mapping[str, DiscretizedSkill]
    summary: Summary
    batch_ends: tuple[int, ...]
    stale_scenes: tuple[int, ...] = ()
    value_statistics: ValueStatistics | None = None
    displacement_models: tuple[DisplacementModel, ...] = ()

    def get_value_statistics(self) -> ValueStatistics:
        assert self.value_statistics is not None
        return self.value_statistics

    @cached_property
    def domain(self) -> Domain:
        """The planning domain, with the names that users see."""
        predicates = self.symbol_table.predicates.values()
        return Domain(
            predicates=tuple(sorted(predicates, key=lambda predicate: predicate.name)),
            operators=tuple(map(self.symbol_table.name_operator, self.operators)),
            skills={tree.skill: len(tree.arguments) for tree in self.trees},
        )
