"""What each event of a session adds to the team's totals. It holds only numbers, routes and times."""

from collections.abc import Iterable, Iterator, Mapping
from random import Random
from typing import Literal, NamedTuple, TypeAlias

from msgspec.structs import asdict

from shunt.events import Call, Decision, Event
from shunt.ledger.rollups import arm_of, changes_counts, is_uncompared, reaction_key, result_key
from shunt.ledger.saving import Repriced
from shunt.ledger.spend import Spend
from shunt.ledger.summary import Summary
from shunt.pool import Route

Kind: TypeAlias = Literal["work", "refresh", "judge", "calibration", "routed", "control"]
"""The last two are the groups of the measured cost ratio. They repeat what the others hold."""


class Place(NamedTuple):
    at: float
    kind: Kind
    route: Route
    reference: Route | None = None


Sums: TypeAlias = dict[Place, dict[str, float]]
_Amount: TypeAlias = tuple[Place, Mapping[str, float]]
_Amounts: TypeAlias = Iterator[_Amount]


class Tally:
    """A later event can take back what an earlier one added, as a flag does with a turn's result."""

    def __init__(self, first: Event) -> None:
        self._summary = Summary.before(0, first)
        self._opening: Decision | None = None
        self._routes: dict[str, Route] = {}
        """By decision: as its first main call was served."""
        self._called: set[str] = set()
        self._turns: dict[int, tuple[float, str | None]] = {}
        """When each began, and under which decision."""
        self._counted: Sums = {}

    def add(self, event: Event) -> Sums:
        recount, repriced = self._apply(event)
        amounts = list(self._own_amounts(event, repriced))
        if recount:
            amounts += [(place, {name: -n for name, n in sums.items()}) for place, sums in self._counted.items()]
            self._counted = _added(self._standing())
            amounts += self._counted.items()
        return _added(amounts)

    def add_sent(self, events: list[Event]) -> None:
        """Catches up on events that the team already has."""
        for event in events:
            self._apply(event)
        self._counted = _added(self._standing())

    def _apply(self, event: Event) -> tuple[bool, Repriced | None]:
        summary = self._summary
        recount = changes_counts(summary, event)
        repriced = summary.apply(0, event)
        match event:
            case Decision():
                self._opening = self._opening or event
                self._routes[event.decision_id] = event.route
            case Call(kind="main", decision_id=str(decision_id)) if decision_id not in self._called:
                self._called.add(decision_id)
                self._routes[decision_id], recount = Route(event.model, event.effort), True
        if summary.turns:
            self._turns.setdefault(summary.turns, (event.at, next(reversed(self._routes), None)))
        return recount, repriced

    def _own_amounts(self, event: Event, repriced: Repriced | None) -> _Amounts:
        is_calibration = self._summary.origin == "calibration"
        if isinstance(event, Decision) and not is_calibration and is_uncompared(event):
            yield Place(event.at, "work", event.route), {"uncompared": 1}
        if not isinstance(event, Call):
            return
        spend, route = Spend(), Route(event.model, event.effort)
        spend.add(event)
        if is_calibration:
            yield Place(event.at, "calibration", route), asdict(spend)
            return
        kind: Kind = "refresh" if event.kind == "refresh" else "judge" if event.kind == "judge" else "work"
        place = Place(event.at, kind, route, repriced.reference if repriced else None)
        yield place, asdict(spend)
        if repriced:
            yield place, {"compared_calls": 1, "compared_usd": event.cost_usd or 0, "reference_usd": repriced.usd}
        if event.saved_usd and not event.subscription:
            yield place, {"refresh_saved_usd": event.saved_usd}

    def _standing(self) -> _Amounts:
        summary = self._summary
        if summary.origin == "calibration":
            return
        by_turn, arm = summary.attempts.by_turn, arm_of(summary)
        drawn = Place(summary.opened_at, arm[0], self._route_drawn()) if arm else None
        if drawn and arm:
            yield drawn, arm[1]
        for turn, (_, decision_id) in self._turns.items():
            outcome = by_turn.get(turn)
            result = result_key(outcome.verdict, outcome.reason, outcome.source) if outcome else "unchecked"
            yield self._place(outcome.decision_id if outcome else decision_id, turn), {result: 1}
            if drawn:
                yield drawn, {result: 1}
        for outcome in summary.attempts.outcomes:
            if outcome.verdict == "fail" and outcome is not by_turn[outcome.turn]:
                yield self._place(outcome.decision_id, outcome.turn), {"handed_on": 1}
        for attempt in summary.attempts.reacted:
            yield self._place(attempt.decision_id, attempt.turn), {reaction_key(attempt): 1}
        for lost in summary.repricing.failed(summary.attempts):
            place = self._place(lost.decision_id, lost.turn)._replace(reference=lost.reference)
            yield place, {"failed_reference_usd": lost.usd}

    def _place(self, decision_id: str | None, turn: int) -> Place:
        at = self._turns[turn][0] if turn in self._turns else self._summary.opened_at
        return Place(at, "work", self._routes.get(decision_id or "", Route("")))

    def _route_drawn(self) -> Route:
        """A control is set against the route that it would have had, drawn again with the odds that it recorded."""
        assert self._opening
        opening, served = self._opening, self._routes[self._opening.decision_id]
        if not self._summary.control:
            return served
        others = [c for c in opening.candidates if c.propensity and Route(c.model, c.effort) != opening.route]
        if not others:
            return served
        drawn = Random(opening.decision_id).choices(others, [each.propensity or 0 for each in others])[0]
        return Route(drawn.model, drawn.effort or served.effort)


def _added(amounts: Iterable[_Amount]) -> Sums:
    """Without what comes to nothing."""
    total: Sums = {}
    for place, sums in amounts:
        here = total.setdefault(place, {})
        for name, amount in sums.items():
            if left := here.pop(name, 0) + amount:
                here[name] = left
    return {place: sums for place, sums in total.items() if sums}
