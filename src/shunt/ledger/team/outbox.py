"""Turns the ledger's events in one shared repository into all that the team is sent of them."""

import re
from collections import OrderedDict
from collections.abc import Iterator
from hashlib import blake2b
from itertools import islice
from typing import NamedTuple

from msgspec import Struct

from shunt.events import Event, SessionOpened
from shunt.ledger.store import Ledger
from shunt.ledger.summary import origin_of
from shunt.ledger.team.lessons import LessonWriter, Step
from shunt.ledger.team.tally import Place, Tally
from shunt.pool import EFFORTS, Route

BATCH = 1000
SESSIONS_KEPT = 256
SESSION_DIGITS = 16


class Row(Struct, omit_defaults=True):
    id: str
    """The same whoever sends it and however often, so the database can drop a repeat. It begins with its session's."""
    agent: str
    sums: list[dict[str, object]] | None = None
    lesson: list[Step] | None = None
    calibration: bool = False


class Batch(NamedTuple):
    rows: list[Row]
    position: int
    """Of the last event that was looked at."""


class Outbox:
    def __init__(self, repository: str) -> None:
        self._repository = repository
        self._position = 0
        self._sessions: OrderedDict[str, _Session] = OrderedDict()

    def read(self, ledger: Ledger, after: int, until: int) -> Batch:
        if after != self._position:
            self._sessions.clear()
        rows, self._position = [], -1
        for position, event in islice(ledger.read(after), BATCH):
            if position > until:
                break
            if row := self._session(ledger, position, event).add(event):
                rows.append(row)
            after = position
        self._position = after
        return Batch(rows, after)

    def _session(self, ledger: Ledger, position: int, event: Event) -> "_Session":
        if event.session_id not in self._sessions:
            earlier = ledger.session_events(event.session_id, before=position)
            self._sessions[event.session_id] = _Session(self._repository, earlier, event)
            if len(self._sessions) > SESSIONS_KEPT:
                self._sessions.popitem(last=False)
        self._sessions.move_to_end(event.session_id)
        return self._sessions[event.session_id]


def rows_after(ledger: Ledger, repository: str, position: int) -> Iterator[Row]:
    outbox, until = Outbox(repository), ledger.position()
    while position < until:
        rows, position = outbox.read(ledger, position, until)
        yield from rows


class _Session:
    def __init__(self, repository: str, earlier: list[Event], event: Event) -> None:
        first = earlier[0] if earlier else event
        self._repository = repository
        # A client can choose the id, so two members may use one, and it may be anything.
        self._key = _digest(f"{first.session_id} {first.at}")
        self._origin = origin_of(first.session_id)
        self._opened: SessionOpened | None = None
        self._count = 0
        self._tally, self._lessons = Tally(first), LessonWriter(self._public)
        sent = []
        for each in filter(self._is_shared, earlier):
            self._lessons.add(each)
            sent.append(each)
        self._tally.add_sent(sent)

    def add(self, event: Event) -> Row | None:
        if not (self._is_shared(event) and self._opened):
            return None
        sums = [self._where(place) | amounts for place, amounts in self._tally.add(event).items()]
        lesson = self._lessons.add(event)
        if not (sums or lesson):
            return None
        id_ = self._key + _digest(f"{self._count} {event.at}")
        return Row(id_, _name(self._opened.agent), sums or None, lesson or None, self._origin == "calibration")

    def _is_shared(self, event: Event) -> bool:
        """Call it once for each event. A session can be resumed in another repository."""
        self._count += 1
        if isinstance(event, SessionOpened):
            self._opened = event if event.repository == self._repository and self._origin != "imported" else None
        return self._opened is not None

    def _where(self, place: Place) -> dict[str, object]:
        route = self._public(place.route)
        reference = self._public(place.reference) if place.reference else Route("")
        names = {"model": route.model, "effort": route.effort}
        names |= {"reference": reference.model, "reference_effort": reference.effort}
        return {"at": int(place.at), "kind": place.kind} | {key: name for key, name in names.items() if name}

    def _public(self, route: Route) -> Route:
        """Members name the models of their pools as they like, so the team knows each by its provider's id."""
        model = self._opened.model_ids.get(route.model, route.model) if self._opened else route.model
        return Route(_name(model), route.effort if route.effort in EFFORTS else None)


def _name(text: str) -> str:
    """A local server's id for a model can be a path, and a cloud's can hold an account."""
    return re.sub(r"[^\w.:@+-]", "_", re.split(r"[/\\]", text)[-1])[:100]


def _digest(text: str) -> str:
    return blake2b(text.encode(errors="replace"), digest_size=SESSION_DIGITS // 2).hexdigest()
