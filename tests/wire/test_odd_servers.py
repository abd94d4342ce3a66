"""Servers that bend their dialect in ways that an agent must not notice."""

import json

import pytest

from shunt.pool import Usage
from tests.wire.helpers import (
    DIALECTS,
    DONE,
    PAIRS,
    blocks_of,
    call_chunk,
    chat_calls_of,
    chunk,
    events_of,
    exchange,
    message_events,
    play,
    request,
    response_events,
    stream,
    text_events,
    tool_use,
    usage_chunk,
)

OVERLOADED = {"type": "error", "error": {"type": "overloaded_error", "message": "Busy."}}


def passage_of(agent, to):
    return exchange(agent, request(agent), to)


@pytest.mark.parametrize(("agent", "to"), PAIRS)
def test_a_keepalive_ahead_of_the_reply_leaves_room_for_a_failover(agent, to):
    passage = passage_of(agent, to)
    assert passage.feed(b": PROCESSING\n\n") + passage.feed(b"\n\n") == b""
    passage.feed(stream(OVERLOADED))
    assert passage.report.failure.kind == "outage"


@pytest.mark.parametrize("agent", ["chat", "responses"])
def test_so_does_a_translated_ping(agent):
    assert passage_of(agent, "messages").feed(stream(message_events()[0], {"type": "ping"})) == b""


@pytest.mark.parametrize(("agent", "to"), PAIRS)
@pytest.mark.parametrize("body", [b"<html>\n\n</html>", b'{"status": "ok"}', b""])
def test_what_is_no_reply_points_at_the_address(agent, to, body):
    output = play(passage_of(agent, to), body)
    assert b"base_url" in output and b"html" not in output


@pytest.mark.parametrize(("code", "told"), [("server_error", "server_error"), ("insufficient_quota",) * 2])
def test_an_error_event_reaches_codex_as_a_failed_response(code, told):
    passage = passage_of("responses", "responses")
    opening = passage.feed(stream(*text_events("responses", "a")[:3]))
    last = events_of(opening + passage.feed(stream({"type": "error", "code": code, "message": "No."})))[-1]
    assert (last["type"], last["response"]["id"]) == ("response.failed", "resp_1")
    assert last["response"]["error"] == {"code": told, "message": "No."}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_overflow_inside_a_stream_is_put_in_the_agents_words(dialect):
    error = {"type": "error", "error": {"message": "the request exceeds the available context size"}}
    cue = b"prompt is too long" if dialect == "messages" else b"context_length_exceeded"
    assert cue in play(passage_of(dialect, dialect), error)


@pytest.mark.parametrize("agent", DIALECTS)
def test_an_error_with_its_fields_at_the_top_is_no_success(agent):
    passage = passage_of(agent, "chat")
    output = play(passage, chunk(content="a"), {"object": "error", "message": "Crashed.", "code": 500}, DONE)
    assert not passage.report.finished and "Crashed." in json.dumps(events_of(output)[-1])


def test_a_response_that_completes_as_incomplete_was_cut_short():
    passage = passage_of("messages", "responses")
    play(passage, *response_events(status="incomplete", incomplete_details={"reason": "max_output_tokens"}))
    assert passage.report.stop_reason == "length"


@pytest.mark.parametrize("agent", DIALECTS)
def test_numbers_of_another_type_are_read(agent):
    passage = passage_of(agent, "chat")
    play(passage, chunk("stop", content="a") | {"id": 7}, usage_chunk(prompt_tokens=10.0, completion_tokens="2"), DONE)
    assert (passage.report.finished, passage.report.usage) == (True, Usage(10, 2))


@pytest.mark.parametrize("agent", ["chat", "responses"])
def test_null_stands_for_a_field_left_out(agent):
    passage = passage_of(agent, "messages")
    output = play(passage, *({"index": None} | event for event in message_events([tool_use("a") | {"input": None}])))
    assert passage.report.stop_reason == "tool_use" and b'"arguments":"{}"' in output


@pytest.mark.parametrize("arguments", ["", " ", "null", None])
def test_no_arguments_are_an_empty_object(arguments):
    output = play(passage_of("messages", "chat"), call_chunk(arguments, "ls", id="a"), chunk("tool_calls"))
    assert blocks_of(output)[0]["input"] == {}


@pytest.mark.parametrize(
    "second", [{"name": "pwd", "index": 0}, {"name": "ls", "index": 0}, {"name": "ls", "index": 1}]
)
def test_calls_that_share_an_id_are_told_apart(second):
    chunks = call_chunk('{"a":1}', "ls", id="same", index=0), call_chunk('{"a":2}', id="same", **second), chunk("stop")
    calls = chat_calls_of(play(passage_of("chat", "chat"), *chunks))
    assert [call["arguments"] for call in calls] == ['{"a":1}', '{"a":2}']
    assert calls[0]["id"] != calls[1]["id"]
    assert [block["input"] for block in blocks_of(play(passage_of("messages", "chat"), *chunks))] == [
        {"a": 1},
        {"a": 2},
    ]


@pytest.mark.parametrize("call", [{}, {"id": "a"}])
def test_a_name_on_every_piece_is_one_call(call):
    chunks = [call_chunk(piece, "ls", index=0, **call) for piece in ("", '{"a":"}', '{","b":', "{}", "}")]
    blocks = blocks_of(play(passage_of("messages", "chat"), *chunks, chunk("stop")))
    assert [block["input"] for block in blocks] == [{"a": "}{", "b": {}}]
