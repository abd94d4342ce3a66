"""Seeded properties, and a bounded fuzz. SHUNT_FUZZ_ROUNDS makes the fuzz longer."""

import contextlib
import copy
import json
import os
import pickle
import random
import re

import pytest

from shunt.errors import ShuntError
from shunt.wire.body import Body
from shunt.wire.dialects import APIS, error_reply
from shunt.wire.messages.api import original_call_id
from shunt.wire.names import fit_tool_name
from shunt.wire.size import estimate_tokens
from tests.support.provider import refusal_for
from tests.wire.helpers import (
    DONE,
    HISTORY,
    IMAGE,
    MARKER,
    PAIRS,
    assistant,
    call_chunk,
    chunk,
    exchange,
    item_event,
    message_events,
    request,
    response_events,
    round_of,
    stream,
    target,
    text,
    tool,
    usage_chunk,
    user,
)

FUZZ_ROUNDS = int(os.environ.get("SHUNT_FUZZ_ROUNDS", "400"))
ODD_VALUES = [
    None,
    True,
    0,
    -1,
    2**70,
    1.5,
    "",
    " ",
    "x",
    "\ud83d",
    "shunt.",
    "thinking",
    "error",
    [],
    [None],
    [[]],
    {},
    [{}],
]
DEMANDING = {
    "efforts": ("low", "high"),
    "thinking": ("enabled",),
    "max_output_tokens": 3000,
    "moved": True,
    **dict.fromkeys(("system_messages", "sampling", "prefill", "forced_tool_choice", "vision"), False),
    "quirks": {
        "drop_attribution": True,
        "chat_reasoning": "required",
        "chat_fallback_signature": "skip",
        "chat_developer_role": False,
        "chat_json_schema": False,
    },
}

