"""One repository's escalation state: which failures recur, and which rung they have lifted it to.

A person can overrule a verdict, or withdraw that, after later ones have arrived. So recent turns are kept in a journal
that is read afresh for each decision, and only what has left the window is settled for good.
"""

from bisect import insort
from collections import Counter

from msgspec import Struct, field
from msgspec.structs import replace

from shunt.attempts import UNSEEN, Attempts
from shunt.events import Verdict, VerdictValue
from shunt.pool import Route
from shunt.routing.settings import EscalationSettings

FLAGGED_BAD = "flag bad"
"""The failure that every `flag bad` is an occurrence of."""
MAX_JOURNAL = 200
MAX_TESTS = 200
"""Of a turn that broke more tests than this, the first by name stand for all."""


class Lift(Struct, frozen=True, array_like=True, tag="lift"):
    clock: int
    """The repository's count of sessions when this was made; once in force, when its failure last occurred."""
    rung: int
    route: Route
    failures: tuple[str, ...]


class SuiteRun(Struct, frozen=True, array_like=True):
    broke: tuple[str, ...] = ()
    failing: tuple[str, ...] | None = None
    """The red tests that some session is blamed for. None when no suite ran on changed code."""
    green: bool = False


class TurnResult(Struct, array_like=True, tag="turn"):
    clock: int
    session_id: str
    turn: int
    opening: Route | None
    """Where the router started that session. None when the user chose."""
    attempts: Attempts = field(default_factory=Attempts)
    runs: dict[str, SuiteRun] = {}
    """By decision, the run behind the tests' outcome."""
    tests: SuiteRun = SuiteRun()
    person: VerdictValue = "none"
    used: bool = False

    def take(self, verdict: Verdict, run: SuiteRun) -> None:
        """The turn ends as its last attempt that was looked at, so a send-back or a rescue is no recurrence."""
        if not self.attempts.add(verdict):
            return
        if verdict.source == "tests":
            self.runs[verdict.decision_id] = run
        self.tests, self.person = SuiteRun(), "none"
        for attempt in self.attempts.all:
            tested, flagged = attempt.by("tests"), attempt.by("person")
            if tested and tested.reason not in UNSEEN and tested.reason != "no_change":
                self.tests = self.runs[attempt.decision_id]
            if flagged:
                self.person = flagged.verdict


class Occurrence(Struct):
    turn: TurnResult
    failures: tuple[str, ...]
    discounted: str | None = None
    """Why it does not count."""


class Totals(Struct):
    """What a run of journal entries adds up to."""

    lift: Lift | None = None
    blamed: dict[str, str] = {}
    """For each test that is still red, the last session that it counted against."""

    def lapse(self, sessions: int, window: int) -> None:
        if self.lift and sessions - self.lift.clock >= window:
            self.lift = None

    def take(self, turn: TurnResult, resets: bool, window: int) -> tuple[str, ...]:
        """Moves past one turn, and returns the failures that occurred in it."""
        self.lapse(turn.clock - 1, window)
        if resets:
            self.lift, self.blamed = None, {}
            return ()
        inherited = [
            test for test in turn.tests.failing or () if self.blamed.get(test, turn.session_id) != turn.session_id
        ]
        failures = dict.fromkeys([*turn.tests.broke, *inherited], turn.session_id)
        if turn.tests.failing is not None:
            self.blamed = {test: self.blamed[test] for test in turn.tests.failing if test in self.blamed} | failures
        if turn.person == "fail":
            failures[FLAGGED_BAD] = turn.session_id
        if self.lift and not failures.keys().isdisjoint(self.lift.failures):
            self.lift = replace(self.lift, clock=max(self.lift.clock, turn.clock))
        return tuple(failures)


class Window(Struct):
    lift: Lift | None
    occurrences: list[Occurrence]
    recurring: tuple[str, ...]
    """The failures that have occurred often enough to lift the next session."""

    @property
    def evidence(self) -> list[TurnResult]:
        due = set(self.recurring)
        return [each.turn for each in self.occurrences if not each.discounted and not due.isdisjoint(each.failures)]


