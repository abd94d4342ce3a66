"""A database that is down, slow or restored, clocks that differ, and Shunts of other versions."""

import json
import random
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import pytest

from shunt.errors import TeamUnavailable
from shunt.events import Call, Reaction
from shunt.ledger.team import admin, connection, schema
from tests.support import ledgers
from tests.support.shunt import eventually
from tests.support.teams import connection_of, sessions

pytestmark = pytest.mark.team


def events_held(team):
    return int(team.sql("SELECT count(*) FROM shunt.events"))


def test_kill_9_of_a_member_and_of_the_database_in_mid_sync_loses_and_doubles_nothing(team):
    ann, bob = team.member("ann"), team.member("bob")
    ann.work(*chain.from_iterable(ledgers.history(1500, calls=5)))
    own, rng, held = ann.do("spend", "--all", "--json"), random.Random(0), [0]
    for victim in ("member", "database") * 2:
        syncing = [each.spawn("team", "sync", stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) for each in (ann, bob)]
        with connection_of(team.owner) as database:
            eventually(lambda: database.execute("SELECT count(*) FROM shunt.events").fetchone()[0] > held[-1])
        time.sleep(rng.uniform(0, 0.05))
        if victim == "member":
            for process in syncing:
                process.kill()
        else:
            team.server.kill()
            team.server.start()
        assert syncing[0].wait() == (-9 if victim == "member" else 2)
        assert "Traceback" not in syncing[0].stderr.read()
        held.append(events_held(team))
    ann.sync(), bob.sync()

    assert held[-1] < events_held(team), "The last kill must have come before the end."
    teams = team.spend("day", "--all")
    assert (teams["total"], teams["turns"]) == (pytest.approx(own["total"]), own["turns"])
    assert bob.verdicts() == ann.verdicts() and sum(bob.verdicts().values()) > 1400


def test_a_restore_from_a_backup_heals_with_nothing_counted_twice(team):
    ann, bob = team.member("ann"), team.member("bob")
    ann.work(*sessions("a", 3))
    ann.sync()
    team.back_up()
    ann.work(*sessions("b", 4))
    bob.work(*sessions("c", 2))
    ann.sync(), bob.sync(), ann.sync()
    team.restore()
    assert team.calls() == {"ann": 3}

    # Bob goes first, and with new work, so the numbers that both had read now stand for other lessons.
    bob.work(*sessions("d", 9))
    bob.sync(), ann.sync(), bob.sync()
    assert team.calls() == {"ann": 7, "bob": 11}
    assert ann.verdicts() == bob.verdicts() == team.member("cy").verdicts() == {"small": 18}


def test_a_restore_from_before_the_repository_was_shared_heals_too(team):
    ann = team.member("ann", share=False)
    team.back_up()
    ann.clone(team.project)
    ann.work(*sessions("s", 2))
    ann.do("team", "share")
    team.restore()
    bob = team.member("bob")
    ann.sync(), bob.sync()
    assert bob.verdicts() == {"small": 2} and list(team.spend("repository")["rows"]) == ["shop"]


def test_a_ledger_that_is_copied_or_restored_counts_nothing_twice(team, tmp_path):
    desk = team.member("ann")
    desk.work(*sessions("a", 2))
    desk.sync()
    desk.work(*sessions("unsent", 1))
    laptop = team.copy_of(desk)
    backup = shutil.copytree(desk.data_dir, tmp_path / "backup of the ledger")
    desk.work(*sessions("b", 3))
    laptop.work(*sessions("c", 4))
    desk.sync(), laptop.sync(), desk.sync()
    assert desk.verdicts() == laptop.verdicts() == {"small": 10}

    shutil.rmtree(desk.data_dir)
    shutil.copytree(backup, desk.data_dir)
    desk.work(*sessions("d", 1))
    desk.sync()
    assert (desk.verdicts(), team.calls()) == ({"small": 11}, {"ann": 11})


def test_a_reaction_or_flag_that_both_copies_of_a_ledger_record_counts_once(team):
    desk = team.member("ann")
    desk.work(*sessions("s", 1))
    for machine in (desk, team.copy_of(desk)):
        machine.work(Reaction(session_id="s0", at=time.time(), decision_id="s0-d1", turn=1, reaction="kept"))
        machine.do("flag", "s0", "bad")
        machine.sync()
    own, teams = desk.do("spend", "--json"), team.spend()
    assert (teams["turns"], teams["reactions"]) == (own["turns"], own["reactions"]) and own["turns"]["failed"] == 1


