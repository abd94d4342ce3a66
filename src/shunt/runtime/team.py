"""Keeps the ledger in step with the team's database, in a thread that no request waits for."""

import asyncio
import logging
import secrets
import threading
import time
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from shunt.config.load import Config
from shunt.errors import ShuntError
from shunt.ledger.store import Ledger
from shunt.ledger.team import connect, local
from shunt.ledger.team.local import LastSync

if TYPE_CHECKING:
    from shunt.ledger.team.connection import Connection
    from shunt.ledger.team.sync import Sync

SYNC_SECONDS = 3.0
FIRST_SYNC_SECONDS = 1.0
LAST_SYNC_SECONDS = 3.0
"""The most that starting and stopping wait for the database."""

log = logging.getLogger(__name__)


class TeamSync:
    def __init__(self, config: Config) -> None:
        self.trouble: str | None = None
        """Why the last sync failed."""
        self._config = config
        self._name = secrets.token_hex(4)
        self._sync: Sync | None = None
        self._team: Connection | None = None
        self._has_tried, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._keep_syncing, name="team", daemon=True)

    async def start(self) -> None:
        if self._config.team_url:
            self._thread.start()
            await asyncio.to_thread(self._has_tried.wait, FIRST_SYNC_SECONDS)

    async def stop(self) -> None:
        """Call it once all is in the ledger. What a slow database does not take now goes with a later sync."""
        if self._thread.is_alive():
            self._stopping.set()
            await asyncio.to_thread(self._thread.join, LAST_SYNC_SECONDS)

    def _keep_syncing(self) -> None:
        with ExitStack() as stack:
            stack.callback(self._has_tried.set)
            stack.callback(self._hang_up)
            ledger = stack.enter_context(Ledger(self._config.ledger_path))
            self._try(ledger, report=True)
            self._has_tried.set()
            while not self._stopping.wait(SYNC_SECONDS):
                self._try(ledger, report=False)
            self._try(ledger, report=True)

    def _try(self, ledger: Ledger, *, report: bool) -> None:
        try:
            last = local.load_state(ledger, LastSync)
            # One process syncs for the machine, so that the database has one connection from it.
            is_anothers = last.by not in ("", self._name) and abs(time.time() - last.at) < 1.5 * SYNC_SECONDS
            if is_anothers and not (report or last.trouble):
                self._hang_up()
                self.trouble = None
                return
            self._round(ledger, report)
            trouble = None
        except Exception as error:
            self._hang_up()
            trouble = str(error) if isinstance(error, ShuntError) else f"The sync failed: {error!r}"
            if self.trouble is None:
                log.warning("Work goes on without the team, and will be sent later. %s", trouble)
        if self.trouble and not trouble:
            log.warning("The team's database is reachable again.")
        self.trouble = trouble
        with suppress(ShuntError):
            local.save_state(ledger, LastSync(time.time(), "" if report else self._name, trouble))

    def _round(self, ledger: Ledger, report: bool) -> None:
        self._team = self._team or connect(self._config.team_url)
        from shunt.ledger.team.sync import Sync

        self._sync = self._sync or Sync(ledger)
        self._sync.run(self._team, report=report)

    def _hang_up(self) -> None:
        if self._team:
            self._team.close()
        self._team = None
