"""Reading a provider's errors, and writing errors in the shape and the words that each agent acts on."""

import re
from typing import Literal, TypeAlias

from msgspec import Struct
from msgspec.json import encode

from shunt.errors import ContextOverflow, ShuntError
from shunt.pool import Dialect
from shunt.redact import redact
from shunt.wire import sse
from shunt.wire.body import Json, objects, parse

Kind: TypeAlias = Literal["overflow", "rate_limited", "outage", "bad_reasoning", "refused"]
HttpReply: TypeAlias = tuple[int, str, bytes]
"""Status, content type and body."""

_JSON = "application/json"
_MAX_ERROR_BYTES = 1 << 16
_MAX_MESSAGE = 2000
_OVERFLOW = re.compile(
    r"context_length_exceeded|maximum (context|prompt) length|prompt is too long|exceeds? (the )?context (limit|window)"
    r"|exceeds the available context size|exceeds the maximum number of tokens allowed|exceeded model token limit"
    r"|prompt exceeds max length|longer than the maximum model length|input is too long for|range of input length"
    r"|(exceeds|(greater|longer) than) the (model.{1,2}s )?context length|context length (is|of) only"
    r"|context window exceeds limit",
    re.IGNORECASE,
)
_FOREIGN_HISTORY = re.compile(
    r"invalid_encrypted_content|encrypted content .{0,80}could not be|invalid .?(signature|data).? in .?\w*thinking"
    r"|thinking\.signature|item with id .?rs_|tool_use\.id: string should match|(call_id|\]\.id).?: string too long",
    re.IGNORECASE,
)
_COMPACTION_CUES = {
    "messages": re.compile(rb"prompt is too long|exceed context limit"),
    "chat": re.compile(rb"context_length_exceeded"),
    "responses": re.compile(rb"context_length_exceeded"),
}
_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}
_STATUSES = {name: status for status, name in _ERROR_TYPES.items()} | {
    "rate_limit_exceeded": 429,
    "insufficient_quota": 429,
    "invalid_prompt": 400,
}


class Failure(Struct, frozen=True):
    kind: Kind
    """`bad_reasoning`: the history holds another model's reasoning or ids. Try once more with `Target.moved`."""
    message: str
    status: int
    code: str | None = None

    @classmethod
    def of(cls, error: ShuntError) -> "Failure":
        kind = "overflow" if isinstance(error, ContextOverflow) else _kind_of(error.status)
        return cls(kind, str(error), error.status, error.code)


def classify(status: int, body: bytes) -> Failure:
    body = body[:_MAX_ERROR_BYTES]
    return classify_error(parse(body) or body.decode(errors="replace").strip(), status)


def classify_error(error: object, status: int | None = None) -> Failure:
    """An error inside a stream has no HTTP status, so one is worked out from its code."""
    error = next(iter(objects(error)), error)  # Gemini wraps its error in a list.
    if isinstance(error, dict) and error.get("error"):
        error = error["error"]
    fields = error if isinstance(error, dict) else {"message": error}
    code, name = fields.get("code"), fields.get("type")
    if status is None:
        status = code if isinstance(code, int) and 400 <= code < 600 else None
        status = status or _STATUSES.get(str(code)) or _STATUSES.get(str(name), 502)
    message = str(fields.get("message") or fields.get("detail") or f"The provider failed with status {status}.")
    kind, clues = _kind_of(status), str(error)[:_MAX_ERROR_BYTES]
    if kind != "rate_limited" and _OVERFLOW.search(clues):
        kind = "overflow"
    elif kind == "refused" and _FOREIGN_HISTORY.search(clues):
        kind = "bad_reasoning"
    return Failure(kind, redact(message[:_MAX_MESSAGE]), status, code if isinstance(code, str) else None)


def _kind_of(status: int) -> Kind:
    if status == 429:
        return "rate_limited"
    return "refused" if 400 <= status < 500 and status not in (408, 409) else "outage"


def _error_body(failure: Failure, dialect: Dialect) -> Json:
    status, message, code = failure.status, failure.message, failure.code
    if failure.kind == "overflow":
        cue = "prompt is too long" if dialect == "messages" else "This model's maximum context length is exceeded"
        status, code = 400, ContextOverflow.code
        message = message if message.startswith(cue) else f"{cue}: {message}"
    name = _ERROR_TYPES.get(status, "invalid_request_error" if 400 <= status < 500 else "api_error")
    if dialect == "messages":
        return {"type": "error", "error": {"type": name, "message": message}}
    return {"error": {"message": message, "type": name, "param": None, "code": code}}


def error_event(failure: Failure, dialect: Dialect) -> bytes:
    """What ends a Messages or Chat stream that has failed."""
    body = _error_body(failure, dialect)
    return sse.named(body) if dialect == "messages" else sse.unnamed(body)


def bare_response(response_id: str, model: str = "", created_at: int = 0) -> Json:
    """The least that the SDKs accept as a Responses response."""
    head = {"id": response_id, "object": "response", "created_at": created_at, "model": model, "status": "in_progress"}
    return head | {"output": [], "error": None, "tools": [], "tool_choice": "auto", "parallel_tool_calls": True}


def failed_response(failure: Failure, response: Json, sequence: int) -> bytes:
    """What ends a Responses stream that has failed. At sequence 0 it opens the stream too."""
    codes = {"overflow": ContextOverflow.code, "rate_limited": "rate_limit_exceeded", "outage": "server_error"}
    # Codex tries again after a rate limit, but not once the quota is spent.
    code = failure.code if failure.code == "insufficient_quota" else codes.get(failure.kind, "invalid_prompt")
    error = {"code": code, "message": failure.message}
    opening = b"" if sequence else sse.named({"type": "response.created", "sequence_number": 0, "response": response})
    failed = response | {"status": "failed", "error": error}
    return opening + sse.named({"type": "response.failed", "sequence_number": sequence or 1, "response": failed})


def render_error(error: ShuntError, dialect: Dialect) -> bytes:
    return encode(_error_body(Failure.of(error), dialect))


def is_understood(failure: Failure, body: bytes, agent: Dialect) -> bool:
    """False for an overflow in words that would not make the agent compact."""
    return failure.kind != "overflow" or _COMPACTION_CUES[agent].search(body) is not None


def error_reply(status: int, body: bytes, upstream: Dialect, agent: Dialect, streamed: bool) -> HttpReply:
    """A provider's error, for the agent. Agents match on wording to recover, so it is unchanged where it can be."""
    failure = classify(status, body)
    needs_event = failure.kind == "overflow" and streamed and agent == "responses"
    if upstream == agent and is_understood(failure, body, agent) and not needs_event:
        return status, _JSON if body.lstrip()[:1] in (b"{", b"[") else "text/plain", body
    return failure_reply(failure, agent, streamed)


def failure_reply(failure: Failure, dialect: Dialect, streamed: bool) -> HttpReply:
    overflow = failure.kind == "overflow"
    if overflow and streamed and dialect == "responses":
        return 200, "text/event-stream", failed_response(failure, bare_response("resp_overflow"), 0)
    return 400 if overflow else failure.status, _JSON, encode(_error_body(failure, dialect))
