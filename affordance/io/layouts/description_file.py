"""Reading a description file, and validating the combination of its keys."""

import tomllib
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from affordance.data.scene import format_choices, is_feature
from affordance.data.validation import prefix_errors
from affordance.io.layouts.description import ArgumentConfig, LogConfig, ObjectMapping
from affordance.io.standard.vertical import parse_up_direction
from affordance.io.tables.sources import read_text
from planner.core.errors import DeepsymError

MAX_DESCRIPTION_BYTES = 1 << 20
MAX_BIN_COUNT = 64

_KEYS_BY_LAYOUTS = {
    ("steps", "trials", "series"): ["columns", "separator", "decimal", "episode"],
    ("steps", "series"): ["step", "object", "time", "facts", "features"],
    ("steps", "series", "bag"): ["time_unit"],
    ("series", "bag"): ["pattern", "cut_off", "idle", "intervals", "stale", "repeats"],
    ("trials",): ["before", "after", "effects"],
    ("bag",): [
        "world",
        "frames",
        "clock",
        "tf_topics",
        "message_definitions",
        "rate",
        "topic",
        "frame",
    ],
}
_LAYOUTS_BY_KEY = {key: layouts for layouts, keys in _KEYS_BY_LAYOUTS.items() for key in keys}
"""The layouts that accept each key. Every layout accepts a key that is not listed."""
_LAYOUTS_BY_OBJECT_KEY = _LAYOUTS_BY_KEY | {
    "features": ("trials", "series", "bag"),
    "name": ("trials",),
}


def read_log_config(path: Path) -> LogConfig:
    """Read and validate the description at `path`."""
    # Imported here so that logs without a description do not pay for importing cattrs.
    from affordance.data.toml_decoder import decode_toml

    text = read_text(path, MAX_DESCRIPTION_BYTES)
    with prefix_errors(path):
        table = _parse_toml(text)
        for key, value in table.items():
            if key.lower() == "action" and isinstance(value, str):
                table[key] = {"column": value}
        config = decode_toml(table, LogConfig, allow_shorthand=True)
        _check_config(config)
    return config


def _parse_toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise DeepsymError(
            f'this is not TOML: {error}. Write key = "text", with straight quotes and /'
        ) from error
    except RecursionError as error:
        raise DeepsymError("its lists or tables are nested too deeply") from error


def _check_config(config: LogConfig) -> None:
    action = config.action
    _check_layout_keys(config, "", config.layout, _LAYOUTS_BY_KEY)
    _check_layout_keys(action, "action.", config.layout, _LAYOUTS_BY_KEY)
    if action.skill and (action.column or action.topic or action.codes):
        raise DeepsymError(
            "action.skill names the only skill, so leave out action.column, topic and codes"
        )
    if config.up is not None:
        parse_up_direction(config.up)
    if config.stale < 0 or (config.rate is not None and config.rate <= 0):
        raise DeepsymError("`rate` must be above 0, and `stale` must be at least 0")
    pattern = config.pattern
    if pattern and (pattern.count("{object}") != 1 or pattern.count("{feature}") != 1):
        raise DeepsymError(
            '`pattern` must hold {object} and {feature} once each, as in "{object}_{feature}"'
        )
    for name, argument in action.arguments.items():
        with prefix_errors(f"action.arguments.{name}"):
            _check_argument(argument)
    for name in config.features:
        _check_feature_name(name, "features")
    for key, mapping in config.objects.items():
        _check_layout_keys(mapping, f"objects.{key}.", config.layout, _LAYOUTS_BY_OBJECT_KEY)
        with prefix_errors(f"objects.{key}"):
            _check_object_mapping(mapping)


def _check_layout_keys(
    record: Any, key_prefix: str, layout: str, layouts_by_key: Mapping[str, tuple[str, ...]]
) -> None:
    """Raise if `record` sets a key that `layout` does not accept."""
    for field in fields(record):
        is_set = getattr(record, field.name) not in (field.default, {})
        layouts = layouts_by_key.get(field.name, (layout,))
        if is_set and layout not in layouts:
            choices = " or ".join(map(repr, layouts))
            raise DeepsymError(f"{key_prefix}{field.name} needs layout = {choices}, not {layout!r}")


def _check_argument(argument: ArgumentConfig) -> None:
    if bool(argument.values) == (argument.bins is not None):
        raise DeepsymError(
            "give either `bins`, the number of bins, or `values`, to the nearest of which each "
            "argument is rounded"
        )
    bin_count = len(argument.values) or argument.bins or 0
    if not 1 <= bin_count <= MAX_BIN_COUNT:
        raise DeepsymError(f"give between 1 and {MAX_BIN_COUNT} bins or values")
    if argument.position is not None and (argument.column or argument.position < 1):
        raise DeepsymError(
            "give either `column`, or `position` inside the action's brackets, counted from 1"
        )
    if argument.period is not None and argument.period <= 0:
        raise DeepsymError("`period` must be above 0")


def _check_object_mapping(mapping: ObjectMapping) -> None:
    unpaired_features = sorted(mapping.before.keys() ^ mapping.after.keys())
    if unpaired_features:
        raise DeepsymError(
            f"{format_choices(unpaired_features)} must be in both `before` and `after`. What does "
            "not change belongs in `features`, and what is measured only afterwards in `effects`"
        )
    names = [*mapping.features, *mapping.before, *mapping.effects]
    if mapping.name_as:
        names.append(mapping.name_as)
    for name in names:
        _check_feature_name(name, "the object")
        if names.count(name) > 1:
            raise DeepsymError(f"the feature {name!r} is given twice")
    if mapping.relative_to and mapping.offset_from:
        raise DeepsymError("give `relative_to` or `offset_from`, not both")


def _check_feature_name(name: str, section: str) -> None:
    if not is_feature(name):
        raise DeepsymError(
            f'{name!r} in {section} is a reserved name. Rename it, as in {{outcome = "{name}"}}'
        )
