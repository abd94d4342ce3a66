import gzip
import os
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest

from shunt.config.paths import ledger_path
from shunt.errors import LedgerUnavailable
from shunt.events import Decision, Verdict
from shunt.ledger.store import Ledger
from shunt.pool import Usage
from tests.support.ledgers import NOW, attempt, call, command, opened, session

posix_only = pytest.mark.skipif(os.name != "posix", reason="file modes")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data" / "ledger.db"


@pytest.fixture
def ledger(path):
    with Ledger(path) as opened_ledger:
        yield opened_ledger


def run_sql(path, sql):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(sql).fetchall()


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_events_come_back_in_order_from_any_position_and_by_type(ledger, path):
    events = [*session("a"), *session("b")]
    ledger.append(*events)
    with Ledger(path) as other:
        assert list(other.read()) == list(enumerate(events, 1))
        assert [event for _, event in other.read(after=10)] == events[10:]
        assert [position for position, _ in other.read(types=(Decision, Verdict))] == [2, 5, 8, 11]
        assert other.session_events("b") == events[6:]
        assert other.position() == 12


def test_a_long_read_misses_nothing_and_blocks_no_writer(ledger, path):
    ledger.append(*[call()] * 4000)
    reading = ledger.read()
    next(reading)
    with Ledger(path, busy_seconds=0) as other:
        other.append(call())
    assert [position for position, _ in reading] == list(range(2, 4002))


@posix_only
def test_the_ledger_its_side_files_and_its_folder_are_private(ledger, path):
    ledger.append(opened())
    assert {file.name: mode(file) for file in path.parent.iterdir()} == dict.fromkeys(
        ["ledger.db", "ledger.db-wal", "ledger.db-shm"], 0o600
    )
    assert mode(path.parent) == 0o700
    assert run_sql(path, "PRAGMA journal_mode") == [("wal",)]


@posix_only
def test_a_copy_that_lost_its_mode_is_made_private_again(path):
    Ledger(path).close()
    path.chmod(0o644)
    with Ledger(path):
        assert {mode(file) for file in path.parent.iterdir()} == {0o600}


@pytest.mark.parametrize("sql", ["UPDATE events SET body = '{}'", "DELETE FROM events"])
def test_events_cannot_be_changed(ledger, path, sql):
    ledger.append(opened())
    with pytest.raises(sqlite3.IntegrityError, match="append-only"):
        run_sql(path, sql)


def test_a_failed_transaction_leaves_neither_events_nor_sums(ledger):
    with pytest.raises(KeyError), ledger.transaction():
        ledger.append(*session())
        assert ledger.position() == 6
        raise KeyError
    assert (ledger.position(), ledger.spent_since(NOW)) == (0, 0)


def test_a_failed_inner_transaction_undoes_only_itself(ledger):
    with ledger.transaction():
        ledger.append(opened("kept"))
        with pytest.raises(KeyError), ledger.transaction():
            ledger.append(opened("undone"))
            raise KeyError
    assert [event.session_id for _, event in ledger.read()] == ["kept"]


def test_text_that_is_not_unicode_is_stored_with_a_replacement(ledger):
    ledger.append(opened("s\udcff"), attempt("s\udcff", files=("caf\udce9.py", "🙂.py")))
    assert ledger.session_events("s\udcff")[1].files == ("caf\ufffd.py", "🙂.py")


@pytest.mark.parametrize(
    "nonsense", [{"cost_usd": float("nan")}, {"cost_usd": 1e308}, {"cost_usd": -1.0}, {"usage": Usage(2**63)}]
)
def test_a_providers_nonsense_figure_is_unknown_and_spoils_no_sum(ledger, nonsense):
    for event in (call(**nonsense), call(**nonsense), call()):
        ledger.append(event)
    assert [event.cost_usd for event in ledger.session_events("s1")] == [None, None, 0.01]
    assert ledger.spent_since(NOW) == 0.01


def test_a_ledger_of_the_first_format_still_opens_reports_and_grows():
    """The file was written by the first version, with every kind of event. Never write it again."""
    ledger_path().parent.mkdir(parents=True)
    ledger_path().write_bytes(gzip.decompress((Path(__file__).parent / "format-1.db.gz").read_bytes()))
    with Ledger(ledger_path()) as ledger:
        assert len({type(event) for _, event in ledger.read()}) == 10
        ledger.append(call(model="large", number=2, cost_usd=1.0))
    (row,) = command("sessions", "--json")
    assert (row["models"], row["flag"], row["cost_usd"]) == (["small", "large"], "good", 1.75)
    assert "Rating: too-high" in command("explain", "s1")
    assert command("explain", "s1", "--json")["verdicts"][0]["broke"] == ["test_tax"]
    assert command("health", "--json")["verification"]["verified_outcomes"] == 2


