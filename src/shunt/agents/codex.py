"""Codex."""

import json
import os
import re
import shlex
import subprocess
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec

from shunt.agents import clouds, hooks
from shunt.agents.base import MAIN_THREAD, Identity
from shunt.agents.conversation import Conversation, user_texts
from shunt.agents.launch import (
    HOOK_TIMEOUT_SECONDS,
    Agent,
    Command,
    Paste,
    Plan,
    own_command,
    take_option,
    window_below,
)
from shunt.config.load import Config
from shunt.events import CallKind
from shunt.launched import TOKEN_VARIABLE
from shunt.pool import Model
from shunt.upstream.credentials import is_at_its_vendor

_SYSTEM_CONFIG = Path("/etc/codex/config.toml")
_TOKEN_AS_KEY = f'env_key="{TOKEN_VARIABLE}"'
_ACCOUNT_VARIABLES = {"OpenAI-Organization": "OPENAI_ORGANIZATION", "OpenAI-Project": "OPENAI_PROJECT"}
_USUAL_WINDOW = 272_000
"""The window that Codex compacts for on its default model, and on one that it does not know."""


class _Metadata(msgspec.Struct):
    request_kind: str = "turn"
    thread_source: str = "user"
    turn_id: str | None = None


class Codex(Agent):
    name = "codex"
    vendor = "openai"
    budget_status = 400
    tool_variables = ("CODEX_THREAD_ID", "CODEX_SANDBOX", "CODEX_SANDBOX_NETWORK_DISABLED")
    silent_hook_advice = "start `shunt run codex` once at a terminal and trust it there"
    resume_argument = "resume"
    housekeeping = ("-V", "completion", "doctor", "features", "help", "login", "logout", "mcp", "plugin", "update")
    adapters = ("codex-acp",)
    adapter_variable = "CODEX_PATH"
    folder_requests = ("thread/start", "thread/resume", "thread/fork", "turn/start")
    injected = (
        "# AGENTS.md instructions",
        "<environment_context>",
        "<hook_prompt",
        "<subagent_notification>",
        "<user_shell_command>",
        "<skill>",
        "Another language model started to solve this problem",
        "You are performing a CONTEXT CHECKPOINT COMPACTION",
    )
    abort_marks = ("<turn_aborted>", "aborted by user")
    plan_marks = re.compile(r"\A<collaboration_mode>(?P<on>\s*# Plan Mode)?")
    plan_clue = b"# Plan Mode"

    def recognises(self, conversation: Conversation) -> bool:
        headers = conversation.headers
        return "x-codex-turn-metadata" in headers or headers.get("originator", "").startswith("codex")

    def identify(self, conversation: Conversation) -> Identity:
        headers = conversation.headers
        try:
            turn = msgspec.json.decode(headers.get("x-codex-turn-metadata", "{}"), type=_Metadata)
        except (msgspec.DecodeError, UnicodeError):
            turn = _Metadata()
        is_subagent = "x-openai-subagent" in headers or turn.thread_source == "subagent"
        kind = "title" if _is_adapters_title(conversation) else _kind(turn, is_subagent)
        return Identity(
            session_id=headers.get("session-id") or conversation.body.get("prompt_cache_key", str),
            kind=kind,
            thread=headers.get("thread-id", "subagent") if is_subagent else MAIN_THREAD,
            turn_id=turn.turn_id,
            detached=kind == "title",
        )

    def named_folder(self, conversation: Conversation) -> str | None:
        return conversation.text_after(b"<cwd>", b"</cwd>")

    def edits_by_tools(self, conversation: Conversation) -> bool:
        """Its newer models get their tools as an input item."""
        return True

    def paste_line(self, paste: Paste) -> str:
        goes_to_the_vendor = any(is_at_its_vendor(model.provider) for model in paste.models)
        if goes_to_the_vendor and clouds.codexs_azure(_own_config((), os.environ)):
            return clouds.instead_of_a_pasted_line(self.name, "azure")
        login = f"requires_openai_auth={json.dumps(self.uses_login(paste.models))}"
        settings = _settings(paste.url, login, "SHUNT_TOKEN" if paste.has_token else None, paste.models, {})
        return shlex.join(["codex", *_options(settings)])

    def chosen_model(self, args: Sequence[str]) -> str | None:
        overrides = (value for option, value in pairwise(args) if option in ("-c", "--config"))
        models = [value.removeprefix("model=").strip("\"'") for value in overrides if value.startswith("model=")]
        return super().chosen_model(args) or next(reversed(models), None)

    def is_headless(self, args: Sequence[str]) -> bool:
        return not {"exec", "e", "review"}.isdisjoint(args)

    def calls_no_model(self, args: Sequence[str]) -> bool:
        return super().calls_no_model(_without_overrides(args))

    def serves_editor(self, args: Sequence[str]) -> bool:
        return _without_overrides(args)[:1] == ["app-server"]

    def on_its_cloud(self, config: Config, args: Sequence[str]) -> Config:
        return clouds.for_codex(config, _own_config(args, os.environ))

    def command(self, plan: Plan) -> Command:
        config = _own_config(plan.args, plan.environ)
        gateway = _gateway(plan, config)
        if gateway:
            plan.refuse_to_bypass(self, gateway)
        # The user's trust covers this exact definition, so what varies between launches goes in the environment.
        hook = (
            f'[{{hooks=[{{type="command",command={json.dumps(own_command("hook"))},timeout={HOOK_TIMEOUT_SECONDS}}}]}}]'
        )
        credential = _TOKEN_AS_KEY if gateway else _credential(plan)
        settings = [
            *_settings(plan.url, credential, TOKEN_VARIABLE, plan.models, config),
            f"hooks.{hooks.PROMPT}={hook}",
            f"hooks.{hooks.STOP}={hook}",
        ]
        return Command([*_options(settings), *plan.args])


