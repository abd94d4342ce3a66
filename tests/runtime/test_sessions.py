import signal
from concurrent.futures import ThreadPoolExecutor

from shunt.events import Call, Decision, Fact, SessionClosed, SessionOpened
from tests.support.judges import judging
from tests.support.provider import Reply
from tests.support.shunt import eventually

CLAUDE = {"X-Claude-Code-Session-Id": "s"}
TOOLS = [{"name": "Bash", "input_schema": {"type": "object"}}]


def talk(*prompts):
    messages = [
        {"role": role, "content": text} for prompt in prompts for role, text in (("user", prompt), ("assistant", "Ok."))
    ]
    return messages[:-1]


def escalate(shunt, server):
    for name in ("first", "second"):
        server.ask(session=name)
        assert shunt.invoke("flag", name, "bad").returncode == 0


def test_a_plain_clients_conversations_are_sessions_of_their_own(shunt):
    server = shunt.serve()
    first, other = server.ask("Task one").session, server.ask("Task two").session
    assert server.ask(messages=talk("Task one", "More")).session == first != other

    stored = server.ask("Task three", dialect="responses")
    assert server.ask("More", dialect="responses", previous_response_id=stored.json["id"]).session == stored.session
    assert [call.turn for call in shunt.await_events(Call, 2, first)] == [1, 2]
    assert len(shunt.events(Decision)) == 3


def test_a_route_survives_a_crash_while_new_sessions_follow_the_new_strategy(shunt):
    before = shunt.start("--strategy", "always_frontier")
    assert before.ask(session="s").decision == "large; reason=always_frontier"
    before.stop(signal.SIGKILL)

    after = shunt.start("--strategy", "always_cheap")
    assert after.ask(session="s", messages=talk("Hello", "More")).decision == "large; reason=always_frontier"
    assert after.ask(session="new").decision == "small; reason=always_cheap"


def test_two_processes_racing_for_one_session_make_one_decision(shunt):
    servers = [shunt.start("--strategy", name) for name in ("always_cheap", "always_frontier")]
    with ThreadPoolExecutor(8) as threads:
        for session in map(str, range(10)):
            answers = threads.map(lambda server, session=session: server.ask(session=session), servers * 4)
            assert len({answer.decision for answer in answers}) == 1
    assert len(shunt.events(Decision)) == 10


def test_titles_side_requests_and_subagents_count_to_the_session_and_make_no_decision(shunt, provider):
    shunt.set_router(strategy="always_frontier")
    server = shunt.serve()
    title = {"format": {"type": "json_schema", "schema": {"type": "object", "properties": {"title": {}}}}}
    subagent = CLAUDE | {"x-claude-code-agent-id": "a1"}

    assert server.ask(headers=CLAUDE, output_config=title).decision == "small; reason=title"
    server.ask(headers=CLAUDE, tools=TOOLS)
    server.ask("Summarise this page", headers=CLAUDE, model="claude-haiku-5-5")
    server.ask("CRITICAL: Respond with TEXT ONLY.", headers=CLAUDE, tools=TOOLS)
    server.ask("Look around", headers=subagent, tools=TOOLS)
    server.ask("Look around", headers=subagent, tools=TOOLS, model="middle")

    assert [(call.kind, call.model, call.turn) for call in shunt.await_events(Call, 6, "s")] == [
        ("title", "small", 0),
        ("main", "large", 1),
        ("side", "large", 1),
        ("compaction", "large", 1),
        ("subagent", "large", 1),
        ("subagent", "middle", 1),
    ]
    assert len(shunt.events(Decision)) == 1


def test_a_skill_opens_a_turn_and_a_task_notification_does_not(shunt):
    server, prompts = shunt.serve(), []
    for number, prompt in enumerate(["Hello", "Base directory for this skill: /x\n\nTidy.", "<task-notification>"]):
        prompts.append(prompt)
        server.ask(headers=CLAUDE | {"x-claude-code-prompt-id": str(number)}, messages=talk(*prompts))
    assert [call.turn for call in shunt.await_events(Call, 3)] == [1, 2, 2]


def test_a_codex_title_and_an_opencode_grandchild_find_their_session(shunt):
    server = shunt.serve()
    server.ask(dialect="responses", headers={"originator": "codex-tui", "session-id": "main"})
    title = {"session-id": "other", "x-codex-turn-metadata": '{"thread_source":"thread_title"}'}
    assert server.ask(dialect="responses", headers=title).session == "main"

    for own, parent in (("root", None), ("child", "root"), ("grandchild", "child")):
        headers = {"x-opencode-session-id": own} | ({"x-parent-session-id": parent} if parent else {})
        assert server.ask(dialect="chat", headers=headers).session == "root"


