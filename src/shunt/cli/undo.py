"""`shunt undo`"""

import shlex
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import click

from shunt.cli.changes import Part, Session, find_session, left_alone_lines, left_alone_rows, listed
from shunt.cli.output import json_option, print_json, print_lines
from shunt.config.repositories import is_top_folder
from shunt.errors import NotFound
from shunt.verify.snapshots.capture import Snapshots
from shunt.verify.snapshots.history import as_text
from shunt.verify.snapshots.undo import Outcome, Undo


@click.command()
@click.argument("name", metavar="ID")
@click.option("--redo", is_flag=True, help="Take back the session's latest undo.")
@json_option
def command(name: str, redo: bool, as_json: bool) -> None:
    """Revert the file changes that a session made, from any folder. What it overwrites is saved first.

    Only files change: commits, branches and the staging area stay as they are.
    """
    session = find_session(name)
    again = f"shunt undo {shlex.quote(session.id)}"
    outcomes, skipped = dict[Path, Outcome](), dict[Path, NotFound]()
    for part in session.changed_parts():
        try:
            outcomes[part.root] = part.with_snapshots(partial(_put_back, session, part, redo))
        except NotFound as error:
            skipped[part.root] = error
        except KeyboardInterrupt:
            print_lines([f"Stopped part way. Run `{again}` to undo it all, or add --redo for none of it."], err=True)
            raise
    if not outcomes:
        raise skipped.popitem()[1]
    wrote = any(outcome.wrote for outcome in outcomes.values())
    reverse = (again if redo else f"{again} --redo") if wrote else None
    notes = [*(f"Skipped {root}. {error}" for root, error in skipped.items()), *(() if redo else session.moves())]
    if as_json:
        *others, latest = (_report(*each) for each in outcomes.items())
        rest = {"other_worktrees": others, "live": session.live, "reverse_with": reverse}
        print_json({"session_id": session.id} | latest | rest)
        if notes:
            print_lines(notes, err=True)
        return
    lines = [line for each in outcomes.items() for line in _lines(*each)]
    if not (redo or any(part.has_attempts() for part in session.parts)):
        lines = [session.no_change()]
    lines += [f"To take this back: {reverse}"] if reverse else []
    print_lines([*lines, *notes, *(() if redo else _cautions(session, wrote=wrote))])


def _put_back(session: Session, part: Part, redo: bool, snapshots: Snapshots) -> Outcome:
    if not is_top_folder(part.root):
        raise NotFound(
            f"The worktree {part.root} is gone, so there is nothing to put back. "
            f"`shunt diff {shlex.quote(session.id)}` still prints the changes, to apply elsewhere."
        )
    undo = Undo(snapshots, session.id)
    if redo:
        return undo.redo()
    history = part.history(snapshots)
    outcome = undo.undo(history.steps)
    outcome.left_alone = history.left_alone | outcome.left_alone
    return outcome


def _report(root: Path, outcome: Outcome) -> dict[str, object]:
    return {
        "worktree": as_text(str(root)),
        **{kind: list(map(as_text, getattr(outcome, kind))) for kind in ("restored", "merged", "removed")},
        "left_alone": left_alone_rows(outcome.left_alone),
        "saved_in": outcome.saved_in and as_text(str(outcome.saved_in)),
    }


def _lines(root: Path, outcome: Outcome) -> Iterator[str]:
    yield f"In {root}:" if outcome.wrote else f"Changed nothing in {root}: there is nothing more that can be put back."
    yield from listed("Restored", outcome.restored)
    yield from listed("Restored, keeping the other edits", outcome.merged)
    yield from listed("Removed", outcome.removed)
    yield from left_alone_lines(outcome.left_alone, "Left alone")
    if outcome.saved_in:
        yield f"The overwritten files are kept for seven days in {outcome.saved_in}"


def _cautions(session: Session, *, wrote: bool) -> Iterator[str]:
    if wrote and any(part.was_cut_short() for part in session.changed_parts()):
        yield "A turn was cut short, so this may have included edits of yours from just after it."
    if session.live:
        yield "The session is still open. A turn under way is not included, and the agent does not know of this undo."
