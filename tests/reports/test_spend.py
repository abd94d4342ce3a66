import pytest

from shunt.ledger.rollups import day_of
from tests.support.ledgers import NOW, call, command, decision, opened, rescue, session, use_scripted_pool, write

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
    write(*session(), call(turn=2), rescue(turn=2), call(model="large", number=2, turn=2, cost_usd=LARGE))
    assert saving()["saved_usd"] == pytest.approx(LARGE - 0.02)


def test_a_bad_date_names_the_format():
    assert "%Y-%m-%d" in command("spend", "--since", "yesterday", status=2)
