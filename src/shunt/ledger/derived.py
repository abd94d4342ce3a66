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
    Counts,
    Facet,
    ModelHealth,
    RecentRuns,
    day_of,
    decision_counts,
    session_counts,
)
from shunt.ledger.spend import Spend
from shunt.ledger.summary import Summary

Recent = TypeVar("Recent", ModelHealth, RecentRuns)

SPEND_COLUMNS = Spend.__struct_fields__
_TABLES = {
    "sessions": """(id INTEGER PRIMARY KEY, session_id TEXT NOT NULL UNIQUE, live INTEGER NOT NULL, active_at REAL,
        agent TEXT, repository TEXT, worktree TEXT, model TEXT, verdict TEXT, flagged INTEGER, summary BLOB)""",
    "spend": f"(facet, day, name, {', '.join(SPEND_COLUMNS)}, PRIMARY KEY (facet, day, name)) WITHOUT ROWID",
    "counters": "(name, day, key, value, PRIMARY KEY (name, day, key)) WITHOUT ROWID",
    "recent": "(kind, name, state, PRIMARY KEY (kind, name)) WITHOUT ROWID",
}
_INDEXES = (
    # It covers every filter, so that even one that matches nothing never reads the summaries.
    "CREATE INDEX sessions_by_time ON sessions (live, active_at, agent, repository, model, verdict, flagged)",
    "CREATE INDEX sessions_by_worktree ON sessions (worktree, active_at)",
)
_SAVE_SESSION = """INSERT INTO sessions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
    ON CONFLICT (session_id) DO UPDATE SET
    (active_at, agent, repository, worktree, model, verdict, flagged, summary) = (?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)"""
_ADD_SPEND = f"""INSERT INTO spend VALUES (?, ?, ?{", ?" * len(SPEND_COLUMNS)})
    ON CONFLICT (facet, day, name) DO UPDATE SET
    {", ".join(f"{column} = {column} + excluded.{column}" for column in SPEND_COLUMNS)}"""
_ADD_COUNT = "INSERT INTO counters VALUES (?, ?, ?, ?) ON CONFLICT (name, day, key) DO UPDATE SET value = value + ?4"

decode_summary = msgspec.json.Decoder(Summary).decode


def complete(db: Database) -> bool:
    return {name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")} >= _TABLES.keys()


def rebuild(db: Database) -> None:
    for name, columns in _TABLES.items():
        db.execute(f"DROP TABLE IF EXISTS {name}")
        db.execute(f"CREATE TABLE {name} {columns}")
    for statement in _INDEXES:
        db.execute(statement)
    for page in log.pages(db):
        update(db, (event for _, event in page))


def update(db: Database, events: Iterable[Event]) -> None:
    by_session: defaultdict[str, list[Event]] = defaultdict(list)
    batch = _Batch(db)
    for event in events:
        by_session[event.session_id].append(event)
    for session_events in by_session.values():
        batch.add(session_events)
    batch.save()


def load_summary(db: Database, session_id: str) -> Summary | None:
    stored = db.value("SELECT summary FROM sessions WHERE session_id = ?", session_id)
    return decode_summary(stored) if stored else None


class _Batch:
    """Adds up the changes in memory, so that each row is written once however many events touch it."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._sessions: list[tuple[object, ...]] = []
        self._spend: defaultdict[tuple[Facet, str, str], Spend] = defaultdict(Spend)
        self._counts: defaultdict[tuple[str, str, str], float] = defaultdict(float)
        self._recent: dict[tuple[str, str], object] = {}

    def add(self, events: list[Event]) -> None:
        """Takes in the new events of one session."""
        first = events[0]
        stored = load_summary(self._db, first.session_id)
        summary = stored or Summary(first.session_id, first.at, first.at)
        recount = not stored or any(type(event) is not Call or event.cost_usd is None for event in events)
        if stored and recount:
            self._count(summary.opened_at, session_counts(summary), -1)
        live = summary.live
        for event in events:
            if live:
                self._roll_up(event, summary)
            summary.apply(event)
        if recount:
            self._count(summary.opened_at, session_counts(summary))
        self._sessions.append(_row(summary))

    def save(self) -> None:
        for (facet, _, name), spend in list(self._spend.items()):
            self._spend[facet, ALL_TIME, name] += spend
        self._db.execute_many(_SAVE_SESSION, self._sessions)
        self._db.execute_many(_ADD_SPEND, [(*key, *astuple(spend)) for key, spend in self._spend.items()])
        self._db.execute_many(_ADD_COUNT, [(*key, change) for key, change in self._counts.items() if change])
        recent = [(*key, msgspec.json.encode(state)) for key, state in self._recent.items()]
        self._db.execute_many("REPLACE INTO recent VALUES (?, ?, ?)", recent)

    def _roll_up(self, event: Event, before: Summary) -> None:
        match event:
            case Call():
                day = day_of(event.at)
                self._spend["model", day, event.model].add(event)
                self._spend["repository", day, before.repository or ""].add(event)
                self._spend["agent", day, before.agent].add(event)
                if before.comparable(event):
                    self._spend["routed", day, event.provider].add(event)
                self._recent_state(ModelHealth, event.model).add(event)
            case Decision():
                self._count(event.at, decision_counts(event))
                if event.reason == "rescue" and event.turn == before.turns:
                    self._spend["redone", day_of(event.at), before.provider] += before.attempt_spend
            case Verdict(source="tests") if event.reason != "no_change":
                self._recent_state(RecentRuns, before.repository or "").add(event)

    def _count(self, at: float, counts: Counts, sign: int = 1) -> None:
        for day in (day_of(at), ALL_TIME):
            for (name, key), value in counts.items():
                self._counts[name, day, key] += sign * value

    def _recent_state(self, kind: type[Recent], name: str) -> Recent:
        key = (kind.__name__, name)
        state = self._recent.get(key)
        if not isinstance(state, kind):
            stored = self._db.value("SELECT state FROM recent WHERE kind = ? AND name = ?", *key)
            state = self._recent[key] = msgspec.json.decode(stored, type=kind) if stored else kind()
        return state


def _row(summary: Summary) -> tuple[object, ...]:
    standing = summary.standing
    return (
        summary.session_id,
        summary.live,
        summary.active_at,
        summary.agent,
        summary.repository,
        summary.worktree,
        summary.model,
        standing and standing.verdict,
        bool(standing and standing.flag),
        msgspec.json.encode(summary),
    )
