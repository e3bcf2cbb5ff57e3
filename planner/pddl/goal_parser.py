"""A parser for PDDL goal formulas with `and`, `not` and `exists`."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from planner.core.atoms import Atom
from planner.core.errors import DeepsymError
from planner.core.goals import Goal
from planner.core.names import PddlNames, resolve_name
from planner.core.operators import Domain

MAX_FORMULA_LENGTH = 1_000_000
"""In characters."""
MAX_NESTING_DEPTH = 40
MAX_VARIABLE_COUNT = 8
"""The limit on variables that are in scope together."""

_MAX_EXCERPT_LENGTH = 80
_TOKEN = re.compile(r';[^\r\n]*|"[^"]*"|[()"]|[^\s()";]+')
_EXAMPLE = "such as (and (p a) (not (q a b)) (exists (?x) (q ?x a)))"

_SExpression = str | list["_SExpression"]


def parse_goal(text: str, domain: Domain, objects: Iterable[str] | None) -> Goal:
    """Parse a PDDL formula.

    Args:
        text: The formula. A name is the user's, optionally in double quotes, or its PDDL
            identifier.
        objects: The valid object names. None accepts any name verbatim, for writing a domain
            without a scene.

    Raises:
        DeepsymError: `text` is malformed, exceeds a limit, or has an unknown name.
    """
    try:
        expressions = _unwrap_goal_section(_parse_s_expressions(text))
        if not expressions:
            raise DeepsymError(f"it is empty. Write one {_EXAMPLE}")
        names = PddlNames.from_domain(domain, objects or ())
        parser = _FormulaParser(
            pddl_predicates=names.predicates,
            arities={predicate.name: predicate.arity for predicate in domain.predicates},
            pddl_objects=None if objects is None else names.objects,
        )
        return parser.parse_formula(["and", *expressions], ())
    except DeepsymError as error:
        raise DeepsymError(f"cannot read the formula: {error}") from None


def _parse_s_expressions(text: str) -> list[_SExpression]:
    """Return the top-level expressions of `text`, without comments."""
    if len(text) > MAX_FORMULA_LENGTH:
        raise DeepsymError(f"it is longer than {MAX_FORMULA_LENGTH:,} characters")
    stack: list[list[_SExpression]] = [[]]
    for match in _TOKEN.finditer(text.removeprefix("\ufeff")):
        token = match[0]
        if token == "(":
            stack.append([])
            if len(stack) > MAX_NESTING_DEPTH + 1:
                raise DeepsymError(f"it is nested more than {MAX_NESTING_DEPTH} deep")
        elif token == '"' or (token == ")" and len(stack) == 1):
            line_number = text.count("\n", 0, match.start()) + 1
            raise DeepsymError(f"the {token} on line {line_number} is unmatched")
        elif token == ")":
            expression = stack.pop()
            stack[-1].append(expression)
        elif not token.startswith(";"):
            stack[-1].append(token)
    if len(stack) > 1:
        raise DeepsymError(f"it ends with {len(stack) - 1} ( still open")
    return stack[0]


def _unwrap_goal_section(expressions: list[_SExpression]) -> list[_SExpression]:
    """Return the body if `expressions` is one `(:goal ...)` section, or else `expressions`."""
    match expressions:
        case [[head, *body]] if _get_keyword(head) == ":goal":
            return body
    return expressions


def _get_keyword(expression: _SExpression) -> str:
    return expression.lower() if isinstance(expression, str) else ""


@dataclass(frozen=True)
class _FormulaParser:
    """Converts S-expressions to formulas. A `scope` argument lists the enclosing variables."""

    pddl_predicates: Mapping[str, str]
    arities: Mapping[str, int]
    pddl_objects: Mapping[str, str] | None

    def parse_formula(self, expression: _SExpression, scope: tuple[str, ...]) -> Goal:
        if isinstance(expression, str) or not expression or not isinstance(expression[0], str):
            raise DeepsymError(
                f"{_format_excerpt(expression)} is not a formula. Write one {_EXAMPLE}"
            )
        head, operands = expression[0], expression[1:]
        keyword = _get_keyword(head)
        is_predicate = keyword not in ("and", "not", "exists") or head in self.pddl_predicates
        if is_predicate and all(isinstance(operand, str) for operand in operands):
            return Goal.from_literals([self._parse_atom(head, list(map(str, operands)), scope)])
        if keyword == "and":
            return _conjoin_formulas([self.parse_formula(operand, scope) for operand in operands])
        if keyword == "not" and len(operands) == 1:
            return _negate_formula(self.parse_formula(operands[0], scope))
        if keyword == "exists" and len(operands) == 2 and isinstance(operands[0], list):
            variables = _parse_variables(operands[0], scope)
            body = self.parse_formula(operands[1], scope + variables)
            return replace(body, variables=variables + body.variables)
        raise DeepsymError(
            f"{_format_excerpt(expression)} is none of: "
            "(predicate object ...), (and F ...), (not F), (exists (?x ...) F)"
        )

    def _parse_atom(self, head: str, terms: list[str], scope: tuple[str, ...]) -> Atom:
        name = resolve_name(head.strip('"'), self.pddl_predicates, "predicate")
        arity = self.arities[name]
        if len(terms) != arity:
            excerpt = _format_excerpt([head, *terms])
            raise DeepsymError(f"{name} takes {arity} object(s), but {excerpt} differs")
        return (name, *(self._parse_term(term, scope) for term in terms))

    def _parse_term(self, token: str, scope: tuple[str, ...]) -> str:
        if token.startswith("?"):
            return resolve_name(token, {variable: variable for variable in scope}, "variable")
        name = token.strip('"')
        if self.pddl_objects is None:
            return name
        return resolve_name(name, self.pddl_objects, "object")


def _parse_variables(declaration: list[_SExpression], scope: tuple[str, ...]) -> tuple[str, ...]:
    """Parse `?x ?y - thing` as `("?x", "?y")`."""
    text = " ".join(map(_format_excerpt, declaration)).lower()
    variables = tuple(re.sub(r" - (thing|object)(?!\S)", "", text).split())
    excerpt = _format_excerpt(declaration)
    if not all(re.fullmatch(r"\?[^()]+", variable) for variable in variables):
        raise DeepsymError(f"write the variables {excerpt} as (?x ?y). The only type is thing")
    inner_scope = scope + variables
    if len(set(inner_scope)) < len(inner_scope):
        raise DeepsymError(f"{excerpt} declares a variable that is already in use: rename it")
    if len(inner_scope) > MAX_VARIABLE_COUNT:
        raise DeepsymError(f"it has more than {MAX_VARIABLE_COUNT} variables in scope at once")
    return variables


def _conjoin_formulas(formulas: list[Goal]) -> Goal:
    """Return the conjunction of `formulas`, with the unquantified ones flattened into it."""
    if len(formulas) == 1:
        return formulas[0]
    requires: set[Atom] = set()
    forbids: set[Atom] = set()
    conjuncts: list[Goal] = []
    negations: list[Goal] = []
    for formula in formulas:
        if formula.variables:
            conjuncts.append(formula)
        else:
            requires |= formula.requires
            forbids |= formula.forbids
            conjuncts += formula.conjuncts
            negations += formula.negations
    return Goal(frozenset(requires), frozenset(forbids), (), tuple(conjuncts), tuple(negations))


def _negate_formula(formula: Goal) -> Goal:
    """Return the negation of `formula`, simplified if that is a literal or a negation."""
    operand_count = len(formula.requires) + len(formula.forbids) + len(formula.negations)
    if formula.variables or formula.conjuncts or operand_count != 1:
        return Goal(negations=(formula,))
    if formula.negations:
        return formula.negations[0]
    return Goal(requires=formula.forbids, forbids=formula.requires)


def _format_excerpt(expression: _SExpression) -> str:
    """Return `expression` as text of at most `_MAX_EXCERPT_LENGTH` characters."""
    if isinstance(expression, str):
        text = expression
    else:
        text = f"({' '.join(map(_format_excerpt, expression))})"
    if len(text) <= _MAX_EXCERPT_LENGTH:
        return text
    return f"{text[: _MAX_EXCERPT_LENGTH - 4]} ..."
