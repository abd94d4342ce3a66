"""The derived tables: disposable caches, kept up in each append's transaction and rebuilt from the events."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TypeVar

import msgspec
from msgspec.structs import astuple

from shunt.events import Call, Decision, Event, Verdict
from shunt.ledger import log
from shunt.ledger.database import Database
from shunt.ledger.rollups import (
    ALL_TIME,
    Account,
    Count,
    Facet,
    ModelHealth,
    RecentRuns,
    changes_counts,
    decision_counts,
    route_key,
    saving_counts,
    session_counts,
)
from shunt.ledger.saving import Repriced
from shunt.ledger.spend import OWN_CALLS, Spend, day_of
from shunt.ledger.summary import Summary
from shunt.pool import Route

Recent = TypeVar("Recent", Account, ModelHealth, RecentRuns)

SPEND_COLUMNS = Spend.__struct_fields__
_TABLES = {
    "sessions": """(id INTEGER PRIMARY KEY, session_id TEXT NOT NULL UNIQUE, origin TEXT NOT NULL,
        position INTEGER, agent TEXT, repository TEXT, worktree TEXT, models TEXT, days TEXT, verdict TEXT, result TEXT,
        failed INTEGER, flagged INTEGER, summary BLOB)""",
    "spend": f"(facet, day, name, {', '.join(SPEND_COLUMNS)}, PRIMARY KEY (facet, day, name)) WITHOUT ROWID",
    "counters": "(name, day, key, value, PRIMARY KEY (name, day, key)) WITHOUT ROWID",
    "recent": "(kind, name, state, PRIMARY KEY (kind, name)) WITHOUT ROWID",
}
_INDEXES = (
    # It covers every filter, so that even one that matches nothing never reads the summaries.
    """CREATE INDEX sessions_in_order
        ON sessions (origin, position, agent, repository, models, days, verdict, result, failed, flagged)""",
    "CREATE INDEX sessions_by_worktree ON sessions (worktree, position)",
)
_SAVE_SESSION = """INSERT INTO sessions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
    ON CONFLICT (session_id) DO UPDATE SET
    (position, agent, repository, worktree, models, days, verdict, result, failed, flagged, summary)
    = (?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13)"""
_ADD_SPEND = f"""INSERT INTO spend VALUES (?, ?, ?{", ?" * len(SPEND_COLUMNS)})
    ON CONFLICT (facet, day, name) DO UPDATE SET
    {", ".join(f"{column} = {column} + excluded.{column}" for column in SPEND_COLUMNS)}"""
_ADD_COUNT = "INSERT INTO counters VALUES (?, ?, ?, ?) ON CONFLICT (name, day, key) DO UPDATE SET value = value + ?4"

decode_summary = msgspec.msgpack.Decoder(Summary).decode


def complete(db: Database) -> bool:
    return {name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")} >= _TABLES.keys()


def rebuild(db: Database) -> None:
    for name, columns in _TABLES.items():
        db.execute(f"DROP TABLE IF EXISTS {name}")
        db.execute(f"CREATE TABLE {name} {columns}")
    for statement in _INDEXES:
        db.execute(statement)
    for page in log.pages(db):
        update(db, page)


def update(db: Database, events: Iterable[tuple[int, Event]]) -> None:
    batch = _Batch(db)
    for position, event in events:
        batch.add(position, event)
    batch.save()


def load_summary(db: Database, session_id: str) -> Summary | None:
    stored = db.value("SELECT summary FROM sessions WHERE session_id = ?", session_id)
    return decode_summary(stored) if stored else None


def listed(names: Iterable[str]) -> str:
    """As one column. A list holds a name when it holds the text of the list of that name alone."""
    return "\t" + "\t".join(names) + "\t"


class _Batch:
    """Adds up the changes in memory, so that each row is written once however many events touch it."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._sessions: dict[str, Summary] = {}
        self._recount: set[str] = set()
        """The sessions whose counts are out of the counters until the batch is saved."""
        self._spend: defaultdict[tuple[Facet, str, str], Spend] = defaultdict(Spend)
        self._counts: defaultdict[tuple[str, str, str], float] = defaultdict(float)
        self._recent: dict[tuple[str, str], object] = {}

    def add(self, position: int, event: Event) -> None:
        summary = self._sessions.get(event.session_id) or self._open(position, event)
        if event.session_id not in self._recount and changes_counts(summary, event):
            self._count(session_counts(summary), -1)
            self._recount.add(event.session_id)
        repriced = summary.apply(position, event)
        if isinstance(event, Call) and (event.plan or event.unavailable):
            self._recent_state(Account, event.provider).add(event)
        if summary.origin == "user":
            self._roll_up(event, summary, repriced)
        elif summary.origin != "imported" and isinstance(event, Call):
            self._spend[summary.origin, day_of(event.at), summary.repository or ""].add(event)

    def save(self) -> None:
        for session_id in self._recount:
            self._count(session_counts(self._sessions[session_id]))
        for (facet, _, name), spend in list(self._spend.items()):
            self._spend[facet, ALL_TIME, name] += spend
        self._db.execute_many(_SAVE_SESSION, map(_row, self._sessions.values()))
        self._db.execute_many(_ADD_SPEND, [(*key, *astuple(spend)) for key, spend in self._spend.items()])
        self._db.execute_many(_ADD_COUNT, [(*key, change) for key, change in self._counts.items() if change])
        recent = [(*key, msgspec.json.encode(state)) for key, state in self._recent.items()]
        self._db.execute_many("REPLACE INTO recent VALUES (?, ?, ?)", recent)

    def _open(self, position: int, event: Event) -> Summary:
        summary = load_summary(self._db, event.session_id)
        if summary is None:
            summary = Summary.before(position, event)
            self._recount.add(event.session_id)
        self._sessions[event.session_id] = summary
        return summary

    def _roll_up(self, event: Event, summary: Summary, repriced: Repriced | None) -> None:
        match event:
            case Call():
                day = day_of(event.at)
                self._spend["model", day, event.model].add(event)
                self._spend["route", day, route_key(Route(event.model, event.effort))].add(event)
                self._spend["repository", day, summary.repository or ""].add(event)
                self._spend["agent", day, summary.agent].add(event)
                if event.kind in OWN_CALLS:
                    self._spend["own", day, event.kind].add(event)
                if event.saved_usd and not event.subscription:
                    self._count([("refresh_saved_usd", day, event.model, event.saved_usd)])
                if repriced:
                    self._count(saving_counts(day, event, repriced))
                if event.kind != "refresh":
                    self._recent_state(ModelHealth, event.model).add(event)
            case Decision():
                self._count(decision_counts(event))
            case Verdict(source="tests") if event.reason != "superseded":
                self._recent_state(RecentRuns, summary.repository or "").add(event)

    def _count(self, counts: Iterable[Count], sign: int = 1) -> None:
        for name, day, key, value in counts:
            self._counts[name, day, key] += sign * value
            self._counts[name, ALL_TIME, key] += sign * value

    def _recent_state(self, kind: type[Recent], name: str) -> Recent:
        key = (kind.__name__, name)
        state = self._recent.get(key)
        if not isinstance(state, kind):
            stored = self._db.value("SELECT state FROM recent WHERE kind = ? AND name = ?", *key)
            state = self._recent[key] = msgspec.json.decode(stored, type=kind) if stored else kind()
        return state


def _row(summary: Summary) -> tuple[object, ...]:
    latest = summary.attempts.latest
    return (
        summary.session_id,
        summary.origin,
        summary.active_position,
        summary.agent,
        summary.repository,
        summary.worktree,
        listed(dict.fromkeys(summary.models)),
        listed(summary.days),
        latest and latest.verdict,
        latest.result if latest else "unchecked",
        any(each.verdict == "fail" for each in summary.attempts.outcomes),
        bool(latest and latest.source == "person"),
        msgspec.msgpack.encode(summary),
    )
