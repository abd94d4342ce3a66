"""Checks what a user wrote against a setting's type, and says where it is wrong and what would be right."""

import math
from collections.abc import Collection, Mapping
from contextlib import suppress
from difflib import get_close_matches
from typing import Any, NamedTuple

from msgspec import inspect as types

from shunt.errors import BadInput
from shunt.redact import redact

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_COLLECTIONS: dict[type, str] = {dict: "a group of keys", list: "a list"}
_ALIASES = {"knn": "knn_semantic_cascade"}


class Place(NamedTuple):
    origin: str
    """A file, a variable or the command line."""
    key: str = ""

    def at(self, key: object) -> "Place":
        return Place(self.origin, f"{self.key}.{key}" if self.key else str(key))

    def error(self, problem: str) -> BadInput:
        return BadInput(f"{self.origin}: {self.key or 'the file'} {problem}")

    def expected(self, wanted: str, value: object) -> BadInput:
        shown = _COLLECTIONS.get(type(value)) or repr(redact(str(value))[:80])
        return self.error(f"must be {wanted}, not {shown}.")


def fields_of(struct: type) -> dict[str, types.Type]:
    info = types.type_info(struct)
    assert isinstance(info, types.StructType)
    return {field.name: field.type for field in info.fields}


def read_fields(value: object, fields: Mapping[str, types.Type], place: Place) -> dict[str, Any]:
    """Only the keys that are given. One left blank counts as not given, unless null is a value for it."""
    given = {}
    for key, item in read_mapping(value, place).items():
        if key not in fields:
            raise place.at(key).error(f"is an unknown key. {suggestion(key, _names_within(fields))}")
        if item is not None or _nullable(fields[key]):
            given[key] = read_value(item, fields[key], place.at(key))
    return given


def read_mapping(value: object, place: Place) -> dict[str, object]:
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise place.expected("a group of `key: value` lines", value)
    return {str(key): item for key, item in value.items()}


def read_value(value: object, kind: types.Type, place: Place) -> Any:
    """A section comes back as a dict of its given keys, and a list as a tuple."""
    match kind:
        case types.AnyType():
            return value
        case types.UnionType():
            inner = next(option for option in kind.types if not isinstance(option, types.NoneType))
            return None if value is None else read_value(value, inner, place)
        case types.StructType():
            return _read_section(value, kind, place)
        case types.DictType():
            entries = read_mapping(value, place).items()
            return {key: read_value(item, kind.value_type, place.at(key)) for key, item in entries if item}
        case types.VarTupleType():
            items = value if isinstance(value, list | tuple) else [value]
            return tuple(read_value(item, kind.item_type, place) for item in items if item is not None)
        case types.LiteralType():
            return read_choice(value, [str(option) for option in kind.values], place)
        case types.BoolType():
            if str(value).lower() not in _BOOLEANS:
                raise place.expected("true or false", value)
            return _BOOLEANS[str(value).lower()]
        case types.IntType() | types.FloatType():
            return _read_number(value, kind, place)
    if isinstance(value, dict | list):
        raise place.expected("text (put it in quotes)", value)
    if isinstance(kind, types.StrType) and kind.min_length and not value:
        raise place.error("is empty. Give it a value or remove it.")
    return str(value)


def read_choice(value: object, options: Collection[str], place: Place) -> str:
    word = str(value).strip().lower()
    for spelling in (word, word.replace("-", "_"), _ALIASES.get(word)):
        if spelling is not None and spelling in options:
            return spelling
    raise place.expected(f"one of {', '.join(options)}", value)


def suggestion(key: str, names: Mapping[str, str]) -> str:
    """`names` maps each spelling to look for to the name to suggest."""
    nearest = get_close_matches(key.lower(), names, n=1, cutoff=0)
    valid = dict.fromkeys(name.partition(".")[0] for name in names.values())
    return f"The nearest valid name is {names[nearest[0]]}. Valid here: {', '.join(valid)}."


def _names_within(fields: Mapping[str, types.Type]) -> dict[str, str]:
    """Includes the keys of nested sections, since a key at the wrong indentation is a common slip."""
    names = {name: name for name in fields}
    for name, kind in fields.items():
        for option in kind.types if isinstance(kind, types.UnionType) else [kind]:
            if isinstance(option, types.StructType):
                for key, path in _names_within({field.name: field.type for field in option.fields}).items():
                    names.setdefault(key, f"{name}.{path}")
    return names


def _nullable(kind: types.Type) -> bool:
    return isinstance(kind, types.UnionType) and kind.includes_none


def _read_section(value: object, kind: types.StructType, place: Place) -> dict[str, Any]:
    given = read_fields(value, {field.name: field.type for field in kind.fields}, place)
    for field in kind.fields:
        if field.required and field.name not in given:
            raise place.at(field.name).error("is missing. Add it.")
    return given


def _read_number(value: object, kind: types.IntType | types.FloatType, place: Place) -> float:
    whole = isinstance(kind, types.IntType)
    least = kind.ge or 0
    most = math.inf if kind.le is None else kind.le
    with suppress(ValueError):
        number = float(str(value))
        in_range = math.isfinite(number) and least <= number <= most and (kind.gt is None or number > kind.gt)
        if in_range and (number.is_integer() or not whole):
            return int(number) if whole else number
    bounds = f"of {least} or more" if kind.gt is None else f"above {kind.gt}"
    if kind.le is not None:
        bounds = f"from {least} to {kind.le:g}" if kind.gt is None else f"{bounds}, up to {kind.le:g}"
    raise place.expected(f"a {'whole ' * whole}number {bounds}", value)
