"""What one decision teaches of its route's skill and cost. Each is replaced when later events say otherwise."""

from math import log

from msgspec import Struct, field

from shunt.attempts import Attempts, AttemptState, Outcome
from shunt.events import BENCH_PREFIX, Call, Depth, Reaction, Signal, Verdict
from shunt.pool import Route, Usage
from shunt.routing.chances import evidence_of
from shunt.routing.effects import NOTHING, Evidence
from shunt.routing.experience import (
    LOG_COST,
    LOG_COST_AT_DEPTH,
    LOG_COST_NOISE,
    SKILL,
    SKILL_AT_DEPTH,
    Experience,
    Teacher,
)
from shunt.routing.reverts import Revert

# All assumed.
RESCUE_COST_FACTOR = 1.2
"""A rescue gets the harder tasks."""
CACHE_WRITE_PRICE, CACHE_READ_PRICE, OUTPUT_PRICE = 1.25, 0.1, 5.0
"""Usual multiples of the input price."""
SIGNAL_WEIGHT = 1.25
"""For a failure whose turn also showed trouble on the wire."""
SIGNALLED_TURNS_KEPT = 4
MAX_TESTED_TURNS = 4
"""The turns of one session are alike, so beyond this many on one route, its test results and reactions add little."""


class Lesson(Struct, array_like=True, gc=False):
    session_id: str
    repository: str
    route: Route
    """As it was served: where the decision left the effort to the agent, with the effort of its first call."""
    turn: int
    opening: Route | None
    """Where the router started this session. None when the user chose."""
    handicap: float | None
    """For a rescue, how much more often its route is expected to fail this task than any other."""
    depth: Depth = "baseline"
    is_own: bool = True
    """False for a teammate's."""
    control: bool = False
    """Its session was drawn to stay on the reference."""
    moved_tokens: int = 0
    """The cache that this decision gave up."""
    earlier_turns: dict[str, int] = {}
    """By route and depth, the turns of the session's earlier decisions."""
    clock: int = 0
    age: float = 0.0
    """The repository's count of sessions, and the age of its evidence, when this decision last did any work."""
    called: bool = False
    cost_usd: float | None = 0.0
    last_turn: int = 0
    signalled_turns: tuple[int, ...] = ()
    attempts: Attempts = field(default_factory=Attempts)
    reverted_after: dict[int, int] = {}
    """For each reverted turn, the last turn that had been worked on by then. Turns that go together are one act."""
    has_verdict: bool = False
    taught_skill: Evidence | None = None
    taught_cost: Evidence | None = None

    @property
    def imported(self) -> bool:
        return self.session_id.startswith(BENCH_PREFIX)

    @property
    def turns_so_far(self) -> dict[str, int]:
        """`earlier_turns` for the session's next decision."""
        turns = sum(attempt.did_work for attempt in self.attempts.all)
        return (
            self.earlier_turns | {self._kind: self.earlier_turns.get(self._kind, 0) + turns}
            if turns
            else self.earlier_turns
        )

    @property
    def _kind(self) -> str:
        return f"{self.route} {self.depth}"

    def touch(self, experience: Experience) -> None:
        self.clock = self._now(experience)
        self.age = experience.age(self.repository, self.route.model).local

    def note_call(self, call: Call, experience: Experience) -> None:
        if call.kind == "refresh":
            # It is paid for a pause, not for a task.
            return
        if call.fingerprint and call.model == self.route.model:
            experience.note_fingerprint(call.model, call.fingerprint)
        self.touch(experience)
        if call.ending not in ("completed", "cancelled"):
            return
        cost_usd = call.cost_usd
        if not self.called and call.kind == "main" and call.model == self.route.model:
            self.called = True
            if not (self.route.effort or self.taught_skill or self.taught_cost):
                self.route = Route(call.model, call.effort)
            experience.note_try(self.repository, self.route)
            if cost_usd and call.usage:
                cost_usd *= 1 - _share_of_move(call.usage, self.moved_tokens)
        self.last_turn = max(self.last_turn, call.turn)
        # Part of a cost would pass for a low one.
        self.cost_usd = None if self.cost_usd is None or cost_usd is None else self.cost_usd + cost_usd

    def note_signal(self, signal: Signal, experience: Experience) -> None:
        if signal.turn not in self.signalled_turns:
            self.signalled_turns = (*self.signalled_turns, signal.turn)[-SIGNALLED_TURNS_KEPT:]
            if any(each.turn == signal.turn and each.verdict == "fail" for each in self.attempts.outcomes):
                self._teach_skill(experience)

    def note_verdict(self, verdict: Verdict, experience: Experience) -> None:
        attempt = self.attempts.find(verdict.decision_id, verdict.turn)
        was_tested = _was_tested(attempt.by("tests") if attempt else None)
        if self.attempts.add(verdict):
            attempt = self.attempts.find(verdict.decision_id, verdict.turn)
            outcome = attempt.by("tests") if attempt else None
            if outcome and _was_tested(outcome) and not was_tested and not self.imported:
                experience.note_test_run(self.repository, outcome, here=self.is_own)
            if attempt and verdict.source == "person":
                self._note_run(attempt, experience)
            self._teach_skill(experience)
        self.teach_cost(experience)

    def note_reaction(self, reaction: Reaction, experience: Experience) -> None:
        attempt = self.attempts.find(reaction.decision_id, reaction.turn)
        earlier = attempt.reaction if attempt else None
        self.attempts.add(reaction)
        if earlier != reaction.reaction and (attempt := self.attempts.find(reaction.decision_id, reaction.turn)):
            acts = len(set(self.reverted_after.values()))
            self.reverted_after.pop(reaction.turn, None)
            if reaction.reaction == "reverted":
                self.reverted_after[reaction.turn] = self.last_turn
            experience.note_reaction(self.repository, earlier is None, len(set(self.reverted_after.values())) - acts)
            self._note_run(attempt, experience)
            self._teach_skill(experience)

    def teach_cost(self, experience: Experience) -> None:
        """The cost of a turn, so that a long conversation does not make its route look dear."""
        new = None
        if self.cost_usd and self.cost_usd > 0:
            turns = max(1, self.last_turn - self.turn + 1)
            weight = 1 / LOG_COST_NOISE**2
            log_cost = log(self.cost_usd) - log(turns * (1 if self.handicap is None else RESCUE_COST_FACTOR))
            new = Evidence(weight, weight * log_cost, self.age)
        if new != self.taught_cost:
            now = experience.age(self.repository, self.route.model)
            old = self.taught_cost or NOTHING
            spread = LOG_COST if self.depth == "baseline" else LOG_COST_AT_DEPTH
            experience.at(self.depth).log_costs.revise(self.repository, self.route, old, new or NOTHING, now, spread)
            self.taught_cost = new

    def _note_run(self, attempt: AttemptState, experience: Experience) -> None:
        if not self.is_own:
            return
        reverts, flag = experience.repositories[self.repository].reverts, attempt.by("person")
        if flag.verdict == "pass" if flag else attempt.reaction == "kept":
            reverts.end(self.route)
        elif attempt.reaction == "reverted":
            act = (attempt.decision_id, self.reverted_after[attempt.turn])
            reverts.add(Revert(self.route, act, self._now(experience)))

    def _now(self, experience: Experience) -> int:
        return experience.repositories[self.repository].sessions

    def _teach_skill(self, experience: Experience) -> None:
        outcomes = [each for each in self.attempts.outcomes if each.verdict != "none"]
        evidence = self._evidence(outcomes, experience.suite_recall(self.repository))
        evidence = evidence.plus(self._reactions(experience.revert_recall(self.repository)))
        new = evidence if evidence.weight else None
        if new != self.taught_skill:
            now = experience.age(self.repository, self.route.model)
            old, spread = self.taught_skill or NOTHING, SKILL if self.depth == "baseline" else SKILL_AT_DEPTH
            experience.at(self.depth).skills.revise(self.repository, self.route, old, new or NOTHING, now, spread)
            self.taught_skill = new
        if self.has_verdict != bool(outcomes):
            self.has_verdict = bool(outcomes)
            teacher: Teacher = "imported" if self.imported else "own" if self.is_own else "team"
            experience.count_verdict(self.repository, self.route, teacher, 1 if outcomes else -1)

    def _evidence(self, outcomes: list[Outcome], suite_recall: float) -> Evidence:
        total = Evidence(age=self.age)
        for outcome in outcomes:
            passed = outcome.verdict == "pass"
            handicap = self._handicap_in(outcome.turn)
            times = self._share_of_session(len(outcomes)) if outcome.source == "tests" else 1.0
            if not passed and outcome.turn in self.signalled_turns:
                times *= SIGNAL_WEIGHT
            total = total.plus(
                evidence_of(passed, outcome.strength(self.imported, suite_recall), handicap, self.age), times
            )
        return total

    def _reactions(self, revert_recall: float) -> Evidence:
        total, reacted = Evidence(age=self.age), self.attempts.reacted
        acts = list(self.reverted_after.values())
        for attempt in reacted:
            if strength := attempt.reaction_strength(revert_recall):
                evidence = evidence_of(attempt.reaction == "kept", strength, self._handicap_in(attempt.turn), self.age)
                together = acts.count(self.reverted_after[attempt.turn]) if attempt.reaction == "reverted" else 1
                total = total.plus(evidence, min(1 / together, self._share_of_session(len(reacted))))
        return total

    def _share_of_session(self, turns: int) -> float:
        return min(1.0, MAX_TESTED_TURNS / (turns + self.earlier_turns.get(self._kind, 0)))

    def _handicap_in(self, turn: int) -> float:
        """Turns after the rescued one are ordinary tasks again."""
        return self.handicap if self.handicap and turn <= self.turn else 0.0


def _share_of_move(usage: Usage, moved_tokens: int) -> float:
    """Of a call's cost, what went on writing a cache anew. The planner prices that apart from the route's own cost."""
    written = usage.input_tokens + usage.cache_write_tokens
    missed = min(written, moved_tokens - usage.cache_read_tokens)
    whole = (
        CACHE_WRITE_PRICE * written + CACHE_READ_PRICE * usage.cache_read_tokens + OUTPUT_PRICE * usage.output_tokens
    )
    return (CACHE_WRITE_PRICE - CACHE_READ_PRICE) * missed / whole if missed > 0 else 0.0


def _was_tested(outcome: Outcome | None) -> bool:
    return outcome is not None and outcome.reason not in ("no_change", "not_armed", "superseded")
