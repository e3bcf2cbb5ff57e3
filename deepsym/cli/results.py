"""Printing the results that several commands share. The JSON keys are a public interface."""

import io
import sys
from typing import TYPE_CHECKING

from typer import Exit

from deepsym.cli import terminal

if TYPE_CHECKING:
    from deepsym import Model
    from planner.core.plans import Plan

_PLAN_JSON_FIELDS = (
    "status",
    "actions",
    "probability",
    "probability_is_lower_bound",
    "reason",
    "optimal",
    "dead_ends",
    "ignored",
)


def serialize_model(model: "Model") -> dict[str, object]:
    """Return the summary, the predicates and the operators of `model`, for `--json`."""
    return {
        "summary": terminal.serialize_record(model.summary)
        | {"is_usable": model.summary.is_usable},
        "symbols": [terminal.serialize_record(predicate) for predicate in model.rules.predicates],
        "rules": [terminal.serialize_record(operator) for operator in model.rules.operators],
    }


def print_plan(plan: "Plan", as_json: bool) -> None:
    """Print `plan` as JSON or as a plan file for `run --plan`. Exit with 1 if none was found."""
    from deepsym.formatting import format_plan

    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")  # A plan file is UTF-8 in any locale.
    if as_json:
        terminal.print_json({field: getattr(plan, field) for field in _PLAN_JSON_FIELDS})
    elif plan.found:
        terminal.print_result(format_plan(plan))
    else:
        terminal.print_message(format_plan(plan))
    if not plan.found:
        raise Exit(1)
