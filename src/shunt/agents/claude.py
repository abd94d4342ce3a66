"""Claude Code."""

import json
import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from shunt.agents import clouds
from shunt.agents.base import MAIN_THREAD, Identity
from shunt.agents.conversation import Conversation, user_texts
from shunt.agents.launch import (
    AUTO,
    PIN,
    Agent,
    Command,
    Paste,
    Plan,
    own_command,
    part,
    past_any_proxy,
    read_settings,
    take_option,
    window_below,
    with_own_hooks,
)
from shunt.config.load import Config
from shunt.errors import BadInput, ShuntError
from shunt.events import CallKind
from shunt.pool import Model

_KINDS: dict[str, CallKind] = {
    "main": "main",
    "subagent": "subagent",
    "workflow": "subagent",
    "compaction": "compaction",
}
KEY_VARIABLES = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")
_CLOUDS = ("BEDROCK", "MANTLE", "ANTHROPIC_AWS", "VERTEX", "ANTHROPIC_GOOGLE_CLOUD", "FOUNDRY", "GATEWAY")
_DETOURS = (*(f"CLAUDE_CODE_USE_{cloud}" for cloud in _CLOUDS), "ANTHROPIC_UNIX_SOCKET")
"""Each takes Claude Code's requests elsewhere than a plain call to ANTHROPIC_BASE_URL."""
_REPOSITORY_FILES = (Path(".claude/settings.json"), Path(".claude/settings.local.json"))
_MANAGED_FOLDERS = {"darwin": "/Library/Application Support/ClaudeCode", "win32": "C:/Program Files/ClaudeCode"}
_COMPACTION_VARIABLE = "CLAUDE_CODE_AUTO_COMPACT_WINDOW"
_USUAL_COMPACTION = 400_000
"""The window that Claude Code compacts for on its default model."""
_LEAST_COMPACTION = 100_000


