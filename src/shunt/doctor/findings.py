"""What one route's calls show, and what to do about it."""

import re
from itertools import pairwise
from typing import Literal, TypeAlias

from msgspec import Struct
from msgspec.json import encode

from shunt.config.clouds import Cloud
from shunt.config.presets import LOCAL
from shunt.doctor.privacy import Privacy
from shunt.doctor.route_check import LEAST_CACHED_SHARE, Rung, Turn
from shunt.doctor.task import least_cached_tokens
from shunt.pool import canonical_id
from shunt.reports.words import dollars, percent, route_name
from shunt.upstream.prices import cost_of
from shunt.wire.dialects import APIS
from shunt.wire.size import estimate_tokens
from shunt.wire.target import Target

Status: TypeAlias = Literal["ok", "warning", "error", "skipped"]

# All assumed. They are wide, so that only a plain fault trips them.
COST_TOLERANCE = 0.2
KEPT_SHARE = 0.95
TOKENS_TO_ESTIMATE = (0.1, 3.0)
PROMPT_DRIFT = 0.25

_PROMISES_NO_HIT = re.compile(r"gemini|deepseek|gpt-(?:4|oss|5(?!-[6-9]\b))")
_REPORT = "If it goes on, report this table as a bug in Shunt."
_OTHER_DIALECT = "If the provider speaks another dialect, list only that in its `dialects` in models.yaml."


class Finding(Struct, frozen=True):
    status: Status
    summary: str
    detail: str | None = None
    next_step: str | None = None


SKIPPED = Finding("skipped", "-")


