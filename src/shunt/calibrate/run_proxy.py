"""The proxy as one run's agent sees it: model calls, all of them on the run's route, and nothing else."""

import dataclasses
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from math import inf
from pathlib import Path

from aiohttp import web
from msgspec.json import encode
from msgspec.structs import replace

from shunt.agents.conversation import Conversation
from shunt.agents.launch import AUTO, Agent
from shunt.calibrate.agents.base import StandIns
from shunt.calibrate.local_only import local_only
from shunt.calibrate.money import Reservation, Spending
from shunt.config.load import Config
from shunt.config.settings import BudgetSettings
from shunt.errors import BudgetSpent, Forbidden, ShuntError
from shunt.events import Call, Decision
from shunt.pool import Dialect, Model, Usage
from shunt.runtime.calls import USUAL_OUTPUT_LIMIT, Caller, ModelCall, Recorder, Setback
from shunt.runtime.replies import Reply, Stream
from shunt.runtime.runtime import Runtime, give_up
from shunt.server.clouds import in_cloud_form, name_in_pool
from shunt.server.guards import MAX_BODY_BYTES, guard
from shunt.server.launcher import Launcher
from shunt.server.models import AgentStream, conversation_of, no_websocket, query_of, response_of
from shunt.session.inputs import CallEnded, RequestArrived
from shunt.session.placing import Placement
from shunt.upstream.credentials import Credential
from shunt.upstream.prices import cost_of
from shunt.verify.disk import load, save
from shunt.wire.body import Body, Json
from shunt.wire.dialects import APIS
from shunt.wire.exchange import choose_dialect
from shunt.wire.failures import Failure
from shunt.wire.size import estimate_tokens

SIDE_CALLS = ("side", "title")

_SHORTEST_REPLY_TOKENS = 4096
_CALLS_FILE = "calls"
_ENDINGS = {"outage": "was down", "rate_limited": "rate-limited a call", "refused": "refused a call"}

Answerer = Callable[[Conversation, str, Stream], Awaitable[Reply | None]]


@asynccontextmanager
async def serving(listener: socket.socket, token: str, stand_ins: StandIns, answer: Answerer) -> AsyncIterator[None]:
    async def serve(sent: Conversation, query: str, stream: Stream) -> Reply | None:
        sent.require_messages()
        return await answer(
            Conversation(sent.dialect, stand_ins.redeem(sent.headers), local_only(sent.body)), query, stream
        )

    async def estimate(sent: Conversation, query: str) -> Reply:
        return Reply(200, "application/json", encode({"input_tokens": estimate_tokens(sent.body)}))

    async def model_call(dialect: Dialect, request: web.Request) -> web.StreamResponse:
        stream = AgentStream(request)
        reply = await serve(await conversation_of(request, dialect), query_of(request), stream)
        return response_of(reply) if reply else stream.response

    async def count(request: web.Request) -> web.Response:
        return response_of(await estimate(await conversation_of(request, "messages"), ""))

    app = web.Application(middlewares=[guard(token)], client_max_size=MAX_BODY_BYTES)
    app.add_routes(web.post(f"/v1{api.path}", partial(model_call, dialect)) for dialect, api in APIS.items())
    app.add_routes([web.post("/v1/messages/count_tokens", count), web.get("/v1/responses", no_websocket)])
    app.add_routes(in_cloud_form(serve, estimate))
    runner = web.AppRunner(
        app, handler_cancellation=True, access_log=None, shutdown_timeout=0.05, max_field_size=64 * 1024
    )
    await runner.setup()
    await web.SockSite(runner, listener.dup()).start()
    try:
        yield
    finally:
        await runner.cleanup()


def runtime_without_budget(config: Config, launcher: Launcher | None) -> Runtime:
    """For calls whose cost the user agrees to separately, and which are no part of the day's spend."""
    config = dataclasses.replace(config, settings=replace(config.settings, budget=BudgetSettings()))
    return Runtime(config, {}, launcher.token, launcher.terms()) if launcher else Runtime(config, {}, None)


def arrival(runtime: Runtime, agent: Agent, conversation: Conversation) -> tuple[RequestArrived, Credential | None]:
    credential, vendor, reachable = runtime.reach(conversation)
    identity = agent.identify(conversation)
    name = name_in_pool(runtime.config, vendor, conversation.body.get("model", str) or AUTO)
    news = agent.news(conversation, identity)
    known = runtime.services.accounts.open_to(credential, time.time())
    return RequestArrived(conversation, identity, news, name, vendor, reachable, False, known), credential


def calls_sent(folder: Path) -> list[Call]:
    """A run's calls as of the last that it sent. Those under way then come last, with no cost."""
    return load(folder / _CALLS_FILE, list[Call]) or []


