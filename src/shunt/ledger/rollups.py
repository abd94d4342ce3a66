"""The sums and counts that reports read in place of the events."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise, takewhile
from operator import attrgetter
from typing import Literal, TypeAlias

from msgspec import Struct

from shunt.attempts import AttemptState, Outcome
from shunt.events import (
    Attempt,
    Call,
    CallEnding,
    Decision,
    Event,
    Fact,
    PlanWindow,
    Rating,
    Reason,
    Signal,
    Source,
    Unavailable,
    Verdict,
    VerdictValue,
)
from shunt.ledger.saving import Repriced, cost_ratio
from shunt.ledger.spend import day_of
from shunt.ledger.summary import Summary
from shunt.pool import Route

ALL_TIME = ""
"""Stands in for the day in the row that sums every day."""
RECENT = 20
_KIND = attrgetter("verdict", "reason", "source")

Facet: TypeAlias = Literal["model", "route", "repository", "agent", "own", "calibration", "doctor"]
"""What spend is summed by. `own` is Shunt's own calls, by kind. The last two are by repository, and in no other."""
Count: TypeAlias = tuple[str, str, str, float]
"""A counter's name, a day, a key within the counter, and what to add."""


def route_key(route: Route) -> str:
    """A model's name can hold a colon, but not a tab."""
    return f"{route.model}\t{route.effort or ''}"


def route_of(key: str) -> Route:
    model, _, effort = key.rpartition("\t")
    return Route(model, effort or None)


class ModelHealth(Struct):
    recent_endings: list[CallEnding] = []
    """How its latest calls ended, oldest first."""
    last_call_at: float = 0.0
    fingerprint: str | None = None
    previous_fingerprint: str | None = None
    fingerprint_changed_at: float | None = None
    provider: str | None = None
    last_status: int | None = None
    """Both are of its latest call."""

    @property
    def telling_endings(self) -> list[CallEnding]:
        """The agent's hanging up, or its sending too much, says nothing of the provider."""
        return [ending for ending in self.recent_endings if ending not in ("cancelled", "overflow")]

    def add(self, call: Call) -> None:
        self.recent_endings.append(call.ending)
        del self.recent_endings[:-RECENT]
        self.provider, self.last_status = call.provider, call.status
        self.last_call_at = max(self.last_call_at, call.at)
        if call.fingerprint and call.fingerprint != self.fingerprint:
            if self.fingerprint:
                self.previous_fingerprint, self.fingerprint_changed_at = self.fingerprint, call.at
            self.fingerprint = call.fingerprint


class Account(Struct):
    """What a provider last said of the user's plan, and of what their credentials cannot use."""

    plan: tuple[PlanWindow, ...] = ()
    plan_at: float | None = None
    unavailable: list[Unavailable] = []

    def add(self, call: Call) -> None:
        if call.plan:
            self.plan, self.plan_at = call.plan, call.at
        latest = {(each.account, each.model_id): each for each in (*self.unavailable, *call.unavailable)}
        self.unavailable = [each for each in latest.values() if each.until > call.at]


class RecentRuns(Struct):
    """A repository's latest test runs."""

    reasons: list[str | None] = []
    """Oldest first: the reason for each `none`, and None for a run that gave a pass or a fail."""
    unchanged: int = 0
    """Turns that changed no code, which are not among `reasons`."""
    detail: str | None = None
    at: float = 0.0
    """Both are of the last of `reasons`, or with none, of the last unchanged turn."""

    def add(self, verdict: Verdict) -> None:
        if verdict.reason == "no_change":
            self.unchanged += 1
        else:
            self.reasons.append(verdict.reason if verdict.verdict == "none" else None)
            del self.reasons[:-RECENT]
        if verdict.reason != "no_change" or not self.reasons:
            self.detail, self.at = verdict.detail, verdict.at


def session_counts(summary: Summary) -> Iterator[Count]:
    """What one session adds to the counters. A later event can take any of it back."""
    if summary.origin in ("calibration", "doctor"):
        return
    day, attempts = summary.opened_on, summary.attempts
    alike = Counter(map(_KIND, attempts.outcomes))
    decided = sum(number for (verdict, _, _), number in alike.items() if verdict != "none")
    if summary.origin == "imported":
        yield from [("imported", day, "sessions", 1), ("imported", day, "verified", decided)]
        return
    for (verdict, reason, source), number in alike.items():
        keys = {"none": reason} if verdict == "none" else {"verified": verdict, "source": source}
        keys["attempts"] = result_key(verdict, reason, source)
        yield from ((name, day, key, number) for name, key in keys.items())
    yield from [("agent", day, summary.agent, 1), ("repository", day, summary.repository or "", 1)]
    marks = {
        "all": True,
        "verified": decided,
        "unarmed": summary.routes and not summary.armed,
        "cost_unknown": summary.spend.unknown_calls,
    }
    yield from (("sessions", day, name, 1) for name, marked in marks.items() if marked)
    # Every period runs up to today, so a session is in it if its last day is.
    yield "last_active", summary.days[-1], "all", 1
    if summary.rescued_on:
        yield "rescued", summary.rescued_on, latest.result if (latest := attempts.latest) else "unchecked", 1
    turns = list(_turn_results(summary))
    yield from (("turns", *each) for each in turns)
    for attempt in attempts.reacted:
        yield "reactions", summary.day_of_turn(attempt.turn), reaction_key(attempt), 1
    for lost in summary.repricing.failed(attempts):
        yield "failed_reference_usd", lost.day, route_key(lost.reference), lost.usd
    if drawn := arm_of(summary):
        arm, sums = drawn
        yield from ((arm, day, key, value) for key, value in sums.items())
        yield from ((f"{arm}_turns", day, result, number) for _, result, number in turns)


