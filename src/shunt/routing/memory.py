"""All that the router keeps of the ledger. Each event takes constant time, and the size does not grow with the log."""

from msgspec import Struct, field

from shunt.events import BENCH_PREFIX, Call, Decision, Event, Verdict
from shunt.pool import Route
from shunt.routing import collapse
from shunt.routing.escalation import Escalation
from shunt.routing.settings import EscalationSettings

MAX_DECISIONS = 5000
"""A verdict that arrives after this many newer decisions is no longer learned from."""
NO_REPOSITORY = ""


class Remembered(Struct, array_like=True, gc=False):
    repository: str
    opening: Route | None
    clock: int


class Memory(Struct):
    settings: EscalationSettings
    decisions: dict[str, Remembered] = {}
    escalations: dict[str, Escalation] = {}
    choices: list[str] = field(default_factory=list)

    def observe(self, event: Event) -> None:
        if event.session_id.startswith(BENCH_PREFIX):
            return
        if isinstance(event, Decision):
            self._decision(event)
        elif isinstance(event, Call) and (known := self.decisions.get(event.decision_id or "")):
            known.clock = self.escalations[known.repository].decisions
        elif isinstance(event, Verdict) and (known := self.decisions.get(event.decision_id)):
            self.escalations[known.repository].note_verdict(event, known.clock, known.opening, self.settings)

    def _decision(self, event: Decision) -> None:
        repository = event.context.repository or NO_REPOSITORY
        escalation = self.escalations.setdefault(repository, Escalation())
        escalation.note_decision(event.route if event.reason == "escalation" else None, self.settings)
        previous = self.decisions.get(event.previous_id or "")
        opening = previous.opening if previous and event.reason != "escalation" else event.route
        self.decisions[event.decision_id] = Remembered(
            repository, None if event.manual else opening, escalation.decisions
        )
        if len(self.decisions) > MAX_DECISIONS:
            del self.decisions[next(iter(self.decisions))]
        if event.previous_id is None and not event.manual:
            self.choices.append(event.route.model)
            del self.choices[: -collapse.WINDOW]
