"""Writes a Messages request."""

from msgspec import Raw

from shunt.wire import schemas, wording
from shunt.wire.body import Json, objects, parse
from shunt.wire.draft import present
from shunt.wire.messages.api import API
from shunt.wire.request import Call, Media, Message, Part, Request, Result, Text, Tool
from shunt.wire.target import Target

HEADERS = {"anthropic-version": "2023-06-01"}

_MAX_MARKERS = 4
_MARKER = {"type": "ephemeral"}
_LIMIT = 32000
_LIMIT_OF_UNKNOWN_MODEL = 8192


def write_request(request: Request, target: Target) -> Json:
    instructions = [*request.system, Text(wording.JSON_ONLY)] if request.json_only else request.system
    system = [block for part in instructions if (block := _block(part))]
    tools = [_tool(tool) for tool in request.tools]
    messages = _messages(request.messages)
    blocks = [block for message in messages for block in message["content"]]
    answer_format = request.schema and {"type": "json_schema", "schema": schemas.for_messages(request.schema)}
    thinking = _thinking(request, target)
    sampling = {} if thinking else _sampling(request)
    default_limit = _LIMIT if target.model.max_output_tokens else _LIMIT_OF_UNKNOWN_MODEL
    return sampling | present(
        model=target.model.model_id,
        max_tokens=default_limit if request.limit is None else request.limit,
        cache_control=_place_markers(request, tools + system, blocks),
        system=system or None,
        tools=tools or None,
        tool_choice=_tool_choice(request),
        messages=messages,
        thinking=thinking,
        output_config=present(effort=request.effort, format=answer_format or None) or None,
        stop_sequences=[stop for stop in request.stop if stop.strip()] or None,
        stream=request.streamed or None,
    )


def tool_input(arguments: str) -> Json:
    """Messages has no place for arguments that are not a JSON object."""
    value = parse(arguments) if arguments.strip() else {}
    return value if isinstance(value, dict) else {"invalid_arguments": arguments}


def _thinking(request: Request, target: Target) -> Json | None:
    effort = target.effort or request.effort
    forced = request.tool_choice == "required" or isinstance(request.tool_choice, Tool)
    if effort == "none" or not (effort or request.reasons) or not target.model.thinking or forced:
        return None
    return {"type": "adaptive", "display": "summarized"}


def _sampling(request: Request) -> Json:
    """The range of temperatures ends at 1, and some models take only one of the two."""
    if request.temperature is None:
        return present(top_p=request.top_p)
    return {"temperature": min(request.temperature, 1.0)}


def _place_markers(request: Request, opening: list[Json], blocks: list[Json]) -> Json | None:
    """Keeps the agent's last four cache markers. Where it set none, caches the opening and the whole conversation."""
    inner = [held for block in blocks for held in (*objects(block.get("content")), block)]
    marked = [block for block in opening + inner if "cache_control" in block]
    if not marked and not request.cache:
        for block in opening[-1:]:
            block["cache_control"] = _MARKER
        return _MARKER
    for block in marked[: bool(request.cache) - _MAX_MARKERS]:
        del block["cache_control"]
    return request.cache


def _tool(tool: Tool) -> Json:
    schema = schemas.for_messages(parse(bytes(tool.schema))) if tool.strict else tool.schema
    extras = present(description=tool.description, strict=tool.strict or None, cache_control=tool.cache)
    return {"name": tool.name, "input_schema": schema} | extras


def _tool_choice(request: Request) -> Json | None:
    choice = request.tool_choice
    serial = {"disable_parallel_tool_use": True} if request.parallel_calls is False and choice != "none" else {}
    if isinstance(choice, Tool):
        return {"type": "tool", "name": choice.name, **serial}
    return {"type": "any" if choice == "required" else choice or "auto", **serial} if choice or serial else None


def _messages(history: list[Message]) -> list[Json]:
    messages: list[Json] = []
    for message in history:
        if message.effort:
            messages.append(API.effort_marker(message.effort))
        elif content := [block for part in message.parts if (block := _block(part))]:
            messages.append({"role": "assistant" if message.role == "assistant" else "user", "content": content})
    if not messages or messages[0]["role"] != "user":
        messages.insert(0, {"role": "user", "content": [{"type": "text", "text": wording.OPENING}]})
    if messages[-1]["role"] == "assistant" and isinstance((last := messages[-1]["content"][-1]).get("text"), str):
        last["text"] = last["text"].rstrip()
    return messages


def _block(part: Part) -> Json | None:
    block: Json
    if isinstance(part, Text):
        if not part.text or part.text.isspace():
            return None
        block = {"type": "text", "text": part.text}
    elif isinstance(part, Call):
        block = {"type": "tool_use", "id": part.id, "name": part.name, "input": tool_input(part.arguments)}
    elif isinstance(part, Result):
        block = {"type": "tool_result", "tool_use_id": part.call_id, "content": _output(part)}
        if part.failed:
            block["is_error"] = True
    elif isinstance(part, Media):
        block = _media(part)
    else:
        return part.native
    if part.cache:
        block["cache_control"] = part.cache
    return block


def _output(result: Result) -> list[Json] | str:
    if isinstance(result.content, Raw):
        return [{"type": "text", "text": result.content}]
    return [block for part in result.content if (block := _block(part))] or wording.NO_OUTPUT


def _media(media: Media) -> Json:
    if not media.url.startswith("data:"):
        return {"type": media.kind, "source": {"type": "url", "url": media.url}}
    header, _, data = media.url.partition(",")
    media_type = header.removeprefix("data:").partition(";")[0].lower().replace("image/jpg", "image/jpeg")
    if media.kind == "document" and media_type != "application/pdf":
        return {"type": "text", "text": wording.DOCUMENT_OMITTED}
    return {"type": media.kind, "source": {"type": "base64", "media_type": media_type, "data": data}}
