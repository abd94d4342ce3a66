import signal
import subprocess
import time

import pytest

from shunt.events import Attempt, Call, Verdict
from shunt.ledger.store import Ledger
from shunt.runtime.leases import close_orphan
from tests.support.agent import Chat, one_tool_call_a_prompt
from tests.support.provider import Reply
from tests.support.repos import BROKEN_CALC, CALC
from tests.support.shunt import eventually
from tests.support.unittest_repos import TEST_ADD, one_test, unittest_repo

HARMLESS = CALC + "\n\nPI = 3\n"
PAST_CLOCK_SLACK = 0.15


@pytest.fixture
def repo(shunt, provider):
    provider.script = one_tool_call_a_prompt
    shunt.set_router(capture={"rerun_confirmations": 1})
    return unittest_repo(shunt.cwd)


def slow_test(started):
    return {"tests/test_slow.py": one_test("import time", f"open({str(started)!r}, 'w').close()", "time.sleep(300)")}


def verdicts(shunt, session):
    assert shunt.invoke("close", session).returncode == 0
    return [(verdict.verdict, verdict.reason) for verdict in shunt.events(Verdict, session)]


def test_a_failure_that_recurs_escalates_the_next_session_and_a_pass_resets_it(shunt, repo):
    server = shunt.start()
    assert "the current repository" in server.summary and "ANTHROPIC_BASE_URL=" + server.url in server.summary
    for session in ("one", "two"):
        assert Chat(server, repo, session).turn({"calc.py": BROKEN_CALC}).answer.decision == "small; reason=ladder"
        assert verdicts(shunt, session) == [("fail", "broke")]
        repo.write({"calc.py": CALC})
    assert "middle" in shunt.invoke("escalate").stdout

    assert Chat(server, repo, "three").turn({"calc.py": HARMLESS}).answer.decision == "middle; reason=escalation"
    assert verdicts(shunt, "three") == [("pass", "no_regression")]
    assert server.ask(session="four").decision == "small; reason=ladder"
    assert server.send("GET", "/admin/loop-health").json["verification"]["verified_outcomes"] == 3
    assert shunt.events(Verdict, "one")[0].broke == (TEST_ADD,)


def test_with_no_hooks_a_sessions_turns_are_judged_together(shunt, repo):
    chat = Chat(shunt.serve(), repo, "s").turn({"calc.py": BROKEN_CALC}).turn({"calc.py": HARMLESS})
    chat.say("Is that all?")
    assert verdicts(shunt, "s") == [("pass", "no_regression")]


def test_the_users_edits_between_and_after_turns_are_neither_judged_nor_undone(shunt, repo):
    chat = Chat(shunt.serve(), repo, "s").turn({"calc.py": HARMLESS})
    shunt.await_events(Attempt)
    repo.write({"notes.py": "mine = 1\n"})
    chat.turn({"calc.py": HARMLESS + "E = 2\n", "new.py": "agent = 1\n"})
    shunt.await_events(Attempt, 2)
    repo.write({"tests/test_mine.py": one_test("assert False")})
    chat.say("CRITICAL: Respond with TEXT ONLY. What was done?")

    assert verdicts(shunt, "s") == [("pass", "no_regression")] * 2
    repo.git("apply", "-R", stdin=shunt.invoke("diff", "last").stdout.encode())
    assert repo.git("status", "--porcelain").splitlines() == ["?? notes.py", "?? tests/test_mine.py"]


def test_a_file_edited_while_no_tool_runs_is_overlap(shunt, repo, provider):
    def user_edits_while_the_model_thinks(seen):
        if seen.tool_results:
            time.sleep(PAST_CLOCK_SLACK)
            repo.write({"calc.py": BROKEN_CALC})
        return one_tool_call_a_prompt(seen)

    provider.script = user_edits_while_the_model_thinks
    Chat(shunt.serve(), repo, "s").turn({"other.py": "x = 1\n"})
    assert verdicts(shunt, "s") == [("none", "overlap")]

    done = shunt.invoke("diff", "s")
    repo.git("apply", "-R", stdin=done.stdout.encode())
    assert (repo.git("status", "--porcelain"), "calc.py" in done.stderr) == ("M calc.py", True)


def test_an_edit_by_a_session_of_another_process_is_overlap(shunt, repo):
    waiting, rival = Chat(shunt.serve(), repo, "waiting"), Chat(shunt.start(), repo, "rival")
    waiting.say("Run something slow.")
    rival.say("Change it.")
    time.sleep(PAST_CLOCK_SLACK)
    repo.write({"calc.py": BROKEN_CALC})
    time.sleep(PAST_CLOCK_SLACK)
    rival.finish_tool()
    shunt.await_events(Call, 2, "rival")
    waiting.finish_tool()
    assert verdicts(shunt, "waiting") == [("none", "overlap")]


