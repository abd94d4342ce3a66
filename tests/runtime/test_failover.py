import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from shunt.events import Call, Decision, Verdict
from shunt.pool import Usage
from tests.support.provider import Reply, Traits
from tests.support.shunt import PATHS, request_in

FAULTS = {
    "overloaded": Reply("Overloaded", status=529),
    "rate limited": Reply("Slow down", status=429),
    "reset": Reply("x", cut=True, after=0),
    "empty": Reply("x", eof=True, after=0),
    "in-band": Reply("x", error=True, after=0),
    "in-band after the opening": Reply("x", error=True, after=2, pace=0.005),
    "garbage": Reply("x", garbage=True, after=0),
    "stall": Reply("x", stall=True, after=0),
}


@pytest.fixture
def dead_url():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unheard.getsockname()[1]}/v1"


def models(provider):
    return [seen.model for seen in provider.requests]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_before_content_is_retried_once_and_then_moves_the_session(shunt, provider, fault):
    shunt.set_router(upstream={"stall_seconds": 1} if fault == "stall" else {})
    provider.script = lambda seen: FAULTS[fault] if seen.model == "small" else Reply("Rescued")
    server = shunt.serve()

    answer = server.ask(session="s", stream=True)
    server.ask("More", session="s")

    assert (answer.status, b"Rescued" in answer.raw, answer.raw.count(b"event: message_start")) == (200, True, 1)
    assert models(provider) == ["small", "small", "middle", "middle"]
    first, second = shunt.events(Decision)
    assert (second.reason, second.propensity, second.previous_id) == ("failover", None, first.decision_id)
    calls = shunt.await_events(Call, 4)
    assert [call.decision_id for call in calls] == [first.decision_id] * 2 + [second.decision_id] * 2
    assert shunt.events(Verdict) == []


def test_when_every_model_fails_the_agent_gets_its_own_models_error_and_keeps_its_route(shunt, provider):
    provider.script = lambda seen: Reply(f"{seen.model} is busy", status=429, headers={"retry-after": "90.2"})
    answer = shunt.serve().ask()
    assert (answer.status, answer.json["error"]["message"], answer.headers["retry-after"]) == (
        429,
        "small is busy",
        "91",
    )
    assert models(provider) == ["small", "middle", "large"]
    assert len(shunt.events(Decision)) == 1


def test_a_refusal_and_a_manual_session_never_fail_over(shunt, provider):
    server = shunt.serve()
    provider.script = lambda seen: Reply(status=400, body=b'{"type":"error", "error":{"message":"No."}}')
    assert server.ask("One").raw == b'{"type":"error", "error":{"message":"No."}}'
    provider.script = lambda seen: Reply("Down", status=503, headers={"x-should-retry": "false"})
    assert server.ask("Two", model="pin/small").headers["x-should-retry"] == "false"
    assert models(provider) == ["small", "small"]


def test_a_dead_provider_is_named_and_then_rested(shunt, provider, dead_url):
    shunt.set_pool(providers={"dead": {"base_url": dead_url, "dialects": ["chat"]}}, small={"provider": "dead"})
    server = shunt.serve()
    assert server.ask(session="a").decision == "middle; reason=failover"
    pinned = server.ask(session="b", model="pin/small")
    assert (pinned.status, pinned.json["type"]) == (502, "error")
    assert "provider dead" in pinned.json["error"]["message"] and "refused" in pinned.json["error"]["message"]

    assert server.ask(session="c").decision.startswith("middle")
    assert [call.model for call in shunt.await_events(Call, 1, "c")] == ["middle"]


@pytest.mark.parametrize("dialect", PATHS)
def test_a_stream_that_dies_after_content_ends_in_an_error_and_is_not_sent_again(shunt, provider, dialect):
    server = shunt.serve()
    for fault in ("cut", "eof", "garbage"):
        provider.script = lambda seen, fault=fault: Reply("Half an answer", pace=0.02, **{fault: True})
        last_event = server.ask(fault, dialect=dialect, stream=True).raw.strip().split(b"\n\n")[-1]
        assert (b"response.failed" if dialect == "responses" else b'"error"') in last_event
    assert models(provider) == ["small"] * 3
    assert [(call.ending, call.cost_usd) for call in shunt.await_events(Call, 3)] == [("outage", None)] * 3


