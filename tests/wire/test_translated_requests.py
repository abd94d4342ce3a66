import json

import pytest

from shunt.errors import BadInput
from shunt.wire.wording import TOOL_FAILED
from tests.wire.helpers import (
    DIALECTS,
    HISTORY,
    IMAGE,
    MARKER,
    PNG,
    SCHEMA,
    TRANSLATIONS,
    assistant,
    exchange,
    request,
    round_of,
    sent,
    target,
    text,
    tool,
    tool_result,
    tool_use,
    user,
)

IMAGE_URL = f"data:image/png;base64,{PNG}"
PDF = "JVBERi0xLjQK"
PDF_URL = f"data:application/pdf;base64,{PDF}"
MEDIA = {
    "messages": [
        IMAGE,
        {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": PDF}},
    ],
    "chat": [
        {"type": "image_url", "image_url": {"url": IMAGE_URL}},
        {"type": "file", "file": {"filename": "document.pdf", "file_data": PDF_URL}},
    ],
    "responses": [
        {"type": "input_image", "image_url": IMAGE_URL, "detail": "auto"},
        {"type": "input_file", "filename": "document.pdf", "file_data": PDF_URL},
    ],
}
CLOSED = SCHEMA | {"required": ["path"], "additionalProperties": False}
DESCRIBED = {"name": "answer", "schema": CLOSED, "strict": True}
SETTINGS = {
    "messages": {
        "max_tokens": 500,
        "tool_choice": {"type": "tool", "name": "read", "disable_parallel_tool_use": True},
        "output_config": {"effort": "high", "format": {"type": "json_schema", "schema": CLOSED}},
    },
    "chat": {
        "max_tokens": 500,
        "tool_choice": {"type": "function", "function": {"name": "read"}},
        "parallel_tool_calls": False,
        "reasoning_effort": "high",
        "response_format": {"type": "json_schema", "json_schema": DESCRIBED},
    },
    "responses": {
        "max_output_tokens": 500,
        "tool_choice": {"type": "function", "name": "read"},
        "parallel_tool_calls": False,
        "reasoning": {"effort": "high"},
        "text": {"format": {"type": "json_schema", **DESCRIBED}},
    },
}


@pytest.mark.parametrize(("agent", "to"), TRANSLATIONS)
def test_settings_are_carried(agent, to):
    body = sent(agent, request(agent, temperature=0.5, **SETTINGS[agent]), to)
    assert {name: body.get(name) for name in SETTINGS[to]} == SETTINGS[to]
    assert body["temperature"] == 0.5


@pytest.mark.parametrize(("agent", "to"), TRANSLATIONS)
def test_images_and_documents_are_carried(agent, to):
    body = sent(agent, request(agent, user(MEDIA[agent])), target(to, quirks={"chat_files": True}))
    assert (body.get("messages") or body["input"])[0]["content"] == MEDIA[to]


def test_a_document_that_the_provider_cannot_take_leaves_a_placeholder():
    assert (
        "A document was left out"
        in sent("messages", request("messages", user(MEDIA["messages"][1:])), "chat")["messages"][0]["content"]
    )


def test_an_image_in_a_tool_result_follows_all_the_results_in_chat():
    results = user([tool_result("a", [text("shot"), IMAGE]), tool_result("b", "no such file", is_error=True)])
    asked = request("messages", user("go"), assistant(tool_use("a"), tool_use("b")), results)
    first, second, image = sent("messages", asked, "chat")["messages"][2:]
    assert (first["role"], first["content"][:4], second["content"]) == ("tool", "shot", "Error: no such file")
    assert image == user(MEDIA["chat"][:1])
    assert sent("messages", asked, "responses")["input"][3]["output"][1] == MEDIA["responses"][0]


def test_every_call_gets_one_result_directly_after_it():
    call, answer = round_of("responses", "a")
    history = [
        user("go"),
        call,
        round_of("responses", "lost")[0],
        user("wait"),
        answer,
        round_of("responses", "stray", output="extra")[1],
    ]
    messages = sent("responses", request("responses", *history), "chat")["messages"]
    assert [(message["role"], message.get("tool_call_id")) for message in messages[1:4]] == [
        ("assistant", None),
        ("tool", "a"),
        ("tool", "lost"),
    ]
    assert messages[4:] == [user("wait"), user("extra")]


def test_results_come_in_the_order_of_their_calls():
    history = [user("go"), assistant(tool_use("a"), tool_use("b")), user([tool_result("b"), tool_result("a")])]
    results = sent("messages", request("messages", *history), "chat")["messages"][2:]
    assert [result["tool_call_id"] for result in results] == ["a", "b"]


def test_an_id_that_is_reused_in_a_later_turn_is_made_distinct():
    history = [user("go"), *round_of("chat", "call_0"), *round_of("chat", "call_0")]
    blocks = [message["content"][0] for message in sent("chat", request("chat", *history), "messages")["messages"][1:]]
    assert blocks[0]["id"] == blocks[1]["tool_use_id"] != blocks[2]["id"] == blocks[3]["tool_use_id"]


def test_a_long_call_id_is_shortened_alike_on_the_call_and_its_result():
    _, said, answer = sent("messages", request("messages", user("go"), *round_of("messages", "x" * 46)), "chat")[
        "messages"
    ]
    assert said["tool_calls"][0]["id"] == answer["tool_call_id"]
    assert len(answer["tool_call_id"]) <= 40


def test_long_tool_names_stay_distinct_and_agree_in_tools_history_and_choice():
    names = ["mcp__" + "x" * 74 + letter for letter in "ab"]
    fields = {"tools": [tool("messages", name) for name in names], "tool_choice": {"type": "tool", "name": names[1]}}
    body = sent(
        "messages", request("messages", user("go"), *round_of("messages", "a", names[1]), **fields), "responses"
    )
    first, second = (declared["name"] for declared in body["tools"])
    assert first != second == body["tool_choice"]["name"] == body["input"][1]["name"]
    assert len(second) == 64


@pytest.mark.parametrize("to", ["chat", "responses"])
def test_the_attribution_line_and_the_agents_own_fields_stay_behind(to):
    def translated(number):
        system = [text(f"x-anthropic-billing-header: cch={number};"), text("rules")]
        asked = request("messages", system=system, safeguards=[{"cwd": "/home/dev"}], metadata={"user_id": "me"})
        return exchange("messages", asked, to, {"anthropic-beta": "a", "x-claude-code-session-id": "s"})

    assert translated(1).body == translated(2).body
    assert b"/home/dev" not in translated(1).body
    assert translated(1).headers.keys() == {"content-type", "accept"}


def test_a_system_message_keeps_its_place():
    asked = request("messages", user("a"), assistant(text("b")), user("c"), {"role": "system", "content": "reminder"})
    assert sent("messages", asked, "chat")["messages"][3] == user("<system-reminder>\nreminder\n</system-reminder>")
    assert sent("messages", asked, target("chat", system_messages=True))["messages"][3]["role"] == "system"
    assert sent("messages", asked, "responses")["input"][3]["role"] == "developer"


def test_a_client_that_sets_no_cache_markers_gets_caching_on_messages():
    body = sent("chat", request("chat", {"role": "system", "content": "rules"}, user("a")), "messages")
    assert body["cache_control"] == body["system"][0]["cache_control"] == MARKER


def test_the_last_four_cache_markers_are_kept_wherever_they_are():
    said, answer = round_of("chat", "a")
    history = [*(user([text("a", cache_control=MARKER)]) for _ in range(5)), said, answer | {"cache_control": MARKER}]
    body = sent("chat", request("chat", *history), "messages")
    assert json.dumps(body).count("cache_control") == 4
    assert body["messages"][-1]["content"][0]["cache_control"] == MARKER


def test_the_cache_key_is_the_clients_or_else_the_sessions():
    def key(session, *history, **fields):
        return sent("chat", request("chat", *history, **fields), target("responses", session=session))[
            "prompt_cache_key"
        ]

    assert key("one") == key("one", user("a"), user("b")) != key("two")
    assert key("one", prompt_cache_key="k") == "k"


def test_reasoning_text_is_replayed_by_the_providers_rule():
    thinking = {"type": "thinking", "thinking": "look first", "signature": "foreign"}
    asked = request("messages", user("go"), assistant(thinking, tool_use("a")), user([tool_result("a")]))
    said = [
        sent("messages", asked, target("chat", quirks={"chat_reasoning": rule}))["messages"][1]
        for rule in ("required", "returned")
    ]
    assert [message.get("reasoning_content") for message in said] == ["look first", None]


def test_unsigned_reasoning_and_blank_text_never_reach_messages():
    said, answer = round_of("chat", "never-seen", output="")
    asked = request("chat", said | {"reasoning_content": "hm", "content": " "}, answer)
    opening, said, answer = sent("chat", asked, "messages")["messages"]
    assert (opening["role"], [block["type"] for block in said["content"]]) == ("user", ["tool_use"])
    assert answer["content"][0]["content"] == "(no output)"


def test_a_schema_is_fitted_to_the_subset_that_the_vendor_enforces():
    loose = {"type": "object", "properties": {"minLength": {"type": "string", "maxLength": 9}}}
    asked = request("responses", text={"format": {"type": "json_schema", "name": "a", "schema": loose}})
    assert sent("responses", asked, "messages")["output_config"]["format"]["schema"] == {
        "type": "object",
        "properties": {"minLength": {"type": "string", "description": '{"maxLength":9}'}},
        "additionalProperties": False,
    }
    assert sent("responses", asked, "chat")["response_format"]["json_schema"]["strict"] is False


def test_tools_that_arrive_during_the_conversation_are_offered():
    search = {"type": "tool_search", "execution": "client", "description": "Finds tools.", "parameters": SCHEMA}
    call = {"type": "tool_search_call", "call_id": "s", "execution": "client", "arguments": {"query": "db"}}
    found = {"type": "tool_search_output", "call_id": "s", "tools": [tool("responses", "query")]}
    body = sent(
        "responses", request("responses", user("go"), call, found, tools=[search, {"type": "web_search"}]), "chat"
    )
    assert [declared["function"]["name"] for declared in body["tools"]] == ["tool_search", "query"]
    assert body["messages"][2]["tool_call_id"] == "s"

    addition = {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": tool("messages", "late")}}
    asked = request("messages", user("go"), {"role": "system", "content": [addition]})
    for to in (target("responses"), target("messages", system_messages=False)):
        assert [declared["name"] for declared in sent("messages", asked, to)["tools"]] == ["read", "late"]


@pytest.mark.parametrize(
    ("agent", "fields", "remedy"),
    [
        ("responses", {"previous_response_id": "resp_1"}, "whole conversation"),
        ("responses", {"input": [{"type": "item_reference", "id": "a"}]}, "whole conversation"),
        ("responses", {"input": [{"type": "compaction_trigger"}]}, "model_provider"),
        ("responses", {"input": [user([{"type": "input_image", "file_id": "f"}])]}, "inline"),
        ("responses", {"tool_choice": {"type": "web_search"}}, "own functions"),
        ("chat", {"n": 2}, "one request for each"),
        ("chat", {"messages": [user([{"type": "input_audio"}])]}, "transcript"),
        ("messages", {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, "runs locally"),
        ("messages", {"messages": None}, "no `messages`"),
    ],
)
def test_what_cannot_be_carried_is_refused_with_a_remedy(agent, fields, remedy):
    for to in set(DIALECTS) - {agent}:
        with pytest.raises(BadInput, match=remedy):
            exchange(agent, request(agent, **fields), to)


def output_in(dialect, body):
    last = body[HISTORY[dialect]][-1]
    if dialect != "messages":
        return last["content" if dialect == "chat" else "output"]
    content = last["content"][0]["content"]
    return content if isinstance(content, str) else "".join(block["text"] for block in content)


@pytest.mark.parametrize(("agent", "to"), TRANSLATIONS)
@pytest.mark.parametrize("output", ['\n\t 1→say("a\\b") 😀\n', "→ first", '"', "", " \n", "\u2003\r"])
@pytest.mark.parametrize("escaped", [True, False])
def test_a_tool_result_keeps_its_text_however_it_is_written(agent, to, output, escaped):
    asked = json.dumps(request(agent, user("go"), *round_of(agent, "a", output=output)), ensure_ascii=escaped)
    is_said = output.strip() if to == "messages" else output
    assert output_in(to, sent(agent, asked.encode(), to)) == (output if is_said else "(no output)")


@pytest.mark.parametrize("to", ["chat", "responses"])
def test_a_failed_tool_result_says_so_where_there_is_no_flag(to):
    history = [user("go"), assistant(tool_use("a")), user([tool_result("a", 'no "a"', is_error=True)])]
    assert output_in(to, sent("messages", request("messages", *history), to)) == f'{TOOL_FAILED}no "a"'


@pytest.mark.parametrize(("agent", "to"), TRANSLATIONS)
def test_a_tool_result_of_no_known_shape_is_refused(agent, to):
    with pytest.raises(BadInput, match="Cannot read"):
        exchange(agent, request(agent, user("go"), *round_of(agent, "a", output=7)), to)
