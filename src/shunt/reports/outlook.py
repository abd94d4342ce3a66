"""What the router expects of each route in a repository, and where the next session there will open."""

import time
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from shunt.config.catalog import DEFAULT_REFERENCES
from shunt.config.load import Config
from shunt.events import Context
from shunt.ledger import queries
from shunt.ledger.queries import SessionFilter
from shunt.ledger.rollups import Account
from shunt.ledger.store import Ledger
from shunt.ledger.summary import Summary
from shunt.pool import Pool, Route
from shunt.reports import reasons, words
from shunt.reports.accounts import accounts, unavailable_until
from shunt.reports.following import current_router
from shunt.routing.beliefs import Estimate, Sources
from shunt.routing.collapse import Collapse
from shunt.routing.ladder import LadderView
from shunt.routing.priors import Basis
from shunt.routing.router import Ask, Choice, Router
from shunt.routing.settings import RoutingSettings

SESSIONS_READ = 20
BASES: dict[Basis, str] = {
    "stated": "the results in your models.yaml",
    "published": "published results",
    "family": "its family's results",
    "price": "list price alone",
}


class Outlook(Struct):
    """Of one pool."""

    name: str
    reference: Route
    """What the agent is assumed to ask for: what it last did here, or else its default."""
    ladder: LadderView
    collapse: Collapse
    estimates: list[Estimate]
    next_under_start: Choice
    next_under_run: Choice
    recall: float
    """The share of failed work that the repository's tests are taken to catch."""

    @property
    def next(self) -> dict[str, Choice]:
        """By the words for when each applies, which are none when it makes no difference."""
        start, run = self.next_under_start, self.next_under_run
        if (run.route, run.note) == (start.route, start.note):
            return {"": start}
        return {" under `shunt run`": run, " under `shunt start`": start}

    def opens_on(self, estimate: Estimate) -> bool:
        return any(self._estimate_of(choice.route) is estimate for choice in self.next.values())

    def is_reference(self, estimate: Estimate) -> bool:
        return self._estimate_of(self.reference) is estimate

    def stands_out(self, estimate: Estimate) -> bool:
        """It may run next, is the reference, or has been judged in this repository."""
        drawn = (each for choice in self.next.values() for each in choice.candidates if each.propensity)
        routes = [self.reference, *(Route(each.model, each.effort) for each in drawn)]
        is_named = any(self._estimate_of(route) is estimate for route in routes)
        return is_named or self.opens_on(estimate) or estimate.repository_verdicts > 0

    def _estimate_of(self, route: Route) -> Estimate | None:
        """A route with no effort is served at the agent's own, and a model that lists none has one estimate."""
        own = {each.effort: each for each in self.estimates if each.model == route.model}
        return next(iter(own.values())) if len(own) == 1 else own.get(route.effort or self.reference.effort)


def repository_outlook(ledger: Ledger, config: Config, repository: str | None) -> list[Outlook]:
    """For a session like the repository's latest, with no look at the repository itself."""
    latest = next(iter(_recent(ledger, repository)), None)
    own = config.settings
    if repository:
        own = config.for_repository(Path((latest and latest.worktree) or repository), Path(repository))
    return outlook(ledger, config, Context("unknown", repository, armed=latest.armed if latest else True), own)


def outlook(ledger: Ledger | None, config: Config, context: Context, settings: RoutingSettings) -> list[Outlook]:
    """One for each pool. `settings` are the repository's own."""
    asked = [each.reference for each in _recent(ledger, context.repository) if each.reference] if ledger else []
    asks = {}
    for vendor, pool in config.pools().items():
        reference = next((each for each in asked if pool.find(each.model)), DEFAULT_REFERENCES.get(vendor or ""))
        asks[vendor or "models.yaml"] = Ask(pool, context, None, reference, settings)
    if ledger is None:
        return [_outlook(Router(config.settings), name, ask, {}) for name, ask in asks.items()]
    known = accounts(ledger, time.time())
    with current_router(ledger, config) as router:
        return [_outlook(router, name, ask, known) for name, ask in asks.items()]


def why_words(choice: Choice) -> str:
    return " ".join(filter(None, [f"Why: {reasons.DECISIONS[choice.reason]}.", choice.note]))


def odds_words(choice: Choice) -> str | None:
    """None when nothing is left to chance."""
    drawn = sorted((each for each in choice.candidates if each.propensity), key=lambda each: -(each.propensity or 0))
    odds = [f"{words.route(Route(each.model, each.effort))} {words.percent(each.propensity)}" for each in drawn]
    return f"Shunt picks at random, to learn and to measure the saving: {', '.join(odds)}." if len(odds) > 1 else None


def source_words(sources: Sources) -> list[str]:
    counted = {
        "calibrated": (sources.calibrated, "task"),
        "daily use": (sources.daily_use, "verdict"),
        "team": (sources.team, "verdict"),
        "imported": (sources.imported, "verdict"),
    }
    learned = [f"{name}: {words.count(*each)}" for name, each in counted.items() if each[0]]
    return ["list price" if learned and sources.prior == "price" else BASES[sources.prior], *learned]


def _recent(ledger: Ledger, repository: str | None) -> list[Summary]:
    """The latest first. A session whose model the user chose does not show what the agent asks for."""
    found = queries.summaries(ledger, SessionFilter(repository=repository or ""), SESSIONS_READ)
    return [each for each in found if each.routes and not each.manual]


def _outlook(router: Router, name: str, ask: Ask, known: dict[str, Account]) -> Outlook:
    repository, pool = ask.context.repository, ask.pool
    # As in a session, a reference that cannot be had is still what the others are measured against.
    usable = [
        model for model in pool.models if model.name == ask.reference_route.model or not unavailable_until(known, model)
    ]
    under_start = replace(ask, pool=Pool.of(usable))
    under_run = replace(under_start, context=replace(ask.context, can_rescue=router.settings.rescue.enabled))
    return Outlook(
        name,
        ask.reference_route,
        router.ladder_view(repository, pool, ask.reference, ask.settings),
        router.collapse(pool),
        router.estimates(repository, pool, ask.reference),
        router.open(under_start, None),
        router.open(under_run, None),
        router.recall(repository),
    )
