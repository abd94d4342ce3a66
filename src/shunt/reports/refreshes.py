"""What keeping the cache warm cost, beside what it saved."""

from msgspec import Struct

from shunt.ledger import queries
from shunt.ledger.spend import Spend
from shunt.ledger.store import Ledger
from shunt.reports import words

METHOD = (
    "A refresh counts as a saving only if the next call read a cache that would otherwise have expired. "
    "These amounts are not in the estimated saving from routing."
)


class Refreshes(Struct):
    calls: int
    cost_usd: float | None
    """None when any one's cost is unknown."""
    saved_usd: float
    net_usd: float | None
    """Negative for a loss."""

    @classmethod
    def of(cls, spend: Spend, saved_usd: float) -> "Refreshes | None":
        """None when there were none."""
        if not spend.calls and not saved_usd:
            return None
        cost = spend.cost_usd
        return cls(spend.calls, cost, saved_usd, None if cost is None else round(saved_usd - cost, 9) + 0.0)

    @property
    def words(self) -> str:
        made = f"Keeping the cache warm: {words.count(self.calls, 'call')}"
        if self.net_usd is None:
            return f"{made} saved {words.dollars(self.saved_usd)}. Some have no known cost, so the net sum is unknown."
        net = f"a net {'loss' if self.net_usd < 0 else 'saving'} of {words.dollars(abs(self.net_usd))}"
        return f"{made} cost {words.dollars(self.cost_usd)} and saved {words.dollars(self.saved_usd)}, {net}."


def refreshes_since(ledger: Ledger, since: str | None) -> Refreshes | None:
    saved = queries.counters(ledger, ["refresh_saved_usd"], since)["refresh_saved_usd"]
    return Refreshes.of(queries.spend_by_name(ledger, "own", since).get("refresh", Spend()), sum(saved.values()))