CALL = {"type": "function_call", "id": "fc", "call_id": "a", "name": "read", "arguments": '{"path":"é"}'}
REASONING = {
    "type": "reasoning",
    "id": "rs",
    "summary": [{"type": "summary_text", "text": "hm"}],
    "encrypted_content": "e",
}
MESSAGE = {"type": "message", "id": "m", "content": [{"type": "output_text", "text": "é😀\n\n"}]}
THINKING = {"type": "thinking", "thinking": "hm", "signature": "s"}
TOOL_USE = {"type": "tool_use", "id": "a", "name": "read", "input": {}}
STREAMS = {
    "messages": message_events(
        [THINKING, {"type": "thinking_delta", "thinking": "m"}, {"type": "signature_delta", "signature": "s"}],
        [{"type": "redacted_thinking", "data": "d"}],
        [text(""), {"type": "text_delta", "text": "é😀\n\n"}],
        [TOOL_USE, *({"type": "input_json_delta", "partial_json": piece} for piece in ('{"path":', '"é"}'))],
    ),
    "chat": [
        chunk(reasoning="hm", reasoning_details=[{"type": "reasoning.text", "text": "hm"}]),
        chunk(content="é😀\n\n"),
        call_chunk('{"path":', "read", index=0, id="a", extra_content={"google": {}}),
        call_chunk("{}", "read", index=1),
        call_chunk('"é"}', index=0),
        chunk("stop"),
        usage_chunk(prompt_tokens=9, completion_tokens=1, cost=0.1, prompt_tokens_details={"cached_tokens": 1}),
        DONE,
    ],
    "responses": response_events(
        item_event("added", 0, **REASONING),
        item_event("done", 0, **REASONING),
        {"type": "response.output_text.delta", "output_index": 1, "delta": "é😀\n\n"},
        item_event("done", 1, **MESSAGE),
        item_event("added", 2, **CALL),
        {"type": "response.function_call_arguments.delta", "item_id": "fc", "delta": '{"path":'},
        item_event("done", 2, **CALL),
        output=[REASONING, MESSAGE, CALL],
    ),
}
WHOLES = {
    "messages": STREAMS["messages"][0]["message"] | {"content": [THINKING, text("a"), TOOL_USE]},
    "chat": {"choices": [{"message": STREAMS["chat"][2]["choices"][0]["delta"], "finish_reason": "stop"}]},
    "responses": STREAMS["responses"][-1]["response"],
}
SCHEMA = {
    "type": "object",
    "properties": {"a": {"anyOf": [{"type": "array", "items": {"minimum": 1}}]}},
    "required": ["a"],
}
EXTRA_FIELDS = {
    "messages": {
        "system": [text("x-anthropic-billing-header: 1"), text("rules", cache_control=MARKER)],
        "thinking": {"type": "adaptive"},
        "output_config": {"effort": "medium", "format": {"type": "json_schema", "schema": SCHEMA}},
        "context_management": {"edits": [{"type": "clear_thinking_20251015"}]},
        "tool_choice": {"type": "tool", "name": "read"},
    },
    "chat": {
        "max_tokens": 9,
        "reasoning": {"effort": "low"},
        "stream_options": {"include_usage": False},
        "response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA}},
        "tool_choice": {"type": "function", "function": {"name": "read"}},
    },
    "responses": {
        "store": False,
        "reasoning": {"effort": "low"},
        "text": {"format": {"type": "json_schema", "schema": SCHEMA}},
        "tool_choice": {"type": "function", "name": "read"},
        "tools": [{"type": "custom", "name": "read"}, {"type": "namespace", "name": "n", "tools": [tool("responses")]}],
    },
}
EXTRA_STEPS = {
    "messages": [
        [assistant(THINKING, text("So.")), user([IMAGE, text("See.")])],
        [
            user("And?"),
            {"role": "system", "content": [text("note")], "output_config": {"effort": "medium"}},
            assistant(text("So.")),
        ],
    ],
    "chat": [
        [
            {"role": "assistant", "content": "So.", "reasoning_content": "hm"},
            user([{"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}]),
        ],
        [{"role": "developer", "content": "note"}],
    ],
    "responses": [
        [
            REASONING,
            MESSAGE | {"role": "assistant"},
            user([{"type": "input_image", "image_url": "data:image/png;base64,AA=="}]),
        ],
        [{"role": "developer", "content": "note"}, {"type": "configuration_update", "reasoning": {"effort": "low"}}],
    ],
}


def random_name(rng):
    return "".join(rng.choices(["a", "B", "_", "-", ".", ":", "é", "shunt-", "YQ", "x" * 30], k=rng.randint(1, 5)))


def random_step(rng, dialect):
    call_id = rng.choice(["call_0", random_name(rng)])
    return rng.choice([round_of(dialect, call_id, random_name(rng)), [user("More.")], *EXTRA_STEPS[dialect]])


def run(passage, chunks):
    return b"".join(map(passage.feed, chunks)) + passage.end(), passage.report


def in_pieces(rng, data):
    cuts = sorted(rng.choices(range(len(data) + 1), k=rng.choice([1, 10, 200])))
    return [data[start:end] for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True)]


def mutated(rng, value):
    """A copy with a few values, at any depth, swapped for odd ones or removed."""
    value = pickle.loads(pickle.dumps(value))  # Several times quicker than deepcopy.
    places, holders = [], [value]
    for holder in holders:
        for key in range(len(holder)) if isinstance(holder, list) else holder:
            places.append((holder, key))
            if isinstance(holder[key], list | dict):
                holders.append(holder[key])
    for holder, key in rng.sample(places, rng.randint(1, 2)):
        holder[key] = copy.deepcopy(rng.choice(ODD_VALUES))
        if isinstance(holder, dict) and rng.random() < 0.2:
            del holder[key]
    return value


def damaged(rng, data):
    at = rng.randrange(len(data))
    return data[:at] + rng.choice([b"\xff", b"\n\n", b"\r", b'"', b"[" * 5000, b""]) + data[at + rng.randint(0, 3) :]


@pytest.mark.parametrize(("agent", "to"), PAIRS)
def test_output_does_not_depend_on_chunk_boundaries(agent, to):
    rng = random.Random(agent + to)
    asked = request(agent, **EXTRA_FIELDS[agent])
    for _ in range(40):
        events = STREAMS[to][: rng.choice([None, None, 4])]
        events.insert(rng.randrange(len(events)), b": comment\n\n")
        data = stream(*events).replace(b"\n", rng.choice([b"\n", b"\r\n", b"\r"]))
        model = target(to, moved=rng.random() < 0.5)
        whole = run(exchange(agent, asked, model), [data])
        assert whole[1].finished == (len(events) > 5)
        assert run(exchange(agent, asked, model), in_pieces(rng, data)) == whole


@pytest.mark.parametrize(("agent", "to"), PAIRS)
@pytest.mark.parametrize("capabilities", [{}, DEMANDING | {"prefill": True}], ids=["unknown", "demanding"])
def test_a_request_that_extends_the_last_one_still_does_upstream(agent, to, capabilities):
    rng = random.Random(agent + to)
    for _ in range(8):
        history, last = [user("Begin here.")], None
        for _ in range(8):
            history += [*random_step(rng, agent), user("Next.")]
            passage = exchange(agent, request(agent, *history, **EXTRA_FIELDS[agent]), target(to, **capabilities))
            body = json.loads(passage.body)
            if agent != to and not capabilities:
                assert refusal_for(to, body, passage.headers | {"x-api-key": "dummy"}) is None
            items = body.pop(HISTORY[to])
            if last:
                assert (body, items[: len(last[1])]) == last
            last = body, items


def test_ids_and_names_map_to_distinct_legal_ones_and_ids_map_back():
    rng = random.Random(1)
    names = {random_name(rng) for _ in range(2000)}
    for name in names:
        assert re.fullmatch(r"[\w-]+", APIS["messages"].fit_call_id(name), re.ASCII)
        assert original_call_id(APIS["messages"].fit_call_id(name)) == name
        assert len(APIS["chat"].fit_call_id(name)) <= 40
        assert re.fullmatch(r"[\w-]{1,64}", fit_tool_name(name), re.ASCII)
    assert len({APIS["chat"].fit_call_id(name) for name in names}) == len(set(map(fit_tool_name, names))) == len(names)


@pytest.mark.parametrize("agent", ["messages", "responses"])
def test_any_tool_name_comes_back_as_the_agent_wrote_it(agent):
    rng = random.Random(2)
    for _ in range(50):
        name = random_name(rng)
        passage = exchange(agent, request(agent, tools=[tool(agent, name)]), "chat")
        upstream_name = json.loads(passage.body)["tools"][0]["function"]["name"]
        assert f'"name":"{name}"'.encode() in passage.feed(stream(call_chunk("{}", upstream_name)))


@pytest.mark.parametrize(("agent", "to"), PAIRS)
def test_a_malformed_request_raises_only_shunts_errors(agent, to):
    rng = random.Random(agent + to)
    history = [user("go"), *round_of(agent, "a"), *(item for step in EXTRA_STEPS[agent] for item in step)]
    asked = request(agent, *history, **EXTRA_FIELDS[agent])
    for _ in range(FUZZ_ROUNDS):
        data = (
            json.dumps(mutated(rng, asked)).encode() if rng.random() < 0.8 else damaged(rng, json.dumps(asked).encode())
        )
        with contextlib.suppress(ShuntError):
            assert estimate_tokens(Body(data)) > 0
            APIS[agent].needs(Body(data))
            APIS[agent].effort(Body(data))
            json.loads(exchange(agent, data, target(to, **rng.choice([{}, DEMANDING]))).body.decode(errors="replace"))


@pytest.mark.parametrize(("agent", "to"), PAIRS)
def test_a_malformed_reply_either_finishes_or_fails(agent, to):
    rng = random.Random(agent + to)
    asked = json.dumps(request(agent, **EXTRA_FIELDS[agent])).encode()
    for _ in range(FUZZ_ROUNDS):
        model = target(to, moved=rng.random() < 0.5)
        events = mutated(rng, STREAMS[to])
        if rng.random() < 0.3:
            events.insert(rng.randrange(len(events)), rng.choice(events))
        data = b"".join(e if isinstance(e, bytes) else b"data: %b\n\n" % json.dumps(e).encode() for e in events)
        _, report = run(exchange(agent, asked, model), [damaged(rng, data) if rng.random() < 0.3 else data])
        assert report.finished != (report.failure is not None)

        whole = json.dumps(mutated(rng, WHOLES[to])).encode()
        whole = damaged(rng, whole) if rng.random() < 0.3 else whole
        assert error_reply(400, whole, to, agent, True)[0] == 400
        with contextlib.suppress(ShuntError):
            exchange(agent, asked, model).whole(whole)
