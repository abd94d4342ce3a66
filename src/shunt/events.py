"""The typed records of the ledger. None of them holds a key or conversation text."""

from typing import Literal, TypeAlias

from msgspec import Struct

from shunt.pool import Dialect, Route, Usage

BENCH_PREFIX = "bench:"
"""Starts the id of a session imported from an outcome matrix. Such a session is not the user's spend."""
CALIBRATION_PREFIX = "calibration:"
"""Starts the id of a session that `shunt calibrate` ran. Its calls cost real money, which is shown apart."""
DOCTOR_PREFIX = "doctor:"
"""The same for `shunt doctor --live`. Such a session holds no decision, so routing learns nothing from it."""

VerdictValue: TypeAlias = Literal["pass", "fail", "none"]
Source: TypeAlias = Literal["tests", "person"]
Reason: TypeAlias = Literal[
    "proved",
    "no_regression",
    "broke",
    "still_failing",
    "tests_weakened",
    "undone",
    "not_armed",
    "interrupted",
    "overlap",
    "superseded",
    "no_change",
    "timeout",
    "environment",
    "flaky",
    "expectations_changed",
    "red_test_added",
    "already_red",
    "broke_earlier",
    "left_red",
    "good",
    "bad",
    "cleared",
]
RatingValue: TypeAlias = Literal["appropriate", "too-high", "too-low", "unknown"]
Depth: TypeAlias = Literal["lower", "baseline", "higher"]
CallKind: TypeAlias = Literal["main", "subagent", "title", "compaction", "side", "refresh", "judge"]
"""The last two are Shunt's own calls. One keeps the provider's cache from expiring, and one asks for a turn's depth."""
ReactionValue: TypeAlias = Literal["kept", "reverted"]
CallEnding: TypeAlias = Literal["completed", "cancelled", "refused", "rate_limited", "overflow", "outage"]
StopReason: TypeAlias = Literal["end_turn", "tool_use", "length", "refusal", "paused", "other"]
DecisionReason: TypeAlias = Literal[
    "always_cheap",
    "always_frontier",
    "cold_start",
    "ladder",
    "planned",
    "explored",
    "reference",
    "control",
    "neighbours",
    "escalation",
    "rescue",
    "failover",
    "overflow",
    "manual",
    "imported",
    "calibration",
    "asked",
    "reverted",
    "plan_mode",
    "depth",
    "returned",
]


class Record(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="type", gc=False):
    session_id: str
    at: float
    """Seconds since the epoch."""


class SessionOpened(Record, frozen=True, kw_only=True, tag="session_opened"):
    """Written for a new session, and again when a closed one resumes."""

    agent: str
    repository: str | None = None
    """The git common directory. For an imported session, its group."""
    worktree: str | None = None
    branch: str | None = None
    project: str | None = None
    """A digest of the repository's remote, or else its first commit. A folder can come to hold another project."""
    model_ids: dict[str, str] = {}
    """The provider's id for each model that the pool names otherwise."""


class CloseRequested(Record, frozen=True, kw_only=True, tag="close_requested"):
    """Asks whichever process owns the session to close it."""


class SessionClosed(Record, frozen=True, kw_only=True, tag="session_closed"):
    reason: Literal["idle", "requested", "agent_exited", "shutdown", "abandoned", "imported"]


class Context(Struct, frozen=True, omit_defaults=True):
    agent: str
    repository: str | None = None
    input_tokens: int | None = None
    """Estimated from the request's size."""
    cached_tokens: int = 0
    """The prompt that the previous route held in its cache, and that this decision gives up."""
    armed: bool = False
    """Whether tests would be run on the work."""
    can_rescue: bool = False
    covered: bool = False
    """The user supplied failing tests for this turn, so the tests will catch nearly every failure."""


class Candidate(Struct, frozen=True, omit_defaults=True):
    """A route as the strategy saw it at the time."""

    model: str
    chance: float | None = None
    cost_usd: float | None = None
    verdicts: int = 0
    propensity: float | None = None
    effort: str | None = None


class Allocation(Struct, frozen=True, omit_defaults=True):
    """How much effort a decision was given, and on whose word."""

    depth: Depth = "baseline"
    family: str | None = None
    judge_provider: str | None = None
    judge_model: str | None = None
    judge_ms: float | None = None
    certainty: float | None = None
    probabilities: dict[str, float] | None = None
    judge_failure: str | None = None

    @property
    def judged_depth(self) -> Depth | None:
        return self.depth if self.judge_model and not self.judge_failure else None


class Decision(Record, frozen=True, kw_only=True, tag="decision"):
    decision_id: str
    turn: int
    route: Route
    provider: str
    reason: DecisionReason
    strategy: str
    context: Context
    manual: bool = False
    requested_model: str | None = None
    """The name that the agent asked for."""
    reference: Route | None = None
    """The route that the agent would have used without Shunt. None in a record that does not say."""
    reference_cost_ratio: float | None = None
    """The reference's expected cost per task over this route's: 1 on the reference, None when unknown."""
    note: str | None = None
    """On the reference: why, and what would let Shunt go cheaper."""
    control_share: float | None = None
    """For a session that was to be routed away, its chance of being kept on the reference for comparison."""
    propensity: float | None = None
    """None when the route was imposed rather than chosen."""
    candidates: tuple[Candidate, ...] = ()
    ladder: tuple[Route, ...] = ()
    """The routes planned for this task, starting with this one."""
    previous_id: str | None = None
    """The session's decision before this one."""
    allocation: Allocation = Allocation()


def id_of(decision: Decision | None) -> str | None:
    return decision.decision_id if decision else None