def test_a_restore_is_noticed_even_if_the_last_lesson_gets_its_number_again(team):
    ann, bob, cy, reader = map(team.member, ("ann", "bob", "cy", "reader"))
    team.back_up()
    for member, model in {ann: "small", bob: "middle", cy: "large"}.items():
        member.work(*sessions(model, 1, model))
    ann.sync(), bob.sync(), reader.sync()
    team.restore()
    cy.sync(), bob.sync(), reader.sync()
    assert reader.verdicts() == {"small": 1, "middle": 1, "large": 1}


def test_a_process_with_an_old_password_does_not_stop_another_from_syncing(team):
    ann = team.member("ann")
    ann.join(ann.url.replace("ann:", "ann:old"))
    stale = ann.start()
    eventually(lambda: stale.send("GET", "/health").json["team"]["error"])
    ann.join(ann.url.replace("ann:old", "ann:"))
    server = ann.start()
    for calls in (1, 2):
        server.ask()
        eventually(lambda calls=calls: team.calls() == {"ann": calls})


def test_a_lesson_that_commits_late_is_not_passed_over(team):
    ann, bob, cy = map(team.member, ("ann", "bob", "cy"))
    ann.work(*sessions("a", 1))
    bob.work(*sessions("b", 1, "large"))
    rows = [json.loads(line) for line in ann.do("team", "preview").splitlines()]
    insert = """INSERT INTO shunt.events (id, repository, place, lesson)
        SELECT (row ->> 'id')::uuid, (SELECT min(repository) FROM shunt.clones), place, row -> 'lesson'
        FROM jsonb_array_elements(%s) WITH ORDINALITY AS rows (row, place)"""
    with connection_of(ann) as slow:
        with slow.transaction():
            slow.execute(insert, [json.dumps(rows)])
            later = bob.spawn("team", "sync", stdout=subprocess.DEVNULL)
            eventually(lambda: team.sql("SELECT count(*) FROM pg_locks WHERE NOT granted") == "1")
            assert cy.sync()["received"] == 0
        assert later.wait() == 0
    cy.sync()
    assert cy.verdicts() == {"small": 1, "large": 1}


def test_processes_that_sync_one_ledger_at_once_count_nothing_twice(team):
    ann, bob = team.member("ann"), team.member("bob")
    ann.work(*sessions("a", 600))
    bob.work(*sessions("b", 600))
    with ThreadPoolExecutor() as threads:
        done = list(threads.map(lambda member: member.run("team", "sync"), [ann, bob] * 2))
    assert [each.stderr for each in done] == [""] * 4
    ann.sync(), bob.sync()
    assert (team.calls(), ann.verdicts(), bob.verdicts()) == ({"ann": 600, "bob": 600}, *[{"small": 1200}] * 2)


@pytest.mark.parametrize("fault", ["down", "frozen"])
def test_work_goes_on_without_the_database_and_is_sent_later(team, fault):
    ann = team.member("ann")
    team.server.kill() if fault == "down" else team.server.signal(signal.SIGSTOP)
    try:
        server = ann.start()
        assert [server.ask(session=f"s{number}").status for number in range(3)] == [200] * 3
        assert eventually(lambda: server.send("GET", "/health").json["team"]["error"])
        assert server.send("GET", "/team").status == 503
    finally:
        team.server.start() if fault == "down" else team.server.signal(signal.SIGCONT)
    eventually(lambda: team.calls() == {"ann": 3})
    eventually(lambda: server.send("GET", "/health").json["team"]["ok"])
    said = server.log.read_text()
    assert said.count("Work goes on without the team") == 1 and ann.url.split(":")[2].split("@")[0] not in said


