"""One request from an agent, as the loop has read it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol
from urllib.parse import quote

from msgspec import Struct

from shunt.agents.base import Identity, News
from shunt.agents.conversation import Conversation
from shunt.events import CallKind
from shunt.loop.session import Session
from shunt.pool import Model, Pool
from shunt.upstream.credentials import Credential


@dataclass(slots=True)
class Request:
    conversation: Conversation
    query: str
    model_name: str
    credential: Credential | None
    vendor: str
    reachable: Pool
    session: Session
    identity: Identity
    kind: CallKind
    news: News
    turn: int = 0
    opens_turn: bool = False

    def routing_headers(self, model: Model) -> dict[str, str]:
        decision = self.session.decision
        on_route = decision and self.kind != "title" and decision.route.model == model.name
        reason = decision.reason if decision and on_route else "failover" if self.kind == "main" else self.kind
        name = quote(model.name, safe="/:@[]+")
        return {"X-Shunt-Session-Id": self.session.id, "X-Shunt-Decision": f"{name}; reason={reason}"}


class Reply(Struct):
    """A whole answer for the agent."""

    status: int
    content_type: str
    body: bytes
    headers: dict[str, str] = {}


class Stream(Protocol):
    """A streamed answer for the agent. Once it has started, its status is 200."""

    started: bool

    @property
    def is_gone(self) -> bool:
        """The agent has hung up."""

    async def start(self, headers: Mapping[str, str]) -> None:
        """Does nothing the second time."""

    async def write(self, data: bytes) -> None: ...
