"""One round of sending and receiving. Any step can be cut off, repeated, or run by two processes at once."""

import socket
import time
from collections.abc import Sequence
from hashlib import sha256
from typing import NamedTuple

import msgspec
from msgspec import Struct

from shunt import __version__
from shunt.errors import NotAMember, TeamUnavailable
from shunt.ledger.store import Ledger
from shunt.ledger.team import local, repositories, totals
from shunt.ledger.team.budgets import Standing, own_usd
from shunt.ledger.team.connection import Connection
from shunt.ledger.team.local import Mark, Received, Share
from shunt.ledger.team.outbox import SESSION_DIGITS, Outbox, Row, Source
from shunt.ledger.team.schema import check_schema

LESSONS_FETCHED = local.LESSONS_KEPT // 2
"""A machine that is further behind takes only this many of a repository's latest, and as many of its calibrations'."""
REPORT_SECONDS = 60
_PAGE = 2000

_LOOK = """SELECT EXISTS (SELECT FROM shunt.clones WHERE repository = %(repository)s),
    %(sent)s::uuid IS NULL OR EXISTS (SELECT FROM shunt.events WHERE id = %(sent)s),
    %(received)s::uuid IS NOT DISTINCT FROM
        (SELECT stamp FROM shunt.lessons WHERE repository = %(repository)s AND number = %(number)s),
    (SELECT coalesce(max(number), 0) FROM shunt.lessons WHERE repository = %(repository)s)"""
# If the batch before this one is gone, adding this one would hide the gap for good.
_SEND = """WITH whole AS (
        SELECT WHERE %(previous)s::uuid IS NULL OR EXISTS (SELECT FROM shunt.events WHERE id = %(previous)s)
    ), added AS (
        INSERT INTO shunt.events (id, agent, sums, lesson, calibration, place, repository, clock_behind)
        SELECT id, agent, sums, lesson, calibration IS TRUE, ordinality, %(repository)s,
            60 * round((extract(epoch FROM now()) - %(now)s) / 60)
        FROM whole, ROWS FROM (
            jsonb_to_recordset(%(rows)s) AS (id uuid, agent text, sums jsonb, lesson jsonb, calibration boolean)
        ) WITH ORDINALITY
        ON CONFLICT (id) DO NOTHING RETURNING 1
    )
    SELECT (SELECT count(*) FROM added) FROM whole"""
_FETCH = """SELECT number, stamp::text, replace(event::text, '-', ''), member, events.calibration, lesson::text FROM (
        SELECT number, stamp, event FROM shunt.lessons WHERE repository = %s AND number > %s AND number <= %s {}
    ) AS wanted JOIN shunt.events ON id = event ORDER BY number"""
_FETCH_ALL = _FETCH.format(f"ORDER BY number LIMIT {_PAGE}").encode()
_FETCH_CALIBRATIONS = _FETCH.format(f"AND calibration ORDER BY number DESC LIMIT {LESSONS_FETCHED}").encode()


class Synced(Struct):
    sent: int = 0
    """Events that the database did not have."""
    received: int = 0
    """Lessons that this machine did not have."""


class Held(NamedTuple):
    """What the database holds of a share. After a restore from a backup, a mark can be back at the start.

    What is then sent or fetched a second time is dropped by its id.
    """

    is_known: bool
    sent: Mark
    received: int
    latest: int
    """The number of the repository's latest lesson."""


class Sync:
    """It remembers the sessions under way between rounds, so that a round reads only what is new."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._machine = sha256(f"{socket.gethostname()} {ledger.path}".encode(errors="replace")).hexdigest()[:8]
        self._outboxes: dict[Source, Outbox] = {}
        self._unpruned = 0
        self._reported_at = -float("inf")

    def run(self, team: Connection, *, report: bool = True) -> Synced:
        """Without `report`, the team is told of this sync only once a minute."""
        ledger, synced = self._ledger, Synced()
        team_id, every_share = self._sign_in(team), local.shares(ledger)
        shares = [share for share in every_share if share.team == team_id]
        paths = tuple(share.path for share in shares)
        with ledger.snapshot():
            position, own = ledger.position(), own_usd(ledger, paths)
        for share in shares:
            held = look(team, share)
            if not held.is_known or held.sent != share.sent:
                repositories.register(team, share)
            sent = self._send(team, share, held.sent, position)
            latest = look(team, share).latest if sent else held.latest
            synced.sent += sent
            synced.received += self._receive(team, share, held.received, latest)
        standing = Standing(totals.own_limits(team), paths, own)
        if standing.limits or local.load_state(ledger, Standing).limits:
            local.save_state(ledger, standing)
        if report or time.monotonic() - self._reported_at >= REPORT_SECONDS:
            self._report(team, team_id)
        if every_share and not shares:
            raise TeamUnavailable(
                "This machine's repositories were shared with another database, so nothing is sent to this one. "
                "Run `shunt team share` in each."
            )
        return synced

    def _sign_in(self, team: Connection) -> str:
        try:
            return check_schema(team)
        except NotAMember:
            # Nothing else could ever lift the limits that this machine knows.
            local.save_state(self._ledger, Standing())
            raise

    def _send(self, team: Connection, share: Share, mark: Mark, until: int) -> int:
        outbox, stored, sent = self._outboxes.setdefault(share.source, Outbox(share.source)), share.sent, 0
        while mark.number < until:
            rows, position = outbox.read(self._ledger, mark.number, until)
            if rows:
                local.note_own_sessions(self._ledger, {row.id[:SESSION_DIGITS] for row in rows})
                sent += send(team, share.repository, rows, mark.id)
            mark = Mark(position, rows[-1].id if rows else mark.id)
            if not local.move_sent(self._ledger, share, stored, mark):
                break
            stored = mark
        return sent

    def _receive(self, team: Connection, share: Share, after: int, latest: int) -> int:
        received, start = 0, max(after, latest - LESSONS_FETCHED)
        rows = team.execute(_FETCH_CALIBRATIONS, [share.repository, after, start]) if start > after else []
        while start < latest and (page := team.execute(_FETCH_ALL, [share.repository, start, latest])):
            mark, lessons = Mark(*page[-1][:2]), [Received(*row[2:]) for row in (*rows, *page)]
            received += local.store(self._ledger, share, lessons, mark)
            rows, start = [], mark.number
        self._unpruned -= received
        if self._unpruned < 0:
            for repository in set(local.shared_paths(self._ledger).values()):
                local.prune(self._ledger, repository)
            self._unpruned = _PAGE
        return received

    def _report(self, team: Connection, team_id: str) -> None:
        received = {
            each.repository: each.received.number for each in local.shares(self._ledger) if each.team == team_id
        }
        values = [self._machine, __version__, msgspec.json.encode(received).decode()]
        team.execute("SELECT shunt.note_sync(%s, %s, %s)", values)
        self._reported_at = time.monotonic()


def look(team: Connection, share: Share) -> Held:
    marks = {"sent": share.sent.id, "received": share.received.id, "number": share.received.number}
    [(is_known, has_sent, has_received, latest)] = team.execute(_LOOK, marks | {"repository": share.repository})
    return Held(is_known, share.sent if has_sent else Mark(), share.received.number if has_received else 0, latest)


def send(team: Connection, repository: str, rows: Sequence[Row], previous: str | None) -> int:
    """Returns how many were new."""
    values = {"repository": repository, "rows": msgspec.json.encode(rows).decode(), "previous": previous}
    added: int | None = team.value(_SEND, values | {"now": time.time()})
    if added is None:
        raise TeamUnavailable("The team's database was restored during this sync. The next one makes up for that.")
    return added
