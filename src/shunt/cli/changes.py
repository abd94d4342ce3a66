"""What `shunt diff` and `shunt undo` share: finding a session's changes, and naming what they leave alone."""

import time
from collections.abc import Callable, Iterator, Mapping
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple, TypeVar

from shunt.config.paths import data_dir, ledger_path
from shunt.errors import BadInput, NotFound
from shunt.events import Attempt, Event, SessionOpened, Verdict
from shunt.ledger import queries
from shunt.ledger.store import Ledger
from shunt.reports.sessions import resolve_session, short_id
from shunt.verify.snapshots.capture import Snapshots
from shunt.verify.snapshots.history import History, WhyLeft, as_text
from shunt.verify.snapshots.repair import despite_damage
from shunt.verify.workspace import Workspace

T = TypeVar("T")

_NEWER_SESSIONS_CHECKED = 100
_SHOWN = 20
_BECAUSE: dict[WhyLeft, str] = {
    "changed_since": "it has changed since, in a way that cannot be merged",
    "somebody_else": "somebody else changed it during a turn",
    "only_copy": "it may be the only copy of an ignored or large file that was moved or rewritten",
    "no_snapshot": "it changed, but is ignored or large, so no snapshot holds it",
    "expired": "the snapshots of its turn are gone",
    "unwritable": "it cannot be replaced; check its permissions and the disk's space",
}


class Part(NamedTuple):
    """What a session did in one worktree, which need not be there any more."""

    root: Path
    events: list[Event]

    def with_snapshots(self, work: Callable[[Snapshots], T]) -> T:
        workspace = Workspace(self.root, self.root / ".git", self.root)

        def rebuild() -> None:
            from shunt.config.load import load_config

            Snapshots(workspace, data_dir(), load_config({}).settings.capture).take()

        snapshots = Snapshots(workspace, data_dir())
        return despite_damage(snapshots.store, lambda: work(snapshots), rebuild)

    def history(self, snapshots: Snapshots) -> History:
        return History(snapshots, self.events, self.events[0].at)

    def has_attempts(self) -> bool:
        return any(isinstance(event, Attempt) for event in self.events)

    def was_cut_short(self) -> bool:
        return any(isinstance(event, Verdict) and event.reason == "interrupted" for event in self.events)


class Session(NamedTuple):
    id: str
    parts: list[Part]
    """In the order that it first came to them."""
    armed: bool
    live: bool

    def changed_parts(self) -> list[Part]:
        """Never empty."""
        return [part for part in self.parts if part.has_attempts()] or self.parts[-1:]

    def moves(self) -> Iterator[str]:
        for part in self.parts[1:]:
            yield (
                f"The session moved to {part.root}. What it changed there during the turn in which it moved is not "
                "included: see `git status` there."
            )

    def no_change(self) -> str:
        unwatched = "" if self.armed else " Under `shunt start` it watches only a repository whose tests it runs."
        return f"Shunt has recorded no change by this session.{unwatched}"


def find_session(name: str) -> Session:
    with Ledger(ledger_path()) as ledger:
        session_id = resolve_session(ledger, name, Path.cwd(), time.time())
        parts, summary = _parts(ledger, session_id), queries.summary(ledger, session_id)
        if summary is None or not parts:
            raise NotFound(f"Session {session_id} ran in no repository, so it has no snapshots.")
        if name == "last" and summary.worktree:
            _check_is_last(ledger, session_id, summary.repository, Path(summary.worktree))
        live = any(lease.session_id == session_id for lease in queries.leased(ledger, time.time()))
    return Session(session_id, parts, summary.armed, live)


def _parts(ledger: Ledger, session_id: str) -> list[Part]:
    events: dict[str | None, list[Event]] = {}
    worktree = None
    for event in ledger.session_events(session_id):
        worktree = event.worktree if isinstance(event, SessionOpened) else worktree
        events.setdefault(worktree, []).append(event)
    return [Part(Path(root), own) for root, own in events.items() if root]


def _check_is_last(ledger: Ledger, session_id: str, repository: str | None, root: Path) -> None:
    """After `claude -w`, the session that the user has just run here belongs to another worktree."""
    recent = queries.summaries(ledger, queries.SessionFilter(repository=repository), _NEWER_SESSIONS_CHECKED)
    for newer in takewhile(lambda each: each.session_id != session_id, recent):
        if any(part.root.is_relative_to(root) for part in _parts(ledger, newer.session_id)):
            raise BadInput(
                f"`last` is ambiguous: {short_id(ledger, session_id)} is the latest session in this worktree, but "
                f"{short_id(ledger, newer.session_id)} worked in {newer.worktree} after it. Give an id."
            )


def listed(heading: str, paths: list[str]) -> Iterator[str]:
    if paths:
        yield f"{heading}:"
        yield from (f"  {path}" for path in paths[:_SHOWN])
        if len(paths) > _SHOWN:
            yield f"  and {len(paths) - _SHOWN:,} more, which --json lists"


def left_alone_lines(left_alone: Mapping[str, WhyLeft], verb: str) -> Iterator[str]:
    for why, because in _BECAUSE.items():
        yield from listed(f"{verb}, since {because}", sorted(path for path in left_alone if left_alone[path] == why))


def left_alone_rows(left_alone: Mapping[str, WhyLeft]) -> list[dict[str, str]]:
    return [{"path": as_text(path), "reason": why} for path, why in sorted(left_alone.items())]
