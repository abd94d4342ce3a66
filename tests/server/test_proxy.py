import gzip
import json
import socket
import threading

import anthropic
import openai
import pytest

from shunt.events import Call, Decision, Signal
from shunt.pool import Usage
from tests.support.provider import Reply, ToolUse, Traits
from tests.support.sdks import sdk_answers
from tests.support.shunt import PATHS, eventually, request_in

HELLO = [{"role": "user", "content": "Hello"}]


@pytest.mark.parametrize("dialects", [PATHS, ["messages"], ["chat"], ["responses"]], ids=lambda each: "+".join(each))
def test_the_official_sdks_work_streamed_and_not_and_every_call_is_priced(shunt, provider, dialects):
    shunt.set_pool(dialects)
    provider.script = lambda seen: Reply("Hi there.", usage=Usage(1000, 200))

    assert list(sdk_answers(shunt.serve().url)) == ["Hi there."] * 6

    assert {seen.dialect for seen in provider.requests} == set(dialects)
    calls = shunt.await_events(Call, 6)
    assert {(call.model, call.ending, call.usage, call.cost_source) for call in calls} == {
        ("small", "completed", Usage(1000, 200), "list_price")
    }
    assert [call.cost_usd for call in calls] == pytest.approx([0.002] * 6)


def test_in_the_same_dialect_only_the_model_changes_and_headers_pass_both_ways(shunt, provider):
    provider.policy.traits = {"small": Traits(extra_fields=("future",))}
    provider.script = lambda seen: Reply(
        "Hi",
        headers={"anthropic-ratelimit-unified-status": "allowed", "openai-model": "small", "Set-Cookie": "a=b"},
    )
    body = b'{"model":"auto","future":{"z": 1.50, "a":"\\u00e9"},"max_tokens":9,'
    body += b'"messages":[{"role":"user", "content":"Hi"}]}'
    headers = {"anthropic-beta": "future-2099-01-01", "X-Unknown": "kept", "X-Shunt-Session-Id": "s", "Cookie": "c=d"}

    answer = shunt.start().send("POST", "/v1/messages?beta=true", body, headers)

    seen = provider.requests[0]
    assert seen.raw == body.replace(b'"auto"', b'"small"')
    assert (seen.path, seen.query) == ("/v1/messages", "beta=true")
    assert (seen.headers["anthropic-beta"], seen.headers["x-unknown"]) == ("future-2099-01-01", "kept")
    assert not {"cookie", "x-shunt-session-id"} & set(seen.headers)
    assert answer.headers["anthropic-ratelimit-unified-status"] == "allowed"
    assert (answer.headers["openai-model"], answer.headers["Set-Cookie"]) == (None, None)
    assert (answer.session, answer.decision) == ("s", "small; reason=ladder")


def test_cost_is_the_providers_figure_else_the_list_price_else_unknown(shunt, provider):
    shunt.set_pool(large={"pricing": None})
    server = shunt.serve()
    cases = [("auto", Reply("a", cost=0.5)), ("auto", Reply("a", no_usage=True)), ("pin/large", Reply("a"))]
    for number, (model, reply) in enumerate(cases):
        provider.script = lambda seen, reply=reply: reply
        server.ask(dialect="chat", session=f"s{number}", model=model)

    calls = shunt.await_events(Call, 3)
    assert [(call.cost_usd, call.cost_source) for call in calls] == [(0.5, "provider"), (None, None), (None, None)]
    assert server.send("GET", "/admin/loop-health").json["cost"]["n_cost_unknown"] == 2


def test_tool_errors_and_stop_reasons_are_signals_in_every_dialect(shunt, provider):
    provider.script = lambda seen: Reply("cut", stop="length")
    use = {"type": "tool_use", "id": "t1", "name": "run", "input": {}}
    function = {"name": "run", "arguments": "{}"}
    histories = {
        "messages": [
            {"role": "assistant", "content": [use]},
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": "t1", "is_error": True, "content": "no"}],
            },
        ],
        "chat": [
            {"role": "assistant", "tool_calls": [{"id": "t1", "type": "function", "function": function}]},
            {"role": "tool", "tool_call_id": "t1", "content": "Error: no such file"},
        ],
        "responses": [
            {"type": "function_call", "call_id": "t1", **function},
            {"type": "function_call_output", "call_id": "t1", "output": "Process exited with code 2"},
        ],
    }
    server = shunt.serve()
    for dialect, history in histories.items():
        field = "input" if dialect == "responses" else "messages"
        assert server.ask(dialect=dialect, session=dialect, **{field: HELLO + history}).status == 200

    signals = {(signal.session_id, signal.kind) for signal in shunt.await_events(Signal, 6)}
    assert signals == {(dialect, kind) for dialect in PATHS for kind in ("tool_error", "length")}


