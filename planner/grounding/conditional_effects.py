"""Grounding and simplification of conditional effects."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from planner.core.atoms import Atom, ConditionalEffect, State
from planner.core.matching import find_bindings
from planner.grounding.budget import Budget


class EffectGrounder:
    """Grounds one conditional effect, and evaluates its static conditions in `state`.

    Args:
        fluent_names: The predicates that some operator changes. All others are static.
    """

    def __init__(
        self,
        effect: ConditionalEffect,
        fluent_names: set[str],
        objects: Sequence[str],
        state: State,
    ) -> None:
        self._objects = objects
        self._state = state
        self._static_requires = frozenset(
            atom for atom in effect.requires if atom[0] not in fluent_names
        )
        self._static_forbids = frozenset(
            atom for atom in effect.forbids if atom[0] not in fluent_names
        )
        self._fluent_effect = replace(
            effect,
            requires=effect.requires - self._static_requires,
            forbids=effect.forbids - self._static_forbids,
        )

    def iterate_instances(
        self, parameter_binding: Mapping[str, str], budget: Budget
    ) -> Iterator[ConditionalEffect]:
        """Yield each ground effect whose static conditions hold, without those conditions."""
        bindings = find_bindings(
            self._fluent_effect.variables,
            self._static_requires,
            self._static_forbids,
            self._objects,
            self._state,
            parameter_binding,
            budget.deadline,
        )
        for instance_count, binding in enumerate(bindings, 1):
            budget.check_limits(instance_count)
            instance = self._fluent_effect.bind(binding)
            if instance.requires.isdisjoint(instance.forbids):
                yield instance


def simplify_conditions(
    effects: Iterable[ConditionalEffect],
    reachable_atoms: frozenset[Atom],
    constant_atoms: frozenset[Atom],
) -> tuple[ConditionalEffect, ...]:
    """Return the ground `effects` that can trigger, without the conditions that always hold."""
    return tuple(
        replace(
            effect,
            requires=effect.requires - constant_atoms,
            forbids=effect.forbids & reachable_atoms,
        )
        for effect in effects
        if effect.requires <= reachable_atoms and effect.forbids.isdisjoint(constant_atoms)
    )
