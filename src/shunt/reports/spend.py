"""Where the money went, and an estimate of what routing saved."""

from datetime import date, timedelta
from typing import Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from shunt.config.load import Config
from shunt.ledger import queries
from shunt.ledger.spend import Spend
from shunt.ledger.store import Ledger
from shunt.pool import Model, Pricing, Usage
from shunt.reports import words
from shunt.reports.pools import pool_of_provider
from shunt.upstream.prices import cost_of

Grouping: TypeAlias = Literal["day", "model", "repository", "agent"]

SAVING_METHOD = (
    "The same tokens at the dearest model's list price today, less what was paid. Work that failed on a cheaper "
    "model, and a cache given up by changing model, count as pure loss. The dearest would really have used other "
    "tokens. Subscription usage, MANUAL sessions, titles and calls of unknown cost are left out."
)


class Saving(Struct):
    """An estimate. A negative `saved_usd` is a loss."""

    dearest: list[str]
    paid_usd: float
    dearest_usd: float
    saved_usd: float
    calls: int
    method: str = SAVING_METHOD

    @property
    def share(self) -> float | None:
        return abs(self.saved_usd) / self.dearest_usd if self.dearest_usd else None


class SpendReport(Struct):
    by: Grouping
    since: str | None
    rows: dict[str, Spend]
    """Days in order, anything else dearest first. Sessions with no repository are under the empty name."""
    total: Spend
    saving: Saving | None


def first_day(days: int, now: float) -> str:
    """The day that starts a period of so many days, today included."""
    return (date.fromtimestamp(now) - timedelta(days - 1)).isoformat()


def spend_report(ledger: Ledger, config: Config, by: Grouping, since: str | None = None) -> SpendReport:
    with ledger.snapshot():
        if by == "day":
            rows = {day: sum(each.values(), Spend()) for day, each in queries.spend_by_day(ledger, since).items()}
        else:
            named = queries.spend_by_name(ledger, by, since)
            rows = dict(sorted(named.items(), key=lambda row: -row[1].known_usd))
        return SpendReport(by, since, rows, sum(rows.values(), Spend()), estimate_saving(ledger, config, since))


def estimate_saving(ledger: Ledger, config: Config, since: str | None) -> Saving | None:
    """None when no call can be compared."""
    failed = queries.failed_tokens(ledger, since)
    names, compared, dearest_usd = set(), Spend(), 0.0
    for provider, routed in queries.spend_by_name(ledger, "routed", since).items():
        pool = pool_of_provider(config, provider)
        priced = [model for model in pool.models if model.pricing] if pool else []
        if priced:
            dearest = priced[-1]
            lost = (spend for (its, model), spend in failed.items() if its == provider and model != dearest.name)
            names.add(dearest.name)
            compared += routed
            dearest_usd += _reprice(routed, dearest) - _reprice(sum(lost, Spend()), dearest)
    if not names:
        return None
    return Saving(
        sorted(names), compared.paid_usd, dearest_usd, round(dearest_usd - compared.paid_usd, 9), compared.calls
    )


def saving_words(saving: Saving) -> str:
    result = "loss" if saving.saved_usd < 0 else "saving"
    return (
        f"Estimated {result} against {' and '.join(saving.dearest)}: {words.dollars(abs(saving.saved_usd))} "
        f"({words.dollars(saving.paid_usd)} paid for what would have cost {words.dollars(saving.dearest_usd)})."
    )


def _reprice(spend: Spend, model: Model) -> float:
    """At the base rates: a sum of many calls is neither one long prompt nor made at one hour."""
    rates = {name: getattr(model.pricing, name) for name in Pricing.__struct_fields__ if name.endswith("_per_1m")}
    tokens = Usage(*(getattr(spend, name) for name in Usage.__struct_fields__))
    return cost_of(replace(model, pricing=Pricing(**rates)), tokens, at=0) or 0.0
