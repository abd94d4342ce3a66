import time
from pathlib import Path

import click

from shunt.cli.output import json_option, print_json, print_lines
from shunt.config.paths import ledger_path
from shunt.events import CloseRequested, SessionClosed, SessionOpened
from shunt.ledger import queries
from shunt.ledger.store import Ledger
from shunt.reports.sessions import resolve_session, session_row
from shunt.reports.status import verdict_words
from shunt.runtime.leases import close_orphan

POLL_SECONDS = 0.05


@click.command()
@click.argument("name", metavar="ID")
@json_option
def command(name: str, as_json: bool) -> None:
    """Close a session now, and wait for its verdict."""
    with Ledger(ledger_path()) as ledger:
        session_id = resolve_session(ledger, name, Path.cwd(), time.time())
        if not close_orphan(ledger, session_id, time.time()):
            if not as_json:
                print_lines(["Testing any unchecked work. Ctrl-C stops the waiting, not the tests."], err=True)
            _ask_owner(ledger, session_id)
        summary = queries.summary(ledger, session_id)
        assert summary
        row = session_row(ledger, summary)
        if as_json:
            print_json(row)
        else:
            state = "is closed" if summary.closed else "was resumed by its agent"
            print_lines([f"Session {row.short_id} {state}: {verdict_words(ledger, summary)}"])


def _ask_owner(ledger: Ledger, session_id: str) -> None:
    position = ledger.position()
    ledger.append(CloseRequested(session_id=session_id, at=time.time()))
    # An agent that is still at work opens the session anew, and that one stays open.
    while not any(event.session_id == session_id for _, event in ledger.read(position, (SessionClosed, SessionOpened))):
        time.sleep(POLL_SECONDS)
        if not ledger.is_leased(session_id, time.time()) and close_orphan(ledger, session_id, time.time()):
            return
