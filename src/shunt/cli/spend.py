"""`shunt spend`"""

import os
import textwrap
import time
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import get_args

import click

from shunt.cli.output import json_option, print_json, print_lines, print_table
from shunt.config.paths import TEAM_VARIABLE, ledger_path, variables
from shunt.ledger.spend import Spend
from shunt.ledger.store import Ledger
from shunt.ledger.team import connect
from shunt.reports import refreshes
from shunt.reports.accounts import account_notes
from shunt.reports.control import measurement_words
from shunt.reports.saving import saving_words, uncompared_words
from shunt.reports.spend import SpendReport, TeamGrouping, first_day, spend_report
from shunt.reports.words import cost, count, dollars, percent

DEFAULT_DAYS = 30


@click.command()
@click.option(
    "--by",
    type=click.Choice(get_args(TeamGrouping), case_sensitive=False),
    default="day",
    show_default=True,
    help="How to group it. `member` needs --team.",
)
@click.option(
    "--since", type=click.DateTime(["%Y-%m-%d"]), help=f"The first day to include.  [default: {DEFAULT_DAYS} days back]"
)
@click.option("--all", "all_time", is_flag=True, help="Include every day on record.")
@click.option("--team", is_flag=True, help="Show the whole team's spend in its shared repositories.")
@json_option
def command(by: TeamGrouping, since: datetime | None, all_time: bool, team: bool, as_json: bool) -> None:
    """Show where the money went."""
    if since and all_time:
        raise click.UsageError("Give --since or --all, not both.")
    start, is_recent = since.date().isoformat() if since else None, not (since or all_time)
    if team:
        _show_the_teams(by, start, is_recent, as_json)
        return
    if by == "member":
        raise click.UsageError("--by member goes with --team.")
    with Ledger(ledger_path()) as ledger:
        report = spend_report(ledger, by, first_day(DEFAULT_DAYS, time.time()) if is_recent else start)
    if as_json:
        print_json(report)
    else:
        _print_rows(report)
        _print_notes(_notes(report))


def _show_the_teams(by: TeamGrouping, start: str | None, is_recent: bool, as_json: bool) -> None:
    with connect(variables(os.environ).get(TEAM_VARIABLE)) as team:
        from shunt.reports import team_spend, team_words

        [report] = team_spend.team_spend(team, [by], team_spend.first_day(team, DEFAULT_DAYS) if is_recent else start)
    if as_json:
        print_json(report)
        return
    _print_rows(report)
    if report.rows:
        print_lines([""])
        rows = ((name, *team_words.cells(each)) for name, each in report.outcomes.items())
        print_table([heading.upper() for heading in (by, *team_words.HEADINGS)], rows)
    budgets = [f"Budget. {team_words.budget(limit)}." for limit in report.budgets]
    _print_notes([*_notes(report), f"{team_words.METHOD} Days begin in {report.time_zone}."])
    _print_notes(["\n".join(budgets)] if budgets else [])


def _print_rows(report: SpendReport) -> None:
    start = report.since
    if not report.rows:
        calls = "calls outside calibration" if report.calibration else "calls by an agent" if report.doctor else "calls"
        print_lines([f"No {calls} since {start}." if start else f"No {calls} yet."])
    else:
        rows = [*report.rows.items(), (f"since {start}" if start else "in all", report.total)]
        headings = (report.by.upper(), "PAID", "SUBSCRIPTION", "CALLS", "UNKNOWN", "TOKENS IN", "CACHED", "TOKENS OUT")
        print_table(headings, (_cells(name, spend) for name, spend in rows))


def _print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print_lines(["", *(line for part in note.splitlines() for line in textwrap.wrap(part, 100))])


def _cells(name: str, spend: Spend) -> tuple[str, ...]:
    return (
        name.removesuffix("/.git") or "no repository",
        "unknown" if spend.unknown_calls == spend.calls else dollars(spend.paid_usd),
        dollars(spend.subscription_usd) if spend.subscription_usd else "-",
        f"{spend.calls:,}",
        f"{spend.unknown_calls:,}" if spend.unknown_calls else "-",
        f"{spend.prompt_tokens:,}" if spend.prompt_tokens else "-",
        percent(spend.cache_hit_rate) if spend.prompt_tokens else "-",
        f"{spend.output_tokens:,}" if spend.prompt_tokens else "-",
    )


def _notes(report: SpendReport) -> Iterator[str]:
    if report.total.subscription_usd:
        yield "SUBSCRIPTION is what a subscription covered, at list price. It counts as neither paid nor saved."
    yield from account_notes(report.accounts)
    if report.total.unknown_calls:
        yield f"The cost of {count(report.total.unknown_calls, 'call')} is unknown, and left out of the totals."
    if report.turns.total:
        yield f"Results of {count(report.turns.total, 'turn')}: {report.turns.words}."
    if report.reactions.words:
        yield f"Their edits: {report.reactions.words}."
    if report.saving:
        yield f"{saving_words(report.saving)} {report.saving.method}"
    if report.uncompared_decisions:
        yield uncompared_words(report.uncompared_decisions)
    if report.measured:
        yield " ".join(measurement_words(report.measured))
    if report.refreshes:
        yield f"{report.refreshes.words} {refreshes.METHOD}"
    for name, spend in {"Calibration": report.calibration, "`shunt doctor --live`": report.doctor}.items():
        if spend:
            paid = cost(spend.known_usd, spend.unknown_calls, spend.subscription_usd)
            yield f"{name}, not included above: {count(spend.calls, 'call')}, cost {paid}."
