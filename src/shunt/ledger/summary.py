"""A session at a glance, folded from its events."""

from collections.abc import Iterable
from typing import Literal, TypeAlias

from msgspec import Struct, field

from shunt.attempts import UNSEEN, Attempts
from shunt.events import (
    BENCH_PREFIX,
    CALIBRATION_PREFIX,
    DOCTOR_PREFIX,
    Attempt,
    Call,
    Decision,
    DecisionReason,
    Event,
    Grade,
    PlanWindow,
    SessionClosed,
    SessionOpened,
    Verdict,
)
from shunt.ledger.saving import Repriced, Repricing
from shunt.ledger.spend import OWN_CALLS, Spend, day_of
from shunt.pool import Route

NAMES_KEPT = 8
_NO_TEST_RESULTS = (UNSEEN | {"no_change"}) - {"overlap", "flaky"}

Origin: TypeAlias = Literal["user", "imported", "calibration", "doctor"]


def origin_of(session_id: str) -> Origin:
    if session_id.startswith(CALIBRATION_PREFIX):
        return "calibration"
    if session_id.startswith(DOCTOR_PREFIX):
        return "doctor"
    return "imported" if session_id.startswith(BENCH_PREFIX) else "user"


class Breakage(Struct, frozen=True):
    """Tests that passed at the last green run and fail now, for which no model is blamed."""

    turn: int
    tests: tuple[str, ...]
    """The first few."""
    count: int


class Summary(Struct, omit_defaults=True):
    session_id: str
    opened_at: float
    opened_on: str
    """The day that its counts go to, whatever the time zone of the process that changes them."""
    active_at: float
    """When the agent last did something. Feedback and closing do not move it."""
    active_position: int
    """The same, as a position in the ledger. Sessions are ordered by this, since a clock can go back."""
    turn_position: int
    """Where its latest turn began."""
    agent: str = "unknown"
    repository: str | None = None
    worktree: str | None = None
    branch: str | None = None
    closed: bool = False
    routes: list[Route] = []
    """That of each decision, in order."""
    reference: Route | None = None
    reason: DecisionReason | None = None
    """These two are the latest decision's."""
    manual: bool = False
    armed: bool = False
    rescues: int = 0
    rescued_on: str | None = None
    """The day of the latest rescue."""
    control: bool = False
    control_share: float | None = None
    """Set when its opening route was drawn at random: the chance that it had of being a control."""
    turns: int = 0
    turn_days: dict[str, int] = {}
    """For each day on which a turn began, the first such turn."""
    call_days: list[str] = []
    spend: Spend = field(default_factory=Spend)
    own_spend: dict[str, Spend] = {}
    """The part of `spend` that went on Shunt's own calls, by their kind."""
    repricing: Repricing = field(default_factory=Repricing)
    files: list[str] = []
    """The first few that it changed."""
    more_files: bool = False
    attempts: Attempts = field(default_factory=Attempts)
    breakage: Breakage | None = None
    effort_sent: str | None = None
    """With the latest main call. A route may leave the effort to the agent."""
    plan: tuple[PlanWindow, ...] = ()
    """The subscription's usage, as its latest call to report any gave it."""
    grade: Grade | None = None

    @classmethod
    def before(cls, position: int, first: Event) -> "Summary":
        return cls(first.session_id, first.at, day_of(first.at), first.at, position, position)

    @property
    def origin(self) -> Origin:
        return origin_of(self.session_id)

    @property
    def models(self) -> list[str]:
        return [route.model for route in self.routes]

    @property
    def model(self) -> str | None:
        return self.routes[-1].model if self.routes else None

    @property
    def days(self) -> list[str]:
        """On which it opened or made a call, in order."""
        return sorted({self.opened_on, *self.call_days})

    def day_of_turn(self, turn: int) -> str:
        """On which it began."""
        return next((day for day, first in reversed(self.turn_days.items()) if first <= turn), self.opened_on)

    def apply(self, position: int, event: Event) -> Repriced | None:
        """For a call that the saving compares, returns its cost on the reference."""
        self.attempts.add(event)
        if isinstance(event, Call) and (day := day_of(event.at)) not in self.call_days:
            self.call_days.append(day)
        match event:
            case Call() if event.kind in OWN_CALLS:
                self.spend.add(event)
                self.own_spend.setdefault(event.kind, Spend()).add(event)
            case Call():
                self._reach(position, event)
                self.spend.add(event)
                self.plan = event.plan or self.plan
                if event.kind == "main":
                    self.effort_sent = event.effort
                return self.repricing.add(event)
            case SessionOpened():
                self.agent, self.closed = event.agent, False
                self.repository, self.worktree, self.branch = event.repository, event.worktree, event.branch
                self.active_at = event.at
                self.active_position = self.turn_position = position
            case SessionClosed():
                self.closed = True
            case Decision():
                self._decide(position, event)
            case Attempt():
                self._note_files(event.files)
            case Verdict(source="tests"):
                self._note_breakage(event)
            case Grade():
                self.grade, self.active_at, self.active_position = event, event.at, position
        return None

    def _reach(self, position: int, event: Call | Decision) -> None:
        if event.turn > self.turns:
            self.turn_days.setdefault(day_of(event.at), self.turns + 1)
            self.turns, self.turn_position = event.turn, position
            self.repricing.start_turn()
        # A title or a suggestion can come back after the user has gone on to another conversation.
        if isinstance(event, Decision) or event.kind not in ("title", "side"):
            self.active_at, self.active_position = event.at, position

    def _decide(self, position: int, decision: Decision) -> None:
        if not self.routes:
            self.control, self.control_share = decision.reason == "control", decision.control_share
        moved = self.routes[-1:] != [decision.route]
        self.routes.append(decision.route)
        self.reason = decision.reason
        self.reference, self.manual, self.armed = decision.reference, decision.manual, decision.context.armed
        if decision.reason == "rescue":
            self.rescues, self.rescued_on = self.rescues + 1, day_of(decision.at)
        self._reach(position, decision)
        self.repricing.decide(decision, moved=moved)

    def _note_files(self, files: Iterable[str]) -> None:
        known = list(dict.fromkeys([*self.files, *files]))
        self.files = known[:NAMES_KEPT]
        self.more_files = self.more_files or len(known) > NAMES_KEPT

    def _note_breakage(self, verdict: Verdict) -> None:
        if self.breakage and verdict.turn < self.breakage.turn:
            return
        if verdict.verdict == "none" and verdict.broke:
            self.breakage = Breakage(verdict.turn, verdict.broke[:NAMES_KEPT], len(verdict.broke))
        elif verdict.reason not in _NO_TEST_RESULTS:
            self.breakage = None
