"""The router: it is shown every event of the ledger, and asked for routes."""

from collections.abc import Sequence
from random import Random

import msgspec

from shunt.events import Event
from shunt.pool import Pool, Route
from shunt.routing.choice import Ask, Choice, Neighbour
from shunt.routing.collapse import Collapse, read_collapse
from shunt.routing.escalation import Escalation
from shunt.routing.experience import Estimate
from shunt.routing.knn import KnnCascade
from shunt.routing.ladder import LadderView, view_ladder
from shunt.routing.memory import NO_REPOSITORY, Memory
from shunt.routing.rungs import position, rungs_of
from shunt.routing.session_cascade import SessionCascade
from shunt.routing.settings import RoutingSettings, StrategyName
from shunt.routing.strategy import AlwaysCheap, AlwaysFrontier, PriceCascade, Strategy

__all__ = ["Ask", "Choice", "Neighbour", "Router"]

STRATEGIES: dict[StrategyName, type[Strategy]] = {
    "always_cheap": AlwaysCheap,
    "always_frontier": AlwaysFrontier,
    "price_cascade": PriceCascade,
    "session_cascade": SessionCascade,
    "knn_semantic_cascade": KnnCascade,
}

_STATE_FORMAT = b"router 2\n"
"""Change it with the shape of Memory or with how it learns, so that checkpoints are rebuilt."""


class Router:
    """Asking changes nothing. Only `observe` does, so any process that has seen the same events answers alike."""

    def __init__(self, settings: RoutingSettings, state: bytes | None = None) -> None:
        self.settings = settings
        self._memory = Memory(settings.escalation) if state is None else _restore(state, settings)
        self._kind = STRATEGIES[settings.strategy]

    def observe(self, event: Event) -> None:
        self._memory.observe(event)

    def dump(self) -> bytes:
        return _STATE_FORMAT + msgspec.msgpack.encode(self._memory)

    def open(self, ask: Ask, rng: Random | None) -> Choice:
        """The route for a new AUTO session. With no `rng`, the likeliest one."""
        view = self.ladder_view(ask.context.repository, ask.pool)
        return self._lifted(ask, view) if view.next_rung else self._strategy(ask).open(rng)

    def resume(self, ask: Ask, current: Route) -> Choice | None:
        """A higher route for a closed AUTO session that comes back, if escalation is due."""
        view = self.ladder_view(ask.context.repository, ask.pool)
        if not view.due or view.next_rung <= (position(current, view.rungs) or 0):
            return None
        return self._lifted(ask, view)

    def rescue(self, ask: Ask, tried: Sequence[Route]) -> Choice | None:
        """The next rung, after these routes failed in this turn."""
        if not self._kind.climbs:
            return None
        strategy = self._strategy(ask)
        spent_usd = self._memory.cost_of_failure(ask.context.repository or NO_REPOSITORY, tried[-1].model)
        ladder = (*self._more_effort(ask.pool, tried[-1]), *strategy.after(tried, spent_usd))
        return Choice(ladder[0], "rescue", None, strategy.candidates({}), ladder) if ladder else None

    def failover(self, ask: Ask, current: Route, whole_pool: Pool | None = None) -> Choice | None:
        """The nearest model above the current one, else the nearest below.

        `whole_pool` says where the current model stands when `ask.pool` no longer holds it.
        """
        others = [model.name for model in ask.pool.models if model.name != current.model]
        if not others:
            return None
        order = [model.name for model in (whole_pool or ask.pool).models]
        above = order[order.index(current.model) + 1 :] if current.model in order else []
        route = Route(next((name for name in above if name in others), others[-1]))
        return Choice(route, "failover", None, self._strategy(ask).candidates({}), (route,))

    def ladder_view(self, repository: str | None, pool: Pool) -> LadderView:
        escalation = self._memory.escalations.get(repository or NO_REPOSITORY) or Escalation()
        settings = self.settings.escalation
        off = None
        if not settings.enabled:
            off = "escalation is turned off"
        elif not self._kind.climbs:
            off = f"{self.settings.strategy} never escalates"
        return view_ladder(escalation, self._rungs(pool), settings, off=off, guard=self.collapse(pool).guard)

    def estimates(self, repository: str | None, pool: Pool) -> list[Estimate]:
        return self._memory.experience.recall(repository or NO_REPOSITORY, pool)[1]

    def collapse(self, pool: Pool) -> Collapse:
        return read_collapse(self._memory.choices, pool)

    def _strategy(self, ask: Ask) -> Strategy:
        return self._kind(self.settings, self._memory.experience, ask)

    def _lifted(self, ask: Ask, view: LadderView) -> Choice:
        strategy = self._strategy(ask)
        return strategy.choice(strategy.at_or_above(view.rungs[view.next_rung]), "escalation" if view.due else "ladder")

    def _rungs(self, pool: Pool) -> list[Route]:
        return rungs_of(pool, with_efforts=self.settings.escalation.ladder == "effort_then_rank")

    def _more_effort(self, pool: Pool, route: Route) -> list[Route]:
        own = [rung for rung in self._rungs(pool) if rung.model == route.model]
        return own[(position(route, own) or 0) + 1 :]


def _restore(state: bytes, settings: RoutingSettings) -> Memory:
    if not state.startswith(_STATE_FORMAT):
        raise ValueError("The router's state is in another format.")
    try:
        memory = msgspec.msgpack.decode(memoryview(state)[len(_STATE_FORMAT) :], type=Memory)
    except msgspec.DecodeError as error:
        raise ValueError(f"The router's state cannot be read: {error}") from error
    if memory.settings != settings.escalation:
        raise ValueError("The router's state was built under other escalation settings.")
    return memory
