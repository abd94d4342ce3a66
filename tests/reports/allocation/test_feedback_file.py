import random

import pytest

from shunt.errors import BadInput
from shunt.reports.allocation.rules import RATINGS
from tests.support.allocation import (
    DAY,
    START,
    binding,
    fact_row,
    feedback,
    jsonl,
    nonzero,
    report_of_file,
    snapshot,
    subgroups,
)

TWO_MESSAGES = [binding("m1"), binding("m2")]
CLEAN = [*TWO_MESSAGES, feedback("too-high"), binding("m3", 2), fact_row(decision=2)]


@pytest.fixture
def only(tmp_path):
    def subgroup(*rows):
        (found,) = subgroups(report_of_file(tmp_path, rows))
        return found

    return subgroup


@pytest.mark.parametrize(
    ("events", "standing", "conflicts"),
    [
        ([], "unrated", 0),
        ([feedback("unknown")], "unknown", 0),
        ([feedback("too-high"), feedback("too-low", at=1)], "too-low", 0),
        ([feedback("too-high"), feedback(None)], "unrated", 0),
        ([feedback("too-high"), feedback("too-high", "m2")], "too-high", 0),
        ([feedback("too-high"), feedback("too-low", "m2", at=1)], "too-low", 1),
        ([feedback("too-high"), feedback("too-low", "m2"), feedback("too-high")], "too-high", 1),
        ([feedback("too-high"), feedback("too-low", "m2"), feedback(None, "m2")], "too-high", 0),
        ([feedback("appropriate", version=2)], "appropriate", 0),
        ([binding(feedback="too-low", feedbackAt=5)], "too-low", 0),
        ([feedback("too-low"), binding(feedback=None)], "unrated", 0),
        ([feedback("too-low"), binding()], "too-low", 0),
    ],
)
def test_each_messages_last_event_then_the_last_standing_rating_in_append_order(only, events, standing, conflicts):
    subgroup = only(*TWO_MESSAGES, *events)
    assert (subgroup["decisions"], nonzero(subgroup["feedback"]), subgroup["conflicts"]) == (
        1,
        {standing: 1},
        conflicts,
    )
    explicit = {} if standing == "unrated" else {"conflict" if conflicts else standing: 1}
    assert nonzero(subgroup["implicit"]["explicit"]) == explicit


def test_a_rating_needs_an_earlier_binding_with_all_three_ids(tmp_path):
    strays = [feedback("too-low", "m9"), feedback("too-low", decision=2), feedback("too-low", session="s2")]
    report = report_of_file(
        tmp_path, [feedback("too-low"), binding(), *strays, binding(decision=2, feedback="too-low")]
    )
    assert [nonzero(each["feedback"]) for each in subgroups(report)] == [{"unrated": 1}]
    assert (report["coverage"]["unmatchedRatings"], report["skippedRows"]) == (5, 0)


def test_the_first_binding_and_its_snapshot_stand(tmp_path):
    report = report_of_file(tmp_path, [binding(snapshot=None), binding(model="large", feedback="too-low")])
    assert [group["group"] for group in report["groups"]] == ["unknown"]
    assert [(each["model"], each["feedback"]["too-low"]) for each in subgroups(report)] == [("small", 1)]


def test_families_old_policies_and_unknown_records_are_never_merged(tmp_path):
    snapshots = [
        snapshot(strategy="claude", policyVersion="p1"),
        snapshot(strategy="unknown"),
        snapshot(),
        snapshot(policyVersion="p1", mappingVersion=2),
        None,
    ]
    report = report_of_file(tmp_path, [binding(f"m{n}", n, snapshot=each) for n, each in enumerate(snapshots)])
    assert [(group["group"], group["historical"]) for group in report["groups"]] == [
        ("claude", False),
        ("unknown", False),
        ("no-family", False),
        ("p1/2", True),
        ("unknown", False),
    ]


def test_subgroups_are_model_by_depth_with_a_breakdown_by_effort(tmp_path):
    changes = [{}, {"effort": "low", "feedback": "too-low"}, {"depth": "lower"}, {"model": "type"}]
    found = subgroups(report_of_file(tmp_path, [binding(f"m{n}", n, **each) for n, each in enumerate(changes)]))
    assert [(each["model"], each["depth"], each["decisions"]) for each in found] == [
        ("small", "higher", 2),
        ("small", "lower", 1),
        ("type", "higher", 1),
    ]
    by_effort = {effort: nonzero(each["feedback"]) for effort, each in found[0]["byEffort"].items()}
    assert by_effort == {"high": {"unrated": 1}, "low": {"too-low": 1}}


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([], "unobserved"),
        ([fact_row(version=1)], "inconclusive"),
        ([fact_row(), fact_row("manual-switch"), fact_row("manual-switch")], "negative"),
        ([fact_row(decision=7), fact_row(session="s2")], "unobserved"),
    ],
)
def test_a_file_has_no_turn_ends_so_nothing_in_it_is_implicitly_ok(only, rows, expected):
    subgroup = only(*rows, binding())
    assert nonzero(subgroup["implicit"]["counts"]) == {expected: 1}
    assert [subgroup[name] for name in ("tokens", "cost", "latency", "verdicts")] == [None] * 4


