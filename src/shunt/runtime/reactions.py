"""Looks for reactions to a repository's recent attempts, and records each of them once."""

import asyncio
import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import count
from pathlib import Path

from shunt.errors import ShuntError
from shunt.events import Attempt, Call, Event, Reaction, SessionOpened
from shunt.ledger import queries
from shunt.ledger.store import Ledger
from shunt.ledger.summary import Summary
from shunt.runtime.journal import Journal
from shunt.runtime.tasks import spawn
from shunt.verify.reactions.detector import Detector, Fate, Key, Work, key
from shunt.verify.snapshots.store import KEPT_SECONDS

CLOSING_SECONDS = 2.0
_HEAD_START_SECONDS = 0.1  # For the turn's first request, which needs the ledger's thread too.
_LATE_ATTEMPT_SECONDS = 3600  # An interrupted turn's attempt is recorded well after its last call.
_PAGE = 25

log = logging.getLogger(__name__)


class Reactions:
    def __init__(self, journal: Journal, data_dir: Path) -> None:
        self._journal, self._data_dir = journal, data_dir
        self._detectors: dict[tuple[str, str], Detector] = {}
        self._waiting: set[str] = set()
        self._background: asyncio.Task[None] | None = None
        self._stop = threading.Event()

    async def look(self, repository: str, session_id: str | None = None) -> list[Reaction]:
        """Waits only for the session's last turn with edits, and looks at all else in the background.

        Gives the reverts of that turn that no turn has started after, whichever process recorded them.
        """
        reverts = await self._look_at_last_turn(repository, session_id) if session_id else []
        self._waiting.add(repository)
        if not self._background or self._background.done():
            self._background = spawn(self._look_at_all(_HEAD_START_SECONDS if session_id else 0))
        return reverts

    async def close(self) -> None:
        """What is not found in time is found by the next Shunt."""
        if self._background:
            await asyncio.wait([self._background], timeout=CLOSING_SECONDS)
        if self._background and not self._background.done():
            self._stop.set()
            await asyncio.wait([self._background])

    async def _look_at_last_turn(self, repository: str, session_id: str) -> list[Reaction]:
        def read(ledger: Ledger) -> tuple[list[Event], dict[str, Work]]:
            events = ledger.session_events(session_id, (Attempt, Reaction))
            last = _last_turn(events)
            return events, _work(ledger, repository, last[0].at) if last else {}

        events, worktrees = await self._journal.run(read) or ([], {})
        last = _last_turn(events)
        for root, work in worktrees.items():
            if wanted := [each for each in last if each in work.attempts]:
                events += await self._find(work, partial(self._detector(repository, root).reverts, work, wanted))
        standing = _standing(events)
        reverts = [found for each in last if (found := standing.get(key(each))) and found.reaction == "reverted"]
        if not reverts:
            return []
        started_at = await self._journal.run(partial(_latest_turns_start, session_id=session_id)) or 0
        return [each for each in reverts if each.at > started_at]

    async def _look_at_all(self, delay: float) -> None:
        await asyncio.sleep(delay)
        while self._waiting and not self._stop.is_set():
            repository = self._waiting.pop()
            read = partial(_work, repository=repository, since=time.time() - KEPT_SECONDS)
            for root, work in (await self._journal.run(read) or {}).items():
                await self._find(work, partial(self._detector(repository, root).reactions, work, self._stop))

    async def _find(self, work: Work, detect: Callable[[], dict[Key, Fate]]) -> list[Reaction]:
        """Gives what then stands on the attempts that it found something for."""
        try:
            found = await asyncio.to_thread(detect)
        except (ShuntError, OSError) as error:
            log.info("Cannot check whether edits were kept or reverted: %s", error)
            return []
        return (await self._journal.run(partial(_record, work=work, found=found)) or []) if found else []

    def _detector(self, repository: str, root: str) -> Detector:
        if (repository, root) not in self._detectors:
            self._detectors[repository, root] = Detector(Path(root), Path(repository), self._data_dir)
        return self._detectors[repository, root]


def _sessions(ledger: Ledger, repository: str, since: float) -> Iterator[Summary]:
    for offset in count(0, _PAGE):
        page = queries.summaries(ledger, queries.SessionFilter(repository=repository), _PAGE, offset)
        active = [each for each in page if each.active_at >= since - _LATE_ATTEMPT_SECONDS]
        yield from active
        if not active or len(page) < _PAGE:
            return


