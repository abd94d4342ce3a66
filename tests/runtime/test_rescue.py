import itertools

import pytest

from shunt.events import Call, Decision, Verdict
from tests.support.agent import Chat, one_tool_call_a_prompt
from tests.support.launching import launched
from tests.support.repos import BROKEN_CALC, CALC
from tests.support.unittest_repos import TEST_ADD, one_test, unittest_repo

COUNTER = itertools.count()


def broken():
    return {"calc.py": f"{BROKEN_CALC}# {next(COUNTER)}\n"}


@pytest.fixture
def repo(shunt, provider):
    provider.script = one_tool_call_a_prompt
    configure(shunt)
    return unittest_repo(shunt.cwd)


def configure(shunt, **settings):
    shunt.set_router(capture={"rerun_confirmations": 0}, **settings)


def prompted(server, repo, files, prompt="Change it."):
    chat = Chat(server, repo, "s")
    assert chat.hook("UserPromptSubmit", prompt=prompt) == {}
    return chat.turn(files, prompt)


def sent_back(chat, files):
    answer = chat.hook("Stop")
    assert answer["decision"] == "block"
    chat.turn(files, f"<system-reminder>Stop hook feedback:\n{answer['reason']}</system-reminder>".replace("?", ""))
    return answer["reason"]


def story(shunt):
    models = {decision.decision_id: decision.route.model for decision in shunt.events(Decision)}
    return [(models[verdict.decision_id], verdict.verdict, verdict.reason) for verdict in shunt.events(Verdict)]


def test_work_that_keeps_failing_stops_at_four_send_backs(shunt, repo):
    with launched(shunt, "claude") as server:
        chat = prompted(server, repo, broken())
        reasons = [sent_back(chat, broken()) for _ in range(4)]
        last = chat.hook("Stop")
        status, said = server.finish(7)

    assert all(TEST_ADD in reason and "6 != 5" in reason for reason in reasons)
    assert ["handed this task" in reason for reason in reasons] == [False, True, False, True]
    assert "decision" not in last and "4 times" in last["systemMessage"]
    assert [model for model, *_ in story(shunt)] == ["small", "small", "middle", "middle", "large"]
    assert [(each.reason, each.propensity) for each in shunt.events(Decision)[1:]] == [("rescue", None)] * 2
    assert (status, len(said.splitlines())) == (7, 3)
    assert "small → middle → large" in said and "failed (broke a test)" in said and "4 times" in said


@pytest.mark.parametrize(
    ("args", "why"),
    [(["--no-rescue", "claude"], "rescue is off"), (["claude", "--model", "middle"], "you chose this model")],
)
def test_the_command_line_can_keep_a_failing_session_on_its_model(shunt, repo, args, why):
    with launched(shunt, *args) as server:
        chat = Chat(server, repo, "s")
        chat.model = "middle" if "--model" in args else "auto"
        sent_back(chat.turn(broken()), {})
        answer = chat.hook("Stop")
        server.finish()
    assert "decision" not in answer and why in answer["systemMessage"]
    assert len(shunt.events(Decision)) == 1


def test_until_green_requires_a_test_that_was_already_red(shunt, repo):
    repo.write({"calc.py": BROKEN_CALC})
    with launched(shunt, "--until-green", "claude") as server:
        chat = prompted(server, repo, {"other.py": "x = 1\n"})
        sent_back(chat, {"calc.py": CALC})
        assert "decision" not in chat.hook("Stop")
        server.finish()
    assert story(shunt) == [("small", "fail", "still_failing"), ("small", "pass", "proved")]


def test_nothing_is_verified_while_a_background_subagent_runs(shunt, repo):
    with launched(shunt, "claude") as server:
        chat = prompted(server, repo, broken())
        assert chat.hook("Stop", background_tasks=[{"type": "subagent", "status": "running"}]) == {}
        assert chat.hook("Stop", background_tasks=[{"type": "shell", "status": "running"}])["decision"] == "block"


def test_an_agent_that_does_not_list_its_subagents_is_not_verified_while_one_has_a_command_going(shunt, repo):
    with launched(shunt, "claude") as server:
        chat, helper = Chat(server, repo, "s"), Chat(server, repo, "s")
        helper.headers["x-claude-code-agent-id"] = "helper"
        chat.turn({})
        helper.say("Change it.")
        repo.write(broken())
        assert chat.hook("Stop") == {}
        repo.write({"calc.py": CALC + "# Mended.\n"})
        helper.finish_tool()
        server.finish()
    assert story(shunt) == [("small", "pass", "no_regression")]


