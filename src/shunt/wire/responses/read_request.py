"""Reads a Responses request."""

from typing import Literal, TypeAlias

from msgspec import Raw, Struct
from msgspec.json import encode

from shunt.wire import wording
from shunt.wire.body import Body, Json, read
from shunt.wire.draft import effort_in
from shunt.wire.request import (
    NULL,
    Call,
    Media,
    Message,
    Part,
    Request,
    Result,
    Role,
    Text,
    Thought,
    inline_document,
    is_plain_text,
    named_tool,
    stored_file,
    untranslatable,
)
from shunt.wire.responses.read_tools import FREEFORM_FIELD, SEARCH_TOOL, Declared, add_tools

_ROLES: dict[str, Role] = {"system": "system", "developer": "system", "assistant": "assistant"}
_RESULTS = ("function_call_output", "custom_tool_call_output")
_CIPHERTEXT = "gAAAAA"
_FULL_HISTORY = "Send the whole conversation in `input`"


class _Part(Struct, gc=False):
    type: str = ""
    text: str | None = None
    refusal: str | None = None
    image_url: str | None = None
    file_data: str | None = None
    file_url: str | None = None
    filename: str | None = None
    encrypted_content: str | None = None


_Content: TypeAlias = str | list[_Part] | Json | None


class _ToolUpdate(Struct, gc=False):
    add: list[Declared] | None = None
    replace: list[Declared] | None = None


class _Item(Struct, gc=False):
    type: str | None = None
    role: str | None = None
    content: str | list[_Part] | None = None
    call_id: str | None = None
    name: str | None = None
    namespace: str | None = None
    arguments: str | Json | None = None
    input: str | None = None
    output: Raw = NULL
    summary: list[_Part] | None = None
    encrypted_content: str | None = None
    tools: list[Declared] | _ToolUpdate | None = None
    reasoning: Json | None = None


class _Choice(Struct):
    type: str
    name: str = ""
    namespace: str | None = None


class _Format(Struct):
    type: str = "text"
    schema: Json | None = None


class _TextSettings(Struct):
    format: _Format | None = None


def read_request(body: Body) -> Request:
    for name in ("previous_response_id", "conversation", "prompt", "background"):
        if body.get(name):
            raise untranslatable(f"`{name}`, which needs the vendor's storage,", _FULL_HISTORY)
    answer_format = (body.get("text", _TextSettings) or _TextSettings()).format or _Format()
    choice = body.get("tool_choice", Literal["auto", "none", "required"] | _Choice)
    reasoning, instructions = body.get("reasoning", Json), body.get("instructions", str)
    request = Request(
        messages=[],
        system=[Text(instructions)] if instructions else [],
        tool_choice=named_tool(choice.name or choice.type, choice.namespace) if isinstance(choice, _Choice) else choice,
        parallel_calls=body.get("parallel_tool_calls", bool),
        limit=body.get("max_output_tokens", int),
        temperature=body.get("temperature", float),
        top_p=body.get("top_p", float),
        effort=effort_in(reasoning),
        reasons=bool(reasoning),
        json_only=answer_format.type != "text" and not answer_format.schema,
        schema=answer_format.schema,
        cache_key=body.get("prompt_cache_key", str),
        streamed=bool(body.get("stream", bool)),
    )
    add_tools(request, body.get("tools", list[Declared]) or [])
    items = body.require("input", str | list[_Item])
    for item in [_Item(role="user", content=items)] if isinstance(items, str) else items:
        request.effort = effort_in(item.reasoning) or request.effort
        request.messages.append(_message(item, _add_tools_of(item, request)) or Message("system", []))
    return request


def _add_tools_of(item: _Item, request: Request) -> int:
    tools, before = item.tools, len(request.tools)
    if tools:
        add_tools(request, tools if isinstance(tools, list) else tools.add or tools.replace or [])
    return len(request.tools) - before


def _message(item: _Item, tools_added: int) -> Message | None:
    kind = item.type or "message"
    if kind == "agent_message" or (kind == "message" and item.role):
        parts = _content(item.content)
        role = _ROLES.get(item.role or "", "user")
        return Message(role, [part for part in parts if role != "assistant" or isinstance(part, Text)])
    if kind in _RESULTS:
        output = item.output if is_plain_text(item.output) else _content(read(item.output, _Content, "an `output`"))
        return Message("tool", [Result(item.call_id or "", output)])
    if kind == "tool_search_output" and item.call_id:
        return Message("tool", [Result(item.call_id, [Text(wording.tools_found(tools_added))])])
    if kind in ("compaction", "compaction_trigger"):
        remedy = "Give Codex a model_provider for Shunt that is not named OpenAI, so that it compacts by itself"
        raise untranslatable("compaction on OpenAI's servers", remedy)
    if kind in ("item_reference", "message"):
        raise untranslatable("a reference to a stored item", _FULL_HISTORY)
    return Message("assistant", [said]) if (said := _said(item)) else None


def _said(item: _Item) -> Part | None:
    if item.type == "reasoning":
        parts = item.summary or (item.content if isinstance(item.content, list) else ())
        return Thought("\n\n".join(part.text or "" for part in parts), item.encrypted_content)
    if item.type == "custom_tool_call":
        wrapped = encode({FREEFORM_FIELD: item.input or ""}).decode()
        return Call(item.call_id or "", item.name or "", wrapped, item.namespace)
    if item.type == "function_call" or (item.type == "tool_search_call" and item.call_id):
        arguments = encode(item.arguments).decode() if isinstance(item.arguments, dict) else item.arguments
        return Call(item.call_id or "", item.name or SEARCH_TOOL, arguments or "{}", item.namespace)
    return None


def _content(content: _Content) -> list[Text | Media]:
    if isinstance(content, list):
        return [_part(part) for part in content if part.text != ""]
    return [Text(content if isinstance(content, str) else encode(content).decode())] if content else []


def _part(part: _Part) -> Text | Media:
    if text := part.text or part.refusal:
        return Text(text)
    if part.type == "input_image":
        if not part.image_url:
            raise stored_file()
        return Media("image", part.image_url)
    if part.type == "input_file":
        linked = Media("document", part.file_url, part.filename) if part.file_url else None
        return linked or inline_document(part.file_data, part.filename)
    if part.type == "input_audio":
        raise untranslatable("audio", "Send a transcript")
    if (message := part.encrypted_content) is None:
        return Text(wording.omitted(part.type))
    # Codex passes on what the parent agent wrote, and only OpenAI's models write it encrypted.
    if message.startswith(_CIPHERTEXT):
        raise untranslatable("a message that OpenAI encrypted for a sub-agent", "Start a new session")
    return Text(message)
