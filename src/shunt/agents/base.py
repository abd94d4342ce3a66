"""How Shunt reads a client's requests. A plain SDK client is read by these rules; each agent refines them."""

import hashlib
import re
from collections.abc import Iterable

from msgspec import Struct

from shunt.agents.conversation import Conversation, user_texts
from shunt.events import CallKind
from shunt.wire.transcript import Entry, ToolResult

MAIN_THREAD = ""

# Chat and Responses have no error flag on a tool's result, so the head of its text has to tell.
_FAILED_TOOL = re.compile(
    r"""\A(?:error\b|file not found:|traceback \(most recent call last\)|\{\s*"error"\s*:\s*["{])"""
    r"""|(?:^process exited with code|^exit code:?|"exit_code":) ?-?[1-9]""",
    re.IGNORECASE | re.MULTILINE,
)
_HEAD_CHARS = 400
_FAILED_AT_THE_END = re.compile(r"completed with exit code [1-9]\d*>\s*\Z|\nExit Code: [1-9]\d*\nSignal: ")


class Identity(Struct, frozen=True):
    """Where a request belongs, in the agent's own terms."""

    session_id: str | None = None
    kind: CallKind = "main"
    thread: str = MAIN_THREAD
    """Tells a session's sub-agents apart."""
    turn_id: str | None = None
    detached: bool = False
    """The request serves the agent's current session but does not name it."""
    as_asked: bool = False
    """It comes from a program that the agent ran, which chose its own model."""


class News(Struct, frozen=True):
    """What a request adds to its conversation."""

    prompt: str | None = None
    """The user's new words, if there are any."""
    prompt_digest: str | None = None
    follows_abort: bool = False
    tool_errors: int = 0


class Client:
    name = "sdk"
    injected: tuple[str, ...] = ()
    """How the user messages begin that the agent wrote, and the user did not."""
    abort_marks: tuple[str, ...] = ()
    """What the agent puts in the conversation when the user interrupts or declines."""
    plan_marks: re.Pattern[str] | None = None
    """What the agent tells the model as plan mode begins or ends. The group `on` matches if it begins."""
    plan_clue = b""
    """Is in every request that has been in plan mode."""
    named_by_hooks = False
    """Its requests name no session, and its hooks do."""
    budget_status = 402
    """The HTTP status on which it stops and shows the message, without retrying."""

    def recognises(self, conversation: Conversation) -> bool:
        return True

    def identify(self, conversation: Conversation) -> Identity:
        return Identity()

    def named_folder(self, conversation: Conversation) -> str | None:
        """Where the agent says it works. That chooses among the repository's worktrees, and never a repository."""
        return None

    def edits_by_tools(self, conversation: Conversation) -> bool:
        return conversation.offers_tools

    def prompts(self, texts: Iterable[str]) -> list[str]:
        stripped = (text.strip() for text in texts)
        return [text for text in stripped if text and not text.startswith(self.injected + self.abort_marks)]

    def task(self, conversation: Conversation) -> str:
        """The user's latest prompt, however far back it lies."""
        for message in reversed(conversation):
            if not message.results or self._marks_abort(message.texts):
                for prompt in reversed(self.prompts(user_texts([message]))):
                    return prompt
        return ""

    def plan_mode(self, newest_first: Iterable[Entry]) -> bool | None:
        """None where these messages do not say."""
        if self.plan_marks is None:
            return None
        for entry in newest_first:
            own = [text for text in entry.texts if entry.speaker == "system" or text.startswith(self.injected)]
            if marks := [mark for text in own for mark in self.plan_marks.finditer(text)]:
                return marks[-1]["on"] is not None
        return None

    def opening_digest(self, conversation: Conversation) -> str:
        system = [text for text in conversation.system if not text.startswith("x-anthropic-billing-header")]
        return digest(*system, *user_texts(conversation.opening))

    def news(self, conversation: Conversation, identity: Identity) -> News:
        texts = user_texts(conversation.tail)
        results = [result for message in conversation.tail for result in message.results]
        declined = [result for result in results if self._marks_abort([result.text[:200], result.text[-200:]])]
        aborted = bool(declined) or self._marks_abort(text[:200] for text in texts)
        errors = sum(_failed(result) for result in results if result not in declined)
        prompts = self.prompts(texts)
        # Text beside tool results is the agent's own, unless the user broke in or the agent numbers its turns.
        if not prompts or (results and not aborted and identity.turn_id is None):
            return News(tool_errors=errors)
        key = digest(identity.turn_id) if identity.turn_id else digest(str(len(conversation)), prompts[-1])
        return News(prompts[-1], key, aborted, errors)

    def _marks_abort(self, texts: Iterable[str]) -> bool:
        return any(line.startswith(self.abort_marks) for text in texts for line in text.splitlines())


def digest(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:24]


def _failed(result: ToolResult) -> bool:
    if result.is_error is not None:
        return result.is_error
    return bool(_FAILED_TOOL.search(result.text[:_HEAD_CHARS]) or _FAILED_AT_THE_END.search(result.text[-100:]))
