"""Codex."""

import json
import subprocess
from collections.abc import Sequence

import msgspec

from shunt.agents import hooks
from shunt.agents.base import MAIN_THREAD, Identity
from shunt.agents.conversation import Conversation
from shunt.agents.launch import AUTO, HOOK_TIMEOUT_SECONDS, Agent, Command, Plan, own_command
from shunt.events import CallKind
from shunt.launched import TOKEN_VARIABLE


class _TurnMetadata(msgspec.Struct):
    request_kind: str = "turn"
    thread_source: str = "user"
    turn_id: str | None = None


class Codex(Agent):
    name = "codex"
    vendor = "openai"
    budget_status = 400
    tool_variables = ("CODEX_THREAD_ID", "CODEX_SANDBOX", "CODEX_SANDBOX_NETWORK_DISABLED")
    silent_hook_advice = "start `shunt run codex` once at a terminal and trust it there"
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

    def recognises(self, conversation: Conversation) -> bool:
        headers = conversation.headers
        return "x-codex-turn-metadata" in headers or headers.get("originator", "").startswith("codex")

    def identify(self, conversation: Conversation) -> Identity:
        headers = conversation.headers
        try:
            turn = msgspec.json.decode(headers.get("x-codex-turn-metadata", "{}"), type=_TurnMetadata)
        except (msgspec.DecodeError, UnicodeError):
            turn = _TurnMetadata()
        is_subagent = "x-openai-subagent" in headers or turn.thread_source == "subagent"
        kind = _kind(turn, is_subagent)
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

    def paste_line(self, url: str, has_token: bool) -> str:
        provider = _provider(url, "requires_openai_auth=true", "SHUNT_TOKEN" if has_token else None)
        return f"codex -c model_provider=shunt -c '{provider}' -m {AUTO}"

    def is_headless(self, args: Sequence[str]) -> bool:
        return not {"exec", "e", "review"}.isdisjoint(args)

    def command(self, plan: Plan) -> Command:
        # The user's trust covers this exact definition, so what varies between launches goes in the environment.
        hook = (
            f'[{{hooks=[{{type="command",command={json.dumps(own_command("hook"))},timeout={HOOK_TIMEOUT_SECONDS}}}]}}]'
        )
        settings = [
            "model_provider=shunt",
            _provider(plan.url, _credential(plan), TOKEN_VARIABLE),
            f"model_context_window={plan.context_window}",
            f"hooks.{hooks.PROMPT}={hook}",
            f"hooks.{hooks.STOP}={hook}",
            *([] if self.chosen_model(plan.args) else [f"model={AUTO}"]),
        ]
        return Command([*(arg for setting in settings for arg in ("-c", setting)), *plan.args])


def _kind(turn: _TurnMetadata, is_subagent: bool) -> CallKind:
    if turn.thread_source == "thread_title":
        return "title"
    if turn.request_kind != "turn":
        return "compaction" if turn.request_kind == "compaction" else "side"
    return "subagent" if is_subagent else "main"


def _provider(url: str, credential: str, token_variable: str | None) -> str:
    token = f',env_http_headers={{"X-Shunt-Token"="{token_variable}"}}' if token_variable else ""
    return f'model_providers.shunt={{name="Shunt",base_url="{url}/v1",wire_api="responses",{credential}{token}}}'


def _credential(plan: Plan) -> str:
    """Codex's own login comes first, so that a subscription is never moved onto a key."""
    if plan.environ.get("CODEX_API_KEY"):
        return 'env_key="CODEX_API_KEY"'
    status = subprocess.run(
        [plan.executable, "login", "status"], env=plan.environ, stdin=subprocess.DEVNULL, capture_output=True
    )
    return "requires_openai_auth=true" if status.returncode == 0 or plan.needs_login else f'env_key="{TOKEN_VARIABLE}"'
