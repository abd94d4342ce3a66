"""Codex's calls to OpenAI's other endpoints. Those that are billed go in the ledger and count toward the budgets."""

import time
from collections.abc import Mapping

import msgspec
from msgspec import Struct

from shunt.agents import AGENTS
from shunt.config.catalog import IMAGE_PRICES, WEB_SEARCH_PER_1K, known_model
from shunt.errors import BudgetSpent
from shunt.events import Call, CallEnding
from shunt.pool import Model, Provider, Usage
from shunt.runtime.calls import reserve
from shunt.runtime.runtime import Runtime
from shunt.upstream import client
from shunt.upstream.codex_services import BILLED_PATHS, COMPACTION, SEARCH, relay
from shunt.upstream.prices import cost_of
from shunt.wire.body import UNREADABLE, Body
from shunt.wire.dialects import APIS
from shunt.wire.exchange import Report, Target, prepare
from shunt.wire.report import InclusiveUsage
from shunt.wire.size import estimate_tokens

SEARCH_MODEL = "web-search"
"""The name under which searches are listed."""
ASSUMED_IMAGE_USD = 0.25
"""A guess, not measured: about 8,000 tokens out."""


class _Inputs(Struct):
    image_tokens: int = 0


class _ImageUsage(Struct):
    input_tokens: int
    output_tokens: int
    input_tokens_details: _Inputs = msgspec.field(default_factory=_Inputs)


class _Images(Struct):
    usage: _ImageUsage


class _Compacted(Struct):
    usage: InclusiveUsage


async def call_for_codex(
    runtime: Runtime, provider: Provider, path: str, headers: Mapping[str, str], data: bytes
) -> tuple[int, dict[str, str], bytes]:
    services, endpoint = runtime.services, path.partition("?")[0]
    access = services.keyring.access(provider, "responses", services.keyring.brought(headers, "responses"))
    if endpoint not in BILLED_PATHS:
        return await relay(services.upstream, access, provider, path, headers, data)
    body, codex = Body(data), AGENTS["codex"]
    # An image request does not say whose it is.
    named = runtime.sessions.find(headers.get("session-id") or str(body.get("id")))
    mailbox = named or runtime.sessions.latest(codex)
    session_id = mailbox.id if mailbox else headers.get("session-id") or "codex"
    model = known_model(SEARCH_MODEL if endpoint == SEARCH else body.get("model", str) or "unknown", provider)
    assumed = WEB_SEARCH_PER_1K / 1000 if endpoint == SEARCH else ASSUMED_IMAGE_USD
    if endpoint == COMPACTION:
        target = Target(model, "responses", session_id, moved=mailbox is not None and mailbox.session.moved)
        data = prepare(body, "responses", client.for_provider(headers), target, time.time()).body
        assumed = cost_of(model, Usage(estimate_tokens(body)), time.time()) or 0.0
    is_capped = services.budget.covers(session_id) and not access.subscription
    try:
        reservation = await reserve(services.budget, session_id, assumed) if is_capped else None
    except BudgetSpent as spent:
        return codex.budget_status, {"content-type": "application/json"}, APIS["responses"].render_error(spent)
    started, status, reply = time.time(), None, b""
    try:
        status, passed, reply = await relay(services.upstream, access, provider, path, headers, data)
        return status, passed, reply
    finally:
        usage, cost = _bill(endpoint, model, reply, started) if status == 200 else (None, 0.0 if status else None)
        call = Call(
            session_id=session_id,
            at=started,
            decision_id=None,
            turn=mailbox.session.turns.current.number if mailbox else 0,
            kind="side",
            dialect="responses",
            provider=provider.name,
            model=model.name,
            ending=_ending(status),
            latency_ms=round((time.time() - started) * 1000, 1),
            status=status,
            usage=usage,
            cost_usd=cost,
            assumed_usd=assumed if cost is None else None,
            cost_source="list_price" if cost else None,
            subscription=access.subscription,
        )
        services.journal.record(call)
        services.budget.count(call)
        if reservation:
            services.budget.release(reservation)
        await services.journal.flush()


def _bill(endpoint: str, model: Model, reply: bytes, at: float) -> tuple[Usage | None, float | None]:
    """A search's reply has no usage, and OpenAI lists no price for that endpoint."""
    if endpoint == SEARCH:
        return None, None
    try:
        if endpoint == COMPACTION:
            report = Report()
            msgspec.json.decode(reply, type=_Compacted).usage.note(report)
            return report.usage, cost_of(model, report.usage, at) if report.usage else None
        counts = msgspec.json.decode(reply, type=_Images).usage
    except UNREADABLE:
        return None, None
    usage, images = Usage(counts.input_tokens, counts.output_tokens), counts.input_tokens_details.image_tokens
    if model.model_id not in IMAGE_PRICES:
        return usage, None
    text_in, image_in, out = IMAGE_PRICES[model.model_id]
    return usage, ((usage.input_tokens - images) * text_in + images * image_in + usage.output_tokens * out) / 1e6


def _ending(status: int | None) -> CallEnding:
    if status is None or status >= 500:
        return "outage"
    return "completed" if status == 200 else "rate_limited" if status == 429 else "refused"
