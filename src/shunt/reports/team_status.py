"""Who is in the team, how far behind each machine is, and what this one shares."""

from msgspec import Struct

from shunt.ledger.store import Ledger
from shunt.ledger.team import local, totals
from shunt.ledger.team.budgets import Limit
from shunt.ledger.team.connection import Connection
from shunt.ledger.team.outbox import rows_after
from shunt.ledger.team.schema import check_schema
from shunt.ledger.team.sync import look
from shunt.ledger.team.totals import Machine


class Shared(Struct):
    name: str
    path: str
    unsent: int
    """Events."""
    sessions_received: int
    calibration_runs_received: int


class TeamStatus(Struct):
    member: str
    time_zone: str
    members: dict[str, list[Machine]]
    shared: list[Shared]
    shared_elsewhere: list[str]
    """The paths that were shared with another database, or with this one before it was set up anew."""
    budgets: tuple[Limit, ...]


def team_status(ledger: Ledger, team: Connection) -> TeamStatus:
    team_id, about, shares = check_schema(team), totals.about(team), local.shares(ledger)
    shared = [
        Shared(
            share.name,
            share.path,
            sum(1 for _ in rows_after(ledger, share.source, look(team, share).sent.number)),
            local.sessions_received(ledger, share.repository, calibration=False),
            local.sessions_received(ledger, share.repository, calibration=True),
        )
        for share in shares
        if share.team == team_id
    ]
    elsewhere = [share.path for share in shares if share.team != team_id]
    return TeamStatus(about.member, about.time_zone, totals.machines(team), shared, elsewhere, totals.all_limits(team))
