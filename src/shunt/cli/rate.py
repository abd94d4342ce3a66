"""`shunt rate`"""

import time
from pathlib import Path
from typing import Literal

import click

from shunt.cli.output import json_option, print_json, print_lines
from shunt.cli.person import require_a_person
from shunt.config.paths import ledger_path
from shunt.events import Decision, RatingValue
from shunt.ledger.store import Ledger
from shunt.reports import words
from shunt.reports.allocation.rules import RATINGS
from shunt.reports.sessions import resolve_session, short_id
from shunt.reports.story import MANUAL_RATING
from shunt.runtime.feedback import rate


@click.command()
@click.argument("session", metavar="ID")
@click.argument("value", metavar="RATING", type=click.Choice([*RATINGS, "clear"], case_sensitive=False))
@click.option("--turn", type=click.IntRange(min=1), help="The turn to rate.  [default: the latest]")
@json_option
def command(session: str, value: RatingValue | Literal["clear"], turn: int | None, as_json: bool) -> None:
    """Say whether a turn's route was the right size: appropriate, too-high, too-low or unknown.

    `clear` withdraws the rating. Ratings show in `shunt report` and never change routing.
    """
    require_a_person()
    now = time.time()
    with Ledger(ledger_path()) as ledger:
        session_id = resolve_session(ledger, session, Path.cwd(), now)
        rating = rate(ledger, session_id, None if value == "clear" else value, now, turn)
        decisions = {each.decision_id: each for each in ledger.session_events(session_id) if isinstance(each, Decision)}
        name = short_id(ledger, session_id)
    if as_json:
        print_json(rating)
        return
    decision = decisions[rating.decision_id]
    what = f"Turn {rating.turn} of {name}, on {words.route(decision.route)},"
    print_lines([f"{what} is rated {rating.rating}." if rating.rating else f"{what} has no rating now."])
    if decision.manual and rating.rating:
        print_lines([MANUAL_RATING])
