"""Feeds one session its inputs, in order, and runs the commands that it gives."""

import asyncio
import logging
import threading
import time
from collections import deque
from collections.abc import Coroutine
from types import CoroutineType
from typing import Any

from shunt.errors import ShuntError
from shunt.events import Call, Decision, Event, Verdict
from shunt.listing import in_a_sentence
from shunt.runtime import feedback, own_calls
from shunt.runtime.rivals import rival_spans
from shunt.runtime.services import Services
from shunt.runtime.tasks import spawn
from shunt.runtime.worktrees import Worktree
from shunt.session import commands
from shunt.session.commands import Checkout, Command, Observation, Steps
from shunt.session.inputs import Input, RefreshEnded, TestsFinished, Timer, TimerFired
from shunt.session.session import Session
from shunt.verify.assessment import Assessment
from shunt.verify.origin import project_at
from shunt.verify.snapshots.edit_times import EditTimes, edit_times
from shunt.verify.verifier import Verifier

log = logging.getLogger(__name__)


class Mailbox:
    def __init__(self, session: Session, services: Services, worktree: Worktree) -> None:
        self.id = session.setup.session_id
        self.session = session
        self.active_at = time.monotonic()
        self._services = services
        self._given_worktree = self._worktree = worktree
        self._inputs: deque[tuple[Input, float]] = deque()
        self._steps: Steps[None] | None = None
        self._handling: Input | None = None
        self._answers: dict[Input, asyncio.Future[Any]] = {}
        self._timers: dict[Timer, asyncio.TimerHandle] = {}
        self._observed_position = 0
        self._stop_tests = threading.Event()

    @property
    def is_idle(self) -> bool:
        return self._steps is None

    def post(self, happened: Input) -> None:
        self._inputs.append((happened, time.time()))
        if self.is_idle:
            self._go_on()

    def ask(self, happened: Input) -> asyncio.Future[Any]:
        """For an input that is answered. Most answers are ready on return, and awaiting those costs nothing."""
        answer = self._answers[happened] = asyncio.get_running_loop().create_future()
        self.post(happened)
        return answer

    def _go_on(self, result: object = None) -> None:
        """Runs until the inputs are used up, or a command has to be waited for."""
        while self._steps or self._inputs:
            if self._steps is None:
                self._handling, now = self._inputs.popleft()
                self._steps, result = self.session.handle(self._handling, now), None
            try:
                result = self._run(self._steps.send(result))
            except StopIteration:
                self._steps = None
            except Exception as error:
                self._fail(error)
            else:
                if isinstance(result, CoroutineType):
                    spawn(self._wait_for(result))
                    return

    async def _wait_for(self, command: Coroutine[Any, Any, object]) -> None:
        result = None
        try:
            result = await command
        except Exception as error:
            self._fail(error)
        self._go_on(result)

    def _fail(self, error: Exception) -> None:
        """A refusal goes to whoever asked. After a fault, nobody is left waiting for an answer that may never come."""
        self._steps, failed = None, [self._handling]
        if not (isinstance(error, ShuntError) and self._handling in self._answers):
            log.error("Session %s hit an internal error.", self.id, exc_info=error)
            queued = {happened for happened, _ in self._inputs}
            failed = [happened for happened in self._answers if happened not in queued]
        for happened in failed:
            if happened and not (answer := self._answers.pop(happened)).done():
                answer.set_exception(error)

    def _run(self, command: Command[Any]) -> object:
        """The command's result, or a coroutine for it."""
        services, journal = self._services, self._services.journal
        match command:
            case commands.Respond(to, answer):
                if (waiting := self._answers.pop(to, None)) and not waiting.done():
                    waiting.set_result(answer)
            case commands.Record(event):
                self._record(event)
            case commands.SetTimer(timer, seconds):
                self._set_timer(timer, seconds)
            case commands.ReadHistory(types):
                return self._read_history(types)
            case commands.LookForReactions():
                return self._look_for_reactions()
            case commands.Claim():
                return services.leases.claim(self.id)
            case commands.Release():
                services.leases.release(self.id)
            case commands.Flag(good):
                return self._flag("good" if good else "bad")
            case commands.Consult(question):
                return journal.consult(question)
            case commands.Decide():
                return self._decide(command)
            case commands.JudgeDepth(request, turn, task):
                return own_calls.judge_depth(services, self.id, request, turn, task)
            case commands.Refresh():
                spawn(self._refresh(command))
            case commands.FindNeighbours(task):
                return services.similar_tasks.find(self.id, task)
            case commands.FindWorktree(folder):
                return self._given_worktree.find(folder)
            case commands.UseWorktree(root):
                return self._use_worktree(root)
            case commands.Observe(last):
                return self._observe(last)
            case commands.SnapshotHead():
                return asyncio.to_thread(self._verifier.snapshots.of_revision, "HEAD")
            case commands.Diff(before, after):
                return asyncio.to_thread(self._verifier.snapshots.changed, before.tree, after.tree)
            case commands.Mix(base, source, paths):
                return asyncio.to_thread(self._verifier.snapshots.with_files, base, source, paths)
            case commands.StartTests():
                self._stop_tests = threading.Event()
                spawn(self._run_tests(command, self._stop_tests))
            case commands.StopTests():
                self._stop_tests.set()
            case commands.TryTests():
                return self._try_tests(command)
        return None

    @property
    def _verifier(self) -> Verifier:
        assert self._worktree.verifier
        return self._worktree.verifier

    def _record(self, event: Event) -> None:
        self._services.journal.record(event)
        if isinstance(event, Call) and event.kind == "main":
            self._services.latest_session_id = self.id
        elif isinstance(event, Verdict):
            level = logging.WARNING if event.reason in ("timeout", "environment") else logging.INFO
            said = f"{event.verdict} ({event.reason}). {event.detail or ''}"
            if event.broke and event.verdict == "none":
                level, said = logging.WARNING, f"{said} Failing now: {in_a_sentence(event.broke, 3)}."
            log.log(level, "Session %s, turn %d: %s", self.id, event.turn, said)

    def _set_timer(self, timer: Timer, seconds: float | None) -> None:
        if earlier := self._timers.pop(timer, None):
            earlier.cancel()
        if seconds is not None:
            self._timers[timer] = asyncio.get_running_loop().call_later(seconds, self.post, TimerFired(timer))

    async def _read_history(self, types: tuple[type[Event], ...]) -> list[Event]:
        return await self._services.journal.run(lambda ledger: ledger.session_events(self.id, types)) or []

    async def _look_for_reactions(self) -> bool:
        repository = self._worktree.repository
        return bool(repository and await self._services.reactions.look(repository, self.id))

    async def _refresh(self, refresh: commands.Refresh) -> None:
        """An agent shows one conversation at a time, so after `/clear` the one before is not worth keeping."""
        is_shown = self._services.latest_session_id == self.id
        call = await own_calls.refresh_cache(self._services, refresh.sent, refresh.call) if is_shown else None
        self.post(RefreshEnded(call))

    async def _flag(self, value: feedback.Flag) -> str | None:
        journal = self._services.journal
        try:
            verdict = await journal.run(lambda ledger: feedback.flag(ledger, self.id, value, time.time()))
        except ShuntError:
            return "there is no earlier turn in this session to mark."
        return None if verdict else f"that could not be recorded. {journal.trouble}"

    async def _decide(self, command: commands.Decide) -> Decision | None:
        journal, rng = self._services.journal, self._services.random
        if decision := await journal.decide(self.id, command.previous, lambda router: command.choose(router, rng)):
            log.info("Session %s: %s (%s)", self.id, decision.route, decision.reason)
        return decision

    async def _use_worktree(self, root: str | None) -> Checkout:
        self._worktree = self._given_worktree.at(root)
        workspace = self._worktree.arming.workspace
        branch = project = None
        if workspace:
            branch, project = await asyncio.to_thread(lambda: (workspace.branch(), project_at(workspace.common_dir)))
        return Checkout(self._worktree.root, branch, project, self._worktree.baseline)

    async def _observe(self, last: Observation | None) -> Observation | None:
        journal, root = self._services.journal, self._worktree.root
        position, self._observed_position = self._observed_position, journal.position
        taken = await self._worktree.snapshot()
        if taken is None:
            return None
        snapshot, started_at = taken
        if last is None or last.snapshot.tree == snapshot.tree:
            return Observation(snapshot, started_at, EditTimes(), [])
        try:
            edits = await asyncio.to_thread(
                edit_times, self._verifier.snapshots, last.snapshot, snapshot, last.started_at
            )
        except (ShuntError, OSError) as error:
            log.warning("Cannot compare the snapshots of %s: %s", root, error)
            return Observation(snapshot, started_at, None, [])
        rivals = await journal.run(lambda ledger: rival_spans(ledger, self.id, root, position))
        return Observation(snapshot, started_at, edits, rivals or [])

    async def _run_tests(self, run: commands.StartTests, stop: threading.Event) -> None:
        verifying = self._services.verifying
        self.post(
            TestsFinished(
                await verifying.verify(self._verifier, run.before, run.after, run.demand, stop, hurry=run.hurry)
            )
        )

    async def _try_tests(self, trial: commands.TryTests) -> Assessment | None:
        run = spawn(
            self._services.verifying.verify(
                self._verifier, trial.snapshot, trial.snapshot, trial.demand, threading.Event()
            )
        )
        await asyncio.wait([run], timeout=trial.seconds)
        return run.result() if run.done() else None
