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
  # A server of your own. The providers below are built in, and need an entry only to change their base_url.
  # gateway:
  #   base_url: http://127.0.0.1:9000/v1
  #   dialects: [chat]
  #   api_key_env_var: GATEWAY_KEY

models:"""

_MODELS_TAIL = """
  # ollama, llama.cpp and vllm need no key, and cost nothing unless you give a price.
  # local: {provider: ollama, model_id: qwen3-coder, context_window: 32768}

  # For a model with no published results, Shunt knows only the price. Give its results so that it can be chosen:
  # tuned: {provider: vllm, results: [{benchmark: DeepSWE 1.1, score_pct: 61, cost_usd: 0.8}]}
"""

_HINTS = {
    "strategy": "or price_cascade, knn, always_cheap, always_frontier",
    "tolerance": "percentage points of pass rate that you accept losing to save money",
    "worth": "a solved task's value, as a multiple of its cost; higher takes less risk",
    "escalation.escalate_after_n": "after this many of the same failure, start on a stronger route",
    "escalation.stale_window": "sessions after which a failure is forgotten",
    "escalation.ladder": "price_cascade only: effort_then_rank raises the effort before the model",
    "rescue.enabled": "under `shunt run`, hand failed work to a stronger route",
    "rescue.max_models": "the most models that may try one turn",
    "rescue.wait_seconds": "how long you wait for the tests",
    "exploration.enabled": "sometimes use another route, to learn and to measure the saving",
    "capture.work_dir": "the repository to test, if not the one that Shunt starts in",
    "capture.work_dirs": "a repository for each agent name",
    "capture.trust_launch_dir": "whether tests may run in the repository that Shunt starts in",
    "capture.command": "replaces the detected test suites",
    "capture.checks": "more commands that must pass, such as a linter",
    "capture.rerun_confirmations": "reruns of a failing test, to rule out flakiness",
    "judge.url": "an outside service that rates how hard prompts are; they are sent to it",
    "judge.model": f"{CHEAPEST}, or one of your models: rates how hard each prompt is",
    "judge.max_effort": "the highest effort that a hard prompt can get",
    "cache.keep_warm_minutes": "how long to keep the prompt cache warm while you are idle",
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
