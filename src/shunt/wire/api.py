"""What the rest of Shunt asks of a dialect. Each dialect's folder answers in its own api.py."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping

from msgspec.json import encode

from shunt.errors import ShuntError
from shunt.pool import Provider
from shunt.wire.body import Body, Json, parse, read
from shunt.wire.draft import effort_in
from shunt.wire.failures import JSON, Failure, HttpReply
from shunt.wire.size import Needs
from shunt.wire.target import Target
from shunt.wire.transcript import Entry, until_the_model_speaks


class Api(ABC):
    path: str
    """What follows a provider's base URL."""
    vendor: str
    """Whose API a client of this dialect takes itself to be calling."""
    key_header = "authorization"
    version_header: str | None = None
    """A header that its clients send on every request, and other dialects' clients never."""
    stores_replies = False
    """A request may name an earlier reply in place of repeating the conversation."""

    always_reports_usage = True
    cache_lifetimes = (1800.0, 43200.0)
    """In seconds, the usual and the longer one, where a provider bills for writing its cache."""

    history_field = "messages"
    limit_fields: tuple[str, ...] = ("max_tokens",)
    effort_field: str
    """The object that holds `effort`, at the top level and in a marker among the messages."""

    # Marks are looked for in undecoded JSON. Quotes inside text are escaped, so text never matches.
    image_mark: re.Pattern[bytes]
    effort_mark: bytes | None = None
    """None in a dialect that has no markers."""
    tool_call_mark: bytes
    content_mark: re.Pattern[bytes]
    overflow_mark = re.compile(rb"context_length_exceeded")
    """The words of an error on which its agents compact."""

    def key_headers(self, key: str, provider: Provider) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"}

    @abstractmethod
    def entry(self, message: Json) -> Entry: ...

    def entry_at(self, body: Body, at: int) -> Entry:
        message = read(body.items(self.history_field)[at], object, "a message")
        return self.entry(message) if isinstance(message, dict) else Entry("system")

    def entries(self, body: Body, *, backwards: bool = False) -> Iterator[Entry]:
        places = range(len(body.items(self.history_field)))
        return (self.entry_at(body, at) for at in (reversed(places) if backwards else places))

    def system(self, body: Body) -> tuple[str, ...]:
        opening = until_the_model_speaks(self.entries(body))
        return tuple(text for entry in opening if entry.speaker == "system" for text in entry.texts)

    def effort(self, body: Body) -> str | None:
        return next(reversed(self.markers(body).values()), None) or self.opening_effort(body)

    def opening_effort(self, body: Body) -> str | None:
        return effort_in(body.get(self.effort_field))

    def output_limit(self, body: Body) -> int | None:
        return next(filter(None, (body.get(name, int) for name in self.limit_fields)), None)

    def markers(self, body: Body) -> dict[int, str]:
        """The efforts that messages name, by index. Only the messages that may be markers are decoded."""
        if self.effort_mark is None:
            return {}
        history = body.items(self.history_field)
        messages = ((at, parse(bytes(history[at]))) for at in body.holding(self.history_field, self.effort_mark))
        named = (
            (at, effort_in(message.get(self.effort_field))) for at, message in messages if isinstance(message, dict)
        )
        return {at: effort for at, effort in named if effort}

    def takes_markers(self, target: Target) -> bool:
        return self.effort_mark is not None and bool(target.model.message_effort) and not target.core_only

    def effort_marker(self, effort: str) -> Json:
        raise NotImplementedError

    def allows_markers(self, body: Body) -> bool:
        """False for a request whose other settings rule them out."""
        return True

    def marker_headers(self, headers: Mapping[str, str]) -> Mapping[str, str]:
        """The headers of a request to which Shunt has added a marker."""
        return headers

    def as_refresh(self, body: Body, provider: Provider) -> Json | None:
        """The same request, changed so that it reads the cache and generates nothing. None if it cannot be."""
        return None

    def needs(self, body: Body) -> Needs:
        history = bytes(body.fields.get(self.history_field, b""))
        vision = history.find(b"image") >= 0 and self.image_mark.search(history) is not None
        return Needs(vision, bool(body.items("tools")) or self.adds_tools(history))

    def adds_tools(self, history: bytes) -> bool:
        return False

    @abstractmethod
    def fit_call_id(self, call_id: str) -> str: ...

    @abstractmethod
    def takes_system_messages(self, target: Target) -> bool:
        """Whether a translated request may have one after the conversation has begun."""

    def can_search(self, target: Target) -> bool:
        """Whether a translated request's web search can become the provider's own."""
        return False

    def takes_media_in_results(self, target: Target) -> bool:
        return not target.core_only

    def takes_document(self, target: Target, url: str) -> bool:
        return not target.core_only

    def has_content(self, events: bytes) -> bool:
        return self.content_mark.search(events) is not None

    @abstractmethod
    def restream(self, reply: Json) -> bytes:
        """A whole reply as a stream, for servers that ignore `stream`. Empty when it is no reply in this dialect."""

    def error_body(self, failure: Failure) -> Json:
        name, message, code = failure.worded("This model's maximum context length is exceeded")
        return {"error": {"message": message, "type": name, "param": None, "code": code}}

    def render_error(self, error: ShuntError) -> bytes:
        return encode(self.error_body(Failure.of(error)))

    def failure_reply(self, failure: Failure, streamed: bool) -> HttpReply:
        return 400 if failure.kind == "overflow" else failure.status, JSON, encode(self.error_body(failure))

    def understands(self, failure: Failure, error: bytes) -> bool:
        """False for an overflow in words that would not make the agent compact."""
        return failure.kind != "overflow" or self.overflow_mark.search(error) is not None

    def needs_event(self, failure: Failure, streamed: bool) -> bool:
        """Whether the agent acts on this failure only when it comes inside a stream."""
        return False
