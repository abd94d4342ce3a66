"""The limits on spending. They count money: not a subscription's usage, and not a cost that is unknown."""

from datetime import datetime

from shunt.config.settings import BudgetSettings
from shunt.events import Call
from shunt.loop.journal import Journal
from shunt.loop.session import Session


class Budget:
    def __init__(self, settings: BudgetSettings, journal: Journal) -> None:
        self._settings = settings
        self._journal = journal
        self._in_ledger = 0.0
        self._since_reading = 0.0

    def count(self, call: Call) -> None:
        if not call.subscription:
            self._since_reading += call.cost_usd or 0.0

    async def refresh(self) -> None:
        if self._settings.max_daily_usd is None:
            return
        midnight = datetime.now().replace(hour=0, minute=0, second=0, microsecond=0).timestamp()
        included = self._since_reading
        spent = await self._journal.run(lambda ledger: ledger.spent_since(midnight))
        if spent is not None and not self._journal.trouble:
            self._in_ledger = spent
            self._since_reading -= included

    def spent(self, session: Session) -> str | None:
        """Which limit has been reached, in words for the user."""
        limits = (
            ("max_session_usd", self._settings.max_session_usd, "this session", session.paid_usd),
            ("max_daily_usd", self._settings.max_daily_usd, "today", self._in_ledger + self._since_reading),
        )
        for key, limit, span, paid in limits:
            if limit is not None and paid >= limit:
                return (
                    f"Shunt's budget for {span} is spent: ${paid:.4g} of ${limit:g}. "
                    f"Raise router.budget.{key} in router.yaml and restart Shunt to go on."
                )
        return None
