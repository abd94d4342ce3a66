"""Closes a session whose process is gone."""

from shunt.events import Call, SessionClosed, SessionOpened, Verdict
from shunt.ledger.store import Ledger

_UNDERTAKER = "undertaker"


def close_orphan(ledger: Ledger, session_id: str, now: float) -> bool:
    """False when a living process owns it. The tree may have moved on since, so its last turn gets no verdict."""
    with ledger.transaction():
        if not ledger.claim(session_id, _UNDERTAKER, now, 1):
            return False
        ledger.release(session_id, _UNDERTAKER)
        events = ledger.session_events(session_id)
        marks = [event for event in events if isinstance(event, SessionOpened | SessionClosed)]
        if not marks or isinstance(marks[-1], SessionClosed):
            return True
        steps = [
            event
            for event in events
            if (isinstance(event, Call) and event.kind == "main")
            or (isinstance(event, Verdict) and event.source == "tests")
        ]
        if steps and isinstance(last := steps[-1], Call) and last.decision_id:
            ledger.append(
                Verdict(
                    session_id=session_id,
                    at=now,
                    decision_id=last.decision_id,
                    turn=last.turn,
                    verdict="none",
                    reason="interrupted",
                    source="tests",
                    detail="Shunt stopped before it could verify this turn.",
                )
            )
        ledger.append(SessionClosed(session_id=session_id, at=now, reason="abandoned"))
    return True
