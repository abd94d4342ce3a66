"""Fitting a request to the routed model when agent and provider share a dialect."""

import json

import pytest

from shunt.errors import BadInput
from shunt.pool import Model, Provider, Quirks
from shunt.wire.body import Body
from shunt.wire.exchange import choose_dialect, prepare_count
from tests.wire.helpers import (
    DIALECTS,
    HISTORY,
    IMAGE,
    MARKER,
    PNG,
    assistant,
    exchange,
    request,
    round_of,
    sent,
    target,
    text,
    tool_result,
    tool_use,
    user,
)

OLD = {"efforts": (), "thinking": ("enabled", "disabled"), "system_messages": False, "max_output_tokens": 8192}
NEW = {"efforts": ("low", "medium", "high", "max"), "thinking": ("adaptive",)}
BETAS = (
    "claude-code-20250219,per-turn-control-2026-07-01,effort-2025-11-24,context-management-2025-06-27,future-2099-01-01"
)
CLEAR_THINKING = {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]}


def effort_message(effort, *content):
    return {"role": "system", "content": list(content), "output_config": {"effort": effort}}


def thinking_request(*history, **fields):
    settings = {"max_tokens": 64000, "thinking": {"type": "adaptive"}, "output_config": {"effort": "high"}}
    return request("messages", *history, **settings | fields)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_only_the_model_changes_and_everything_else_keeps_its_bytes(dialect):
    history = b'[ {"role":"system", "content":[{"type":"from_2099","n":1.10,"s":"\\u00e9"}]} ]'
    data = b'{"model":"auto","%b":%b,"from_2099":{ "a": 1e2 }}' % (HISTORY[dialect].encode(), history)
    headers = {"anthropic-beta": "future-2099-01-01, other", "x-unknown": "1"}
    passage = exchange(dialect, data, dialect, headers)
    assert passage.body == data.replace(b"auto", b"routed")
    assert passage.headers == headers


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_request_that_already_suits_the_model_is_sent_as_it_came(dialect):
    data = json.dumps(request(dialect, model="routed", stream=False), indent=2).encode()
    assert exchange(dialect, data, dialect).body == data


def test_thinking_and_effort_go_with_their_betas_for_a_model_that_lacks_them():
    asked = thinking_request(
        user("a"), effort_message("high", text("env", cache_control=MARKER)), effort_message("low")
    )
    passage = exchange("messages", asked, target("messages", **OLD), {"anthropic-beta": BETAS})
    body = json.loads(passage.body)
    assert "output_config" not in body
    assert (body["max_tokens"], body["thinking"]) == (8192, {"type": "enabled", "budget_tokens": 2048})
    assert body["messages"][1:] == [user([text("<system-reminder>\nenv\n</system-reminder>", cache_control=MARKER)])]
    assert passage.headers["anthropic-beta"] == "claude-code-20250219,context-management-2025-06-27,future-2099-01-01"
    assert passage.effort is None


def test_what_depends_on_thinking_goes_when_thinking_does():
    asked = thinking_request(context_management=CLEAR_THINKING)
    passage = exchange("messages", asked, target("messages", thinking=()), {"anthropic-beta": BETAS})
    assert not {"thinking", "context_management"} & json.loads(passage.body).keys()
    assert "context-management" not in passage.headers["anthropic-beta"]


def test_a_refused_beta_takes_its_field_with_it():
    to = target("messages", refused_betas=("dangerous-tool-use",))
    passage = exchange(
        "messages", request("messages", safeguards=[]), to, {"anthropic-beta": "dangerous-tool-use-2026-09-03"}
    )
    assert (b"safeguards" in passage.body, passage.headers) == (False, {})


@pytest.mark.parametrize(
    ("thinking", "capabilities", "fitted"),
    [
        ({"type": "enabled", "budget_tokens": 31999}, NEW, {"type": "adaptive"}),
        ({"type": "enabled", "budget_tokens": 31999}, OLD, {"type": "enabled", "budget_tokens": 8191}),
        ({"type": "enabled", "budget_tokens": 31999}, {"max_output_tokens": 1000}, None),
        ({"type": "disabled"}, NEW, None),
        ({"type": "adaptive", "display": "omitted"}, NEW, {"type": "adaptive", "display": "omitted"}),
    ],
)
def test_thinking_becomes_the_kind_that_the_model_takes(thinking, capabilities, fitted):
    assert (
        sent("messages", thinking_request(thinking=thinking), target("messages", **capabilities)).get("thinking")
        == fitted
    )


