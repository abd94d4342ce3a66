"""The headline figures of a period: what it cost, what that saved, and whether the work passed."""

from msgspec import Struct

from shunt.config.load import Config
from shunt.ledger import queries
from shunt.ledger.rollups import RecentRuns
from shunt.ledger.spend import Spend
from shunt.ledger.store import Ledger
from shunt.reports.health import Advice, recurring_nones
from shunt.reports.spend import Saving, estimate_saving


class Overview(Struct):
    by_day: dict[str, dict[str, Spend]]
    by_model: dict[str, Spend]
    total: Spend
    saving: Saving | None
    sessions: int
    turns_passed: int
    """A turn counts once, by its last attempt."""
    turns_verified: int
    turns_none: int
    rescues: int
    rescued_sessions: int
    rescued_to_pass: int
    advice: list[Advice]

    @property
    def pass_rate(self) -> float | None:
        return self.turns_passed / self.turns_verified if self.turns_verified else None


def overview(ledger: Ledger, config: Config, since: str) -> Overview:
    by_model = queries.spend_by_name(ledger, "model", since)
    counters = queries.counters(ledger, ("sessions", "turns", "decisions"), since)

    def counted(name: str, *keys: str) -> int:
        return int(sum(counters[name].get(key, 0) for key in keys))

    return Overview(
        by_day=queries.spend_by_day(ledger, since),
        by_model=dict(sorted(by_model.items(), key=lambda row: -row[1].known_usd)),
        total=sum(by_model.values(), Spend()),
        saving=estimate_saving(ledger, config, since),
        sessions=counted("sessions", "all"),
        turns_passed=counted("turns", "pass"),
        turns_verified=counted("turns", "pass", "fail"),
        turns_none=counted("turns", "none"),
        rescues=counted("decisions", "rescue"),
        rescued_sessions=counted("sessions", "rescued"),
        rescued_to_pass=counted("sessions", "rescued_to_pass"),
        advice=list(recurring_nones(queries.recent(ledger, RecentRuns))),
    )
