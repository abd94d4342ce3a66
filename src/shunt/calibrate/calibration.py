"""A calibration from start to end: find out what is new, agree on its cost, and run it."""

import asyncio
import shutil
import threading
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from math import inf
from typing import TypeVar

from shunt.agents import AGENTS
from shunt.agents.launch import Agent
from shunt.calibrate.agent_sandbox import require_a_sandbox
from shunt.calibrate.agents import HEADLESS
from shunt.calibrate.money import Spending
from shunt.calibrate.repository import Repository
from shunt.calibrate.routes import Routes
from shunt.calibrate.runs import CutShort, Run, Runs, Setup
from shunt.calibrate.schedule import Results, Schedule, Work, grade_line
from shunt.calibrate.tasks import Task
from shunt.config.load import Config
from shunt.errors import BadInput, NotFound, ShuntError
from shunt.ledger.calibration import calibrated, tries
from shunt.ledger.learned import Learner
from shunt.ledger.store import Ledger
from shunt.pool import Route
from shunt.reports import words
from shunt.server import proxy
from shunt.server.launcher import Launcher
from shunt.verify.disk import locked

T = TypeVar("T")


def agent_for(config: Config, repository: str, name: str | None) -> Agent:
    """By default the agent of this repository's last calibration, or else the first that is installed."""
    with Ledger(config.ledger_path) as ledger:
        earlier = [agent for where, agent in calibrated(ledger) if where == repository]
    name = name or next((agent for agent in (*earlier, *HEADLESS) if agent in HEADLESS and shutil.which(agent)), None)
    if name is None:
        names = " or ".join(f"`{agent}`" for agent in HEADLESS)
        raise NotFound(f"Calibration runs your agent, and no {names} is on PATH. Install one, or pass --list.")
    return AGENTS[name]


@contextmanager
def calibrating(
    repository: Repository,
    config: Config,
    launcher: Launcher,
    max_usd: float | None,
    seconds: float,
    tell: Callable[[str], None],
) -> Iterator["Calibrator"]:
    """One at a time in a repository, so that nothing is paid for twice."""
    require_a_sandbox(config.data_dir)
    tell_once = cache(partial(tell, "Waiting for another `shunt calibrate` in this repository."))

    def waiting() -> None:
        repository.raise_if_stopped()
        tell_once()

    repository.folder.mkdir(exist_ok=True)
    with locked(repository.folder / "running.lock", waiting) as lock:
        spending = Spending(max_usd, repository.folder / "spent")
        yield Calibrator(Setup(repository, config, launcher, spending, seconds, lock), tell)


