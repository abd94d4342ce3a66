"""Makes a session's decisions: puts a question to the router, and turns its choice into a record."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace as replace_fields
from random import Random
from typing import Literal, TypeAlias

from msgspec.structs import replace

from shunt.events import Allocation, Context, Decision, DecisionReason, id_of
from shunt.pool import EFFORTS, Model, Pool, Route
from shunt.routing.depth import effort_for, family_of
from shunt.routing.priors import cost_ratio
from shunt.routing.router import Ask, Choice, Router
from shunt.session.cache import Cache
from shunt.session.commands import Consult, Decide, FindNeighbours, JudgeDepth, Steps
from shunt.session.inputs import RequestArrived
from shunt.session.plan_mode import PlanMode
from shunt.session.reference import pool_with
from shunt.session.setup import Setup
from shunt.session.turns import Turn
from shunt.upstream.accounts import Availability
from shunt.wire.size import Needs, estimate_tokens

STAND_INS = ("failover", "overflow")

Question: TypeAlias = Callable[[Router], Choice | None]
Draw: TypeAlias = Callable[[Router, Random], Choice | None]
Step: TypeAlias = Literal["up", "top", "stay"]

_KEEP_THEIR_EFFORT = ("escalation", "rescue")
_FROM_THE_LAST_ROUTE = ("asked", "depth", "returned", "reverted")
"""The reasons of choices that keep a route or step up from it, where the others are planned afresh."""


class Decisions:
    def __init__(self, setup: Setup, cache: Cache) -> None:
        self.all: list[Decision] = []
        self.reference: Route | None = None
        self.pool = Pool(())
        """The models that the latest prompt had a credential for, with the reference."""
        self.moved = False
        """More than one model has served the session."""
        self.plan_mode = PlanMode(setup.client)
        self._setup = setup
        self._cache = cache
        self._needs = Needs(vision=False, tools=False)
        self._prompt_tokens = 0
        self._allocation = Allocation()
        """Of the latest turn that was judged. A move within a turn keeps it."""
        self._availability: Availability | None = None

    @property
    def current(self) -> Decision | None:
        return self.all[-1] if self.all else None

    def take(self, decision: Decision) -> None:
        self.moved = self.moved or (self.current is not None and self.current.route.model != decision.route.model)
        self.all.append(decision)
        self.reference, self._allocation = decision.reference or self.reference, decision.allocation

    def note_prompt_tokens(self, tokens: int) -> None:
        self._prompt_tokens = tokens

    def note_foreign_reasoning(self) -> None:
        self.moved = True

    def size_up(self, request: RequestArrived, reference: Route) -> None:
        self.reference = reference
        self.pool = pool_with(reference, request, self._setup.config)
        self._needs, self._availability = request.conversation.needs, request.availability
        if self._cache.was_compacted or not self._prompt_tokens:
            self._prompt_tokens = estimate_tokens(request.conversation.body)

    def judge(self, request: RequestArrived, turn: Turn) -> Steps[None]:
        judge = self._setup.settings.judge
        if judge.url or judge.model:
            self._allocation = yield from JudgeDepth(request, turn.number, turn.prompt or "")

    def forget_depth(self) -> None:
        self._allocation = Allocation()

    def open(self, turn: Turn, asked_name: str, steps: Sequence[Step], now: float) -> Steps[None]:
        ask, is_first = (yield from self._ask_afresh(turn, now)), self.current is None

        def question(router: Router, rng: Random) -> Choice:
            if steps:
                return _raised(router, ask, router.open(ask, None).route, steps)
            return router.open(ask, rng, control=is_first)

        yield from self._decide(ask, question, turn, now, asked_name)

    def reopen(self, turn: Turn, note: str, now: float, *, always: bool = False) -> Steps[bool]:
        """`always` records a decision even if the route stays, which ends a hold."""
        ask, route = (yield from self._ask_afresh(turn, now)), _planned(self._current)

        def question(router: Router, rng: Random) -> Choice | None:
            choice = router.reopen(ask, route, rng)
            if choice is None and always:
                choice = replace(router.stay(ask, route), reason="reference" if route == self.reference else "planned")
            return choice and replace(choice, note=" ".join(filter(None, [note, choice.note])))

        return (yield from self._decide(ask, question, turn, now))

    def model_once_cold(self, turn: Turn, now: float) -> Steps[Model | None]:
        ask, route = self._ask(replace_fields(turn, covered=False), now), _planned(self._current)
        cold = replace(ask, context=replace(ask.context, cached_tokens=0))
        choice = yield from Consult(lambda router: router.reopen(cold, route, None))
        return ask.pool.find(choice.route.model) if choice else None

    def resume(self, turn: Turn, now: float) -> Steps[bool]:
        ask, route = self._ask(turn, now), self._route
        return (yield from self._consider(ask, lambda router: router.resume(ask, route), turn, now))

    def can_call(self, name: str, now: float) -> bool:
        model = self.pool.find(name)
        return model is not None and model in self._capable() and not self._setup.breaker.is_resting(model, now)

    def go_back(self, left: Decision, turn: Turn, now: float) -> Steps[bool]:
        """To the route of the decision that a stand-in took the session from."""
        ask, route = self._ask(turn, now), _planned(left)
        if not ask.pool.find(route.model):
            return False

        def question(router: Router) -> Choice:
            return replace(router.for_depth(ask, route) or router.stay(ask, route), reason="returned", note=None)

        choice = yield from _consult(ask, question, left)
        if choice is None or choice.route.model == self._route.model:
            return False
        return (yield from self._record(ask, choice, turn, now))

    def leave_cheap_start(self, turn: Turn, now: float) -> Steps[bool]:
        """Once its cover is lost."""
        ask, route = self._ask(turn, now), self._route
        if not _has_lost_cover(self._current, ask):
            return False
        return (yield from self._consider(ask, lambda router: router.reconsider(ask, route), turn, now))

    def follow_depth(self, turn: Turn, now: float, *, may_go_down: bool) -> Steps[None]:
        """The effort follows the depth where that costs no cache. The model only ever moves up."""
        ask, current, planned = self._ask(turn, now), self._current, _planned(self._current)
        model, last_depth = ask.pool.find(current.route.model), current.allocation.judged_depth
        if model is None or not (ask.depth or last_depth):
            return
        may_shift = (model.keeps_cache or self._cache.is_cold(now)) and (may_go_down or ask.depth == "higher")

        def question(router: Router) -> Choice | None:
            if stronger := router.for_depth(ask, planned):
                return stronger
            choice = router.stay(ask, planned)
            choice = choice if may_shift else replace(choice, route=current.route, keeps_effort=True)
            return choice if ask.depth != last_depth or self.route_of(choice, model) != current.route else None

        yield from self._consider(ask, question, turn, now)

    def go_up(self, held: Route | None, steps: Sequence[Step], turn: Turn, now: float) -> Steps[None]:
        self.forget_depth()
        yield from self._consider(*self._going_up(held, steps, turn, now), turn, now)

    def route_after(self, held: Route | None, steps: Sequence[Step], turn: Turn, now: float) -> Steps[Route | None]:
        """What `go_up` would choose. None until this process has had a request, and so knows the pool."""
        if not (self.current and self.pool.models):
            return None
        choice = yield from _consult(*self._going_up(held, steps, turn, now), self.current)
        return choice.route if choice else None

    def step_up(self, turn: Turn, now: float) -> Steps[bool]:
        ask, route = self._ask(turn, now), self._route

        def question(router: Router) -> Choice | None:
            choice = router.after_revert(ask, route)
            # One rung may be less than this turn's depth calls for.
            stronger = choice and router.for_depth(ask, choice.route)
            return replace(stronger, reason="reverted", keeps_effort=True) if stronger else choice

        return (yield from self._consider(ask, question, turn, now))

    def is_below_reference(self, turn: Turn, now: float) -> Steps[bool]:
        current = self.current
        if current is None or current.manual or current.route == self.reference or not self.pool.models:
            return False
        ask = self._ask(turn, now)
        return (yield from Consult(lambda router: router.is_below_reference(ask, current.route)))

    def rise_for_plan_mode(self, turn: Turn, now: float) -> Steps[None]:
        """A stand-in keeps the rest of its turn, since the reference could not serve it."""
        is_forced = self._current.reason in STAND_INS and self._current.turn == turn.number
        if not is_forced and (yield from self.is_below_reference(turn, now)):
            ask = self._ask(turn, now)
            yield from self._decide(ask, lambda router, rng: _for_plan_mode(router, ask), turn, now)

    def rescue(self, turn: Turn, tried: Sequence[Route], now: float) -> Steps[str | None]:
        """None once the session has moved up a rung; otherwise why it has not."""
        if self.current and self.current.manual:
            return "you chose this model"
        if not self._setup.may_rescue:
            return "rescue is off"
        ask = self._ask(turn, now)
        if (yield from self._decide(ask, lambda router, rng: router.rescue(ask, tried), turn, now)):
            return None
        return (yield from Consult(lambda router: router.why_no_rescue(ask, tried)))

    def pin(self, turn: Turn, model: Model, asked_name: str, now: float) -> Steps[None]:
        self.forget_depth()
        route = Route(model.name)
        ask = replace(self._ask(turn, now), pool=Pool((model,)))
        choice = Choice(route, "manual", ladder=(route,))
        yield from self._record(ask, choice, turn, now, asked_name)

    def follow_reference(
        self, turn: Turn, reason: DecisionReason, note: str | None, asked_name: str, now: float
    ) -> Steps[None]:
        """The user has changed what the agent asks for."""
        assert self.reference
        self.forget_depth()
        ask = replace(self._ask(turn, now), pool=self.pool, reference=self.reference)
        choice = Choice(self.reference, reason, ladder=(self.reference,), note=note)
        yield from self._record(ask, choice, turn, now, asked_name)

    def stand_in(
        self, turn: Turn, route: Route, ruled_out: Collection[str], outgrown: Model | None, now: float
    ) -> Steps[Choice | None]:
        """Where a call could go instead. That becomes a decision only by `move`, once the model answers."""
        models = [
            model
            for model in self._capable()
            if model.name not in ruled_out
            and not self._setup.breaker.is_resting(model, now)
            and (_may_hold_more(model, outgrown) if outgrown else self._holds_the_prompt(model))
        ]
        if not models:
            return None
        ask, whole_pool = self._ask_among(models, turn, now), self.pool
        return (yield from Consult(lambda router: router.failover(ask, route, whole_pool)))

    def move(self, turn: Turn, choice: Choice, reason: Literal["failover", "overflow"], now: float) -> Steps[None]:
        yield from self._record(self._ask_among(self.pool.models, turn, now), replace(choice, reason=reason), turn, now)

    def route_of(self, choice: Choice, model: Model) -> Route:
        return _with_depth(choice, model, self._allocation, self._setup.settings.judge.max_effort)

    def effort_of(self, route: Route) -> str | None:
        """On the reference the agent's request goes as it is."""
        return None if route == self.reference else route.effort

    @property
    def _current(self) -> Decision:
        return self.all[-1]

    @property
    def _route(self) -> Route:
        return self._current.route

    def _going_up(self, held: Route | None, steps: Sequence[Step], turn: Turn, now: float) -> tuple[Ask, Question]:
        """The answer holds for later turns, so it cannot rest on this turn's cover or depth."""
        ask, start = replace(self._ask(replace_fields(turn, covered=False), now), depth=None), held or self._route
        return ask, lambda router: _raised(router, ask, start, steps)

    def _capable(self) -> list[Model]:
        needs, known = self._needs, self._availability
        had = (model for model in self.pool.models if not (known and known.lacks(model)))
        return [model for model in had if model.vision >= needs.vision and model.tools >= needs.tools]

    def _holds_the_prompt(self, model: Model) -> bool:
        """Ollama would cut a longer one short in silence."""
        return (model.context_window or self._prompt_tokens) >= self._prompt_tokens

    def _ask(self, turn: Turn, now: float) -> Ask:
        capable = self._capable() or self.pool.models
        fitting = [model for model in capable if self._holds_the_prompt(model)]
        fitting = fitting or [max(capable, key=lambda model: model.context_window or 0)]
        awake = [model for model in fitting if not self._setup.breaker.is_resting(model, now)] or fitting
        # A reference that rests is still what the others are measured against.
        kept = [model for model in fitting if model in awake or (self.reference and self.reference.model == model.name)]
        return self._ask_among(kept, turn, now)

    def _ask_afresh(self, turn: Turn, now: float) -> Steps[Ask]:
        ask = self._ask(turn, now)
        if self._setup.settings.strategy == "knn_semantic_cascade":
            return replace(ask, neighbours=(yield from FindNeighbours(turn.prompt or "")))
        return ask

    def _ask_among(self, models: Sequence[Model], turn: Turn, now: float) -> Ask:
        setup, pool = self._setup, Pool(tuple(models))
        context = Context(
            agent=setup.client.name,
            repository=setup.repository,
            input_tokens=self._prompt_tokens,
            cached_tokens=self._prompt_tokens if self.current and not self._cache.is_cold(now) else 0,
            armed=not setup.unarmed,
            can_rescue=setup.may_rescue and turn.hooked and setup.repository is not None,
            covered=turn.covered,
        )
        reference = self.reference if self.reference and pool.find(self.reference.model) else None
        depth = self._allocation.judged_depth
        return Ask(pool, context, None, reference, setup.settings, depth, setup.session_id)

    def _consider(self, ask: Ask, question: Question, turn: Turn, now: float) -> Steps[bool]:
        """For a question with no draw in it. Most change nothing, and those need not take the ledger's write lock."""
        choice = yield from _consult(ask, question, self._current)
        return choice is not None and (yield from self._record(ask, choice, turn, now))

    def _record(self, ask: Ask, choice: Choice, turn: Turn, now: float, asked_name: str | None = None) -> Steps[bool]:
        return self._decide(ask, lambda router, rng: choice, turn, now, asked_name)

    def _decide(self, ask: Ask, question: Draw, turn: Turn, now: float, asked_name: str | None = None) -> Steps[bool]:
        setup, previous, reference = self._setup, self.current, self.reference
        reference_model = reference and (self.pool.find(reference.model) or ask.pool.find(reference.model))

        def choose(router: Router, rng: Random) -> Decision | None:
            choice = question(router, rng)
            model = ask.pool.find(choice.route.model) if choice else None
            if choice is None or model is None:
                return None
            route = self.route_of(choice, model)
            is_free = choice.reason not in ("manual", "plan_mode", *STAND_INS)
            if self.plan_mode.is_on and is_free and router.is_below_reference(ask, route):
                choice = _for_plan_mode(router, ask)
                route, model = choice.route, ask.pool.find(choice.route.model) or model
            ratio = None
            if reference and reference_model:
                ratio = cost_ratio(model, route.effort or reference.effort, reference_model, reference.effort)
            return Decision(
                session_id=setup.session_id,
                at=now,
                decision_id=rng.randbytes(6).hex(),
                turn=turn.number,
                route=route,
                provider=model.provider.name,
                reason=choice.reason,
                strategy=setup.settings.strategy,
                context=ask.context,
                manual=choice.reason == "manual",
                requested_model=asked_name or (previous.requested_model if previous else None),
                reference=reference,
                reference_cost_ratio=ratio,
                note=choice.note,
                control_share=choice.control_share,
                propensity=choice.propensity,
                candidates=choice.candidates,
                ladder=choice.ladder,
                previous_id=id_of(previous),
                allocation=replace(self._allocation, family=family_of(model)),
            )

        if decision := (yield from Decide(previous, choose)):
            self.take(decision)
        return decision is not None


