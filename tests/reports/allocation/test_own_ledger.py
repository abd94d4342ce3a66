import json
import random

import msgspec
import pytest

from shunt.errors import NotFound
from shunt.events import Allocation, Call
from shunt.ledger.store import Ledger
from shunt.pool import Usage
from shunt.reports.allocation import allocation_report, allocation_rows, label
from shunt.reports.allocation.own_ledger import CHECKPOINT
from tests.support.allocation import (
    DAY,
    START,
    decided,
    fact,
    nonzero,
    random_session,
    rated,
    reply,
    report_of_file,
    subgroups,
)
from tests.support.ledgers import opened, verdict

NEXT_TURN = [decided(number=2, turn=2), reply(2, number=2, model="the next")]
SEEDS = range(15)


@pytest.fixture
def ledger(tmp_path):
    with Ledger(tmp_path / "ledger.db") as opened_ledger:
        yield opened_ledger


def report(ledger, *events, since=None):
    ledger.append(*events)
    return msgspec.to_builtins(allocation_report(ledger, since))


def first(ledger, *events):
    """The subgroup of the session's first decision."""
    return next(each for each in subgroups(report(ledger, decided(), *events)) if each["model"] == "small")


def random_events(seed):
    rng = random.Random(seed)
    return [event for number in range(6) for event in random_session(rng, f"s{number}")]


def subagent(**fields):
    return reply(1, "child", kind="subagent", at=START + 110, **fields)


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        pytest.param([reply(), *NEXT_TURN], "unobserved", id="silence is not approval"),
        pytest.param([reply(), fact(), *NEXT_TURN], "implicit-ok", id="exposed, finished, continued"),
        pytest.param([reply(), fact()], "inconclusive", id="not continued"),
        pytest.param([reply(), fact(), reply(2, kind="side")], "inconclusive", id="a side request is no continuation"),
        pytest.param([reply(), *NEXT_TURN, fact(at=START + 200)], "unobserved", id="exposed after going on"),
        pytest.param([reply(), fact(at=START + 201), fact(), *NEXT_TURN], "unobserved", id="first exposure stands"),
        pytest.param([reply(stop_reason="tool_use"), fact(), *NEXT_TURN], "inconclusive", id="end unknown"),
        pytest.param([reply(ending="outage"), fact(), *NEXT_TURN], "inconclusive", id="ended in an outage"),
        pytest.param(
            [reply(), subagent(ending="cancelled"), fact(), *NEXT_TURN], "inconclusive", id="parent cancelled"
        ),
        pytest.param([reply(), subagent(), fact(), *NEXT_TURN], "implicit-ok", id="sub-agent finished"),
        pytest.param([reply(ending="cancelled"), fact(), *NEXT_TURN], "negative", id="hung up"),
        pytest.param([reply(1, None, ending="cancelled")], "negative", id="hung up before any reply"),
        pytest.param(
            [reply(), decided(number=2), reply(2, number=2, model="the next", follows_abort=True)],
            "negative",
            id="the next turn shows an interrupt",
        ),
        pytest.param([reply(follows_abort=True)], "unobserved", id="an abort belongs to the turn before"),
        pytest.param(
            [reply(1, "retry", at=START + 120), reply(ending="cancelled"), fact(), *NEXT_TURN],
            "implicit-ok",
            id="a hang-up that the agent retried",
        ),
        pytest.param([reply(), fact(), fact("manual-switch"), *NEXT_TURN], "negative", id="switched"),
        pytest.param([reply(), fact("manual-switch", turn=2), *NEXT_TURN], "negative", id="switched on the next turn"),
        pytest.param([reply(ending="cancelled"), rated("unknown")], "explicit", id="a rating comes first"),
        pytest.param([reply(), rated("too-low"), rated(None)], "unobserved", id="a withdrawal is no rating"),
        pytest.param([reply(), verdict(outcome="fail"), fact(), *NEXT_TURN], "implicit-ok", id="verdicts stay apart"),
    ],
)
def test_a_decision_falls_in_the_first_class_that_fits(ledger, events, expected):
    assert nonzero(first(ledger, *events)["implicit"]["counts"]) == {expected: 1}


