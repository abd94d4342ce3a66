"""The providers that need no configuration beyond a key."""

from msgspec.structs import replace

from shunt.pool import Dialect, Provider, Quirks

_COMPATIBLE = Quirks(core_only=("responses",), drop_attribution=True, count_tokens=False, chat_developer_role=False)
"""A service that follows the two big APIs, without their extensions."""

_REPLAYS_REASONING = replace(
    _COMPATIBLE,
    messages_basic=True,
    chat_reasoning="required",
    chat_thinking_switch=True,
    chat_limit_field="max_tokens",
    chat_json_schema=False,
)
_REPLAYS_THINKING = replace(_REPLAYS_REASONING, messages_thinking_required=True)
_LOCAL_SERVER = replace(_COMPATIBLE, core_only=("messages", "responses"))


def _urls(url: str, *dialects: Dialect) -> dict[Dialect, str]:
    return dict.fromkeys(dialects, url)


_PRESETS = (
    Provider("anthropic", _urls("https://api.anthropic.com/v1", "messages"), api_key_env_var="ANTHROPIC_API_KEY"),
    Provider(
        "openai",
        _urls("https://api.openai.com/v1", "responses", "chat"),
        api_key_env_var="OPENAI_API_KEY",
        subscription_url="https://chatgpt.com/backend-api/codex",
        quirks=Quirks(
            tools_need_responses=True,
            chat_limit_field="max_completion_tokens",
            chat_reasoning="refused",
            chat_session_field="prompt_cache_key",
            chat_files=True,
        ),
    ),
    Provider(
        "deepseek",
        {"chat": "https://api.deepseek.com", "messages": "https://api.deepseek.com/anthropic/v1"},
        api_key_env_var="DEEPSEEK_API_KEY",
        quirks=_REPLAYS_THINKING,
    ),
    Provider(
        "openrouter",
        _urls("https://openrouter.ai/api/v1", "chat", "messages", "responses"),
        api_key_env_var="OPENROUTER_API_KEY",
        quirks=replace(
            _COMPATIBLE,
            chat_developer_role=True,
            chat_session_field="session_id",
            chat_cache_marker=True,
            chat_files=True,
        ),
    ),
    Provider(
        "gemini",
        _urls("https://generativelanguage.googleapis.com/v1beta/openai", "chat"),
        api_key_env_var="GEMINI_API_KEY",
        quirks=replace(
            _COMPATIBLE,
            refused_fields=("store", "metadata", "prompt_cache_key", "frequency_penalty", "top_k", "reasoning"),
            chat_reasoning="refused",
            chat_fallback_signature="skip_thought_signature_validator",
        ),
    ),
    Provider(
        "moonshot",
        _urls("https://api.moonshot.ai/v1", "chat", "responses") | {"messages": "https://api.moonshot.ai/anthropic/v1"},
        api_key_env_var="MOONSHOT_API_KEY",
        quirks=_REPLAYS_THINKING,
    ),
    Provider(
        "zai",
        {"chat": "https://api.z.ai/api/paas/v4", "messages": "https://api.z.ai/api/anthropic/v1"},
        api_key_env_var="ZAI_API_KEY",
        quirks=_REPLAYS_REASONING,
    ),
    Provider(
        "xai", _urls("https://api.x.ai/v1", "chat", "responses"), api_key_env_var="XAI_API_KEY", quirks=_COMPATIBLE
    ),
    Provider(
        "groq",
        _urls("https://api.groq.com/openai/v1", "chat"),
        api_key_env_var="GROQ_API_KEY",
        quirks=replace(
            _COMPATIBLE,
            refused_fields=("logprobs", "logit_bias", "top_logprobs", "prompt_cache_key"),
            chat_reasoning="refused",
        ),
    ),
    Provider(
        "ollama",
        _urls("http://127.0.0.1:11434/v1", "chat", "messages", "responses"),
        quirks=replace(_LOCAL_SERVER, chat_limit_field="max_tokens"),
    ),
    # llama-server's own default port is Shunt's, 8080.
    Provider("llama.cpp", _urls("http://127.0.0.1:8081/v1", "chat", "messages", "responses"), quirks=_LOCAL_SERVER),
    Provider("vllm", _urls("http://127.0.0.1:8000/v1", "chat", "messages", "responses"), quirks=_LOCAL_SERVER),
)

PRESETS = {provider.name: replace(provider, vendor=provider.name) for provider in _PRESETS}

AGENT_VENDORS = ("anthropic", "openai")
"""The vendors that agents speak to, and may bring a credential for."""

LOCAL = frozenset({"ollama", "llama.cpp", "vllm"})
"""Servers that the user runs: they need no key, and their models cost nothing unless priced."""

JUDGES = {
    "https://openrouter.ai/api/alpha/decisions": {
        "model": "typesafe/jev-1.13",
        "api_key_env_var": "OPENROUTER_API_KEY",
    },
    "https://api.typesafe.ai/v1/systemone": {"model": "jev-1.13.0", "api_key_env_var": "TYPESAFE_API_KEY"},
}
"""What `router.judge` defaults to at each known decision service."""
