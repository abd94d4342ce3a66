import pytest

from shunt.events import Context
from shunt.ledger.spend import day_of
from shunt.pool import Route, Usage
from tests.support.ledgers import NOW, against, call, command, decision, opened, rescue, session, verdict, write

LARGE = 0.05
"""What the builders' usual call would cost on the reference."""
ROUTED = against("large", "small")


def saved(*options):
    return command("spend", "--json", *options)["saving"]["saved_usd"]


def rescued_by_the_reference(turn=1):
    return rescue(turn=turn, **against("large", "large")), call(model="large", number=2, turn=turn, cost_usd=LARGE)


def test_the_saving_reprices_only_the_calls_that_shunt_routed():
    write(*session(reference="large"), call(kind="title", decision_id=None), call(model="middle", kind="subagent"))
    write(opened("own"), decision("own", manual=True, **ROUTED), call("own"))
    saving = command("spend", "--json")["saving"]
    assert [saving[key] for key in ("dearest", "dearest_usd", "reference_usd", "calls")] == [["large"], LARGE, LARGE, 1]
    assert "Estimated saving against large: $0.040" in command("spend")


def test_each_decision_is_compared_with_its_own_reference_at_its_own_ratio():
    lower_effort = {"route": Route("large", "low"), "reference": Route("large", "high"), "reference_cost_ratio": 1.5}
    write(*session(reference="middle"), opened("b"), decision("b", **lower_effort), call("b", "large", cost_usd=1.0))
    assert saved() == pytest.approx(0.02 + 0.5)
    assert "against large (high effort) and middle" in command("spend")


def test_a_decision_with_no_reference_or_ratio_is_left_out_and_counted():
    write(*session("old"), opened(), decision(reference=Route("large")), call())
    report = command("spend", "--json")
    assert (report["saving"], report["uncompared_decisions"]) == (None, 2)
    write(*session("new", reference="large"))
    assert saved() == pytest.approx(LARGE - 0.01)
    assert "2 decisions with no record of what the agent's own route would have cost" in command("spend")


def test_a_rescue_shows_as_a_loss_of_the_failed_attempt():
    write(*session(outcome="fail", reference="large"), *rescued_by_the_reference())
    assert saved() == pytest.approx(-0.01)
    assert "Estimated loss against large: $0.010" in command("spend")


def test_a_rescue_above_the_reference_loses_the_difference():
    write(*session(outcome="fail", reference="middle"))
    write(rescue(**against("middle", "large")), call(model="large", number=2, cost_usd=LARGE))
    assert saved() == pytest.approx(0.03 - 0.01 - LARGE)


def test_a_turn_that_the_reference_failed_is_not_credited_again_when_it_is_rescued():
    write(*session(outcome="fail", reference="small"))
    write(rescue(**against("small", "large")), call(model="large", number=2, cost_usd=LARGE))
    assert saved() == pytest.approx(-LARGE)
    write(call(model="large", number=2, turn=2, cost_usd=LARGE))
    assert saved() == pytest.approx(-LARGE + 0.01 - LARGE)


def test_turns_before_a_rescue_keep_their_saving():
    write(*session(reference="large"), call(turn=2), verdict(outcome="fail", turn=2), *rescued_by_the_reference(2))
    assert saved() == pytest.approx(LARGE - 0.02)


def test_failed_work_saves_nothing_until_a_person_overrules_the_tests():
    write(*session(outcome="fail", reference="large"))
    assert saved() == pytest.approx(-0.01)
    command("flag", "s1", "good")
    assert saved() == pytest.approx(LARGE - 0.01)
    command("flag", "s1", "clear")
    assert saved() == pytest.approx(-0.01)


def test_a_turn_flagged_bad_and_rescued_on_the_next_is_a_loss():
    write(*session(reference="large"))
    command("flag", "s1", "bad")
    write(*rescued_by_the_reference(2))
    assert saved() == pytest.approx(-0.01)


def test_a_fail_covers_the_turns_that_were_tested_together_and_no_later_one():
    write(opened(), decision(**ROUTED), call(), verdict(outcome="none", reason="superseded"), call(turn=2))
    write(call(turn=3), call(turn=4), verdict(outcome="fail", turn=3))
    assert saved() == pytest.approx(LARGE - 0.04)


def test_a_failure_of_the_reference_is_no_loss_against_itself():
    write(*session(model="large", outcome="fail", reference="large"))
    assert saved() == 0


def test_work_that_failed_before_midnight_is_not_charged_to_the_next_day():
    write(opened(at=NOW - 86400), decision(at=NOW - 86400, **ROUTED), call(at=NOW - 86400))
    write(verdict(outcome="fail"), *rescued_by_the_reference())
    assert saved("--since", day_of(NOW)) == 0


def test_the_outcomes_beside_a_saving_are_those_of_the_same_days():
    write(*session(at=NOW - 86400, reference="large"), call(turn=2), verdict(outcome="fail", turn=2))
    assert "Results of 1 turn: 0 fixed, 0 nothing broke, 1 failed" in command("spend", "--since", day_of(NOW))


def test_the_cache_that_a_move_gives_up_counts_against_the_saving():
    write(opened(), decision(**ROUTED), call(usage=Usage(cache_read_tokens=100_000)))
    moved = {"reason": "failover", "context": Context("claude", cached_tokens=1), **against("large", "large")}
    write(decision(model="large", number=2, turn=2, **moved))
    write(*[call(model="large", number=2, turn=2, usage=Usage(input_tokens=110_000), cost_usd=0.55)] * 2)
    assert saved() == pytest.approx(LARGE - 0.01 - 0.5)
