"""`shunt models`"""

import time
from collections.abc import Iterator
from math import exp
from typing import Literal

import click
from msgspec import Struct

from shunt.cli.output import json_option, print_json, print_lines, print_table
from shunt.config.catalog import DEFAULT_REFERENCES
from shunt.config.load import Config, load_config
from shunt.config.presets import AGENT_VENDORS
from shunt.ledger.rollups import ModelHealth
from shunt.ledger.store import Ledger
from shunt.pool import Dialect, Model, Pool, Pricing, Prior, Route
from shunt.reports.accounts import accounts, unavailable_notes, unavailable_until
from shunt.reports.models import model_health
from shunt.reports.outlook import BASES
from shunt.reports.words import ago, count, moment, route
from shunt.routing.beliefs import Z_90, Beliefs
from shunt.routing.experience import NO_REPOSITORY, Experience
from shunt.routing.priors import Basis, basis_of, cost_ratio, priors_of, shipped

HEADINGS = ("MODEL", "PROVIDER", "IN", "OUT", "CACHED", "WINDOW", "KEY", "HEALTH")

KeyState = Literal["present", "agent's own", "missing", "not needed"]


class Listing(Struct):
    name: str
    provider: str
    model_id: str
    base_urls: dict[Dialect, str]
    pricing: Pricing | None
    context_window: int | None
    max_output_tokens: int | None
    efforts: tuple[str, ...] | None
    vision: bool
    tools: bool
    api_key_env_var: str | None
    key: KeyState
    health: ModelHealth | None
    """None for a model that has never been called."""
    unavailable_until: float | None
    """Until when it is avoided, because an account lacks it or has run out."""
    basis: Basis
    priors: tuple[Prior, ...]


@click.command()
@json_option
def command(as_json: bool) -> None:
    """List the models, cheapest first, with prices, keys, health and expected results. It calls no provider."""
    config = load_config()
    pools = config.pools().values()
    with Ledger(config.ledger_path) as ledger:
        health, known = model_health(ledger), accounts(ledger, time.time())
    listings = [
        _listing(model, config, health.get(model.name), unavailable_until(known, model))
        for pool in pools
        for model in pool.models
    ]
    if as_json:
        fitted = {"date": shipped().date, "credit": shipped().credit}
        print_json({"source": config.sources["models"], "models": listings, "published": fitted})
        return
    print_table(HEADINGS, map(_cells, listings))
    notes = [*_notes(listings, config), *unavailable_notes(known)]
    print_lines(["", "Prices are list prices in USD per million tokens.", *notes])
    for vendor, pool in config.pools().items():
        reference = DEFAULT_REFERENCES.get(vendor or "") or Route(pool.dearest.name)
        print_lines(
            ["", f"Expected before any results of your own, compared with {route(reference)}, with 90% ranges:"]
        )
        print_table(("ROUTE", "POINTS OF PASS RATE", "COST OF A TASK", "BASED ON"), _expectations(pool, reference))
    print_lines(["", f"{shipped().credit} The latest is from {shipped().date}."])


def _expectations(pool: Pool, reference: Route) -> Iterator[tuple[str, ...]]:
    beliefs = Beliefs(Experience(), NO_REPOSITORY, pool, reference)
    base = beliefs.reference
    bases = {model.name: BASES[basis_of(model)] for model in pool.models}
    for each in beliefs.choosable:
        points, cost = "0", "100%"
        if each is not base:
            points = f"{100 * (each.chance - base.chance):+.0f} ± {100 * Z_90 * each.doubt_against(base):.0f}"
            ratio = cost_ratio(*_route(pool, reference), *_route(pool, each.route))
            factor = exp(Z_90 * each.cost_doubt_against(base))
            cost = (
                f"{ratio:.0%} ({ratio / factor:.0%} to {ratio * factor:.0%})"
                if ratio
                else "0%"
                if ratio == 0
                else "unknown"
            )
        yield route(each.route), points, cost, bases[each.route.model]


def _route(pool: Pool, route: Route) -> tuple[Model, str | None]:
    return next(model for model in pool.models if model.name == route.model), route.effort


def _listing(model: Model, config: Config, health: ModelHealth | None, avoided_until: float | None) -> Listing:
    provider = model.provider
    variable = provider.api_key_env_var
    return Listing(
        name=model.name,
        provider=provider.name,
        model_id=model.model_id,
        base_urls=provider.base_urls,
        pricing=model.pricing,
        context_window=model.context_window,
        max_output_tokens=model.max_output_tokens,
        efforts=model.efforts,
        vision=model.vision,
        tools=model.tools,
        api_key_env_var=variable,
        key=_key_state(variable, provider.vendor, config),
        health=health,
        unavailable_until=avoided_until,
        basis=basis_of(model),
        priors=priors_of(model),
    )


def _key_state(variable: str | None, vendor: str | None, config: Config) -> KeyState:
    if variable in config.secrets:
        return "present"
    if vendor in AGENT_VENDORS:
        return "agent's own"
    return "missing" if variable else "not needed"


def _cells(listing: Listing) -> tuple[str, ...]:
    pricing = listing.pricing
    prices = (pricing.input_cost_per_1m, pricing.output_cost_per_1m, pricing.cache_read_cost_per_1m) if pricing else ()
    return (
        listing.name,
        listing.provider,
        *(["-" if price is None else f"{price:g}" for price in prices] or ["unknown"] * 3),
        f"{listing.context_window:,}" if listing.context_window else "unknown",
        listing.key,
        f"unavailable until {moment(until)}" if (until := listing.unavailable_until) else _health(listing.health),
    )


def _health(health: ModelHealth | None) -> str:
    if health is None:
        return "no calls yet"
    telling = health.telling_endings
    when = ago(health.last_call_at, time.time())
    if not telling:
        return f"unknown, last called {when}"
    latest = "ok" if telling[-1] == "completed" else telling[-1].replace("_", " ")
    return f"{latest} {when}, {telling.count('completed')} of last {count(len(telling), 'call')} ok"


def _notes(listings: list[Listing], config: Config) -> Iterator[str]:
    if not config.custom_pool:
        yield "These are the defaults: each agent gets its own vendor's models. To choose others, run `shunt init`."
    for variable in dict.fromkeys(each.api_key_env_var for each in listings if each.key == "missing"):
        yield f"Set {variable} in the environment or in {config.config_dir / '.env'}."
    for each in listings:
        if each.pricing is None:
            yield (
                f"{each.name} has no price, so Shunt treats it as the most expensive. Give it `pricing` in models.yaml."
            )
        if (health := each.health) and health.fingerprint_changed_at:
            change = f"from {health.previous_fingerprint} to {health.fingerprint}"
            yield f"The fingerprint of {each.name} changed {change} on {moment(health.fingerprint_changed_at)}."
