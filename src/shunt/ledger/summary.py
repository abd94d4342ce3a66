"""A session at a glance, folded from its events."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct, field

from shunt.events import (
    BENCH_PREFIX,
    Attempt,
    Call,
    Decision,
    Event,
    Outcome,
    Rating,
    RatingValue,
    SessionClosed,
    SessionOpened,
    Verdict,
)
from shunt.ledger.spend import Spend

FILES_KEPT = 8


class Standing(Struct, array_like=True):
    """The verdicts that stand on one attempt: the tests' latest, and a person's unless it was cleared."""

    decision_id: str
    turn: int
    tests: Outcome | None = None
    tests_reason: str | None = None
    flag: Literal["good", "bad"] | None = None

    @property
    def verdict(self) -> Outcome | None:
        return self.tests if self.flag is None else "pass" if self.flag == "good" else "fail"

    @property
    def reason(self) -> str | None:
        return self.flag or self.tests_reason


class Summary(Struct, omit_defaults=True):
    session_id: str
    opened_at: float
    active_at: float
    """When the agent last did something. Feedback and closing do not move it."""
    agent: str = "unknown"
    repository: str | None = None
    worktree: str | None = None
    branch: str | None = None
    closed: bool = False
    decision_ids: list[str] = []
    models: list[str] = []
    """The model of each decision, in order."""
    provider: str = ""
    effort: str | None = None
    manual: bool = False
    armed: bool = False
    rescues: int = 0
    turns: int = 0
    spend: Spend = field(default_factory=Spend)
    attempt_spend: Spend = field(default_factory=Spend)
    """The comparable calls of the attempt under way, which a rescue would make redone work."""
    files: list[str] = []
    """The first few that it changed."""
    more_files: bool = False
    standings: list[Standing] = []
    ratings: dict[int, RatingValue] = {}
    """By turn."""

    @classmethod
    def of(cls, events: list[Event]) -> "Summary":
        summary = cls(events[0].session_id, events[0].at, events[0].at)
        for event in events:
            summary.apply(event)
        return summary

    @property
    def live(self) -> bool:
        """The user's own, not imported from an outcome matrix."""
        return not self.session_id.startswith(BENCH_PREFIX)

    @property
    def model(self) -> str | None:
        return self.models[-1] if self.models else None

    @property
    def standing(self) -> Standing | None:
        """What speaks for the session: its latest verdict, looking past turns that changed nothing."""
        judged = [standing for standing in self.standings if standing.verdict]
        telling = [standing for standing in judged if standing.reason != "no_change"]
        return (telling or judged)[-1] if judged else None

    def comparable(self, call: Call) -> bool:
        """Whether the call can count toward a saving: Shunt chose its model, and real money of a known sum paid."""
        chosen = not self.manual and call.kind != "title" and call.model == self.model
        return chosen and not call.subscription and call.cost_usd is not None and call.usage is not None

    def apply(self, event: Event) -> None:
        match event:
            case Call():
                self._count(event)
            case SessionOpened():
                self.agent, self.closed = event.agent, False
                self.repository, self.worktree, self.branch = event.repository, event.worktree, event.branch
                self.active_at = max(self.active_at, event.at)
            case SessionClosed():
                self.closed = True
            case Decision():
                self._decide(event)
            case Attempt():
                self._note_files(event.files)
            case Verdict():
                self._judge(event)
            case Rating(rating=None):
                self.ratings.pop(event.turn, None)
            case Rating() if event.rating:
                self.ratings[event.turn] = event.rating

    def _count(self, call: Call) -> None:
        if call.turn > self.turns:
            self.turns, self.attempt_spend = call.turn, Spend()
        self.active_at = max(self.active_at, call.at)
        self.spend.add(call)
        if self.comparable(call):
            self.attempt_spend.add(call)

    def _decide(self, decision: Decision) -> None:
        self.decision_ids.append(decision.decision_id)
        self.models.append(decision.route.model)
        self.effort, self.manual, self.armed = decision.route.effort, decision.manual, decision.context.armed
        self.provider, self.attempt_spend = decision.provider, Spend()
        self.rescues += decision.reason == "rescue"
        self.turns = max(self.turns, decision.turn)
        self.active_at = max(self.active_at, decision.at)

    def _note_files(self, files: Iterable[str]) -> None:
        known = list(dict.fromkeys([*self.files, *files]))
        self.files = known[:FILES_KEPT]
        self.more_files = self.more_files or len(known) > FILES_KEPT

    def _judge(self, verdict: Verdict) -> None:
        attempt = (verdict.decision_id, verdict.turn)
        standing = next((each for each in self.standings if (each.decision_id, each.turn) == attempt), None)
        if standing is None:
            standing = Standing(*attempt)
            self.standings.append(standing)
            # A verdict can arrive after those of later attempts.
            order = {decision_id: number for number, decision_id in enumerate(self.decision_ids)}
            self.standings.sort(key=lambda each: (each.turn, order.get(each.decision_id, 0)))
        if verdict.source == "tests":
            standing.tests, standing.tests_reason = verdict.verdict, verdict.reason
        else:
            standing.flag = None if verdict.verdict == "none" else "good" if verdict.verdict == "pass" else "bad"
