"""An estimate of what routing saved against each decision's reference."""

from collections.abc import Mapping

from msgspec import Struct

from shunt.ledger import queries
from shunt.ledger.rollups import route_of
from shunt.ledger.store import Ledger
from shunt.pool import Route
from shunt.reports import words

METHOD = (
    "Shunt scales each call's cost to what it expected the agent's own route to cost. It counts as a loss any failed "
    "or reverted work on a cheaper route, cache lost by switching, and calls that rate prompts. Untested work may "
    "have failed unnoticed. Left out: subscription usage, sessions where you chose the model, session titles, cache "
    "refreshes and calls of unknown cost."
)
SUMS = ("compared_calls", "compared_usd", "reference_usd", "failed_reference_usd")


class Saving(Struct):
    """An estimate. A negative `saved_usd` is a loss."""

    references: list[Route]
    paid_usd: float
    reference_usd: float
    saved_usd: float
    calls: int
    dearest: list[str]
    """The models of `references`."""
    dearest_usd: float
    """The same as `reference_usd`."""
    method: str = METHOD

    @property
    def share(self) -> float | None:
        return abs(self.saved_usd) / self.reference_usd if self.reference_usd else None

    @property
    def against(self) -> str:
        if len(self.references) > 2:
            return f"the {len(self.references)} routes that your agents asked for"
        return " and ".join(map(words.route, self.references))


def estimate_saving(ledger: Ledger, since: str | None) -> Saving | None:
    """None when no call can be compared."""
    judge = queries.spend_by_name(ledger, "own", since).get("judge")
    return saving_of(queries.counters(ledger, SUMS, since), judge.paid_usd if judge else 0.0)


def saving_of(counters: Mapping[str, Mapping[str, float]], judge_usd: float) -> Saving | None:
    """From each of `SUMS`, by reference."""
    by_reference = counters["compared_calls"]
    if not by_reference:
        return None
    calls, paid, repriced, failed = (sum(counters[name].values()) for name in SUMS)
    paid += judge_usd
    references = [route_of(key) for key in sorted(by_reference, key=lambda key: -by_reference[key])]
    # Rounding drops what is left of sums that should cancel, and adding zero drops the sign of a negative zero.
    reference_usd, saved_usd = (round(usd, 9) + 0.0 for usd in (repriced - failed, repriced - failed - paid))
    models = sorted({reference.model for reference in references})
    return Saving(references, paid, reference_usd, saved_usd, int(calls), models, reference_usd)


def uncompared_decisions(ledger: Ledger, since: str | None) -> int:
    return int(sum(queries.counters(ledger, ["uncompared"], since)["uncompared"].values()))


def saving_words(saving: Saving) -> str:
    result = "loss" if saving.saved_usd < 0 else "saving"
    return (
        f"Estimated {result} against {saving.against}: {words.dollars(abs(saving.saved_usd))} "
        f"({words.dollars(saving.paid_usd)} paid for what would have cost {words.dollars(saving.reference_usd)})."
    )


def uncompared_words(decisions: int) -> str:
    return (
        f"Left out of the estimate: {words.count(decisions, 'decision')} with no record of what the agent's own route "
        "would have cost."
    )
