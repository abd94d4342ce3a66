"""Where the money went, with what routing saved and how the work came out."""

import time
from datetime import date, timedelta
from typing import Literal, TypeAlias

from msgspec import Struct

from shunt.ledger import queries
from shunt.ledger.rollups import Account, route_of
from shunt.ledger.spend import Spend
from shunt.ledger.store import Ledger
from shunt.reports import words
from shunt.reports.accounts import accounts
from shunt.reports.control import Measurement, measure
from shunt.reports.reactions import Reactions, reactions_since
from shunt.reports.refreshes import Refreshes, refreshes_since
from shunt.reports.results import Results
from shunt.reports.saving import Saving, estimate_saving, uncompared_decisions

Grouping: TypeAlias = Literal["day", "model", "route", "repository", "agent"]
TeamGrouping: TypeAlias = Literal[Grouping, "member"]


class SpendReport(Struct):
    by: TeamGrouping
    since: str | None
    rows: dict[str, Spend]
    """Days in order, anything else dearest first. Sessions with no repository are under the empty name."""
    total: Spend
    turns: Results
    reactions: Reactions
    saving: Saving | None
    uncompared_decisions: int
    measured: Measurement | None
    refreshes: Refreshes | None
    calibration: Spend | None
    doctor: Spend | None
    """These two are in none of the other figures."""
    accounts: dict[str, Account]
    """By provider, as they stand now, whatever the period."""


def first_day(days: int, now: float) -> str:
    """The day that starts a period of so many days, today included."""
    return (date.fromtimestamp(now) - timedelta(days - 1)).isoformat()


def spend_report(ledger: Ledger, by: Grouping, since: str | None = None) -> SpendReport:
    with ledger.snapshot():
        rows = _rows(ledger, by, since)
        return SpendReport(
            by=by,
            since=since,
            rows=rows,
            total=sum(rows.values(), Spend()),
            turns=Results.of(queries.counters(ledger, ["turns"], since)["turns"]),
            reactions=reactions_since(ledger, since),
            saving=estimate_saving(ledger, since),
            uncompared_decisions=uncompared_decisions(ledger, since),
            measured=measure(ledger),
            refreshes=refreshes_since(ledger, since),
            calibration=calibration_spend(ledger, since),
            doctor=queries.spend_by_name(ledger, "doctor", since).get(""),
            accounts=accounts(ledger, time.time()),
        )


def calibration_spend(ledger: Ledger, since: str | None) -> Spend | None:
    by_repository = queries.spend_by_name(ledger, "calibration", since)
    return sum(by_repository.values(), Spend()) if by_repository else None


def _rows(ledger: Ledger, by: Grouping, since: str | None) -> dict[str, Spend]:
    if by == "day":
        return {day: sum(each.values(), Spend()) for day, each in queries.spend_by_day(ledger, since).items()}
    rows = sorted(queries.spend_by_name(ledger, by, since).items(), key=lambda row: -row[1].known_usd)
    return {words.route_name(route_of(name)) if by == "route" else name: spend for name, spend in rows}
