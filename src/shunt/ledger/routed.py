"""The calls of a session that the estimated saving compares, kept until a verdict says whether their work failed."""

from operator import add

from msgspec import Struct
from msgspec.structs import astuple, replace

from shunt.events import Call, Decision, Verdict
from shunt.ledger.spend import day_of
from shunt.pool import Usage


class Work(Struct, array_like=True):
    """The compared calls of one attempt on one day."""

    decision_id: str | None
    turn: int
    day: str
    provider: str
    model: str
    tokens: tuple[int, ...]
    """The fields of a Usage."""


class Routed(Struct, omit_defaults=True):
    model: str | None = None
    """The one that Shunt chose. None while the user has chosen."""
    cached_tokens: int = 0
    """What the provider's cache held after the latest main call."""
    earlier_tokens: int = 0
    """What it held when this turn began."""
    moved: bool = False
    """The session has given up its cache, and the new route has not been called yet."""
    unjudged: list[Work] = []

    def start_turn(self) -> None:
        self.earlier_tokens = self.cached_tokens

    def decide(self, decision: Decision) -> None:
        self.model = None if decision.manual else decision.route.model
        self.moved = bool(decision.context.cached_tokens)

    def add(self, call: Call) -> Usage | None:
        """Returns the tokens to reprice, if Shunt chose the call's model and real money of a known sum paid for it."""
        usage = call.usage
        if usage is None or call.kind == "title" or call.model != self.model:
            return None
        if call.kind == "main":
            self.cached_tokens = usage.cache_read_tokens + usage.cache_write_tokens
            if self.moved:
                self.moved, usage = False, _as_if_cached(usage, self.earlier_tokens)
        if call.subscription or call.cost_usd is None:
            return None
        work = Work(call.decision_id, call.turn, day_of(call.at), call.provider, call.model, astuple(usage))
        if self.unjudged and astuple(self.unjudged[-1])[:-1] == astuple(work)[:-1]:
            work.tokens = tuple(map(add, work.tokens, self.unjudged.pop().tokens))
        self.unjudged.append(work)
        return usage

    def take(self, verdict: Verdict) -> list[Work]:
        """The work that this verdict covers: its attempt's, and whatever came before that with no verdict."""
        end = 0
        for number, work in enumerate(self.unjudged, 1):
            if work.turn < verdict.turn or (work.decision_id, work.turn) == (verdict.decision_id, verdict.turn):
                end = number
        covered, self.unjudged = self.unjudged[:end], self.unjudged[end:]
        return covered


def _as_if_cached(usage: Usage, tokens: int) -> Usage:
    """One model, used throughout, would have read the earlier turns from its cache."""
    missed = max(0, tokens - usage.cache_read_tokens)
    written = min(missed, usage.cache_write_tokens)
    fresh = min(missed - written, usage.input_tokens)
    return replace(
        usage,
        input_tokens=usage.input_tokens - fresh,
        cache_read_tokens=usage.cache_read_tokens + written + fresh,
        cache_write_tokens=usage.cache_write_tokens - written,
        long_cache_write_tokens=max(0, usage.long_cache_write_tokens - written),
    )
