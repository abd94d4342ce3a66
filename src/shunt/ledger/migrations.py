"""The ledger's format. A released migration never changes: add another to the end.

The derived tables are not here. To change their shape, a migration drops them, and they are rebuilt from the events.
"""

APPLICATION_ID = int.from_bytes(b"SHNT")
_DROP_DERIVED = tuple(f"DROP TABLE IF EXISTS {table}" for table in ("sessions", "spend", "counters", "recent"))

_0001_EVENTS = (
    f"PRAGMA application_id = {APPLICATION_ID}",
    "CREATE TABLE events (id INTEGER PRIMARY KEY, session_id TEXT NOT NULL, type TEXT NOT NULL, body TEXT NOT NULL)",
    "CREATE INDEX events_by_session ON events (session_id)",
    "CREATE TRIGGER events_stay BEFORE UPDATE ON events BEGIN SELECT RAISE(ABORT, 'events are append-only'); END",
    "CREATE TRIGGER events_remain BEFORE DELETE ON events BEGIN SELECT RAISE(ABORT, 'events are append-only'); END",
    "CREATE TABLE leases (session_id TEXT PRIMARY KEY, owner TEXT NOT NULL, expires_at REAL NOT NULL) WITHOUT ROWID",
    "CREATE TABLE checkpoints (name TEXT PRIMARY KEY, position INTEGER NOT NULL, state BLOB NOT NULL)",
    "CREATE TABLE tasks (id INTEGER PRIMARY KEY, session_id TEXT UNIQUE, text TEXT, fingerprint TEXT, vector BLOB)",
    "CREATE INDEX tasks_embedded ON tasks (session_id) WHERE vector IS NOT NULL",
)

_0002_ATTEMPTS_AND_ROUTES = (
    *_DROP_DERIVED,
    "DELETE FROM checkpoints",
    "ALTER TABLE leases ADD COLUMN launched INTEGER NOT NULL DEFAULT 0",
    "CREATE TABLE inbox (id INTEGER PRIMARY KEY, events TEXT NOT NULL)",
)

_0003_TEAM = (
    *_DROP_DERIVED,
    """CREATE TABLE shares (path TEXT PRIMARY KEY, repository TEXT NOT NULL, share BLOB NOT NULL,
        sent INTEGER NOT NULL, sent_event TEXT, received INTEGER NOT NULL, received_stamp TEXT)""",
    """CREATE TABLE team_lessons (id INTEGER PRIMARY KEY AUTOINCREMENT, after INTEGER NOT NULL,
        repository TEXT NOT NULL, session TEXT NOT NULL, event TEXT NOT NULL UNIQUE, member TEXT NOT NULL,
        calibration INTEGER NOT NULL, lesson TEXT NOT NULL)""",
    "CREATE INDEX team_lessons_by_repository ON team_lessons (repository, calibration)",
    "CREATE TABLE team_own_sessions (key TEXT PRIMARY KEY) WITHOUT ROWID",
    "CREATE TABLE team_state (name TEXT PRIMARY KEY, state BLOB NOT NULL) WITHOUT ROWID",
)

# Each turn reads its session's other events, which lie among thousands of calls. Writing a call costs no more.
_0004_EVENTS_BESIDES_CALLS = ("CREATE INDEX events_besides_calls ON events (session_id) WHERE type != 'call'",)

MIGRATIONS = (_0001_EVENTS, _0002_ATTEMPTS_AND_ROUTES, _0003_TEAM, _0004_EVENTS_BESIDES_CALLS)
