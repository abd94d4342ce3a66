"""Answers the agent's hooks: tells what broke, sends failed work back, and hands it to the next rung."""

from dataclasses import replace

from shunt.agents.hooks import Answer
from shunt.pool import Route
from shunt.session import words
from shunt.session.blame import Finding
from shunt.session.checks import Checks
from shunt.session.commands import Flag, Respond, SetTimer, Steps
from shunt.session.decisions import Decisions
from shunt.session.inputs import HookFired
from shunt.session.setup import Setup
from shunt.session.turns import Turn
from shunt.session.watch import Watch
from shunt.verify.assessment import Assessment

MAX_SEND_BACKS = 4

_WORTH_TELLING = ("timeout", "environment", "tests_weakened")


class Rescue:
    def __init__(self, setup: Setup, decisions: Decisions, watch: Watch, checks: Checks) -> None:
        self.stopped_because: str | None = None
        """Why the latest turn was left failing, if it was."""
        self._setup = setup
        self._decisions = decisions
        self._watch = watch
        self._checks = checks
        self._stop: tuple[HookFired, Turn] | None = None
        """The Stop hook that waits for a verdict."""
        self._untold: Finding | None = None
        self._told: frozenset[str] = frozenset()
        """The broken tests that the model knows of."""
        self._told_with_prompt: Finding | None = None
        self._send_backs = 0
        self._tried: list[Route] = []
        """The routes whose failure has been sent back to them in this turn."""

    def begin_turn(self) -> Steps[None]:
        yield from self.let_go()
        self._send_backs, self._tried = 0, []
        if self._told_with_prompt and self._told_with_prompt.verdict.verdict == "fail":
            self._watch.note_late_failure(self._told_with_prompt)
        self._told_with_prompt = None
        if self._untold:
            self._untold = None
            self._checks.look_again()

    def wait_for_verdict(self, stop: HookFired, turn: Turn) -> Steps[None]:
        yield from self.let_go()
        self._stop, self.stopped_because = (stop, turn), None
        if self._setup.at_keyboard:
            yield SetTimer("patience", self._setup.settings.rescue.wait_seconds)

    def let_go(self, notice: str | None = None) -> Steps[None]:
        yield from self._respond(Answer(notice=notice))

    def hear(self, findings: list[Finding], turn: Turn, now: float) -> Steps[None]:
        for finding in findings:
            if finding.is_green:
                self._untold, self._told = None, frozenset()
            elif finding.breakage:
                self._untold = finding
        if self._stop and not self._checks.is_busy_with(self._stop[1]):
            latest = self._checks.latest
            if self._watch.is_blind:
                yield from self.let_go(f"Shunt could not check this turn. {words.UNSEEN.detail}")
            elif latest and latest.work.turn.number == turn.number:
                yield from self._respond((yield from self._answer(latest, turn, now)))
            yield from self.let_go()

    def late_news(self, now: float) -> Steps[Answer]:
        """What a run found after the agent had stopped waiting for it goes to the model with the next prompt."""
        finding = self._untold
        if not (finding and finding.breakage) or (yield from self._watch.is_outdated(finding, now)):
            return Answer()
        self._untold, self._told = None, frozenset(finding.breakage.broke)
        self._told_with_prompt = finding
        return Answer(context=words.unblamed(finding.breakage), notice=f"Shunt: {words.red(finding.breakage)}.")

    def flag(self, turn: Turn, now: float, *, good: bool, has_more: bool) -> Steps[Answer]:
        if problem := (yield from Flag(good)):
            return Answer(instead=f"Shunt: {problem}")
        if good:
            noted = "Shunt: marked the last turn as good."
            context = words.NOT_A_COMMAND.format(word="good")
            return Answer(context=context, notice=noted) if has_more else Answer(instead=noted)
        notice, decision = "Shunt: marked the last turn as bad.", self._decisions.current
        # Until this process has had a request, it does not know the pool. The rescue then comes with that request.
        if decision and self._decisions.pool.models:
            self._decisions.forget_depth()
            stop = yield from self._decisions.rescue(replace(turn, number=turn.number + 1), [decision.route], now)
            notice += f" It stays with {self._route}: {stop}." if stop else f" {self._route} takes over."
        return Answer(context=words.MARKED_BAD, notice=notice)

    @property
    def _route(self) -> Route:
        assert self._decisions.current
        return self._decisions.current.route

    def _respond(self, answer: Answer) -> Steps[None]:
        if self._stop:
            (stop, _), self._stop = self._stop, None
            yield SetTimer("patience", None)
            yield Respond(stop, answer)

    def _answer(self, finding: Finding, turn: Turn, now: float) -> Steps[Answer]:
        untold = self._untold
        news = finding if finding.breakage or untold is None else untold
        if news.breakage is None:
            return Answer(notice=self._all_clear(finding))
        if (yield from self._watch.is_outdated(news, now)):
            return Answer(notice="Shunt: the files changed while the tests ran, so their result is out of date.")
        self._untold = None
        told, self._told = self._told, frozenset(news.breakage.broke)
        stop = self._setup.budget.spent(self._setup.session_id) and "the budget is spent"
        if self._send_backs >= MAX_SEND_BACKS:
            stop = f"it has asked for a fix {MAX_SEND_BACKS} times"
        if finding.verdict.verdict == "fail":
            return (yield from self._answer_failure(finding.verdict, stop, turn, now))
        cause = "An earlier turn broke that." if news.verdict.verdict == "fail" else "This turn is not blamed for that."
        notice = f"Shunt: {words.red(news.breakage)}. {cause}"
        if stop or self._told <= told:
            return Answer(notice=notice)
        self._send_backs += 1
        return Answer(block=words.unblamed(news.breakage), notice=notice)

    def _answer_failure(self, failure: Assessment, stop: str | None, turn: Turn, now: float) -> Steps[Answer]:
        route = self._route
        had_its_chance = route in self._tried or failure.reason == "undone"
        self._tried += [] if route in self._tried else [route]
        if not stop and not had_its_chance:
            answer = Answer(
                block=words.send_back(failure), notice=f"Shunt asked the model to fix its work; {words.red(failure)}."
            )
        elif not (stop := stop or (yield from self._decisions.rescue(turn, self._tried, now))):
            notice = f"Shunt: {route} could not do it, so {self._route} takes over; {words.red(failure)}."
            answer = Answer(block=words.hand_over(failure, str(self._route)), notice=notice)
        else:
            self.stopped_because = stop
            return Answer(notice=f"Shunt stopped because {stop}; {words.red(failure)}.")
        self._send_backs += 1
        self._watch.note_send_back(failure.broke)
        return answer

    def _all_clear(self, finding: Finding) -> str | None:
        verdict = finding.verdict
        if verdict.reason in _WORTH_TELLING or verdict is words.ELSEWHERE:
            return f"Shunt could not check this turn. {verdict.detail}"
        said = []
        if self._send_backs:
            said.append("Those tests pass now." if finding.is_green else f"No verdict. {verdict.detail}")
        if verdict.untested:
            said.append(words.untested(verdict))
        return f"Shunt: {' '.join(said)}" if said else None
