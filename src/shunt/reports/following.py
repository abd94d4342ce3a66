"""A router kept between reports, so that a server reads only the events that came since its last one."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import Struct

from shunt.config.load import Config
from shunt.events import Event
from shunt.ledger.learned import Learner
from shunt.ledger.store import Ledger
from shunt.routing.router import Router

MAX_TAIL = 5000
"""Past this many new events, the checkpoint is the quicker start."""


class _Kept(Struct):
    learner: Learner
    config: Config
    last_event: Event | None
    """Tells whether a ledger is still the one that was read."""


_kept: list[_Kept] = []
_lock = threading.Lock()


@contextmanager
def current_router(ledger: Ledger, config: Config) -> Iterator[Router]:
    """No other thread can use the router until the block ends."""
    with _lock:
        kept = _kept.pop() if _kept else None
        if kept and _continues(kept, ledger, config):
            learner = kept.learner
            learner.catch_up(ledger)
        else:
            learner = Learner(ledger, config)
        _kept.append(_Kept(learner, config, ledger.event_at(learner.position)))
        yield learner.router


def _continues(kept: _Kept, ledger: Ledger, config: Config) -> bool:
    position = kept.learner.position
    same = kept.config == config and ledger.event_at(position) == kept.last_event
    return same and ledger.position() - position <= MAX_TAIL
