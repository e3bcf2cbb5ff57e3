"""Conversion of frozen records to JSON and named arrays, and back. A file names no code."""

import dataclasses
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar, get_args, get_origin

import cattrs
import numpy as np
from cattrs.gen import make_dict_structure_fn, make_dict_unstructure_fn, override

Arrays = dict[str, np.ndarray]
Fields = Sequence[str | tuple[str, str]]
"""A record's keys. A pair is a key and the attribute that holds it, where the two differ."""
Schema = Mapping[type, Fields]
Record = TypeVar("Record")
DECODING_ERRORS = (ValueError, KeyError, TypeError, RecursionError, cattrs.ForbiddenExtraKeysError)
"""What decoding raises for data that does not fit the schema."""


def list_fields(fields: Fields) -> Iterator[tuple[str, str]]:
    """Yield the key and the attribute of each of `fields`."""
    return ((field, field) if isinstance(field, str) else field for field in fields)


class RecordCodec:
    """Converts the dataclasses of `schema`.

    Mappings become lists of pairs, and sets sorted lists.
    """

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        converter = self._converter = cattrs.Converter(detailed_validation=False)
        for scalar_type in (str, int, bool, float, np.ndarray):
            converter.register_structure_hook(scalar_type, _check_type)
        converter.register_structure_hook_factory(dataclasses.is_dataclass, self._build_reader)
        converter.register_unstructure_hook_factory(dataclasses.is_dataclass, self._build_writer)
        converter.register_structure_hook_func(_has_origin(Mapping, dict), self._read_mapping)
        converter.register_unstructure_hook_factory(
            _has_origin(Mapping, dict), self._build_mapping_writer
        )
        converter.register_structure_hook_func(
            _has_origin(Sequence),
            lambda data, hint: [converter.structure(item, get_args(hint)[0]) for item in data],
        )
        converter.register_unstructure_hook_func(_has_origin(frozenset), sorted)

    def unstructure(self, record: object) -> dict[str, Any]:
        """Return `record` as nested dicts and sequences. Arrays stay as they are."""
        return self._converter.unstructure(record)

    def structure(self, data: object, record_type: type[Record]) -> Record:
        """The inverse of `unstructure`. It raises one of `DECODING_ERRORS` for invalid `data`."""
        return self._converter.structure(data, record_type)

    def encode(self, record: object) -> tuple[str, Arrays]:
        """Return `record` as JSON text, and the arrays that the text refers to by name."""
        arrays: Arrays = {}

        def encode_numpy_value(value: np.ndarray | np.generic) -> object:
            if isinstance(value, np.generic):
                return value.item()
            reference = {}
            if value.dtype.kind == "U":
                words, value = np.unique(value, return_inverse=True)
                reference["words"] = words.tolist()
            name = str(len(arrays))
            arrays[name] = np.require(value, requirements="C")
            return reference | {"array": name}

        return json.dumps(self.unstructure(record), default=encode_numpy_value), arrays

    def decode(self, text: str | bytes, arrays: Arrays, record_type: type[Record]) -> Record:
        """The inverse of `encode`. It raises one of `DECODING_ERRORS` for invalid `text`."""

        def resolve_array(data: dict[str, Any]) -> object:
            if "array" not in data:
                return data
            array = arrays[data["array"]]
            return np.array(data["words"])[array] if "words" in data else array

        return self.structure(json.loads(text, object_hook=resolve_array), record_type)

    def _build_overrides(self, record_type: type) -> dict[str, Any]:
        keys = {attribute: key for key, attribute in list_fields(self._schema[record_type])}
        # A field that the schema lacks raises KeyError, so that none is stored by accident.
        return {
            field.name: override(rename=keys[field.name])
            for field in dataclasses.fields(record_type)
        }

    def _build_reader(self, record_type: type) -> Callable[[Any, Any], Any]:
        overrides = self._build_overrides(record_type)
        return make_dict_structure_fn(
            record_type, self._converter, _cattrs_forbid_extra_keys=True, **overrides
        )

    def _build_writer(self, record_type: type) -> Callable[[Any], Any]:
        overrides = self._build_overrides(record_type)
        return make_dict_unstructure_fn(record_type, self._converter, **overrides)

    def _read_mapping(self, pairs: Sequence[Sequence[object]], hint: Any) -> dict[Any, Any]:
        key_type, value_type = get_args(hint)
        structure = self._converter.structure
        return {structure(key, key_type): structure(value, value_type) for key, value in pairs}

    def _build_mapping_writer(self, hint: Any) -> Callable[[Mapping[Any, Any]], Any]:
        write_key, write_value = map(self._converter.get_unstructure_hook, get_args(hint))
        return lambda mapping: [[write_key(key), write_value(mapping[key])] for key in mapping]


def _has_origin(*origins: type) -> Callable[[Any], bool]:
    return lambda hint: get_origin(hint) in origins


def _check_type(value: object, expected_type: type) -> object:
    """Replaces the default hooks, which would convert a value such as "12" or None."""
    if not isinstance(value, int | float if expected_type is float else expected_type):
        raise TypeError(f"expected {expected_type.__name__}, not {value!r:.40}")
    return value
