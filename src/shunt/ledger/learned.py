"""The router as the ledger's events have made it."""

from contextlib import suppress

from shunt.ledger.store import Ledger
from shunt.routing.router import Router
from shunt.routing.settings import RoutingSettings

CHECKPOINT = "router"


def load_router(ledger: Ledger, settings: RoutingSettings) -> tuple[Router, int]:
    """Returns it with the position of the last event that it has seen. Writes nothing."""
    router, position = _from_checkpoint(ledger, settings)
    for reached, event in ledger.read(after=position):
        router.observe(event)
        position = reached
    return router, position


def _from_checkpoint(ledger: Ledger, settings: RoutingSettings) -> tuple[Router, int]:
    if checkpoint := ledger.load_checkpoint(CHECKPOINT):
        position, state = checkpoint
        # A checkpoint is only a cache: one that cannot be used is rebuilt from the log.
        with suppress(ValueError):
            return Router(settings, state), position
    return Router(settings), 0