class Escalation(Struct):
    sessions: int = 0
    settled: Totals | None = None
    journal: list[TurnResult | Lift] = []

    def note_decision(self, lifted_to: Route | None, opens_session: bool, settings: EscalationSettings) -> None:
        if lifted_to:
            window = self.read(settings)
            for turn in window.evidence:
                turn.used = True
            rung = window.lift.rung + 1 if window.lift else 1
            self.journal.append(Lift(self.sessions, rung, lifted_to, window.recurring))
        self.sessions += opens_session
        self._settle(settings.stale_window)

    def note_verdict(self, verdict: Verdict, clock: int, opening: Route | None, settings: EscalationSettings) -> None:
        """`clock` is the count of sessions when that session last did any work."""
        turns = [entry for entry in self.journal if isinstance(entry, TurnResult)]
        turn = next((t for t in turns if t.session_id == verdict.session_id and t.turn == verdict.turn), None)
        if turn is None:
            if clock <= self.sessions - 2 * settings.stale_window:
                return
            turn = TurnResult(clock, verdict.session_id, verdict.turn, opening)
            insort(self.journal, turn, key=lambda entry: entry.clock)
        turn.take(verdict, self._run_of(verdict, turns))
        self._settle(settings.stale_window)

    def read(self, settings: EscalationSettings) -> Window:
        totals = replace(self.settled) if self.settled else Totals()
        flagged = self._flagged()
        occurrences: list[Occurrence] = []
        for entry in self.journal:
            if isinstance(entry, Lift):
                totals.lift = entry
            elif _resets(entry, flagged):
                totals.take(entry, True, settings.stale_window)
                _discount_at_reset(occurrences, entry)
            elif failures := totals.take(entry, False, settings.stale_window):
                occurrences.append(Occurrence(entry, failures, self._why_not(entry, settings.stale_window)))
        totals.lapse(self.sessions, settings.stale_window)
        counts = Counter(failure for each in occurrences if not each.discounted for failure in each.failures)
        recurring = tuple(failure for failure, count in counts.items() if count >= settings.escalate_after_n)
        return Window(totals.lift, occurrences, recurring)

    def _run_of(self, verdict: Verdict, turns: list[TurnResult]) -> SuiteRun:
        broke = (tuple(sorted(verdict.broke)[:MAX_TESTS]) or (verdict.reason,)) if verdict.verdict == "fail" else ()
        blamed = {test for each in turns for test in each.tests.broke}
        blamed.update(broke, self.settled.blamed if self.settled else ())
        failing = tuple(sorted(blamed.intersection(verdict.failing))[:MAX_TESTS])
        return SuiteRun(broke, failing, green=verdict.verdict == "pass" and not verdict.failing)

    def _why_not(self, turn: TurnResult, window: int) -> str | None:
        if turn.used:
            return "already caused an escalation"
        return f"older than {window} sessions" if self.sessions - turn.clock >= window else None

    def _flagged(self) -> dict[str, int]:
        """The last turn that a person called bad, by session."""
        return {t.session_id: t.turn for t in self.journal if isinstance(t, TurnResult) and t.person == "fail"}

    def _settle(self, window: int) -> None:
        # Twice the window, so that `shunt escalate` can still show what has just gone stale.
        horizon = self.sessions - 2 * window
        while self.journal and (self.journal[0].clock <= horizon or len(self.journal) > MAX_JOURNAL):
            self.settled = self.settled or Totals()
            entry = self.journal[0]
            if isinstance(entry, Lift):
                self.settled.lift = entry
            else:
                self.settled.take(entry, _resets(entry, self._flagged()), window)
            del self.journal[0]


def _resets(turn: TurnResult, flagged: dict[str, int]) -> bool:
    """A person's `bad` overrules every green suite of that session up to then."""
    return turn.person == "pass" or (turn.tests.green and flagged.get(turn.session_id, -1) < turn.turn)


def _discount_at_reset(occurrences: list[Occurrence], turn: TurnResult) -> None:
    cause = "`shunt flag good`" if turn.person == "pass" else "passing tests"
    for each in occurrences:
        each.discounted = each.discounted or f"cleared by {cause}"
    if turn.tests.broke:
        occurrences.append(Occurrence(turn, turn.tests.broke, f"overruled by {cause}"))
