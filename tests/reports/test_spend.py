import pytest

from shunt.events import Context
from shunt.ledger.spend import day_of
from shunt.pool import Usage
from tests.support.ledgers import (
    NOW,
    call,
    command,
    decision,
    opened,
    rescue,
    session,
    use_scripted_pool,
    verdict,
    write,
)

LARGE = 0.05
"""What the builders' usual call costs on the dearest model."""


@pytest.fixture(autouse=True)
def _pool():
    use_scripted_pool()


def paid(*options):
    return {name: row["paid_usd"] for name, row in command("spend", "--json", *options)["rows"].items()}


def saving():
    return command("spend", "--json")["saving"]


def test_spend_is_grouped_four_ways_without_imports():
    earlier, long_ago = NOW - 3 * 86400, NOW - 99 * 86400
    write(*session("a"), *session("b", "large", at=earlier, agent="codex", repository=None))
    write(*session("c", at=long_ago), *session("bench:1"))
    assert paid() == {day_of(earlier): 0.01, day_of(NOW): 0.01}
    assert paid("--by", "model", "--all") == {"small": 0.02, "large": 0.01}
    assert paid("--by", "repository") == {"/code/shop/.git": 0.01, "": 0.01}
    assert paid("--by", "agent", "--since", day_of(NOW)) == {"claude": 0.01}


def test_unknown_cost_and_subscription_usage_are_apart_from_money_paid():
    write(opened(), decision(), call(cost_usd=None), call(cost_usd=3.0, subscription=True))
    report = command("spend", "--json")
    assert [report["total"][key] for key in ("paid_usd", "subscription_usd", "unknown_calls")] == [0, 3, 1]
    assert report["saving"] is None
    printed = command("spend")
    assert "list-price equivalent" in printed and "The cost of 1 call is unknown" in printed


def test_the_saving_reprices_only_the_calls_that_shunt_routed():
    write(*session(), call(kind="title", decision_id=None), call(model="middle", kind="subagent"), call(usage=None))
    write(opened("own"), decision("own", manual=True), call("own"))
    assert saving()["saved_usd"] == pytest.approx(LARGE - 0.01)
    assert "Estimated saving against large: $0.040" in command("spend")


def test_a_rescue_shows_as_a_loss_of_the_failed_attempt():
    write(*session(outcome="fail"), rescue(), call(model="large", number=2, cost_usd=LARGE))
    assert saving()["saved_usd"] == pytest.approx(-0.01)
    assert "Estimated loss against large: $0.010" in command("spend")


def test_turns_before_a_rescue_keep_their_saving():
    write(
        *session(),
        call(turn=2),
        verdict(outcome="fail", turn=2),
        rescue(turn=2),
        call(model="large", number=2, turn=2, cost_usd=LARGE),
    )
    assert saving()["saved_usd"] == pytest.approx(LARGE - 0.02)


def test_failed_work_saves_nothing_until_a_person_overrules_the_tests():
    write(*session(outcome="fail"))
    assert saving()["saved_usd"] == pytest.approx(-0.01)
    command("flag", "s1", "good")
    assert saving()["saved_usd"] == pytest.approx(LARGE - 0.01)
    command("flag", "s1", "clear")
    assert saving()["saved_usd"] == pytest.approx(-0.01)


def test_a_turn_flagged_bad_and_rescued_on_the_next_is_a_loss():
    write(*session())
    command("flag", "s1", "bad")
    write(rescue(turn=2), call(model="large", number=2, turn=2, cost_usd=LARGE))
    assert saving()["saved_usd"] == pytest.approx(-0.01)


def test_a_fail_covers_the_turns_that_were_tested_together_and_no_later_one():
    write(opened(), decision(), call(), verdict(outcome="none", reason="superseded"), call(turn=2), call(turn=3))
    write(call(turn=4), verdict(outcome="fail", turn=3))
    assert saving()["saved_usd"] == pytest.approx(LARGE - 0.04)


def test_a_failure_of_the_dearest_model_is_no_loss_against_itself():
    write(opened(), decision(model="large"), call(model="large", cost_usd=LARGE), verdict(outcome="fail"))
    assert saving()["saved_usd"] == 0


def test_work_that_failed_before_midnight_is_not_charged_to_the_next_day():
    write(opened(at=NOW - 86400), decision(at=NOW - 86400), call(at=NOW - 86400))
    write(verdict(outcome="fail"), rescue(), call(model="large", number=2, cost_usd=LARGE))
    assert command("spend", "--json", "--since", day_of(NOW))["saving"]["saved_usd"] == 0


def test_the_cache_that_a_move_gives_up_counts_against_the_saving():
    write(opened(), decision(), call(usage=Usage(cache_read_tokens=100_000)))
    write(decision(model="large", number=2, turn=2, reason="failover", context=Context("claude", cached_tokens=1)))
    write(*[call(model="large", number=2, turn=2, usage=Usage(input_tokens=110_000), cost_usd=0.55)] * 2)
    assert saving()["dearest_usd"] == pytest.approx(0.05 + (0.05 + 0.05) + 0.55)


def test_unreported_tokens_are_not_shown_as_none_used():
    write(opened(), decision(), call(usage=None, cost_usd=None))
    assert command("spend").splitlines()[1].split()[1:] == ["unknown", "-", "1", "1", "-", "-", "-"]


def test_a_bad_date_names_the_format():
    assert "%Y-%m-%d" in command("spend", "--since", "yesterday", status=2)
