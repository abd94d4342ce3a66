import pytest

from benchmarks.control import coverage, lognormal
from shunt.reports.control import SESSIONS_NEEDED
from tests.support.dashboards import dashboard
from tests.support.ledgers import call, closed, command, decision, opened, rescue, verdict, write


def drawn(name, reason, cost, share=0.1, **fields):
    opening = decision(name, reason=reason, control_share=share)
    return [opened(name), opening, call(name, cost_usd=cost, **fields), verdict(name), closed(name)]


def write_arm(reason, costs, share=0.1, **fields):
    names = (f"{reason}-{share}-{number}" for number in range(len(costs)))
    for name, cost in zip(names, costs, strict=True):
        write(*drawn(name, reason, cost, share, **fields))


def measured():
    return command("spend", "--json")["measured"]


def printed():
    return " ".join(command("spend").split())


def test_before_it_is_informative_it_says_how_far_off_it_is():
    write(*drawn("undrawn", "planned", 1.0, share=None))
    assert measured() is None
    write_arm("planned", [1.0] * 40)
    write_arm("control", [2.0] * (SESSIONS_NEEDED - 1))
    assert measured()["cost_ratio"] is None
    assert "So far: 40 routed sessions and 29 controls" in printed()


def test_the_ratio_is_of_whole_sessions_with_rescues_and_subscription_usage():
    write_arm("planned", [1.0] * 30)
    write_arm("control", [2.0, 6.0] * 15, subscription=True)
    late = "planned-0.1-0"
    write(rescue(late), call(late, "large", 2, cost_usd=20.0))
    write(call(late, "large", 2, cost_usd=10.0))
    write(*drawn("unpriced", "control", None), *drawn("still-open", "control", 99.0)[:-1])
    found = measured()
    assert (found["routed"]["mean_usd"], found["control"]["mean_usd"]) == pytest.approx((2, 4))
    assert found["cost_ratio"]["low"] < 0.5 == pytest.approx(found["cost_ratio"]["ratio"])
    with dashboard() as site:
        for text in (printed(), site.text("/")):
            assert "0.50 times as much" in text and "leaves out 1 session of unknown cost" in text
            assert "Routed turns: 0 fixed, 30 nothing broke" in text


def test_a_change_of_the_control_share_does_not_bias_the_ratio():
    write_arm("planned", [1.0] * 45)
    write_arm("control", [2.0] * 5)
    write_arm("planned", [10.0] * 25, share=0.5)
    write_arm("control", [20.0] * 25, share=0.5)
    assert measured()["cost_ratio"]["ratio"] == pytest.approx(0.5)


def test_free_models_give_no_ratio():
    write_arm("planned", [0.0] * 30)
    write_arm("control", [1.0] * 30)
    assert "one group has cost nothing" in printed()


def test_the_interval_holds_the_true_ratio_of_heavy_tailed_costs_without_being_vacuous():
    held, _, reach = coverage(lognormal(1.5), SESSIONS_NEEDED, trials=200)
    assert held >= 0.93 and reach < 3
