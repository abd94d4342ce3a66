"""Reads a Messages request."""

from typing import Literal, TypeAlias

from msgspec import Raw, Struct
from msgspec.json import encode

from shunt.wire import wording
from shunt.wire.body import Body, Json, read
from shunt.wire.draft import effort_in
from shunt.wire.messages.adapt import added_tool, describe_tool_change, without_attribution
from shunt.wire.messages.api import original_call_id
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
    WebSearch,
    is_plain_text,
    named_tool,
    schema_or_empty,
    stored_file,
)
from shunt.wire.target import THINKING_BUDGETS

_CHOICES: dict[str, Literal["auto", "none", "required"]] = {"auto": "auto", "none": "none", "any": "required"}


class _Source(Struct, gc=False):
    type: str = ""
    media_type: str = ""
    data: str = ""
    url: str = ""
    content: "str | list[_Block]" = ""


class _Block(Struct, gc=False):
    type: str = ""
    text: str = ""
    thinking: str = ""
    signature: str | None = None
    id: str = ""
    name: str = ""
    input: Raw = Raw(b"{}")
    tool_use_id: str = ""
    content: Raw = NULL
    is_error: bool | None = None
    source: _Source | str | None = None
    title: str | None = None
    tool_name: str = ""
    tool: Json | None = None
    cache_control: Json | None = None


_Inner: TypeAlias = str | list[_Block] | Json | None


class _Message(Struct, gc=False):
    role: Literal["user", "assistant", "system"]
    content: str | list[_Block]
    output_config: Json | None = None


class _Tool(Struct, gc=False):
    name: str = ""
    type: str | None = None
    description: str | None = None
    input_schema: Raw = Raw()
    strict: bool | None = None
    max_uses: int | None = None
    allowed_domains: list[str] | None = None
    blocked_domains: list[str] | None = None
    user_location: Json | None = None
    cache_control: Json | None = None


class _Choice(Struct):
    type: str
    name: str = ""
    disable_parallel_tool_use: bool | None = None


class _Thinking(Struct):
    type: str
    budget_tokens: int | None = None


class _Format(Struct):
    schema: Json


class _Output(Struct):
    effort: str | None = None
    format: _Format | None = None


def read_request(body: Body) -> Request:
    messages: list[_Message] = body.require("messages", list[_Message])
    output = body.get("output_config", _Output) or _Output()
    thinking = body.get("thinking", _Thinking) or _Thinking("")
    answer_format = output.format or body.get("output_format", _Format)
    efforts = [output.effort, *(effort_in(message.output_config) for message in messages if message.output_config)]
    system = [part for part in _content(body.get("system", str | list[_Block]) or "") if isinstance(part, Text)]
    request = Request(
        messages=[Message(message.role, _parts(message)) for message in messages],
        system=[Text(text, part.cache) for part in system if (text := without_attribution(part.text))],
        limit=body.get("max_tokens", int),
        temperature=body.get("temperature", float),
        top_p=body.get("top_p", float),
        stop=body.get("stop_sequences", list[str]) or [],
        effort=_effort(thinking, next(filter(None, reversed(efforts)), None)),
        reasons=thinking.type not in ("", "disabled"),
        schema=answer_format.schema if answer_format else None,
        cache=body.get("cache_control", Json),
        streamed=bool(body.get("stream", bool)),
    )
    _read_tools(body, messages, request)
    return request


def _effort(thinking: _Thinking, named: str | None) -> str | None:
    if thinking.type == "disabled":
        return "none"
    if named or thinking.budget_tokens is None:
        return named
    return next((level for level in ("low", "medium") if thinking.budget_tokens <= THINKING_BUDGETS[level]), "high")


def _read_tools(body: Body, messages: list[_Message], request: Request) -> None:
    tools: list[_Tool] = body.get("tools", list[_Tool]) or []
    for message in messages:
        if message.role == "system" and not isinstance(message.content, str):
            added = [added_tool({"type": block.type, "tool": block.tool}) for block in message.content]
            tools += [read(encode(tool), _Tool, "an added tool") for tool in added if tool]
    for tool in tools:
        if tool.type in (None, "custom"):
            schema = schema_or_empty(tool.input_schema)
            request.tools.append(Tool(tool.name, tool.description, schema, bool(tool.strict), cache=tool.cache_control))
        else:
            request.hosted_tools.append(tool.name or str(tool.type))
            # No other vendor's search can be told to avoid a domain.
            if str(tool.type).startswith("web_search_") and not tool.blocked_domains:
                request.web_search = WebSearch(tool.max_uses, tool.allowed_domains, tool.user_location)
    if choice := body.get("tool_choice", _Choice):
        request.tool_choice = named_tool(choice.name) if choice.type == "tool" else _CHOICES.get(choice.type)
        request.parallel_calls = False if choice.disable_parallel_tool_use else None


def _parts(message: _Message) -> list[Part]:
    if isinstance(message.content, str):
        return [Text(message.content)] if message.content else []
    parts: list[Part] = []
    for block in message.content:
        if message.role == "assistant":
            parts += _said(block)
        elif block.type == "tool_result":
            call_id = original_call_id(block.tool_use_id)
            content = block.content if is_plain_text(block.content) else _inner(block)
            parts.append(Result(call_id, content, bool(block.is_error), block.cache_control))
        else:
            parts += _shown(block)
    return parts


def _said(block: _Block) -> list[Part]:
    if block.type == "tool_use":
        return [Call(original_call_id(block.id), block.name, str(block.input, "utf-8"), cache=block.cache_control)]
    if block.type == "thinking":
        return [Thought(block.thinking, block.signature)]
    return [Text(block.text, block.cache_control)] if block.type == "text" and block.text else []


def _inner(block: _Block) -> list[Text | Media]:
    content: _Inner = read(block.content, _Inner, "a block's `content`")
    return _content(encode(content).decode() if isinstance(content, dict) else content or "")


def _content(content: str | list[_Block]) -> list[Text | Media]:
    if isinstance(content, str):
        return [Text(content)] if content else []
    return [part for block in content for part in _shown(block)]


def _shown(block: _Block) -> list[Text | Media]:
    kind, cache = block.type, block.cache_control
    if kind == "text":
        return [Text(block.text, cache)] if block.text else []
    if kind in ("image", "document") and isinstance(block.source, _Source):
        return _media(block, block.source)
    if kind == "search_result":
        return [Text(f"{block.title} ({block.source})"), *_inner(block)]
    if kind == "tool_reference":
        return [Text(wording.tool_change(block.tool_name, True), cache)]
    if block.tool:
        return [Text(describe_tool_change({"type": kind, "tool": block.tool})["text"], cache)]
    return [Text(wording.omitted(kind), cache)]


def _media(block: _Block, source: _Source) -> list[Text | Media]:
    if source.type in ("text", "content"):
        return _content(block.title or "") + _content(source.data or source.content)
    if source.type not in ("base64", "url"):
        raise stored_file()
    url = source.url or f"data:{source.media_type};base64,{source.data}"
    return [Media("image" if block.type == "image" else "document", url, block.title, block.cache_control)]