class Findings:
    def __init__(self, rung: Rung, agent: str, privacy: Privacy) -> None:
        self._rung, self._model, self._agent, self._privacy = rung, rung.model, agent, privacy
        self._whole = [(turn, turn.call) for turn in rung.turns if turn.call and not turn.failure]

    def tool_call(self) -> Finding:
        if not self._rung.turns:
            return self._agent_ended("error")
        turn = self._rung.turns[0]
        if turn.failure:
            return self._failed(turn, f"Add a field that it names to the provider's `quirks.refused_fields`. {_REPORT}")
        remedy = "Check that the server has tool calls turned on. If the model has none, give it `tools: false`."
        if not turn.said.calls:
            ended = turn.call and turn.call.stop_reason
            detail = f"The model was told to call a tool, and did not. Its stop reason was {ended}."
            return Finding("error", "no call", detail, f"Run this again. {remedy}")
        if any(not call.arguments or encode(call.name) not in turn.request.body.data for call in turn.said.calls):
            detail = "Its call named no tool that it has, or its arguments were missing or not JSON."
            return Finding("error", "bad call", detail, remedy)
        return Finding("ok", "ok")

    def cache(self) -> Finding:
        rung, model, share = self._rung, self._model, self._rung.cached_share
        if not (turns := rung.served("cache")):
            return self._agent_ended("error") if rung.works and rung.turns[0].said.calls else SKIPPED
        if turns[-1].failure:
            return self._failed(
                turns[-1], f"It refused a conversation that contained its own reply. {_OTHER_DIALECT} {_REPORT}"
            )
        if share is None:
            return SKIPPED
        if share >= LEAST_CACHED_SHARE:
            return Finding("ok", percent(share))
        detail = f"A follow-up call read {percent(share)} of the previous prompt from the cache."
        if not rung.has_a_cache:
            remedy = "Shunt knows no cache price for it, so that may be right. If it has one, add it to its `pricing`."
            if model.provider.vendor in LOCAL:
                remedy = (
                    "Turn on the server's prompt cache. vLLM reports hits only with --enable-prompt-tokens-details."
                )
            return Finding("warning", "none", detail, remedy)
        if (call := turns[0].call) and call.usage and call.usage.prompt_tokens < least_cached_tokens(model):
            return Finding("warning", "too short", detail, "Its context window left the prompt too short to tell.")
        if _PROMISES_NO_HIT.search(canonical_id(model.model_id)):
            return Finding(
                "warning",
                "missed",
                detail,
                "Its provider does not guarantee cache hits. Watch CACHED in `shunt spend`.",
            )
        remedy = "Check whether a gateway drops the cache markers or spreads a session over several accounts."
        return Finding("error", "missed", f"{detail} That was the second try.", f"{remedy} {_REPORT}")

    def effort(self) -> Finding:
        rung, model = self._rung, self._model
        if not (turns := rung.served("effort")):
            return self._agent_ended("warning") if rung.higher_effort and rung.served("cache") else SKIPPED
        turn, call, no_marker = turns[0], turns[0].call, "give it `message_effort: false` in models.yaml"
        is_marked = call is not None and APIS[call.dialect].takes_markers(Target(model, call.dialect, ""))
        if turn.failure:
            remedy = f"If it refuses the marker that changes the effort, {no_marker}. " if is_marked else ""
            return self._failed(turn, f"{remedy}If it has no effort {rung.higher_effort}, correct its `efforts`.")
        before = rung.served("cache")[-1].call
        could_keep = is_marked and (rung.cached_share or 0) >= LEAST_CACHED_SHARE
        if could_keep and call and call.usage and before and before.usage:
            kept = call.usage.cache_read_tokens / before.usage.cache_read_tokens
            if kept < KEPT_SHARE:
                detail = f"Going up to {rung.higher_effort} kept {percent(kept)} of the cache, and should keep all."
                return Finding("error", "lost cache", detail, f"Run this again. If it goes on, {no_marker}.")
        return Finding("ok", "ok")

    def hand_over(self, has_rung_below: bool) -> Finding:
        if not (turns := self._rung.served("hand_over")):
            if has_rung_below and self._rung.works:
                detail = "No weaker model produced a conversation to hand over."
                return Finding("warning", "not tried", detail, "Fix the weaker models' errors, and run this again.")
            return SKIPPED
        origin = f"The conversation came from {self._privacy.name(route_name(turns[0].origin))}."
        if turns[0].failure:
            failed = self._failed(turns[0], f"A rescue or a failover to it would fail. {_OTHER_DIALECT} {_REPORT}")
            return Finding("error", failed.summary, f"{origin} {failed.detail}", failed.next_step)
        return Finding("ok", "ok", origin)

    def usage(self) -> Finding:
        if not self._whole:
            return SKIPPED
        counted = [(turn, call.usage) for turn, call in self._whole if call.usage]
        if len(counted) < len(self._whole) or not all(used.prompt_tokens and used.output_tokens for _, used in counted):
            detail = "A reply gave no count of its input or its output, so Shunt cannot tell what calls cost."
            remedy = f"Check that the provider does not have the quirk `chat_stream_usage: false`. {_OTHER_DIALECT}"
            return Finding("error", "missing", detail, remedy)
        own = [(estimate_tokens(turn.request.body), used) for turn, used in counted if turn.step != "hand_over"]
        (least, most), remedy = TOKENS_TO_ESTIMATE, f"{_OTHER_DIALECT} {_REPORT}"
        for size, used in own:
            if not least * size <= used.prompt_tokens <= most * size:
                detail = f"It counted {used.prompt_tokens:,} tokens in a prompt that Shunt puts at up to {size:,}."
                return Finding("error", "wrong", detail, f"Check that the server does not cut prompts short. {remedy}")
        for (size, used), (next_size, next_used) in pairwise(own):
            slack, growth = PROMPT_DRIFT * used.prompt_tokens, next_used.prompt_tokens - used.prompt_tokens
            if not -slack <= growth <= slack + used.output_tokens + most * (next_size - size):
                detail = (
                    f"One short turn took its count of the prompt from {used.prompt_tokens:,} tokens to "
                    f"{next_used.prompt_tokens:,}. It may count cached tokens twice, or not at all."
                )
                return Finding("error", "wrong", detail, remedy)
        return Finding("ok", "ok")

    def cost(self) -> Finding:
        if not self._whole:
            return SKIPPED
        if self._model.pricing is None:
            detail = "Shunt has no price for it, so it is treated as the most expensive."
            return Finding("warning", "no price", detail, "Add `pricing` to it in models.yaml.")
        billed = [
            (call.cost_usd or 0.0, cost_of(self._model, call.usage, call.at) or 0.0)
            for _, call in self._whole
            if call.cost_source == "provider" and call.usage
        ]
        if not all(call.usage for _, call in self._whole):
            return SKIPPED
        if any(call.cost_usd is None for _, call in self._whole):
            detail = "A reply was billed for something that Shunt has no price for, such as a faster tier."
            return Finding("warning", "unknown", detail, "Complete its `pricing` in models.yaml.")
        if not billed:
            is_free = self._model.provider.vendor in LOCAL and not self._model.list_price
            return Finding("ok", "free") if is_free else Finding("skipped", "list price")
        reported, listed = map(sum, zip(*billed, strict=True))
        if abs(reported - listed) > COST_TOLERANCE * listed:
            detail = f"The provider billed {dollars(reported)}, and by Shunt's prices it is {dollars(listed)}."
            remedy = "Routing ranks by those prices. Compare them with the provider's, and correct `pricing`."
            return Finding("error", "differs", detail, remedy)
        return Finding("ok", "as billed")

    def _agent_ended(self, status: Status) -> Finding:
        if self._rung.agent_ending is None:
            return SKIPPED
        detail = f"{self._agent} ended before this step. {self._private(self._rung.agent_ending)}"
        return Finding(status, "not tried", detail, f"Check that `shunt run {self._agent}` works, and run this again.")

    def _private(self, text: str) -> str:
        return self._privacy.words(text, self._rung.turns[-1].request.body.data if self._rung.turns else b"")

    def _failed(self, turn: Turn, if_refused: str) -> Finding:
        assert turn.failure
        failure, call, variable = turn.failure, turn.call, self._model.provider.api_key_env_var
        status = call and call.status
        said = self._privacy.words(failure.message, turn.request.body.data)
        detail = f"HTTP {status}: {said}" if status and status != 200 else said
        if turn.timed_out:
            summary, remedy = "timed out", "Check that the provider is up. For a slow server, raise --max-seconds."
        elif failure.kind == "missing":
            summary, remedy = "no model", "Correct its `model_id`, or list only models that you have, in models.yaml."
        elif failure.kind == "spent":
            summary, remedy = "spent", "Add credit, raise the account's limit, or wait until the plan resets."
        elif failure.status in (401, 403) and call and call.subscription:
            summary, remedy = "bad login", f"Start {self._agent} once, so that it renews its login, or log in again."
        elif failure.status in (401, 403) and isinstance(self._model.provider, Cloud):
            summary, remedy = "bad login", "Sign in to that cloud again, and check that the account may use this model."
        elif failure.status in (401, 403):
            summary = "bad key"
            remedy = f"Check {variable}, or the agent's own key, and what it may use."
            remedy = remedy if variable else "Check the provider's credentials and its `api_key_env_var`."
        elif failure.kind == "rate_limited":
            summary, remedy = "limited", "Run this again in a minute. If it goes on, raise the account's rate limit."
        elif failure.kind == "overflow":
            summary, remedy = "overflow", "Give the model a larger context on its server."
        elif failure.status in (404, 405):
            summary, remedy = "not found", "Check the provider's `base_url` and `dialects`, and the `model_id`."
        elif failure.kind != "outage":
            summary, remedy = "refused", if_refused
        elif status == 200:
            summary, remedy = "bad stream", f"Run this again, and check any proxy in between. {_OTHER_DIALECT}"
        else:
            summary, remedy = "down", "Check the provider's status and `base_url`, and your network. Run this again."
        return Finding("error", summary, detail, remedy)
