from typing import get_args

import pytest

from shunt.events import Allocation, Candidate, Context, Rating
from shunt.pool import Route
from shunt.reports import reasons
from shunt.verify.assessment import Reason
from shunt.verify.compare import rules
from tests.support.ledgers import NOW, call, command, decision, opened, rescue, session, signal, verdict, write


@pytest.fixture
def rescued():
    write(
        opened(),
        decision(reason="planned", propensity=0.9, candidates=(Candidate("small", 0.7, 0.12, 31, 0.9),)),
        call(cost_usd=0.25, fingerprint="small-v1"),
        call(model="middle", kind="subagent", cost_usd=0.25, fingerprint="middle-v1"),
        call(decision_id=None, kind="title", cost_usd=0.5),
        signal(count=2),
        verdict(outcome="fail", broke=("test_tax",), failing=("test_tax", "test_old")),
        rescue(context=Context("claude", cached_tokens=41_000, armed=True)),
        call(model="large", number=2, cost_usd=2.0),
        verdict(number=2, reason="proved", fixed=("test_new",)),
    )


def picked(rows, keys):
    return [tuple(row[key] for key in keys.split()) for row in rows]


def test_the_json_has_the_public_keys(rescued):
    story = command("explain", "s", "--json")
    assert (story["session_id"], story["cost_usd"]) == ("s1", 3.0)
    assert picked(story["decisions"], "decision_id model effort reason propensity fingerprint cost_usd") == [
        ("s1-d1", "small", None, "planned", 0.9, "small-v1", 0.5),
        ("s1-d2", "large", None, "rescue", None, None, 2.0),
    ]
    assert picked(story["verdicts"], "decision_id verdict reason source") == [
        ("s1-d1", "fail", "broke", "tests"),
        ("s1-d2", "pass", "proved", "tests"),
    ]


def test_the_text_tells_the_story_in_order(rescued):
    rest = command("explain", "s1")
    for part in [
        "small → large: fixed.",
        "would pick this route: 90%",
        "70% chance to solve it, about $0.12 an attempt, from 31 verdicts",
        "2 calls, cost $0.50",
        "Signals: 2 tool_error",
        "Verdict: failed (broke a test)",
        "test_tax",
        "Also failing",
        "test_old",
        "the task was handed to this route",
        "lost about 41,000 cached tokens",
        "test_new",
        "Session titles, not routed: 1 call",
    ]:
        assert part in rest
        rest = rest.partition(part)[2]


def test_one_call_of_unknown_cost_makes_the_total_unknown():
    write(*session(), call(cost_usd=None, usage=None))
    story = command("explain", "s1", "--json")
    assert (story["cost_usd"], story["decisions"][0]["cost_usd"]) == (None, None)
    assert "$0.010 + 1 unknown" in command("explain", "s1")


def test_subscription_usage_is_called_a_list_price_equivalent():
    write(opened(), decision(), call(subscription=True))
    assert "$0.010 is subscription usage at list price" in command("explain", "s1")


@pytest.mark.parametrize(
    ("allocation", "expected"),
    [
        (
            Allocation("lower", judge_model="jev", certainty=0.52, probabilities={"lower": 0.7, "higher": 0.3}),
            "Difficulty: lower, rated by jev, with certainty 52% (lower 70%, higher 30%)",
        ),
        (
            Allocation(judge_model="jev", judge_failure="timeout"),
            "baseline, because the prompt could not be rated: timeout",
        ),
        (Allocation("higher", judge_model="small"), "Difficulty: higher, rated by small.\n"),
    ],
)
def test_depth_is_shown_with_the_services_own_certainty_or_its_failure(allocation, expected):
    write(opened(), decision(allocation=allocation))
    assert expected in command("explain", "s1")


def test_a_fingerprint_change_is_told_on_both_sides_of_it():
    for number, (name, versions) in enumerate({"before": ["v0", "v1"], "still": ["v1"], "after": ["v2"]}.items()):
        write(opened(name), decision(name), *(call(name, fingerprint=each, at=NOW + number) for each in versions))
    assert "v1; it changed from v0 during this decision" in command("explain", "before")
    assert "v1; the model has since changed to v2" in command("explain", "still")
    assert "v2; it changed from v1 with this decision" in command("explain", "after")


def test_none_and_no_verdict_say_what_to_change():
    write(*session("slow", outcome="none"), opened("bare"), decision("bare", context=Context("claude")))
    assert "Raise router.capture.verify_timeout_seconds" in command("explain", "slow")
    assert "--work-dir" in command("explain", "bare")


@pytest.mark.parametrize("row", [rules.BROKE, rules.PROVED, rules.FLAKY, rules.ALREADY_RED, rules.EXPECTATIONS_CHANGED])
def test_a_test_and_the_next_step_are_named_once_even_when_the_verdict_recurs(row):
    tests = {"fixed" if row.verdict == "pass" else "failing": ("test_tax",)}
    tests |= {"broke": ("test_tax",)} if row.verdict == "fail" else {}
    given = verdict(outcome=row.verdict, reason=row.reason, detail=row.because.format(tests="test_tax"), **tests)
    write(opened(), decision(), call(), given, given)
    printed = command("explain", "s1")
    assert printed.count("test_tax") == 1 and "2 times in a row" in printed
    assert reasons.ADVICE.get(row.reason, "absent") not in printed


def test_every_reason_has_a_meaning():
    assert set(get_args(Reason)) <= reasons.VERDICTS.keys()


def test_withdrawing_one_replys_rating_leaves_anothers_standing_as_in_the_report():
    write(opened(), decision(), call(message_id="a"), call(message_id="b"))
    for message_id, rating in [("a", "too-low"), ("b", "too-high"), ("b", None)]:
        write(Rating(session_id="s1", at=NOW, decision_id="s1-d1", turn=1, rating=rating, message_id=message_id))
    assert "Rating: too-low" in command("explain", "s1")


def test_an_unknown_id_names_the_next_step():
    assert "Run `shunt sessions`" in command("explain", "absent", status=2)


def test_each_decision_shows_its_own_reference_and_an_old_record_stays_unknown():
    efforts = (Candidate("large", 0.7, 0.5, effort="low"), Candidate("large", 0.8, 1.0, effort="high"))
    low, high = Route("large", "low"), Route("large", "high")
    write(*session("old"), opened(), decision(route=low, reference=high, reference_cost_ratio=2, candidates=efforts))
    write(rescue(route=high, reference=high, note="No cheaper route has published results."))
    told = command("explain", "s1")
    assert "large (low effort) → large (high effort)" in told and "No cheaper route has published results." in told
    assert "Without Shunt: large (high effort), expected to cost 2.00 times as much." in told
    assert "large (high effort)  80% chance" in told
    assert "Without Shunt: not recorded" in command("explain", "old")
    assert command("explain", "old", "--json")["decisions"][0]["reference"] is None
