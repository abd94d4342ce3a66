"""The headline figures of a period: those of `shunt spend`, with its sessions and rescues."""

from msgspec import Struct

from shunt.ledger import queries
from shunt.ledger.spend import Spend
from shunt.ledger.store import Ledger
from shunt.reports.advice import Advice, current_advice
from shunt.reports.results import Results
from shunt.reports.spend import SpendReport, spend_report


class Overview(Struct):
    spend: SpendReport
    """By model."""
    by_day: dict[str, dict[str, Spend]]
    sessions: int
    """Those that were active in the period, whenever they opened."""
    rescues: int
    rescued_sessions: Results
    advice: list[Advice]


def overview(ledger: Ledger, since: str) -> Overview:
    counters = queries.counters(ledger, ("last_active", "decisions", "rescued"), since)
    return Overview(
        spend=spend_report(ledger, "model", since),
        by_day=queries.spend_by_day(ledger, since),
        sessions=int(counters["last_active"].get("all", 0)),
        rescues=int(counters["decisions"].get("rescue", 0)),
        rescued_sessions=Results.of(counters["rescued"]),
        advice=[each for each in current_advice(ledger) if each.is_warning],
    )
