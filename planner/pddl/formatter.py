"""Predicates, operators and formulas as PDDL text in one dialect."""

import re
import string
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import combinations

from planner.core.atoms import Atom, ConditionalEffect, Outcome
from planner.core.costs import compute_noise_probability, compute_outcome_costs, rank_outcomes
from planner.core.goals import Goal
from planner.core.matching import list_literals
from planner.core.names import (
    ALWAYS_TRUE,
    DIFFERENT,
    GOAL_ACTION,
    GOAL_REACHED,
    ON_MODEL,
    PddlNames,
    is_reserved,
)
from planner.core.operators import Domain, Operator, Predicate
from planner.pddl.goal_encoding import (
    assign_object_markers,
    list_prenex_variables,
    list_variables,
    standardize_variables,
)
from planner.pddl.syntax import (
    format_action,
    format_comment,
    format_expression,
    format_probabilities,
    format_typed_list,
)


@dataclass(frozen=True)
class PddlFormatter:
    """Formats the parts of `domain`.

    Attributes:
        dialect: "ppddl", "pddl" or "strips".
        terms: The PDDL text of each object or variable in scope.
    """

    domain: Domain
    dialect: str
    names: PddlNames
    terms: Mapping[str, str] = field(default_factory=dict)

    @property
    def on_model_atoms(self) -> list[str]:
        """The atom that the noise outcome deletes, if the dialect and the domain need it.

        PPDDL reads missing probability mass as an empty outcome, so noise needs an effect that
        disables all actions.
        """
        has_noise = any(
            compute_noise_probability(operator)
            for operator in self.domain.operators
            if not operator.is_no_op
        )
        return [format_expression(ON_MODEL)] if has_noise and self.dialect == "ppddl" else []

    @property
    def tautology_atoms(self) -> list[str]:
        """The replacement for an empty condition. POPF rejects `(and)`, so strips has an atom."""
        return [format_expression(ALWAYS_TRUE)] if self.dialect == "strips" else []

    def format_declarations(self, action_goal: Goal | None) -> Iterator[str]:
        """Yield the lines of `:predicates`. `action_goal` is that of the goal action, if any."""
        for predicate in sorted(self.domain.predicates, key=lambda predicate: predicate.name):
            yield from self._format_predicate(predicate)
        yield "; static: two objects are not the same one"
        yield format_expression(DIFFERENT, *format_typed_list(["?a", "?b"]))
        if self.tautology_atoms:
            yield "; static: stands for an empty condition"
            yield from self.tautology_atoms
        if self.on_model_atoms:
            yield "; nothing has happened that the rules cannot state"
            yield from self.on_model_atoms
        if action_goal is not None:
            yield "; the goal has been checked, and held"
            yield format_expression(GOAL_REACHED)
            for marker in assign_object_markers(action_goal).values():
                yield "; static: an object that the goal names"
                yield format_expression(marker, *format_typed_list(["?a"]))

    def format_literal(self, atom: Atom, value: bool) -> str:
        """The strips dialect expresses a negative literal by the complement predicate."""
        terms = [self.terms[term] for term in atom[1:]]
        if not value and self.dialect == "strips":
            return format_expression(self.names.complements[atom[0]], *terms)
        expression = format_expression(self.names.predicates[atom[0]], *terms)
        return expression if value else format_expression("not", expression)

    def format_operator(self, operator_index: int) -> list[str]:
        """Return the lines of one probabilistic action, or of one action per nonempty outcome."""
        operator = self.domain.operators[operator_index]
        effect_variables = [
            variable
            for effect in operator.list_conditional_effects()
            for variable in effect.variables
        ]
        formatter = self._declare_variables([*operator.parameters, *effect_variables])
        parameters = [formatter.terms[parameter] for parameter in operator.parameters]
        preconditions = formatter._format_conditions(
            Goal(operator.requires, operator.forbids), combinations(operator.parameters, 2)
        )
        arguments = ", ".join(parameters[: operator.arity])
        comment = f"skill {operator.skill}({arguments}), {operator.evidence} interactions"
        if self.dialect == "ppddl":
            return format_action(
                comment,
                self.names.operators[operator_index],
                parameters,
                preconditions + self.on_model_atoms,
                formatter._format_probabilistic_effect(operator),
            )

        lines = []
        action_names = self.names.outcomes[operator_index]
        outcome_costs = compute_outcome_costs(operator)
        for action_name, (outcome, cost) in zip(action_names, outcome_costs, strict=True):
            effects = formatter._format_effects(outcome, operator.parameters)
            if self.dialect == "pddl":
                effects.append(f"(increase (total-cost) {cost})")
            lines += format_action(
                f"{comment}; this outcome has probability {operator.outcomes[outcome]:.3g}",
                action_name,
                parameters,
                preconditions or self.tautology_atoms,
                effects,
            )
        return lines

    def format_goal_action(self, goal: Goal) -> list[str]:
        """Return the lines of the auxiliary action whose precondition is `goal`.

        Its parameters are the objects that `goal` names, and the variables under no negation.
        """
        markers = assign_object_markers(goal)
        goal = standardize_variables(goal)
        terms = dict(self._declare_variables([*list_variables(goal), *markers.values()]).terms)
        terms |= {name: terms[marker] for name, marker in markers.items()}
        parameters = [terms[term] for term in (*markers, *list_prenex_variables(goal))]
        preconditions = [format_expression(marker, terms[name]) for name, marker in markers.items()]
        preconditions += replace(self, terms=terms)._format_formula(goal, (), is_quantified=False)
        preconditions += self.on_model_atoms
        return format_action(
            "no skill: checks the goal",
            GOAL_ACTION,
            parameters,
            preconditions or self.tautology_atoms,
            [format_expression(GOAL_REACHED)],
        )

    def _format_predicate(self, predicate: Predicate) -> Iterator[str]:
        pddl_name = self.names.predicates[predicate.name]
        parameters = format_typed_list(map(_format_parameter, range(predicate.arity)))
        original_name = "" if pddl_name == predicate.name else f"{predicate.name}, "
        description = f"{original_name}{predicate.kind}: {predicate.meaning}"
        yield format_comment(description.removesuffix(": "))
        yield format_expression(pddl_name, *parameters)
        if self.dialect == "strips":
            yield f"; true where {pddl_name} is false"
            yield format_expression(self.names.complements[predicate.name], *parameters)

    def _declare_variables(self, variables: Iterable[str]) -> "PddlFormatter":
        """Return a formatter whose `terms` are distinct PDDL variables for `variables`."""
        terms: dict[str, str] = {}
        for variable in sorted(set(variables)):
            # PDDLGym would parse a hyphen in a variable as the start of its type.
            stem = re.sub("[^a-z0-9]+", "_", variable.lower()).strip("_")
            if not stem[:1].isalpha() or is_reserved(stem):
                stem = f"v{stem}"
            term = f"?{stem}"
            suffix = 1
            while term in terms.values():
                suffix += 1
                term = f"?{stem}{suffix}"
            terms[variable] = term
        return replace(self, terms=terms)

    def _format_conditions(
        self, formula: Goal, distinct_pairs: Iterable[tuple[str, str]]
    ) -> list[str]:
        """Return the literals of `formula`, and an inequality for each of `distinct_pairs`."""
        literals = list_literals(formula.requires, formula.forbids)
        conditions = [self.format_literal(atom, value) for atom, value in literals]
        for first, second in distinct_pairs:
            conditions.append(format_expression(DIFFERENT, self.terms[first], self.terms[second]))
        return conditions

    def _format_formula(
        self, formula: Goal, scope: tuple[str, ...], is_quantified: bool = True
    ) -> list[str]:
        """Return the conjuncts of `formula`.

        Args:
            scope: The enclosing variables.
            is_quantified: False if the variables of `formula` are parameters of the action.
        """
        inner_scope = scope + formula.variables
        new_pairs = (pair for pair in combinations(inner_scope, 2) if pair[1] in formula.variables)
        conditions = self._format_conditions(formula, new_pairs)
        for conjunct in formula.conjuncts:
            conditions += self._format_formula(conjunct, inner_scope, is_quantified)
        for negation in formula.negations:
            operand = format_expression("and", *self._format_formula(negation, inner_scope))
            conditions.append(format_expression("not", operand))
        if not (is_quantified and formula.variables):
            return conditions
        variables = format_typed_list(self.terms[variable] for variable in formula.variables)
        body = format_expression("and", *conditions)
        return [format_expression("exists", format_expression(*variables), body)]

    def _format_effects(self, outcome: Outcome, parameters: tuple[str, ...]) -> list[str]:
        literals = list_literals(outcome.add, outcome.delete)
        effects = [self.format_literal(atom, value) for atom, value in literals]
        if self.dialect == "strips":
            effects += [
                format_expression("not", self.format_literal(atom, not value))
                for atom, value in literals
            ]
        for effect in outcome.conditional_effects:
            effects += self._format_conditional_effect(effect, parameters)
        return effects

    def _format_conditional_effect(
        self, effect: ConditionalEffect, parameters: tuple[str, ...]
    ) -> list[str]:
        """Return the conjuncts of `effect`, whose variables differ from `parameters`.

        Each has one literal, because plado fails on a conjunction inside `when`.
        """
        pairs = combinations(parameters + effect.variables, 2)
        new_pairs = (pair for pair in pairs if pair[1] in effect.variables)
        conditions = self._format_conditions(Goal(effect.requires, effect.forbids), new_pairs)
        literals = list_literals(effect.add, effect.delete)
        conjuncts = [self.format_literal(atom, value) for atom, value in literals]
        if conditions:
            condition = format_expression("and", *conditions)
            conjuncts = [format_expression("when", condition, body) for body in conjuncts]
        if effect.variables:
            typed_list = format_typed_list(self.terms[variable] for variable in effect.variables)
            variables = format_expression(*typed_list)
            conjuncts = [format_expression("forall", variables, body) for body in conjuncts]
        return conjuncts

    def _format_probabilistic_effect(self, operator: Operator) -> list[str]:
        """Return the effects common to all outcomes, then a `probabilistic` block for the rest."""
        outcomes = rank_outcomes(operator)
        if Outcome() in operator.outcomes:
            outcomes.append((Outcome(), operator.outcomes[Outcome()]))
        probabilities = [probability for _, probability in outcomes]
        outcome_effects = [
            self._format_effects(outcome, operator.parameters) for outcome, _ in outcomes
        ]
        common_effects = [
            effect
            for effect in outcome_effects[0]
            if all(effect in effects for effects in outcome_effects)
        ]
        branches = [
            [effect for effect in effects if effect not in common_effects]
            for effects in outcome_effects
        ]
        noise_probability = compute_noise_probability(operator)
        if noise_probability:
            branches.append([format_expression("not", format_expression(ON_MODEL))])
            probabilities.append(noise_probability)

        decimals = format_probabilities(probabilities, [bool(effects) for effects in branches])
        branch_lines = [
            f"{decimal} {format_expression('and', *effects)}"
            for decimal, effects in zip(decimals, branches, strict=True)
            if effects
        ]
        if not branch_lines:
            return common_effects
        return [*common_effects, "\n        ".join(["(probabilistic", *branch_lines]) + ")"]


def _format_parameter(index: int) -> str:
    """Return element `index` of the sequence `?a`, ..., `?z`, `?aa`, `?bb`, ..."""
    cycle_count, letter_index = divmod(index, len(string.ascii_lowercase))
    return "?" + string.ascii_lowercase[letter_index] * (cycle_count + 1)
