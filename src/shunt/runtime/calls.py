"""One call to one model: sending it, relaying its reply, and recording what it cost."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol
from urllib.parse import quote

import aiohttp
from msgspec.structs import replace

from shunt.agents.launch import USUAL_CONTEXT_WINDOW
from shunt.errors import BudgetSpent, ShuntError, Unauthorized, UpstreamDown
from shunt.events import Call, CallEnding, PlanWindow, Unavailable
from shunt.pool import Usage
from shunt.runtime.keepalive import Keepalive
from shunt.runtime.replies import EVENT_STREAM, Reply, Stream
from shunt.runtime.services import Services
from shunt.session.budget import Budget, Reservation
from shunt.session.inputs import CallEnded, ReplyStarted, RequestArrived, SentRequest
from shunt.session.placing import Placement
from shunt.upstream import client, plans
from shunt.upstream.credentials import Credential
from shunt.upstream.prices import bill_of, cost_of
from shunt.upstream.refusals import in_context
from shunt.wire.dialects import APIS, error_reply
from shunt.wire.exchange import Exchange, Target, choose_dialect, prepare
from shunt.wire.failures import Failure, classify
from shunt.wire.size import estimate_tokens

MAX_REPLY_BYTES = 64 * 1024 * 1024
OPENING_SECONDS = 0.2
USUAL_OUTPUT_LIMIT = 32_000

_BUDGET_POLL_SECONDS = 0.05
_COMMENT = ord(":")


class Recipient(Protocol):
    """Hears how a call goes: a session's mailbox, a run of `shunt calibrate`, or one of Shunt's own calls."""

    id: str

    def ask(self, happened: ReplyStarted | CallEnded) -> Awaitable[object]: ...

    def post(self, happened: CallEnded) -> None: ...


class Recorder(Recipient):
    """A recipient that only takes note of how the call ended."""

    async def ask(self, happened: ReplyStarted | CallEnded) -> None:
        if isinstance(happened, CallEnded):
            self.post(happened)


@dataclass(frozen=True, slots=True)
class Caller:
    """An agent's request, with what is needed to answer it."""

    request: RequestArrived
    credential: Credential | None
    query: str
    stream: Stream


@dataclass(frozen=True, slots=True)
class Setback:
    """A call that failed before any of it reached the agent."""

    failure: Failure
    reply: Reply
    exchange: Exchange


