"""The predicate names that users see. Internally atoms use keys, which renaming does not change."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from affordance.data.scene import format_choices
from planner.core.atoms import Atom, Outcome, State
from planner.core.errors import DeepsymError
from planner.core.operators import Operator, Predicate
from planner.learning.counts import CountingPredicate

_RESERVED_CHARACTERS = frozenset('(),"?@;\n')


@dataclass(frozen=True)
class SymbolTable:
    """The declarations of a model's predicates.

    Attributes:
        predicates: The declarations by key. The key of a given fact is its name in the log.
        counters: The counting predicates that the operators maintain.
    """

    predicates: Mapping[str, Predicate]
    counters: tuple[CountingPredicate, ...]

    @classmethod
    def from_predicates(
        cls,
        predicates: Mapping[str, Predicate],
        counters: Sequence[CountingPredicate],
        previous_predicates: Mapping[str, Predicate],
    ) -> "SymbolTable":
        """Declare `predicates` and the derived predicates of `counters`, with unique names.

        `previous_predicates`, from the model that is being updated, keep their names.
        """
        base_predicates = {
            key: predicate
            for key, predicate in previous_predicates.items()
            if predicate.kind != "derived"
        }
        base_predicates.update(predicates)
        all_predicates = _disambiguate_names(base_predicates, previous_predicates)
        for counter in counters:
            all_predicates |= _declare_derived(counter, all_predicates[counter.predicate])
        return cls(_disambiguate_names(all_predicates, previous_predicates), tuple(counters))

    @cached_property
    def keys_by_name(self) -> dict[str, str]:
        return {predicate.name: key for key, predicate in self.predicates.items()}

    def convert_to_names(self, atoms: Iterable[Atom]) -> State:
        """Replace each atom's key by its name. Atoms with an undeclared key are dropped."""
        return frozenset(
            (self.predicates[key].name, *terms) for key, *terms in atoms if key in self.predicates
        )

    def convert_states_to_names(self, states: Sequence[State]) -> list[State]:
        """Apply `convert_to_names` to each of `states`. Equal states share one result."""
        named_states = {state: self.convert_to_names(state) for state in set(states)}
        return [named_states[state] for state in states]

    def convert_to_keys(self, atoms: Iterable[Atom]) -> State:
        """Replace each atom's name by its key."""
        return frozenset((self.keys_by_name[name], *terms) for name, *terms in atoms)

    def name_operator(self, operator: Operator) -> Operator:
        """Return `operator` with names in place of keys."""
        outcomes = {}
        for outcome, probability in operator.outcomes.items():
            add = self.convert_to_names(outcome.add)
            delete = self.convert_to_names(outcome.delete)
            outcomes[Outcome(add, delete)] = probability
        return replace(
            operator,
            requires=self.convert_to_names(operator.requires),
            forbids=self.convert_to_names(operator.forbids),
            outcomes=outcomes,
        )

    def rename_predicates(self, new_names: Mapping[str, str]) -> "SymbolTable":
        """Apply `new_names`, which maps current names to new ones.

        A derived predicate that has its default name is renamed with the predicate it counts.

        Raises:
            DeepsymError: If a current name is unknown, or a new one is invalid or not unique.
        """
        predicates = dict(self.predicates)
        for old_name, new_name in new_names.items():
            self._check_renaming(old_name, new_name)
            key = self.keys_by_name[old_name]
            predicates[key] = replace(predicates[key], name=new_name.strip())

        for counter in self.counters:
            old_defaults = _declare_derived(counter, self.predicates[counter.predicate])
            new_defaults = _declare_derived(counter, predicates[counter.predicate])
            for key, new_default in new_defaults.items():
                if predicates[key].name == old_defaults[key].name:
                    predicates[key] = new_default
                else:
                    predicates[key] = replace(new_default, name=predicates[key].name)

        name_counts = Counter(predicate.name for predicate in predicates.values())
        name, count = name_counts.most_common(1)[0]
        if count > 1:
            raise DeepsymError(f"two symbols would be called {name!r}: give each its own name")
        return replace(self, predicates=predicates)

    def _check_renaming(self, old_name: str, new_name: str) -> None:
        if old_name not in self.keys_by_name:
            choices = format_choices(sorted(self.keys_by_name))
            raise DeepsymError(
                f"there is no symbol {old_name!r} to rename. The symbols are: {choices}"
            )
        is_text = isinstance(new_name, str) and new_name.strip()
        if not is_text or _RESERVED_CHARACTERS.intersection(new_name):
            raise DeepsymError(
                f'{new_name!r} cannot name a symbol: give some text without any of ( ) , " ? @ ;'
            )


def _disambiguate_names(
    predicates: Mapping[str, Predicate], previous_predicates: Mapping[str, Predicate]
) -> dict[str, Predicate]:
    """Restore the previous names, and add a suffix to each new learned name that is not unique.

    The suffix is a hash of the key and meaning, not a sequence number, so that the same name
    never denotes a different predicate in another model.
    """
    result = dict(predicates)
    for key in predicates.keys() & previous_predicates.keys():
        result[key] = replace(result[key], name=previous_predicates[key].name)
    name_counts = Counter(predicate.name.lower() for predicate in result.values())
    for key, predicate in result.items():
        is_newly_learned = key.startswith("@") and key not in previous_predicates
        if is_newly_learned and name_counts[predicate.name.lower()] > 1:
            suffix = hashlib.sha256(f"{key} {predicate.meaning}".encode()).hexdigest()[:4]
            result[key] = replace(predicate, name=f"{predicate.name}-{suffix}")
    return result


def _declare_derived(counter: CountingPredicate, base: Predicate) -> dict[str, Predicate]:
    """Return the default declaration of each threshold of `counter`, which counts `base`."""
    arguments = {None: "x", 0: "it x", 1: "x it"}[counter.position]
    predicates = {}
    for threshold in counter.thresholds:
        quantifier = "something" if threshold == 1 else f"{threshold}-things"
        quantity = "some object" if threshold == 1 else f"at least {threshold} objects"
        name = f"{base.name}-{quantifier}" if counter.position == 0 else f"{quantifier}-{base.name}"
        meaning = f"({base.name} {arguments}) holds for {quantity} x"
        predicates[counter.get_key(threshold)] = Predicate(name, base.arity - 1, "derived", meaning)
    return predicates
