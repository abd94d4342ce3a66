"""All that the router keeps of the ledger. Its size does not grow with the log, nor the time that an event takes."""

from msgspec import Struct, field

from shunt.events import (
    BENCH_PREFIX,
    CALIBRATION_PREFIX,
    Call,
    Decision,
    Depth,
    Event,
    Grade,
    Reaction,
    SessionClosed,
    Signal,
    Verdict,
)
from shunt.pool import Route
from shunt.routing import collapse
from shunt.routing.calibration import Calibration, Run
from shunt.routing.chances import handicap, ladder_chance
from shunt.routing.collapse import Opening
from shunt.routing.escalation import Escalation
from shunt.routing.experience import ME, NO_REPOSITORY, Experience
from shunt.routing.lessons import Lesson
from shunt.routing.losses import Losses
from shunt.routing.settings import EscalationSettings

MAX_LESSONS = 5000
"""A verdict that arrives after this many newer decisions is no longer learned from."""
MAX_RUNS = 200
"""Of calibration runs with no grade. One can get it after its session has closed, and others never do."""
USUAL_HANDICAP = 0.37
"""Measured: a stronger model's pass rate falls from 77% to 40% on what a weaker one failed."""
_FORCED = ("rescue", "failover", "overflow", "asked", "reverted", "plan_mode", "returned")
"""These moves are not the router's own choice of where work starts."""


class Lessons(Struct):
    by_decision: dict[str, Lesson] = {}
    """Oldest first."""
    latest: dict[str, str] = {}
    """Each session's latest decision."""

    def get(self, decision_id: str | None) -> Lesson | None:
        return self.by_decision.get(decision_id or "")

    def latest_of(self, session_id: str | None) -> Lesson | None:
        return self.get(self.latest.get(session_id or ""))

    def add(self, decision_id: str, lesson: Lesson) -> None:
        if decision_id in self.by_decision:
            self.forget(decision_id)
        self.by_decision[decision_id] = lesson
        self.latest[lesson.session_id] = decision_id
        if len(self.by_decision) > MAX_LESSONS:
            self.forget(next(iter(self.by_decision)))

    def forget(self, decision_id: str) -> None:
        session_id = self.by_decision.pop(decision_id).session_id
        if self.latest.get(session_id) == decision_id:
            del self.latest[session_id]


