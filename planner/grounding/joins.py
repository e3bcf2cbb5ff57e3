"""Hash joins that bind the variables of lifted atoms to distinct objects."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter

from planner.core.atoms import Atom
from planner.grounding.budget import Budget

Row = tuple[str, ...]
Projection = Callable[[Row], Row]

Relation = tuple[Atom, Sequence[Atom]]
"""A lifted atom, and the ground atoms that it may match."""

_ROWS_PER_DEADLINE_CHECK = 256


def build_projection(indices: Sequence[int]) -> Projection:
    """Return an `itemgetter` for `indices` that gives a tuple even for one index or none."""
    if len(indices) > 1:
        return itemgetter(*indices)
    return itemgetter(slice(indices[0], indices[0] + 1) if indices else slice(0))


def join_relations(
    relations: Sequence[Relation], variables: Sequence[str], objects: Sequence[str], budget: Budget
) -> Iterator[Row]:
    """Return each binding that matches all `relations`, as a row of the values of `variables`.

    A variable that occurs in no relation ranges over `objects`.
    """
    if not all(facts for _, facts in relations):
        return iter(())
    constrained_variables = {term for atom, _ in relations for term in atom[1:]}
    object_facts = [("", name) for name in objects]
    pending_relations = list(relations)
    for variable in variables:
        if variable not in constrained_variables:
            pending_relations.append((("", variable), object_facts))

    columns: list[str] = []

    def estimate_fan_out(relation: Relation) -> float:
        atom, facts = relation
        bound_term_count = sum(term in columns for term in atom[1:])
        return len(facts) / max(len(objects), 1) ** bound_term_count

    rows: Iterator[Row] = iter([()])
    while pending_relations:
        # This order applies filters first, then the relation that multiplies the rows least.
        relation = min(pending_relations, key=estimate_fan_out)
        pending_relations.remove(relation)
        atom, facts = relation
        rows = _join_rows(rows, columns, atom, facts, budget)
        columns += [term for term in dict.fromkeys(atom[1:]) if term not in columns]
    return map(build_projection([columns.index(variable) for variable in variables]), rows)


def _join_rows(
    rows: Iterator[Row], columns: Sequence[str], atom: Atom, facts: Sequence[Atom], budget: Budget
) -> Iterator[Row]:
    """Extend `rows`, which bind `columns`, by the new variables of `atom` as `facts` bind them.

    The index is built immediately and the rows lazily, so the caller may then modify `columns`.
    """
    terms = list(dict.fromkeys(atom[1:]))
    term_indices = {term: atom.index(term, 1) for term in terms}
    shared_terms = [term for term in terms if term in columns]
    new_terms = [term for term in terms if term not in columns]
    get_row_key = build_projection([columns.index(term) for term in shared_terms])
    get_fact_key = build_projection([term_indices[term] for term in shared_terms])
    get_new_values = build_projection([term_indices[term] for term in new_terms])
    # This is the identity on the facts that have equal objects wherever `atom` repeats a variable.
    repeat_first_values = build_projection([0, *(term_indices[term] for term in atom[1:])])

    extensions_by_key = defaultdict(list)
    for fact in facts:
        if repeat_first_values(fact) == fact:
            extensions_by_key[get_fact_key(fact)].append(get_new_values(fact))
    column_count = len(columns) + len(new_terms)

    def iterate_joined_rows() -> Iterator[Row]:
        for row_index, row in enumerate(rows):
            if row_index % _ROWS_PER_DEADLINE_CHECK == 0:
                budget.check_limits()
            for extension in extensions_by_key.get(get_row_key(row), ()):
                if not extension or len({*row, *extension}) == column_count:
                    yield row + extension

    return iterate_joined_rows()
