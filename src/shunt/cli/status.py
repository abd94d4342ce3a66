import sys
import time
from pathlib import Path

import click
import msgspec

from shunt.cli.output import json_option, print_json, print_lines
from shunt.config.paths import ledger_path
from shunt.errors import BadInput
from shunt.ledger import queries
from shunt.ledger.store import Ledger
from shunt.reports.sessions import latest_around, resolve_session, session_row
from shunt.reports.status import status_line


class StatusInput(msgspec.Struct):
    session_id: str


@click.command()
@click.argument("name", metavar="[ID]", required=False)
@click.option("--stdin", "from_stdin", is_flag=True, help="Take the session from Claude Code's status line input.")
@json_option
def command(name: str | None, from_stdin: bool, as_json: bool) -> None:
    """Print a session's model, cost so far and last verdict. By default, this worktree's latest session."""
    with Ledger(ledger_path()) as ledger:
        if from_stdin:
            summary = queries.summary(ledger, _session_on_stdin())
        elif name:
            summary = queries.summary(ledger, resolve_session(ledger, name, Path.cwd(), time.time()))
        else:
            summary = latest_around(ledger, Path.cwd())
        line = status_line(ledger, summary) if summary else "shunt · no session yet"
        if as_json:
            print_json({"line": line, "session": summary and session_row(ledger, summary)})
        else:
            print_lines([line])


def _session_on_stdin() -> str:
    try:
        return msgspec.json.decode(sys.stdin.buffer.read(), type=StatusInput).session_id
    except msgspec.DecodeError as error:
        raise BadInput(f"--stdin needs a JSON object with a session_id: {error}.") from None
