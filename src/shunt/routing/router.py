"""The router: it is shown every event of the ledger, and asked for routes."""

from collections.abc import Mapping, Sequence
from random import Random

import msgspec
from msgspec.structs import replace

from shunt.events import Context, Event
from shunt.pool import Pool, Route
from shunt.routing.beliefs import Estimate
from shunt.routing.calibration import Calibration
from shunt.routing.choice import Ask, Choice, Neighbour
from shunt.routing.collapse import Collapse, read_collapse
from shunt.routing.escalation import Escalation
from shunt.routing.experience import ME
from shunt.routing.knn import KnnCascade
from shunt.routing.ladder import LadderView, view_ladder
from shunt.routing.memory import Memory
from shunt.routing.priors import served_effort
from shunt.routing.rivals import rivals, task_cost
from shunt.routing.session_cascade import SessionCascade
from shunt.routing.settings import ExplorationSettings, RoutingSettings, StrategyName
from shunt.routing.strategy import AlwaysCheap, AlwaysFrontier, PriceCascade, Strategy

__all__ = ["Ask", "Choice", "Neighbour", "Router"]

STRATEGIES: dict[StrategyName, type[Strategy]] = {
    "always_cheap": AlwaysCheap,
    "always_frontier": AlwaysFrontier,
    "price_cascade": PriceCascade,
    "session_cascade": SessionCascade,
    "knn_semantic_cascade": KnnCascade,
}

_STATE_FORMAT = b"router 9\n"
"""Change it with the shape of Memory or with how it learns, so that checkpoints are rebuilt."""


