"""One pass of a policy over a matrix's tasks. The router learns only what its own attempts paid to see."""

from collections.abc import Collection, Iterator
from itertools import product
from random import Random
from typing import TYPE_CHECKING, NamedTuple

from shunt.attempts import Attempts
from shunt.events import Context, Decision, Event, Reason
from shunt.pool import Route
from shunt.reports.replay.matrix import Matrix, Task
from shunt.reports.replay.recording import AGENT, calibration_run, call_for, decision_for, verdict_for
from shunt.routing.knn import neighbours_of
from shunt.routing.router import Ask, Choice, Neighbour, Router
from shunt.routing.settings import RoutingSettings

if TYPE_CHECKING:
    from shunt.reports.replay.similar import SimilarTasks

COVERED_FROM = 0.9
"""Only failing tests that the user supplied catch this share of failures, so such a replay says that they did."""
_REASONS: dict[tuple[bool, bool], Reason] = {
    (False, True): "no_regression",
    (False, False): "broke",
    (True, True): "proved",
    (True, False): "still_failing",
}
"""By whether the task is covered, and whether the tests are green."""


class Finished(NamedTuple):
    """How one task truly ended."""

    task: Task
    solved: bool
    cost_usd: float
    attempts: int


def play(
    matrix: Matrix, settings: RoutingSettings, recall: float, seed: int, similar: "SimilarTasks | None" = None
) -> Iterator[Finished]:
    """Under one seed, every policy gets the same order of tasks and the same failures that the tests miss."""
    router, draws, luck = calibrated_router(matrix, settings, recall, seed), Random(f"router {seed}"), Random(seed)
    routes, covered = matrix.routes, recall >= COVERED_FROM
    if similar:
        for task in matrix.known:
            solved_by = {route: matrix.results[task.id, route].passed for route in routes}
            similar.add(task, [Neighbour(route.model, passed, route.effort) for route, passed in solved_by.items()])
    for task in luck.sample(matrix.tasks, len(matrix.tasks)):
        noticed = {route for route in routes if luck.random() < recall}
        neighbours = similar.find(task) if similar else None
        finished, events = work_on(matrix, task, router, draws, noticed, covered=covered, neighbours=neighbours)
        _index(similar, task, events)
        yield finished


def work_on(
    matrix: Matrix,
    task: Task,
    router: Router,
    draws: Random,
    noticed: Collection[Route],
    *,
    covered: bool,
    neighbours: tuple[Neighbour, ...] | None = None,
) -> tuple[Finished, list[Event]]:
    """One session, with its events. The tests would catch a failure of the routes in `noticed`."""
    settings = router.settings
    context = Context(AGENT, task.group, armed=True, can_rescue=settings.rescue.enabled, covered=covered)
    ask = Ask(matrix.pool, context, neighbours, matrix.reference)
    choice: Choice | None = router.open(ask, draws, control=False)
    decision: Decision | None = None
    tried: list[Route] = []
    events: list[Event] = []
    solved, spent = False, 0.0
    while choice:
        decision = decision_for(f"replay:{task.id}", 0.0, choice, settings.strategy, ask, decision)
        route = matrix.served(choice.route)
        solved, cost = matrix.results[task.id, route]
        green = solved or route not in noticed
        verdict = verdict_for(decision, green, _REASONS[covered, green])
        for event in (decision, call_for(decision, route.effort, cost), verdict):
            router.observe(event)
            events.append(event)
        spent += cost or 0.0
        tried.append(choice.route)
        choice = router.rescue(ask, tried) if context.can_rescue and not green else None
    return Finished(task, solved, spent, len(tried)), events


def calibrated_router(matrix: Matrix, settings: RoutingSettings, recall: float, seed: int) -> Router:
    router = Router(settings)
    for event in calibration_events(matrix, recall, seed):
        router.observe(event)
    return router


def calibration_events(matrix: Matrix, recall: float, seed: int) -> Iterator[Event]:
    """The known tasks, as `shunt calibrate` would give them."""
    luck = Random(f"calibration {seed}")
    for task, route in product(matrix.known, matrix.routes):
        yield from calibration_run(matrix, task, route, caught=luck.random() < recall)


def play_oracle(matrix: Matrix) -> Iterator[Finished]:
    """Knows every outcome: it pays for the cheapest run that passed, and for nothing where none did."""
    routes = matrix.routes
    for task in matrix.tasks:
        results = (matrix.results[task.id, route] for route in routes)
        costs = [result.cost_usd or 0.0 for result in results if result.passed]
        yield Finished(task, bool(costs), min(costs, default=0.0), int(bool(costs)))


def play_route(matrix: Matrix, route: Route) -> Iterator[Finished]:
    for task in matrix.tasks:
        passed, cost = matrix.results[task.id, route]
        yield Finished(task, passed, cost or 0.0, 1)


def _index(similar: "SimilarTasks | None", task: Task, events: list[Event]) -> None:
    if similar:
        routes = {event.decision_id: event.route for event in events if isinstance(event, Decision)}
        similar.add(task, neighbours_of(events[0].session_id, routes, Attempts.of(events)))
