"""One session in full: what it was given, why, what that cost and how it went."""

from collections import Counter, defaultdict
from itertools import groupby

from msgspec import Struct, field

from shunt.attempts import AttemptState, Result, result_of
from shunt.errors import NotFound
from shunt.events import (
    Allocation,
    Attempt,
    Call,
    Candidate,
    Context,
    Decision,
    DecisionReason,
    Event,
    Fact,
    Grade,
    Rating,
    RatingValue,
    Reaction,
    ReactionValue,
    Signal,
    Source,
    Verdict,
    VerdictValue,
)
from shunt.ledger import queries
from shunt.ledger.rollups import ModelHealth
from shunt.ledger.spend import OWN_CALLS, Spend
from shunt.ledger.store import Ledger
from shunt.pool import Route, Usage
from shunt.reports import reasons
from shunt.reports.allocation.rated_session import RatedSession
from shunt.reports.models import model_health
from shunt.reports.refreshes import Refreshes
from shunt.reports.sessions import SessionRow, session_row


class VerdictView(Struct):
    decision_id: str
    turn: int
    at: float
    verdict: VerdictValue
    reason: str
    source: Source
    result: Result
    meaning: str | None
    detail: str | None
    advice: str | None
    """For `none`, what to change, unless the detail says so."""
    broke: tuple[str, ...]
    fixed: tuple[str, ...]
    failing: tuple[str, ...]
    seconds: float | None

    @property
    def headline(self) -> str:
        """For a pass or a fail, the meaning and the lists of tests say all that the detail does."""
        if self.verdict == "none" and self.detail:
            return self.detail
        return f"{self.meaning.capitalize()}." if self.meaning else ""

    @property
    def test_lists(self) -> dict[str, tuple[str, ...]]:
        """Leaves out a list whose every test the headline has named, unless its title says more than that."""
        broke = set(self.broke)
        others = tuple(test for test in self.failing if test not in broke)
        broke_title = "Failed because of this work" if self.verdict == "fail" else f"Now failing, {reasons.UNBLAMED}"
        lists = {broke_title: self.broke, "Fixed": self.fixed, "Also failing" if broke else "Failing": others}
        shown = {title: tests for title, tests in lists.items() if not all(map(self._in_headline, tests))}
        return ({broke_title: self.broke} if broke and self.verdict == "none" else {}) | shown

    def _in_headline(self, test: str) -> bool:
        return any(f" {test}{end}" in self.headline for end in ",. ")


class ReactionView(Struct):
    decision_id: str
    turn: int
    reaction: ReactionValue
    at: float
    commit: str | None
    outranked: bool
    """A person flagged the attempt, and that stands in its place."""


class AttemptView(Struct):
    turn: int
    spend: Spend = field(default_factory=Spend)
    calls: list[Call] = []
    signals: dict[str, int] = {}
    files: tuple[str, ...] = ()
    verdicts: list[VerdictView] = []
    result: Result = "unchecked"
    reason: str | None = None
    """With `result`, the outcome that stands, which is not always the last verdict."""
    reaction: ReactionView | None = None
    flag: str | None = None
    rating: RatingValue | None = None
    facts: list[str] = []

    @property
    def distinct_verdicts(self) -> list[tuple[VerdictView, int]]:
        """Each with how many times running it was given, as when work that was sent back fails in the same way."""
        runs = groupby(self.verdicts, lambda each: (each.verdict, each.reason, each.headline, each.test_lists))
        return [(alike[-1], len(alike)) for alike in (list(run) for _, run in runs)]

    @property
    def is_empty(self) -> bool:
        """As when a decision was replaced before its first call."""
        return not (self.calls or self.verdicts or self.files or self.reaction or self.rating or self.facts)

    @property
    def overrules_last_verdict(self) -> bool:
        return bool(self.verdicts and self.reason and self.verdicts[-1].reason != self.reason)

    @property
    def troubles(self) -> dict[str, int]:
        """The calls that did not complete, by ending."""
        return dict(Counter(call.ending for call in self.calls if call.ending != "completed"))