def test_a_routes_effort_overrides_the_effort_on_every_message():
    passage = exchange(
        "messages", thinking_request(user("a"), effort_message("max")), target("messages", effort="low", **NEW)
    )
    body = json.loads(passage.body)
    assert body["output_config"] == body["messages"][1]["output_config"] == {"effort": "low"}
    assert passage.effort == "low"


def test_the_agents_change_of_effort_stays_on_its_message_or_moves_to_the_top():
    asked = thinking_request(user("a"), effort_message("xhigh"))
    passage = exchange("messages", asked, target("messages", **NEW))
    assert (json.loads(passage.body)["output_config"], passage.effort) == ({"effort": "high"}, "max")
    body = sent("messages", asked, target("messages", message_effort=False, **NEW))
    assert (body["output_config"], body["messages"]) == ({"effort": "max"}, [user("a")])


def test_a_routes_effort_overrides_a_configuration_update():
    update = {"type": "configuration_update", "reasoning": {"effort": "high"}}
    asked = request("responses", user("a"), update)
    body = sent("responses", asked, target("responses", effort="low", message_effort=True))
    assert body["reasoning"] == body["input"][1]["reasoning"] == {"effort": "low"}
    body = sent("responses", asked, target("responses"))
    assert (body["reasoning"], body["input"]) == ({"effort": "high"}, [user("a")])


def test_sampling_prefill_and_forced_calls_are_put_another_way_where_refused():
    to = target("messages", sampling=False, prefill=False, forced_tool_choice=False)
    choice = {"type": "tool", "name": "read"}
    asked = request("messages", user("a"), assistant(text("{")), temperature=0, top_k=3, system="s", tool_choice=choice)
    body = sent("messages", asked, to)
    assert not {"temperature", "top_k"} & body.keys()
    assert (body["messages"][-1]["role"], body["tool_choice"]) == ("user", {"type": "auto"})
    assert body["system"] == [text("s"), text("You must reply by calling the tool read.")]


def test_the_output_limit_is_clamped_both_ways_under_the_providers_name():
    to = target("chat", max_output_tokens=8192, quirks={"chat_limit_field": "max_completion_tokens"})
    for agent in ("chat", "messages"):
        body = sent(agent, request(agent, max_tokens=64000), to)
        assert (body["max_completion_tokens"], "max_tokens" in body) == (8192, False)
    assert sent("messages", request("messages", max_tokens=1), "responses")["max_output_tokens"] == 16
    assert sent("chat", request("chat", max_tokens=32000), target("chat", context_window=8000))["max_tokens"] == 4000


def test_the_attribution_line_stays_first_and_alone_unless_the_provider_has_no_use_for_it():
    system = [text("x-anthropic-billing-header: cch=00001;"), text("rules")]
    asked = request("messages", system=system)
    assert sent("messages", asked, "messages")["system"] == system
    assert sent("messages", asked, target("messages", quirks={"drop_attribution": True}))["system"] == system[1:]


def test_after_a_move_foreign_reasoning_goes_and_foreign_ids_are_made_safe():
    thinking = {"type": "thinking", "thinking": "", "signature": "c2ln"}
    history = [user("a"), assistant(thinking, tool_use("functions.grep:3")), user([tool_result("functions.grep:3")])]
    assert sent("messages", request("messages", *history), "messages")["messages"] == history
    _, said, answer = sent("messages", request("messages", *history), target("messages", moved=True))["messages"]
    (call,) = said["content"]
    assert call["id"] == answer["content"][0]["tool_use_id"] == "shunt-ZnVuY3Rpb25zLmdyZXA6Mw"


def test_stateless_reasoning_is_asked_for_kept_and_never_sent_as_a_bare_id():
    sealed = {"type": "reasoning", "id": "rs_1", "encrypted_content": "e1", "summary": []}
    bare = {"type": "reasoning", "id": "rs_2", "summary": []}
    asked = request("responses", user("a"), sealed, bare, store=False, reasoning={"effort": "low"})
    body = sent("responses", asked, "responses")
    assert (body["input"][1:], body["include"]) == ([sealed], ["reasoning.encrypted_content"])
    assert sent("responses", asked | {"store": True}, "responses")["input"][1:] == [sealed, bare]
    assert sent("responses", asked, target("responses", moved=True))["input"] == [user("a")]


