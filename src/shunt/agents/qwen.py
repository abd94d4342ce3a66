"""Qwen Code."""

import re
import sys
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from shunt.agents import hooks
from shunt.agents.base import Identity, digest
from shunt.agents.conversation import Conversation, user_texts
from shunt.agents.launch import (
    ACP_FOLDER_REQUESTS,
    AUTO,
    Agent,
    Command,
    Paste,
    Plan,
    part,
    read_settings,
    smallest_window,
    take_option,
    with_own_hooks,
)
from shunt.errors import BadInput
from shunt.events import CallKind
from shunt.launched import TOKEN_VARIABLE

_SESSION_HEADER = "x-shunt-agent-session"
_SYSTEM_SETTINGS = "QWEN_CODE_SYSTEM_SETTINGS_PATH"
_SYSTEM_DEFAULTS = "QWEN_CODE_SYSTEM_DEFAULTS_PATH"
_SYSTEM_FOLDERS = {"darwin": "/Library/Application Support/QwenCode", "win32": "C:/ProgramData/qwen-code"}
_SWITCHES = ("-y", "--yolo", "-d", "--debug", "-c", "--continue", "--fork-session", "--bare", "--safe-mode")
"""The usual options that take no value."""
_ASIDES = ("[SUGGESTION MODE", "You are now acting as the managed memory extraction subagent")
_SUBAGENT_RULE = "\n - You operate in non-interactive mode: do not ask the user questions"


class Qwen(Agent):
    name = "qwen"
    tool_variables = ("QWEN_CODE_SESSION_ID",)
    silent_hook_advice = "check for `disableAllHooks`, --bare and --safe-mode"
    housekeeping = ("-v", "extensions", "hooks", "mcp", "update")
    folder_requests = ACP_FOLDER_REQUESTS
    injected = (hooks.FEEDBACK, "<system-reminder>", "<qwen:", "<task-notification>", "<state_snapshot>")
    abort_marks = ("[Operation Cancelled]", "Tool call cancelled by user", "Tool execution cancelled by user")

    def recognises(self, conversation: Conversation) -> bool:
        return conversation.headers.get("user-agent", "").startswith("QwenCode/")

    def identify(self, conversation: Conversation) -> Identity:
        session_id, kind = conversation.headers.get(_SESSION_HEADER), _kind(conversation)
        if kind == "subagent":
            return Identity(session_id, kind, digest(*user_texts(conversation.opening)), detached=not session_id)
        return Identity(session_id, kind, detached=kind != "main" and not session_id)

    def named_folder(self, conversation: Conversation) -> str | None:
        return conversation.text_after(b"I'm currently working in the directory: ", b"\\n")

    def hook_payload(self, answer: hooks.Answer) -> dict[str, object]:
        return answer.marked().payload()

    def paste_line(self, paste: Paste) -> str:
        return f"OPENAI_BASE_URL={paste.url}/v1 OPENAI_API_KEY={paste.key} qwen --auth-type openai --model {AUTO}"

    def is_headless(self, args: Sequence[str]) -> bool:
        """An argument that is neither an option nor its value is the prompt."""
        rest = ["", *(arg for arg in args if arg not in _SWITCHES and not re.match(r"--[\w-]+=", arg))]
        has_bare_prompt = any(not (arg.startswith("-") or before.startswith("-")) for before, arg in pairwise(rest))
        return has_bare_prompt or take_option(args, ["--prompt", "-p"])[0] is not None

    def serves_editor(self, args: Sequence[str]) -> bool:
        return "--acp" in args

    def command(self, plan: Plan) -> Command:
        folder = Path(_SYSTEM_FOLDERS.get(sys.platform, "/etc/qwen-code"))
        path = Path(plan.environ.get(_SYSTEM_SETTINGS) or folder / "settings.json")
        defaults = plan.environ.get(_SYSTEM_DEFAULTS) or str(path.with_name("system-defaults.json"))
        system = _system_settings(path)
        home = Path(plan.environ.get("QWEN_HOME") or Path.home() / ".qwen")
        layers = [*map(read_settings, [Path(defaults), home / "settings.json", Path(".qwen/settings.json")]), system]
        url, args = take_option(plan.args, ["--openai-base-url"])
        if any(
            plan.is_gateway(each) for each in (url, plan.environ.get("OPENAI_BASE_URL"), *_addresses(layers)) if each
        ):
            plan.refuse_to_bypass(self, "a provider of its own")
        saved = next((name for layer in reversed(layers) if (name := part(layer, "model").get("name"))), AUTO)
        model = self.chosen_model(args) or plan.environ.get("OPENAI_MODEL") or str(saved)
        generation = {
            "contextWindowSize": smallest_window(plan.models),
            "customHeaders": {_SESSION_HEADER: "${session_id}"},
        }
        provider = {"id": model, "baseUrl": f"{plan.url}/v1", "envKey": TOKEN_VARIABLE, "generationConfig": generation}
        # Only the system's settings outrank a user's providers, so Qwen Code gets a copy of them with ours added.
        settings = system | {
            "modelProviders": {"openai": [provider]},
            "outboundCorrelation": part(system, "outboundCorrelation") | {"allowDynamicHeaderValues": True},
            "hooks": with_own_hooks(part(system, "hooks")),
        }
        args = take_option(args, ["--auth-type", "--openai-api-key", *self.model_options])[1]
        return Command(
            ["--auth-type", "openai", "--model", model, *args],
            {_SYSTEM_SETTINGS: plan.write("settings.json", settings), _SYSTEM_DEFAULTS: defaults},
        )


def _kind(conversation: Conversation) -> CallKind:
    system = "".join(conversation.system)
    # To reuse the cache, it often puts a helper's instructions at the end of the conversation.
    instructions = [system, *user_texts(conversation.tail)]
    if any(text.startswith("You are the component that summarizes a conversation") for text in instructions):
        return "compaction"
    is_forced = conversation.body.get("tool_choice") not in (None, "auto")
    if is_forced or not conversation.offers_tools or any(text.startswith(_ASIDES) for text in instructions):
        return "side"
    return "subagent" if _SUBAGENT_RULE in system else "main"


def _system_settings(path: Path) -> dict[str, Any]:
    settings = read_settings(path)
    if not settings and path.exists() and re.search(rb"\w", path.read_bytes()):
        raise BadInput(f"Cannot read {path} as a JSON object, and its settings must stay in force. Correct it.")
    return settings


def _addresses(layers: list[dict[str, Any]]) -> Iterator[str]:
    for layer in layers:
        lists = (each for each in part(layer, "modelProviders").values() if isinstance(each, list))
        entries = [part(part(layer, "security"), "auth"), *(entry for each in lists for entry in each)]
        yield from (str(entry.get("baseUrl", "")) for entry in entries if isinstance(entry, dict))
