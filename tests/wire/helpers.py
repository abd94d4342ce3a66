"""Builds requests and provider streams by hand, and reads back what comes out."""

import itertools
import json
import os

from shunt.pool import Model, Provider, Quirks
from shunt.wire.body import Body
from shunt.wire.exchange import Target, prepare

DIALECTS = ("messages", "chat", "responses")
PAIRS = list(itertools.product(DIALECTS, repeat=2))
TRANSLATIONS = [pair for pair in PAIRS if pair[0] != pair[1]]
PATHS = {"messages": "/messages", "chat": "/chat/completions", "responses": "/responses"}
HISTORY = {"messages": "messages", "chat": "messages", "responses": "input"}
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}
MARKER = {"type": "ephemeral"}


def target(dialect, model_id="routed", *, quirks=None, session=None, effort=None, moved=False, **capabilities):
    # What Shunt remembers between requests is kept by session, so each test has its own.
    session = session or os.environ.get("PYTEST_CURRENT_TEST", "collection")
    provider = Provider("provider", {dialect: "http://127.0.0.1:1/v1"}, quirks=Quirks(**quirks or {}))
    return Target(Model(model_id, provider, model_id, **capabilities), dialect, session, effort, moved)


def exchange(agent, request, to, headers=None, now=1000.0):
    to = target(to) if isinstance(to, str) else to
    data = request if isinstance(request, bytes) else json.dumps(request).encode()
    return prepare(Body(data), agent, headers or {}, to, now)


def sent(agent, request, to):
    return json.loads(exchange(agent, request, to).body)


def user(content):
    return {"role": "user", "content": content}


def assistant(*blocks):
    return {"role": "assistant", "content": list(blocks)}


def text(words, **more):
    return {"type": "text", "text": words, **more}


def tool_use(call_id, name="read"):
    return {"type": "tool_use", "id": call_id, "name": name, "input": {"path": "a"}}


def tool_result(call_id, content="ok", **more):
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, **more}


def tool(dialect, name="read"):
    if dialect == "messages":
        return {"name": name, "description": "Reads.", "input_schema": SCHEMA}
    function = {"name": name, "description": "Reads.", "parameters": SCHEMA}
    return {"type": "function", **({"function": function} if dialect == "chat" else function)}


def request(dialect, *history, **fields):
    limit = {"max_tokens": 4000} if dialect == "messages" else {}
    history = list(history) or [user("Fix it.")]
    return {"model": "auto", HISTORY[dialect]: history, "tools": [tool(dialect)], "stream": True, **limit, **fields}


def round_of(dialect, call_id, name="read", output="ok"):
    """A call and its result, as they stand in a history."""
    if dialect == "messages":
        return [assistant(tool_use(call_id, name)), user([tool_result(call_id, output)])]
    function = {"name": name, "arguments": '{"path": "a"}'}
    if dialect == "chat":
        call = {"id": call_id, "type": "function", "function": function}
        said = {"role": "assistant", "content": None, "tool_calls": [call]}
        return [said, {"role": "tool", "tool_call_id": call_id, "content": output}]
    answer = {"type": "function_call_output", "call_id": call_id, "output": output}
    return [{"type": "function_call", "call_id": call_id, **function}, answer]


def stream(*events):
    def frame(event):
        if isinstance(event, bytes):
            return event
        name = f"event: {event['type']}\n" if "type" in event else ""
        return f"{name}data: {json.dumps(event, ensure_ascii=False)}\n\n".encode()

    return b"".join(map(frame, events))


DONE = b"data: [DONE]\n\n"


def chunk(finish=None, **delta):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return {"id": "c1", "object": "chat.completion.chunk", "created": 1, "model": "routed-1", "choices": [choice]}


def call_chunk(arguments, name=None, **call):
    return chunk(tool_calls=[{**call, "function": {"arguments": arguments, **({"name": name} if name else {})}}])


def usage_chunk(**usage):
    return chunk() | {"choices": [], "usage": usage}


def block_events(index, start, *deltas):
    return [
        {"type": "content_block_start", "index": index, "content_block": start},
        *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": index},
    ]


def message_events(*blocks, stop="end_turn", usage=None):
    usage = usage or {"input_tokens": 10, "output_tokens": 1}
    message = {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "routed-1",
        "content": [],
        "usage": usage,
    }
    return [
        {"type": "message_start", "message": message},
        *(event for index, block in enumerate(blocks) for event in block_events(index, *block)),
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 5}},
        {"type": "message_stop"},
    ]


def response_events(*events, ending="completed", **fields):
    response = {"id": "resp_1", "object": "response", "model": "routed-1", "output": []}
    final = response | {"usage": {"input_tokens": 10, "output_tokens": 5}} | fields
    events = [
        {"type": "response.created", "response": response},
        *events,
        {"type": f"response.{ending}", "response": final},
    ]
    return [event | {"sequence_number": number} for number, event in enumerate(events)]


def item_event(stage, index, **item):
    return {"type": f"response.output_item.{stage}", "output_index": index, "item": item}


def text_events(dialect, *pieces):
    """A whole reply of plain text."""
    if dialect == "messages":
        return message_events([text(""), *({"type": "text_delta", "text": piece} for piece in pieces)])
    if dialect == "chat":
        counted = usage_chunk(prompt_tokens=10, completion_tokens=5)
        return [chunk(role="assistant"), *(chunk(content=piece) for piece in pieces), chunk("stop"), counted, DONE]
    deltas = ({"type": "response.output_text.delta", "output_index": 0, "delta": piece} for piece in pieces)
    return response_events(item_event("added", 0, type="message", id="m", content=[]), *deltas)


def play(passage, *events):
    return b"".join(passage.feed(stream(event)) for event in events) + passage.end()


def events_of(output):
    lines = [line[5:].strip() for line in output.splitlines() if line.startswith(b"data:")]
    return [json.loads(line) for line in lines if line != b"[DONE]"]


def blocks_of(output):
    """The content of a Messages stream, which must open, fill and close one block at a time."""
    blocks, current = [], None
    for event in events_of(output):
        if event["type"] == "content_block_start":
            assert current is None
            current = event["index"]
            assert current == len(blocks)
            blocks.append(event["content_block"])
        elif event["type"] == "content_block_delta":
            assert event["index"] == current
            for key, piece in event["delta"].items():
                if key != "type":
                    blocks[-1][key] = (blocks[-1].get(key, "") if key != "signature" else "") + piece
        elif event["type"] == "content_block_stop":
            assert event["index"] == current
            current = None
            if "partial_json" in blocks[-1]:
                blocks[-1]["input"] = json.loads(blocks[-1].pop("partial_json"))
    return blocks


def items_of(output):
    return [event["item"] for event in events_of(output) if event["type"] == "response.output_item.done"]


def chat_calls_of(output):
    calls = {}
    for event in events_of(output):
        for piece in event["choices"][0]["delta"].get("tool_calls", ()) if event["choices"] else ():
            call = calls.setdefault(piece["index"], {"id": "", "name": "", "arguments": ""})
            for key, value in {"id": piece.get("id", ""), **piece["function"]}.items():
                call[key] += value
    return list(calls.values())
