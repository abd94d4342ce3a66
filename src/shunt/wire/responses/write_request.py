"""Writes a Responses request."""

from shunt.wire import schemas, wording
from shunt.wire.body import Json
from shunt.wire.draft import present
from shunt.wire.request import Call, Media, Message, Part, Request, Result, Text, Thought, Tool, result_text, texts_of
from shunt.wire.responses.api import API
from shunt.wire.target import Target


def write_request(request: Request, target: Target) -> Json:
    choice = request.tool_choice
    summary = "auto" if request.reasons and target.model.efforts else None
    # OpenAI refuses `json_object` unless the input itself, and not the instructions, asks for JSON.
    opening = [Message("system", [Text(wording.JSON_ONLY)])] if request.json_only else []
    return present(
        model=target.model.model_id,
        instructions=texts_of(request.system) or None,
        tools=_tools(request) or None,
        max_tool_calls=request.web_search and request.web_search.max_uses,
        tool_choice={"type": "function", "name": choice.name} if isinstance(choice, Tool) else choice,
        parallel_tool_calls=request.parallel_calls,
        input=[item for message in opening + request.messages for item in _items(message, target)],
        max_output_tokens=request.limit,
        temperature=request.temperature,
        top_p=request.top_p,
        reasoning=present(effort=request.effort, summary=summary) or None,
        text=_text_settings(request),
        prompt_cache_key=request.cache_key or target.cache_key,
        store=False,
        include=None if target.model.efforts == () else ["reasoning.encrypted_content"],
        stream=request.streamed or None,
    )


def _tools(request: Request) -> list[Json]:
    # Here, unlike in Chat, a function is strict unless it says otherwise.
    tools = [{"type": "function", "strict": False} | schemas.function(tool) for tool in request.tools]
    if search := request.web_search:
        filters = {"allowed_domains": search.allowed_domains} if search.allowed_domains else None
        tools.append(present(type="web_search", filters=filters, user_location=search.user_location))
    return tools


def _text_settings(request: Request) -> Json | None:
    if request.schema:
        return {"format": {"type": "json_schema"} | schemas.answer_format(request.schema)}
    return {"format": {"type": "json_object"}} if request.json_only else None


def _items(message: Message, target: Target) -> list[Json]:
    if message.effort:
        return [API.effort_marker(message.effort)]
    if message.role == "assistant":
        return _said(message.parts)
    if message.role == "tool":
        return [_result(part) for part in message.parts if isinstance(part, Result)]
    role = "developer" if message.role == "system" and not target.core_only else message.role
    content = [_part(part) for part in message.parts if isinstance(part, Text | Media)]
    return [{"type": "message", "role": role, "content": content}]


def _said(parts: list[Part]) -> list[Json]:
    """A model that returns encrypted reasoning wants to be told which of its messages were final."""
    items: list[Json] = []
    phase: Json = {}
    for part in parts:
        if isinstance(part, Call):
            items.append({"type": "function_call", "call_id": part.id, "name": part.name, "arguments": part.arguments})
        elif isinstance(part, Text):
            items.append({"type": "message", "role": "assistant", "content": part.text, **phase})
        elif isinstance(part, Thought) and part.native:
            items.append(part.native)
            if part.native.get("encrypted_content"):
                phase = {"phase": "commentary" if any(isinstance(p, Call) for p in parts) else "final_answer"}
    return items


def _result(result: Result) -> Json:
    output = [_part(part) for part in result.parts] if result.has_media else result_text(result)
    return {"type": "function_call_output", "call_id": result.call_id, "output": output}


def _part(part: Text | Media) -> Json:
    if isinstance(part, Text):
        return {"type": "input_text", "text": part.text}
    if part.kind == "image":
        return {"type": "input_image", "image_url": part.url, "detail": "auto"}
    if part.url.startswith("data:"):
        return {"type": "input_file", "filename": part.name or "document.pdf", "file_data": part.url}
    return {"type": "input_file", "file_url": part.url}
