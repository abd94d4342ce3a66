"""The team's limits as this machine knows them: the database's last word, plus what has been spent here since."""

from collections.abc import Collection
from datetime import date
from typing import Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from shunt.ledger import queries
from shunt.ledger.store import Ledger
from shunt.ledger.team import local

Period: TypeAlias = Literal["daily", "monthly"]


class Limit(Struct, frozen=True):
    member: str | None
    """None for the whole team's."""
    period: Period
    limit_usd: float
    spent_usd: float
    ends_at: float
    """By this machine's clock."""

    @property
    def is_spent(self) -> bool:
        return self.spent_usd >= self.limit_usd

    @property
    def used(self) -> float:
        return 1.0 if self.is_spent else self.spent_usd / self.limit_usd


class Standing(Struct, frozen=True):
    """Kept in the ledger, so that the limits hold while the database cannot be reached."""

    limits: tuple[Limit, ...] = ()
    paths: tuple[str, ...] = ()
    """The repositories that they cover."""
    own_usd: float = 0.0
    """All that had ever been spent in those on this machine, which the limits' sums take in."""


def own_usd(ledger: Ledger, paths: Collection[str], since: str | None = None) -> float:
    spend = queries.spend_by_name(ledger, "repository", since, paths)
    return sum(each.paid_usd + each.assumed_usd for each in spend.values())


def current_standing(ledger: Ledger, now: float) -> Standing:
    known = local.load_state(ledger, Standing)
    if not known.limits:
        return known
    unsent = max(0.0, own_usd(ledger, known.paths) - known.own_usd)

    def spent(limit: Limit) -> float:
        if now < limit.ends_at:
            return limit.spent_usd + unsent
        today = date.fromtimestamp(now)
        first_day = today if limit.period == "daily" else today.replace(day=1)
        return min(unsent, own_usd(ledger, known.paths, first_day.isoformat()))

    limits = tuple(replace(limit, spent_usd=spent(limit)) for limit in known.limits)
    return Standing(limits, tuple(local.shared_paths(ledger).keys() & set(known.paths)))