def test_overflow_moves_to_a_model_that_fits_or_is_told_in_the_words_that_compact(shunt, provider):
    shunt.set_pool(
        ["chat"], small={"context_window": 9000}, middle={"context_window": 9000}, large={"context_window": 10_000}
    )
    provider.policy.traits = {"small": Traits(context_window=500), "large": Traits(context_window=1500)}
    server = shunt.serve()

    assert server.ask("word " * 800, session="s").decision == "large; reason=overflow"
    too_long = server.ask("word " * 2000, session="s")
    assert (too_long.status, "prompt is too long" in too_long.json["error"]["message"]) == (400, True)
    for_codex = server.ask("word " * 2000, session="s", dialect="responses", stream=True).raw
    assert b"response.failed" in for_codex and b"context_length_exceeded" in for_codex
    assert "middle" not in models(provider)


def test_silence_is_bridged_by_pings_and_a_late_error_comes_in_band(shunt, provider):
    shunt.set_router(upstream={"ping_seconds": 0.05})
    server = shunt.serve()

    def answer_to(late, dialect="messages", **fields):
        """The model stays silent until the agent has heard from Shunt."""
        heard = threading.Event()
        provider.script = lambda seen: late if heard.wait(30) else Reply("No ping came.")
        with closing(server.connect()) as connection:
            headers = {"Content-Type": "application/json", "anthropic-version": "2023-06-01"}
            connection.request("POST", PATHS[dialect], json.dumps(request_in(dialect, stream=True, **fields)), headers)
            response = connection.getresponse()
            heard.set()
            return response.status, response.read()

    for dialect, ping in (("messages", b"event: ping"), ("chat", b":"), ("responses", b"event: keepalive\ndata: ")):
        _, raw = answer_to(Reply("Late"), dialect)
        assert raw.startswith(ping) and b"Late" in raw

    for late in (Reply("No.", status=400), Reply("x", error=True, after=0)):
        status, raw = answer_to(late, text="Pinned", model="pin/small")
        assert (status, raw.count(b"event: error")) == (200, 1)


def test_an_error_under_status_200_is_taken_for_what_it_says(shunt, provider):
    shunt.set_pool(middle=None, large=None)
    provider.script = lambda seen: Reply(body={"error": {"code": "context_length_exceeded", "message": "Too long."}})
    assert (shunt.serve().ask(dialect="chat").status, len(provider.requests)) == (400, 1)


def test_another_models_reasoning_is_dropped_when_the_provider_refuses_it(shunt, provider):
    thought = {"type": "thinking", "thinking": "Hm.", "signature": "Zm9yZWlnbg=="}
    history = [
        {"role": "user", "content": "Hello"},
        {"role": "assistant", "content": [thought, {"type": "text", "text": "Hi"}]},
        {"role": "user", "content": "More"},
    ]
    server = shunt.serve()
    assert [server.ask(messages=history).status for _ in range(2)] == [200, 200]
    assert [seen.refusal is None for seen in provider.requests] == [False, True, True]


def test_budgets_stop_each_agent_with_its_own_status_across_processes(shunt, provider):
    shunt.set_router(budget={"max_session_usd": 1, "max_daily_usd": 2.5})
    provider.script = lambda seen: Reply("Ok", usage=Usage(1_000_000, 0))
    server = shunt.serve()
    claude, codex = {"X-Claude-Code-Session-Id": "a"}, {"originator": "codex_exec", "session-id": "b"}

    assert [server.ask(headers=claude).status for _ in range(2)] == [200, 402]
    assert [server.ask(dialect="responses", headers=codex).status for _ in range(2)] == [200, 400]
    assert "max_session_usd" in server.ask(headers=claude).json["error"]["message"]
    assert server.ask(session="c").status == 200
    assert server.ask(session="d").status == 402
    shunt.await_events(Call, 3)
    assert "max_daily_usd" in shunt.start().ask(session="e").json["error"]["message"]
    assert len(provider.requests) == 3


@pytest.mark.parametrize("limit", ["max_session_usd", "max_daily_usd"])
def test_parallel_calls_cannot_pass_a_budget_by_more_than_one_call(shunt, provider, limit):
    shunt.set_router(budget={limit: 2.5})
    provider.script = lambda seen: Reply("Ok", usage=Usage(1_000_000, 0), delay=0.1)
    server = shunt.serve()
    with ThreadPoolExecutor(40) as threads:
        statuses = list(threads.map(lambda _: server.ask(session="s").status, range(40)))
    assert (statuses.count(200), statuses.count(402)) == (3, 37)


def test_what_a_cut_stream_reported_counts_toward_the_budget_and_its_cost_stays_unknown(shunt, provider):
    shunt.set_router(budget={"max_daily_usd": 1})
    provider.script = lambda seen: Reply("Half an answer", usage=Usage(1_000_000, 5), pace=0.02, cut=True)
    server = shunt.serve()
    assert [server.ask(str(number), stream=True).status for number in range(3)] == [200, 402, 402]
    assert shunt.start().ask("In another process").status == 402
    assert [call.cost_usd for call in shunt.events(Call)] == [None]
