"""One agent's runs in one repository: each in a sandbox and a folder of its own, and each a session in the ledger."""

import asyncio
import secrets
import socket
import threading
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

import msgspec
from msgspec import Struct

from shunt.agents.conversation import Conversation
from shunt.agents.launch import Command
from shunt.calibrate import statements
from shunt.calibrate.agent_sandbox import AgentSandbox
from shunt.calibrate.agents import HEADLESS
from shunt.calibrate.grading import Graded, grade
from shunt.calibrate.money import Spending
from shunt.calibrate.repository import Repository
from shunt.calibrate.routes import Routes
from shunt.calibrate.run_proxy import (
    SIDE_CALLS,
    Answerer,
    RunProxy,
    arrival,
    calls_sent,
    runtime_without_budget,
    serving,
)
from shunt.calibrate.tasks import Task
from shunt.config.load import Config
from shunt.errors import BadInput, LedgerUnavailable, ShuntError
from shunt.events import CALIBRATION_PREFIX, Call, Context, Decision, Event, Grade, SessionClosed, SessionOpened
from shunt.pool import Route
from shunt.redact import redact
from shunt.runtime.replies import Stream
from shunt.server.launcher import Launcher
from shunt.verify.assessment import NoVerdict
from shunt.verify.disk import load, remove_tree, save
from shunt.verify.origin import project_at
from shunt.verify.sandbox.process import Finished
from shunt.verify.snapshots.capture import Snapshot
from shunt.wire.failures import Failure

T = TypeVar("T")

_STATEMENT_PREFIX = f"{CALIBRATION_PREFIX}statement:"
_POLL_SECONDS = 0.05
_PROBE_SECONDS = 120
_QUOTED_CHARS = 400
_WRITE_TRIES = 10


class CutShort(Exception):
    """The run says nothing about its route."""


class Interrupted(CutShort):
    pass


class Run(Struct, frozen=True):
    """Kept in the run's folder until its session is closed."""

    name: str
    session_id: str
    decision_id: str
    agent: str
    task: Task
    route: Route
    seconds: float | None = None
    out_of_time: bool = False
    answer: str | None = None
    """That of a run which writes the task's statement, until it has been checked."""


@dataclass(frozen=True)
class Setup:
    repository: Repository
    config: Config
    launcher: Launcher
    spending: Spending
    seconds: float
    """For one run."""
    lock: int
    """Keeps a second calibration waiting until every agent of this one has ended."""


