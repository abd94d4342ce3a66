"""Finds out, at no cost, who would call which routes, and what checking them will cost."""

import asyncio
import re
import shutil
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import msgspec

from shunt.agents import AGENTS
from shunt.agents.conversation import Conversation
from shunt.agents.launch import Agent
from shunt.calibrate.agents import HEADLESS
from shunt.calibrate.routes import Routes
from shunt.calibrate.run_proxy import arrival, runtime_without_budget
from shunt.config.clouds import Cloud
from shunt.config.load import Config
from shunt.doctor import real_agent
from shunt.doctor.client import SmallClient
from shunt.doctor.privacy import Privacy
from shunt.doctor.route_check import Rung
from shunt.doctor.task import PROMPT, padded_prompt
from shunt.errors import BadInput, ShuntError, Unauthorized
from shunt.pool import EFFORTS, Dialect, Model, Route, Usage
from shunt.reports import words
from shunt.routing.priors import served_effort
from shunt.runtime.replies import Stream
from shunt.runtime.runtime import Runtime
from shunt.server.launcher import Launcher
from shunt.session.inputs import RequestArrived
from shunt.upstream.credentials import Credential, Keyring
from shunt.upstream.prices import cost_of
from shunt.wire.dialects import APIS
from shunt.wire.size import estimate_tokens

AGENT_SECONDS = 90
"""For an agent to start, and to run its tools."""

_A_REPLY_TOKENS = 150
"""A guess, not measured: a little reasoning and one call."""
_SHORTEST_KEY = 8
_DESCRIBES_THE_AGENT = re.compile(
    r"x-(?:claude|codex|openai|stainless|client)-|anthropic-(?:beta|dangerous)|(?:x-app|originator|version|\w+-id)$"
)
_EVERY_CLIENT_SENDS = re.compile(r"accept|content-|(?:host|connection|user-agent|anthropic-version)$")


@dataclass
class Party:
    """An agent or a plain client, and the routes that it would be given."""

    name: str
    config: Config
    """As it holds for this agent, which may be set up for a cloud."""
    launcher: Launcher | None
    dialect: Dialect
    version: str | None = None
    effort: str | None = None
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    """The agent's own key and a gateway's headers. Never a subscription's login."""
    secrets: list[str] = field(default_factory=list, repr=False)
    gateway_secrets: list[str] = field(default_factory=list, repr=False)
    """The values of the headers that the user gave the agent. Any of them may be a key."""
    agent_tokens: int | None = None
    """The size of the real agent's prompt, if the calls have to be its own."""
    rungs: list[Rung] = field(default_factory=list)
    on_the_plan: list[Rung] = field(default_factory=list)

    def client(self, model: Model, run_id: str) -> SmallClient:
        return SmallClient(self.dialect, self.headers, self.effort, padded_prompt(model, run_id), run_id)


class LeftOut(msgspec.Struct, frozen=True):
    name: str
    is_error: bool
    why: str


@dataclass
class Plan:
    config: Config
    parties: list[Party] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)

    @property
    def privacy(self) -> Privacy:
        configs = [self.config, *(party.config for party in self.parties)]
        keys = [config.secrets.get(name, "") for config in configs for name in config.key_variables()]
        brought = [secret for party in self.parties for secret in (*party.secrets, *party.gateway_secrets)]
        return Privacy([*keys, self.config.token or "", *brought])

    def leave_out(self, model: Model, why: str) -> None:
        if (entry := LeftOut(model.name, False, why)) not in self.left_out:
            self.left_out.append(entry)

    def note_dropped(self, listed: Config, is_error: bool) -> None:
        """`listed` is the config before the local servers were asked for their windows."""
        why = "Ollama is down, or did not give this model's window. Start it, and set the model's `context_window`."
        if listed.custom_pool and (kept := self.config.custom_pool):
            dropped = (model for model in listed.custom_pool.models if not kept.find(model.name))
            self.left_out += [LeftOut(model.name, is_error, why) for model in dropped]

    def estimate(self) -> Iterator[str]:
        paid: list[float | None] = []
        for party in self.parties:
            rows = []
            for at, rung in enumerate(party.rungs):
                calls, usd = _expected(party, rung, party.rungs[at - 1] if at else None)
                is_covered = rung in party.on_the_plan
                paid += [] if is_covered else [usd]
                cost = words.dollars(usd) + " at list price, from your plan's allowance" * is_covered
                rows.append([words.route_name(rung.route), words.count(calls, "call"), cost])
            yield f"To check through {party.name} itself:" if party.agent_tokens else f"To check for {party.name}:"
            yield from (f"  {line}" for line in words.columns(rows))
        known = [usd for usd in paid if usd is not None]
        total = words.dollars(sum(known)) + " and more" * (len(known) < len(paid)) if known else "unknown"
        yield f"Estimate: {total}. That is rough, and is not a limit." if paid else "Your plan pays for all of it."


