"""What this machine's ledger keeps for the team: the shared repositories, and the lessons that have come in."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from shunt.ledger.store import Ledger
from shunt.ledger.team.clones import Clone
from shunt.ledger.team.outbox import SESSION_DIGITS, Source

LESSONS_KEPT = 40_000
"""Of each repository, beside its calibrations. Twice what a join fetches, so that one after a restore finds repeats."""
_PAGE = 2000

State = TypeVar("State", bound=Struct)


class Mark(NamedTuple):
    """How far a sync has come, and an id by which to tell whether the database still holds all up to there."""

    number: int = 0
    id: str | None = None


class Share(Struct, frozen=True):
    path: str
    """The repository, as the ledger's sessions name it."""
    team: str
    repository: str
    """Its id in that team."""
    name: str
    clone: Clone
    projects: tuple[str, ...]
    """The marks that the clone has had. A session at this path with any other was in another project."""
    sent: Mark = Mark()
    received: Mark = Mark()

    @property
    def source(self) -> Source:
        return Source(self.path, self.projects)


_decode_share = msgspec.json.Decoder(Share).decode


class Received(NamedTuple):
    event: str
    member: str
    calibration: bool
    lesson: str


class Stored(NamedTuple):
    after: int
    """The ledger's position when it came, which orders it among this machine's own events."""
    number: int
    repository: str
    session: str
    member: str
    calibration: bool
    lesson: str


class LastSync(Struct, frozen=True):
    at: float = 0.0
    by: str = ""
    """The process."""
    trouble: str | None = None


def shares(ledger: Ledger) -> list[Share]:
    rows = ledger.db.execute("SELECT share, sent, sent_event, received, received_stamp FROM shares ORDER BY path")
    return [replace(_decode_share(share), sent=Mark(*marks[:2]), received=Mark(*marks[2:])) for share, *marks in rows]


def share_at(ledger: Ledger, path: str) -> Share | None:
    return next((each for each in shares(ledger) if each.path == path), None)


def shared_paths(ledger: Ledger) -> dict[str, str]:
    """Each with its id in the team."""
    return dict(ledger.db.execute("SELECT path, repository FROM shares ORDER BY path"))


def add_share(ledger: Ledger, share: Share) -> None:
    values = (share.path, share.repository, msgspec.json.encode(share), *share.sent, *share.received)
    ledger.db.execute("REPLACE INTO shares VALUES (?, ?, ?, ?, ?, ?, ?)", *values)


def remove_share(ledger: Ledger, path: str) -> None:
    """Its lessons stay, unused. If they came in again, a router's checkpoint from before would learn them twice."""
    ledger.db.execute("DELETE FROM shares WHERE path = ?", path)


def note_own_sessions(ledger: Ledger, keys: Iterable[str]) -> None:
    """Their lessons come back with everyone else's, and the router has learned them already."""
    new = [(key,) for key in keys if not ledger.db.value("SELECT 1 FROM team_own_sessions WHERE key = ?", key)]
    if new:
        with ledger.transaction():
            ledger.db.execute_many("INSERT OR IGNORE INTO team_own_sessions VALUES (?)", new)


def move_sent(ledger: Ledger, share: Share, old: Mark, new: Mark) -> bool:
    """False when another process has moved it meanwhile, or has ended the share."""
    sql = "UPDATE shares SET (sent, sent_event) = (?, ?) WHERE (path, repository, sent) = (?, ?, ?)"
    with ledger.transaction():
        ledger.db.execute(sql, *new, share.path, share.repository, old.number)
        return bool(ledger.db.value("SELECT changes()"))


def store(ledger: Ledger, share: Share, lessons: Sequence[Received], mark: Mark) -> int:
    """Returns how many were new."""
    db, repository = ledger.db, share.repository
    insert = """INSERT OR IGNORE INTO team_lessons (after, repository, session, event, member, calibration, lesson)
        SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7 WHERE NOT EXISTS (SELECT 1 FROM team_own_sessions WHERE key = ?3)"""
    with ledger.transaction():
        db.execute("UPDATE shares SET (received, received_stamp) = (?, ?) WHERE repository = ?", *mark, repository)
        if not db.value("SELECT changes()"):
            return 0
        after, before = ledger.position(), lessons_position(ledger)
        db.execute_many(insert, [(after, repository, each.event[:SESSION_DIGITS], *each) for each in lessons])
        return int(db.value("SELECT count(*) FROM team_lessons WHERE id > ?", before))


def prune(ledger: Ledger, repository: str) -> None:
    sql = """DELETE FROM team_lessons WHERE repository = ?1 AND calibration = 0 AND id <= (
        SELECT id FROM team_lessons WHERE repository = ?1 AND calibration = 0 ORDER BY id DESC LIMIT 1 OFFSET ?2)"""
    ledger.db.execute(sql, repository, LESSONS_KEPT)


def lessons_position(ledger: Ledger) -> int:
    return int(ledger.db.value("SELECT max(id) FROM team_lessons") or 0)


def lessons(ledger: Ledger, after: int) -> Iterator[Stored]:
    sql = f"""SELECT after, id, repository, session, member, calibration, lesson FROM team_lessons
        WHERE id > ? ORDER BY id LIMIT {_PAGE}"""
    while rows := ledger.db.execute(sql, after):
        yield from map(Stored._make, rows)
        after = rows[-1][1]


def sessions_received(ledger: Ledger, repository: str, *, calibration: bool) -> int:
    sql = "SELECT count(DISTINCT session) FROM team_lessons WHERE repository = ? AND calibration = ?"
    return int(ledger.db.value(sql, repository, calibration))


def load_state(ledger: Ledger, kind: type[State]) -> State:
    stored = ledger.db.value("SELECT state FROM team_state WHERE name = ?", kind.__name__)
    return msgspec.json.decode(stored, type=kind) if stored else kind()


def save_state(ledger: Ledger, state: Struct) -> None:
    ledger.db.execute("REPLACE INTO team_state VALUES (?, ?)", type(state).__name__, msgspec.json.encode(state))
