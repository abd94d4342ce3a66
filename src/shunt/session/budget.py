"""The limits on spending. They count money, and not a subscription's usage."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from shunt.config.settings import BudgetSettings
from shunt.events import Call
from shunt.ledger.team.budgets import Standing

FIRST_CALL_SECONDS = 5.0
"""Until a call has been billed, one goes at a time, or one in so many seconds."""
_IN_SETTINGS = "Raise router.budget.{} in router.yaml and restart Shunt to go on."
_IN_THE_TEAM = "The team's owner can raise it with `shunt team budget`."


@dataclass(eq=False, slots=True)
class Reservation:
    session_id: str
    usd: float
    at: float


class _Limit(NamedTuple):
    name: str
    usd: float
    paid_usd: float
    reserved_usd: float
    remedy: str


class Budget:
    def __init__(self, settings: BudgetSettings) -> None:
        self.counted_usd: defaultdict[str | None, float] = defaultdict(float)
        """By this process since it started, in each repository."""
        self._settings = settings
        self._by_session: defaultdict[str, float] = defaultdict(float)
        self._repositories: dict[str, str | None] = {}
        self._today_usd, self._team = 0.0, Standing()
        self._in_those: Mapping[str | None, float] = {}
        self._reservations: set[Reservation] = set()
        self._dearest_call = 0.0

    def open(self, session_id: str, repository: str | None, earlier_calls: list[Call]) -> None:
        self._by_session[session_id] = sum(call.budget_usd for call in earlier_calls)
        self._repositories[session_id] = repository

    def close(self, session_id: str) -> None:
        self._by_session.pop(session_id, None)
        self._repositories.pop(session_id, None)

    def count(self, call: Call) -> None:
        self.counted_usd[self._repositories.get(call.session_id)] += call.budget_usd
        self._by_session[call.session_id] += call.budget_usd
        self._dearest_call = max(self._dearest_call, call.budget_usd)

    def correct(self, today_usd: float, team: Standing, counted_usd: Mapping[str | None, float]) -> None:
        """The first two are the ledger's word on all processes, and hold this one's calls up to `counted_usd`."""
        self._today_usd, self._team, self._in_those = today_usd, team, counted_usd

    def covers(self, session_id: str) -> bool:
        return any(self._limits(session_id))

    def spent(self, session_id: str) -> str | None:
        """Which limit has been reached, in words for the user."""
        for limit in self._limits(session_id):
            if limit.paid_usd >= limit.usd:
                return f"{limit.name} is spent: ${limit.paid_usd:.4g} of ${limit.usd:g}. {limit.remedy}"
        return None

    def reserve(self, session_id: str, most_usd: float, now: float) -> Reservation | None:
        """None while the calls under way could use up what is left.

        A provider can bill for more than a request shows, so a call is taken to cost as much as the dearest so far.
        """
        if any(limit.paid_usd + limit.reserved_usd >= limit.usd for limit in self._limits(session_id)):
            return None
        if not self._dearest_call and any(abs(now - each.at) < FIRST_CALL_SECONDS for each in self._reservations):
            return None
        reservation = Reservation(session_id, max(most_usd, self._dearest_call), now)
        self._reservations.add(reservation)
        return reservation

    def release(self, reservation: Reservation) -> None:
        self._reservations.discard(reservation)

    def _limits(self, session_id: str) -> Iterator[_Limit]:
        if (usd := self._settings.max_session_usd) is not None:
            reserved = sum(each.usd for each in self._reservations if each.session_id == session_id)
            paid = self._by_session.get(session_id, 0.0)
            yield _Limit("Shunt's budget for this session", usd, paid, reserved, _IN_SETTINGS.format("max_session_usd"))
        if (usd := self._settings.max_daily_usd) is not None:
            reserved = sum(each.usd for each in self._reservations)
            paid = self._today_usd + self._counted_since(self.counted_usd)
            yield _Limit("Shunt's budget for today", usd, paid, reserved, _IN_SETTINGS.format("max_daily_usd"))
        shared = self._team.paths
        if self._repositories.get(session_id) in shared:
            reserved = sum(each.usd for each in self._reservations if self._repositories.get(each.session_id) in shared)
            since = self._counted_since(shared)
            for limit in self._team.limits:
                name = (
                    f"Your {limit.period} budget in the team" if limit.member else f"The team's {limit.period} budget"
                )
                yield _Limit(name, limit.limit_usd, limit.spent_usd + since, reserved, _IN_THE_TEAM)

    def _counted_since(self, repositories: Collection[str | None]) -> float:
        return sum(self.counted_usd.get(each, 0.0) - self._in_those.get(each, 0.0) for each in repositories)
