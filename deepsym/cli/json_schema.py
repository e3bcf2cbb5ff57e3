"""The keys that `--json` prints for each result record. They are a public interface."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, get_origin

import cattrs
from cattrs.gen import make_dict_unstructure_fn, override

from deepsym.storage.codec import Fields, list_fields
from planner.core.atoms import Outcome

JSON_SCHEMA: Mapping[str, Fields] = {
    "Inspection": (
        "source",
        "episodes",
        "interactions",
        "frames",
        "objects",
        "objects_per_episode",
        "skills",
        "features",
        "gaps",
    ),
    "Skill": ("name", "arity", "tries", "idle", "changes", "unexplained"),
    "Feature": ("name", "form", "noise", "changed"),
    "LogScore": ("accuracy", "idle", "unknown", "calibration", "calibration_error", "alarms"),
    "Rate": ("count", "total", "share", "low", "high"),
    "TaskScore": ("success", "false_claims", "failures", "attempts"),
    "Attempt": ("seed", "size", "status", "reason", "steps"),
    "Step": (
        "action",
        "planned",
        "observed",
        "probability",
        "replan",
        "declined",
        "surprise",
        "threshold",
        "alarm",
        "stopped",
        "note",
    ),
    "Outcome": ("add", "delete"),
    "Summary": (
        "interactions",
        "episodes",
        "held_out",
        "accuracy",
        "baseline",
        "noise",
        "gaps",
        "calibration",
        "unexplained",
        "total_unexplained",
    ),
    "Predicate": ("name", "arity", "kind", "meaning"),
    "Operator": (
        "name",
        "skill",
        "arity",
        "parameters",
        "requires",
        "forbids",
        "outcomes",
        "evidence",
    ),
    "DemoResult": ("refused", "built", "steps", "files"),
    "Check": ("name", "status", "reason"),
    "ConformanceReport": ("checks",),
}
"""By class name, since importing every result's class would slow down each command.

An attribute that is not listed is not printed. To rename one, list it as `(key, attribute)`.
"""

_converter = cattrs.Converter()


def serialize_record(record: object) -> dict[str, Any]:
    """Return `record` as the nested dicts and collections that `--json` prints."""
    return _converter.unstructure(record)


def _build_serializer(record_type: type) -> Callable[[Any], dict[str, Any]]:
    keys = {attribute: key for key, attribute in list_fields(JSON_SCHEMA[record_type.__name__])}
    overrides: dict[str, Any] = {
        field.name: override(rename=keys.get(field.name), omit=field.name not in keys)
        for field in dataclasses.fields(record_type)
    }
    return make_dict_unstructure_fn(record_type, _converter, **overrides)


def _serialize_outcomes(outcomes: Mapping[Outcome, float]) -> list[dict[str, Any]]:
    return [
        serialize_record(outcome) | {"probability": probability}
        for outcome, probability in outcomes.items()
    ]


_converter.register_unstructure_hook_factory(dataclasses.is_dataclass, _build_serializer)
_converter.register_unstructure_hook_func(
    lambda hint: hint == Mapping[Outcome, float], _serialize_outcomes
)
_converter.register_unstructure_hook_func(lambda hint: get_origin(hint) is frozenset, sorted)
