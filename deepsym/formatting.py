"""Formatting of models, plans and steps as English text, for the command line and the report."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

from affordance.abstraction.summary import format_fractions, format_unexplained_warning
from affordance.data.scene import format_choices
from planner.core.atoms import Atom, Outcome, format_atom
from planner.core.matching import Literal, list_literals
from planner.core.operators import Operator, Predicate
from planner.core.plans import Plan
from planner.core.text import format_bullet_list, format_count, join_with_and, wrap_text
from planner.learning.counts import MAX_COUNT, CountingPredicate

if TYPE_CHECKING:
    from affordance.abstraction.symbol_table import SymbolTable
    from affordance.abstraction.symbolic_model import SymbolicModel
    from deepsym.runs import Step

PREDICATE_KIND_TITLES = {
    "static": "What objects are like",
    "fluent": "What actions change",
    "event": "What actions bring about",
    "derived": "What follows from the others",
}
NO_CHANGE_TEXT = "no symbol changes"
NOISE_OUTCOME_TEXT = "something that no rule states"
MIN_LISTED_NOISE_PROBABILITY = 0.005
"""A less probable noise outcome would be rounded to 0%."""


class FormattableModel(Protocol):
    """The part of a `Model` that formatting reads."""

    @property
    def symbolic_model(self) -> "SymbolicModel": ...


@dataclass(frozen=True)
class AtomFormatter:
    """Formats atoms whose predicates are keys of `symbol_table`."""

    symbol_table: "SymbolTable"

    @cached_property
    def _counting_predicates(self) -> dict[str, tuple[Predicate, int | None, int]]:
        """The counted predicate, fixed argument position and minimum count of each possible key.

        A tree may test a count that no operator uses, and that the symbol table therefore lacks.
        """
        definitions = {}
        for key, predicate in self.symbol_table.predicates.items():
            for position in (None, 0, 1):
                counter = CountingPredicate(key, position, MAX_COUNT)
                for min_count in range(1, MAX_COUNT + 1):
                    definitions[counter.get_key(min_count)] = (predicate, position, min_count)
        return definitions

    def format_literal(self, atom: Atom, holds: bool = True) -> str:
        key = atom[0]
        terms = [term.removeprefix("?") for term in atom[1:]]
        if key in self._counting_predicates:
            return self._format_count_literal(key, terms, holds)
        predicate = self.symbol_table.predicates.get(key)
        if predicate and predicate.kind == "fluent" and len(terms) in (1, 2):
            return " ".join([terms[0], "is" if holds else "is not", predicate.name, *terms[1:]])
        name = predicate.name if predicate else key.removeprefix("@")
        return ("" if holds else "not ") + format_atom((name, *terms))

    def _format_count_literal(self, key: str, terms: list[str], holds: bool) -> str:
        predicate, position, min_count = self._counting_predicates[key]
        if min_count == 1:
            quantity, verb = "something" if holds else "nothing", "is"
        else:
            quantity, verb = f"{'at least' if holds else 'fewer than'} {min_count} things", "are"
        if position == 0:
            return " ".join([terms[0], "is", predicate.name, quantity])
        return " ".join([quantity, verb, predicate.name, *terms])

    def format_literals(self, literals: Iterable[Literal]) -> list[str]:
        """Format `literals` in order of their terms, with positive literals first."""

        def get_sort_key(literal: Literal) -> tuple[Atom, bool, Atom]:
            atom, holds = literal
            return atom[1:], not holds, atom

        return [self.format_literal(*literal) for literal in sorted(literals, key=get_sort_key)]

    def format_outcome(self, outcome: Outcome) -> str:
        """Format `outcome` without its counting predicates, which follow from the other atoms."""
        literals = [
            (atom, holds)
            for atom, holds in list_literals(outcome.add, outcome.delete)
            if atom[0] not in self._counting_predicates
        ]
        return join_with_and(self.format_literals(literals)) or NO_CHANGE_TEXT


@dataclass(frozen=True)
class FormattedOutcome:
    outcome: Outcome | None
    """None for the noise outcome."""
    text: str
    probability: float


@dataclass(frozen=True)
class FormattedOperator:
    operator: Operator
    conditions: list[str]
    """The preconditions other than the skill's shared ones."""
    outcomes: list[FormattedOutcome]
    """In descending order of probability."""