def test_the_first_name_is_routed_and_a_change_of_name_is_the_users_switch(shunt, provider):
    server = shunt.serve()
    prompts = []

    def turn(model):
        prompts.append(f"Prompt {len(prompts)}")
        return server.ask(session="s", model=model, messages=talk(*prompts))

    assert turn("large").decision == "small; reason=ladder"
    assert turn("large").decision == "small; reason=ladder"
    assert turn("small").decision == "small; reason=ladder"
    assert "small, middle, large" in turn("huge").json["error"]["message"]
    assert turn("middle").decision == "middle; reason=manual"
    assert turn("auto").decision == "small; reason=ladder"

    shunt.await_events(Call, 5)
    routed, manual, _ = shunt.events(Decision)
    assert (routed.propensity, manual.propensity, manual.manual) == (1, None, True)
    assert [(fact.fact, fact.decision_id) for fact in shunt.events(Fact)] == [("manual-switch", routed.decision_id)]
    assert server.ask(session="pinned", model="pin/large").decision == "large; reason=manual"


def test_a_retry_under_an_older_name_is_not_a_switch(shunt, provider):
    server = shunt.serve()
    provider.script = lambda seen: Reply("No.", status=400)
    server.ask(session="s", model="large")
    provider.script = lambda seen: Reply("Ok.")

    assert server.ask(session="s", model="middle").decision == "small; reason=ladder"
    assert server.ask(session="s", model="large", messages=talk("Hello", "More")).decision == "small; reason=ladder"
    assert [call.turn for call in shunt.await_events(Call, 3)] == [1, 1, 2]


def test_repeated_bad_flags_escalate_the_next_session_and_an_open_one_keeps_its_route(shunt):
    server = shunt.serve()
    server.ask(session="open")
    escalate(shunt, server)

    assert server.ask(session="open", messages=talk("Hello", "More")).decision == "small; reason=ladder"
    assert server.ask(session="next").decision == "middle; reason=escalation"


def test_a_closed_session_resumes_on_its_route_unless_escalation_is_due(shunt):
    server = shunt.serve(SHUNT_SESSION_INACTIVITY_TIMEOUT="0.2")
    server.ask(session="s")
    assert shunt.await_events(SessionClosed)[0].reason == "idle"
    assert server.ask(session="s", messages=talk("Hello", "More")).decision == "small; reason=ladder"
    shunt.await_events(SessionClosed, 2)

    escalate(shunt, server)

    assert server.ask(session="s", messages=talk("Hello", "More", "Again")).decision == "middle; reason=escalation"
    eventually(lambda: len(shunt.events(SessionOpened, "s")) == 3)


def test_an_agent_cannot_flag_its_own_work(shunt):
    shunt.serve().ask(session="s")
    for mark in ("CLAUDECODE", "CODEX_THREAD_ID", "OPENCODE", "SHUNT_LAUNCH_URL"):
        done = shunt.invoke("flag", "s", "good", **{mark: "1"})
        assert (done.returncode, "Only a person" in done.stderr) == (2, True)
    assert shunt.invoke_json("explain", "s")["verdicts"] == []
    assert "Only a person" in shunt.invoke("rate", "s", "appropriate", CLAUDECODE="1").stderr


def test_windows_vision_and_tools_are_respected_when_routing(shunt):
    shunt.set_pool(small={"context_window": 500, "vision": False, "tools": False}, middle={"vision": False})
    server = shunt.serve()
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "iVBORw0KGgo="}}
    assert server.ask("word " * 1000).decision.startswith("middle")
    assert server.ask("Use a tool", tools=TOOLS).decision.startswith("middle")
    assert server.ask([image, {"type": "text", "text": "Look"}]).decision.startswith("large")


def test_a_session_whose_model_has_left_the_pool_moves_on(shunt):
    before = shunt.start()
    before.ask(session="s")
    before.stop()
    shunt.set_pool(small=None)
    assert shunt.serve().ask(session="s", messages=talk("Hello", "More")).decision.endswith("; reason=failover")


def test_the_decision_service_is_asked_once_and_moves_the_effort(shunt, provider):
    shunt.write_models({})
    with judging("higher") as (url, asked):
        shunt.set_router(judge={"url": url, "model": "judge"})
        server = shunt.serve(ANTHROPIC_API_KEY="dummy")
        server.ask("Hard task", session="s")
        server.ask(session="s", messages=talk("Hard task", "More"))

    (decision,) = shunt.events(Decision)
    assert [question["state"] for question in asked] == ["Hard task"]
    assert (decision.allocation.depth, decision.allocation.family) == ("higher", "claude")
    assert [seen.body["output_config"]["effort"] for seen in provider.requests] == [decision.route.effort] * 2
