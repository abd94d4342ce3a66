"""The parts of a Chat reply that Shunt reads."""

from msgspec import Struct
from msgspec.json import Decoder

from shunt.errors import UpstreamDown
from shunt.events import StopReason
from shunt.wire.body import Json
from shunt.wire.failures import classify_error
from shunt.wire.report import InclusiveUsage, Report
from shunt.wire.stream import decode_reply

_STOP_REASONS: dict[str, StopReason] = {
    "stop": "end_turn",
    "tool_calls": "tool_use",
    "function_call": "tool_use",
    "length": "length",
    "model_context_window_exceeded": "length",
    "content_filter": "refusal",
    "sensitive": "refusal",
}
_FAILED = ("error", "abort", "network_error", "insufficient_system_resource")
"""The finish reasons by which OpenRouter, vLLM, Z.ai and DeepSeek say that they gave up."""


class Function(Struct, gc=False):
    name: str | None = None
    arguments: str | Json | None = None


class CallDelta(Struct, gc=False):
    index: int | None = None
    id: str | None = None
    function: Function | None = None
    extra_content: Json | None = None


class Delta(Struct, gc=False):
    """A piece of the assistant's message, or all of it."""

    content: str | list[Json] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_details: list[Json] | None = None
    tool_calls: list[CallDelta] | None = None


class Choice(Struct, gc=False):
    index: int | None = None
    delta: Delta | None = None
    message: Delta | None = None
    finish_reason: str | None = None
    usage: InclusiveUsage | None = None


class Chunk(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    choices: list[Choice] | None = None
    usage: InclusiveUsage | None = None
    error: object = None

    def note(self, report: Report) -> None:
        report.fingerprint = self.model or report.fingerprint
        if self.error:
            report.failure = classify_error(self.error)
        for choice in self.choices or ():
            if choice.usage:
                choice.usage.note(report)
            if choice.finish_reason in _FAILED:
                report.failure = report.failure or classify_error(f"The provider gave up: {choice.finish_reason}.")
            elif choice.finish_reason:
                report.stop_reason = _STOP_REASONS.get(choice.finish_reason, "other")
        if self.usage:
            self.usage.note(report)


class CallOrder:
    """Tells calls apart where a provider omits their index, or gives them all the same one."""

    def __init__(self) -> None:
        self.count = 0
        self._ids: dict[int, str | None] = {}
        self._by_id: dict[str, int] = {}
        self._by_index: dict[int | None, int] = {}

    def place(self, call: CallDelta) -> int:
        """The position of the call that this piece belongs to. A new call gets the next one."""
        known = self._by_index.get(call.index)
        named = bool(call.function and call.function.name)
        if call.id and (known is None or self._ids[known] != call.id):
            repeated_at_new_index = known is None and call.index is not None and named
            known = None if repeated_at_new_index else self._by_id.get(call.id, None if named else known)
        elif named and known is not None and self._ids[known] is None:
            known = None
        if known is None:
            known, self.count = self.count, self.count + 1
            self._ids[known] = call.id or None
            if call.id:
                self._by_id[call.id] = known
        self._by_index[call.index] = self._by_index[None] = known
        return known


decode_chunk = Decoder(Chunk).decode


def read_whole(reply: bytes, report: Report) -> Chunk:
    completion = decode_reply(decode_chunk, reply)
    completion.note(report)
    if not report.failure and not (completion.choices and completion.choices[0].message):
        raise UpstreamDown("The provider's reply is not a Chat completion. Check its base_url and dialects.")
    return completion
