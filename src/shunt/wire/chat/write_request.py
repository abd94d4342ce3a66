"""Writes a Chat request."""

from shunt.wire import schemas, wording
from shunt.wire.body import Json
from shunt.wire.chat.adapt import signed
from shunt.wire.draft import present
from shunt.wire.request import Call, Media, Message, Part, Request, Result, Text, Thought, Tool, result_text, texts_of
from shunt.wire.target import Target


def write_request(request: Request, target: Target) -> Json:
    messages: list[Json] = [{"role": "system", "content": texts_of(request.system)}] if request.system else []
    for message in request.messages:
        if message.role == "assistant":
            messages.append(_assistant(message.parts, target))
        elif message.role == "tool":
            messages += [_result(part) for part in message.parts if isinstance(part, Result)]
        else:
            messages.append(_input(message))
    choice = request.tool_choice
    session_field = target.quirks.chat_session_field
    session = {session_field: request.cache_key} if session_field and request.cache_key else {}
    return session | present(
        model=target.model.model_id,
        tools=[{"type": "function", "function": schemas.function(tool)} for tool in request.tools] or None,
        tool_choice={"type": "function", "function": {"name": choice.name}} if isinstance(choice, Tool) else choice,
        parallel_tool_calls=request.parallel_calls,
        messages=messages,
        max_tokens=None if request.limit is None else max(request.limit, 1),
        temperature=request.temperature,
        top_p=request.top_p,
        stop=request.stop or None,
        reasoning_effort=request.effort,
        response_format=_format(request),
        stream=request.streamed or None,
    )


def _format(request: Request) -> Json | None:
    if request.schema:
        return {"type": "json_schema", "json_schema": schemas.answer_format(request.schema)}
    return {"type": "json_object"} if request.json_only else None


def _input(message: Message) -> Json:
    """Text alone goes as one string, which every server takes."""
    if all(isinstance(part, Text) for part in message.parts):
        return {"role": message.role, "content": texts_of(message.parts)}
    return {"role": message.role, "content": [_part(part) for part in message.parts if isinstance(part, Text | Media)]}


def _part(part: Text | Media) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if part.kind == "image":
        return {"type": "image_url", "image_url": {"url": part.url}}
    return {"type": "file", "file": {"filename": part.name or "document.pdf", "file_data": part.url}}


def _result(result: Result) -> Json:
    return {"role": "tool", "tool_call_id": result.call_id, "content": result_text(result)}


def _assistant(parts: list[Part], target: Target) -> Json:
    message: Json = {"role": "assistant", "content": texts_of(parts)}
    if calls := [_call(part, target) for part in parts if isinstance(part, Call)]:
        message["tool_calls"] = calls
    rule = target.quirks.chat_reasoning
    thoughts = [] if rule == "refused" else [part for part in parts if isinstance(part, Thought)]
    for thought in thoughts:
        for field, value in (thought.native or {}).items():
            joins = isinstance(value, str | list) and isinstance(message.get(field), type(value))
            message[field] = message[field] + value if joins else value
    if rule == "required" and not message.get("reasoning_content"):
        message["reasoning_content"] = "\n\n".join(thought.text for thought in thoughts) or wording.NO_REASONING
    return message


def _call(call: Call, target: Target) -> Json:
    function = {"name": call.name, "arguments": call.arguments}
    return signed({"id": call.id, "type": "function", "function": function}, call.extra_content, target)
