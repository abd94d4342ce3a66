"""`shunt sessions`"""

import time
from datetime import datetime
from typing import Any, get_args

import click

from shunt.attempts import Result
from shunt.cli.output import json_option, print_json, print_lines, print_table
from shunt.config.paths import ledger_path
from shunt.ledger.queries import SessionFilter
from shunt.ledger.store import Ledger
from shunt.reports import words
from shunt.reports.sessions import list_sessions

HEADINGS = ("ID", "ACTIVE", "STATE", "AGENT", "WHERE", "ROUTE", "RESULT", "COST", "CHANGED")


@click.command()
@click.option("--limit", "-n", type=click.IntRange(1, 1_000_000), default=20, show_default=True, help="How many.")
@click.option("--agent", help="Only this agent's.")
@click.option("--model", help="Only those that used this model.")
@click.option("--day", type=click.DateTime(["%Y-%m-%d"]), help="Only those that were active on this day.")
@click.option(
    "--result",
    type=click.Choice(get_args(Result), case_sensitive=False),
    help="Only those with this result. `failed` includes those that were then rescued.",
)
@click.option(
    "--verdict",
    type=click.Choice(["pass", "fail", "none", "unjudged"], case_sensitive=False),
    help="Only those with this verdict. A pass is fixed or nothing_broke; unjudged is no verdict at all.",
)
@click.option("--imported", is_flag=True, help="Those from `shunt import`, instead of your own.")
@click.option("--calibration", is_flag=True, help="Those that `shunt calibrate` ran, instead of your own.")
@json_option
def command(limit: int, day: datetime | None, as_json: bool, **filters: Any) -> None:
    """List recent sessions, the most recently active first."""
    wanted = SessionFilter(day=day.date() if day else None, **filters)
    with Ledger(ledger_path()) as ledger:
        rows = list_sessions(ledger, wanted, limit)
    if as_json:
        print_json(rows)
    elif rows:
        now = time.time()
        print_table(
            HEADINGS,
            (
                (
                    r.short_id,
                    words.ago(r.active_at, now),
                    r.state,
                    r.agent,
                    r.place,
                    r.route,
                    r.outcome,
                    r.cost,
                    f"{r.changed} ({r.reactions.words})".lstrip() if r.reactions.words else r.changed,
                )
                for r in rows
            ),
        )
    elif wanted == SessionFilter():
        print_lines(["No sessions yet. Start one with `shunt run claude`, or try `shunt demo`."])
    else:
        print_lines(["No session matches."])
