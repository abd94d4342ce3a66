import sys
import time
from pathlib import Path

import click

from shunt.cli.output import json_option, print_json, print_lines
from shunt.config.paths import data_dir, ledger_path
from shunt.errors import NotFound
from shunt.events import Attempt, Event, Verdict
from shunt.ledger import queries
from shunt.ledger.store import Ledger
from shunt.reports.sessions import resolve_session
from shunt.verify.snapshots import Snapshots
from shunt.verify.workspace import find_workspace


@click.command()
@click.argument("name", metavar="ID")
@json_option
def command(name: str, as_json: bool) -> None:
    """Print what a session changed, as a patch that `git apply -R` undoes from the worktree's root."""
    with Ledger(ledger_path()) as ledger:
        session_id = resolve_session(ledger, name, Path.cwd(), time.time())
        events, summary = ledger.session_events(session_id), queries.summary(ledger, session_id)
    workspace = find_workspace(Path(summary.worktree)) if summary and summary.worktree else None
    if workspace is None:
        raise NotFound(f"Session {session_id} ran in no repository that is still there, so it has no snapshots.")
    snapshots = Snapshots(workspace, data_dir())
    patch = b"".join(snapshots.patch(before, after) for before, after in _stretches(events))
    if any(isinstance(event, Verdict) and event.reason in ("overlap", "interrupted") for event in events):
        print_lines(["Some of these changes may be somebody else's: see `shunt explain`."], err=True)
    if as_json:
        print_json({"session_id": session_id, "patch": patch.decode(errors="replace")})
    elif patch:
        sys.stdout.buffer.write(patch)
    else:
        print_lines(["Shunt saw this session change nothing."], err=True)


def _stretches(events: list[Event]) -> list[tuple[str, str]]:
    """Turns that follow on from each other make one stretch. What happened between stretches is left out."""
    turns = {(event.turn, event.before): event for event in events if isinstance(event, Attempt)}
    stretches: list[tuple[str, str]] = []
    for attempt in turns.values():
        follows_on = stretches and stretches[-1][1] == attempt.before
        stretches.append((stretches.pop()[0] if follows_on else attempt.before, attempt.after))
    return stretches
