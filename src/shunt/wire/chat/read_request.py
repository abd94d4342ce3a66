"""Reads a Chat request."""

from typing import Literal, TypeAlias

from msgspec import Raw, Struct

from shunt.wire import wording
from shunt.wire.body import Body, Json, read
from shunt.wire.chat.adapt import asks_for_usage
from shunt.wire.draft import effort_in
from shunt.wire.request import (
    NULL,
    Call,
    Media,
    Message,
    Part,
    Request,
    Result,
    Text,
    Thought,
    Tool,
    inline_document,
    is_plain_text,
    named_tool,
    schema_or_empty,
    untranslatable,
)


class _Image(Struct, gc=False):
    url: str


class _File(Struct, gc=False):
    file_data: str | None = None
    filename: str | None = None


class _Part(Struct, gc=False):
    type: str
    text: str | None = None
    refusal: str | None = None
    image_url: _Image | str | None = None
    file: _File | None = None
    cache_control: Json | None = None


_Content: TypeAlias = str | list[_Part] | None


class _Function(Struct, gc=False):
    name: str
    arguments: str | None = None
    description: str | None = None
    parameters: Raw = Raw()
    strict: bool | None = None


class _Tool(Struct, gc=False):
    """A tool, a call to one, or the choice of one."""

    type: str | None = None
    id: str | None = None
    function: _Function | None = None
    cache_control: Json | None = None

    def as_function(self) -> _Function:
        if self.function is None:
            raise untranslatable(f"a Chat tool of type {self.type}", "Use function tools")
        return self.function


class _Message(Struct, gc=False):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Raw = NULL
    refusal: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[_Tool] | None = None
    tool_call_id: str | None = None
    cache_control: Json | None = None


class _Schema(Struct):
    schema: Json | None = None


class _Format(Struct):
    type: str = "text"
    json_schema: _Schema | None = None


def read_request(body: Body) -> Request:
    _refuse_untranslatable(body)
    answer_format = body.get("response_format", _Format) or _Format()
    schema = answer_format.json_schema.schema if answer_format.json_schema else None
    choice = body.get("tool_choice", Literal["auto", "none", "required"] | _Tool)
    stop = body.get("stop", str | list[str]) or []
    return Request(
        messages=[_message(message) for message in body.require("messages", list[_Message])],
        tools=[_tool(tool) for tool in body.get("tools", list[_Tool]) or ()],
        tool_choice=named_tool(choice.as_function().name) if isinstance(choice, _Tool) else choice,
        parallel_calls=body.get("parallel_tool_calls", bool),
        limit=body.get("max_completion_tokens", int) or body.get("max_tokens", int),
        temperature=body.get("temperature", float),
        top_p=body.get("top_p", float),
        stop=[stop] if isinstance(stop, str) else stop,
        effort=body.get("reasoning_effort", str) or effort_in(body.get("reasoning")),
        reasons=(body.get("thinking", Json) or {}).get("type") in ("enabled", "adaptive"),
        json_only=answer_format.type != "text" and not schema,
        schema=schema,
        cache=body.get("cache_control", Json),
        cache_key=body.get("prompt_cache_key", str),
        streamed=bool(body.get("stream", bool)),
        wants_usage=asks_for_usage(body),
    )


def _refuse_untranslatable(body: Body) -> None:
    if (body.get("n", int) or 1) > 1:
        raise untranslatable("`n` above 1", "Send one request for each answer")
    if body.get("functions"):
        raise untranslatable("`functions`", "Use `tools`")
    for name in ("audio", "logprobs"):
        if body.get(name):
            raise untranslatable(f"`{name}`", "Leave it out")


def _tool(tool: _Tool) -> Tool:
    function = tool.as_function()
    schema = schema_or_empty(function.parameters)
    return Tool(function.name, function.description, schema, bool(function.strict), cache=tool.cache_control)


def _message(message: _Message) -> Message:
    if message.role == "tool":
        output = message.content if is_plain_text(message.content) else _shown(message)
        return Message("tool", [Result(message.tool_call_id or "", output, cache=message.cache_control)])
    shown = _shown(message)
    if message.cache_control and shown:
        shown[-1].cache = message.cache_control
    if message.role != "assistant":
        return Message("user" if message.role == "user" else "system", [*shown])
    parts: list[Part] = [Thought(message.reasoning_content)] if message.reasoning_content else []
    parts += [part for part in shown if isinstance(part, Text)]
    for call in message.tool_calls or ():
        function = call.as_function()
        parts.append(Call(call.id or "", function.name, function.arguments or "{}", cache=call.cache_control))
    return Message("assistant", parts)


def _shown(message: _Message) -> list[Text | Media]:
    given: _Content = read(message.content, _Content, "a message's `content`")
    content = given or message.refusal or ()
    return [Text(content)] if isinstance(content, str) else [_part(part) for part in content]


def _part(part: _Part) -> Text | Media:
    if part.type in ("text", "refusal"):
        return Text(part.text or part.refusal or "", part.cache_control)
    if image := part.image_url:
        return Media("image", image if isinstance(image, str) else image.url, cache=part.cache_control)
    if part.file:
        return inline_document(part.file.file_data, part.file.filename)
    if part.type == "input_audio":
        raise untranslatable("audio", "Send a transcript")
    return Text(wording.omitted(part.type))
