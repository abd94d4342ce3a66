"""What a person says of a session: a verdict, a rating, or the fact of having seen the rating bar."""

from typing import Literal, TypeAlias

from shunt.attempts import Attempts, AttemptState
from shunt.errors import BadInput, NotFound
from shunt.events import Call, Event, Fact, Rating, RatingValue, Reason, Verdict, VerdictValue
from shunt.ledger.store import Ledger

Flag: TypeAlias = Literal["good", "bad", "clear"]

_VERDICTS: dict[Flag, tuple[VerdictValue, Reason]] = {
    "good": ("pass", "good"),
    "bad": ("fail", "bad"),
    "clear": ("none", "cleared"),
}


def flag(
    ledger: Ledger, session_id: str, value: Flag, now: float, turn: int | None = None, decision_id: str | None = None
) -> Verdict:
    """It falls on the latest of the attempts named that did some work, and `clear` takes back their latest flag."""
    with ledger.transaction():
        named = _attempts(_events(ledger, session_id), turn, decision_id)
        flagged = [each for each in named if each.by("person")]
        attempt = flagged[-1] if value == "clear" and flagged else flag_target(named)
        outcome, reason = _VERDICTS[value]
        verdict = Verdict(
            session_id=session_id,
            at=now,
            decision_id=attempt.decision_id,
            turn=attempt.turn,
            verdict=outcome,
            reason=reason,
            source="person",
        )
        ledger.append(verdict)
    return verdict


def rate(
    ledger: Ledger,
    session_id: str,
    rating: RatingValue | None,
    now: float,
    turn: int | None = None,
    message_id: str | None = None,
    decision_id: str | None = None,
) -> Rating:
    """Rates one reply, or else a turn (the latest by default) under its last decision. None withdraws."""
    with ledger.transaction():
        events = _events(ledger, session_id)
        if message_id is None:
            decision_id, turn = _attempt(events, turn, decision_id)
        else:
            decision_id, turn = _attempt_of_message(events, message_id)
        event = Rating(
            session_id=session_id, at=now, decision_id=decision_id, turn=turn, rating=rating, message_id=message_id
        )
        ledger.append(event)
    return event


def expose(ledger: Ledger, session_id: str, decision_id: str, turn: int, now: float) -> Fact:
    """The first exposure stands, so a repeat writes nothing and returns that one."""
    with ledger.transaction():
        events = _events(ledger, session_id)
        attempt = _attempt(events, turn, decision_id)
        for event in events:
            if isinstance(event, Fact) and event.fact == "exposed" and (event.decision_id, event.turn) == attempt:
                return event
        fact = Fact(session_id=session_id, at=now, decision_id=decision_id, turn=turn, fact="exposed")
        ledger.append(fact)
    return fact


def flag_target(attempts: list[AttemptState]) -> AttemptState:
    """The one that a new flag falls on."""
    return next((each for each in reversed(attempts) if each.did_work), attempts[-1])


def _events(ledger: Ledger, session_id: str) -> list[Event]:
    if events := ledger.session_events(session_id):
        return events
    raise NotFound(f"There is no session {session_id!r}. Run `shunt sessions` to list them.")


def _attempt(events: list[Event], turn: int | None, decision_id: str | None) -> tuple[str, int]:
    latest = _attempts(events, turn, decision_id)[-1]
    return latest.decision_id, latest.turn


def _attempts(events: list[Event], turn: int | None, decision_id: str | None) -> list[AttemptState]:
    attempts = Attempts.of(events).all
    session_id = events[0].session_id
    if not attempts:
        raise BadInput(f"Session {session_id} has no decision yet. Give feedback once the agent has taken a turn.")
    matching = [each for each in attempts if decision_id in (None, each.decision_id) and turn in (None, each.turn)]
    if not matching:
        named = {"turn": turn, "decision": decision_id}
        missing = " under ".join(f"{name} {value}" for name, value in named.items() if value is not None)
        raise NotFound(f"Session {session_id} has no {missing}. Run `shunt explain {session_id}` to see its turns.")
    return matching


def _attempt_of_message(events: list[Event], message_id: str) -> tuple[str, int]:
    for event in events:
        if isinstance(event, Call) and event.message_id == message_id and event.decision_id:
            return event.decision_id, event.turn
    raise NotFound(f"Session {events[0].session_id} has no reply {message_id!r}. Give the id that the reply carried.")
