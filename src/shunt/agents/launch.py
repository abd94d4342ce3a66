"""What it takes to start a coding agent through Shunt without editing the user's own files."""

import os
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from shunt.agents.base import Client
from shunt.pool import Dialect

AUTO = "auto"
NO_KEY = "shunt"
"""The API key to give an agent that insists on one, when Shunt's own keys are to be used."""
HOOK_TIMEOUT_SECONDS = 86400
"""Shunt limits its own test runs, so the agent must not cut them short."""


class Plan(Struct, frozen=True):
    executable: str
    args: Sequence[str]
    environ: Mapping[str, str]
    url: str
    token: str
    folder: Path
    """Private to this launch, and removed after it."""
    dialect: Dialect
    """What the pool's cheapest model speaks."""
    context_window: int
    needs_login: bool
    """Shunt has no key of its own for any model, so the agent must bring one."""

    def write(self, name: str, value: object) -> str:
        path = self.folder / name
        path.write_bytes(msgspec.json.encode(value))
        return str(path)


class Command(Struct, frozen=True):
    args: list[str]
    env: dict[str, str] = {}
    """Added to the user's environment."""


class Agent(Client):
    """A coding agent that `shunt run` can start."""

    vendor: str | None = None
    """Whose login it can bring along."""
    model_options: tuple[str, ...] = ("--model", "-m")
    tool_variables: tuple[str, ...] = ()
    """Set in the environment of the commands that it runs."""
    silent_hook_advice: str | None = None
    """For an agent with hooks, what to do when none of them fired."""

    def paste_line(self, url: str, has_token: bool) -> str:
        """A shell line that points the agent at a running `shunt start`."""
        raise NotImplementedError

    def command(self, plan: Plan) -> Command:
        raise NotImplementedError

    def is_headless(self, args: Sequence[str]) -> bool:
        raise NotImplementedError

    def chosen_model(self, args: Sequence[str]) -> str | None:
        return take_option(args, self.model_options)[0]


def take_option(args: Sequence[str], names: Sequence[str]) -> tuple[str | None, list[str]]:
    """The last value given to an option, and the arguments without it."""
    value, rest, remaining = None, [], iter(args)
    for arg in remaining:
        name, equals, attached = arg.partition("=")
        if arg == "--":
            rest += [arg, *remaining]
        elif name in names:
            value = attached if equals else next(remaining, None)
        else:
            rest.append(arg)
    return value, rest


def own_command(*args: str) -> str:
    """A shell command for this installation of Shunt. -P keeps the repository's modules from shadowing ours."""
    argv = [sys.executable, "-P", "-m", "shunt", *args]
    return subprocess.list2cmdline(argv) if os.name == "nt" else shlex.join(argv)


def pasted_key(has_token: bool) -> str:
    return "$SHUNT_TOKEN" if has_token else NO_KEY
