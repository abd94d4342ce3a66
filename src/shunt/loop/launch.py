"""The terms on which `shunt run` started an agent."""

from msgspec import Struct

from shunt.agents.launch import Agent


class Launch(Struct, frozen=True):
    id: str
    """The session id of an agent that has none of its own."""
    agent: Agent
    vendor: str
    """Whose default pool serves the agent when it brings no credential."""
    interactive: bool
    manual: bool
    until_green: bool
