"""Decoding parsed TOML into dataclasses through cattrs, with errors that name the key."""

import dataclasses
import difflib
import sys
from collections.abc import Callable
from functools import cache, partial
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

from cattrs import BaseValidationError, Converter
from cattrs.errors import AttributeValidationNote, IterableValidationNote
from cattrs.gen import make_dict_structure_fn, make_mapping_structure_fn

from affordance.data.scene import format_choices
from planner.core.errors import DeepsymError

Record = TypeVar("Record")

_SCALAR_DESCRIPTIONS = {
    str: "text in quotes",
    int: "a whole number",
    float: "a finite number",
    bool: "true or false",
}


class _DecodingError(Exception):
    """Raised by a hook, which does not know its key. `format_message` takes the dotted key."""

    def __init__(self, format_message: Callable[[str], str]) -> None:
        self.format_message = format_message


def decode_toml(
    table: dict[str, Any], record_type: type[Record], *, allow_shorthand: bool
) -> Record:
    """Convert the output of `tomllib` to a dataclass. Keys and literals may have any letter case.

    Args:
        table: The parsed document.
        record_type: The dataclass whose fields are the valid keys.
        allow_shorthand: Whether to accept one item for a list, a list of names for a table that
            maps each name to itself, and hyphens for the underscores of a key.

    Raises:
        DeepsymError: A key is unknown, repeated or missing, or a value is invalid.
    """
    try:
        return _create_converter(allow_shorthand).structure(table, record_type)
    except (BaseValidationError, _DecodingError) as error:
        raise DeepsymError(_format_first_error(error)) from error


@cache
def _create_converter(allow_shorthand: bool) -> Converter:
    converter = Converter()
    for scalar_type in _SCALAR_DESCRIPTIONS:
        converter.register_structure_hook(scalar_type, _structure_scalar)
    hooks: list[tuple[Callable[[Any], bool], Callable[[Any, Any], Any]]] = [
        (_match_origin(Literal), _structure_literal),
        (_match_origin(Union, UnionType), partial(_structure_union, converter)),
        (_match_origin(tuple), partial(_structure_tuple, converter, allow_shorthand)),
        (_match_origin(dict), partial(_structure_dict, converter, allow_shorthand)),
        (dataclasses.is_dataclass, partial(_structure_record, converter, allow_shorthand)),
    ]
    for predicate, hook in hooks:
        converter.register_structure_hook_func(predicate, hook)
    return converter


def _match_origin(*origins: Any) -> Callable[[Any], bool]:
    return lambda annotation: get_origin(annotation) in origins


def _structure_scalar(value: Any, scalar_type: Any) -> Any:
    """Check the type. The default hooks would coerce, and read the text "false" as true."""
    if scalar_type is float:
        is_valid = type(value) in (int, float) and abs(value) <= sys.float_info.max
    else:
        is_valid = type(value) is scalar_type
    if not is_valid:
        raise _create_type_error(_SCALAR_DESCRIPTIONS[scalar_type], value)
    return scalar_type(value)


def _structure_literal(value: Any, annotation: Any) -> str:
    if str(value).lower() in get_args(annotation):
        return str(value).lower()
    choices = format_choices(map(repr, get_args(annotation)))
    raise _DecodingError(lambda key: f"{key} cannot be {value!r:.60}. The choices are: {choices}")


def _structure_union(converter: Converter, value: Any, annotation: Any) -> Any:
    """Use the member that has the value's type, or else the first. TOML has no null."""
    members = [member for member in get_args(annotation) if member is not NoneType]
    value_type = tuple if isinstance(value, list) else type(value)
    matches = [member for member in members if (get_origin(member) or member) is value_type]
    return converter.structure(value, (matches or members)[0])


def _structure_tuple(
    converter: Converter, allow_shorthand: bool, value: Any, annotation: Any
) -> tuple[Any, ...]:
    if allow_shorthand and not isinstance(value, list):
        value = [value]
    item_types = get_args(annotation)
    is_variadic = ... in item_types
    if not isinstance(value, list) or not (is_variadic or len(value) == len(item_types)):
        expected = "a list" if is_variadic else f"a list of {len(item_types)} numbers"
        raise _create_type_error(expected, value)
    return tuple(converter.structure(item, item_types[0]) for item in value)


def _structure_dict(
    converter: Converter, allow_shorthand: bool, value: Any, annotation: Any
) -> Any:
    if allow_shorthand and annotation == dict[str, str] and isinstance(value, list):
        return {name: name for name in converter.structure(value, tuple[str, ...])}
    _check_table(value)
    return make_mapping_structure_fn(annotation, converter)(value, annotation)


def _structure_record(
    converter: Converter, allow_shorthand: bool, table: Any, record_type: Any
) -> Any:
    _check_table(table)
    field_names = [field.name for field in dataclasses.fields(record_type)]
    values = {}
    for key, value in table.items():
        name = key.lower().replace("-", "_") if allow_shorthand else key.lower()
        if name not in field_names:
            raise _DecodingError(partial(_format_unknown_key, key, field_names))
        if name in values:
            raise _DecodingError(partial(_format_repeated_key, name))
        values[name] = value
    return make_dict_structure_fn(record_type, converter)(values, record_type)


def _check_table(value: Any) -> None:
    if not isinstance(value, dict):
        raise _DecodingError(
            lambda key: f"{key} must be a section, [{key}], or {{key = value}}, not {value!r:.60}"
        )


def _create_type_error(expected: str, value: Any) -> _DecodingError:
    return _DecodingError(lambda key: f"{key} must be {expected}, not {value!r:.60}")


def _format_repeated_key(key: str, section: str) -> str:
    return f"{_join_keys(section, key)} is given twice"


def _format_unknown_key(key: str, field_names: list[str], section: str) -> str:
    choices = format_choices(field_names, max_count=50)
    message = f"unknown key {_join_keys(section, key)}. The keys there are: {choices}"
    similar_names = difflib.get_close_matches(key.lower(), field_names, n=1)
    if similar_names:
        return f"{message}. Is it {similar_names[0]!r}?"
    return f"{message}. A key belongs to the last [section] above it" if section else message


def _format_first_error(error: BaseException) -> str:
    """Descend cattrs' exception groups, whose notes hold the keys, to the first cause."""
    key = ""
    while isinstance(error, BaseValidationError):
        error = error.exceptions[0]
        for note in getattr(error, "__notes__", ()):
            if isinstance(note, AttributeValidationNote):
                key = _join_keys(key, note.name)
            elif isinstance(note, IterableValidationNote):
                key = _join_keys(key, str(note.index))
    if isinstance(error, _DecodingError):
        return error.format_message(key)
    if isinstance(error, KeyError):
        return f"{key} is missing, and has no default"
    if isinstance(error, DeepsymError):  # Raised by the record's `__post_init__`.
        return f"[{key}] {error}" if key else str(error)
    raise error


def _join_keys(section: str, key: str) -> str:
    return f"{section}.{key}" if section else key