def test_both_causes_of_a_negative_are_counted_unless_it_is_rated(ledger):
    implicit = first(ledger, reply(ending="cancelled"), fact("manual-switch"), fact())["implicit"]
    assert (implicit["counts"]["negative"], implicit["negative"]) == (1, {"aborted-user": 1, "manual-switch": 1})
    implicit = first(ledger, rated("too-low"))["implicit"]
    assert (nonzero(implicit["negative"]), nonzero(implicit["exposedExplicit"])) == ({}, {"too-low": 1})


def test_every_turn_counts_even_when_the_route_stays(ledger):
    subgroup = first(ledger, reply(1), reply(2), reply(3), rated("too-high", turn=2), fact("manual-switch", turn=4))
    assert (subgroup["decisions"], subgroup["sessions"]) == (3, 1)
    assert nonzero(subgroup["implicit"]["counts"]) == {"explicit": 1, "negative": 1, "unobserved": 1}
    assert nonzero(subgroup["implicit"]["exposedExplicit"]) == {}


def test_a_rating_of_the_whole_turn_settles_a_conflict_between_its_replies(ledger):
    subgroup = first(ledger, reply(1, "a"), reply(1, "b"), rated("too-high", "a"), rated("too-low", "b"))
    assert (subgroup["conflicts"], nonzero(subgroup["feedback"])) == (1, {"too-low": 1})
    subgroup = first(ledger, rated("appropriate"))
    assert (subgroup["conflicts"], nonzero(subgroup["feedback"])) == (0, {"appropriate": 1})
    assert nonzero(first(ledger, rated("too-high", "a"), rated(None))["feedback"]) == {"unrated": 1}


def test_sums_cover_only_decisions_that_are_wholly_known(ledger):
    rejected = {"ending": "rate_limited", "usage": None, "cost_usd": 0.0, "at": START}
    turn_one = [reply(1, None, **rejected), reply(1, usage=Usage(1, 2, 3, 4)), subagent(usage=Usage(10), cost_usd=0.5)]
    subgroup = first(ledger, *turn_one, reply(2), reply(2, "cut", usage=None, cost_usd=None))
    assert subgroup["tokens"] == {"input": 11, "output": 2, "cacheRead": 3, "cacheWrite": 4, "knownDecisions": 1}
    assert subgroup["cost"] == {"usd": 0.51, "subscriptionUsd": 0, "knownDecisions": 1}
    assert subgroup["latency"] == {"meanMs": 2250, "knownDecisions": 2}


def test_unknown_tokens_and_cost_are_null(ledger):
    subgroup = first(ledger, reply(usage=None, cost_usd=None))
    assert (subgroup["tokens"], subgroup["cost"]) == (None, None)


def test_verdicts_are_the_tests_last_word_and_no_rating(ledger):
    verdicts = [verdict(outcome="fail"), verdict(outcome="pass"), verdict(outcome="fail", source="person")]
    subgroup = first(ledger, reply(1), *verdicts, reply(2))
    assert (nonzero(subgroup["verdicts"]), nonzero(subgroup["feedback"])) == (
        {"pass": 1, "unverified": 1},
        {"unrated": 2},
    )


def test_groups_go_by_family_and_leave_out_manual_and_imported_decisions(ledger):
    sessions = {"a": {}, "b": {"allocation": Allocation()}, "c": {"manual": True}, "bench:d": {}}
    events = [each for name, fields in sessions.items() for each in (decided(name, **fields), reply(session=name))]
    found = report(ledger, *events, reply(2, None, "a"))
    assert [group["group"] for group in found["groups"]] == ["claude", "no-family"]
    assert {key: found["coverage"][key] for key in ("decisions", "bound", "manual")} == {
        "decisions": 3,
        "bound": 2,
        "manual": 1,
    }
    assert found["coverage"]["bindingRate"] == 2 / 3


def test_since_counts_later_turns_and_their_session_once(ledger):
    ledger.append(decided(), reply(1), reply(2, at=START + 9 * DAY), reply(3, at=START + 12 * DAY))
    found = [subgroups(report(ledger, since=day)) for day in (None, "2026-11-01", "2026-12-01")]
    assert [[(each["decisions"], each["sessions"]) for each in period] for period in found] == [[(3, 1)], [(2, 1)], []]


