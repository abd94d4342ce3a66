"""Whether the loop is learning: verdicts arrive, every model gets tried, and the cost is known."""

from collections import Counter
from typing import TypeAlias

from msgspec import Struct

from shunt.config.load import Config
from shunt.ledger import queries
from shunt.ledger.rollups import route_of
from shunt.ledger.spend import Spend
from shunt.ledger.store import Ledger
from shunt.pool import EFFORTS, Pool, Route
from shunt.reports import words
from shunt.reports.advice import Advice, current_advice
from shunt.reports.following import current_router
from shunt.reports.pools import pools_in_use
from shunt.reports.reactions import Reactions, reactions_since
from shunt.reports.results import Results
from shunt.routing.collapse import Collapse

MIN_SUPPORT = 0.01
"""A route picked less often than this on average is tried too rarely for its estimate to be corrected."""

Counters: TypeAlias = dict[str, dict[str, float]]
_SESSION_COUNTERS = ("sessions", "imported", "verified", "source", "none", "attempts")
_SUPPORT_SUMS = ("free", "offered", "propensity", "weight", "squared_weight")
_DECISION_COUNTERS = ("model", *(f"{kind}_{name}" for kind in ("model", "route") for name in _SUPPORT_SUMS))


class LabelCoverage(Struct):
    """The kNN corpus: only sessions that carry an embedding, so all zero under the other strategies."""

    embedded_sessions: int
    verified_sessions: int
    coverage: float | None


class Verification(Struct):
    verified_outcomes: int
    """Attempts on which a pass or a fail stands, embedded or not. The next three add up to it."""
    by_tests: int
    by_person: int
    imported: int
    passed: int
    failed: int
    results: Results
    """Of the user's own attempts that have a verdict. `passed` is the sum of its first two."""
    sessions: int
    verified_sessions: int
    unarmed_sessions: int
    none_reasons: dict[str, int]
    advice: list[Advice]
    causes: list[Advice]
    """Why other repositories' latest work went unchecked. It has not happened often enough for a warning."""


class Support(Struct):
    model: str
    effort: str | None
    free_decisions: int
    mean_propensity: float | None
    """Over the free choices in which it was a candidate."""
    effective_samples: float
    """Kish's effective sample size of its free decisions, weighted by inverse propensity."""
    supported: bool

    @property
    def route(self) -> Route:
        return Route(self.model, self.effort)


class PropensitySupport(Struct):
    free_decisions: int
    imposed_decisions: int
    models: list[Support]
    """Each at all of its efforts together."""
    routes: list[Support]


class Cost(Struct):
    total_usd: float
    """Known money paid."""
    subscription_usd: float
    """A list-price equivalent, not in the total."""
    n_cost_known: int
    n_cost_unknown: int
    """Sessions with a call of unknown cost. Such a call is counted, never summed as free."""
    calls_cost_unknown: int


class LoopHealth(Struct):
    strategy: str
    label_coverage: LabelCoverage
    verification: Verification
    reactions: Reactions
    propensity_support: PropensitySupport
    routing_collapse: Collapse
    cost: Cost

    @property
    def warnings(self) -> list[str]:
        found = [advice.message for advice in self.verification.advice]
        collapse = self.routing_collapse
        if collapse.alarm:
            share = f"{collapse.top_model} took {words.percent(collapse.top_share)} of the last {collapse.sessions}"
            held = "It is the most expensive, so escalation is paused." if collapse.guard else "Escalation still works."
            found.append(f"One model gets nearly all the work: {share} sessions. {held}")
        return found


def loop_health(ledger: Ledger, config: Config) -> LoopHealth:
    with ledger.snapshot():
        counters = queries.counters(ledger, _SESSION_COUNTERS + _DECISION_COUNTERS)
        spend = sum(queries.spend_by_name(ledger, "model").values(), Spend())
        embedded, labelled = queries.embedded(ledger)
        reactions = reactions_since(ledger, None)
        advice = current_advice(ledger)
    pools = pools_in_use(config, counters["model"])
    with current_router(ledger, config) as router:
        collapse = max(map(router.collapse, pools), key=lambda each: each.guard)
    sessions, unknown = (int(counters["sessions"].get(key, 0)) for key in ("all", "cost_unknown"))
    return LoopHealth(
        strategy=config.settings.strategy,
        label_coverage=LabelCoverage(embedded, labelled, labelled / embedded if embedded else None),
        verification=_verification(counters, advice),
        reactions=reactions,
        propensity_support=_support(counters, pools),
        routing_collapse=collapse,
        cost=Cost(spend.paid_usd, spend.subscription_usd, sessions - unknown, unknown, spend.unknown_calls),
    )


def _verification(counters: Counters, advice: list[Advice]) -> Verification:
    sessions, imported, verified, source, nones, attempts = (
        Counter({key: int(value) for key, value in counters[name].items()}) for name in _SESSION_COUNTERS
    )
    return Verification(
        verified_outcomes=verified.total() + imported["verified"],
        by_tests=source["tests"],
        by_person=source["person"],
        imported=imported["verified"],
        passed=verified["pass"],
        failed=verified["fail"],
        results=Results.of(attempts),
        sessions=sessions["all"],
        verified_sessions=sessions["verified"],
        unarmed_sessions=sessions["unarmed"],
        none_reasons=dict(nones.most_common()),
        advice=[each for each in advice if each.is_warning],
        causes=[each for each in advice if not each.is_warning],
    )


def _support(counters: Counters, pools: list[Pool]) -> PropensitySupport:
    names = dict.fromkeys([*(model.name for pool in pools for model in pool.models), *counters["model_free"]])
    free = int(sum(counters["model_free"].values()))
    imposed = int(sum(counters["model"].values())) - free
    routes: list[Support] = []
    for name in names:
        offered = {route: key for key in counters["route_offered"] if (route := route_of(key)).model == name}
        in_order = sorted(offered, key=lambda route: EFFORTS.index(route.effort) if route.effort in EFFORTS else -1)
        routes += [_support_of(each, "route", offered.get(each), counters) for each in in_order or [Route(name)]]
    return PropensitySupport(
        free, imposed, [_support_of(Route(name), "model", name, counters) for name in names], routes
    )


def _support_of(route: Route, kind: str, key: str | None, counters: Counters) -> Support:
    free, offered, propensity, weight, squared = (
        counters[f"{kind}_{name}"].get(key or "", 0) for name in _SUPPORT_SUMS
    )
    mean = propensity / offered if offered else None
    samples = weight**2 / squared if squared else 0.0
    return Support(route.model, route.effort, int(free), mean, samples, (mean or 0) >= MIN_SUPPORT)