def test_an_agent_that_hangs_up_ends_the_upstream_call(shunt, provider):
    provider.script = lambda seen: Reply("Thinking it over", stall=True)
    connection = shunt.serve().connect()
    body = json.dumps(request_in("chat", stream=True))
    connection.request("POST", PATHS["chat"], body, {"Content-Type": "application/json"})
    response = connection.getresponse()
    assert response.read1().startswith(b"data:")

    response.close()
    connection.close()

    assert provider.requests[0].hung_up.wait(10)
    assert [(call.ending, call.cost_usd) for call in shunt.await_events(Call)] == [("cancelled", None)]


@pytest.mark.parametrize("compress", [False, True])
def test_a_stream_far_larger_than_the_buffers_arrives_whole(shunt, provider, compress):
    event = b'data: {"choices":[{"index":0,"delta":{"content":"%b"}}]}\n\n' % (b"word " * 2000)
    stream = event * 1000 + b"data: [DONE]\n\n"
    headers = {"Content-Type": "text/event-stream"} | ({"Content-Encoding": "gzip"} if compress else {})
    provider.script = lambda seen: Reply(body=gzip.compress(stream) if compress else stream, headers=headers)
    assert shunt.serve().ask(dialect="chat", stream=True).raw == stream


def test_counting_tokens_asks_the_provider_or_estimates_and_opens_no_session(shunt, provider):
    shunt.set_pool(["chat"])
    tool = {"name": "big", "description": "word " * 2000, "input_schema": {"type": "object"}}
    server = shunt.serve()
    bare, with_tool = (
        server.send("POST", "/v1/messages/count_tokens", {"model": "auto", "messages": HELLO} | extra).json
        for extra in ({}, {"tools": [tool]})
    )
    assert with_tool["input_tokens"] > bare["input_tokens"] + 2000
    assert provider.requests == []

    shunt.set_pool(["messages"])
    assert shunt.serve().send("POST", "/v1/messages/count_tokens", {"model": "auto", "messages": HELLO}).status == 200
    assert [(seen.path, seen.model) for seen in provider.requests] == [("/v1/messages/count_tokens", "small")]
    assert shunt.invoke_json("sessions") in ([], {"sessions": []})


def test_the_side_doors_that_agents_try(shunt):
    server = shunt.serve()
    listed = openai.OpenAI(base_url=f"{server.url}/v1", api_key="dummy").models.list()
    assert [model.id for model in listed] == ["auto", "pin/small", "pin/middle", "pin/large"]
    assert next(iter(anthropic.Anthropic(base_url=server.url, api_key="dummy").models.list())).id == "auto"
    assert server.send("GET", "/v1/responses", headers={"Upgrade": "websocket"}).status == 426
    assert server.send("HEAD", "/api/hello").status == 404
    assert "ends in /v1" in server.send("POST", "/chat/completions", {}).json["error"]["message"]


def test_bad_requests_get_one_clear_message_in_their_dialect_and_leave_nothing(shunt, provider):
    server = shunt.serve()
    for dialect, path in PATHS.items():
        for body, cause in [(b'{"model": ', "not a JSON object"), (b"[]", "not a JSON object"), (b'{"model":3}', "`m")]:
            answer = server.send("POST", path, body)
            assert (answer.status, answer.json.get("type")) == (400, "error" if dialect == "messages" else None)
            assert cause in answer.json["error"]["message"]
        huge = server.send("POST", path, b"", {"Content-Length": str(65 * 2**20)})
        assert (huge.status, "64 MB" in huge.json["error"]["message"]) == (413, True)
    assert "X-Shunt-Session-Id" in server.ask(session="bench:1").json["error"]["message"]
    assert "X-Shunt-Session-Id" in server.ask(session="calibration:1").json["error"]["message"]

    assert server.ask("cut \ud83d").status == 200
    assert [seen.texts for seen in provider.requests] == [["cut \ufffd"]]
    assert len(shunt.events(Decision)) == 1


def test_a_busy_port_a_bad_config_and_an_open_host_each_stop_the_start_with_one_message(shunt):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        busy = shunt.run("start", "--port", str(taken.getsockname()[1]))
    exposed = shunt.run("start", "--host", "0.0.0.0", "--port", "0")
    unverifiable = shunt.run("start", "--port", "0", "--work-dir", str(shunt.cwd))
    shunt.set_router(stratgy="knn")
    misspelt = shunt.run("start", "--port", "0")

    causes = [(busy, "is in use"), (exposed, "SHUNT_TOKEN"), (unverifiable, "git"), (misspelt, "strategy")]
    for done, cause in causes:
        assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
        assert cause in done.stderr


def test_sigterm_lets_a_stream_finish(shunt, provider):
    provider.script = lambda seen: Reply("one two three four five six", calls=[ToolUse("run")], pace=0.1)
    server, answers = shunt.start(), []
    asking = threading.Thread(target=lambda: answers.append(server.ask(stream=True)))
    asking.start()
    eventually(lambda: provider.requests)

    assert server.stop() == 0

    asking.join()
    assert answers[0].raw.rstrip().endswith(b'"message_stop"}')
    assert [call.ending for call in shunt.events(Call)] == ["completed"]
