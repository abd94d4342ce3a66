"""What `shunt calibrate` has found in one repository: each route's latest result on each task."""

from collections import Counter, defaultdict
from functools import cached_property
from math import log
from typing import NamedTuple

from msgspec import Struct

from shunt.attempts import IMPORTED_WEIGHT, SUITE_RECALL
from shunt.events import Call, Grade
from shunt.pool import Route
from shunt.routing.chances import FULL_WEIGHT
from shunt.routing.effects import Evidence
from shunt.routing.paired import Seen, compare

MAX_TASKS = 500
RECALL_PRIOR_TASKS = 10
"""How many failed tasks the usual recall counts as, beside those that were graded. Assumed."""
PAIRED_LOG_COST_NOISE = 0.4
"""Of one route's cost on a task, once the task's size is known. Assumed."""


class Run(Struct, array_like=True, gc=False):
    """One that awaits its grade."""

    repository: str
    route: Route
    member: str
    called: bool = False
    fingerprint: str | None = None
    cost_usd: float | None = 0.0

    def note_call(self, call: Call) -> None:
        if call.ending not in ("completed", "cancelled"):
            return
        if not self.called and call.kind == "main" and call.model == self.route.model:
            self.called, self.fingerprint = True, call.fingerprint
            self.route = Route(call.model, self.route.effort or call.effort)
        self.cost_usd = None if self.cost_usd is None or call.cost_usd is None else self.cost_usd + call.cost_usd


class Result(Struct, frozen=True, array_like=True, gc=False):
    route: Route
    statement: str
    solved: bool
    caught: bool
    """Shunt's ordinary verdict was `fail`."""
    cost_usd: float | None
    age: float
    member: str


class Findings(NamedTuple):
    skills: dict[Route, Evidence]
    log_costs: dict[Route, Evidence]
    tasks: Counter[Route]
    recall: float


class Calibration(Struct, dict=True):
    results: dict[str, list[Result]] = {}
    """By task, the one graded longest ago first."""

    def note_grade(self, grade: Grade, run: Run, age: float) -> None:
        cost = run.cost_usd if run.called else None
        result = Result(run.route, grade.statement, grade.solved, grade.verdict == "fail", cost, age, run.member)
        # A teammate words the task in their own way, and their run must not break up the pairs of another's.
        others = (
            each
            for each in self.results.pop(grade.task, ())
            if each.route != run.route or (each.member != run.member and each.statement != grade.statement)
        )
        self.results[grade.task] = [*others, result]
        if len(self.results) > MAX_TASKS:
            del self.results[next(iter(self.results))]
        vars(self).clear()

    @cached_property
    def findings(self) -> Findings:
        alike: defaultdict[tuple[str, str], list[Result]] = defaultdict(list)
        for task, results in self.results.items():
            for each in results:
                alike[task, each.statement].append(each)
        tasks = list(alike.values())
        solvable = sum(any(each.solved for each in task) for task in tasks)
        # Routes that all fail have not done equally well. Such tasks may make up half of the evidence.
        hopeless_weight = min(1.0, solvable / max(1, len(tasks) - solvable))
        skills = [
            {each.route: Seen(each.solved, each.age, weight) for each in task}
            for task in tasks
            if (weight := 1.0 if any(each.solved for each in task) else hopeless_weight)
        ]
        costs = [{each.route: Seen(log(each.cost_usd), each.age) for each in task if each.cost_usd} for task in tasks]
        return Findings(
            compare(skills, 1 / (IMPORTED_WEIGHT * FULL_WEIGHT)),
            compare(costs, PAIRED_LOG_COST_NOISE**2),
            Counter(each.route for task in tasks for each in task),
            self._recall(),
        )

    def _recall(self) -> float:
        """Routes tend to fail one task in the same way, so the sample is as large as the tasks and not as the runs."""
        caught = [each.caught for results in self.results.values() for each in results if not each.solved]
        tasks = sum(not all(each.solved for each in results) for results in self.results.values())
        share = sum(caught) / max(1, len(caught))
        return (share * tasks + SUITE_RECALL * RECALL_PRIOR_TASKS) / (tasks + RECALL_PRIOR_TASKS)
