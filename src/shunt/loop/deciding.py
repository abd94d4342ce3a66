"""Turns a choice of route into a decision in the ledger."""

import asyncio
import logging
import random
import secrets
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from shunt.config.load import Config
from shunt.events import Allocation, Context, Decision, id_of
from shunt.loop.journal import Journal
from shunt.loop.launch import Launch
from shunt.loop.session import Session
from shunt.pool import Model, Pool, Route
from shunt.routing.depth import effort_for, family_of
from shunt.routing.router import Ask, Choice, Router
from shunt.upstream.breaker import Breaker
from shunt.upstream.client import Upstream, proxy_for
from shunt.upstream.judge import judge_depth

if TYPE_CHECKING:
    from shunt.loop.neighbours import Neighbours

log = logging.getLogger(__name__)


class Decider:
    def __init__(self, config: Config, journal: Journal, upstream: Upstream, launch: Launch | None) -> None:
        self.breaker = Breaker()
        self.may_rescue = launch is not None and config.settings.rescue.enabled
        self._config = config
        self._journal = journal
        self._upstream = upstream
        self._random = random.Random()
        self._embedding = ThreadPoolExecutor(1, "embed")
        self._neighbours: Neighbours | None = None

    async def prepare(self) -> None:
        if self._config.settings.strategy == "knn_semantic_cascade":
            from shunt.loop.neighbours import Neighbours

            self._neighbours = Neighbours(self._config)
            if warning := await asyncio.wrap_future(self._embedding.submit(self._neighbours.start)):
                log.warning("%s", warning)

    async def open(self, session: Session, asked_name: str) -> None:
        ask = self._ask(session)
        if neighbours := self._neighbours:
            self._embedding.submit(neighbours.refresh)
            found = await asyncio.wrap_future(self._embedding.submit(neighbours.find, session.id, session.task))
            ask = replace(ask, neighbours=found)
        await self._decide(
            session, ask, lambda router: router.open(ask, self._random), await self._judge(session), asked_name
        )

    async def hear_flags(self) -> None:
        """A flag from another terminal counts at the very next turn, however soon that comes."""
        if self.may_rescue:
            await self._journal.sync()

    async def resume(self, session: Session, current: Route) -> None:
        ask = self._ask(session)
        await self._decide_if_due(session, ask, lambda router: router.resume(ask, current))

    async def rescue(self, session: Session, tried: Sequence[Route], turn: int) -> bool:
        ask = self._ask(session)
        return await self._decide_if_due(session, ask, lambda router: router.rescue(ask, tried), turn)

    async def pin(self, session: Session, model: Model, asked_name: str) -> None:
        route = Route(model.name)
        choice = Choice(route=route, reason="manual", propensity=None, candidates=(), ladder=(route,))
        ask = replace(self._ask(session), pool=Pool((model,)))
        await self._decide(session, ask, lambda router: choice, Allocation(), asked_name)

    async def stand_in(
        self, session: Session, current: Route, ruled_out: Collection[str], outgrown: Model | None = None
    ) -> Choice | None:
        """Where a call could go instead. That becomes a decision only by `move`, once the model answers."""
        now = time.time()
        models = [
            model
            for model in _capable(session)
            if model.name not in ruled_out
            and not self.breaker.is_resting(model, now)
            and (outgrown is None or _may_hold_more(model, outgrown))
        ]
        ask = replace(self._ask(session), pool=Pool(tuple(models)))
        return (
            await self._journal.consult(lambda router: router.failover(ask, current, session.reachable))
            if models
            else None
        )

    async def move(self, session: Session, choice: Choice, reason: Literal["failover", "overflow"]) -> None:
        ask = replace(self._ask(session), pool=session.reachable)
        await self._decide(session, ask, lambda router: replace(choice, reason=reason), _allocation(session))

    def effort(self, session: Session, route: Route, model: Model) -> str | None:
        """The effort that a stand-in gets: it keeps the depth of the decision that it replaces."""
        return self._effort(route, model, _allocation(session))

    def _ask(self, session: Session) -> Ask:
        now, tokens = time.time(), session.prompt_tokens
        capable = _capable(session) or session.reachable.models
        fitting = [model for model in capable if (model.context_window or tokens) >= tokens]
        fitting = fitting or [max(capable, key=lambda model: model.context_window or 0)]
        awake = [model for model in fitting if not self.breaker.is_resting(model, now)]
        context = Context(
            agent=session.client.name,
            repository=session.site.repository,
            input_tokens=tokens,
            cached_tokens=tokens if session.decision and not session.resumed else 0,
            armed=session.site.arming.armed,
            can_rescue=self.may_rescue and session.watch is not None and session.watch.hooked,
        )
        return Ask(pool=Pool(tuple(awake or fitting)), context=context)

    async def _decide_if_due(
        self, session: Session, ask: Ask, choose: Callable[[Router], Choice | None], turn: int | None = None
    ) -> bool:
        """Asks first, so that the decision service is called only for a decision that will be made."""
        await self._journal.sync()
        if await self._journal.consult(choose) is None:
            return False
        return await self._decide(session, ask, choose, await self._judge(session), turn=turn)

    async def _decide(
        self,
        session: Session,
        ask: Ask,
        choose: Callable[[Router], Choice | None],
        allocation: Allocation,
        asked_name: str | None = None,
        turn: int | None = None,
    ) -> bool:
        previous = session.decision

        def build(router: Router) -> Decision | None:
            choice = choose(router)
            model = ask.pool.find(choice.route.model) if choice else None
            if choice is None or model is None:
                return None
            return Decision(
                session_id=session.id,
                at=time.time(),
                decision_id=secrets.token_hex(6),
                turn=turn or session.turn,
                route=Route(model.name, self._effort(choice.route, model, allocation)),
                provider=model.provider.name,
                reason=choice.reason,
                strategy=self._config.settings.strategy,
                context=ask.context,
                manual=choice.reason == "manual",
                requested_model=asked_name or session.asked_name,
                propensity=choice.propensity,
                candidates=choice.candidates,
                ladder=choice.ladder,
                previous_id=id_of(previous),
                allocation=replace(allocation, family=family_of(model)),
            )

        decision = await self._journal.decide(session.id, previous, build)
        if decision:
            session.observe(decision)
            log.info("Session %s: %s (%s)", session.id, decision.route.model, decision.reason)
        return decision is not None

    async def _judge(self, session: Session) -> Allocation:
        judge = self._config.settings.judge
        if not judge.url:
            return Allocation()
        return await judge_depth(self._upstream.http, judge, self._config.secrets, session.task, proxy_for(judge.url))

    def _effort(self, route: Route, model: Model, allocation: Allocation) -> str | None:
        was_judged = allocation.judge_model and not allocation.judge_failure
        cap = self._config.settings.judge.max_effort
        return route.effort or (effort_for(model, allocation.depth, cap) if was_judged else None)


def _capable(session: Session) -> list[Model]:
    needs = session.needs
    return [model for model in session.reachable.models if model.vision >= needs.vision and model.tools >= needs.tools]


def _allocation(session: Session) -> Allocation:
    return session.decision.allocation if session.decision else Allocation()


def _may_hold_more(model: Model, outgrown: Model) -> bool:
    return not (model.context_window and outgrown.context_window) or model.context_window > outgrown.context_window