def _is_adapters_title(conversation: Conversation) -> bool:
    """codex-acp asks for one in an ordinary thread of its own."""
    if b'"title"' not in bytes(conversation.body.fields.get("text", b"")):
        return False
    return "".join(user_texts(conversation.tail)[-1:]).startswith("Your task is to generate a very short title")


def _kind(turn: _Metadata, is_subagent: bool) -> CallKind:
    if turn.thread_source == "thread_title":
        return "title"
    if turn.request_kind != "turn":
        return "compaction" if turn.request_kind == "compaction" else "side"
    return "subagent" if is_subagent else "main"


def _without_overrides(args: Sequence[str]) -> list[str]:
    return take_option(args, ["-c", "--config", "--enable", "--disable"])[1]


def _options(settings: list[str]) -> list[str]:
    return [arg for setting in settings for arg in ("-c", setting)]


def _settings(
    url: str, credential: str, token_variable: str | None, models: Sequence[Model], config: dict[str, Any]
) -> list[str]:
    as_openai = config.get("model_provider", "openai") == "openai" and all(
        model.provider.vendor == "openai" and "responses" in model.provider.base_urls for model in models
    )
    variables = {"X-Shunt-Token": token_variable} if token_variable else {}
    variables |= _ACCOUNT_VARIABLES if as_openai else {}
    headers = ",".join(f'"{name}"="{variable}"' for name, variable in variables.items())
    # Codex has web search, image tools, effort markers and OpenAI's compaction only with a provider of this name.
    kind = 'name="OpenAI",supports_websockets=true' if as_openai else 'name="Shunt"'
    provider = f'{kind},base_url="{url}/v1",wire_api="responses",{credential}'
    provider += f",env_http_headers={{{headers}}}" if headers else ""
    own_window = config.get("model_context_window")
    window = window_below(own_window if isinstance(own_window, int) else _USUAL_WINDOW, models)
    return [
        "model_provider=shunt",
        f"model_providers.shunt={{{provider}}}",
        *(["features.enable_request_compression=false"] if as_openai else []),
        *([f"model_context_window={window}"] if window else []),
    ]


def _own_config(args: Sequence[str], environ: Mapping[str, str]) -> dict[str, Any]:
    """The machine's config, the user's, then the profile. A file that cannot be read is Codex's to complain about."""
    home = Path(environ.get("CODEX_HOME") or Path.home() / ".codex")
    profile = take_option(args, ["--profile", "-p"])[0]
    config: dict[str, Any] = {}
    for path in [_SYSTEM_CONFIG, home / "config.toml", *([home / f"{profile}.config.toml"] if profile else [])]:
        with suppress(OSError, ValueError):
            layer = tomllib.loads(path.read_text(encoding="utf-8-sig"))
            config |= layer | {"model_providers": config.get("model_providers", {}) | layer.get("model_providers", {})}
    return config


def _gateway(plan: Plan, config: dict[str, Any]) -> str | None:
    """Whatever key Codex holds then belongs to that gateway."""
    name = config.get("model_provider", "openai")
    if name == "openai":
        url = config.get("openai_base_url") or plan.environ.get("OPENAI_BASE_URL")
    else:
        url = config.get("model_providers", {}).get(name, {}).get("base_url", name)
    return f"the provider {name} at an address of its own" if url and plan.is_gateway(str(url)) else None


def _credential(plan: Plan) -> str:
    """Codex's own login comes first, so that a subscription is never moved onto a key."""
    if plan.environ.get("CODEX_API_KEY"):
        return 'env_key="CODEX_API_KEY"'
    status = subprocess.run(
        [plan.executable, "login", "status"], env=plan.environ, stdin=subprocess.DEVNULL, capture_output=True
    )
    return "requires_openai_auth=true" if status.returncode == 0 or plan.needs_login else _TOKEN_AS_KEY
