"""Replies as providers really send them, with their oddities."""

import json

import pytest

from shunt.errors import UpstreamDown
from shunt.pool import Usage
from shunt.wire.seals import Memory
from shunt.wire.stream import MAX_EVENT_BYTES
from tests.wire.helpers import (
    DIALECTS,
    DONE,
    PAIRS,
    assistant,
    blocks_of,
    call_chunk,
    chat_calls_of,
    chunk,
    events_of,
    exchange,
    item_event,
    items_of,
    message_events,
    play,
    request,
    response_events,
    round_of,
    sent,
    stream,
    target,
    text_events,
    tool,
    tool_result,
    usage_chunk,
    user,
)

THINKS = {"thinking": {"type": "adaptive"}}
PATCH = {
    "type": "custom",
    "name": "apply_patch",
    "format": {"type": "grammar", "syntax": "lark", "definition": "start: X"},
}


def answered(agent, to, *events, **fields):
    return play(exchange(agent, request(agent, **fields), to), *events)


def is_error(dialect, event):
    return event.get("type") == "response.failed" if dialect == "responses" else "error" in event


def test_interleaved_calls_become_one_block_after_another():
    def added(index, name):
        return item_event("added", index, type="function_call", id=name, call_id=name, name="read", arguments="")

    def delta(index, piece):
        return {"type": "response.function_call_arguments.delta", "output_index": index, "delta": piece}

    events = response_events(added(0, "A"), added(1, "B"), delta(0, '{"p":'), delta(1, '{"q":2}'), delta(0, "1}"))
    blocks = blocks_of(answered("messages", "responses", *events))
    assert [(block["id"], block["input"]) for block in blocks] == [("A", {"p": 1}), ("B", {"q": 2})]


def test_a_call_that_follows_a_complete_one_is_not_held_back():
    passage = exchange("messages", request("messages"), "chat")
    passage.feed(stream(call_chunk("{}", "read", index=0, id="a")))
    assert b'"id":"b"' in passage.feed(stream(call_chunk("", "read", index=1, id="b")))


@pytest.mark.parametrize("index", [{}, {"index": 0}])
@pytest.mark.parametrize("ids", [("a", "b"), (None, None)])
def test_calls_with_no_index_or_the_same_one_are_told_apart_and_end_as_tool_use(index, ids):
    first, second = ({"id": call_id} if call_id else {} for call_id in ids)
    events = [
        call_chunk("{}", "ls", **first, **index),
        call_chunk('{"a"', "pwd", **second, **index),
        call_chunk(":1}", **index),
    ]
    events += [chunk("stop"), DONE]

    output = answered("chat", "chat", *events)
    calls = chat_calls_of(output)
    assert [(call["name"], call["arguments"]) for call in calls] == [("ls", "{}"), ("pwd", '{"a":1}')]
    assert len({call["id"] for call in calls} - {""}) == 2
    assert events_of(output)[-1]["choices"][0]["finish_reason"] == "tool_calls"

    output = answered("messages", "chat", *events)
    assert [(block["name"], block["input"]) for block in blocks_of(output)] == [("ls", {}), ("pwd", {"a": 1})]
    assert events_of(output)[-2]["delta"]["stop_reason"] == "tool_use"


def test_a_name_or_an_id_that_comes_late_or_again_does_not_split_a_call():
    events = [
        call_chunk("{", index=0, id="a"),
        call_chunk('"p"', "read", index=0),
        call_chunk(":1}", "read", index=0, id="a"),
    ]
    (block,) = blocks_of(answered("messages", "chat", *events, chunk("tool_calls")))
    assert (block["id"], block["name"], block["input"]) == ("a", "read", {"p": 1})


@pytest.mark.parametrize(("finish", "stop_reason"), [("length", "max_tokens"), ("content_filter", "refusal")])
def test_a_turn_that_was_cut_short_says_so_even_after_a_call(finish, stop_reason):
    events = [call_chunk("{}", "read", index=0, id="a"), chunk(finish), DONE]
    assert events_of(answered("messages", "chat", *events))[-2]["delta"]["stop_reason"] == stop_reason
    assert events_of(answered("responses", "chat", *events))[-1]["type"] == "response.incomplete"


