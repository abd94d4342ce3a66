"""The derived tables: disposable caches, kept up in each append's transaction and rebuilt from the events."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TypeVar

import msgspec
from msgspec.structs import astuple, replace

from shunt.events import Call, Decision, Event, Verdict
from shunt.ledger import log
from shunt.ledger.database import Database
from shunt.ledger.rollups import (
    ALL_TIME,
    Counts,
    Facet,
    ModelHealth,
    RecentRuns,
    decision_counts,
    session_counts,
)
from shunt.ledger.spend import Spend, day_of
from shunt.ledger.summary import Summary
from shunt.pool import Usage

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
    batch = _Batch(db)
    for event in events:
        batch.add(event)
    batch.save()


def load_summary(db: Database, session_id: str) -> Summary | None:
    stored = db.value("SELECT summary FROM sessions WHERE session_id = ?", session_id)
    return decode_summary(stored) if stored else None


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

    def add(self, event: Event) -> None:
        summary = self._sessions.get(event.session_id) or self._open(event)
        # Of all the events, only a call of known cost, by far the commonest, cannot change the session's counts.
        if not (isinstance(event, Call) and event.cost_usd is not None) and event.session_id not in self._recount:
            self._count_session(summary, -1)
            self._recount.add(event.session_id)
        compared = summary.apply(event)
        if summary.live:
            self._roll_up(event, summary, compared)

    def save(self) -> None:
        for session_id in self._recount:
            self._count_session(self._sessions[session_id], 1)
        for (facet, _, name), spend in list(self._spend.items()):
            self._spend[facet, ALL_TIME, name] += spend
        self._db.execute_many(_SAVE_SESSION, map(_row, self._sessions.values()))
        self._db.execute_many(_ADD_SPEND, [(*key, *astuple(spend)) for key, spend in self._spend.items()])
        self._db.execute_many(_ADD_COUNT, [(*key, change) for key, change in self._counts.items() if change])
        recent = [(*key, msgspec.json.encode(state)) for key, state in self._recent.items()]
        self._db.execute_many("REPLACE INTO recent VALUES (?, ?, ?)", recent)

    def _open(self, event: Event) -> Summary:
        summary = load_summary(self._db, event.session_id)
        if summary is None:
            summary = Summary.before(event)
            self._recount.add(event.session_id)
        self._sessions[event.session_id] = summary
        return summary

    def _roll_up(self, event: Event, summary: Summary, compared: Usage | None) -> None:
        match event:
            case Call():
                day = day_of(event.at)
                self._spend["model", day, event.model].add(event)
                self._spend["repository", day, summary.repository or ""].add(event)
                self._spend["agent", day, summary.agent].add(event)
                if compared:
                    self._spend["routed", day, event.provider].add(replace(event, usage=compared))
                self._recent_state(ModelHealth, event.model).add(event)
            case Decision():
                self._count(day_of(event.at), decision_counts(event))
            case Verdict(source="tests") if event.reason not in ("no_change", "superseded"):
                self._recent_state(RecentRuns, summary.repository or "").add(event)

    def _count_session(self, summary: Summary, sign: int) -> None:
        self._count(summary.opened_on, session_counts(summary), sign)
        for work in summary.failed_work if summary.live else ():
            tokens = {kind: sign * count for kind, count in zip(Usage.__struct_fields__, work.tokens, strict=True)}
            self._spend["failed", work.day, f"{work.provider}\t{work.model}"] += Spend(**tokens)

    def _count(self, on: str, counts: Counts, sign: int = 1) -> None:
        for day in (on, ALL_TIME):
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
