"""Models, prices and capabilities, as plain values."""

import re
from collections.abc import Iterable
from typing import Literal, TypeAlias

from msgspec import Struct

Dialect: TypeAlias = Literal["messages", "chat", "responses"]
Thinking: TypeAlias = Literal["adaptive", "enabled", "disabled"]

EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
"""Every effort level that a provider knows, weakest first."""


class Usage(Struct, frozen=True, omit_defaults=True):
    """The tokens of one call. The three input counts do not overlap."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    long_cache_write_tokens: int = 0
    """The part of `cache_write_tokens` that was written with the provider's longer lifetime."""

    @property
    def prompt_tokens(self) -> int:
        return self.input_tokens + self.cache_read_tokens + self.cache_write_tokens


class Pricing(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """List prices in USD per million tokens. A missing cache price means the input price."""

    input_cost_per_1m: float
    """The price of uncached input."""
    output_cost_per_1m: float
    """The price of output."""
    cache_read_cost_per_1m: float | None = None
    """The price of cache reads. If unset, the input price."""
    cache_write_cost_per_1m: float | None = None
    """The price of cache writes. If unset, the input price."""
    long_cache_write_cost_per_1m: float | None = None
    """The price of cache writes with the provider's longer lifetime. If unset, the write price."""
    long_context_tokens: int | None = None
    """A prompt above this size pays the two factors below on the whole call."""
    long_context_input_factor: float = 1.0
    """Multiplies the input prices of such a call."""
    long_context_output_factor: float = 1.0
    """Multiplies the output price of such a call."""
    fast_factor: float | None = None
    """Multiplies all prices in fast mode or on OpenAI's priority tier. If unset, such a call's cost is unknown."""
    flex_factor: float | None = None
    """The same for OpenAI's flex tier."""
    us_only_factor: float | None = None
    """The same for Anthropic's `inference_geo: us`."""
    web_search_cost_per_1k: float | None = None
    """US dollars per 1,000 of the provider's own web searches. If unset, a call with one has an unknown cost."""


class Quirks(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """How a provider's endpoints depart from the dialects they speak. The defaults suit an unknown server."""

    refused_fields: tuple[str, ...] = ()
    """Top-level request fields that it turns down, in any dialect. Each is removed, with its beta if it has one."""
    core_only: tuple[Dialect, ...] = ()
    """Dialects whose extensions it lacks: custom tools, namespaces and `additional_tools` in Responses; deferred
    tools, server tools and betas in Messages. Requests in them are rebuilt as a translated request would be."""
    messages_basic: bool = False
    """Its Messages endpoint lacks later system messages and deferred tools. They become text and ordinary tools, and
    tools' schemas are fitted as in a translation."""
    messages_thinking_required: bool = False
    """Its Messages endpoint refuses a call in the history that has no thinking beside it. A blank block stands in."""
    drop_attribution: bool = False
    """Removes Claude Code's billing line from a Messages request. Only Anthropic reads it."""
    count_tokens: bool = True
    """Whether its Messages endpoint has /count_tokens."""
    plain_schemas: bool = False
    """It takes only Gemini's subset of JSON Schema, with no references, so tools' schemas are rewritten into that."""
    tools_need_responses: bool = False
    """Its Chat endpoint refuses tools beside reasoning, so a Chat request with tools is sent through Responses."""
    chat_limit_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    """The only name it takes for the output limit. If unset, the agent's is kept, or `max_tokens` in translation."""
    chat_stream_usage: bool = True
    """Whether it takes `stream_options.include_usage`."""
    chat_reasoning: Literal["returned", "required", "refused"] = "returned"
    """Reasoning text in a Chat history. `returned`: sent back in the field it came in. `required`: every assistant
    message must have `reasoning_content`. `refused`: never sent."""
    chat_thinking_switch: bool = False
    """Reasoning is turned off by `thinking: {type: disabled}`, and not by the effort `none`."""
    chat_fallback_signature: str | None = None
    """It demands a thought signature on tool calls, and takes this one for calls that it did not write."""
    chat_session_field: str | None = None
    """The field that keeps a session on one cache, such as `prompt_cache_key` or `session_id`."""
    chat_cache_marker: bool = False
    """Whether it takes a top-level `cache_control`, without which some of its models cache nothing."""
    chat_developer_role: bool = True
    """Whether it knows the role `developer`. If not, such messages become `system`."""
    chat_files: bool = False
    """Whether it takes PDF `file` parts. If not, a translated document becomes a visible placeholder."""
    chat_json_schema: bool = True
    """Whether it takes a `json_schema` format. If not, it is asked for `json_object` and shown the schema."""


class Provider(Struct, frozen=True):
    name: str
    base_urls: dict[Dialect, str]
    """The part before /messages, /chat/completions or /responses, for each dialect it speaks, preferred first."""
    vendor: str | None = None
    """Whose service this is. An agent's own credential goes only to a provider of the vendor that issued it."""
    api_key_env_var: str | None = None
    subscription_url: str | None = None
    """Where the vendor serves its subscription logins, when that is not the API's address."""
    quirks: Quirks = Quirks()
    is_plain: bool = False
    """It has no vendor and was given no quirks, so each model in the catalog brings those that travel with it."""


class Prior(Struct, frozen=True):
    """What is expected of one model at one effort before any verdict. Only differences between routes mean anything."""

    effort: str | None
    skill: float
    """A pass rate on the probit scale, where 0.1 is about three points."""
    skill_sd: float
    log_cost: float
    """Of one task."""
    log_cost_sd: float


class Model(Struct, frozen=True):
    name: str
    provider: Provider
    """The preset, or the entry of `providers:`, that serves it."""
    model_id: str
    """The provider's id for it."""
    pricing: Pricing | None = None
    """Its list prices."""
    context_window: int | None = None
    """Its context window, in tokens."""
    max_output_tokens: int | None = None
    """Its longest reply, in tokens."""
    family: str | None = None
    """Its group in `shunt report`. A family that Shunt knows also implies a `default_effort`."""
    efforts: tuple[str, ...] | None = None
    """The effort levels it accepts, of `none`, `minimal`, `low`, `medium`, `high`, `xhigh` and `max`. Empty if it takes
    no effort, and unset if that is unknown."""
    default_effort: str | None = None
    """Its usual effort, which is raised or lowered for a prompt that is rated hard or easy."""
    thinking: tuple[Thinking, ...] | None = None
    """The Messages `thinking.type` values it accepts. Unset if that is unknown."""
    vision: bool = True
    """Whether it takes images. If not, routing avoids it for requests that have them."""
    tools: bool = True
    """Whether it can call tools. If not, routing avoids it for requests that have them."""
    system_messages: bool | None = None
    """Whether it takes a system message after the conversation has begun. If false, such a message becomes user text.
    If unset, that happens only in translation into Messages or Chat."""
    message_effort: bool | None = None
    """Whether its effort can change in mid-conversation: on a message (Messages) or in a `configuration_update`
    (Responses). Unset if that is unknown."""
    sampling: bool = True
    """Whether it takes `temperature`, `top_p` and `top_k`."""
    prefill: bool = True
    """Whether a Messages request may end with an assistant message."""
    forced_tool_choice: bool = True
    """Whether `tool_choice` may demand a call. If not, the demand is made in words."""
    refused_betas: tuple[str, ...] = ()
    """Anthropic betas that it turns down, without their dates, such as `context-1m`. Their fields go with them."""
    priors: tuple[Prior, ...] = ()
    """Fitted from results that the user stated. They replace those that Shunt ships."""

    @property
    def keeps_cache(self) -> bool:
        """Whether its effort can change inside a conversation, by a marker that leaves the prefix alone."""
        return bool(self.message_effort and self.provider.base_urls.keys() & {"messages", "responses"})

    @property
    def list_price(self) -> float | None:
        return None if self.pricing is None else self.pricing.input_cost_per_1m + self.pricing.output_cost_per_1m / 10


class Route(Struct, frozen=True):
    model: str
    effort: str | None = None
    """None leaves the agent's own effort alone."""

    def __str__(self) -> str:
        return f"{self.model} ({self.effort} effort)" if self.effort else self.model


class Pool(Struct, frozen=True):
    """The models that a session can be routed to, cheapest first."""

    models: tuple[Model, ...]

    @classmethod
    def of(cls, models: Iterable[Model]) -> "Pool":
        """Models of equal price keep their given order. Those with no price come last: unknown is not free."""
        return cls(tuple(sorted(models, key=lambda model: (model.list_price is None, model.list_price or 0.0))))

    @property
    def cheapest(self) -> Model:
        return self.models[0]

    @property
    def dearest(self) -> Model:
        return self.models[-1]

    def find(self, name: str) -> Model | None:
        """The model with this name in the pool, or else with this id at its provider."""
        by_name = (model for model in self.models if model.name == name)
        by_id = (model for model in self.models if model.model_id == name)
        return next(by_name, None) or next(by_id, None)


def canonical_id(model_id: str) -> str:
    """Resellers write `anthropic/claude-opus-5.6`, and a dated id names the same model as an undated one."""
    return re.sub(r"-\d{4}-?\d\d-?\d\d$", "", model_id.rpartition("/")[2].lower()).replace(".", "-")