@dataclass(frozen=True)
class FormattedSkill:
    skill: str
    signature: str
    shared_preconditions: list[str]
    """The preconditions common to all `effective_operators`."""
    effective_operators: list[FormattedOperator]
    no_op_operators: list[FormattedOperator]


def format_skills(symbolic_model: "SymbolicModel") -> Iterator[FormattedSkill]:
    """Yield the formatted operators of each skill, in the order of `symbolic_model.trees`."""
    formatter = AtomFormatter(symbolic_model.symbol_table)
    for tree in symbolic_model.trees:
        operators = [
            operator for operator in symbolic_model.operators if operator.skill == tree.skill
        ]
        effective = [operator for operator in operators if not operator.is_no_op]
        no_ops = [operator for operator in operators if operator.is_no_op]
        shared = set.intersection(*map(_get_preconditions, effective)) if effective else set()
        arguments = [variable.removeprefix("?") for variable in tree.arguments]
        yield FormattedSkill(
            tree.skill,
            format_atom((tree.skill, *arguments)),
            formatter.format_literals(shared),
            [_format_operator(operator, shared, formatter) for operator in effective],
            [_format_operator(operator, shared, formatter) for operator in no_ops],
        )


def _format_operator(
    operator: Operator, shared_preconditions: set[Literal], formatter: AtomFormatter
) -> FormattedOperator:
    """Format `operator`, and omit `shared_preconditions` if it has all of them."""
    outcomes = [
        FormattedOutcome(outcome, formatter.format_outcome(outcome), probability)
        for outcome, probability in operator.outcomes.items()
    ]
    noise_probability = 1 - sum(operator.outcomes.values())
    if noise_probability >= MIN_LISTED_NOISE_PROBABILITY:
        outcomes.append(FormattedOutcome(None, NOISE_OUTCOME_TEXT, noise_probability))
    outcomes.sort(key=lambda outcome: -outcome.probability)

    preconditions = _get_preconditions(operator)
    if shared_preconditions <= preconditions:
        preconditions -= shared_preconditions
    return FormattedOperator(operator, formatter.format_literals(preconditions), outcomes)


def _get_preconditions(operator: Operator) -> set[Literal]:
    return set(list_literals(operator.requires, operator.forbids))


def get_argument_letter(argument_index: int) -> str:
    return chr(ord("a") + argument_index)


def format_signature(predicate: Predicate) -> str:
    """Return, for example, "on(a, b)"."""
    return format_atom((predicate.name, *map(get_argument_letter, range(predicate.arity))))


def format_predicates(model: FormattableModel) -> str:
    """Return the signature and meaning of every predicate, grouped by kind."""
    sections = []
    for kind, title in PREDICATE_KIND_TITLES.items():
        items = [
            f"{format_signature(predicate)}: {predicate.meaning}"
            for predicate in model.symbolic_model.domain.predicates
            if predicate.kind == kind
        ]
        sections.append(format_bullet_list(f"{title}:", items))
    return "\n\n".join(filter(None, sections))


def format_model_description(model: FormattableModel) -> str:
    """Return the warnings, predicates, operators and diagnostics of `model`."""
    sections = [
        *_wrap_sentences(list_leading_warnings(model)),
        format_predicates(model),
        *map(_format_skill_section, format_skills(model.symbolic_model)),
        _format_diagnostics(model),
    ]
    return "\n\n".join(sections)


def _format_skill_section(skill: FormattedSkill) -> str:
    heading = skill.signature
    if skill.shared_preconditions:
        heading += f" needs that {join_with_and(skill.shared_preconditions)}."
    lines = [wrap_text(heading, "")]
    for formatted in skill.effective_operators:
        if formatted.conditions:
            condition = f"If {join_with_and(formatted.conditions)}"
        else:
            condition = "Then" if skill.shared_preconditions else "Always"
        trial_count = format_count(formatted.operator.evidence, "trial")
        lines.append(wrap_text(f"{condition} ({trial_count}):", "  "))
        for outcome in formatted.outcomes:
            lines.append(wrap_text(f"{outcome.probability:4.0%}  {outcome.text}", "     "))
    if skill.no_op_operators:
        quantifier = "every other" if skill.effective_operators else "every"
        lines.append(f"  In {quantifier} situation that the log shows, {NO_CHANGE_TEXT}.")
    return "\n".join(lines)


