"""What Anthropic's Messages API refuses."""

import re
from collections.abc import Collection
from typing import NoReturn

from shunt.demo.provider import prompt
from shunt.demo.provider.policy import CLAUDE_EFFORTS
from shunt.demo.provider.prompt import Json
from shunt.demo.provider.refusal import refuse
from shunt.demo.provider.rules.common import OPEN, Rules, Shape

PROMPT_FIELDS = "system tools tool_choice thinking output_config cache_control context_management mcp_servers speed"
REQUEST = Shape(
    "model messages max_tokens",
    f"{PROMPT_FIELDS} stream metadata stop_sequences temperature top_p top_k container diagnostics inference_geo "
    "service_tier safeguards compaction fallbacks fallback_credit_token",
)
ROLES = {"user": Shape("content"), "assistant": Shape("content"), "system": Shape("content", "output_config clear_at")}
TEXT = {"text": Shape("text", "cache_control citations")}
MEDIA = {
    **TEXT,
    "image": Shape("source", "cache_control"),
    "document": Shape("source", "cache_control citations context title"),
    "search_result": OPEN,
}
SERVER_TOOLS = ("web_search", "web_fetch", "code_execution", "bash_code_execution", "tool_search", "mcp")
BLOCKS = {
    "system": {**TEXT, "tool_addition": OPEN, "tool_removal": OPEN},
    "user": {**MEDIA, "tool_result": Shape("tool_use_id", "content is_error cache_control"), "container_upload": OPEN},
    "assistant": {
        **TEXT,
        "thinking": Shape("thinking signature"),
        "redacted_thinking": Shape("data"),
        "tool_use": Shape("id name input", "cache_control caller toolset_name"),
        **dict.fromkeys(("server_tool_use", "mcp_tool_use", "compaction"), OPEN),
        **{f"{tool}_tool_result": OPEN for tool in SERVER_TOOLS},
    },
    "tool_result": {**MEDIA, "tool_reference": Shape("tool_name", "cache_control")},
}
SOURCES = {
    "base64": Shape("media_type data"),
    "url": Shape("url"),
    "file": Shape("file_id"),
    "text": Shape("media_type data"),
    "content": Shape("content"),
}
TOOL = Shape(
    "name input_schema",
    "type description cache_control defer_loading strict input_examples allowed_callers eager_input_streaming",
)
TOOL_CHOICES = {
    "auto": Shape("", "disable_parallel_tool_use"),
    "any": Shape("", "disable_parallel_tool_use"),
    "tool": Shape("name", "disable_parallel_tool_use"),
    "none": Shape(""),
}
THINKING = {
    "adaptive": Shape("", "display block_binding"),
    "enabled": Shape("budget_tokens", "display block_binding"),
    "disabled": Shape(""),
    "between_tools": OPEN,
}
BETAS = {
    "context_management": ("context-management-", "compact-"),
    "mcp_servers": ("mcp-client-",),
    "safeguards": ("dangerous-tool-use-",),
    "block_binding": ("thinking-binding-controls-",),
    "output_config": ("per-turn-control-", "mid-conversation-output-config-"),
}
TYPE_NAMES = {str: "string", int: "integer", list: "list", dict: "dictionary", bool: "boolean"}
IMAGE_MEDIA_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
TOOL_NAME = "^[a-zA-Z0-9_-]{1,128}$"
TOOL_ID = "^[a-zA-Z0-9_-]+$"
MAX_CACHE_MARKERS = 4
MIN_THINKING_BUDGET = 1024


