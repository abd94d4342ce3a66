"""`shunt health`"""

from collections.abc import Iterator

import click

from shunt.cli.output import json_option, print_json, print_lines
from shunt.config.load import load_config
from shunt.ledger.store import Ledger
from shunt.reports.health import Cost, LoopHealth, PropensitySupport, Verification, loop_health
from shunt.reports.words import count, dollars, percent, reason_tally, route, tally
from shunt.routing.collapse import Collapse


@click.command()
@json_option
def command(as_json: bool) -> None:
    """Show whether Shunt gets enough results to learn from."""
    config = load_config()
    with Ledger(config.ledger_path) as ledger:
        health = loop_health(ledger, config)
    if as_json:
        print_json(health)
    else:
        print_lines(_lines(health))


def _lines(health: LoopHealth) -> Iterator[str]:
    coverage = health.label_coverage
    labelled = f"{coverage.verified_sessions:,} of {count(coverage.embedded_sessions, 'stored task')} with a verdict"
    sections = {
        "Verdicts": _verification(health.verification),
        "Edits kept or reverted": [health.reactions.words or "None seen yet."],
        "Tasks stored for kNN": [labelled if coverage.embedded_sessions else "None. Only the kNN strategy needs them."],
        "How often each route is tried": _support(health.propensity_support),
        "Overuse of one model": _collapse(health.routing_collapse),
        "Cost": _cost(health.cost),
    }
    yield f"Strategy: {health.strategy}"
    for title, lines in sections.items():
        yield from ["", title, *(f"  {line}" for line in lines)]
    for warning in health.warnings:
        yield from ["", f"Warning: {warning}"]


def _verification(found: Verification) -> Iterator[str]:
    sources = tally({"by tests": found.by_tests, "by a person": found.by_person, "imported": found.imported})
    yield f"Your own attempts: {found.results.words}"
    yield f"{count(found.verified_outcomes, 'verdict')} to learn from: {sources}"
    sessions = count(found.sessions, "session")
    yield f"{found.verified_sessions:,} of {sessions} had a verdict; {found.unarmed_sessions:,} could run no tests"
    if found.none_reasons:
        yield f"Why work went unchecked: {reason_tally(found.none_reasons)}"
    yield from (each.message for each in found.causes)


def _support(support: PropensitySupport) -> Iterator[str]:
    yield f"{count(support.free_decisions, 'free choice')}, and {support.imposed_decisions:,} set by a rule or by you"
    for each in support.routes if support.free_decisions else ():
        yield (
            f"{route(each.route)}: picked {count(each.free_decisions, 'time')}, with an average chance of "
            f"{percent(each.mean_propensity or 0)}{'' if each.supported else ', too rare to learn from'}"
        )


def _collapse(collapse: Collapse) -> Iterator[str]:
    if collapse.sessions < collapse.needed:
        yield f"Too early to tell: it takes {collapse.needed} sessions, and Shunt has {collapse.sessions}"
    else:
        yield f"{'Alarm' if collapse.alarm else 'No alarm'} over the last {collapse.sessions} sessions"
    if collapse.shares:
        yield ", ".join(f"{model} {percent(share)}" for model, share in collapse.shares.items())


def _cost(cost: Cost) -> Iterator[str]:
    yield f"{dollars(cost.total_usd)} paid"
    if cost.subscription_usd:
        yield f"{dollars(cost.subscription_usd)} of subscription usage, at list price"
    yield f"{count(cost.n_cost_unknown, 'session')} of unknown cost ({count(cost.calls_cost_unknown, 'call')})"