def test_a_foreign_call_id_is_safe_for_the_agent_and_restored_for_its_model():
    (block,) = blocks_of(answered("messages", "chat", call_chunk("{}", "read", id="functions.grep:3"), chunk("stop")))
    assert block["id"].replace("-", "").isalnum()
    body = sent("messages", request("messages", user("go"), assistant(block), user([tool_result(block["id"])])), "chat")
    assert body["messages"][1]["tool_calls"][0]["id"] == body["messages"][2]["tool_call_id"] == "functions.grep:3"


def test_a_call_id_that_is_already_in_the_history_is_replaced():
    passage = exchange("messages", request("messages", user("go"), *round_of("messages", "call_0")), "chat")
    assert blocks_of(play(passage, call_chunk("{}", "read", id="call_0"), chunk("stop")))[0]["id"] != "call_0"


def test_a_freeform_tool_is_a_function_upstream_and_raw_text_for_the_agent():
    events = [call_chunk('{"input":"line1\\n', "apply_patch", id="a"), call_chunk('line2"}'), chunk("tool_calls")]
    (item,) = items_of(answered("responses", "chat", *events, tools=[PATCH]))
    assert (item["type"], item["input"]) == ("custom_tool_call", "line1\nline2")
    output = {"type": "custom_tool_call_output", "call_id": "a", "output": "done"}
    body = sent("responses", request("responses", user("go"), item, output, tools=[PATCH]), "messages")
    assert "start: X" in body["tools"][0]["description"]
    assert body["messages"][1]["content"][0]["input"] == {"input": "line1\nline2"}


def test_half_a_patch_is_never_handed_to_the_agent():
    call = [
        {"type": "tool_use", "id": "a", "name": "apply_patch", "input": {}},
        {"type": "input_json_delta", "partial_json": '{"input":"*** Beg'},
    ]
    output = answered("responses", "messages", *message_events(call, stop="max_tokens"), tools=[PATCH])
    assert (items_of(output), events_of(output)[-1]["type"]) == ([], "response.incomplete")


@pytest.mark.parametrize("to", [target("chat"), target("responses", quirks={"core_only": ("responses",)})])
def test_a_namespace_is_restored_by_lookup_even_when_flat_names_collide(to):
    tools = [
        tool("responses", "mcp__db__query"),
        {"type": "namespace", "name": "mcp__db", "tools": [tool("responses", "query")]},
    ]
    passage = exchange("responses", request("responses", tools=tools), to)
    names = [declared.get("function", declared)["name"] for declared in json.loads(passage.body)["tools"]]
    if to.dialect == "chat":
        events = [*(call_chunk("{}", name, id=name[-9:]) for name in names), chunk("stop")]
    else:
        events = response_events(output=[{"type": "function_call", "name": name, "arguments": "{}"} for name in names])
    calls = [(item.get("namespace"), item["name"]) for item in items_of(play(passage, *events))]
    assert calls == [(None, "mcp__db__query"), ("mcp__db", "query")]


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
def test_plain_reasoning_survives_a_client_that_replays_only_encrypted_content(field):
    events = [chunk(**{field: "pl"}), chunk(**{field: "an"}), call_chunk("{}", "read", id="a"), chunk("stop")]
    reasoning, call = items_of(answered("responses", "chat", *events))
    history = [user("go"), reasoning | {"summary": []}, call, round_of("responses", "a")[1]]
    assert sent("responses", request("responses", *history), "chat")["messages"][1][field] == "plan"
    assert field not in sent("responses", request("responses", *history), target("chat", "other"))["messages"][1]


def test_reasoning_details_go_back_whole():
    pieces = [
        {"type": "reasoning.text", "index": 0, **more} for more in ({"text": "pl"}, {"text": "an"}, {"signature": "s"})
    ]
    events = [*(chunk(reasoning_details=[piece]) for piece in pieces), chunk("stop", content="Done.")]
    blocks = blocks_of(answered("messages", "chat", *events, **THINKS))
    said = sent("messages", request("messages", user("go"), assistant(*blocks), user("on")), "chat")["messages"][1]
    assert said["reasoning_details"] == [{"type": "reasoning.text", "index": 0, "text": "plan", "signature": "s"}]


def test_thinking_that_shunt_signed_never_reaches_anthropic():
    blocks = blocks_of(
        answered("messages", "chat", chunk(reasoning_content="hm"), chunk("stop", content="Done."), **THINKS)
    )
    body = sent("messages", request("messages", user("go"), assistant(*blocks), user("on")), "messages")
    assert (blocks[0]["thinking"], body["messages"][1]["content"]) == ("hm", blocks[1:])


