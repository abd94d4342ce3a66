"""The ladder that list prices give."""

from math import ceil

from shunt.pool import EFFORTS, Model, Pool, Route


def rungs_of(pool: Pool, with_efforts: bool) -> list[Route]:
    """Cheapest first. With efforts, a model that can think harder has a second rung for that."""
    rungs = []
    for model in pool.models:
        rungs.append(Route(model.name))
        if with_efforts and (effort := _raised_effort(model)):
            rungs.append(Route(model.name, effort))
    return rungs


def position(route: Route | None, rungs: list[Route]) -> int | None:
    """The highest rung that this route amounts to. None when its model is not on the ladder."""
    if route is None:
        return None
    reached = (
        index
        for index, rung in enumerate(rungs)
        if rung.model == route.model and _strength(rung.effort) <= _strength(route.effort)
    )
    return max(reached, default=None)


def spaced_above(pool: Pool, start: int, tries: int) -> list[Route]:
    """Up to `tries` models after the one at `start`, evenly spaced so that the last is the dearest."""
    routes = []
    top = len(pool.models) - 1
    while start < top and tries > 0:
        start += ceil((top - start) / tries)
        tries -= 1
        routes.append(Route(pool.models[start].name))
    return routes


def _raised_effort(model: Model) -> str | None:
    usual = _strength(model.default_effort or "medium")
    return next((effort for effort in model.efforts or () if _strength(effort) > usual), None)


def _strength(effort: str | None) -> int:
    return EFFORTS.index(effort) if effort in EFFORTS else -1
