"""`shunt rate`, `shunt report` and `shunt export`, used together."""

import gzip
import json
from pathlib import Path

import msgspec
import pytest

from shunt.config.paths import ledger_path
from shunt.events import Event
from shunt.ledger.store import Ledger
from tests.support.allocation import binding, decided, jsonl, nonzero, reply, snapshot, subgroups
from tests.support.configs import folders, run_shunt
from tests.support.ledgers import opened, verdict

EVENTS = [opened("session-1"), decided("session-1"), reply(1, session="session-1"), reply(2, session="session-1")]


@pytest.fixture
def shunt(tmp_path):
    with Ledger(ledger_path(folders(tmp_path))) as ledger:
        ledger.append(*EVENTS, verdict("session-1", "fail"))
        ledger.db.execute("INSERT INTO tasks (session_id, text) VALUES ('session-1', 'private words')")
    return lambda *arguments: run_shunt(tmp_path, *arguments)


def ratings(shunt, *arguments):
    (subgroup,) = subgroups(json.loads(shunt("report", "--json", *arguments).output))
    return nonzero(subgroup["feedback"])


def test_a_rating_can_be_given_changed_and_withdrawn(shunt):
    assert shunt("rate", "sess", "Too-High").output == "Turn 2 of session-, on small, is rated too-high.\n"
    shunt("rate", "sess", "too-low", "--turn", 1)
    assert ratings(shunt) == {"too-high": 1, "too-low": 1}
    shunt("rate", "sess", "appropriate")
    assert json.loads(shunt("rate", "sess", "clear", "--turn", 1, "--json").output)["rating"] is None
    assert ratings(shunt) == {"appropriate": 1, "unrated": 1}
    assert shunt("export").output.count('"type":"rating"') == 4


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["rate", "nobody", "unknown"], "shunt sessions"),
        (["rate", "sess", "unknown", "--turn", 3], "no turn 3"),
        (["rate", "sess", "good"], "appropriate"),
        (["report", "--since", "01/02/2027"], "%Y-%m-%d"),
        (["report", "--ledger", "absent.jsonl"], "does not exist"),
    ],
)
def test_a_mistake_is_refused_clearly(shunt, arguments, words):
    result = shunt(*arguments)
    assert result.exit_code == 2 and words in result.output
    assert ratings(shunt) == {"unrated": 2}


def test_the_json_has_the_documented_shape(shunt):
    report = json.loads(shunt("report", "--json").output)
    (subgroup,) = subgroups(report)
    assert " ".join(report) == "skippedRows groups coverage caveats"
    assert " ".join(report["groups"][0]) == "group historical subgroups"
    assert " ".join(subgroup) == (
        "model depth decisions sessions conflicts feedback implicit byEffort tokens cost latency verdicts results "
        "conclusion"
    )
    assert " ".join(subgroup["feedback"]) == "appropriate too-high too-low unknown unrated"
    assert " ".join(subgroup["implicit"]) == "counts explicit exposedExplicit negative"
    assert " ".join(subgroup["implicit"]["counts"]) == "explicit negative implicit-ok inconclusive unobserved"


def test_the_table_puts_ratings_classes_and_verdicts_side_by_side(shunt):
    shunt("rate", "sess", "too-low")
    table = shunt("report").output
    assert " ".join(table.splitlines()[2].split()) == "small baseline 2* 1 too-low 1 rated 1 failed $0.010"
    assert "100% have a recorded reply" in table
    assert shunt("report", "--since", "2030-01-01").output == "No decisions since 2030-01-01.\n"


def test_a_files_text_cannot_drive_the_terminal(shunt, tmp_path):
    rows = [binding(model="\x1b[2J", snapshot=snapshot(policyVersion="\x1b[2J", mappingVersion=1)), "junk"]
    (tmp_path / "theirs.jsonl").write_text(jsonl(rows))
    table = shunt("report", "--ledger", tmp_path / "theirs.jsonl").output
    assert table.count("\\u001b[2J") == 2 and "(historical)" in table and "Left out: 1 unreadable" in table


def test_another_ledger_is_reported_on_and_left_as_it_was(shunt, tmp_path):
    other = tmp_path / "50% of #theirs" / "old.db"
    other.parent.mkdir()
    before = gzip.decompress((Path(__file__).parents[1] / "ledger" / "format-1.db.gz").read_bytes())
    other.write_bytes(before)
    other.chmod(0o664)
    mode = other.stat().st_mode
    assert json.loads(shunt("report", "--json", "--ledger", other).output)["coverage"]["rated"] == 1
    assert (other.read_bytes(), other.stat().st_mode, list(other.parent.iterdir())) == (before, mode, [other])


def test_a_copy_that_lacks_its_log_is_refused_with_the_cause(shunt, tmp_path):
    with Ledger(tmp_path / "other.db") as ledger:
        (tmp_path / "copy.db").write_bytes(ledger.path.read_bytes())
    assert "copied without its -wal file" in shunt("report", "--ledger", tmp_path / "copy.db").output


def test_another_ledger_in_use_is_read_to_its_latest_event(shunt, tmp_path):
    with Ledger(tmp_path / "other.db") as ledger:
        ledger.append(*EVENTS[:3])
        assert ratings(shunt, "--ledger", ledger.path) == {"unrated": 1}
        assert ledger.load_checkpoint("allocation") is None


def test_export_writes_every_event_and_no_task_text(shunt, tmp_path):
    exported = shunt("export").output
    assert [msgspec.json.decode(line, type=Event) for line in exported.splitlines()][:4] == EVENTS
    assert "private words" not in exported + shunt("export", "--format", "allocation").output
    (tmp_path / "events.jsonl").write_text(exported)
    assert "--format allocation" in shunt("report", "--ledger", tmp_path / "events.jsonl").output


def test_an_allocation_export_can_be_reported_on(shunt, tmp_path):
    shunt("rate", "sess", "too-high")
    (tmp_path / "out.jsonl").write_text(shunt("export", "--format", "allocation").output)
    assert ratings(shunt, "--ledger", tmp_path / "out.jsonl") == ratings(shunt) == {"too-high": 1, "unrated": 1}
    assert ratings(shunt, "--ledger", tmp_path / "out.jsonl", "--since", "0001-01-01") == ratings(shunt)