@asynccontextmanager
async def runtime_for(config: Config, launcher: Launcher | None) -> AsyncIterator[Runtime]:
    runtime = runtime_without_budget(config, launcher)
    try:
        yield runtime
    finally:
        await runtime.services.upstream.http.close()


async def make_plan(config: Config, agents: Sequence[str], dialects: Sequence[Dialect], names: Sequence[str]) -> Plan:
    """With no agent or dialect named: every agent on PATH, or else the dialects that have a pool."""
    plan, is_asked = Plan(config), bool(agents or dialects)
    agents = agents if is_asked else [name for name in AGENTS if shutil.which(name)]
    if not (agents or dialects):
        dialects = ["chat"] if config.custom_pool else ["messages", "responses"]
    found: list[tuple[Party, Routes]] = []
    for name in dict.fromkeys([*agents, *dialects]):
        try:
            found.append(await _survey(plan, name))
        except ShuntError as error:
            # An agent that is installed but has no key or login is not in use.
            plan.left_out.append(LeftOut(name, is_asked or not isinstance(error, Unauthorized), str(error)))
    chosen = _named(names, [routes for _, routes in found])
    for (party, routes), own in zip(found, chosen, strict=True):
        _choose(plan, party, routes, own if names else None)
    if not plan.parties:
        reasons = (f"  {each.name}: {each.why}" for each in plan.left_out)
        raise BadInput("\n".join(["There is no route to check.", *reasons]))
    return plan


async def _survey(plan: Plan, name: str) -> tuple[Party, Routes]:
    config, agent = plan.config, AGENTS.get(name)
    config = agent.on_its_cloud(config, ()) if agent else config
    launcher = Launcher(config, agent, ()) if agent else None
    party = Party(name if agent else f"a {name} client", config, launcher, _dialect_of(name, launcher, config))
    async with runtime_for(config, launcher) as runtime:
        if launcher and name in HEADLESS and not _is_on_a_cloud(launcher, config):
            request, credential = await _first_request(plan, runtime, launcher)
            _learn(party, request.conversation, credential)
        else:
            party.effort = None if party.dialect == "chat" else "medium"
            asking = SmallClient(party.dialect, {}, party.effort, PROMPT, "").request()
            request, credential = arrival(runtime, Agent(), asking)
    for model in config.pool(request.vendor).models:
        if not request.reachable.find(model.name):
            plan.leave_out(model, f"It needs {model.provider.api_key_env_var}, which is not set.")
    return party, Routes(request, credential, config)


def _is_on_a_cloud(launcher: Launcher, config: Config) -> bool:
    """Then Shunt signs in by itself, and the agent has no credential to show."""
    return all(isinstance(model.provider, Cloud) for model in config.pool(launcher.terms().vendor).models)


def _dialect_of(name: str, launcher: Launcher | None, config: Config) -> Dialect:
    if launcher and name == "opencode":
        return next(iter(config.pool(launcher.terms().vendor).cheapest.provider.base_urls))
    vendor = launcher and launcher.agent.vendor
    own = (dialect for dialect, api in reversed(APIS.items()) if dialect == name or api.vendor == vendor)
    return next(own, "chat")


