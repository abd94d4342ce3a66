"""One session. `handle` takes an input and the time, and yields the commands that follow from it."""

from typing import Literal

from msgspec.structs import replace

from shunt.agents import hooks
from shunt.agents.hooks import Answer
from shunt.errors import BudgetSpent
from shunt.events import Call, CloseRequested, Decision, Event, SessionClosed, SessionOpened, Signal, id_of
from shunt.session import words
from shunt.session.baseline import Baseline
from shunt.session.cache import Cache
from shunt.session.checks import Checks
from shunt.session.commands import (
    Claim,
    FindWorktree,
    LookForReactions,
    ReadHistory,
    Record,
    Release,
    Respond,
    SetTimer,
    Steps,
    TryTests,
    UseWorktree,
)
from shunt.session.decisions import Decisions
from shunt.session.failover import OpenRequest
from shunt.session.inputs import (
    CallEnded,
    CallFailed,
    CloseAsked,
    HookFired,
    Input,
    LedgerGrew,
    RefreshEnded,
    ReplyStarted,
    RequestArrived,
    RequestEnded,
    TestsFinished,
    Timer,
    TimerFired,
)
from shunt.session.keep_warm import KeepWarm
from shunt.session.moves import Moves
from shunt.session.orders import Orders
from shunt.session.placing import Placer
from shunt.session.prompts import order_in, says_tests_are_failing
from shunt.session.rescue import Rescue
from shunt.session.setup import Setup
from shunt.session.turns import Turns
from shunt.session.watch import QUIET_SECONDS, Watch
from shunt.verify.assessment import Assessment, Demand
from shunt.verify.compare.required import required_by

COVER_SECONDS_AT_KEYBOARD = 10.0
COVER_SECONDS = 60.0
"""How long a turn's first request waits to learn whether the tests that the user requires are failing."""

_PLANNING_STRATEGIES = ("session_cascade", "knn_semantic_cascade")


