"""All that the router keeps of the ledger. Each event takes constant time, and the size does not grow with the log."""

from msgspec import Struct, field

from shunt.events import BENCH_PREFIX, Call, Decision, Event, SessionClosed, Signal, Verdict
from shunt.routing import collapse
from shunt.routing.escalation import Escalation
from shunt.routing.experience import Experience
from shunt.routing.lessons import Lesson
from shunt.routing.settings import EscalationSettings

MAX_LESSONS = 5000
"""A verdict that arrives after this many newer decisions is no longer learned from."""
NO_REPOSITORY = ""


class Memory(Struct):
    settings: EscalationSettings
    experience: Experience = field(default_factory=Experience)
    lessons: dict[str, Lesson] = {}
    """By decision, oldest first."""
    latest: dict[str, str] = {}
    """Each session's latest decision."""
    escalations: dict[str, Escalation] = {}
    last_failed: dict[str, str] = {}
    """For each repository, the decision that got its latest `fail`. A rescue is asked for right after one."""
    choices: list[str] = []
    """The models that the last live AUTO sessions opened on."""

    def observe(self, event: Event) -> None:
        match event:
            case Call() if lesson := self.lessons.get(event.decision_id or ""):
                lesson.note_call(event, self.experience)
            case Decision():
                self._decision(event)
            case Signal() if lesson := self.lessons.get(event.decision_id):
                lesson.note_signal(event, self.experience)
            case Verdict() if lesson := self.lessons.get(event.decision_id):
                lesson.note_verdict(event, self.experience)
                if _is_live(event):
                    self.escalations[lesson.repository].note_verdict(event, lesson.clock, lesson.opening, self.settings)
                    if event.verdict == "fail":
                        self.last_failed[lesson.repository] = event.decision_id
                else:
                    # An imported outcome is final, and must not push the user's own decisions out.
                    self._forget(event.decision_id)
            case SessionClosed() if decision_id := self.latest.get(event.session_id):
                self.lessons[decision_id].teach_cost(self.experience)

    def cost_of_failure(self, repository: str, model: str) -> float | None:
        lesson = self.lessons.get(self.last_failed.get(repository, ""))
        return lesson.last_turn_cost_usd if lesson and lesson.model == model else None

    def _decision(self, event: Decision) -> None:
        repository = event.context.repository or NO_REPOSITORY
        self._remember(event, repository)
        if not _is_live(event):
            return
        escalation = self.escalations.setdefault(repository, Escalation())
        escalation.note_decision(event.route if event.reason == "escalation" else None, self.settings)
        if event.previous_id is None and not event.manual:
            self.choices.append(event.route.model)
            del self.choices[: -collapse.WINDOW]

    def _remember(self, event: Decision, repository: str) -> None:
        previous = self.lessons.get(event.previous_id or "")
        opening = previous.opening if previous and event.reason != "escalation" else event.route
        rescued = previous if event.reason == "rescue" else None
        lesson = Lesson(
            session_id=event.session_id,
            repository=repository,
            model=event.route.model,
            turn=event.turn,
            opening=None if event.manual else opening,
            ease=rescued.ease_for_rescuer(self.experience) if rescued else None,
        )
        if rescued:
            rescued.note_rescued(self.experience)
        self.experience.note_decision(repository, lesson.model, _is_live(event))
        lesson.touch(self.experience)
        if event.decision_id in self.lessons:
            self._forget(event.decision_id)
        self.lessons[event.decision_id] = lesson
        self.latest[event.session_id] = event.decision_id
        if len(self.lessons) > MAX_LESSONS:
            self._forget(next(iter(self.lessons)))

    def _forget(self, decision_id: str) -> None:
        session_id = self.lessons.pop(decision_id).session_id
        if self.latest.get(session_id) == decision_id:
            del self.latest[session_id]


def _is_live(event: Event) -> bool:
    return not event.session_id.startswith(BENCH_PREFIX)