class Memory(Struct):
    settings: EscalationSettings
    clones: dict[str, str] = {}
    experience: Experience = field(default_factory=Experience)
    own: Lessons = field(default_factory=Lessons)
    teammates: Lessons = field(default_factory=Lessons)
    """Kept apart, so that a large team does not push out the decisions that this user may still flag."""
    escalations: dict[str, Escalation] = {}
    losses: dict[str, Losses] = {}
    openings: list[Opening] = []
    """Of the last live AUTO sessions."""
    runs: dict[str, Run] = {}
    """By decision, oldest first."""

    def observe(self, event: Event, member: str) -> None:
        if event.session_id.startswith(CALIBRATION_PREFIX):
            self._calibrate(event, member)
            return
        lessons = self.own if member == ME else self.teammates
        match event:
            case Call() if lesson := lessons.get(event.decision_id):
                lesson.note_call(event, self.experience)
            case Decision() if member == ME:
                self._decision(event)
            case Decision():
                self._remember(lessons, event, member)
            case Signal() if lesson := lessons.get(event.decision_id):
                lesson.note_signal(event, self.experience)
            case Verdict() if lesson := lessons.get(event.decision_id):
                lesson.note_verdict(event, self.experience)
                if lesson.imported:
                    # An imported outcome is final, and must not push the user's own decisions out.
                    lessons.forget(event.decision_id)
                elif lesson.is_own:
                    self.escalations[lesson.repository].note_verdict(event, lesson.clock, lesson.opening, self.settings)
            case Reaction() if lesson := lessons.get(event.decision_id):
                lesson.note_reaction(event, self.experience)
            case SessionClosed() if lesson := lessons.latest_of(event.session_id):
                lesson.teach_cost(self.experience)

    def known_as(self, repository: str | None) -> str:
        return self.clones.get(repository, repository) if repository else NO_REPOSITORY

    def allowance(self, repository: str, session_id: str | None, tolerance: float) -> float:
        return self.losses.get(repository, Losses()).allowance(session_id, tolerance)

    def is_control(self, session_id: str | None) -> bool:
        latest = self.own.latest_of(session_id)
        return latest is not None and latest.control

    def set_aside(self, repository: str) -> list[Route]:
        history = self.experience.repository(repository)
        return history.reverts.set_aside(history.sessions, self.settings.stale_window)

    def _calibrate(self, event: Event, member: str) -> None:
        match event:
            case Decision():
                self.runs[event.decision_id] = Run(self.known_as(event.context.repository), event.route, member)
                if len(self.runs) > MAX_RUNS:
                    del self.runs[next(iter(self.runs))]
            case Call() if run := self.runs.get(event.decision_id or ""):
                run.note_call(event)
            case Grade() if run := self.runs.pop(event.decision_id, None):
                experience, model = self.experience, run.route.model
                experience.note_decision(run.repository, model, opened_by=None)
                if run.fingerprint:
                    experience.note_fingerprint(model, run.fingerprint)
                calibration = experience.calibrations.setdefault(run.repository, Calibration())
                calibration.note_grade(event, run, experience.age(run.repository, model).local)

    def _decision(self, event: Decision) -> None:
        repository, opens = self.known_as(event.context.repository), _opens(event)
        live = not event.session_id.startswith(BENCH_PREFIX)
        if opens and not event.manual:
            self._note_opening(event)
        if live and not event.manual and (opens or event.reason not in _FORCED):
            self._note_loss(event, repository)
        self._remember(self.own, event, ME)
        if live:
            escalation = self.escalations.setdefault(repository, Escalation())
            escalation.note_decision(event.route if event.reason == "escalation" else None, opens, self.settings)

    def _note_opening(self, event: Decision) -> None:
        compared = event.reason in ("reference", "control") or event.control_share is not None
        self.openings.append(Opening(event.route.model, compared))
        del self.openings[: -collapse.WINDOW]

    def _note_loss(self, event: Decision, repository: str) -> None:
        reference, own = _chance(event, event.reference), _chance(event, event.route)
        if reference is not None and own is not None:
            rescuers = [chance for route in event.ladder[1:] if (chance := _chance(event, route))]
            catch = self.experience.catch(repository, event.context) if event.context.can_rescue else 0.0
            # An expected gain pays for no later loss.
            loss = max(0.0, reference - ladder_chance([own, *rescuers], catch))
            if loss or event.previous_id is None:
                self.losses.setdefault(repository, Losses()).note(event.session_id, loss)

    def _remember(self, lessons: Lessons, event: Decision, member: str) -> None:
        repository, previous = self.known_as(event.context.repository), lessons.get(event.previous_id)
        if previous and event.turn > previous.last_turn:
            # One that is left in the middle of a turn has paid for only a part of it.
            previous.teach_cost(self.experience)
        opening = previous.opening if previous and event.reason in (*_FORCED, "depth") else event.route
        lesson = Lesson(
            session_id=event.session_id,
            repository=repository,
            route=event.route,
            turn=event.turn,
            opening=None if event.manual else opening,
            handicap=_handicap(event, previous.route) if previous and event.reason == "rescue" else None,
            depth=_depth(event),
            is_own=member == ME,
            control=previous.control if previous else event.reason == "control",
            moved_tokens=event.context.cached_tokens,
            earlier_turns=previous.turns_so_far if previous else {},
        )
        self.experience.note_decision(repository, event.route.model, member if _opens(event) else None)
        lesson.touch(self.experience)
        lessons.add(event.decision_id, lesson)


def _opens(decision: Decision) -> bool:
    return decision.previous_id is None and not decision.session_id.startswith(BENCH_PREFIX)


def _depth(decision: Decision) -> Depth:
    return decision.allocation.judged_depth or "baseline"


def _handicap(rescue: Decision, failed: Route) -> float:
    before, after = _chance(rescue, failed), _chance(rescue, rescue.route)
    return USUAL_HANDICAP if before is None or after is None else handicap(before, after)


def _chance(decision: Decision, route: Route | None) -> float | None:
    """As the decision recorded it. A model that lists no efforts has one candidate, whatever effort it is sent."""
    own = {each.effort: each.chance for each in decision.candidates if route and each.model == route.model}
    return own.get(route.effort, own.get(None)) if route else None