class DecisionView(Struct):
    decision_id: str
    model: str
    effort: str | None
    reason: DecisionReason
    why: str
    propensity: float | None
    fingerprint: str | None
    """The model version that its latest call reported."""
    fingerprint_note: str | None
    at: float
    turn: int
    previous_id: str | None
    provider: str
    strategy: str
    manual: bool
    requested_model: str | None
    reference: Route | None
    """None when the record does not say."""
    reference_cost_ratio: float | None
    note: str | None
    control_share: float | None
    context: Context
    candidates: tuple[Candidate, ...]
    ladder: tuple[Route, ...]
    allocation: Allocation
    cost_usd: float | None
    spend: Spend
    attempts: list[AttemptView]

    @property
    def route(self) -> Route:
        return Route(self.model, self.effort)

    @property
    def chosen(self) -> Candidate | None:
        """A candidate with no effort stands for its model at whatever effort was then applied."""
        own = {each.effort: each for each in self.candidates if each.model == self.model}
        return own.get(self.effort) or own.get(None)

    @property
    def first_usage(self) -> Usage | None:
        main = (call for attempt in self.attempts for call in attempt.calls if call.kind == "main")
        return next((call.usage for call in main if call.usage), None)

    @property
    def has_estimates(self) -> bool:
        """The fixed strategies list their candidates and estimate nothing."""
        return any(candidate.chance is not None for candidate in self.candidates)


class Explanation(Struct):
    session_id: str
    decisions: list[DecisionView]
    verdicts: list[VerdictView]
    """In the order that they were given."""
    reactions: list[ReactionView]
    """The latest for each attempt that has one, in the order of the work."""
    cost_usd: float | None
    """None when any call's cost is unknown; `session.known_cost_usd` has the rest."""
    session: SessionRow
    undecided_spend: Spend
    """Calls that needed no decision, such as titles."""
    refreshes: Refreshes | None
    judge_spend: Spend
    """These two are in the session's cost, and in no decision's."""
    grade: Grade | None
    """For a run of `shunt calibrate`."""


def explain(ledger: Ledger, session_id: str) -> Explanation:
    with ledger.snapshot():
        events = ledger.session_events(session_id)
        summary = queries.summary(ledger, session_id)
        if summary is None:
            raise NotFound(f"There is no session {session_id!r}. Run `shunt sessions` to list them.")
        session = session_row(ledger, summary)
        health = model_health(ledger)
    attempts: defaultdict[str | None, dict[int, AttemptView]] = defaultdict(dict)
    for event in events:
        if isinstance(event, Call) and event.kind in OWN_CALLS:
            continue
        if isinstance(event, Decision | Call | Signal | Attempt | Verdict | Reaction | Rating | Fact):
            turns = attempts[event.decision_id]
            _add(turns.setdefault(event.turn, AttemptView(event.turn)), event)
    for outcome in summary.attempts.outcomes:
        view = attempts[outcome.decision_id][outcome.turn]
        view.result, view.reason = outcome.result, outcome.reason
    for flagged in session.flags:
        attempts[flagged.decision_id][flagged.turn].flag = flagged.flag
    latest = {(event.decision_id, event.turn): event for event in events if isinstance(event, Reaction)}
    reactions = [_reaction(latest[each.decision_id, each.turn], each) for each in summary.attempts.reacted]
    for reaction in reactions:
        attempts[reaction.decision_id][reaction.turn].reaction = reaction
    for (decision_id, turn), rated in RatedSession(events).attempts.items():
        attempts[decision_id][turn].rating, _ = rated.current_rating()
    saved_usd = sum(each.saved_usd or 0.0 for each in events if isinstance(each, Call) and not each.subscription)
    return Explanation(
        session_id=session_id,
        decisions=[
            _decision(event, attempts[event.decision_id], health.get(event.route.model, ModelHealth()))
            for event in events
            if isinstance(event, Decision)
        ],
        verdicts=[_verdict(event) for event in events if isinstance(event, Verdict)],
        reactions=reactions,
        cost_usd=session.cost_usd,
        session=session,
        undecided_spend=sum((attempt.spend for attempt in attempts[None].values()), Spend()),
        refreshes=Refreshes.of(summary.own_spend.get("refresh", Spend()), saved_usd),
        judge_spend=summary.own_spend.get("judge", Spend()),
        grade=summary.grade,
    )


