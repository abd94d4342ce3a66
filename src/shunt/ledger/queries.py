"""What reports ask of the derived tables. None of it reads the events. A day is an ISO date."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import date
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct

from shunt.attempts import Result
from shunt.ledger import derived
from shunt.ledger.derived import SPEND_COLUMNS, Recent, decode_summary
from shunt.ledger.rollups import ALL_TIME, Facet
from shunt.ledger.spend import Spend
from shunt.ledger.store import Ledger
from shunt.ledger.summary import Origin, Summary

_SUMS = ", ".join(f"sum({column})" for column in SPEND_COLUMNS)
_NULLS = (("verdict", "unjudged"), ("repository", ""))
_LAST_CHARACTER = "\U0010ffff"


class SessionFilter(Struct, frozen=True, omit_defaults=True):
    agent: str | None = None
    repository: str | None = None
    """The empty name is that of sessions in no repository."""
    model: str | None = None
    """Any that the session used."""
    day: date | None = None
    """Any on which it opened or made a call."""
    verdict: Literal["pass", "fail", "none", "unjudged"] | None = None
    """`unjudged` is a session with no verdict at all."""
    result: Result | None = None
    """Both are how it ended, but a failure of any attempt is found, so that a rescue does not hide it."""
    flagged: bool | None = None
    imported: bool = False
    calibration: bool = False

    @property
    def origin(self) -> Origin:
        return "calibration" if self.calibration else "imported" if self.imported else "user"


class Lease(NamedTuple):
    session_id: str
    worktree: str | None
    launch: str | None
    """Names the `shunt run` that holds it. None under `shunt start`."""
    active_position: int


def summary(ledger: Ledger, session_id: str) -> Summary | None:
    return derived.load_summary(ledger.db, session_id)


def summaries(ledger: Ledger, wanted: SessionFilter, limit: int, offset: int = 0) -> list[Summary]:
    """The most recently active first."""
    terms = _terms(wanted)
    where = " AND ".join(terms)
    sql = f"""SELECT summary FROM sessions JOIN (
            SELECT id FROM sessions WHERE {where} ORDER BY position DESC LIMIT ? OFFSET ?
        ) USING (id) ORDER BY position DESC"""
    return [decode_summary(stored) for (stored,) in ledger.db.execute(sql, *terms.values(), limit, offset)]


def _terms(wanted: SessionFilter) -> dict[str, object]:
    """Each condition, with its one parameter."""
    terms: dict[str, object] = {}
    for column in ("origin", "agent", "repository", "verdict", "result", "flagged"):
        value = getattr(wanted, column)
        if column in ("verdict", "result") and value in ("fail", "failed"):
            terms["failed IS ?"] = True
        elif value is not None:
            terms[f"{column} IS ?"] = None if (column, value) in _NULLS else value
    for column, member in (("models", wanted.model), ("days", wanted.day)):
        if member is not None:
            terms[f"instr({column}, ?)"] = derived.listed([str(member)])
    return terms


def ids_starting(ledger: Ledger, prefix: str, limit: int) -> list[str]:
    """In order, so an exact match comes first."""
    sql = "SELECT session_id FROM sessions WHERE session_id BETWEEN ? AND ? ORDER BY session_id LIMIT ?"
    return [session_id for (session_id,) in ledger.db.execute(sql, prefix, prefix + _LAST_CHARACTER, limit)]


def id_neighbours(ledger: Ledger, session_id: str) -> list[str]:
    """The ids that sort just before and after this one, and so share the most of its beginning."""
    sql = """SELECT (SELECT max(session_id) FROM sessions WHERE session_id < ?1),
        (SELECT min(session_id) FROM sessions WHERE session_id > ?1)"""
    return [other for other in ledger.db.execute(sql, session_id)[0] if other]


def latest_in(ledger: Ledger, worktree: str | None) -> Summary | None:
    """With None, the latest of the sessions that belong to no worktree."""
    sql = "SELECT summary FROM sessions WHERE worktree IS ? AND +origin = 'user' ORDER BY position DESC LIMIT 1"
    stored = ledger.db.value(sql, worktree)
    return decode_summary(stored) if stored else None


def leased(ledger: Ledger, now: float) -> list[Lease]:
    """The user's sessions that some process holds."""
    sql = """SELECT session_id, worktree, CASE WHEN launched THEN owner END, position
        FROM leases CROSS JOIN sessions USING (session_id) WHERE expires_at > ? AND origin = 'user'"""
    return [Lease(*row) for row in ledger.db.execute(sql, now)]


def spend_by_name(
    ledger: Ledger, facet: Facet, since: str | None = None, names: Collection[str] | None = None
) -> dict[str, Spend]:
    days, day = _days(since)
    only = "" if names is None else f"AND name IN ({', '.join('?' * len(names))})"
    sql = f"SELECT name, {_SUMS} FROM spend WHERE facet = ? AND {days} {only} GROUP BY name"
    return {name: Spend(*sums) for name, *sums in ledger.db.execute(sql, facet, day, *(names or ()))}


def spend_by_day(ledger: Ledger, since: str | None = None) -> dict[str, dict[str, Spend]]:
    """Each day's spend by model, oldest day first."""
    sql = "SELECT * FROM spend WHERE facet = 'model' AND day > ? AND day >= ? ORDER BY day"
    days: dict[str, dict[str, Spend]] = {}
    for _, day, model, *sums in ledger.db.execute(sql, ALL_TIME, since or ALL_TIME):
        days.setdefault(day, {})[model] = Spend(*sums)
    return days


def counters(ledger: Ledger, names: Sequence[str], since: str | None = None) -> dict[str, dict[str, float]]:
    """By name and key; a count of zero is left out. A session counts on the day that it opened, and a turn on
    the day that it began."""
    days, day = _days(since)
    sql = f"""SELECT name, key, sum(value) FROM counters WHERE name IN ({", ".join("?" * len(names))}) AND {days}
        GROUP BY name, key HAVING sum(value)"""
    found: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for name, key, value in ledger.db.execute(sql, *names, day):
        found[name][key] = value
    return {name: found[name] for name in names}


def recent(ledger: Ledger, kind: type[Recent]) -> dict[str, Recent]:
    rows = ledger.db.execute("SELECT name, state FROM recent WHERE kind = ?", kind.__name__)
    decode = msgspec.json.Decoder(kind).decode
    return {name: decode(state) for name, state in rows}


def embedded(ledger: Ledger) -> tuple[int, int]:
    """How many sessions carry an embedding, and how many of those have a pass or a fail."""
    sql = """SELECT count(*), total(verdict IN ('pass', 'fail'))
        FROM tasks INDEXED BY tasks_embedded CROSS JOIN sessions USING (session_id) WHERE vector IS NOT NULL"""
    sessions, labelled = ledger.db.execute(sql)[0]
    return sessions, int(labelled)


def _days(since: str | None) -> tuple[str, str]:
    return ("day >= ?", since) if since else ("day = ?", ALL_TIME)
