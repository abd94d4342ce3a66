"""Where a repository stands on a pool's ladder, and what that means for its next session."""

from msgspec import Struct

from shunt.pool import Route
from shunt.routing.escalation import Escalation, Window
from shunt.routing.strategy import Strategy


class FailureView(Struct, frozen=True):
    session_id: str
    turn: int
    failures: tuple[str, ...]
    """Test ids, or `flag bad`."""
    decisions_ago: int
    """Only the decision that opens a session counts."""
    counts: bool
    why_not: str | None


class LadderView(Struct, frozen=True):
    rungs: list[Route]
    rung: int
    """The index in `rungs` that escalation has lifted the repository to."""
    resets_in: int | None
    """The sessions without a recurrence that would end the lift."""
    window: list[FailureView]
    recurring: tuple[str, ...]
    held_back: str | None
    """Why a recurring failure lifts nothing."""
    next_rung: int
    """The lowest rung that the next session may open on."""

    @property
    def due(self) -> bool:
        return self.next_rung > self.rung


def view_ladder(escalation: Escalation, strategy: Strategy, *, off: str | None, guard: bool) -> LadderView:
    """`off` says why escalation does not apply at all."""
    settings, rungs = strategy.memory.settings, strategy.rungs()
    window = escalation.read(settings)
    top = len(rungs) - 1
    rung, resets_in = 0, None
    if window.lift and not off:
        # Another agent's pool does not hold the lifted route, but the number of lifts carries over.
        lifted = strategy.position(window.lift.route, rungs)
        rung = min(window.lift.rung, top) if lifted is None else lifted
        resets_in = window.lift.clock + settings.stale_window - escalation.sessions
    next_rung, held_back = rung, None
    if window.recurring:
        held_back = off or _held_back(at_top=rung == top, guard=guard)
        if not held_back:
            openings = [turn.opening for turn in window.evidence if turn.opening]
            failed_on = max((strategy.position(route, rungs) or 0 for route in openings), default=0)
            next_rung = min(max(rung, failed_on) + 1, top)
    return LadderView(rungs, rung, resets_in, _failures(window, escalation), window.recurring, held_back, next_rung)


def _held_back(*, at_top: bool, guard: bool) -> str | None:
    if at_top:
        return "there is no stronger route"
    return "the most expensive model already gets nearly every session" if guard else None


def _failures(window: Window, escalation: Escalation) -> list[FailureView]:
    return [
        FailureView(
            session_id=each.turn.session_id,
            turn=each.turn.turn,
            failures=each.failures,
            decisions_ago=escalation.sessions - each.turn.clock,
            counts=each.discounted is None,
            why_not=each.discounted,
        )
        for each in window.occurrences
    ]