def format_model_summary(model: FormattableModel) -> str:
    """Return the warnings, sizes, predicate names and diagnostics of `model`."""
    summary, domain = model.symbolic_model.summary, model.symbolic_model.domain
    effective_count = sum(not operator.is_no_op for operator in domain.operators)
    lines = _wrap_sentences(list_leading_warnings(model))
    lines.append(
        f"Learned {format_count(len(domain.predicates), 'symbol')} "
        f"and {format_count(effective_count, 'rule')} "
        f"for {format_count(len(domain.skills), 'skill')}, "
        f"from {format_count(summary.interactions, 'interaction')} "
        f"in {format_count(summary.episodes, 'episode')}."
    )
    for kind, title in PREDICATE_KIND_TITLES.items():
        names = [predicate.name for predicate in domain.predicates if predicate.kind == kind]
        if names:
            lines.append(wrap_text(f"{title}: {', '.join(names)}", "  "))
    lines.append(_format_diagnostics(model))
    return "\n".join(lines)


def format_accuracy(model: FormattableModel) -> str:
    summary = model.symbolic_model.summary
    if summary.accuracy is None or summary.baseline is None:
        return "Held-out accuracy is unknown."
    held_out_count = format_count(summary.held_out, "interaction")
    return (
        f"Held-out accuracy: {summary.accuracy:.1%} of {held_out_count} "
        f"(always guessing each skill's commonest outcome: {summary.baseline:.1%})."
    )


def list_leading_warnings(model: FormattableModel) -> list[str]:
    """Return the warnings that precede all other output if much of the log is unexplained."""
    summary = model.symbolic_model.summary
    warnings = [
        "" if summary.is_usable else summary.describe_defect(),
        format_unexplained_warning(summary.unexplained),
    ]
    return list(filter(None, warnings))


def describe_unexplained_change(model: FormattableModel) -> str:
    """Return the unexplained fractions, or "" for a stored model whose summary lacks them."""
    summary = model.symbolic_model.summary
    if not summary.unexplained:
        return ""
    by_skill = format_fractions(summary.unexplained)
    return f"Observed change that no rule explains: {summary.total_unexplained:.0%} ({by_skill})."


def _wrap_sentences(sentences: Iterable[str]) -> list[str]:
    return [wrap_text(sentence, "") for sentence in sentences if sentence]


def _format_diagnostics(model: FormattableModel) -> str:
    leading_warnings = list_leading_warnings(model)
    diagnostics = [
        message for message in model.symbolic_model.summary.gaps if message not in leading_warnings
    ]
    lines = [
        *_wrap_sentences([describe_unexplained_change(model)]),
        format_accuracy(model),
        format_bullet_list("What the log could not teach:", diagnostics),
    ]
    return "\n".join(filter(None, lines))


def format_plan(plan: Plan) -> str:
    """Return `plan` in the plan file format: one action a line, and comments after semicolons."""
    if not plan.found:
        return f"No plan ({plan.status}): {plan.reason}."
    if not plan.actions:
        return "; The goal holds already."
    probability = f"{plan.probability:.2f}"
    if plan.probability_is_lower_bound:
        probability = f"at least {math.floor(100 * plan.probability) / 100:.2f}"
    action_count = format_count(len(plan.actions), "action")
    lines = [format_atom(action) for action in plan.actions]
    lines.append(f"; {action_count}, which reach the goal blind with probability {probability}")
    if plan.ignored:
        lines.append(f"; {describe_ignored_values(plan.ignored)}")
    if plan.policy:
        lines.append(
            "; A failure may be irreversible. "
            f"Reacting to each outcome gives {plan.policy.probability:.2f}"
        )
    return "\n".join(lines)


def describe_ignored_values(ignored: Iterable[tuple[str, str]]) -> str:
    """Format (object, feature) pairs as one line, even if the names contain line breaks."""
    objects_by_feature: dict[str, list[str]] = {}
    for name, feature in ignored:
        objects_by_feature.setdefault(feature, []).append(name)
    parts = [
        f"{feature} of {format_choices(names)}" for feature, names in objects_by_feature.items()
    ]
    return " ".join(f"Ignored as by-products, which no skill sets: {'; '.join(parts)}".split())


def format_step(step: "Step", model: FormattableModel) -> str:
    """Format `step` without its derived predicates, which follow from the other atoms."""
    derived = model.symbolic_model.domain.get_predicate_names("derived")
    added = frozenset(atom for atom in step.observed.add if atom[0] not in derived)
    deleted = frozenset(atom for atom in step.observed.delete if atom[0] not in derived)
    return str(replace(step, observed=Outcome(added, deleted)))