def _consult(ask: Ask, question: Question, last: Decision) -> Consult[Choice | None]:
    """A cheap start suits only a covered or an easy turn. After that, what builds on it must be within tolerance."""
    has_lost_cover = _has_lost_cover(last, ask)
    is_no_longer_easy = last.allocation.judged_depth == "lower" and ask.depth is None

    def with_floor(router: Router) -> Choice | None:
        choice = question(router)
        if not (choice and choice.reason in _FROM_THE_LAST_ROUTE and (has_lost_cover or is_no_longer_easy)):
            return choice
        floor = router.reconsider(ask, _planned(choice))
        return replace(floor, reason=choice.reason, note=floor.note if has_lost_cover else None) if floor else choice

    return Consult(with_floor)


def _has_lost_cover(decision: Decision, ask: Ask) -> bool:
    return decision.context.covered and not (ask.context.covered and ask.context.can_rescue)


def _planned(chosen: Decision | Choice) -> Route:
    """Its route before the turn's depth moved the effort."""
    return chosen.ladder[0] if chosen.ladder else chosen.route


def _raised(router: Router, ask: Ask, start: Route, steps: Sequence[Step]) -> Choice:
    choice = Choice(start, "asked", ladder=(start,), keeps_effort=True)
    for word in steps:
        if word == "top":
            choice = router.top(ask)
        # Nothing is known to be stronger than a model that the user chose from outside the pool.
        elif word == "up" and ask.pool.find(choice.route.model):
            choice = router.step_up(ask, choice.route) or choice
    return choice


def _for_plan_mode(router: Router, ask: Ask) -> Choice:
    return replace(router.stay(ask, ask.reference_route), reason="plan_mode", keeps_effort=True)


def _with_depth(choice: Choice, model: Model, allocation: Allocation, cap: str) -> Route:
    """The judge's depth moves the effort a level from the route's own."""
    effort = choice.route.effort
    if choice.keeps_effort or not allocation.judged_depth:
        return choice.route
    if effort and (allocation.depth == "baseline" or choice.reason in _KEEP_THEIR_EFFORT):
        return choice.route
    start = replace(model, default_effort=effort or model.default_effort)
    moved = effort_for(start, allocation.depth, cap) or effort
    # The cap must not leave a hard turn with less than an ordinary one gets.
    if allocation.depth == "higher" and effort in EFFORTS and EFFORTS.index(moved or effort) < EFFORTS.index(effort):
        return choice.route
    return Route(model.name, moved)


def _may_hold_more(model: Model, outgrown: Model) -> bool:
    return not (model.context_window and outgrown.context_window) or model.context_window > outgrown.context_window
