"""A page that is far behind the ledger, as after an import, answers at once and does its counting in the background."""

import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from shunt.errors import LedgerUnavailable
from shunt.ledger.store import Ledger

QUICK_EVENTS = 6000
"""As many as a page can count while it is being asked for."""

_counting: dict[tuple[Path, str], threading.Thread] = {}
_lock = threading.Lock()


def is_counting(ledger: Ledger, checkpoint: str, catch_up: Callable[[Ledger], object]) -> bool:
    """`catch_up` must save the checkpoint. If it could not, the page is left to count for itself."""
    position, _ = ledger.load_checkpoint(checkpoint) or (0, b"")
    key = (ledger.path, checkpoint)
    with _lock:
        thread = _counting.pop(key, None)
        if thread is None and ledger.position() - position > QUICK_EVENTS:
            thread = threading.Thread(target=_count, args=(ledger.path, catch_up), daemon=True)
            thread.start()
        if thread is None or not thread.is_alive():
            return False
        _counting[key] = thread
        return True


def _count(path: Path, catch_up: Callable[[Ledger], object]) -> None:
    with suppress(LedgerUnavailable), Ledger(path) as ledger:
        catch_up(ledger)
