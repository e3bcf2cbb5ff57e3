"""A skill's scope: its arguments, and deictic references to further objects."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from planner.core.atoms import Action, Atom, State
from planner.learning.config import DEFAULT_SCOPE_CONFIG, ScopeConfig
from planner.learning.counts import CountingPredicate
from planner.learning.dataset import SPATIAL_GROUP, SymbolicDataset, SymbolicTransition

Binding = tuple[str | None, ...]
"""The object of each variable: the arguments, then the references. None means unbound."""


def format_variable(index: int) -> str:
    """Return `?a` to `?z` for the first 26 indices, and then `?x26` and so on."""
    return f"?{chr(ord('a') + index)}" if index < 26 else f"?x{index}"


class StateIndex:
    """A state, indexed by object.

    Attributes:
        atoms_by_object: The atoms by their first argument. Nullary atoms are under None.
        referents: For (predicate, position, object), the other argument of a binary atom that
            has the object at that position. For (predicate, None, None), the argument of a
            unary atom.
    """

    def __init__(self, state: State) -> None:
        self.atoms_by_object: dict[str | None, list[Atom]] = defaultdict(list)
        self.referents: dict[tuple[str, int | None, str | None], str] = {}
        for atom in sorted(state):
            self.atoms_by_object[atom[1] if len(atom) > 1 else None].append(atom)
            if len(atom) == 2:
                self.referents[atom[0], None, None] = atom[1]
            elif len(atom) == 3:
                self.referents[atom[0], 0, atom[1]] = atom[2]
                self.referents[atom[0], 1, atom[2]] = atom[1]


@dataclass(frozen=True)
class DeicticReference:
    """The unique object that satisfies a unary predicate, or is related to another variable.

    Attributes:
        counter: The predicate and position whose count is at most 1.
        source: The index of the related variable, or None for a unary predicate.
    """

    counter: CountingPredicate
    source: int | None = None

    def resolve(self, state_index: StateIndex, binding: Sequence[str | None]) -> str | None:
        """Return the referent, given the `binding` of the earlier variables, or None."""
        owner = None if self.source is None else binding[self.source]
        return state_index.referents.get((self.counter.predicate, self.counter.position, owner))

    def make_atom(self, source_variable: str, variable: str) -> Atom:
        """Return the lifted atom that binds `variable`."""
        if self.counter.position is None:
            return (self.counter.predicate, variable)
        if self.counter.position == 0:
            return (self.counter.predicate, source_variable, variable)
        return (self.counter.predicate, variable, source_variable)

    def is_reference_object(self, dataset: SymbolicDataset) -> bool:
        """Return whether this is the second argument of the source's spatial relation."""
        is_spatial = self.counter.predicate in dataset.mutex_groups[SPATIAL_GROUP]
        return is_spatial and self.counter.position == 0


@dataclass(frozen=True)
class Scope:
    """The variables of one skill: `arity` arguments, followed by one for each reference."""

    skill: str
    arity: int
    references: tuple[DeicticReference, ...] = ()

    @property
    def variables(self) -> list[str]:
        return [format_variable(index) for index in range(self.arity + len(self.references))]

    @property
    def arguments(self) -> list[str]:
        return self.variables[: self.arity]

    @property
    def definitions(self) -> dict[str, Atom]:
        """The atom that binds each variable that is not an argument."""
        indices = range(self.arity, self.arity + len(self.references))
        return {format_variable(index): self.get_definition(index) for index in indices}

    def bind(self, state_index: StateIndex, action: Action) -> Binding:
        """Return the object of each variable when `action` is applied in the indexed state."""
        binding: list[str | None] = list(action[1:])
        for reference in self.references:
            binding.append(reference.resolve(state_index, binding))
        return tuple(binding)

    def get_depth(self, index: int) -> float:
        """Return the number of relations from variable `index` to an argument.

        A unary reference has depth 0.5, which ranks it before any relational reference.
        """
        if index < self.arity:
            return 0
        source = self.references[index - self.arity].source
        return 0.5 if source is None else 1 + self.get_depth(source)

    def get_definition(self, index: int) -> Atom:
        """Return the atom that binds variable `index`, which must be a reference."""
        reference = self.references[index - self.arity]
        return reference.make_atom(format_variable(reference.source or 0), format_variable(index))


def find_scope(
    transitions: Sequence[SymbolicTransition],
    state_indices: Mapping[State, StateIndex],
    dataset: SymbolicDataset,
    counters: Sequence[CountingPredicate],
    config: ScopeConfig = DEFAULT_SCOPE_CONFIG,
) -> Scope:
    """Return a scope that covers the objects on which one skill's effects depend or act.

    Args:
        transitions: All transitions of the skill.
        state_indices: The index of each state that precedes one of `transitions`.
        dataset: Supplies the kind of each predicate.
        counters: Those with `max_count` 1 are the candidate references.
        config: The thresholds of the search.
    """
    builder = _ScopeBuilder(transitions, state_indices, counters)
    _add_context_references(builder, dataset, config)
    _add_effect_references(builder, dataset, config)
    _add_previous_reference_objects(builder, dataset)
    return Scope(transitions[0].action[0], builder.arity, tuple(builder.references))