class Runs:
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._repository, self._launcher = setup.repository, setup.launcher
        self._folder = setup.repository.folder / "runs"
        self._runtime = runtime_without_budget(setup.config, setup.launcher)
        self._journal = self._runtime.services.journal
        self._headless = HEADLESS[setup.launcher.agent.name](setup.repository.workspace.root)

    async def __aenter__(self) -> Self:
        await self._runtime.services.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runtime.services.close()

    async def probe(self) -> Routes:
        """Starts the agent on today's files, and ends it at its first request. No provider is called."""
        found: list[Routes | ShuntError] = []

        async def note(conversation: Conversation, query: str, stream: Stream) -> None:
            try:
                request, credential = arrival(self._runtime, self._launcher.agent, conversation)
                if request.identity.kind == "main":
                    found.append(Routes(request, credential, self._setup.config))
            except ShuntError as error:
                found.append(error)
            raise BadInput("Shunt only wanted to see this request.")

        folder, deadline = self._folder / "probe", time.monotonic() + _PROBE_SECONDS
        try:
            today = await _in_thread(self._repository.snapshots.take)
            done, said = await self._launch(
                folder, today, "Hello.", note, lambda: bool(found) or time.monotonic() > deadline
            )
        finally:
            await asyncio.to_thread(remove_tree, folder)
        if not found:
            name = self._launcher.agent.name
            raise ShuntError(f"{name} called no model. {_ending(done, said)} Check that `shunt run {name}` works here.")
        if isinstance(found[0], ShuntError):
            raise found[0]
        return found[0]

    async def recover(self) -> list[Run]:
        """Closes what an earlier calibration left unfinished. Returns the runs that only lack their grade."""
        waiting = []
        for folder in sorted(self._folder.glob("*")):
            run = load(folder / "run", Run)
            events = await self._events(run) if run else []
            if not (run and events) or any(isinstance(event, SessionClosed) for event in events):
                await asyncio.to_thread(remove_tree, folder)
                continue
            calls = [event for event in events if isinstance(event, Call)]
            unrecorded = calls_sent(folder)[len(calls) :]
            self._journal.record(*unrecorded)
            calls += unrecorded
            is_graded = any(isinstance(event, Grade) for event in events)
            if run.answer is not None:
                await self._take_statement(run)
            elif not is_graded and (run.seconds is not None or _said_it_was_done(run, calls)):
                waiting.append(run)
            else:
                await self._close(run, abandoned=not is_graded)
        return waiting

    async def state(self, task: Task, routes: Routes) -> Task | None:
        """Has the reference write the task's statement. None if the task is dropped."""
        prompt = await _in_thread(lambda: statements.prompt_for(self._repository, task))
        async with self._session(_STATEMENT_PREFIX, task, routes.reference, routes) as (run, proxy):
            answer = await self._work(run, proxy, prompt)
            if answer is None:
                raise CutShort("The statement was not written in time.")
        return await self._take_statement(self._keep(run, answer=answer))

    async def solve(self, task: Task, route: Route, routes: Routes) -> Run:
        async with self._session(CALIBRATION_PREFIX, task, route, routes) as (run, proxy):
            started, is_late = time.monotonic(), False
            try:
                is_late = await self._work(run, proxy, statements.prompt_of(task)) is None
            except Interrupted:
                if not _said_it_was_done(run, proxy.calls):
                    raise
        return self._keep(run, seconds=time.monotonic() - started, out_of_time=is_late)

    async def grade(self, run: Run) -> Graded:
        """Work that the tests cannot judge today is kept, and graded again next time."""

        folder = self._folder / run.name

        def graded() -> Graded:
            start = self._repository.snapshot(run.task.parent)
            return grade(self._repository, run.task, self._repository.work_in(folder / "tree", start))

        try:
            result = await _in_thread(graded)
        except ShuntError as error:
            result = Graded(None, "none", "environment", str(error))
        if result.solved is None:
            return msgspec.structs.replace(result, detail=f"{result.detail} To run it again instead, delete {folder}")
        self._journal.record(
            Grade(
                session_id=run.session_id,
                at=time.time(),
                decision_id=run.decision_id,
                task=run.task.commit,
                statement=run.task.digest,
                solved=result.solved,
                verdict=result.verdict,
                reason=result.reason,
                seconds=run.seconds,
            )
        )
        await self._close(run)
        return result

    @asynccontextmanager
    async def _session(
        self, prefix: str, task: Task, route: Route, routes: Routes
    ) -> AsyncIterator[tuple[Run, RunProxy]]:
        """Closed here only if the block fails."""
        setup, workspace, agent = self._setup, self._repository.workspace, self._launcher.agent
        name, now, model, repository = secrets.token_hex(8), time.time(), routes.model_of(route), workspace.common_dir
        run = Run(name, prefix + name, secrets.token_hex(6), agent.name, task, route)
        decision = Decision(
            session_id=run.session_id,
            at=now,
            decision_id=run.decision_id,
            turn=1,
            route=route,
            provider=model.provider.name,
            reason="calibration",
            strategy=setup.config.for_repository(workspace.root, repository).strategy,
            context=Context(agent.name, str(repository)),
            requested_model=routes.requested_model,
            reference=routes.reference,
        )
        self._keep(run)
        opened = SessionOpened(
            session_id=run.session_id,
            at=now,
            agent=agent.name,
            repository=str(repository),
            project=project_at(repository),
            model_ids=setup.config.model_ids(),
        )
        self._journal.record(opened, decision)
        await self._write()
        try:
            yield (
                run,
                RunProxy(self._runtime, agent, setup.spending, decision, model, setup.seconds, self._folder / name),
            )
        except (CutShort, ShuntError, OSError):
            await self._close(run)
            raise

    async def _work(self, run: Run, proxy: RunProxy, prompt: str) -> str | None:
        """The agent's last message, or None if it ran out of time."""
        start = await _in_thread(lambda: self._repository.snapshot(run.task.parent))
        done, answer = await self._launch(
            self._folder / run.name, start, prompt, proxy.answer, lambda: bool(proxy.must_stop) or proxy.is_out_of_time
        )
        if isinstance(proxy.must_stop, Failure):
            raise _turned_away(proxy.must_stop, self._launcher.agent.name)
        if why := proxy.must_stop or proxy.trouble:
            raise CutShort(str(why))
        if proxy.is_out_of_time and proxy.calls and not proxy.has_ended_its_work:
            return None
        if not proxy.has_ended_its_work:
            raise CutShort(f"{run.agent} did not finish. {_ending(done, answer)}")
        return answer

    async def _launch(
        self, folder: Path, start: Snapshot, prompt: str, answer: Answerer, is_over: Callable[[], bool]
    ) -> tuple[Finished | None, str]:
        """How the agent ended, unless it was stopped, and its last message."""
        setup, store, stop = self._setup, self._repository.store, threading.Event()
        sandbox = AgentSandbox(self._repository.workspace, setup.config, folder, stop, setup.lock)

        def prepare() -> tuple[socket.socket, Command]:
            store.export(start.tree, sandbox.tree)
            listener = sandbox.open(store.files(start.tree), self._launcher.executable)
            own = self._headless.command(sandbox.shared / "home")
            return listener, self._launcher.command(listener, sandbox.shared, own.args, sandbox.environ | own.env)

        try:
            listener, command = await _in_thread(prepare)
            async with serving(listener, self._launcher.token, self._headless.stand_ins, answer):
                agent = asyncio.create_task(_in_thread(lambda: sandbox.run(command.args, command.env, prompt)))
                while not (await asyncio.wait([agent], timeout=_POLL_SECONDS))[0]:
                    if self._repository.stop.is_set() or is_over():
                        stop.set()
                return await agent
        except Interrupted:
            if is_over() and not self._repository.stop.is_set():
                return None, ""
            raise
        finally:
            await asyncio.to_thread(sandbox.close)

    async def _close(self, run: Run, *, abandoned: bool = False) -> None:
        ended = SessionClosed(
            session_id=run.session_id, at=time.time(), reason="abandoned" if abandoned else "agent_exited"
        )
        self._journal.record(ended)
        await self._write()
        await asyncio.to_thread(remove_tree, self._folder / run.name)

    async def _take_statement(self, run: Run) -> Task | None:
        try:
            stated = await _in_thread(lambda: statements.take_answer(self._repository, run.task, run.answer or ""))
        except ShuntError:
            await self._close(run)
            raise
        await self._close(run)
        return stated

    def _keep(self, run: Run, **changes: object) -> Run:
        run = msgspec.structs.replace(run, **changes)
        save(self._folder / run.name / "run", run)
        return run

    async def _events(self, run: Run) -> list[Event]:
        if (events := await self._journal.run(lambda ledger: ledger.session_events(run.session_id))) is None:
            raise LedgerUnavailable(self._journal.trouble)
        return events

    async def _write(self) -> None:
        """Results that cannot be kept are not worth paying for."""
        for _ in range(_WRITE_TRIES):
            await self._journal.sync()
            if not self._journal.trouble:
                return
        raise LedgerUnavailable(self._journal.trouble)


