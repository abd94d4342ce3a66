"""One conversation on one route: which step each request serves, and what came of it. Nothing is retried."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from msgspec.structs import replace

from shunt.agents.conversation import Conversation
from shunt.agents.launch import Agent
from shunt.calibrate.run_proxy import arrival
from shunt.doctor.replies import Said, read_reply
from shunt.errors import BadInput, ShuntError
from shunt.events import Call
from shunt.pool import Model, Route
from shunt.runtime.calls import Caller, ModelCall, Recorder, Setback
from shunt.runtime.replies import Stream
from shunt.runtime.runtime import Runtime
from shunt.session.inputs import CallEnded, RequestArrived
from shunt.session.placing import Placement
from shunt.upstream.credentials import Credential
from shunt.wire.failures import Failure

Step: TypeAlias = Literal["tool_call", "cache", "effort", "hand_over"]

CACHE_PAUSE_SECONDS = 2.0
"""Before a second try. Some providers fill their cache only after they have replied."""
LEAST_CACHED_SHARE = 0.5

_HUNG_UP = Failure("outage", "The agent hung up before the reply was whole.", 502)


@dataclass
class Turn:
    step: Step
    request: Conversation
    origin: Route
    """The route on which the conversation began."""
    call: Call | None = None
    said: Said = field(default_factory=Said)
    failure: Failure | None = None
    timed_out: bool = False


@dataclass(eq=False)
class Rung:
    model: Model
    effort: str | None
    higher_effort: str | None
    turns: list[Turn] = field(default_factory=list)
    """The calls that it served, in its own conversation and in one that it was handed."""
    agent_ending: str | None = None
    """Set if the real agent ended before the last step."""

    @property
    def route(self) -> Route:
        return Route(self.model.name, self.effort)

    def served(self, step: Step) -> list[Turn]:
        return [turn for turn in self.turns if turn.step == step]

    @property
    def works(self) -> bool:
        return bool(self.turns) and not any(turn.failure for turn in self.turns if turn.step in ("tool_call", "cache"))

    @property
    def cached_share(self) -> float | None:
        """How much of the prompt before it the latest try read from the cache."""
        own = [turn for turn in self.turns if turn.step in ("tool_call", "cache")]
        usages = [turn.call.usage for turn in own[-2:] if turn.call and turn.call.usage]
        if len(usages) < 2 or not usages[0].prompt_tokens:
            return None
        return min(usages[1].cache_read_tokens / usages[0].prompt_tokens, 1.0)

    @property
    def has_a_cache(self) -> bool:
        """By its prices, or by its own word."""
        price = self.model.pricing
        read_price = price.cache_read_cost_per_1m if price else None
        is_cheaper = price is not None and read_price is not None and read_price < price.input_cost_per_1m
        usages = (turn.call.usage for turn in self.turns if turn.call and turn.call.usage)
        return is_cheaper or any(usage.cache_write_tokens for usage in usages)


class _Tap:
    """Keeps what the agent is sent."""

    def __init__(self, agent: Stream | None) -> None:
        self.started = False
        self.heard = b""
        self._agent = agent

    @property
    def is_gone(self) -> bool:
        return self._agent is not None and self._agent.is_gone

    async def start(self, headers: Mapping[str, str]) -> None:
        self.started = True
        if self._agent:
            await self._agent.start(headers)

    async def write(self, data: bytes) -> None:
        self.heard += data
        if self._agent:
            await self._agent.write(data)


class RouteCheck(Recorder):
    def __init__(
        self, runtime: Runtime, agent: Agent, session_id: str, rung: Rung, above: Rung | None, seconds: float
    ) -> None:
        """The conversation ends by being handed to `above`. `seconds` is for one call."""
        self.id = session_id
        self.over = asyncio.Event()
        self._turns: list[Turn] = []
        self._one_at_a_time = asyncio.Lock()
        self._runtime, self._agent, self._seconds = runtime, agent, seconds
        self._rung, self._above = rung, above

    async def take(self, conversation: Conversation, query: str = "", stream: Stream | None = None) -> Said:
        """Serves the next step. A change of effort that is refused leaves the request free to be handed over."""
        request, credential = arrival(self._runtime, self._agent, conversation)
        async with self._one_at_a_time:
            step, tap = self._next_step(), _Tap(stream)
            if step is None or self.over.is_set() or request.identity.kind != "main":
                raise BadInput("`shunt doctor` serves only the calls that it checks.")
            try:
                await self._call(step, request, credential, query, tap)
                if self._turns[-1].failure and not tap.started and (step := self._next_step()):
                    await self._call(step, request, credential, query, tap)
            finally:
                if self._turns[-1].failure or self._next_step() is None:
                    self.over.set()
            return self._turns[-1].said

    def post(self, happened: CallEnded) -> None:
        # Sessions would steer round a model that the ledger has as unavailable.
        self._turns[-1].call = call = replace(happened.call, turn=1, unavailable=())
        self._runtime.services.journal.record(call)

    def _next_step(self) -> Step | None:
        rung, done = self._rung, [turn.step for turn in self._turns]
        if not done:
            return "tool_call"
        if not rung.works or "hand_over" in done:
            return None
        share = rung.cached_share
        has_missed = share is not None and share < LEAST_CACHED_SHARE and rung.has_a_cache
        if done.count("cache") < (2 if has_missed else 1):
            return "cache"
        if rung.higher_effort and "effort" not in done:
            return "effort"
        # A conversation with no tool call would pass without trying what a hand-over can break.
        return "hand_over" if self._above and any(turn.said.calls for turn in self._turns) else None

    async def _call(
        self, step: Step, request: RequestArrived, credential: Credential | None, query: str, tap: _Tap
    ) -> None:
        conversation, rung = request.conversation, self._above if self._above and step == "hand_over" else self._rung
        placement = Placement(rung.model, "doctor", rung.effort, moved=step == "hand_over")
        if step == "effort":
            earlier = ((len(conversation), rung.effort),)
            placement = Placement(rung.model, "doctor", rung.higher_effort, earlier_efforts=earlier)
        is_second_try = step == "cache" and bool(rung.served(step))
        turn = Turn(step, conversation, self._rung.route)
        self._turns.append(turn)
        rung.turns.append(turn)
        try:
            await asyncio.sleep(CACHE_PAUSE_SECONDS if is_second_try else 0)
            async with asyncio.timeout(self._seconds):
                caller = Caller(request, credential, query, tap)
                result = await ModelCall(self._runtime.services, self, caller, placement).run()
            turn.failure = result.failure if isinstance(result, Setback) else None
        except TimeoutError:
            turn.failure, turn.timed_out = Failure("outage", f"No whole reply came in {self._seconds:g} s.", 504), True
        except ShuntError as error:
            turn.failure = Failure.of(error)
        finally:
            turn.said = read_reply(conversation.dialect, tap.heard)
            is_whole = turn.call is not None and turn.call.ending == "completed"
            turn.failure = turn.failure or turn.said.failure or (None if is_whole else _HUNG_UP)