class AnthropicRules(Rules):
    """Anthropic's wording."""

    def missing(self, path: str) -> NoReturn:
        refuse(f"{path}: Field required")

    def unknown(self, path: str) -> NoReturn:
        refuse(f"{path}: Extra inputs are not permitted")

    def wrong_type(self, path: str, expected: type) -> NoReturn:
        refuse(f"{path}: Input should be a valid {TYPE_NAMES[expected]}")

    def wrong_value(self, path: str, value: object, allowed: Collection[str]) -> NoReturn:
        refuse(f"{path}: Input {value!r} does not match any of the expected values: {', '.join(map(repr, allowed))}")

    def element(self, path: str, index: int) -> str:
        return f"{path}.{index}"

    def matching(self, value: object, path: str, pattern: str) -> None:
        if not re.fullmatch(pattern, self.typed(value, path, str)):
            refuse(f"{path}: String should match pattern '{pattern}'")

    def needs_beta(self, owner: Json, path: str, name: str) -> None:
        betas = [beta.strip() for beta in self.headers.get("anthropic-beta", "").split(",")]
        if name in owner and not any(beta.startswith(BETAS[name]) for beta in betas):
            self.unknown(f"{path}.{name}".lstrip("."))


class CountingRules(AnthropicRules):
    """The rules about the prompt, which are all that count_tokens has."""

    request = Shape("model messages", PROMPT_FIELDS)

    def check(self) -> None:
        self._headers()
        self.shaped(self.body, "", self.request)
        for name in ("context_management", "mcp_servers", "safeguards"):
            self.needs_beta(self.body, "", name)
        self._tools()
        self._tool_choice()
        self._thinking()
        self._output_config(self.body.get("output_config") or {}, "output_config")
        if not isinstance(self.body.get("system"), str):
            self._content(self.body.get("system"), "system", "system")
        self._messages()
        self._pairs()
        self._cache_markers()

    @property
    def thinking(self) -> Json:
        return self.body.get("thinking") or {"type": "disabled"}

    def _headers(self) -> None:
        offered = {self.headers.get("x-api-key"), self.bearer} - {None}
        if self.policy.key and offered != {self.policy.key}:
            refuse("invalid x-api-key" if offered else "x-api-key header is required", status=401)
        if "anthropic-version" not in self.headers:
            refuse("anthropic-version: header is required")

    def _tools(self) -> None:
        names = set()
        for path, tool in self.each(self.body.get("tools"), "tools"):
            if not self.traits.tools:
                refuse(f"{self.model} does not support tools.")
            if tool.get("type") in (None, "custom"):
                self._custom_tool(tool, f"{path}.custom")
            elif not re.search(r"_\d{8}$|^mcp_toolset$|^tool_search_tool_", tool["type"]):
                refuse(f"{path}: Input tag '{tool['type']}' found using 'type' does not match any of the expected tags")
            if tool.get("name", path) in names:
                refuse("tools: Tool names must be unique.")
            names.add(tool.get("name", path))

    def _custom_tool(self, tool: Json, path: str) -> None:
        self.shaped(tool, path, TOOL)
        self.matching(tool["name"], f"{path}.name", TOOL_NAME)
        self.typed(tool.get("description", ""), f"{path}.description", str)
        self.tagged(tool["input_schema"], f"{path}.input_schema", {"object": OPEN})
        if tool["input_schema"].keys() & {"oneOf", "allOf", "anyOf"}:
            refuse(f"{path}.input_schema: input_schema does not support oneOf, allOf, or anyOf at the top level")

    def _tool_choice(self) -> None:
        if (choice := self.body.get("tool_choice")) is None:
            return
        self.tagged(choice, "tool_choice", TOOL_CHOICES)
        if choice["type"] not in ("any", "tool"):
            return
        names = [tool["name"] for tool in prompt.tools(self.body)]
        if not names:
            refuse("tool_choice may only force tool use while providing tools")
        if choice.get("name", names[0]) not in names:
            refuse(f"Tool '{choice['name']}' not found in provided tools")
        if not self.traits.forced_tool_choice:
            refuse('tool_choice: type "tool" and "any" are not supported for this model.')
        if self.thinking.get("type") == "enabled":
            refuse("Thinking may not be enabled when tool_choice forces tool use.")

    def _thinking(self) -> None:
        thinking = self.thinking
        self.tagged(thinking, "thinking", THINKING)
        self.needs_beta(thinking, "thinking", "block_binding")
        if self.body.get("thinking") and thinking["type"] not in self.traits.thinking:
            refuse(f'"thinking.type.{thinking["type"]}" is not supported for this model.')
        path = "thinking.enabled.budget_tokens"
        if self.typed(thinking.get("budget_tokens", MIN_THINKING_BUDGET), path, int) < MIN_THINKING_BUDGET:
            refuse(f"{path}: Input should be greater than or equal to {MIN_THINKING_BUDGET}")
        edits = prompt.objects((self.body.get("context_management") or {}).get("edits"))
        for kind in (edit["type"] for edit in edits if edit["type"].startswith("clear_thinking")):
            if thinking["type"] == "disabled":
                refuse(f"`{kind}` strategy requires `thinking` to be enabled or adaptive")

    def _output_config(self, config: Json, path: str) -> None:
        self.shaped(config, path, Shape("", "effort format task_budget"))
        if config.get("format") is not None:
            self.tagged(config["format"], f"{path}.format", {"json_schema": Shape("schema")})
        if (effort := config.get("effort")) is None:
            return
        self.one_of(effort, f"{path}.effort", CLAUDE_EFFORTS)
        if not self.traits.efforts:
            refuse("This model does not support the effort parameter.")
        if effort not in self.traits.efforts:
            supported = ", ".join(self.traits.efforts)
            refuse(f"This model does not support effort level '{effort}'. Supported levels: {supported}.")

    def _messages(self) -> None:
        messages = list(self.each(self.body["messages"], "messages"))
        if not messages:
            refuse("messages: at least one message is required")
        for path, message in messages:
            if message.get("role") == "system" and not self.traits.system_messages:
                refuse(
                    'messages: Unexpected role "system". The Messages API accepts a top-level `system` parameter, '
                    'not "system" as an input message role.'
                )
            self.tagged(message, path, ROLES, tag="role")
            self.needs_beta(message, path, "output_config")
            self._output_config(message.get("output_config") or {}, f"{path}.output_config")
            is_prefill = message["role"] == "assistant" and path == messages[-1][0]
            if is_prefill and not self.traits.prefill:
                refuse(
                    "This model does not support assistant message prefill. "
                    "The conversation must end with a user message."
                )
            if not (message["content"] or is_prefill or message.get("output_config")):
                refuse(
                    f"{path}: all messages must have non-empty content except for the optional final assistant message"
                )
            self._content(message["content"], f"{path}.content", message["role"])

    def _content(self, content: object, path: str, holder: str) -> None:
        if isinstance(content, str):
            content = prompt.blocks(content) if content.strip() or (content and holder != "tool_result") else []
        for block_path, block in self.each(content, path):
            self.tagged(block, block_path, BLOCKS[holder])
            self._block(block, block_path)

    def _block(self, block: Json, path: str) -> None:
        match block["type"]:
            case "text" if not self.typed(block["text"], f"{path}.text", str):
                refuse(f"{path}: text content blocks must be non-empty")
            case "text" if block["text"].isspace():
                refuse(f"{path}: text content blocks must contain non-whitespace text")
            case "image" if not self.traits.vision:
                refuse(f"{path}: {self.model} does not support image input.")
            case "image" | "document":
                self.tagged(block["source"], f"{path}.source", SOURCES)
                if block["source"]["type"] == "base64":
                    allowed = IMAGE_MEDIA_TYPES if block["type"] == "image" else ("application/pdf",)
                    self.one_of(block["source"]["media_type"], f"{path}.source.media_type", allowed)
            case "thinking" if not self.policy.has_sealed(block["signature"], self.model, block["thinking"]):
                refuse(f"{path}: Invalid `signature` in `thinking` block")
            case "redacted_thinking" if not self.policy.has_sealed(block["data"], self.model):
                refuse(f"{path}: Invalid `data` in `redacted_thinking` block")
            case "tool_use":
                self.matching(block["id"], f"{path}.tool_use.id", TOOL_ID)
                self.typed(block["input"], f"{path}.tool_use.input", dict)
            case "tool_result":
                self.matching(block["tool_use_id"], f"{path}.tool_result.tool_use_id", TOOL_ID)
                self._content(block.get("content"), f"{path}.tool_result.content", "tool_result")

    def _pairs(self) -> None:
        """Results come first in the user's turn that follows their calls. Neighbours of one role are one turn."""
        used: set[str] = set()
        waiting: list[str] = []
        for path, message in self.each(self.body["messages"], "messages"):
            for block_path, block in self.each(prompt.blocks(message["content"]), f"{path}.content"):
                if block["type"] == "tool_result":
                    self._answer(waiting, block["tool_use_id"], block_path)
                elif message["role"] != "assistant":
                    self._none_waiting(waiting, path)
                elif block["type"] == "tool_use":
                    if block["id"] in used:
                        refuse(f"{block_path}: `tool_use` ids must be unique")
                    used.add(block["id"])
                    waiting.append(block["id"])
        self._none_waiting(waiting, "messages")

    def _answer(self, waiting: list[str], call_id: str, path: str) -> None:
        if call_id not in waiting:
            refuse(
                f"{path}: unexpected `tool_use_id` found in `tool_result` blocks: {call_id}. Each `tool_result` block "
                "must have a corresponding `tool_use` block in the previous message."
            )
        waiting.remove(call_id)

    def _none_waiting(self, waiting: list[str], path: str) -> None:
        if waiting:
            refuse(
                f"{path}: `tool_use` ids were found without `tool_result` blocks immediately after: "
                f"{', '.join(waiting)}. Each `tool_use` block must have a corresponding `tool_result` block in the "
                "next message."
            )

    def _cache_markers(self) -> None:
        content = [block for message in self.body["messages"] for block in prompt.blocks(message["content"])]
        nested = [inner for block in content for inner in prompt.objects(block.get("content"))]
        holders = [self.body, *prompt.objects(self.body.get("tools")), *prompt.system_blocks(self.body)]
        markers = [part["cache_control"] for part in holders + content + nested if part.get("cache_control")]
        for marker in markers:
            self.tagged(marker, "cache_control", {"ephemeral": Shape("", "ttl scope")})
        if len(markers) > MAX_CACHE_MARKERS:
            refuse(f"A maximum of {MAX_CACHE_MARKERS} blocks with cache_control may be provided. Found {len(markers)}.")


