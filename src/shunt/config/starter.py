"""The commented files that `shunt init` writes."""

import json
from collections.abc import Collection, Iterator, Mapping

from shunt.config.catalog import DEFAULT_POOLS
from shunt.config.presets import PRESETS
from shunt.config.settings import CHEAPEST, RouterSettings
from shunt.routing.settings import Section

_SUGGESTIONS = DEFAULT_POOLS | {
    "openrouter": ("anthropic/claude-haiku-5.5", "anthropic/claude-sonnet-5.5", "anthropic/claude-opus-5.5"),
    "xai": ("grok-4.3", "grok-4.7"),
    "groq": ("openai/gpt-oss-20b", "openai/gpt-oss-120b"),
}

_MODELS_HEAD = """\
# The pool: the models that a session can be routed to. Shunt orders them by list price.
# While no model is listed, each agent gets its own vendor's small, middle and large model.
# Keys never go here. Keep them in the environment, or in a .env file in this folder.

providers:
  # A server of your own. The presets below need no entry, unless to change their base_url.
  # gateway:
  #   base_url: http://127.0.0.1:9000/v1
  #   dialects: [chat]
  #   api_key_env_var: GATEWAY_KEY

models:"""

_MODELS_TAIL = """
  # ollama, llama.cpp and vllm need no key, and cost nothing unless you give a price.
  # local: {provider: ollama, model_id: qwen3-coder, context_window: 32768}

  # Of a model that has no published results, Shunt knows only the price. State its own to let it be chosen:
  # tuned: {provider: vllm, results: [{benchmark: DeepSWE 1.1, score_pct: 61, cost_usd: 0.8}]}
"""

_HINTS = {
    "strategy": "or price_cascade, knn, always_cheap, always_frontier",
    "tolerance": "points of pass rate that may be given up against the agent's own route",
    "worth": "a solved task's worth, in tasks on the agent's own route",
    "escalation.escalate_after_n": "repeats of a failure that lift the next session",
    "escalation.stale_window": "sessions after which a failure is forgotten",
    "escalation.ladder": "or effort_then_rank",
    "rescue.max_models": "for each turn",
    "rescue.wait_seconds": "how long you wait for the tests",
    "capture.work_dir": "the repository to verify, if not the launch directory",
    "capture.work_dirs": "a repository for each agent name",
    "capture.command": "replaces the detected test suites",
    "capture.checks": "more commands that must pass, such as a linter",
    "judge.url": "a decision service; task text is sent to it",
    "judge.model": f"{CHEAPEST}, or a model of the pool: judges each turn's depth",
    "judge.max_effort": "the cap on the effort that a depth can ask for",
    "cache.keep_warm_minutes": "how long into a pause the cache may be refreshed",
}


def vendors_with_keys(variables: Collection[str]) -> list[str]:
    return [vendor for vendor in _SUGGESTIONS if PRESETS[vendor].api_key_env_var in variables]


def models_yaml(vendors: Collection[str]) -> str:
    """The models of `vendors` are in the pool, and the others are commented out."""
    lines = [_MODELS_HEAD]
    for vendor in sorted(_SUGGESTIONS, key=lambda vendor: vendor not in vendors):
        found = vendor in vendors
        lines.append(f"  # {vendor}: {'uses' if found else 'needs'} {PRESETS[vendor].api_key_env_var}")
        for model_id in _SUGGESTIONS[vendor]:
            name = model_id.rpartition("/")[2]
            lines.append(f"  {'' if found else '# '}{name}: {{provider: {vendor}, model_id: {model_id}}}")
        lines.append("")
    return "\n".join(lines) + _MODELS_TAIL


def router_yaml(*, judge: bool) -> str:
    head = "# Every setting, commented out at its default. A flag or a SHUNT_ variable wins over this file."
    chosen = {"judge.model": CHEAPEST} if judge else {}
    return "\n".join([head, "router:", *_settings(RouterSettings(), chosen), ""])


def _settings(section: Section, chosen: Mapping[str, str], *path: str) -> Iterator[str]:
    """The defaults are commented out, and the values in `chosen`, by dotted key, are not."""
    indent = "  " * (len(path) + 1)
    for name in section.__struct_fields__:
        value, key = getattr(section, name), ".".join([*path, name])
        if isinstance(value, Section):
            yield f"{indent}{name}:"
            yield from _settings(value, chosen, *path, name)
        else:
            default = value if isinstance(value, str) else json.dumps(value)
            line = f"{indent}{name}: {chosen[key]}" if key in chosen else f"{indent}# {name}: {default}"
            yield f"{line:<40}  # {_HINTS[key]}" if key in _HINTS else line