def test_a_newer_format_is_refused_untouched(path):
    with Ledger(path) as ledger:
        ledger.append(*session())
    run_sql(path, "PRAGMA user_version = 99")
    before = path.read_bytes()
    with pytest.raises(LedgerUnavailable, match=r"newer Shunt.*Upgrade"):
        Ledger(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_running_process_stops_writing_once_a_newer_one_has_migrated(ledger, path):
    run_sql(path, "PRAGMA user_version = 99")
    with pytest.raises(LedgerUnavailable, match="newer Shunt"):
        ledger.append(opened())


def test_another_programs_database_is_refused_untouched(tmp_path):
    path = tmp_path / "ledger.db"
    run_sql(path, "CREATE TABLE sessions (mine)")
    before = path.read_bytes()
    with pytest.raises(LedgerUnavailable, match="another program's database"):
        Ledger(path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("damage", [lambda whole: b"not a database\n" * 99, lambda whole: whole[:6000]])
def test_a_corrupt_file_is_named_and_kept(path, damage):
    with Ledger(path) as ledger:
        ledger.append(*session())
    path.write_bytes(damaged := damage(path.read_bytes()))
    with pytest.raises(LedgerUnavailable, match=r"ledger\.db is corrupt.*move it aside"):
        Ledger(path)
    assert path.read_bytes() == damaged


def test_an_unreadable_event_is_named(ledger, path):
    run_sql(path, "INSERT INTO events VALUES (7, 's1', 'call', '{')")
    with pytest.raises(LedgerUnavailable, match="event 7 cannot be read"):
        list(ledger.read())


def test_a_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(LedgerUnavailable, match="SHUNT_DATA_DIR"):
        Ledger(tmp_path / "file" / "ledger.db")


def test_a_locked_ledger_says_so_and_can_still_be_read(ledger, path):
    ledger.append(opened())
    with ledger.transaction(), Ledger(path, busy_seconds=0) as other:
        with pytest.raises(LedgerUnavailable, match="locked by another process"):
            other.append(call())
        assert other.position() == 1


def test_a_full_disk_says_so_and_writing_resumes_after(ledger):
    ledger.db.execute("PRAGMA max_page_count = 1")
    with pytest.raises(LedgerUnavailable, match="disk is full"):
        ledger.append(*[call()] * 500)
    ledger.db.execute("PRAGMA max_page_count = 100000")
    ledger.append(call())
    assert (ledger.position(), ledger.spent_since(NOW)) == (1, 0.01)


def test_a_session_has_one_owner_until_its_lease_runs_out(ledger):
    assert ledger.claim("s1", "a", 0, 10)
    assert ledger.claim("s1", "a", 1, 10)
    assert not ledger.claim("s1", "b", 5, 10)
    ledger.renew("a", 9, 10)
    ledger.release("s1", "b")
    assert (ledger.is_leased("s1", 15), ledger.abandoned(15)) == (True, [])
    assert (ledger.is_leased("s1", 19), ledger.abandoned(19)) == (False, ["s1"])
    assert ledger.claim("s1", "b", 19, 10)
    ledger.release("s1", "b")
    assert (ledger.is_leased("s1", 20), ledger.abandoned(99)) == (False, [])


def test_a_checkpoint_is_replaced_by_name(ledger):
    ledger.save_checkpoint("router", 1, b"old")
    ledger.save_checkpoint("router", 2, b"\x00new")
    assert (ledger.load_checkpoint("router"), ledger.load_checkpoint("other")) == ((2, b"\x00new"), None)


def test_a_days_spend_is_only_known_money_paid_by_the_user(ledger):
    ledger.append(
        call(cost_usd=1.0),
        call(cost_usd=None),
        call(cost_usd=2.0, subscription=True),
        call(cost_usd=4.0, at=NOW - 2 * 86400),
        call("bench:1", cost_usd=8.0),
    )
    assert (ledger.spent_since(NOW), ledger.spent_since(NOW - 3 * 86400)) == (1.0, 5.0)
