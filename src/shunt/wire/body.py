"""A JSON request body, decoded only as far as it is read. Fields that nobody touches keep their bytes."""

import codecs
import re
from collections.abc import Callable, Sequence
from copy import copy
from functools import cache
from types import UnionType
from typing import Any, TypeAlias, TypeVar, cast

import msgspec
from msgspec import Raw
from msgspec.json import encode

from shunt.errors import BadInput

T = TypeVar("T")
Json: TypeAlias = dict[str, Any]

_decode_fields = msgspec.json.Decoder(dict[str, Raw]).decode
_decode_items = msgspec.json.Decoder(list[Raw]).decode
_ESCAPES = re.compile(rb"\\(?:\\|ud[89ab]\w\w\\ud[c-f]\w\w|(?P<lone>ud[89a-f]\w\w))", re.IGNORECASE)

UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


def mend_surrogates(data: bytes) -> bytes:
    """JavaScript agents cut strings inside a surrogate pair, and strict JSON readers refuse the half."""
    return _ESCAPES.sub(lambda escape: rb"\ufffd" if escape["lone"] else escape[0], data)


def decode_mended(decode: Callable[[bytes], T], data: bytes) -> T:
    try:
        return decode(data)
    except UNREADABLE:
        return decode(mend_surrogates(data))


def parse(data: bytes | str) -> Any:
    """Any JSON value, or None when `data` is not JSON."""
    try:
        return decode_mended(msgspec.json.decode, data.encode() if isinstance(data, str) else data)
    except UNREADABLE:
        return None


def objects(value: object) -> list[Json]:
    """The objects in a JSON list. Anything else holds none."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def holding(items: Sequence[object], clue: bytes) -> list[int]:
    """The places of the items whose JSON holds `clue`, found without decoding any."""
    return [at for at, text in enumerate(map(encode, items)) if text.find(clue) >= 0]


@cache
def _decoder(shape: Any) -> Callable[[Raw | bytes], Any]:
    return msgspec.json.Decoder(shape).decode


def read(raw: Raw | bytes, shape: type[T] | UnionType, what: str) -> T:
    try:
        return cast("T", _decoder(cast("Any", shape))(raw))
    except UNREADABLE as error:
        raise BadInput(f"Cannot read {what} in the request: {error}.") from None


class Body:
    def __init__(self, data: bytes) -> None:
        try:
            try:
                self.fields = _decode_fields(data)
            except msgspec.DecodeError:
                data = mend_surrogates(data.removeprefix(codecs.BOM_UTF8))
                self.fields = _decode_fields(data)
        except UNREADABLE as error:
            raise BadInput(f"The request body is not a JSON object: {error}.") from None
        self.data = data
        self._items: dict[str, list[Raw]] = {}
        self._holding: dict[tuple[str, bytes], list[int]] = {}

    def get(self, name: str, shape: Any = Any) -> Any:
        """The field as `shape`, or None when it is missing or null."""
        raw = self.fields.get(name)
        return None if raw is None or (len(raw) == 4 and bytes(raw) == b"null") else read(raw, shape, f"`{name}`")

    def require(self, name: str, shape: Any) -> Any:
        if (value := self.get(name, shape)) is None:
            raise BadInput(f"The request has no `{name}`.")
        return value

    def items(self, name: str) -> list[Raw]:
        """The undecoded items of a list. Empty when the field is missing or is not a list."""
        if name not in self._items:
            raw = self.fields.get(name)
            self._items[name] = _decode_items(raw) if raw is not None and memoryview(raw)[0] == ord("[") else []
        return self._items[name]

    def holding(self, name: str, clue: bytes) -> list[int]:
        if (name, clue) not in self._holding:
            self._holding[name, clue] = holding(self.items(name), clue)
        return self._holding[name, clue]

    def replacing(self, changes: Json) -> "Body":
        """Another body. What has been found in the fields that stay is not looked for again."""
        body = copy(self)
        body.fields = self.fields | {name: Raw(encode(value)) for name, value in changes.items()}
        body.data = encode(body.fields)
        body._items = {name: items for name, items in self._items.items() if name not in changes}
        body._holding = {key: places for key, places in self._holding.items() if key[0] not in changes}
        return body