async def _first_request(plan: Plan, runtime: Runtime, launcher: Launcher) -> tuple[RequestArrived, Credential | None]:
    """It goes to no provider, and shows the agent's login, model and effort."""
    agent, over = launcher.agent, asyncio.Event()
    seen: list[Conversation] = []

    async def note(conversation: Conversation, query: str, stream: Stream) -> None:
        if agent.identify(conversation).kind == "main":
            seen.append(conversation)
            over.set()
        raise BadInput("Shunt only wanted to see this request.")

    try:
        ending = await real_agent.play(runtime.config, launcher, note, over, AGENT_SECONDS)
    except OSError as error:
        ending = f"It could not be started: {error.strerror}."
    if seen:
        return arrival(runtime, agent, seen[0])
    keyring = Keyring(plan.config)
    has_a_key = any(
        keyring.can_call(model.provider, None) for model in plan.config.pool(launcher.terms().vendor).models
    )
    raise (ShuntError if has_a_key else Unauthorized)(
        f"It called no model. {plan.privacy.words(ending)} Check that it is logged in, and that it runs on its own."
    )


def _learn(party: Party, asked: Conversation, credential: Credential | None) -> None:
    version = re.search(r"/(\d+\.\d+\.\d+)", asked.headers.get("user-agent", ""))
    party.version, party.effort = version[1] if version else None, asked.effort
    party.secrets = [value.rpartition(" ")[2] for value in credential.headers.values()] if credential else []
    headers = {name: value for name, value in asked.headers.items() if not _DESCRIBES_THE_AGENT.match(name)}
    added = (value.rpartition(" ")[2] for name, value in headers.items() if not _EVERY_CLIENT_SENDS.match(name))
    party.gateway_secrets = [value for value in added if len(value) >= _SHORTEST_KEY]
    if credential and credential.subscription:
        party.agent_tokens = estimate_tokens(asked.body)
    else:
        party.headers = headers


def _named(names: Sequence[str], pools: Sequence[Routes]) -> list[list[Route]]:
    """Each party's share of the names. One that no party can be given is an error."""
    chosen: list[list[Route]] = [[] for _ in pools]
    for name in names:
        errors = []
        for own, routes in zip(chosen, pools, strict=True):
            try:
                own += routes.named([name], ())
            except ShuntError as error:
                errors.append(error)
        if errors and len(errors) == len(pools):
            raise errors[0]
    return chosen


def _choose(plan: Plan, party: Party, routes: Routes, named: list[Route] | None) -> None:
    """By default each model is tried at a low effort, which is cheap and still leaves reasoning to hand over."""
    for model in routes.pool.models:
        efforts = {route.effort for route in named or () if route.model == model.name}
        low, high = served_effort(model, "low"), served_effort(model, "high")
        if not model.tools and (named is None or efforts):
            plan.leave_out(model, "It has `tools: false`, and every check offers a tool.")
        elif named is None:
            party.rungs.append(Rung(model, low, high if high != low else None))
        else:
            party.rungs += [Rung(model, effort, None) for effort in (None, *EFFORTS) if effort in efforts]
    party.on_the_plan = [rung for rung in party.rungs if routes.uses_the_plan(rung.route)]
    if not party.on_the_plan:
        party.agent_tokens = None
    twin = next((other for other in plan.parties if _calls_of(other) == _calls_of(party)), None)
    if twin:
        twin.name += f" and {party.name}"
    elif party.rungs:
        plan.parties.append(party)


def _calls_of(party: Party) -> object:
    return party.dialect, party.secrets, [(rung.model, rung.effort or party.effort) for rung in party.rungs]


def _expected(party: Party, rung: Rung, below: Rung | None) -> tuple[int, float | None]:
    def prompt(of: Rung) -> int:
        return party.agent_tokens or estimate_tokens(party.client(of.model, "").request().body)

    def written(tokens: int) -> Usage:
        return Usage(0, _A_REPLY_TOKENS, 0, tokens)

    own = prompt(rung)
    read = Usage(0, _A_REPLY_TOKENS, own)
    usages = [written(own), read]
    usages += [read if rung.model.keeps_cache else written(own)] if rung.higher_effort else []
    usages += [written(prompt(below))] if below and below.model != rung.model else []
    costs = [cost_of(rung.model, usage, time.time()) for usage in usages]
    return len(usages), None if rung.model.pricing is None else sum(filter(None, costs))