def test_work_that_cannot_be_judged_says_why(shunt, repo):
    server = shunt.serve()
    Chat(server, repo, "question").say("What does add do?")
    assert verdicts(shunt, "question") == [("none", "no_change")]

    elsewhere = Chat(server, repo, "elsewhere")
    elsewhere.system = "Primary working directory: /some/other/project\n"
    elsewhere.turn({}, "Fix the failing tests.")
    assert verdicts(shunt, "elsewhere") == [("none", "overlap")]

    interrupted = Chat(server, repo, "interrupted")
    interrupted.say("Change it.")
    repo.write({"calc.py": BROKEN_CALC})
    assert verdicts(shunt, "interrupted") == [("none", "interrupted")]


def test_an_agent_with_no_tools_is_charged_with_the_edits_just_after_its_reply(shunt, repo, provider):
    provider.script = lambda seen: Reply("Here is the file.")
    server = shunt.start()
    server.ask(dialect="chat", session="s")
    repo.write({"calc.py": BROKEN_CALC})
    assert server.stop() == 0
    assert verdicts(shunt, "s") == [("fail", "broke")]


def test_an_unarmed_session_says_so(shunt):
    server = shunt.serve()
    server.ask(session="s")
    assert verdicts(shunt, "s") == [("none", "not_armed")]


def test_ctrl_c_skips_the_verification_at_shutdown(shunt, repo, tmp_path):
    started = tmp_path / "started"
    shunt.set_router(capture={"sandbox": {"writable": [str(tmp_path)]}})
    server = shunt.start()
    Chat(server, repo, "s").turn(slow_test(started))
    server.process.send_signal(signal.SIGINT)
    eventually(started.exists)

    assert server.stop(signal.SIGINT) == 0
    assert verdicts(shunt, "s") == [("none", "interrupted")]


def test_close_stops_waiting_when_the_agent_goes_on(shunt, repo, tmp_path):
    started = tmp_path / "started"
    shunt.set_router(capture={"sandbox": {"writable": [str(tmp_path)]}})
    chat = Chat(shunt.serve(), repo, "s").turn(slow_test(started))
    closing = shunt.spawn("close", "s", stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    eventually(started.exists)

    chat.say("Are you there?")

    assert "resumed" in closing.communicate(timeout=20)[0]
    assert chat.answer.decision == "small; reason=ladder"


def test_the_turn_of_a_process_that_died_gets_no_verdict(shunt, repo):
    server = shunt.start()
    Chat(server, repo, "s").turn({"calc.py": BROKEN_CALC})
    shunt.await_events(Call, 2)
    with Ledger(shunt.ledger_path) as ledger:
        assert not close_orphan(ledger, "s", time.time())
        server.stop(signal.SIGKILL)
        assert close_orphan(ledger, "s", time.time() + 60)
    assert verdicts(shunt, "s") == [("none", "interrupted")]


def test_moving_a_package_and_breaking_its_imports_is_the_agents_doing(shunt, repo):
    repo.write({"pkg/__init__.py": "", "pkg/sums.py": CALC, "calc.py": "from pkg.sums import add, sub\n"})
    repo.commit()
    chat = Chat(shunt.serve(), repo, "s")
    chat.say("Rename pkg.")
    repo.git("mv", "pkg", "core")
    chat.finish_tool()
    assert verdicts(shunt, "s") == [("fail", "broke")]


def test_the_agents_rebase_leaves_its_verdict_and_is_not_undone(shunt, repo):
    repo.git("switch", "-qc", "upstream")
    repo.write({"theirs.py": "x = 1\n"})
    repo.git("add", "-A")
    subprocess.run(
        ["git", "-c", "user.name=t", "-c", "user.email=t@example.invalid", "commit", "-qm", "Theirs"],
        cwd=repo.root,
        env=shunt.box.environment | {"GIT_COMMITTER_DATE": "2020-01-01T00:00:00Z"},
        check=True,
    )
    repo.git("switch", "-q", "main")
    chat = Chat(shunt.serve(), repo, "s")
    chat.say("Change it, commit and rebase.")
    repo.write({"calc.py": BROKEN_CALC})
    repo.commit()
    repo.git("rebase", "upstream")
    chat.finish_tool()
    assert verdicts(shunt, "s") == [("fail", "broke")]
    assert [(each.files, each.foreign_files) for each in shunt.events(Attempt)] == [(("calc.py",), ("theirs.py",))]


@pytest.mark.parametrize("folder", [".claude/worktrees/feature", "../beside"])
def test_an_agent_in_another_worktree_of_the_repository_is_verified_there(shunt, repo, folder):
    server = shunt.serve()
    repo.git("worktree", "add", "-q", folder)
    worktree = (repo.root / folder).resolve()
    chat = Chat(server, repo, "s")
    chat.system = f"Primary working directory: {worktree}\n"
    chat.turn({f"{folder}/calc.py": BROKEN_CALC})
    assert verdicts(shunt, "s") == [("fail", "broke")]
    assert shunt.invoke_json("explain", "s")["session"]["worktree"] == str(worktree)
