"""Rests what keeps failing: a whole provider when it cannot be reached, one model when only that is turned down."""

from shunt.pool import Model

FAILURES_TO_REST = 3
REST_SECONDS = 30.0


class Breaker:
    def __init__(self) -> None:
        self._failures: dict[tuple[str, str | None], tuple[int, float]] = {}

    def failed(self, model: Model, now: float, *, reached: bool) -> None:
        key = (model.provider.name, model.model_id if reached else None)
        self._failures[key] = (self._failures.get(key, (0, now))[0] + 1, now)

    def worked(self, model: Model) -> None:
        for key in _keys(model):
            self._failures.pop(key, None)

    def is_resting(self, model: Model, now: float) -> bool:
        """After the rest it is tried again, and one more failure rests it anew."""
        failures = (self._failures[key] for key in _keys(model) if key in self._failures)
        return any(count >= FAILURES_TO_REST and now - last < REST_SECONDS for count, last in failures)


def _keys(model: Model) -> tuple[tuple[str, str | None], ...]:
    return (model.provider.name, None), (model.provider.name, model.model_id)