def test_a_client_that_did_not_ask_for_thinking_sees_none_and_the_model_still_gets_it_back():
    (block,) = blocks_of(
        answered(
            "messages", "chat", chunk(reasoning_content="hm"), call_chunk("{}", "read", id="hidden"), chunk("stop")
        )
    )
    body = sent("messages", request("messages", user("go"), assistant(block), user([tool_result("hidden")])), "chat")
    assert body["messages"][1]["reasoning_content"] == "hm"


@pytest.mark.parametrize("agent", DIALECTS)
def test_a_thought_signature_returns_on_its_call_and_other_calls_get_the_stand_in(agent):
    to = target("chat", session=f"signed {agent}", quirks={"chat_fallback_signature": "skip"})
    signed = {"google": {"thought_signature": "c2ln"}}
    answered(agent, to, call_chunk("{}", "read", index=0, id="own", extra_content=signed), chunk("stop"), DONE)
    messages = sent(agent, request(agent, user("go"), *round_of(agent, "foreign"), *round_of(agent, "own")), to)[
        "messages"
    ]
    assert [messages[at]["tool_calls"][0]["extra_content"] for at in (1, 3)] == [
        {"google": {"thought_signature": "skip"}},
        signed,
    ]


def test_memory_forgets_what_was_used_longest_ago():
    memory = Memory(capacity=3000)
    for key in "abc":
        memory.put(key, b"x" * 1000)
        memory.get("a")
    assert [memory.get(key) is not None for key in "abc"] == [True, False, True]


