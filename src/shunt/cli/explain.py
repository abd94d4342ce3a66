"""`shunt explain`"""

import time
from pathlib import Path

import click

from shunt.cli.output import json_option, print_json, print_lines
from shunt.config.paths import ledger_path
from shunt.ledger.store import Ledger
from shunt.reports.explain import explain
from shunt.reports.sessions import resolve_session
from shunt.reports.story import explain_lines


@click.command()
@click.argument("session", metavar="[ID]", default="last")
@json_option
def command(session: str, as_json: bool) -> None:
    """Show a session's route, why it was chosen, and the result.

    ID is a session's id, a unique prefix of it, or `last` (the default) for this worktree's latest.
    """
    with Ledger(ledger_path()) as ledger:
        story = explain(ledger, resolve_session(ledger, session, Path.cwd(), time.time()))
    if as_json:
        print_json(story)
    else:
        print_lines(explain_lines(story))
