"""A router kept between reports, so that a server reads only the events that came since its last one."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import Struct

from shunt.events import Event
from shunt.ledger.learned import load_router
from shunt.ledger.store import Ledger
from shunt.routing.router import Router
from shunt.routing.settings import RoutingSettings

MAX_TAIL = 5000
"""Past this many new events, the checkpoint is the quicker start."""


class _Kept(Struct):
    router: Router
    position: int
    last_event: Event | None
    """Tells whether a ledger is still the one that was read."""


_kept: list[_Kept] = []
_lock = threading.Lock()


@contextmanager
def current_router(ledger: Ledger, settings: RoutingSettings) -> Iterator[Router]:
    """No other thread can use the router until the block ends."""
    with _lock:
        kept = _kept.pop() if _kept else None
        if kept and _continues(kept, ledger, settings):
            router, position = kept.router, kept.position
            for number, event in ledger.read(after=kept.position):
                router.observe(event)
                position = number
        else:
            router, position = load_router(ledger, settings)
        _kept.append(_Kept(router, position, ledger.event_at(position)))
        yield router


def _continues(kept: _Kept, ledger: Ledger, settings: RoutingSettings) -> bool:
    same = kept.router.settings == settings and ledger.event_at(kept.position) == kept.last_event
    return same and ledger.position() - kept.position <= MAX_TAIL