class Claude(Agent):
    name = "claude"
    vendor = "anthropic"
    model_options = ("--model",)
    tool_variables = ("CLAUDECODE",)
    silent_hook_advice = "check for `disableAllHooks`, `allowManagedHooksOnly`, --bare and --safe-mode"
    resume_argument = "--resume"
    housekeeping = ("-v", "auth", "doctor", "install", "mcp", "plugin", "plugins", "setup-token", "update", "upgrade")
    adapters = ("claude-agent-acp",)
    adapter_variable = "CLAUDE_CODE_EXECUTABLE"
    injected = (
        "<system-reminder>",
        "<local-command-",
        "<command-name>",
        "<command-message>",
        "<bash-",
        "<task-notification>",
        "Stop hook feedback:",
        "This session is being continued from a previous conversation",
        "CRITICAL: Respond with TEXT ONLY",
        "Tool loaded.",
    )
    abort_marks = ("[Request interrupted by user", "The user doesn't want to proceed with this tool use")
    plan_marks = re.compile(r"^(?:(?P<on>Plan mode (?:is|still) active[. ])|## Exited Plan Mode$)", re.MULTILINE)
    plan_clue = b"Plan mode is active"

    def recognises(self, conversation: Conversation) -> bool:
        headers = conversation.headers
        return "x-claude-code-session-id" in headers or headers.get("user-agent", "").startswith("claude-cli/")

    def identify(self, conversation: Conversation) -> Identity:
        headers = conversation.headers
        return Identity(
            session_id=headers.get("x-claude-code-session-id") or _session_in_metadata(conversation),
            kind=_kind(conversation),
            thread=headers.get("x-claude-code-agent-id", MAIN_THREAD),
            turn_id=headers.get("x-claude-code-prompt-id"),
        )

    def named_folder(self, conversation: Conversation) -> str | None:
        return conversation.text_after(b"Primary working directory: ", b"\\n")

    def refusal(self, conversation: Conversation) -> ShuntError | None:
        """`/model NAME` tries the name on one token, and saves it to the user's settings if that works."""
        name = conversation.body.get("model", str) or ""
        if conversation.body.get("max_tokens") != 1 or not (name == AUTO or name.startswith(PIN)):
            return None
        remedy = "type `shunt auto` as a prompt" if name == AUTO else f"type /model {name.removeprefix(PIN)}"
        return BadInput(f"Claude Code would save {name} as your model, and then fail without Shunt. Instead, {remedy}.")

    def paste_line(self, paste: Paste) -> str:
        # In a cloud's mode it would pass Shunt by.
        if kind := clouds.claudes_cloud(_own_settings({})):
            return clouds.instead_of_a_pasted_line(self.name, kind)
        variables = _shunt_variables(paste.url, paste.models, _USUAL_COMPACTION)
        if not self.uses_login(paste.models):
            variables["ANTHROPIC_AUTH_TOKEN"] = paste.key
        elif paste.has_token:
            variables["ANTHROPIC_CUSTOM_HEADERS"] = '"X-Shunt-Token: $SHUNT_TOKEN"'
        return " ".join(f"{name}={value}" for name, value in variables.items()) + " claude"

    def is_headless(self, args: Sequence[str]) -> bool:
        return "-p" in args or "--print" in args

    def serves_editor(self, args: Sequence[str]) -> bool:
        return take_option(args, ["--input-format"])[0] == "stream-json" and not self.is_headless(args)

    def on_its_cloud(self, config: Config, args: Sequence[str]) -> Config:
        own = _own_settings(_given_settings(take_option(args, ["--settings"])[0]))
        return clouds.for_claude(config, own, {str(path): read_settings(path) for path in _REPOSITORY_FILES})

    def command(self, plan: Plan) -> Command:
        given, args = take_option(plan.args, ["--settings"])
        if plan.read_line and "settings" in (take_option(args, ["--initialize-fields"])[0] or "").split(","):
            # The editor sends its settings in its first message, and Claude Code then takes none from an option.
            message = _opening_message(plan.read_line())
            command = self._add_settings(plan, message["request"]["settings"])
            return replace(command, args=list(plan.args), first_line=json.dumps(message).encode() + b"\n")
        settings = _given_settings(given)
        command = self._add_settings(plan, settings)
        # A file, because a command line would show the token to every user of the machine.
        return replace(command, args=["--settings", plan.write("settings.json", settings), *args])

    def _add_settings(self, plan: Plan, settings: dict[str, Any]) -> Command:
        """Puts Shunt's into `settings`, and gives the command but for its arguments."""
        managed = {path: read_settings(path) for path in _managed_files()}
        for_cloud = clouds.claude_variables(plan)
        _refuse_managed_address(managed, for_cloud)
        layers = [*map(read_settings, _settings_files(plan.environ)), settings, *managed.values()]
        # The settings' variables win over the process's, so ours have to be settings too.
        env = {**plan.environ, **{name: str(value) for layer in layers for name, value in part(layer, "env").items()}}
        gateway = _gateway(plan, env)
        if gateway and not for_cloud:
            plan.refuse_to_bypass(self, gateway)
        ours = _proxy_variables(plan, env, layers, keep_headers=bool(for_cloud) or not gateway) | for_cloud
        if gateway or not (plan.needs_login or _has_login(env, layers)):
            ours |= {"ANTHROPIC_AUTH_TOKEN": plan.token, "ANTHROPIC_API_KEY": ""}
        settings["env"] = part(settings, "env") | ours
        has_status_line = not (plan.read_line or any("statusLine" in layer for layer in layers))
        if has_status_line:
            status = own_command("status", "--stdin")
            settings["statusLine"] = {"type": "command", "command": status, "refreshInterval": 3}
        settings["hooks"] = with_own_hooks(settings.get("hooks"))
        # An editor can replace the settings' variables later, or have them ignored, so the process gets ours too.
        return Command([], ours, has_status_line=has_status_line, warnings=_hook_warnings(layers, managed.values()))


def _kind(conversation: Conversation) -> CallKind:
    hint = conversation.headers.get("x-claude-code-request-class")
    if hint in _KINDS:
        return _KINDS[hint]
    body = conversation.body
    if not conversation.offers_tools and b'"title"' in bytes(body.fields.get("output_config", b"")):
        return "title"
    last_text = "".join(user_texts(conversation.tail)[-1:])
    if last_text.startswith("CRITICAL: Respond with TEXT ONLY"):
        return "compaction"
    if hint or last_text.startswith(("Perform a web search for the query:", "[SUGGESTION MODE")):
        return "side"
    if body.get("max_tokens") == 1:
        return "side"
    return "subagent" if "x-claude-code-agent-id" in conversation.headers else "main"


def _session_in_metadata(conversation: Conversation) -> str | None:
    try:
        return str(json.loads(conversation.body.get("metadata")["user_id"])["session_id"])
    except (TypeError, KeyError, ValueError):
        return None


