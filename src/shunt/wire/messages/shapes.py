"""The parts of a Messages reply that Shunt reads."""

from msgspec import Raw, Struct
from msgspec.json import Decoder

from shunt.errors import UpstreamDown
from shunt.events import StopReason
from shunt.pool import Usage
from shunt.wire.failures import classify_error
from shunt.wire.report import Charges, Report
from shunt.wire.stream import decode_reply

PING = b'event: ping\ndata: {"type":"ping"}\n\n'

_STOP_REASONS: dict[str, StopReason] = {
    "end_turn": "end_turn",
    "stop_sequence": "end_turn",
    "tool_use": "tool_use",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refusal",
    "pause_turn": "paused",
}


class _Lifetimes(Struct, gc=False):
    ephemeral_1h_input_tokens: int | None = None


class Counts(Charges):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    cache_creation: _Lifetimes | None = None

    def note(self, report: Report) -> None:
        """Counts are cumulative, and a later event may leave some out."""
        self.note_cost(report)
        old = report.usage or Usage()
        cached = self.cache_read_input_tokens or self.cache_creation_input_tokens
        report.usage = Usage(
            self.input_tokens if self.input_tokens is not None and cached else self.input_tokens or old.input_tokens,
            self.output_tokens or old.output_tokens,
            self.cache_read_input_tokens or old.cache_read_tokens,
            self.cache_creation_input_tokens or old.cache_write_tokens,
            (self.cache_creation or _Lifetimes()).ephemeral_1h_input_tokens or old.long_cache_write_tokens,
        )


class Block(Struct, gc=False):
    """A content block, or a delta to one."""

    type: str | None = None
    text: str | None = None
    thinking: str | None = None
    signature: str | None = None
    data: object = None
    id: str | None = None
    name: str | None = None
    input: Raw = Raw()
    partial_json: str | None = None
    stop_reason: str | None = None


class Message(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    content: list[Block] | None = None
    stop_reason: str | None = None
    usage: Counts | None = None
    error: object = None

    def note(self, report: Report) -> None:
        report.fingerprint = self.model
        _note_ending(report, self.stop_reason, self.usage)


class Event(Struct, gc=False):
    type: str = ""
    index: int | None = None
    delta: Block | None = None
    content_block: Block | None = None
    message: Message | None = None
    usage: Counts | None = None
    error: object = None

    def note(self, report: Report) -> None:
        if self.error or self.type == "error":
            report.failure = classify_error(self.error)
        elif self.message:
            self.message.note(report)
        elif self.type == "message_delta":
            _note_ending(report, self.delta.stop_reason if self.delta else None, self.usage)


def _note_ending(report: Report, stop_reason: str | None, usage: Counts | None) -> None:
    if stop_reason:
        report.stop_reason = _STOP_REASONS.get(stop_reason, "other")
    if usage and (usage.input_tokens is not None or usage.output_tokens is not None):
        usage.note(report)


decode_event = Decoder(Event, strict=False).decode
_decode_message = Decoder(Message, strict=False).decode


def read_whole(reply: bytes, report: Report) -> Message:
    message = decode_reply(_decode_message, reply)
    if message.error:
        report.failure = classify_error(message.error)
    elif message.content is None:
        raise UpstreamDown("The provider's reply is not a Messages reply. Check its base_url and dialects.")
    message.note(report)
    return message
