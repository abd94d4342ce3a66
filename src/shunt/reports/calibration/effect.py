"""What a calibration changes in routing. The router is asked twice: with the repository's grades, and without."""

from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from shunt.config.load import Config
from shunt.events import Context
from shunt.ledger.store import Ledger
from shunt.pool import Pool, Route
from shunt.reports.following import current_router
from shunt.routing.depth import family_of
from shunt.routing.router import Ask


class Effect(Struct):
    """Where the repository's sessions open, leaving aside exploration, the control draw and escalation."""

    strategy: str
    opens_on: Route
    opened_on: Route
    """Without the calibration."""
    opens_without_rescue_on: Route
    """Where failed work cannot be handed on, as under `shunt start`."""
    note: str | None
    """On the reference: why, and what would let Shunt go cheaper."""
    recall: float
    """What routing now assumes. It leans toward the usual figure while few failures have been seen."""


def effect_on_routing(
    ledger: Ledger, config: Config, repository: str | None, agent: str, reference: Route
) -> Effect | None:
    """None when the reference is no longer a model that Shunt can serve."""
    pool = _pool_with(reference, config)
    if pool is None:
        return None
    settings = config.for_repository(Path(repository).parent, Path(repository)) if repository else config.settings
    plain = Ask(pool, Context(agent, repository, armed=True), reference=reference, settings=settings)
    ask = replace(plain, context=replace(plain.context, can_rescue=settings.rescue.enabled))
    with current_router(ledger, config) as router:
        now = router.opening(ask)
        return Effect(
            strategy=settings.strategy,
            opens_on=now.route,
            opened_on=router.opening(ask, calibrated=False).route,
            opens_without_rescue_on=router.opening(plain).route,
            note=now.note,
            recall=router.recall(repository),
        )


def _pool_with(reference: Route, config: Config) -> Pool | None:
    """A vendor's default pool takes in that vendor's other models, as it does for a session."""
    for vendor, pool in config.pools().items():
        if pool.find(reference.model):
            return pool
        joining = config.model(reference.model, vendor) if vendor else None
        if joining and family_of(joining) == family_of(pool.dearest):
            return Pool.of([*pool.models, joining])
    return None