class Unavailable(Struct, frozen=True):
    """What an account cannot use for now. A later record of the same account and model replaces it."""

    account: str
    """Eight digits of a hash of the provider and the credential."""
    model_id: str | None
    """None for all of the account's models."""
    cause: Literal["missing", "spent", "limit"]
    """With `limit` the provider named the time. Otherwise `until` is when Shunt will try again."""
    until: float

    def words(self, provider: str, until: str) -> str:
        whose, what = f"your {provider} account", f" for {self.model_id}" if self.model_id else ""
        if self.cause == "limit":
            return f"{whose} has reached its plan's limit{what}, which resets {until}."
        cause = f"cannot use {self.model_id}" if self.cause == "missing" else f"has run out of credit or quota{what}"
        return f"{whose} {cause}. Other models are preferred until {until}."


class PlanWindow(Struct, frozen=True):
    """How much of one of a subscription's limits is used, by the vendor's word."""

    minutes: int
    used_pct: float
    resets_at: float | None


class Call(Record, frozen=True, kw_only=True, tag="call"):
    """One request to a provider, timed from its start. With a `message_id`, it binds that reply to its decision."""

    decision_id: str | None
    """None for a title, which makes no decision."""
    turn: int
    """Counts from 1. A request made before the first prompt has 0."""
    kind: CallKind
    dialect: Dialect
    provider: str
    model: str
    ending: CallEnding
    """`cancelled` means that the agent hung up; `refused`, that the provider turned the request down."""
    latency_ms: float
    effort: str | None = None
    """The effort really sent."""
    status: int | None = None
    message_id: str | None = None
    fingerprint: str | None = None
    stop_reason: StopReason | None = None
    usage: Usage | None = None
    cost_usd: float | None = None
    """None is unknown. A request that the provider rejected before doing any work costs 0."""
    assumed_usd: float | None = None
    """What budgets count in place of an unknown cost: the usage reported so far, or else the prompt's size."""
    cost_source: Literal["provider", "list_price"] | None = None
    subscription: bool = False
    """Paid for by a subscription login, so the cost is a list-price equivalent."""
    first_token_ms: float | None = None
    follows_abort: bool = False
    """This request opens a turn and shows that the user interrupted the turn before."""
    prompt_digest: str | None = None
    """Tells, after a restart, whether the next request belongs to the same turn."""
    saved_usd: float | None = None
    """What it saved by reading a cache that would have expired without the refreshes before it."""
    unavailable: tuple[Unavailable, ...] = ()
    """What this call showed of the account. An answer ends what was known before."""
    plan: tuple[PlanWindow, ...] = ()

    @property
    def budget_usd(self) -> float:
        return 0.0 if self.subscription else self.cost_usd or self.assumed_usd or 0.0

    @property
    def is_final(self) -> bool:
        """Whether the reply leaves the agent nothing more to do."""
        return self.ending == "completed" and self.stop_reason not in ("tool_use", "paused")


class Signal(Record, frozen=True, kw_only=True, tag="signal"):
    decision_id: str
    turn: int
    kind: Literal["tool_error", "length", "refusal"]
    count: int = 1


class Attempt(Record, frozen=True, kw_only=True, tag="attempt"):
    """One decision's work on one turn. `before` and `after` name snapshots."""

    decision_id: str
    turn: int
    before: str
    after: str
    files: tuple[str, ...] = ()
    foreign_files: tuple[str, ...] = ()
    """Those that differ between the snapshots, and that somebody else changed last."""
    head_before: str | None = None
    head_after: str | None = None
    """The commits that were checked out. They tell the agent's own commit from the user's."""
    undo_asked: bool = False
    """The turn's prompt asked for earlier work to be taken back."""


class Verdict(Record, frozen=True, kw_only=True, tag="verdict"):
    """A person's verdict has the reason `good`, `bad` or, with the outcome `none`, `cleared`."""

    decision_id: str
    turn: int
    verdict: VerdictValue
    reason: Reason
    source: Source
    covered: bool = False
    """It rests on failing tests that the user supplied."""
    broke: tuple[str, ...] = ()
    """The tests that a `fail` holds against the attempt. With `none`, those that broke with no model to blame."""
    fixed: tuple[str, ...] = ()
    failing: tuple[str, ...] = ()
    """Every test that is red after the attempt, whoever is to blame."""
    detail: str | None = None
    """Why, in a sentence, and for `none` what to change."""
    seconds: float | None = None


class Reaction(Record, frozen=True, kw_only=True, tag="reaction"):
    """What became of an attempt's edits. A later one replaces it, as when a commit is reverted."""

    decision_id: str
    turn: int
    reaction: ReactionValue
    commit: str | None = None
    """The one that holds the edits, or that reverts them."""


class Grade(Record, frozen=True, kw_only=True, tag="grade"):
    """How a route did on one of `shunt calibrate`'s tasks, by tests that it could not see."""

    decision_id: str
    task: str
    """The commit that the task was taken from."""
    statement: str
    """A digest of what the agent was asked, since users can edit that."""
    solved: bool
    verdict: VerdictValue
    reason: Reason
    """These two are what Shunt would have said of the work in daily use."""
    seconds: float | None = None


class Rating(Record, frozen=True, kw_only=True, tag="rating"):
    decision_id: str
    turn: int
    rating: RatingValue | None
    """None withdraws the rating."""
    message_id: str | None = None


class Fact(Record, frozen=True, kw_only=True, tag="fact"):
    decision_id: str
    turn: int
    fact: Literal["exposed", "manual-switch"]


Event: TypeAlias = (
    SessionOpened
    | CloseRequested
    | SessionClosed
    | Decision
    | Call
    | Signal
    | Attempt
    | Verdict
    | Reaction
    | Grade
    | Rating
    | Fact
)
