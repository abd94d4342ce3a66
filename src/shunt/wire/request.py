"""A request in no dialect. Each dialect has a reader into it and a writer out of it."""

import re
from collections.abc import Sequence
from typing import Literal, TypeAlias

from msgspec import Raw, Struct

from shunt.errors import BadInput
from shunt.wire import wording
from shunt.wire.body import Json, read

NULL = Raw(b"null")
is_plain_text = re.compile(rb'"(?: |\\[nt])*+[^\\" \x80-\xff]').match
"""Matches a JSON string that is surely not blank."""


class Text(Struct, gc=False):
    text: str
    cache: Json | None = None
    """A `cache_control` marker."""


class Media(Struct, gc=False):
    kind: Literal["image", "document"]
    url: str
    """Content that is sent inline is a data URL."""
    name: str | None = None
    cache: Json | None = None


class Thought(Struct, gc=False):
    text: str
    signature: str | None = None
    native: Json | None = None
    """As the target model wrote it, in its own dialect. None when another model wrote it."""


class Call(Struct, gc=False):
    id: str
    name: str
    arguments: str
    """JSON text."""
    namespace: str | None = None
    cache: Json | None = None
    extra_content: Json | None = None
    """What a Chat provider attached to the call and wants back."""


class Result(Struct, gc=False):
    call_id: str
    content: list[Text | Media] | Raw
    """Plain text stays the JSON string that the agent sent, since results are most of a request and are only copied."""
    failed: bool = False
    cache: Json | None = None

    @property
    def parts(self) -> list[Text | Media]:
        return [Text(read(self.content, str, "a tool result"))] if isinstance(self.content, Raw) else self.content

    @property
    def has_media(self) -> bool:
        return isinstance(self.content, list) and any(isinstance(part, Media) for part in self.content)


Part: TypeAlias = Text | Media | Thought | Call | Result
Role: TypeAlias = Literal["system", "user", "assistant", "tool", "marker"]


class Message(Struct, gc=False):
    role: Role
    parts: list[Part]
    effort: str = ""
    """What a marker changes the effort to."""


class Tool(Struct, frozen=True, gc=False):
    name: str
    description: str | None
    schema: Raw
    strict: bool = False
    namespace: str | None = None
    kind: Literal["function", "freeform", "search"] = "function"
    """How the agent wants a call to it back. The model always sees a function."""
    cache: Json | None = None


class WebSearch(Struct, frozen=True):
    max_uses: int | None = None
    allowed_domains: list[str] | None = None
    user_location: Json | None = None


class Request(Struct, kw_only=True):
    messages: list[Message]
    """As it is read, one for each of the agent's."""
    system: list[Text] = []
    tools: list[Tool] = []
    hosted_tools: list[str] = []
    """The tools that only the agent's own vendor can run."""
    web_search: WebSearch | None = None
    """One of those, which another vendor may have too."""
    tool_choice: Literal["auto", "none", "required"] | Tool | None = None
    parallel_calls: bool | None = None
    limit: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    stop: list[str] = []
    effort: str | None = None
    reasons: bool = False
    """The agent asks for reasoning, and expects it in the reply."""
    json_only: bool = False
    schema: Json | None = None
    cache: Json | None = None
    cache_key: str | None = None
    streamed: bool = False
    wants_usage: bool = True


NO_PARAMETERS = Raw(b'{"type":"object","properties":{}}')


def schema_or_empty(schema: Raw) -> Raw:
    return schema if len(schema) > len(NULL) else NO_PARAMETERS


def named_tool(name: str, namespace: str | None = None) -> Tool:
    return Tool(name, None, NO_PARAMETERS, namespace=namespace)


def texts_of(parts: Sequence[Part]) -> str:
    return "\n\n".join([part.text for part in parts if isinstance(part, Text)])


def inline_document(data: str | None, name: str | None) -> Media:
    if not data:
        raise stored_file()
    return Media("document", data if data.startswith("data:") else f"data:application/pdf;base64,{data}", name)


def result_text(result: Result) -> str | Raw:
    """For the dialects that have no error flag on a result."""
    if isinstance(result.content, Raw) and not result.failed:
        return result.content
    return (wording.TOOL_FAILED if result.failed else "") + (texts_of(result.parts) or wording.NO_OUTPUT)


def stored_file() -> BadInput:
    return untranslatable("a file that is stored with the vendor", "Send its content inline")


def untranslatable(what: str, remedy: str) -> BadInput:
    return BadInput(
        f"Shunt cannot translate {what} for the model that this session is routed to. "
        f"{remedy}, or pin a model of the agent's own vendor with pin/<model>."
    )
