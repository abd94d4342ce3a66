"""What reports and budgets ask of the team's database. None of it reads the events. Its clock says what day it is."""

import time
from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

from msgspec import Struct
from psycopg import sql

from shunt.ledger.spend import Spend
from shunt.ledger.team.budgets import Limit
from shunt.ledger.team.connection import Connection
from shunt.pool import Route

_RESULTS = ("fixed", "nothing_broke", "failed", "unchecked", "no_change")
_OF_WORK = (
    *Spend.__struct_fields__,
    *_RESULTS,
    *("handed_on", "kept", "reverted", "outranked", "refresh_saved_usd", "uncompared"),
    *("compared_calls", "compared_usd", "reference_usd", "failed_reference_usd"),
)
_OF_AN_ARM = ("sessions", "unknown", "weight", "squared_weight", "usd", "squared_usd", *_RESULTS)

_LIMITS = """WITH periods AS (
        SELECT period, today::date, date_trunc(unit, today)::date AS first_day,
            extract(epoch FROM ((date_trunc(unit, today) + ('1 ' || unit)::interval) AT TIME ZONE time_zone) - now())
                AS seconds_left
        FROM shunt.team, LATERAL (SELECT now() AT TIME ZONE time_zone AS today) AS clock,
            (VALUES ('daily', 'day'), ('monthly', 'month')) AS units (period, unit)
    ), limits AS (
        SELECT NULL AS name, period, usd FROM shunt.budgets WHERE whose = 'team'
        UNION ALL (
            SELECT DISTINCT ON (name, period) name, period, usd
            FROM shunt.members JOIN shunt.budgets ON whose = 'each' OR (whose, member) = ('member', name)
            WHERE %s OR name = current_user ORDER BY name, period, whose DESC
        )
    )
    SELECT name, period, usd, coalesce(CASE WHEN name IS NULL
            THEN (SELECT sum(usd) FROM shunt.paid WHERE day BETWEEN first_day AND today)
            ELSE (SELECT sum(usd) FROM shunt.paid WHERE day BETWEEN first_day AND today AND member = name)
        END, 0), seconds_left::float8
    FROM limits JOIN periods USING (period) ORDER BY name NULLS FIRST, period"""
_MACHINES = """SELECT name, id, version, extract(epoch FROM now() - synced_at)::float8, (
        SELECT coalesce(sum(greatest(0, latest - value::numeric)), 0)
        FROM jsonb_each(CASE jsonb_typeof(received) WHEN 'object' THEN received END),
            LATERAL (SELECT max(number) AS latest FROM shunt.lessons WHERE repository = key) AS head
        WHERE jsonb_typeof(value) = 'number'
    )::bigint
    FROM shunt.members LEFT JOIN shunt.machines ON member = name ORDER BY name, synced_at DESC"""


class Total(NamedTuple):
    group: tuple[str, ...]
    """Its value in each column that was asked for."""
    kind: str
    reference: Route
    sums: dict[str, float]


class Machine(Struct):
    id: str
    version: str
    seconds_since_sync: float
    lessons_behind: int
    """In the repositories that it shares, as of its last report."""


class About(NamedTuple):
    member: str
    time_zone: str
    today: date


def about(team: Connection) -> About:
    return About(
        *team.execute("SELECT current_user, time_zone, (now() AT TIME ZONE time_zone)::date FROM shunt.team")[0]
    )


def work(team: Connection, columns: Sequence[str], since: str | None) -> list[Total]:
    every_day = "day > '-infinity'" if "day" in columns else "day = '-infinity'"
    where = sql.SQL("day >= {}").format(since) if since else sql.SQL(every_day)
    return _totals(team, columns, _OF_WORK, where + sql.SQL(" AND kind NOT IN ('routed', 'control')"))


def arms(team: Connection, columns: Sequence[str]) -> list[Total]:
    """The groups of the measured cost ratio, over every day on record."""
    return _totals(team, columns, _OF_AN_ARM, sql.SQL("day = '-infinity' AND kind IN ('routed', 'control')"))


def own_limits(team: Connection) -> tuple[Limit, ...]:
    """The team's, and this member's."""
    return _limits(team, everyones=False)


def all_limits(team: Connection) -> tuple[Limit, ...]:
    """The team's first, and then the most used."""
    return tuple(sorted(_limits(team, everyones=True), key=lambda each: -each.used if each.member else -2))


def machines(team: Connection) -> dict[str, list[Machine]]:
    """By member, the latest to sync first."""
    found: dict[str, list[Machine]] = {}
    for member, *machine in team.execute(_MACHINES):
        found.setdefault(member, []).extend([Machine(*machine)] if machine[0] else [])
    return found


def _limits(team: Connection, *, everyones: bool) -> tuple[Limit, ...]:
    rows = team.execute(_LIMITS, [everyones])
    return tuple(Limit(member, period, usd, spent, time.time() + left) for member, period, usd, spent, left in rows)


def _totals(team: Connection, columns: Sequence[str], sums: Sequence[str], where: sql.Composable) -> list[Total]:
    keys = [*columns, "kind", "reference", "reference_effort"]
    query = sql.SQL("SELECT {}, {} FROM shunt.totals WHERE {} GROUP BY {}")
    width = len(columns)
    return [
        Total(
            row[:width],
            row[width],
            Route(row[width + 1], row[width + 2] or None),
            {name: amount for name, amount in zip(sums, row[width + 3 :], strict=True) if amount},
        )
        for row in team.execute(
            query.format(_listed(keys, "{0}::text"), _listed(sums, "sum({0})"), where, _listed(keys))
        )
    ]


def _listed(names: Sequence[str], template: str = "{0}") -> sql.Composed:
    return sql.SQL(", ").join(sql.SQL(template).format(sql.Identifier(name)) for name in names)
