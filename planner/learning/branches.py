"""The stored form of a skill's decision tree, which reports display and updates start from."""

from collections.abc import Mapping
from dataclasses import dataclass

from planner.core.atoms import Atom
from planner.learning.lifting import LiftedEffect


@dataclass(frozen=True)
class Branch:
    """One path from the root to a leaf.

    Attributes:
        conditions: The (literal, value) tests, from the root down. A literal over an unbound
            variable is false.
        effect_counts: The number of transitions with each effect.
        noise_count: The number of transitions whose effect no operator can express.
    """

    conditions: tuple[tuple[Atom, bool], ...]
    effect_counts: Mapping[LiftedEffect, int]
    noise_count: int


@dataclass(frozen=True)
class StoredTree:
    """A skill's decision tree, independent of any dataset's column order.

    Attributes:
        skill: The skill's name.
        arguments: The variables of the skill's arguments.
        references: For each other variable, the atom that binds it.
        branches: One for each leaf.
    """

    skill: str
    arguments: tuple[str, ...]
    references: Mapping[str, Atom]
    branches: tuple[Branch, ...]