class RunProxy(Recorder):
    """Records the run's calls, and knows whether the route got a fair chance."""

    def __init__(
        self,
        runtime: Runtime,
        agent: Agent,
        spending: Spending,
        decision: Decision,
        model: Model,
        seconds: float,
        folder: Path,
    ) -> None:
        self.id = decision.session_id
        self.calls: list[Call] = []
        self.must_stop: ShuntError | Failure | None = None
        """Why there is no point in the agent trying again."""
        self._runtime, self._agent, self._spending, self._decision = runtime, agent, spending, decision
        self._placement = Placement(model, decision.reason, decision.route.effort, decision=decision)
        self._deadline = time.monotonic() + seconds
        self._under_way = 0
        self._folder = folder
        self._unbilled: dict[RequestArrived, Call] = {}
        self._ended: dict[RequestArrived, Call] = {}
        self._latest: dict[str, Call] = {}
        """By thread, side requests aside."""
        self._failures: dict[str, str] = {}
        self._failing_since: float | None = None

    @property
    def is_out_of_time(self) -> bool:
        """A call under way is paid for, and shows whether the provider is up, so it is let finish."""
        return time.monotonic() > self._deadline and not self._under_way

    @property
    def trouble(self) -> str | None:
        """What kept the route from doing its best. A conversation that outgrows the model is the route's own doing."""
        for thread, call in self._latest.items():
            if call.ending in ("outage", "rate_limited", "refused"):
                said = self._failures.get(thread, "Its reply broke off.")
                return f"The provider {call.provider} {_ENDINGS[call.ending]}. {said}"
        return None

    @property
    def has_ended_its_work(self) -> bool:
        last = next((call for call in reversed(self.calls) if call.kind == "main"), None)
        return last is not None and (last.is_final or last.ending == "overflow")

    async def answer(self, conversation: Conversation, query: str, stream: Stream) -> Reply | None:
        if self.must_stop or time.monotonic() > self._deadline:
            raise Forbidden("This calibration run is over.")
        self._under_way += 1
        try:
            return await self._answer(conversation, query, stream)
        except BudgetSpent as spent:
            self.must_stop = spent
            raise
        finally:
            self._under_way -= 1

    def post(self, happened: CallEnded) -> None:
        identity = happened.request.identity
        call = replace(happened.call, decision_id=self._decision.decision_id, turn=1, kind=identity.kind)
        self._runtime.services.journal.record(call)
        self.calls.append(call)
        self._unbilled.pop(happened.request, None)
        self._ended[happened.request] = call
        if identity.kind not in SIDE_CALLS:
            self._latest[identity.thread] = call

    async def _answer(self, conversation: Conversation, query: str, stream: Stream) -> Reply | None:
        request, credential = arrival(self._runtime, self._agent, conversation)
        # Waiting for the provider to recover, or for room under the limit, is not the route's time.
        waiting_since, self._failing_since = self._failing_since or time.monotonic(), None
        reservation, is_shortened = await self._reserve(request, bool(credential and credential.subscription))
        started = time.monotonic()
        self._deadline += started - waiting_since
        try:
            sending = ModelCall(
                self._runtime.services, self, Caller(request, credential, query, stream), self._placement
            )
            self._note_sending(request, credential)
            result = await sending.run()
        finally:
            self._unbilled.pop(request, None)
            call = self._ended.pop(request, None)
            self._spending.settle(reservation, [call] if call else [])
        if call and call.ending in ("outage", "rate_limited"):
            self._failing_since = started
        if call and call.stop_reason == "length" and is_shortened:
            self.must_stop = self._spending.refusal("A reply needed more room")
        if not isinstance(result, Setback):
            return result
        self._failures[request.identity.thread] = result.failure.message
        if result.failure.kind == "missing" or result.failure.only_this_model:  # The other routes can go on.
            self.must_stop = ShuntError(f"Your account cannot use this model now. {result.failure.message}")
        elif result.failure.status == 401 or result.failure.kind == "spent":
            self.must_stop = result.failure
        return await give_up(result, stream)

    def _note_sending(self, request: RequestArrived, credential: Credential | None) -> None:
        """The provider bills a call even if Shunt is killed before it can record it."""
        model, body, now = self._placement.model, request.conversation.body, time.time()
        dialect = choose_dialect(request.conversation.dialect, model, body)
        self._unbilled[request] = Call(
            session_id=self.id,
            at=now,
            decision_id=self._decision.decision_id,
            turn=1,
            kind=request.identity.kind,
            dialect=dialect,
            provider=model.provider.name,
            model=model.name,
            ending="cancelled",
            latency_ms=0,
            assumed_usd=cost_of(model, Usage(estimate_tokens(body)), now),
            subscription=self._runtime.services.keyring.access(model.provider, dialect, credential).subscription,
        )
        save(self._folder / _CALLS_FILE, [*self.calls, *self._unbilled.values()])

    async def _reserve(self, request: RequestArrived, on_a_subscription: bool) -> tuple[Reservation, bool]:
        """Also holds the request to the reply that was reserved for, and says whether that shortened it."""
        conversation, model = request.conversation, self._placement.model
        body, asked = conversation.body, conversation.output_limit
        most = min(filter(None, [asked, model.max_output_tokens]), default=None)
        wanted = most or USUAL_OUTPUT_LIMIT
        thinking = (body.get("thinking", Json) or {}).get("budget_tokens")
        fewest = _SHORTEST_REPLY_TOKENS + (thinking if isinstance(thinking, int) else 0)
        # A ChatGPT login takes no limit on a reply.
        can_shorten = asked is not None or not on_a_subscription
        reservation = await self._spending.reserve(
            model, estimate_tokens(body), wanted, fewest if can_shorten else wanted
        )
        is_shortened = can_shorten and self._spending.limit < inf and reservation.output_tokens != most
        if is_shortened:
            names = conversation.api.limit_fields
            limits = dict.fromkeys(body.fields.keys() & names or names[:1], reservation.output_tokens)
            request.conversation = Conversation(
                conversation.dialect, conversation.headers, Body(encode(body.fields | limits))
            )
        return reservation, is_shortened and reservation.output_tokens < wanted