@pytest.mark.parametrize(
    ("usage", "counted", "cost"),
    [
        ({"prompt_tokens_details": {"cached_tokens": 900}}, Usage(100, 5, 900), None),
        ({"prompt_cache_hit_tokens": 900, "prompt_cache_miss_tokens": 100}, Usage(100, 5, 900), None),
        ({"prompt_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 300}}, Usage(100, 5, 600, 300), None),
        ({"total_tokens": 1050, "cost_in_usd_ticks": 5 * 10**9}, Usage(1000, 50), 0.5),
        ({"cost": 0.25}, Usage(1000, 5), 0.25),
        ({"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}, Usage(1000, 5), 5.25),
        ({"cost": 0.25, "is_byok": True}, Usage(1000, 5), None),
    ],
)
def test_cached_tokens_are_counted_once_and_the_providers_price_is_read(usage, counted, cost):
    passage = exchange("messages", request("messages"), "chat")
    output = play(
        passage, chunk("stop", content="a"), usage_chunk(prompt_tokens=1000, completion_tokens=5, **usage), DONE
    )
    assert (passage.report.usage, passage.report.cost_usd, passage.report.fingerprint) == (counted, cost, "routed-1")
    told = events_of(output)[-2]["usage"]
    assert (told["input_tokens"], told["cache_read_input_tokens"]) == (counted.input_tokens, counted.cache_read_tokens)


def test_usage_that_was_never_reported_stays_unknown():
    passage = exchange("messages", request("messages"), "chat")
    play(passage, chunk("stop", content="a"), DONE)
    assert (passage.report.finished, passage.report.usage) == (True, None)


@pytest.mark.parametrize("to", DIALECTS)
@pytest.mark.parametrize("asked", [True, False])
def test_a_chat_client_gets_a_usage_chunk_only_if_it_asked(to, asked):
    passage = exchange("chat", request("chat", stream_options={"include_usage": asked}), to)
    assert to != "chat" or json.loads(passage.body)["stream_options"] == {"include_usage": True}
    assert (b"prompt_tokens" in play(passage, *text_events(to, "a"))) == asked
    assert passage.report.usage == Usage(10, 5)


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
def test_same_dialect_events_pass_byte_for_byte(dialect, ending):
    *events, last = text_events(dialect, "é", '"error"', "[DONE]")
    data = stream(*events, b'event: future\ndata: {"type": "future", "usage": "message_"}\n\n', last).replace(
        b"\n", ending
    )
    passage = exchange(dialect, request(dialect, stream_options={"include_usage": True}), dialect)
    assert passage.feed(data) + passage.end() == data
    assert (passage.report.finished, passage.report.usage, passage.report.stop_reason) == (
        True,
        Usage(10, 5),
        "end_turn",
    )


@pytest.mark.parametrize(("agent", "to"), PAIRS)
def test_a_stream_that_breaks_off_anywhere_ends_in_one_error(agent, to):
    data = stream(*text_events(to, "one", "two"))
    finish = data.index(b'"stop"') if to == "chat" else len(data) - 3
    for cut in range(0, finish, 23):
        passage = exchange(agent, request(agent), to)
        events = events_of(passage.feed(data[:cut]) + passage.end() + passage.fail(UpstreamDown("again")))
        assert [is_error(agent, event) for event in events] == [False] * (len(events) - 1) + [True]
        assert (passage.report.finished, passage.report.failure.kind) == (False, "outage")


@pytest.mark.parametrize(("agent", "to"), PAIRS)
def test_a_last_event_without_its_blank_line_still_counts(agent, to):
    passage = exchange(agent, request(agent), to)
    play(passage, stream(*text_events(to, "one")).rstrip())
    assert passage.report.finished


@pytest.mark.parametrize("to", DIALECTS)
def test_a_responses_stream_fails_under_the_id_that_it_began_with(to):
    passage = exchange("responses", request("responses"), to)
    events = events_of(passage.feed(stream(*text_events(to, "one")[:3])) + passage.fail(UpstreamDown("It stalled.")))
    assert (events[-1]["type"], events[-1]["response"]["id"]) == ("response.failed", events[0]["response"]["id"])
    assert events[-1]["response"]["error"] == {"code": "server_error", "message": "It stalled."}
    assert [event["sequence_number"] for event in events] == list(range(len(events)))


@pytest.mark.parametrize("agent", DIALECTS)
@pytest.mark.parametrize(
    ("to", "event", "kind"),
    [
        ("messages", {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}, "outage"),
        ("chat", {"error": {"code": 429, "message": "Slow down"}}, "rate_limited"),
        ("chat", chunk("insufficient_system_resource"), "outage"),
        ("chat", b'{"error": {"message": "prompt is too long"}}', "overflow"),
        ("responses", {"type": "error", "code": "rate_limit_exceeded", "message": "Slow down"}, "rate_limited"),
        ("responses", response_events(ending="failed", error={"code": "context_length_exceeded"})[-1], "overflow"),
    ],
)
def test_an_error_inside_a_stream_is_classified_and_ends_it(agent, to, event, kind):
    passage = exchange(agent, request(agent), to)
    assert is_error(agent, events_of(play(passage, event))[-1])
    assert (passage.report.finished, passage.report.failure.kind) == (False, kind)


@pytest.mark.parametrize(("agent", "to"), PAIRS)
@pytest.mark.parametrize(
    "reply", [b"<html>Bad gateway</html>", b"{}", b'{"error":{"message":"No."}}', b'{"id":"a","cont']
)
def test_a_whole_reply_that_is_not_one_is_an_outage(agent, to, reply):
    passage = exchange(agent, request(agent, stream=False), to)
    with pytest.raises(UpstreamDown):
        passage.whole(reply)
    assert (passage.report.finished, passage.report.failure.kind) == (False, "outage")


@pytest.mark.parametrize("to", DIALECTS)
def test_a_providers_comment_reaches_the_agent_as_activity(to):
    codex, claude = (exchange(agent, request(agent), to) for agent in ("responses", "messages"))
    for passage in (codex, claude):
        passage.feed(stream(*text_events(to, "a", "b")[:3]))
    assert events_of(codex.feed(b": keepalive\n\n"))
    assert claude.feed(b": keepalive\n\n")


def test_a_ping_never_lands_inside_an_event():
    first, second = (stream(event) for event in text_events("messages", "a")[:2])
    passage = exchange("messages", request("messages"), "messages")
    assert (
        passage.feed(first + second[:9]) + passage.ping() + passage.feed(second[9:]) == first + passage.ping() + second
    )


@pytest.mark.parametrize("agent", ["chat", "messages"])
def test_an_event_that_never_ends_is_given_up_on(agent):
    passage = exchange(agent, request(agent), "chat")
    output = b"".join(passage.feed(b"x" * (1 << 20)) for _ in range((MAX_EVENT_BYTES >> 20) + 2))
    assert ["16 MB" in event["error"]["message"] for event in events_of(output)] == [True]
