"""What the database's owner does: set it up, add and remove members, and set budgets."""

import re
import secrets
from typing import Literal, TypeAlias

from psycopg import sql

from shunt.errors import BadInput, NotFound
from shunt.ledger.team.budgets import Period
from shunt.ledger.team.connection import Connection
from shunt.ledger.team.schema import MIGRATIONS

OLDEST_SERVER = 150_000
Whose: TypeAlias = Literal["team", "each", "member"]

_GRANT = """GRANT USAGE ON SCHEMA shunt TO {0}; GRANT SELECT ON ALL TABLES IN SCHEMA shunt TO {0};
    GRANT INSERT ON shunt.events, shunt.clones TO {0}"""
_REVOKE = "REVOKE ALL ON ALL TABLES IN SCHEMA shunt FROM {0}; REVOKE ALL ON SCHEMA shunt FROM {0}"


def init(team: Connection, time_zone: str | None) -> int:
    """Returns how many migrations it applied. A schema from a newer Shunt is left as it is."""
    if team.raw.info.server_version < OLDEST_SERVER:
        raise BadInput(f"A team needs PostgreSQL 15 or later, and this is {team.value('SHOW server_version')}.")
    with team.transaction():
        team.execute("SELECT pg_advisory_xact_lock(hashtext('shunt team init'))")
        team.execute("CREATE SCHEMA IF NOT EXISTS shunt")
        team.execute("CREATE TABLE IF NOT EXISTS shunt.migrations (number integer PRIMARY KEY)")
        applied: int = team.value("SELECT coalesce(max(number), 0) FROM shunt.migrations")
        for number, migration in enumerate(MIGRATIONS[applied:], applied + 1):
            team.execute(migration.encode())
            team.execute("INSERT INTO shunt.migrations VALUES (%s)", [number])
        if time_zone:
            _set_time_zone(team, time_zone)
        team.execute("INSERT INTO shunt.members VALUES (current_user) ON CONFLICT DO NOTHING")
        for (name,) in team.execute("SELECT name FROM shunt.members JOIN pg_roles ON rolname = name"):
            team.execute(sql.SQL(_GRANT).format(sql.Identifier(name)))
    return len(MIGRATIONS[applied:])


def add_member(team: Connection, name: str, *, new_password: bool = False) -> str | None:
    """Returns the password, or None for a role that was there and keeps its own."""
    if not re.fullmatch(r"\w[\w.@+-]*", name) or len(name.encode()) > 63 or re.match(r"pg_|(public|none)$", name):
        raise BadInput(f"{name!r} cannot name a member. Use up to 63 letters, digits and . _ - @ +, such as a login.")
    role, password = sql.Identifier(name), None
    with team.transaction():
        was_member = team.value("SELECT true FROM shunt.members WHERE name = %s", [name])
        team.execute("INSERT INTO shunt.members VALUES (%s) ON CONFLICT DO NOTHING", [name])
        exists = team.value("SELECT true FROM pg_roles WHERE rolname = %s", [name])
        if exists and new_password and not was_member:
            raise BadInput(f"The role {name} is not a member, and others may use it. Add it without --new-password.")
        if new_password or not exists:
            password = secrets.token_urlsafe(24)
            # Hashed here, so that the server's log of statements cannot hold it.
            hashed = team.raw.pgconn.encrypt_password(password.encode(), name.encode(), b"scram-sha-256").decode()
            verb = sql.SQL("ALTER" if exists else "CREATE")
            team.execute(sql.SQL("{} ROLE {} LOGIN PASSWORD {}").format(verb, role, hashed))
        team.execute(sql.SQL("GRANT CONNECT ON DATABASE {} TO {}").format(sql.Identifier(team.raw.info.dbname), role))
        team.execute(sql.SQL(_GRANT).format(role))
    return password


def remove_member(team: Connection, name: str) -> None:
    """Their events stay. So does the role, which belongs to the whole server."""
    with team.transaction():
        _require_member(team, name)
        if name == team.value("SELECT current_user"):
            raise BadInput(f"{name} is the role in SHUNT_TEAM_URL, and cannot remove itself.")
        team.execute("DELETE FROM shunt.members WHERE name = %s", [name])
        team.execute("DELETE FROM shunt.budgets WHERE member = %s", [name])
        if team.value("SELECT true FROM pg_roles WHERE rolname = %s", [name]):
            team.execute(sql.SQL(_REVOKE).format(sql.Identifier(name)))


def set_budgets(team: Connection, whose: Whose, member: str, limits: dict[Period, float | None]) -> None:
    """None removes a limit. `member` is empty unless it is one member's."""
    with team.transaction():
        if whose == "member":
            _require_member(team, member)
        for period, usd in limits.items():
            key = [whose, member, period]
            team.execute("DELETE FROM shunt.budgets WHERE (whose, member, period) = (%s, %s, %s)", key)
            if usd is not None:
                team.execute("INSERT INTO shunt.budgets VALUES (%s, %s, %s, %s)", [*key, usd])


def _require_member(team: Connection, name: str) -> None:
    if not team.value("SELECT true FROM shunt.members WHERE name = %s", [name]):
        raise NotFound(f"{name!r} is not a member. `shunt team status` lists them.")


def _set_time_zone(team: Connection, name: str) -> None:
    known = team.value("SELECT name FROM pg_timezone_names WHERE lower(name) = lower(%s)", [name])
    if not known:
        raise BadInput(f"The database knows no time zone {name!r}. Give one such as Europe/Berlin or UTC.")
    team.execute("UPDATE shunt.team SET time_zone = %s", [known])
