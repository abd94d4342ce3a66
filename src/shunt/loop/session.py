"""What a process knows of one open session. All that must survive a restart is folded from the ledger's events."""

import asyncio
from dataclasses import dataclass, field

from shunt.agents.base import Client
from shunt.events import Call, Decision, Event, Fact, SessionClosed, Verdict
from shunt.loop.sites import Site
from shunt.loop.watch import Watch
from shunt.pool import Pool
from shunt.wire.size import Needs


@dataclass(eq=False, slots=True)
class Session:
    id: str
    client: Client
    site: Site
    active_at: float
    owned: bool = False
    """This process holds its lease, and so verifies and closes it."""
    watch: Watch | None = None
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Held while its route may change."""
    calls_in_flight: int = 0
    closing: asyncio.Task[None] | None = None

    decision: Decision | None = None
    moved: bool = False
    """More than one model has served it."""
    resumed: bool = False
    rescue_due: bool = False
    unconfirmed_switch: Fact | None = None

    turn: int = 0
    turn_ended: bool = False
    prompt_digest: str | None = None
    task: str = ""
    uses_tools: bool = False
    last_call_failed: bool = False
    prompt_tokens: int = 0
    paid_usd: float = 0.0

    asked_name: str | None = None
    retry_names: frozenset[str] = frozenset()
    served_name: str | None = None
    reachable: Pool = field(default=Pool(()))
    """The models that its latest prompt had a credential for."""
    needs: Needs = field(default=Needs(vision=False, tools=False))

    def observe(self, event: Event) -> None:
        match event:
            case Decision():
                self._take(event)
            case Call():
                self._count(event)
            case SessionClosed():
                self.resumed = True
            case Verdict(source="person") if self.decision and event.decision_id == self.decision.decision_id:
                self.rescue_due = event.verdict == "fail"

    def _take(self, decision: Decision) -> None:
        if self.decision and self.decision.route.model != decision.route.model:
            self.moved = True
        self.decision, self.asked_name = decision, decision.requested_model
        self.rescue_due = False

    def _count(self, call: Call) -> None:
        if not call.subscription:
            self.paid_usd += call.cost_usd or 0.0
        if call.kind != "main" or call.turn < self.turn:
            return
        self.rescue_due = self.rescue_due and call.turn == self.turn
        self.turn, self.prompt_digest = call.turn, call.prompt_digest or self.prompt_digest
        self.resumed = False
        self.last_call_failed = call.ending not in ("completed", "cancelled")
        self.turn_ended = call.is_final
        self.uses_tools = self.uses_tools or call.stop_reason == "tool_use"
        self.served_name = call.fingerprint or self.served_name
        if call.usage:
            self.prompt_tokens = call.usage.prompt_tokens