class _ScopeBuilder:
    """A scope under construction. `columns[v][t]` is the object of variable v in transition t."""

    def __init__(
        self,
        transitions: Sequence[SymbolicTransition],
        state_indices: Mapping[State, StateIndex],
        counters: Sequence[CountingPredicate],
    ) -> None:
        self.transitions = transitions
        self.arity = len(transitions[0].action) - 1
        arguments = (transition.action[1:] for transition in transitions)
        self.columns: list[Binding] = list(zip(*arguments, strict=True))
        self.references: list[DeicticReference] = []
        self._state_indices = [state_indices[transition.before] for transition in transitions]
        self._counters = [counter for counter in counters if counter.max_count == 1]
        self._column_cache: dict[DeicticReference, Binding] = {}

    def list_bindings(self) -> list[Binding]:
        return list(zip(*self.columns, strict=True)) or [()] * len(self.transitions)

    def generate_unary_references(self) -> Iterator[DeicticReference]:
        for counter in self._counters:
            if counter.position is None:
                yield DeicticReference(counter)

    def generate_relational_references(self, source: int) -> Iterator[DeicticReference]:
        for counter in self._counters:
            if counter.position is not None:
                yield DeicticReference(counter, source)

    def resolve_column(self, reference: DeicticReference) -> Binding:
        """Return the referent of `reference` in each transition."""
        if reference not in self._column_cache:
            referents = map(reference.resolve, self._state_indices, self.list_bindings())
            self._column_cache[reference] = tuple(referents)
        return self._column_cache[reference]

    def add_reference(self, reference: DeicticReference, allow_redundant: bool = False) -> None:
        """Add `reference`, unless it never resolves or an existing variable subsumes it."""
        column = self.resolve_column(reference)
        if reference in self.references or not any(column):
            return
        if allow_redundant or not any(_is_subsumed(column, other) for other in self.columns):
            self.references.append(reference)
            self.columns.append(column)


def _is_subsumed(column: Binding, other_column: Binding) -> bool:
    pairs = zip(column, other_column, strict=True)
    return all(name is None or name == other_name for name, other_name in pairs)


def _add_context_references(
    builder: _ScopeBuilder, dataset: SymbolicDataset, config: ScopeConfig
) -> None:
    """Add the references on which the effect may depend."""

    def is_fluent(reference: DeicticReference) -> bool:
        return dataset.get_mutex_group(reference.counter.predicate) is not None

    for reference in sorted(builder.generate_unary_references(), key=is_fluent):
        is_name = reference.counter.predicate in dataset.name_predicates
        if not is_name and None not in builder.resolve_column(reference):
            builder.add_reference(reference)

    for source in range(len(builder.columns)):
        for reference in builder.generate_relational_references(source):
            if len(builder.references) >= config.max_reference_count:
                return
            resolved_count = sum(name is not None for name in builder.resolve_column(reference))
            if resolved_count >= config.min_resolved_count:
                builder.add_reference(reference)


def _add_effect_references(
    builder: _ScopeBuilder, dataset: SymbolicDataset, config: ScopeConfig
) -> None:
    """Greedily add the references that cover changed objects that no variable binds."""
    changed_objects = [
        _find_changed_objects(transition, dataset) for transition in builder.transitions
    ]
    change_count = sum(map(bool, changed_objects))
    min_coverage = max(1, min(config.min_coverage_count, change_count / 2))
    for _ in range(config.max_reference_count):
        unbound_objects = [
            names - set(binding)
            for names, binding in zip(changed_objects, builder.list_bindings(), strict=True)
        ]
        candidates = list(builder.generate_unary_references())
        for source in range(len(builder.columns)):
            candidates += builder.generate_relational_references(source)

        scores = {}
        for reference in candidates:
            pairs = zip(builder.resolve_column(reference), unbound_objects, strict=True)
            coverage = sum(name in names for name, names in pairs)
            is_name = reference.counter.predicate in dataset.name_predicates
            min_fraction = config.min_coverage_fraction
            if is_name and builder.arity:
                min_fraction = config.min_name_coverage_fraction
            if coverage >= max(min_fraction * change_count, min_coverage):
                scores[reference] = coverage * (config.name_coverage_weight if is_name else 1)
        if not scores:
            return
        builder.add_reference(max(scores, key=scores.__getitem__))


def _add_previous_reference_objects(builder: _ScopeBuilder, dataset: SymbolicDataset) -> None:
    """Add the reference object of each variable whose spatial relation changes.

    An operator can delete the previous relation only if it binds both arguments.
    """
    spatial_predicates = set(dataset.mutex_groups[SPATIAL_GROUP])
    relocated_objects = [
        {atom[1] for atom in transition.before ^ transition.after if atom[0] in spatial_predicates}
        for transition in builder.transitions
    ]
    for source in range(len(builder.columns)):
        pairs = zip(builder.columns[source], relocated_objects, strict=True)
        if not any(name in names for name, names in pairs):
            continue
        for reference in builder.generate_relational_references(source):
            if reference.is_reference_object(dataset):
                builder.add_reference(reference, allow_redundant=True)


def _find_changed_objects(transition: SymbolicTransition, dataset: SymbolicDataset) -> set[str]:
    """Return the objects that the effect must bind, without previous reference objects."""
    names = {name for atom in transition.after - transition.before for name in atom[1:]}
    for atom in transition.before - transition.after:
        names.update(atom[1:] if dataset.is_given(atom[0]) else atom[1:2])
    return names
