"""A model provider whose replies are scripted and whose refusals follow the real APIs.

It imports nothing from `shunt.wire`, so that it can judge the translator.
"""

from shunt.demo.provider.policy import Policy, Traits
from shunt.demo.provider.refusal import Refusal
from shunt.demo.provider.rules import refusal_for
from shunt.demo.provider.script import Reply, Seen, ToolUse, shell
from shunt.demo.provider.server import ScriptedProvider

__all__ = ["Policy", "Refusal", "Reply", "ScriptedProvider", "Seen", "ToolUse", "Traits", "refusal_for", "shell"]
