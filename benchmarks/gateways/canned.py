"""The upstream: it parses no JSON, and answers with prepared events, one send each.

Gateways differ in the headers they forward, so a request says what reply it wants in its last message. The reply
repeats that order's tag and the number of orders in the history, which shows that the whole request arrived.
"""

import asyncio
import functools
import json
import sys
from typing import NamedTuple

from aiohttp import web

PATHS = {"messages": "/v1/messages", "chat": "/v1/chat/completions"}
MARK = "@order:"
ARGUMENTS = '{"path":"src/next.py"}'
INPUT_TOKENS = 1000
OUTPUT_TOKENS = 300

_HEAD = {"id": "reply_1", "model": "canned"}
_CHAT_USAGE = {
    "prompt_tokens": INPUT_TOKENS,
    "completion_tokens": OUTPUT_TOKENS,
    "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
}


class Order(NamedTuple):
    tag: str
    events: int
    pace_ms: int
    event_bytes: int

    @classmethod
    def last_in(cls, body: bytes) -> "Order":
        start = body.rindex(MARK.encode()) + len(MARK)
        tag, *numbers = body[start : body.index(b";", start)].decode().split(":")
        return cls(tag, *map(int, numbers))

    def text(self) -> str:
        return f"{MARK}{':'.join(map(str, self))};"

    def first_token(self, orders_in_body: int) -> str:
        return f"{self.tag}-{orders_in_body}"


@functools.cache
def later_tokens(events: int, event_bytes: int) -> list[str]:
    return [f" {index}".ljust(event_bytes, "x") for index in range(1, events)]


def _named(name: str, **fields: object) -> bytes:
    return f"event: {name}\ndata: {json.dumps({'type': name, **fields}, separators=(',', ':'))}\n\n".encode()


def _chunk(**fields: object) -> bytes:
    chunk = {**_HEAD, "object": "chat.completion.chunk", "created": 1, **fields}
    return f"data: {json.dumps(chunk, separators=(',', ':'))}\n\n".encode()


def _choice(finish_reason: str | None = None, **delta: object) -> bytes:
    return _chunk(choices=[{"index": 0, "delta": delta, "finish_reason": finish_reason}])


def _text_event(dialect: str, text: str) -> bytes:
    if dialect == "chat":
        return _choice(content=text)
    return _named("content_block_delta", index=0, delta={"type": "text_delta", "text": text})


@functools.cache
def _later_events(dialect: str, events: int, event_bytes: int) -> list[bytes]:
    return [_text_event(dialect, token) for token in later_tokens(events, event_bytes)]


_MESSAGE = {**_HEAD, "type": "message", "role": "assistant", "content": [], "stop_reason": None, "stop_sequence": None}
_CALL = {"id": "call_1", "type": "function", "function": {"name": "tool_0", "arguments": ARGUMENTS}}
_OPENINGS = {
    "messages": [
        _named("message_start", message={**_MESSAGE, "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": 1}}),
        _named("content_block_start", index=0, content_block={"type": "text", "text": ""}),
    ],
    "chat": [_choice(role="assistant", content="")],
}
# Replies end in a tool call, as all but the last of an agent's turn do.
_ENDINGS = {
    "messages": [
        _named("content_block_stop", index=0),
        _named(
            "content_block_start",
            index=1,
            content_block={"type": "tool_use", "id": "toolu_next", "name": "tool_0", "input": {}},
        ),
        _named("content_block_delta", index=1, delta={"type": "input_json_delta", "partial_json": ARGUMENTS}),
        _named("content_block_stop", index=1),
        _named("message_delta", delta={"stop_reason": "tool_use"}, usage={"output_tokens": OUTPUT_TOKENS}),
        _named("message_stop"),
    ],
    "chat": [
        _choice(tool_calls=[{"index": 0, **_CALL}]),
        _choice("tool_calls"),
        _chunk(choices=[], usage=_CHAT_USAGE),
        b"data: [DONE]\n\n",
    ],
}


async def _answer(dialect: str, request: web.Request) -> web.StreamResponse:
    body = await request.read()
    order = Order.last_in(body)
    first = order.first_token(body.count(MARK.encode()))
    if not order.events:
        choice = {"index": 0, "message": {"role": "assistant", "content": first}, "finish_reason": "stop"}
        reply = {**_HEAD, "object": "chat.completion", "created": 1, "choices": [choice], "usage": _CHAT_USAGE}
        return web.json_response(reply)
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    for event in (*_OPENINGS[dialect], _text_event(dialect, first)):
        await response.write(event)
    for event in _later_events(dialect, order.events, order.event_bytes):
        if order.pace_ms:
            await asyncio.sleep(order.pace_ms / 1000)
        await response.write(event)
    for event in _ENDINGS[dialect]:
        await response.write(event)
    return response


if __name__ == "__main__":
    app = web.Application(client_max_size=64 * 1024 * 1024)
    for dialect, path in PATHS.items():
        app.router.add_post(path, functools.partial(_answer, dialect))
    # Not on uvloop, which would merge the events of a burst into one send.
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), backlog=2048, access_log=None, shutdown_timeout=0.1)
