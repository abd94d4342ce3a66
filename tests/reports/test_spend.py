from shunt.ledger.spend import day_of
from tests.support.ledgers import NOW, against, call, command, decision, opened, session, write


def paid(*options):
    return {name: row["paid_usd"] for name, row in command("spend", "--json", *options)["rows"].items()}


def test_spend_is_grouped_without_imports():
    earlier, long_ago = NOW - 3 * 86400, NOW - 99 * 86400
    write(*session("a"), *session("b", "large", at=earlier, agent="codex", repository=None))
    write(*session("c", at=long_ago), *session("bench:1"))
    assert paid() == {day_of(earlier): 0.01, day_of(NOW): 0.01}
    assert paid("--by", "model", "--all") == {"small": 0.02, "large": 0.01}
    assert paid("--by", "repository") == {"/code/shop/.git": 0.01, "": 0.01}
    assert paid("--by", "agent", "--since", day_of(NOW)) == {"claude": 0.01}


def test_unknown_cost_and_subscription_usage_are_apart_from_money_paid():
    write(opened(), decision(**against("large", "small")), call(cost_usd=None), call(cost_usd=3.0, subscription=True))
    report = command("spend", "--json")
    assert [report["total"][key] for key in ("paid_usd", "subscription_usd", "unknown_calls")] == [0, 3, 1]
    assert report["saving"] is None
    printed = command("spend")
    assert "at list price" in printed and "The cost of 1 call is unknown" in printed


def test_routes_keep_efforts_apart_and_models_do_not():
    write(
        opened(), decision(), call(effort="low"), call(effort="high", cost_usd=0.25), call(model="q:7b", cost_usd=0.5)
    )
    assert paid("--by", "route") == {"q:7b": 0.5, "small:high": 0.25, "small:low": 0.01}
    assert paid("--by", "model") == {"q:7b": 0.5, "small": 0.26}


def test_unreported_tokens_are_not_shown_as_none_used():
    write(opened(), decision(), call(usage=None, cost_usd=None))
    assert command("spend").splitlines()[1].split()[1:] == ["unknown", "-", "1", "1", "-", "-", "-"]


def test_a_bad_date_names_the_format():
    assert "%Y-%m-%d" in command("spend", "--since", "yesterday", status=2)
