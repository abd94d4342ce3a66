"""95% intervals for shares of a few things."""

import math

from msgspec import Struct

Z_95 = 1.96


class Interval(Struct, frozen=True):
    value: float
    low: float
    high: float

    def holds(self, value: float) -> bool:
        return self.low <= value <= self.high


def share(value: float, size: int) -> Interval:
    """Wilson's score interval with a continuity correction, as in Newcombe (1998)."""

    def bound(side: int) -> float:
        moved = min(1.0, max(0.0, value + side / (2 * size)))
        reach = Z_95 * math.sqrt(moved * (1 - moved) / size + (Z_95 / (2 * size)) ** 2)
        return (moved + Z_95**2 / (2 * size) + side * reach) / (1 + Z_95**2 / size)

    return Interval(value, bound(-1) if value > 0 else 0.0, bound(1) if value < 1 else 1.0)


def gap(one: Interval, other: Interval) -> Interval:
    """One share less another of other things, by Newcombe's (1998) way of joining their intervals."""
    value = one.value - other.value
    below = math.hypot(one.value - one.low, other.high - other.value)
    above = math.hypot(one.high - one.value, other.value - other.low)
    return Interval(value, value - below, value + above)