def arm_of(summary: Summary) -> tuple[Literal["routed", "control"], dict[str, float]] | None:
    """The group of the measured cost ratio that a session was drawn for, and what it adds there once closed."""
    share = summary.control_share
    if not (summary.closed and share and share < 1):
        return None
    if summary.control:
        return "control", cost_sums(_measured_usd(summary), 1 / share)
    return "routed", cost_sums(_measured_usd(summary), 1 / (1 - share))


def is_uncompared(decision: Decision) -> bool:
    return not decision.manual and cost_ratio(decision) is None


def changes_counts(summary: Summary, event: Event) -> bool:
    """Whether `session_counts` may differ after the event. A call in a turn under way leaves it as it is."""
    if not isinstance(event, Call):
        return not isinstance(event, Attempt | Signal | Rating | Fact)
    if event.cost_usd is None or event.turn > summary.turns or summary.closed:
        return True
    if day_of(event.at) not in summary.call_days:
        return True
    later = takewhile(lambda each: each.turn >= event.turn, reversed(summary.attempts.all))
    return any(each.said or each.reaction for each in later)


def reaction_key(attempt: AttemptState) -> str:
    return "outranked" if attempt.by("person") else attempt.reaction or ""


def saving_counts(day: str, call: Call, repriced: Repriced) -> Iterator[Count]:
    sums = {"compared_calls": 1, "compared_usd": call.cost_usd or 0, "reference_usd": repriced.usd}
    return ((name, day, route_key(repriced.reference), value) for name, value in sums.items())


def decision_counts(decision: Decision) -> Iterator[Count]:
    day = day_of(decision.at)
    yield from [("decisions", day, decision.reason, 1), ("model", day, decision.route.model, 1)]
    if is_uncompared(decision):
        yield "uncompared", day, "no_ratio" if decision.reference else "no_reference", 1
    if not decision.propensity:
        return
    routes = {Route(each.model, each.effort): each.propensity or 0.0 for each in decision.candidates}
    # A candidate with no effort of its own stands for its model at whatever effort was then applied.
    if decision.route not in routes:
        routes.pop(Route(decision.route.model), None)
    routes[decision.route] = decision.propensity
    models: defaultdict[str, float] = defaultdict(float)
    for route, propensity in routes.items():
        models[route.model] += propensity
    by_route = {route_key(route): propensity for route, propensity in routes.items()}
    for kind, chosen, offered in [
        ("model", decision.route.model, models),
        ("route", route_key(decision.route), by_route),
    ]:
        weight = 1 / offered[chosen]
        for name, value in {"free": 1, "weight": weight, "squared_weight": weight * weight}.items():
            yield f"{kind}_{name}", day, chosen, value
        for key, propensity in offered.items():
            yield from [(f"{kind}_offered", day, key, 1), (f"{kind}_propensity", day, key, propensity)]


def _measured_usd(summary: Summary) -> float | None:
    """Refreshes count in both arms, as does what they saved. A control stands for no routing, which needs no judge."""
    usd, judge = summary.spend.cost_usd, summary.own_spend.get("judge")
    return usd - judge.known_usd if usd and judge and summary.control else usd


def _turn_results(summary: Summary) -> Iterator[tuple[str, str, int]]:
    """Each day's number of turns with each result."""
    by_turn = summary.attempts.by_turn
    for day, (first, end) in zip(
        summary.turn_days, pairwise([*summary.turn_days.values(), summary.turns + 1]), strict=True
    ):
        alike = Counter(map(_KIND, filter(None, map(by_turn.get, range(first, end)))))
        yield from ((day, result_key(*kind), number) for kind, number in alike.items())
        yield day, "unchecked", end - first - alike.total()


def result_key(verdict: VerdictValue, reason: Reason, source: Source) -> str:
    return "no_change" if reason == "no_change" else Outcome("", 0, verdict, reason, source).result


def cost_sums(usd: float | None, weight: float) -> dict[str, float]:
    """Enough for a weighted mean and its variance."""
    if usd is None:
        return {"unknown": 1}
    return {
        "sessions": 1,
        "weight": weight,
        "squared_weight": weight**2,
        "usd": weight * usd,
        "squared_usd": weight * usd**2,
    }