def _add(attempt: AttemptView, event: Event) -> None:
    match event:
        case Call():
            attempt.calls.append(event)
            attempt.spend.add(event)
        case Signal():
            attempt.signals[event.kind] = attempt.signals.get(event.kind, 0) + event.count
        case Attempt():
            attempt.files = event.files
        case Verdict():
            attempt.verdicts.append(_verdict(event))
        case Fact() if event.fact not in attempt.facts:
            attempt.facts.append(event.fact)


def _verdict(verdict: Verdict) -> VerdictView:
    return VerdictView(
        decision_id=verdict.decision_id,
        turn=verdict.turn,
        at=verdict.at,
        verdict=verdict.verdict,
        reason=verdict.reason,
        source=verdict.source,
        result=result_of(verdict),
        meaning=reasons.VERDICTS.get(verdict.reason),
        detail=verdict.detail,
        advice=reasons.advice(verdict.reason, verdict.detail) if verdict.verdict == "none" else None,
        broke=verdict.broke,
        fixed=verdict.fixed,
        failing=verdict.failing,
        seconds=verdict.seconds,
    )


def _reaction(event: Reaction, attempt: AttemptState) -> ReactionView:
    return ReactionView(
        event.decision_id, event.turn, event.reaction, event.at, event.commit, bool(attempt.by("person"))
    )


def _decision(decision: Decision, turns: dict[int, AttemptView], health: ModelHealth) -> DecisionView:
    attempts = [turns[turn] for turn in sorted(turns)]
    calls = [call for attempt in attempts for call in attempt.calls]
    # A sub-agent may have named another model.
    reporting = [call for call in calls if call.fingerprint and call.model == decision.route.model]
    spend = sum((attempt.spend for attempt in attempts), Spend())
    return DecisionView(
        decision_id=decision.decision_id,
        model=decision.route.model,
        effort=decision.route.effort,
        reason=decision.reason,
        why=reasons.DECISIONS[decision.reason],
        propensity=decision.propensity,
        fingerprint=reporting[-1].fingerprint if reporting else None,
        fingerprint_note=_fingerprint_note(reporting, health) if reporting else None,
        at=decision.at,
        turn=decision.turn,
        previous_id=decision.previous_id,
        provider=decision.provider,
        strategy=decision.strategy,
        manual=decision.manual,
        requested_model=decision.requested_model,
        reference=decision.reference,
        reference_cost_ratio=decision.reference_cost_ratio,
        note=decision.note,
        control_share=decision.control_share,
        context=decision.context,
        candidates=decision.candidates,
        ladder=decision.ladder,
        allocation=decision.allocation,
        cost_usd=spend.cost_usd,
        spend=spend,
        attempts=attempts,
    )


def _fingerprint_note(calls: list[Call], health: ModelHealth) -> str | None:
    latest = calls[-1].fingerprint
    if earlier := [call.fingerprint for call in calls if call.fingerprint != latest]:
        return f"it changed from {earlier[-1]} during this decision"
    if health.fingerprint not in (None, latest):
        return f"the model has since changed to {health.fingerprint}"
    if health.fingerprint_changed_at == calls[0].at:
        return f"it changed from {health.previous_fingerprint} with this decision"
    return None
