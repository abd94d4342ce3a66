"""The table of events: one JSON record a row, numbered in the order of commit."""

import json
from collections.abc import Iterator, Sequence
from typing import get_args

import msgspec
from msgspec.structs import astuple, replace

from shunt.events import Call, Event
from shunt.ledger.database import Database, storable

_PAGE = 2000
_ABSURD = 10**12
_TAGS: dict[type, str] = {kind: kind.__struct_config__.tag for kind in get_args(Event)}
_encoder = msgspec.json.Encoder()
_decoder: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)


def insert(db: Database, events: Sequence[Event]) -> list[tuple[int, Event]]:
    """Returns the events as they were stored, each with its position."""
    events = [_believable(event) if isinstance(event, Call) else event for event in events]
    try:
        rows = [(event.session_id, _TAGS[type(event)], _encoder.encode(event).decode()) for event in events]
    except UnicodeEncodeError:
        return insert(db, decode(db, encode(events)))
    db.execute_many("INSERT INTO events (session_id, type, body) VALUES (?, ?, ?)", rows)
    return list(enumerate(events, db.value("SELECT last_insert_rowid()") - len(events) + 1))


def encode(events: Sequence[Event]) -> str:
    events = [_believable(event) if isinstance(event, Call) else event for event in events]
    try:
        return _encoder.encode(events).decode()
    except UnicodeEncodeError:
        return storable(json.dumps(msgspec.to_builtins(events), ensure_ascii=False))


def decode(db: Database, text: str) -> list[Event]:
    try:
        return msgspec.json.decode(text, type=list[Event])
    except msgspec.DecodeError as error:
        raise db.damaged(f"its latest events cannot be read: {error}") from error


def pages(db: Database, after: int = 0, types: tuple[type, ...] = ()) -> Iterator[list[tuple[int, Event]]]:
    """A page at a time, so that a slow reader holds neither a lock nor the whole ledger."""
    wanted, tags = _only(types)
    while True:
        rows = db.execute(f"SELECT id, body FROM events WHERE id > ? {wanted} ORDER BY id LIMIT {_PAGE}", after, *tags)
        yield [(position, _decode(db, position, body)) for position, body in rows]
        if len(rows) < _PAGE:
            return
        after = rows[-1][0]


def at(db: Database, position: int) -> Event | None:
    body = db.value("SELECT body FROM events WHERE id = ?", position)
    return _decode(db, position, body) if body else None


def of_session(db: Database, session_id: str, types: tuple[type, ...], before: float) -> list[Event]:
    wanted, tags = _only(types)
    if types and Call not in types:
        wanted += " AND type != 'call'"  # SQLite uses a partial index only where the query repeats its condition.
    sql = f"SELECT id, body FROM events WHERE session_id = ? AND id < ? {wanted} ORDER BY id"
    rows = db.execute(sql, session_id, before, *tags)
    return [_decode(db, position, body) for position, body in rows]


def _only(types: tuple[type, ...]) -> tuple[str, list[str]]:
    """A condition and its values. With no types, every event meets it."""
    return f"AND type IN ({', '.join('?' * len(types))})" if types else "", [_TAGS[kind] for kind in types]


def _believable(call: Call) -> Call:
    """A provider's nonsense figure is unknown. Summed, it would spoil or overflow every total for good."""
    if call.usage and not all(0 <= tokens < _ABSURD for tokens in astuple(call.usage)):
        call = replace(call, usage=None, cost_usd=call.cost_usd if call.cost_source == "provider" else None)
    if call.cost_usd is not None and not 0 <= call.cost_usd < _ABSURD:
        call = replace(call, cost_usd=None)
    if call.saved_usd is not None and not abs(call.saved_usd) < _ABSURD:
        call = replace(call, saved_usd=None)
    return call


def _decode(db: Database, position: int, body: str) -> Event:
    try:
        return _decoder.decode(body)
    except msgspec.DecodeError as error:
        raise db.damaged(f"event {position} cannot be read: {error}") from error
