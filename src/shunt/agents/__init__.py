"""One module per coding agent: reading its requests, launching it, its hooks."""

from collections.abc import Mapping

from shunt.agents.aider import Aider
from shunt.agents.base import Client
from shunt.agents.claude import Claude
from shunt.agents.codex import Codex
from shunt.agents.conversation import Conversation
from shunt.agents.copilot import Copilot
from shunt.agents.launch import Agent
from shunt.agents.opencode import Opencode
from shunt.agents.qwen import Qwen
from shunt.launched import URL_VARIABLE

AGENTS: dict[str, Agent] = {agent.name: agent for agent in (Claude(), Codex(), Copilot(), Qwen(), Opencode(), Aider())}
ADAPTERS = {name: agent for agent in AGENTS.values() for name in agent.adapters}
PLAIN_CLIENT = Client()
TOOL_VARIABLES = frozenset(name for agent in AGENTS.values() for name in agent.tool_variables)


def client_of(conversation: Conversation) -> Client:
    return next((agent for agent in AGENTS.values() if agent.recognises(conversation)), PLAIN_CLIENT)


def inside_agent(environ: Mapping[str, str]) -> bool:
    """Whether this process was started by an agent's tool call, so that a model may be behind it."""
    return URL_VARIABLE in environ or not TOOL_VARIABLES.isdisjoint(environ)
