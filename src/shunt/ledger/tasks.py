"""The table of task texts and their embeddings. Only the kNN strategy fills it, and it can be emptied."""

from collections.abc import Iterable
from typing import NamedTuple

from shunt.ledger.store import Ledger


class Embedded(NamedTuple):
    id: int
    session_id: str
    fingerprint: str
    vector: bytes


def save_task(
    ledger: Ledger, session_id: str, text: str, fingerprint: str | None = None, vector: bytes | None = None
) -> None:
    """A session's first task stands."""
    sql = "INSERT OR IGNORE INTO tasks (session_id, text, fingerprint, vector) VALUES (?, ?, ?, ?)"
    ledger.db.execute(sql, session_id, text, fingerprint, vector)


def save_vectors(ledger: Ledger, fingerprint: str, vectors: Iterable[tuple[str, bytes]]) -> None:
    """`vectors` are by session id."""
    rows = [(fingerprint, vector, session_id) for session_id, vector in vectors]
    with ledger.transaction():
        ledger.db.execute_many("UPDATE tasks SET fingerprint = ?, vector = ? WHERE session_id = ?", rows)


def embedded(ledger: Ledger, after_id: int, limit: int) -> list[Embedded]:
    sql = (
        "SELECT id, session_id, fingerprint, vector FROM tasks WHERE id > ? AND vector IS NOT NULL ORDER BY id LIMIT ?"
    )
    return [Embedded(*row) for row in ledger.db.execute(sql, after_id, limit)]


def outdated(ledger: Ledger, fingerprint: str, after_id: int, limit: int) -> list[tuple[int, str, str]]:
    """The id, session and text of tasks that have no embedding with this fingerprint."""
    sql = "SELECT id, session_id, text FROM tasks WHERE id > ? AND fingerprint IS NOT ? ORDER BY id LIMIT ?"
    return ledger.db.execute(sql, after_id, fingerprint, limit)


def count_tasks(ledger: Ledger) -> int:
    return int(ledger.db.value("SELECT count(*) FROM tasks"))


def count_embedded(ledger: Ledger) -> int:
    return int(ledger.db.value("SELECT count(*) FROM tasks WHERE vector IS NOT NULL"))


def count_outdated(ledger: Ledger, fingerprint: str) -> int:
    return int(ledger.db.value("SELECT count(*) FROM tasks WHERE fingerprint IS NOT ?", fingerprint))


def clear_tasks(ledger: Ledger) -> int:
    """Returns how many there were. The text leaves the file too, not only the table."""
    with ledger.transaction():
        removed = count_tasks(ledger)
        ledger.db.execute("DELETE FROM tasks")
    # Free pages and the write-ahead log keep old copies of rows.
    ledger.db.execute("VACUUM")
    ledger.db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return removed
