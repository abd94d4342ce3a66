"""This process's line to the ledger. One thread owns the connection and the router."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from typing import TypeVar

from shunt.config.load import Config
from shunt.errors import LedgerUnavailable
from shunt.events import CloseRequested, Decision, Event, SessionClosed, id_of
from shunt.ledger.inbox import Inbox
from shunt.ledger.learned import Learner
from shunt.ledger.store import Ledger
from shunt.routing.router import Router

T = TypeVar("T")

BUSY_SECONDS = 1.0
MAX_UNWRITTEN = 100_000
EVENTS_PER_CHECKPOINT = 5000

log = logging.getLogger(__name__)


class Journal:
    def __init__(self, config: Config) -> None:
        self.trouble: str | None = None
        """Why the last write failed, until one succeeds."""
        self.lost_events = 0
        self._config = config
        self._event_loop = asyncio.get_running_loop()
        self._thread = ThreadPoolExecutor(1, "ledger")
        self._unwritten: deque[Event] = deque()
        self._news: deque[Event] = deque()

    @property
    def position(self) -> int:
        return self._learner.position

    @property
    def unwritten_events(self) -> int:
        return len(self._unwritten)

    async def open(self) -> None:
        await self._in_thread(self._open)

    def record(self, *events: Event) -> None:
        """Written within a moment, or when the ledger works again."""
        if len(self._unwritten) < MAX_UNWRITTEN:
            self._unwritten.extend(events)
        else:
            self.lost_events += len(events)

    async def flush(self) -> None:
        """Makes what was recorded safe from a crash, unless the ledger is known to be in trouble."""
        if self._unwritten and not self.trouble:
            try:
                with self._taking_unwritten() as batch:
                    self._inbox.put(batch)
            except LedgerUnavailable:
                await self._in_thread(self._sync_unless_in_trouble)

    async def sync(self) -> None:
        """Writes what was recorded, and reads what other processes have written."""
        await self._in_thread(self._sync)

    def take_news(self) -> list[Event]:
        """The decisions and closings that any process has appended since the last time."""
        return [self._news.popleft() for _ in range(len(self._news))]

    async def run(self, job: Callable[[Ledger], T]) -> T | None:
        """Runs a job on a ledger that holds all that was recorded. A failure is noted, and gives None."""
        return await self._in_thread(lambda: self._run(job))

    async def consult(self, question: Callable[[Router], T]) -> T:
        """The router has then seen all that was recorded."""

        def caught_up() -> T:
            self._sync_unless_in_trouble()
            return question(self._learner.router)

        return await self._in_thread(caught_up)

    async def decide(
        self, session_id: str, previous: Decision | None, choose: Callable[[Router], Decision | None]
    ) -> Decision | None:
        """Chooses and appends in one transaction. If another process has just decided, its decision stands."""
        return await self._in_thread(lambda: self._decide(session_id, previous, choose))

    async def close(self) -> None:
        await self.run(self._checkpoint)
        if self._unwritten:
            log.error("%d events could not be written to the ledger: %s", len(self._unwritten), self.trouble)
        self._inbox.close()
        await self._in_thread(self._ledger.close)
        self._thread.shutdown()

    async def _in_thread(self, job: Callable[[], T]) -> T:
        return await self._event_loop.run_in_executor(self._thread, job)

    def _open(self) -> None:
        self._ledger = Ledger(self._config.ledger_path, busy_seconds=BUSY_SECONDS)
        self._inbox = Inbox(self._config.ledger_path)
        self._learner = Learner(self._ledger, self._config)

    def _sync_unless_in_trouble(self) -> None:
        if not self.trouble:
            self._sync()

    def _sync(self) -> None:
        self._guarded(lambda ledger: self._write())

    def _run(self, job: Callable[[Ledger], T]) -> T | None:
        self._sync()
        return self._guarded(job)

    def _guarded(self, job: Callable[[Ledger], T]) -> T | None:
        try:
            result = job(self._ledger)
            self._catch_up()
        except LedgerUnavailable as error:
            if self.trouble is None:
                log.error("The ledger cannot be written, so events wait in memory. Requests go on. %s", error)
            self.trouble = str(error)
            return None
        return result

    @contextmanager
    def _taking_unwritten(self) -> Iterator[list[Event]]:
        """Puts them back if the block fails. Both threads take events, and one may find that the other has them."""
        batch = []
        with suppress(IndexError):
            for _ in range(len(self._unwritten)):
                batch.append(self._unwritten.popleft())
        try:
            yield batch
        except LedgerUnavailable:
            self._unwritten.extendleft(reversed(batch))
            raise

    def _write(self) -> None:
        # With nothing to write, getting the lock is what shows that the trouble is over.
        if self._unwritten or self.trouble:
            # The lock comes first, so that no later event can get into the inbox ahead of these.
            with ExitStack() as taken, self._ledger.transaction():
                self._ledger.append(*taken.enter_context(self._taking_unwritten()))
        else:
            self._ledger.append()
        if self.trouble:
            log.warning("The ledger works again.")
        self.trouble = None
        if self._learner.unsaved_steps >= EVENTS_PER_CHECKPOINT:
            self._checkpoint(self._ledger)

    def _catch_up(self) -> None:
        self._learner.catch_up(self._ledger, self._note_news)

    def _note_news(self, event: Event) -> None:
        if isinstance(event, Decision | CloseRequested | SessionClosed):
            self._news.append(event)

    def _checkpoint(self, ledger: Ledger) -> None:
        if self._learner.unsaved_steps:
            self._learner.save(ledger)

    def _decide(
        self, session_id: str, previous: Decision | None, choose: Callable[[Router], Decision | None]
    ) -> Decision | None:
        def in_one_transaction(ledger: Ledger) -> list[Decision | None]:
            with ledger.transaction():
                self._catch_up()
                earlier = [
                    each for each in ledger.session_events(session_id, (Decision,)) if isinstance(each, Decision)
                ]
                if earlier and earlier[-1].decision_id != id_of(previous):
                    return [earlier[-1]]
                decision = choose(self._learner.router)
                if decision:
                    ledger.append(decision)
            return [decision]

        if self.trouble is None and (written := self._run(in_one_transaction)):
            return written[0]
        if decision := choose(self._learner.router):
            self.record(decision)
        return decision
