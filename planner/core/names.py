"""The mapping between the user's names and valid, distinct PDDL identifiers."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from planner.core.errors import DeepsymError
from planner.core.operators import Domain

# The identifiers that the PDDL writer adds to a domain.
OBJECT_TYPE = "thing"
DIFFERENT = "different"
ON_MODEL = "on-model"
GOAL_ACTION = "reach-goal"
GOAL_REACHED = "goal-reached"
ALWAYS_TRUE = "always-true"
GOAL_OBJECT = "goal-object-"

_IDENTIFIER = re.compile(r"[a-z]([a-z0-9_-]*[a-z0-9_])?")
_RESERVED_WORD = re.compile(
    "and|or|not|imply|exists|forall|when|either|oneof|unknown|probabilistic|preference"
    "|define|domain|problem|object|number|increase|decrease|assign|scale-up|scale-down"
    "|minimize|maximize|total-cost|total-time|reward|undefined|start|end|over|all"
    "|always|sometime|within|at-most-once|sometime-after|sometime-before|always-within"
    "|duration|whenever|is-violated|hold-after|hold-during|true|false"
    f"|{ALWAYS_TRUE}|{OBJECT_TYPE}|{DIFFERENT}|{ON_MODEL}"
    f"|{GOAL_ACTION}|{GOAL_REACHED}|{GOAL_OBJECT}[0-9]+"
)


@dataclass(frozen=True)
class PddlNames:
    """The PDDL identifiers of a domain and its objects.

    All share one namespace, as some parsers require. Those of the domain do not depend on the
    objects.

    Attributes:
        predicates: The identifier of each predicate.
        complements: For each predicate, the identifier of its complement.
        operators: The identifier of each operator, in the domain's order.
        outcomes: For each operator, the determinized action of each nonempty outcome.
        objects: The identifier of each object.
    """

    predicates: Mapping[str, str]
    complements: Mapping[str, str]
    operators: tuple[str, ...]
    outcomes: tuple[tuple[str, ...], ...]
    objects: Mapping[str, str]

    @classmethod
    def from_domain(cls, domain: Domain, objects: Iterable[str] = ()) -> "PddlNames":
        used_names: set[str] = set()
        predicate_names = [predicate.name for predicate in domain.predicates]
        predicates = assign_pddl_names(predicate_names, "p", used_names)
        complements = {
            name: _allocate_name(f"not-{pddl_name}", "p", used_names)
            for name, pddl_name in predicates.items()
        }
        operators = tuple(
            _allocate_name(operator.name, "do", used_names) for operator in domain.operators
        )
        outcomes = tuple(
            _allocate_outcome_names(pddl_name, sum(map(bool, operator.outcomes)), used_names)
            for pddl_name, operator in zip(operators, domain.operators, strict=True)
        )
        pddl_objects = assign_pddl_names(objects, "o", used_names)
        return cls(predicates, complements, operators, outcomes, pddl_objects)


def assign_pddl_names(names: Iterable[str], prefix: str, used_names: set[str]) -> dict[str, str]:
    """Return a distinct PDDL identifier for each of `names`. Valid identifiers are assigned first.

    Args:
        prefix: Prepended to an identifier that would be invalid or reserved.
        used_names: The identifiers to avoid. The new ones are added to it.
    """
    sorted_names = sorted(set(names), key=lambda name: (not _IDENTIFIER.fullmatch(name), name))
    return {name: _allocate_name(name, prefix, used_names) for name in sorted_names}


def is_reserved(name: str) -> bool:
    """Return whether some PDDL parser reads the lower-case `name` as a keyword, even after `?`."""
    return _RESERVED_WORD.fullmatch(name) is not None


def resolve_name(query: str, pddl_names: Mapping[str, str], category: str) -> str:
    """Return the key of `pddl_names` that `query` denotes, as a key or a value, in any case.

    Args:
        category: The noun for error messages, such as "object".

    Raises:
        DeepsymError: `query` is unknown or ambiguous.
    """
    if query in pddl_names:
        return query
    matches = [name for name, pddl_name in pddl_names.items() if pddl_name == query]
    if not matches:
        normalized_query = _normalize_name(query)
        matches = [
            name
            for name, pddl_name in pddl_names.items()
            if normalized_query in (_normalize_name(name), pddl_name)
        ]
    if len(matches) == 1:
        return matches[0]
    if matches:
        candidates = ", ".join(sorted(matches))
        raise DeepsymError(f"the {category} {query!r} could be any of: {candidates}")
    choices = ", ".join(sorted(pddl_names)) or "none"
    raise DeepsymError(f"unknown {category} {query!r}. The choices are: {choices}")


def _normalize_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _allocate_outcome_names(
    operator_name: str, outcome_count: int, used_names: set[str]
) -> tuple[str, ...]:
    if outcome_count == 1:
        return (operator_name,)
    return tuple(
        _allocate_name(f"{operator_name}-o{index + 1}", "do", used_names)
        for index in range(outcome_count)
    )


def _allocate_name(name: str, prefix: str, used_names: set[str]) -> str:
    """Return a valid identifier for `name` that is not in `used_names`, and add it to that set."""
    decomposed_name = unicodedata.normalize("NFKD", name.casefold())
    unaccented_name = "".join(
        character for character in decomposed_name if not unicodedata.combining(character)
    )
    stem = re.sub(r"[^a-z0-9_]+", "-", unaccented_name).strip("-")
    if not _IDENTIFIER.fullmatch(stem) or is_reserved(stem):
        stem = f"{prefix}-{stem}".rstrip("-")
    pddl_name = stem
    suffix = 1
    while pddl_name in used_names or is_reserved(pddl_name):
        suffix += 1
        pddl_name = f"{stem}_{suffix}"
    used_names.add(pddl_name)
    return pddl_name
