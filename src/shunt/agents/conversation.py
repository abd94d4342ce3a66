"""The messages of a request in any dialect, decoded one at a time and only as far as Shunt needs them."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, Literal

from msgspec import Struct

from shunt.pool import Dialect
from shunt.wire.body import Body, read

_SPEAKERS: dict[str, Literal["user", "model", "system"]] = {
    "user": "user",
    "assistant": "model",
    "system": "system",
    "developer": "system",
}


class ToolResult(Struct, frozen=True):
    text: str
    is_error: bool | None = None
    """None where the dialect has no such flag, or the agent does not set it."""


class Message(Struct, frozen=True):
    speaker: Literal["user", "model", "system"]
    texts: tuple[str, ...] = ()
    results: tuple[ToolResult, ...] = ()


class Conversation:
    def __init__(self, dialect: Dialect, headers: Mapping[str, str], body: Body) -> None:
        self.dialect = dialect
        self.headers = headers
        self.body = body
        self._items = body.items("input" if dialect == "responses" else "messages")

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Message]:
        if not self._items and self.dialect == "responses":
            return iter([Message("user", _texts(self.body.get("input")))])
        return (_message(read(item, object, "a message")) for item in self._items)

    def __reversed__(self) -> Iterator[Message]:
        if not self._items:
            return iter(self)
        return (_message(read(item, object, "a message")) for item in reversed(self._items))

    @cached_property
    def tail(self) -> list[Message]:
        """What has been added since the model last spoke."""
        return _until_the_model_speaks(reversed(self))[::-1]

    @cached_property
    def opening(self) -> list[Message]:
        return _until_the_model_speaks(iter(self))

    @cached_property
    def system(self) -> tuple[str, ...]:
        if self.dialect == "messages":
            return _texts(self.body.get("system"))
        leading = (text for message in self.opening if message.speaker == "system" for text in message.texts)
        return (*_texts(self.body.get("instructions")), *leading)

    @property
    def offers_tools(self) -> bool:
        tools = self.body.fields.get("tools")
        return tools is not None and b"{" in bytes(memoryview(tools)[:64])

    def text_after(self, marker: bytes, end: bytes) -> str | None:
        """The short text between two marks anywhere in the request, found without decoding it."""
        data = self.body.data
        start = data.find(marker)
        stop = data.find(end, start, start + 4096) if start >= 0 else -1
        if stop < 0:
            return None
        text = data[start + len(marker) : stop]
        return None if b"\\" in text or b'"' in text else text.decode(errors="replace")


def user_texts(messages: list[Message]) -> list[str]:
    return [text for message in messages if message.speaker == "user" for text in message.texts]


def _until_the_model_speaks(messages: Iterator[Message]) -> list[Message]:
    taken: list[Message] = []
    for message in messages:
        if message.speaker != "model":
            taken.append(message)
        elif taken:
            break
    return taken


def _message(item: Any) -> Message:
    if not isinstance(item, dict):
        return Message("system")
    role, kind, content = str(item.get("role")), str(item.get("type")), item.get("content")
    if role in ("tool", "function"):
        return Message("user", results=(ToolResult("\n".join(_texts(content))),))
    if kind.endswith("_output"):
        return Message("user", results=(ToolResult("\n".join(_texts(item.get("output")))),))
    if kind == "reasoning" or kind.endswith("_call"):
        return Message("model")
    results = tuple(
        ToolResult("\n".join(_texts(block.get("content"))), bool(block["is_error"]) if "is_error" in block else None)
        for block in _blocks(content)
        if block.get("type") == "tool_result"
    )
    return Message(_SPEAKERS.get(role, "system"), _texts(content), results)


def _blocks(content: Any) -> list[dict[str, Any]]:
    return [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []


def _texts(content: Any) -> tuple[str, ...]:
    if isinstance(content, str):
        return (content,)
    return tuple(block["text"] for block in _blocks(content) if isinstance(block.get("text"), str))
