"""Server-sent events. Lines may end in LF, CRLF or CR."""

import re

from msgspec.json import encode

from shunt.wire.body import Json

DONE = b"[DONE]"
COMMENT = b": ping\n\n"

_BLANK_LINES = (b"\n\n", b"\n\r\n", b"\r\r")
_EVENT = re.compile(rb".*?(?:\n\n|\n\r\n|\r\r|\Z)", re.DOTALL)
_SIMPLE_EVENTS = re.compile(rb"(?:event: [\w.]+\n)?data: (\{.*\}|\[DONE\])\n\n|(?s:.+)").findall
"""The data of one-line events. Anything else takes all that is left, and gives an empty last item."""


def take_whole(pending: bytearray, chunk: bytes) -> bytes:
    """Adds `chunk` to `pending`, then removes and returns the events that are now complete."""
    start = max(len(pending) - 2, 0)
    pending += chunk
    end = max((at + len(blank) for blank in _BLANK_LINES if (at := pending.rfind(blank, start)) >= 0), default=0)
    events = bytes(pending[:end])
    del pending[:end]
    return events


def split(events: bytes) -> list[bytes]:
    """Each event with its ending, so that joining them gives the same bytes."""
    if events.find(b"\r") >= 0:
        return _EVENT.findall(events)[:-1]
    *whole, rest = events.split(b"\n\n")
    return [event + b"\n\n" for event in whole] + ([rest] if rest else [])


def data_of(event: bytes) -> bytes:
    """Empty for an event with no data."""
    lines = event.removeprefix(b"\xef\xbb\xbf").splitlines()
    return b"\n".join([line[5:] for line in lines if line.startswith(b"data:")]).strip()


def is_comment(event: bytes) -> bool:
    return event.lstrip().startswith(b":") and not data_of(event)


def payloads(events: bytes) -> list[bytes]:
    """The data of each event. A comment gives an empty one, and any other event without data gives none."""
    simple: list[bytes] = _SIMPLE_EVENTS(events)
    if simple and simple[-1]:
        return simple
    return [data for event in split(events) if (data := data_of(event)) or is_comment(event)]


def named(data: Json) -> bytes:
    """An event that is named after its type, as in Messages and Responses."""
    return b"event: %b\ndata: %b\n\n" % (data["type"].encode(), encode(data))


def unnamed(data: Json) -> bytes:
    return b"data: %b\n\n" % encode(data)
