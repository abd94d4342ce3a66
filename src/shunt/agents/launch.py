"""What it takes to start a coding agent through Shunt without editing the user's own files."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from shunt.agents import hooks
from shunt.agents.base import Client
from shunt.agents.conversation import Conversation
from shunt.config.load import Config
from shunt.errors import BadInput, NotFound, ShuntError
from shunt.pool import Model
from shunt.upstream.credentials import NO_KEY

AUTO = "auto"
PIN = "pin/"
HOOK_TIMEOUT_SECONDS = 86400
"""Shunt limits its own test runs, so the agent must not cut them short."""
USUAL_CONTEXT_WINDOW = 200_000
LEAST_CONTEXT_WINDOW = 16_000
"""An agent's own prompt and tools about fill this. Told less, it would compact without end, on any model."""
ACP_FOLDER_REQUESTS = ("session/new", "session/load", "session/resume", "session/fork")

_CLOUD_PROVIDER = re.compile(r"((?:amazon-|google-)?(?:bedrock|vertex|azure)[\w-]*)/")
_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)


class Plan(Struct, frozen=True):
    executable: str
    args: Sequence[str]
    environ: Mapping[str, str]
    url: str
    token: str
    vendor: str
    """Whose default pool serves the agent."""
    folder: Path
    """Private to this launch, and removed after it."""
    models: Sequence[Model]
    """Those that may serve the agent."""
    needs_login: bool
    """Shunt has no key of its own for any model, so the agent must bring one."""
    is_gateway: Callable[[str], bool]
    """Whether an address that the agent is set up for is somebody's other than its vendor's, as Shunt knows it."""
    unconfigured: bool
    """The user has said nothing of where the agent's requests should go."""
    read_line: Callable[[], bytes] | None = None
    """Takes the first line of the agent's input. None unless an editor writes it."""

    def refuse_to_bypass(self, agent: "Agent", gateway: str) -> None:
        if self.unconfigured:
            raise BadInput(
                f"{agent.name} is set up for {gateway}, and Shunt would send its requests to {self.vendor} instead. "
                f"In models.yaml, set providers.{self.vendor}.base_url or list models of your own."
            )

    def without_provider(self, agent: "Agent", name: str) -> str:
        """For an agent whose models are named PROVIDER/MODEL. Every request goes to Shunt instead."""
        if on_a_cloud := _CLOUD_PROVIDER.match(name):
            self.refuse_to_bypass(agent, on_a_cloud[1])
        return name.split("/", 1)[-1]

    def write(self, name: str, value: object) -> str:
        path = self.folder / name
        path.write_bytes(msgspec.json.encode(value))
        return str(path)


class Paste(Struct, frozen=True):
    """What goes into the line that points an agent at `shunt start`."""

    url: str
    has_token: bool
    models: Sequence[Model]

    @property
    def key(self) -> str:
        return "$SHUNT_TOKEN" if self.has_token else NO_KEY


class Command(Struct, frozen=True):
    args: list[str]
    env: dict[str, str] = {}
    """Added to the user's environment."""
    unset: list[str] = []
    """Taken out of it."""
    first_line: bytes | None = None
    """Goes to the agent in place of the line that was taken from its input."""
    has_status_line: bool = False
    """The agent shows Shunt's."""
    warnings: list[str] = []


class _Params(Struct):
    cwd: str | None = None


class _EditorRequest(Struct):
    method: str
    params: _Params


