"""Keeps the ledger in step with the team's database, in a thread that no request waits for."""

import asyncio
import logging
import secrets
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from shunt.config.load import Config
from shunt.errors import ShuntError
from shunt.ledger.store import Ledger
from shunt.ledger.team import connect, local
from shunt.ledger.team.clones import Clone
from shunt.ledger.team.local import LastSync, Share
from shunt.verify.origin import clone_at

if TYPE_CHECKING:
    from shunt.ledger.team.connection import Connection
    from shunt.ledger.team.sync import Sync

SYNC_SECONDS = 3.0
FIRST_SYNC_SECONDS = 1.0
LAST_SYNC_SECONDS = 3.0
"""The most that starting and stopping wait for the database."""

log = logging.getLogger(__name__)


class Shares:
    """Ends the share of a folder that has come to hold another project, before anything of that one is sent."""

    def __init__(self) -> None:
        self._checked: set[tuple[str, str, int]] = set()

    def current(self, ledger: Ledger) -> list[Share]:
        return [share for share in local.shares(ledger) if self._still_holds(ledger, share)]

    def _still_holds(self, ledger: Ledger, share: Share) -> bool:
        try:
            state = (share.path, share.repository, Path(share.path, "config").stat().st_mtime_ns)
        except OSError:
            # A clone that was deleted can have left work that is still to be sent.
            return True
        if state not in self._checked:
            clone, _ = clone_at(Path(share.path), share.clone.first_commit)
            if clone == Clone():
                # git cannot say just now, or the folder holds nothing yet.
                return False
            if not clone.likeness(share.clone):
                local.remove_share(ledger, share.path)
                log.warning("%s is no longer %s, so it is not shared. See `shunt team share`.", share.path, share.name)
                return False
            self._checked.add(state)
        return True


class TeamSync:
    def __init__(self, config: Config) -> None:
        self.trouble: str | None = None
        """Why the last sync failed."""
        self._config = config
        self._name = secrets.token_hex(4)
        self._shares = Shares()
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
            if not report and last.by not in ("", self._name) and abs(time.time() - last.at) < 1.5 * SYNC_SECONDS:
                self._hang_up()
                self.trouble = last.trouble
                return
            self._round(ledger, report)
            trouble = None
        except Exception as error:
            self._hang_up()
            trouble = str(error) if isinstance(error, ShuntError) else f"The sync failed: {error!r}"
            if self.trouble is None:
                log.warning("Work goes on without the team, and will be sent later. %s", trouble)
        if self.trouble and not trouble:
            log.warning("The team's database is in reach again.")
        self.trouble = trouble
        with suppress(ShuntError):
            local.save_state(ledger, LastSync(time.time(), "" if report else self._name, trouble))

    def _round(self, ledger: Ledger, report: bool) -> None:
        self._team = self._team or connect(self._config.team_url)
        from shunt.ledger.team.sync import Sync

        self._sync = self._sync or Sync(ledger)
        self._sync.run(self._team, self._shares.current(ledger), report=report)

    def _hang_up(self) -> None:
        if self._team:
            self._team.close()
        self._team = None