class ModelCall:
    def __init__(self, services: Services, recipient: Recipient, caller: Caller, placement: Placement) -> None:
        conversation, model, session_id = caller.request.conversation, placement.model, recipient.id
        self._services = services
        self._recipient = recipient
        self._caller = caller
        self._conversation = conversation
        self._model = model
        self._dialect = choose_dialect(conversation.dialect, model, conversation.body)
        self._access = services.keyring.access(model.provider, self._dialect, caller.credential)
        self._url = self._access.base_url + APIS[self._dialect].path
        self._started_at = time.time()
        target = Target(
            model,
            self._dialect,
            session_id,
            placement.effort,
            placement.moved,
            placement.earlier_efforts,
            placement.is_fitted,
        )
        self._query = caller.query if self._dialect == conversation.dialect else ""
        headers = client.for_provider(conversation.headers)
        self._exchange = prepare(conversation.body, conversation.dialect, headers, target, self._started_at)
        decision = f"{quote(model.name, safe='/:@[]+')}; reason={placement.reason}"
        self._headers = {"X-Shunt-Session-Id": session_id, "X-Shunt-Decision": decision}
        self._status: int | None = None
        self._never_sent = False
        self._first_token_at: float | None = None
        self._tools_at: float | None = None
        self._is_under_way = False
        self._plan: tuple[PlanWindow, ...] = ()
        self._unavailable: tuple[Unavailable, ...] = ()

    async def run(self) -> Reply | Setback | None:
        """None when the reply went out on the stream."""
        reservation = None
        try:
            async with asyncio.timeout(None) as deadline:
                ping = self._ping if self._exchange.streamed else None
                keepalive = Keepalive(self._services.config.settings.upstream, deadline, ping)
                try:
                    reservation = await self._reserve(keepalive)
                    return await self._call(keepalive)
                finally:
                    keepalive.stop()
        except BudgetSpent as spent:
            if not self._caller.stream.started:
                raise
            await self._caller.stream.write(self._exchange.fail(spent))
            return None
        except Unauthorized as error:
            self._never_sent = True
            return await self._broke_off(error)
        except (aiohttp.ClientError, TimeoutError, UpstreamDown) as error:
            if self._caller.stream.is_gone:
                return None
            self._never_sent = isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
            down = (
                error if isinstance(error, UpstreamDown) else client.unreachable(self._model.provider, self._url, error)
            )
            return await self._broke_off(down)
        finally:
            if self._is_under_way:
                self._recipient.post(self._ended("cancelled"))
            if reservation:
                self._services.budget.release(reservation)

    async def _reserve(self, keepalive: Keepalive) -> Reservation | None:
        """The most that this call's tokens can cost."""
        budget, model, conversation = self._services.budget, self._model, self._conversation
        if not budget.covers(self._recipient.id) or self._access.subscription or not model.list_price:
            return None
        prompt = estimate_tokens(conversation.body)
        if conversation.earlier_reply:
            prompt = model.context_window or USUAL_CONTEXT_WINDOW
        output = conversation.output_limit or model.max_output_tokens or USUAL_OUTPUT_LIMIT
        most_usd = cost_of(model, Usage(0, output, 0, prompt, prompt), self._started_at) or 0.0
        reservation = await reserve(budget, self._recipient.id, most_usd, keepalive)
        self._started_at = time.time()
        return reservation

    async def _call(self, keepalive: Keepalive) -> Reply | Setback | None:
        exchange, self._is_under_way = self._exchange, True
        headers = exchange.headers | self._access.headers
        upstream = self._services.upstream
        async with await self._access.post(upstream, self._url + self._query, headers, exchange.body) as response:
            self._status = response.status
            passed = client.for_agent(response.headers) | self._headers
            if self._access.subscription:
                self._plan = plans.windows(passed, self._started_at)
            if response.status != 200:
                return await self._turned_down(response.status, await _read(response), passed)
            if exchange.streamed:
                return await self._relay(response, keepalive, passed)
            body = exchange.whole(await _read(response))
            await self._answered()
            self._tools_at = time.time() if exchange.report.stop_reason == "tool_use" else None
            await self._end("completed")
            return Reply(200, "application/json", body, passed)

    async def _relay(
        self, response: aiohttp.ClientResponse, keepalive: Keepalive, headers: dict[str, str]
    ) -> Setback | None:
        feed, report, read = self._exchange.feed, self._exchange.report, self._access.reader(response)
        stream, tool_mark = self._caller.stream, self._conversation.api.tool_call_mark
        events = await self._opening(read, keepalive)
        if report.failure:
            return await self._set_back(report.failure, Reply(200, EVENT_STREAM, self._access.masked(events), headers))
        await self._answered()
        await stream.start(headers)
        while True:
            if self._tools_at is None and events.find(tool_mark) >= 0:
                self._tools_at = time.time()
            if report.finished or report.failure:
                break
            if events:
                keepalive.wrote = keepalive.wrote or events[0] != _COMMENT
                await stream.write(events)
            chunk = await read()
            keepalive.heard = True
            events = feed(chunk) if chunk else self._exchange.end()
        keepalive.stop()
        await self._end(_ending(report.failure) if report.failure else "completed")
        await stream.write(self._access.masked(events) if report.failure else events)
        await _drain(response)
        return None

    async def _opening(self, read: Callable[[], Awaitable[bytes]], keepalive: Keepalive) -> bytes:
        """The first events. Those without content wait a moment, since an error often follows them at once."""
        exchange, api, events = self._exchange, self._conversation.api, b""
        with suppress(TimeoutError):
            async with asyncio.timeout(None) as patience:
                while not (exchange.report.finished or exchange.report.failure or api.has_content(events)):
                    if events and patience.when() is None:
                        patience.reschedule(asyncio.get_running_loop().time() + OPENING_SECONDS)
                    chunk = await read()
                    keepalive.heard = True
                    events += exchange.feed(chunk) if chunk else exchange.end()
        return events

    async def _answered(self) -> None:
        self._first_token_at = time.time()
        self._unavailable = self._services.accounts.note_answer(self._model, self._caller.credential)
        await self._recipient.ask(ReplyStarted(self._caller.request))

    async def _ping(self) -> None:
        await self._caller.stream.start(self._headers)
        await self._caller.stream.write(self._exchange.ping())

    async def _turned_down(self, status: int, body: bytes, headers: dict[str, str]) -> Setback:
        if status < 400:
            raise UpstreamDown(
                f"The provider {self._model.provider.name} answered with status {status}, which is no model's reply. "
                "Check its base_url in models.yaml."
            )
        body = self._access.masked(body)
        reply = error_reply(status, body, self._dialect, self._conversation.dialect, self._exchange.streamed)
        return await self._set_back(classify(status, body), Reply(*reply, headers))

    async def _set_back(self, failure: Failure, reply: Reply) -> Setback:
        headers, accounts = reply.headers, self._services.accounts
        failure = in_context(failure, self._model, self._exchange.body, headers)
        self._unavailable = accounts.note_failure(self._model, self._caller.credential, failure, time.time())
        if failure.wait != math.inf and (wait := client.retry_after(headers)) is not None:
            failure = replace(failure, wait=wait)
        if self._unavailable:
            reply.headers = {"x-should-retry": "false"} | headers
        elif failure.wait is not None and failure.wait != math.inf:
            # Without this header Codex gives up at once.
            reply.headers = {"retry-after": str(math.ceil(failure.wait))} | headers
        await self._end(_ending(failure))
        return Setback(failure, reply, self._exchange)

    async def _broke_off(self, error: ShuntError) -> Setback | None:
        if not self._is_under_way:
            return None
        failure = self._exchange.report.failure or Failure.of(error)
        if self._first_token_at is not None and self._caller.stream.started:
            await self._end(_ending(failure))
            await self._caller.stream.write(self._exchange.fail(error))
            return None
        status, content_type, body = self._conversation.api.failure_reply(failure, self._exchange.streamed)
        return await self._set_back(failure, Reply(status, content_type, self._access.masked(body), self._headers))

    async def _end(self, ending: CallEnding) -> None:
        """The agent acts on the last event at once, so the session and the ledger must have the call before then."""
        await self._recipient.ask(self._ended(ending))
        await self._services.journal.flush()

    def _ended(self, ending: CallEnding) -> CallEnded:
        self._is_under_way = False
        report, now = self._exchange.report, time.time()
        cost, assumed = report.cost_usd, None
        if cost is None and report.usage:
            usd, is_whole = bill_of(self._model, report, now)
            cost, assumed = (usd, None) if is_whole and ending == "completed" else (None, usd)
        elif cost is None and (self._never_sent or self._status not in (None, 200)):
            cost = 0.0
        elif cost is None:
            assumed = cost_of(self._model, Usage(estimate_tokens(self._conversation.body)), now)
        call = Call(
            session_id=self._recipient.id,
            at=self._started_at,
            decision_id=None,
            turn=0,
            kind="main",
            dialect=self._dialect,
            provider=self._model.provider.name,
            model=self._model.name,
            ending=ending,
            latency_ms=round((now - self._started_at) * 1000, 1),
            effort=self._exchange.effort,
            status=self._status,
            message_id=report.message_id,
            fingerprint=report.fingerprint,
            stop_reason=report.stop_reason,
            usage=report.usage,
            cost_usd=cost,
            assumed_usd=assumed,
            cost_source="provider" if report.cost_usd is not None else "list_price" if cost and report.usage else None,
            subscription=self._access.subscription,
            first_token_ms=self._first_token_at and round((self._first_token_at - self._started_at) * 1000, 1),
            unavailable=self._unavailable,
            plan=self._plan,
        )
        is_nameless = self._conversation.api.stores_replies and not self._caller.request.identity.session_id
        if ending == "completed" and call.message_id and is_nameless:
            self._services.aliases.add(call.message_id, call.session_id)
        request, exchange = self._caller.request, self._exchange
        sent = SentRequest(request, self._model, self._query, exchange.headers, exchange.body)
        return CallEnded(request, call, self._tools_at, sent)


async def reserve(budget: Budget, session_id: str, usd: float, keepalive: Keepalive | None = None) -> Reservation:
    """Waits until the calls under way leave room in the budget."""
    while not (reservation := budget.reserve(session_id, usd, time.time())):
        if spent := budget.spent(session_id):
            raise BudgetSpent(spent)
        if keepalive:
            keepalive.heard = True
        await asyncio.sleep(_BUDGET_POLL_SECONDS)
    return reservation


def _ending(failure: Failure) -> CallEnding:
    kind = failure.kind
    return "refused" if kind in ("bad_reasoning", "missing", "spent") else kind


async def _read(response: aiohttp.ClientResponse) -> bytes:
    body = bytearray()
    while chunk := await response.content.readany():
        body += chunk
        if len(body) > MAX_REPLY_BYTES:
            raise UpstreamDown("The provider's reply is over Shunt's limit of 64 MB.")
    return bytes(body)


async def _drain(response: aiohttp.ClientResponse) -> None:
    """A connection is used again only once its reply has been read to the end."""
    if not response.content.at_eof():
        async with asyncio.timeout(1):
            await _read(response)