class Agent(Client):
    """A coding agent that `shunt run` can start."""

    vendor: str | None = None
    """Whose login it can bring along."""
    model_options: tuple[str, ...] = ("--model", "-m")
    tool_variables: tuple[str, ...] = ()
    """Set in the environment of the commands that it runs."""
    silent_hook_advice: str | None = None
    """For an agent with hooks, what to do when none of them fired."""
    resume_argument: str | None = None
    """Goes before a session's id. The command that the agent itself suggests as it exits would bypass Shunt."""
    housekeeping: tuple[str, ...] = ()
    """The first arguments with which it calls no model."""
    adapters: tuple[str, ...] = ()
    """The programs that speak the Agent Client Protocol for it."""
    adapter_variable = ""
    """Names the executable that they start."""
    folder_requests: tuple[str, ...] = ()
    """Where one process serves an editor in any folder, the editor's JSON-RPC methods that name one."""

    def paste_line(self, paste: Paste) -> str:
        """A shell line that points the agent at a running `shunt start`."""
        raise NotImplementedError

    def command(self, plan: Plan) -> Command:
        raise NotImplementedError

    def on_its_cloud(self, config: Config, args: Sequence[str]) -> Config:
        """The configuration that keeps it on Bedrock, Vertex or Azure, if it is set up for one."""
        return config

    def is_headless(self, args: Sequence[str]) -> bool:
        raise NotImplementedError

    def calls_no_model(self, args: Sequence[str]) -> bool:
        return bool(args) and args[0] in ("--version", "--help", "-h", *self.housekeeping)

    def serves_editor(self, args: Sequence[str]) -> bool:
        """It is to speak a protocol on its standard streams, with a person behind them."""
        return False

    def folder_opened_by(self, line: bytes) -> str | None:
        """Where this line of an editor's tells it to work."""
        try:
            request = msgspec.json.decode(line, type=_EditorRequest)
        except (msgspec.DecodeError, UnicodeError):
            return None
        return request.params.cwd if request.method in self.folder_requests else None

    def hook_payload(self, answer: hooks.Answer) -> dict[str, object]:
        return answer.payload()

    def refusal(self, conversation: Conversation) -> ShuntError | None:
        """Why Shunt must turn down a request from the agent that it launched, for the sake of the user's settings."""
        return None

    def uses_login(self, models: Sequence[Model]) -> bool:
        return any(model.provider.vendor == self.vendor for model in models)

    def chosen_model(self, args: Sequence[str]) -> str | None:
        """The model on the command line, which makes the session MANUAL. One in the agent's settings does not."""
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


def read_settings(path: Path) -> dict[str, Any]:
    """A JSON object, which may have comments. A file that cannot be read is the agent's to complain about."""
    try:
        return dict(json.loads(_STRING_OR_COMMENT.sub(r"\1", path.read_text(encoding="utf-8-sig"))))
    except (OSError, TypeError, ValueError):
        return {}


def part(settings: Mapping[str, Any], name: str) -> dict[str, Any]:
    """The object under that name. Anything else counts as an empty one."""
    value = settings.get(name)
    return value if isinstance(value, dict) else {}


def find_program(name: str) -> str:
    if found := shutil.which(name):
        return found
    if Path(name).name != name:
        raise NotFound(f"{name} is not an executable file. Correct the path.")
    raise NotFound(f"`{name}` is not on PATH. Install it first, or add its folder to PATH.")


def cannot_start(executable: str, error: OSError) -> BadInput:
    return BadInput(f"Cannot start {executable}: {error.strerror}. Check that it runs on its own.")


def own_argv(*args: str) -> list[str]:
    """Runs this installation of Shunt. -P keeps the repository's modules from shadowing ours."""
    return [sys.executable, "-P", "-m", "shunt", *args]


def own_command(*args: str) -> str:
    argv = own_argv(*args)
    return subprocess.list2cmdline(argv) if os.name == "nt" else shlex.join(argv)


def with_own_hooks(theirs: Mapping[str, Any] | None) -> dict[str, Any]:
    """Hooks in Claude Code's format. A command works also where `allowedHttpHookUrls` rules out an HTTP hook."""
    program, *args = own_argv("hook")
    ours = {"hooks": [{"type": "command", "command": program, "args": args, "timeout": HOOK_TIMEOUT_SECONDS}]}
    theirs = theirs or {}
    return {**theirs, **{event: [*(theirs.get(event) or []), ours] for event in (hooks.PROMPT, hooks.STOP)}}


def smallest_window(models: Sequence[Model]) -> int:
    """An agent that compacts for this window can be served by any of them."""
    return min(model.context_window or USUAL_CONTEXT_WINDOW for model in _fit_for_an_agent(models))


def output_limit(window: int) -> int:
    return min(32000, window // 4)


def window_below(own: int, models: Sequence[Model]) -> int | None:
    """The window to tell an agent that compacts for `own`. None unless some model is known to have less."""
    sizes = (model.context_window for model in _fit_for_an_agent(models))
    return min((size for size in sizes if size and size < own), default=None)


def _fit_for_an_agent(models: Sequence[Model]) -> Sequence[Model]:
    fit = [model for model in models if (model.context_window or USUAL_CONTEXT_WINDOW) >= LEAST_CONTEXT_WINDOW]
    return fit or models


def past_any_proxy(environ: Mapping[str, str]) -> dict[str, str]:
    """Agents send even loopback requests to HTTP_PROXY, with their key and conversation in the clear."""
    if not any(environ.get(name) or environ.get(name.lower()) for name in ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")):
        return {}
    exempt = environ.get("NO_PROXY") or environ.get("no_proxy")
    return dict.fromkeys(
        ["NO_PROXY", "no_proxy"], exempt if exempt == "*" else ",".join(filter(None, [exempt, "127.0.0.1"]))
    )