@pytest.mark.parametrize(
    ("decisions", "sessions", "conclusion"),
    [(20, 3, "observed"), (19, 3, "insufficient-sample"), (40, 2, "insufficient-sample")],
)
def test_a_conclusion_takes_twenty_decisions_in_three_sessions(only, decisions, sessions, conclusion):
    subgroup = only(*(binding(f"m{n}", n, f"s{n % sessions}") for n in range(decisions)))
    assert (subgroup["decisions"], subgroup["sessions"], subgroup["conclusion"]) == (decisions, sessions, conclusion)


@pytest.mark.parametrize(
    "row",
    [
        feedback("too-low", note="text"),
        feedback("too-low", version=1),
        feedback("too-low", type="vote"),
        feedback("great"),
        feedback("too-low", decision="1"),
        fact_row("manual-switch", version=2),
        fact_row("copied"),
        binding("m9", 9, depth="deepest"),
        binding("m9", 9, snapshot=snapshot(prompt="text")),
        binding("m9", True),
        [1],
        None,
    ],
)
def test_a_row_with_an_unknown_key_type_version_or_value_is_skipped_and_counted(tmp_path, row):
    report = report_of_file(tmp_path, [*CLEAN, row])
    assert "skipped row is on line 6" in report["caveats"].pop()
    assert report == report_of_file(tmp_path, CLEAN) | {"skippedRows": 1}


@pytest.mark.parametrize(
    ("content", "skipped"),
    [
        (b"\xef\xbb\xbf" + jsonl(CLEAN).encode(), 0),
        (jsonl(CLEAN).replace("\n", "\r\n").encode(), 0),
        (("\n" + jsonl(CLEAN).replace("\n", "\n \t\n\n")).encode(), 0),
        (jsonl(CLEAN).rstrip().encode(), 0),
        (jsonl(CLEAN).replace(": 1,", ": 1.0,").encode(), 0),
        (jsonl(CLEAN).encode() + '{"sessionId":"会'.encode()[:-1], 1),
        (b"not json\n" + jsonl(CLEAN).encode() + b"[" * 100_000, 2),
    ],
    ids=["bom", "crlf", "blank lines", "no last newline", "whole numbers with a point", "torn last line", "garbage"],
)
def test_a_file_as_it_is_really_saved_reads_like_a_clean_one(tmp_path, content, skipped):
    report, clean = report_of_file(tmp_path, content), report_of_file(tmp_path, CLEAN)
    assert (report["groups"], report["coverage"], report["skippedRows"]) == (
        clean["groups"],
        clean["coverage"],
        skipped,
    )


@pytest.mark.parametrize("content", [b"a,b\n1,2\n", jsonl(CLEAN).encode("utf-16")])
def test_another_kind_of_file_is_refused_and_an_empty_one_is_not(tmp_path, content):
    with pytest.raises(BadInput, match="JSON lines in UTF-8"):
        report_of_file(tmp_path, content)
    assert report_of_file(tmp_path, b"")["groups"] == []


def test_since_leaves_out_earlier_records_and_invents_no_time_for_old_ones(tmp_path):
    later = (START + 9 * DAY) * 1000
    rows = [
        binding("early", 1),
        binding("late", 2, snapshot=snapshot(appliedAt=later)),
        binding("bound late", 3, snapshot=None, boundAt=later),
        binding("undated", 4, snapshot=None),
    ]
    coverage = report_of_file(tmp_path, rows, since="2026-11-01")["coverage"]
    assert (coverage["decisions"], coverage["undated"]) == (2, 1)


@pytest.mark.parametrize("seed", range(20))
def test_classes_sum_to_the_decisions_and_more_messages_change_no_count(tmp_path, seed):
    rng = random.Random(seed)
    decisions = [(number, f"s{session}") for number in range(6) for session in range(3)]
    rows = [binding(f"m{number}", number, session, model=rng.choice("ab")) for number, session in decisions]
    for number, session in rng.choices(decisions, k=25):
        rating = feedback(rng.choice([*RATINGS, None]), f"m{number}", number, session)
        rows.append(rng.choice([rating, fact_row(rng.choice(["exposed", "manual-switch"]), number, session)]))
    report = report_of_file(tmp_path, rows)
    assert report["coverage"]["decisions"] == len(decisions)
    for each in subgroups(report):
        assert sum(each["implicit"]["counts"].values()) == sum(each["feedback"].values()) == each["decisions"]
    more = [binding(f"extra{n}", *decision) for n, decision in enumerate(rng.choices(decisions, k=30))]
    assert report_of_file(tmp_path, rows + more) == report