class Session:
    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.state: Literal["new", "open", "closed"] = "new"
        self.turns = Turns(setup.client)
        self._cache = Cache(setup.client)
        self._keep_warm = KeepWarm(setup, self._cache)
        self._decisions = Decisions(setup, self._cache)
        self._orders = Orders(setup, self._decisions)
        self._moves = Moves(setup, self._decisions, self._orders, self._cache)
        self._placer = Placer(setup, self._decisions, self._orders, self._moves)
        self._watch_anew(Baseline())
        self._requests: dict[RequestArrived, OpenRequest] = {}
        self._is_loaded = False
        self._is_owned = False
        """This process holds its lease, and so verifies and closes it."""
        self._worktree: str | None = None
        self._folder: str | None = None
        """Where the agent's hooks last said that it works."""
        self._closing: list[CloseAsked] = []

    @property
    def is_serving(self) -> bool:
        return bool(self._requests)

    @property
    def decision(self) -> Decision | None:
        return self._decisions.current

    @property
    def moved(self) -> bool:
        return self._decisions.moved

    @property
    def stopped_because(self) -> str | None:
        return self._rescue.stopped_because

    def handle(self, happened: Input, now: float) -> Steps[None]:
        if not self._is_loaded:
            self._restore((yield from ReadHistory()))
        match happened:
            case RequestArrived():
                yield from self._on_request(happened, now)
            case ReplyStarted():
                yield from self._on_reply(happened, now)
            case CallEnded():
                yield from self._on_call(happened, now)
            case CallFailed():
                yield Respond(happened, (yield from self._requests[happened.request].after(happened, now)))
            case RequestEnded():
                self._requests.pop(happened.request, None)
            case HookFired():
                yield from self._on_hook(happened, now)
            case TestsFinished():
                findings = yield from self._checks.note_result(happened.assessment, now)
                yield from self._rescue.hear(findings, self.turns.current, now)
            case RefreshEnded():
                yield from self._keep_warm.note_refresh(happened.call, now)
            case TimerFired():
                yield from self._on_timer(happened.timer, now)
            case LedgerGrew():
                yield from self._on_event(happened.event, now)
            case CloseAsked():
                yield from self._close(happened, now)
        if self._closing and self._checks.is_idle and not self._requests:
            yield from self._finish_closing(now)

    @property
    def _is_watching(self) -> bool:
        """Under `shunt run` even a repository with no tests is watched, so that a session can be undone."""
        setup = self.setup
        return self._is_owned and setup.repository is not None and (not setup.unarmed or setup.launch is not None)

    @property
    def _has_subagent_call(self) -> bool:
        return any(each.kind == "subagent" for each in self._requests.values())

    def _watch_anew(self, baseline: Baseline) -> None:
        self._checks = Checks(self.setup, baseline)
        self._watch = Watch(self.setup, self._checks)
        self._rescue = Rescue(self.setup, self._decisions, self._watch, self._checks)

    def _restore(self, history: list[Event]) -> None:
        self._is_loaded = True
        calls = [event for event in history if isinstance(event, Call)]
        self.setup.budget.open(self.setup.session_id, self.setup.repository, calls)
        for event in history:
            match event:
                case Decision():
                    self._placer.take(event)
                case Call():
                    self._cache.note_call(event)
                    if event.kind == "main":
                        self.turns.note_call(event)
                        self._placer.note_main_call(event)
                case SessionClosed():
                    self._moves.is_resumed = True

    def _on_request(self, request: RequestArrived, now: float) -> Steps[None]:
        if spent := self.setup.budget.spent(self.setup.session_id):
            raise BudgetSpent(spent)
        kind = self.turns.kind_of(request)
        self._cache.note_request(request.conversation, kind)
        if kind in ("main", "compaction"):
            yield from self._keep_warm.stop()
        opens_turn = kind == "main" and self.turns.follow(request)
        is_new_turn = kind == "main" and not self._watch.follows(self.turns.current)
        doubt = yield from self._open(request, is_new_turn, now)
        if is_new_turn and self._is_watching and (yield from self._is_covered(request, doubt, now)):
            self.turns.cover()
        self._moves.was_reverted = opens_turn and self._is_watching and (yield from self._look_for_reactions())
        turn = self.turns.current
        own = yield from self._placer.place(request, kind, turn, opens_turn, now)
        opened = self._requests[request] = OpenRequest(self._decisions, self.setup.breaker, own, kind, turn, opens_turn)
        yield Respond(request, (yield from opened.first(request, now)))
        # The snapshots are taken while the model thinks. Its reply waits for them, and so no tool can run first.
        if self._is_watching and kind == "main":
            yield from self._begin_turn(request, doubt, now)
        # A side request can come while a tool runs, and may be what the tool is doing.
        if self._is_watching and kind not in ("title", "side"):
            yield from self._watch.note_request(request.identity.thread, now)

    def _open(self, request: RequestArrived, is_new_turn: bool, now: float) -> Steps[Assessment | None]:
        """Opens the session in the worktree that the agent works in. Gives what rules out a verdict on a new turn."""
        if self._closing:
            yield from self._end_closing()
        self._is_owned = self._is_owned or (yield from Claim())
        doubt = None if self.turns.current.seen_from_start else words.START_UNSEEN
        root = self._worktree
        if is_new_turn and self._is_watching:
            root = (yield from self._hooks_worktree()) or root
            named = None if self._folder else self.setup.client.named_folder(request.conversation)
            if named and not (root := (yield from FindWorktree(named))):
                doubt, root = words.ELSEWHERE, self._worktree
            if root != self._worktree and not self._checks.is_idle:
                doubt, root = words.ELSEWHERE, self._worktree
        if self._is_owned and (self.state != "open" or root != self._worktree):
            yield from self._open_in(root, now)
        self.state = "open"
        return doubt

    def _hooks_worktree(self) -> Steps[str | None]:
        """A folder outside the repository is only where the agent's shell has wandered."""
        root = (yield from FindWorktree(self._folder)) if self._folder else None
        self._folder = self._folder if root else None
        return root

    def _open_in(self, root: str | None, now: float) -> Steps[None]:
        if self._worktree and root != self._worktree:
            yield from self._rescue.let_go()
            yield from self._watch.close(now)
        checkout = yield from UseWorktree(root)
        if checkout.worktree != self._worktree:
            self._worktree = checkout.worktree
            self._watch_anew(checkout.baseline)
        yield Record(
            SessionOpened(
                session_id=self.setup.session_id,
                at=now,
                agent=self.setup.client.name,
                repository=self.setup.repository,
                worktree=checkout.worktree,
                branch=checkout.branch,
                project=checkout.project,
                model_ids=self.setup.config.model_ids(),
            )
        )

    def _look_for_reactions(self) -> Steps[bool]:
        yield from self._watch.record_unfinished()
        return (yield from LookForReactions())

    def _is_covered(self, request: RequestArrived, doubt: Assessment | None, now: float) -> Steps[bool]:
        """Where the route hangs on it, the tests are run to see that they fail. Otherwise the prompt is believed."""
        setup, turn = self.setup, self.turns.current
        demand = Demand(until_green=setup.until_green, prompt=turn.prompt or "")
        if setup.unarmed or doubt or not required_by(demand):
            return False
        plans = setup.settings.strategy in _PLANNING_STRATEGIES and self._moves.depend_on_cover(now)
        if plans and setup.may_rescue and turn.hooked:
            yield from self._begin_turn(request, doubt, now)
            seconds = COVER_SECONDS_AT_KEYBOARD if setup.at_keyboard else COVER_SECONDS
            if self._watch.snapshot and (found := (yield from TryTests(self._watch.snapshot, demand, seconds))):
                return found.reason == "still_failing"
        return says_tests_are_failing(demand.prompt)

    def _begin_turn(self, request: RequestArrived, doubt: Assessment | None, now: float) -> Steps[None]:
        if not self._watch.follows(self.turns.current):
            by_tools = self.setup.client.edits_by_tools(request.conversation)
            yield from self._watch.begin(self.turns.current, by_tools, doubt, id_of(self.decision), now)
            yield from self._rescue.begin_turn()

    def _on_reply(self, started: ReplyStarted, now: float) -> Steps[None]:
        opened = self._requests[started.request]
        yield from opened.answered(now)
        if self._is_watching and opened.decision and opened.kind in ("main", "subagent"):
            is_main = opened.kind == "main" and self._watch.follows(opened.turn)
            yield from self._watch.note_reply(started.request, opened.decision.decision_id, is_main, now)
        yield Respond(started)

    def _on_call(self, ended: CallEnded, now: float) -> Steps[None]:
        request, opened = ended.request, self._requests[ended.request]
        call = replace(
            ended.call,
            decision_id=id_of(opened.decision),
            turn=opened.turn.number,
            kind=opened.kind,
            follows_abort=opened.opens_turn and request.news.follows_abort,
            prompt_digest=request.news.prompt_digest if opened.opens_turn else None,
            saved_usd=self._keep_warm.saved_by(ended.call, ended.sent.model) if opened.kind == "main" else None,
        )
        yield Record(call)
        self._cache.note_call(call)
        for signal in _signals(call, request.news.tool_errors, now):
            yield Record(signal)
        self.setup.budget.count(call)
        if call.ending == "completed":
            self.setup.breaker.worked(opened.placement.model)
        elif call.ending == "rate_limited":
            self.setup.breaker.limited(opened.placement.model, now)
        elif call.ending == "outage":
            self.setup.breaker.failed(opened.placement.model, now, reached=call.status is not None)
        if call.kind == "main" and call.turn == self.turns.current.number:
            self.turns.note_call(call)
            self._placer.note_main_call(call)
            if call.ending == "completed":
                yield from self._placer.confirm_switch()
        yield Respond(ended)
        if call.kind == "main":
            yield from self._keep_warm.note_main_call(ended.sent, call, now)
        if self._is_watching:
            yield from self._watch.note_call(ended, call, opened.turn, now)
            at_work = any(each.kind == "subagent" and each is not opened for each in self._requests.values())
            yield from self._watch.settle_if_finished(now, at_work=at_work)

    def _on_hook(self, fired: HookFired, now: float) -> Steps[None]:
        hook, turn = fired.hook, self.turns.current
        self._folder = self._folder if hook.agent_id else hook.cwd
        if hook.hook_event_name == hooks.PROMPT and not hook.agent_id:
            yield Respond(fired, (yield from self._on_prompt(hook.prompt, now)))
            return
        is_stop = hook.hook_event_name == hooks.STOP and not hook.agent_id
        if is_stop and hook.background_tasks is not None:
            self._watch.note_background(hook.has_running_subagents, now)
        if (
            not (is_stop and self._watch.follows(turn))
            or self._has_subagent_call
            or self._watch.has_subagent_at_work(now)
        ):
            yield Respond(fired, Answer())
            return
        root = yield from self._hooks_worktree()
        if root not in (None, self._worktree) and self._watch.is_untouched and self._checks.is_idle and self.decision:
            yield from self._open_in(root, now)
            yield from self._watch.enter(turn, self.decision.decision_id, now)
        yield from self._rescue.wait_for_verdict(fired, turn)
        yield from self._watch.settle(now)
        yield from self._verify(now)

    def _on_prompt(self, prompt: str, now: float) -> Steps[Answer]:
        order, turn = order_in(prompt), self.turns.current
        if order and not order.moves_route:
            return (yield from self._rescue.flag(turn, now, good=order.word == "good", has_more=order.has_more))
        if order and not order.has_more:
            yield from self._keep_warm.stop()
            return (yield from self._orders.answer(order, turn, now))
        own = yield from (self._orders.answer(order, turn, now) if order else self._orders.offer(prompt, turn, now))
        return own.joined((yield from self._rescue.late_news(now)))

    def _on_timer(self, timer: Timer, now: float) -> Steps[None]:
        if timer == "patience":
            yield from self._rescue.let_go(words.STILL_RUNNING)
        elif timer == "refresh":
            successor = (yield from self._moves.model_once_cold(self.turns.current, now)) if self.turns.ended else None
            yield from self._keep_warm.on_timer(successor, now)
        elif timer == "edits_applied":
            yield from self._watch.settle(now)
        elif self._requests or self._watch.has_subagent_at_work(now):
            yield SetTimer("quiet", QUIET_SECONDS)
        else:
            yield from self._watch.settle(now)
            yield from self._verify(now)

    def _verify(self, now: float) -> Steps[None]:
        yield from self._rescue.hear((yield from self._checks.run(now)), self.turns.current, now)

    def _on_event(self, event: Event, now: float) -> Steps[None]:
        match event:
            case Decision() if event.previous_id == id_of(self.decision):
                self._placer.take(event)
            case CloseRequested():
                yield from self._close(CloseAsked("requested"), now)
            case SessionClosed(reason="abandoned"):
                # Another process took this one for dead, as happens when the machine sleeps.
                yield from self._close(CloseAsked("idle"), now)

    def _close(self, asked: CloseAsked, now: float) -> Steps[None]:
        awaits_approval = self.setup.launch is not None and self._watch.has_main_tool
        if asked.reason == "idle" and (self._requests or awaits_approval or not self._checks.is_idle):
            yield Respond(asked)
            return
        self._closing.append(asked)
        if asked.reason != "idle":
            yield from self._keep_warm.stop()
        yield from self._rescue.let_go()
        if self._is_watching:
            yield from self._watch.close(now)
            yield from self._verify(now)

    def _finish_closing(self, now: float) -> Steps[None]:
        setup = self.setup
        if self.state == "open" and self._is_owned:
            if self._is_watching:
                # A call that was under way when the session was asked to close has ended since.
                yield from self._watch.close(now)
                yield from self._verify(now)
                if not self._checks.is_idle:
                    return
            elif setup.unarmed and self.decision:
                unverified = words.not_armed(setup.unarmed)
                yield from self._checks.record(self.decision.decision_id, self.turns.current, unverified, now)
            yield Record(SessionClosed(session_id=setup.session_id, at=now, reason=self._closing[0].reason))
            yield Release()
        self._is_owned = False
        yield from self._end_closing()

    def _end_closing(self) -> Steps[None]:
        """Also for a session whose agent came back while it was closing: it is then opened anew."""
        closing, self._closing, self.state = self._closing, [], "closed"
        self._moves.is_resumed = True
        for asked in closing:
            yield Respond(asked)


def _signals(call: Call, tool_errors: int, now: float) -> list[Signal]:
    if call.ending != "completed" or call.decision_id is None:
        return []
    counts: dict[Literal["tool_error", "length", "refusal"], int] = {
        "tool_error": tool_errors if call.kind in ("main", "subagent") else 0,
        "length": int(call.stop_reason == "length"),
        "refusal": int(call.stop_reason == "refusal"),
    }
    return [
        Signal(session_id=call.session_id, at=now, decision_id=call.decision_id, turn=call.turn, kind=kind, count=count)
        for kind, count in counts.items()
        if count
    ]
