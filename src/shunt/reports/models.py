"""How each model has been behaving, and what the router has learned of it."""

from shunt.ledger import queries
from shunt.ledger.rollups import ModelHealth
from shunt.ledger.store import Ledger


def model_health(ledger: Ledger) -> dict[str, ModelHealth]:
    """By name, for every model that has been called."""
    return queries.recent(ledger, ModelHealth)
