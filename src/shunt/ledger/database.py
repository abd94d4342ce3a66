"""The SQLite file: private, in WAL mode, migrated, and with its errors put in words that a user can act on."""

import os
import re
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from shunt.errors import LedgerUnavailable
from shunt.ledger.migrations import APPLICATION_ID, MIGRATIONS

_SURROGATES = re.compile("[\ud800-\udfff]")
# Closing any descriptor of a file drops every POSIX lock that the process holds on it, SQLite's included.
_creating = threading.Lock()


def storable(text: str) -> str:
    """A file name or a header can hold lone surrogates, which UTF-8 cannot."""
    return text if text.isascii() else _SURROGATES.sub("\ufffd", text)


class Database:
    def __init__(self, path: Path, busy_seconds: float, *, read_only: bool = False) -> None:
        self.path = path
        self._instead = "Name another file." if read_only else "Move it, or set SHUNT_DATA_DIR."
        try:
            if not read_only:
                _create_privately(path)
            target = _read_only_uri(path) if read_only else path
            self._connection = sqlite3.connect(
                target, timeout=busy_seconds, isolation_level=None, check_same_thread=False, uri=read_only
            )
        except (OSError, sqlite3.Error) as error:
            raise self._unavailable(error) from error
        try:
            if not read_only:
                self._prepare(busy_seconds)
            elif not self._format():
                raise LedgerUnavailable(f"{path} holds no ledger: it is empty, or was copied without its -wal file.")
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._connection.close()

    def execute(self, sql: str, *values: object) -> list[Any]:
        """Runs one statement and returns its rows."""
        bound = [storable(value) if isinstance(value, str) else value for value in values]
        try:
            return self._connection.execute(sql, bound).fetchall()
        except sqlite3.Error as error:
            raise self._unavailable(error) from error

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        try:
            self._connection.executemany(sql, rows)
        except sqlite3.Error as error:
            raise self._unavailable(error) from error

    def value(self, sql: str, *values: object) -> Any:
        """The first column of the first row, or None."""
        rows = self.execute(sql, *values)
        return rows[0][0] if rows else None

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[None]:
        """A nested transaction is part of the outer one, and undoes only itself when it fails."""
        nested = self._connection.in_transaction
        self.execute("SAVEPOINT nested" if nested else "BEGIN IMMEDIATE" if write else "BEGIN")
        try:
            if write and not nested:
                # A newer Shunt may have migrated the file since this one opened it.
                self._format()
            yield
            self.execute("RELEASE nested" if nested else "COMMIT")
        except BaseException:
            # SQLite has already rolled back after some errors, such as a full disk.
            if self._connection.in_transaction:
                for statement in ("ROLLBACK TO nested", "RELEASE nested") if nested else ("ROLLBACK",):
                    self.execute(statement)
            raise

    def _prepare(self, busy_seconds: float) -> None:
        version = self._format()
        self._restrict()
        self.execute("PRAGMA synchronous = NORMAL")
        if version == len(MIGRATIONS):
            return
        self._use_wal(time.monotonic() + busy_seconds)
        with self.transaction():
            for migration in MIGRATIONS[self._format() :]:
                for statement in migration:
                    self.execute(statement)
            self.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")

    def _format(self) -> int:
        """The number of migrations applied. Refuses a file that this version must not touch."""
        with self.transaction(write=False):
            version: int = self.value("PRAGMA user_version")
            ours = self.value("PRAGMA application_id") == APPLICATION_ID
            if not ours and self.value("SELECT count(*) FROM sqlite_master"):
                raise LedgerUnavailable(f"{self.path} is another program's database, not a ledger. {self._instead}")
        if version > len(MIGRATIONS):
            raise LedgerUnavailable(
                f"The ledger {self.path} was written by a newer Shunt (format {version}; this one reads up to "
                f"{len(MIGRATIONS)}) and was left untouched. Upgrade Shunt to use it."
            )
        return version

    def _restrict(self) -> None:
        """A ledger restored from a copy may have lost its mode. SQLite gives new side files the ledger's own."""
        try:
            if os.name == "posix" and self.path.stat().st_mode & 0o077:
                for file in self.path.parent.iterdir():
                    if file.name in (self.path.name, f"{self.path.name}-wal", f"{self.path.name}-shm"):
                        file.chmod(0o600)
        except OSError as error:
            raise self._unavailable(error) from error

    def _use_wal(self, deadline: float) -> None:
        """SQLite does not wait for its lock when two processes change the journal mode at once."""
        while True:
            try:
                self._connection.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.Error as error:
                if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise self._unavailable(error) from error
                time.sleep(0.01)

    def damaged(self, cause: object) -> LedgerUnavailable:
        return LedgerUnavailable(
            f"The ledger {self.path} is corrupt ({cause}). Restore a backup, or move it aside to start a new one."
        )

    def _unavailable(self, error: Exception) -> LedgerUnavailable:
        match _code(error):
            case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_NOTADB:
                return self.damaged(error)
            case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED:
                problem = "is locked by another process. Try again, or close the program that holds it."
            case sqlite3.SQLITE_FULL:
                problem = "cannot grow: the disk is full. Free some space."
            case _:
                problem = f"cannot be used ({error}). Check its folder's permissions and space, or set SHUNT_DATA_DIR."
        return LedgerUnavailable(f"The ledger {self.path} {problem}")


def _code(error: Exception) -> int:
    """SQLite's primary result code."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _read_only_uri(path: Path) -> str:
    """Even a reader makes SQLite create the side files. With none there, nobody is writing, and it can do without."""
    path = path.resolve()
    in_use = path.with_name(f"{path.name}-wal").exists()
    return f"{path.as_uri()}?mode=ro&immutable={int(not in_use)}"


def _create_privately(path: Path) -> None:
    with _creating:
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(mode=0o600)
