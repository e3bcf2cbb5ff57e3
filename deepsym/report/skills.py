"""The report's section for each skill: its decision tree, and its operators with their samples."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from affordance.abstraction.scenes import locate_scene
from affordance.abstraction.summary import compute_wilson_interval
from deepsym.formatting import NOISE_OUTCOME_TEXT, AtomFormatter, FormattedOperator, format_skills
from deepsym.report.encoded_log import EncodedLog
from planner.core.atoms import Outcome
from planner.core.operators import Domain
from planner.core.semantics import find_applicable_operator
from planner.core.text import join_with_and
from planner.learning.branches import Branch, StoredTree
from planner.learning.lifting import LiftedEffect

MAX_UNCERTAIN_OPERATOR_COUNT = 6
MAX_CERTAIN_INTERVAL_WIDTH = 0.15

LogLocations = list[tuple[str, int]]
"""Pairs of an episode name and a step index."""


@dataclass(frozen=True)
class OutcomeRow:
    text: str
    probability: float
    interval: tuple[float, float]
    """The 95% confidence interval of the probability."""
    locations: LogLocations
    """The steps that satisfy the operator's preconditions and have this outcome."""


@dataclass(frozen=True)
class OperatorRow:
    name: str
    conditions: list[str]
    sample_count: int
    outcomes: list[OutcomeRow]
    """In descending order of probability."""

    @property
    def interval_width(self) -> float:
        """The width of the most probable outcome's confidence interval."""
        low, high = self.outcomes[0].interval
        return high - low


@dataclass(frozen=True)
class TreeBranch:
    """One clause of an if / else if / else chain, with either children or outcome counts."""

    keyword: str
    condition: str
    children: list["TreeBranch"]
    outcome_counts: list[tuple[str, int]]


@dataclass(frozen=True)
class SkillSection:
    skill: str
    signature: str
    sample_count: int
    references: list[tuple[str, str]]
    """The variable and the definition of each deictic reference that the tree uses."""
    tree: list[TreeBranch]
    shared_preconditions: list[str]
    effective_operators: list[OperatorRow]
    no_op_operators: list[OperatorRow]
    uncovered_locations: LogLocations
    """The steps to which no operator applies."""


@dataclass(frozen=True)
class _LocationIndex:
    by_outcome: defaultdict[tuple[str, Outcome | None], LogLocations]
    """By operator name and outcome, which is None for noise."""
    uncovered_by_skill: defaultdict[str, LogLocations]


def build_skill_sections(encoded_log: EncodedLog) -> Iterator[SkillSection]:
    symbolic_model = encoded_log.symbolic_model
    formatter = AtomFormatter(symbolic_model.symbol_table)
    index = _index_transitions(encoded_log)

    def build_row(formatted: FormattedOperator) -> OperatorRow:
        name, sample_count = formatted.operator.name, formatted.operator.evidence
        outcomes = [
            OutcomeRow(
                outcome.text,
                outcome.probability,
                compute_wilson_interval(outcome.probability, sample_count),
                index.by_outcome[name, outcome.outcome],
            )
            for outcome in formatted.outcomes
        ]
        return OperatorRow(name, formatted.conditions, sample_count, outcomes)

    for tree, skill in zip(symbolic_model.trees, format_skills(symbolic_model), strict=True):
        sample_count = sum(
            sum(branch.effect_counts.values()) + branch.noise_count for branch in tree.branches
        )
        yield SkillSection(
            skill=tree.skill,
            signature=skill.signature,
            sample_count=sample_count,
            references=_format_references(tree, formatter),
            tree=_build_tree(tree.branches, 0, formatter),
            shared_preconditions=skill.shared_preconditions,
            effective_operators=list(map(build_row, skill.effective_operators)),
            no_op_operators=list(map(build_row, skill.no_op_operators)),
            uncovered_locations=index.uncovered_by_skill[tree.skill],
        )


def find_least_certain_operators(
    sections: Sequence[SkillSection],
) -> list[tuple[SkillSection, OperatorRow]]:
    """Return the effective operators with the widest confidence intervals, the widest first."""
    uncertain = [
        (section, operator)
        for section in sections
        for operator in section.effective_operators
        if operator.interval_width > MAX_CERTAIN_INTERVAL_WIDTH
    ]
    uncertain.sort(key=lambda pair: -pair[1].interval_width)
    return uncertain[:MAX_UNCERTAIN_OPERATOR_COUNT]