class Router:
    """Asking changes nothing. Only `observe` does, so any process that has seen the same events answers alike."""

    def __init__(self, settings: RoutingSettings, state: bytes | None = None, clones: Mapping[str, str] = {}) -> None:
        """`clones` gives, for a repository, the one that it counts as. A `state` brings its own."""
        self.settings = settings
        self._memory = Memory(settings.escalation, dict(clones)) if state is None else _restore(state, settings)

    def observe(self, event: Event, member: str = ME) -> None:
        """A teammate's event teaches what routes can do and cost, and has no part in escalation or the tolerance."""
        self._memory.observe(event, member)

    def dump(self) -> bytes:
        return _STATE_FORMAT + msgspec.msgpack.encode(self._memory)

    def open(self, ask: Ask, rng: Random | None, *, control: bool = True) -> Choice:
        """The route for a new AUTO session. With no `rng`, the likeliest one.

        A replay turns `control` off: it knows how the reference did without keeping any session there.
        """
        strategy = self._strategy(ask)
        view = self._view(strategy)
        return self._at_depth(strategy, _lifted(strategy, view) if view.next_rung else strategy.open(rng, control))

    def reopen(self, ask: Ask, current: Route, rng: Random | None) -> Choice | None:
        """A fresh choice for a session that has no cache to lose, or whose user asks for one. None to stay."""
        strategy = self._strategy(ask, current)
        view, reference = self._view(strategy), ask.reference_route
        choice = _lifted(strategy, view) if view.next_rung else strategy.open(rng, control=False)
        if self._memory.is_control(ask.session_id) and not (view.next_rung and _is_above(strategy, choice.route)):
            choice = replace(
                strategy.choice(reference, "control"),
                note="This session stays on the agent's own route to measure the saving.",
            )
        if strategy.beliefs.of(choice.route) is strategy.beliefs.of(current):
            return None
        # A draw that stays leaves no record, so the odds of those that move would mislead.
        return self._at_depth(strategy, replace(choice, propensity=None, candidates=strategy.candidates({})))

    def for_depth(self, ask: Ask, current: Route) -> Choice | None:
        """A stronger route for a judged turn, if that pays for the cache or the tolerance demands it."""
        if ask.depth is None or self._memory.is_control(ask.session_id):
            return None
        strategy = self._strategy(ask, current)
        choice = strategy.for_depth(current)
        return choice and self._at_depth(strategy, choice)

    def stay(self, ask: Ask, current: Route) -> Choice:
        """The same route, for a turn of another depth."""
        strategy = self._strategy(ask, current)
        return self._at_depth(strategy, strategy.choice(current, "depth"))

    def step_up(self, ask: Ask, current: Route) -> Choice | None:
        """One rung up, whatever that costs. None at the top."""
        strategy = self._strategy(ask, current)
        route = strategy.step_up(current)
        if route is None and strategy.is_below_reference(current):
            route = ask.reference_route
        return replace(strategy.choice(route, "asked"), keeps_effort=True) if route else None

    def after_revert(self, ask: Ask, current: Route) -> Choice | None:
        choice = self.step_up(ask, current) if self._strategy(ask).climbs else None
        return choice and replace(choice, reason="reverted")

    def top(self, ask: Ask) -> Choice:
        """The strongest route, which is never below the reference."""
        strategy = self._strategy(ask)
        return replace(strategy.choice(strategy.top(), "asked"), keeps_effort=True)

    def is_below_reference(self, ask: Ask, route: Route) -> bool:
        return self._strategy(ask).is_below_reference(route)

    def resume(self, ask: Ask, current: Route) -> Choice | None:
        """A higher route for a closed AUTO session that comes back, if escalation is due."""
        strategy = self._strategy(ask, current)
        view = self._view(strategy)
        if not view.due or view.next_rung <= (strategy.position(current, view.rungs) or 0):
            return None
        return self._at_depth(strategy, _lifted(strategy, view))

    def reconsider(self, ask: Ask, current: Route) -> Choice | None:
        """A stronger route for a session that opened cheap under cover, if this turn would be beyond the tolerance."""
        strategy = self._strategy(ask, current)
        choice = strategy.reconsider(current)
        return choice and self._at_depth(strategy, choice)

    def rescue(self, ask: Ask, tried: Sequence[Route]) -> Choice | None:
        """A stronger route, after these failed in this turn."""
        strategy = self._strategy(ask, tried[-1])
        ladder = tuple(strategy.after(tried))
        return Choice(ladder[0], "rescue", None, strategy.candidates({}), ladder) if ladder else None

    def why_no_rescue(self, ask: Ask, tried: Sequence[Route]) -> str:
        """Why `rescue` returned None, as a clause."""
        strategy = self._strategy(ask)
        stronger = strategy.stronger_than(tried)
        if not stronger:
            return "this is the top model, and no stronger route is left"
        if not strategy.climbs:
            return f"{strategy.settings.strategy} never rescues"
        if strategy.tries_left(tried) <= 0:
            limit = strategy.settings.rescue.max_models
            noun = "model" if len({route.model for route in tried}) >= limit else "route"
            return f"{limit} {noun}{' has' if limit == 1 else 's have'} tried, the limit in router.rescue.max_models"
        last = tried[-1].model
        if all(route.model == last for route in stronger) and not strategy.keeps_cache(last):
            return "only a higher effort is stronger, and this model cannot change effort without losing its cache"
        return "no stronger route is worth its cost at this router.worth"

    def failover(self, ask: Ask, current: Route, whole_pool: Pool | None = None) -> Choice | None:
        """A route on another model, at least as strong as the current one if there is any.

        `whole_pool` says where the current model stands when `ask.pool` no longer holds it.
        """
        usable = [model.name for model in ask.pool.models if model.name != current.model]
        if not usable:
            return None
        strategy = self._strategy(replace(ask, pool=whole_pool or ask.pool), current)
        route = strategy.stand_in(current, usable)
        candidates = tuple(each for each in strategy.candidates({}) if each.model in usable)
        return Choice(route, "failover", None, candidates, (route,))

    def opening(self, ask: Ask, calibrated: bool = True) -> Choice:
        """Where a session would open with no exploration or escalation: with this repository's grades, or without."""
        memory = self._memory
        if not calibrated:
            repository, calibrations = memory.known_as(ask.context.repository), memory.experience.calibrations
            others = {name: each for name, each in calibrations.items() if name != repository}
            memory = replace(memory, experience=replace(memory.experience, calibrations=others))
        settings = replace(self._settings_for(ask), exploration=ExplorationSettings(enabled=False))
        return STRATEGIES[settings.strategy](settings, memory, ask).open(None, control=False)

    def rivals(self, ask: Ask, count: int = 3) -> list[Route]:
        """The cheaper routes that are most worth calibrating against the reference, best first."""
        return rivals(ask.pool, ask.reference_route, self._settings_for(ask).tolerance / 100, count)

    def task_cost(self, ask: Ask, route: Route) -> float | None:
        """The expected cost of one calibration task, in dollars. None when nothing points to one."""
        strategy = self._strategy(ask)
        belief = strategy.beliefs.of(route)
        if belief is None:
            return None
        calibration = self._memory.experience.calibrations.get(strategy.repository) or Calibration()
        return task_cost(strategy.beliefs, calibration, belief, strategy.models[route.model].pricing is not None)

    def graded_by_teammates(self, repository: str) -> list[tuple[str, Route]]:
        """Each calibration task, with a route that another machine has run on it."""
        calibration = self._memory.experience.calibrations.get(self._memory.known_as(repository)) or Calibration()
        return [(task, each.route) for task, runs in calibration.results.items() for each in runs if each.member != ME]

    def recall(self, repository: str | None) -> float:
        """The share of failed work that the repository's tests are taken to catch."""
        return self._memory.experience.suite_recall(self._memory.known_as(repository))

    def ladder_view(
        self,
        repository: str | None,
        pool: Pool,
        reference: Route | None = None,
        settings: RoutingSettings | None = None,
    ) -> LadderView:
        return self._view(self._strategy(Ask(pool, Context("", repository), None, reference, settings)))

    def estimates(self, repository: str | None, pool: Pool, reference: Route | None = None) -> list[Estimate]:
        """One for each route, by the pool's order and then by effort."""
        usual = reference or Route(pool.dearest.name, served_effort(pool.dearest, None))
        beliefs = self._strategy(Ask(pool, Context("", repository), None, usual)).beliefs
        return [beliefs.estimate(each) for each in beliefs.choosable]

    def collapse(self, pool: Pool) -> Collapse:
        return read_collapse(self._memory.openings, pool)

    def _strategy(self, ask: Ask, current: Route | None = None) -> Strategy:
        settings = self._settings_for(ask)
        return STRATEGIES[settings.strategy](settings, self._memory, ask, current)

    def _settings_for(self, ask: Ask) -> RoutingSettings:
        own = ask.settings
        return replace(self.settings, strategy=own.strategy, tolerance=own.tolerance) if own else self.settings

    def _at_depth(self, strategy: Strategy, choice: Choice) -> Choice:
        """The judge must not spoil a control, or lower the effort past a floor or past what is known to work."""
        ask = strategy.ask
        keeps = choice.reason == "control" or self._memory.is_control(ask.session_id)
        if ask.depth == "lower" and not keeps:
            keeps = self._view(strategy).next_rung > 0 or not strategy.may_lower(choice.route)
        return replace(choice, keeps_effort=keeps)

    def _view(self, strategy: Strategy) -> LadderView:
        escalation = self._memory.escalations.get(strategy.repository) or Escalation()
        off = None
        if not self.settings.escalation.enabled:
            off = "escalation is turned off"
        elif not strategy.climbs:
            off = f"{strategy.settings.strategy} never escalates"
        return view_ladder(escalation, strategy, off=off, guard=self.collapse(strategy.ask.pool).guard)


def _lifted(strategy: Strategy, view: LadderView) -> Choice:
    return strategy.lifted(view.rungs[view.next_rung], "escalation" if view.due else "ladder")


def _is_above(strategy: Strategy, route: Route) -> bool:
    return strategy.is_stronger(route, strategy.ask.reference_route)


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