def test_the_report_adds_no_event_and_holds_no_ids_or_paths(ledger):
    ledger.append(opened("secret-id"), decided("secret-id"), reply(session="secret-id"))
    text = json.dumps(report(ledger))
    assert ledger.position() == 3
    assert "secret-id" not in text and "/code" not in text


def test_a_label_binds_a_reply_to_its_turn_and_an_unchanging_snapshot(ledger):
    allocation = Allocation("lower", "claude", "typesafe", "jev", 612, 0.55, {"lower": 0.7, "baseline": 0.3})
    ledger.append(decided(allocation=allocation), reply(1), reply(2, effort="low"))
    before = msgspec.to_builtins(label(ledger, "s1", "m2"))
    assert (before["decisionId"], before["depth"], before["effort"], before["feedback"]) == (2, "lower", "low", None)
    assert before["snapshot"] == {
        "decidedAt": START * 1000,
        "appliedAt": (START + 200) * 1000,
        "ms": 612,
        "requestSeq": 1,
        "requestTurn": 2,
        "decisionProvider": "typesafe",
        "decisionModel": "jev",
        "provider": "local",
        "strategy": "claude",
        "confidence": 0.55,
        "probabilities": {"lower": 0.7, "baseline": 0.3},
    }
    ledger.append(rated("too-low", "m2", 2), decided(number=2, turn=3), reply(3, "m2", number=2, model="large"))
    rating = {"feedback": "too-low", "decisionFeedback": "too-low", "feedbackAt": (START + 150) * 1000}
    assert msgspec.to_builtins(label(ledger, "s1", "m2")) == before | rating
    with pytest.raises(NotFound, match="no reply 'm9'"):
        label(ledger, "s1", "m9")


@pytest.mark.parametrize("seed", SEEDS)
def test_the_five_classes_sum_to_the_decisions(ledger, seed):
    found = subgroups(report(ledger, *random_events(seed)))
    assert found
    for each in found:
        assert sum(each["implicit"]["counts"].values()) == sum(each["feedback"].values()) == each["decisions"]
        assert sum(each["implicit"]["explicit"].values()) == each["implicit"]["counts"]["explicit"]
        assert sum(effort["decisions"] for effort in each["byEffort"].values()) == each["decisions"]


@pytest.mark.parametrize("seed", SEEDS)
def test_more_messages_in_a_decision_change_no_count(ledger, tmp_path, seed):
    def counts(of):
        return [each | dict.fromkeys(["tokens", "cost", "latency"]) for each in subgroups(of)]

    events, longer = random_events(seed), []
    for event in events:
        if isinstance(event, Call) and event.message_id:
            longer.append(msgspec.structs.replace(event, message_id=f"before {event.message_id}"))
        longer.append(event)
    with Ledger(tmp_path / "longer.db") as other:
        assert counts(report(other, *longer)) == counts(report(ledger, *events))


@pytest.mark.parametrize("seed", SEEDS)
def test_export_and_re_read_give_the_same_ratings(ledger, tmp_path, seed):
    def ratings(of):
        keys = ("model", "depth", "decisions", "sessions", "conflicts", "feedback")
        return [([each[key] for key in keys], each["implicit"]["explicit"]) for each in subgroups(of)]

    ledger.append(*random_events(seed))
    exported = msgspec.json.Encoder().encode_lines(list(allocation_rows(ledger)))
    for since in (None, "2026-10-28"):
        re_read = report_of_file(tmp_path, exported, since)
        assert ratings(re_read) == ratings(report(ledger, since=since))
        assert (re_read["skippedRows"], re_read["coverage"]["unmatchedRatings"]) == (0, 0)


@pytest.mark.parametrize("seed", SEEDS)
def test_reporting_as_events_arrive_gives_the_same_as_reading_them_all_afresh(ledger, seed):
    events = random_events(seed)
    for start in range(0, len(events), 3):
        step_by_step = report(ledger, *events[start : start + 3], since="2026-10-28")
    assert ledger.load_checkpoint(CHECKPOINT)[0] == len(events)
    ledger.save_checkpoint(CHECKPOINT, len(events), b"not a checkpoint")
    assert report(ledger, since="2026-10-28") == step_by_step
