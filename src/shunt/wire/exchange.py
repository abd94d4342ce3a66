"""Prepares an agent's request for the model that it was routed to."""

from collections.abc import Callable, Mapping

from shunt.errors import BadInput
from shunt.pool import Dialect, Model
from shunt.wire.body import Body
from shunt.wire.chat.relay import ChatRelay
from shunt.wire.draft import Draft
from shunt.wire.messages.relay import MessagesRelay
from shunt.wire.report import Report
from shunt.wire.responses.relay import ResponsesRelay
from shunt.wire.stream import Exchange
from shunt.wire.target import Target

__all__ = ["Exchange", "Report", "Target", "choose_dialect", "prepare", "prepare_count"]

_RELAYS: dict[Dialect, Callable[[Body, Draft], Exchange]] = {
    "messages": MessagesRelay,
    "chat": ChatRelay,
    "responses": ResponsesRelay,
}


def choose_dialect(agent_dialect: Dialect, model: Model, body: Body) -> Dialect:
    """The agent's own where the provider speaks it, and otherwise the provider's first."""
    spoken = list(model.provider.base_urls)
    dialect = agent_dialect if agent_dialect in spoken else spoken[0]
    if dialect == "chat" and model.provider.quirks.tools_need_responses and "responses" in spoken:
        return "responses" if agent_dialect != "chat" or body.items("tools") else "chat"
    return dialect


def prepare(body: Body, dialect: Dialect, headers: Mapping[str, str], target: Target, now: float) -> Exchange:
    if dialect == target.dialect:
        return _RELAYS[dialect](body, Draft(body, headers, target))
    raise BadInput(f"Cannot translate {dialect} to {target.dialect}.")


def prepare_count(body: Body, headers: Mapping[str, str], target: Target) -> tuple[bytes, dict[str, str]]:
    """A /count_tokens request is fitted like the Messages request that it measures."""
    relay = MessagesRelay(body, Draft(body, headers, target))
    return relay.body, relay.headers
