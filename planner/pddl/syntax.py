"""PDDL text fragments, restricted to the syntax that all supported parsers accept."""

import re
from collections.abc import Iterable, Sequence

from planner.core.names import OBJECT_TYPE

_PROBABILITY_SCALE = 1_000_000
"""Probabilities are written as integer multiples of the reciprocal of this."""


def format_expression(*elements: str) -> str:
    return f"({' '.join(elements)})"


def format_typed_list(parameters: Iterable[str]) -> list[str]:
    return [f"{parameter} - {OBJECT_TYPE}" for parameter in parameters]


def format_comment(text: str) -> str:
    """Return a one-line comment without `(:`, which some parsers search for to find sections."""
    line = "".join(character if character.isprintable() else " " for character in text)
    return "; " + line.replace("(:", "( :")


def format_action(
    comment: str, name: str, parameters: Iterable[str], preconditions: list[str], effects: list[str]
) -> list[str]:
    """Return the lines of an `:action` definition."""
    return [
        f"\n  {format_comment(comment)}",
        f"  (:action {name}",
        f"    :parameters {format_expression(*format_typed_list(parameters))}",
        f"    :precondition {format_expression('and', *preconditions)}",
        "    :effect " + "\n      ".join(["(and", *effects]) + "))",
    ]


def format_probabilities(probabilities: Sequence[float], is_written: Sequence[bool]) -> list[str]:
    """Round `probabilities` to six decimal places, so that none is 0 and their sum is exactly 1.

    Args:
        is_written: Whether each one appears in the file. The floating-point sum of those that do
            is at most 1.
    """
    numerators = [max(1, round(probability * _PROBABILITY_SCALE)) for probability in probabilities]
    largest_index = numerators.index(max(numerators))
    numerators[largest_index] += _PROBABILITY_SCALE - sum(numerators)

    def sum_written_probabilities() -> float:
        pairs = zip(numerators, is_written, strict=True)
        return sum(numerator / _PROBABILITY_SCALE for numerator, included in pairs if included)

    adjustment_count = 0
    while sum_written_probabilities() > 1:
        numerators[largest_index] -= 1
        numerators[adjustment_count % len(numerators)] += 1
        adjustment_count += 1
    decimals = (f"{numerator / _PROBABILITY_SCALE:.6f}" for numerator in numerators)
    return [decimal[:3] + decimal[3:].rstrip("0") for decimal in decimals]


def separate_temporal_keywords(expressions: Iterable[str]) -> list[str]:
    """Double the space in `at start` and `at end`.

    POPF's lexer reads these as keywords even in `(at endpoint)`, but not across two spaces.
    """
    return [re.sub(r"(?<=[( ]at) (?=start|end)", "  ", expression) for expression in expressions]
