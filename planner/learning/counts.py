"""Derived predicates that count atoms, such as "something is on it" or "it holds at least two"."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from planner.core.atoms import Atom, State
from planner.learning.config import DEFAULT_COUNTING_CONFIG, CountingConfig
from planner.learning.dataset import SPATIAL_GROUP, SymbolicDataset

MAX_COUNT = 6
"""A spatial relation with a higher observed count gets no counting predicate."""
COUNTER_KEY_PREFIX = "@count"

Owner = tuple[str, ...]
"""The object whose atoms are counted, or no object for a unary predicate."""


@dataclass(frozen=True)
class CountingPredicate:
    """A family of derived predicates "at least n", for n from 1 to `max_count`.

    Attributes:
        predicate: The key of the counted predicate.
        position: For a binary predicate, the argument index by which its atoms are grouped.
            None for a unary predicate, whose atoms are counted over the whole state.
        max_count: The highest threshold.
    """

    predicate: str
    position: int | None
    max_count: int

    @property
    def thresholds(self) -> range:
        return range(1, self.max_count + 1)

    def is_costly(self, dataset: SymbolicDataset) -> bool:
        """Return whether selection must justify this counter.

        Thresholds above 1 multiply the operators, and given facts usually have their own
        predicate for "empty".
        """
        return self.max_count > 1 or dataset.is_given(self.predicate)

    def get_owner(self, atom: Atom) -> Owner:
        """Return the owner toward whose count `atom` contributes."""
        return () if self.position is None else (atom[1 + self.position],)

    def get_key(self, threshold: int = 1) -> str:
        """Return the key of the predicate "at least `threshold`"."""
        return f"{COUNTER_KEY_PREFIX}-{threshold}-{self.position}-{self.predicate}"

    def make_atom(self, threshold: int, owner: Owner) -> Atom:
        """Return the atom "`owner` has at least `threshold`"."""
        return (self.get_key(threshold), *owner)


CounterIndex = Mapping[tuple[str, int | None], CountingPredicate]
"""Counting predicates by (predicate, position)."""


def find_counting_predicates(
    dataset: SymbolicDataset, config: CountingConfig = DEFAULT_COUNTING_CONFIG
) -> list[CountingPredicate]:
    """Return a counter for each (predicate, position) whose count stays small in `dataset`."""
    histograms: dict[tuple[str, int | None], Counter[int]] = {}
    state_frequencies = Counter(transition.before for transition in dataset.transitions)
    for state, frequency in state_frequencies.items():
        for (predicate, position, _), atom_count in _count_atoms(state).items():
            histograms.setdefault((predicate, position), Counter())[atom_count] += frequency

    counters = []
    for (predicate, position), histogram in sorted(histograms.items(), key=repr):
        outlier_fraction = 0 if dataset.is_given(predicate) else config.max_outlier_fraction
        is_spatial = dataset.get_mutex_group(predicate) == SPATIAL_GROUP
        if histogram[1] >= (1 - outlier_fraction) * histogram.total():
            counters.append(CountingPredicate(predicate, position, 1))
        elif is_spatial and max(histogram) <= MAX_COUNT:
            counters.append(CountingPredicate(predicate, position, max(histogram)))
    return counters


def index_counting_predicates(counters: Iterable[CountingPredicate]) -> CounterIndex:
    return {(counter.predicate, counter.position): counter for counter in counters}


def add_derived_atoms(state: State, counter_index: CounterIndex) -> State:
    """Return `state` with the true atoms of the counters in `counter_index`."""
    derived_atoms = set()
    for (predicate, position, owner), atom_count in _count_atoms(state).items():
        counter = counter_index.get((predicate, position))
        if counter is not None:
            for threshold in counter.thresholds[:atom_count]:
                derived_atoms.add(counter.make_atom(threshold, owner))
    return state | derived_atoms


def _count_atoms(state: State) -> Counter[tuple[str, int | None, Owner]]:
    """Return the number of unary and binary atoms for each (predicate, position, owner)."""
    atom_counts: Counter[tuple[str, int | None, Owner]] = Counter()
    for atom in state:
        if len(atom) == 2:
            atom_counts[atom[0], None, ()] += 1
        elif len(atom) == 3:
            atom_counts[atom[0], 0, atom[1:2]] += 1
            atom_counts[atom[0], 1, atom[2:]] += 1
    return atom_counts