def test_a_frozen_database_holds_up_neither_an_exit_nor_a_command(team, monkeypatch):
    ann = team.member("ann")
    server = ann.start()
    with connection.Connection(ann.url) as line, monkeypatch.context() as patch:
        patch.setattr(connection, "ANSWER_SECONDS", 0.2)
        team.server.signal(signal.SIGSTOP)
        try:
            server.ask()
            assert server.stop() == 0
            with pytest.raises(TeamUnavailable, match="gave no answer"):
                line.execute("SELECT 1")
        finally:
            team.server.signal(signal.SIGCONT)
    ann.sync()
    assert team.calls() == {"ann": len(ann.events(Call))} == {"ann": 1}


@pytest.mark.parametrize("days_wrong", [-40, 3])
def test_the_databases_clock_says_on_which_day_money_was_spent(team, monkeypatch, days_wrong):
    ann, clock = team.member("ann"), time.time
    team.owner.do("team", "budget", "--daily", "1")
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: clock() + days_wrong * 86400)
        ann.work(*sessions("now", 2, at=time.time()), *sessions("earlier", 1, at=time.time() - 2 * 86400))
        ann.sync()
        report = ann.do("spend", "--team", "--json")
    days = team.sql("SELECT (now() AT TIME ZONE 'UTC')::date - ago FROM unnest(ARRAY[2, 0]) AS ago").split()
    assert {day: row["calls"] for day, row in report["rows"].items()} == dict(zip(days, (1, 2), strict=True))
    assert report["budgets"][0]["spent_usd"] == pytest.approx(0.02)


def test_what_a_newer_shunt_sends_is_skipped_and_the_rest_is_learned(team):
    ann, bob = team.member("ann"), team.member("bob")
    decided = {"type": "decision", "decision": 0, "turn": 1, "route": {"model": "large"}, "mood": "new"}
    judged = {"type": "verdict", "decision": 0, "turn": 1, "verdict": "pass", "reason": "proved", "source": "tests"}
    lessons = [[{"type": "hunch"}, decided], [judged | {"source": "oracle"}], {"a": "new shape"}, 7, [None, judged]]
    sums = [
        {"at": time.time(), "kind": "work", "model": "large", "calls": 1, "watts": 9},
        {"kind": "dream", "calls": 5},
    ]
    with connection_of(ann) as database:
        for number, lesson in enumerate(lessons):
            database.execute(
                "INSERT INTO shunt.events (id, repository, lesson, sums) "
                "SELECT %s, repository, %s, %s FROM shunt.clones",
                [f"{number:032x}", json.dumps(lesson), None if number else json.dumps(sums)],
            )
    ann.work(*sessions("s", 1))
    ann.sync(), bob.sync()
    assert (bob.verdicts(), team.calls()) == ({"small": 1, "large": 1}, {"ann": 2})


def test_an_older_shunt_works_with_a_newer_schema_and_a_newer_one_names_the_upgrade(team, monkeypatch):
    ann = team.member("ann")
    later = "ALTER TABLE shunt.totals ADD watts float8; CREATE TABLE shunt.news (text text)"
    with monkeypatch.context() as newer:
        for module in (schema, admin):
            newer.setattr(module, "MIGRATIONS", (*module.MIGRATIONS, later))
        assert "`shunt team init`" in ann.refused("team", "sync")
        assert team.owner.do("team", "init", "--json") == {"migrations_applied": 1}
    assert team.owner.do("team", "init", "--json") == {"migrations_applied": 0}
    ann.work(*sessions("s", 1))
    ann.sync()
    assert team.calls() == {"ann": 1}
    with connection_of(ann) as database:
        assert database.execute("SELECT * FROM shunt.news").fetchall() == []


def test_a_share_is_with_one_database_only(team):
    ann = team.member("ann")
    ann.work(*sessions("s", 2))
    ann.sync()
    team.sql("DROP SCHEMA shunt CASCADE")
    team.owner.do("team", "init"), team.owner.do("team", "add", "ann")
    assert "another database" in ann.refused("team", "sync") and team.calls() == {}
    ann.do("team", "share")
    assert (team.calls(), ann.verdicts()) == ({"ann": 2}, {"small": 2})


def test_text_that_the_database_cannot_hold_does_not_stop_the_sync(team):
    ann = team.member("ann")
    ann.work(*ledgers.session("s\0\ud800", "nul\0" + "x" * 9000, agent="\0", at=0), *sessions("s", 1, at=1e10))
    ann.sync()
    assert team.calls() == {"ann": 2}