class Calibrator:
    def __init__(self, setup: Setup, tell: Callable[[str], None]) -> None:
        """Grades what an earlier calibration left, and finds the reference. Neither costs anything."""
        workspace = setup.repository.workspace
        self.agent, self.repository = setup.launcher.agent.name, str(workspace.common_dir)
        self.spending = setup.spending
        self._setup, self._tell = setup, tell
        self._settings = setup.config.for_repository(workspace.root, workspace.common_dir)
        self._ungraded: list[Run] = []
        self.routes = self._with_runs(self._recover_and_probe, 1)
        with Ledger(setup.config.ledger_path) as ledger:
            self._tried = tries(ledger, self.repository, self.agent)
            self._router = Learner(ledger, setup.config).router

    def choose(self, names: Sequence[str]) -> dict[Route, str]:
        """The routes to run, each with its name. With no names, the reference and its promising rivals."""
        if names:
            return self.routes.named(names, self._tried)
        ask = self.routes.ask(self.agent, self.repository, self._settings)
        return {route: words.route_name(route) for route in self.routes.promising(self._router, ask, self._tried)}

    def plan(self, tasks: list[Task], chosen: Sequence[Route]) -> Work:
        routes = self.routes
        ask = routes.ask(self.agent, self.repository, self._settings)
        expected = {route: routes.expected_usd(route, self._router, ask, self._tried) for route in chosen}
        results = Results(self._tried, self._ungraded, routes.reference, self._settings.tolerance)
        theirs = self._router.graded_by_teammates(self.repository)
        graded = {(commit, routes.among(route, chosen)) for commit, route in theirs}
        new = [
            task
            for task in tasks
            if any((task.commit, route) not in graded or results.has(route, task) for route in chosen)
        ]
        if len(new) < len(tasks):
            self._tell(
                f"Your team has run these routes on {words.count(len(tasks) - len(new), 'task')} already, and routing "
                "has those results. They are left out; raise --tasks to add others."
            )
        work = Work(new, routes, expected, results)
        for route in _paid_routes(work) if self.spending.limit < inf else ():
            if routes.model_of(route).pricing is None:
                raise BadInput(
                    f"--max-usd cannot limit {route.model}, which has no price. Add `pricing` in models.yaml."
                )
        return work

    def estimate(self, work: Work) -> Iterator[str]:
        routes = self.routes
        rows = [
            (words.route_name(route) + " (reference)" * (route == routes.reference), "run", len(work.due(route)), usd)
            for route, usd in work.expected_usd.items()
        ]
        rows += [(words.route_name(routes.reference), "statement", len(work.unstated), routes.statement_usd())]
        rows = [(name, noun, count, usd and count * usd) for name, noun, count, usd in rows if count]
        root = self._setup.repository.workspace.root
        yield f"To run with {self.agent}, on {words.count(len(work.tasks), 'task')} of {root}:"
        cells = [[name, words.count(count, noun), words.dollars(usd)] for name, noun, count, usd in rows]
        yield from (f"  {line}" for line in words.columns(cells))
        known = [usd for *_, usd in rows if usd is not None]
        total = words.dollars(sum(known)) + " and more" * (len(known) < len(rows)) if known else "unknown"
        yield f"Estimate: {total}. That is rough: the real cost can be several times more or less."
        yield from _about_the_limit(self.spending, sum(known))
        if on_the_plan := [words.route_name(route) for route in _paid_routes(work) if routes.uses_the_plan(route)]:
            yield (
                f"Your subscription covers {', '.join(on_the_plan)}, so that uses the plan's allowance. "
                "The estimate and --max-usd count it at list price."
            )
        if routes.reference not in {*work.expected_usd, *(each.route for each in self._tried)}:
            yield f"To compare with the reference, add {words.route_name(routes.reference)} to --routes."

    def run(self, work: Work, jobs: int, finish: threading.Event, show: Callable[[str], None]) -> None:
        """`finish` must be set when the repository's `stop` is. `show` is given lines on how it is going."""
        self._with_runs(lambda runs: Schedule(runs, work, self.spending, finish, self._tell).run(jobs, show), jobs)

    async def _recover_and_probe(self, runs: Runs) -> Routes:
        try:
            for run in await runs.recover():
                graded = await runs.grade(run)
                self._tell(f"From last time, {grade_line(run, graded)}")
                if graded.solved is None and run.agent == self.agent:
                    self._ungraded.append(run)
            return await runs.probe()
        except CutShort as why:
            self._setup.repository.raise_if_stopped()
            raise ShuntError(f"{why} Run this again.") from None

    def _with_runs(self, job: Callable[[Runs], Awaitable[T]], jobs: int) -> T:
        async def main() -> T:
            # Each agent holds a thread, and so does each finished run while it waits for the tests.
            asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(16 * jobs))
            async with Runs(self._setup) as runs:
                return await job(runs)

        return proxy.run(main())


def _about_the_limit(spending: Spending, expected_usd: float) -> Iterator[str]:
    if spending.limit == inf:
        yield "Pass --max-usd to set a hard limit."
        return
    left = max(spending.left, 0)
    share = f", which may pay for {words.percent(left / expected_usd)} of this" if left < expected_usd else ""
    yield f"It stops before {words.dollars(left)}{share}."
    if spending.carried_over:
        yield (
            "An unfinished calibration had the same --max-usd, so what it may have spent still counts: "
            f"{words.dollars(spending.carried_over)}. Give another amount to start a new count."
        )


def _paid_routes(work: Work) -> list[Route]:
    due = [route for route in work.expected_usd if work.due(route)]
    return list(dict.fromkeys([*due, *([work.routes.reference] if work.unstated else [])]))
