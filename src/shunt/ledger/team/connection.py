"""The line to the team's database. No wait is endless, and no message holds the password."""

import os
import re
import socket
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Self
from urllib.parse import quote, urlencode

import psycopg
from psycopg import errors
from psycopg.abc import QueryNoTemplate
from psycopg.conninfo import conninfo_to_dict

from shunt.config.addresses import is_loopback
from shunt.errors import BadInput, NotAMember, TeamUnavailable

CONNECT_SECONDS = 5
ANSWER_SECONDS = 20

_SHAPE = "postgresql://NAME:PASSWORD@HOST/DATABASE"
_SOUND_URL = re.compile(r"postgres(ql)?://([^@/]*@)?[^@/?]*(/[^@?]*)?(\?\w+=.*)?|\w+ *=.*")


class Connection:
    """Each statement commits by itself, so a member who stalls or vanishes holds no lock that others wait for."""

    def __init__(self, url: str | None) -> None:
        self._given = _parse(url)
        with _explained():
            # With no prepared statements, it also works through a pooler in transaction mode.
            self.raw = psycopg.connect(autocommit=True, prepare_threshold=None, **_usual(self._given) | self._given)
        # Days are read as text, and a server may be set to write them otherwise.
        self.execute("SET DateStyle = ISO")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.raw.close()

    def execute(self, query: QueryNoTemplate, values: Sequence[object] | Mapping[str, object] | None = None) -> Any:
        """Returns the rows, if the statement has any."""
        with _explained(), self._deadline():
            cursor = self.raw.execute(query, values)
            return cursor.fetchall() if cursor.rownumber is not None else []

    def value(self, query: QueryNoTemplate, values: Sequence[object] | Mapping[str, object] | None = None) -> Any:
        """The first column of the first row, or None."""
        rows = self.execute(query, values)
        return rows[0][0] if rows else None

    def url_for(self, member: str, password: str | None) -> str:
        """The same server and database, for another role."""
        login = ":".join(quote(part, safe="") for part in (member, password) if part)
        query: dict[str, str] = {name: self._given[name] for name in ("host", "port", "sslmode") if name in self._given}
        address = ""
        if re.fullmatch(r"[\w.-]+", query.get("host", "")):
            address = ":".join(query.pop(name) for name in ("host", "port") if name in query)
        url = f"postgresql://{login}@{address}/{quote(self.raw.info.dbname, safe='')}"
        return f"{url}?{urlencode(query, quote_via=quote)}" if query else url

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.execute("BEGIN")
        try:
            yield
        except BaseException:
            self.close()
            raise
        self.execute("COMMIT")

    @contextmanager
    def _deadline(self) -> Iterator[None]:
        """A server that has frozen still acknowledges packets, so only this side can end the wait."""
        line, late = socket.socket(fileno=os.dup(self.raw.fileno())), threading.Event()

        def hang_up() -> None:
            late.set()
            with suppress(OSError):
                line.shutdown(socket.SHUT_RDWR)

        timer = threading.Timer(ANSWER_SECONDS, hang_up)
        timer.daemon = True
        timer.start()
        try:
            yield
        except psycopg.Error:
            if late.is_set():
                raise TeamUnavailable(f"The team's database gave no answer in {ANSWER_SECONDS} s.") from None
            raise
        finally:
            timer.cancel()
            line.close()


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        if isinstance(error, errors.InsufficientPrivilege) and "schema shunt" in str(error):
            raise NotAMember(
                "The role in SHUNT_TEAM_URL is not a member. The database's owner runs `shunt team add NAME`."
            ) from None
        raise TeamUnavailable(_explain(error)) from None


def _explain(error: psycopg.Error) -> str:
    said = (error.diag.message_primary or str(error).partition("\n")[0]).rstrip(".")
    match error:
        case errors.UndefinedTable() | errors.InvalidSchemaName() | errors.UndefinedFunction():
            return "The team's database is not set up. Its owner runs `shunt team init`."
        case errors.InsufficientPrivilege():
            return f"The team's database refused: {said}. Use the URL of the role that owns it."
    if "does not support SSL" in said:
        return "The team's database has no TLS. On a network that you trust, add ?sslmode=disable to SHUNT_TEAM_URL."
    return f"The team's database cannot be used: {said}. Check SHUNT_TEAM_URL and the server."


def _parse(url: str | None) -> dict[str, Any]:
    if not url:
        raise BadInput(f"SHUNT_TEAM_URL is not set. Set it to {_SHAPE}, in the environment or in Shunt's .env file.")
    given: dict[str, Any] = {}
    # libpq would take part of a password with a bare @ or / for the host or the port, and name that in its errors.
    if _SOUND_URL.fullmatch(url):
        with suppress(psycopg.Error, UnicodeError):
            given = conninfo_to_dict(url)
    if not given or not re.fullmatch(r"[\d,]*", given.get("port", "")):
        raise BadInput(
            f"SHUNT_TEAM_URL is not like {_SHAPE}. It must start that way, and use only libpq's options. "
            "In a password, write @ as %40, / as %2F and % as %25."
        )
    return given


def _usual(given: dict[str, Any]) -> dict[str, Any]:
    usual = {"connect_timeout": CONNECT_SECONDS, "application_name": "shunt", "client_encoding": "utf8"}
    hosts = ",".join(given.get(key) or os.environ.get(f"PG{key.upper()}", "") for key in ("host", "hostaddr")).split(
        ","
    )
    # libpq's own default falls back to plain text without a word.
    if "PGSSLMODE" not in os.environ and not all(map(_is_this_machine, hosts)):
        usual["sslmode"] = "require"
    return usual


def _is_this_machine(host: str) -> bool:
    return not host or host.startswith(("/", "@")) or is_loopback(f"//[{host}]" if ":" in host else f"//{host}")
