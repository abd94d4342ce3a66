"""A team's PostgreSQL database, and what passes between it and this machine's ledger."""

from typing import TYPE_CHECKING

from shunt.errors import TeamUnavailable

if TYPE_CHECKING:
    from shunt.ledger.team.connection import Connection


def connect(url: str | None) -> "Connection":
    """psycopg is an extra, and slow to import. Call this before importing a module that takes a connection."""
    try:
        from shunt.ledger.team.connection import Connection
    except ImportError:
        raise TeamUnavailable(
            "A team needs psycopg. In a clone of Shunt, install it with that extra: pipx install --force '.[team]'"
        ) from None
    return Connection(url)
