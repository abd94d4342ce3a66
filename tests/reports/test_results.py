"""Every surface says the same of an attempt, and none says more than the tests showed."""

import re

import pytest

from tests.support.agent import Chat, one_tool_call_a_prompt
from tests.support.dashboards import dashboard
from tests.support.launching import launched
from tests.support.ledgers import against, attempt, call, closed, command, decision, opened, session, verdict, write
from tests.support.unittest_repos import unittest_repo

COMMANDS = [("status", "s1"), ("sessions",), ("explain", "s1"), ("review",), ("health",), ("spend",), ("report",)]
PAGES = ["/", "/sessions", "/sessions/s1", "/loop", "/allocation"]


@pytest.fixture
def site():
    with dashboard() as site:
        yield site


def shown(site):
    pages = {page: re.sub(r"<(select|title).*?</\1>|<[^>]*>", " ", site.text(page), flags=re.S) for page in PAGES}
    texts = {arguments[0]: command(*arguments, keys="q") for arguments in COMMANDS} | pages
    return {name: " ".join(text.split()) for name, text in texts.items()}


def test_five_stubs_under_green_suites_bring_no_claim_of_success(site):
    write(opened(), decision(**against("large", "small")))
    for turn in range(1, 6):
        write(call(turn=turn, message_id=f"m{turn}"), attempt(turn=turn), verdict(reason="no_regression", turn=turn))
    texts = shown(site)
    for name, text in texts.items():
        assert "nothing broke" in text, name
        assert not re.search(
            r"(?i)\bpass|verified|\bsuccess|(?<!\b0 )\bfixed|✓", text.replace("chance of success", "")
        ), name
    assert "0 fixed, 5 nothing broke, 0 failed, 0 unchecked" in texts["spend"]
    assert "badge fixed" not in site.text("/sessions/s1")
    assert command("sessions", "--json", "--result", "fixed") == []


def test_five_stubs_through_a_real_launch_only_broke_nothing(shunt, provider):
    provider.script = one_tool_call_a_prompt
    repo = unittest_repo(shunt.cwd)
    with launched(shunt, "claude") as server:
        chat = Chat(server, repo, "s")
        for number in range(5):
            chat.hook("UserPromptSubmit", prompt=(prompt := f"Add feature {number}, with tests."))
            chat.turn({f"feature_{number}.py": "def feature():\n    raise NotImplementedError\n"}, prompt).hook("Stop")
        _, said = server.finish()
    assert "nothing broke" in said and not re.search("pass|fixed|verified", said)
    assert "0 fixed, 5 nothing broke, 0 failed, 0 unchecked" in shunt.invoke("spend").stdout


def test_a_fail_a_send_back_and_an_exit_leave_the_fail_standing_everywhere(site):
    write(opened(), decision(**against("large", "small")), call(), verdict(outcome="fail", broke=("test_tax",)))
    write(call())
    write(verdict(outcome="none", reason="interrupted"), closed(reason="agent_exited"))
    texts = shown(site)
    assert texts["status"].endswith("failed (broke a test): test_tax")
    assert all("failed (broke a test)" in texts[name] for name in ("sessions", "review"))
    assert all("1 failed" in texts[name] for name in ("health", "spend", "report", "/", "/loop", "/allocation"))
    assert all(re.search(r"Final result: failed \(?broke", texts[name]) for name in ("explain", "/sessions/s1"))
    assert "Estimated loss against large: $0.020" in texts["spend"]
    assert [row["verdict"] for row in site.json("/admin/sessions?result=failed")] == ["fail"]


def test_breakage_with_nobody_to_blame_is_named_and_not_held_against_the_attempt(site):
    write(*session(outcome=None), verdict(outcome="none", reason="overlap", broke=("test_tax", "test_vat")))
    texts = shown(site)
    assert texts["status"].endswith(
        "unchecked (mixed with other edits); now failing, though no model is blamed: test_tax and 1 more"
    )
    for name in ("explain", "review", "/sessions/s1"):
        assert "no model is blamed: test_tax" in texts[name] and "Failed because of this work" not in texts[name]
    assert "test_vat" in texts["explain"] and "0 failed, 1 unchecked" in texts["spend"]


def test_breakage_is_named_until_a_run_no_longer_finds_it():
    write(*session(), call(turn=2), verdict(outcome="none", reason="no_change", broke=("test_tax",), turn=2))
    write(call(turn=3), verdict(outcome="none", reason="timeout", turn=3))
    assert "test_tax" in command("status", "s1")
    write(call(turn=4), verdict(reason="proved", turn=4))
    assert command("status", "s1").endswith("fixed\n")


def test_work_that_was_taken_back_is_a_failure():
    write(*session(outcome="fail"), verdict(outcome="fail", reason="undone"))
    assert command("status", "s1").endswith("failed (work undone)\n")
    assert "undid its work" in command("explain", "s1")
