"""The sessions that this process serves: opening them, their leases, and closing them."""

import asyncio
import logging
import secrets
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import Literal, TypeAlias

from shunt.agents.base import Client
from shunt.config.load import Config
from shunt.events import CloseRequested, Decision, Event, SessionClosed, SessionOpened, Verdict, id_of
from shunt.ledger.store import Ledger
from shunt.loop.journal import Journal
from shunt.loop.judging import not_armed, verdict_of
from shunt.loop.launch import Launch
from shunt.loop.orphans import close_orphan
from shunt.loop.session import Session
from shunt.loop.sites import Site
from shunt.loop.tasks import spawn
from shunt.loop.watch import Watch

CloseReason: TypeAlias = Literal["idle", "requested", "agent_exited", "shutdown"]

LEASE_SECONDS = 15.0
MAX_OPEN = 2000
"""Beyond this many, the longest idle are closed early. They resume as any closed session does."""

log = logging.getLogger(__name__)


class Sessions:
    def __init__(self, config: Config, sites: dict[str | None, Site], launch: Launch | None) -> None:
        self.journal = Journal(config, self._hear)
        self.launched: list[str] = []
        """Under `shunt run`, every session so far, in order."""
        self.hooks_heard = False
        self._config = config
        self._sites = sites
        self._launch = launch
        self._owner = secrets.token_hex(8)
        self._open: OrderedDict[str, Session] = OrderedDict()
        """The longest idle first."""
        self._opening: dict[str, asyncio.Task[Session]] = {}
        self._renewed_at = 0.0

    def __len__(self) -> int:
        return len(self._open)

    def find(self, session_id: str) -> Session | None:
        return self._open.get(session_id)

    def latest(self, client: Client) -> Session | None:
        return next((session for session in reversed(self._open.values()) if session.client is client), None)

    async def get(self, session_id: str, client: Client) -> Session:
        session = self._open.get(session_id)
        if session is None or session.closing:
            if session_id not in self._opening:
                self._opening[session_id] = spawn(self._start(session_id, client))
            session = await asyncio.shield(self._opening[session_id])
        elif not session.owned:
            session.owned = bool(await self.journal.run(lambda ledger: self._claim(ledger, session_id)))
            self._watch(session)
        self.touch(session)
        return session

    def touch(self, session: Session) -> None:
        session.active_at = time.time()
        if session.id in self._open:
            self._open.move_to_end(session.id)

    async def tend(self) -> None:
        """Called a few times a second."""
        now = time.time()
        if now - self._renewed_at > LEASE_SECONDS / 5:
            self._renewed_at = now
            await self.journal.run(self._tend_leases)
        else:
            await self.journal.sync()
        for count, session in enumerate(self._open.values()):
            if now - session.active_at < self._config.idle_seconds and len(self._open) - count <= MAX_OPEN:
                break
            if not session.calls_in_flight and not (session.watch and session.watch.judging.is_running):
                self._close(session, "idle")

    async def close_all(self, reason: CloseReason, progress: Callable[[str], None]) -> None:
        for session in self._open.values():
            if session.watch:
                session.watch.judging.progress = progress
        await asyncio.gather(*[self._close(session, reason) for session in self._open.values()], return_exceptions=True)

    def skip_verification(self) -> None:
        for session in self._open.values():
            if session.watch:
                session.watch.judging.skip()

    async def _start(self, session_id: str, client: Client) -> Session:
        try:
            site = self._sites.get(client.name) or next(iter(self._sites.values()))
            history, owned = await self.journal.run(lambda ledger: self._look_up(ledger, session_id)) or ([], True)
            session = Session(session_id, client, site, time.time(), owned)
            for event in history:
                session.observe(event)
            if closing := self._open.get(session_id):
                session.resumed, session.decision = True, session.decision or closing.decision
            if owned:
                await self._announce(session)
            self._watch(session)
            self._open[session_id] = session
            return session
        finally:
            del self._opening[session_id]

    async def _announce(self, session: Session) -> None:
        site = session.site
        workspace = site.arming.workspace
        self.journal.record(
            SessionOpened(
                session_id=session.id,
                at=time.time(),
                agent=session.client.name,
                repository=site.repository,
                worktree=site.worktree,
                branch=await asyncio.to_thread(workspace.branch) if workspace else None,
            )
        )
        if self._launch and session.id not in self.launched:
            self.launched.append(session.id)

    def _watch(self, session: Session) -> None:
        site, launch = session.site, self._launch
        if session.owned and site.verifier and (site.arming.armed or launch):
            until_green = launch is not None and launch.until_green
            session.watch = Watch(session.id, site, site.verifier, self.journal, until_green)

    def _look_up(self, ledger: Ledger, session_id: str) -> tuple[list[Event], bool]:
        """With a ledger that can be read and not written, the route is still found."""
        history = ledger.session_events(session_id)
        return history, self.journal.trouble is not None or self._claim(ledger, session_id)

    def _claim(self, ledger: Ledger, session_id: str) -> bool:
        return ledger.claim(session_id, self._owner, time.time(), LEASE_SECONDS)

    def _tend_leases(self, ledger: Ledger) -> None:
        if self._open:
            ledger.renew(self._owner, time.time(), LEASE_SECONDS)
        for session_id in ledger.abandoned(time.time()):
            close_orphan(ledger, session_id, time.time())

    def _hear(self, events: list[Event]) -> None:
        for event in events:
            session = self._open.get(event.session_id)
            match event:
                case _ if session is None:
                    pass
                case CloseRequested():
                    self._close(session, "requested")
                case SessionClosed(reason="abandoned"):
                    # Another process took this one for dead, as happens when the machine sleeps.
                    self._close(session, "idle")
                case Decision() if event.previous_id == id_of(session.decision):
                    session.observe(event)
                case Verdict():
                    session.observe(event)

    def _close(self, session: Session, reason: CloseReason) -> asyncio.Task[None]:
        session.closing = session.closing or spawn(self._finish(session, reason))
        return session.closing

    async def _finish(self, session: Session, reason: CloseReason) -> None:
        try:
            if session.watch:
                await session.watch.close()
            elif session.owned and session.decision and not session.site.arming.armed:
                unverified = not_armed(session.site)
                self.journal.record(verdict_of(session.id, session.decision.decision_id, session.turn, unverified))
        finally:
            # A request that came during verification has opened the session anew.
            if self._open.get(session.id) is session and session.id not in self._opening:
                del self._open[session.id]
                if session.owned:
                    self.journal.record(SessionClosed(session_id=session.id, at=time.time(), reason=reason))
                    await self.journal.run(lambda ledger: ledger.release(session.id, self._owner))
