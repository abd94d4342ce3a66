"""Gets a request answered: one brief retry, then another model, and all of it before the agent has seen any content."""

import asyncio
import time
from contextlib import suppress

from shunt.errors import ContextOverflow, ShuntError, UpstreamDown
from shunt.loop.calling import EVENT_STREAM, Line, ModelCall, Setback
from shunt.loop.deciding import Decider
from shunt.loop.request import Reply, Request, Stream
from shunt.pool import Model
from shunt.routing.router import Choice
from shunt.upstream.client import retry_after
from shunt.wire.size import estimate_tokens

RETRY_SECONDS = 0.25
LONGEST_RETRY_SECONDS = 2.0
MAX_STAND_INS = 2
SURE_OVERFLOW = 1.6
"""The estimate of a request's size errs high. This far over the window, the provider need not be asked."""


class Failover:
    def __init__(self, line: Line, decider: Decider, request: Request, stream: Stream, model: Model) -> None:
        self._line = line
        self._decider = decider
        self._request = request
        self._stream = stream
        self._model = model
        decision = request.session.decision
        on_route = decision is not None and request.kind != "title" and decision.route.model == model.name
        self._decision = decision if on_route else None
        self._ruled_out = [model.name]

    async def answer(self) -> Reply | None:
        """None when the reply went out on the stream."""
        overflows = self._surely_overflows()
        if overflows or self._decider.breaker.is_resting(self._model, time.time()):
            answered, reply = await self._try_stand_ins(overflow=overflows)
            if answered:
                return reply
        result = await self._try_own_model()
        if not isinstance(result, Setback):
            return result
        if result.failure.kind in ("outage", "rate_limited", "overflow"):
            answered, reply = await self._try_stand_ins(overflow=result.failure.kind == "overflow")
            if answered:
                return reply
        return await self._give_up(result)

    async def _try_own_model(self) -> Reply | Setback | None:
        session, effort = self._request.session, self._decision.route.effort if self._decision else None
        result = await self._try(self._model, effort, moved=session.moved)
        if not isinstance(result, Setback):
            return result
        if result.failure.kind == "bad_reasoning" and not session.moved:
            session.moved = True
        elif (pause := _pause_before_retry(result)) is not None:
            await asyncio.sleep(pause)
        else:
            return result
        return await self._try(self._model, effort, moved=session.moved)

    async def _try_stand_ins(self, *, overflow: bool) -> tuple[bool, Reply | None]:
        """Whether another model answered, and its reply."""
        session, decision = self._request.session, self._decision
        if decision is None or decision.manual or (overflow and self._request.kind != "main"):
            return False, None
        while len(self._ruled_out) <= MAX_STAND_INS:
            outgrown = self._model if overflow else None
            choice = await self._decider.stand_in(session, decision.route, self._ruled_out, outgrown)
            model = session.reachable.find(choice.route.model) if choice else None
            if choice is None or model is None:
                break
            self._ruled_out.append(model.name)
            effort = self._decider.effort(session, choice.route, model)
            # If the request cannot be put to this model, the agent is owed its own model's error, not that one.
            with suppress(ShuntError):
                result = await self._try(model, effort, moved=True, move=(choice, overflow))
                if not isinstance(result, Setback):
                    return True, result
        return False, None

    async def _try(
        self, model: Model, effort: str | None, *, moved: bool, move: tuple[Choice, bool] | None = None
    ) -> Reply | Setback | None:
        async def on_answer() -> None:
            if move:
                await self._move(*move)

        call = ModelCall(self._line, self._request, model, effort, moved=moved)
        result = await call.run(self._stream, on_answer)
        if call.ending == "completed":
            self._decider.breaker.worked(model)
        elif call.ending in ("outage", "rate_limited"):
            self._decider.breaker.failed(model, time.time(), reached=not isinstance(result, Setback) or result.reached)
        if isinstance(result, Reply):
            result.headers = result.headers | self._request.routing_headers(model)
        return result

    async def _move(self, choice: Choice, overflow: bool) -> None:
        """Only a model that answers gets the session, so an outage of every model leaves it on its route."""
        session = self._request.session
        async with session.lock:
            if session.decision is self._decision:
                await self._decider.move(session, choice, "overflow" if overflow else "failover")

    async def _give_up(self, setback: Setback) -> Reply | None:
        if not self._stream.started:
            setback.reply.headers = setback.reply.headers | self._request.routing_headers(self._model)
            return setback.reply
        failure = setback.failure
        error = ContextOverflow(failure.message) if failure.kind == "overflow" else UpstreamDown(failure.message)
        in_band = setback.reply.body if setback.reply.content_type == EVENT_STREAM else setback.exchange.fail(error)
        await self._stream.write(in_band)
        return None

    def _surely_overflows(self) -> bool:
        body, window = self._request.conversation.body, self._model.context_window
        return window is not None and len(body.data) > 4 * window and estimate_tokens(body) > SURE_OVERFLOW * window


def _pause_before_retry(setback: Setback) -> float | None:
    headers = setback.reply.headers
    if setback.failure.kind not in ("outage", "rate_limited") or headers.get("x-should-retry") == "false":
        return None
    asked = retry_after(headers)
    if asked is None:
        return RETRY_SECONDS
    return asked if asked <= LONGEST_RETRY_SECONDS else None
