"""The calls that Shunt makes by itself, with the credential of a request that the agent made."""

from collections.abc import Mapping
from dataclasses import replace

import msgspec

from shunt.agents.conversation import Conversation
from shunt.config.settings import CHEAPEST
from shunt.errors import ShuntError
from shunt.events import Allocation, Call, CallKind
from shunt.runtime.calls import Caller, ModelCall, Recorder
from shunt.runtime.replies import Reply
from shunt.runtime.services import Services
from shunt.session.inputs import CallEnded, RequestArrived, SentRequest
from shunt.session.placing import Placement
from shunt.upstream import judge
from shunt.wire.body import Body, Json
from shunt.wire.dialects import APIS


class _NoStream:
    started = is_gone = False

    async def start(self, headers: Mapping[str, str]) -> None: ...

    async def write(self, data: bytes) -> None: ...


class _OwnCall(Recorder):
    """Records itself in the ledger and against the budget, however it ends."""

    def __init__(
        self,
        services: Services,
        like: RequestArrived,
        session_id: str,
        kind: CallKind,
        turn: int,
        decision_id: str | None,
    ) -> None:
        self.id = session_id
        self.call: Call | None = None
        self.credential = services.keyring.brought(like.conversation.headers, like.conversation.dialect)
        self._services = services
        self._like = like
        self._fields = {"kind": kind, "turn": turn, "decision_id": decision_id}

    async def send(self, own: Conversation, placement: Placement, query: str = "") -> bytes:
        """Gives the reply, or nothing if the provider gave none."""
        caller = Caller(replace(self._like, conversation=own), self.credential, query, _NoStream())
        result = await ModelCall(self._services, self, caller, placement).run()
        return result.body if isinstance(result, Reply) else b""

    def post(self, happened: CallEnded) -> None:
        self.call = msgspec.structs.replace(happened.call, **self._fields)
        self._services.journal.record(self.call)
        self._services.budget.count(self.call)


async def refresh_cache(services: Services, sent: SentRequest, first: Call) -> Call | None:
    """None when the provider has no way to take this request again without answering it."""
    body = APIS[first.dialect].as_refresh(Body(sent.body), sent.model.provider)
    if body is None:
        return None
    refresh = _OwnCall(services, sent.request, first.session_id, "refresh", first.turn, first.decision_id)
    own = Conversation(first.dialect, sent.headers, Body(msgspec.json.encode(body)))
    try:
        await refresh.send(own, Placement(sent.model, "refresh", is_fitted=True), sent.query)
    except ShuntError:
        return None
    return refresh.call


async def judge_depth(services: Services, session_id: str, request: RequestArrived, turn: int, task: str) -> Allocation:
    settings, secrets = services.config.settings.judge, services.config.secrets
    if settings.url:
        return await judge.ask_service(services.upstream.http, settings, secrets, task)
    model = request.usable.cheapest if settings.model == CHEAPEST else request.reachable.find(settings.model or "")
    if model is None:
        return Allocation(judge_model=settings.model, judge_failure="that model is not in this agent's pool")
    if request.lacks(model):
        return Allocation(judge_model=model.name, judge_failure="the account lacks that model, or has run out")
    judging = _OwnCall(services, request, session_id, "judge", turn, None)
    if judging.credential and judging.credential.subscription:
        return Allocation(judge_model=model.name, judge_failure="on a subscription Shunt makes no calls of its own")

    async def send(body: Json) -> bytes:
        own = Conversation("messages", {"anthropic-version": "2023-06-01"}, Body(msgspec.json.encode(body)))
        placement = Placement(model, "judge", model.efforts[0] if model.efforts else None)
        return await judging.send(own, placement)

    return await judge.ask_model(send, model, secrets, task)
