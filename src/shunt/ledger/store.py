"""The ledger: append events, read them from a position, and hold sessions by lease."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from math import inf
from pathlib import Path
from typing import Self

from shunt.errors import LedgerUnavailable
from shunt.events import Event
from shunt.ledger import derived, inbox, log
from shunt.ledger.database import Database
from shunt.ledger.spend import day_of


class Ledger:
    """One thread at a time may use it. Every failure of the file is a LedgerUnavailable."""

    def __init__(self, path: Path | str, *, busy_seconds: float = 5.0, read_only: bool = False) -> None:
        """`read_only` leaves the file as it is, unmigrated too, so only its events can be relied on."""
        self.path = Path(path)
        self.db = Database(self.path, busy_seconds, read_only=read_only)
        """For the modules of this package, which hold all of Shunt's SQL."""
        try:
            if not read_only and not derived.complete(self.db):
                with self.transaction():
                    if not derived.complete(self.db):
                        derived.rebuild(self.db)
            if not read_only:
                # A ledger that cannot be written can still be read.
                with suppress(LedgerUnavailable):
                    self.append()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.db.close()

    def transaction(self) -> AbstractContextManager[None]:
        """Holds the write lock: what is read inside still stands when what is appended inside commits."""
        return self.db.transaction()

    def snapshot(self) -> AbstractContextManager[None]:
        """Makes the reads inside see one moment, and blocks no writer."""
        return self.db.transaction(write=False)

    def append(self, *events: Event) -> None:
        """Writes all of the events or none, after any that wait in the inbox."""
        if events or not inbox.is_empty(self.db):
            with self.db.transaction():
                derived.update(self.db, log.insert(self.db, [*inbox.take(self.db), *events]))

    def read(self, after: int = 0, types: tuple[type, ...] = ()) -> Iterator[tuple[int, Event]]:
        """The events past a position, each with its own, in the order of commit."""
        for page in log.pages(self.db, after, types):
            yield from page

    def position(self) -> int:
        return int(self.db.value("SELECT max(id) FROM events") or 0)

    def event_at(self, position: int) -> Event | None:
        return log.at(self.db, position)

    def session_events(self, session_id: str, types: tuple[type, ...] = (), before: float = inf) -> list[Event]:
        return log.of_session(self.db, session_id, types, before)

    def rebuild(self) -> None:
        """Makes the derived tables again from the events, and drops the checkpoints."""
        with self.transaction():
            self.db.execute("DELETE FROM checkpoints")
            derived.rebuild(self.db)

    def load_checkpoint(self, name: str) -> tuple[int, bytes] | None:
        rows = self.db.execute("SELECT position, state FROM checkpoints WHERE name = ?", name)
        return rows[0] if rows else None

    def save_checkpoint(self, name: str, position: int, state: bytes) -> None:
        self.db.execute("REPLACE INTO checkpoints VALUES (?, ?, ?)", name, position, state)

    def claim(self, session_id: str, owner: str, now: float, seconds: float, *, launched: bool = False) -> bool:
        """Takes the session unless another owner's lease on it still runs.

        `launched` says that the owner serves one agent, as `shunt run` does, so its sessions can follow one another.
        """
        sql = """INSERT INTO leases VALUES (?1, ?2, ?3, ?5) ON CONFLICT (session_id) DO UPDATE
            SET owner = ?2, expires_at = ?3, launched = ?5 WHERE owner = ?2 OR expires_at <= ?4"""
        with self.transaction():
            self.db.execute(sql, session_id, owner, now + seconds, now, launched)
            return bool(self.db.value("SELECT changes()"))

    def renew(self, owner: str, now: float, seconds: float) -> None:
        self.db.execute("UPDATE leases SET expires_at = ? WHERE owner = ?", now + seconds, owner)

    def release(self, session_id: str, owner: str) -> None:
        self.db.execute("DELETE FROM leases WHERE session_id = ? AND owner = ?", session_id, owner)

    def is_leased(self, session_id: str, now: float) -> bool:
        return bool(self.db.execute("SELECT 1 FROM leases WHERE session_id = ? AND expires_at > ?", session_id, now))

    def abandoned(self, now: float) -> list[str]:
        """The sessions whose lease ran out without being released."""
        rows = self.db.execute("SELECT session_id FROM leases WHERE expires_at <= ? ORDER BY expires_at", now)
        return [session_id for (session_id,) in rows]

    def spent_since(self, day_start: float) -> float:
        """What a budget counts since a local midnight. Subscription usage, imports and calibration are not in it."""
        sql = "SELECT total(paid_usd + assumed_usd) FROM spend WHERE facet = 'model' AND day >= ?"
        return float(self.db.value(sql, day_of(day_start)))