class MessagesRules(CountingRules):
    """The rules about the prompt, and those about the reply that is asked for."""

    request = REQUEST

    def check(self) -> None:
        super().check()
        self.shaped(self.body.get("metadata") or {}, "metadata", Shape("", "user_id"))
        self.typed(self.body.get("stop_sequences", []), "stop_sequences", list)
        self._max_tokens()
        self._sampling()
        if (tokens := prompt.prompt_tokens(self.body)) > self.traits.context_window:
            refuse(f"prompt is too long: {tokens} tokens > {self.traits.context_window} maximum")

    def _max_tokens(self) -> None:
        limit = self.typed(self.body["max_tokens"], "max_tokens", int)
        if limit < 0:
            refuse("max_tokens: Input should be greater than or equal to 0")
        if limit > self.traits.max_output_tokens:
            refuse(
                f"max_tokens: {limit} > {self.traits.max_output_tokens}, which is the maximum allowed number of output "
                f"tokens for {self.model}"
            )
        if self.thinking.get("budget_tokens", -1) >= limit:
            refuse("`max_tokens` must be greater than `thinking.budget_tokens`.")

    def _sampling(self) -> None:
        for name in ("temperature", "top_p", "top_k"):
            if name in self.body and not self.traits.sampling:
                refuse(f"`{name}` is deprecated for this model.")
        temperature = self.body.get("temperature", 1)
        if not 0 <= temperature <= 1:
            refuse("temperature: range: 0..1")
        if temperature != 1 and self.thinking["type"] in ("enabled", "adaptive"):
            refuse("`temperature` may only be set to 1 when thinking is enabled.")
