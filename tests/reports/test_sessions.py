import pytest

from shunt.config.paths import ledger_path
from shunt.errors import BadInput, NotFound
from shunt.ledger.store import Ledger
from shunt.reports.sessions import resolve_session
from tests.support.ledgers import NOW, call, command, decision, opened, session, verdict, write


@pytest.fixture
def ledger():
    with Ledger(ledger_path()) as ledger:
        yield ledger


def listed(*options):
    return [row["session_id"] for row in command("sessions", "--json", *options)]


def test_sessions_are_listed_by_latest_activity_without_imports():
    write(*session("old", at=NOW - 900), *session("new", at=NOW - 60), *session("bench:1"))
    write(verdict("old", source="person", reason="good"))
    assert listed() == ["new", "old"]
    write(call("old"))
    assert (listed(), listed("-n", "1"), listed("--imported")) == (["old", "new"], ["old"], ["bench:1"])


def test_sessions_filter_by_agent_model_and_verdict():
    write(*session("a", agent="codex"), *session("b", "large", "fail"), *session("c", outcome=None))
    assert listed("--agent", "codex") == ["a"]
    assert listed("--model", "large") == listed("--verdict", "FAIL") == ["b"]
    assert listed("--verdict", "unjudged") == ["c"]
    assert "No session matches" in command("sessions", "--agent", "' OR 1=1 --")


def test_the_table_tells_sessions_apart_and_keeps_control_characters_out():
    write(*session("shared-start-1", branch="fix/\x1b[2Jtax"), *session("shared-start-22"))
    printed = command("sessions")
    assert all(part in printed for part in ("shared-start-1 ", "shared-start-2 ", "shop on fix/", "cart.py", "$0.010"))
    assert "\x1b" not in printed


def test_an_empty_ledger_says_how_to_start():
    assert "shunt run claude" in command("sessions")


def test_an_id_is_exact_or_a_unique_prefix(ledger):
    write(*session("ab"), *session("abc"), *session("abd1"))
    assert [resolve_session(ledger, name, None, NOW) for name in ("ab", "abd")] == ["ab", "abd1"]
    with pytest.raises(BadInput, match="ab, abc, abd1"):
        resolve_session(ledger, "a", None, NOW)
    for name in ("", "%", "a_", "z"):
        with pytest.raises(NotFound, match="shunt sessions"):
            resolve_session(ledger, name, None, NOW)


def test_last_keeps_to_the_worktree_around_the_folder(ledger, tmp_path):
    shop = tmp_path / "shop"
    for folder in (shop, shop / "vendor", tmp_path / "shop-two"):
        (folder / ".git").mkdir(parents=True)
        (folder / ".git" / "HEAD").touch()
    (shop / "src" / ".git").mkdir(parents=True)  # As Codex's sandbox leaves it.
    write(*session("older", at=NOW - 9, worktree=str(shop)), *session("newer", at=NOW - 5, worktree=str(shop)))
    write(*session("no-worktree", at=NOW - 1, worktree=None), *session("elsewhere"))
    assert resolve_session(ledger, "last", shop / "src", NOW) == "newer"
    assert resolve_session(ledger, "last", None, NOW) == "elsewhere"
    assert resolve_session(ledger, "last", tmp_path, NOW) == "no-worktree"
    for other in (shop / "vendor", tmp_path / "shop-two"):
        with pytest.raises(NotFound, match="in this worktree"):
            resolve_session(ledger, "last", other, NOW)


def test_last_is_refused_only_while_two_sessions_are_live_in_that_worktree(ledger, tmp_path):
    write(*session("one", at=NOW - 1, worktree=str(tmp_path)), *session("two", worktree=str(tmp_path)), *session("far"))
    for name, seconds in (("one", 5), ("two", 50), ("far", 50)):
        ledger.claim(name, "proxy", NOW, seconds)
    with pytest.raises(BadInput, match=r"2 sessions are running here \(one, two\)"):
        resolve_session(ledger, "last", tmp_path, NOW)
    assert resolve_session(ledger, "last", tmp_path, NOW + 6) == "two"


def converse(ledger, name, worktree, owner="run-1", launched=True):
    ledger.claim(name, owner, NOW, 50, launched=launched)
    write(opened(name, worktree=str(worktree)), decision(name), call(name))


def test_last_follows_one_launch_through_clear_and_resume(ledger, tmp_path):
    converse(ledger, "before", tmp_path)
    converse(ledger, "after", tmp_path)
    write(call("before", kind="title", decision_id=None), call("before", kind="side"), verdict("before"))
    assert [resolve_session(ledger, "last", cwd, NOW) for cwd in (tmp_path, None)] == ["after", "after"]
    write(call("before", turn=2))
    assert resolve_session(ledger, "last", tmp_path, NOW) == "before"


@pytest.mark.parametrize(
    ("second_owner", "launched", "interleaved"),
    [("run-2", True, False), ("run-1", False, False), ("run-1", True, True)],
)
def test_two_launches_a_shared_proxy_and_interleaved_work_stay_ambiguous(
    ledger, tmp_path, second_owner, launched, interleaved
):
    converse(ledger, "one", tmp_path, launched=launched)
    converse(ledger, "two", tmp_path, second_owner, launched)
    if interleaved:
        write(call("one"), call("two"))
    with pytest.raises(BadInput, match="ambiguous"):
        resolve_session(ledger, "last", tmp_path, NOW)


def test_a_clock_that_goes_back_does_not_reorder_sessions(ledger, tmp_path):
    write(*session("older", worktree=str(tmp_path)), *session("newer", at=NOW - 3600, worktree=str(tmp_path)))
    assert listed() == ["newer", "older"]
    assert [resolve_session(ledger, "last", cwd, NOW) for cwd in (tmp_path, None)] == ["newer", "newer"]
    write(call("older", at=NOW - 3500))
    assert listed() == ["older", "newer"]
