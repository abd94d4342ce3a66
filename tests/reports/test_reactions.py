import pytest

from shunt.events import Reaction
from shunt.ledger.spend import day_of
from tests.support.ledgers import NOW, call, command, session, use_scripted_pool, write


def reaction(value, turn=1, **fields):
    return Reaction(session_id="s1", at=NOW, decision_id="s1-d1", turn=turn, reaction=value, **fields)


def test_explain_gives_each_attempts_latest_reaction():
    write(*session(), call(turn=2), reaction("kept", 2), reaction("kept"), reaction("reverted", commit="c" * 40))
    found = command("explain", "s1", "--json")["reactions"]
    assert [(each["decision_id"], each["turn"], each["reaction"]) for each in found] == [
        ("s1-d1", 1, "reverted"),
        ("s1-d1", 2, "kept"),
    ]
    assert "Edits: reverted by commit cccccccccccc\n" in command("explain", "s1")
    assert "cart.py (1 kept, 1 reverted)" in command("sessions")


def test_a_reaction_is_no_verdict_and_no_activity():
    use_scripted_pool()
    write(*session(), *session("newer"))
    verified, results = command("health", "--json")["verification"], command("spend", "--json")["turns"]
    write(reaction("reverted"))
    health = command("health", "--json")
    assert (health["verification"], command("spend", "--json")["turns"]) == (verified, results)
    assert health["reactions"] == {"kept": 0, "reverted": 1, "outranked": 0}
    assert [each["session_id"] for each in command("sessions", "--json")] == ["newer", "s1"]


def test_reverted_work_saves_nothing_unless_a_flag_outranks_the_revert():
    def figures():
        found = command("spend", "--json")
        return pytest.approx(found["saving"]["saved_usd"]), found["reactions"]["reverted"]

    write(*session(reference="large"), reaction("reverted"))
    assert figures() == (-0.01, 1)
    command("flag", "s1", "good")
    assert figures() == (0.04, 0)
    assert "Edits: reverted, but your flag overrides that" in command("explain", "s1")
    command("flag", "s1", "clear")
    assert figures() == (-0.01, 1)


def test_a_reaction_counts_on_the_day_of_its_turn():
    write(*session(at=NOW - 86400), call(turn=2), reaction("reverted"), reaction("kept", 2))
    assert "Their edits: 1 kept." in command("spend", "--since", day_of(NOW))