async def _in_thread(job: Callable[[], T]) -> T:
    def guarded() -> T:
        try:
            return job()
        except (KeyboardInterrupt, NoVerdict) as ending:  # The first would end the event loop.
            raise Interrupted("It was interrupted, or the machine slept.") from ending

    return await asyncio.to_thread(guarded)


def _said_it_was_done(run: Run, calls: Sequence[Call]) -> bool:
    """The work is whole then, even if Shunt ends before the agent does."""
    last = [call for call in calls if call.kind not in SIDE_CALLS][-1:]
    is_done = any(call.kind == "main" and call.stop_reason == "end_turn" and call.is_final for call in last)
    return is_done and not run.session_id.startswith(_STATEMENT_PREFIX)


def _ending(done: Finished | None, printed: str) -> str:
    if done is None:
        return "It ran out of time."
    said = " ".join(redact(f"{done.output} {printed}").split())[-_QUOTED_CHARS:]
    return f"It exited with {done.exit_code}" + (f", and said: {said}" if said else ".")


def _turned_away(failure: Failure, agent: str) -> ShuntError:
    remedy = f"If you use {agent}'s login, start {agent} once so that it renews it. Otherwise check the key."
    return ShuntError(
        f"The provider refused a call: {failure.message} "
        f"{remedy if failure.status == 401 else 'Check your account.'} Then run this again."
    )
