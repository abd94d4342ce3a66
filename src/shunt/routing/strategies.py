"""The strategies. Each picks where a session opens and which models follow; escalation applies on top."""

from collections.abc import Sequence
from random import Random

from shunt.events import Candidate, DecisionReason
from shunt.pool import Route
from shunt.routing.choice import Ask, Choice
from shunt.routing.memory import Memory
from shunt.routing.rungs import spaced_above
from shunt.routing.settings import RoutingSettings, StrategyName


class Strategy:
    climbs = True
    """Whether escalation and rescue may move it."""

    def __init__(self, settings: RoutingSettings, memory: Memory) -> None:
        self.settings = settings
        self.memory = memory

    def open(self, ask: Ask, rng: Random) -> Choice:
        raise NotImplementedError

    def at_or_above(self, ask: Ask, floor: Route, reason: DecisionReason) -> Choice:
        """Where to open when escalation rules out the rungs below `floor`."""
        return Choice(floor, reason, None, self.candidates(ask), (floor, *self.after(ask, [floor])))

    def after(self, ask: Ask, tried: Sequence[Route]) -> list[Route]:
        """The models to go on with, should these fail."""
        names = {route.model for route in tried}
        highest = max((index for index, model in enumerate(ask.pool.models) if model.name in names), default=-1)
        return spaced_above(ask.pool, highest, self.settings.rescue.max_models - len(names)) if self.climbs else []

    def candidates(self, ask: Ask) -> tuple[Candidate, ...]:
        return tuple(Candidate(model.name) for model in ask.pool.models)

    def certain(self, ask: Ask, name: str, reason: DecisionReason) -> Choice:
        route = Route(name)
        candidates = tuple(Candidate(model.name, propensity=float(model.name == name)) for model in ask.pool.models)
        return Choice(route, reason, 1.0, candidates, (route, *self.after(ask, [route])))


class AlwaysCheap(Strategy):
    climbs = False

    def open(self, ask: Ask, rng: Random) -> Choice:
        return self.certain(ask, ask.pool.cheapest.name, "always_cheap")


class AlwaysFrontier(Strategy):
    climbs = False

    def open(self, ask: Ask, rng: Random) -> Choice:
        return self.certain(ask, ask.pool.dearest.name, "always_frontier")


class PriceCascade(Strategy):
    def open(self, ask: Ask, rng: Random) -> Choice:
        return self.certain(ask, ask.pool.cheapest.name, "ladder")


STRATEGIES: dict[StrategyName, type[Strategy]] = {
    "always_cheap": AlwaysCheap,
    "always_frontier": AlwaysFrontier,
    "price_cascade": PriceCascade,
    "session_cascade": PriceCascade,
    "knn_semantic_cascade": PriceCascade,
}
