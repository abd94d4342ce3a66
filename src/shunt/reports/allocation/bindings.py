"""Each reply with its turn and decision: one at a time as a label, or all as allocation-feedback.jsonl."""

from collections.abc import Iterator

from msgspec.structs import asdict

from shunt.errors import NotFound
from shunt.events import Call, RatingValue
from shunt.ledger.allocation import sessions_changed
from shunt.ledger.store import Ledger
from shunt.reports.allocation.rows import Binding, FactRow, FeedbackRow, Row, Snapshot
from shunt.reports.allocation.turns import SessionTurns, Unit


class Label(Binding, kw_only=True):
    """`feedback` is this reply's own rating."""

    manual: bool
    decision_feedback: RatingValue | None
    """The rating that stands for the whole turn under this decision."""


def label(ledger: Ledger, session_id: str, message_id: str) -> Label:
    session = SessionTurns(ledger.session_events(session_id))
    for unit in session.units.values():
        for reply in unit.replies:
            if reply.message_id == message_id:
                binding = _binding(unit, reply, _snapshot(session, unit))
                binding.feedback = None
                for rated, rating, at in unit.rating_events():
                    if rated == message_id:
                        binding.feedback, binding.feedback_at = rating, _ms(at)
                standing, _ = unit.standing_rating()
                return Label(**asdict(binding), manual=unit.decision.manual, decision_feedback=standing)
    raise NotFound(f"Session {session_id} has no reply {message_id!r}. Give the id that the reply carried.")


def allocation_rows(ledger: Ledger) -> Iterator[Row]:
    """The decisions that the report counts, session by session."""
    for events, _ in sessions_changed(ledger):
        session = SessionTurns(events)
        for unit in session.worked():
            if not unit.decision.manual:
                yield from _rows(unit, _snapshot(session, unit))


def _rows(unit: Unit, snapshot: Snapshot) -> Iterator[Row]:
    session_id = unit.decision.session_id
    # A reader takes the decision's model from its first binding, which must not be a sub-agent's.
    if not unit.main_replies:
        depth = unit.decision.allocation.depth
        yield Binding(session_id, unit.last_message_id, unit.number, depth, *unit.sent, snapshot)
    for reply in sorted(unit.replies, key=lambda reply: reply.kind != "main"):
        yield _binding(unit, reply, snapshot)
    for message_id, rating, at in unit.rating_events():
        yield FeedbackRow(session_id, message_id, unit.number, _ms(at), rating)
    for fact in unit.facts.values():
        yield FactRow(session_id, unit.number, fact.fact, _ms(fact.at))


def _binding(unit: Unit, reply: Call, snapshot: Snapshot) -> Binding:
    return Binding(
        session_id=reply.session_id,
        message_id=str(reply.message_id),
        decision_id=unit.number,
        depth=unit.decision.allocation.depth,
        model=reply.model,
        effort=reply.effort,
        snapshot=snapshot,
        bound_at=_ms(reply.at + reply.latency_ms / 1000),
    )


def _snapshot(session: SessionTurns, unit: Unit) -> Snapshot:
    decision, allocation = unit.decision, unit.decision.allocation
    return Snapshot(
        decided_at=_ms(decision.at),
        applied_at=_ms(unit.applied_at),
        ms=round(allocation.judge_ms or 0),
        request_seq=session.first_request.get(decision.decision_id, 0),
        decision_provider=allocation.judge_provider or "shunt",
        decision_model=allocation.judge_model or decision.strategy,
        provider=decision.provider,
        strategy=allocation.family,
        confidence=allocation.certainty,
        probabilities=dict(allocation.probabilities) if allocation.probabilities else None,
        request_turn=unit.turn,
    )


def _ms(seconds: float) -> int:
    return round(seconds * 1000)
