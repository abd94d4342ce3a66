"""What a strategy is, and the three that go by list price."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from math import ceil
from random import Random

from shunt.events import Candidate, DecisionReason
from shunt.pool import EFFORTS, Model, Route
from shunt.routing.beliefs import Z_90, Belief, Beliefs
from shunt.routing.choice import Ask, Choice
from shunt.routing.memory import Memory
from shunt.routing.priors import served_effort
from shunt.routing.settings import RoutingSettings


class Strategy(ABC):
    """Answers one ask. Unless a subclass says otherwise, its ladder is the pool in order of price."""

    climbs = True
    """Whether escalation and rescue may move it."""

    def __init__(self, settings: RoutingSettings, memory: Memory, ask: Ask, current: Route | None = None) -> None:
        """`current` is the route of a session that is under way."""
        self.current = current
        self.settings = settings
        self.memory = memory
        self.ask = ask
        self.repository = memory.known_as(ask.context.repository)
        self.models = {model.name: model for model in ask.pool.models}

    @cached_property
    def beliefs(self) -> Beliefs:
        ask = self.ask
        return Beliefs(self.memory.experience, self.repository, ask.pool, ask.reference_route, ask.depth or "baseline")

    @abstractmethod
    def open(self, rng: Random | None, control: bool) -> Choice: ...

    def lifted(self, floor: Route, reason: DecisionReason) -> Choice:
        """The opening when escalation rules out the rungs below `floor`."""
        return self.choice(floor, reason)

    def reconsider(self, current: Route) -> Choice | None:
        return None

    def for_depth(self, current: Route) -> Choice | None:
        return None

    def may_lower(self, route: Route) -> bool:
        """Whether a turn that is judged easy may be served a level of effort below this route."""
        return True

    def is_stronger(self, route: Route, than: Route) -> bool:
        own, other = self.beliefs.of(route), self.beliefs.of(than)
        if own is None or other is None:
            return False
        if route.model == than.model:
            return own.skill > other.skill and self._effort_rank(route) > self._effort_rank(than)
        return self._is_step_up(other, own)

    def is_below_reference(self, route: Route) -> bool:
        """A route that is not known to be stronger than the reference counts as below it."""
        reference = self.beliefs.reference.route
        if route.model == reference.model:
            return self._effort_rank(route) < self._effort_rank(reference)
        return not self.is_stronger(route, reference)

    def step_up(self, current: Route) -> Route | None:
        """The next rung that is stronger, else a higher effort."""
        model = self.models.get(current.model)
        if model is None:
            return None
        efforts = [Route(model.name, effort) for effort in model.efforts or ()]
        return next((route for route in [*self.rungs(), *efforts] if self.is_stronger(route, current)), None)

    def top(self) -> Route:
        route = self.beliefs.reference.route
        while above := self.step_up(route):
            route = above
        return route

    def after(self, tried: Sequence[Route]) -> list[Route]:
        """The routes to go on with, should these fail: evenly spaced, so that the last try is the dearest."""
        if not self.climbs:
            return []
        own = [rung for rung in self.rungs() if rung.model == tried[-1].model]
        ladder = own[(_position(tried[-1], own) or 0) + 1 :] if self.keeps_cache(tried[-1].model) else []
        tries = self.tries_left(tried)
        while tries > 0 and (above := self.stronger_than([*tried, *ladder])):
            ladder.append(above[ceil(len(above) / tries) - 1])
            tries -= 1
        return ladder

    def stronger_than(self, tried: Sequence[Route]) -> list[Route]:
        """Cheapest first."""
        failed = [belief for route in tried if (belief := self.beliefs.of(route))]
        names = list(self.models)
        dearest = max((names.index(each.route.model) for each in failed), default=-1)
        return [
            Route(name)
            for name in names[dearest + 1 :]
            if (belief := self.beliefs.of(Route(name))) and not any(_is_weaker(belief, each) for each in failed)
        ]

    def stand_in(self, current: Route, usable: Sequence[str]) -> Route:
        """Of these models, the cheapest that is a step up from the current one, else the dearest."""
        stronger = self.stronger_than([current]) if current.model in self.models else []
        return next((route for route in stronger if route.model in usable), Route(usable[-1]))

    def rungs(self) -> list[Route]:
        """Escalation's ladder. With `effort_then_rank`, a model that can think harder has a second rung for that."""
        rungs = []
        for model in self.models.values():
            rungs.append(Route(model.name))
            if self.settings.escalation.ladder == "effort_then_rank" and (effort := _raised_effort(model)):
                rungs.append(Route(model.name, effort))
        return rungs

    def position(self, route: Route, rungs: list[Route]) -> int | None:
        """The highest rung that this route amounts to. None when its model is not in the pool."""
        return _position(route, rungs)

    def tries_left(self, tried: Sequence[Route]) -> int:
        return self.settings.rescue.max_models - len({route.model for route in tried})

    def keeps_cache(self, name: str) -> bool:
        return name in self.models and self.models[name].keeps_cache

    def candidates(self, odds: Mapping[Route, float]) -> tuple[Candidate, ...]:
        return tuple(Candidate(name, propensity=odds.get(Route(name), 0.0) if odds else None) for name in self.models)

    def choice(self, route: Route, reason: DecisionReason, odds: Mapping[Route, float] | None = None) -> Choice:
        """`odds` are those of a free choice. An imposed one has none."""
        odds = odds or {}
        return Choice(route, reason, odds.get(route), self.candidates(odds), (route, *self.after([route])))

    def certain(self, route: Route, reason: DecisionReason) -> Choice:
        return self.choice(route, reason, {route: 1.0})

    def _is_step_up(self, last: Belief, rescuer: Belief) -> bool:
        order = list(self.models)
        return order.index(rescuer.route.model) > order.index(last.route.model) and not _is_weaker(rescuer, last)

    def _effort_rank(self, route: Route) -> int:
        """A route with no effort is served at the agent's own."""
        model = self.models[route.model]
        return _rank(served_effort(model, route.effort or self.ask.reference_route.effort))


class AlwaysCheap(Strategy):
    climbs = False

    def open(self, rng: Random | None, control: bool) -> Choice:
        return self.certain(Route(self.ask.pool.cheapest.name), "always_cheap")


class AlwaysFrontier(Strategy):
    climbs = False

    def open(self, rng: Random | None, control: bool) -> Choice:
        return self.certain(Route(self.ask.pool.dearest.name), "always_frontier")


class PriceCascade(Strategy):
    def open(self, rng: Random | None, control: bool) -> Choice:
        return self.certain(Route(self.ask.pool.cheapest.name), "ladder")


def _is_weaker(dearer: Belief, cheaper: Belief) -> bool:
    """Where a prior is only a price, the order of prices stands until verdicts clearly overturn it."""
    margin = Z_90 * dearer.doubt_against(cheaper) if dearer.by_price or cheaper.by_price else 0.0
    return dearer.skill + margin <= cheaper.skill


def _position(route: Route, rungs: list[Route]) -> int | None:
    reached = (
        index
        for index, rung in enumerate(rungs)
        if rung.model == route.model and _rank(rung.effort) <= _rank(route.effort)
    )
    return max(reached, default=None)


def _raised_effort(model: Model) -> str | None:
    usual = _rank(model.default_effort or "medium")
    return next((effort for effort in model.efforts or () if _rank(effort) > usual), None)


def _rank(effort: str | None) -> int:
    return EFFORTS.index(effort) if effort in EFFORTS else -1