def test_chat_quirks_reach_the_history():
    quirks = {"chat_developer_role": False, "chat_reasoning": "required", "chat_fallback_signature": "skip"}
    history = [{"role": "developer", "content": "a"}, *round_of("chat", "x" * 46), {"role": "system", "content": "b"}]
    to = target("chat", quirks=quirks, system_messages=False, moved=True)
    first, said, answer, last = sent("chat", request("chat", *history), to)["messages"]
    assert (first["role"], last["role"], said["reasoning_content"]) == ("system", "user", " ")
    assert said["tool_calls"][0]["extra_content"] == {"google": {"thought_signature": "skip"}}
    assert said["tool_calls"][0]["id"] == answer["tool_call_id"]
    assert len(answer["tool_call_id"]) <= 40


def test_a_later_developer_message_becomes_the_users_where_neither_role_is_taken():
    to = target("chat", quirks={"chat_developer_role": False}, system_messages=False)
    messages = sent("chat", request("chat", user("go"), {"role": "developer", "content": "a"}), to)["messages"]
    assert [message["role"] for message in messages] == ["user", "user"]


def test_chat_reasoning_is_dropped_where_it_is_refused_or_signed_by_another_model():
    said = {"role": "assistant", "content": "a", "reasoning_content": "hm", "reasoning_details": [{"signature": "s"}]}
    asked = request("chat", user("go"), said, user("on"))
    targets = (target("chat"), target("chat", moved=True), target("chat", quirks={"chat_reasoning": "refused"}))
    assert [list(sent("chat", asked, to)["messages"][1]) for to in targets] == [list(said)[:n] for n in (4, 3, 2)]


def test_chat_quirks_reach_the_settings():
    quirks = {"chat_thinking_switch": True, "chat_json_schema": False, "chat_stream_usage": False}
    quirks |= {"chat_session_field": "session_id", "chat_cache_marker": True, "refused_fields": ("store",)}
    answer_format = {"type": "json_schema", "json_schema": {"name": "a", "schema": {"type": "object"}}}
    asked = request("chat", reasoning_effort="none", response_format=answer_format, store=True)
    body = sent("chat", asked, target("chat", quirks=quirks))
    assert (body["thinking"], body["response_format"]) == ({"type": "disabled"}, {"type": "json_object"})
    assert body["messages"][0]["content"].endswith('{"type":"object"}')
    assert (len(body["session_id"]), body["cache_control"]) == (32, MARKER)
    assert not {"reasoning_effort", "stream_options", "store"} & body.keys()


def test_an_image_becomes_a_placeholder_for_a_text_only_model():
    asked = request("messages", user("a"), assistant(tool_use("a")), user([tool_result("a", [IMAGE])]))
    for dialect in DIALECTS:
        body = exchange("messages", asked, target(dialect, vision=False)).body
        assert b"An image was left out" in body
        assert PNG.encode() not in body


@pytest.mark.parametrize("to", DIALECTS)
def test_half_a_surrogate_pair_is_replaced_and_whole_pairs_stay(to):
    data = json.dumps(request("messages", user("cut \ud83d, whole \U0001f600, written \\ud83d"))).encode()
    assert "cut \ufffd, whole \U0001f600, written \\\\ud83d" in json.dumps(
        sent("messages", data, to), ensure_ascii=False
    )


def test_a_field_of_the_wrong_type_is_named():
    with pytest.raises(BadInput, match="`max_tokens`"):
        exchange("messages", request("messages", max_tokens="many"), "messages")


def test_chat_with_tools_goes_through_responses_where_chat_refuses_them():
    provider = Provider("p", {"chat": "", "responses": ""}, quirks=Quirks(tools_need_responses=True))
    model = Model("m", provider, "m")
    with_tools, plain = (Body(json.dumps(request("chat", tools=tools)).encode()) for tools in ([{}], []))
    assert [choose_dialect("chat", model, body) for body in (with_tools, plain)] == ["responses", "chat"]
    assert choose_dialect("messages", model, plain) == "responses"


@pytest.mark.parametrize("core_only", [(), ("messages",)])
def test_counting_tokens_names_the_routed_model_and_no_limit(core_only):
    body = Body(json.dumps({"model": "auto", "messages": [user("x")]}).encode())
    counted = json.loads(prepare_count(body, {}, target("messages", quirks={"core_only": core_only}))[0])
    assert (counted["model"], "max_tokens" in counted) == ("routed", False)
