"""One pass of a policy over a matrix's tasks. The router learns only what its own attempts paid to see."""

from collections.abc import Iterator
from random import Random
from typing import TYPE_CHECKING, NamedTuple

from shunt.events import Context, Decision
from shunt.pool import Route
from shunt.reports.replay.matrix import Matrix, Task
from shunt.reports.replay.recording import AGENT, call_for, decision_for, verdict_for
from shunt.routing.router import Ask, Choice, Neighbour, Router
from shunt.routing.settings import RoutingSettings

if TYPE_CHECKING:
    from shunt.reports.replay.similar import SimilarTasks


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
    router, draws, luck = Router(settings), Random(f"router {seed}"), Random(seed)
    for task in luck.sample(matrix.tasks, len(matrix.tasks)):
        noticed = {model.name for model in matrix.pool.models if luck.random() < recall}
        context = Context(AGENT, task.group, armed=True, can_rescue=settings.rescue.enabled)
        ask = Ask(matrix.pool, context, similar.find(task) if similar else None)
        choice: Choice | None = router.open(ask, draws)
        decision: Decision | None = None
        seen: list[Neighbour] = []
        solved, spent = False, 0.0
        while choice:
            decision = decision_for(f"replay:{task.id}", 0.0, choice, settings.strategy, context, decision)
            model = choice.route.model
            solved, cost = matrix.results[task.id, model]
            green = solved or model not in noticed
            verdict = verdict_for(decision, green, "no_regression" if green else "broke")
            for event in (decision, call_for(decision, cost), verdict):
                router.observe(event)
            spent += cost or 0.0
            seen.append(Neighbour(model, green))
            goes_on = context.can_rescue and not green
            choice = router.rescue(ask, [Route(each.model) for each in seen]) if goes_on else None
        if similar:
            similar.add(task, seen)
        yield Finished(task, solved, spent, len(seen))


def play_oracle(matrix: Matrix) -> Iterator[Finished]:
    """Knows every outcome: it pays for the cheapest run that passed, and for nothing where none did."""
    for task in matrix.tasks:
        results = (matrix.results[task.id, model.name] for model in matrix.pool.models)
        costs = [result.cost_usd or 0.0 for result in results if result.passed]
        yield Finished(task, bool(costs), min(costs, default=0.0), int(bool(costs)))


def play_model(matrix: Matrix, model: str) -> Iterator[Finished]:
    for task in matrix.tasks:
        passed, cost = matrix.results[task.id, model]
        yield Finished(task, passed, cost or 0.0, 1)
