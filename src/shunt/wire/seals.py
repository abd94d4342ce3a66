"""Reasoning goes back only to the model that wrote it, so what an agent holds for later is marked with its author."""

import base64
from collections import OrderedDict

from msgspec.json import encode

from shunt.wire.body import Json, parse
from shunt.wire.target import Target, digest

MARK = "shunt."
MEMORY_BYTES = 8 << 20
_ENTRY_OVERHEAD = 300


class Memory:
    """Holds what an agent has no field for. The entries that were used longest ago make room for new ones."""

    def __init__(self, capacity: int) -> None:
        self._entries: OrderedDict[str, bytes] = OrderedDict()
        self._room = capacity

    def put(self, key: str, value: bytes) -> None:
        if key in self._entries:
            self._forget(key)
        self._entries[key] = value
        self._room -= len(key) + len(value) + _ENTRY_OVERHEAD
        while self._room < 0:
            self._forget(next(iter(self._entries)))

    def get(self, key: str) -> bytes | None:
        if key in self._entries:
            self._entries.move_to_end(key)
        return self._entries.get(key)

    def _forget(self, key: str) -> None:
        self._room += len(key) + len(self._entries.pop(key)) + _ENTRY_OVERHEAD


_memory = Memory(MEMORY_BYTES)


class Seals:
    """Marks and recognises the reasoning of one model."""

    def __init__(self, target: Target) -> None:
        author = digest(target.model.provider.name, target.model.model_id, target.dialect, size=10)
        self._label = f"{MARK}{author}.own."
        self._packet = f"{MARK}{author}.packed."
        self._scope = f"{author} {target.session_id} "
        self._moved = target.moved

    def label(self, signature: object) -> str:
        return f"{self._label}{signature or ''}"

    def unlabel(self, signature: object) -> str | None:
        """The signature as this model wrote it, or None when it is another model's.

        An unmarked signature dates from before the session's first move.
        """
        text = signature if isinstance(signature, str) else ""
        if text.startswith(self._label):
            return text.rpartition(self._label)[2]
        return None if self._moved or text.startswith(MARK) else text

    def pack(self, reasoning: Json | None) -> str:
        """Reasoning in the upstream's dialect, as a signature for an agent that speaks another."""
        return self._packet + base64.urlsafe_b64encode(encode(reasoning)).decode()

    def unpack(self, signature: str | None) -> Json | None:
        if not signature or not signature.startswith(self._packet):
            return None
        try:
            reasoning = parse(base64.urlsafe_b64decode(signature[len(self._packet) :]))
        except ValueError:
            return None
        return reasoning if isinstance(reasoning, dict) else None

    def remember(self, call_id: str, state: Json) -> None:
        _memory.put(self._scope + call_id, encode(state))
        _memory.put(self._scope, b"")

    def remembers_any(self) -> bool:
        return _memory.get(self._scope) is not None

    def recall(self, call_id: str) -> Json:
        state = _memory.get(self._scope + call_id)
        return parse(state) or {} if state else {}
