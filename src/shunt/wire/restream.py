"""A whole reply as the stream that its dialect would have made of it, for servers that ignore `stream`."""

from collections.abc import Iterator

from msgspec.json import encode

from shunt.pool import Dialect
from shunt.wire import sse
from shunt.wire.body import Json, objects
from shunt.wire.draft import without

_DELTAS = {"text": ("text",), "thinking": ("thinking", "signature")}


def restream(reply: Json, dialect: Dialect) -> bytes:
    """Empty when `reply` is not a reply in that dialect."""
    if dialect == "messages" and isinstance(reply.get("content"), list):
        return b"".join(map(sse.named, _message_events(reply)))
    if dialect == "chat" and objects(reply.get("choices")):
        return b"".join(map(sse.unnamed, _chunks(reply))) + b"data: %b\n\n" % sse.DONE
    if dialect == "responses" and isinstance(reply.get("output"), list):
        return b"".join(sse.named(event | {"sequence_number": n}) for n, event in enumerate(_response_events(reply)))
    return b""


def _message_events(message: Json) -> Iterator[Json]:
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None}}
    for index, block in enumerate(objects(message["content"])):
        keys = _DELTAS.get(str(block.get("type")), ())
        start = block | dict.fromkeys(keys, "")
        deltas = [{"type": f"{key}_delta", key: block.get(key) or ""} for key in keys]
        if "input" in block:
            start["input"] = {}
            deltas.append({"type": "input_json_delta", "partial_json": encode(block["input"] or {}).decode()})
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    ending = {key: message.get(key) for key in ("stop_reason", "stop_sequence")}
    yield {"type": "message_delta", "delta": ending, "usage": message.get("usage") or {}}
    yield {"type": "message_stop"}


def _chunks(completion: Json) -> Iterator[Json]:
    head = without(completion, "usage") | {"object": "chat.completion.chunk"}
    for choice in objects(completion["choices"]):
        for message in objects([choice.get("message")]):
            calls = [call | {"index": index} for index, call in enumerate(objects(message.get("tool_calls")))]
            delta = message | {"tool_calls": calls} if calls else message
            yield head | {"choices": [without(choice, "message") | {"delta": delta}]}
    if completion.get("usage"):
        yield head | {"choices": [], "usage": completion["usage"]}


def _response_events(response: Json) -> Iterator[Json]:
    yield {"type": "response.created", "response": response | {"status": "in_progress", "output": []}}
    for index, item in enumerate(objects(response["output"])):
        parts = objects(item.get("content")) if item.get("type") == "message" else []
        start = item | {"content": []} if parts else item
        yield {"type": "response.output_item.added", "output_index": index, "item": start}
        for at, part in enumerate(parts):
            place = {"item_id": item.get("id"), "output_index": index, "content_index": at}
            text = part.get("text")
            yield {"type": "response.content_part.added", **place, "part": part | {"text": ""} if text else part}
            if text:
                yield {"type": "response.output_text.delta", **place, "delta": text, "logprobs": []}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    status = response.get("status")
    yield {"type": f"response.{status if status in ('incomplete', 'failed') else 'completed'}", "response": response}
