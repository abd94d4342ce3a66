"""Runs every route on every task that it has not met, several at once, for as long as that is worth the money."""

import asyncio
import threading
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass

from shunt.calibrate.grading import Graded
from shunt.calibrate.money import Spending
from shunt.calibrate.routes import Routes
from shunt.calibrate.runs import CutShort, Interrupted, Run, Runs
from shunt.calibrate.tasks import Task
from shunt.errors import ShuntError
from shunt.ledger.calibration import Try
from shunt.pool import Route
from shunt.reports import words
from shunt.routing.paired import is_clearly_out

_MOST_CUT_SHORT = 3
_POLL_SECONDS = 0.05
_SHOWN_EVERY_SECONDS = 0.2


class Results:
    """Whether each route solved each task, as the task is stated now. None is work that still lacks its grade."""

    def __init__(self, tried: Iterable[Try], ungraded: Iterable[Run], reference: Route, tolerance: float) -> None:
        self._solved: dict[tuple[Route, str, str], bool | None] = {
            (each.route, each.task, each.statement): each.solved for each in tried
        }
        self._reference, self._tolerance = reference, tolerance
        for run in ungraded:
            self.note(run.route, run.task, None)

    def note(self, route: Route, task: Task, solved: bool | None) -> None:
        self._solved.pop((route, task.commit, task.digest), None)
        self._solved[route, task.commit, task.digest] = solved

    def has(self, route: Route, task: Task) -> bool:
        return (route, task.commit, task.digest) in self._solved

    def is_out(self, route: Route, tasks: Iterable[Task]) -> bool:
        """Whether it was after any grade so far, so the runs that were under way then do not bring it back."""
        met: dict[tuple[str, str], dict[Route, bool]] = {(task.commit, task.digest): {} for task in tasks}
        pairs = []
        for (each, commit, digest), solved in self._solved.items():
            if solved is not None and each in (route, self._reference) and (commit, digest) in met:
                (both := met[commit, digest])[each] = solved
                if len(both) == 2:
                    pairs.append((both[route], both[self._reference]))
                    if is_clearly_out(pairs, self._tolerance):
                        return True
        return False


@dataclass(frozen=True)
class Work:
    tasks: list[Task]
    routes: Routes
    expected_usd: Mapping[Route, float | None]
    """The routes to run, each with the cost of one task."""
    results: Results

    def due(self, route: Route) -> list[Task]:
        is_out = self.results.is_out(route, self.tasks)
        return [] if is_out else [task for task in self.tasks if not self.results.has(route, task)]

    @property
    def runs_due(self) -> int:
        return sum(len(self.due(route)) for route in self.expected_usd)

    @property
    def unstated(self) -> list[Task]:
        return [task for task in self.tasks if task.statement is None] if self.runs_due else []


