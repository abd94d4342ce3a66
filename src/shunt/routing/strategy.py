"""What a strategy is, and the three that need only list prices."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from random import Random

from shunt.events import Candidate, DecisionReason
from shunt.pool import Route
from shunt.routing.choice import Ask, Choice
from shunt.routing.experience import Experience
from shunt.routing.rungs import spaced_above
from shunt.routing.settings import RoutingSettings


class Strategy(ABC):
    """Answers one question: where a session opens, or which models follow. Escalation applies on top."""

    climbs = True
    """Whether escalation and rescue may move it."""

    def __init__(self, settings: RoutingSettings, experience: Experience, ask: Ask) -> None:
        self.settings = settings
        self.ask = ask
        self.names = [model.name for model in ask.pool.models]

    @abstractmethod
    def open(self, rng: Random | None) -> Choice: ...

    def at_or_above(self, floor: Route) -> Route:
        """Where to open when escalation rules out the rungs below `floor`."""
        return floor

    def after(self, tried: Sequence[Route], spent_usd: float | None = None) -> list[Route]:
        """The models to go on with, should these fail. `spent_usd` is what the last one's attempt cost."""
        highest = max(self.indexes(tried), default=-1)
        return spaced_above(self.ask.pool, highest, self.tries_left(tried)) if self.climbs else []

    def candidates(self, propensities: Mapping[str, float]) -> tuple[Candidate, ...]:
        return tuple(Candidate(name, propensity=propensities.get(name)) for name in self.names)

    def choice(self, route: Route, reason: DecisionReason, odds: Mapping[str, float] | None = None) -> Choice:
        """`odds` are those of a free choice. An imposed one has none."""
        propensities = dict.fromkeys(self.names, 0.0) | dict(odds) if odds else {}
        ladder = (route, *self.after([route]))
        return Choice(route, reason, propensities.get(route.model), self.candidates(propensities), ladder)

    def certain(self, name: str, reason: DecisionReason) -> Choice:
        return self.choice(Route(name), reason, {name: 1.0})

    def indexes(self, routes: Sequence[Route]) -> list[int]:
        models = {route.model for route in routes}
        return [index for index, name in enumerate(self.names) if name in models]

    def tries_left(self, tried: Sequence[Route]) -> int:
        return self.settings.rescue.max_models - len({route.model for route in tried})


class AlwaysCheap(Strategy):
    climbs = False

    def open(self, rng: Random | None) -> Choice:
        return self.certain(self.ask.pool.cheapest.name, "always_cheap")


class AlwaysFrontier(Strategy):
    climbs = False

    def open(self, rng: Random | None) -> Choice:
        return self.certain(self.ask.pool.dearest.name, "always_frontier")


class PriceCascade(Strategy):
    def open(self, rng: Random | None) -> Choice:
        return self.certain(self.ask.pool.cheapest.name, "ladder")
