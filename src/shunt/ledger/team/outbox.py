"""Turns the ledger's events in one shared repository into all that the team is sent of them."""

import re
from collections import Counter, OrderedDict
from collections.abc import Iterator
from functools import lru_cache
from hashlib import blake2b
from itertools import islice
from typing import NamedTuple

from msgspec import Struct

from shunt.events import Event, Reaction, SessionClosed, SessionOpened, Verdict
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


class Source(NamedTuple):
    path: str
    projects: tuple[str, ...]

    def holds(self, opened: SessionOpened) -> bool:
        """A session from before projects were recorded goes by its path alone."""
        return opened.repository == self.path and opened.project in (None, *self.projects)


class Batch(NamedTuple):
    rows: list[Row]
    position: int
    """Of the last event that was looked at."""


class Outbox:
    def __init__(self, source: Source) -> None:
        self._source = source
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
            self._sessions[event.session_id] = _Session(self._source, earlier, event)
            if len(self._sessions) > SESSIONS_KEPT:
                self._sessions.popitem(last=False)
        self._sessions.move_to_end(event.session_id)
        return self._sessions[event.session_id]


def rows_after(ledger: Ledger, source: Source, position: int) -> Iterator[Row]:
    outbox, until = Outbox(source), ledger.position()
    while position < until:
        rows, position = outbox.read(ledger, position, until)
        yield from rows


class _Session:
    def __init__(self, source: Source, earlier: list[Event], event: Event) -> None:
        first = earlier[0] if earlier else event
        self._source = source
        # A client can choose the id, so two members may use one, and it may be anything.
        self._key = _digest(f"{first.session_id} {first.at}")
        self._origin = origin_of(first.session_id)
        self._opened: SessionOpened | None = None
        self._seen: Counter[str] = Counter()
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
        what = _what(event)
        id_ = self._key + _digest(f"{what} {self._seen[what]}")
        return Row(id_, _name(self._opened.agent), sums or None, lesson or None, self._origin == "calibration")

    def _is_shared(self, event: Event) -> bool:
        """Call it once for each event. A session can be resumed in another repository."""
        self._seen[_what(event)] += 1
        if isinstance(event, SessionOpened):
            self._opened = event if self._source.holds(event) and self._origin != "imported" else None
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


def _what(event: Event) -> str:
    """Two copies of one ledger can each come to record these three, at times of their own."""
    match event:
        case Verdict():
            return f"verdict {event.decision_id} {event.turn} {event.reason}"
        case Reaction():
            return f"reaction {event.decision_id} {event.turn} {event.reaction}"
        case SessionClosed():
            return "closed"
    return str(event.at)


@lru_cache(maxsize=1000)
def _name(text: str) -> str:
    """A local server's id for a model can be a path, and a cloud's can hold an account."""
    return re.sub(r"[^\w.:@+-]", "_", re.split(r"[/\\]", text)[-1])[:100]


def _digest(text: str) -> str:
    return blake2b(text.encode(errors="replace"), digest_size=SESSION_DIGITS // 2).hexdigest()
