"""Every policy on one matrix."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from shunt.reports.replay.episode import Finished, play, play_oracle, play_route
from shunt.reports.replay.matrix import Matrix
from shunt.reports.replay.score import Score, score
from shunt.reports.words import route_name
from shunt.routing.settings import RoutingSettings, StrategyName

if TYPE_CHECKING:
    from shunt.reports.replay.similar import SimilarTasks

STRATEGIES: tuple[StrategyName, ...] = ("always_cheap", "always_frontier", "price_cascade", "session_cascade")
CAVEAT = (
    "Replayed, not live. "
    "A replay favours strategies that retry: each try starts from a clean tree, and waiting is free."
)


class Comparison(Struct, frozen=True):
    matrix: str
    tasks: int
    """Those that were scored."""
    recall: float
    seeds: int
    policies: dict[str, Score]
    models: dict[str, Score]
    """Each route on its own, as MODEL or MODEL:EFFORT, cheapest model first."""
    best_single_model: str
    """In hindsight: the one that passed most, and of those the cheapest."""
    reference: str
    """The one of `models` that the agent asks for."""
    known: int
    caveat: str = CAVEAT


def compare(
    matrix: Matrix,
    settings: RoutingSettings,
    recall: float,
    seeds: Sequence[int],
    new_index: "Callable[[], SimilarTasks] | None" = None,
    on_pass: Callable[[], None] = lambda: None,
) -> Comparison:
    """`new_index` adds the kNN strategy. `on_pass` hears of each strategy's each pass over the tasks."""
    matrix.require_complete()

    def passes(strategy: StrategyName, index: "Callable[[], SimilarTasks] | None" = None) -> Iterator[Finished]:
        for seed in seeds:
            yield from play(matrix, replace(settings, strategy=strategy), recall, seed, index() if index else None)
            on_pass()

    policies: dict[str, Score] = {strategy: score(passes(strategy)) for strategy in STRATEGIES}
    if new_index:
        policies["knn_semantic_cascade"] = score(passes("knn_semantic_cascade", new_index))
    policies["oracle"] = score(play_oracle(matrix))
    models = {route_name(route): score(play_route(matrix, route)) for route in matrix.routes}
    best = max(models, key=lambda name: (models[name].pass_rate, -models[name].cost_usd))
    reference, known = route_name(matrix.reference), len(matrix.known)
    return Comparison(matrix.name, len(matrix.tasks), recall, len(seeds), policies, models, best, reference, known)