def test_a_slow_failure_comes_by_the_status_line_and_with_the_next_prompt(shunt, repo):
    configure(shunt, rescue={"wait_seconds": 0})
    with launched(shunt, "claude", at_terminal=True) as server:
        chat = prompted(server, repo, broken())
        assert "still running" in chat.hook("Stop")["systemMessage"]
        shunt.await_events(Verdict)
        assert TEST_ADD in shunt.invoke("status").stdout
        answer = chat.hook("UserPromptSubmit", prompt="Next.")
    assert TEST_ADD in answer["hookSpecificOutput"]["additionalContext"]


def test_a_newer_tree_cancels_a_stale_run_and_a_question_waits_for_nothing(shunt, repo, tmp_path):
    gate = tmp_path / "gate"
    waits = one_test("import os, time", f"while not os.path.exists({str(gate)!r}): time.sleep(0.05)")
    repo.write({"tests/test_slow.py": waits})
    capture = {"rerun_confirmations": 0, "sandbox": {"writable": [str(tmp_path)]}}
    shunt.set_router(capture=capture, rescue={"wait_seconds": 0.3})
    with launched(shunt, "claude", at_terminal=True) as server:
        chat = Chat(server, repo, "s")
        for number in range(3):
            chat.hook("UserPromptSubmit", prompt="Change it.")
            assert "still running" in chat.turn({"other.py": f"x = {number}\n"}).hook("Stop")["systemMessage"]
        chat.say("Are you done?")
        chat.hook("Stop")
        assert sorted(verdict.turn for verdict in shunt.await_events(Verdict, 3)) == [1, 2, 4]
        gate.touch()
        server.finish()
    reasons = {verdict.turn: verdict.reason for verdict in shunt.events(Verdict)}
    assert reasons == {1: "superseded", 2: "superseded", 3: "no_regression", 4: "no_change"}


def test_a_prompt_gives_the_users_verdict_and_bad_rescues_at_once(shunt, repo):
    with launched(shunt, "claude") as server:
        chat = Chat(server, repo, "s")
        assert "no earlier turn" in chat.hook("UserPromptSubmit", prompt="shunt bad")["stopReason"]
        chat.turn({"README.md": "Words.\n"})
        for ordinary in ("shunt badly needs docs", "Shunt bad-request errors to the queue"):
            assert chat.hook("UserPromptSubmit", prompt=ordinary) == {}
        assert chat.hook("UserPromptSubmit", prompt="shunt good")["continue"] is False
        assert "middle takes over" in chat.hook("UserPromptSubmit", prompt="Shunt bad: wrong file")["systemMessage"]
        assert chat.turn({}, "Shunt bad: wrong file").answer.decision == "middle; reason=rescue"
        assert server.send("POST", "/admin/sessions/s/feedback", {"flag": "good"}).status == 403

        chat.turn({"README.md": "Other words.\n"})
        shunt.await_events(Call, 6)
        assert shunt.invoke("flag", "s", "bad").returncode == 0
        assert chat.turn({}).answer.decision == "large; reason=rescue"
    assert [each.reason for each in shunt.events(Verdict) if each.source == "person"] == ["good", "bad", "bad"]


def test_after_clear_last_is_the_current_conversation(shunt, repo):
    with launched(shunt, "claude") as server:
        for name in ("before", "after"):
            Chat(server, repo, name).say("What does add do?")
        assert shunt.invoke_json("explain", "last")["session_id"] == "after"


def test_the_agents_own_shunt_verify_does_not_wait_for_ever_on_a_late_verification(shunt, repo):
    configure(shunt, rescue={"wait_seconds": 0})
    with launched(shunt, "claude", at_terminal=True) as server:
        chat = prompted(server, repo, broken())
        chat.hook("Stop")
        chat.say("Run shunt verify.")
        assert shunt.run("verify").returncode == 1
        assert shunt.await_events(Verdict)[0].reason == "broke"


@pytest.mark.parametrize(
    ("files", "agents_status", "status"), [(broken(), 0, 1), ({"x.py": ""}, 0, 0), (broken(), 7, 7)]
)
def test_check_exits_with_1_when_the_last_verdict_is_a_fail(shunt, repo, files, agents_status, status):
    with launched(shunt, "--check", "claude") as server:
        prompted(server, repo, files)
        assert server.finish(agents_status)[0] == status