class Schedule:
    def __init__(
        self, runs: Runs, work: Work, spending: Spending, finish: threading.Event, tell: Callable[[str], None]
    ) -> None:
        """Once `finish` is set, no more runs start."""
        self._runs, self._work, self._spending, self._finish, self._tell = runs, work, spending, finish, tell
        self._expected: list[float] = []
        """The cost of each run that is under way."""
        self._cut_short: Counter[Route] = Counter()
        self._out = {route for route in work.expected_usd if work.results.is_out(route, work.tasks)}
        self._done = self._grading = 0
        self._error: ShuntError | OSError | None = None

    async def run(self, jobs: int, show: Callable[[str], None]) -> None:
        """An error ends the starting of runs. Those under way are paid for, so it is raised once they are over."""
        waiting = iter(list(self._work.tasks))
        self._slots = asyncio.Semaphore(jobs)
        everything = asyncio.gather(*(self._take_tasks(waiting) for _ in range(jobs)))
        while not (await asyncio.wait([everything], timeout=_SHOWN_EVERY_SECONDS))[0]:
            runs, calls = words.count(len(self._expected), "run"), words.count(len(self._spending.calls), "call")
            if self._finish.is_set():
                show(f"{self._progress()} Finishing {runs}. Ctrl-C again stops now, and loses them.")
            else:
                show(f"{self._progress()} {runs} under way, {calls} so far")
        await everything
        if self._error:
            raise self._error

    async def _take_tasks(self, waiting: Iterator[Task]) -> None:
        for task in waiting:
            if stated := await self._stated(task):
                await asyncio.gather(*(self._try(stated, route) for route in self._work.expected_usd))

    async def _stated(self, task: Task) -> Task | None:
        routes, tasks = self._work.routes, self._work.tasks
        while task.statement is None:
            if not any(self._is_due(route, task) for route in self._work.expected_usd):
                return None
            stated: Task | None = task
            async with self._reporting(task, routes.reference), self._slot(routes.statement_usd()):
                if not self._may_run(routes.reference):
                    return None
                stated = await self._runs.state(task, routes)
            if stated is task:
                return None
            if stated is None:
                tasks.remove(task)
                self._tell(
                    f"{task.commit[:12]}: no fair statement could be written, so it will be replaced next time. "
                    f"See {task.file}"
                )
                return None
            tasks[tasks.index(task)] = stated
            task = stated
        return task

    async def _try(self, task: Task, route: Route) -> None:
        work = self._work
        if not self._is_due(route, task):
            return
        async with self._reporting(task, route):
            async with self._slot(work.expected_usd[route]):
                if not self._is_due(route, task):
                    return
                run = await self._runs.solve(task, route, work.routes)
            self._cut_short[route] = 0
            work.results.note(route, task, None)
            self._grading += 1
            graded = await self._runs.grade(run)
            work.results.note(route, task, graded.solved)
            self._done += 1
            self._grading -= 1
            self._tell(f"{self._progress()} {grade_line(run, graded)}")
            for each in work.expected_usd.keys() - self._out:
                if work.results.is_out(each, work.tasks):
                    self._out.add(each)
                    self._tell(f"{words.route_name(each)} is clearly behind the reference, and gets no more tasks.")

    def _progress(self) -> str:
        costs = [call.cost_usd for call in self._spending.calls]
        spent = words.cost(sum(filter(None, costs)), costs.count(None), 0)
        return f"[{self._done}/{self._done + self._grading + self._work.runs_due}, {spent}]"

    def _is_due(self, route: Route, task: Task) -> bool:
        return self._may_run(route) and route not in self._out and not self._work.results.has(route, task)

    def _may_run(self, route: Route) -> bool:
        is_over = self._finish.is_set() or self._error or self._spending.is_at_limit
        return not is_over and self._cut_short[route] < _MOST_CUT_SHORT

    @asynccontextmanager
    async def _slot(self, expected_usd: float | None) -> AsyncIterator[None]:
        """A run that the limit cuts short is wasted, so near the limit they go one at a time."""
        usd = expected_usd or 0.0
        async with self._slots:
            while self._expected and sum(self._expected) + usd > self._spending.left:
                await asyncio.sleep(_POLL_SECONDS)
            self._expected.append(usd)
            try:
                yield
            finally:
                self._expected.remove(usd)

    @asynccontextmanager
    async def _reporting(self, task: Task, route: Route) -> AsyncIterator[None]:
        name = words.route_name(route)
        try:
            yield
        except (ShuntError, OSError) as error:
            self._error = self._error or error
        except CutShort as why:
            if not (self._finish.is_set() and isinstance(why, Interrupted)):
                self._cut_short[route] += 1
                self._tell(f"{task.commit[:12]} {name}: cut short, and not counted. {why}")
                if self._cut_short[route] == _MOST_CUT_SHORT and not self._spending.is_at_limit:
                    self._tell(f"{name} was cut short {_MOST_CUT_SHORT} times in a row, and is left for next time.")


def grade_line(run: Run, graded: Graded) -> str:
    outcome = {True: "solved", False: "not solved", None: f"kept to be graded next time. {graded.detail}"}
    late = "out of time, " if run.out_of_time else ""
    return f"{run.task.commit[:12]} {words.route_name(run.route)}: {late}{outcome[graded.solved]}"
