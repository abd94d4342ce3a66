"""What a session's calls would have cost on the reference, by the ratio that each decision recorded."""

import math
from typing import NamedTuple

from msgspec import Struct

from shunt.attempts import Attempts
from shunt.events import Call, Decision
from shunt.ledger.spend import day_of
from shunt.pool import Route, Usage


class Repriced(NamedTuple):
    reference: Route
    usd: float
    """The estimated cost of a call on the reference."""


class Lost(NamedTuple):
    """Work on a cheaper route that failed or was reverted, and so saved nothing."""

    decision_id: str
    turn: int
    day: str
    reference: Route
    usd: float


class _Terms(Struct, array_like=True):
    model: str
    reference: Route
    ratio: float
    extra_turn: int | None = None
    """The turn that it rescued after the reference, or a dearer route, had already been paid for it."""


class Repricing(Struct, omit_defaults=True):
    terms: dict[str, _Terms] = {}
    """By decision, for those that can be compared."""
    cached_tokens: int = 0
    """What the provider's cache held after the latest main call."""
    earlier_tokens: int = 0
    """What it held when this turn began."""
    moved: bool = False
    """The session has given up its cache, and the new route has not been called yet."""
    paid_in_full: int | None = None
    """The latest turn that was worked on by a route no cheaper than the reference."""
    cheaper: list[tuple[str, int, str, float]] = []
    """What saves nothing if it is lost: a cheaper route's decision, turn and day, and its cost on the reference."""

    def start_turn(self) -> None:
        self.earlier_tokens = self.cached_tokens

    def decide(self, decision: Decision, *, moved: bool) -> None:
        self.moved = (moved or self.moved) and bool(decision.context.cached_tokens)
        if not decision.manual and decision.reference and (ratio := cost_ratio(decision)):
            extra_turn = self.paid_in_full if decision.reason == "rescue" else None
            self.terms[decision.decision_id] = _Terms(decision.route.model, decision.reference, ratio, extra_turn)

    def add(self, call: Call) -> Repriced | None:
        """None unless Shunt chose the call's model, and real money of a known sum paid for it."""
        lost_share = self._follow_cache(call.usage) if call.kind == "main" and call.usage else 0.0
        terms = self.terms.get(call.decision_id or "")
        if not call.decision_id or not terms or call.kind == "title" or call.model != terms.model:
            return None
        if call.subscription or call.cost_usd is None:
            return None
        usd = 0.0 if call.turn == terms.extra_turn else call.cost_usd * (1 - lost_share) * terms.ratio
        if terms.ratio > 1:
            self._keep((call.decision_id, call.turn, day_of(call.at)), usd)
        elif call.kind == "main":
            self.paid_in_full = call.turn
        return Repriced(terms.reference, usd)

    def failed(self, attempts: Attempts) -> list[Lost]:
        """An attempt with no verdict shares that of the next, with which it was tested."""
        failed, fails = set(), False
        for attempt in reversed(attempts.all if self.cheaper else []):
            if (outcome := attempt.outcome) and outcome.reason != "superseded":
                fails = outcome.verdict == "fail"
            if fails or (attempt.reaction == "reverted" and not attempt.by("person")):
                failed.add((attempt.decision_id, attempt.turn))
        return [
            Lost(decision_id, turn, day, self.terms[decision_id].reference, usd)
            for decision_id, turn, day, usd in (self.cheaper if failed else ())
            if (decision_id, turn) in failed
        ]

    def _follow_cache(self, usage: Usage) -> float:
        """The share of a main call's tokens that one route, used throughout, would have read from its cache."""
        moved, self.moved = self.moved, False
        self.cached_tokens = usage.cache_read_tokens + usage.cache_write_tokens
        missed = min(self.earlier_tokens, usage.prompt_tokens) - usage.cache_read_tokens
        return missed / (usage.prompt_tokens + usage.output_tokens) if moved and missed > 0 else 0.0

    def _keep(self, key: tuple[str, int, str], usd: float) -> None:
        if self.cheaper and self.cheaper[-1][:3] == key:
            usd += self.cheaper.pop()[3]
        self.cheaper.append((*key, usd))


def cost_ratio(decision: Decision) -> float | None:
    """The reference's cost over this route's. None when the decision did not record both."""
    if decision.reference is None:
        return None
    ratio = 1.0 if decision.route == decision.reference else decision.reference_cost_ratio
    return ratio if ratio and 0 < ratio < math.inf else None
