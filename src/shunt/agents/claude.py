"""Claude Code."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from shunt.agents import hooks
from shunt.agents.base import MAIN_THREAD, Identity
from shunt.agents.conversation import Conversation, user_texts
from shunt.agents.launch import AUTO, HOOK_TIMEOUT_SECONDS, Agent, Command, Plan, own_command, take_option
from shunt.errors import BadInput
from shunt.events import CallKind

_KINDS: dict[str, CallKind] = {
    "main": "main",
    "subagent": "subagent",
    "workflow": "subagent",
    "compaction": "compaction",
}
_KEY_VARIABLES = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")
_CLOUD_VARIABLES = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")


class Claude(Agent):
    name = "claude"
    vendor = "anthropic"
    model_options = ("--model",)
    tool_variables = ("CLAUDECODE",)
    silent_hook_advice = "check that `disableAllHooks` is not set"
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
        "Base directory for this skill:",
        "Tool loaded.",
    )
    abort_marks = ("[Request interrupted by user", "The user doesn't want to proceed with this tool use")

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

    def paste_line(self, url: str, has_token: bool) -> str:
        token = 'ANTHROPIC_CUSTOM_HEADERS="X-Shunt-Token: $SHUNT_TOKEN" ' if has_token else ""
        return f"ANTHROPIC_BASE_URL={url} {token}CLAUDE_CODE_GATEWAY_HINT_HEADERS=1 claude"

    def is_headless(self, args: Sequence[str]) -> bool:
        return "-p" in args or "--print" in args

    def command(self, plan: Plan) -> Command:
        given, args = take_option(plan.args, ["--settings"])
        settings = _given_settings(given)
        layers = [*map(_saved_settings, _settings_files(plan.environ)), settings]
        # The settings' variables win over the process's, so ours have to be settings too.
        env = {**plan.environ, **{name: value for layer in layers for name, value in layer.get("env", {}).items()}}
        settings["env"] = settings.get("env", {}) | _proxy_variables(plan, env)
        if not _has_anthropic_login(env, layers) and (not plan.needs_login or _uses_another_gateway(env)):
            settings["env"] |= {"ANTHROPIC_AUTH_TOKEN": plan.token, "ANTHROPIC_API_KEY": ""}
        hook = {
            "type": "http",
            "url": f"{plan.url}/hook",
            "headers": {"X-Shunt-Token": plan.token},
            "timeout": HOOK_TIMEOUT_SECONDS,
        }
        for event in (hooks.PROMPT, hooks.STOP):
            settings.setdefault("hooks", {}).setdefault(event, []).append({"hooks": [hook]})
        if not any("statusLine" in layer for layer in layers):
            status = own_command("status", "--stdin")
            settings["statusLine"] = {"type": "command", "command": status, "refreshInterval": 3}
        model = [] if self.chosen_model(args) else ["--model", AUTO]
        # A file, because a command line would show the token to every user of the machine.
        return Command(["--settings", plan.write("settings.json", settings), *model, *args])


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


def _proxy_variables(plan: Plan, env: Mapping[str, str]) -> dict[str, str]:
    own_headers = [] if _uses_another_gateway(env) else env.get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines()
    return {
        "ANTHROPIC_BASE_URL": plan.url,
        "ANTHROPIC_CUSTOM_HEADERS": "\n".join([*own_headers, f"X-Shunt-Token: {plan.token}"]),
        "CLAUDE_CODE_GATEWAY_HINT_HEADERS": "1",
        "CLAUDE_CODE_MAX_CONTEXT_TOKENS": str(plan.context_window),
        **{name: "" for name in _CLOUD_VARIABLES if name in env},
    }


def _uses_another_gateway(env: Mapping[str, str]) -> bool:
    """Its key then belongs to that gateway, and must not reach Anthropic."""
    return (env.get("ANTHROPIC_BASE_URL") or "https://api.anthropic.com").rstrip("/") != "https://api.anthropic.com"


def _has_anthropic_login(env: Mapping[str, str], layers: list[dict[str, Any]]) -> bool:
    has_key = any(map(env.get, _KEY_VARIABLES)) or any("apiKeyHelper" in layer for layer in layers)
    if has_key:
        return not _uses_another_gateway(env)
    account = _saved_settings(Path(env.get("CLAUDE_CONFIG_DIR") or Path.home()) / ".claude.json")
    return "oauthAccount" in account or "primaryApiKey" in account or (_home(env) / ".credentials.json").exists()


def _home(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")


def _settings_files(environ: Mapping[str, str]) -> list[Path]:
    return [_home(environ) / "settings.json", Path(".claude/settings.json"), Path(".claude/settings.local.json")]


def _saved_settings(path: Path) -> dict[str, Any]:
    """A file that cannot be read is Claude Code's to complain about."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError):
        return {}


def _given_settings(given: str | None) -> dict[str, Any]:
    if given is None:
        return {}
    try:
        return dict(json.loads(given if given.lstrip().startswith("{") else Path(given).read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise BadInput(f"Cannot read the value of --settings: {error}. Give a JSON object or its file.") from None
