"""What the sessions of one process share."""

from collections import OrderedDict
from random import Random

from shunt.config.load import Config
from shunt.ledger import queries
from shunt.ledger.rollups import Account
from shunt.runtime.journal import Journal
from shunt.runtime.leases import Leases
from shunt.runtime.reactions import Reactions
from shunt.runtime.similar_tasks import SimilarTasks
from shunt.runtime.team import TeamSync
from shunt.runtime.verifying import Verifying
from shunt.session.budget import Budget
from shunt.upstream.accounts import Accounts
from shunt.upstream.breaker import Breaker
from shunt.upstream.client import Upstream
from shunt.upstream.credentials import Keyring

MAX_ALIASES = 10_000


class Aliases:
    """Later requests may know a session only by another name: a sub-agent's id, or a stored response's."""

    def __init__(self) -> None:
        self._session_ids: OrderedDict[str, str] = OrderedDict()

    def add(self, name: str, session_id: str) -> None:
        self._session_ids[name] = session_id
        if len(self._session_ids) > MAX_ALIASES:
            self._session_ids.popitem(last=False)

    def get(self, name: str | None) -> str | None:
        return self._session_ids.get(name or "")


class Services:
    def __init__(self, config: Config, token: str | None, *, launched: bool) -> None:
        self.config = config
        self.journal = Journal(config)
        self.leases = Leases(self.journal, launched=launched)
        self.reactions = Reactions(self.journal, config.data_dir)
        self.team = TeamSync(config)
        self.upstream = Upstream()
        self.keyring = Keyring(config, token)
        self.accounts = Accounts(self.keyring)
        self.verifying = Verifying()
        self.similar_tasks = SimilarTasks(config)
        self.budget = Budget(config.settings.budget)
        self.breaker = Breaker()
        self.aliases = Aliases()
        self.latest_session_id: str | None = None
        """Of the last main call."""
        self.random = Random()

    async def open(self) -> None:
        await self.journal.open()
        accounts = await self.journal.run(lambda ledger: queries.recent(ledger, Account)) or {}
        self.accounts.restore(each for account in accounts.values() for each in account.unavailable)
        await self.team.start()

    async def close(self) -> None:
        await self.upstream.http.close()
        await self.journal.close()
        await self.team.stop()