def _shunt_variables(url: str, models: Sequence[Model], own_window: int) -> dict[str, str]:
    variables = {"ANTHROPIC_BASE_URL": url, "CLAUDE_CODE_GATEWAY_HINT_HEADERS": "1"}
    if window := window_below(own_window, models):
        # The first counts only for a model name that Claude Code does not know.
        variables |= dict.fromkeys(["CLAUDE_CODE_MAX_CONTEXT_TOKENS", _COMPACTION_VARIABLE], str(window))
        if window < _LEAST_COMPACTION:
            variables["CLAUDE_AUTOCOMPACT_PCT_OVERRIDE"] = str(max(100 * window // _LEAST_COMPACTION, 1))
    return variables


def _own_compaction(env: Mapping[str, str], layers: list[dict[str, Any]]) -> int:
    given = [env.get(_COMPACTION_VARIABLE), *(layer.get("autoCompactWindow") for layer in reversed(layers))]
    return next((int(size) for size in map(str, given) if size.isdecimal()), _USUAL_COMPACTION)


def _proxy_variables(
    plan: Plan, env: Mapping[str, str], layers: list[dict[str, Any]], *, keep_headers: bool
) -> dict[str, str]:
    own_headers = env.get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines() if keep_headers else []
    return {
        **_shunt_variables(plan.url, plan.models, _own_compaction(env, layers)),
        **past_any_proxy(env),
        **{name: "" for name in _DETOURS if name in env},
        "ANTHROPIC_CUSTOM_HEADERS": "\n".join([*own_headers, f"X-Shunt-Token: {plan.token}"]),
    }


def _gateway(plan: Plan, env: Mapping[str, str]) -> str | None:
    """Whatever key Claude Code holds then belongs to that gateway."""
    if (url := env.get("ANTHROPIC_BASE_URL")) and plan.is_gateway(url):
        return "a gateway by ANTHROPIC_BASE_URL"
    return next((f"another provider by {name}" for name in _DETOURS if _is_on(env.get(name))), None)


def _is_on(value: object) -> bool:
    return str(value or "").lower() not in ("", "0", "false", "no", "off")


def _refuse_managed_address(managed: Mapping[Path, dict[str, Any]], for_cloud: Mapping[str, str]) -> None:
    addresses = [name for name in for_cloud if name.endswith(("_BASE_URL", "_RESOURCE"))] or ["ANTHROPIC_BASE_URL"]
    for path, layer in managed.items():
        for name in (*addresses, *_DETOURS):
            if _is_on(part(layer, "env").get(name)) and for_cloud.get(name) != "1":
                raise BadInput(
                    f"{path} sets {name}, which overrides Shunt's address, so no request would reach Shunt. "
                    "Ask your administrator, or run claude without Shunt."
                )


def _hook_warnings(layers: list[dict[str, Any]], managed: Iterable[dict[str, Any]]) -> list[str]:
    """Shunt leaves these settings alone: undoing one would also let in the hooks that it is meant to keep out."""
    for name, among in (("disableAllHooks", layers), ("allowManagedHooksOnly", list(managed))):
        if next((layer[name] for layer in reversed(among) if name in layer), False):
            return [f"Shunt can verify but not rescue here: `{name}` is on in Claude Code's settings."]
    return []


def _has_login(env: Mapping[str, str], layers: list[dict[str, Any]]) -> bool:
    if any(map(env.get, KEY_VARIABLES)) or any("apiKeyHelper" in layer for layer in layers):
        return True
    account = read_settings(Path(env.get("CLAUDE_CONFIG_DIR") or Path.home()) / ".claude.json")
    saved = account | read_settings(_home(env) / ".credentials.json")
    return not {"oauthAccount", "primaryApiKey", "claudeAiOauth"}.isdisjoint(saved)


def _home(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")


def _settings_files(environ: Mapping[str, str]) -> list[Path]:
    return [_home(environ) / "settings.json", *_REPOSITORY_FILES]


def _own_settings(given: dict[str, Any]) -> list[dict[str, Any]]:
    """All but the repository's, weakest first."""
    return [read_settings(_home(os.environ) / "settings.json"), given, *map(read_settings, _managed_files())]


def _managed_files() -> list[Path]:
    """Those that are files: an administrator can also use a server, the registry or a device profile."""
    folder = Path(_MANAGED_FOLDERS.get(sys.platform, "/etc/claude-code"))
    return [folder / "managed-settings.json", *sorted(folder.glob("managed-settings.d/[!.]*.json"))]


def _opening_message(line: bytes) -> dict[str, Any]:
    try:
        message = dict(json.loads(line))
        message["request"]["settings"] = dict(message["request"]["settings"])
    except (KeyError, TypeError, ValueError):
        raise BadInput(
            "With --initialize-fields=settings, the first input must be an `initialize` with them."
        ) from None
    return message


def _given_settings(given: str | None) -> dict[str, Any]:
    if given is None:
        return {}
    try:
        return dict(json.loads(given if given.lstrip().startswith("{") else Path(given).read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise BadInput(f"Cannot read the value of --settings: {error}. Give a JSON object or its file.") from None
