"""What one decision teaches: one outcome and one cost, each replaced when its later events say otherwise."""

from math import log

from msgspec import Struct

from shunt.events import Call, Signal, Verdict
from shunt.pool import Route
from shunt.routing.chances import ANY_TASK, ease_after_failure, evidence_of
from shunt.routing.effects import NOTHING, Belief, Evidence
from shunt.routing.experience import LOG_COST, LOG_COST_NOISE, SKILL, Experience
from shunt.routing.outcomes import Label, outcome, revised

RESCUE_COST_FACTOR = 1.2
"""A rescue gets the harder tasks and a cold cache."""
SIGNALLED_TURNS_KEPT = 4
_PASS = Label(0, passed=True, reason="no_regression", by_person=False)


class Lesson(Struct, array_like=True, gc=False):
    session_id: str
    repository: str
    model: str
    turn: int
    opening: Route | None
    """Where the router started this session. None when the user chose."""
    ease: Belief | None
    """For a rescue, what the failures before it say of its task."""
    clock: int = 0
    age: float = 0.0
    """The repository's count of decisions, and the age of its evidence, when this decision last did any work."""
    cost_usd: float | None = 0.0
    last_turn: int = 0
    last_turn_cost_usd: float | None = 0.0
    attempted_turn: int = -1
    passed_turns: int = 0
    """Before the latest one that has a verdict."""
    turn_share: float | None = None
    """Set once a rescue has cut a long session short: the share of one outcome that each turn stands for."""
    signalled_turns: tuple[int, ...] = ()
    labels: tuple[Label, ...] = ()
    taught_skill: Evidence | None = None
    taught_cost: Evidence | None = None

    def touch(self, experience: Experience) -> None:
        self.clock = experience.repositories[self.repository].decisions
        self.age = experience.age(self.repository, self.model).local

    def note_call(self, call: Call, experience: Experience) -> None:
        if call.fingerprint and call.model == self.model:
            experience.note_fingerprint(self.model, call.fingerprint)
        self.touch(experience)
        if call.ending in ("completed", "cancelled"):
            if call.turn > self.last_turn:
                self.last_turn, self.last_turn_cost_usd = call.turn, 0.0
            self.last_turn_cost_usd = _sum(self.last_turn_cost_usd, call.cost_usd)
            self.cost_usd = _sum(self.cost_usd, call.cost_usd)

    def note_signal(self, signal: Signal, experience: Experience) -> None:
        if signal.turn not in self.signalled_turns:
            self.signalled_turns = (*self.signalled_turns, signal.turn)[-SIGNALLED_TURNS_KEPT:]
            label = outcome(self.labels)
            if label and not label.passed and label.turn == signal.turn:
                self._teach_skill(experience)

    def note_verdict(self, verdict: Verdict, experience: Experience) -> None:
        is_attempt = verdict.source == "tests" and verdict.reason not in ("no_change", "not_armed")
        if is_attempt and verdict.turn > self.attempted_turn:
            judged, follow_up = verdict.verdict != "none", self.attempted_turn >= 0
            experience.note_attempt(self.repository, judged, follow_up)
            self.attempted_turn = verdict.turn
        before = outcome(self.labels)
        self.labels = revised(self.labels, verdict)
        if outcome(self.labels) != before:
            experience.count_verdict(self.repository, self.model, bool(self.labels) - bool(before))
            self.passed_turns += bool(before and before.passed and before.turn < verdict.turn)
            self._teach_skill(experience)
        self.teach_cost(experience)

    def teach_cost(self, experience: Experience) -> None:
        """The cost of a turn, so that a long conversation does not make its model look dear."""
        new = None
        if self.cost_usd and self.cost_usd > 0:
            turns = max(1, self.last_turn - self.turn + 1)
            weight = 1 / LOG_COST_NOISE**2
            log_cost = log(self.cost_usd) - log(turns * (RESCUE_COST_FACTOR if self.ease else 1))
            new = Evidence(weight, weight * log_cost, self.age)
        if new != self.taught_cost:
            now = experience.age(self.repository, self.model)
            old = self.taught_cost or NOTHING
            experience.log_costs.revise(self.repository, self.model, old, new or NOTHING, now, LOG_COST)
            self.taught_cost = new

    def note_rescued(self, experience: Experience) -> None:
        """A rescue makes a failure the last word, so a model would be judged by its worst turn and not by any."""
        if experience.has_long_sessions(self.repository):
            self.turn_share = 1 / max(experience.judged_turns(self.repository), self.passed_turns + 1)
            self._teach_skill(experience)

    def ease_for_rescuer(self, experience: Experience) -> Belief:
        return ease_after_failure(experience.rough_skill(self.repository, self.model), self.ease or ANY_TASK)

    def _teach_skill(self, experience: Experience) -> None:
        now = experience.age(self.repository, self.model)
        if self.taught_skill:
            experience.skills.revise(self.repository, self.model, self.taught_skill, NOTHING, now, SKILL)
            self.taught_skill = None
        if label := outcome(self.labels):
            self.taught_skill = self._evidence(label, experience.rough_skill(self.repository, self.model))
            experience.skills.revise(self.repository, self.model, NOTHING, self.taught_skill, now, SKILL)

    def _evidence(self, label: Label, skill: float) -> Evidence:
        # Turns after the rescued one are ordinary tasks again.
        ease = self.ease if self.ease and label.turn <= self.turn else ANY_TASK
        last = evidence_of(label, label.turn in self.signalled_turns, skill, ease, self.age)
        if self.turn_share is None or label.by_person:
            return last
        earlier = evidence_of(_PASS, False, skill, ANY_TASK, self.age)
        return Evidence(age=self.age).plus(last, self.turn_share).plus(earlier, self.turn_share * self.passed_turns)


def _sum(so_far: float | None, cost: float | None) -> float | None:
    """Part of a cost would pass for a low one."""
    return None if so_far is None or cost is None else so_far + cost