def _work(ledger: Ledger, repository: str, since: float) -> dict[str, Work]:
    """By worktree, for the sessions that have been active since then."""
    worktrees = defaultdict[str, Work](Work)
    with ledger.snapshot():
        sessions = list(_sessions(ledger, repository, since))
        for session in sessions:
            _add_attempts(worktrees, ledger.session_events(session.session_id, (SessionOpened, Attempt, Reaction)))
        for session in sessions:
            if work := worktrees.get(session.worktree or ""):
                _add_turns(work, ledger, session)
    for work in worktrees.values():
        work.attempts.sort(key=lambda each: each.at)
    return worktrees


def _add_attempts(worktrees: Mapping[str, Work], events: list[Event]) -> None:
    root, attempts, standing = None, dict[Key, tuple[str, Attempt]](), _standing(events)
    for event in events:
        if isinstance(event, SessionOpened):
            root = event.worktree
        elif isinstance(event, Attempt) and root:
            attempts[key(event)] = root, event  # It is written again as it grows.
    for name, (root, attempt) in attempts.items():
        worktrees[root].attempts.append(attempt)
        if name in standing:
            worktrees[root].standing[name] = standing[name].reaction


def _add_turns(work: Work, ledger: Ledger, session: Summary) -> None:
    """Notes when this session's agent could have taken edits back without an attempt to show for it."""
    meanwhile = (each for each in work.attempts if session.opened_at < each.at < session.active_at)
    others = [each for each in meanwhile if each.session_id != session.session_id]
    if session.closed and not others:
        return
    # With no others only its last call matters, and a long session has thousands.
    calls = [] if others else _working_calls([ledger.event_at(session.active_position)])
    calls = calls or _working_calls(ledger.session_events(session.session_id, (Call,)))
    if calls and not session.closed and not (calls[-1].is_final and calls[-1].kind == "main"):
        work.unfinished_at = max(work.unfinished_at, calls[-1].at)
    starts, ends = ({each.turn: each.at for each in ordered} for ordered in (reversed(calls), calls))
    for attempt in others:
        for end in (ends[turn] for turn, start in starts.items() if start < attempt.at < ends[turn]):
            work.shared_until[key(attempt)] = max(end, work.shared_until.get(key(attempt), 0))


def _working_calls(events: Iterable[Event | None]) -> list[Call]:
    return [each for each in events if isinstance(each, Call) and each.kind in ("main", "subagent")]


def _latest_turns_start(ledger: Ledger, session_id: str) -> float:
    calls = [each for each in _working_calls(ledger.session_events(session_id, (Call,))) if each.kind == "main"]
    return min((each.at for each in calls if each.turn == calls[-1].turn), default=0)


def _record(ledger: Ledger, work: Work, found: Mapping[Key, Fate]) -> list[Reaction]:
    """Where another look has recorded something meanwhile, that stands."""
    attempts, now = [each for each in work.attempts if key(each) in found], time.time()
    with ledger.transaction():
        sessions = {each.session_id for each in attempts}
        standing = _standing(event for each in sessions for event in ledger.session_events(each, (Reaction,)))
        for attempt in attempts:
            name = key(attempt)
            if (standing[name].reaction if name in standing else None) == work.standing.get(name):
                standing[name] = Reaction(
                    session_id=attempt.session_id,
                    at=now,
                    decision_id=attempt.decision_id,
                    turn=attempt.turn,
                    reaction=found[name].reaction,
                    commit=found[name].commit,
                )
                ledger.append(standing[name])
                log.info("Session %s, turn %d: %s", attempt.session_id, attempt.turn, found[name].reaction)
    return [standing[key(each)] for each in attempts]


def _standing(events: Iterable[Event]) -> dict[Key, Reaction]:
    return {(each.decision_id, each.turn): each for each in events if isinstance(each, Reaction)}


def _last_turn(events: Iterable[Event]) -> list[Attempt]:
    """The attempts of the last turn with edits. If it was asked to undo, also those of the turn before."""
    attempts = {key(each): each for each in events if isinstance(each, Attempt)}.values()
    turn = max((each.turn for each in attempts if each.files and not each.undo_asked), default=0)
    return [each for each in attempts if each.turn >= turn and each.files]
