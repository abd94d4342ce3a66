import time
from pathlib import Path

import click

from shunt.cli.output import json_option, print_json, print_lines
from shunt.cli.person import require_a_person
from shunt.config.paths import ledger_path
from shunt.ledger.store import Ledger
from shunt.reports.sessions import resolve_session, short_id
from shunt.runtime import feedback


@click.command()
@click.argument("name", metavar="ID")
@click.argument("value", type=click.Choice(["good", "bad", "clear"], case_sensitive=False))
@click.option("--turn", type=click.IntRange(min=1), help="By default, the latest turn that did some work.")
@json_option
def command(name: str, value: feedback.Flag, turn: int | None, as_json: bool) -> None:
    """Give your own verdict on a session. It overrides the tests' verdict, and affects later routing."""
    require_a_person()
    with Ledger(ledger_path()) as ledger:
        session_id = resolve_session(ledger, name, Path.cwd(), time.time())
        verdict = feedback.flag(ledger, session_id, value, time.time(), turn)
        what = "Cleared the flag on" if value == "clear" else f"Flagged as {value}:"
        if as_json:
            print_json(verdict)
        else:
            print_lines([f"{what} session {short_id(ledger, session_id)}, turn {verdict.turn}."])