def _index_transitions(encoded_log: EncodedLog) -> _LocationIndex:
    """Assign each transition to the operator that applies and the outcome that matches."""
    symbolic_model = encoded_log.symbolic_model
    domain = Domain((), symbolic_model.operators, {})
    dynamic_keys = {
        key
        for key, predicate in symbolic_model.symbol_table.predicates.items()
        if predicate.kind in ("fluent", "event")
    }
    index = _LocationIndex(defaultdict(list), defaultdict(list))
    for transition in encoded_log.transitions:
        location = locate_scene(encoded_log.log, transition.scene)
        before = encoded_log.states[transition.scene]
        object_names = encoded_log.get_object_names(transition.scene)
        match = find_applicable_operator(domain, object_names, before, transition.action)
        if not match:
            index.uncovered_by_skill[transition.action[0]].append(location)
            continue
        operator, binding = match
        events = {atom for atom in transition.events if atom[1] in binding.values()}
        after = encoded_log.states[transition.scene + 1] | events
        matching_outcome = None
        for outcome in operator.outcomes:
            mismatches = outcome.bind(binding).apply(before) ^ after
            if not any(atom[0] in dynamic_keys for atom in mismatches):
                matching_outcome = outcome
                break
        index.by_outcome[operator.name, matching_outcome].append(location)
    return index


def _format_references(tree: StoredTree, formatter: AtomFormatter) -> list[tuple[str, str]]:
    """Return the references that `tree` uses, including those in the definitions of others."""
    used_variables: set[str] = set()
    for branch in tree.branches:
        for atom, _ in branch.conditions:
            used_variables.update(atom[1:])
        for effect in branch.effect_counts:
            used_variables.update(effect.variables)
    for variable, atom in reversed(list(tree.references.items())):
        if variable in used_variables:
            used_variables.update(atom[1:])
    return [
        (variable.removeprefix("?"), formatter.format_literal(atom))
        for variable, atom in tree.references.items()
        if variable in used_variables
    ]


def _build_tree(
    branches: Sequence[Branch], depth: int, formatter: AtomFormatter, keyword: str = "if"
) -> list[TreeBranch]:
    """Convert `branches`, which share their first `depth` conditions, to a chain of clauses.

    The smaller subtree of each test comes first, so that a sequence of guards needs no nesting.
    """
    if len(branches) == 1 and len(branches[0].conditions) <= depth:
        outcome_counts = _list_outcome_counts(branches[0], formatter)
        return [TreeBranch("always" if keyword == "if" else "else", "", [], outcome_counts)]

    subtrees = defaultdict(list)
    for branch in branches:
        subtrees[branch.conditions[depth]].append(branch)
    first_literal, *other_literals = sorted(
        subtrees, key=lambda literal: (len(subtrees[literal]), not literal[1])
    )

    condition = formatter.format_literal(*first_literal)
    children = _build_tree(subtrees[first_literal], depth + 1, formatter)
    if children[0].condition:
        clauses = [TreeBranch(keyword, condition, children, [])]
    else:
        clauses = [TreeBranch(keyword, condition, [], children[0].outcome_counts)]
    for literal in other_literals:
        clauses += _build_tree(subtrees[literal], depth + 1, formatter, "else if")
    return clauses


def _list_outcome_counts(branch: Branch, formatter: AtomFormatter) -> list[tuple[str, int]]:
    """Return the text and the count of each outcome, the most frequent first."""
    outcome_counts = [
        (_format_effect(effect, formatter), count) for effect, count in branch.effect_counts.items()
    ]
    if branch.noise_count:
        outcome_counts.append((NOISE_OUTCOME_TEXT, branch.noise_count))
    return sorted(outcome_counts, key=lambda pair: -pair[1])


def _format_effect(effect: LiftedEffect, formatter: AtomFormatter) -> str:
    parts = []
    if effect.add or effect.delete:
        parts.append(formatter.format_outcome(Outcome(effect.add, effect.delete)))
    assigned_variables = {atom[1] for atom in effect.add if len(atom) > 1}
    cleared_variables = {variable for _, variable in effect.cleared_groups} - assigned_variables
    if cleared_variables:
        names = sorted({variable.removeprefix("?") for variable in cleared_variables})
        verb = "ends" if len(names) == 1 else "end"
        parts.append(f"{join_with_and(names)} {verb} in no particular place")
    return "; ".join(parts) or "nothing happens"
